//! `ConfigMissing`: a Secret, a ConfigMap, a key or a device claim that is not there, and what may bring it.

use std::sync::Arc;

use super::unhealthy_pod::UnhealthyPod;
use crate::cache::kinds::secret_makers::{
    Certificates, ExternalSecrets, Progress, SealedSecrets, SecretMaker,
};
use crate::diagnose::fault::Fault;
use crate::diagnose::trouble::Prospect;
use crate::model::cause::Cause;
use crate::model::text::one_line;

/// The scheduler looks at a pod within this many seconds.
const SCHEDULING: i64 = 20;

pub fn secret_makers(
    UnhealthyPod { pod, context, .. }: &UnhealthyPod<'_>,
) -> Vec<Arc<SecretMaker>> {
    let all = [
        context
            .store::<ExternalSecrets>()
            .in_namespace(&pod.namespace),
        context
            .store::<SealedSecrets>()
            .in_namespace(&pod.namespace),
        context.store::<Certificates>().in_namespace(&pod.namespace),
    ];
    all.concat()
}

pub fn awaiting(maker: &SecretMaker) -> Prospect {
    Prospect::Awaiting(format!(
        "{}, which makes the Secret \"{}\"",
        maker.label, maker.secret
    ))
}

/// `error` is the kubelet's, and `context` says where it came up. `None` if it is about something else.
pub fn find(unhealthy: &UnhealthyPod<'_>, context: &str, error: &str) -> Option<Fault> {
    let lacks_object = (error.contains("secret \"") || error.contains("configmap \""))
        && error.contains("not found");
    let lacks_key =
        error.contains("couldn't find key") || error.contains("references non-existent");
    let fault = |fix: &str| Fault::new(Cause::ConfigMissing, format!("{context}: {error}"), fix);
    if !lacks_object && !lacks_key {
        return None;
    }
    let is_named = |maker: &&Arc<SecretMaker>| {
        error.contains(&format!("secret \"{}\" not found", maker.secret))
            || error.ends_with(&format!(" in Secret {}/{}", unhealthy.pod.namespace, maker.secret))
            // For a volume, the kubelet names only the key.
            || (error.contains("non-existent secret key") && maker.progress == Progress::AtWork)
    };
    let makers = secret_makers(unhealthy);
    Some(match makers.iter().find(is_named) {
        Some(maker) if maker.progress == Progress::Failed => fault(&format!(
            "mend {}, which has failed to make it",
            maker.label
        )),
        Some(maker) if lacks_object || maker.progress == Progress::AtWork => {
            fault(&format!("if it does not come, see {}", maker.label)).with(awaiting(maker))
        }
        _ if lacks_key => fault("add that key, or correct the reference"),
        _ => fault("create it in the pod's namespace, or correct the reference"),
    })
}

/// The scheduler does not look at a pod, and so gives it no condition, until its ResourceClaims exist.
pub fn of_device_claims(unhealthy: &UnhealthyPod<'_>) -> Option<Fault> {
    let claim = unhealthy.spec.resource_claims.first()?;
    let fix = "create it in the pod's namespace, or correct resourceClaims";
    let message = match (
        unhealthy.latest("FailedResourceClaimCreation"),
        &claim.resource_claim_template_name,
    ) {
        (Some(event), _) => format!(
            "its ResourceClaim cannot be made from its ResourceClaimTemplate: {}",
            one_line(&event.message, 400)
        ),
        _ if unhealthy.seconds_since(unhealthy.pod.created.time()) < SCHEDULING => return None,
        _ if unhealthy.spec.scheduler_name != "default-scheduler" => return None,
        (None, Some(template)) => {
            format!("it is not scheduled until ResourceClaimTemplate \"{template}\" exists")
        }
        (None, None) => format!(
            "it is not scheduled until ResourceClaim \"{}\" exists",
            claim.resource_claim_name.as_ref()?
        ),
    };
    Some(Fault::new(Cause::ConfigMissing, message, fix))
}
