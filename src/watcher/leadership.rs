//! Holding the Lease, and no longer leading once it may have been lost.
//!
//! The library says who holds the Lease, and stays silent while it cannot reach it. So the holder also
//! reads its own last renewal, and stands down before another replica may take over.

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
/// With one look and one pause, this is still within the Lease.
const LEADS_FOR_SECONDS: i64 = 10;
const LOOK: Duration = Duration::from_secs(2);
const PAUSE: Duration = Duration::from_secs(1);

/// `lease` is the last that could be read. This replica wrote its time, so one clock is compared.
pub fn plan(lease: Option<&Lease>, identity: &str, now: Timestamp) -> bool {
    let own = lease
        .and_then(|lease| lease.spec.as_ref())
        .filter(|spec| spec.holder_identity.as_deref() == Some(identity));
    let renewed = own.and_then(|spec| spec.renew_time.as_ref());
    renewed.is_some_and(|renewed| now.duration_since(renewed.0).as_secs() < LEADS_FOR_SECONDS)
}

/// Keeps `watcher.leading` true, until it is told to resign.
pub async fn campaign(watcher: Arc<Watcher>, mut resignation: oneshot::Receiver<()>) {
    let host = std::env::var("HOSTNAME").unwrap_or_default();
    let identity = format!("{host}_{:x}", Timestamp::now().as_nanosecond());
    let (mut elected, renewing) = tokio::select! {
        manager = stand(&watcher, &identity) => manager.watch().await,
        _ = &mut resignation => return,
    };
    let leases: Api<Lease> =
        Api::namespaced(watcher.client.clone(), &watcher.cluster().own_namespace);
    let mut lease = None;
    loop {
        if !*elected.borrow_and_update() {
            lease = None;
        } else if let Ok(Ok(read)) = timeout(LOOK, leases.get(names::WATCHER)).await {
            lease = Some(read);
        }
        let leads = plan(lease.as_ref(), &identity, Timestamp::now());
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

async fn stand(watcher: &Watcher, identity: &str) -> LeaseManager {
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
