//! Adds hints about the rollout, such as its strategy, to the message and fix of a failing container.

use super::causes::strategy_fix;
use super::current::Revision;
use super::group::{Context, PodGroup};
use super::log::{Dependency, Reading};
use super::pod_problem::PodProblem;
use super::revision::changes::Aspect;
use super::symptom::{End, ProbeAnswer, Symptom};

const OLD_POD: &str = "the old pod may hold what the new one needs";
const PARALLEL: &str =
    "if it waits for its peers, recreate the StatefulSet with podManagementPolicy: Parallel";

pub fn add(
    problem: &mut PodProblem,
    group: &PodGroup,
    revision: &Revision<'_>,
    context: &Context<'_>,
) {
    let Some(workload) = group
        .workload
        .as_deref()
        .filter(|_| problem.cause.is_after_start())
    else {
        return;
    };
    let awaited = problem.log(context).and_then(|log| match log.reading {
        Reading::Waiting(what) => Some(what),
        _ => None,
    });
    let comparison = context.past.last_good.comparison();
    let is_unexplained = match &problem.symptom {
        Symptom::Unready(probe) => {
            !probe.is_on_undeclared_port
                && probe.other_port.is_none()
                && comparison.is_none_or(|it| {
                    it.change(Aspect::NEW_OR_MOVED_PROBE, &probe.container)
                        .is_none()
                })
        }
        _ => false,
    };
    let is_far_too_slow = matches!(&problem.symptom, Symptom::Unready(it) if it.is_overdue && it.answer != ProbeAnswer::NOT_FOUND);
    let strategy = strategy_fix(workload.kind);
    let holds_back_peers = revision.holds_back_pods(group);

    if revision.keeps_old_pods && matches!(awaited, Some(Dependency::Lock | Dependency::Leader)) {
        problem.message += &format!("; {OLD_POD}, and it stays until the new one is ready");
        problem.fix = strategy.into();
    } else if holds_back_peers && (is_unexplained || awaited.is_some()) {
        problem.message += "; the StatefulSet creates its next pod only when this one is ready";
        problem.fix = format!("{PARALLEL}; otherwise {}", problem.fix);
    } else if revision.keeps_old_pods && is_unexplained && is_far_too_slow && awaited.is_none() {
        problem.message += &format!("; {OLD_POD}, such as a lock or a lease");
        problem.fix = format!(
            "if it does, {strategy}; if the container only starts slowly, add a startupProbe"
        );
    }

    let is_unprobed = matches!(&problem.symptom, Symptom::Run(run) if run.is_ready_by_default && run.end != End::BadCommand);
    let has_lost_old_pods = comparison.is_some()
        && context.past.was_ready
        && workload.strategy.r#type != "Recreate"
        && !revision.old_pods.iter().any(|pod| pod.is_active());
    if is_unprobed && has_lost_old_pods && workload.min_ready_seconds == 0 {
        problem.message +=
            "; it has no readiness probe, so it counted as ready and that let the old pods go";
        problem.fix +=
            "; to keep the old pods next time, add a readinessProbe or set minReadySeconds";
    }
}
