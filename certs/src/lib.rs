//! TLS for a Kubernetes admission webhook that looks after itself.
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
//! The service account needs `get`, `list`, `watch` and `patch` on the registrations, and those with
//! `create` and `update` on the Secret. Every one of these can be limited by `resourceNames`.

#![warn(missing_docs)]

mod keeper;
mod pair;
mod registration;
mod secret;
mod trust;

use std::net::SocketAddr;
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use arc_swap::ArcSwapOption;
use rustls::ServerConfig;
use rustls::crypto::CryptoProvider;
use rustls::server::{ClientHello, ResolvesServerCert};
use rustls::sign::CertifiedKey;
use tokio::sync::Notify;

use crate::pair::Pair;
use crate::registration::Published;

/// Where the certificate is kept and published.
#[derive(Clone, Debug)]
pub struct Options {
    namespace: String,
    secret: String,
    registration: String,
    lifetime: Duration,
    external: bool,
}

impl Options {
    /// `registration` names a ValidatingWebhookConfiguration, a MutatingWebhookConfiguration or both.
    /// The certificate is made for the Services and URLs that they call.
    pub fn new(namespace: &str, secret: &str, registration: &str) -> Self {
        let (namespace, secret, registration) =
            (namespace.into(), secret.into(), registration.into());
        Self {
            namespace,
            secret,
            registration,
            lifetime: Duration::from_secs(365 * 86_400),
            external: false,
        }
    }

    /// How long a certificate and its CA are valid: a year unless set, and at least ten seconds.
    /// They are replaced when a third of it is left.
    pub fn lifetime(self, lifetime: Duration) -> Self {
        Self {
            lifetime: lifetime.clamp(
                Duration::from_secs(10),
                Duration::from_secs(100 * 365 * 86_400),
            ),
            ..self
        }
    }

    /// The Secret is someone else's, such as cert-manager's. It is only read; its CA is still published.
    pub fn external(self, external: bool) -> Self {
        Self { external, ..self }
    }
}

/// Why the webhook cannot be called. The text is for people, and may change.
#[derive(Clone, Debug, thiserror::Error)]
#[error("{0}")]
pub struct Error(String);

impl Error {
    fn during<E: std::fmt::Display>(what: &'static str) -> impl Fn(E) -> Self {
        move |cause| Self(format!("cannot {what}: {cause}"))
    }
}

#[allow(
    deprecated,
    reason = "ring lacks post-quantum key exchange, but builds without a C++ toolchain and links statically"
)]
fn provider() -> Arc<CryptoProvider> {
    Arc::new(rustls::crypto::ring::default_provider())
}

#[derive(Debug, Default)]
struct Shared {
    served: ArcSwapOption<Pair>,
    /// The registrations as they were last read.
    published: ArcSwapOption<Published>,
    problem: ArcSwapOption<Error>,
    leaving: Notify,
    left: Notify,
}

impl ResolvesServerCert for Shared {
    fn resolve(&self, _: ClientHello<'_>) -> Option<Arc<CertifiedKey>> {
        self.served.load().as_ref().map(|pair| pair.key.clone())
    }
}

/// A handle on the certificate that this replica serves.
#[derive(Clone, Debug)]
pub struct Certificates(Arc<Shared>);

impl Certificates {
    /// Starts the task that keeps the certificate. It retries for ever, so this cannot fail.
    ///
    /// # Panics
    /// Outside a Tokio runtime.
    pub fn start(client: kube::Client, options: Options) -> Self {
        let shared = Arc::new(Shared::default());
        tokio::spawn(keeper::Keeper::new(client, options, shared.clone()).run());
        Self(shared)
    }

    /// A configuration that always serves the current certificate. Until there is one, handshakes fail.
    pub fn server_config(&self) -> Result<Arc<ServerConfig>, Error> {
        let builder =
            ServerConfig::builder_with_provider(provider()).with_safe_default_protocol_versions();
        let mut config = builder
            .map_err(Error::during("set up TLS"))?
            .with_no_client_auth()
            .with_cert_resolver(self.0.clone());
        // A resumed session would skip the certificate.
        config.session_storage = Arc::new(rustls::server::NoServerSessionStorage {});
        config.send_tls13_tickets = 0;
        Ok(Arc::new(config))
    }

    /// When the certificate being served expires.
    pub fn expires(&self) -> Option<SystemTime> {
        self.0
            .served
            .load()
            .as_ref()
            .map(|pair| pair.expires.into())
    }

    /// Shakes hands with this replica's own listener as the API server would, trusting only the
    /// `caBundle` last seen in the registrations. It needs no API server, so an outage does not fail it.
    pub async fn verify(&self, listener: SocketAddr) -> Result<(), Error> {
        let (Some(published), Some(_)) = (self.0.published.load_full(), self.0.served.load_full())
        else {
            return Err(self
                .0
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
        self.0.leaving.notify_one();
        let _ = tokio::time::timeout(Duration::from_secs(2), self.0.left.notified()).await;
    }
}
