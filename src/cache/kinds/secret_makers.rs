//! The objects from which a controller makes a Secret. They are watched because Plimsoll may not read Secrets.

use std::sync::Arc;

use serde::Deserialize;

use crate::cache::kind::{Resource, Scope, Watched};
use crate::cache::stores::{Stores, WatchedKind, watched};
use crate::model::Str;
use crate::model::k8s::meta::{Conditions, Meta};

pub const ALL: [WatchedKind; 3] = [
    watched::<ExternalSecrets>(),
    watched::<SealedSecrets>(),
    watched::<Certificates>(),
];

#[derive(Clone, Debug, PartialEq)]
pub struct SecretMaker {
    /// `ExternalSecret "db"`.
    pub label: String,
    pub secret: Str,
    /// False if it only adds keys to a Secret that something else has to create.
    pub creates_it: bool,
    pub progress: SecretProgress,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum SecretProgress {
    AtWork,
    Done,
    /// The last attempt failed, and the controller keeps trying.
    Retrying,
    Failed,
}

impl SecretProgress {
    pub fn is_under_way(self) -> bool {
        matches!(self, Self::AtWork | Self::Retrying)
    }
}

/// The fields of all three kinds together.
#[derive(Default, Deserialize)]
#[serde(default)]
pub struct MakerObject {
    metadata: Meta,
    spec: MakerSpec,
    status: MakerStatus,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct MakerSpec {
    secret_name: Str,
    target: MakerTarget,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct MakerTarget {
    name: Str,
    creation_policy: Str,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct MakerStatus {
    conditions: Conditions,
}

/// How a kind's status conditions report its progress.
struct ProgressRules {
    /// This condition is `True` once the Secret is written.
    done: &'static str,
    /// This condition is `False` after a failed attempt.
    attempt: &'static str,
    after_failure: SecretProgress,
}

fn trim(object: MakerObject, kind: &str, rules: ProgressRules) -> SecretMaker {
    let (name, spec, conditions) = (object.metadata.name, object.spec, object.status.conditions);
    let attempt = conditions.get(rules.attempt);
    // A SealedSecret has neither field: its Secret always has the SealedSecret's name.
    let mut names = [spec.secret_name, spec.target.name].into_iter();
    SecretMaker {
        label: format!("{kind} \"{name}\""),
        secret: names.find(|name| !name.is_empty()).unwrap_or(name),
        creates_it: !matches!(spec.target.creation_policy.as_str(), "Merge" | "None"),
        progress: if conditions.if_true(rules.done).is_some() {
            SecretProgress::Done
        } else if attempt.is_some_and(|attempt| attempt.status == "False") {
            rules.after_failure
        } else {
            SecretProgress::AtWork
        },
    }
}

macro_rules! secret_maker {
    ($name:ident, $api_version:literal, $kind:literal, $plural:literal, $rules:expr) => {
        pub struct $name;

        impl Watched for $name {
            const RESOURCE: Resource =
                Resource::new($api_version, $kind, $plural, Scope::WorkloadNamespace).discovered();
            type Object = MakerObject;
            type Row = SecretMaker;

            fn trim(object: MakerObject) -> Option<SecretMaker> {
                Some(trim(object, $kind, $rules))
            }
        }
    };
}

secret_maker! {
    ExternalSecrets, "external-secrets.io/v1", "ExternalSecret", "externalsecrets",
    ProgressRules { done: "Ready", attempt: "Ready", after_failure: SecretProgress::Retrying }
}
secret_maker! {
    SealedSecrets, "bitnami.com/v1alpha1", "SealedSecret", "sealedsecrets",
    ProgressRules { done: "Synced", attempt: "Synced", after_failure: SecretProgress::Failed }
}
// `Ready=False` is not a failure here, because a Certificate also has it while it is being issued.
secret_maker! {
    Certificates, "cert-manager.io/v1", "Certificate", "certificates",
    ProgressRules { done: "Ready", attempt: "Issuing", after_failure: SecretProgress::Failed }
}

pub fn in_namespace(stores: &Stores, namespace: &str) -> Vec<Arc<SecretMaker>> {
    let all = [
        stores.get::<ExternalSecrets>().in_namespace(namespace),
        stores.get::<SealedSecrets>().in_namespace(namespace),
        stores.get::<Certificates>().in_namespace(namespace),
    ];
    all.concat()
}

#[cfg(test)]
mod tests {
    use testbed::objects::yaml;

    use super::*;

    fn maker<K: Watched<Object = MakerObject, Row = SecretMaker>>(fields: &str) -> SecretMaker {
        let object = yaml(&format!("{{metadata: {{name: own}}, {fields}}}"));
        K::trim(serde_json::from_value(object).unwrap()).unwrap()
    }

    #[test]
    fn a_sealed_secrets_secret_has_its_own_name_and_an_external_secret_is_retried() {
        let renamed = maker::<SealedSecrets>("spec: {template: {metadata: {name: other}}}");
        assert_eq!(renamed.secret, "own");
        let failing = |condition: &str| {
            format!("status: {{conditions: [{{type: {condition}, status: 'False'}}]}}")
        };
        assert_eq!(
            maker::<SealedSecrets>(&failing("Synced")).progress,
            SecretProgress::Failed
        );
        assert_eq!(
            maker::<ExternalSecrets>(&failing("Ready")).progress,
            SecretProgress::Retrying
        );
        let creates = |policy: &str| {
            maker::<ExternalSecrets>(&format!("spec: {{target: {{creationPolicy: {policy}}}}}"))
                .creates_it
        };
        assert_eq!(
            ["Owner", "Merge", "None"].map(creates),
            [true, false, false]
        );
    }
}
