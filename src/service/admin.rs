//! `/livez`, `/readyz` and `/metrics`.

use std::sync::Arc;
use std::time::{Duration, Instant};

use axum::Router;
use axum::routing::get;
use http::{StatusCode, header};
use hyper_util::rt::{TokioIo, TokioTimer};
use hyper_util::service::TowerToHyperService;
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::gauge::Gauge;
use prometheus_client::registry::Registry;
use tokio::net::TcpListener;

use crate::cache::{Health, WatchedKind};
use crate::state::ClusterCache;

pub trait Server: Send + Sync + 'static {
    fn cache(&self) -> &ClusterCache;
    /// Says why the process is not ready, if it is not.
    fn readiness(&self) -> impl Future<Output = Result<(), String>> + Send;
    /// Brings its gauges up to date before a scrape.
    fn refresh_metrics(&self);
}

/// The body of `/readyz` while a kind has not been listed yet.
pub fn why_not_ready((kind, health): (WatchedKind, Health)) -> String {
    let why = health
        .problem
        .map(|problem| format!(": {}", problem.message))
        .unwrap_or_default();
    format!("{} have not been listed yet{why}", kind.resource)
}

#[derive(Default)]
struct CacheMetrics {
    age: Gauge,
    failing: Family<[(&'static str, String); 1], Gauge>,
    policy_invalid: Gauge,
}

impl CacheMetrics {
    fn new(registry: &mut Registry) -> Self {
        let metrics = Self::default();
        registry.register(
            "view_age_seconds",
            "Time since the most outdated watch last heard from the API server",
            metrics.age.clone(),
        );
        registry.register(
            "watch_failing",
            "1 for each resource that cannot be read in full",
            metrics.failing.clone(),
        );
        registry.register(
            "policy_invalid",
            "1 while the policy ConfigMap cannot be used",
            metrics.policy_invalid.clone(),
        );
        metrics
    }

    fn refresh(&self, cache: &ClusterCache) {
        let now = Instant::now();
        let oldest = cache
            .stores
            .healths()
            .map(|(_, health)| health.age(now))
            .max();
        self.age.set(oldest.unwrap_or_default().as_secs() as i64);
        // Two kinds may be read from one resource, so those that fail are set last.
        let sound = cache.stores.healths().map(|(kind, _)| (kind, 0));
        for (kind, value) in sound.chain(cache.stores.failing(now).map(|kind| (kind, 1))) {
            self.failing
                .get_or_create(&[("resource", kind.resource.to_string())])
                .set(value);
        }
        self.policy_invalid
            .set(cache.settings.rejection.borrow().is_some().into());
    }
}

pub async fn serve(server: Arc<impl Server>, mut registry: Registry, listener: TcpListener) {
    let cache_metrics = CacheMetrics::new(&mut registry);
    let probed = server.clone();
    let readyz = async move || match probed.readiness().await {
        Ok(()) => (StatusCode::OK, "ok\n".to_owned()),
        Err(reason) => (StatusCode::SERVICE_UNAVAILABLE, reason + "\n"),
    };
    let scrape = Arc::new(move || {
        server.refresh_metrics();
        cache_metrics.refresh(server.cache());
        let mut text = String::new();
        let _ = prometheus_client::encoding::text::encode(&mut text, &registry);
        let format = "application/openmetrics-text; version=1.0.0; charset=utf-8";
        ([(header::CONTENT_TYPE, format)], text)
    });
    let router = Router::new()
        .route("/livez", get(async || "ok\n"))
        .route("/readyz", get(readyz))
        .route("/metrics", get(async move || scrape()));
    let mut http = hyper::server::conn::http1::Builder::new();
    http.timer(TokioTimer::new())
        .header_read_timeout(Duration::from_secs(5))
        .max_buf_size(8192)
        .keep_alive(false);
    loop {
        let Ok((stream, _)) = listener.accept().await else {
            tokio::time::sleep(Duration::from_millis(100)).await;
            continue;
        };
        let service = TowerToHyperService::new(router.clone());
        tokio::spawn(http.serve_connection(TokioIo::new(stream), service));
    }
}
