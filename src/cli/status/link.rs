//! The result of testing one part of the installation. The JSON output calls each part a link.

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
    /// The resource that the user has no right to, if that kept this part from being tested.
    #[serde(skip)]
    pub forbidden: Option<String>,
}

pub type LinkStatus = kube::Result<(LinkState, String)>;

impl LinkState {
    pub fn because(self, detail: impl Into<String>) -> LinkStatus {
        Ok((self, detail.into()))
    }
}

impl Link {
    pub fn new(name: &str, status: LinkStatus) -> Self {
        let mut forbidden = None;
        let (state, detail) = status.unwrap_or_else(|error| match &error {
            // A part that the user may not test is not known to be broken.
            kube::Error::Api(answer) if error.is_forbidden() => {
                let resource = answer.details.as_ref().map(|it| it.kind.clone());
                forbidden = resource.filter(|resource| !resource.is_empty());
                (LinkState::Warning, error.describe())
            }
            _ => (LinkState::Broken, error.describe()),
        });
        Self {
            name: name.into(),
            state,
            detail,
            forbidden,
        }
    }
}
