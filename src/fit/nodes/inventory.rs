//! The most devices of each DRA driver that each node can be given.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use fixedbitset::FixedBitSet;

use crate::model::Str;
use crate::model::k8s::device::Slice;
use crate::model::k8s::node::Shape;

/// An unknown number of devices, which satisfies any request.
const ANY_NUMBER: i64 = i64::MAX;

/// The number of devices of each driver that one node can be given.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Stock(BTreeMap<Str, i64>);

impl Stock {
    fn add(&mut self, driver: &str, devices: i64) {
        let has = self.0.entry(driver.into()).or_default();
        *has = has.saturating_add(devices);
    }

    /// The devices of one driver, or with `None` of all drivers.
    pub fn of(&self, driver: Option<&str>) -> i64 {
        match driver {
            Some(driver) => self.0.get(driver).copied().unwrap_or(0),
            None => self.0.values().copied().fold(0, i64::saturating_add),
        }
    }
}

/// Each distinct stock, with the nodes that have it. Even a large cluster has only a few.
pub type Inventory = Vec<(Stock, FixedBitSet)>;

/// `nodes` are the existing nodes. `all` is the size of a node set, which includes the remembered shapes.
pub fn of(slices: &[Arc<Slice>], nodes: &[Arc<Shape>], all: usize) -> Inventory {
    let mut pools: HashMap<(&str, &str), Vec<&Slice>> = HashMap::new();
    for slice in slices {
        pools
            .entry((&slice.driver, &slice.pool.name))
            .or_default()
            .push(slice);
    }
    // Devices that are not tied to one node are counted for every node.
    let (mut common, mut own) = (Stock::default(), HashMap::<&str, Stock>::new());
    for mut pool in pools.into_values() {
        let newest = pool.iter().map(|slice| slice.pool.generation).max();
        pool.retain(|slice| Some(slice.pool.generation) == newest);
        for slice in &pool {
            let devices = if slice.is_shareable {
                ANY_NUMBER
            } else {
                slice.devices as i64
            };
            if slice.pool.resource_slice_count != pool.len() {
                common.add(&slice.driver, ANY_NUMBER);
            } else if slice.node.is_empty() {
                common.add(&slice.driver, devices);
            } else {
                own.entry(&slice.node)
                    .or_default()
                    .add(&slice.driver, devices);
            }
        }
    }
    let mut holders: BTreeMap<Stock, FixedBitSet> = BTreeMap::new();
    for (index, node) in nodes.iter().enumerate() {
        let mut stock = own.remove(node.name.as_str()).unwrap_or_default();
        for (driver, devices) in &common.0 {
            stock.add(driver, *devices);
        }
        holders
            .entry(stock)
            .or_insert_with(|| FixedBitSet::with_capacity(all))
            .insert(index);
    }
    holders.into_iter().collect()
}
