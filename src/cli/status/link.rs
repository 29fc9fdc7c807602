//! One link of the chain, and how it is.

use serde::Serialize;

use crate::client::Failure;

#[derive(Clone, Copy, PartialEq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum State {
    Ok,
    Warning,
    Broken,
}

#[derive(Serialize)]
pub struct Link {
    pub name: String,
    pub state: State,
    pub detail: String,
}

pub type Finding = kube::Result<(State, String)>;

impl Link {
    /// A link that cannot be looked at for want of a right is not known to be broken.
    pub fn new(name: &str, finding: Finding) -> Self {
        let (state, detail) = finding.unwrap_or_else(|error| {
            (
                if error.is_forbidden() {
                    State::Warning
                } else {
                    State::Broken
                },
                error.describe(),
            )
        });
        Self {
            name: name.into(),
            state,
            detail,
        }
    }
}
