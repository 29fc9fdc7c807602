//! `plimsoll wait`.
//!
//! ```text
//! select, release -> targets -> board (scopes, sight -> awaited) -> lines, and an exit code
//! ```
//! While a deploy is under way (`deploy`), only what it has changed is judged. After it, everything is.

mod awaited;
mod board;
mod command;
mod deploy;
mod other_sight;
mod release;
mod scopes;
mod select;
mod sight;
mod ticker;

use std::ffi::OsString;

use jiff::Timestamp;

use self::awaited::{Limits, State};
use self::board::{Board, TICK};
use self::command::Signals;
use self::deploy::{Deploy, Ending};
use self::select::{Finder, Selection};
use self::ticker::Ticker;
use super::exit::Exit;
use super::output::{self, Format};
use crate::client::connection::Connection;
use crate::model::duration::Duration;

const USUAL_TIMEOUT: Duration = Duration::seconds(900);

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    selection: Selection,
    /// Give up after this long [default: 15m, counted from the end of COMMAND]
    #[arg(long, value_name = "DURATION")]
    timeout: Option<Duration>,
    #[command(flatten)]
    limits: Limits,
    #[arg(short, long, value_enum, default_value_t)]
    output: Format,
    /// The deploy tool to run, and to interrupt if the deploy is doomed
    #[arg(last = true, value_name = "COMMAND")]
    command: Vec<OsString>,
}

pub async fn run(args: Args, connection: &Connection) -> anyhow::Result<Exit> {
    let (started, client) = (Timestamp::now(), connection.reach().await?);
    let has_command = !args.command.is_empty();
    let timeout = args.timeout.or((!has_command).then_some(USUAL_TIMEOUT));
    let deadline = timeout.map(|timeout| timeout.after(started));
    let namespace = connection.namespace(&client);
    let mut finder = Finder::new(&client, &namespace, &args.selection, has_command).await?;
    let mut board = Board::new(&client, args.limits, args.output);
    board.cover(finder.namespaces()).await?;
    let mut signals = has_command.then(Signals::listen).transpose()?;

    let deploy = Deploy::new(&mut finder, &mut board, deadline);
    let ending = match &mut signals {
        Some(signals) => deploy.run(&args.command, signals).await?,
        None => deploy.observe().await?,
    };
    if let Ending::Exit(exit) = ending {
        return Ok(exit);
    }

    let targets = finder.targets().await?;
    board.take_final(targets, has_command).await?;
    for note in finder.notes(board.is_empty())? {
        output::note(&note);
    }
    if let Some(failure) = finder
        .release
        .as_ref()
        .and_then(|release| release.failure())
    {
        board.look(None).await;
        board.show_troubles().await;
        output::error(&failure);
        return Ok(Exit::Failed);
    }
    let deadline = deadline.unwrap_or(USUAL_TIMEOUT.after(Timestamp::now()));
    let ticker = Ticker::new(args.output, started);
    let exit = follow(&mut board, deadline, signals.as_mut(), ticker).await?;
    board.conclude(exit).await;
    Ok(exit)
}

/// Shows each change until the wait is over.
async fn follow(
    board: &mut Board,
    deadline: Timestamp,
    mut signals: Option<&mut Signals>,
    ticker: Ticker,
) -> anyhow::Result<Exit> {
    board.ticker = Some(ticker);
    loop {
        board.look(None).await;
        if board.all().any(|awaited| awaited.has_failed()) {
            return Ok(Exit::Failed);
        } else if board.all().all(|awaited| awaited.state == State::Done) {
            return Ok(Exit::Fine);
        } else if Timestamp::now() >= deadline {
            return Ok(Exit::TimedOut);
        } else if signals.as_mut().is_some_and(|signals| signals.take()) {
            return Ok(Exit::Interrupted);
        }
        board.sleep(TICK).await?;
    }
}
