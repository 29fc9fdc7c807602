//! Karpenter's NodePools and NodeOverlays.

use serde::Deserialize;

use super::Pool;
use crate::model::Str;
use crate::model::k8s::meta::{Conditions, Meta};
use crate::model::k8s::selector::{Operator, Requirement, Taint};
use crate::model::map::Resources;
use crate::model::quantity::Quantity;

pub const NODE_POOL_LABEL: &str = "karpenter.sh/nodepool";

#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(from = "NodePoolObject")]
pub struct NodePool {
    pub name: Str,
    pub pool: Pool,
    /// A static pool adds nodes only until it has this many. One that is being deleted has zero.
    pub replicas: Option<i64>,
    /// The keys of the taints that its nodes lose once they are set up.
    pub startup_taints: Vec<Str>,
    pub status: NodePoolStatus,
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default)]
pub struct NodePoolStatus {
    /// The resources of its nodes, which count against its limits.
    pub resources: Resources,
    pub conditions: Conditions,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct NodePoolObject {
    metadata: Meta,
    spec: NodePoolSpec,
    status: NodePoolStatus,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct NodePoolSpec {
    replicas: Option<i64>,
    limits: Resources,
    template: NodeClaimTemplate,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct NodeClaimTemplate {
    metadata: Meta,
    spec: NodeClaimSpec,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct NodeClaimSpec {
    requirements: Vec<Requirement>,
    taints: Vec<Taint>,
    startup_taints: Vec<Taint>,
    node_class_ref: ClassReference,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct ClassReference {
    group: Str,
}

/// Adds extended resources to the instance types that it selects, or changes their amounts.
#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default)]
pub struct NodeOverlay {
    spec: OverlaySpec,
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default)]
struct OverlaySpec {
    requirements: Vec<Requirement>,
    capacity: Resources,
}

impl NodeOverlay {
    pub fn apply(&self, pool: &mut Pool) {
        let requirements = &self.spec.requirements;
        if requirements.iter().all(|wanted| pool.can_meet(wanted)) {
            let mut raised = self.spec.capacity.clone();
            raised.retain(|resource, _| pool.sizes.has(resource));
            pool.sizes.raise_to(&raised);
        }
    }
}

/// The largest number that the requirements on a size label allow.
fn largest(requirements: &[Requirement], size: &str) -> Option<i64> {
    let prefixes = [
        "karpenter.k8s.aws/instance-",
        "karpenter.azure.com/sku-",
        "kubernetes.azure.com/sku-",
        "eks.amazonaws.com/instance-",
    ];
    let on_size = || {
        requirements
            .iter()
            .filter(|r| prefixes.iter().any(|p| r.key.strip_prefix(p) == Some(size)))
    };
    let bound = |requirement: &Requirement| {
        let allowed = requirement
            .values
            .iter()
            .filter(|value| on_size().all(|r| r.accepts(Some(value))));
        let first = requirement
            .values
            .first()
            .and_then(|value| value.parse::<i64>().ok());
        match requirement.operator {
            Operator::In => allowed.filter_map(|value| value.parse().ok()).max(),
            Operator::Lt => first.map(|n| n.saturating_sub(1)),
            Operator::Lte => first,
            Operator::DoesNotExist if size == "gpu-count" => Some(0),
            _ => None,
        }
    };
    on_size().filter_map(bound).min()
}

fn sizes(requirements: &[Requirement]) -> Resources {
    let one = Quantity::whole(1);
    let labelled = [
        ("cpu", "cpu", one),
        ("memory", "memory", Quantity::MEBIBYTE),
        ("nvidia.com/gpu", "gpu-count", one),
        ("amd.com/gpu", "gpu-count", one),
    ];
    labelled
        .into_iter()
        .filter_map(|(resource, size, unit)| Some((resource, unit * largest(requirements, size)?)))
        .collect()
}

impl From<NodePoolObject> for NodePool {
    fn from(object: NodePoolObject) -> Self {
        let (metadata, spec) = (object.metadata, object.spec);
        let label = format!("NodePool \"{}\"", metadata.name);
        let claim = spec.template.spec;
        let labels = &spec.template.metadata.labels;
        let mut pool = Pool::of_shape(label, sizes(&claim.requirements), labels, claim.taints);
        pool.requirements.extend(claim.requirements);
        pool.requirements
            .push(Requirement::equals(NODE_POOL_LABEL, &metadata.name));
        let by_name = [
            "node.kubernetes.io/instance-type",
            "karpenter.azure.com/sku-name",
        ];
        let names_types =
            |r: &Requirement| r.operator == Operator::In && by_name.contains(&r.key.as_str());
        pool.size_unknown = pool.requirements.iter().any(names_types) && !pool.sizes.has("cpu");
        pool.any_hardware = true;
        pool.limits = spec.limits;
        let provider = Some(claim.node_class_ref.group).filter(|group| !group.is_empty());
        pool.provider_labels.extend(provider);
        Self {
            replicas: metadata.is_deleting().then_some(0).or(spec.replicas),
            name: metadata.name,
            status: object.status,
            pool,
            startup_taints: claim
                .startup_taints
                .into_iter()
                .map(|taint| taint.key)
                .collect(),
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;
    use crate::model::k8s::selector::HOSTNAME;

    fn pool(claim: Value) -> Pool {
        let object = json!({"metadata": {"name": "p"}, "spec": {"template": {"spec": claim}}});
        serde_json::from_value::<NodePool>(object).unwrap().pool
    }

    #[test]
    fn only_upper_bounds_bound() {
        for (operator, most) in [
            ("In", Some(16)),
            ("Lt", Some(15)),
            ("Lte", Some(16)),
            ("Gt", None),
            ("NotIn", None),
        ] {
            for key in [
                "karpenter.azure.com/sku-cpu",
                "kubernetes.azure.com/sku-cpu",
            ] {
                let requirement = json!({"key": key, "operator": operator, "values": ["16"]});
                let pool = pool(json!({"requirements": [requirement]}));
                assert_eq!(pool.most("cpu"), most.map(Quantity::whole), "{operator}");
            }
        }
    }

    #[test]
    fn a_custom_label_must_be_declared_and_a_providers_need_not() {
        let requirements = json!([{"key": "team", "operator": "Exists"}]);
        let pool =
            pool(json!({"requirements": requirements, "nodeClassRef": {"group": "cloud.example"}}));
        for (key, meets) in [
            ("team", true),
            ("tier", false),
            ("topology.kubernetes.io/zone", true),
            ("cloud.example/shape", true),
            ("shop.example/shape", false),
            (HOSTNAME, false),
        ] {
            assert_eq!(
                pool.can_meet(&Requirement::equals(key, "a")),
                meets,
                "{key}"
            );
        }
    }
}
