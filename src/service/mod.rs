//! What the webhook and the watcher share as servers: flags, logs, signals, probes and metrics.

pub mod admin;
pub mod memory;
#[cfg(test)]
mod tests;

use std::net::SocketAddr;

use kube::Client;
use tracing::Level;
use tracing_appender::non_blocking::{NonBlockingBuilder, WorkerGuard};
use tracing_subscriber::filter::Targets;
use tracing_subscriber::layer::SubscriberExt;
use tracing_subscriber::util::SubscriberInitExt;

use crate::client::connection::Connection;

/// A reader of the log that falls this many lines behind loses some, and never delays a review.
const MOST_PENDING_LINES: usize = 4096;

#[derive(clap::Args)]
pub struct ServiceArgs {
    /// Address for /livez, /readyz and /metrics, over HTTP
    #[arg(long, value_name = "ADDRESS", default_value = ":8080", value_parser = address)]
    pub admin_listen: SocketAddr,
    /// error, warn, info or debug
    #[arg(long, value_name = "LEVEL", default_value = "info")]
    log_level: Level,
}

/// `HOST:PORT`, or `:PORT` or `PORT` for every address of both families.
pub fn address(text: &str) -> Result<SocketAddr, String> {
    let every = text
        .trim_start_matches(':')
        .parse()
        .map(|port| (std::net::Ipv6Addr::UNSPECIFIED, port).into());
    every
        .or_else(|_| text.parse())
        .map_err(|_| "expected :PORT or IP:PORT".into())
}

/// One IPv6 socket takes both families, but a node may have IPv6 switched off; then it is IPv4 alone.
pub fn listen(address: SocketAddr) -> anyhow::Result<tokio::net::TcpListener> {
    let bind = |address: SocketAddr| {
        let socket = if address.is_ipv6() {
            tokio::net::TcpSocket::new_v6()
        } else {
            tokio::net::TcpSocket::new_v4()
        }?;
        socket.set_reuseaddr(true)?;
        socket.bind(address)?;
        socket.listen(4096)
    };
    let bound = bind(address).or_else(|error| {
        if address.ip().is_unspecified() {
            bind((std::net::Ipv4Addr::UNSPECIFIED, address.port()).into())
        } else {
            Err(error)
        }
    });
    bound.map_err(|error| anyhow::anyhow!("cannot listen on {address}: {error}"))
}

impl ServiceArgs {
    /// Starts JSON logging, which lasts until the guard is dropped, and gives Plimsoll's namespace too.
    pub async fn start(
        &self,
        connection: &Connection,
    ) -> anyhow::Result<(Client, String, WorkerGuard)> {
        // kube logs each failed request, which the callers here report better.
        let targets = Targets::new()
            .with_target("plimsoll", self.log_level)
            .with_target("kube_lease_manager", Level::WARN);
        let output = std::io::BufWriter::new(std::io::stdout());
        let (writer, guard) = NonBlockingBuilder::default()
            .buffered_lines_limit(MOST_PENDING_LINES)
            .finish(output);
        let lines = tracing_subscriber::fmt::layer()
            .json()
            .flatten_event(true)
            .with_target(false)
            .with_writer(writer);
        tracing_subscriber::registry()
            .with(lines)
            .with(targets)
            .init();
        let client = connection.open().await?;
        let namespace = connection.namespace(&client);
        tracing::info!(version = env!("CARGO_PKG_VERSION"), namespace, "starting");
        Ok((client, namespace, guard))
    }
}

/// Resolves at SIGTERM or Ctrl-C. The handlers are in place once this returns.
pub fn termination() -> std::io::Result<impl Future<Output = ()>> {
    #[cfg(unix)]
    let mut terminate = tokio::signal::unix::signal(tokio::signal::unix::SignalKind::terminate())?;
    Ok(async move {
        #[cfg(unix)]
        tokio::select! {
            _ = terminate.recv() => {}
            _ = tokio::signal::ctrl_c() => {}
        }
        #[cfg(not(unix))]
        let _ = tokio::signal::ctrl_c().await;
    })
}
