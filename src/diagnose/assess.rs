//! From a group's pods to its one trouble.

use std::sync::Arc;

use super::fault::{Fault, Nature};
use super::group::{Context, PodGroup};
use super::impact::Tally;
use super::revision::Revision;
use super::trouble::{Assessment, Prospect, Tries, Trouble};
use super::{causes, outlook};
use crate::model::cause::{Impact, Outlook};
use crate::model::pod::Pod;
use crate::model::text::one_line;
use crate::model::workload::Kind;

/// All that is wrong with the current revision.
#[derive(Default)]
struct Survey {
    tally: Tally,
    faults: Vec<Fault>,
    affected: i64,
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
    let survey = Survey::of(group, &revision, context);
    let Tally {
        working,
        broken,
        restarted,
        ..
    } = survey.tally;
    Assessment {
        serving: working >= desired && revision.failure.is_none() && revision.is_observed,
        done: revision.done && broken + restarted == 0,
        trouble: survey.into_trouble(group, &revision, context),
        working,
        desired,
    }
}

impl Survey {
    fn of(group: &PodGroup, revision: &Revision<'_>, context: &Context<'_>) -> Self {
        let mut survey = Self::default();
        let flood = causes::of_rejected_pods(revision, context.now);
        let pods = revision
            .pods
            .iter()
            .filter(|pod| flood.is_none() || causes::is_admitted(pod));
        // Of many pods that a kubelet rejected, one says it all.
        let (rejected, others): (Vec<&Arc<Pod>>, Vec<_>) = pods.partition(|pod| pod.is_rejected());
        let newest_rejected = rejected.into_iter().max_by_key(|pod| pod.created.time());
        for pod in others.into_iter().chain(newest_rejected) {
            let mut fault = causes::of_pod(pod, group, revision, context)
                .filter(|fault| revision.failure.is_some() || !fault.is_forgotten(context.now));
            survey.tally.add(pod, fault.as_ref());
            // What may be of another template proves nothing against this one.
            if let Some(fault) = &mut fault
                && fault.prospect.outlook() == Outlook::NeedsChange
                && !revision.is_labelled_current(pod)
            {
                fault.prospect = Prospect::Quiet;
            }
            survey.affected += i64::from(fault.is_some());
            survey.faults.extend(fault);
        }
        if let Some((fault, pods)) =
            flood.or_else(|| causes::of_absent_pods(group, revision, context))
        {
            match fault.nature {
                Nature::BeingResolved => survey.tally.being_resolved += pods,
                _ => survey.tally.broken += pods,
            }
            survey.affected += pods;
            survey.faults.push(fault);
        }
        if revision.is_retried_in_new_pods {
            survey
                .tally
                .discount_retries(revision, &survey.faults, context.now);
        }
        survey
    }

    fn into_trouble(
        self,
        group: &PodGroup,
        revision: &Revision<'_>,
        context: &Context<'_>,
    ) -> Option<Trouble> {
        let Self {
            tally,
            faults,
            affected,
        } = self;
        let impact = tally.impact(revision, &faults)?;
        let given_up = revision.failure.map(causes::of_failed_job);
        let worst = faults
            .iter()
            .min_by_key(|fault| fault.rank())
            .or(given_up.as_ref())?;
        let is_moving = tally.starting > 0
            || faults
                .iter()
                .any(|fault| fault.prospect.awaiting().is_some());
        let (prospect, last_change) = match impact {
            Impact::Intermittent => (Prospect::Quiet, None),
            _ => outlook::of(worst, group, revision, is_moving, context),
        };
        let is_undecided =
            |fault: &Fault| fault.cause == worst.cause && fault.tries == Tries::Undecided;
        // What was dropped may be the very thing that is about to cure it.
        let is_seen_whole = !context.inputs.stores.has_dropped(&group.namespace);
        let message = format!("{}{}", worst.message, revision.consequence(impact));
        let workload = group.workload.as_deref();
        Some(Trouble {
            affected_pods: affected,
            prospect,
            tries: if faults.iter().any(is_undecided) {
                Tries::Undecided
            } else {
                worst.tries
            },
            last_change,
            own_patience: group.own_patience(),
            is_update: revision.earlier_start(context).is_some(),
            holds_up_a_deploy: is_seen_whole && holds_up_a_deploy(impact, group, revision, context),
            is_final: revision.failure.is_some() || revision.pod_has_failed,
            is_vague: faults.is_empty(),
            last_failure: worst.at(),
            generation: workload.map_or(0, |workload| workload.meta.generation),
            log_source: worst.log_source.clone(),
            ..Trouble::new(
                impact,
                worst.cause,
                one_line(&message, 900),
                one_line(&worst.fix, 400),
            )
        })
    }
}

fn holds_up_a_deploy(
    impact: Impact,
    group: &PodGroup,
    revision: &Revision<'_>,
    context: &Context<'_>,
) -> bool {
    let is_rolling_out =
        revision.minimum > 0 || revision.old_pods.iter().any(|pod| pod.is_active());
    let is_paused = group
        .workload
        .as_ref()
        .is_some_and(|workload| workload.paused);
    match impact {
        _ if is_paused => false,
        Impact::Blocked => true,
        // A Job that is only slowed, as by a quota, is still getting there.
        Impact::Degraded => {
            group.kind() != Kind::Job && !context.past.was_complete.unwrap_or(!is_rolling_out)
        }
        _ => false,
    }
}
