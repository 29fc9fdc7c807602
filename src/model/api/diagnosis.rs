//! The `Diagnosis` object. Fields and names that a later release wrote are kept, so that a rollback loses nothing.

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
    /// How the failing template differs from the last good revision, with the most suspect change first.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub changes: Vec<String>,
    /// The proof that the deploy itself caused the problem.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub evidence: Option<String>,
    /// Why the deploy is left to its tool's timeout, although nothing is seen to be fixing it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub not_ended_because: Option<String>,
    /// The end of the failed run's log, if `diagnose.logLines` allows that.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub log: Vec<String>,
    /// The earliest time at which the deploy may be ended.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub ends_at: Option<Timestamp>,
    #[serde(default)]
    pub affected_pods: i64,
    pub since: Timestamp,
    #[serde(default)]
    pub updated: Timestamp,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub last_failure: Option<Timestamp>,
    /// The failures of the last day from which the workload recovered by itself, oldest first.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub failures: Vec<PassingFailure>,
    #[serde(default)]
    pub workload_generation: i64,
    /// Newest first.
    #[serde(default)]
    pub history: Vec<Incident>,
    /// The revisions that have been ended, so that a restarted watcher does not end one twice.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub stalls: Vec<EndedRevision>,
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
    /// Kept only for the newest incident that had a log, since a rollback deletes the pod.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub log: Vec<String>,
    #[serde(flatten)]
    pub unknown_fields: BTreeMap<String, Value>,
}

#[derive(Clone, Debug, PartialEq, Deserialize, Serialize)]
pub struct PassingFailure {
    pub at: Timestamp,
    pub pod: Str,
    pub cause: StoredName<Cause>,
}

/// Records that a signal was set for one revision.
#[derive(Clone, Debug, PartialEq, Deserialize, Serialize)]
pub struct EndedRevision {
    pub uid: Str,
    /// The workload's generation when the signal was set.
    pub generation: i64,
    /// The controller's name for the revision. If it is absent, the generation identifies the revision.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub revision: Option<Str>,
    pub at: Timestamp,
}

impl EndedRevision {
    pub fn new(workload: &Workload, at: Timestamp) -> Self {
        Self {
            uid: workload.meta.uid.clone(),
            generation: workload.meta.generation,
            revision: workload.revision().map(Str::from),
            at,
        }
    }

    /// Whether the workload still has this revision. Scaling does not change the revision.
    pub fn is_of(&self, workload: &Workload) -> bool {
        match &self.revision {
            Some(revision) => workload.revision() == Some(revision),
            None => workload.meta.generation == self.generation,
        }
    }
}

/// The history of the failing deploy, which the cluster does not show. It is stored for the next leader.
#[derive(Clone, Debug, Default, PartialEq, Deserialize, Serialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Deploy {
    /// The workload's uid.
    pub uid: Str,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub template: Option<Fingerprint>,
    /// The last good revision's template.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub last_good: Option<Fingerprint>,
    /// The seconds that the last good revision's quickest pod took to become ready.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub last_good_start: Option<u16>,
    /// No revision was working when this deploy began.
    pub follows_failure: bool,
    /// The most recent templates that rolled out completely.
    pub good: Vec<Fingerprint>,
    /// The most recent templates that are known never to have rolled out.
    pub unproven: Vec<Fingerprint>,
    /// A pod of this template has been ready.
    pub was_ready: bool,
    /// How many of its pods were evicted for their own storage limit.
    pub evictions: usize,
    /// When the cause began to hold up the deploy.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub held_since: Option<Timestamp>,
    /// When the outlook became `Quiet`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub quiet_since: Option<Timestamp>,
}
