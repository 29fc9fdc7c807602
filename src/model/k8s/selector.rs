//! Label selectors, node requirements, taints and tolerations.

use std::fmt;

use serde::{Deserialize, Serialize};

use crate::model::Str;
use crate::model::map::Labels;

pub const HOSTNAME: &str = "kubernetes.io/hostname";

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Deserialize, Serialize)]
pub enum Operator {
    In,
    NotIn,
    Exists,
    DoesNotExist,
    Gt,
    Lt,
    Gte,
    Lte,
    /// An operator from a newer Kubernetes. It matches everything, so that it never causes a denial.
    #[serde(other)]
    Unknown,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, Deserialize, Serialize)]
pub struct Requirement {
    pub key: Str,
    pub operator: Operator,
    #[serde(default)]
    pub values: Vec<Str>,
}

impl Requirement {
    pub fn exists(key: &str) -> Self {
        Self {
            key: key.into(),
            operator: Operator::Exists,
            values: Vec::new(),
        }
    }

    pub fn equals(key: &str, value: &str) -> Self {
        Self {
            key: key.into(),
            operator: Operator::In,
            values: vec![value.into()],
        }
    }

    /// The requirement that is met exactly where this one is not. `None` for an operator that compares numbers.
    pub fn negated(&self) -> Option<Self> {
        let operator = match self.operator {
            Operator::In => Operator::NotIn,
            Operator::NotIn => Operator::In,
            Operator::Exists => Operator::DoesNotExist,
            Operator::DoesNotExist => Operator::Exists,
            _ => return None,
        };
        Some(Self {
            operator,
            ..self.clone()
        })
    }

    /// Whether a label with this value, or its absence, meets the requirement.
    pub fn accepts(&self, value: Option<&str>) -> bool {
        let listed = || value.is_some_and(|value| self.values.iter().any(|v| v == value));
        let order = || {
            let bound: i64 = self.values.first()?.parse().ok()?;
            Some(value?.parse::<i64>().ok()?.cmp(&bound))
        };
        match self.operator {
            Operator::In => listed(),
            Operator::NotIn => !listed(),
            Operator::Exists => value.is_some(),
            Operator::DoesNotExist => value.is_none(),
            Operator::Gt => order().is_some_and(|o| o.is_gt()),
            Operator::Lt => order().is_some_and(|o| o.is_lt()),
            Operator::Gte => order().is_some_and(|o| o.is_ge()),
            Operator::Lte => order().is_some_and(|o| o.is_le()),
            Operator::Unknown => true,
        }
    }
}

impl fmt::Display for Requirement {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match (self.operator, self.values.as_slice()) {
            (Operator::In, [value]) => write!(f, "{}={value}", self.key),
            (operator, []) => write!(f, "{} {operator:?}", self.key),
            (operator, values) => write!(f, "{} {operator:?} [{}]", self.key, values.join(", ")),
        }
    }
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize, Serialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Selector {
    pub match_labels: Labels,
    pub match_expressions: Vec<Requirement>,
}

impl Selector {
    pub fn matches(&self, labels: &Labels) -> bool {
        self.match_labels
            .iter()
            .all(|(key, value)| labels.get(key) == Some(value))
            && self
                .match_expressions
                .iter()
                .all(|wanted| wanted.accepts(labels.text(&wanted.key)))
    }

    pub fn is_empty(&self) -> bool {
        self.match_labels.is_empty() && self.match_expressions.is_empty()
    }
}

#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Deserialize, Serialize)]
#[serde(default)]
pub struct Taint {
    pub key: Str,
    pub value: Str,
    pub effect: Str,
}

impl Taint {
    /// Whether it keeps pods off permanently, unlike `PreferNoSchedule` or the taint of a node that is starting or
    /// leaving.
    pub fn is_lasting(&self) -> bool {
        const TEMPORARY: [&str; 10] = [
            "readiness.k8s.io/",
            "ignore-taint.cluster-autoscaler.kubernetes.io/",
            "node.kubernetes.io/",
            "node.cloudprovider.kubernetes.io/",
            "node.cluster.x-k8s.io/",
            "karpenter.sh/disrupt",
            "karpenter.sh/unregistered",
            "ToBeDeletedByClusterAutoscaler",
            "startup-taint.cluster-autoscaler.kubernetes.io/",
            "status-taint.cluster-autoscaler.kubernetes.io/",
        ];
        self.effect != "PreferNoSchedule"
            && !self.key.ends_with("/agent-not-ready")
            && !TEMPORARY.iter().any(|prefix| self.key.starts_with(prefix))
    }
}

impl fmt::Display for Taint {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let equals = if self.value.is_empty() { "" } else { "=" };
        write!(f, "{}{equals}{}:{}", self.key, self.value, self.effect)
    }
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Deserialize)]
#[serde(default)]
pub struct Toleration {
    pub key: Str,
    pub operator: Str,
    pub value: Str,
    pub effect: Str,
}

impl Toleration {
    pub fn tolerates(&self, taint: &Taint) -> bool {
        (self.effect.is_empty() || self.effect == taint.effect)
            && (self.key.is_empty() || self.key == taint.key)
            && (!matches!(self.operator.as_str(), "" | "Equal") || self.value == taint.value)
    }
}

/// A selector's `matchLabels` as a `labelSelector` query. Without `matchExpressions`, it may match too much.
pub fn equality_terms(selector: &serde_json::Value) -> String {
    let labels = selector["matchLabels"].as_object().into_iter().flatten();
    let terms = labels.filter_map(|(key, value)| Some(format!("{key}={}", value.as_str()?)));
    Vec::from_iter(terms).join(",")
}
