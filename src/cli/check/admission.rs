//! The `admission` check: a dry run of the pod that each template would make. Custom kinds are left
//! out, since their operators build pods in their own way.

use futures::StreamExt;
use kube::Client;
use kube::api::PostParams;
use kube::core::Request;
use serde_json::{Value, json};

use super::release::NamespaceInput;
use super::report::CheckReport;
use crate::client::{self, ApiFailure, reply};
use crate::fit::checks::admission::{self, InputLevel, Refusal};
use crate::input::manifest::Manifest;
use crate::model::names;
use crate::model::names::TRIAL_POD as NAME;
use crate::model::workload::{Kind, Workload};

const AT_ONCE: usize = 8;

const ENFORCE: &str = "pod-security.kubernetes.io/enforce";

pub async fn check(release: &NamespaceInput<'_>, report: &mut CheckReport) {
    let Some(client) = release
        .cluster
        .client()
        .filter(|_| !release.ignores(admission::CHECK.name))
    else {
        return;
    };
    let is_its_namespace =
        |each: &&Manifest| each.kind == "Namespace" && each.name() == release.namespace;
    let namespace = release
        .manifests
        .iter()
        .rfind(is_its_namespace)
        .map(|each| each.json(""));
    let level = namespace
        .as_ref()
        .map_or(InputLevel::NoNamespace, |namespace| {
            namespace["metadata"]["labels"][ENFORCE]
                .as_str()
                .map_or(InputLevel::Unlabelled, InputLevel::Enforces)
        });
    let built_in = release
        .workloads
        .iter()
        .filter(|(_, workload)| workload.kind != Kind::Custom);
    let tries = futures::stream::iter(built_in)
        .map(|each| async move { (each, refusal(client, release, each).await) });
    for (each, refusal) in tries.buffered(AT_ONCE).collect::<Vec<_>>().await {
        let (Some(refusal), set) = (refusal, &each.1.pod_sets[0]) else {
            continue;
        };
        match admission::read(&refusal, set, level) {
            Refusal::Found(found) => release.report(each, set, vec![*found], report),
            Refusal::Covered => {}
            Refusal::Inconclusive => report.note_once(format!(
                "admission is not checked, since a dry run of a pod failed: {refusal}"
            )),
        }
    }
}

async fn refusal(
    client: &Client,
    release: &NamespaceInput<'_>,
    (manifest, workload): &(&Manifest, Workload),
) -> Option<String> {
    let mut pod = pod_of(&manifest.json(release.namespace), workload);
    // A ServiceAccount that the input has yet to create would get the pod refused before any other test.
    let account = &workload.pod().service_account_name;
    let is_brought = release
        .own(release.manifests)
        .any(|each| each.kind == "ServiceAccount" && each.name() == account);
    if let Some(spec) = pod["spec"].as_object_mut().filter(|_| is_brought) {
        spec.retain(|key, _| !key.starts_with("serviceAccount"));
    }
    let requests =
        Request::new(client::workloads(client, Kind::Pod, release.namespace).resource_url());
    let params = PostParams {
        dry_run: true,
        field_manager: Some(names::FIELD_MANAGER.into()),
    };
    let sent = reply::send(client, requests.create(&params, pod.to_string().into())).await;
    sent.map_or_else(|error| Some(error.describe()), |reply| reply.refusal)
}

fn pod_of(object: &Value, workload: &Workload) -> Value {
    let set = &workload.pod_sets[0];
    let mut spec = set.spec_in(object).clone();
    let (labels, mut annotations) = (
        &set.template.metadata.labels,
        &set.template.metadata.annotations,
    );
    let mut owners = Vec::new();
    let owner = match workload.kind {
        Kind::Deployment => Kind::ReplicaSet,
        Kind::CronJob => Kind::Job,
        other => other,
    };
    if owner == Kind::Pod {
        annotations = &workload.meta.annotations;
    } else {
        // Some policies refuse a pod that has no controller.
        owners.push(json!({"apiVersion": owner.api_version(), "kind": owner.name(), "name": NAME, "uid": NAME, "controller": true}));
    }
    if let Some((claims, spec)) = workload.claims.as_ref().zip(spec.as_object_mut()) {
        let is_replaced = |volume: &&Value| {
            claims
                .templates
                .iter()
                .any(|each| volume["name"] == each.name.as_str())
        };
        let own = spec
            .get("volumes")
            .and_then(Value::as_array)
            .into_iter()
            .flatten();
        let made = claims
            .templates
            .iter()
            .map(|each| json!({"name": each.name, "persistentVolumeClaim": {"claimName": NAME}}));
        let volumes = own
            .filter(|volume| !is_replaced(volume))
            .cloned()
            .chain(made)
            .collect();
        spec.insert("volumes".into(), volumes);
    }
    let metadata = json!({"name": NAME, "labels": labels, "annotations": annotations, "ownerReferences": owners});
    json!({"apiVersion": "v1", "kind": "Pod", "metadata": metadata, "spec": spec})
}
