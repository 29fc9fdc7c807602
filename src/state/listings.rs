//! Lists of objects that no store holds, which are read on demand, mostly for a recheck.

use std::sync::Arc;

use kube::Client;
use kube::api::ListParams;
use serde_json::Value;
use serde_json::value::RawValue;

use crate::client::{self, Listing};
use crate::fit::inputs::pod_changes;
use crate::fit::inputs::quota_usage::NamespaceWorkloads;
use crate::fit::inputs::rollback::{Digest, TemplateChange};
use crate::model::k8s::pod::PodObject;
use crate::model::workload::{Kind, Workload, limits};

fn unfinished() -> ListParams {
    ListParams::default().fields("status.phase!=Succeeded,status.phase!=Failed")
}

/// What runs in a namespace.
pub async fn read_workloads(client: &Client, namespace: &str) -> kube::Result<NamespaceWorkloads> {
    let pods = client::list(
        client::workloads(client, Kind::Pod, namespace),
        unfinished(),
        |pod| pod,
    );
    let workloads = Kind::built_in()
        .filter(|kind| kind.is_long_running())
        .map(|kind| {
            let api = client::workloads(client, kind, namespace);
            client::list(api, ListParams::default(), move |object| {
                Arc::new(Workload::of_controller(kind, object))
            })
        });
    let (pods, workloads) = tokio::try_join!(pods, futures::future::try_join_all(workloads))?;
    Ok(NamespaceWorkloads {
        workloads: workloads.into_iter().flatten().collect(),
        pods: Some(pods),
    })
}

/// A workload's sample pod, if it has one. Only that pod is kept in memory while the list is read.
pub async fn read_pods(client: &Client, workload: &Workload) -> kube::Result<Vec<PodObject>> {
    let labels = workload.pod_sets[0].template.metadata.labels.iter();
    let selector: Vec<String> = labels
        .map(|(key, value)| format!("{key}={value}"))
        .collect();
    let api = client::workloads(client, Kind::Pod, &workload.meta.namespace);
    let listing = Listing {
        api,
        params: unfinished().labels(&selector.join(",")),
        metadata_only: false,
    };
    let mut newest = Vec::new();
    let compare = |json: &str| {
        let pod = limits::check_values(json)
            .ok()
            .and_then(|()| serde_json::from_str(json).ok());
        newest.extend(pod);
        newest = Vec::from_iter(pod_changes::sample_pod(workload, &newest).cloned());
    };
    listing.for_each(compare).await?;
    Ok(newest)
}

/// Lists the objects that may be revisions of a workload of this kind, and keeps what `cut` returns.
pub async fn read_revisions<T>(
    client: &Client,
    kind: Kind,
    namespace: &str,
    selector: &str,
    cut: impl Fn(Value) -> Option<T>,
) -> kube::Result<Vec<T>> {
    let mut found = Vec::new();
    for [api_version, kind, plural] in kind.revision_kinds() {
        let api = client::api(
            client,
            &client::resource(api_version, kind, plural),
            namespace,
        );
        let parse = |json: Box<RawValue>| {
            limits::check_values(json.get()).ok()?;
            cut(serde_json::from_str(json.get()).ok()?)
        };
        let listed = client::list(api, ListParams::default().labels(selector), parse).await?;
        found.extend(listed.into_iter().flatten());
    }
    Ok(found)
}

/// The pod templates that a workload has had.
pub async fn read_digests(client: &Client, change: &TemplateChange) -> kube::Result<Vec<Digest>> {
    let digest = |object: Value| Digest::of_revision(&object, &change.uid);
    read_revisions(
        client,
        change.kind,
        &change.namespace,
        &change.selector,
        digest,
    )
    .await
}
