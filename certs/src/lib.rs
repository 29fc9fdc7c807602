//! Creates, publishes and rotates the TLS certificate of a Kubernetes admission webhook.
//!
//! The replicas share one certificate through a Secret, publish its CA in the `caBundle` of the
//! webhook registrations, and replace both before they expire, with no restart and no failed call:
//!
//! ```text
//! make the next pair -> publish its CA beside the old -> wait -> serve it -> drop the CA nobody serves
//! ```
//! Certificates are served from memory. A CA's key signs once and is never stored.
//!
//! ```no_run
//! # async fn run(client: kube::Client) -> Result<(), Box<dyn std::error::Error>> {
//! use plimsoll_certs::{Certificates, Options};
//!
//! let certificates = Certificates::start(client, Options::new("my-namespace", "my-tls", "my-webhook"));
//! let acceptor = tokio_rustls::TlsAcceptor::from(certificates.server_config()?);
//! // Accept connections with `acceptor`, and report ready when this passes:
//! certificates.verify("127.0.0.1:10250".parse()?).await?;
//! # Ok(()) }
//! ```
//!
//! The service account needs `get`, `list`, `watch` and `patch` on the registrations. On the Secret it
//! needs these and also `create` and `update`. Every one of these can be limited by `resourceNames`.

#![warn(missing_docs)]

mod authority;
mod error;
mod keeper;
mod options;
mod pair;
mod registration;
mod secret;
mod shared;
mod trust;

use std::net::SocketAddr;
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use rustls::ServerConfig;
use tokio::sync::watch;

pub use crate::error::Error;
pub use crate::options::Options;
use crate::shared::Shared;
pub use crate::trust::provider;

/// A handle on the certificate that this replica serves.
#[derive(Clone, Debug)]
pub struct Certificates {
    shared: Arc<Shared>,
    /// The keeper's task holds the sender, and sends nothing: the channel closes when the task ends.
    running: watch::Receiver<()>,
}

impl Certificates {
    /// Starts the task that keeps the certificate. It retries for ever, so this cannot fail.
    ///
    /// # Panics
    /// Outside a Tokio runtime.
    pub fn start(client: kube::Client, options: Options) -> Self {
        let shared = Arc::new(Shared::default());
        let keeper = keeper::Keeper::new(client, options, shared.clone());
        let (sender, running) = watch::channel(());
        tokio::spawn(async move {
            keeper.run().await;
            drop(sender);
        });
        Self { shared, running }
    }

    /// Resolves when the task has ended: after [`leave`](Self::leave), or by a panic. From then on
    /// the certificate is not replaced, so a server that is not leaving should exit.
    pub async fn stopped(&self) {
        let _ = self.running.clone().changed().await;
    }

    /// A configuration that always serves the current certificate. Until there is one, handshakes fail.
    pub fn server_config(&self) -> Result<Arc<ServerConfig>, Error> {
        let builder =
            ServerConfig::builder_with_provider(provider()).with_safe_default_protocol_versions();
        let mut config = builder
            .map_err(Error::during("set up TLS"))?
            .with_no_client_auth()
            .with_cert_resolver(self.shared.clone());
        // A resumed session would skip the certificate.
        config.session_storage = Arc::new(rustls::server::NoServerSessionStorage {});
        config.send_tls13_tickets = 0;
        Ok(Arc::new(config))
    }

    /// When the certificate being served expires.
    pub fn expires(&self) -> Option<SystemTime> {
        self.shared
            .served
            .load()
            .as_ref()
            .map(|pair| pair.expires.into())
    }

    /// Shakes hands with this replica's own listener as the API server would, trusting only the
    /// `caBundle` last seen in the registrations. It needs no API server, so an outage does not fail it.
    pub async fn verify(&self, listener: SocketAddr) -> Result<(), Error> {
        let (Some(published), Some(_)) = (
            self.shared.published.load_full(),
            self.shared.served.load_full(),
        ) else {
            return Err(self
                .shared
                .problem
                .load()
                .as_deref()
                .cloned()
                .unwrap_or_else(|| Error("no certificate is served yet".into())));
        };
        let handshake = tokio::time::timeout(
            Duration::from_secs(2),
            trust::shake_hands(listener, &published),
        );
        handshake
            .await
            .map_err(Error::during("shake hands with the listener"))?
    }

    /// Tells the other replicas that this one no longer serves, and stops the task. Without this, the
    /// CA that it served stays trusted until it expires.
    pub async fn leave(&self) {
        self.shared.leaving.notify_one();
        let _ = tokio::time::timeout(Duration::from_secs(2), self.stopped()).await;
    }
}
