//! `stranded`: a workload runs now, and its next pod could not. `fit::risk` makes the findings, because they are about
//! other objects than the one that is applied. None is proved, so the check never denies.

use crate::fit::definition::Check;
use crate::policy::Action;

pub const CHECK: Check = Check {
    name: "stranded",
    default: Action::Warn,
    needs: &[],
    runs_on: &[],
    traits: &[],
};
