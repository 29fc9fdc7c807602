//! Whether the webhook would take a signal off again. One that it would not fails the upgrade that
//! fixes the deploy, sooner than the watcher can react.

use std::time::{Duration, Instant};

use serde::Deserialize;

use super::state::Watcher;
use crate::client::{self, ApiFailure, Object};
use crate::diagnose::ending::conditions;
use crate::model::names;
use crate::model::workload::{Kind, Workload, WorkloadStatus};

const TRUSTED_FOR: Duration = Duration::from_secs(2);

/// One workload may have just gone, or be guarded by a policy of its namespace.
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
    /// Asks by a dry run on one of the workloads that are at stake, which tests the whole way there.
    pub async fn is_up(&mut self, watcher: &Watcher, at_stake: &[&Workload]) -> bool {
        let own = watcher.cache.controller(
            Kind::Deployment,
            &watcher.cluster().own_namespace,
            names::WEBHOOK,
        );
        if own.is_some_and(|webhook| webhook.status.available_replicas == 0) {
            return false;
        }
        let subjects = at_stake
            .iter()
            .filter(|workload| workload.kind != Kind::Job);
        let subjects: Vec<&Workload> = subjects.copied().take(MOST_TRIED).collect();
        if subjects.is_empty() {
            return true;
        }
        if let Some((_, was_up)) = self.last.filter(|(at, _)| at.elapsed() < TRUSTED_FOR) {
            return was_up;
        }
        let (outcome, was_up) = (
            ask(watcher, &subjects).await,
            self.last.map(|(_, was_up)| was_up),
        );
        if let Err(why) = &outcome
            && was_up != Some(false)
        {
            tracing::warn!(
                why,
                "no deploy is ended, since a signal might not be taken off again"
            );
        }
        self.last = Some((Instant::now(), outcome.is_ok()));
        outcome.is_ok()
    }
}

async fn ask(watcher: &Watcher, subjects: &[&Workload]) -> Result<(), String> {
    let mut why = String::new();
    for workload in subjects {
        let api = client::workloads(&watcher.client, workload.kind, &workload.meta.namespace);
        let object = Object::new(api, &workload.meta.name);
        match object
            .try_status::<WebhookReply>(conditions::probe(workload))
            .await
        {
            Ok(answer) if answer.status.conditions.are_marked() => {
                return Err("the webhook is not being called".into());
            }
            Ok(_) => return Ok(()),
            Err(error) => why = error.describe(),
        }
    }
    Err(why)
}
