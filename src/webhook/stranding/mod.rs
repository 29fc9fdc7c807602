//! The check `stranded` at the moment of a change: a warning for each running workload whose next pod could not run
//! once a quota or a LimitRange is tightened, or an object or a key is deleted. `change` reads the request. The webhook
//! does not watch workloads, so this file lists those of the namespace. It never denies, and says nothing if the list
//! does not arrive in time, since the watcher reports the same risk afterwards.

mod change;

use std::sync::Arc;

use tokio::time::{Instant, timeout};

use self::change::ClusterChange;
use super::answer::Answer;
use super::request::{Request, Unclear};
use super::state::WebhookState;
use crate::cache::kinds::workloads::held_pods::HeldPods;
use crate::cache::kinds::workloads::running;
use crate::cache::{Stores, watched};
use crate::fit::checks::stranded;
use crate::fit::inputs::quota_usage::{NamespaceWorkloads, QuotaUsage};
use crate::fit::risk::{self, Risk, RiskInputs};
use crate::fit::{CheckInputs, Severity, Verdict};
use crate::model::text::count;
use crate::model::workload::Workload;
use crate::policy::Action;

/// The workloads that get a warning each. The rest are counted.
const MOST_NAMED: usize = 10;

pub fn is_for(request: &Request<'_>) -> bool {
    request.kind.group.is_empty() && change::KINDS.contains(&request.kind.kind.as_str())
}

pub async fn review(webhook: &WebhookState, request: &Request<'_>) -> Result<Answer, Unclear> {
    let labels = webhook.cache.namespace_labels(&request.namespace);
    let action = webhook
        .cache
        .policy()
        .action_in(&labels, stranded::CHECK.name);
    let Some(change) = ClusterChange::of(request)?.filter(|_| action != Some(Action::Ignore))
    else {
        return Ok(Answer::not_judged());
    };
    let search = timeout(
        request.deadline,
        stranded_by(webhook, &request.namespace, &change),
    );
    match search
        .await
        .unwrap_or_else(|_| Err(format!("no answer in {:?}", request.deadline)))
    {
        Ok(stranded) => Ok(answer(webhook, request, &change, &stranded)),
        Err(error) => {
            let namespace = request.namespace.as_str();
            tracing::warn!(
                namespace,
                error,
                "cannot tell whether a change strands a workload"
            );
            Ok(Answer::not_judged())
        }
    }
}

/// The workloads that the change puts at risk, each with its first new risk.
async fn stranded_by(
    webhook: &WebhookState,
    namespace: &str,
    change: &ClusterChange,
) -> Result<Vec<(Arc<Workload>, Risk)>, String> {
    let (cache, rereads, arrival) = (&webhook.cache, &webhook.rereads, Instant::now());
    let kinds = running::KINDS.into_iter().chain(change.reads());
    let before = rereads
        .stores(namespace, kinds, arrival)
        .await?
        .over(&cache.stores);
    let after = change.applied_to(&before)?;
    let policy = cache.policy();
    let checks = |stores| CheckInputs {
        stores,
        usage: change
            .reads()
            .contains(&watched::<HeldPods>())
            .then(|| usage(stores, namespace)),
        ..cache.inputs()
    };
    let inputs = [
        &RiskInputs {
            checks: checks(&before),
            policy: &policy,
            is_missing: &|_, _| false,
        },
        &RiskInputs {
            checks: checks(&after),
            policy: &policy,
            is_missing: &|_, used| change.removes(used),
        },
    ];
    let mut stranded = Vec::new();
    for workload in running::all(&before)
        .into_iter()
        .filter(|it| change.may_affect(it))
    {
        let mut risks = risk::brought_by(inputs, &workload, None);
        if risks.wants_sample_pod && stranded.len() < MOST_NAMED {
            let pods = rereads.sample_pod(&workload, arrival).await?;
            risks = risk::brought_by(inputs, &workload, pods.first());
        }
        stranded.extend(risks.all.into_iter().next().map(|risk| (workload, risk)));
        // A namespace can have thousands of workloads, and other reviews share this thread.
        tokio::task::yield_now().await;
    }
    Ok(stranded)
}

/// A quota that is new, or has a new key, has no usage in its status yet.
fn usage(stores: &Stores, namespace: &str) -> Arc<QuotaUsage> {
    let present = NamespaceWorkloads {
        workloads: Vec::new(),
        pods: Some(stores.get::<HeldPods>().all()),
    };
    Arc::new(QuotaUsage::of_pods(stores, namespace, &present, &[]))
}

fn answer(
    webhook: &WebhookState,
    request: &Request<'_>,
    change: &ClusterChange,
    stranded: &[(Arc<Workload>, Risk)],
) -> Answer {
    if stranded.is_empty() {
        return Answer::allowed();
    }
    let (check, verdict) = (stranded::CHECK.name, Severity::Warn.name());
    let mut warnings = Vec::new();
    for (workload, risk) in stranded.iter().take(MOST_NAMED) {
        warnings.push(risk.warning(workload, change.condition()));
        let ruling = risk.ruling(workload, change.condition());
        let ruled = Verdict::new(workload.label(), vec![ruling], None);
        webhook.metrics.count_findings(&ruled);
        if !request.dry_run {
            webhook.recorder.note_verdict(workload, &ruled, false);
        }
    }
    if let Some(more @ 1..) = stranded.len().checked_sub(MOST_NAMED) {
        let more = count(more, "more workload");
        warnings.push(format!(
            "[{check}] This also strands {more}; plimsoll why lists them all"
        ));
    }
    tracing::info!(
        verdict,
        check,
        namespace = request.namespace.as_str(),
        changed = format!("{} \"{}\"", request.kind.kind, request.name),
        user = request.user_info.username.as_str(),
        dry_run = request.dry_run,
        findings = stranded.len(),
        "{}",
        warnings[0]
    );
    Answer {
        verdict,
        warnings,
        ..Answer::allowed()
    }
}
