//! Whether the webhook would take a signal off again. One that it would not fails the upgrade that
//! fixes the deploy, sooner than the watcher can react.

use std::time::{Duration, Instant};

use serde::Deserialize;

use super::state::Watcher;
use crate::client::{self, Failure, Object};
use crate::diagnose::conditions;
use crate::model::names;
use crate::model::workload::{Kind, Status, Workload};

const TRUSTED_FOR: Duration = Duration::from_secs(2);

#[derive(Deserialize)]
struct Answer {
    status: Status,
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
        let Some(workload) = at_stake.iter().find(|workload| workload.kind != Kind::Job) else {
            return true;
        };
        if let Some((_, was_up)) = self.last.filter(|(at, _)| at.elapsed() < TRUSTED_FOR) {
            return was_up;
        }
        let api = client::workloads(&watcher.client, workload.kind, &workload.meta.namespace);
        let answer = Object::new(api, &workload.meta.name)
            .try_status::<Answer>(conditions::probe(workload))
            .await;
        let was_up = self.last.map(|(_, was_up)| was_up);
        let is_up = match answer {
            Ok(answer) => !answer.status.conditions.are_marked(),
            // The workload has just gone, which says nothing of the webhook.
            Err(error) if error.is_routine() || error.is_not_found() => {
                return was_up.unwrap_or(false);
            }
            Err(_) => false,
        };
        if !is_up && was_up != Some(false) {
            tracing::warn!("the webhook is not being called, so no deploy is ended");
        }
        self.last = Some((Instant::now(), is_up));
        is_up
    }
}
