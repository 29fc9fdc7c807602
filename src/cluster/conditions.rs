//! The conditions that Plimsoll puts on a workload, as a path and a strategic merge patch.

use jiff::Timestamp;
use serde_json::{Value, json};

use super::resource::Resource;
use crate::diagnose::Trouble;
use crate::model::names;
use crate::model::workload::Workload;

/// Takes `Stalled` off.
pub fn removal(workload: &Workload) -> (String, Value) {
    with_condition(workload, json!({"type": "Stalled", "$patch": "delete"}))
}

/// Naming the version means that a condition never lands on a generation that it was not meant for.
fn with_condition(workload: &Workload, condition: Value) -> (String, Value) {
    let path = Resource::of(workload.kind).object(&workload.meta.namespace, &workload.meta.name)
        + "/status";
    (
        path,
        json!({"metadata": {"resourceVersion": workload.meta.resource_version}, "status": {"conditions": [condition]}}),
    )
}

pub fn setting(
    workload: &Workload,
    name: &str,
    trouble: &Trouble,
    at: Timestamp,
) -> (String, Value) {
    let message = format!("{}{}", names::CONDITION_PREFIX, trouble.advice());
    with_condition(
        workload,
        json!({"type": name, "status": "True", "reason": trouble.cause, "message": message, "lastTransitionTime": format!("{at:.0}")}),
    )
}
