//! The crate's one error.

/// Why the webhook cannot be called. The text is for people, and may change.
#[derive(Clone, Debug, thiserror::Error)]
#[error("{0}")]
pub struct Error(pub(crate) String);

impl Error {
    pub(crate) fn during<E: std::fmt::Display>(what: &'static str) -> impl Fn(E) -> Self {
        move |cause| Self(format!("cannot {what}: {cause}"))
    }
}
