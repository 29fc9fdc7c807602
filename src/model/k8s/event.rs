//! Kubernetes Events. Only those with a reason that diagnosis reads are kept.

use jiff::Timestamp;
use serde::Deserialize;

use super::meta::group_of;
use crate::model::Str;
use crate::model::text::one_line;

/// This is generous because Karpenter lists a reason for each pool, and a kubelet one for each credential.
pub const MAX_MESSAGE: usize = 8000;

/// Any Event about a custom resource is stored with this reason, and with the resource's name as its message.
pub const OPERATOR_AT_WORK: &str = "OperatorAtWork";
/// A kubelet keeps reporting this for a pod whose image pull Secret is missing, even while the pod runs.
pub const NO_PULL_SECRET: &str = "FailedToRetrieveImagePullSecret";

#[derive(Clone, Debug, PartialEq)]
pub struct Event {
    /// The uid of the object that it is about; empty for a custom resource.
    pub about: Str,
    /// The name of the pod, if a pull failed. The Event may outlast the pod.
    pub pod: Option<Box<str>>,
    /// The container that it is about, if any.
    pub container: Str,
    pub reason: Str,
    pub message: String,
    pub count: i64,
    pub first: Timestamp,
    pub last: Timestamp,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct EventObject {
    metadata: super::meta::Meta,
    involved_object: Involved,
    reason: Str,
    message: String,
    count: i64,
    first_timestamp: Option<Timestamp>,
    last_timestamp: Option<Timestamp>,
    event_time: Option<Timestamp>,
    series: Option<Series>,
    reporting_component: Str,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Involved {
    api_version: Str,
    kind: Str,
    name: Str,
    namespace: Str,
    uid: Str,
    field_path: String,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Series {
    count: i64,
    last_observed_time: Option<Timestamp>,
}

impl EventObject {
    fn is_by_an_operator(&self) -> bool {
        let group = group_of(&self.involved_object.api_version);
        let is_custom = group.contains('.') && !group.ends_with(".k8s.io");
        is_custom
            && !self.involved_object.namespace.is_empty()
            && self.reporting_component != "plimsoll"
    }

    /// Returns `None` for an Event that diagnosis does not read.
    pub fn trim(mut self) -> Option<Event> {
        if self.is_by_an_operator() {
            let Involved { kind, name, .. } = std::mem::take(&mut self.involved_object);
            (self.reason, self.message) = (OPERATOR_AT_WORK.into(), format!("{kind} \"{name}\""));
        }
        let is_read = match self.reason.as_str() {
            OPERATOR_AT_WORK | NO_PULL_SECRET => true,
            "FailedCreate"
            | "FailedMount"
            | "FailedAttachVolume"
            | "FailedCreatePodSandBox"
            | "Unhealthy" => true,
            "TriggeredScaleUp" | "NotTriggerScaleUp" | "ScaleDown" | "Nominated" | "Evicted"
            | "Disrupted" => true,
            "ProvisioningFailed" | "FailedResourceClaimCreation" => true,
            // Only Karpenter's Event is wanted; the scheduler's has the same reason.
            "FailedScheduling" => self.message.starts_with("Failed to schedule pod"),
            // A first pull is routine.
            "Pulling" => self.count > 1,
            "Failed" => self.message.starts_with("Failed to pull image"),
            "Killing" => self.message.contains(" probe"),
            _ => false,
        };
        is_read.then_some(())?;
        let series = self.series.unwrap_or_default();
        let first = self
            .first_timestamp
            .or(self.event_time)
            .or(self.last_timestamp)
            .unwrap_or(self.metadata.creation_timestamp);
        let container = self
            .involved_object
            .field_path
            .split_once('{')
            .map_or("", |(_, name)| name.trim_end_matches('}'));
        Some(Event {
            pod: (self.reason == "Failed").then(|| self.involved_object.name.as_str().into()),
            container: container.into(),
            about: self.involved_object.uid,
            reason: self.reason,
            message: one_line(&self.message, MAX_MESSAGE),
            count: self.count.max(series.count).max(1),
            first,
            last: series
                .last_observed_time
                .or(self.last_timestamp)
                .unwrap_or(first),
        })
    }
}
