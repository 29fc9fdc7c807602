//! A claim that is bound only once a pod mounts it, and that no pod mounts. Helm waits for it until its timeout.

use serde::Deserialize;
use serde_json::json;

use super::{Backend, WiredObject, Wiring};
use crate::cache::Stores;
use crate::cache::kinds::cluster::storage::StorageClasses;
use crate::fit::finding::Finding;
use crate::model::k8s::storage::ClaimObject;

fn mounts(backend: &Backend, claim: &str) -> bool {
    let workload = &backend.workload;
    let mut named = backend.template.spec.volumes.iter();
    let mut made = workload.claims.iter();
    named.any(|it| {
        it.persistent_volume_claim
            .as_ref()
            .is_some_and(|it| it.name == claim)
    }) || made.any(|set| {
        set.template_of(claim, &workload.meta.name, i64::MAX)
            .is_some()
    })
}

pub(super) fn find(wiring: &Wiring, object: &WiredObject, stores: &Stores) -> Option<Finding> {
    let claim = ClaimObject {
        metadata: object.meta.clone(),
        ..ClaimObject::deserialize(json!({"spec": object.spec})).ok()?
    };
    let classes = stores.get::<StorageClasses>();
    let class = classes.get("", &claim.class().or_else(|| classes.default_class())?)?;
    let is_pending = object.status["phase"] != "Bound" && claim.spec.volume_name.is_empty();
    let may_be_mounted = wiring.has_operator
        || (wiring.backends.is_empty() && !wiring.rules_out(&["Deployment"]))
        || wiring
            .backends
            .iter()
            .any(|it| mounts(it, &object.meta.name));
    let message = format!(
        "no pod mounts it, and StorageClass \"{}\" binds a claim only for a pod, so it stays Pending and helm --wait times out",
        class.name
    );
    (class.waits_for_a_pod && is_pending && !may_be_mounted).then(|| {
        Finding::new(
            message,
            "metadata.name",
            "mount it in a workload, or remove it",
        )
    })
}
