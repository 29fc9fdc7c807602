//! Assesses each unit that has changed, and posts on a board those that are not simply well.
//!
//! It makes no API call, so nothing that a writer meets can delay it.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;
use std::time::{Duration, Instant};

use jiff::Timestamp;

use super::{Watcher, timed};
use crate::diagnose::Trouble;
use crate::diagnose::nodes::AbsentNode;
use crate::diagnose::record::Stall;
use crate::model::Str;
use crate::model::meta::Reference;

const TICK: Duration = Duration::from_millis(100);
/// How often units that only time will change are looked at again.
const REVISIT: Duration = Duration::from_secs(1);

#[derive(Default)]
pub struct Board {
    /// By the unit's uid.
    pub entries: HashMap<Str, Arc<Entry>>,
    pub stalls: HashMap<Str, Stall>,
    /// Every unit has been assessed once, so that having no entry means being well.
    pub is_complete: bool,
}

#[derive(PartialEq)]
pub struct Entry {
    pub reference: Reference,
    /// Empty for a node.
    pub namespace: Str,
    pub owner: Option<Reference>,
    pub trouble: Option<Trouble>,
    pub serving: bool,
    /// Since when it has had this impact and cause in this generation, or has had none.
    pub since: Timestamp,
}

pub async fn run(watcher: Arc<Watcher>) {
    let mut due = watcher.world.unit_uids();
    let (mut revisits, mut revisited, mut cost) = (HashSet::new(), Instant::now(), Duration::ZERO);
    let mut absent = watcher.world.absent_nodes();
    loop {
        watcher.rest(TICK, Duration::ZERO).await;
        due.extend(watcher.world.take_changed());
        let is_revisit =
            revisited.elapsed() >= REVISIT.max(cost * 10) || !watcher.board.lock().is_complete;
        if is_revisit {
            due.extend(revisits.drain());
            absent = watcher.world.absent_nodes();
        }
        let mut took = Duration::ZERO;
        for uid in due.drain() {
            let (is_unsettled, time) = timed(|| survey(&watcher, &uid, &absent));
            revisits.extend(is_unsettled.then_some(uid));
            took += time;
            // `block_in_place` would move the runtime to further threads, each with a heap of its own.
            tokio::task::coop::consume_budget().await;
        }
        if is_revisit {
            post_nodes(&watcher, &absent);
            (revisited, cost) = (Instant::now(), took);
        }
        due.shrink_to(1024);
        watcher.board.lock().is_complete = true;
    }
}

/// Tells whether the unit needs another look even if nothing happens to it.
fn survey(watcher: &Watcher, uid: &Str, absent: &[AbsentNode]) -> bool {
    let Some(unit) = watcher.world.unit(uid) else {
        watcher.board.lock().entries.remove(uid);
        return watcher.world.is_pending(uid);
    };
    let assessment = watcher.world.assess(&unit, absent);
    let is_well = assessment.serving && assessment.trouble.is_none();
    let is_final = assessment
        .trouble
        .as_ref()
        .is_some_and(|trouble| trouble.is_final);
    let mut board = watcher.board.lock();
    if is_well {
        board.entries.remove(uid);
        // A Job's pod is working while it runs, ready or not, and time alone can make it `NeverReady`.
        return unit.pods.iter().any(|pod| pod.is_active() && !pod.ready);
    }
    let gist = |trouble: &Option<Trouble>| {
        trouble
            .as_ref()
            .map(|trouble| (trouble.impact, trouble.cause, trouble.generation))
    };
    let old = board
        .entries
        .get(uid)
        .filter(|old| gist(&old.trouble) == gist(&assessment.trouble));
    let since = old.map_or_else(Timestamp::now, |old| old.since);
    let (trouble, serving) = (assessment.trouble, assessment.serving);
    let entry = Entry {
        reference: unit.reference,
        namespace: unit.namespace,
        owner: unit.owner,
        trouble,
        serving,
        since,
    };
    board.entries.insert(uid.clone(), Arc::new(entry));
    !is_final
}

fn post_nodes(watcher: &Watcher, absent: &[AbsentNode]) {
    let entries = &mut watcher.board.lock().entries;
    entries.retain(|_, entry| !entry.namespace.is_empty());
    for node in absent {
        let (reference, trouble) = (node.reference.clone(), Some(node.trouble()));
        let entry = Entry {
            reference,
            namespace: Str::default(),
            owner: None,
            trouble,
            serving: false,
            since: node.created,
        };
        entries.insert(node.reference.uid.clone(), Arc::new(entry));
    }
}
