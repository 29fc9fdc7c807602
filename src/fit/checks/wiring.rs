//! `wiring`: objects that point at each other do not match. This file has the part that the webhook runs: an update
//! takes a workload's pods out of a Service. The rest needs a whole release, and is in `fit::wiring`. Nothing is proved,
//! because the same apply may change the Service too.

use crate::cache::kinds::services::Services;
use crate::cache::watched;
use crate::fit::definition::{Check, RunsOn, Trait};
use crate::fit::finding::Finding;
use crate::fit::inputs::Case;
use crate::model::k8s::release::Release;
use crate::policy::Action;

pub const CHECK: Check = Check {
    name: "wiring",
    default: Action::Warn,
    needs: &[watched::<Services>()],
    runs_on: &[RunsOn::PodSet(find)],
    traits: &[Trait::RereadsBeforeWarning],
};

/// Two probes speak different protocols to one port. Only `fit::wiring` finds this.
pub const PROBES: Check = Check {
    name: "probes",
    default: Action::Warn,
    needs: &[],
    runs_on: &[],
    traits: &[],
};

/// A probe uses a port that nothing else names. It is off by default, because many programs answer probes on a port
/// that their charts do not declare.
pub const PROBE_PORT: Check = Check {
    name: "probe-port",
    default: Action::Ignore,
    ..PROBES
};

fn find(case: &Case<'_>, found: &mut Vec<Finding>) {
    let (workload, labels) = (case.workload, &case.set.template.metadata.labels);
    let Some((_, old)) = case.previous.filter(|(_, old)| old.count > 0) else {
        return;
    };
    let old_labels = &old.template.metadata.labels;
    // Flux and `kubectl diff` dry-run every object of a release before they apply any.
    let may_follow = case.inputs.is_dry_run && Release::is_managed(&workload.meta);
    if old_labels == labels || may_follow || !workload.is_long_running() {
        return;
    }
    let template = case.set.spec_path.trim_end_matches(".spec");
    let services = case.store::<Services>();
    services.for_each_in(&workload.meta.namespace, |name, selector| {
        let mut wanted = selector.match_labels.iter();
        let lost = wanted.find(|(key, value)| labels.get(key) != Some(*value));
        if let Some((key, value)) = lost.filter(|_| selector.matches(old_labels)) {
            let finding = Finding::new(
                format!("Service \"{name}\" selects its pods by {key}={value}, and the new pods lack that label"),
                format!("{template}.metadata.labels"),
                "keep the label, or change the Service's selector too",
            );
            found.push(finding.about(name).unproved());
        }
    });
}
