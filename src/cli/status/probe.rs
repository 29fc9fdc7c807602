//! Sends a dry run that the webhook denies in every mode. The webhook's warnings describe its state.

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
    let Reply { warnings, refusal } = match send(client, namespace).await {
        Ok(answer) => answer,
        Err(error) => {
            return vec![Link::new(
                "dry run",
                LinkState::Broken.because(error.describe()),
            )];
        }
    };
    let outcome = |what| {
        format!("an impossible Deployment (cpu: 10M) was {what} in the namespace {namespace}")
    };
    let mut texts = warnings.iter().chain(&refusal);
    let status = if texts.any(|text| text.contains(names::PROBE_ANSWER)) {
        LinkState::Ok.because(outcome("denied"))
    } else if let Some(refusal) = refusal {
        LinkState::Broken.because(refusal)
    } else {
        let why = why_not_called(client, namespace, webhooks).await;
        LinkState::Broken.because(format!("{}: {why}", outcome("let through")))
    };
    let first = Link::new("dry run", status);
    let reported = warnings.iter().filter_map(|warning| {
        let (head, detail) = warning.strip_prefix(names::PROBE_LINK)?.split_once(": ")?;
        let (name, state) = head.rsplit_once(' ')?;
        let state = match state {
            "ok" => LinkState::Ok,
            _ => LinkState::Warning,
        };
        Some(Link::new(name, state.because(detail)))
    });
    [first].into_iter().chain(reported).collect()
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

async fn why_not_called(client: &Client, namespace: &str, webhooks: &[Value]) -> &'static str {
    let Some(webhook) = webhooks.first() else {
        return "no webhook is registered, or you may not read its configuration";
    };
    let selector = serde_json::from_value::<Selector>(webhook["namespaceSelector"].clone());
    let namespace = Object::of::<Namespace>(client, "", namespace);
    match (selector, namespace.metadata().await) {
        (Ok(selector), Ok(meta)) if !selector.matches(&meta.labels) => {
            "the webhook's namespaceSelector excludes that namespace; choose another with --probe-namespace"
        }
        _ => {
            "the API server's call fails. If the parts above are ok, then a firewall or NetworkPolicy \
             blocks the webhook's port, or the caBundle does not match the replicas' certificate"
        }
    }
}
