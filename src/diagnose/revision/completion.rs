//! What a controller's status alone says of its rollout.

use crate::model::k8s::meta::Condition;
use crate::model::names::SAVED_PROGRESS;
use crate::model::workload::{Kind, Workload};

/// The reason of a Deployment's `Progressing` once it has rolled out. No deadline is running then.
pub const ROLLED_OUT: &str = "NewReplicaSetAvailable";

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

/// Whether a Deployment's own condition says that its present template was rolled out, whatever has
/// become of the pods since. Other kinds do not say.
pub fn has_ever_completed(workload: &Workload) -> bool {
    let status = &workload.status;
    let is_complete = |progress: &Condition| progress.reason == ROLLED_OUT;
    own_progress(workload).is_some_and(is_complete)
        && status.observed_generation >= workload.meta.generation
        && status.updated_replicas == status.replicas
        && status.replicas > 0
}

/// A Deployment's `Progressing` as its controller wrote it, also while Plimsoll's stands in its place.
pub fn own_progress(workload: &Workload) -> Option<&Condition> {
    let conditions = &workload.status.conditions;
    let saved = conditions
        .ours("Progressing")
        .and(conditions.get(SAVED_PROGRESS));
    saved.or(conditions.get("Progressing"))
}
