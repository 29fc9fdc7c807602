//! A watch can trail an edit made a moment ago, so a denial that rests on one is judged again afresh.

use std::sync::Arc;
use std::time::Duration;

use super::Webhook;
use crate::cluster::api::ApiError;
use crate::cluster::views;
use crate::fit::quota_usage::{self, QuotaUsage};
use crate::fit::{Verdict, View};
use crate::model::workload::Workload;

/// Half of the registration's default timeout, so that the warning still arrives.
pub const DEADLINE: Duration = Duration::from_millis(1500);

fn wants_usage(verdict: &Verdict) -> bool {
    verdict
        .rulings
        .iter()
        .any(|ruling| ruling.finding.wants_usage)
}

pub async fn verdict(
    webhook: &Webhook,
    workload: &Workload,
    mut view: View,
    judge: &(dyn Fn(&View) -> Verdict + Sync),
) -> Verdict {
    let first = judge(&view);
    if view.stale
        || !(wants_usage(&first) || first.fatal().any(|finding| finding.rests_on_namespace))
    {
        return first;
    }
    // Boxed, so that the many reviews that never come here carry none of its state.
    let afresh = tokio::time::timeout(
        DEADLINE,
        Box::pin(afresh(webhook, workload, &mut view, judge)),
    );
    match afresh
        .await
        .unwrap_or_else(|_| Err(ApiError::Unreachable(format!("no answer in {DEADLINE:?}"))))
    {
        Ok(verdict) => verdict,
        Err(error) => {
            tracing::warn!(namespace = workload.meta.namespace.as_str(), %error, "cannot confirm a denial; warning instead");
            judge(&View {
                unconfirmed: true,
                ..view
            })
        }
    }
}

async fn afresh(
    webhook: &Webhook,
    workload: &Workload,
    view: &mut View,
    judge: &(dyn Fn(&View) -> Verdict + Sync),
) -> Result<Verdict, ApiError> {
    let namespace = &workload.meta.namespace;
    views::read_rules(&webhook.api, namespace, view).await?;
    let verdict = judge(view);
    if !wants_usage(&verdict) {
        return Ok(verdict);
    }
    let _turn = webhook.listings.acquire().await;
    let present = views::read_workloads(&webhook.api, namespace).await?;
    let view_of = |other: &Workload| View {
        limit_ranges: view.limit_ranges.clone(),
        ..webhook.views.around(other)
    };
    let usage = QuotaUsage::new(&view.quotas, &present, &view_of, &|other| {
        quota_usage::is_related(workload, other)
    });
    view.usage = Some(Arc::new(usage));
    Ok(judge(view))
}
