//! The conditions that Plimsoll puts on a workload, as strategic merge patches of its status.

use jiff::Timestamp;
use serde_json::{Value, json};

use super::trouble::Trouble;
use crate::model::names;
use crate::model::workload::Workload;

/// Takes `Stalled` off.
pub fn removal(workload: &Workload) -> Value {
    with_condition(workload, json!({"type": "Stalled", "$patch": "delete"}))
}

pub fn setting(workload: &Workload, name: &str, trouble: &Trouble, at: Timestamp) -> Value {
    let condition = json!({
        "type": name,
        "status": "True",
        "reason": trouble.cause,
        "message": format!("{}{}", names::CONDITION_PREFIX, trouble.advice()),
        "lastTransitionTime": format!("{at:.0}"),
    });
    with_condition(workload, condition)
}

/// Naming the version means that a condition never lands on a generation that it was not meant for.
fn with_condition(workload: &Workload, condition: Value) -> Value {
    json!({
        "metadata": {"resourceVersion": workload.meta.resource_version},
        "status": {"conditions": [condition]},
    })
}
