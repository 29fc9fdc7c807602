//! AdmissionReviews, for tests that call the webhook without an API server in between.

use serde_json::{Value, json};

/// The review of a request to create `object` in the namespace `default`.
pub fn review(object: &Value) -> Value {
    let group = object["apiVersion"]
        .as_str()
        .unwrap()
        .split_once('/')
        .map_or("", |(group, _)| group);
    let request = json!({"uid": "u-1", "kind": {"group": group, "kind": object["kind"]}, "namespace": "default", "name": "api", "operation": "CREATE", "object": object});
    json!({"apiVersion": "admission.k8s.io/v1", "kind": "AdmissionReview", "request": request})
}
