//! The risks that have been found, and which of them have lasted long enough to be reported.

use std::collections::HashMap;
use std::sync::Arc;

use jiff::Timestamp;

use crate::diagnose::{self, Problem};
use crate::fit::risk::Risks;
use crate::model::Str;
use crate::model::api::cause::Cause;
use crate::model::duration::Duration;
use crate::model::k8s::pod::PodObject;
use crate::model::workload::Workload;
use crate::watcher::assessments::{AssessedGroup, ReportedRisks};

/// A risk is reported only once it has lasted this long, because an apply may be about to cure it. For example, it may
/// delete a ConfigMap and create it again, or lower a quota just before it shrinks the workload.
const SETTLE: Duration = Duration::seconds(10);

enum SampleState {
    Unwanted,
    Wanted,
    /// `None` if there was no pod to read.
    Read(Option<Box<PodObject>>),
}

struct LedgerEntry {
    workload: Arc<Workload>,
    sample: SampleState,
    /// The first risk, and since when there has been one.
    risk: Option<(Problem, Timestamp)>,
    reported: Option<Arc<AssessedGroup>>,
}

#[derive(Default)]
pub struct Ledger {
    /// By uid. A workload that has no risk is here only if it took a sample pod to show that.
    entries: HashMap<Str, LedgerEntry>,
    /// When `news` was first called, which is after every workload has been judged.
    started: Option<Timestamp>,
    is_complete: bool,
    has_news: bool,
}

impl Ledger {
    pub fn with_cause(&self, cause: Cause) -> impl Iterator<Item = &Arc<Workload>> {
        let has_it = move |entry: &&LedgerEntry| {
            entry.risk.as_ref().is_some_and(|(it, _)| it.cause == cause)
        };
        self.entries
            .values()
            .filter(has_it)
            .map(|entry| &entry.workload)
    }

    pub fn wanting_sample_pods(&self) -> impl Iterator<Item = &Arc<Workload>> {
        let wants = |entry: &&LedgerEntry| matches!(entry.sample, SampleState::Wanted);
        self.entries
            .values()
            .filter(wants)
            .map(|entry| &entry.workload)
    }

    pub fn note_sample_pod(&mut self, workload: &Workload, pod: Option<PodObject>) {
        if let Some(entry) = self.entries.get_mut(&workload.meta.uid) {
            entry.sample = SampleState::Read(pod.map(Box::new));
        }
    }

    /// The pod that was read for the workload's current template.
    pub fn sample_pod(&self, workload: &Workload) -> Option<&PodObject> {
        let entry = self.entries.get(&workload.meta.uid)?;
        match &entry.sample {
            SampleState::Read(pod) if entry.workload.pod() == workload.pod() => pod.as_deref(),
            _ => None,
        }
    }

    pub fn remove(&mut self, uid: &str) {
        self.has_news |= self
            .entries
            .remove(uid)
            .is_some_and(|entry| entry.reported.is_some());
    }

    pub fn update(&mut self, workload: Arc<Workload>, risks: &Risks, now: Timestamp) {
        let old = self.entries.remove(&workload.meta.uid);
        let since = old.as_ref().and_then(|old| Some(old.risk.as_ref()?.1));
        let mut reported = old.as_ref().and_then(|old| old.reported.clone());
        let sample = match old.filter(|old| old.workload.pod() == workload.pod()) {
            Some(LedgerEntry {
                sample: sample @ SampleState::Read(_),
                ..
            }) => sample,
            _ if risks.wants_sample_pod => SampleState::Wanted,
            _ => SampleState::Unwanted,
        };
        let problem = risks
            .all
            .first()
            .map(|risk| diagnose::risk::problem(&workload, risk));
        if problem.is_none() {
            self.has_news |= reported.take().is_some();
        }
        if problem.is_some() || !matches!(sample, SampleState::Unwanted) {
            let entry = LedgerEntry {
                workload: workload.clone(),
                sample,
                risk: problem.map(|problem| (problem, since.unwrap_or(now))),
                reported,
            };
            self.entries.insert(workload.meta.uid.clone(), entry);
        }
    }

    /// The risks to report, if those have changed since the last call.
    pub fn news(&mut self, now: Timestamp) -> Option<ReportedRisks> {
        for entry in self.entries.values_mut() {
            self.has_news |= entry.report(now);
        }
        let started = *self.started.get_or_insert(now);
        if !self.is_complete
            && SETTLE.has_passed(started, now)
            && self.wanting_sample_pods().next().is_none()
        {
            (self.is_complete, self.has_news) = (true, true);
        }
        std::mem::take(&mut self.has_news).then(|| ReportedRisks {
            entries: self
                .entries
                .values()
                .filter_map(|entry| entry.reported.clone())
                .collect(),
            is_complete: self.is_complete,
        })
    }
}

impl LedgerEntry {
    /// Reports the risk if it is due, and returns whether that is news.
    fn report(&mut self, now: Timestamp) -> bool {
        let Some((problem, since)) = &self.risk else {
            return false;
        };
        let is_known = self
            .reported
            .as_ref()
            .is_some_and(|it| it.problem.as_ref() == Some(problem));
        if is_known || !SETTLE.has_passed(*since, now) || matches!(self.sample, SampleState::Wanted)
        {
            return false;
        }
        self.reported = Some(Arc::new(AssessedGroup {
            reference: self.workload.reference(),
            namespace: self.workload.meta.namespace.clone(),
            owner: self.workload.meta.owner().cloned(),
            problem: Some(problem.clone()),
            serving: true,
            timer: None,
            assessed_at: now,
            since: *since,
        }));
        true
    }
}

#[cfg(test)]
mod tests {
    use testbed::objects::deployment;

    use super::*;
    use crate::fit::risk::Risk;
    use crate::model::workload::Kind;

    #[test]
    fn a_risk_is_reported_once_it_has_lasted_and_a_pod_has_confirmed_it() {
        let at = |second| Timestamp::from_second(second).unwrap();
        let workload = Arc::new(Workload::parse(Kind::Deployment, deployment("a")).unwrap());
        let found = |wants_sample_pod| Risks {
            all: vec![Risk::of_secret(Cause::ConfigMissing, "a", "spec")],
            wants_sample_pod,
        };
        let news = |ledger: &mut Ledger, second| {
            ledger
                .news(at(second))
                .map(|it| (it.entries.len(), it.is_complete))
        };
        let ledger = &mut Ledger::default();
        ledger.update(workload.clone(), &found(false), at(0));
        assert_eq!([0, 9].map(|second| news(ledger, second)), [None; 2]);
        // It is cured and comes back, so its time starts again.
        ledger.update(workload.clone(), &Risks::default(), at(9));
        ledger.update(workload.clone(), &found(true), at(9));
        assert_eq!(news(ledger, 30), None);
        ledger.note_sample_pod(&workload, None);
        ledger.update(workload.clone(), &found(true), at(30));
        assert_eq!(
            [30, 31].map(|second| news(ledger, second)),
            [Some((1, true)), None]
        );
        ledger.update(workload, &Risks::default(), at(32));
        assert_eq!(news(ledger, 32), Some((0, true)));
    }
}
