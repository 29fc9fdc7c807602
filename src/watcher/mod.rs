//! `plimsoll watcher`: the only writer to workloads, pods and nodes.
//!
//! ```text
//! cache -> assess <-> lookups (earlier revisions, logs)
//!          assess -> records (Diagnosis, Event), stalls (Stalled, failed Jobs)
//! cache -> protection, budgets, retirement, never_joined, rights, outcomes (Report)
//! ```
//! Each reconciler is a pure `plan` and a task that carries it out, with its own allowance of writes,
//! so that none can hold up another. Every replica keeps its caches warm; only the leader reconciles.

mod assess;
mod assessments;
mod budgets;
mod ending;
mod leadership;
mod lookups;
mod metrics;
pub mod nodes;
mod outcomes;
mod protection;
mod records;
mod rights;
mod signals;
mod state;
#[cfg(test)]
mod tests;
mod webhook_probe;
mod writer;

use std::sync::Arc;
use std::time::Duration;

use prometheus_client::registry::Registry;

use self::lookups::Lookup;
use self::metrics::WatcherMetrics;
use self::state::Watcher;
use crate::client::connection::Connection;
use crate::service::memory::{self, Stored};
use crate::service::{self, ServiceArgs, admin};
use crate::tasks::Tasks;

#[derive(clap::Args)]
pub struct WatcherArgs {
    #[command(flatten)]
    service: ServiceArgs,
}

pub async fn run(args: WatcherArgs, connection: &Connection) -> anyhow::Result<()> {
    let mut termination = std::pin::pin!(service::termination()?);
    let (client, own_namespace, _log) = args.service.start(connection).await?;
    let listener = service::listen(args.service.admin_listen)?;
    let mut registry = Registry::with_prefix("plimsoll");
    let watcher = Arc::new(Watcher::new(
        client,
        &own_namespace,
        WatcherMetrics::new(&mut registry),
    ));

    let mut tasks = Tasks::default();
    watcher.cluster().watch(&watcher.client, "", &mut tasks);
    tasks.spawn(
        "the admin server",
        admin::serve(watcher.clone(), registry, listener),
    );
    tasks.spawn(
        "reporting",
        watcher.recorder.clone().run(watcher.client.clone()),
    );
    let (resign, resignation) = tokio::sync::oneshot::channel();
    let mut campaign = tokio::spawn(leadership::campaign(watcher.clone(), resignation));
    let mut leading = watcher.leading.subscribe();
    let (mut reconcilers, mut has_led) = (follow(&watcher), false);
    loop {
        tokio::select! {
            () = &mut termination => break,
            failure = tasks.failure() => return Err(failure),
            failure = reconcilers.failure() => return Err(failure),
            ended = &mut campaign => anyhow::bail!("the campaign for the Lease has stopped: {ended:?}"),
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
    // It may just have lost the Lease, as when its namespace is deleted.
    if has_led {
        let _ =
            tokio::time::timeout(Duration::from_secs(10), signals::take_all_off(&watcher)).await;
    }
    // Giving up the Lease spares a successor the wait for it to expire.
    let _ = resign.send(());
    let last = futures::future::join(campaign, watcher.recorder.flush(&watcher.client));
    let _ = tokio::time::timeout(Duration::from_secs(3), last).await;
    Ok(())
}

fn lead(watcher: &Arc<Watcher>) -> Tasks {
    // Before any reconciler starts, or a Diagnosis could be written again without its stalls.
    let windows = signals::recall(watcher);
    watcher.assessments.lock().note_stalls(&windows);
    let mut tasks = Tasks::default();
    tasks.spawn("assessing", assess::run(watcher.clone()));
    tasks.spawn(
        "reading revisions",
        lookups::run(watcher.clone(), Lookup::Revisions),
    );
    tasks.spawn("reading logs", lookups::run(watcher.clone(), Lookup::Log));
    tasks.spawn("recording", records::run(watcher.clone()));
    tasks.spawn("stalling", signals::run(watcher.clone(), windows));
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
    tasks.spawn("asking about rights", rights::run(watcher.clone()));
    tasks
}

/// A follower has no use for the lists of changes, which would otherwise grow for ever.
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
