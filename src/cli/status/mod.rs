//! `plimsoll status`: tests each part of the installation, from the webhook configurations to the watcher. The `probe`,
//! a dry run that must be denied, proves that the API server really calls the webhook.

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
use crate::cache::kinds::cluster::registrations::host_of;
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
    /// Keep trying until every part works
    #[arg(long)]
    wait: bool,
    /// With --wait, give up after this long
    #[arg(long, value_name = "DURATION", default_value = "4m")]
    timeout: Duration,
    /// The namespace for the test dry run, which must not be exempt from Plimsoll [default: default]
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
    let (started, mut passes) = (Instant::now(), 0);
    let (namespace, users) = (
        connection.namespace.as_deref(),
        connection.namespace(&client),
    );
    let (mut links, exit) = loop {
        let (links, is_hopeless) =
            inspect(&client, namespace, &users, args.probe_namespace.as_deref()).await;
        // The rights of the chart's hook can come a moment after its pod, so `--wait` needs the dry run itself.
        let is_awaited =
            |link: &Link| args.wait && link.name == probe::DRY_RUN && link.state != LinkState::Ok;
        let is_broken = links
            .iter()
            .any(|it| it.state == LinkState::Broken || is_awaited(it));
        // `--wait` needs three passes in a row, because API servers learn of a new caBundle one by one.
        passes = if is_broken { 0 } else { passes + 1 };
        let pause = match is_broken {
            false if !args.wait || passes == 3 => break (links, Exit::Success),
            true if !args.wait || is_hopeless => break (links, Exit::Failed),
            true if started.elapsed() > args.timeout.std() => break (links, Exit::TimedOut),
            false => 100,
            true => 500,
        };
        tokio::time::sleep(std::time::Duration::from_millis(pause)).await;
    };
    links.extend(signals::link(&client, &users).await);
    if args.output == Format::Json {
        output::json(json!({"working": exit == Exit::Success, "links": links}));
    } else {
        print(&links);
    }
    Ok(exit)
}

fn print(links: &[Link]) {
    for link in links {
        let (style, word) = match link.state {
            LinkState::Ok => (GOOD, "ok"),
            LinkState::Warning => (DOUBTFUL, "warning"),
            LinkState::Broken => (BAD, "BROKEN"),
        };
        let detail = match link.forbidden {
            Some(_) => "not tested",
            None => &link.detail,
        };
        let state = paint(style, format!("{word:<8}"));
        println!("{state} {:<13} {}", link.name, safe(detail));
    }
    let forbidden = Vec::from_iter(links.iter().filter_map(|link| link.forbidden.as_deref()));
    if !forbidden.is_empty() {
        let kinds = forbidden.join(", ");
        output::note(&format!(
            "no access to {kinds}, so some parts were not tested"
        ));
    }
}

/// Tests each part once. Also returns whether waiting is useless, because the chart's policy is not valid.
async fn inspect(
    client: &Client,
    namespace: Option<&str>,
    users_namespace: &str,
    probe_namespace: Option<&str>,
) -> (Vec<Link>, bool) {
    let own_namespace = &installation::own_namespace(client, namespace).await;
    let mut webhooks = Vec::new();
    let registered = registration(client, &mut webhooks).await;
    let mut links = vec![Link::new("registration", registered)];
    if let Some(first) = webhooks.first() {
        links.push(Link::new("certificate", certificate(&webhooks)));
        let replicas = endpoints(client, &first["clientConfig"]).await;
        links.push(Link::new("webhook", replicas));
    }
    let usual = if own_namespace == "default" {
        "kube-public"
    } else {
        "default"
    };
    let tested = probe_namespace.unwrap_or(usual);
    let users = Some(users_namespace)
        .filter(|it| *it != tested && !names::is_off_limits(it, own_namespace));
    links.extend(probe::links(client, tested, users, &webhooks).await);
    let mut policy = Policy::default();
    let validity = read_policy(client, own_namespace, &mut policy).await;
    let is_hopeless = matches!(validity, Ok((LinkState::Broken, _)));
    links.push(Link::new("policy", validity));
    let watcher = watcher(client, own_namespace).await;
    let is_installed = !webhooks.is_empty() || !matches!(watcher, Ok((LinkState::Warning, _)));
    links.push(Link::new("watcher", watcher));
    let rights = if is_installed {
        watchers_rights(client, own_namespace, &policy).await
    } else {
        LinkState::Warning.because("not tested, because no watcher is installed")
    };
    links.push(Link::new("rights", rights));
    (links, is_hopeless)
}

async fn watchers_rights(client: &Client, own_namespace: &str, policy: &Policy) -> LinkStatus {
    let user = format!("system:serviceaccount:{own_namespace}:{}", names::WATCHER);
    let withheld = rights::MissingRights::read(client, Some(&user)).await?;
    let (mut sentences, off) = (withheld.missing(policy), withheld.features());
    let state = if sentences.is_empty() {
        sentences.push("the watcher has every right that the policy needs".into());
        LinkState::Ok
    } else {
        LinkState::Warning
    };
    if !off.is_empty() {
        sentences.push(format!("Off for lack of a right: {}", off.join(", ")));
    }
    Ok((state, sentences.join(". ")))
}

async fn registration(client: &Client, webhooks: &mut Vec<Value>) -> LinkStatus {
    let mut problem = None;
    let mutating = Object::of::<MutatingWebhookConfiguration>(client, "", names::REGISTRATION);
    for (kind, object) in [
        ("Validating", installation::registration(client)),
        ("Mutating", mutating),
    ] {
        let Some(found) = object.api.get_opt(&object.name).await? else {
            return LinkState::Broken.because(format!(
                "the {kind}WebhookConfiguration \"{}\" does not exist; install the chart",
                object.name
            ));
        };
        if !found
            .metadata
            .annotations
            .iter()
            .any(|it| it.contains_key(names::PATH_SECRETS))
        {
            let why = format!(
                "the {kind}WebhookConfiguration has no secret paths yet, so nothing is judged"
            );
            problem =
                Some(why + ". The replicas write them once none of an earlier release is left");
        }
        webhooks.extend_from_slice(found.data["webhooks"].as_array().map_or(&[], Vec::as_slice));
    }
    match problem {
        Some(why) => LinkState::Broken.because(why),
        None => LinkState::Ok.because(format!("{} registered", count(webhooks.len(), "webhook"))),
    }
}

fn certificate(webhooks: &[Value]) -> LinkStatus {
    let lacks_bundle = |webhook: &&Value| {
        let bundle = webhook["clientConfig"]["caBundle"].as_str();
        bundle.is_none_or(str::is_empty)
    };
    match webhooks.iter().find(lacks_bundle) {
        Some(webhook) => LinkState::Broken.because(format!(
            "{} has no caBundle; the webhook's replicas should write it, so read their logs",
            webhook["name"]
        )),
        None => LinkState::Ok.because("every webhook has a caBundle"),
    }
}

async fn endpoints(client: &Client, config: &Value) -> LinkStatus {
    let (Some(namespace), Some(name)) = (
        config["service"]["namespace"].as_str(),
        config["service"]["name"].as_str(),
    ) else {
        let host = config["url"].as_str().and_then(host_of);
        return LinkState::Ok.because(format!(
            "outside the cluster, at {}",
            host.unwrap_or_default()
        ));
    };
    let of_service = ListParams::default().labels(&format!("kubernetes.io/service-name={name}"));
    let api = client::api_of::<EndpointSlice>(client, namespace);
    let slices = client::list(api, of_service, |slice: Value| slice).await?;
    let ready = slices
        .iter()
        .filter_map(|slice| slice["endpoints"].as_array())
        .flatten()
        .filter(|endpoint| endpoint["conditions"]["ready"] == true);
    match ready.count() {
        0 => LinkState::Broken.because(format!(
            "the Service {name} has no ready replica; run: plimsoll why -n {namespace} deploy/{}",
            names::WEBHOOK
        )),
        ready => LinkState::Ok.because(format!("{} ready", count(ready, "replica"))),
    }
}

async fn read_policy(client: &Client, own_namespace: &str, policy: &mut Policy) -> LinkStatus {
    let map = Object::of::<v1::ConfigMap>(client, own_namespace, names::POLICY_CONFIG_MAP);
    let Some(map) = map.get_opt::<ConfigMap>().await? else {
        return LinkState::Ok.because("there is no ConfigMap, so the defaults apply");
    };
    match load::from_config_map(&map.data, &checks::names()) {
        Ok(loaded) => {
            *policy = loaded;
            if let Some(slip) = policy.slips.first() {
                return LinkState::Warning.because(format!(
                    "in force, but one setting does not do what it says: {slip}"
                ));
            }
            LinkState::Ok.because(if policy.mode == Mode::Warn {
                "valid; mode is warn, so no real workload is denied"
            } else {
                "valid; enforcing"
            })
        }
        // Bad chart values must fail the install, but a mistake in policy.yaml must not block an upgrade.
        Err(error) if matches!(&error, PolicyError::In(key, _) if key == load::KEYS[0]) => {
            LinkState::Broken.because(error.to_string())
        }
        Err(error) => LinkState::Warning.because(format!("not in force: {error}")),
    }
}

async fn watcher(client: &Client, own_namespace: &str) -> LinkStatus {
    let api = client::workloads(client, Kind::Deployment, own_namespace);
    let found: Option<Value> = Object::new(api, names::WATCHER).get_opt().await?;
    let Some(found) = found.filter(|found| found["spec"]["replicas"] != 0) else {
        return LinkState::Warning
            .because("not running in the cluster, so later failures are not reported");
    };
    match found["status"]["readyReplicas"].as_i64().unwrap_or(0) {
        0 => LinkState::Broken.because(format!(
            "no replica is ready; run: plimsoll why -n {own_namespace} deploy/{}",
            names::WATCHER
        )),
        ready => LinkState::Ok.because(format!("{} ready", count(ready, "replica"))),
    }
}
