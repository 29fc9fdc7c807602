//! The settings of the crate.

use std::time::Duration;

/// Where the certificate is kept and published.
#[derive(Clone, Debug)]
pub struct Options {
    pub(crate) namespace: String,
    pub(crate) secret: String,
    pub(crate) registration: String,
    pub(crate) lifetime: Duration,
    pub(crate) external: bool,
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

    /// Whether another tool, such as cert-manager, writes the Secret. It is then only read, and its CA published.
    pub fn external(self, external: bool) -> Self {
        Self { external, ..self }
    }
}
