//! When to assess a pod group again although it has not changed. Time alone can change an assessment, as when a probe has
//! failed for long enough, and so can the other objects of the namespace.
//!
//! Every such threshold counts from some change. So the longer a group has been still, the longer it may rest: for up
//! to an eighth of that time, and about a minute at most. The time at which its deploy is ended is kept to the second.
//! A minute after that time and after its last change, there is nothing left to wait for, and it takes the longest rest.

use std::collections::{HashMap, HashSet};

use jiff::Timestamp;

use crate::model::Str;

const LONGEST_REST: i64 = 64;

/// Times are in Unix seconds.
struct Revisit {
    namespace: Str,
    changed_at: i64,
    due_at: i64,
}

/// By the group's uid.
#[derive(Default)]
pub struct Revisits(HashMap<Str, Revisit>);

impl Revisits {
    pub fn forget(&mut self, uid: &str) {
        self.0.remove(uid);
    }

    /// Plans the next visit to a group that has just been assessed. Call `forget` first if the group has changed.
    pub fn plan(&mut self, uid: &Str, namespace: Str, deadline: Option<Timestamp>, now: Timestamp) {
        let now = now.as_second();
        let changed_at = self.0.get(uid).map_or(now, |known| known.changed_at);
        // The groups of a namespace share the work of looking at each other, so their visits fall on the same seconds.
        let mut rest = 1 << ((now - changed_at) / 8).clamp(1, LONGEST_REST).ilog2();
        let deadline = deadline.map(Timestamp::as_second);
        if deadline.is_some_and(|at| now - at.max(changed_at) >= LONGEST_REST) {
            rest = LONGEST_REST;
        }
        let deadline = deadline.filter(|at| *at >= now);
        let due_at = (now - now % rest + rest).min(deadline.unwrap_or(i64::MAX));
        self.0.insert(
            uid.clone(),
            Revisit {
                namespace,
                changed_at,
                due_at,
            },
        );
    }

    /// The groups whose time has come, and those of the namespaces that have `changed`, where `""` stands for all.
    pub fn due<'a>(
        &'a self,
        changed: &'a HashSet<Str>,
        now: Timestamp,
    ) -> impl Iterator<Item = Str> + 'a {
        let is_due = move |it: &Revisit| {
            it.due_at <= now.as_second() || changed.contains("") || changed.contains(&it.namespace)
        };
        self.0
            .iter()
            .filter(move |(_, it)| is_due(it))
            .map(|(uid, _)| uid.clone())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn at(second: i64) -> Timestamp {
        Timestamp::from_second(1_800_000_007 + second).unwrap()
    }

    /// The seconds at which a group that changed at second 0 is visited during an hour.
    fn visits(deadline: Option<i64>, changed: &[&str]) -> Vec<i64> {
        let (mut revisits, changed) = (
            Revisits::default(),
            changed.iter().map(|it| Str::from(*it)).collect(),
        );
        let plan = |revisits: &mut Revisits, second| {
            revisits.plan(&"u".into(), "shop".into(), deadline.map(at), at(second))
        };
        plan(&mut revisits, 0);
        let is_visit = |second: &i64| {
            let is_due = revisits.due(&changed, at(*second)).count() == 1;
            if is_due {
                plan(&mut revisits, *second);
            }
            is_due
        };
        (1..3600).filter(is_visit).collect()
    }

    #[test]
    fn a_group_that_is_still_is_visited_ever_less_often_and_never_much_too_late() {
        let all = visits(None, &["other"]);
        assert!(all.len() < 110, "{all:?}");
        assert!(
            all.windows(2)
                .all(|it| it[1] - it[0] <= (it[0] / 8).clamp(1, LONGEST_REST))
        );
    }

    #[test]
    fn a_group_whose_deadline_is_long_past_takes_the_longest_rest() {
        let in_third_minute = |deadline| {
            let all = visits(deadline, &[]);
            all.iter().filter(|at| (128..192).contains(*at)).count()
        };
        assert_eq!(in_third_minute(Some(-1000)), 1);
        assert!(in_third_minute(Some(1000)) >= 4 && in_third_minute(None) >= 4);
        assert!(visits(Some(-1000), &[]).starts_with(&[1, 2, 3]));
    }

    #[test]
    fn a_deadline_and_a_change_nearby_end_the_rest() {
        assert!(!visits(None, &[]).contains(&1000));
        let with_deadline = visits(Some(1000), &[]);
        assert!(
            with_deadline.contains(&1000)
                && with_deadline.contains(&1001)
                && with_deadline.len() < 112
        );
        assert_eq!(
            (visits(None, &["shop"]).len(), visits(None, &[""]).len()),
            (3599, 3599)
        );
    }
}
