//! `plimsoll wait`.

use std::collections::{BTreeMap, BTreeSet};
use std::io::{IsTerminal, Write};
use std::path::PathBuf;
use std::sync::Arc;

use anstream::println;
use anyhow::{Context, bail, ensure};
use jiff::Timestamp;
use serde_json::json;

use super::Exit;
use super::logs::{self, Evidence};
use super::manifests::Input;
use super::output::{self, BAD, DOUBTFUL, Format, GOOD, paint, safe};
use super::targets::{self, Target};
use crate::cluster::api::{Api, Query};
use crate::cluster::connection::Connection;
use crate::cluster::resource::Resource;
use crate::cluster::world::World;
use crate::diagnose::Assessment;
use crate::model::Str;
use crate::model::cause::Impact;
use crate::model::duration::Duration;
use crate::model::meta::Head;
use crate::model::workload::Kind;

#[derive(clap::Args)]
#[command(group(clap::ArgGroup::new("what").required(true).multiple(true)))]
pub struct Args {
    /// Workloads, such as deploy/api or job/migrate
    #[arg(value_name = "KIND/NAME", group = "what")]
    workloads: Vec<String>,
    /// The workloads in a file, a folder, or - for standard input; may be repeated
    #[arg(short = 'f', long = "filename", value_name = "FILE", group = "what")]
    files: Vec<PathBuf>,
    /// The workloads that have these labels
    #[arg(short = 'l', long, group = "what")]
    selector: Option<String>,
    /// With -l, look in every namespace
    #[arg(short = 'A', long, requires = "selector")]
    all_namespaces: bool,
    /// Give up after this long
    #[arg(long, value_name = "DURATION", default_value = "15m")]
    timeout: Duration,
    /// How long a blocking cause that is not conclusive may last
    #[arg(long, value_name = "DURATION", default_value = "2m")]
    grace: Duration,
    /// How long a rollout must stay ready
    #[arg(long, value_name = "DURATION", default_value = "5s")]
    settle: Duration,
    #[arg(short, long, value_enum, default_value_t)]
    output: Format,
}

#[derive(Clone, Copy, Debug, PartialEq, serde::Serialize)]
enum State {
    Progressing,
    Settling,
    Done,
    Failed,
    Deleted,
    TimedOut,
}

struct Awaited {
    target: Target,
    world: Arc<World>,
    assessment: Assessment,
    state: State,
    done_since: Option<Timestamp>,
    /// With the generation that was blocked.
    blocked_since: Option<(i64, Timestamp)>,
    /// The last line that was shown for it.
    shown: String,
}

pub async fn run(args: Args, connection: &Connection) -> anyhow::Result<Exit> {
    let (started, api) = (Timestamp::now(), connection.reach().await?);
    let (home, mut worlds, mut all) = (
        super::home_or_usual(&api).await,
        BTreeMap::<Str, Arc<World>>::new(),
        Vec::new(),
    );
    for target in select(&args, &api, &connection.namespace(&api)).await? {
        let scope = if args.all_namespaces {
            Str::default()
        } else {
            target.namespace.clone()
        };
        let world = match worlds.get(&scope) {
            Some(world) => world.clone(),
            None => targets::watch(&api, &home, &scope).await?,
        };
        worlds.insert(scope, world.clone());
        ensure!(
            target.unit(&world).is_some(),
            targets::absence(&world, &target)
        );
        all.push(Awaited {
            target,
            world,
            assessment: Assessment::default(),
            state: State::Progressing,
            done_since: None,
            blocked_since: None,
            shown: String::new(),
        });
    }

    let (mut was_connected, mut ticker) = (true, Ticker::new(args.output));
    let exit = loop {
        let now = Timestamp::now();
        let is_connected = worlds
            .values()
            .flat_map(|world| &world.feeds)
            .all(|feed| feed.is_connected());
        if std::mem::replace(&mut was_connected, is_connected) != is_connected {
            ticker.clear();
            output::note(if is_connected {
                "connected again"
            } else {
                "the connection to the cluster is lost; still waiting"
            });
        }
        for awaited in &mut all {
            if is_connected {
                awaited.advance(&args, now);
            } else {
                (awaited.done_since, awaited.blocked_since) = (None, None);
            }
            let line = awaited.line();
            if line != awaited.shown && !awaited.has_failed() {
                ticker.clear();
                awaited.show(args.output, None);
                awaited.shown = line;
            }
        }
        worlds.values().for_each(|world| drop(world.take_changed()));
        let done = all
            .iter()
            .filter(|awaited| awaited.state == State::Done)
            .count();
        match () {
            () if all.iter().any(Awaited::has_failed) => break Exit::Failed,
            () if done == all.len() => break Exit::Fine,
            () if args.timeout.has_passed(started, now) => break Exit::TimedOut,
            () => ticker.show(&format!(
                "{done} of {} done, {}s",
                all.len(),
                Duration::between(started, now).as_secs()
            )),
        }
        tokio::time::sleep(std::time::Duration::from_millis(100)).await;
    };

    ticker.clear();
    for awaited in all.iter_mut().filter(|awaited| {
        awaited.has_failed() || (exit == Exit::TimedOut && awaited.state != State::Done)
    }) {
        if exit == Exit::TimedOut {
            awaited.state = State::TimedOut;
        }
        let evidence = match &awaited.assessment.trouble {
            Some(trouble) => logs::gather(&api, &awaited.target.namespace, trouble).await,
            None => Evidence::default(),
        };
        awaited.show(args.output, Some(&evidence));
    }
    Ok(exit)
}

async fn select(args: &Args, api: &Api, namespace: &str) -> anyhow::Result<BTreeSet<Target>> {
    let mut targets = BTreeSet::new();
    for (word, name) in targets::split(&args.workloads)? {
        let kind = Kind::typed(word).with_context(|| {
            format!(
                "cannot wait for a \"{word}\"; the kinds are deploy, sts, ds, job, rs, rc and pod"
            )
        })?;
        ensure!(
            kind != Kind::CronJob,
            "a CronJob never ends; wait for one of its Jobs"
        );
        targets.insert(Target {
            namespace: namespace.into(),
            kind,
            name: name.into(),
        });
    }
    let Input { manifests, errors } = Input::read(&args.files);
    errors.into_iter().next().map_or(Ok(()), Err)?;
    for manifest in &manifests {
        if let Some(kind) = manifest.built_in().filter(|kind| *kind != Kind::CronJob) {
            ensure!(
                !manifest.name().is_empty(),
                manifest.error("metadata", &"it has no name to wait for; use -l")
            );
            targets.insert(Target {
                namespace: manifest.namespace(namespace).into(),
                kind,
                name: manifest.name().into(),
            });
        }
    }
    if let Some(selector) = &args.selector {
        for kind in Kind::built_in().filter(|kind| *kind != Kind::CronJob) {
            let query = Query::all(
                Resource::of(kind),
                if args.all_namespaces { "" } else { namespace },
            )
            .labels(selector)
            .metadata();
            let found = match api.list::<Head>(&query).await {
                Err(error) if error.is_forbidden() => {
                    output::note(&format!(
                        "no right to list {}, so they are left out",
                        kind.resource()
                    ));
                    continue;
                }
                other => other?,
            };
            // What a controller made is waited for through it, and a CronJob's runs are no part of a deploy.
            let is_made = |head: &Head| {
                head.metadata
                    .owner()
                    .is_some_and(|owner| Kind::named(owner.group(), &owner.kind).is_some())
            };
            targets.extend(found.into_iter().filter(|head| !is_made(head)).map(
                |Head { metadata }| Target {
                    namespace: metadata.namespace,
                    kind,
                    name: metadata.name,
                },
            ));
        }
        ensure!(!targets.is_empty(), "no workload has the labels {selector}");
    }
    if targets.is_empty() && manifests.is_empty() {
        bail!("the input holds no Kubernetes object");
    }
    if targets.is_empty() {
        output::note("the input holds no workload to wait for");
    }
    Ok(targets)
}

impl Awaited {
    fn has_failed(&self) -> bool {
        matches!(self.state, State::Failed | State::Deleted)
    }

    fn advance(&mut self, args: &Args, now: Timestamp) {
        let Some(unit) = self.target.unit(&self.world) else {
            // A finished Job may be cleaned up while others are still awaited.
            if self.state != State::Done {
                self.state = State::Deleted;
            }
            return;
        };
        self.assessment = self.world.assess(&unit, &self.world.absent_nodes());
        let has_ended = unit.kind() == Kind::Job || unit.pods.iter().all(|pod| pod.is_finished());
        let blocking = self
            .assessment
            .trouble
            .as_ref()
            .filter(|trouble| trouble.impact <= Impact::Degraded && !self.assessment.done);
        // A Job that is only slowed, as by a quota, is still getting there.
        let blocking = blocking
            .filter(|trouble| trouble.impact == Impact::Blocked || unit.kind() != Kind::Job);
        self.done_since = self.assessment.done.then(|| self.done_since.unwrap_or(now));
        self.blocked_since = blocking.map(|trouble| {
            self.blocked_since
                .filter(|(of, _)| *of == trouble.generation)
                .unwrap_or((trouble.generation, now))
        });
        let policy = &self.world.views.policy().diagnose;
        self.state = match (self.done_since, blocking.zip(self.blocked_since)) {
            (Some(since), _) if has_ended || args.settle.has_passed(since, now) => State::Done,
            (Some(_), _) => State::Settling,
            (_, Some((trouble, (_, since))))
                if trouble.is_final
                    || trouble.ends_the_wait(since, policy, now)
                    || args.grace.has_passed(since, now) =>
            {
                State::Failed
            }
            _ => State::Progressing,
        };
    }

    fn line(&self) -> String {
        let what = match (self.state, &self.assessment.trouble) {
            (State::Done, _) => paint(
                GOOD,
                if self.target.kind == Kind::Job {
                    "complete"
                } else {
                    "ready"
                },
            ),
            (State::Settling, _) => format!("{}, settling", self.assessment.progress()),
            (State::Deleted, _) => paint(BAD, "deleted while it was awaited"),
            (State::Failed, Some(trouble)) => paint(BAD, format!("failed: {}", trouble.cause)),
            (State::TimedOut, _) => {
                format!(
                    "{} with {}",
                    paint(BAD, "timed out"),
                    self.assessment.progress()
                )
            }
            (_, Some(trouble)) => format!(
                "{}, {}: {}",
                self.assessment.progress(),
                paint(DOUBTFUL, format!("{} ({})", trouble.impact, trouble.cause)),
                safe(&trouble.message)
            ),
            (_, None) => self.assessment.progress(),
        };
        format!("{}: {what}", safe(&self.target.to_string()))
    }

    fn show(&self, format: Format, evidence: Option<&Evidence>) {
        let trouble = self
            .assessment
            .trouble
            .as_ref()
            .filter(|_| !matches!(self.state, State::Done | State::Deleted));
        if format == Format::Text {
            println!("{}", self.line());
            return evidence
                .zip(trouble)
                .into_iter()
                .for_each(|(evidence, trouble)| evidence.print(trouble));
        }
        output::json(json!({
            "time": format!("{:.3}", Timestamp::now()),
            "namespace": self.target.namespace,
            "kind": self.target.kind.name(),
            "name": self.target.name,
            "state": self.state,
            "working": self.assessment.working,
            "desired": self.assessment.desired,
            "impact": trouble.map(|trouble| trouble.impact),
            "cause": trouble.map(|trouble| trouble.cause),
            "message": trouble.map(|trouble| &trouble.message),
            "fix": trouble.map(|trouble| &trouble.fix),
            "hint": evidence.and_then(|evidence| evidence.hint.as_ref()),
            "log": evidence.map(|evidence| &evidence.lines),
        }));
    }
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
