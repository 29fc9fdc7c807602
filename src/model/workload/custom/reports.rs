//! How an object of a custom kind says that it is ready, or has failed.

use serde::Deserialize;
use serde_json::Value;

use super::path;
use crate::model::Str;
use crate::model::text::one_line;

#[derive(Clone, Debug, PartialEq)]
pub enum ReportedProgress {
    /// Rolled out, or for a job, completed.
    Ready,
    /// Its controller has given up, with this message.
    Failed(String),
    /// Its controller reports an error and keeps trying.
    Failing(String),
    /// None of these, or the status is of an earlier generation.
    Pending,
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct StatusRules {
    /// Its controller keeps `status.observedGeneration` current.
    observes_generation: bool,
    /// The object is ready when all of `ready` hold and none of `busy` does.
    ready: Vec<Sign>,
    busy: Vec<Sign>,
    /// Any one is enough.
    failed: Vec<Sign>,
    failing: Vec<Sign>,
    /// The field that explains a failure which has no condition.
    message_path: Str,
}

/// A test of an object's fields or status conditions.
#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(untagged, rename_all_fields = "camelCase")]
pub enum Sign {
    Condition {
        condition: Str,
        /// `True`, if not given.
        status: Option<Str>,
        reason: Option<Str>,
    },
    Equal {
        field: Str,
        is: Str,
    },
    /// Compares two numeric fields. A missing field counts as zero.
    AtLeast {
        field: Str,
        at_least: Str,
    },
}

fn condition_of<'a>(object: &'a Value, name: &str) -> Option<&'a Value> {
    let all = object["status"]["conditions"].as_array()?;
    all.iter().rfind(|condition| condition["type"] == name)
}

impl Sign {
    pub fn holds(&self, object: &Value) -> bool {
        let number = |field: &str| {
            path::find(object, field)
                .and_then(path::number)
                .unwrap_or(0)
        };
        match self {
            Self::Condition {
                condition,
                status,
                reason,
            } => condition_of(object, condition).is_some_and(|found| {
                found["status"] == status.as_deref().unwrap_or("True")
                    && reason
                        .as_ref()
                        .is_none_or(|reason| found["reason"] == reason.as_str())
            }),
            Self::Equal { field, is } => path::text(object, field) == is,
            Self::AtLeast { field, at_least } => number(field) >= number(at_least),
        }
    }

    fn describe(&self, object: &Value, message_path: &str) -> String {
        let (what, why) = match self {
            Self::Condition { condition, .. } => {
                let found = condition_of(object, condition).unwrap_or(&Value::Null);
                let what = format!("{condition}={}", path::text(found, "status"));
                let what = match path::text(found, "reason") {
                    "" => what,
                    reason => format!("{what} ({reason})"),
                };
                (what, path::text(found, "message"))
            }
            Self::Equal { field, is } => {
                (format!("{field} is {is}"), path::text(object, message_path))
            }
            Self::AtLeast { field, at_least } => (format!("{field} has reached {at_least}"), ""),
        };
        let colon = if why.is_empty() { "" } else { ": " };
        one_line(&format!("{what}{colon}{why}"), 900)
    }
}

impl StatusRules {
    pub fn progress(&self, object: &Value) -> Option<ReportedProgress> {
        if self.ready.is_empty() {
            return None;
        }
        let observed = path::number(&object["status"]["observedGeneration"]);
        let generation = object["metadata"]["generation"].as_i64().unwrap_or(0);
        let is_behind = self.observes_generation && observed.is_some_and(|seen| seen < generation);
        let first = |signs: &[Sign]| {
            let sign = signs.iter().find(|sign| sign.holds(object))?;
            Some(sign.describe(object, &self.message_path))
        };
        Some(if is_behind || !object["status"].is_object() {
            ReportedProgress::Pending
        } else if let Some(message) = first(&self.failed) {
            ReportedProgress::Failed(message)
        } else if let Some(message) = first(&self.failing) {
            ReportedProgress::Failing(message)
        } else if self.ready.iter().all(|sign| sign.holds(object)) && first(&self.busy).is_none() {
            ReportedProgress::Ready
        } else {
            ReportedProgress::Pending
        })
    }
}
