//! Compares one pod with every node and node pool: whether it selects it, tolerates its taints and fits on it.

use fixedbitset::FixedBitSet;

use super::capacity::{Capacity, GrowthBasis, UnknownGrowth};
use super::constraints::Constraints;
use crate::model::k8s::pool::Pool;
use crate::model::quantity::Quantity;
use crate::model::resources::demand::EffectivePod;
use crate::model::workload::Kind;
use crate::policy::{Growth, Policy};

pub struct Candidates<'a> {
    pub capacity: &'a Capacity,
    pub constraints: Constraints,
    /// Whether the selector and affinity match any node or pool. If not, all of them count as selected.
    pub matched: bool,
    pub selected: FixedBitSet,
    pub tolerated: FixedBitSet,
    /// The nodes that are large enough, whether selected or not.
    pub fitting: FixedBitSet,
    pub pools: Vec<PoolFit<'a>>,
    /// The pod's requests for the resources that some candidate offers. The other resources are in `unoffered`.
    pub demand: Vec<(&'a str, Quantity)>,
    pub unoffered: Vec<&'a str>,
    pub unknown_growth: Option<&'a UnknownGrowth>,
}

pub struct PoolFit<'a> {
    pub pool: &'a Pool,
    pub selected: bool,
    pub tolerated: bool,
    pub fits: bool,
}

/// The node or pool that has the most of a resource.
pub struct Largest {
    pub amount: Quantity,
    pub name: String,
    pub exists: bool,
}

fn is_offered(
    resource: &str,
    capacity: &Capacity,
    selected: &FixedBitSet,
    pools: &[PoolFit<'_>],
) -> bool {
    let by_size = capacity.allocatable.get(resource);
    let in_pool =
        |p: &PoolFit<'_>| p.selected && p.pool.most(resource).is_none_or(Quantity::is_positive);
    matches!(resource, "cpu" | "memory")
        || by_size.is_some_and(|by_size| !by_size.at_least(1).is_disjoint(selected))
        || pools.iter().any(in_pool)
}

impl<'a> Candidates<'a> {
    pub fn new(
        capacity: &'a Capacity,
        pod: &'a EffectivePod<'a>,
        kind: Kind,
        policy: &'a Policy,
    ) -> Self {
        let constraints = Constraints::of(pod, kind);
        let growth = policy.capacity.growth;
        let declared = policy.capacity.node_shapes.iter().map(|shape| &shape.0);
        let mut pools: Vec<PoolFit<'a>> = (capacity.pools.iter().chain(declared))
            .filter(|pool| !(pool.size_unknown && growth == Growth::Fixed))
            .map(|pool| PoolFit {
                pool,
                selected: constraints.selects_pool(pool),
                tolerated: constraints.tolerates_pool(pool),
                fits: false,
            })
            .collect();
        let mut selected = capacity.selected(&constraints);
        let matched = !selected.is_clear() || pools.iter().any(|pool| pool.selected);
        if !matched {
            selected = capacity.all();
            for pool in &mut pools {
                pool.selected = true;
            }
        }

        let is_dynamic = |resource: &str| {
            let mut served = capacity.dynamic_resources.iter();
            resource.starts_with("deviceclass.resource.kubernetes.io/")
                || served.any(|name| name == resource)
        };
        let requests = pod.footprint.requests.positive();
        let asked = requests.filter(|(resource, _)| !is_dynamic(resource));
        let (demand, unoffered): (Vec<_>, Vec<_>) =
            asked.partition(|(resource, _)| is_offered(resource, capacity, &selected, &pools));
        for PoolFit { pool, fits, .. } in &mut pools {
            *fits = demand
                .iter()
                .all(|(resource, amount)| pool.most(resource).is_none_or(|most| *amount <= most));
        }
        Self {
            matched,
            selected,
            tolerated: capacity.tolerated(&constraints),
            fitting: capacity.having(&capacity.allocatable, demand.iter().copied()),
            pools,
            demand,
            unoffered: unoffered
                .into_iter()
                .map(|(resource, _)| resource)
                .collect(),
            unknown_growth: capacity.unknown_growth(growth),
            capacity,
            constraints,
        }
    }

    /// The existing nodes that a DaemonSet of this pod would run on.
    pub fn eligible(&self) -> FixedBitSet {
        self.admitting(if self.matched {
            self.selected.clone()
        } else {
            self.capacity.none()
        })
    }

    /// Narrows `nodes` to the existing nodes whose taints the pod tolerates.
    pub fn admitting(&self, mut nodes: FixedBitSet) -> FixedBitSet {
        nodes.intersect_with(&self.tolerated);
        nodes.intersect_with(&self.capacity.existing);
        nodes
    }

    pub fn eligible_count(&self) -> i64 {
        self.eligible().count_ones(..) as i64
    }

    /// The existing and remembered nodes on which the pod could run if they were empty.
    pub fn usable(&self) -> FixedBitSet {
        let mut nodes = self.selected.clone();
        nodes.intersect_with(&self.tolerated);
        nodes.intersect_with(&self.fitting);
        nodes
    }

    pub fn usable_pools(&self) -> impl Iterator<Item = &'a Pool> {
        self.pools
            .iter()
            .filter(|p| p.selected && p.tolerated && p.fits)
            .map(|p| p.pool)
    }

    /// Whether a node may be added for the pod. Merely running in a cloud does not count.
    pub fn expects_growth(&self) -> bool {
        self.unknown_growth
            .is_some_and(|growth| growth.basis != GrowthBasis::Cloud)
            || self.usable_pools().next().is_some()
    }

    /// Whether the checks `placement` and `node-size` both pass. More detailed checks make sense only then.
    pub fn has_a_place(&self) -> bool {
        self.matched
            && self.unoffered.is_empty()
            && (!self.usable().is_clear() || self.usable_pools().next().is_some())
    }

    pub fn node_name(&self, node: usize) -> String {
        let name = &self.capacity.shapes[node].name;
        if self.capacity.existing.contains(node) {
            name.to_string()
        } else {
            format!("the former node {name}")
        }
    }

    /// Returns `None` if there is no candidate, or if a pool has no upper limit for the resource.
    pub fn largest(&self, resource: &str) -> Option<Largest> {
        let by_size = self.capacity.allocatable.get(resource);
        let mut largest = by_size
            .and_then(|by_size| by_size.largest_of(&self.selected))
            .map(|node| Largest {
                amount: self.capacity.shapes[node].allocatable.of(resource),
                name: self.node_name(node),
                exists: self.capacity.existing.contains(node),
            });
        let selected = self.pools.iter().filter(|p| p.selected);
        for pool in selected.map(|p| p.pool).filter(|pool| !pool.size_unknown) {
            let amount = pool.most(resource)?;
            // On a tie the pool is named, because its limit is the one that an admin can raise.
            if largest
                .as_ref()
                .is_none_or(|largest| amount >= largest.amount)
            {
                largest = Some(Largest {
                    amount,
                    name: format!("from {}", pool.label),
                    exists: false,
                });
            }
        }
        largest
    }
}
