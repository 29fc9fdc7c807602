//! Why a workload that was admitted is not working.
//!
//! ```text
//! pods, events -> causes/* -> a fault for each pod -> impact -> trouble -> record (what is stored)
//! ```
//! The cause comes from the pods one by one; the impact from counting them.

mod causes;
mod fault;
pub mod nodes;
pub mod record;
mod revision;
#[cfg(test)]
mod tests;

use std::sync::Arc;

use jiff::Timestamp;

use self::fault::{Fault, Nature};
use self::nodes::AbsentNode;
use self::revision::Revision;
use crate::fit::Verdict;
use crate::model::Str;
use crate::model::cause::{Cause, Impact};
use crate::model::duration::Duration;
use crate::model::event::Event;
use crate::model::meta::Reference;
use crate::model::pod::{Phase, Pod, Second};
use crate::model::text::{count, one_line};
use crate::model::workload::{Kind, Workload};
use crate::policy::Diagnose;

/// How long a failure that has passed still makes a workload `Intermittent`.
pub const QUIET: Duration = Duration::seconds(600);

/// A controller of pods with all that it controls, or a pod that has no such controller.
#[derive(Clone)]
pub struct Unit {
    pub reference: Reference,
    pub namespace: Str,
    pub owner: Option<Reference>,
    pub workload: Option<Arc<Workload>>,
    /// A Deployment's ReplicaSets.
    pub sets: Vec<Arc<Workload>>,
    pub pods: Vec<Arc<Pod>>,
    /// A later Job of the same owner has succeeded.
    pub superseded: bool,
}

pub struct Context<'a> {
    /// The events about the object with this uid.
    pub events: &'a dyn Fn(&str) -> Vec<Arc<Event>>,
    pub judge: &'a dyn Fn(&Workload) -> Verdict,
    pub can_grow: bool,
    pub absent_nodes: &'a [AbsentNode],
    pub join_timeout: Duration,
    pub now: Timestamp,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Assessment {
    pub trouble: Option<Trouble>,
    /// Every pod that is wanted now is working.
    pub serving: bool,
    /// Rolled out, or run to completion.
    pub done: bool,
    pub working: i64,
    pub desired: i64,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Trouble {
    pub impact: Impact,
    pub cause: Cause,
    pub message: String,
    pub fix: String,
    pub affected_pods: i64,
    /// Only a person can cure it.
    pub conclusive: bool,
    /// A Job or a bare pod that will not be tried again.
    pub is_final: bool,
    /// The pods that showed the cause are gone, so an earlier diagnosis knows more.
    pub is_vague: bool,
    pub last_failure: Option<Timestamp>,
    pub generation: i64,
    pub witness: Option<Witness>,
}

/// Where to read the log.
#[derive(Clone, Debug, PartialEq)]
pub struct Witness {
    pub pod: Str,
    pub container: Str,
    /// The run that matters is the one before the current one.
    pub previous: bool,
    pub probed_port: Option<i32>,
    /// It got SIGKILL, and nothing says from whom.
    pub unexplained_kill: bool,
}

/// How the pods of the current revision stand.
#[derive(Default)]
struct Tally {
    working: i64,
    starting: i64,
    /// Failed once and not yet steady again.
    shaken: i64,
    broken: i64,
    mending: i64,
}

pub fn assess(unit: &Unit, context: &Context<'_>) -> Assessment {
    let revision = Revision::of(unit);
    let desired = revision.desired;
    if revision.is_idle || unit.superseded {
        return Assessment {
            trouble: None,
            serving: true,
            done: revision.done,
            working: desired * i64::from(revision.done),
            desired,
        };
    }

    let (mut tally, mut faults) = (Tally::default(), Vec::new());
    for pod in &revision.pods {
        let fault = causes::of_pod(pod, unit, context)
            .filter(|fault| revision.failure.is_some() || !fault.is_forgotten(context.now));
        let is_working =
            pod.ready || (pod.runs_to_completion && pod.phase == Phase::Running && fault.is_none());
        *match fault.as_ref().map(|fault| fault.nature) {
            Some(Nature::Broken) => &mut tally.broken,
            Some(Nature::Mending) => &mut tally.mending,
            Some(Nature::Passing { steady: false, .. }) => &mut tally.shaken,
            _ if is_working => &mut tally.working,
            _ => &mut tally.starting,
        } += i64::from(pod.is_active());
        let is_labelled = revision.is_labelled_current(pod);
        faults.extend(fault.map(|fault| Fault {
            conclusive: fault.conclusive && is_labelled,
            ..fault
        }));
    }
    let mut affected = faults.len() as i64;
    if let Some((fault, pods)) = causes::of_absent_pods(unit, &revision, context) {
        tally.broken += pods;
        affected += pods;
        faults.push(fault);
    }
    if revision.is_retried_in_new_pods {
        discount_retries(&revision, &faults, context.now, &mut tally);
    }

    let serving = tally.working >= desired && revision.failure.is_none() && revision.is_observed;
    let done = revision.done && tally.broken + tally.shaken == 0;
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
        generation: unit
            .workload
            .as_ref()
            .map_or(0, |workload| workload.meta.generation),
        witness: fault.witness,
    });
    Assessment {
        trouble,
        serving,
        done,
        working: tally.working,
        desired,
    }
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
            (tally.shaken, tally.starting, tally.working) =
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
    let none_can_work = tally.working + tally.starting + tally.mending == 0;
    Some(match () {
        () if revision.failure.is_some() || revision.pod_has_failed => Impact::Blocked,
        () if tally.broken > 0
            && (none_can_work || revision.desired - tally.broken < revision.minimum) =>
        {
            Impact::Blocked
        }
        () if tally.broken > 0 && tally.working > 0 => Impact::Degraded,
        // The others are still starting, and will tell which of the two it is.
        () if tally.broken > 0 && tally.mending == 0 => return None,
        () if tally.mending > 0 => Impact::Waiting,
        () if none_can_work && tally.shaken > 0 && fails_to_start() => Impact::Blocked,
        () if faults.is_empty() => return None,
        () => Impact::Intermittent,
    })
}

impl Trouble {
    /// Whether it is time to end the deploy that waits for a workload in this trouble since `since`.
    pub fn ends_the_wait(&self, since: Timestamp, policy: &Diagnose, now: Timestamp) -> bool {
        policy
            .stall_after
            .get(&self.cause)
            .map_or(self.conclusive, |delay| delay.has_passed(since, now))
    }

    /// The cause and its fix as one text.
    pub fn advice(&self) -> String {
        if self.fix.is_empty() {
            self.message.clone()
        } else {
            format!("{}. Fix: {}", self.message, self.fix)
        }
    }
}

impl Assessment {
    /// `2 of 3 pods working`.
    pub fn progress(&self) -> String {
        format!("{} of {} working", self.working, count(self.desired, "pod"))
    }
}

impl Unit {
    pub fn kind(&self) -> Kind {
        self.workload
            .as_ref()
            .map_or(Kind::Pod, |workload| workload.kind)
    }
}
