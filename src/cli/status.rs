//! `plimsoll status`: each link from the registration to an answer, ending with a real dry run.

use std::time::Instant;

use anstream::println;
use http::header::WARNING;
use serde::Serialize;
use serde_json::{Value, json};

use super::Exit;
use super::output::{self, BAD, DOUBTFUL, Format, GOOD, paint, safe};
use crate::cluster::api::{Api, ApiError, Patch, Query};
use crate::cluster::connection::Connection;
use crate::cluster::resource::{self, Resource};
use crate::cluster::rights;
use crate::cluster::settings::ConfigMap;
use crate::model::duration::Duration;
use crate::model::names;
use crate::model::selector::Selector;
use crate::model::text::count;
use crate::model::workload::Kind;
use crate::policy::load::{self, PolicyError};
use crate::policy::{Mode, Policy};

const PROBE_NAME: &str = "plimsoll-status-probe";

#[derive(clap::Args)]
pub struct Args {
    /// Keep trying until every link works
    #[arg(long)]
    wait: bool,
    /// With --wait, give up after this long
    #[arg(long, value_name = "DURATION", default_value = "4m")]
    timeout: Duration,
    /// Where to send the dry run; it must be a namespace that Plimsoll judges [default: default]
    #[arg(long, value_name = "NAMESPACE")]
    probe_namespace: Option<String>,
    #[arg(short, long, value_enum, default_value_t)]
    output: Format,
}

#[derive(Clone, Copy, PartialEq, Serialize)]
#[serde(rename_all = "lowercase")]
enum State {
    Ok,
    Warning,
    Broken,
}

#[derive(Serialize)]
struct Link {
    name: &'static str,
    state: State,
    detail: String,
}

/// A link that cannot be looked at for want of a right is not known to be broken.
fn link(name: &'static str, outcome: Result<(State, String), ApiError>) -> Link {
    let (state, detail) = outcome.unwrap_or_else(|error| {
        (
            if error.is_forbidden() && name != "dry run" {
                State::Warning
            } else {
                State::Broken
            },
            error.to_string(),
        )
    });
    Link {
        name,
        state,
        detail,
    }
}

pub async fn run(args: Args, connection: &Connection) -> anyhow::Result<Exit> {
    let api = if args.wait {
        connection.open().await?
    } else {
        connection.reach().await?
    };
    let (started, mut proofs) = (Instant::now(), 0);
    let (links, exit) = loop {
        let links = inspect(
            &api,
            connection.namespace.as_deref(),
            args.probe_namespace.as_deref(),
        )
        .await;
        let broken = links.iter().find(|link| link.state == State::Broken);
        // A cluster has several API servers, and they learn of a new caBundle one by one.
        proofs = if broken.is_some() { 0 } else { proofs + 1 };
        match broken {
            None if !args.wait || proofs == 3 => break (links, Exit::Fine),
            Some(link) if !args.wait || link.detail.starts_with(load::KEYS[0]) => {
                break (links, Exit::Failed);
            }
            Some(_) if started.elapsed() > args.timeout.std() => break (links, Exit::TimedOut),
            _ => {
                tokio::time::sleep(std::time::Duration::from_millis(if proofs > 0 {
                    100
                } else {
                    500
                }))
                .await
            }
        }
    };
    if args.output == Format::Json {
        output::json(json!({"working": exit == Exit::Fine, "links": links}));
        return Ok(exit);
    }
    for Link {
        name,
        state,
        detail,
    } in &links
    {
        let (style, word) = [(GOOD, "ok"), (DOUBTFUL, "warning"), (BAD, "BROKEN")][*state as usize];
        println!(
            "{} {name:<13} {}",
            paint(style, format!("{word:<8}")),
            safe(detail)
        );
    }
    Ok(exit)
}

async fn inspect(api: &Api, namespace: Option<&str>, probe_namespace: Option<&str>) -> Vec<Link> {
    let home = super::home(api)
        .await
        .or(namespace.map(String::from))
        .unwrap_or_else(|| super::USUAL_NAMESPACE.into());
    let mut webhooks = Vec::new();
    let mut links = vec![link("registration", registration(api, &mut webhooks).await)];
    if let Some(first) = webhooks.first() {
        links.push(link("certificate", Ok(certificate(&webhooks))));
        links.push(link(
            "webhook",
            endpoints(api, &first["clientConfig"]).await,
        ));
    }
    let mut policy = Policy::default();
    let probe_namespace = probe_namespace.unwrap_or(if home == "default" {
        "kube-public"
    } else {
        "default"
    });
    links.push(link(
        "dry run",
        probe(api, probe_namespace, &webhooks).await,
    ));
    links.push(link("policy", read_policy(api, &home, &mut policy).await));
    links.push(link("watcher", watcher(api, &home).await));
    let user = format!("system:serviceaccount:{home}:{}", names::WATCHER);
    let missing = rights::missing(api, &policy, Some(&user)).await;
    let all_there = || {
        (
            State::Ok,
            "the watcher has all that the policy needs".into(),
        )
    };
    links.push(link(
        "rights",
        missing.map(|missing| {
            if missing.is_empty() {
                all_there()
            } else {
                (State::Warning, missing.join(". "))
            }
        }),
    ));
    links
}

async fn registration(api: &Api, webhooks: &mut Vec<Value>) -> Result<(State, String), ApiError> {
    for resource in [resource::VALIDATING, resource::MUTATING] {
        match api
            .get_if_present::<Value>(&resource.object("", names::REGISTRATION))
            .await?
        {
            Some(found) => {
                webhooks.extend(found["webhooks"].as_array().into_iter().flatten().cloned())
            }
            None => {
                return Ok((
                    State::Broken,
                    format!(
                        "the {} \"{}\" does not exist; install the chart",
                        resource.kind,
                        names::REGISTRATION
                    ),
                ));
            }
        }
    }
    Ok((
        State::Ok,
        format!("{} registered", count(webhooks.len(), "webhook")),
    ))
}

fn certificate(webhooks: &[Value]) -> (State, String) {
    let bundle = |webhook: &Value| {
        webhook["clientConfig"]["caBundle"]
            .as_str()
            .unwrap_or_default()
            .to_owned()
    };
    match webhooks.iter().find(|webhook| bundle(webhook).is_empty()) {
        Some(bare) => (
            State::Broken,
            format!(
                "{} has no caBundle; a running webhook replica writes it, so read their logs",
                bare["name"]
            ),
        ),
        None => (State::Ok, "every webhook has a caBundle".into()),
    }
}

async fn endpoints(api: &Api, client: &Value) -> Result<(State, String), ApiError> {
    let (Some(namespace), Some(name)) = (
        client["service"]["namespace"].as_str(),
        client["service"]["name"].as_str(),
    ) else {
        return Ok((
            State::Ok,
            format!(
                "outside the cluster, at {}",
                client["url"].as_str().unwrap_or_default()
            ),
        ));
    };
    let slices = Query::all(
        Resource::new("discovery.k8s.io/v1", "endpointslices", "EndpointSlice"),
        namespace,
    )
    .labels(&format!("kubernetes.io/service-name={name}"));
    let slices: Vec<Value> = api.list(&slices).await?;
    let endpoints = slices
        .iter()
        .filter_map(|slice| slice["endpoints"].as_array())
        .flatten();
    Ok(
        match endpoints
            .filter(|endpoint| endpoint["conditions"]["ready"] == true)
            .count()
        {
            0 => (
                State::Broken,
                format!(
                    "the Service {name} has no ready replica; see plimsoll why -n {namespace} deploy/{}",
                    names::WEBHOOK
                ),
            ),
            ready => (State::Ok, format!("{} ready", count(ready, "replica"))),
        },
    )
}

async fn probe(
    api: &Api,
    namespace: &str,
    webhooks: &[Value],
) -> Result<(State, String), ApiError> {
    let labels = json!({"app.kubernetes.io/name": PROBE_NAME});
    let container =
        json!({"name": "probe", "image": "probe", "resources": {"requests": {"cpu": "10M"}}});
    let deployment = json!({
        "apiVersion": "apps/v1",
        "kind": "Deployment",
        "metadata": {"name": PROBE_NAME, "annotations": {names::PROBE: "true"}},
        "spec": {"selector": {"matchLabels": labels}, "template": {"metadata": {"labels": labels}, "spec": {"containers": [container]}}},
    });
    let response = api
        .open_patch(
            &(Resource::of(Kind::Deployment).object(namespace, PROBE_NAME) + "?dryRun=All"),
            Patch::Apply,
            &deployment,
        )
        .await?;
    let was_heard = response.headers().get_all(WARNING).iter().any(|warning| {
        warning
            .to_str()
            .is_ok_and(|text| text.contains(names::PROBE_ANSWER))
    });
    match Api::body(response).await {
        Err(error) if was_heard || error.to_string().contains(names::PROBE_ANSWER) => {
            return Ok((
                State::Ok,
                format!("a Deployment of cpu 10M was denied in the namespace {namespace}"),
            ));
        }
        Err(error) => return Err(error),
        Ok(_) => {}
    }
    let selector = webhooks.first().and_then(|webhook| {
        serde_json::from_value::<Selector>(webhook["namespaceSelector"].clone()).ok()
    });
    let labels = api
        .head(&resource::NAMESPACES.object("", namespace))
        .await
        .ok()
        .map(|head| head.metadata.labels);
    let why = match selector.zip(labels) {
        _ if webhooks.is_empty() => "no webhook is registered",
        Some((selector, labels)) if !selector.matches(&labels) => {
            "the registration leaves that namespace out; choose another with --probe-namespace"
        }
        _ => {
            "the API server's call fails. If the links above are ok, a firewall or NetworkPolicy blocks its way to the webhook's port, or the caBundle is not the replicas'"
        }
    };
    Ok((
        State::Broken,
        format!("a Deployment of cpu 10M was let through in the namespace {namespace}: {why}"),
    ))
}

async fn read_policy(
    api: &Api,
    home: &str,
    policy: &mut Policy,
) -> Result<(State, String), ApiError> {
    let Some(map) = api
        .get_if_present::<ConfigMap>(&resource::CONFIG_MAPS.object(home, names::POLICY_CONFIG_MAP))
        .await?
    else {
        return Ok((
            State::Ok,
            "there is no ConfigMap, so the defaults apply".into(),
        ));
    };
    Ok(match load::from_config_map(&map.data) {
        Ok(loaded) => {
            *policy = loaded;
            (
                State::Ok,
                if policy.mode == Mode::Warn {
                    "valid; mode is warn, so nothing else is denied"
                } else {
                    "valid; enforcing"
                }
                .into(),
            )
        }
        // Bad values must fail the install that brought them, but an admin's slip must not block an upgrade.
        Err(error) if matches!(&error, PolicyError::In(key, _) if key == load::KEYS[0]) => {
            (State::Broken, error.to_string())
        }
        Err(error) => (State::Warning, format!("not in force: {error}")),
    })
}

async fn watcher(api: &Api, home: &str) -> Result<(State, String), ApiError> {
    Ok(
        match api
            .get_if_present::<Value>(&Resource::of(Kind::Deployment).object(home, names::WATCHER))
            .await?
            .filter(|found| found["spec"]["replicas"] != 0)
        {
            None => (
                State::Warning,
                "not running in the cluster, so later failures are not reported".into(),
            ),
            Some(found) => match found["status"]["readyReplicas"].as_i64().unwrap_or(0) {
                0 => (
                    State::Broken,
                    format!(
                        "no replica is ready; see plimsoll why -n {home} deploy/{}",
                        names::WATCHER
                    ),
                ),
                ready => (State::Ok, format!("{} ready", count(ready, "replica"))),
            },
        },
    )
}
