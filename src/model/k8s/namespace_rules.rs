//! LimitRanges, disruption budgets, and the classes that a pod can name.

use serde::Deserialize;

use super::meta::Meta;
use super::release::Release;
use super::selector::{Selector, Toleration};
use crate::model::Str;
use crate::model::map::{Labels, Resources};

#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(from = "LimitRangeObject")]
pub struct LimitRange {
    pub name: Str,
    pub release: Release,
    pub limits: Vec<Limit>,
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Limit {
    pub r#type: Str,
    pub min: Resources,
    pub max: Resources,
    pub default: Resources,
    pub default_request: Resources,
    pub max_limit_request_ratio: Resources,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct LimitRangeObject {
    metadata: Meta,
    spec: LimitRangeSpec,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct LimitRangeSpec {
    #[serde(deserialize_with = "crate::model::or_default")]
    limits: Vec<Limit>,
}

impl From<LimitRangeObject> for LimitRange {
    fn from(LimitRangeObject { metadata, mut spec }: LimitRangeObject) -> Self {
        // The API server fills in these defaults, but a LimitRange from a file lacks them.
        for limit in spec
            .limits
            .iter_mut()
            .filter(|limit| limit.r#type == "Container")
        {
            limit.default.fill_from(&limit.max);
            limit.default_request.fill_from(&limit.default);
            limit.default_request.fill_from(&limit.min);
        }
        Self {
            release: Release::of(&metadata),
            name: metadata.name,
            limits: spec.limits,
        }
    }
}

impl LimitRange {
    pub fn for_containers(&self) -> Option<&Limit> {
        self.limits.iter().find(|limit| limit.r#type == "Container")
    }
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default)]
pub struct RuntimeClass {
    pub overhead: Overhead,
    pub scheduling: Scheduling,
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Overhead {
    pub pod_fixed: Resources,
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Scheduling {
    pub node_selector: Labels,
    pub tolerations: Vec<Toleration>,
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct PriorityClass {
    pub metadata: Meta,
    pub value: i64,
    pub global_default: bool,
}

/// A PodDisruptionBudget.
#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default)]
pub struct Budget {
    pub metadata: Meta,
    pub spec: BudgetSpec,
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
pub struct BudgetSpec {
    pub selector: Option<Selector>,
}
