//! Checks that the API server is calling the webhook, which drops a signal from the status of the next generation.
//! Without that, the signal would fail the upgrade that fixes the deploy before the watcher could remove it.

use std::time::{Duration, Instant};

use serde::Deserialize;

use super::state::Watcher;
use crate::client::ApiFailure;
use crate::diagnose::ending::conditions;
use crate::model::names;
use crate::model::workload::{Kind, Workload, WorkloadStatus};

const TRUSTED_FOR: Duration = Duration::from_secs(2);

/// Several workloads are tried, since one may have just been deleted, or an admission policy may guard its status.
const MOST_TRIED: usize = 5;

#[derive(Deserialize)]
struct WebhookReply {
    status: WorkloadStatus,
}

#[derive(Default)]
pub struct WebhookProbe {
    last: Option<(Instant, bool)>,
}

impl WebhookProbe {
    /// Tests the whole path to the webhook, with a dry run of a status write to one of `workloads`.
    pub async fn is_up(&mut self, watcher: &Watcher, workloads: &[&Workload]) -> bool {
        let (cache, namespace) = (&watcher.cache, &watcher.cluster().own_namespace);
        let webhook = cache.controller(Kind::Deployment, namespace, names::WEBHOOK);
        if webhook.is_some_and(|webhook| webhook.status.available_replicas == 0) {
            return false;
        }
        let candidates = workloads.iter().filter(|it| it.kind != Kind::Job);
        let candidates: Vec<&Workload> = candidates.copied().take(MOST_TRIED).collect();
        if candidates.is_empty() {
            return true;
        }
        if let Some((_, was_up)) = self.last.filter(|(at, _)| at.elapsed() < TRUSTED_FOR) {
            return was_up;
        }
        let outcome = ask(watcher, &candidates).await;
        if let Err(why) = &outcome
            && self.last.is_none_or(|(_, was_up)| was_up)
        {
            tracing::warn!(
                why,
                "no deploy is ended, because the webhook might not remove its signal"
            );
        }
        self.last = Some((Instant::now(), outcome.is_ok()));
        outcome.is_ok()
    }
}

async fn ask(watcher: &Watcher, candidates: &[&Workload]) -> Result<(), String> {
    let mut why = String::new();
    for workload in candidates {
        let object = watcher.object(workload.kind, &workload.meta.namespace, &workload.meta.name);
        let patch = conditions::probe(workload);
        match object.try_status::<WebhookReply>(patch).await {
            Ok(answer) if answer.status.conditions.has_signal() => {
                return Err("the webhook is not being called".into());
            }
            Ok(_) => return Ok(()),
            Err(error) => why = error.describe(),
        }
    }
    Err(why)
}
