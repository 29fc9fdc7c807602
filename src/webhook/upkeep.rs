//! An Event for each version of the policy that cannot be used.

use std::sync::Arc;

use super::state::Webhook;
use crate::client::events::{self, Notice};

pub async fn report_bad_policies(webhook: Arc<Webhook>) {
    let mut rejections = webhook.cache.settings.rejection.subscribe();
    rejections.mark_changed();
    while rejections.changed().await.is_ok() {
        let Some(rejection) = rejections.borrow_and_update().clone() else {
            continue;
        };
        webhook.metrics.policy_errors.inc();
        let message = format!("This policy is not in force: {}", rejection.error);
        let notice = Notice {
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
