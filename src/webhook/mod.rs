//! `plimsoll webhook`.
//!
//! ```text
//! server (TLS, limits) -> routes -> request -> validate | mutate -> answer
//! ```

mod answer;
mod confirm;
mod limiter;
mod metrics;
mod mutate;
mod policy_edit;
mod request;
mod routes;
mod server;
mod upkeep;
mod validate;

use std::net::{Ipv4Addr, SocketAddr};
use std::sync::Arc;
use std::time::UNIX_EPOCH;

use futures::FutureExt;
use plimsoll_certs::{Certificates, Options};
use prometheus_client::registry::Registry;
use tokio::sync::{Semaphore, watch};

use self::limiter::EvictingLimiter;
use self::metrics::Metrics;
use self::server::Stage;
use crate::cluster::api::Api;
use crate::cluster::connection::Connection;
use crate::cluster::views::Views;
use crate::model::duration::Duration;
use crate::model::names;
use crate::service::admin::{self, Admin};
use crate::service::{self, ServiceArgs};

#[derive(clap::Args)]
pub struct Args {
    /// Address for the admission routes, over HTTPS
    #[arg(long, value_name = "ADDRESS", default_value = ":10250", value_parser = service::address)]
    listen: SocketAddr,
    /// How long each certificate and its CA are valid; at least 10s
    #[arg(long, value_name = "DURATION", default_value = "365d")]
    cert_lifetime: Duration,
    /// Serve this Secret, which someone else keeps, instead of making certificates
    #[arg(long, value_name = "NAME")]
    tls_secret: Option<String>,
    /// How long to go on serving after SIGTERM, while callers move to other replicas
    #[arg(long, value_name = "DURATION", default_value = "5s")]
    drain: Duration,
    #[command(flatten)]
    service: ServiceArgs,
}

struct Webhook {
    api: Api,
    home: String,
    views: Arc<Views>,
    metrics: Metrics,
    /// Request bodies that are still arriving, by size.
    uploads: EvictingLimiter,
    /// Lists of a namespace's pods that may be in memory at once.
    listings: Semaphore,
    stage: watch::Receiver<Stage>,
}

pub async fn run(args: Args, connection: &Connection) -> anyhow::Result<()> {
    let termination = service::termination()?;
    let (api, home) = args.service.start(connection).await?;
    let (listener, admin_listener) = (
        service::listen(args.listen)?,
        service::listen(args.service.admin_listen)?,
    );
    let mut own_address = listener.local_addr()?;
    if own_address.ip().is_unspecified() {
        own_address.set_ip(Ipv4Addr::LOCALHOST.into());
    }

    let secret = args
        .tls_secret
        .as_deref()
        .unwrap_or(names::CERTIFICATE_SECRET);
    let options = Options::new(&home, secret, names::REGISTRATION)
        .lifetime(args.cert_lifetime.std())
        .external(args.tls_secret.is_some());
    let certificates = Certificates::start(api.client.clone(), options);
    let views = Views::new(&home, "");
    views.start(&api);

    let mut registry = Registry::with_prefix("plimsoll");
    let (stage, stages) = watch::channel(Stage::Serving);
    let metrics = Metrics::new(&mut registry);
    let (uploads, listings) = (
        EvictingLimiter::new(routes::UPLOAD_BUDGET),
        Semaphore::new(2),
    );
    let webhook = Arc::new(Webhook {
        api,
        home,
        views: views.clone(),
        metrics,
        uploads,
        listings,
        stage: stages.clone(),
    });
    tokio::spawn(upkeep::store_shapes(webhook.clone()));
    tokio::spawn(upkeep::report_bad_policies(webhook.clone()));
    let server = tokio::spawn(server::serve(
        listener,
        certificates.server_config()?,
        routes::router(webhook.clone()),
        stages,
    ));

    let (ready, scraped) = (
        (webhook.clone(), certificates.clone()),
        certificates.clone(),
    );
    let readiness =
        Box::new(move || readiness(ready.0.clone(), ready.1.clone(), own_address).boxed());
    let refresh = Box::new(move || {
        let expires = scraped
            .expires()
            .and_then(|at| at.duration_since(UNIX_EPOCH).ok());
        webhook
            .metrics
            .certificate_expiry
            .set(expires.map_or(0, |at| at.as_secs() as i64));
        webhook.views.age()
    });
    Admin {
        registry,
        views,
        readiness,
        refresh,
    }
    .serve(admin_listener);

    termination.await;
    tracing::info!(drain = %args.drain, "draining");
    stage.send_replace(Stage::Draining);
    tokio::time::sleep(args.drain.std()).await;
    stage.send_replace(Stage::Closing);
    server.await?;
    certificates.leave().await;
    Ok(())
}

/// Filled views stay filled and the `caBundle` is remembered, so losing the API server changes nothing here.
async fn readiness(
    webhook: Arc<Webhook>,
    certificates: Certificates,
    own_address: SocketAddr,
) -> Result<(), String> {
    if *webhook.stage.borrow() != Stage::Serving {
        return Err("draining".into());
    }
    admin::unfilled(&webhook.views.feeds)?;
    webhook
        .views
        .capacity()
        .ok_or("the nodes are not indexed yet")?;
    certificates
        .verify(own_address)
        .await
        .map_err(|error| error.to_string())
}
