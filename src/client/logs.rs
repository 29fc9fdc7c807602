//! Reading a container's log, of which only a bounded part is ever asked for.

use futures::AsyncReadExt;
use k8s_openapi::api::core::v1::Pod;
use kube::api::LogParams;
use kube::{Api, Client};

const MOST_BYTES: i64 = 1 << 18;

pub struct ContainerLog<'a> {
    pub client: &'a Client,
    pub namespace: &'a str,
    pub pod: &'a str,
    pub container: &'a str,
}

impl ContainerLog<'_> {
    async fn read(&self, tail_lines: Option<i64>, previous: bool) -> kube::Result<String> {
        let pods: Api<Pod> = Api::namespaced(self.client.clone(), self.namespace);
        let params = LogParams {
            container: Some(self.container.into()),
            tail_lines,
            previous,
            limit_bytes: Some(MOST_BYTES),
            ..LogParams::default()
        };
        let (log, mut bytes) = (pods.log_stream(self.pod, &params).await?, Vec::new());
        std::pin::pin!(log)
            .read_to_end(&mut bytes)
            .await
            .map_err(kube::Error::ReadEvents)?;
        let text = String::from_utf8_lossy(&bytes);
        // A kubelet answers so, with 200, for a run that it has cleaned up.
        let is_gone = text.starts_with("unable to retrieve container logs");
        Ok(if is_gone { "".into() } else { text.into() })
    }

    /// The start of the present run's log.
    pub async fn head(&self) -> kube::Result<String> {
        self.read(None, false).await
    }

    /// The last lines of the present or the previous run. The container may have been restarted since
    /// it was last seen, so the other run is read if that one has nothing.
    pub async fn tail(&self, lines: i64, previous: bool) -> kube::Result<String> {
        let wanted = self.read(Some(lines), previous).await;
        if wanted.as_ref().is_ok_and(|log| !log.is_empty()) {
            return wanted;
        }
        self.read(Some(lines), !previous).await.or(wanted)
    }
}
