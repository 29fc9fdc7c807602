//! `plimsoll watcher` is the controller that follows workloads after admission, and the only server that writes to
//! workloads, pods and nodes. Every replica watches the cluster, but only the holder of the Lease runs the reconcilers.
//! Most of them are a pure `plan` function and a task that makes the planned writes. Each has a separate rate limit, so
//! that none can delay another.
//!
//! ```text
//! cache -> assess <-> lookups (earlier revisions, logs)
//!          assess -> records (Diagnosis, Event), signals (status conditions, failed Jobs)
//! cache -> risks -> records
//! cache -> protection, budgets, retirement, never_joined, rights, outcomes (Report)
//! ```

mod assess;
mod assessments;
mod budgets;
mod ending;
mod leadership;
mod lookups;
mod metrics;
pub mod nodes;
mod outcomes;
mod pace;
mod protection;
mod records;
mod revisits;
mod rights;
mod risks;
mod signals;
mod state;
#[cfg(test)]
mod tests;
mod webhook_probe;
mod writer;

use std::sync::Arc;
use std::time::Duration;

use prometheus_client::registry::Registry;

use self::metrics::WatcherMetrics;
use self::state::Watcher;
use crate::client::connection::Connection;
use crate::service::memory::{self, Stored};
use crate::service::{self, ServiceArgs, admin};
use crate::tasks::Tasks;

#[derive(clap::Args)]
pub struct WatcherArgs {
    /// Export a series for each of up to 500 workloads that are Degraded, Intermittent or AtRisk, for alerts
    #[arg(long)]
    workload_metrics: bool,
    #[command(flatten)]
    service: ServiceArgs,
}

pub async fn run(args: WatcherArgs, connection: &Connection) -> anyhow::Result<()> {
    let mut termination = std::pin::pin!(service::termination()?);
    let (client, own_namespace, _log) = args.service.start(connection).await?;
    let listener = service::listen(args.service.admin_listen)?;
    let mut registry = Registry::with_prefix("plimsoll");
    let metrics = WatcherMetrics::new(&mut registry, args.workload_metrics);
    let watcher = Arc::new(Watcher::new(client, &own_namespace, metrics));

    let mut tasks = Tasks::default();
    watcher.cluster().watch(&watcher.client, "", &mut tasks);
    let admin_server = admin::serve(watcher.clone(), registry, listener);
    tasks.spawn("the admin server", admin_server);
    let reporting = watcher.recorder.clone().run(watcher.client.clone());
    tasks.spawn("reporting", reporting);
    let (resign, resignation) = tokio::sync::oneshot::channel();
    let mut election = tokio::spawn(leadership::run(watcher.clone(), resignation));
    let mut leading = watcher.leading.subscribe();
    let (mut reconcilers, mut has_led) = (follow(&watcher), false);
    loop {
        tokio::select! {
            () = &mut termination => break,
            failure = tasks.failure() => return Err(failure),
            failure = reconcilers.failure() => return Err(failure),
            ended = &mut election => anyhow::bail!("leader election has stopped: {ended:?}"),
            _ = leading.changed() => {
                let is_leader = *leading.borrow_and_update();
                tracing::info!(is_leader, "leadership changed");
                has_led |= is_leader;
                reconcilers.stop().await;
                watcher.forget_work();
                reconcilers = if is_leader { lead(&watcher) } else { follow(&watcher) };
            }
        }
    }
    reconcilers.stop().await;
    // A former leader does this too, since it may have just lost the Lease because its namespace is being deleted.
    if has_led {
        let _ = tokio::time::timeout(Duration::from_secs(10), signals::remove_all(&watcher)).await;
    }
    // Giving up the Lease spares a successor the wait for it to expire.
    let _ = resign.send(());
    let last = futures::future::join(election, watcher.recorder.flush(&watcher.client));
    let _ = tokio::time::timeout(Duration::from_secs(3), last).await;
    Ok(())
}

fn lead(watcher: &Arc<Watcher>) -> Tasks {
    // This comes before any reconciler starts, or a Diagnosis could be rewritten without its `status.stalls`.
    let periods = signals::recall(watcher);
    watcher.assessments.lock().note_signals(&periods);
    let mut tasks = Tasks::default();
    tasks.spawn("assessing", assess::run(watcher.clone()));
    tasks.spawn("reading revisions", lookups::revisions(watcher.clone()));
    tasks.spawn("reading logs", lookups::logs(watcher.clone()));
    tasks.spawn("finding risks", risks::run(watcher.clone()));
    tasks.spawn("writing Diagnoses", records::run(watcher.clone()));
    tasks.spawn("setting signals", signals::run(watcher.clone(), periods));
    tasks.spawn("noting outcomes", outcomes::run(watcher.clone()));
    tasks.spawn("protecting", protection::run(watcher.clone()));
    tasks.spawn("keeping budgets", budgets::run(watcher.clone()));
    tasks.spawn("retiring nodes", nodes::retirement::run(watcher.clone()));
    tasks.spawn("deleting nodes", nodes::never_joined::run(watcher.clone()));
    let (client, cluster) = (watcher.client.clone(), watcher.cluster().clone());
    tasks.spawn(
        "storing signs",
        memory::store(client, cluster, Stored::Signs),
    );
    tasks.spawn("checking rights", rights::run(watcher.clone()));
    tasks
}

/// Runs while this replica is not the leader. It empties the work queues, which would otherwise grow for ever.
fn follow(watcher: &Arc<Watcher>) -> Tasks {
    let (mut tasks, watcher) = (Tasks::default(), watcher.clone());
    tasks.spawn("following", async move {
        loop {
            watcher.forget_work();
            tokio::time::sleep(Duration::from_secs(1)).await;
        }
    });
    tasks
}
