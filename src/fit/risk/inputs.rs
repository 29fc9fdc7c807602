//! What a running workload is judged against.

use crate::fit::inputs::CheckInputs;
use crate::model::workload::uses::Use;
use crate::policy::Policy;

/// The cluster, as it is or as it would be after a change.
#[derive(Clone)]
pub struct RiskInputs<'a> {
    /// If it has a `usage`, that replaces the usage in each quota's status.
    pub checks: CheckInputs<'a>,
    pub policy: &'a Policy,
    /// Whether an object or a key is known to be missing from a namespace. Claims and service accounts are also
    /// looked for in the stores.
    pub is_missing: &'a (dyn Fn(&str, &Use) -> bool + Sync),
}
