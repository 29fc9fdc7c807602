//! A watch can trail an edit made a moment ago, a template is not its pods, and an update may be a
//! rollback. So before a denial, what it rests on is read afresh, and the workload is judged again.

use std::sync::Arc;
use std::time::Duration;

use futures::future::OptionFuture;
use tokio::time::Instant;

use super::state::WebhookState;
use crate::cache::{Scope, WatchedKind};
use crate::fit::inputs::pod_changes;
use crate::fit::inputs::quota_usage::{self, QuotaUsage};
use crate::fit::inputs::rollback::{Rollback, TemplateChange};
use crate::fit::{CheckInputs, Ruling, Severity, Verdict};
use crate::model::workload::Workload;

pub struct Recheck<'a> {
    pub workload: &'a Workload,
    pub before: Option<&'a Workload>,
    pub inputs: CheckInputs<'a>,
    pub deadline: Duration,
    /// Asked only before a denial, since it parses both objects whole.
    pub change: &'a (dyn Fn() -> Option<TemplateChange> + Sync),
    pub judge: &'a (dyn Fn(&CheckInputs<'_>) -> Verdict + Sync),
}

fn wants_usage(ruling: &Ruling) -> bool {
    ruling.found.finding.wants_usage
}

pub async fn verdict(webhook: &WebhookState, mut recheck: Recheck<'_>) -> Verdict {
    let Recheck { inputs, judge, .. } = &recheck;
    let first = judge(inputs);
    let at_stake = first
        .rulings
        .iter()
        .filter(|ruling| ruling.severity != Severity::Warn || wants_usage(ruling));
    let change = at_stake.clone().next().and_then(|_| (recheck.change)());
    let kinds = at_stake.flat_map(|ruling| ruling.found.rests_on());
    let mut fresh = Vec::new();
    for kind in kinds.filter(|kind| kind.resource.scope == Scope::WorkloadNamespace) {
        if !fresh.contains(&kind) {
            fresh.push(kind);
        }
    }
    let is_out_of_touch = fresh
        .iter()
        .any(|kind| !inputs.stores.health_of(*kind).is_current(inputs.now));
    recheck.before = recheck
        .before
        .filter(|old| first.wants_sample_pod() && pod_changes::may_have_sample_pod(old));
    if fresh.is_empty() && recheck.before.is_none() && change.is_none() {
        return first;
    }
    let unconfirmed = || {
        (recheck.judge)(&CheckInputs {
            is_unconfirmed: true,
            rollback: change.as_ref().map_or(Rollback::No, |_| Rollback::Unknown),
            ..recheck.inputs.clone()
        })
    };
    if is_out_of_touch {
        return unconfirmed();
    }
    // Boxed, so that the many reviews that never come here carry none of its state.
    let needs_usage = first.rulings.iter().any(wants_usage);
    let afresh = Box::pin(afresh(
        webhook,
        &recheck,
        fresh,
        change.as_ref(),
        needs_usage,
    ));
    let afresh = tokio::time::timeout(recheck.deadline, afresh).await;
    afresh
        .unwrap_or_else(|_| Err(format!("no answer in {:?}", recheck.deadline)))
        .unwrap_or_else(|error| {
            let namespace = recheck.workload.meta.namespace.as_str();
            tracing::warn!(namespace, error, "cannot confirm a denial; warning instead");
            unconfirmed()
        })
}

async fn afresh(
    webhook: &WebhookState,
    recheck: &Recheck<'_>,
    kinds: Vec<WatchedKind>,
    change: Option<&TemplateChange>,
    needs_usage: bool,
) -> Result<Verdict, String> {
    let Recheck {
        workload,
        before,
        judge,
        ..
    } = *recheck;
    let (rereads, namespace) = (&webhook.rereads, workload.meta.namespace.as_str());
    let arrival = Instant::from_std(recheck.inputs.now);
    let sample_pods = async {
        match before {
            Some(before) => rereads.sample_pod(before, arrival).await,
            None => Ok(Arc::default()),
        }
    };
    // Read beside the rest when it is foreseen.
    let holders = OptionFuture::from(needs_usage.then(|| rereads.workloads(namespace, arrival)));
    let rollback = OptionFuture::from(change.map(|change| rereads.rollback(change, arrival)));
    let (fresh, pods, holders, rollback) = tokio::join!(
        rereads.stores(namespace, kinds, arrival),
        sample_pods,
        holders,
        rollback
    );
    let (fresh, pods) = (fresh?, pods?);
    let stores = fresh.over(&webhook.cache.stores);
    let mut inputs = CheckInputs {
        stores: &stores,
        sample_pod: before.and_then(|before| pod_changes::sample_pod(before, &pods)),
        rollback: rollback.transpose()?.unwrap_or_default(),
        ..recheck.inputs.clone()
    };
    let verdict = judge(&inputs);
    if !verdict.rulings.iter().any(wants_usage) {
        return Ok(verdict);
    }
    let present = match holders {
        Some(read) => read?,
        None => rereads.workloads(namespace, arrival).await?,
    };
    let is_related = |other: &Workload| quota_usage::is_related(workload, other);
    inputs.usage = Some(Arc::new(QuotaUsage::new(
        &stores,
        namespace,
        &present,
        &is_related,
    )));
    Ok(judge(&inputs))
}
