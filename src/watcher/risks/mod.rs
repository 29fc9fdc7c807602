//! Finds the workloads that are `AtRisk`, and hands them to `records`. Each pass takes the changes that
//! `state::risk_changes` has collected, and judges only the workloads that those can affect. `ledger` keeps the results.

mod ledger;

use std::collections::{HashMap, HashSet};
use std::sync::Arc;
use std::time::Duration;

use futures::StreamExt;
use jiff::Timestamp;
use serde_json::value::RawValue;

use self::ledger::Ledger;
use super::state::Watcher;
use crate::cache::kinds::config_maps::ConfigMapNames;
use crate::cache::kinds::workloads::controllers;
use crate::cache::kinds::workloads::events::Events;
use crate::cache::kinds::workloads::pods::Pods;
use crate::diagnose::risk::{self as at_risk, KubeletWarning};
use crate::fit::CheckInputs;
use crate::fit::nodes::capacity::Capacity;
use crate::fit::risk::{self, RiskInputs};
use crate::model::api::cause::Cause;
use crate::model::k8s::pod::PodObject;
use crate::model::k8s::pool::Pool;
use crate::model::workload::uses::{Use, Used};
use crate::model::workload::{Kind, Workload, limits};
use crate::model::{Str, duration, names};
use crate::policy::Policy;
use crate::state::risk_changes::{self, RiskChanges};

const PAUSE: Duration = Duration::from_millis(500);
/// How many sample pods a pass reads, and how many of them at once.
const SAMPLES: usize = 40;
const SAMPLES_AT_ONCE: usize = 4;
/// How often the Events of a namespace are read again while one of them may be a warning.
const REREAD_EVENTS: duration::Duration = duration::Duration::seconds(5);

/// Whatever affects every workload, and has no listener.
#[derive(PartialEq)]
struct Circumstances {
    policy: Arc<Policy>,
    pools: Vec<Pool>,
    has_unknown_growth: bool,
    /// Whether each store has been filled.
    known: Vec<bool>,
}

#[derive(Default)]
struct RiskSearch {
    ledger: Ledger,
    circumstances: Option<Circumstances>,
    /// The index of the nodes that a next pod can count on. The outer `None` means that it is out of date.
    capacity: Option<Option<Arc<Capacity>>>,
    /// By namespace.
    warnings: HashMap<Str, Vec<KubeletWarning>>,
    /// The namespaces with new Events, and when Events were last read.
    warned: HashSet<Str>,
    events_read_at: Timestamp,
}

pub async fn run(watcher: Arc<Watcher>) {
    let (mut search, mut indexed) = (RiskSearch::default(), watcher.cluster().indexed.subscribe());
    loop {
        watcher.rest(PAUSE).await;
        let Some(circumstances) = circumstances(&watcher) else {
            continue;
        };
        let mut changes = watcher.risk_changes.take();
        let policy = circumstances.policy.clone();
        changes.affects_everything |= search.circumstances.as_ref() != Some(&circumstances);
        search.circumstances = Some(circumstances);
        if indexed.has_changed().unwrap_or(false)
            || changes.affects_everything
            || !changes.nodes.is_empty()
        {
            indexed.mark_unchanged();
            search.capacity = None;
            // A node that has joined can only cure a risk.
            for workload in search.ledger.with_cause(Cause::Unschedulable) {
                changes.add(workload);
            }
        }
        search.read_events(&watcher, &mut changes);
        search.read_sample_pods(&watcher, &mut changes).await;
        for (uid, workload) in changes.affected(watcher.cache.stores()) {
            match workload {
                Some(workload) => search.judge(&watcher, &policy, workload),
                None => search.ledger.remove(&uid),
            }
            tokio::task::coop::consume_budget().await;
        }
        if let Some(risks) = search.ledger.news(watcher.cache.now()) {
            watcher.assessments.lock().set_risks(risks);
        }
    }
}

/// `None` while the watcher's view is not good enough to say that something is gone.
fn circumstances(watcher: &Watcher) -> Option<Circumstances> {
    let (cluster, stores) = (watcher.cluster(), watcher.cache.stores());
    let is_usable = |kind| {
        let health = stores.health_of(kind);
        health.is_followed() || health.has_failed()
    };
    if !watcher.cache.is_fresh(|_| false) || !risk_changes::NEEDS.into_iter().all(is_usable) {
        return None;
    }
    let (policy, known) = (cluster.fresh_policy()?, cluster.capacity()?);
    Some(Circumstances {
        has_unknown_growth: risk::nodes::unknown_growth(&known, policy.capacity.growth).is_some(),
        policy,
        pools: known.pools.clone(),
        known: stores
            .healths()
            .map(|(_, health)| health.is_known())
            .collect(),
    })
}

impl RiskSearch {
    fn judge(&mut self, watcher: &Watcher, policy: &Policy, workload: Arc<Workload>) {
        let (cluster, Workload { meta, .. }) = (watcher.cluster(), &*workload);
        let is_off_limits = names::is_off_limits(&meta.namespace, &cluster.own_namespace);
        if is_off_limits || workload.is_made_by_kubernetes() || !workload.is_in_service() {
            return self.ledger.remove(&meta.uid);
        }
        let maps = watcher.cache.store::<ConfigMapNames>();
        let capacity = self
            .capacity
            .get_or_insert_with(|| cluster.dependable_capacity(policy));
        let inputs = RiskInputs {
            checks: CheckInputs {
                capacity: capacity.clone(),
                ..cluster.inputs()
            },
            policy,
            is_missing: &|namespace, used: &Use| {
                used.kind == Used::ConfigMap
                    && maps.get(namespace, &used.name).is_none()
                    && maps.is_complete_in(namespace)
            },
        };
        let mut risks = risk::find(&workload, &inputs, self.ledger.sample_pod(&workload));
        let mut warnings = self.warnings.get(&meta.namespace).into_iter().flatten();
        if let Some(warning) = warnings.find(|it| it.is_about(&workload))
            && risk::is_examined(&workload, &inputs)
        {
            risks.all.push(warning.risk.clone());
        }
        watcher.metrics.risk_judgements.inc();
        self.ledger.update(workload, &risks, watcher.cache.now());
    }

    /// Brings the kubelets' warnings up to date, and queues the workloads that have gained or lost one.
    fn read_events(&mut self, watcher: &Watcher, changes: &mut RiskChanges) {
        let (cache, now) = (&watcher.cache, watcher.cache.now());
        let events = cache.store::<Events>();
        self.warned.extend(changes.warned.drain());
        if changes.affects_everything {
            self.warned
                .extend(events.namespaces_with(at_risk::may_warn));
        } else if !REREAD_EVENTS.has_passed(self.events_read_at, now) {
            return;
        }
        self.events_read_at = now;
        self.warned.extend(self.warnings.keys().cloned());
        for namespace in std::mem::take(&mut self.warned) {
            let pods = cache.store::<Pods>().in_namespace(&namespace);
            let new = at_risk::warnings(&events.in_namespace(&namespace), &pods, now);
            let old = self.warnings.remove(&namespace).unwrap_or_default();
            if new != old {
                let mut workloads = controllers::all(cache.stores(), &namespace);
                workloads.retain(|workload| old.iter().chain(&new).any(|it| it.is_about(workload)));
                for workload in &workloads {
                    changes.add(workload);
                }
            }
            if !new.is_empty() {
                self.warnings.insert(namespace, new);
            }
        }
    }

    /// Reads a pod of some of the workloads whose templates fail a check, and queues those workloads.
    async fn read_sample_pods(&mut self, watcher: &Watcher, changes: &mut RiskChanges) {
        let wanting = Vec::from_iter(self.ledger.wanting_sample_pods().take(SAMPLES).cloned());
        let reads = futures::stream::iter(wanting)
            .map(|workload| async { (sample_pod(watcher, &workload).await, workload) });
        for (pod, workload) in reads
            .buffer_unordered(SAMPLES_AT_ONCE)
            .collect::<Vec<_>>()
            .await
        {
            // A read that failed is tried again in the next pass.
            if let Ok(pod) = pod {
                self.ledger.note_sample_pod(&workload, pod);
                changes.add(&workload);
            }
        }
    }
}

/// The newest pod, unless there is none or it is too large to judge.
async fn sample_pod(watcher: &Watcher, workload: &Workload) -> kube::Result<Option<PodObject>> {
    let pods = watcher
        .cache
        .group(&workload.meta.uid)
        .into_iter()
        .flat_map(|group| group.pods);
    let Some(newest) = pods
        .filter(|pod| pod.is_active())
        .max_by_key(|pod| pod.created.time())
    else {
        return Ok(None);
    };
    let object = watcher.object(Kind::Pod, &newest.namespace, &newest.name);
    let json: Box<RawValue> = object.get().await?;
    let pod = serde_json::from_str::<PodObject>(json.get()).ok();
    Ok(pod.filter(|pod| limits::check_pods([&pod.spec].into_iter()).is_ok()))
}
