//! Reads what `fit::wiring` compares, with the user's rights. `check` lays its input over that, and `unserved` is for
//! `wait` and `why`.

pub mod unserved;

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use serde_json::Value;

use super::running::source::RunningSource;
use crate::cache::Stores;
use crate::client;
use crate::fit::wiring::{Backend, WiredKind, WiredObject, Wiring};
use crate::model::Str;
use crate::model::workload::{Kind, Workload};

pub struct WiringReader<'a> {
    source: RunningSource<'a>,
    /// The resources that could not be listed.
    pub unread: BTreeSet<&'static str>,
}

fn backend(kind: Kind, object: &Value) -> Option<Backend> {
    let workload = Arc::new(Workload::parse(kind, object).ok()?);
    Some(Backend::new(&workload, &workload.pod_sets[0], object))
}

impl<'a> WiringReader<'a> {
    pub fn new(source: RunningSource<'a>) -> Self {
        Self {
            source,
            unread: BTreeSet::new(),
        }
    }

    async fn list<T>(
        &mut self,
        [version, kind, plural]: [&'static str; 3],
        namespace: &str,
        cut: impl Fn(Value) -> Option<T>,
    ) -> Option<Vec<T>> {
        let resource = client::resource(version, kind, plural);
        let listed = self.source.list(&resource, namespace, cut).await;
        // Few tenants may list routes, and the API server refuses them before it says whether it has that kind at all.
        if listed.is_err() && !plural.ends_with("routes") {
            self.unread.insert(plural);
        }
        listed.ok().flatten()
    }

    /// The objects of these kinds in a namespace, where `""` means all of them.
    pub async fn objects(&mut self, namespace: &str, kinds: &[WiredKind]) -> Wiring {
        let mut wiring = Wiring::default();
        for &kind in kinds {
            let cut = |object| WiredObject::new(kind, object);
            if let Some(objects) = self.list(kind.names(), namespace, cut).await {
                wiring.objects.extend(objects);
                wiring.complete.insert(kind.names()[1]);
            }
        }
        wiring
    }

    /// Adds the workloads' templates. The pods are taken to add nothing to them, until `confirm` has read them.
    pub async fn add_workloads(&mut self, namespace: &str, wiring: &mut Wiring) {
        for kind in Kind::built_in().filter(|kind| *kind != Kind::Pod) {
            let cut =
                |object| backend(kind, &object).filter(|it| !it.workload.is_made_by_kubernetes());
            let names = [kind.api_version(), kind.name(), kind.resource()];
            if let Some(backends) = self.list(names, namespace, cut).await {
                wiring.backends.extend(backends);
                wiring.complete.insert(kind.name());
            }
        }
        wiring.complete.insert("Pod");
    }

    /// Reads one namespace's pods into each of `states`, if the first has a finding that they might disprove.
    pub async fn confirm(&mut self, namespace: &str, states: &mut [&mut Wiring], stores: &Stores) {
        let first = &*states[0];
        if first
            .objects
            .iter()
            .all(|it| first.find(it, stores).is_empty())
        {
            return;
        }
        let cut = |pod: Value| {
            let is_finished = matches!(
                pod["status"]["phase"].as_str(),
                Some("Succeeded" | "Failed")
            );
            backend(Kind::Pod, &pod).filter(|it| !is_finished && !it.workload.meta.is_deleting())
        };
        let pods = self.list(["v1", "Pod", "pods"], namespace, cut).await;
        for wiring in states {
            match &pods {
                Some(pods) => wiring.learn(pods),
                None => drop(wiring.complete.remove("Pod")),
            }
        }
    }

    /// The objects of these kinds and the workloads, for each namespace that has any of those objects.
    pub async fn by_namespace(
        &mut self,
        namespace: &str,
        kinds: &[WiredKind],
    ) -> BTreeMap<Str, Wiring> {
        let (mut all, mut each) = (self.objects(namespace, kinds).await, BTreeMap::new());
        if !all.objects.is_empty() {
            self.add_workloads(namespace, &mut all).await;
        }
        for object in all.objects {
            let empty = || Wiring {
                complete: all.complete.clone(),
                ..Wiring::default()
            };
            each.entry(object.meta.namespace.clone())
                .or_insert_with(empty)
                .objects
                .push(object);
        }
        for backend in all.backends {
            if let Some(wiring) = each.get_mut(&backend.workload.meta.namespace) {
                wiring.backends.push(backend);
            }
        }
        each
    }
}
