//! `plimsoll wait`: waits for workloads to roll out, and fails as soon as one cannot succeed.
//!
//! `select` turns the arguments into targets, and asks `helm` for those of a release. The `wait_list` holds one `entry`
//! for each target. Ten times a second it takes a `snapshot` of each from the `caches` (or, for `other_kinds`, from the
//! API server), updates the entry, and prints what changed. `failures` keeps the logs of failed pods, and `log_streams`
//! prints those of Jobs and hooks.
//!
//! A wait has two phases. While a deploy tool is running (`deploy`, `command`), only the workloads that it has changed
//! are judged. After that, `follow` judges all of them.

mod caches;
mod command;
mod deploy;
mod entry;
mod failures;
mod helm;
mod log_streams;
mod other_kinds;
mod select;
mod services;
mod snapshot;
mod status_line;
mod wait_list;

use std::ffi::OsString;
use std::time::Instant;

use jiff::Timestamp;

use self::command::Interrupts;
use self::deploy::DeployRun;
use self::entry::{Limits, WaitEntry, WaitState};
use self::helm::{HelmRelease, RevisionState};
use self::log_streams::LogStreams;
use self::select::{Selection, TargetFinder};
use self::status_line::StatusLine;
use self::wait_list::{TICK, WaitList};
use super::exit::Exit;
use super::output::{self, Format};
use crate::client::connection::Connection;
use crate::model::clock::Clock;
use crate::model::duration::Duration;

const DEFAULT_TIMEOUT: Duration = Duration::seconds(900);
/// How often Helm's release records are read.
const BETWEEN_READS: Duration = Duration::seconds(1);

#[derive(clap::Args)]
pub struct WaitArgs {
    #[command(flatten)]
    selection: Selection,
    /// Give up after this long [default: 15m, counted from when COMMAND exits]
    #[arg(long, value_name = "DURATION")]
    timeout: Option<Duration>,
    #[command(flatten)]
    limits: Limits,
    /// Print the logs of hooks and Jobs as they run
    #[arg(long, value_name = "BOOL", default_value_t = true, default_missing_value = "true", num_args = 0..=1, require_equals = true, action = clap::ArgAction::Set)]
    logs: bool,
    #[arg(short, long, value_enum, default_value_t)]
    output: Format,
    /// The deploy command to run. It is interrupted if the deploy cannot succeed
    #[arg(last = true, value_name = "COMMAND")]
    command: Vec<OsString>,
}

pub async fn run(args: WaitArgs, connection: &Connection) -> anyhow::Result<Exit> {
    let clock = Clock::default();
    let (started, client) = (clock.now(), connection.reach().await?);
    let has_command = !args.command.is_empty();
    let timeout = args.timeout.or((!has_command).then_some(DEFAULT_TIMEOUT));
    let deadline = timeout.map(|timeout| timeout.after(started));
    let namespace = connection.namespace(&client);
    let mut finder = TargetFinder::new(&client, &namespace, &args.selection, has_command).await?;
    let streams = args
        .logs
        .then(|| LogStreams::new(&client, args.output, started));
    let mut wait_list = WaitList::new(&client, args.limits, args.output, streams, clock.clone());
    wait_list.cover(finder.namespaces()).await?;
    let mut interrupts = has_command.then(Interrupts::listen).transpose()?;

    if let Some(interrupts) = &mut interrupts {
        let deploy = DeployRun::new(&mut finder, &mut wait_list, deadline);
        if let Some(exit) = deploy.run(&args.command, interrupts).await? {
            return Ok(exit);
        }
        wait_list.note_change();
        if let Some(release) = &mut finder.release {
            release.note_end_of_command().await?;
        }
    }
    let deadline = deadline.unwrap_or(DEFAULT_TIMEOUT.after(clock.now()));
    loop {
        let deploy = DeployRun::new(&mut finder, &mut wait_list, Some(deadline));
        if let Some(exit) = deploy.observe(interrupts.as_mut()).await? {
            return Ok(exit);
        }
        let targets = finder.targets().await?;
        wait_list.set_final_targets(targets, has_command).await?;
        for note in finder.notes(wait_list.is_empty())? {
            output::note(&note);
        }
        wait_list.status_line = Some(StatusLine::new(args.output, started));
        let release = finder.release.as_mut().filter(|it| it.has_record());
        if let Some(exit) = follow(&mut wait_list, release, deadline, interrupts.as_mut()).await? {
            if exit == Exit::Success {
                services::note_unserved(&finder, &wait_list).await;
            }
            return Ok(exit);
        }
    }
}

/// Prints each change until the wait is over, and then the reason. Returns `None` if Helm has begun another revision,
/// which must be followed instead.
async fn follow(
    wait_list: &mut WaitList,
    mut release: Option<&mut HelmRelease>,
    deadline: Timestamp,
    mut interrupts: Option<&mut Interrupts>,
) -> anyhow::Result<Option<Exit>> {
    let (mut was_ready, mut next_read) = (None, Instant::now());
    let exit = loop {
        let now = wait_list.clock.now();
        wait_list.poll(None, now).await;
        let has_failed = wait_list.all().any(WaitEntry::has_failed);
        let mut is_done = wait_list.all().all(|entry| entry.state == WaitState::Done);
        // The record is read after the poll, which proves that the poll saw the same Helm revision.
        if let Some(release) = &mut release
            && (has_failed || is_done || Instant::now() >= next_read)
        {
            next_read = Instant::now() + BETWEEN_READS.std();
            match release.revision_state(was_ready).await {
                Ok(RevisionState::Current) => {
                    was_ready = Some(wait_list.all().all(WaitEntry::is_ready))
                }
                Ok(RevisionState::Upgrading) => return Ok(None),
                Ok(RevisionState::Replaced) => break Exit::Success,
                Ok(RevisionState::Failed(why)) => {
                    wait_list.show_problems().await;
                    output::error(&why);
                    return Ok(Some(Exit::Failed));
                }
                // Keep waiting until the record can be read again.
                Err(_) => is_done = false,
            }
        }
        if has_failed {
            break Exit::Failed;
        } else if is_done {
            break Exit::Success;
        } else if now >= deadline {
            break Exit::TimedOut;
        } else if interrupts.as_deref_mut().is_some_and(Interrupts::take) {
            break Exit::Interrupted;
        }
        wait_list.sleep(TICK).await?;
    };
    wait_list.conclude(exit).await;
    Ok(Some(exit))
}
