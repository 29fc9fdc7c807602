//! An index of the nodes that the cluster has or could get, so that a review never loops over them.
//!
//! A set of nodes is a bit set, so testing a selector, the taints or a size takes a few ANDs.

use std::borrow::Cow;
use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::sync::Arc;

use fixedbitset::FixedBitSet;

use super::by_size::NodesBySize;
use super::constraints::{Constraints, NODE_NAME};
use super::daemons::Daemon;
use super::inventory::{self, Inventory};
use crate::model::Str;
use crate::model::k8s::device::Slice;
use crate::model::k8s::node::Shape;
use crate::model::k8s::pool::Pool;
use crate::model::k8s::selector::{Operator, Requirement, Taint};
use crate::model::map::Map;
use crate::model::quantity::Quantity;
use crate::policy::Growth;

#[derive(Default)]
pub struct CapacityParts {
    pub nodes: Vec<Arc<Shape>>,
    pub remembered: Vec<Arc<Shape>>,
    pub pools: Vec<Pool>,
    /// The keys of the taints that are removed once a node has started.
    pub startup_taints: Vec<Str>,
    pub daemons: Vec<Daemon>,
    pub unknown_growth: Option<UnknownGrowth>,
    pub is_gke_autopilot: bool,
    /// Extended resources that a DRA driver serves, which no node lists.
    pub dynamic_resources: Vec<Str>,
    /// `None` if some ResourceSlices could not be read.
    pub slices: Option<Vec<Arc<Slice>>>,
}

/// Why nodes of unknown size may be added to the cluster.
#[derive(Clone, Debug)]
pub struct UnknownGrowth {
    pub basis: GrowthBasis,
    pub why: Cow<'static, str>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum GrowthBasis {
    /// The policy sets `capacity.growth: elastic`.
    Elastic,
    /// The nodes or the autoscalers' objects could not all be read.
    Unread,
    /// There is a sign of an autoscaler whose node sizes are not known, or the cluster has no nodes.
    Sign,
    /// The nodes are in a cloud, whose autoscaler may be invisible from inside the cluster.
    Cloud,
}

impl GrowthBasis {
    pub(super) fn because(self, why: String) -> UnknownGrowth {
        UnknownGrowth {
            basis: self,
            why: why.into(),
        }
    }
}

/// The nodes that have one label value. A hostname usually has one node, and a zone has many.
enum Holders {
    One(usize),
    Few(Vec<usize>),
    Many(FixedBitSet),
}

impl Holders {
    fn add(&mut self, node: usize, nodes: usize) {
        match self {
            Self::One(first) => *self = Self::Few(vec![*first, node]),
            Self::Few(few) if few.len() < 32 => few.push(node),
            Self::Few(_) => {
                let mut many = FixedBitSet::with_capacity(nodes);
                self.add_to(&mut many);
                many.insert(node);
                *self = Self::Many(many);
            }
            Self::Many(many) => many.insert(node),
        }
    }

    fn add_to(&self, set: &mut FixedBitSet) {
        match self {
            Self::One(node) => set.insert(*node),
            Self::Few(few) => set.extend(few.iter().copied()),
            Self::Many(many) => set.union_with(many),
        }
    }
}

struct LabelIndex {
    any: FixedBitSet,
    values: HashMap<Str, Holders>,
    /// The values that are integers, which are the only ones that `Gt` and `Lt` can match.
    numbers: Vec<Str>,
}

pub struct Capacity {
    /// Existing nodes, then remembered shapes.
    pub shapes: Vec<Arc<Shape>>,
    pub existing: FixedBitSet,
    pub pools: Vec<Pool>,
    pub is_gke_autopilot: bool,
    pub daemons: Vec<Daemon>,
    unknown_growth: Option<UnknownGrowth>,
    pub dynamic_resources: Vec<Str>,
    pub devices: Option<Inventory>,
    pub taints: Vec<(Taint, FixedBitSet)>,
    pub allocatable: Map<NodesBySize>,
    /// Allocatable, minus the resources that DaemonSets reserve on each node.
    pub spare: Map<NodesBySize>,
    labels: HashMap<Str, LabelIndex>,
}

fn index_labels(shapes: &[Arc<Shape>], existing_count: usize) -> HashMap<Str, LabelIndex> {
    let mut labels: HashMap<Str, LabelIndex> = HashMap::new();
    for (node, shape) in shapes.iter().enumerate() {
        let name = Some((NODE_NAME, &shape.name)).filter(|_| node < existing_count);
        for (key, value) in shape.labels.iter().chain(name) {
            let index = labels.entry(key.into()).or_insert_with(|| LabelIndex {
                any: FixedBitSet::with_capacity(shapes.len()),
                values: HashMap::new(),
                numbers: Vec::new(),
            });
            index.any.insert(node);
            if value.parse::<i64>().is_ok() && !index.values.contains_key(value) {
                index.numbers.push(value.clone());
            }
            index
                .values
                .entry(value.clone())
                .and_modify(|holders| holders.add(node, shapes.len()))
                .or_insert(Holders::One(node));
        }
    }
    labels
}

fn index_taints(shapes: &[Arc<Shape>], startup: &[Str]) -> Vec<(Taint, FixedBitSet)> {
    let mut taints: BTreeMap<Taint, FixedBitSet> = BTreeMap::new();
    for (node, shape) in shapes.iter().enumerate() {
        // A remembered shape may have been stored by a release that did not know a taint to be temporary.
        let is_lasting = |taint: &&Taint| taint.is_lasting() && !startup.contains(&taint.key);
        for taint in shape.taints.iter().filter(is_lasting) {
            taints
                .entry(taint.clone())
                .or_insert_with(|| FixedBitSet::with_capacity(shapes.len()))
                .insert(node);
        }
    }
    taints.into_iter().collect()
}

impl Capacity {
    pub fn new(parts: CapacityParts) -> Self {
        let mut shapes = parts.nodes;
        shapes.retain(|shape| !shape.allocatable.is_empty());
        let existing_count = shapes.len();
        shapes.extend(parts.remembered);
        let mut existing = FixedBitSet::with_capacity(shapes.len());
        existing.insert_range(..existing_count);

        let labels = index_labels(&shapes, existing_count);
        let taints = index_taints(&shapes, &parts.startup_taints);
        let resources: BTreeSet<&str> = shapes
            .iter()
            .flat_map(|shape| shape.allocatable.iter().map(|(name, _)| name))
            .collect();
        let amounts = |name: &str| {
            shapes
                .iter()
                .map(|shape| shape.allocatable.of(name).scheduler_units(name))
                .collect()
        };
        let allocatable = resources
            .iter()
            .map(|name| (*name, NodesBySize::new(amounts(name))))
            .collect();
        let mut capacity = Self {
            devices: parts
                .slices
                .map(|slices| inventory::of(&slices, &shapes[..existing_count], shapes.len())),
            shapes,
            existing,
            pools: parts.pools,
            is_gke_autopilot: parts.is_gke_autopilot,
            daemons: parts.daemons,
            unknown_growth: parts.unknown_growth,
            dynamic_resources: parts.dynamic_resources,
            taints,
            allocatable,
            spare: Map::new(),
            labels,
        };
        capacity.spare = capacity.spare_after_daemons();
        capacity
    }

    /// The nodes on which a DaemonSet has, or would have, a scheduled pod.
    pub fn hosts_of(&self, daemon: &Daemon) -> FixedBitSet {
        let mut nodes = self.selected(&daemon.constraints);
        nodes.intersect_with(&self.tolerated(&daemon.constraints));
        nodes.intersect_with(&self.having(&self.allocatable, daemon.requests.positive()));
        nodes.difference_with(&self.meeting(&Requirement {
            key: NODE_NAME.into(),
            operator: Operator::In,
            values: daemon.unplaced.clone(),
        }));
        nodes
    }

    fn spare_after_daemons(&self) -> Map<NodesBySize> {
        let hosts: Vec<FixedBitSet> = self.daemons.iter().map(|it| self.hosts_of(it)).collect();
        let spare = |(resource, by_size): (&str, &NodesBySize)| {
            let mut left: Vec<i64> = (0..self.shapes.len())
                .map(|node| by_size.amount(node))
                .collect();
            for (daemon, nodes) in self.daemons.iter().zip(&hosts) {
                let taken = daemon.requests.of(resource).scheduler_units(resource);
                for node in nodes.ones() {
                    left[node] = left[node].saturating_sub(taken).max(0);
                }
            }
            (Str::from(resource), NodesBySize::new(left))
        };
        self.allocatable.iter().map(spare).collect()
    }

    pub fn none(&self) -> FixedBitSet {
        FixedBitSet::with_capacity(self.shapes.len())
    }

    pub fn all(&self) -> FixedBitSet {
        let mut all = self.none();
        all.insert_range(..);
        all
    }

    pub fn meeting(&self, wanted: &Requirement) -> FixedBitSet {
        let mut nodes = self.none();
        if let Some(index) = self.labels.get(&wanted.key) {
            match wanted.operator {
                Operator::In | Operator::NotIn => {
                    let values = wanted.values.iter();
                    for holders in values.filter_map(|value| index.values.get(value)) {
                        holders.add_to(&mut nodes);
                    }
                }
                Operator::Exists | Operator::DoesNotExist => nodes.union_with(&index.any),
                Operator::Unknown => {}
                _ => {
                    let numbers = index.numbers.iter();
                    for value in numbers.filter(|value| wanted.accepts(Some(value))) {
                        index.values[value].add_to(&mut nodes);
                    }
                }
            }
        }
        if matches!(
            wanted.operator,
            Operator::NotIn | Operator::DoesNotExist | Operator::Unknown
        ) {
            nodes.toggle_range(..);
        }
        nodes
    }

    pub fn selected(&self, constraints: &Constraints) -> FixedBitSet {
        let meeting_all = |all: &[Requirement]| {
            let mut nodes = self.all();
            for wanted in all {
                nodes.intersect_with(&self.meeting(wanted));
            }
            nodes
        };
        let mut nodes = meeting_all(&constraints.required);
        if let Some(alternatives) = &constraints.alternatives {
            let mut any = self.none();
            for all in alternatives.iter().filter(|all| !all.is_empty()) {
                any.union_with(&meeting_all(all));
            }
            nodes.intersect_with(&any);
        }
        nodes
    }

    pub fn tolerated(&self, constraints: &Constraints) -> FixedBitSet {
        let mut nodes = self.all();
        for (taint, tainted) in &self.taints {
            if !constraints.tolerates(taint) {
                nodes.difference_with(tainted);
            }
        }
        nodes
    }

    /// The nodes that have room for all of `demand`. `sizes` is `allocatable` or `spare`.
    pub fn having<'a>(
        &self,
        sizes: &Map<NodesBySize>,
        demand: impl Iterator<Item = (&'a str, Quantity)>,
    ) -> FixedBitSet {
        let mut nodes = self.all();
        for (resource, amount) in demand {
            match sizes.get(resource) {
                Some(by_size) => {
                    nodes.intersect_with(&by_size.at_least(amount.scheduler_units(resource)))
                }
                None => nodes.clear(),
            }
        }
        nodes
    }

    pub fn has_label(&self, key: &str) -> bool {
        self.labels.contains_key(key)
    }

    pub fn label_keys(&self) -> impl Iterator<Item = &str> {
        self.labels.keys().map(Str::as_str)
    }

    pub fn label_values(&self, key: &str) -> impl Iterator<Item = &str> {
        self.labels
            .get(key)
            .into_iter()
            .flat_map(|index| index.values.keys().map(Str::as_str))
    }

    /// The same nodes and pools, on the assumption that no others can appear.
    pub fn without_unknown_growth(self) -> Self {
        Self {
            unknown_growth: None,
            ..self
        }
    }

    pub fn unknown_growth(&self, growth: Growth) -> Option<&UnknownGrowth> {
        static ELASTIC: UnknownGrowth = UnknownGrowth {
            basis: GrowthBasis::Elastic,
            why: Cow::Borrowed("capacity.growth is elastic"),
        };
        match growth {
            Growth::Auto => self.unknown_growth.as_ref(),
            Growth::Fixed => None,
            Growth::Elastic => Some(&ELASTIC),
        }
    }
}
