//! `ConfigMissing`: a Secret, ConfigMap, key or ResourceClaim does not exist, though something may create it.

use std::sync::Arc;

use crate::cache::kinds::secret_makers::{self, SecretMaker, SecretProgress};
use crate::cache::kinds::workloads::events::Events;
use crate::diagnose::causes::unhealthy_pod::UnhealthyPod;
use crate::diagnose::pod_problem::PodProblem;
use crate::diagnose::problem::OutlookDetail;
use crate::diagnose::revision::named::NamedObject;
use crate::model::api::cause::Cause;
use crate::model::k8s::event::OPERATOR_AT_WORK;
use crate::model::text::one_line;

/// The scheduler looks at a pod within this many seconds.
const SCHEDULE_TIME: i64 = 20;
/// An apply may send a custom resource this many seconds before the workload.
const APPLY_TIME: i64 = 10;

pub fn secret_makers(
    UnhealthyPod { pod, context, .. }: &UnhealthyPod<'_>,
) -> Vec<Arc<SecretMaker>> {
    secret_makers::in_namespace(context.inputs.stores, &pod.namespace)
}

pub fn awaiting(maker: &SecretMaker) -> OutlookDetail {
    OutlookDetail::Awaiting(format!(
        "{}, which makes the Secret \"{}\"",
        maker.label, maker.secret
    ))
}

/// The Secret, ConfigMap or key that a kubelet's error says is missing.
fn missing(error: &str) -> Option<NamedObject> {
    let after = |words: &str| Some(error.split_once(words)?.1);
    if let Some(rest) = after("couldn't find key ") {
        let (key, object) = rest.split_once(" in ")?;
        let kind = if object.starts_with("Secret") {
            "Secret"
        } else {
            "ConfigMap"
        };
        return Some(NamedObject::new(kind, object.rsplit('/').next()?).with_key(key));
    }
    let wordings = [
        ("Secret", "secret \"", "non-existent secret key: "),
        ("ConfigMap", "configmap \"", "non-existent config key: "),
    ];
    wordings.into_iter().find_map(|(kind, object, key)| {
        // For a volume, the kubelet names only the key.
        let key = after(key).and_then(|rest| rest.split([',', ']', ' ']).next());
        let name = after(object).and_then(|rest| rest.split_once("\" not found"));
        let of_key = key.map(|key| NamedObject::new(kind, "").with_key(key));
        of_key.or(name.map(|(name, _)| NamedObject::new(kind, name)))
    })
}

/// Awaits the namespace's custom resource with the newest Event, if that came after the deploy began.
fn operator_at_work(unhealthy: &UnhealthyPod<'_>) -> Option<OutlookDetail> {
    let UnhealthyPod { pod, context, .. } = unhealthy;
    let began = unhealthy
        .revision
        .began()
        .unwrap_or(context.now)
        .as_second()
        - APPLY_TIME;
    let events = context.store::<Events>().in_namespace(&pod.namespace);
    let since = events
        .iter()
        .filter(|it| it.reason == OPERATOR_AT_WORK && it.last.as_second() >= began);
    let event = since.max_by_key(|event| event.last)?;
    let what = format!(
        "{}, whose operator is active and may create the Secret",
        event.message
    );
    Some(unhealthy.awaiting(event.last, what))
}

/// The problem, if the kubelet's `error` is about a missing object. `context` starts the message.
pub fn find(unhealthy: &UnhealthyPod<'_>, context: &str, error: &str) -> Option<PodProblem> {
    let named = missing(error)?;
    let (is_secret, lacks_key) = (named.kind == "Secret", named.key.is_some());
    let problem = |fix: &str| {
        PodProblem::new(Cause::ConfigMissing, format!("{context}: {error}"), fix)
            .missing(named.clone())
    };
    let is_its_maker = |maker: &&Arc<SecretMaker>| {
        let is_at_it = maker.progress.is_under_way();
        let is_named = maker.secret == named.name || (named.name.is_empty() && is_at_it);
        is_secret && is_named && (lacks_key || maker.creates_it)
    };
    let makers = secret_makers(unhealthy);
    let maker = makers.iter().find(is_its_maker);
    Some(match maker.map(|maker| (maker, maker.progress)) {
        Some((maker, SecretProgress::Failed)) => problem(&format!(
            "repair {}, which has failed to create the Secret",
            maker.label
        )),
        Some((maker, SecretProgress::Retrying)) => {
            let what = format!("{}, which has failed and tries again", maker.label);
            problem(&format!("if it keeps failing, repair {}", maker.label))
                .with(OutlookDetail::Outage(what))
        }
        Some((maker, progress)) if !lacks_key || progress == SecretProgress::AtWork => problem(
            &format!("if the Secret does not appear, check {}", maker.label),
        )
        .with(awaiting(maker)),
        _ => {
            let problem = problem(if lacks_key {
                "add that key, or correct the reference"
            } else {
                "create it in the pod's namespace, or correct the reference"
            });
            // If an operator controls this workload, its Events do not suggest that a Secret is coming.
            let may_be_made = is_secret && maker.is_none() && !unhealthy.group.is_controlled();
            let awaited = may_be_made.then(|| operator_at_work(unhealthy));
            problem.with(awaited.flatten().unwrap_or(OutlookDetail::Quiet))
        }
    })
}

/// The scheduler does not look at a pod, and so gives it no condition, until its ResourceClaims exist.
pub fn of_device_claims(unhealthy: &UnhealthyPod<'_>) -> Option<PodProblem> {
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
        _ if unhealthy.seconds_since(unhealthy.pod.created.time()) < SCHEDULE_TIME => return None,
        _ if unhealthy.spec.scheduler_name != "default-scheduler" => return None,
        (None, Some(template)) => {
            format!("it is not scheduled until ResourceClaimTemplate \"{template}\" exists")
        }
        (None, None) => format!(
            "it is not scheduled until ResourceClaim \"{}\" exists",
            claim.resource_claim_name.as_ref()?
        ),
    };
    let named = match &claim.resource_claim_template_name {
        Some(template) => NamedObject::new("ResourceClaimTemplate", template),
        None => NamedObject::new("ResourceClaim", claim.resource_claim_name.as_ref()?),
    };
    Some(PodProblem::new(Cause::ConfigMissing, message, fix).missing(named))
}
