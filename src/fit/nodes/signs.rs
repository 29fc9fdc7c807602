//! The signs that an autoscaler is running. A sign can vanish for a while, as when cluster-autoscaler restarts, so
//! signs are remembered like node shapes.

use std::collections::BTreeMap;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::model::Str;
use crate::model::duration::Duration;
use crate::model::k8s::event::Event;
use crate::model::k8s::node::Shape;
use crate::model::k8s::pool::karpenter::NODE_POOL_LABEL;

/// The key in the ConfigMap `plimsoll-shapes`.
pub const KEY: &str = "autoscalers.v1.json";
pub const CLUSTER_AUTOSCALER: &str = "cluster-autoscaler";
pub const KARPENTER: &str = "Karpenter";

/// When a sign of each autoscaler was last seen.
#[derive(Clone, Debug, Default, PartialEq, Deserialize, Serialize)]
pub struct RememberedSigns(BTreeMap<Str, Timestamp>);

impl RememberedSigns {
    /// Records a sign, and returns whether it is the first of that autoscaler.
    pub fn note(&mut self, autoscaler: &str, at: Timestamp) -> bool {
        let known = self.0.get(autoscaler).copied();
        self.0
            .insert(autoscaler.into(), known.unwrap_or(at).max(at));
        known.is_none()
    }

    pub fn absorb(&mut self, other: &Self) {
        for (autoscaler, at) in &other.0 {
            self.note(autoscaler, *at);
        }
    }

    pub fn forget(&mut self, after: Duration, now: Timestamp) {
        self.0.retain(|_, at| !after.has_passed(*at, now));
    }

    pub fn autoscalers(&self) -> impl Iterator<Item = &str> {
        self.0.keys().map(Str::as_str)
    }

    /// Whether `stored` is worth rewriting: it lacks an autoscaler, or is `slack` or more behind.
    pub fn is_ahead_of(&self, stored: &Self, slack: Duration) -> bool {
        self.0.iter().any(|(autoscaler, at)| {
            let known = stored.0.get(autoscaler);
            known.is_none_or(|known| slack.has_passed(*known, *at))
        })
    }
}

/// The autoscaler that writes such Events.
pub fn of_event(event: &Event) -> Option<&'static str> {
    match event.reason.as_str() {
        "TriggeredScaleUp" | "NotTriggerScaleUp" | "ScaleDown" => Some(CLUSTER_AUTOSCALER),
        "Nominated" | "FailedScheduling" => Some(KARPENTER),
        _ => None,
    }
}

/// The autoscaler or service that adds such nodes on demand, going by the node's labels and taints.
pub fn of_shape(Shape { labels, taints, .. }: &Shape) -> Option<&'static str> {
    let is_virtual = labels.text("type") == Some("virtual-kubelet")
        || labels.has("vcluster.loft.sh/fake-node")
        || taints
            .iter()
            .any(|taint| taint.key == "virtual-kubelet.io/provider");
    let has_under = |prefix: &str| labels.iter().any(|(key, _)| key.starts_with(prefix));
    let makers = [
        (
            labels.text("eks.amazonaws.com/compute-type") == Some("fargate"),
            "Fargate",
        ),
        (is_virtual, "the host of its virtual nodes"),
        (labels.has("provisioner.cast.ai/managed-by"), "CAST AI"),
        (has_under("spotinst.io/"), "Spot Ocean"),
        (labels.has(NODE_POOL_LABEL), KARPENTER),
    ];
    makers
        .into_iter()
        .find_map(|(holds, maker)| holds.then_some(maker))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn version_1_stays_readable_and_a_sign_is_kept_from_when_it_was_last_seen() {
        let stored = r#"{"cluster-autoscaler":"1970-01-01T00:00:10Z"}"#;
        let mut signs: RememberedSigns = serde_json::from_str(stored).unwrap();
        assert!(!signs.note(CLUSTER_AUTOSCALER, Timestamp::UNIX_EPOCH));
        assert_eq!(serde_json::to_string(&signs).unwrap(), stored);
        for (second, kept) in [(69, 1), (70, 0)] {
            signs.forget(Duration::seconds(60), Timestamp::constant(second, 0));
            assert_eq!(signs.autoscalers().count(), kept);
        }
    }
}
