//! The objects from which a controller makes a Secret. Plimsoll reads no Secret but its own.

use serde::Deserialize;

use crate::cache::kind::{Resource, Scope, Watched};
use crate::cache::stores::{WatchedKind, watched};
use crate::model::Str;
use crate::model::meta::{Conditions, Head, Meta};
use crate::model::pod_spec::LocalReference;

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
    pub progress: Progress,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Progress {
    AtWork,
    Done,
    Failed,
}

/// The fields of all three kinds together.
#[derive(Default, Deserialize)]
#[serde(default)]
pub struct MakerObject {
    metadata: Meta,
    spec: Spec,
    status: Status,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Spec {
    secret_name: Str,
    target: LocalReference,
    template: Head,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Status {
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
    let names = [
        spec.secret_name,
        spec.target.name,
        spec.template.metadata.name,
    ];
    SecretMaker {
        label: format!("{kind} \"{}\"", metadata.name),
        secret: names
            .into_iter()
            .find(|name| !name.is_empty())
            .unwrap_or(metadata.name),
        progress: match (is(outcome, "True"), is(failure, "False")) {
            (true, _) => Progress::Done,
            (false, true) => Progress::Failed,
            (false, false) => Progress::AtWork,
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
