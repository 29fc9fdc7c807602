//! `plimsoll status`: each link from the registration to an answer, ending with a real dry run.

mod link;
pub mod probe;
mod signals;

use std::time::Instant;

use anstream::println;
use k8s_openapi::api::admissionregistration::v1::MutatingWebhookConfiguration;
use k8s_openapi::api::core::v1;
use k8s_openapi::api::discovery::v1::EndpointSlice;
use kube::Client;
use kube::api::ListParams;
use serde_json::{Value, json};

use self::link::{Link, LinkState, LinkStatus};
use super::exit::Exit;
use super::installation;
use super::output::{self, BAD, DOUBTFUL, Format, GOOD, paint, safe};
use crate::cache::kinds::settings::ConfigMap;
use crate::client::connection::Connection;
use crate::client::{self, Object, rights};
use crate::fit::checks;
use crate::model::duration::Duration;
use crate::model::names;

use crate::model::text::count;
use crate::model::workload::Kind;
use crate::policy::load::{self, PolicyError};
use crate::policy::{Mode, Policy};

#[derive(clap::Args)]
pub struct StatusArgs {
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

pub async fn run(args: StatusArgs, connection: &Connection) -> anyhow::Result<Exit> {
    let client = if args.wait {
        connection.open().await?
    } else {
        connection.reach().await?
    };
    let (started, mut proofs) = (Instant::now(), 0);
    let (mut links, exit) = loop {
        let (links, is_hopeless) = inspect(
            &client,
            connection.namespace.as_deref(),
            args.probe_namespace.as_deref(),
        )
        .await;
        let broken = links.iter().find(|link| link.state == LinkState::Broken);
        // A cluster has several API servers, and they learn of a new caBundle one by one.
        proofs = if broken.is_some() { 0 } else { proofs + 1 };
        match broken {
            None if !args.wait || proofs == 3 => break (links, Exit::Fine),
            Some(_) if !args.wait || is_hopeless => {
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
    links.extend(signals::link(&client, &connection.namespace(&client)).await);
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

/// Also tells whether waiting is of no use, since the chart's own policy is not valid.
async fn inspect(
    client: &Client,
    namespace: Option<&str>,
    probe_namespace: Option<&str>,
) -> (Vec<Link>, bool) {
    let own_namespace = &installation::own_namespace(client, namespace).await;
    let mut webhooks = Vec::new();
    let mut links = vec![Link::new(
        "registration",
        registration(client, &mut webhooks).await,
    )];
    if let Some(first) = webhooks.first() {
        links.push(Link::new("certificate", Ok(certificate(&webhooks))));
        links.push(Link::new(
            "webhook",
            endpoints(client, &first["clientConfig"]).await,
        ));
    }
    let usual = if own_namespace == "default" {
        "kube-public"
    } else {
        "default"
    };
    links.extend(probe::links(client, probe_namespace.unwrap_or(usual), &webhooks).await);
    let mut policy = Policy::default();
    let finding = read_policy(client, own_namespace, &mut policy).await;
    let is_hopeless = matches!(finding, Ok((LinkState::Broken, _)));
    links.push(Link::new("policy", finding));
    links.push(Link::new("watcher", watcher(client, own_namespace).await));
    links.push(Link::new(
        "rights",
        watchers_rights(client, own_namespace, &policy).await,
    ));
    (links, is_hopeless)
}

async fn watchers_rights(client: &Client, own_namespace: &str, policy: &Policy) -> LinkStatus {
    let user = format!("system:serviceaccount:{own_namespace}:{}", names::WATCHER);
    let withheld = rights::Withheld::read(client, Some(&user)).await?;
    let (mut sentences, off) = (withheld.missing(policy), withheld.features());
    let state = if sentences.is_empty() {
        sentences.push("the watcher has all that the policy asks for".into());
        LinkState::Ok
    } else {
        LinkState::Warning
    };
    if !off.is_empty() {
        sentences.push(format!("Off for want of a right: {}", off.join(", ")));
    }
    Ok((state, sentences.join(". ")))
}

async fn registration(client: &Client, webhooks: &mut Vec<Value>) -> LinkStatus {
    let mutating = Object::of::<MutatingWebhookConfiguration>(client, "", names::REGISTRATION);
    for (kind, object) in [
        ("Validating", installation::registration(client)),
        ("Mutating", mutating),
    ] {
        let Some(found) = object.api.get_opt(&object.name).await? else {
            let absent = format!(
                "the {kind}WebhookConfiguration \"{}\" does not exist; install the chart",
                object.name
            );
            return Ok((LinkState::Broken, absent));
        };
        webhooks.extend(
            found.data["webhooks"]
                .as_array()
                .into_iter()
                .flatten()
                .cloned(),
        );
    }
    Ok((
        LinkState::Ok,
        format!("{} registered", count(webhooks.len(), "webhook")),
    ))
}

fn certificate(webhooks: &[Value]) -> (LinkState, String) {
    let bundle = |webhook: &Value| {
        webhook["clientConfig"]["caBundle"]
            .as_str()
            .unwrap_or_default()
            .to_owned()
    };
    match webhooks.iter().find(|webhook| bundle(webhook).is_empty()) {
        Some(bare) => (
            LinkState::Broken,
            format!(
                "{} has no caBundle; a running webhook replica writes it, so read their logs",
                bare["name"]
            ),
        ),
        None => (LinkState::Ok, "every webhook has a caBundle".into()),
    }
}

async fn endpoints(client: &Client, config: &Value) -> LinkStatus {
    let (Some(namespace), Some(name)) = (
        config["service"]["namespace"].as_str(),
        config["service"]["name"].as_str(),
    ) else {
        return Ok((
            LinkState::Ok,
            format!(
                "outside the cluster, at {}",
                config["url"].as_str().unwrap_or_default()
            ),
        ));
    };
    let of_service = ListParams::default().labels(&format!("kubernetes.io/service-name={name}"));
    let slices = client::list(
        client::api_of::<EndpointSlice>(client, namespace),
        of_service,
        |slice: Value| slice,
    )
    .await?;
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
                LinkState::Broken,
                format!(
                    "the Service {name} has no ready replica; see plimsoll why -n {namespace} deploy/{}",
                    names::WEBHOOK
                ),
            ),
            ready => (LinkState::Ok, format!("{} ready", count(ready, "replica"))),
        },
    )
}

async fn read_policy(client: &Client, own_namespace: &str, policy: &mut Policy) -> LinkStatus {
    let Some(map) = Object::of::<v1::ConfigMap>(client, own_namespace, names::POLICY_CONFIG_MAP)
        .get_opt::<ConfigMap>()
        .await?
    else {
        return Ok((
            LinkState::Ok,
            "there is no ConfigMap, so the defaults apply".into(),
        ));
    };
    Ok(match load::from_config_map(&map.data, &checks::names()) {
        Ok(loaded) => {
            *policy = loaded;
            (
                LinkState::Ok,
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
            (LinkState::Broken, error.to_string())
        }
        Err(error) => (LinkState::Warning, format!("not in force: {error}")),
    })
}

async fn watcher(client: &Client, own_namespace: &str) -> LinkStatus {
    let deployment = Object::new(
        client::workloads(client, Kind::Deployment, own_namespace),
        names::WATCHER,
    );
    Ok(
        match deployment
            .get_opt::<Value>()
            .await?
            .filter(|found| found["spec"]["replicas"] != 0)
        {
            None => (
                LinkState::Warning,
                "not running in the cluster, so later failures are not reported".into(),
            ),
            Some(found) => match found["status"]["readyReplicas"].as_i64().unwrap_or(0) {
                0 => (
                    LinkState::Broken,
                    format!(
                        "no replica is ready; see plimsoll why -n {own_namespace} deploy/{}",
                        names::WATCHER
                    ),
                ),
                ready => (LinkState::Ok, format!("{} ready", count(ready, "replica"))),
            },
        },
    )
}
