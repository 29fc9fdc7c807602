//! Whose deploys the policy lets the watcher end.

use std::borrow::Cow;

use super::state::Watcher;
use crate::client::rights::Feature;
use crate::model::names;
use crate::model::workload::Kind;
use crate::policy::{Diagnose, Mode, Policy, Signal};

pub struct EndingPermission<'a> {
    pub policy: Cow<'a, Diagnose>,
    /// In `mode: warn`, what would have been ended is only recorded.
    pub is_trial: bool,
}

/// `None` if such workloads are left alone in this namespace.
pub fn permission<'a>(
    watcher: &Watcher,
    policy: &'a Policy,
    namespace: &str,
    kind: Kind,
) -> Option<EndingPermission<'a>> {
    let cluster = watcher.cluster();
    let labels = cluster.namespace_labels(namespace);
    let (terms, is_trial) = (
        policy.diagnose_in(&labels),
        policy.mode_in(&labels) == Mode::Warn,
    );
    let may = |feature: Feature| is_trial || watcher.has(feature);
    let may_stall = terms.stall && may(Feature::EndDeploys);
    let has_a_signal = match kind {
        Kind::Deployment => may_stall && !terms.signals.is_empty(),
        Kind::StatefulSet | Kind::DaemonSet => {
            may_stall && terms.signals.contains(&Signal::Stalled)
        }
        Kind::Job => terms.fail_jobs && may(Feature::FailJobs),
        _ => false,
    };
    let is_left_alone = names::is_off_limits(namespace, &cluster.own_namespace)
        || policy.exempts_namespace(namespace);
    (has_a_signal && !is_left_alone).then_some(EndingPermission {
        policy: terms,
        is_trial,
    })
}
