//! What a command takes from the watcher's Diagnosis. The watcher sees nodes, pools and other
//! namespaces, which the user of a command often may not.

use super::ending::evidence::OUTBREAK;
use super::trouble::{Grounds, Prospect, Trouble};
use crate::model::cause::{Cause, Impact, Outlook};
use crate::model::diagnosis::Status;

/// Takes the watcher's view of the same trouble. With `sees_nodes`, it takes only reasons to wait.
pub fn defer_to(status: &Status, trouble: &mut Trouble, sees_nodes: bool) {
    let is_same_cause = status.cause == trouble.cause
        || (status.cause == Cause::NodeNeverJoined && trouble.cause == Cause::Unschedulable);
    let is_same = is_same_cause && status.workload_generation == trouble.edition.generation;
    let (Some(cause), Some(impact), Some(outlook), Some(own_outlook)) = (
        status.cause.known(),
        status
            .impact
            .known()
            .filter(|impact| is_same && *impact < Impact::Intermittent),
        status.outlook.as_ref().and_then(|outlook| outlook.known()),
        trouble.outlook(),
    ) else {
        return;
    };
    if own_outlook == Outlook::Quiet {
        if let Some(what) = &status.awaiting {
            trouble.grounds = Grounds::Doubt(format!("the watcher awaits {what}"));
        } else if status.not_ended_because.as_deref() == Some(OUTBREAK) {
            trouble.grounds = Grounds::Doubt(OUTBREAK.into());
        }
    }
    if sees_nodes {
        return;
    }
    (trouble.cause, trouble.impact) = (cause, impact);
    (trouble.message, trouble.fix) = (status.message.clone(), status.fix.clone());
    if let Some(sentence) = status
        .evidence
        .clone()
        .filter(|_| cause == Cause::Unschedulable)
    {
        trouble.grounds = Grounds::Evidence {
            sentence,
            is_of_absence: false,
        };
    }
    trouble.prospect = match outlook {
        _ if outlook == own_outlook => return,
        Outlook::NeedsChange => Prospect::NeedsOtherChange,
        Outlook::Awaiting => Prospect::Awaiting(status.awaiting.clone().unwrap_or_default()),
        // A Diagnosis trails what is seen here to be under way.
        Outlook::Quiet if own_outlook == Outlook::Awaiting => return,
        Outlook::Quiet => Prospect::Quiet,
    };
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn the_watcher_has_the_last_word_only_on_the_same_trouble() {
        let node = || Prospect::Awaiting("a node".into());
        for (own, outlook, generation, expected) in [
            (
                Prospect::Quiet,
                "NeedsChange",
                2,
                Prospect::NeedsOtherChange,
            ),
            (Prospect::Quiet, "NeedsChange", 1, Prospect::Quiet),
            (Prospect::NeedsChange, "Awaiting", 2, node()),
            (Prospect::NeedsChange, "Quiet", 2, Prospect::Quiet),
            (node(), "Quiet", 2, node()),
        ] {
            let status = json!({
                "impact": "Blocked", "cause": "Unschedulable", "message": "m", "since": "2026-01-01T00:00:00Z",
                "outlook": outlook, "awaiting": "a node", "workloadGeneration": generation,
            });
            let mut trouble = Trouble::new(
                Impact::Blocked,
                Cause::Unschedulable,
                String::new(),
                String::new(),
            );
            (trouble.prospect, trouble.edition.generation) = (own, 2);
            defer_to(
                &serde_json::from_value(status).unwrap(),
                &mut trouble,
                false,
            );
            assert_eq!(trouble.prospect, expected, "{outlook} {generation}");
        }
    }
}
