//! What is known of one custom kind, and which kinds are in force.

use serde::Deserialize;
use serde_json::Value;

use super::layout::{Count, SetLayout};
use super::reports::{ReportedProgress, Sign, StatusRules};
use crate::model::Str;

/// An entry of the table, or of the chart value `customKinds`. An empty path names no field.
#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct CustomKind {
    pub group: Str,
    pub resource: Str,
    /// Empty where only the resource is known.
    pub kind: Str,
    /// Those whose shape this describes; empty for all.
    pub versions: Vec<Str>,
    pub enabled: Option<bool>,
    /// With `replicas_path`, short for one pod set, of which an object may have none.
    pub template_path: Str,
    pub replicas_path: Str,
    /// What the paths of the pod sets start from, if not the object.
    pub root: Str,
    pub pod_sets: Vec<SetLayout>,
    /// With this field, the pods are described by another object.
    pub borrows_if: Str,
    /// With this field, something adds and removes replicas, so that only the minimum has to fit.
    pub autoscaled_if: Str,
    /// The sets start one after another, so that one may be over before the next.
    pub in_order_if: Option<Sign>,
    /// Fields that say how many pods, of any sets, are enough to run.
    pub enough_paths: Vec<Str>,
    pub runs_to_completion: bool,
    pub suspend_path: Str,
    /// The field that the `scale` subresource sets.
    pub scale_path: Str,
    /// The class of the pods whose templates name none.
    pub priority_class_path: Str,
    pub scheduler: Scheduler,
    pub operator: KindOperator,
    pub reports: StatusRules,
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default)]
pub struct Scheduler {
    /// The scheduler of the pods whose templates name none.
    pub path: Str,
    /// The kind's own, which like the default one needs a node with room for the pod.
    pub own: Str,
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct KindOperator {
    /// Parts of `namespace:name` of the service accounts that it is usually installed with.
    pub accounts: Vec<Str>,
    /// On what it makes under an owner of another kind.
    pub label: Str,
    pub managed_by_path: Str,
    /// What it is called at `managed_by_path`.
    pub names: Vec<Str>,
}

impl CustomKind {
    /// An admin says where the pods are. The kind's names, its operator and its status stay what they are.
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

    /// Whether this is the resource of a kind. With no name to go by, by how plurals are usually formed.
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

    /// What an object's status says; `None` if it is not known how this kind reports.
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
