//! Whether a workload that runs now could start its next pod. A `Risk` is what the checks would find if the running
//! template were applied today (`template`), a quota that has no room for a replacement (`quota`), or an object that
//! the pod uses and that is gone (`missing`). `nodes` says which nodes count. To judge a change before it is made, a
//! caller finds the risks with and without it, and keeps those that are new.

mod inputs;
mod missing;
pub mod nodes;
mod quota;
mod report;
mod template;
#[cfg(test)]
mod tests;

pub use self::inputs::RiskInputs;
pub use self::missing::of_pull_secret;
pub use self::report::Risk;
use super::checks::stranded;
use super::engine::ruling::Judge;
use super::inputs::pod_changes;
use crate::cache::kinds::cluster::namespaces::Namespaces;
use crate::model::k8s::pod::PodObject;
use crate::model::workload::Workload;

#[derive(Default)]
pub struct Risks {
    pub all: Vec<Risk>,
    /// The template fails a check, but admission may change its pods. The caller should ask again with a sample pod.
    pub wants_sample_pod: bool,
}

/// Whether risks are looked for in this workload at all.
pub fn is_examined(workload: &Workload, inputs: &RiskInputs<'_>) -> bool {
    let namespace = &workload.meta.namespace;
    let row = inputs.checks.stores.get::<Namespaces>().get("", namespace);
    workload.expects_more_pods()
        && !workload.is_made_by_kubernetes()
        && !inputs.policy.exempts_namespace(namespace)
        && row.is_none_or(|namespace| !namespace.is_deleting)
        && !Judge::new(workload.into(), &inputs.checks, inputs.policy)
            .is_switched_off(&stranded::CHECK)
}

pub fn find(workload: &Workload, inputs: &RiskInputs<'_>, sample_pod: Option<&PodObject>) -> Risks {
    if !is_examined(workload, inputs) {
        return Risks::default();
    }
    let of_template = template::find(workload, inputs, sample_pod);
    let wants_sample_pod = sample_pod.is_none()
        && !of_template.is_empty()
        && workload.is_long_running()
        && pod_changes::may_have_sample_pod(workload);
    let is_resized = || pod_changes::resizer(inputs.checks.stores, workload).is_some();
    let is_in_doubt = |risk: &Risk| {
        risk.found.finding.doubt.is_some() || (risk.depends_on_requests && is_resized())
    };
    let mut all = missing::find(workload, inputs);
    for risk in of_template {
        if (sample_pod.is_some() || !is_in_doubt(&risk))
            && !all.iter().any(|it| it.repeats(&risk.found))
        {
            all.push(risk);
        }
    }
    Risks {
        all,
        wants_sample_pod,
    }
}

/// The risks that a change brings. Those that the workload already had are left out.
pub fn brought_by(
    [before, after]: [&RiskInputs<'_>; 2],
    workload: &Workload,
    sample_pod: Option<&PodObject>,
) -> Risks {
    let mut risks = find(workload, after, sample_pod);
    if !risks.all.is_empty() {
        let known = find(workload, before, sample_pod).all;
        risks
            .all
            .retain(|risk| !known.iter().any(|it| it.is_like(risk)));
    }
    risks
}
