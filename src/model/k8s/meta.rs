//! Object metadata, references between objects, and conditions.

use std::fmt;

use jiff::Timestamp;
use serde::de::IgnoredAny;
use serde::{Deserialize, Deserializer};

use crate::model::map::Labels;
use crate::model::{Str, names};

#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Meta {
    pub name: Str,
    pub generate_name: Str,
    pub namespace: Str,
    pub uid: Str,
    pub resource_version: Str,
    pub generation: i64,
    pub labels: Labels,
    pub annotations: Labels,
    pub owner_references: Vec<Reference>,
    #[serde(deserialize_with = "crate::model::or_default")]
    pub creation_timestamp: Timestamp,
    pub deletion_timestamp: Option<Timestamp>,
    /// No manager owns `spec.replicas` except through a subresource, so an autoscaler or `kubectl scale` changes it.
    #[serde(
        rename = "managedFields",
        deserialize_with = "no_manager_sets_replicas"
    )]
    pub is_scaled: bool,
}

fn no_manager_sets_replicas<'de, D: Deserializer<'de>>(deserializer: D) -> Result<bool, D::Error> {
    #[derive(Default, Deserialize)]
    #[serde(default, rename_all = "camelCase")]
    struct Manager {
        subresource: Str,
        fields_v1: Fields,
    }
    #[derive(Default, Deserialize)]
    struct Fields {
        #[serde(rename = "f:spec")]
        spec: Option<SpecFields>,
    }
    #[derive(Deserialize)]
    struct SpecFields {
        #[serde(rename = "f:replicas")]
        replicas: Option<IgnoredAny>,
    }
    let managers: Vec<Manager> = crate::model::or_default(deserializer)?;
    let direct = managers
        .into_iter()
        .filter(|manager| manager.subresource.is_empty());
    Ok(direct
        .filter_map(|manager| manager.fields_v1.spec)
        .all(|spec| spec.replicas.is_none()))
}

impl Meta {
    /// The controller, or else the first owner. The Node that owns a static pod does not count.
    pub fn owner(&self) -> Option<&Reference> {
        let owners = &self.owner_references;
        owners
            .iter()
            .find(|owner| owner.controller)
            .or(owners.first())
            .filter(|owner| owner.kind != "Node")
    }

    pub fn display_name(&self) -> &str {
        if self.name.is_empty() {
            &self.generate_name
        } else {
            &self.name
        }
    }

    pub fn is_deleting(&self) -> bool {
        self.deletion_timestamp.is_some()
    }
}

/// Any object, when only its metadata matters.
#[derive(Debug, Default, Deserialize)]
#[serde(default)]
pub struct Head {
    pub metadata: Meta,
}

/// Any object, when only its metadata and its conditions matter.
#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Conditioned {
    pub metadata: Meta,
    pub status: ConditionedStatus,
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default)]
pub struct ConditionedStatus {
    pub conditions: Conditions,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Reference {
    pub api_version: Str,
    pub kind: Str,
    pub name: Str,
    pub uid: Str,
    pub controller: bool,
}

impl Reference {
    pub fn new(api_version: &str, kind: &str, name: &str, uid: &str) -> Self {
        let (api_version, kind, name, uid) =
            (api_version.into(), kind.into(), name.into(), uid.into());
        Self {
            api_version,
            kind,
            name,
            uid,
            controller: false,
        }
    }

    pub fn group(&self) -> &str {
        group_of(&self.api_version)
    }

    pub fn is(&self, group: &str, kind: &str) -> bool {
        self.kind == kind && self.group() == group
    }
}

impl fmt::Display for Reference {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} \"{}\"", self.kind, self.name)
    }
}

pub fn group_of(api_version: &str) -> &str {
    api_version.split_once('/').map_or("", |(group, _)| group)
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Condition {
    pub r#type: Str,
    pub status: Str,
    pub reason: Str,
    pub message: String,
    pub last_transition_time: Option<Timestamp>,
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
pub struct Conditions(pub Vec<Condition>);

impl Conditions {
    pub fn get(&self, name: &str) -> Option<&Condition> {
        self.0.iter().find(|condition| condition.r#type == name)
    }

    pub fn if_true(&self, name: &str) -> Option<&Condition> {
        self.get(name)
            .filter(|condition| condition.status == "True")
    }

    /// The condition of this type, if Plimsoll set it.
    pub fn set_by_plimsoll(&self, name: &str) -> Option<&Condition> {
        let is_ours =
            |condition: &&Condition| condition.message.starts_with(names::CONDITION_PREFIX);
        self.get(name).filter(is_ours)
    }

    /// Whether a signal, or the condition that a signal saved, is still set.
    pub fn has_signal(&self) -> bool {
        self.set_by_plimsoll("Stalled").is_some()
            || self.set_by_plimsoll("Progressing").is_some()
            || self.get(names::SAVED_PROGRESS).is_some()
    }
}
