//! Leader election.
//!
//! `kube_lease_manager` reports who holds the Lease, but reports nothing while the API server is unreachable. So the
//! leader also reads its last renewal time, and stops leading before another replica can take over.

use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;
use k8s_openapi::api::coordination::v1::Lease;
use kube::Api;
use kube_lease_manager::{LeaseManager, LeaseManagerBuilder};
use tokio::sync::oneshot;
use tokio::time::{sleep, timeout};

use super::state::Watcher;
use crate::model::names;

const LEASE_SECONDS: u64 = 15;
const RENEW_BEFORE_SECONDS: u64 = 10;
/// How long a replica leads after a renewal. Adding `READ_TIMEOUT` and `PAUSE` must not exceed `LEASE_SECONDS`.
const LEADS_FOR_SECONDS: i64 = 10;
const READ_TIMEOUT: Duration = Duration::from_secs(2);
const PAUSE: Duration = Duration::from_secs(1);

/// Whether this replica leads, given the last Lease that it read. It wrote `renewTime` itself, so clock skew is no
/// risk.
pub fn plan(lease: Option<&Lease>, identity: &str, now: Timestamp) -> bool {
    let own = lease
        .and_then(|lease| lease.spec.as_ref())
        .filter(|spec| spec.holder_identity.as_deref() == Some(identity));
    let renewed = own.and_then(|spec| spec.renew_time.as_ref());
    renewed.is_some_and(|renewed| now.duration_since(renewed.0).as_secs() < LEADS_FOR_SECONDS)
}

/// Keeps `watcher.leading` up to date until `resignation` arrives, and then gives up the Lease.
pub async fn run(watcher: Arc<Watcher>, mut resignation: oneshot::Receiver<()>) {
    let host = std::env::var("HOSTNAME").unwrap_or_default();
    let identity = format!("{host}_{:x}", watcher.cache.now().as_nanosecond());
    let (mut elected, renewing) = tokio::select! {
        manager = lease_manager(&watcher, &identity) => manager.watch().await,
        _ = &mut resignation => return,
    };
    let leases: Api<Lease> =
        Api::namespaced(watcher.client.clone(), &watcher.cluster().own_namespace);
    let mut lease = None;
    loop {
        if !*elected.borrow_and_update() {
            lease = None;
        } else if let Ok(Ok(read)) = timeout(READ_TIMEOUT, leases.get(names::WATCHER)).await {
            lease = Some(read);
        }
        let leads = plan(lease.as_ref(), &identity, watcher.cache.now());
        watcher
            .leading
            .send_if_modified(|led| std::mem::replace(led, leads) != leads);
        tokio::select! {
            _ = &mut resignation => break,
            changed = elected.changed() => if changed.is_err() { return },
            () = sleep(PAUSE) => {}
        }
    }
    drop(elected);
    let _ = renewing.await;
}

async fn lease_manager(watcher: &Watcher, identity: &str) -> LeaseManager {
    while !watcher.cluster().is_settled() {
        sleep(Duration::from_millis(20)).await;
    }
    loop {
        let builder = LeaseManagerBuilder::new(watcher.client.clone(), names::WATCHER)
            .with_namespace(&watcher.cluster().own_namespace)
            .with_identity(identity)
            .with_duration(LEASE_SECONDS)
            .with_grace(RENEW_BEFORE_SECONDS);
        match builder.build().await {
            Ok(manager) => return manager,
            Err(error) => tracing::warn!(%error, "cannot use the Lease; trying again"),
        }
        sleep(PAUSE).await;
    }
}
