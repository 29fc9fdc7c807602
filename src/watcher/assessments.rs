//! The latest assessment of each pod group that has a problem or is not serving.

use std::collections::HashMap;
use std::sync::Arc;

use jiff::Timestamp;

use crate::diagnose::ending::{SignalPeriod, Timer};
use crate::diagnose::nodes::AbsentNode;
use crate::diagnose::{Assessment, PodGroup, Problem};
use crate::model::Str;
use crate::model::api::diagnosis::EndedRevision;
use crate::model::k8s::meta::Reference;

#[derive(Default)]
pub struct Assessments {
    /// By the group's uid.
    entries: HashMap<Str, Arc<AssessedGroup>>,
    pub signals: HashMap<Str, EndedRevision>,
    /// Every group has been assessed at least once, so a group without an entry is healthy.
    pub is_complete: bool,
    pub risks: ReportedRisks,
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

impl Assessments {
    pub fn entries(&self) -> Option<Vec<Arc<AssessedGroup>>> {
        self.is_complete
            .then(|| self.entries.values().cloned().collect())
    }

    pub fn timer(&self, uid: &str) -> Option<Timer> {
        self.entries.get(uid)?.timer
    }

    pub fn note_signals(&mut self, periods: &HashMap<Str, SignalPeriod>) {
        let entry = |(uid, period): (&Str, &SignalPeriod)| (uid.clone(), period.stall.clone());
        self.signals = periods.iter().map(entry).collect();
    }

    pub fn remove(&mut self, uid: &str) {
        self.entries.remove(uid);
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
        self.entries.insert(uid.clone(), Arc::new(entry));
        !is_final
    }

    pub fn update_nodes(&mut self, absent: &[AbsentNode]) {
        self.entries.retain(|_, entry| !entry.namespace.is_empty());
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
