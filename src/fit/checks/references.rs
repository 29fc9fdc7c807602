//! `references`: the pod names a PriorityClass, RuntimeClass or ServiceAccount that does not exist.

use crate::cache::kinds::cluster::priority_classes::PriorityClasses;
use crate::cache::kinds::cluster::runtime_classes::RuntimeClasses;
use crate::cache::kinds::service_accounts::ServiceAccounts;
use crate::cache::{Watched, watched};
use crate::fit::definition::{Check, RunsOn};
use crate::fit::finding::Finding;
use crate::fit::inputs::Case;
use crate::model::Str;
use crate::model::k8s::release::Release;
use crate::model::text::likely_meant;
use crate::policy::Action;

pub const CHECK: Check = Check {
    name: "references",
    default: Action::Warn,
    needs: &[
        watched::<PriorityClasses>(),
        watched::<RuntimeClasses>(),
        watched::<ServiceAccounts>(),
    ],
    runs_on: &[RunsOn::PodSet(find)],
    traits: &[],
};

fn find(case: &Case<'_>, found: &mut Vec<Finding>) {
    let (pod, namespace) = (case.pod.spec, &case.workload.meta.namespace);
    if !matches!(
        pod.priority_class_name.as_str(),
        "system-node-critical" | "system-cluster-critical"
    ) {
        found.extend(missing::<PriorityClasses>(
            case,
            "",
            &pod.priority_class_name,
            "priorityClassName",
        ));
    }
    found.extend(missing::<RuntimeClasses>(
        case,
        "",
        &pod.runtime_class_name,
        "runtimeClassName",
    ));
    // Flux and `kubectl diff` dry-run every object of a release before they apply any.
    let may_be_brought = case.inputs.is_dry_run && Release::is_managed(&case.workload.meta);
    if pod.service_account_name != "default" && !may_be_brought {
        found.extend(missing::<ServiceAccounts>(
            case,
            namespace,
            &pod.service_account_name,
            "serviceAccountName",
        ));
    }
}

fn missing<K: Watched>(
    case: &Case<'_>,
    namespace: &str,
    name: &str,
    field: &str,
) -> Option<Finding> {
    let (store, kind) = (case.store::<K>(), K::RESOURCE.kind);
    if name.is_empty() || store.get(namespace, name).is_some() || !store.is_complete_in(namespace) {
        return None;
    }
    let others = store.select(namespace, |name, _| Str::from(name));
    let fix = match likely_meant(name, others.iter().take(200).map(Str::as_str)) {
        Some(meant) => format!("did you mean \"{meant}\"?"),
        None => "create it, or correct the name".into(),
    };
    let message = format!("{kind} \"{name}\" does not exist, so no pod can be created");
    Some(Finding::new(message, case.path(field), fix).about(format!("{kind} {name}")))
}
