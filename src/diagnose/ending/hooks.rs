//! The hook Jobs of Helm and Argo CD. Failing a Job cannot be undone, so by default it is done only to a hook that has
//! not begun its work, of which nothing can then be lost.

use std::sync::Arc;

use crate::diagnose::group::PodGroup;
use crate::model::duration::Duration;
use crate::model::k8s::container::ContainerStatus;
use crate::model::k8s::pod::{Phase, Pod};
use crate::model::k8s::release::{HELM_RELEASE, Release};
use crate::model::workload::hook::ForwardHook;
use crate::model::workload::{Kind, Workload};

/// A hook that follows its release's workloads by this long is not part of the deploy that created them.
const LONGEST_INSTALL: Duration = Duration::seconds(3600);

pub fn of(job: &Workload) -> Option<ForwardHook> {
    ForwardHook::of(&job.meta.annotations)
        .filter(|_| job.kind == Kind::Job && !job.status.is_finished())
}

/// Whether the hook runs for a release that works already. `others` are the workloads of its namespace.
pub fn is_of_upgrade(job: &Workload, hook: ForwardHook, others: &[Arc<Workload>]) -> bool {
    let (release, created) = (Release::of(&job.meta), job.meta.creation_timestamp);
    // Helm does not annotate a hook with its release, but most charts label it.
    let instance = job.meta.labels.get("app.kubernetes.io/instance");
    let is_of_release = |it: &Workload| {
        Release::of(&it.meta).is(&release)
            || instance.is_some_and(|name| it.meta.annotations.get(HELM_RELEASE) == Some(name))
    };
    let came_earlier = |it: &Workload| {
        hook.comes_first || LONGEST_INSTALL.has_passed(it.meta.creation_timestamp, created)
    };
    let mut working = others.iter().filter(|it| it.status.available_replicas > 0);
    hook.is_only_for_upgrades || working.any(|it| is_of_release(it) && came_earlier(it))
}

/// Whether the group is a hook Job of which it is certain that no container has ever started.
pub fn is_unstarted(group: &PodGroup) -> bool {
    let Some(job) = group.workload.as_deref().filter(|job| of(job).is_some()) else {
        return false;
    };
    let status = &job.status;
    let is_listed = |pod: &&Arc<Pod>| pod.phase == Phase::Failed && !pod.deleting;
    let may_have_lost_a_pod = status.failed > group.pods.iter().filter(is_listed).count() as i64
        || status.succeeded > 0
        || status.conditions.get("Suspended").is_some()
        || job.has_failure_policy;
    !may_have_lost_a_pod && !group.pods.iter().any(|pod| has_started(pod, job))
}

/// An injected container, such as a mesh's, does none of the hook's work.
fn has_started(pod: &Pod, job: &Workload) -> bool {
    let Some(detail) = &pod.detail else {
        return true;
    };
    let is_own = |it: &&ContainerStatus| job.pod().all_containers().any(|own| own.name == it.name);
    let mut own = detail.status.containers().filter(is_own);
    own.any(|it| {
        it.state.running.is_some() || it.last_end().is_some_and(|end| !end.never_started())
    })
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};
    use testbed::objects::{Edit, deployment, workload};

    use super::*;
    use crate::diagnose::tests::{group, pod, waiting};

    fn hook(annotations: &str) -> Value {
        workload("Job", "migrate").with(&format!(
            "metadata: {{annotations: {{{annotations}}}, labels: {{app.kubernetes.io/instance: shop}}, creationTimestamp: '2026-03-01T10:10:00Z'}}"
        ))
    }

    #[test]
    fn only_a_hook_that_cannot_have_run_and_is_not_for_the_way_back_counts_as_unstarted() {
        let is_unstarted = |job: Value, container: Value| {
            is_unstarted(&group(
                Some((Kind::Job, job)),
                pod(workload("Pod", "p"), container),
            ))
        };
        let (usual, pulling) = (
            || hook("helm.sh/hook: 'pre-install, pre-upgrade'"),
            || waiting("ErrImagePull", ""),
        );
        assert!(is_unstarted(usual(), pulling()));
        assert!(is_unstarted(
            hook("argocd.argoproj.io/hook: PreSync"),
            pulling()
        ));
        assert!(is_unstarted(
            usual(),
            json!({"state": {"terminated": {"reason": "StartError"}}})
        ));
        for job in [
            hook(""),
            hook("helm.sh/hook: test"),
            hook("helm.sh/hook: 'pre-upgrade,pre-rollback'"),
            hook("helm.sh/hook: pre-delete"),
            hook("argocd.argoproj.io/hook: SyncFail"),
            usual().with("status: {failed: 1}"),
            usual().with("status: {succeeded: 1}"),
            usual().with("status: {conditions: [{type: Suspended, status: 'False'}]}"),
            usual().with("spec: {podFailurePolicy: {rules: []}}"),
        ] {
            assert!(!is_unstarted(job.clone(), pulling()), "{job}");
        }
        assert!(!is_unstarted(usual(), json!({"state": {"running": {}}})));
        assert!(!is_unstarted(
            usual(),
            pulling().with("lastState: {terminated: {exitCode: 1}}")
        ));
    }

    #[test]
    fn a_hook_is_of_an_upgrade_if_its_events_say_so_or_its_release_works_already() {
        let is_upgrade = |annotations: &str, other: Value| {
            let job = Workload::parse(Kind::Job, &hook(annotations)).unwrap();
            let other = Arc::new(Workload::parse(Kind::Deployment, &other).unwrap());
            is_of_upgrade(&job, of(&job).unwrap(), &[other])
        };
        let app = |release: &str, available: i32, created: &str| {
            deployment("app").with(&format!(
                "{{metadata: {{annotations: {{{HELM_RELEASE}: {release}}}, creationTimestamp: '2026-03-01T{created}:00Z'}}, status: {{availableReplicas: {available}}}}}"
            ))
        };
        let [before, after] =
            ["pre", "post"].map(|when| format!("helm.sh/hook: '{when}-install,{when}-upgrade'"));
        assert!(is_upgrade(
            "helm.sh/hook: pre-upgrade",
            app("other", 0, "10:00")
        ));
        assert!(is_upgrade(&before, app("shop", 1, "10:00")));
        assert!(is_upgrade(&after, app("shop", 1, "08:00")));
        assert!(!is_upgrade(&before, app("other", 1, "10:00")));
        assert!(!is_upgrade(&before, app("shop", 0, "10:00")));
        assert!(!is_upgrade(&after, app("shop", 1, "10:00")));
        assert!(!is_upgrade(
            "helm.sh/hook: pre-upgrade, argocd.argoproj.io/tracking-id: 'shop:x'",
            app("other", 1, "10:00")
        ));
    }
}
