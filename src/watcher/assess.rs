//! Assesses each pod group that has changed, or whose revisit is due. This task makes no API call, so a slow API server cannot delay it.

use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;
use tokio::time::{Instant, sleep, timeout_at};

use super::ending;
use super::revisits::Revisits;
use super::state::Watcher;
use crate::diagnose::ending::{Terms, advance};
use crate::diagnose::nodes::NodeNews;
use crate::model::Str;
use crate::policy::Policy;

/// How long changes are gathered, so that one assessment covers all the writes of one moment.
const GATHER: Duration = Duration::from_millis(100);
/// The least time between two rounds of revisits.
const REVISIT: Duration = Duration::from_secs(1);

pub async fn run(watcher: Arc<Watcher>) {
    let mut due = watcher.cache.group_uids();
    let mut indexed = watcher.cluster().indexed.subscribe();
    let (mut revisits, mut next_revisit) = (Revisits::default(), Instant::now());
    let mut nodes = NodeNews::default();
    let mut changes = watcher.changes.subscribe();
    loop {
        if timeout_at(next_revisit, changes.changed()).await.is_ok() {
            sleep(GATHER).await;
        }
        watcher.await_current_pods().await;
        changes.mark_unchanged();
        let (policy, started) = (watcher.cluster().policy(), Instant::now());
        due.extend(watcher.cache.take_changed());
        for uid in &due {
            revisits.forget(uid);
        }
        let is_revisit = started >= next_revisit;
        if is_revisit {
            let changed = std::mem::take(&mut *watcher.changed_namespaces.lock());
            due.extend(revisits.due(&changed, watcher.cache.now()));
        }
        if is_revisit || indexed.has_changed().unwrap_or(false) {
            indexed.mark_unchanged();
            nodes = watcher.cache.node_news(&policy);
            watcher.assessments.lock().update_nodes(&nodes.absent);
        }
        for uid in due.drain() {
            match assess(&watcher, &uid, &nodes, &policy) {
                Some((namespace, deadline)) => {
                    revisits.plan(&uid, namespace, deadline, watcher.cache.now())
                }
                None => revisits.forget(&uid),
            }
            // `block_in_place` would move the runtime to further threads, each with a heap of its own.
            tokio::task::coop::consume_budget().await;
        }
        if is_revisit {
            next_revisit = Instant::now() + (started.elapsed() * 10).clamp(REVISIT, REVISIT * 10);
        }
        due.shrink_to(1024);
        watcher.assessments.lock().mark_complete();
    }
}

/// If time alone may change the group's assessment, this returns its namespace and when its deploy is to be ended.
fn assess(
    watcher: &Watcher,
    uid: &Str,
    nodes: &NodeNews,
    policy: &Policy,
) -> Option<(Str, Option<Timestamp>)> {
    let cache = &watcher.cache;
    let Some(group) = cache.group(uid) else {
        watcher.assessments.lock().remove(uid);
        cache.lookups.forget(uid);
        // Pods whose controller is missing become a group after a few seconds, whatever happens in their namespace.
        return cache.is_pending(uid).then(|| (Str::default(), None));
    };
    let (timer, is_taking_over) = {
        let assessments = watcher.assessments.lock();
        (assessments.timer(uid), !assessments.is_complete)
    };
    let now = cache.now();
    let mut assessment = cache.assess_at(&group, nodes, policy, now);
    let timer = match timer {
        None if is_taking_over => cache.recall_timer(&group, &assessment),
        known => known,
    };
    let permission = assessment
        .problem
        .as_ref()
        .and_then(|it| ending::permission(watcher, policy, &group.namespace, group.kind(), it));
    let terms = permission.as_ref().map(|it| Terms::Watcher(&it.policy));
    let timer = advance(timer, &mut assessment, terms, now);
    let revisit = (
        group.namespace.clone(),
        assessment
            .problem
            .as_ref()
            .and_then(|it| it.decision.ends_at),
    );
    if let Some(problem) = &mut assessment.problem {
        if permission.is_some_and(|it| it.is_warn_mode) {
            problem.decision.ends_at = None;
        }
        if problem.log_source.is_some() {
            let labels = watcher.cluster().namespace_labels(&group.namespace);
            let allowed = policy.diagnose_in(&labels).log_lines.0.into();
            problem.wants_log_lines = allowed > 0 && problem.holds_up_a_deploy;
            // `diagnose.logLines` may have been lowered since the log was read.
            let excess = problem.log.len().saturating_sub(allowed);
            problem.log.drain(..excess);
        }
    }
    let mut assessments = watcher.assessments.lock();
    assessments
        .update(uid, group, assessment, timer, now)
        .then_some(revisit)
}
