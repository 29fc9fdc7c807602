//! The webhooks and admission policies, other than Plimsoll's, that may change a new pod.

use serde::Deserialize;

use crate::cache::kind::{Resource, Scope, Watched};
use crate::model::k8s::meta::Meta;
use crate::model::k8s::selector::Selector;
use crate::model::{Str, names};

/// The requests that one webhook or policy matches.
#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Reach {
    pub namespace_selector: Selector,
    pub object_selector: Selector,
    #[serde(alias = "resourceRules")]
    rules: Vec<WebhookRule>,
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct WebhookRule {
    api_groups: Vec<Str>,
    operations: Vec<Str>,
    resources: Vec<Str>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct MutatorObject {
    metadata: Meta,
    webhooks: Vec<Reach>,
    spec: PolicySpec,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct PolicySpec {
    match_constraints: Option<Reach>,
}

impl WebhookRule {
    fn covers_new_pods(&self) -> bool {
        let has = |list: &[Str], wanted: &str| {
            list.iter()
                .any(|item| [wanted, "*", "*/*"].contains(&item.as_str()))
        };
        has(&self.api_groups, "") && has(&self.operations, "CREATE") && has(&self.resources, "pods")
    }
}

fn trim(object: MutatorObject) -> Option<Vec<Reach>> {
    let mut all = object.webhooks;
    all.extend(object.spec.match_constraints);
    all.retain(|reach| reach.rules.iter().any(WebhookRule::covers_new_pods));
    (!all.is_empty() && object.metadata.name != names::REGISTRATION).then_some(all)
}

pub(super) const fn resource(kind: &'static str, plural: &'static str) -> Resource {
    Resource::new(
        "admissionregistration.k8s.io/v1",
        kind,
        plural,
        Scope::Cluster,
    )
}

pub struct MutatingWebhooks;

impl Watched for MutatingWebhooks {
    const RESOURCE: Resource = resource(
        "MutatingWebhookConfiguration",
        "mutatingwebhookconfigurations",
    )
    .optional();
    type Object = MutatorObject;
    type Row = Vec<Reach>;

    fn trim(object: MutatorObject) -> Option<Vec<Reach>> {
        trim(object)
    }
}

pub struct MutatingPolicies;

impl Watched for MutatingPolicies {
    const RESOURCE: Resource =
        resource("MutatingAdmissionPolicy", "mutatingadmissionpolicies").discovered();
    type Object = MutatorObject;
    type Row = Vec<Reach>;

    fn trim(object: MutatorObject) -> Option<Vec<Reach>> {
        trim(object)
    }
}
