//! ResourceQuotas, and how much of one a pod uses.

use serde::Deserialize;

use super::demand::Footprint;
use crate::model::Str;
use crate::model::k8s::meta::Meta;
use crate::model::k8s::release::Release;
use crate::model::k8s::selector::{Operator, Requirement};
use crate::model::map::Resources;
use crate::model::quantity::Quantity;

#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(from = "QuotaObject")]
pub struct Quota {
    pub name: Str,
    pub release: Release,
    pub hard: Resources,
    pub used: Resources,
    scopes: Vec<Requirement>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct QuotaObject {
    metadata: Meta,
    spec: QuotaPart,
    status: QuotaPart,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct QuotaPart {
    hard: Resources,
    used: Resources,
    scopes: Vec<Str>,
    scope_selector: ScopeSelector,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct ScopeSelector {
    match_expressions: Vec<QuotaScope>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct QuotaScope {
    scope_name: Str,
    operator: Operator,
    #[serde(default)]
    values: Vec<Str>,
}

impl From<QuotaObject> for Quota {
    fn from(quota: QuotaObject) -> Self {
        let (metadata, spec, status) = (quota.metadata, quota.spec, quota.status);
        // The status lags behind an edit of the spec, so the larger limit is used, which cannot cause a wrong denial.
        let hard = spec
            .hard
            .iter()
            .map(|(name, limit)| (name, status.hard.of(name).max(*limit)))
            .collect();
        let plain = spec.scopes.iter().map(|key| Requirement::exists(key));
        let selected = spec.scope_selector.match_expressions.into_iter();
        let selected = selected.map(|s| Requirement {
            key: s.scope_name,
            operator: s.operator,
            values: s.values,
        });
        Self {
            release: Release::of(&metadata),
            name: metadata.name,
            hard,
            used: status.used,
            scopes: plain.chain(selected).collect(),
        }
    }
}

/// One key of a quota's `hard`, with the amount of it that one pod uses.
#[derive(Clone, Copy)]
pub struct Charge<'a> {
    pub quota: &'a Quota,
    pub key: &'a str,
    pub hard: Quantity,
    pub per_pod: Quantity,
}

impl Quota {
    pub fn covers(&self, pod: &Footprint) -> bool {
        self.scopes.iter().all(|scope| match scope.key.as_str() {
            "Terminating" => pod.has_deadline,
            "NotTerminating" => !pod.has_deadline,
            "BestEffort" => pod.best_effort,
            "NotBestEffort" => !pod.best_effort,
            "CrossNamespacePodAffinity" => pod.cross_namespace_affinity,
            "PriorityClass" => {
                scope.accepts(Some(pod.priority_class.as_str()).filter(|name| !name.is_empty()))
            }
            _ => false,
        })
    }

    /// Whether both allow the same, and their usage exceeds the same keys.
    pub fn refuses_like(&self, other: &Self) -> bool {
        let is_alike = |(key, hard): (&str, &Quantity)| {
            (self.used.of(key) > *hard) == (other.used.of(key) > *hard)
        };
        (&self.hard, &self.scopes) == (&other.hard, &other.scopes) && self.hard.iter().all(is_alike)
    }

    pub fn is_scoped(&self) -> bool {
        !self.scopes.is_empty()
    }

    pub fn has_scope(&self, name: &str) -> bool {
        self.scopes.iter().any(|scope| scope.key == name)
    }

    /// How much one such pod uses of a key such as `requests.cpu`.
    pub fn usage(&self, pod: &Footprint, key: &str) -> Quantity {
        let is_native = |resource: &str| matches!(resource, "cpu" | "memory" | "ephemeral-storage");
        match (key, key.split_once('.')) {
            _ if !self.covers(pod) => Quantity::ZERO,
            ("pods" | "count/pods", _) => Quantity::whole(1),
            (_, Some(("requests", resource))) => pod.requests.of(resource),
            (_, Some(("limits", resource))) if is_native(resource) => pod.limits.of(resource),
            _ if is_native(key) || key.starts_with("hugepages-") => pod.requests.of(key),
            _ => Quantity::ZERO,
        }
    }

    /// The keys of which the pod uses a positive amount.
    pub fn charges<'a>(&'a self, pod: &'a Footprint) -> impl Iterator<Item = Charge<'a>> {
        let all = self.hard.iter().map(|(key, hard)| Charge {
            quota: self,
            key,
            hard: *hard,
            per_pod: self.usage(pod, key),
        });
        all.filter(|charge| charge.per_pod.is_positive())
    }
}
