//! The parts of a server that the webhook and the watcher share: flags, JSON logs, shutdown on SIGTERM, the HTTP
//! endpoints for probes and metrics, and the task that stores remembered node shapes.

pub mod admin;
mod log;
pub mod memory;
#[cfg(test)]
mod tests;

use std::net::SocketAddr;

use kube::Client;
use tracing::Level;
use tracing_appender::non_blocking::WorkerGuard;

use crate::client::connection::Connection;

#[derive(clap::Args)]
pub struct ServiceArgs {
    /// Address for /livez, /readyz and /metrics, over HTTP
    #[arg(long, value_name = "ADDRESS", default_value = ":8080", value_parser = address)]
    pub admin_listen: SocketAddr,
    /// How much to log: error, warn, info or debug
    #[arg(long, value_name = "LEVEL", default_value = "info")]
    log_level: Level,
}

/// Parses `IP:PORT`, or `:PORT` or `PORT` for every IPv4 and IPv6 address.
pub fn address(text: &str) -> Result<SocketAddr, String> {
    let every = text
        .trim_start_matches(':')
        .parse()
        .map(|port| (std::net::Ipv6Addr::UNSPECIFIED, port).into());
    every
        .or_else(|_| text.parse())
        .map_err(|_| "expected :PORT or IP:PORT".into())
}

/// Listens on `address`. The wildcard address falls back to IPv4, since a node may have IPv6 switched off.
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
    /// Starts logging and connects. Returns the client, Plimsoll's namespace, and a guard that must be kept for
    /// logging.
    pub async fn start(
        &self,
        connection: &Connection,
    ) -> anyhow::Result<(Client, String, WorkerGuard)> {
        let guard = log::start(self.log_level);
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
