//! The API server's version, and whether the cluster may be GKE Autopilot.

#[derive(Clone, Copy, Debug, Default)]
pub struct ApiServer {
    /// 34 for Kubernetes 1.34.
    pub minor: Option<u32>,
    pub serves_gke_autopilot: bool,
}

/// 34 for `v1.34.3-eks.1`.
pub fn minor_of(version: &str) -> Option<u32> {
    version.split('.').nth(1)?.parse().ok()
}
