//! `plimsoll wait`.

mod awaited;
mod select;

use std::collections::BTreeMap;
use std::io::{IsTerminal, Write};

use anyhow::ensure;
use jiff::Timestamp;
use kube::Client;

use self::awaited::{Awaited, Limits, State};
use self::select::Selection;
use super::exit::Exit;
use super::logs::{self, Evidence};
use super::output::{self, Format};
use super::targets;
use crate::client::connection::Connection;
use crate::model::Str;
use crate::model::duration::Duration;
use crate::state::WorkloadCache;
use crate::tasks::Tasks;

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    selection: Selection,
    /// Give up after this long
    #[arg(long, value_name = "DURATION", default_value = "15m")]
    timeout: Duration,
    #[command(flatten)]
    limits: Limits,
    #[arg(short, long, value_enum, default_value_t)]
    output: Format,
}

/// The workloads of each watched namespace, or under `""` those of all.
type Scopes = BTreeMap<Str, (WorkloadCache, Vec<Awaited>)>;

pub async fn run(args: Args, connection: &Connection) -> anyhow::Result<Exit> {
    let (started, client) = (Timestamp::now(), connection.reach().await?);
    let (mut scopes, mut tasks) = (Scopes::new(), Tasks::default());
    for target in args
        .selection
        .targets(&client, &connection.namespace(&client))
        .await?
    {
        let scope = if args.selection.all_namespaces {
            Str::default()
        } else {
            target.namespace.clone()
        };
        let (cache, awaited) = match scopes.entry(scope.clone()) {
            std::collections::btree_map::Entry::Occupied(known) => known.into_mut(),
            vacant => vacant.or_insert((
                targets::watch(&client, &scope, &mut tasks).await?,
                Vec::new(),
            )),
        };
        ensure!(target.group(cache).is_some(), target.absence(cache));
        awaited.push(Awaited::new(target));
    }
    let exit = follow(&client, &mut scopes, &args, started, &mut tasks).await?;
    for awaited in scopes.values_mut().flat_map(|(_, awaited)| awaited) {
        if exit == Exit::TimedOut && awaited.state != State::Done {
            awaited.state = State::TimedOut;
        } else if !awaited.has_failed() {
            continue;
        }
        let evidence = match &awaited.assessment.trouble {
            Some(trouble) => logs::gather(&client, &awaited.target.namespace, trouble).await,
            None => Evidence::default(),
        };
        awaited.show(args.output, Some(&evidence));
    }
    Ok(exit)
}

/// Shows each change until the wait is over.
async fn follow(
    client: &Client,
    scopes: &mut Scopes,
    args: &Args,
    started: Timestamp,
    tasks: &mut Tasks,
) -> anyhow::Result<Exit> {
    let (mut was_connected, mut ticker) = (true, Ticker::new(args.output));
    loop {
        let is_connected = scopes.values().all(|(cache, _)| is_connected(cache));
        if std::mem::replace(&mut was_connected, is_connected) != is_connected {
            ticker.clear();
            output::note(if is_connected {
                "connected again"
            } else {
                "the connection to the cluster is lost; still waiting"
            });
        }
        let now = Timestamp::now();
        for (cache, all) in scopes.values_mut() {
            cache.take_changed();
            let policy = cache.cluster.policy_for_commands();
            let nodes = cache.node_news(&policy);
            for awaited in all {
                if is_connected {
                    awaited.read_log(client, now).await;
                    let seen = awaited.target.group(cache).map(|group| {
                        let assessment = cache.assess(&group, &nodes, &policy);
                        (group, assessment)
                    });
                    let labels = cache.cluster.namespace_labels(&awaited.target.namespace);
                    awaited.advance(seen, &args.limits, &policy.diagnose_in(&labels), now);
                } else {
                    awaited.lose_sight();
                }
                let line = awaited.line();
                if line != awaited.shown && !awaited.has_failed() {
                    ticker.clear();
                    awaited.show(args.output, None);
                    awaited.shown = line;
                }
            }
        }
        let all = || scopes.values().flat_map(|(_, awaited)| awaited);
        let (done, total) = (
            all().filter(|awaited| awaited.state == State::Done).count(),
            all().count(),
        );
        if all().any(Awaited::has_failed) {
            return Ok(Exit::Failed);
        } else if done == total {
            return Ok(Exit::Fine);
        } else if args.timeout.has_passed(started, now) {
            return Ok(Exit::TimedOut);
        }
        ticker.show(&format!(
            "{done} of {total} done, {}s",
            Duration::between(started, now).as_secs()
        ));
        tasks.sleep(std::time::Duration::from_millis(100)).await?;
    }
}

/// Whether the cache is following the workloads right now, as far as the user's rights allow.
fn is_connected(cache: &WorkloadCache) -> bool {
    WorkloadCache::NEEDS
        .into_iter()
        .filter(|kind| !kind.resource.optional)
        .all(|kind| {
            let health = cache.stores().health_of(kind);
            health.is_forbidden()
                || (health.problem.is_none() && health.is_current(std::time::Instant::now()))
        })
}

/// On a terminal, a last line that is rewritten in place.
struct Ticker(bool);

impl Ticker {
    fn new(format: Format) -> Self {
        Self(format == Format::Text && std::io::stdout().is_terminal())
    }

    fn show(&mut self, text: &str) {
        if self.0 {
            let mut out = std::io::stdout();
            let _ = write!(out, "\r{text:<40}\r").and_then(|()| out.flush());
        }
    }

    fn clear(&mut self) {
        self.show("");
    }
}

impl Drop for Ticker {
    fn drop(&mut self) {
        self.clear();
    }
}
