//! The running workloads and their risks, as `check` and `why` see them with the user's rights. Unlike the watcher, a
//! user may be able to read Secrets and the keys of ConfigMaps, which `contents` holds.

pub mod contents;
pub mod source;
pub mod unread;

use std::collections::{BTreeSet, HashMap};
use std::sync::Arc;

use jiff::Timestamp;

use self::contents::NamespaceContents;
use self::source::RunningSource;
use self::unread::Unread;
use crate::cache::kinds::workloads::events::Events;
use crate::cache::kinds::workloads::pods::Pods;
use crate::cache::kinds::workloads::running;
use crate::cache::{Stores, offline, watched};
use crate::diagnose::risk::{self as at_risk, KubeletWarning};
use crate::fit::CheckInputs;
use crate::fit::risk::{self, Risk, RiskInputs, Risks};
use crate::input::manifest::Manifest;
use crate::model::k8s::pod::PodObject;
use crate::model::workload::Workload;
use crate::model::workload::uses::{Use, Used};
use crate::model::{Str, names};
use crate::policy::Policy;
use crate::state::ClusterCache;
use crate::state::listings::read_pods;

pub struct RunningWorkloads<'a> {
    pub source: RunningSource<'a>,
    pub cache: &'a ClusterCache,
    pub workloads: Vec<Arc<Workload>>,
    pub unread: Unread,
}

impl<'a> RunningWorkloads<'a> {
    /// Lists the workloads of these namespaces, where `""` means all of them.
    pub async fn read(
        source: RunningSource<'a>,
        cache: &'a ClusterCache,
        namespaces: &[&str],
    ) -> Self {
        let stores = Stores::new(running::KINDS);
        match source {
            RunningSource::Live(client) => cache.live(client).list(&stores, namespaces).await,
            RunningSource::File(manifests, usual) => {
                let is_wanted = |it: &&Manifest| {
                    namespaces.contains(&"") || namespaces.contains(&it.namespace(usual))
                };
                for manifest in manifests
                    .iter()
                    .filter(|it| it.built_in().is_some())
                    .filter(is_wanted)
                {
                    // A workload that cannot be parsed is left out, as it is from a live cluster.
                    let _ = offline::apply(&stores, "", &manifest.json(usual));
                }
            }
        }
        let mut workloads = running::all(&stores);
        workloads.retain(|it| !names::is_off_limits(&it.meta.namespace, &cache.own_namespace));
        let mut unread = Unread::default();
        unread.add_stores(&stores);
        Self {
            source,
            cache,
            workloads,
            unread,
        }
    }

    /// Reads the Secrets and ConfigMaps for those of the workloads' uses that are wanted.
    pub async fn contents(&mut self, is_wanted: impl Fn(&str, &Use) -> bool) -> NamespaceContents {
        let mut wanted: HashMap<(&str, Used), Vec<&Use>> = HashMap::new();
        for workload in &self.workloads {
            let namespace = workload.meta.namespace.as_str();
            let keyed = workload
                .uses
                .iter()
                .filter(|used| matches!(used.kind, Used::Secret | Used::ConfigMap));
            for used in keyed.filter(|used| is_wanted(namespace, used)) {
                wanted.entry((namespace, used.kind)).or_default().push(used);
            }
        }
        let mut contents = NamespaceContents::default();
        contents
            .read(self.source, &self.cache.stores, wanted, &mut self.unread)
            .await;
        contents
    }

    /// Calls `find`, and calls it again with a sample pod if it asks for one.
    pub async fn with_sample_pod(
        &self,
        workload: &Workload,
        find: impl Fn(Option<&PodObject>) -> Risks,
    ) -> Vec<Risk> {
        let risks = find(None);
        match self.source {
            RunningSource::Live(client) if risks.wants_sample_pod => {
                let pods = read_pods(client, workload).await.unwrap_or_default();
                find(pods.first()).all
            }
            _ => risks.all,
        }
    }

    /// The risks that each workload has now.
    pub async fn risks(&mut self, policy: &Policy) -> Vec<(Arc<Workload>, Vec<Risk>)> {
        let mut contents = self.contents(|_, _| true).await;
        let warnings = self
            .kubelet_warnings(&mut contents, self.cache.clock.now())
            .await;
        let inputs = RiskInputs {
            checks: CheckInputs {
                capacity: self.cache.dependable_capacity(policy),
                ..self.cache.inputs()
            },
            policy,
            is_missing: &|namespace, used| contents.lacks(namespace, used),
        };
        let mut found = Vec::new();
        for workload in self
            .workloads
            .iter()
            .filter(|it| risk::is_examined(it, &inputs))
        {
            let mut risks = self
                .with_sample_pod(workload, |pod| risk::find(workload, &inputs, pod))
                .await;
            let of_namespace = warnings.get(&workload.meta.namespace).into_iter().flatten();
            for warning in of_namespace.filter(|it| it.is_about(workload)) {
                if !risks.iter().any(|risk| risk.repeats(&warning.risk.found)) {
                    risks.push(warning.risk.clone());
                }
            }
            found.extend((!risks.is_empty()).then(|| (workload.clone(), risks)));
        }
        found
    }

    /// By namespace. A warning about a Secret is left out if that Secret is seen to be back.
    async fn kubelet_warnings(
        &mut self,
        contents: &mut NamespaceContents,
        now: Timestamp,
    ) -> HashMap<Str, Vec<KubeletWarning>> {
        let stores = self.events_and_pods().await;
        let (events, pods) = (stores.get::<Events>(), stores.get::<Pods>());
        let mut all = HashMap::new();
        for namespace in events.namespaces_with(at_risk::may_warn) {
            let (events, pods) = (
                events.in_namespace(&namespace),
                pods.in_namespace(&namespace),
            );
            let mut warnings = at_risk::warnings(&events, &pods, now);
            if warnings.iter().any(|it| !it.secrets.is_empty()) {
                let wanted = [((namespace.as_str(), Used::Secret), Vec::new())];
                contents
                    .read(self.source, &self.cache.stores, wanted, &mut self.unread)
                    .await;
            }
            let is_back =
                |name: &String| contents.has(&namespace, Used::Secret, name) == Some(true);
            warnings.retain(|it| it.secrets.is_empty() || !it.secrets.iter().all(is_back));
            all.insert(namespace, warnings);
        }
        all
    }

    /// Stores with the Events, and with the pods of each namespace in which an Event may be a warning.
    async fn events_and_pods(&mut self) -> Stores {
        if self.cache.stores.find(watched::<Events>()).is_some() {
            return self.cache.stores.clone();
        }
        let [events, pods] =
            [watched::<Events>(), watched::<Pods>()].map(|kind| Stores::new([kind]));
        if let RunningSource::Live(client) = self.source {
            let namespaces: BTreeSet<&str> = self
                .workloads
                .iter()
                .map(|it| it.meta.namespace.as_str())
                .collect();
            // Only a user who may list in all namespaces has workloads from more than one.
            let namespaces = if namespaces.len() > 1 {
                vec![""]
            } else {
                Vec::from_iter(namespaces)
            };
            let live = self.cache.live(client);
            live.list(&events, &namespaces).await;
            let warned = events.get::<Events>().namespaces_with(at_risk::may_warn);
            live.list(&pods, &Vec::from_iter(warned.iter().map(Str::as_str)))
                .await;
        }
        let both = events.over(&pods);
        self.unread.add_stores(&both);
        both
    }
}
