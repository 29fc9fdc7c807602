//! Which nodes a pod accepts, and which taints it tolerates.

use crate::model::k8s::affinity::NodeTerm;
use crate::model::k8s::pod_spec::PodSpec;
use crate::model::k8s::pool::Pool;
use crate::model::k8s::selector::{Operator, Requirement, Taint, Toleration};
use crate::model::resources::demand::EffectivePod;
use crate::model::workload::Kind;

/// A node's name, indexed as if it were a label. No real key has a space.
pub const NODE_NAME: &str = "node name";

#[derive(Clone, Debug, Default)]
pub struct Constraints {
    /// All must hold.
    pub required: Vec<Requirement>,
    /// All of any one must hold; an empty one never does.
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
        if let Some(class) = pod
            .defaults
            .runtime_class
            .as_ref()
            .map(|class| &class.scheduling)
        {
            constraints.required.extend(
                class
                    .node_selector
                    .iter()
                    .map(|(key, value)| Requirement::equals(key, value)),
            );
            if kind != Kind::DaemonSet {
                constraints
                    .tolerations
                    .extend_from_slice(&class.tolerations);
            }
        }
        constraints
    }

    /// All that the DaemonSet controller goes by: a RuntimeClass is applied only to the pods that it makes.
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

    /// Whether no node at all could meet both these and a volume's.
    pub fn contradicts(&self, volume: &Self) -> bool {
        let clash = |own: &[Requirement], theirs: &[Requirement]| {
            let mut lists = theirs
                .iter()
                .filter(|listed| listed.operator == Operator::In);
            lists.any(|listed| {
                let rules = || {
                    self.required
                        .iter()
                        .chain(own)
                        .filter(|rule| rule.key == listed.key)
                };
                listed
                    .values
                    .iter()
                    .all(|value| rules().any(|rule| !rule.accepts(Some(value))))
            })
        };
        volume
            .alternatives
            .iter()
            .flatten()
            .all(|theirs| match &self.alternatives {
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
        // The kubelet itself heeds only NoExecute.
        (self.bypasses_scheduler && taint.effect != "NoExecute")
            || self.tolerations.iter().any(|t| t.tolerates(taint))
    }

    pub fn tolerates_pool(&self, pool: &Pool) -> bool {
        pool.taints.iter().all(|taint| self.tolerates(taint))
    }

    pub fn selects_pool(&self, pool: &Pool) -> bool {
        let met = |all: &[Requirement]| all.iter().all(|wanted| pool.can_meet(wanted));
        met(&self.required)
            && self
                .alternatives
                .as_ref()
                .is_none_or(|any| any.iter().any(|all| !all.is_empty() && met(all)))
    }

    /// Whether it picks nodes by something that only some of a pool's nodes will have.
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
