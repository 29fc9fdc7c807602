//! What a controller's status alone says of its rollout.

use crate::model::workload::{Kind, Workload};

/// Whether its status says that the latest spec is rolled out, or run to completion.
pub fn is_done(workload: &Workload) -> bool {
    let (status, desired) = (&workload.status, workload.desired_pods());
    let updated = match workload.kind {
        Kind::Job => return status.conditions.if_true("Complete").is_some(),
        Kind::Deployment => {
            let counts = [
                status.replicas,
                status.updated_replicas,
                status.available_replicas,
            ];
            counts == [desired; 3]
        }
        Kind::StatefulSet | Kind::DaemonSet => {
            status.updated_replicas >= desired.saturating_sub(held_back(workload))
        }
        _ => true,
    };
    updated
        && status.available_replicas >= desired
        && status.observed_generation >= workload.meta.generation
}

/// Whether its status says that it is rolled out, and not to zero pods.
pub fn is_rolled_out(workload: &Workload) -> bool {
    is_done(workload) && workload.desired_pods() > 0
}

/// How many pods the strategy leaves as they are.
pub fn held_back(workload: &Workload) -> i64 {
    match workload.strategy.r#type.as_str() {
        "OnDelete" => i64::MAX,
        _ => workload.strategy.rolling_update.partition,
    }
}
