//! The logs of hooks and Jobs, printed as they are written, with each line marked by its source.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use anstream::{eprintln, println};
use jiff::Timestamp;
use kube::Client;
use tokio::task::JoinHandle;

use super::awaited::Awaited;
use super::select::TargetRole;
use crate::cli::output::{self, Format, safe};
use crate::client::logs::ContainerLog;
use crate::client::{self, ApiFailure, Object};
use crate::model::Str;
use crate::model::k8s::pod::{Pod, PodObject};
use crate::model::workload::Kind;
use crate::state::WorkloadCache;

/// For each Job. One that has thousands of pods would bury all else.
const MOST_PODS: usize = 20;
/// How much is shown of what a container wrote before the wait began.
const EARLIER_LINES: i64 = 15;
/// How long the rest of a finished pod's log is waited for.
const DRAINING: Duration = Duration::from_secs(10);
/// Erases the line that the ticker has drawn. It is dropped where the output is no terminal.
const ERASE: &str = "\x1b[K";

struct FollowedPod {
    /// As it was when its containers were last looked at.
    pod: Arc<Pod>,
    /// Its log will not grow any more.
    is_over: bool,
    /// By the container's name and its restart count.
    runs: HashMap<(Str, i32), JoinHandle<()>>,
}

pub struct Streams {
    client: Client,
    format: Format,
    started: Timestamp,
    /// By the uid of the Job or hook, and then of the pod.
    followed: HashMap<Str, HashMap<Str, FollowedPod>>,
}

impl Streams {
    pub fn new(client: &Client, format: Format, started: Timestamp) -> Self {
        Self {
            client: client.clone(),
            format,
            started,
            followed: HashMap::new(),
        }
    }

    /// If it is a Job or a hook, begins to print each run of its containers that is not being printed yet.
    pub async fn follow(&mut self, awaited: &Awaited, cache: &WorkloadCache) {
        let Awaited {
            target,
            role,
            is_seen,
            ..
        } = awaited;
        let has_logs = *is_seen && (target.kind == Kind::Job || *role == TargetRole::Hook);
        let Some(group) = has_logs.then(|| target.group(cache)).flatten() else {
            return;
        };
        let mut followed = self
            .followed
            .remove(&group.reference.uid)
            .unwrap_or_default();
        for pod in &group.pods {
            let is_earlier = pod.created.time().as_second() < self.started.as_second();
            let is_wanted = match followed.get(&pod.uid) {
                Some(known) => known.pod != *pod,
                None => {
                    followed.len() < MOST_PODS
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
                    tokio::spawn(print(
                        self.client.clone(),
                        pod.clone(),
                        container.clone(),
                        tail,
                        self.format,
                    ))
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
        // The watch of Jobs can be ahead of that of pods.
        if group
            .workload
            .as_ref()
            .is_some_and(|job| job.status.is_finished())
        {
            for pod in followed.values_mut() {
                pod.is_over = true;
            }
        }
        self.followed.insert(group.reference.uid.clone(), followed);
    }

    /// The latest run of each container that has had one. The cache keeps too little of a healthy pod to tell.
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

    /// Returns when the logs of the pods that have finished are printed whole.
    pub async fn drain(&mut self) {
        let pods = self.followed.values_mut().flat_map(HashMap::values_mut);
        let runs = pods
            .filter(|it| it.is_over)
            .flat_map(|it| it.runs.values_mut());
        let open = futures::future::join_all(runs.filter(|run| !run.is_finished()));
        let _ = tokio::time::timeout(DRAINING, open).await;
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
    if let Some(error) = log
        .follow(tail, show)
        .await
        .err()
        .filter(|it| !it.is_not_found())
    {
        output::note(&format!(
            "the log of {source} is left out: {}",
            error.describe()
        ));
    }
}
