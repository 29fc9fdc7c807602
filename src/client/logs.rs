//! Reads a container's log, keeping only a bounded part of it in memory.

use std::time::Duration;

use futures::{AsyncBufReadExt, AsyncReadExt};
use jiff::Timestamp;
use k8s_openapi::api::core::v1::Pod;
use kube::api::LogParams;
use kube::{Api, Client};

use super::error::ApiFailure;

const MOST_BYTES: i64 = 1 << 18;
/// The rest of a longer line is dropped.
const MOST_LINE_BYTES: u64 = 4096;
const RECONNECT: Duration = Duration::from_secs(1);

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
        // A kubelet sends this text, with status 200, for a container that it has cleaned up.
        let is_gone = text.starts_with("unable to retrieve container logs");
        Ok(if is_gone { "".into() } else { text.into() })
    }

    /// Calls `each` with every line of the current run as it is written, starting `tail_lines` back if that is given.
    /// It reconnects if the connection is lost, as happens when a log is idle.
    pub async fn follow(
        &self,
        tail_lines: Option<i64>,
        mut each: impl FnMut(&str),
    ) -> kube::Result<()> {
        let mut last = None;
        loop {
            let params = LogParams {
                container: Some(self.container.into()),
                follow: true,
                timestamps: true,
                tail_lines: tail_lines.filter(|_| last.is_none()),
                since_time: last,
                ..LogParams::default()
            };
            match self.stream(&params, &mut last, &mut each).await {
                Err(error) if error.code().is_none() => tokio::time::sleep(RECONNECT).await,
                ended => return ended,
            }
        }
    }

    /// Reads from one connection. `last` is the time of the last line that was passed to `each`.
    async fn stream(
        &self,
        params: &LogParams,
        last: &mut Option<Timestamp>,
        each: &mut impl FnMut(&str),
    ) -> kube::Result<()> {
        let pods: Api<Pod> = Api::namespaced(self.client.clone(), self.namespace);
        let mut log = std::pin::pin!(pods.log_stream(self.pod, params).await?);
        let (mut bytes, mut is_line_start) = (Vec::new(), true);
        loop {
            bytes.clear();
            let mut line = log.as_mut().take(MOST_LINE_BYTES);
            let read = line.read_until(b'\n', &mut bytes).await;
            if read.map_err(kube::Error::ReadEvents)? == 0 {
                return Ok(());
            }
            let text = String::from_utf8_lossy(&bytes);
            let (time, text) = text.split_once(' ').unwrap_or_default();
            // `sinceTime` is in whole seconds, so a new connection repeats some lines.
            let time = time
                .parse()
                .ok()
                .filter(|time| Some(*time) > params.since_time);
            if is_line_start && time.is_some() {
                *last = time;
                each(text);
            }
            is_line_start = bytes.ends_with(b"\n");
        }
    }

    /// The start of the current run's log.
    pub async fn head(&self) -> kube::Result<String> {
        self.read(None, false).await
    }

    /// The last lines of the current or the previous run. If that run has none, the other is read, because the
    /// container may have restarted since it was last seen.
    pub async fn tail(&self, lines: i64, previous: bool) -> kube::Result<String> {
        let wanted = self.read(Some(lines), previous).await;
        if wanted.as_ref().is_ok_and(|log| !log.is_empty()) {
            return wanted;
        }
        self.read(Some(lines), !previous).await.or(wanted)
    }
}
