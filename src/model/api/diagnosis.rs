//! The `Diagnosis` object. What a later release wrote into one is shown and kept, though not understood.

use std::collections::BTreeMap;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::cause::{Cause, Impact, Outlook, StoredName};
use crate::model::Str;
use crate::model::k8s::meta::{Meta, Reference};
use crate::model::workload::Workload;
use crate::model::workload::fingerprint::Fingerprint;

#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default)]
pub struct Diagnosis {
    pub metadata: Meta,
    pub spec: DiagnosisSpec,
    pub status: Option<DiagnosisStatus>,
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default)]
pub struct DiagnosisSpec {
    pub workload: Reference,
}

#[derive(Clone, Debug, PartialEq, Deserialize, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct DiagnosisStatus {
    pub impact: StoredName<Impact>,
    pub cause: StoredName<Cause>,
    pub message: String,
    #[serde(default)]
    pub fix: String,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub outlook: Option<StoredName<Outlook>>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub awaiting: Option<String>,
    /// How the failing template differs from the last good one, the likeliest culprit first.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub changes: Vec<String>,
    /// What shows that the deploy itself is at fault.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub evidence: Option<String>,
    /// Why a deploy that nothing visible is curing is left to its own timeout.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub not_ended_because: Option<String>,
    /// The end of the failed run's log, if `diagnose.logLines` allows that.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub log: Vec<String>,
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
    /// Kept here so that a restart does not signal a revision twice.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub stalls: Vec<Stall>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub deploy: Option<Deploy>,
    #[serde(flatten)]
    pub unknown_fields: BTreeMap<String, Value>,
}

#[derive(Clone, Debug, PartialEq, Deserialize, Serialize)]
pub struct Incident {
    pub impact: StoredName<Impact>,
    pub cause: StoredName<Cause>,
    pub message: String,
    pub since: Timestamp,
    pub until: Timestamp,
    /// Kept for the newest incident that had one, since a rollback removes the pod.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub log: Vec<String>,
    #[serde(flatten)]
    pub unknown_fields: BTreeMap<String, Value>,
}

#[derive(Clone, Debug, PartialEq, Deserialize, Serialize)]
pub struct Stall {
    pub uid: Str,
    /// The workload's, when it was signalled.
    pub generation: i64,
    /// As its controller names it. Where none is stored, the generation stands for it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub revision: Option<Str>,
    pub at: Timestamp,
}

impl Stall {
    pub fn new(workload: &Workload, at: Timestamp) -> Self {
        Self {
            uid: workload.meta.uid.clone(),
            generation: workload.meta.generation,
            revision: workload.revision().map(Str::from),
            at,
        }
    }

    /// Whether the workload still has the revision that was signalled. Scaling makes no new one.
    pub fn is_of(&self, workload: &Workload) -> bool {
        match &self.revision {
            Some(revision) => workload.revision() == Some(revision),
            None => workload.meta.generation == self.generation,
        }
    }
}

/// What has been seen of the failing deploy that the cluster does not show, kept for the next leader.
#[derive(Clone, Debug, Default, PartialEq, Deserialize, Serialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Deploy {
    /// The workload's.
    pub uid: Str,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub template: Option<Fingerprint>,
    /// The newest earlier template that was complete.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub last_good: Option<Fingerprint>,
    /// The seconds that its quickest pod took to become ready.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub last_good_start: Option<u16>,
    /// No revision was working when this deploy began.
    pub follows_failure: bool,
    /// The latest templates that have been complete.
    pub good: Vec<Fingerprint>,
    /// The latest templates that are known never to have been complete.
    pub unproven: Vec<Fingerprint>,
    /// A pod of this template has been ready.
    pub was_ready: bool,
    /// How many of its pods were evicted for their own storage limit.
    pub evictions: usize,
    /// Since when the cause has held up the deploy.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub held_since: Option<Timestamp>,
    /// Since when nothing has been awaited.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub quiet_since: Option<Timestamp>,
}
