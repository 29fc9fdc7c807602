//! Once the workloads are ready, names those of their Services that reach no pod.

use std::collections::BTreeSet;

use super::select::TargetFinder;
use super::wait_list::WaitList;
use crate::cli::output;
use crate::cli::targets::Target;
use crate::cli::wiring::unserved::ServiceSearch;
use crate::fit::wiring::WiredKind;
use crate::model::workload::Workload;

pub async fn note_unserved(finder: &TargetFinder, wait_list: &WaitList) {
    let targets: BTreeSet<&Target> = wait_list.all().map(|entry| &entry.target).collect();
    let is_asked = |it: &Workload| {
        targets.contains(&Target::built_in(
            &it.meta.namespace,
            it.kind,
            &it.meta.name,
        ))
    };
    for namespace in BTreeSet::from_iter(targets.iter().map(|it| it.namespace.as_str())) {
        let Some(cache) = wait_list.cache_of(namespace) else {
            continue;
        };
        let listed = finder.all_manifests().filter(|it| {
            WiredKind::of(&it.api_version, &it.kind) == Some(WiredKind::Service)
                && it.namespace(&finder.namespace) == namespace
        });
        let search = ServiceSearch {
            client: &finder.client,
            cluster: &cache.cluster,
            names: &Vec::from_iter(listed.map(|it| it.name())),
            is_asked: &is_asked,
        };
        for service in search.unserved(namespace).await {
            output::note(&service.to_string());
        }
    }
}
