//! Which revision of each workload was last seen to work. It tells an update from a first install
//! once the old pods are gone.

use std::collections::HashMap;

use jiff::Timestamp;

use crate::model::Str;
use crate::model::duration::Duration;
use crate::model::pod::Second;
use crate::model::text::stable_hash;
use crate::model::workload::Workload;

/// A container with no probe is ready between its crashes, so a revision that breaks this soon never worked.
const PROBATION: Duration = Duration::seconds(120);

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

    /// `start` is how many seconds its slowest pod took.
    pub fn note_complete(&mut self, workload: &Workload, start: u16, now: Timestamp) {
        let Some(revision) = workload.revision().map(stable_hash) else {
            return;
        };
        let new = Worked {
            revision,
            generation: workload.meta.generation,
            since: now.into(),
            until: None,
            start,
            earlier_start: self.past(workload, now).earlier_start,
        };
        let known = self.worked.entry(workload.meta.uid.clone()).or_insert(new);
        let since = if known.revision == revision {
            known.since
        } else {
            new.since
        };
        *known = Worked { since, ..new };
    }

    pub fn note_blocked(&mut self, workload: &Workload, now: Timestamp) {
        let worked = self.worked.get_mut(&workload.meta.uid);
        if let Some(worked) =
            worked.filter(|worked| workload.revision().map(stable_hash) == Some(worked.revision))
        {
            worked.until.get_or_insert(now.into());
        }
    }

    pub fn forget(&mut self, uid: &str) {
        self.worked.remove(uid);
    }
}

#[cfg(test)]
mod tests {
    use testbed::objects::{Edit, deployment};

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
        history.note_complete(&revision(1), 3, at(0));
        assert_eq!(
            [earlier(&history, 1, 500), earlier(&history, 2, 500)],
            [None, Some(3)]
        );

        // Ready for a moment between two crashes.
        history.note_complete(&revision(2), 1, at(500));
        history.note_blocked(&revision(2), at(502));
        assert_eq!(earlier(&history, 2, 900), Some(3));

        // An outage long after a good deploy.
        history.note_complete(&revision(3), 5, at(1000));
        history.note_blocked(&revision(3), at(5000));
        assert_eq!(
            [earlier(&history, 3, 5000), earlier(&history, 4, 5000)],
            [None, None]
        );
    }
}
