//! Which revision of each workload was last seen to work. It tells an update from a first install
//! once the old pods are gone.

use std::collections::HashMap;

use jiff::Timestamp;

use super::completion::is_rolled_out;
use crate::model::Str;
use crate::model::duration::Duration;
use crate::model::pod::Second;
use crate::model::text::stable_hash;
use crate::model::workload::Workload;

/// A container with no probe is ready between its crashes, so a revision that breaks this soon never worked.
const PROBATION: Duration = Duration::seconds(120);
/// Stands for a start that was not seen, so that no later one counts as slow beside it.
const UNSEEN_START: u16 = u16::MAX;

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Past {
    /// If an earlier revision worked until this rollout, the seconds that it took to start.
    pub earlier_start: Option<u16>,
    /// Whether this generation, or but for an autoscaler's scaling, has been complete; `None` if not known.
    pub was_complete: Option<bool>,
}

#[derive(Clone, Copy)]
struct Worked {
    revision: u32,
    generation: i64,
    since: Second,
    until: Option<Second>,
    start: u16,
    earlier_start: Option<u16>,
}

pub struct History {
    began: Timestamp,
    worked: HashMap<Str, Worked>,
}

impl History {
    pub fn new(began: Timestamp) -> Self {
        Self {
            began,
            worked: HashMap::new(),
        }
    }

    pub fn past(&self, workload: &Workload, now: Timestamp) -> Past {
        let Some(worked) = self.worked.get(&workload.meta.uid) else {
            let is_new = workload.meta.creation_timestamp >= self.began;
            return Past {
                earlier_start: None,
                was_complete: is_new.then_some(false),
            };
        };
        let is_same = workload.revision().map(stable_hash) == Some(worked.revision);
        let is_proven =
            PROBATION.has_passed(worked.since.time(), worked.until.map_or(now, Second::time));
        let has_worked_since = !is_same && worked.until.is_none();
        Past {
            earlier_start: has_worked_since
                .then_some(worked.start)
                .or(worked.earlier_start.filter(|_| !is_proven)),
            was_complete: Some(
                worked.generation == workload.meta.generation
                    || (is_same && workload.meta.is_scaled),
            ),
        }
    }

    /// The record of its present revision, if that has worked.
    fn current(&mut self, workload: &Workload) -> Option<&mut Worked> {
        let revision = workload.revision().map(stable_hash);
        let worked = self.worked.get_mut(&workload.meta.uid);
        worked.filter(|worked| Some(worked.revision) == revision)
    }

    /// For each version of a workload, since a revision may be replaced before it is ever assessed.
    /// Only the first completion counts: a status cannot tell a later one from a crash loop's.
    pub fn note_status(&mut self, workload: &Workload, now: Timestamp) {
        if is_rolled_out(workload) && self.current(workload).is_none() {
            self.note_complete(workload, None, now);
        }
    }

    /// `start` is how many seconds its quickest pod took, if one is seen to be ready.
    pub fn note_complete(&mut self, workload: &Workload, start: Option<u16>, now: Timestamp) {
        let Some(revision) = workload.revision().map(stable_hash) else {
            return;
        };
        let known = self.current(workload).copied();
        let worked = Worked {
            revision,
            generation: workload.meta.generation,
            since: known.map_or(now.into(), |known| known.since),
            until: None,
            start: start.unwrap_or(known.map_or(UNSEEN_START, |known| known.start)),
            earlier_start: self.past(workload, now).earlier_start,
        };
        self.worked.insert(workload.meta.uid.clone(), worked);
    }

    pub fn note_blocked(&mut self, workload: &Workload, now: Timestamp) {
        if let Some(worked) = self.current(workload) {
            worked.until.get_or_insert(now.into());
        }
    }

    pub fn forget(&mut self, uid: &str) {
        self.worked.remove(uid);
    }
}

#[cfg(test)]
mod tests {
    use testbed::objects::{Edit, deployment, workload};

    use super::*;
    use crate::model::workload::Kind;

    fn revision(number: u32) -> Workload {
        let meta = format!(
            "metadata: {{generation: {number}, annotations: {{deployment.kubernetes.io/revision: '{number}'}}}}"
        );
        Workload::parse(Kind::Deployment, &deployment("api").with(&meta)).unwrap()
    }

    #[test]
    fn a_rollout_is_an_update_only_over_a_revision_that_worked_until_then() {
        let at = |second| Timestamp::constant(second, 0);
        let mut history = History::new(at(0));
        let earlier = |history: &History, number, second| {
            history.past(&revision(number), at(second)).earlier_start
        };
        assert_eq!(earlier(&history, 2, 0), None);
        history.note_complete(&revision(1), Some(3), at(0));
        assert_eq!(
            [earlier(&history, 1, 500), earlier(&history, 2, 500)],
            [None, Some(3)]
        );

        // Ready for a moment between two crashes.
        history.note_complete(&revision(2), Some(1), at(500));
        history.note_blocked(&revision(2), at(502));
        assert_eq!(earlier(&history, 2, 900), Some(3));

        // An outage long after a good deploy.
        history.note_complete(&revision(3), Some(5), at(1000));
        history.note_blocked(&revision(3), at(5000));
        assert_eq!(
            [earlier(&history, 3, 5000), earlier(&history, 4, 5000)],
            [None, None]
        );
    }

    /// A workload of one pod at this revision, with so many pods available.
    fn reporting(kind: Kind, number: u32, available: u32) -> Workload {
        let marks = format!(
            "deployment.kubernetes.io/revision: '{number}', deprecated.daemonset.template.generation: '{number}'"
        );
        let object = workload(kind.name(), "api")
            .with(&format!(
                "metadata: {{generation: {number}, annotations: {{{marks}}}}}"
            ))
            .with(&format!(
                "status: {{observedGeneration: {number}, updateRevision: r{number}}}"
            ))
            .with("status: {replicas: 1, updatedReplicas: 1, desiredNumberScheduled: 1}")
            .with(&format!("status: {{availableReplicas: {available}}}"));
        Workload::parse(kind, &object).unwrap()
    }

    #[test]
    fn a_status_alone_shows_that_a_revision_worked_but_not_that_it_recovered() {
        let now = Timestamp::constant(0, 0);
        for kind in [Kind::Deployment, Kind::StatefulSet, Kind::DaemonSet] {
            let mut history = History::new(now);
            let earlier =
                |history: &History| history.past(&reporting(kind, 2, 0), now).earlier_start;
            history.note_status(&reporting(kind, 1, 0), now);
            assert_eq!(earlier(&history), None, "{kind:?}");
            history.note_status(&reporting(kind, 1, 1), now);
            assert_eq!(earlier(&history), Some(UNSEEN_START), "{kind:?}");

            history.note_blocked(&reporting(kind, 1, 0), now);
            history.note_status(&reporting(kind, 1, 1), now);
            assert_eq!(earlier(&history), None, "{kind:?}");
        }
    }

    #[test]
    fn a_start_that_was_seen_is_kept_when_the_pods_are_not() {
        let now = Timestamp::constant(0, 0);
        let mut history = History::new(now);
        history.note_complete(&revision(1), Some(40), now);
        history.note_complete(&revision(1), None, now);
        assert_eq!(history.past(&revision(2), now).earlier_start, Some(40));
    }
}
