//! `plimsoll wait`.
//!
//! ```text
//! select, helm -> targets -> board (scopes, sight -> awaited -> failures, streams) -> lines, and an exit code
//! ```
//! While a deploy is under way (`deploy`), only what it has changed is judged. After it, everything is.

mod awaited;
mod command;
mod deploy;
mod failures;
mod helm;
mod other_kinds;
mod scopes;
mod select;
mod snapshot;
mod streams;
mod ticker;
mod wait_list;

use std::ffi::OsString;
use std::time::Instant;

use jiff::Timestamp;

use self::awaited::{Awaited, Limits, WaitState};
use self::command::Interrupts;
use self::deploy::{DeployRun, Ending};
use self::helm::{HelmRelease, Standing};
use self::select::{Selection, TargetFinder};
use self::streams::Streams;
use self::ticker::Ticker;
use self::wait_list::{TICK, WaitList};
use super::exit::Exit;
use super::output::{self, Format};
use crate::client::connection::Connection;
use crate::model::duration::Duration;

const USUAL_TIMEOUT: Duration = Duration::seconds(900);
/// How often Helm's records are read while the workloads are waited for.
const BETWEEN_READS: Duration = Duration::seconds(1);

#[derive(clap::Args)]
pub struct WaitArgs {
    #[command(flatten)]
    selection: Selection,
    /// Give up after this long [default: 15m, counted from the end of COMMAND]
    #[arg(long, value_name = "DURATION")]
    timeout: Option<Duration>,
    #[command(flatten)]
    limits: Limits,
    /// Print the logs of hooks and Jobs as they run
    #[arg(long, value_name = "BOOL", default_value_t = true, default_missing_value = "true", num_args = 0..=1, require_equals = true, action = clap::ArgAction::Set)]
    logs: bool,
    #[arg(short, long, value_enum, default_value_t)]
    output: Format,
    /// The deploy tool to run, and to interrupt if the deploy is doomed
    #[arg(last = true, value_name = "COMMAND")]
    command: Vec<OsString>,
}

pub async fn run(args: WaitArgs, connection: &Connection) -> anyhow::Result<Exit> {
    let (started, client) = (Timestamp::now(), connection.reach().await?);
    let has_command = !args.command.is_empty();
    let timeout = args.timeout.or((!has_command).then_some(USUAL_TIMEOUT));
    let deadline = timeout.map(|timeout| timeout.after(started));
    let namespace = connection.namespace(&client);
    let mut finder = TargetFinder::new(&client, &namespace, &args.selection, has_command).await?;
    let streams = args
        .logs
        .then(|| Streams::new(&client, args.output, started));
    let mut wait_list = WaitList::new(&client, args.limits, args.output, streams);
    wait_list.cover(finder.namespaces()).await?;
    let mut signals = has_command.then(Interrupts::listen).transpose()?;

    if let Some(signals) = &mut signals {
        let deploy = DeployRun::new(&mut finder, &mut wait_list, deadline);
        if let Ending::Exit(exit) = deploy.run(&args.command, signals).await? {
            return Ok(exit);
        }
        wait_list.note_change();
        if let Some(release) = &mut finder.release {
            release.note_end_of_command().await?;
        }
    }
    let deadline = deadline.unwrap_or(USUAL_TIMEOUT.after(Timestamp::now()));
    loop {
        let deploy = DeployRun::new(&mut finder, &mut wait_list, Some(deadline));
        if let Ending::Exit(exit) = deploy.observe(signals.as_mut()).await? {
            return Ok(exit);
        }
        let targets = finder.targets().await?;
        wait_list.take_final(targets, has_command).await?;
        for note in finder.notes(wait_list.is_empty())? {
            output::note(&note);
        }
        wait_list.ticker = Some(Ticker::new(args.output, started));
        let release = finder.release.as_mut().filter(|it| it.has_record());
        if let Some(exit) = follow(&mut wait_list, release, deadline, signals.as_mut()).await? {
            return Ok(exit);
        }
    }
}

/// Shows each change until the wait is over, and then why it is. `None` if Helm has begun another
/// revision, which is to be followed instead.
async fn follow(
    wait_list: &mut WaitList,
    mut release: Option<&mut HelmRelease>,
    deadline: Timestamp,
    mut signals: Option<&mut Interrupts>,
) -> anyhow::Result<Option<Exit>> {
    let (mut was_ready, mut next_read) = (None, Instant::now());
    let exit = loop {
        wait_list.look(None).await;
        let has_failed = wait_list.all().any(|awaited| awaited.has_failed());
        let mut is_done = wait_list
            .all()
            .all(|awaited| awaited.state == WaitState::Done);
        // The record is read after the look, so that what was seen is known to be of the same revision.
        if let Some(release) = &mut release
            && (has_failed || is_done || Instant::now() >= next_read)
        {
            next_read = Instant::now() + BETWEEN_READS.std();
            match release.standing(was_ready).await {
                Ok(Standing::Current) => was_ready = Some(wait_list.all().all(Awaited::is_ready)),
                Ok(Standing::Upgrading) => return Ok(None),
                Ok(Standing::Replaced) => break Exit::Fine,
                Ok(Standing::Failed(why)) => {
                    wait_list.show_problems().await;
                    output::error(&why);
                    return Ok(Some(Exit::Failed));
                }
                // It is read again, as through a lost connection.
                Err(_) => is_done = false,
            }
        }
        if has_failed {
            break Exit::Failed;
        } else if is_done {
            break Exit::Fine;
        } else if Timestamp::now() >= deadline {
            break Exit::TimedOut;
        } else if signals.as_mut().is_some_and(|signals| signals.take()) {
            break Exit::Interrupted;
        }
        wait_list.sleep(TICK).await?;
    };
    wait_list.conclude(exit).await;
    Ok(Some(exit))
}
