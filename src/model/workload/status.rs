//! What the status of each built-in kind means: how many pods are desired, and whether the workload
//! has completed or failed.

use jiff::Timestamp;

use super::{Kind, Workload, WorkloadStatus};
use crate::model::k8s::meta::Condition;
use crate::model::names::SAVED_PROGRESS;

/// The reason of a Deployment's `Progressing` condition once it has rolled out. No deadline runs then.
pub const ROLLED_OUT: &str = "NewReplicaSetAvailable";
pub const DEADLINE_EXCEEDED: &str = "ProgressDeadlineExceeded";

impl WorkloadStatus {
    /// Whether a Job or a Pod has succeeded or failed.
    pub fn is_finished(&self) -> bool {
        self.job_is_complete()
            || self.job_has_failed()
            || matches!(&*self.phase, "Succeeded" | "Failed")
    }

    pub fn job_is_complete(&self) -> bool {
        self.conditions.if_true("Complete").is_some()
    }

    pub fn job_completed_at(&self) -> Option<Timestamp> {
        self.conditions.if_true("Complete")?.last_transition_time
    }

    pub fn job_has_failed(&self) -> bool {
        self.conditions.if_true("Failed").is_some()
    }

    /// Whether a Job is complete, or will be as soon as its last pods have stopped.
    pub fn job_will_complete(&self) -> bool {
        self.job_is_complete() || self.conditions.if_true("SuccessCriteriaMet").is_some()
    }

    /// Why a Job has failed, or will fail as soon as its last pods have stopped.
    pub fn job_failure(&self) -> Option<&Condition> {
        let conditions = &self.conditions;
        conditions
            .if_true("Failed")
            .or(conditions.if_true("FailureTarget"))
    }
}

impl Workload {
    /// Whether the controller has seen the latest spec. A Job's status does not say, so it counts as seen.
    pub fn is_observed(&self) -> bool {
        self.kind == Kind::Job || self.status.observed_generation >= self.meta.generation
    }

    /// The replicas, or for a DaemonSet, the nodes that its controller has counted.
    pub fn desired_pods(&self) -> i64 {
        match self.kind {
            Kind::DaemonSet => self.status.desired_number_scheduled,
            _ => self.replicas(),
        }
    }

    /// How many pods a Job still wants at once. Without `completions`, it starts none after one has succeeded.
    pub fn desired_job_pods(&self) -> i64 {
        let left = match self.completions {
            Some(all) => all - self.status.succeeded,
            None if self.status.succeeded > 0 => self.status.replicas,
            None => i64::MAX,
        };
        self.replicas().min(left).max(0)
    }

    /// How many pods the update strategy leaves on the old template.
    pub fn held_back(&self) -> i64 {
        match self.strategy.r#type.as_str() {
            "OnDelete" => i64::MAX,
            _ => self.strategy.rolling_update.partition,
        }
    }

    /// Whether the latest spec is rolled out, or a Job has run to completion.
    pub fn is_complete(&self) -> bool {
        let (status, desired) = (&self.status, self.desired_pods());
        let is_updated = match self.kind {
            Kind::Job => return status.job_is_complete(),
            Kind::Deployment => self.has_only_updated_available_pods(),
            Kind::StatefulSet | Kind::DaemonSet => {
                status.updated_replicas >= desired.saturating_sub(self.held_back())
            }
            _ => true,
        };
        is_updated && status.available_replicas >= desired && self.is_observed()
    }

    /// Whether the latest spec is rolled out to at least one pod.
    pub fn is_rolled_out(&self) -> bool {
        self.is_complete() && self.desired_pods() > 0
    }

    /// The Deployment controller's test for a complete rollout, apart from the generation.
    pub fn has_only_updated_available_pods(&self) -> bool {
        let status = &self.status;
        [
            status.replicas,
            status.updated_replicas,
            status.available_replicas,
        ] == [self.replicas(); 3]
    }

    /// Whether there are pods, and all have the latest template. They need not be available.
    pub fn has_only_updated_pods(&self) -> bool {
        let status = &self.status;
        self.is_observed() && status.replicas > 0 && status.updated_replicas == status.replicas
    }

    /// Whether it has pods that would be replaced if they were deleted, or is a CronJob that will run again.
    pub fn expects_more_pods(&self) -> bool {
        let status = &self.status;
        let has_pods = match self.kind {
            Kind::CronJob => true,
            Kind::Job => {
                status.replicas > 0 && status.job_failure().is_none() && !status.job_will_complete()
            }
            Kind::Pod | Kind::Custom => false,
            // A workload from a file may have no status.
            _ => status.replicas > 0 || status.observed_generation == 0,
        };
        has_pods
            && self.desired_pods() > 0
            && !(self.suspended || self.is_managed_elsewhere() || self.meta.is_deleting())
    }

    /// Whether it expects more pods, some are available, and no rollout is replacing them.
    pub fn is_in_service(&self) -> bool {
        let status = &self.status;
        let is_settled = match self.kind {
            Kind::Job | Kind::CronJob => return self.expects_more_pods(),
            Kind::Deployment | Kind::StatefulSet | Kind::DaemonSet => {
                status.updated_replicas >= status.replicas.saturating_sub(self.held_back())
            }
            _ => true,
        };
        is_settled && status.available_replicas > 0 && self.expects_more_pods()
    }

    /// Whether a Deployment's current template was once rolled out, whatever has become of its pods
    /// since. Other kinds do not record that.
    pub fn has_ever_completed(&self) -> bool {
        self.has_progress_reason(ROLLED_OUT) && self.has_only_updated_pods()
    }

    /// Whether the Deployment controller's `Progressing` condition has this reason. While a signal
    /// replaces that condition, the saved copy is read.
    pub fn has_progress_reason(&self, reason: &str) -> bool {
        let conditions = &self.status.conditions;
        let saved = conditions
            .set_by_plimsoll("Progressing")
            .and(conditions.get(SAVED_PROGRESS));
        let progress = saved.or(conditions.get("Progressing"));
        progress.is_some_and(|progress| progress.reason == reason)
    }
}
