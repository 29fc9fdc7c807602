//! Whether the policy and the watcher's rights allow it to end a workload's deploys.

use std::borrow::Cow;

use super::state::Watcher;
use crate::client::rights::Feature;
use crate::diagnose::Problem;
use crate::model::names;
use crate::model::workload::Kind;
use crate::policy::{Diagnose, Mode, Policy, Signal};

pub struct EndingPermission<'a> {
    pub policy: Cow<'a, Diagnose>,
    /// In `mode: warn`, a deploy that would have been ended is only recorded in the Report.
    pub is_warn_mode: bool,
}

/// Returns `None` if such a problem never ends a deploy of this kind in this namespace.
pub fn permission<'a>(
    watcher: &Watcher,
    policy: &'a Policy,
    namespace: &str,
    kind: Kind,
    problem: &Problem,
) -> Option<EndingPermission<'a>> {
    let cluster = watcher.cluster();
    let labels = cluster.namespace_labels(namespace);
    let diagnose = policy.diagnose_in(&labels);
    let is_warn_mode = policy.mode_in(&labels) == Mode::Warn;
    let may = |feature: Feature| is_warn_mode || watcher.has(feature);
    let may_signal = diagnose.stall && may(Feature::EndDeploys);
    let has_a_signal = match kind {
        Kind::Deployment => may_signal && !diagnose.signals.is_empty(),
        Kind::StatefulSet | Kind::DaemonSet => {
            may_signal && diagnose.signals.contains(&Signal::Stalled)
        }
        Kind::Job => {
            let is_free_to_fail =
                may_signal && diagnose.fail_hooks && problem.is_of_an_unstarted_hook;
            (diagnose.fail_jobs || is_free_to_fail) && may(Feature::FailJobs)
        }
        _ => false,
    };
    let is_left_alone = names::is_off_limits(namespace, &cluster.own_namespace)
        || policy.exempts_namespace(namespace);
    (has_a_signal && !is_left_alone).then_some(EndingPermission {
        policy: diagnose,
        is_warn_mode,
    })
}
