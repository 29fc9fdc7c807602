//! Classifies and describes failed API calls.

use crate::model::text::one_line;

pub trait ApiFailure {
    /// The HTTP status, if the API server answered.
    fn code(&self) -> Option<u16>;
    /// One line for a person. kube's own `Display` dumps the whole `Status`.
    fn describe(&self) -> String;

    fn is_forbidden(&self) -> bool {
        self.code() == Some(403)
    }

    fn is_not_found(&self) -> bool {
        self.code() == Some(404)
    }

    /// Whether a retry may succeed: the object changed or was deleted since it was read, or the server is busy.
    fn is_routine(&self) -> bool {
        matches!(self.code(), Some(404 | 409 | 429))
    }
}

impl ApiFailure for kube::Error {
    fn code(&self) -> Option<u16> {
        match self {
            Self::Api(status) => Some(status.code),
            _ => None,
        }
    }

    fn describe(&self) -> String {
        match self {
            Self::Api(status) => one_line(&status.message, 2000),
            Self::SerdeError(error) => format!("cannot read the API server's answer: {error}"),
            Self::BuildRequest(error) => error.to_string(),
            Self::Discovery(error) => error.to_string(),
            _ => {
                let root = anyhow::Chain::new(self).last().unwrap_or(self);
                format!("cannot reach the API server: {root}")
            }
        }
    }
}
