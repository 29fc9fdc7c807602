//! A dry run that the webhook must deny, and answers with what it knows of itself.

use k8s_openapi::api::core::v1::Namespace;
use kube::Client;
use kube::api::{Patch, PatchParams};
use kube::core::Request;
use serde_json::{Value, json};

use super::link::{Link, LinkState};
use crate::client::reply::{self, Reply};
use crate::client::{self, ApiFailure, Object};
use crate::model::k8s::selector::Selector;
use crate::model::names;
use crate::model::workload::Kind;

const PROBE_NAME: &str = "plimsoll-status-probe";

pub async fn links(client: &Client, namespace: &str, webhooks: &[Value]) -> Vec<Link> {
    let dry_run = |state, detail| Link::new("dry run", Ok((state, detail)));
    let Reply { warnings, refusal } = match send(client, namespace).await {
        Ok(answer) => answer,
        Err(error) => return vec![dry_run(LinkState::Broken, error.describe())],
    };
    let first = if warnings
        .iter()
        .chain(&refusal)
        .any(|text| text.contains(names::PROBE_ANSWER))
    {
        dry_run(
            LinkState::Ok,
            format!("a Deployment of cpu 10M was denied in the namespace {namespace}"),
        )
    } else if let Some(refusal) = refusal {
        dry_run(LinkState::Broken, refusal)
    } else {
        let why = why_unheard(client, namespace, webhooks).await;
        dry_run(
            LinkState::Broken,
            format!("a Deployment of cpu 10M was let through in the namespace {namespace}: {why}"),
        )
    };
    let told = warnings.iter().filter_map(|warning| {
        let (head, detail) = warning.strip_prefix(names::PROBE_LINK)?.split_once(": ")?;
        let (name, state) = head.rsplit_once(' ')?;
        Some(Link::new(
            name,
            Ok((
                if state == "ok" {
                    LinkState::Ok
                } else {
                    LinkState::Warning
                },
                detail.into(),
            )),
        ))
    });
    [first].into_iter().chain(told).collect()
}

pub async fn send(client: &Client, namespace: &str) -> kube::Result<Reply> {
    let labels = json!({"app.kubernetes.io/name": PROBE_NAME});
    let container =
        json!({"name": "probe", "image": "probe", "resources": {"requests": {"cpu": "10M"}}});
    let deployment = json!({
        "apiVersion": "apps/v1",
        "kind": "Deployment",
        "metadata": {"name": PROBE_NAME, "annotations": {names::PROBE: "true"}},
        "spec": {"selector": {"matchLabels": labels}, "template": {"metadata": {"labels": labels}, "spec": {"containers": [container]}}},
    });
    let requests =
        Request::new(client::workloads(client, Kind::Deployment, namespace).resource_url());
    let request = requests.patch(
        PROBE_NAME,
        &PatchParams::apply("plimsoll").force().dry_run(),
        &Patch::Apply(deployment),
    );
    reply::send(client, request).await
}

async fn why_unheard(client: &Client, namespace: &str, webhooks: &[Value]) -> &'static str {
    let Some(webhook) = webhooks.first() else {
        return "no webhook is registered";
    };
    let selector = serde_json::from_value::<Selector>(webhook["namespaceSelector"].clone());
    match (
        selector,
        Object::of::<Namespace>(client, "", namespace)
            .metadata()
            .await,
    ) {
        (Ok(selector), Ok(meta)) if !selector.matches(&meta.labels) => {
            "the registration leaves that namespace out; choose another with --probe-namespace"
        }
        _ => {
            "the API server's call fails. If the links above are ok, a firewall or NetworkPolicy blocks \
              its way to the webhook's port, or the caBundle is not the replicas'"
        }
    }
}
