//! Selectors, labels, resource lists and taints as they are written in the policy. The API server does not validate the
//! text of a ConfigMap, so these types refuse every mistake themselves.

use std::collections::BTreeMap;

use serde::de::IntoDeserializer;
use serde::{Deserialize, Deserializer, Serialize};

use crate::model::k8s::pool::Pool;
use crate::model::k8s::selector::{Operator, Requirement, Selector, Taint};
use crate::model::map::{Labels, Resources};
use crate::model::quantity::Quantity;
use crate::model::text::closest;

fn is_name(text: &str, most: usize, inner: &str) -> bool {
    let edge = |c: char| c.is_ascii_alphanumeric();
    text.len() <= most
        && text.starts_with(edge)
        && text.ends_with(edge)
        && text.chars().all(|c| edge(c) || inner.contains(c))
}

/// The key of a label, an annotation or a taint.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Deserialize, Serialize)]
#[cfg_attr(test, derive(schemars::JsonSchema), schemars(inline))]
#[serde(try_from = "String")]
pub struct LabelKey(pub String);

impl TryFrom<String> for LabelKey {
    type Error = String;

    fn try_from(key: String) -> Result<Self, String> {
        let (domain, name) = key.split_once('/').unwrap_or(("x", &key));
        let is_domain = domain.len() <= 253
            && domain.split('.').all(|part| is_name(part, 253, "-"))
            && !domain.contains(char::is_uppercase);
        if is_domain && is_name(name, 63, "-_.") {
            return Ok(Self(key));
        }
        Err(format!(
            "\"{key}\" is not a valid label, annotation or taint key; write it like team or example.com/team"
        ))
    }
}

#[derive(Clone, Debug, PartialEq, Deserialize, Serialize)]
#[cfg_attr(test, derive(schemars::JsonSchema), schemars(inline))]
#[serde(try_from = "String")]
struct LabelValue(String);

impl TryFrom<String> for LabelValue {
    type Error = String;

    fn try_from(value: String) -> Result<Self, String> {
        if value.is_empty() || is_name(&value, 63, "-_.") {
            return Ok(Self(value));
        }
        Err(format!(
            "\"{value}\" is not a valid label value; use up to 63 letters, digits, '-', '_' and '.', and start and end with a letter or digit"
        ))
    }
}

/// Reads a map whose keys are an enum's names. Each key is read as a string first, so that an error's path includes it.
pub fn named_keys<'de, D, K, V>(deserializer: D) -> Result<BTreeMap<K, V>, D::Error>
where
    D: Deserializer<'de>,
    K: Deserialize<'de> + Ord,
    V: Deserialize<'de>,
{
    #[derive(PartialEq, Eq, PartialOrd, Ord)]
    struct NamedEntry<K>(K);
    impl<'de, K: Deserialize<'de>> Deserialize<'de> for NamedEntry<K> {
        fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
            K::deserialize(String::deserialize(deserializer)?.into_deserializer()).map(Self)
        }
    }
    let map = BTreeMap::<NamedEntry<K>, V>::deserialize(deserializer)?;
    Ok(map
        .into_iter()
        .map(|(NamedEntry(key), value)| (key, value))
        .collect())
}

fn labels(written: &BTreeMap<LabelKey, LabelValue>) -> Labels {
    written
        .iter()
        .map(|(key, value)| (key.0.as_str(), value.0.as_str().into()))
        .collect()
}

#[derive(Clone, Debug, PartialEq, Deserialize, Serialize)]
#[serde(from = "LabelSelector")]
pub struct StrictSelector(pub Selector);

/// A Kubernetes label selector.
#[derive(Default, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(
    default,
    deny_unknown_fields,
    rename_all = "camelCase",
    expecting = "a label selector"
)]
pub(super) struct LabelSelector {
    match_labels: BTreeMap<LabelKey, LabelValue>,
    match_expressions: Vec<CheckedExpression>,
}

impl From<LabelSelector> for StrictSelector {
    fn from(written: LabelSelector) -> Self {
        let match_expressions = written
            .match_expressions
            .into_iter()
            .map(|checked| checked.0)
            .collect();
        Self(Selector {
            match_labels: labels(&written.match_labels),
            match_expressions,
        })
    }
}

#[derive(Deserialize)]
#[serde(try_from = "Expression")]
pub(super) struct CheckedExpression(Requirement);

#[derive(Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(deny_unknown_fields, expecting = "a map of key, operator and values")]
pub(super) struct Expression {
    key: LabelKey,
    operator: SetOperator,
    #[serde(default)]
    values: Vec<LabelValue>,
}

#[derive(Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
enum SetOperator {
    In,
    NotIn,
    Exists,
    DoesNotExist,
}

impl TryFrom<Expression> for CheckedExpression {
    type Error = &'static str;

    fn try_from(written: Expression) -> Result<Self, &'static str> {
        let operator = match (written.operator, written.values.is_empty()) {
            (SetOperator::In, false) => Operator::In,
            (SetOperator::NotIn, false) => Operator::NotIn,
            (SetOperator::Exists, true) => Operator::Exists,
            (SetOperator::DoesNotExist, true) => Operator::DoesNotExist,
            (_, true) => return Err("the operators In and NotIn need values"),
            (_, false) => return Err("the operators Exists and DoesNotExist take no values"),
        };
        Ok(Self(Requirement {
            key: written.key.0.into(),
            operator,
            values: written.values.into_iter().map(|v| v.0.into()).collect(),
        }))
    }
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize, Serialize)]
#[serde(from = "BTreeMap<ResourceName, Option<Amount>>")]
pub struct Amounts(pub Resources);

#[derive(PartialEq, Eq, PartialOrd, Ord, Deserialize)]
#[serde(try_from = "String")]
struct ResourceName(String);

impl TryFrom<String> for ResourceName {
    type Error = String;

    fn try_from(name: String) -> Result<Self, String> {
        match closest(&name, ["cpu", "memory", "ephemeral-storage", "pods"]) {
            Some((_, known))
                if known != name && !name.contains('/') && !name.starts_with("hugepages-") =>
            {
                Err(format!(
                    "unknown resource \"{name}\"; did you mean \"{known}\"?"
                ))
            }
            _ => Ok(Self(name)),
        }
    }
}

#[derive(Deserialize)]
#[serde(try_from = "Quantity")]
struct Amount(Quantity);

impl TryFrom<Quantity> for Amount {
    type Error = String;

    fn try_from(amount: Quantity) -> Result<Self, String> {
        if amount < Quantity::ZERO {
            Err(format!("{amount} is negative; write 0 or more"))
        } else {
            Ok(Self(amount))
        }
    }
}

impl From<BTreeMap<ResourceName, Option<Amount>>> for Amounts {
    fn from(written: BTreeMap<ResourceName, Option<Amount>>) -> Self {
        let written = written.into_iter();
        let given = written.filter_map(|(name, amount)| Some((name.0, amount?.0)));
        Self(given.collect())
    }
}

#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(from = "DeclaredShape")]
pub struct NodeShape(pub Pool);

/// Only the default policy is ever serialized, and it has no shapes.
impl Serialize for NodeShape {
    fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_str(&self.0.label)
    }
}

/// A kind of node that could be added.
#[derive(Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(
    deny_unknown_fields,
    expecting = "a map of name, allocatable, labels and taints"
)]
pub(super) struct DeclaredShape {
    name: String,
    allocatable: Amounts,
    #[serde(default)]
    labels: BTreeMap<LabelKey, LabelValue>,
    #[serde(default)]
    taints: Vec<DeclaredTaint>,
}

#[derive(Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(deny_unknown_fields, expecting = "a map of key, value and effect")]
struct DeclaredTaint {
    key: LabelKey,
    #[serde(default)]
    value: String,
    effect: Effect,
}

#[derive(Debug, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
enum Effect {
    NoSchedule,
    PreferNoSchedule,
    NoExecute,
}

impl From<DeclaredShape> for NodeShape {
    fn from(shape: DeclaredShape) -> Self {
        let taint = |t: DeclaredTaint| Taint {
            key: t.key.0.into(),
            value: t.value.into(),
            effect: format!("{:?}", t.effect).into(),
        };
        let taints = shape.taints.into_iter().map(taint).collect();
        let label = format!("declared shape \"{}\"", shape.name);
        Self(Pool::of_shape(
            label,
            shape.allocatable.0,
            &labels(&shape.labels),
            taints,
        ))
    }
}
