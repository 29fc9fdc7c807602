//! The latest assessment of each pod group that is not simply well.

use std::collections::HashMap;
use std::sync::Arc;

use jiff::Timestamp;

use crate::diagnose::ending::{Timer, Window};
use crate::diagnose::nodes::AbsentNode;
use crate::diagnose::{Assessment, PodGroup, Trouble};
use crate::model::Str;
use crate::model::diagnosis::Stall;
use crate::model::meta::Reference;

#[derive(Default)]
pub struct Assessments {
    /// By the group's uid.
    entries: HashMap<Str, Arc<Entry>>,
    pub stalls: HashMap<Str, Stall>,
    /// Every group has been assessed once, so that having no entry means being well.
    pub is_complete: bool,
}

pub struct Entry {
    pub reference: Reference,
    /// Empty for a node.
    pub namespace: Str,
    pub owner: Option<Reference>,
    pub trouble: Option<Trouble>,
    pub serving: bool,
    pub timer: Option<Timer>,
    /// When the trouble was last decided on.
    pub decided: Timestamp,
    /// Since when it has had this impact and cause in this generation, or has had none.
    pub since: Timestamp,
}

impl Assessments {
    /// `None` until it is complete.
    pub fn entries(&self) -> Option<Vec<Arc<Entry>>> {
        self.is_complete
            .then(|| self.entries.values().cloned().collect())
    }

    pub fn timer(&self, uid: &str) -> Option<Timer> {
        self.entries.get(uid)?.timer
    }

    pub fn note_stalls(&mut self, windows: &HashMap<Str, Window>) {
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
            trouble, serving, ..
        } = assessment;
        if serving && trouble.is_none() {
            self.remove(uid);
            // A Job's pod is working while it runs, ready or not, and time alone can make it `NeverReady`.
            return group.pods.iter().any(|pod| pod.is_active() && !pod.ready);
        }
        let is_final = trouble.as_ref().is_some_and(|trouble| trouble.is_final);
        let gist = |trouble: &Option<Trouble>| {
            trouble
                .as_ref()
                .map(|trouble| (trouble.impact, trouble.cause, trouble.edition.generation))
        };
        let old = self
            .entries
            .get(uid)
            .filter(|old| gist(&old.trouble) == gist(&trouble));
        let since = old.map_or(now, |old| old.since);
        let PodGroup {
            reference,
            namespace,
            owner,
            ..
        } = group;
        self.entries.insert(
            uid.clone(),
            Arc::new(Entry {
                reference,
                namespace,
                owner,
                trouble,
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
            let entry = Entry {
                reference: node.reference.clone(),
                namespace: Str::default(),
                owner: None,
                trouble: Some(node.trouble()),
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
