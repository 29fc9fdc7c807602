//! The latest assessment of each pod group that has a problem or is not serving.

use std::collections::HashMap;
use std::sync::Arc;

use jiff::Timestamp;
use tokio::sync::watch;

use crate::diagnose::ending::{SignalPeriod, Timer};
use crate::diagnose::nodes::AbsentNode;
use crate::diagnose::{Assessment, PodGroup, Problem};
use crate::model::Str;
use crate::model::api::diagnosis::EndedRevision;
use crate::model::k8s::meta::Reference;
use crate::model::workload::fingerprint::Fingerprint;

#[derive(Default)]
pub struct Assessments {
    /// By the group's uid.
    entries: HashMap<Str, Arc<AssessedGroup>>,
    pub signals: HashMap<Str, EndedRevision>,
    /// Every group has been assessed at least once, so a group without an entry is healthy.
    pub is_complete: bool,
    pub risks: ReportedRisks,
    changes: watch::Sender<()>,
}

/// The workloads that are `AtRisk`. One of them may have a worse problem too.
#[derive(Clone, Default)]
pub struct ReportedRisks {
    pub entries: Vec<Arc<AssessedGroup>>,
    /// Every workload has been judged, so one without an entry is not at risk.
    pub is_complete: bool,
}

pub struct AssessedGroup {
    pub reference: Reference,
    /// Empty for a node.
    pub namespace: Str,
    pub owner: Option<Reference>,
    pub problem: Option<Problem>,
    pub serving: bool,
    pub timer: Option<Timer>,
    pub assessed_at: Timestamp,
    /// When the impact, the cause or the generation of the problem last changed.
    pub since: Timestamp,
}

impl AssessedGroup {
    fn says_the_same_as(&self, other: &Self) -> bool {
        (&self.problem, &self.owner, self.serving) == (&other.problem, &other.owner, other.serving)
    }
}

impl Assessments {
    /// Announces each entry, signal or risk that is changed, added or removed.
    pub fn changes(&self) -> watch::Receiver<()> {
        self.changes.subscribe()
    }

    fn announce_if(&self, has_changed: bool) {
        self.changes.send_if_modified(|()| has_changed);
    }

    pub fn mark_complete(&mut self) {
        self.announce_if(!self.is_complete);
        self.is_complete = true;
    }

    pub fn entries(&self) -> Option<Vec<Arc<AssessedGroup>>> {
        self.is_complete
            .then(|| self.entries.values().cloned().collect())
    }

    pub fn timer(&self, uid: &str) -> Option<Timer> {
        self.entries.get(uid)?.timer
    }

    pub fn note_signals(&mut self, periods: &HashMap<Str, SignalPeriod>) {
        let entry = |(uid, period): (&Str, &SignalPeriod)| (uid.clone(), period.stall.clone());
        let signals = periods.iter().map(entry).collect();
        self.announce_if(signals != self.signals);
        self.signals = signals;
    }

    pub fn set_risks(&mut self, risks: ReportedRisks) {
        self.risks = risks;
        self.announce_if(true);
    }

    /// Whether this pod template of the workload has a problem that may still pass.
    pub fn is_failing(&self, uid: &str, template: Option<Fingerprint>) -> bool {
        let problem = self
            .entries
            .get(uid)
            .and_then(|entry| entry.problem.as_ref());
        problem.is_some_and(|it| {
            it.holds_up_a_deploy && !it.is_final && it.seen_revision.template == template
        })
    }

    pub fn remove(&mut self, uid: &str) {
        let was_there = self.entries.remove(uid).is_some();
        self.announce_if(was_there);
    }

    /// Returns whether time alone may change the group's assessment.
    pub fn update(
        &mut self,
        uid: &Str,
        group: PodGroup,
        assessment: Assessment,
        timer: Option<Timer>,
        now: Timestamp,
    ) -> bool {
        let (problem, serving) = (assessment.problem, assessment.serving);
        if serving && problem.is_none() {
            self.remove(uid);
            // A running Job pod counts as working even if it is not ready, and time alone can make it `NeverReady`.
            // Time alone can also make a CronJob's Job outstay its next runs.
            let is_scheduled = group.owner.is_some_and(|owner| owner.kind == "CronJob");
            return group
                .pods
                .iter()
                .any(|pod| pod.is_active() && (is_scheduled || !pod.ready));
        }
        let is_final = problem.as_ref().is_some_and(|problem| problem.is_final);
        let gist = |it: &Problem| (it.impact, it.cause, it.seen_revision.generation);
        let old = self.entries.get(uid);
        let unchanged =
            old.filter(|old| old.problem.as_ref().map(gist) == problem.as_ref().map(gist));
        let entry = AssessedGroup {
            reference: group.reference,
            namespace: group.namespace,
            owner: group.owner,
            problem,
            serving,
            timer,
            assessed_at: now,
            since: unchanged.map_or(now, |old| old.since),
        };
        self.announce_if(!old.is_some_and(|old| old.says_the_same_as(&entry)));
        self.entries.insert(uid.clone(), Arc::new(entry));
        !is_final
    }

    pub fn update_nodes(&mut self, absent: &[AbsentNode]) {
        let before = self.entries.len();
        self.entries.retain(|_, entry| !entry.namespace.is_empty());
        self.announce_if(before != self.entries.len() + absent.len());
        for node in absent {
            let entry = AssessedGroup {
                reference: node.reference.clone(),
                namespace: Str::default(),
                owner: None,
                problem: Some(node.problem()),
                serving: false,
                timer: None,
                assessed_at: node.created,
                since: node.created,
            };
            self.entries
                .insert(node.reference.uid.clone(), Arc::new(entry));
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::api::cause::{Cause, Impact};
    use crate::model::k8s::pod::PodObject;
    use crate::state::lone;

    #[test]
    fn only_an_assessment_that_differs_wakes_the_reconcilers() {
        let mut all = Assessments::default();
        let mut wakes = |message: &str, second: i64| {
            let changes = all.changes();
            let problem =
                Problem::new(Impact::Blocked, Cause::CrashLoop, message.into(), "".into());
            let assessment = Assessment {
                problem: Some(problem),
                ..Assessment::default()
            };
            let group = lone(Arc::new(PodObject::default().into()));
            all.update(
                &"u".into(),
                group,
                assessment,
                None,
                Timestamp::constant(second, 0),
            );
            changes.has_changed().unwrap()
        };
        assert!(wakes("it exits", 0));
        assert!(!wakes("it exits", 60));
        assert!(wakes("it is killed", 120));
    }
}
