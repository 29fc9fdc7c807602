//! Lets a command use the watcher's Diagnosis. The watcher sees nodes, pools and other namespaces, which the
//! command's user often may not read.

use super::ending::evidence::OUTBREAK;
use super::problem::{Evidence, OutlookDetail, Problem};
use crate::model::api::cause::{Cause, Impact, Outlook};
use crate::model::api::diagnosis::DiagnosisStatus;

/// Adopts the watcher's view of the same problem. A command that `sees_nodes` adopts only reasons to wait.
pub fn defer_to(status: &DiagnosisStatus, problem: &mut Problem, sees_nodes: bool) {
    let is_same_cause = status.cause == problem.cause
        || (status.cause == Cause::NodeNeverJoined && problem.cause == Cause::Unschedulable);
    let is_same = is_same_cause && status.workload_generation == problem.seen_revision.generation;
    let (Some(cause), Some(impact), Some(outlook), Some(own_outlook)) = (
        status.cause.known(),
        status
            .impact
            .known()
            .filter(|impact| is_same && *impact < Impact::Intermittent),
        status.outlook.as_ref().and_then(|outlook| outlook.known()),
        problem.outlook(),
    ) else {
        return;
    };
    if own_outlook == Outlook::Quiet {
        if let Some(what) = &status.awaiting {
            problem.evidence = Evidence::Doubt(format!("the watcher awaits {what}"));
        } else if status.not_ended_because.as_deref() == Some(OUTBREAK) {
            problem.evidence = Evidence::Doubt(OUTBREAK.into());
        }
    }
    if sees_nodes {
        return;
    }
    (problem.cause, problem.impact) = (cause, impact);
    (problem.message, problem.fix) = (status.message.clone(), status.fix.clone());
    if let Some(sentence) = status
        .evidence
        .clone()
        .filter(|_| cause == Cause::Unschedulable)
    {
        problem.evidence = Evidence::Found {
            sentence,
            is_of_absence: false,
        };
    }
    problem.outlook = match outlook {
        _ if outlook == own_outlook => return,
        Outlook::NeedsChange => OutlookDetail::NeedsOtherChange,
        Outlook::Awaiting => OutlookDetail::Awaiting(status.awaiting.clone().unwrap_or_default()),
        // The Diagnosis lags behind the progress that the command has seen.
        Outlook::Quiet if own_outlook == Outlook::Awaiting => return,
        Outlook::Quiet => OutlookDetail::Quiet,
    };
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_command_adopts_the_watchers_outlook_only_for_the_same_problem() {
        let node = || OutlookDetail::Awaiting("a node".into());
        for (own, outlook, generation, expected) in [
            (
                OutlookDetail::Quiet,
                "NeedsChange",
                2,
                OutlookDetail::NeedsOtherChange,
            ),
            (OutlookDetail::Quiet, "NeedsChange", 1, OutlookDetail::Quiet),
            (OutlookDetail::NeedsChange, "Awaiting", 2, node()),
            (OutlookDetail::NeedsChange, "Quiet", 2, OutlookDetail::Quiet),
            (node(), "Quiet", 2, node()),
        ] {
            let status = json!({
                "impact": "Blocked", "cause": "Unschedulable", "message": "m", "since": "2026-01-01T00:00:00Z",
                "outlook": outlook, "awaiting": "a node", "workloadGeneration": generation,
            });
            let mut problem = Problem::new(
                Impact::Blocked,
                Cause::Unschedulable,
                String::new(),
                String::new(),
            );
            (problem.outlook, problem.seen_revision.generation) = (own, 2);
            defer_to(
                &serde_json::from_value(status).unwrap(),
                &mut problem,
                false,
            );
            assert_eq!(problem.outlook, expected, "{outlook} {generation}");
        }
    }
}
