//! Combines the problems of a group's pods into the one problem that is reported.

use std::sync::Arc;

use super::current::Revision;
use super::ending::evidence::FailedDeploy;
use super::ending::hooks;
use super::group::{Context, PodGroup};
use super::impact::PodCounts;
use super::pod_problem::{Nature, PodProblem};
use super::problem::{Assessment, OutlookDetail, Problem, SeenRevision, Tries};
use super::revision::{LastGood, Past};
use super::symptom::Symptom;
use super::{causes, hints, outlook};
use crate::model::api::cause::{Cause, Impact, Outlook, StoredName};
use crate::model::api::diagnosis::PassingFailure;
use crate::model::k8s::pod::Pod;
use crate::model::text::one_line;
use crate::model::workload::Kind;

/// Everything that is wrong with the pods of the current revision.
#[derive(Default)]
struct Survey {
    counts: PodCounts,
    pod_problems: Vec<PodProblem>,
    failures: Vec<PassingFailure>,
    affected: i64,
    /// A copy of the context's `past`, updated with what the pods show.
    past: Past,
}

/// Assesses a group. Also returns the context's `past`, updated with facts that the pods will not show for long,
/// such as an eviction.
pub fn assess(group: &PodGroup, context: &Context<'_>) -> (Assessment, Past) {
    let revision = Revision::of(group);
    let desired = revision.desired;
    if revision.is_idle || group.superseded {
        let idle = Assessment {
            problem: None,
            serving: true,
            done: revision.done,
            working: desired * i64::from(revision.done),
            desired,
        };
        return (idle, context.past.clone());
    }
    let mut survey = Survey::of(group, &revision, context);
    let PodCounts {
        working,
        broken,
        restarted,
        ..
    } = survey.counts;
    let assessment = Assessment {
        serving: working >= desired && revision.failure.is_none() && revision.is_observed,
        done: revision.done && broken + restarted == 0,
        problem: causes::with_missed_runs(
            survey.problem(group, &revision, context),
            group,
            context,
        ),
        working,
        desired,
    };
    (assessment, survey.past)
}

impl Survey {
    fn of(group: &PodGroup, revision: &Revision<'_>, context: &Context<'_>) -> Self {
        let mut survey = Self {
            past: context.past.clone(),
            ..Self::default()
        };
        survey.past.was_ready |= revision.certain_pods().any(Pod::has_been_ready);
        let flood = causes::of_rejected_pods(revision, context.now);
        let pods = revision
            .pods
            .iter()
            .filter(|pod| flood.is_none() || causes::is_admitted(pod));
        // The newest pod that a kubelet rejected represents all the rejected pods.
        let (rejected, others): (Vec<&Arc<Pod>>, Vec<_>) = pods.partition(|pod| pod.is_rejected());
        let newest_rejected = rejected.into_iter().max_by_key(|pod| pod.created.time());
        for pod in others.into_iter().chain(newest_rejected) {
            let mut pod_problem = causes::of_pod(pod, group, revision, context)
                .filter(|it| revision.failure.is_some() || !it.is_forgotten(context.now));
            survey.counts.add(pod, pod_problem.as_ref());
            // A pod that may have another template does not prove that this template needs a change.
            if let Some(pod_problem) = &mut pod_problem
                && pod_problem.outlook.outlook() == Outlook::NeedsChange
                && !revision.is_labelled_current(pod)
            {
                pod_problem.outlook = OutlookDetail::Quiet;
            }
            survey.failures.extend(pod_problem.as_ref().and_then(|it| {
                Some(PassingFailure {
                    at: it.at()?,
                    pod: pod.name.clone(),
                    cause: StoredName::Known(it.cause),
                })
            }));
            survey.affected += i64::from(pod_problem.is_some());
            survey.pod_problems.extend(pod_problem);
        }
        if let Some((pod_problem, pods)) =
            flood.or_else(|| causes::of_absent_pods(group, revision, context))
        {
            match pod_problem.nature {
                Nature::BeingResolved => survey.counts.being_resolved += pods,
                _ => survey.counts.broken += pods,
            }
            survey.affected += pods;
            survey.pod_problems.push(pod_problem);
        }
        if revision.is_retried_in_new_pods {
            survey
                .counts
                .discount_retries(revision, &survey.pod_problems, context.now);
        }
        if survey.past.has_never_served() {
            survey.add_evictions(revision, context);
        }
        survey
    }

    /// The replacement of an evicted pod counts as broken, because it will be evicted too.
    fn add_evictions(&mut self, revision: &Revision<'_>, context: &Context<'_>) {
        causes::count_evictions(&mut self.past.evictions, revision, context);
        if let Some(pod_problem) = causes::of_evictions(&self.past.evictions) {
            self.pod_problems
                .retain(|other| !matches!(other.cause, Cause::NeverReady | Cause::Disrupted));
            self.pod_problems.push(pod_problem);
            self.counts.broken = (self.counts.broken + self.counts.starting).max(1);
            (self.counts.starting, self.affected) = (0, self.counts.broken);
        }
    }

    /// Remembers the first of the consecutive runs that ended in the same way as this one.
    fn note_run(&mut self, symptom: &Symptom) {
        let Symptom::Run(run) = symptom else { return };
        let first = match &self.past.streak {
            None => 1,
            Some((outcome, first)) if *outcome == run.outcome => run.number.min(*first),
            Some(_) => run.number,
        };
        self.past.streak = Some((run.outcome.clone(), first));
    }

    fn problem(
        &mut self,
        group: &PodGroup,
        revision: &Revision<'_>,
        context: &Context<'_>,
    ) -> Option<Problem> {
        let impact =
            self.counts
                .impact(revision, &self.pod_problems, self.past.has_never_served())?;
        let worst = self.pod_problems.iter().min_by_key(|it| it.rank()).cloned();
        let mut worst = worst.or(revision.failure.map(causes::of_failed_job))?;
        self.note_run(&worst.symptom);
        hints::add(&mut worst, group, revision, context);
        let (pod_problems, past) = (&self.pod_problems, &self.past);
        let is_moving = self.counts.starting > 0
            || pod_problems
                .iter()
                .any(|it| it.outlook.awaiting().is_some());
        let (outlook, last_change) = match impact {
            Impact::Intermittent => (OutlookDetail::Quiet, None),
            Impact::Waiting if worst.at().is_some() => (
                OutlookDetail::Starting("the pods that are starting".into()),
                None,
            ),
            _ => outlook::of(&worst, group, revision, is_moving, context),
        };
        let case = FailedDeploy {
            problem: &worst,
            group,
            revision,
            past,
            context,
        };
        let (log, source) = (worst.log(context), worst.log_source.as_ref());
        let is_read = log
            .zip(source)
            .is_some_and(|(log, it)| log.is_current(it, context.now));
        let changes = past.last_good.comparison();
        let is_undecided = |pod_problem: &PodProblem| {
            pod_problem.cause == worst.cause && pod_problem.tries == Tries::Undecided
        };
        // An object that was too large to cache may be about to fix the problem.
        let is_seen_whole = !context.inputs.stores.has_dropped(&group.namespace);
        let message = format!("{}{}", worst.message, revision.consequence(impact));
        let workload = group.workload.as_deref();
        Some(Problem {
            affected_pods: self.affected,
            changes: changes
                .map(|it| it.listed(worst.cause, worst.symptom.container()))
                .unwrap_or_default(),
            evidence: case.weigh(&outlook),
            has_unread_log: !is_read && case.depends_on_log(),
            has_unread_revisions: matches!(past.last_good, LastGood::Unread),
            log: log.map(|log| log.lines.clone()).unwrap_or_default(),
            outlook,
            tries: if pod_problems.iter().any(is_undecided) {
                Tries::Undecided
            } else {
                worst.tries
            },
            last_change,
            own_patience: group.own_patience(),
            is_update: revision.is_update(context),
            is_of_a_job: group.kind() == Kind::Job,
            is_of_an_unstarted_hook: hooks::is_unstarted(group),
            holds_up_a_deploy: is_seen_whole && holds_up_a_deploy(impact, group, revision, context),
            is_final: revision.failure.is_some() || revision.pod_has_failed,
            has_lost_its_pods: pod_problems.is_empty(),
            last_failure: worst.at(),
            failures: match impact {
                Impact::Intermittent => self.failures.clone(),
                _ => Vec::new(),
            },
            seen_revision: workload.map(SeenRevision::of).unwrap_or_default(),
            log_source: worst.log_source.clone(),
            ..Problem::new(
                impact,
                worst.cause,
                one_line(&message, 900),
                one_line(&worst.fix, usize::MAX),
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
        // A Job that is only slowed down, for example by a quota, will still complete.
        Impact::Degraded => {
            group.kind() != Kind::Job && !context.past.was_complete.unwrap_or(!is_rolling_out)
        }
        _ => false,
    }
}
