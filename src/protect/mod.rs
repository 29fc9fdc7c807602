//! Decides which pods are protected from node autoscalers. A pod that matches a preset or a rule, such as a Job's pod,
//! gets annotations like `karpenter.sh/do-not-disrupt`. It is released when it stops doing useful work. A node that
//! always has protected pods can be retired. This folder makes no API calls.

pub mod condition;
mod edit;
mod matching;
pub mod release;
pub mod retirement;

pub use self::edit::{Edit, add, remove};
pub use self::matching::{PodTraits, is_wanted};
