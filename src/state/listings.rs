//! What is listed only to confirm a denial, since no store of the webhook holds it.

use kube::Client;
use kube::api::ListParams;

use crate::client;
use crate::fit::quota_usage::NamespaceWorkloads;
use crate::model::pod::PodObject;
use crate::model::workload::{Kind, Workload};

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
                Workload::of_controller(kind, object)
            })
        });
    let (pods, workloads) = tokio::try_join!(pods, futures::future::try_join_all(workloads))?;
    Ok(NamespaceWorkloads {
        workloads: workloads.into_iter().flatten().collect(),
        pods: Some(pods),
    })
}

/// The pods that have the labels of a workload's template.
pub async fn read_pods(client: &Client, workload: &Workload) -> kube::Result<Vec<PodObject>> {
    let labels = workload.pod_sets[0].template.metadata.labels.iter();
    let selector: Vec<String> = labels
        .map(|(key, value)| format!("{key}={value}"))
        .collect();
    let api = client::workloads(client, Kind::Pod, &workload.meta.namespace);
    client::list(api, unfinished().labels(&selector.join(",")), |pod| pod).await
}
