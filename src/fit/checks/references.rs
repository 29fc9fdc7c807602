//! `references`: the pod names a PriorityClass, RuntimeClass or ServiceAccount that does not exist, or needs a claim
//! of a StorageClass that does not.

use crate::cache::kinds::cluster::priority_classes::PriorityClasses;
use crate::cache::kinds::cluster::runtime_classes::RuntimeClasses;
use crate::cache::kinds::cluster::storage::{Binding, Claims, StorageClasses, Volumes};
use crate::cache::kinds::service_accounts::ServiceAccounts;
use crate::cache::{Watched, watched};
use crate::fit::definition::{Check, RunsOn};
use crate::fit::finding::Finding;
use crate::fit::inputs::Case;
use crate::model::Str;
use crate::model::k8s::release::Release;
use crate::model::k8s::storage::ClaimTemplate;
use crate::model::text::likely_meant;
use crate::policy::Action;

pub const CHECK: Check = Check {
    name: "references",
    default: Action::Warn,
    needs: &[
        watched::<PriorityClasses>(),
        watched::<RuntimeClasses>(),
        watched::<ServiceAccounts>(),
        watched::<StorageClasses>(),
        watched::<Claims>(),
        watched::<Volumes>(),
    ],
    runs_on: &[RunsOn::PodSet(find)],
    traits: &[],
};

/// Limits the work, since a missing class is looked for among all the volumes.
const MOST_CLAIMS: usize = 32;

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
    if may_be_brought {
        return;
    }
    if pod.service_account_name != "default" {
        found.extend(missing::<ServiceAccounts>(
            case,
            namespace,
            &pod.service_account_name,
            "serviceAccountName",
        ));
    }
    let classes = classes_to_bind(case).take(MOST_CLAIMS);
    found.extend(classes.filter_map(|(class, at)| missing_class(case, &class, at)));
}

/// The fix, if there is no such object.
fn fix_for_absent<K: Watched>(case: &Case<'_>, namespace: &str, name: &str) -> Option<String> {
    let store = case.store::<K>();
    if name.is_empty() || store.get(namespace, name).is_some() || !store.is_complete_in(namespace) {
        return None;
    }
    let others = store.select(namespace, |name, _| Str::from(name));
    let meant = likely_meant(name, others.iter().take(200).map(Str::as_str));
    Some(match meant {
        Some(meant) => format!("did you mean \"{meant}\"?"),
        None => "create it, or correct the name".into(),
    })
}

fn missing<K: Watched>(
    case: &Case<'_>,
    namespace: &str,
    name: &str,
    field: &str,
) -> Option<Finding> {
    let (fix, kind) = (
        fix_for_absent::<K>(case, namespace, name)?,
        K::RESOURCE.kind,
    );
    let message = format!("{kind} \"{name}\" does not exist, so no pod can be created");
    Some(Finding::new(message, case.path(field), fix).about(format!("{kind} {name}")))
}

/// The classes of the pod's claims that are not bound yet, each with the path of the field that leads to it.
fn classes_to_bind(case: &Case<'_>) -> impl Iterator<Item = (Str, String)> {
    let (claims, meta) = (case.store::<Claims>(), &case.workload.meta);
    let last_pod = case.replicas.max(1) - 1;
    let of_set = case.workload.claims.iter().flat_map(move |set| {
        let is_unbound = move |(_, template): &(usize, &ClaimTemplate)| {
            let name = set.name(template, &meta.name, last_pod);
            let claim = claims.get(&meta.namespace, &name);
            claims.is_complete_in(&meta.namespace) && claim.is_none_or(|it| !it.is_bound())
        };
        let unbound = set.templates.iter().enumerate().filter(is_unbound);
        unbound.filter_map(|(index, template)| {
            let at = format!("spec.volumeClaimTemplates[{index}].spec.storageClassName");
            Some((template.class.clone()?, at))
        })
    });
    let volumes = case.pod.spec.volumes.iter().enumerate();
    let of_ephemeral = volumes.filter_map(|(index, volume)| {
        let template = volume.ephemeral.as_ref()?.volume_claim_template.as_ref()?;
        let field = format!("volumes[{index}].ephemeral.volumeClaimTemplate.spec.storageClassName");
        Some((template.class.clone()?, case.path(&field)))
    });
    let of_named = case.named_claims().filter_map(move |(name, at)| {
        let claim = claims.get(&meta.namespace, name)?;
        // A claim with no uid is from the input of `plimsoll check`, and may be bound in the cluster. `catalog` judges it.
        let is_pending = matches!(&claim.binding, Binding::Unbound(uid) if !uid.is_empty());
        Some((claim.class.clone().filter(|_| is_pending)?, at))
    });
    of_set.chain(of_ephemeral).chain(of_named)
}

/// It is not proved, since someone may yet make a volume of that class.
fn missing_class(case: &Case<'_>, name: &Str, at: String) -> Option<Finding> {
    let (fix, volumes) = (
        fix_for_absent::<StorageClasses>(case, "", name)?,
        case.store::<Volumes>(),
    );
    let free = volumes.filter(|volume| volume.free_class.as_ref() == Some(name));
    let message = format!("StorageClass \"{name}\" does not exist, so its claim cannot be bound");
    (free.is_empty() && volumes.is_complete()).then(|| {
        Finding::new(message, at, fix)
            .about(format!("class {name}"))
            .unproved()
    })
}
