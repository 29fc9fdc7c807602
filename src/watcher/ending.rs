//! Whose deploys the policy lets the watcher end.

use std::borrow::Cow;

use super::state::Watcher;
use crate::client::rights::Feature;
use crate::diagnose::Trouble;
use crate::model::names;
use crate::model::workload::Kind;
use crate::policy::{Diagnose, Mode, Policy, Signal};

/// The terms on which a workload in this trouble is ended; `None` if it is left alone.
pub fn terms<'a>(
    watcher: &Watcher,
    policy: &'a Policy,
    namespace: &str,
    kind: Kind,
    trouble: &Trouble,
) -> Option<Cow<'a, Diagnose>> {
    let (cluster, may_stall) = (watcher.cluster(), watcher.has(Feature::EndDeploys));
    let labels = cluster.namespace_labels(namespace);
    let terms = policy.diagnose_in(&labels);
    let has_a_signal = match kind {
        Kind::Deployment => may_stall && terms.stall && !terms.signals.is_empty(),
        Kind::StatefulSet | Kind::DaemonSet => {
            may_stall && terms.stall && terms.signals.contains(&Signal::Stalled)
        }
        Kind::Job => terms.fail_jobs && watcher.has(Feature::FailJobs),
        _ => false,
    };
    let is_left_alone = names::is_off_limits(namespace, &cluster.own_namespace)
        || policy.exempts_namespace(namespace)
        || policy.mode_in(&labels) == Mode::Warn;
    (has_a_signal && !is_left_alone && trouble.holds_up_a_deploy && !trouble.is_final)
        .then_some(terms)
}
