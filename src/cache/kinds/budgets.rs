//! PodDisruptionBudgets.

use crate::cache::kind::{Resource, Scope, Watched};
use crate::model::k8s::namespace_rules::Budget;

pub struct Budgets;

impl Watched for Budgets {
    const RESOURCE: Resource = Resource::new(
        "policy/v1",
        "PodDisruptionBudget",
        "poddisruptionbudgets",
        Scope::WorkloadNamespace,
    );
    type Object = Budget;
    type Row = Budget;

    fn trim(budget: Budget) -> Option<Budget> {
        Some(budget)
    }
}
