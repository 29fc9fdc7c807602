//! PodDisruptionBudgets.

use crate::cache::kind::{Resource, Scope, stored_whole};
use crate::model::k8s::namespace_rules::Budget;

stored_whole! {
    Budgets: Budget =
        Resource::new("policy/v1", "PodDisruptionBudget", "poddisruptionbudgets", Scope::WorkloadNamespace)
}
