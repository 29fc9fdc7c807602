//! The revision that a controller is rolling out, and the pods that belong to it.

use std::sync::Arc;

use jiff::Timestamp;

use super::group::{Context, PodGroup};
use crate::model::api::cause::Impact;
use crate::model::k8s::meta::Condition;
use crate::model::k8s::pod::{Phase, Pod};
use crate::model::text::count;
use crate::model::workload::status::ROLLED_OUT;
use crate::model::workload::{Kind, Workload};

#[derive(Default)]
pub struct Revision<'a> {
    pub pods: Vec<&'a Arc<Pod>>,
    pub old_pods: Vec<&'a Arc<Pod>>,
    /// The object on which a failure to create pods is reported.
    pub creator: Option<&'a Workload>,
    pub desired: i64,
    /// With fewer pods than this, a rollout cannot go on. Zero once it is complete.
    pub minimum: i64,
    /// The controller has seen the latest spec.
    pub is_observed: bool,
    /// Nothing is meant to run: scaled to zero, suspended, complete or being deleted.
    pub is_idle: bool,
    pub done: bool,
    /// The strategy lets no more old pods go until a new one is ready.
    pub keeps_old_pods: bool,
    pub is_retried_in_new_pods: bool,
    /// The condition of a Job that has failed permanently.
    pub failure: Option<&'a Condition>,
    pub pod_has_failed: bool,
    proof: Proof<'a>,
}

/// How to tell for certain that a pod has the template that is being rolled out.
#[derive(Default)]
enum Proof<'a> {
    /// The pod's owner reference is enough.
    #[default]
    Owner,
    Label(&'static str, &'a str),
    /// A paused Deployment's pods may be of any template.
    Nothing,
}

impl<'a> Revision<'a> {
    pub fn of(group: &'a PodGroup) -> Self {
        let Some(workload) = group.workload.as_deref() else {
            return Self::of_pod(group);
        };
        let mut revision = Self {
            creator: Some(workload),
            desired: workload.desired_pods(),
            done: workload.is_complete(),
            is_observed: workload.is_observed(),
            ..Self::default()
        };
        let is_current: Box<dyn Fn(&Pod) -> bool + 'a> = match workload.kind {
            Kind::Deployment => revision.deployment(workload, group),
            Kind::StatefulSet => revision.stateful_set(workload),
            Kind::DaemonSet => revision.daemon_set(workload),
            Kind::Job => revision.job(workload),
            _ => Box::new(|_| true),
        };
        (revision.pods, revision.old_pods) = group
            .pods
            .iter()
            .partition(|pod| revision.is_observed && is_current(pod));
        revision.keeps_old_pods &= revision
            .old_pods
            .iter()
            .any(|pod| pod.is_active() && pod.ready);
        revision.creator = revision.creator.filter(|_| revision.is_observed);
        revision.is_idle |= workload.meta.is_deleting()
            || (revision.is_observed && revision.desired == 0 && revision.failure.is_none());
        revision
    }

    fn of_pod(group: &'a PodGroup) -> Self {
        let is = |test: fn(&Pod) -> bool| group.pods.iter().any(|pod| test(pod));
        Self {
            pods: group.pods.iter().collect(),
            desired: is(Pod::is_active).into(),
            is_observed: true,
            is_idle: is(|pod| pod.phase == Phase::Succeeded && !pod.deleting),
            done: is(|pod| pod.phase == Phase::Succeeded || (pod.ready && !pod.runs_to_completion)),
            // The owner of a failed pod may retry it under another name.
            pod_has_failed: is(|pod| pod.phase == Phase::Failed && pod.owner.is_none()),
            ..Self::default()
        }
    }

    fn deployment(
        &mut self,
        workload: &'a Workload,
        group: &'a PodGroup,
    ) -> Box<dyn Fn(&Pod) -> bool + 'a> {
        let status = &workload.status;

        let set = group
            .sets
            .iter()
            .map(Arc::as_ref)
            .find(|set| set.revision().is_some() && set.revision() == workload.revision());
        self.keeps_old_pods = workload.strategy.r#type != "Recreate"
            && status.available_replicas <= workload.replicas() - workload.max_unavailable();
        self.creator = set;
        if !workload.has_progress_reason(ROLLED_OUT) {
            self.minimum = workload.replicas() - workload.max_unavailable();
        }
        // With the Recreate strategy, the revision number names the old ReplicaSet until its pods are gone.
        let has_pods = status.updated_replicas > 0 || workload.paused;
        if workload.paused {
            self.proof = Proof::Nothing;
        }
        Box::new(move |pod| {
            // While pods are rejected one after another, `updatedReplicas` keeps falling to zero.
            (has_pods || pod.is_rejected())
                && pod
                    .owner
                    .as_ref()
                    .zip(set)
                    .is_some_and(|(owner, set)| owner.uid == set.meta.uid)
        })
    }

    fn stateful_set(&mut self, workload: &'a Workload) -> Box<dyn Fn(&Pod) -> bool + 'a> {
        let (status, held_back) = (&workload.status, workload.held_back());
        self.proof = Proof::Label("controller-revision-hash", &status.update_revision);
        Box::new(move |pod| {
            let suffix = pod.name.rsplit('-').next();
            let ordinal = suffix.and_then(|n| n.parse::<i64>().ok());
            pod.labels.get("controller-revision-hash") == Some(&status.update_revision)
                || ordinal.is_some_and(|n| n < held_back)
        })
    }

    fn daemon_set(&mut self, workload: &'a Workload) -> Box<dyn Fn(&Pod) -> bool + 'a> {
        let status = &workload.status;
        let generation = workload.revision().unwrap_or_default();
        self.keeps_old_pods = workload.surges();
        self.proof = Proof::Label("pod-template-generation", generation);
        // After a rollback, pods of an earlier generation can be up to date.
        let all_count =
            workload.strategy.r#type == "OnDelete" || status.updated_replicas >= self.desired;
        Box::new(move |pod| {
            all_count || pod.labels.text("pod-template-generation") == Some(generation)
        })
    }

    fn job(&mut self, workload: &'a Workload) -> Box<dyn Fn(&Pod) -> bool + 'a> {
        self.desired = workload.desired_job_pods();
        self.failure = workload.status.job_failure();
        let is_over = workload.status.job_will_complete();
        self.is_idle = self.failure.is_none()
            && (is_over || workload.suspended || workload.is_managed_elsewhere());
        self.is_retried_in_new_pods = workload.pod().restart_policy == "Never";
        Box::new(|_| true)
    }

    /// When the first pod was created or, if there is no pod, the ReplicaSet or Job.
    pub fn began(&self) -> Option<Timestamp> {
        let is_per_revision =
            |creator: &&Workload| matches!(creator.kind, Kind::ReplicaSet | Kind::Job);
        let created = self
            .creator
            .filter(is_per_revision)
            .map(|creator| creator.meta.creation_timestamp);
        self.pods
            .iter()
            .map(|pod| pod.created.time())
            .min()
            .or(created)
    }

    /// Like `began`, but falls back to when the template was first seen, and then to the current time.
    pub fn deployed_at(&self, context: &Context<'_>) -> Timestamp {
        self.began().or(context.past.since).unwrap_or(context.now)
    }

    fn serving_old_pods(&self, now: Timestamp) -> impl Iterator<Item = &&'a Arc<Pod>> {
        self.old_pods.iter().filter(move |pod| pod.is_serving(now))
    }

    /// Whether an earlier revision works, or did until this rollout.
    pub fn is_update(&self, context: &Context<'_>) -> bool {
        context.past.follows_good
            || context.past.is_hook_of_upgrade
            || self.serving_old_pods(context.now).next().is_some()
    }

    /// The seconds that the last good revision took to start, if that is known.
    pub fn earlier_start(&self, context: &Context<'_>) -> Option<u16> {
        // A pod that lost readiness later seems to have started slowly, so use the quickest pod.
        let of_pods = self.serving_old_pods(context.now).map(|pod| pod.took).min();
        of_pods.or(context.past.earlier_start)
    }

    /// Whether a StatefulSet is waiting for a pod to be ready before it creates the next.
    pub fn holds_back_pods(&self, group: &PodGroup) -> bool {
        let starts_in_order = group.workload.as_ref().is_some_and(|it| it.starts_in_order);
        starts_in_order && (group.pods.len() as i64) < self.desired
    }

    /// The pods that certainly have the current template.
    pub fn certain_pods(&self) -> impl Iterator<Item = &Pod> {
        let pods = self.pods.iter().map(|pod| &***pod);
        pods.filter(|pod| self.is_labelled_current(pod))
    }

    pub fn is_labelled_current(&self, pod: &Pod) -> bool {
        match self.proof {
            Proof::Owner => true,
            Proof::Label(key, value) => pod.labels.text(key) == Some(value),
            Proof::Nothing => false,
        }
    }

    /// The text that follows the cause in a message.
    pub fn consequence(&self, impact: Impact) -> String {
        let serving = self.old_pods.iter().filter(|it| it.ready && it.is_active());
        match (self.failure, serving.count()) {
            (Some(failure), _) => format!("; the Job has failed for good ({})", failure.reason),
            (None, old @ 1..) if impact <= Impact::Degraded => {
                format!(
                    "; the old revision still serves, with {}",
                    count(old, "pod")
                )
            }
            _ => String::new(),
        }
    }
}
