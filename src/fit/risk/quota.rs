//! Quotas that would refuse a replacement pod. Kubernetes never stops a pod for a quota that is lowered, so a
//! namespace can use more than its quota allows. It then admits no pod that needs any of that.

use super::report::Risk;
use crate::fit::finding::{Finding, MOST_FINDINGS};
use crate::fit::inputs::CheckInputs;
use crate::fit::quota::total;
use crate::model::api::cause::Cause;
use crate::model::quantity::Quantity;
use crate::model::resources::demand::EffectivePod;
use crate::model::resources::quota::Charge;
use crate::model::workload::{Kind, Workload};

pub fn find(workload: &Workload, pod: &EffectivePod<'_>, inputs: &CheckInputs<'_>) -> Vec<Risk> {
    let quotas = inputs.quotas_for(&workload.meta.namespace, pod);
    let charges = quotas
        .iter()
        .flat_map(|quota| quota.charges(&pod.footprint));
    let risks = charges.filter_map(|charge| {
        let used = match &inputs.usage {
            Some(usage) => usage.held(charge.quota, charge.key).map(|held| held.total),
            None => charge.quota.used.get(charge.key).copied(),
        };
        shortage(workload, charge, used.unwrap_or_default())
    });
    risks.take(MOST_FINDINGS).collect()
}

fn shortage(workload: &Workload, charge: Charge<'_>, used: Quantity) -> Option<Risk> {
    let Charge {
        quota,
        key,
        hard,
        per_pod,
    } = charge;
    // A Job can run its pods one after another.
    let at_once = if workload.is_long_running() {
        workload.desired_pods()
    } else {
        1
    };
    let own = per_pod * at_once;
    let needed = if workload.kind == Kind::Job {
        own
    } else {
        own.max(used)
    };
    if needed <= hard {
        return None;
    }
    let mut message = format!("ResourceQuota \"{}\" allows {key} {hard}", quota.name);
    if own <= hard {
        message += &format!(", and {used} is in use");
    }
    let fix = format!("raise it to {needed}, or ask for less");
    let at = workload.pod_sets[0].spec_path.as_str();
    let finding = Finding::new(message, at, fix).about(format!("{} {key}", quota.name));
    let has_size = !finding.counts_pods();
    Some(Risk {
        spares_some_pods: per_pod <= hard,
        each: has_size.then_some(per_pod),
        depends_on_requests: has_size && own > hard,
        ..Risk::new(Cause::QuotaExceeded, &total::CHECK, finding)
    })
}
