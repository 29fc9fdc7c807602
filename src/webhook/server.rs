//! HTTPS connections: how many, for how long, and how they end.

use std::sync::Arc;
use std::time::Duration;

use axum::Router;
use hyper_util::rt::{TokioIo, TokioTimer};
use hyper_util::service::TowerToHyperService;
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::watch;
use tokio::task::JoinSet;
use tokio::time::{sleep, timeout};
use tokio_rustls::TlsAcceptor;

use super::limiter::{EvictingLimiter, Permit};

const MOST_CONNECTIONS: usize = 1536;
const HANDSHAKE: Duration = Duration::from_secs(5);
/// Longer than the 90 s after which the API server drops an idle connection. If the webhook closed
/// it first, a call sent at that moment would fail.
const IDLE: Duration = Duration::from_secs(120);
/// How long a request that is under way may take once its connection is told to close.
const LAST_REQUEST: Duration = Duration::from_secs(3);
const READ_BUFFER: usize = 32 << 10;

#[derive(Clone, Copy, PartialEq)]
pub enum Stage {
    Serving,
    /// Still answering, but asking each caller to reconnect, which takes it to another replica.
    Draining,
    Closing,
}

async fn closing(mut stage: watch::Receiver<Stage>) {
    let _ = stage.wait_for(|stage| *stage == Stage::Closing).await;
}

/// Returns once the stage is `Closing` and every connection has ended.
pub async fn serve(
    listener: TcpListener,
    tls: Arc<rustls::ServerConfig>,
    router: Router,
    stage: watch::Receiver<Stage>,
) {
    let (acceptor, limiter, mut connections) = (
        TlsAcceptor::from(tls),
        EvictingLimiter::new(MOST_CONNECTIONS),
        JoinSet::new(),
    );
    loop {
        tokio::select! {
            () = closing(stage.clone()) => break,
            Some(_) = connections.join_next() => {}
            accepted = listener.accept() => match accepted {
                Ok((stream, _)) => drop(connections.spawn(serve_connection(stream, acceptor.clone(), router.clone(), limiter.acquire(1), stage.clone()))),
                Err(error) => {
                    tracing::warn!(%error, "cannot accept a connection");
                    sleep(Duration::from_millis(100)).await;
                }
            },
        }
    }
    drop(listener);
    while connections.join_next().await.is_some() {}
}

async fn serve_connection(
    stream: TcpStream,
    acceptor: TlsAcceptor,
    router: Router,
    mut permit: Permit,
    stage: watch::Receiver<Stage>,
) {
    let _ = stream.set_nodelay(true);
    let stream = tokio::select! {
        () = permit.evicted() => return,
        handshake = timeout(HANDSHAKE, acceptor.accept(stream)) => match handshake {
            Ok(Ok(stream)) => stream,
            Ok(Err(error)) => return tracing::debug!(%error, "a TLS handshake failed"),
            Err(_) => return,
        },
    };
    let mut http = hyper::server::conn::http1::Builder::new();
    http.timer(TokioTimer::new())
        .header_read_timeout(IDLE)
        .max_buf_size(READ_BUFFER);
    let mut connection = std::pin::pin!(
        http.serve_connection(TokioIo::new(stream), TowerToHyperService::new(router))
    );
    let grace = tokio::select! {
        biased;
        _ = connection.as_mut() => return,
        () = permit.evicted() => LAST_REQUEST / 10,
        () = closing(stage) => LAST_REQUEST,
    };
    connection.as_mut().graceful_shutdown();
    let _ = timeout(grace, connection).await;
}
