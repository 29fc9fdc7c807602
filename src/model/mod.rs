//! The data types that all other modules share: Kubernetes objects cut down to the fields that Plimsoll reads (`k8s`),
//! one type for every kind of workload (`workload`), the arithmetic of requests and quotas (`resources`), and
//! Plimsoll's custom resources (`api`). Nothing here calls the API server. Parsing ignores unknown fields, so that
//! newer API servers keep working.

pub mod api;
pub mod clock;
pub mod duration;
pub mod k8s;
pub mod map;
pub mod names;
pub mod quantity;
pub mod resources;
pub mod text;
pub mod workload;

use serde::{Deserialize, Deserializer};
use serde_json::Value;

/// A string that needs no allocation up to 24 bytes, which covers most names.
pub type Str = compact_str::CompactString;

/// For the fields that the API server writes as `null` when they are unset: times, and required lists.
pub fn or_default<'de, D: Deserializer<'de>, T: Deserialize<'de> + Default>(
    deserializer: D,
) -> Result<T, D::Error> {
    Option::deserialize(deserializer).map(Option::unwrap_or_default)
}

/// Removes `null`s, which to Kubernetes mean "not set".
pub fn drop_nulls(value: &mut Value) {
    match value {
        Value::Object(entries) => {
            entries.retain(|_, value| !value.is_null());
            entries.values_mut().for_each(drop_nulls);
        }
        Value::Array(items) => {
            items.retain(|item| !item.is_null());
            items.iter_mut().for_each(drop_nulls);
        }
        _ => {}
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::k8s::namespace_rules::LimitRange;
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
