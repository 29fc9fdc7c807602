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
use crate::model::text::contains_any;
use crate::model::workload::Kind;

const PROBE_NAME: &str = "plimsoll-status-probe";

pub const DRY_RUN: &str = "dry run";

enum ProbeResult {
    /// With the parts that the webhook reports on.
    Denied(Vec<Link>),
    LetThrough,
    /// The user may not apply a Deployment there.
    NoRight,
    Failed(String),
}

async fn try_in(client: &Client, namespace: &str) -> ProbeResult {
    let Reply { warnings, refusal } = match send(client, namespace).await {
        Ok(reply) => reply,
        Err(error) => return ProbeResult::Failed(error.describe()),
    };
    let reported = warnings.iter().filter_map(|warning| {
        let (head, detail) = warning.strip_prefix(names::PROBE_LINK)?.split_once(": ")?;
        let (name, state) = head.rsplit_once(' ')?;
        let state = match state {
            "ok" => LinkState::Ok,
            _ => LinkState::Warning,
        };
        Some(Link::new(name, state.because(detail)))
    });
    if warnings
        .iter()
        .chain(&refusal)
        .any(|text| text.contains(names::PROBE_ANSWER))
    {
        return ProbeResult::Denied(reported.collect());
    }
    match refusal {
        Some(text) if contains_any(&text, &["cannot patch resource", "cannot create resource"]) => {
            ProbeResult::NoRight
        }
        Some(text) => ProbeResult::Failed(text),
        None => ProbeResult::LetThrough,
    }
}

/// `tested` is a namespace that Plimsoll must judge, and `users` is the one in which the user works, if that is another.
/// A tenant usually has rights only in the second.
pub async fn links(
    client: &Client,
    tested: &str,
    users: Option<&str>,
    webhooks: &[Value],
) -> Vec<Link> {
    let denied_in = |namespace: &str| {
        LinkState::Ok.because(format!(
            "an impossible Deployment (cpu: 10M) was denied in the namespace {namespace}"
        ))
    };
    let (mut dry_run, mut reported) = match try_in(client, tested).await {
        ProbeResult::Denied(reported) => (Some(denied_in(tested)), reported),
        ProbeResult::NoRight => (None, Vec::new()),
        ProbeResult::Failed(why) => (Some(LinkState::Broken.because(why)), Vec::new()),
        ProbeResult::LetThrough => {
            let why = why_not_called(client, tested, webhooks).await;
            let detail = format!(
                "an impossible Deployment (cpu: 10M) was let through in the namespace {tested}: {why}"
            );
            (Some(LinkState::Broken.because(detail)), Vec::new())
        }
    };
    if let Some(namespace) = users {
        reported.retain(|link| link.name != names::APPLIES_LINK);
        let mut add = |state: LinkState, fate: &str| {
            let detail = format!("your applies in the namespace {namespace} {fate}");
            reported.insert(0, Link::new(names::APPLIES_LINK, state.because(detail)));
        };
        match try_in(client, namespace).await {
            ProbeResult::NoRight => add(
                LinkState::Warning,
                "were not tested, because you may not apply a Deployment there",
            ),
            ProbeResult::Failed(why) if why.contains("failed calling webhook") => {
                add(LinkState::Broken, &format!("are refused: {why}"))
            }
            ProbeResult::Failed(why) => add(LinkState::Warning, &format!("were not tested: {why}")),
            ProbeResult::LetThrough => add(
                LinkState::Warning,
                "are not judged. The namespace is excluded, or Plimsoll is down or not installed",
            ),
            ProbeResult::Denied(links) => {
                reported = links;
                dry_run.get_or_insert(denied_in(namespace));
            }
        }
    }
    let untested = || {
        LinkState::Warning.because(format!(
        "not tested, because you may not apply a Deployment in the namespace {tested}; name your own with -n"
    ))
    };
    let first = Link::new(DRY_RUN, dry_run.unwrap_or_else(untested));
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
        &PatchParams::apply(names::FIELD_MANAGER).force().dry_run(),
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
