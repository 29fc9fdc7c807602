//! Which nodes a pod accepts, and which taints it tolerates.

use crate::model::k8s::affinity::NodeTerm;
use crate::model::k8s::pod_spec::PodSpec;
use crate::model::k8s::pool::Pool;
use crate::model::k8s::selector::{Operator, Requirement, Taint, Toleration};
use crate::model::resources::demand::EffectivePod;
use crate::model::workload::Kind;

/// The key under which a node's name is indexed like a label. No real label key has a space.
pub const NODE_NAME: &str = "node name";

#[derive(Clone, Debug, Default)]
pub struct Constraints {
    /// A node must meet all of these.
    pub required: Vec<Requirement>,
    /// The node affinity's terms. A node must meet every requirement of one term, and an empty term matches no node.
    pub alternatives: Option<Vec<Vec<Requirement>>>,
    tolerations: Vec<Toleration>,
    bypasses_scheduler: bool,
}

fn alternatives(terms: &[NodeTerm]) -> Vec<Vec<Requirement>> {
    let by_name = |field: &Requirement| Requirement {
        key: NODE_NAME.into(),
        ..field.clone()
    };
    let all_of = |term: &NodeTerm| {
        let by_label = term.match_expressions.iter().cloned();
        by_label
            .chain(term.match_fields.iter().map(by_name))
            .collect()
    };
    terms.iter().map(all_of).collect()
}

impl Constraints {
    /// Where the pods of a workload of this kind can run.
    pub fn of(pod: &EffectivePod<'_>, kind: Kind) -> Self {
        let mut constraints = Self::of_template(pod.spec);
        if let Some(class) = &pod.defaults.runtime_class {
            let class = &class.scheduling;
            let selector = class.node_selector.iter();
            let required = selector.map(|(key, value)| Requirement::equals(key, value));
            constraints.required.extend(required);
            if kind != Kind::DaemonSet {
                constraints
                    .tolerations
                    .extend_from_slice(&class.tolerations);
            }
        }
        constraints
    }

    /// The constraints without the RuntimeClass's. The DaemonSet controller chooses nodes by these alone, because a
    /// RuntimeClass is applied only when a pod is created.
    pub fn of_template(spec: &PodSpec) -> Self {
        let selector = spec.node_selector.iter();
        let named = Some((NODE_NAME, &spec.node_name)).filter(|(_, name)| !name.is_empty());

        Self {
            required: selector
                .chain(named)
                .map(|(key, value)| Requirement::equals(key, value))
                .collect(),
            alternatives: spec.node_terms().map(alternatives),
            tolerations: spec.tolerations.clone(),
            bypasses_scheduler: named.is_some(),
        }
    }

    /// The nodes that can reach a volume.
    pub fn of_volume(terms: &[NodeTerm]) -> Self {
        Self {
            alternatives: Some(alternatives(terms)),
            ..Self::default()
        }
    }

    /// Whether no possible node could meet both these constraints and a volume's.
    pub fn contradicts(&self, volume: &Self) -> bool {
        let clash = |own: &[Requirement], theirs: &[Requirement]| {
            let mut lists = theirs
                .iter()
                .filter(|listed| listed.operator == Operator::In);
            lists.any(|listed| {
                let rules = self.required.iter().chain(own);
                let rules = rules.filter(|rule| rule.key == listed.key);
                let mut values = listed.values.iter();
                values.all(|value| rules.clone().any(|rule| !rule.accepts(Some(value))))
            })
        };
        let mut terms = volume.alternatives.iter().flatten();
        terms.all(|theirs| match &self.alternatives {
            Some(any) => any.iter().all(|own| clash(own, theirs)),
            None => clash(&[], theirs),
        })
    }

    pub fn all(&self) -> impl Iterator<Item = &Requirement> {
        self.required
            .iter()
            .chain(self.alternatives.iter().flatten().flatten())
    }

    pub fn tolerates(&self, taint: &Taint) -> bool {
        // A pod with `nodeName` skips the scheduler, and the kubelet enforces only NoExecute taints.
        (self.bypasses_scheduler && taint.effect != "NoExecute")
            || self.tolerations.iter().any(|t| t.tolerates(taint))
    }

    pub fn tolerates_pool(&self, pool: &Pool) -> bool {
        pool.taints.iter().all(|taint| self.tolerates(taint))
    }

    pub fn selects_pool(&self, pool: &Pool) -> bool {
        self.are_met(|wanted| pool.can_meet(wanted))
    }

    /// Whether the selector and the affinity accept a node that meets the requirements for which `meets` is true.
    pub fn are_met(&self, meets: impl Fn(&Requirement) -> bool) -> bool {
        let met = |all: &[Requirement]| all.iter().all(&meets);
        met(&self.required)
            && self
                .alternatives
                .as_ref()
                .is_none_or(|any| any.iter().any(|all| !all.is_empty() && met(all)))
    }

    /// Whether the pod selects a label value that only some of a pool's nodes will have, such as one zone.
    pub fn is_narrower_than(&self, pool: &Pool) -> bool {
        let is_common = |key: &str| matches!(key, "kubernetes.io/os" | "kubernetes.io/arch");
        let is_fixed = |key: &str| {
            pool.requirements
                .iter()
                .any(|own| own.key == key && own.values.len() == 1)
        };
        self.all().any(|wanted| {
            wanted.operator == Operator::In && !is_common(&wanted.key) && !is_fixed(&wanted.key)
        })
    }
}
