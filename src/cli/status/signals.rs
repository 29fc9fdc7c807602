//! Tests whether any workload or claim has an expired signal that no watcher has removed.

use jiff::Timestamp;
use kube::Client;
use kube::api::ListParams;

use super::link::{Link, LinkState, LinkStatus};
use crate::cache::Watched;
use crate::cache::kinds::cluster::storage::Claims;
use crate::client::{self, ApiFailure};
use crate::diagnose::ending::conditions::{self, LEFT_BEHIND};
use crate::model::k8s::meta::Conditioned;
use crate::model::workload::Kind;

const MOST_NAMED: usize = 5;

/// Searches every namespace or, without that right, the user's. Returns `None` if the user may do neither.
pub async fn link(client: &Client, namespace: &str) -> Option<Link> {
    for scope in ["", namespace] {
        match left_behind(client, scope).await {
            Err(error) if error.is_forbidden() => {}
            status => {
                let status = status.or_else(|error| LinkState::Warning.because(error.describe()));
                return Some(Link::new("signals", status));
            }
        }
    }
    None
}

async fn left_behind(client: &Client, namespace: &str) -> LinkStatus {
    let mut names = Vec::new();
    let of = |kind: Kind| client::resource(kind.api_version(), kind.name(), kind.resource());
    let claims = client::resource_of(&Claims::RESOURCE);
    for resource in [
        of(Kind::Deployment),
        of(Kind::StatefulSet),
        of(Kind::DaemonSet),
        claims,
    ] {
        let name = |Conditioned { metadata, status }| {
            conditions::is_left_behind(&status.conditions, Timestamp::now())
                .then(|| format!("{} {}/{}", resource.kind, metadata.namespace, metadata.name))
        };
        let api = client::api(client, &resource, namespace);
        let listed = client::list(api, ListParams::default(), name).await?;
        names.extend(listed.into_iter().flatten());
    }
    if names.len() > MOST_NAMED {
        let more = names.split_off(MOST_NAMED).len();
        names.push(format!("and {more} more"));
    }
    match (names.is_empty(), namespace) {
        (true, "") => LinkState::Ok.because("none is left behind"),
        (true, _) => {
            LinkState::Ok.because(format!("none is left behind in the namespace {namespace}"))
        }
        (false, _) => LinkState::Warning.because(format!("{}: {LEFT_BEHIND}", names.join(", "))),
    }
}
