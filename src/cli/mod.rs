//! The command line. Each subcommand has a module with its arguments and a `run` function that returns an `Exit`.
//! `webhook` and `watcher` start the two servers; the others act with the user's rights, like kubectl.

mod check;
mod cleanup;
mod exit;
mod installation;
mod left_out;
mod logs;
mod object_names;
mod other_kind;
mod output;
mod policy;
mod policy_file;
mod report;
mod running;
mod status;
mod targets;
mod wait;
mod why;
mod wiring;

use std::process::ExitCode;

use clap::{CommandFactory, FromArgMatches};

use self::exit::Exit;
use crate::client::connection::Connection;
use crate::{watcher, webhook};

/// More threads would only cost memory on a large node.
const MOST_THREADS: usize = 4;

/// Finds Kubernetes workloads that can never run, and explains those that fail
#[derive(clap::Parser)]
#[command(
    version,
    after_help = "Exit codes: 0 success; 1 denied or failed; 2 bad usage, bad input or no cluster; 3 timed out."
)]
struct Cli {
    #[command(subcommand)]
    command: Command,
    #[command(flatten)]
    connection: Connection,
}

#[derive(clap::Subcommand)]
enum Command {
    /// Check manifests, or the workloads in the cluster, as the webhook would
    #[command(after_help = "Examples:
  plimsoll check -f deploy/
  helm template my-app ./chart | plimsoll check -n prod -f -
  plimsoll check -k overlays/prod -o sarif > plimsoll.sarif
  plimsoll check -f app.yaml --cluster snapshot.yaml -o github
  plimsoll check -A")]
    Check(check::CheckArgs),
    /// Wait for rollouts and Jobs, and fail as soon as one cannot succeed
    #[command(after_help = "Examples:
  plimsoll wait deploy/api job/migrate
  plimsoll wait -f deploy/ -- kubectl apply -f deploy/
  plimsoll wait --release shop -- helm upgrade --install shop ./chart --atomic
  plimsoll wait -l app.kubernetes.io/instance=shop --timeout 10m -o json")]
    Wait(wait::WaitArgs),
    /// Explain what is wrong with a workload, or list the workloads that have a problem
    #[command(after_help = "Examples:
  plimsoll why deploy/api job/migrate
  plimsoll why -A")]
    Why(why::WhyArgs),
    /// Show what Plimsoll denied, warned about or ended, and what it would have
    #[command(after_help = "Examples:
  plimsoll report -A
  plimsoll report -n shop --since 24h -o json")]
    Report(report::ReportArgs),
    /// Print each value of the policy and where it comes from (with -n, for one namespace)
    #[command(after_help = "Examples:
  plimsoll policy
  plimsoll policy -n shop")]
    Policy(policy::PolicyArgs),
    /// Test each part of the installation, and say which is broken
    #[command(after_help = "Examples:
  plimsoll status
  plimsoll status --wait")]
    Status(status::StatusArgs),
    /// Undo Plimsoll's changes to pods, workloads and nodes
    #[command(after_help = "Examples:
  plimsoll cleanup
  plimsoll cleanup --purge -n plimsoll")]
    Cleanup(cleanup::CleanupArgs),
    /// Print the completion script for a shell
    #[command(after_help = "Example:
  source <(plimsoll completion bash)")]
    Completion { shell: clap_complete::Shell },
    /// Run the admission webhook (the chart does this)
    Webhook(webhook::WebhookArgs),
    /// Run the watcher (the chart does this)
    Watcher(watcher::WatcherArgs),
}

pub fn main() -> ExitCode {
    let is_plugin = std::env::args_os()
        .next()
        .is_some_and(|name| name.to_string_lossy().contains("kubectl-plimsoll"));
    let command = Cli::command().bin_name(if is_plugin {
        "kubectl plimsoll"
    } else {
        "plimsoll"
    });
    let cli = Cli::from_arg_matches(&command.get_matches()).unwrap_or_else(|error| error.exit());
    let _ = rustls::crypto::CryptoProvider::clone(&plimsoll_certs::provider()).install_default();
    let threads = std::thread::available_parallelism()
        .map_or(1, usize::from)
        .min(MOST_THREADS);
    let runtime = tokio::runtime::Builder::new_multi_thread()
        .worker_threads(threads)
        .enable_all()
        .build();
    let exit = runtime.map_err(anyhow::Error::from).and_then(|runtime| {
        let exit = runtime.block_on(run(cli));
        runtime.shutdown_background();
        exit
    });
    let exit = exit.unwrap_or_else(|error| {
        output::error(&output::describe(&error));
        Exit::BadInput
    });
    ExitCode::from(exit.code())
}

async fn run(cli: Cli) -> anyhow::Result<Exit> {
    let connection = cli.connection;
    match cli.command {
        Command::Check(args) => check::run(args, &connection).await,
        Command::Wait(args) => wait::run(args, &connection).await,
        Command::Why(args) => why::run(args, &connection).await,
        Command::Report(args) => report::run(args, &connection).await,
        Command::Policy(args) => policy::run(args, &connection).await,
        Command::Status(args) => status::run(args, &connection).await,
        Command::Cleanup(args) => cleanup::run(args, &connection).await,
        Command::Webhook(args) => webhook::run(args, &connection)
            .await
            .map(|()| Exit::Success),
        Command::Watcher(args) => watcher::run(args, &connection)
            .await
            .map(|()| Exit::Success),
        Command::Completion { shell } => {
            let mut script = Vec::new();
            clap_complete::generate(shell, &mut Cli::command(), "plimsoll", &mut script);
            anstream::print!("{}", String::from_utf8_lossy(&script));
            Ok(Exit::Success)
        }
    }
}
