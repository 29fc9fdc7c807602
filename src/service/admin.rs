//! `/livez`, `/readyz` and `/metrics`.

use std::sync::Arc;
use std::time::Duration;

use axum::Router;
use axum::routing::get;
use futures::future::BoxFuture;
use http::{StatusCode, header};
use hyper_util::rt::{TokioIo, TokioTimer};
use hyper_util::service::TowerToHyperService;
use prometheus_client::metrics::gauge::Gauge;
use prometheus_client::registry::Registry;
use tokio::net::TcpListener;

use crate::cluster::views::Views;

pub struct Admin {
    pub registry: Registry,
    pub views: Arc<Views>,
    /// Says why the process is not ready, if it is not.
    pub readiness: Box<dyn Fn() -> BoxFuture<'static, Result<(), String>> + Send + Sync>,
    /// Brings gauges up to date before a scrape, and gives the age of the oldest view.
    pub refresh: Box<dyn Fn() -> Duration + Send + Sync>,
}

impl Admin {
    pub fn serve(mut self, listener: TcpListener) {
        let (age, invalid): (Gauge, Gauge) = Default::default();
        self.registry.register(
            "view_age_seconds",
            "Time since the most outdated view last heard from the API server",
            age.clone(),
        );
        self.registry.register(
            "policy_invalid",
            "1 while the policy ConfigMap cannot be used",
            invalid.clone(),
        );
        let admin = Arc::new(self);
        let ready = admin.clone();
        let readyz = async move || match (ready.readiness)().await {
            Ok(()) => (StatusCode::OK, "ok\n".to_owned()),
            Err(reason) => (StatusCode::SERVICE_UNAVAILABLE, reason + "\n"),
        };
        let metrics = async move || {
            age.set((admin.refresh)().as_secs() as i64);
            invalid.set(
                admin
                    .views
                    .settings
                    .current
                    .rejection
                    .borrow()
                    .is_some()
                    .into(),
            );
            let mut text = String::new();
            let _ = prometheus_client::encoding::text::encode(&mut text, &admin.registry);
            (
                [(
                    header::CONTENT_TYPE,
                    "application/openmetrics-text; version=1.0.0; charset=utf-8",
                )],
                text,
            )
        };
        let router = Router::new()
            .route("/livez", get(async || "ok\n"))
            .route("/readyz", get(readyz))
            .route("/metrics", get(metrics));
        tokio::spawn(async move {
            loop {
                let Ok((stream, _)) = listener.accept().await else {
                    tokio::time::sleep(Duration::from_millis(100)).await;
                    continue;
                };
                let mut http = hyper::server::conn::http1::Builder::new();
                http.timer(TokioTimer::new())
                    .header_read_timeout(Duration::from_secs(5))
                    .max_buf_size(8192)
                    .keep_alive(false);
                tokio::spawn(http.serve_connection(
                    TokioIo::new(stream),
                    TowerToHyperService::new(router.clone()),
                ));
            }
        });
    }
}

/// Why the feeds are not all filled, if they are not.
pub fn unfilled<'a>(
    feeds: impl IntoIterator<Item = &'a crate::cluster::feed::Feed>,
) -> Result<(), String> {
    let Some(feed) = feeds.into_iter().find(|feed| !feed.is_filled()) else {
        return Ok(());
    };
    let why = feed
        .sink
        .health()
        .problem()
        .map(|problem| format!(": {problem}"))
        .unwrap_or_default();
    Err(format!(
        "the view of {} is not filled{why}",
        feed.query.resource
    ))
}
