//! Nodes that do not exist yet but could: Karpenter NodePools, Cluster API groups, declared shapes.

use serde::Deserialize;

use super::Str;
use super::map::{Labels, Resources};
use super::meta::Meta;
use super::node::HOSTNAME;
use super::quantity::Quantity;
use super::selector::{Operator, Requirement, Taint};

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Pool {
    /// For messages: `NodePool "spot"`.
    pub label: String,
    /// The most that one node can have.
    pub bounds: Resources,
    /// Whether its nodes may have devices and huge pages that `bounds` does not list.
    pub any_hardware: bool,
    /// Its nodes have a fixed size that cannot be read from the cluster.
    pub size_unknown: bool,
    /// For a NodePool with `replicas`: its name. It adds nodes only until those exist.
    pub fixed: Option<Str>,
    pub requirements: Vec<Requirement>,
    pub taints: Vec<Taint>,
}

pub const NODE_POOL_LABEL: &str = "karpenter.sh/nodepool";

/// Labels that the kubelet or the cloud sets, which a pool's nodes can have without saying so.
fn is_well_known(key: &str) -> bool {
    let domain = key.split_once('/').map_or("", |(domain, _)| domain);
    let providers = [
        "kubernetes.io",
        "k8s.io",
        "k8s.aws",
        "amazonaws.com",
        "aws.com",
        "azure.com",
        "google.com",
        "gke.io",
    ];
    !domain.starts_with("node-role.")
        && (domain.starts_with("karpenter.")
            || providers.iter().any(|provider| domain.ends_with(provider)))
}

impl Pool {
    pub fn of_shape(
        label: String,
        bounds: Resources,
        labels: &Labels,
        mut taints: Vec<Taint>,
    ) -> Self {
        taints.retain(Taint::is_lasting);
        let requirements = labels
            .iter()
            .map(|(key, value)| Requirement::equals(key, value))
            .collect();
        Self {
            label,
            bounds,
            requirements,
            taints,
            ..Self::default()
        }
    }

    /// The most of a resource that one node can have; `None` if nothing bounds it.
    pub fn most(&self, resource: &str) -> Option<Quantity> {
        let everywhere = matches!(resource, "cpu" | "memory" | "ephemeral-storage" | "pods");
        self.bounds
            .get(resource)
            .copied()
            .or((!self.any_hardware && !everywhere).then_some(Quantity::ZERO))
    }

    /// Whether some node of the pool could meet a pod's requirement.
    pub fn can_meet(&self, wanted: &Requirement) -> bool {
        let own: Vec<&Requirement> = self
            .requirements
            .iter()
            .filter(|own| own.key == wanted.key)
            .collect();
        if own.is_empty() {
            let names_a_node = wanted.key == HOSTNAME && wanted.operator == Operator::In;
            return wanted.accepts(None) || (is_well_known(&wanted.key) && !names_a_node);
        }
        let all = || own.iter().copied().chain([wanted]);
        match all().find(|requirement| requirement.operator == Operator::In) {
            Some(listed) => listed
                .values
                .iter()
                .any(|value| all().all(|r| r.accepts(Some(value)))),
            None => {
                all().all(|r| r.accepts(None))
                    || all().all(|r| r.operator != Operator::DoesNotExist)
            }
        }
    }
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct NodePoolObject {
    metadata: Meta,
    spec: NodePoolSpec,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct NodePoolSpec {
    replicas: Option<i64>,
    limits: Resources,
    template: ClaimTemplate,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct ClaimTemplate {
    metadata: Meta,
    spec: ClaimSpec,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct ClaimSpec {
    requirements: Vec<Requirement>,
    taints: Vec<Taint>,
}

/// The largest number that the requirements on a size label allow.
fn largest(requirements: &[Requirement], size: &str) -> Option<i64> {
    let prefixes = [
        "karpenter.k8s.aws/instance-",
        "karpenter.azure.com/sku-",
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

impl NodePoolObject {
    /// `None` for a pool that will launch nothing.
    pub fn into_pool(self) -> Option<Pool> {
        let Self {
            metadata,
            spec:
                NodePoolSpec {
                    replicas,
                    limits,
                    template,
                },
        } = self;
        if replicas == Some(0) || metadata.is_deleting() {
            return None;
        }
        let label = format!("NodePool \"{}\"", metadata.name);
        let mut pool = Pool::of_shape(
            label,
            limits,
            &template.metadata.labels,
            template.spec.taints,
        );
        pool.requirements.extend(template.spec.requirements);
        pool.requirements
            .push(Requirement::equals(NODE_POOL_LABEL, &metadata.name));
        let one = Quantity::whole(1);
        for (resource, size, unit) in [
            ("cpu", "cpu", one),
            ("memory", "memory", Quantity::MEBIBYTE),
            ("nvidia.com/gpu", "gpu-count", one),
            ("amd.com/gpu", "gpu-count", one),
        ] {
            if let Some(most) = largest(&pool.requirements, size).map(|n| unit * n) {
                pool.bounds.set(
                    resource,
                    pool.bounds
                        .get(resource)
                        .map_or(most, |limit| most.min(*limit)),
                );
            }
        }
        let by_name = [
            "node.kubernetes.io/instance-type",
            "karpenter.azure.com/sku-name",
        ];
        let names_types =
            |r: &Requirement| r.operator == Operator::In && by_name.contains(&r.key.as_str());
        pool.size_unknown = pool.requirements.iter().any(names_types)
            && largest(&pool.requirements, "cpu").is_none();
        pool.any_hardware = true;
        pool.fixed = replicas.map(|_| metadata.name);
        Some(pool)
    }
}

/// The pool of a Cluster API MachineDeployment or MachineSet that is sized, or that an autoscaler grows.
pub fn of_machine_group(kind: &str, meta: &Meta) -> Option<Pool> {
    let hint = |name: &str| {
        meta.annotations
            .text(&format!("capacity.cluster-autoscaler.kubernetes.io/{name}"))
    };
    let gpu = hint("gpu-type").unwrap_or("nvidia.com/gpu");
    let sizes = [
        ("cpu", "cpu"),
        ("memory", "memory"),
        ("ephemeral-storage", "ephemeral-disk"),
        ("pods", "maxPods"),
        (gpu, "gpu-count"),
    ];
    let bounds: Resources = sizes
        .iter()
        .filter_map(|(resource, name)| Some((*resource, hint(name)?.parse().ok()?)))
        .collect();
    let size_unknown = !bounds.has("cpu") || !bounds.has("memory");
    if bounds.is_empty()
        && !meta
            .annotations
            .has("cluster.x-k8s.io/cluster-api-autoscaler-node-group-max-size")
    {
        return None;
    }
    let list = |name: &str| hint(name).unwrap_or_default().split(',').map(str::trim);
    let labels: Labels = list("labels")
        .filter_map(|pair| pair.split_once('='))
        .map(|(k, v)| (k, v.into()))
        .collect();
    let taints = list("taints").filter_map(|taint| {
        let (pair, effect) = taint.rsplit_once(':')?;
        let (key, value) = pair.split_once('=').unwrap_or((pair, ""));
        Some(Taint {
            key: key.into(),
            value: value.into(),
            effect: effect.into(),
        })
    });
    let pool = Pool::of_shape(
        format!("{kind} \"{}\"", meta.name),
        bounds,
        &labels,
        taints.collect(),
    );
    Some(Pool {
        size_unknown,
        any_hardware: size_unknown,
        ..pool
    })
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    fn pool(requirements: Value) -> Pool {
        let object = json!({"metadata": {"name": "p"}, "spec": {"template": {"spec": {"requirements": requirements}}}});
        serde_json::from_value::<NodePoolObject>(object)
            .unwrap()
            .into_pool()
            .unwrap()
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
            let pool = pool(
                json!([{"key": "karpenter.azure.com/sku-cpu", "operator": operator, "values": ["16"]}]),
            );
            assert_eq!(pool.most("cpu"), most.map(Quantity::whole), "{operator}");
        }
    }

    #[test]
    fn a_custom_label_must_be_declared_and_a_well_known_one_need_not() {
        let pool = pool(json!([{"key": "team", "operator": "Exists"}]));
        for (key, meets) in [
            ("team", true),
            ("tier", false),
            ("topology.kubernetes.io/zone", true),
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
