//! The state that all reviews share.

use std::net::SocketAddr;
use std::sync::Arc;
use std::time::UNIX_EPOCH;

use kube::Client;
use parking_lot::Mutex;
use plimsoll_certs::Certificates;
use tokio::sync::{Semaphore, watch};

use super::limiter::EvictingLimiter;
use super::metrics::WebhookMetrics;
use super::server::Stage;
use crate::report::Recorder;
use crate::service::admin::{self, Server};
use crate::state::ClusterCache;
use crate::state::rereads::Rereads;

pub struct WebhookState {
    pub client: Client,
    pub cache: Arc<ClusterCache>,
    pub certificates: Certificates,
    pub own_address: SocketAddr,
    /// Why the replica has not yet brought the registrations up to date. Once it has, this stays `None`.
    pub registration_problem: Mutex<Option<String>>,
    pub metrics: WebhookMetrics,
    pub recorder: Recorder,
    /// Request bodies that are still arriving, by size.
    pub uploads: EvictingLimiter,
    /// Limits how many large reviews are judged at once.
    pub large_reviews: Arc<Semaphore>,
    pub rereads: Arc<Rereads>,
    pub stage: watch::Receiver<Stage>,
}

impl Server for WebhookState {
    fn cache(&self) -> &ClusterCache {
        &self.cache
    }

    /// A replica stays ready if it loses the API server, since it keeps its stores and the `caBundle`.
    async fn readiness(&self) -> Result<(), String> {
        if *self.stage.borrow() != Stage::Serving {
            return Err("draining".into());
        }
        let unknown = self
            .cache
            .stores
            .healths()
            .find(|(kind, health)| !kind.resource.optional && !health.is_known());
        unknown.map(admin::why_not_ready).map_or(Ok(()), Err)?;
        self.cache
            .capacity()
            .ok_or("the nodes are not indexed yet")?;
        self.certificates
            .verify(self.own_address)
            .await
            .map_err(|error| error.to_string())?;
        self.registration_problem.lock().clone().map_or(Ok(()), Err)
    }

    fn refresh_metrics(&self) {
        let expires = self
            .certificates
            .expires()
            .and_then(|at| at.duration_since(UNIX_EPOCH).ok());
        self.metrics
            .certificate_expiry
            .set(expires.map_or(0, |at| at.as_secs() as i64));
    }
}
