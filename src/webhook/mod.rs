//! `plimsoll webhook`, the admission webhook that the API server calls over HTTPS. It judges
//! workloads, warns about changes that strand them, protects new pods, and removes outdated signals
//! from status writes. It answers from the watched stores, and calls the API server only for a
//! recheck, a scale-up or such a change. It allows any object that it cannot understand. It judges only
//! for a caller that knows the secret in the `registration`.
//!
//! ```text
//! server (TLS, limits) -> routes -> request -> validate | mutate -> answer
//! ```

mod answer;
mod limiter;
mod metrics;
mod mutate;
mod paths;
mod policy_edit;
mod probe;
mod reader;
mod registration;
mod request;
mod routes;
mod server;
mod state;
mod stranding;
mod upkeep;
mod validate;

use std::net::{Ipv4Addr, SocketAddr};
use std::sync::Arc;

use plimsoll_certs::{Certificates, Options};
use prometheus_client::registry::Registry;
use tokio::sync::{Semaphore, watch};

use self::limiter::EvictingLimiter;
use self::metrics::WebhookMetrics;
use self::server::Stage;
use self::state::WebhookState;
use crate::client::connection::Connection;
use crate::model::duration::Duration;
use crate::model::names;
use crate::report::Recorder;
use crate::service::{self, ServiceArgs, admin};
use crate::state::ClusterCache;
use crate::state::rereads::Rereads;

/// How long a replica that is shutting down may take to write its pending Report entries.
const LAST_WRITES: std::time::Duration = std::time::Duration::from_secs(3);

#[derive(clap::Args)]
pub struct WebhookArgs {
    /// Address for the admission routes, over HTTPS
    #[arg(long, value_name = "ADDRESS", default_value = ":10250", value_parser = service::address)]
    listen: SocketAddr,
    /// How long each certificate and its CA are valid; at least 10s
    #[arg(long, value_name = "DURATION", default_value = "365d")]
    cert_lifetime: Duration,
    /// Serve the certificate in this Secret, which you manage, instead of generating one
    #[arg(long, value_name = "NAME")]
    tls_secret: Option<String>,
    /// How long to go on serving after SIGTERM, while callers move to other replicas
    #[arg(long, value_name = "DURATION", default_value = "5s")]
    drain: Duration,
    #[command(flatten)]
    service: ServiceArgs,
}

pub async fn run(args: WebhookArgs, connection: &Connection) -> anyhow::Result<()> {
    let termination = service::termination()?;
    let (client, own_namespace, _log) = args.service.start(connection).await?;
    let listener = service::listen(args.listen)?;
    let admin_listener = service::listen(args.service.admin_listen)?;
    let mut own_address = listener.local_addr()?;
    if own_address.ip().is_unspecified() {
        own_address.set_ip(Ipv4Addr::LOCALHOST.into());
    }

    let secret = args
        .tls_secret
        .as_deref()
        .unwrap_or(names::CERTIFICATE_SECRET);
    let options = Options::new(&own_namespace, secret, names::REGISTRATION)
        .lifetime(args.cert_lifetime.std())
        .external(args.tls_secret.is_some());
    let certificates = Certificates::start(client.clone(), options);
    let mut registry = Registry::with_prefix("plimsoll");
    let stage = watch::Sender::new(Stage::Serving);
    let cache = ClusterCache::new(&own_namespace, registration::NEEDS);
    let webhook = Arc::new(WebhookState {
        rereads: Arc::new(Rereads::new(client.clone())),
        client,
        cache: cache.clone(),
        certificates: certificates.clone(),
        own_address,
        registration_problem: Some("the registrations are not up to date yet".into()).into(),
        metrics: WebhookMetrics::new(&mut registry),
        recorder: Recorder::new(cache.clock.clone()),
        uploads: EvictingLimiter::new(routes::UPLOAD_BUDGET),
        large_reviews: Arc::new(Semaphore::new(routes::LARGE_AT_ONCE)),
        stage: stage.subscribe(),
    });

    let mut tasks = upkeep::start(&webhook);
    tasks.spawn(
        "the admin server",
        admin::serve(webhook.clone(), registry, admin_listener),
    );
    let tls = certificates.server_config()?;
    let mut server = tokio::spawn(server::serve(
        listener,
        tls,
        routes::router(webhook.clone()),
        stage.subscribe(),
    ));
    tokio::select! {
        () = termination => {}
        failure = tasks.failure() => return Err(failure),
        () = certificates.stopped() => anyhow::bail!("keeping the certificate has stopped"),
        ended = &mut server => anyhow::bail!("the server has stopped: {ended:?}"),
    }

    tracing::info!(drain = %args.drain, "draining");
    stage.send_replace(Stage::Draining);
    tokio::time::sleep(args.drain.std()).await;
    stage.send_replace(Stage::Closing);
    server.await?;
    let _ = tokio::time::timeout(LAST_WRITES, webhook.recorder.flush(&webhook.client)).await;
    certificates.leave().await;
    Ok(())
}
