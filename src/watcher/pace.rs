//! When a reconciler makes its next pass. A pass follows soon after a change. While nothing changes, passes are made only
//! at intervals, for the decisions that depend on time. Both pauses grow with the cost of a pass, to limit CPU use in a
//! large cluster.

use std::time::Duration;

use tokio::sync::watch;
use tokio::time::{Instant, sleep_until, timeout_at};

use super::state::Watcher;

const LONGEST_PAUSE: Duration = Duration::from_secs(10);

#[derive(Clone, Copy)]
pub struct PaceLimits {
    /// The least time between two passes. Changes are gathered for this long, so that one pass handles many.
    pub least_pause: Duration,
    /// The share of a core that the passes may take while changes keep coming.
    pub most_percent: u32,
}

impl PaceLimits {
    fn pause_with_changes(self, cost: Duration) -> Duration {
        (cost * 100 / self.most_percent).clamp(self.least_pause, LONGEST_PAUSE)
    }

    /// These passes take a tenth of a percent of a core.
    fn pause_without_changes(self, cost: Duration) -> Duration {
        let pause = (cost * 1000).clamp(Duration::from_secs(1), LONGEST_PAUSE);
        pause.max(self.least_pause)
    }
}

pub struct Pace {
    changes: watch::Receiver<()>,
    limits: PaceLimits,
    cost: Duration,
    last_pass: Option<Instant>,
}

impl Pace {
    /// `changes` announces a change of anything that the passes read. The first pass is due at once.
    pub fn new(changes: watch::Receiver<()>, limits: PaceLimits) -> Self {
        Self {
            changes,
            limits,
            cost: Duration::ZERO,
            last_pass: None,
        }
    }

    /// Waits until a pass is due, and the watch of pods is up to date.
    pub async fn wait(&mut self, watcher: &Watcher) {
        if let Some(last) = self.last_pass {
            let latest = last + self.limits.pause_without_changes(self.cost);
            if timeout_at(latest, self.changes.changed()).await.is_ok() {
                let earliest = last + self.limits.pause_with_changes(self.cost);
                sleep_until(earliest.max(Instant::now() + self.limits.least_pause)).await;
            }
        }
        watcher.await_current_pods().await;
        self.begin(Instant::now());
    }

    /// For a reconciler that cannot wait, because it has other work. If this returns true, a pass must follow.
    pub fn is_due(&mut self, now: Instant) -> bool {
        let pause = if self.changes.has_changed().unwrap_or(true) {
            self.limits.pause_with_changes(self.cost)
        } else {
            self.limits.pause_without_changes(self.cost)
        };
        let is_due = self.last_pass.is_none_or(|last| now >= last + pause);
        if is_due {
            self.begin(now);
        }
        is_due
    }

    fn begin(&mut self, now: Instant) {
        self.changes.mark_unchanged();
        self.last_pass = Some(now);
    }

    /// Runs the part of a pass that makes no API call, and takes its duration as the cost of a pass.
    pub fn measure<T>(&mut self, work: impl FnOnce() -> T) -> T {
        let started = Instant::now();
        let result = work();
        self.cost = started.elapsed();
        result
    }

    /// Brings the next pass forward as a change would, because this one has left work undone.
    pub fn go_on(&mut self) {
        self.changes.mark_changed();
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// How many passes of this cost are made in a minute, if `meanwhile` happens every 10 ms.
    fn passes(cost_ms: u64, meanwhile: fn(&watch::Sender<()>, &mut Pace)) -> usize {
        let limits = PaceLimits {
            least_pause: Duration::from_millis(100),
            most_percent: 10,
        };
        let (changes, start) = (watch::Sender::new(()), Instant::now());
        let mut pace = Pace::new(changes.subscribe(), limits);
        pace.cost = Duration::from_millis(cost_ms);
        let is_pass = |tick: &u64| {
            meanwhile(&changes, &mut pace);
            pace.is_due(start + Duration::from_millis(tick * 10))
        };
        (0..6000).filter(is_pass).count()
    }

    #[test]
    fn while_nothing_changes_a_costly_pass_is_rare_but_never_left_out() {
        assert_eq!([0, 5, 500].map(|cost| passes(cost, |_, _| ())), [60, 12, 6]);
    }

    #[test]
    fn changes_and_work_left_undone_bring_passes_up_to_their_share_of_a_core() {
        let with_changes = |cost| passes(cost, |changes, _| changes.send_replace(()));
        assert_eq!([0, 50, 5000].map(with_changes), [600, 120, 6]);
        assert_eq!(passes(50, |_, pace| pace.go_on()), 120);
    }
}
