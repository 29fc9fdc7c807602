//! The description of one custom kind.

use serde::Deserialize;
use serde_json::Value;

use super::layout::{Count, SetLayout};
use super::reports::{ReportedProgress, Sign, StatusRules};
use crate::model::Str;

/// An entry of `custom_kinds.yaml` or of the chart value `customKinds`. An empty path names no field.
#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct CustomKind {
    pub group: Str,
    pub resource: Str,
    /// Empty where only the resource is known.
    pub kind: Str,
    /// The API versions that this entry describes; empty for all.
    pub versions: Vec<Str>,
    pub enabled: Option<bool>,
    /// With `replicas_path`, a shorthand for a single optional pod set.
    pub template_path: Str,
    pub replicas_path: Str,
    /// The field from which the pod sets' paths start; empty for the whole object.
    pub root: Str,
    pub pod_sets: Vec<SetLayout>,
    /// If this field is set, another object has the pod template.
    pub borrows_if: Str,
    /// If this field is set, an autoscaler changes the replicas, so only the minimum has to fit.
    pub autoscaled_if: Str,
    /// If this holds, the sets start one after another, and one may finish before the next starts.
    pub in_order_if: Option<Sign>,
    /// Fields that say how many pods, of any sets, are enough to run.
    pub enough_paths: Vec<Str>,
    pub runs_to_completion: bool,
    pub suspend_path: Str,
    /// The field that the `scale` subresource sets.
    pub scale_path: Str,
    /// The field with the priority class for pods whose templates name none.
    pub priority_class_path: Str,
    pub scheduler: Scheduler,
    pub operator: KindOperator,
    pub reports: StatusRules,
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default)]
pub struct Scheduler {
    /// The field with the scheduler for pods whose templates name none.
    pub path: Str,
    /// The kind's usual scheduler. It is treated like the default scheduler, since it too needs a node with room.
    pub own: Str,
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct KindOperator {
    /// Substrings of `namespace:name` of the service accounts that the operator usually runs as.
    pub accounts: Vec<Str>,
    /// A label that the operator puts on objects whose owner is of another kind.
    pub label: Str,
    pub managed_by_path: Str,
    /// The values of the field at `managed_by_path` that mean this operator.
    pub names: Vec<Str>,
}

impl CustomKind {
    /// Merges an admin's entry with the built-in one. The admin's entry says only where the pods are.
    pub fn replacing(self, known: &Self) -> Self {
        Self {
            kind: known.kind.clone(),
            borrows_if: known.borrows_if.clone(),
            operator: known.operator.clone(),
            reports: known.reports.clone(),
            ..self
        }
    }

    pub fn serves(&self, group: &str, resource: &str) -> bool {
        self.group == group && self.resource == resource
    }

    /// Whether this entry describes the kind. If it names only a resource, the usual plurals of the kind are tried.
    pub fn holds(&self, group: &str, kind: &str) -> bool {
        if self.group != group {
            return false;
        }
        if !self.kind.is_empty() {
            return self.kind == kind;
        }
        let kind = kind.to_lowercase();
        let plurals = [
            format!("{kind}s"),
            format!("{kind}es"),
            format!("{}ies", kind.trim_end_matches('y')),
            kind,
        ];
        plurals.iter().any(|plural| self.resource == plural)
    }

    /// The progress that the object's status reports, or `None` if this kind has no status rules.
    pub fn progress(&self, object: &Value) -> Option<ReportedProgress> {
        self.reports.progress(object)
    }

    /// The one pod set of an entry that has a `templatePath`.
    pub fn short_form(&self) -> Option<SetLayout> {
        (!self.template_path.is_empty()).then(|| SetLayout {
            template_path: self.template_path.clone(),
            optional: true,
            replicas: Count {
                replicas_path: self.replicas_path.clone(),
                is_lenient: true,
                ..Count::default()
            },
            ..SetLayout::default()
        })
    }
}
