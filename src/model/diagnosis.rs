//! The `Diagnosis` object. What a later release wrote into one is shown and kept, though not understood.

use std::collections::BTreeMap;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::Str;
use super::cause::{Cause, Impact, Named, Outlook};
use super::meta::{Meta, Reference};

#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default)]
pub struct Diagnosis {
    pub metadata: Meta,
    pub spec: Spec,
    pub status: Option<Status>,
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default)]
pub struct Spec {
    pub workload: Reference,
}

#[derive(Clone, Debug, PartialEq, Deserialize, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Status {
    pub impact: Named<Impact>,
    pub cause: Named<Cause>,
    pub message: String,
    #[serde(default)]
    pub fix: String,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub outlook: Option<Named<Outlook>>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub awaiting: Option<String>,
    /// The earliest that the deploy is ended, if it will be.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub ends_at: Option<Timestamp>,
    #[serde(default)]
    pub affected_pods: i64,
    pub since: Timestamp,
    #[serde(default)]
    pub updated: Timestamp,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub last_failure: Option<Timestamp>,
    #[serde(default)]
    pub workload_generation: i64,
    /// Newest first.
    #[serde(default)]
    pub history: Vec<Incident>,
    /// Kept here so that a restart does not stall a generation twice.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub stalls: Vec<Stall>,
    #[serde(flatten)]
    pub unknown_fields: BTreeMap<String, Value>,
}

#[derive(Clone, Debug, PartialEq, Deserialize, Serialize)]
pub struct Incident {
    pub impact: Named<Impact>,
    pub cause: Named<Cause>,
    pub message: String,
    pub since: Timestamp,
    pub until: Timestamp,
    #[serde(flatten)]
    pub unknown_fields: BTreeMap<String, Value>,
}

#[derive(Clone, Debug, PartialEq, Deserialize, Serialize)]
pub struct Stall {
    pub uid: Str,
    pub generation: i64,
    pub at: Timestamp,
}
