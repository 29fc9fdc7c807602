//! What the API server says of itself.

use kube::Client;

#[derive(Clone, Copy, Debug, Default)]
pub struct ApiServer {
    /// 34 for Kubernetes 1.34.
    pub minor: Option<u32>,
    pub serves_gke_autopilot: bool,
}

impl ApiServer {
    pub(super) async fn read(client: &Client) -> kube::Result<Self> {
        let (version, groups) =
            tokio::try_join!(client.apiserver_version(), client.list_api_groups())?;
        Ok(Self {
            minor: minor_of(&version.git_version),
            serves_gke_autopilot: groups
                .groups
                .iter()
                .any(|group| group.name == "auto.gke.io"),
        })
    }
}

/// 34 for `v1.34.3-eks.1`.
pub fn minor_of(version: &str) -> Option<u32> {
    version.split('.').nth(1)?.parse().ok()
}
