//! The cause comes from the pods one by one; the impact from counting them.

use std::sync::Arc;

use jiff::Timestamp;

use super::causes;
use super::fault::{Fault, Nature};
use super::group::{Context, PodGroup};
use super::revision::Revision;
use super::trouble::{Assessment, Trouble};
use crate::model::cause::{Cause, Impact};
use crate::model::pod::{Phase, Pod, Second};
use crate::model::text::one_line;

/// How the pods of the current revision stand.
#[derive(Default)]
struct Tally {
    working: i64,
    starting: i64,
    /// Failed once and not yet steady again.
    restarted: i64,
    broken: i64,
    being_resolved: i64,
}

pub fn assess(group: &PodGroup, context: &Context<'_>) -> Assessment {
    let revision = Revision::of(group);
    let desired = revision.desired;
    if revision.is_idle || group.superseded {
        return Assessment {
            trouble: None,
            serving: true,
            done: revision.done,
            working: desired * i64::from(revision.done),
            desired,
        };
    }

    let (mut tally, mut faults) = examine_pods(group, &revision, context);
    let mut affected = faults.len() as i64;
    if let Some((fault, pods)) = causes::of_absent_pods(group, &revision, context) {
        tally.broken += pods;
        affected += pods;
        faults.push(fault);
    }
    if revision.is_retried_in_new_pods {
        discount_retries(&revision, &faults, context.now, &mut tally);
    }

    let serving = tally.working >= desired && revision.failure.is_none() && revision.is_observed;
    let done = revision.done && tally.broken + tally.restarted == 0;
    let impact = impact(&revision, &tally, &faults);
    let is_vague = faults.is_empty();
    let worst = faults
        .into_iter()
        .min_by_key(Fault::rank)
        .or_else(|| revision.failure.map(causes::of_failed_job));
    let trouble = worst.zip(impact).map(|(fault, impact)| Trouble {
        impact,
        cause: fault.cause,
        message: one_line(
            &format!("{}{}", fault.message, revision.consequence(impact)),
            900,
        ),
        fix: one_line(&fault.fix, 400),
        affected_pods: affected,
        conclusive: fault.conclusive,
        is_final: revision.failure.is_some() || revision.pod_has_failed,
        is_vague,
        last_failure: fault.at(),
        generation: group
            .workload
            .as_ref()
            .map_or(0, |workload| workload.meta.generation),
        log_source: fault.log_source,
    });
    Assessment {
        trouble,
        serving,
        done,
        working: tally.working,
        desired,
    }
}

fn examine_pods(
    group: &PodGroup,
    revision: &Revision<'_>,
    context: &Context<'_>,
) -> (Tally, Vec<Fault>) {
    let (mut tally, mut faults) = (Tally::default(), Vec::new());
    for pod in &revision.pods {
        let fault = causes::of_pod(pod, group, context)
            .filter(|fault| revision.failure.is_some() || !fault.is_forgotten(context.now));
        let is_working =
            pod.ready || (pod.runs_to_completion && pod.phase == Phase::Running && fault.is_none());
        let count = match fault.as_ref().map(|fault| fault.nature) {
            Some(Nature::Broken) => &mut tally.broken,
            Some(Nature::BeingResolved) => &mut tally.being_resolved,
            Some(Nature::Passing { steady: false, .. }) => &mut tally.restarted,
            _ if is_working => &mut tally.working,
            _ => &mut tally.starting,
        };
        *count += i64::from(pod.is_active());
        if let Some(mut fault) = fault {
            fault.conclusive &= revision.is_labelled_current(pod);
            faults.push(fault);
        }
    }
    (tally, faults)
}

/// A Job's retry is not working until it has outlasted the pod that it replaces.
fn discount_retries(revision: &Revision<'_>, faults: &[Fault], now: Timestamp, tally: &mut Tally) {
    let is_crash = |fault: &&Fault| fault.cause != Cause::Disrupted;
    let failed = revision
        .pods
        .iter()
        .filter(|pod| pod.phase == Phase::Failed)
        .filter_map(|pod| pod.detail.as_ref());
    let ends = failed
        .flat_map(|detail| detail.status.containers())
        .filter_map(|container| container.last_end());
    let Some(last) = ends
        .filter(|end| end.exit_code != 0)
        .max_by_key(|end| end.finished_at)
    else {
        return;
    };
    if faults.iter().any(|fault| is_crash(&fault)) {
        let is_proven = |pod: &&&Arc<Pod>| {
            pod.phase == Phase::Running
                && pod
                    .started
                    .is_some_and(|since| last.is_outlasted(since.time(), now))
        };
        let working = tally
            .working
            .min(revision.pods.iter().filter(is_proven).count() as i64);
        let has_succeeded_since = revision.pods.iter().any(|pod| {
            pod.phase == Phase::Succeeded && pod.started.map(Second::time) >= last.finished_at
        });
        if !has_succeeded_since && last.was_brief() {
            (tally.restarted, tally.starting, tally.working) =
                (revision.desired - working, 0, working);
        }
    }
}

fn impact(revision: &Revision<'_>, tally: &Tally, faults: &[Fault]) -> Option<Impact> {
    let fails_to_start = || {
        faults
            .iter()
            .any(|fault| matches!(fault.nature, Nature::Passing { brief: true, .. }))
    };
    let none_can_work = tally.working + tally.starting + tally.being_resolved == 0;
    let has_failed = revision.failure.is_some() || revision.pod_has_failed;
    let is_short = none_can_work || revision.desired - tally.broken < revision.minimum;
    if has_failed || (tally.broken > 0 && is_short) {
        Some(Impact::Blocked)
    } else if tally.broken > 0 && tally.working > 0 {
        Some(Impact::Degraded)
    } else if tally.being_resolved > 0 {
        Some(Impact::Waiting)
    } else if tally.broken > 0 {
        // The others are still starting, and will tell which of the two it is.
        None
    } else if none_can_work && tally.restarted > 0 && fails_to_start() {
        Some(Impact::Blocked)
    } else {
        (!faults.is_empty()).then_some(Impact::Intermittent)
    }
}
