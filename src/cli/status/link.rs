//! One link of the chain, and how it is.

use serde::Serialize;

use crate::client::ApiFailure;

#[derive(Clone, Copy, PartialEq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum LinkState {
    Ok,
    Warning,
    Broken,
}

#[derive(Serialize)]
pub struct Link {
    pub name: String,
    pub state: LinkState,
    pub detail: String,
}

pub type LinkStatus = kube::Result<(LinkState, String)>;

impl Link {
    /// A link that cannot be looked at for want of a right is not known to be broken.
    pub fn new(name: &str, finding: LinkStatus) -> Self {
        let (state, detail) = finding.unwrap_or_else(|error| {
            (
                if error.is_forbidden() {
                    LinkState::Warning
                } else {
                    LinkState::Broken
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
