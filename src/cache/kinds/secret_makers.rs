//! The objects from which a controller makes a Secret. Plimsoll reads no Secret but its own.

use serde::Deserialize;

use crate::cache::kind::{Resource, Scope, Watched};
use crate::cache::stores::{WatchedKind, watched};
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
    /// Otherwise it only adds keys to a Secret that something else has to make.
    pub creates_it: bool,
    pub progress: SecretProgress,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum SecretProgress {
    AtWork,
    Done,
    /// Its last attempt failed, and its controller goes on trying.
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

fn trim(
    MakerObject {
        metadata,
        spec,
        status,
    }: MakerObject,
    kind: &str,
    outcome: &str,
) -> SecretMaker {
    let is = |name: &str, value: &str| {
        status
            .conditions
            .get(name)
            .is_some_and(|c| c.status == value)
    };
    // A Certificate is not ready while it is being issued, too.
    let failure = if kind == "Certificate" {
        "Issuing"
    } else {
        outcome
    };
    // A SealedSecret has neither field: its Secret always has the SealedSecret's own name.
    let names = [spec.secret_name, spec.target.name];
    SecretMaker {
        label: format!("{kind} \"{}\"", metadata.name),
        secret: names
            .into_iter()
            .find(|name| !name.is_empty())
            .unwrap_or(metadata.name),
        creates_it: !matches!(spec.target.creation_policy.as_str(), "Merge" | "None"),
        progress: match (is(outcome, "True"), is(failure, "False")) {
            (true, _) => SecretProgress::Done,
            (false, true) if kind == "ExternalSecret" => SecretProgress::Retrying,
            (false, true) => SecretProgress::Failed,
            (false, false) => SecretProgress::AtWork,
        },
    }
}

macro_rules! secret_maker {
    ($name:ident, $api_version:literal, $kind:literal, $plural:literal, $outcome:literal) => {
        pub struct $name;

        impl Watched for $name {
            const RESOURCE: Resource =
                Resource::new($api_version, $kind, $plural, Scope::WorkloadNamespace).discovered();
            type Object = MakerObject;
            type Row = SecretMaker;

            fn trim(object: MakerObject) -> Option<SecretMaker> {
                Some(trim(object, $kind, $outcome))
            }
        }
    };
}

secret_maker!(
    ExternalSecrets,
    "external-secrets.io/v1",
    "ExternalSecret",
    "externalsecrets",
    "Ready"
);
secret_maker!(
    SealedSecrets,
    "bitnami.com/v1alpha1",
    "SealedSecret",
    "sealedsecrets",
    "Synced"
);
secret_maker!(
    Certificates,
    "cert-manager.io/v1",
    "Certificate",
    "certificates",
    "Ready"
);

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
