//! What a replica does in the background, apart from reviews.

use std::sync::Arc;

use super::registration;
use super::state::WebhookState;
use crate::client::events::{self, NewEvent};
use crate::service::memory::{self, Stored};
use crate::tasks::Tasks;

pub fn start(webhook: &Arc<WebhookState>) -> Tasks {
    let (client, cache) = (&webhook.client, &webhook.cache);
    let mut tasks = Tasks::default();
    cache.watch(client, "", &mut tasks);
    tasks.spawn(
        "keeping the registrations",
        registration::keep_up(webhook.clone()),
    );
    tasks.spawn("sweeping reads", webhook.rereads.clone().keep_swept());
    tasks.spawn(
        "storing shapes",
        memory::store(client.clone(), cache.clone(), Stored::ShapesAndSigns),
    );
    tasks.spawn(
        "reporting bad policies",
        report_bad_policies(webhook.clone()),
    );
    tasks.spawn("reporting", webhook.recorder.clone().run(client.clone()));
    tasks
}

/// Publishes an Event for each version of the policy that cannot be used.
async fn report_bad_policies(webhook: Arc<WebhookState>) {
    let mut rejections = webhook.cache.settings.rejection.subscribe();
    rejections.mark_changed();
    while rejections.changed().await.is_ok() {
        let Some(rejection) = rejections.borrow_and_update().clone() else {
            continue;
        };
        webhook.metrics.policy_errors.inc();
        let message = format!("This policy is not in force: {}", rejection.error);
        let notice = NewEvent {
            about: &rejection.config_map,
            namespace: &webhook.cache.own_namespace,
            is_warning: true,
            reason: "InvalidPolicy",
            message: &message,
            occasion: &rejection.version,
        };
        events::publish(&webhook.client, notice).await;
    }
}
