//! Prints the logs of hooks and Jobs as they are written, with the pod and container before each line.

use std::collections::HashMap;
use std::sync::{Arc, Once};
use std::time::Duration;

use anstream::{eprintln, println};
use jiff::Timestamp;
use kube::Client;
use tokio::task::JoinHandle;

use super::entry::WaitEntry;
use crate::cli::output::{self, Format, safe};
use crate::cli::targets::TargetRole;
use crate::client::logs::ContainerLog;
use crate::client::{self, ApiFailure, Object};
use crate::model::Str;
use crate::model::k8s::pod::{Pod, PodObject};
use crate::model::workload::Kind;
use crate::state::WorkloadCache;

/// The limit for each Job, so that a Job with thousands of pods does not bury all other output.
const MAX_PODS: usize = 20;
/// How much is shown of what a container wrote before the wait began.
const EARLIER_LINES: i64 = 15;
/// How long the rest of a finished pod's log is waited for.
const DRAIN_TIMEOUT: Duration = Duration::from_secs(10);
/// Erases the status line. `anstream` drops this when the output is not a terminal.
const ERASE: &str = "\x1b[K";

struct FollowedPod {
    /// The pod as it was when its containers were last read.
    pod: Arc<Pod>,
    /// The log is complete.
    is_over: bool,
    /// Keyed by container name and restart count.
    runs: HashMap<(Str, i32), JoinHandle<()>>,
}

pub struct LogStreams {
    client: Client,
    format: Format,
    started: Timestamp,
    /// Keyed by the uid of the Job or hook, and then by the uid of the pod.
    followed: HashMap<Str, HashMap<Str, FollowedPod>>,
}

impl LogStreams {
    pub fn new(client: &Client, format: Format, started: Timestamp) -> Self {
        Self {
            client: client.clone(),
            format,
            started,
            followed: HashMap::new(),
        }
    }

    /// If the target is a Job or a hook, starts to print each container run that is not being printed yet.
    pub async fn follow(&mut self, entry: &WaitEntry, cache: &WorkloadCache) {
        let target = &entry.target;
        let has_logs =
            entry.is_seen && (target.kind == Kind::Job || entry.role == TargetRole::Hook);
        let Some(group) = has_logs.then(|| target.group(cache)).flatten() else {
            return;
        };
        let uid = group.reference.uid;
        let mut followed = self.followed.remove(&uid).unwrap_or_default();
        for pod in &group.pods {
            let is_earlier = pod.created.time().as_second() < self.started.as_second();
            let is_wanted = match followed.get(&pod.uid) {
                Some(known) => known.pod != *pod,
                None => {
                    followed.len() < MAX_PODS
                        && !pod.node.is_empty()
                        && !(is_earlier && pod.is_finished())
                }
            };
            if !is_wanted {
                continue;
            }
            let mut runs = followed
                .remove(&pod.uid)
                .map(|it| it.runs)
                .unwrap_or_default();
            for run in self.runs_of(pod).await {
                let tail = is_earlier.then_some(EARLIER_LINES);
                runs.entry(run).or_insert_with_key(|(container, _)| {
                    let (client, pod) = (self.client.clone(), pod.clone());
                    tokio::spawn(print(client, pod, container.clone(), tail, self.format))
                });
            }
            followed.insert(
                pod.uid.clone(),
                FollowedPod {
                    pod: pod.clone(),
                    is_over: pod.is_finished(),
                    runs,
                },
            );
        }
        // A Job can be seen to finish before its pods are.
        if group.workload.is_some_and(|job| job.status.is_finished()) {
            for pod in followed.values_mut() {
                pod.is_over = true;
            }
        }
        self.followed.insert(uid, followed);
    }

    /// The latest run of each container that has run. The cache drops these details of a healthy pod.
    async fn runs_of(&self, pod: &Pod) -> Vec<(Str, i32)> {
        let api = client::workloads(&self.client, Kind::Pod, &pod.namespace);
        let whole: PodObject = Object::new(api, &pod.name).get().await.unwrap_or_default();
        let containers = whole.status.containers();
        containers
            .filter(|it| {
                it.state.running.is_some() || it.last_end().is_some_and(|end| !end.never_started())
            })
            .map(|it| (it.name.clone(), it.restart_count))
            .collect()
    }

    /// Waits until the logs of finished pods have been printed in full.
    pub async fn drain(&mut self) {
        let pods = self.followed.values_mut().flat_map(HashMap::values_mut);
        let runs = pods
            .filter(|it| it.is_over)
            .flat_map(|it| it.runs.values_mut());
        let open = futures::future::join_all(runs.filter(|run| !run.is_finished()));
        let _ = tokio::time::timeout(DRAIN_TIMEOUT, open).await;
    }
}

async fn print(client: Client, pod: Arc<Pod>, container: Str, tail: Option<i64>, format: Format) {
    let source = format!("[pod/{}/{container}]", pod.name);
    let log = ContainerLog {
        client: &client,
        namespace: &pod.namespace,
        pod: &pod.name,
        container: &container,
    };
    let show = |line: &str| {
        let line = safe(&format!("{source} {line}"));
        match format {
            Format::Text => println!("{ERASE}{line}"),
            Format::Json => eprintln!("{line}"),
        }
    };
    static NO_RIGHT: Once = Once::new();
    match log.follow(tail, show).await {
        Err(error) if error.is_forbidden() => {
            NO_RIGHT.call_once(|| output::note("no right to read pods/log, so logs are left out"));
        }
        Err(error) if !error.is_not_found() => {
            let why = error.describe();
            output::note(&format!("the log of {source} is left out: {why}"));
        }
        _ => {}
    }
}
