//! Kubernetes objects, cut down to the fields that Plimsoll reads, and their arithmetic.
//!
//! Everything here is pure. Unknown fields are ignored, so newer API servers keep working.

pub mod affinity;
pub mod cause;
pub mod clock;
pub mod container;
pub mod custom;
mod custom_workload;
pub mod defaulted;
pub mod demand;
pub mod device;
pub mod diagnosis;
pub mod document;
pub mod duration;
pub mod event;
pub mod fingerprint;
pub mod gang;
pub mod held_pod;
pub mod hook;
pub mod image;
mod kind;
pub mod limits;
pub mod map;
pub mod meta;
pub mod names;
pub mod namespace_rules;
pub mod node;
pub mod operator;
pub mod patience;
pub mod pod;
pub mod pod_spec;
pub mod pool;
pub mod quantity;
pub mod quota;
pub mod release;
pub mod selector;
pub mod storage;
pub mod text;
pub mod uses;
pub mod workload;

use serde::{Deserialize, Deserializer};

/// A string that needs no allocation up to 24 bytes, which covers most names.
pub type Str = compact_str::CompactString;

/// For the fields that the API server writes as `null` when they are unset: times, and required lists.
pub fn or_default<'de, D: Deserializer<'de>, T: Deserialize<'de> + Default>(
    deserializer: D,
) -> Result<T, D::Error> {
    Option::deserialize(deserializer).map(Option::unwrap_or_default)
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::namespace_rules::LimitRange;
    use super::workload::{Kind, Workload};

    #[test]
    fn the_nulls_that_an_api_server_writes_are_read_as_unset() {
        let meta = json!({"creationTimestamp": null});
        let affinity = json!({"nodeAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": {"nodeSelectorTerms": null}}});
        let template =
            json!({"metadata": meta, "spec": {"containers": null, "affinity": affinity}});
        let cron_job = json!({"metadata": meta, "spec": {"jobTemplate": {"metadata": meta, "spec": {"parallelism": 3, "template": template}}}});
        assert_eq!(
            Workload::from_json(Kind::CronJob, &cron_job.to_string())
                .unwrap()
                .replicas(),
            3
        );
        let range: LimitRange = serde_json::from_value(json!({"spec": {"limits": null}})).unwrap();
        assert!(range.limits.is_empty());
    }
}
