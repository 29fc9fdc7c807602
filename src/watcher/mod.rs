//! `plimsoll watcher`: the only writer to workloads, pods and nodes.
//!
//! ```text
//! world -> survey -> board -> records (Diagnosis, Event), stalls (Stalled, failed Jobs)
//! world -> protection, budgets, retirement, never_joined, rights
//! ```
//! Each reconciler is a task with its own allowance of writes, so that none can hold up another.
//! Every replica keeps its caches warm; only the leader runs the reconcilers.

mod budgets;
mod metrics;
mod never_joined;
mod protection;
mod records;
mod retirement;
mod rights;
mod stalls;
mod survey;
mod writer;

use std::collections::HashSet;
use std::sync::Arc;
use std::time::{Duration, Instant};

use futures::FutureExt;
use kube_lease_manager::LeaseManagerBuilder;
use parking_lot::Mutex;
use prometheus_client::registry::Registry;
use tokio::task::JoinSet;
use tokio::time::sleep;

use self::metrics::Metrics;
use self::survey::Board;
use crate::cluster::api::{Api, Query};
use crate::cluster::connection::Connection;
use crate::cluster::feed::{self, Feed};
use crate::cluster::table::{Key, Table};
use crate::cluster::views::Views;
use crate::cluster::world::World;
use crate::cluster::{resource, rows};
use crate::diagnose::record::Diagnosis;
use crate::model::names;
use crate::model::namespace_rules::Budget;
use crate::service::admin::{self, Admin};
use crate::service::{self, ServiceArgs};

const LEASE_SECONDS: u64 = 15;
const RENEW_BEFORE_SECONDS: u64 = 10;

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    service: ServiceArgs,
}

struct Watcher {
    api: Api,
    home: String,
    world: Arc<World>,
    diagnoses: Arc<Table<Diagnosis>>,
    budgets: Arc<Table<Budget>>,
    feeds: Vec<Feed>,
    board: Mutex<Board>,
    /// The pods that have changed; `None` while nothing is listening.
    changed_pods: Arc<Mutex<Option<HashSet<Key>>>>,
    metrics: Metrics,
}

impl Watcher {
    fn all_feeds(&self) -> impl Iterator<Item = &Feed> {
        self.world.all_feeds().chain(&self.feeds)
    }

    fn is_settled(&self) -> bool {
        self.world.is_settled() && self.feeds.iter().all(Feed::is_settled)
    }

    /// Waits for a reconciler's next turn: `least`, or longer if its last pass over the caches was
    /// costly, and for as long as the view of pods is out of date.
    async fn rest(&self, least: Duration, cost: Duration) {
        sleep(least.max(cost * 30).min(Duration::from_secs(10).max(least))).await;
        while !self.world.pods.health.is_filled()
            || self.world.pods.health.age() > feed::STALE_AFTER
        {
            sleep(Duration::from_secs(1)).await;
        }
    }

    /// Whether the policy in force is the admin's. While it is not, nothing that it allowed is undone.
    fn knows_policy(&self) -> bool {
        !self.world.views.settings.current.is_guessing()
    }
}

fn timed<T>(work: impl FnOnce() -> T) -> (T, Duration) {
    let started = Instant::now();
    (work(), started.elapsed())
}

pub async fn run(args: Args, connection: &Connection) -> anyhow::Result<()> {
    let termination = service::termination()?;
    let (api, home) = args.service.start(connection).await?;
    let listener = service::listen(args.service.admin_listen)?;

    let changed_pods: Arc<Mutex<Option<HashSet<Key>>>> = Arc::default();
    let inbox = changed_pods.clone();
    let world = World::new(Views::new(&home, ""), "", move |pod| {
        inbox
            .lock()
            .iter_mut()
            .for_each(|changed| changed.extend([(pod.namespace.clone(), pod.name.clone())]));
    });
    let (diagnoses, budgets) = (
        Table::new(rows::whole(), Box::new(|_, _| {})),
        Table::new(rows::whole(), Box::new(|_, _| {})),
    );
    let feeds = vec![
        Feed {
            query: Query::all(resource::DIAGNOSES, ""),
            sink: diagnoses.clone(),
        },
        Feed {
            query: Query::all(resource::BUDGETS, ""),
            sink: budgets.clone(),
        },
    ];
    world.start(&api);
    feeds.iter().for_each(|feed| feed.spawn(&api));

    let mut registry = Registry::with_prefix("plimsoll");
    let metrics = Metrics::new(&mut registry);
    let watcher = Arc::new(Watcher {
        api,
        home,
        world,
        diagnoses,
        budgets,
        feeds,
        board: Mutex::default(),
        changed_pods,
        metrics,
    });
    let (ready, scraped) = (watcher.clone(), watcher.clone());
    let readiness = Box::new(move || {
        std::future::ready(if ready.is_settled() {
            Ok(())
        } else {
            admin::unfilled(ready.all_feeds())
        })
        .boxed()
    });
    let refresh = Box::new(move || {
        scraped.metrics.refresh(&scraped);
        feed::age(scraped.all_feeds())
    });
    Admin {
        registry,
        views: watcher.world.views.clone(),
        readiness,
        refresh,
    }
    .serve(listener);

    let mut termination = std::pin::pin!(termination);
    let lease = tokio::select! {
        lease = stand_for_election(&watcher) => lease,
        () = &mut termination => return Ok(()),
    };
    let (mut leading, campaign) = lease.watch().await;
    let mut reconcilers = JoinSet::new();
    loop {
        tokio::select! {
            () = &mut termination => break,
            // A reconciler never returns, so this is a panic; a restart is the safe answer.
            Some(ended) = reconcilers.join_next() => anyhow::bail!("a reconciler stopped: {ended:?}"),
            changed = leading.changed() => {
                changed?;
                let is_leader = *leading.borrow_and_update();
                tracing::info!(is_leader, "leadership changed");
                watcher.metrics.leader.set(is_leader.into());
                reconcilers.shutdown().await;
                (*watcher.board.lock(), *watcher.changed_pods.lock()) = Default::default();
                if is_leader {
                    lead(&watcher, &mut reconcilers);
                }
            }
        }
    }
    reconcilers.shutdown().await;
    // Dropping the receiver gives up the lease, so that a successor need not wait for it to expire.
    drop(leading);
    let _ = tokio::time::timeout(Duration::from_secs(3), campaign).await;
    Ok(())
}

async fn stand_for_election(watcher: &Arc<Watcher>) -> kube_lease_manager::LeaseManager {
    let follower = watcher.clone();
    tokio::spawn(async move {
        // A follower has no use for the list of changes, which would otherwise grow for ever.
        loop {
            sleep(Duration::from_secs(1)).await;
            if follower.metrics.leader.get() == 0 {
                follower.world.take_changed();
            }
        }
    });
    while !watcher.is_settled() {
        sleep(Duration::from_millis(20)).await;
    }
    let identity = format!(
        "{}_{:x}",
        std::env::var("HOSTNAME").unwrap_or_default(),
        jiff::Timestamp::now().as_nanosecond()
    );
    loop {
        let builder = LeaseManagerBuilder::new(watcher.api.client.clone(), names::WATCHER)
            .with_namespace(&watcher.home)
            .with_identity(&identity);
        match builder
            .with_duration(LEASE_SECONDS)
            .with_grace(RENEW_BEFORE_SECONDS)
            .build()
            .await
        {
            Ok(lease) => return lease,
            Err(error) => tracing::warn!(%error, "cannot use the Lease; trying again"),
        }
        sleep(Duration::from_secs(1)).await;
    }
}

fn lead(watcher: &Arc<Watcher>, reconcilers: &mut JoinSet<()>) {
    reconcilers.spawn(survey::run(watcher.clone()));
    reconcilers.spawn(records::run(watcher.clone()));
    reconcilers.spawn(stalls::run(watcher.clone()));
    reconcilers.spawn(protection::run(watcher.clone()));
    reconcilers.spawn(budgets::run(watcher.clone()));
    reconcilers.spawn(retirement::run(watcher.clone()));
    reconcilers.spawn(never_joined::run(watcher.clone()));
    reconcilers.spawn(rights::run(watcher.clone()));
}
