//! A watch can trail an edit made a moment ago, so a denial that rests on one is judged again afresh.

use std::sync::Arc;
use std::time::Duration;

use super::state::Webhook;
use crate::cache::{Scope, Stores};
use crate::client::Failure;
use crate::fit::quota_usage::{self, QuotaUsage};
use crate::fit::{CheckInputs, Ruling, Severity, Verdict};
use crate::model::workload::Workload;
use crate::state::read_workloads;

/// Half of the registration's default timeout, so that the warning still arrives.
pub const DEADLINE: Duration = Duration::from_millis(1500);

type Judge<'a> = dyn Fn(&CheckInputs<'_>) -> Verdict + Sync + 'a;

fn wants_usage(ruling: &Ruling) -> bool {
    ruling.found.finding.wants_usage
}

pub async fn verdict(webhook: &Webhook, workload: &Workload, judge: &Judge<'_>) -> Verdict {
    let inputs = webhook.cache.inputs();
    let first = judge(&inputs);
    let at_stake = first
        .rulings
        .iter()
        .filter(|ruling| ruling.severity != Severity::Warn || wants_usage(ruling));
    let kinds = at_stake.flat_map(|ruling| ruling.found.rests_on());
    let fresh = Stores::new(kinds.filter(|kind| kind.resource.scope == Scope::WorkloadNamespace));
    let is_out_of_touch = fresh
        .healths()
        .any(|(kind, _)| !inputs.stores.health_of(kind).is_current(inputs.now));
    if fresh.healths().next().is_none() || is_out_of_touch {
        return first;
    }
    // Boxed, so that the many reviews that never come here carry none of its state.
    let afresh = tokio::time::timeout(DEADLINE, Box::pin(afresh(webhook, workload, fresh, judge)));
    match afresh
        .await
        .unwrap_or_else(|_| Err(format!("no answer in {DEADLINE:?}")))
    {
        Ok(verdict) => verdict,
        Err(error) => {
            tracing::warn!(
                namespace = workload.meta.namespace.as_str(),
                error,
                "cannot confirm a denial; warning instead"
            );
            judge(&CheckInputs {
                is_unconfirmed: true,
                ..inputs
            })
        }
    }
}

async fn afresh(
    webhook: &Webhook,
    workload: &Workload,
    fresh: Stores,
    judge: &Judge<'_>,
) -> Result<Verdict, String> {
    let namespace = workload.meta.namespace.as_str();
    webhook
        .cache
        .live(&webhook.client)
        .list(&fresh, &[namespace])
        .await;
    if let Some(problem) = fresh.healths().find_map(|(_, health)| health.problem) {
        return Err(problem.message);
    }
    let stores = fresh.over(&webhook.cache.stores);
    let mut inputs = CheckInputs {
        stores: &stores,
        ..webhook.cache.inputs()
    };
    let verdict = judge(&inputs);
    if !verdict.rulings.iter().any(wants_usage) {
        return Ok(verdict);
    }
    let _turn = webhook.listings.acquire().await;
    let present = read_workloads(&webhook.client, namespace)
        .await
        .map_err(|error| error.describe())?;
    let is_related = |other: &Workload| quota_usage::is_related(workload, other);
    inputs.usage = Some(Arc::new(QuotaUsage::new(
        &stores,
        namespace,
        &present,
        &is_related,
    )));
    Ok(judge(&inputs))
}
