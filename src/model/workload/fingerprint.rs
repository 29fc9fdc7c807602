//! A hash of a pod template, by which a rollback to an earlier template is recognised.

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value, json};

use crate::model::text::stable_hash;

/// Fingerprints are stored in Diagnoses and Reports, so their calculation must not change.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Deserialize, Serialize)]
pub struct Fingerprint(u32);

impl Fingerprint {
    pub fn of(template: &Value) -> Self {
        let mut essence = essence(template);
        essence.sort_all_objects();
        Self(stable_hash(&essence.to_string()))
    }
}

/// A template's labels, annotations and spec, without the keys that do not affect its pods. For example, `kubectl
/// rollout restart` does not change the result.
pub fn essence(template: &Value) -> Value {
    let meaningful = |field: &str| -> Map<String, Value> {
        let entries = template["metadata"][field]
            .as_object()
            .into_iter()
            .flatten();
        entries
            .filter(|(key, _)| {
                *key != "pod-template-hash"
                    && !key.ends_with("/restartedAt")
                    && !key.starts_with("plimsoll.dev/")
            })
            .map(|(key, value)| (key.clone(), value.clone()))
            .collect()
    };
    json!({
        "labels": meaningful("labels"),
        "annotations": meaningful("annotations"),
        "spec": template["spec"],
    })
}

#[cfg(test)]
mod tests {
    use testbed::objects::{Edit, yaml};

    use super::*;

    #[test]
    fn a_restart_is_the_same_template_and_a_new_checksum_is_not() {
        let template = || yaml("{metadata: {labels: {app: a}}, spec: {containers: [{name: a}]}}");
        let with = |edit: &str| Fingerprint::of(&template().with(edit));
        assert_eq!(with("{}"), Fingerprint(2_036_661_565));
        for same in [
            "metadata: {annotations: {kubectl.kubernetes.io/restartedAt: now}}",
            "metadata: {labels: {pod-template-hash: abc}}",
            "$patch: replace",
        ] {
            assert_eq!(with(same), with("{}"), "{same}");
        }
        for other in [
            "metadata: {annotations: {checksum: a}}",
            "spec: {hostPID: true}",
        ] {
            assert_ne!(with(other), with("{}"), "{other}");
        }
    }
}
