//! The state that the keeper's task shares with the `Certificates` handles.

use std::sync::Arc;

use arc_swap::ArcSwapOption;
use rustls::server::{ClientHello, ResolvesServerCert};
use rustls::sign::CertifiedKey;
use tokio::sync::Notify;

use crate::error::Error;
use crate::pair::Pair;
use crate::registration::Published;

#[derive(Debug, Default)]
pub struct Shared {
    pub served: ArcSwapOption<Pair>,
    /// The registrations as they were last read.
    pub published: ArcSwapOption<Published>,
    pub problem: ArcSwapOption<Error>,
    pub leaving: Notify,
}

impl ResolvesServerCert for Shared {
    fn resolve(&self, _: ClientHello<'_>) -> Option<Arc<CertifiedKey>> {
        self.served.load().as_ref().map(|pair| pair.key.clone())
    }
}
