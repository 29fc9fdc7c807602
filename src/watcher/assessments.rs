//! The latest assessment of each pod group that is not simply well.

use std::collections::HashMap;
use std::sync::Arc;

use jiff::Timestamp;

use crate::diagnose::ending::{SignalPeriod, Timer};
use crate::diagnose::nodes::AbsentNode;
use crate::diagnose::{Assessment, PodGroup, Problem};
use crate::model::Str;
use crate::model::api::diagnosis::Stall;
use crate::model::k8s::meta::Reference;

#[derive(Default)]
pub struct Assessments {
    /// By the group's uid.
    entries: HashMap<Str, Arc<AssessedGroup>>,
    pub stalls: HashMap<Str, Stall>,
    /// Every group has been assessed once, so that having no entry means being well.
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
    /// When the trouble was last decided on.
    pub decided: Timestamp,
    /// Since when it has had this impact and cause in this generation, or has had none.
    pub since: Timestamp,
}

impl Assessments {
    /// `None` until it is complete.
    pub fn entries(&self) -> Option<Vec<Arc<AssessedGroup>>> {
        self.is_complete
            .then(|| self.entries.values().cloned().collect())
    }

    pub fn timer(&self, uid: &str) -> Option<Timer> {
        self.entries.get(uid)?.timer
    }

    pub fn note_stalls(&mut self, windows: &HashMap<Str, SignalPeriod>) {
        let stalls = windows
            .iter()
            .map(|(uid, it)| (uid.clone(), it.stall.clone()));
        self.stalls = stalls.collect();
    }

    pub fn remove(&mut self, uid: &str) {
        self.entries.remove(uid);
    }

    /// Tells whether the group needs another look even if nothing happens to it.
    pub fn post(
        &mut self,
        uid: &Str,
        group: PodGroup,
        assessment: Assessment,
        timer: Option<Timer>,
        now: Timestamp,
    ) -> bool {
        let Assessment {
            problem, serving, ..
        } = assessment;
        if serving && problem.is_none() {
            self.remove(uid);
            // A Job's pod is working while it runs, ready or not, and time alone can make it `NeverReady`.
            return group.pods.iter().any(|pod| pod.is_active() && !pod.ready);
        }
        let is_final = problem.as_ref().is_some_and(|problem| problem.is_final);
        let gist = |problem: &Option<Problem>| {
            problem.as_ref().map(|problem| {
                (
                    problem.impact,
                    problem.cause,
                    problem.seen_revision.generation,
                )
            })
        };
        let old = self
            .entries
            .get(uid)
            .filter(|old| gist(&old.problem) == gist(&problem));
        let since = old.map_or(now, |old| old.since);
        let PodGroup {
            reference,
            namespace,
            owner,
            ..
        } = group;
        self.entries.insert(
            uid.clone(),
            Arc::new(AssessedGroup {
                reference,
                namespace,
                owner,
                problem,
                serving,
                timer,
                decided: now,
                since,
            }),
        );
        !is_final
    }

    pub fn post_nodes(&mut self, absent: &[AbsentNode]) {
        self.entries.retain(|_, entry| !entry.namespace.is_empty());
        for node in absent {
            let entry = AssessedGroup {
                reference: node.reference.clone(),
                namespace: Str::default(),
                owner: None,
                problem: Some(node.problem()),
                serving: false,
                timer: None,
                decided: node.created,
                since: node.created,
            };
            self.entries
                .insert(node.reference.uid.clone(), Arc::new(entry));
        }
    }
}
