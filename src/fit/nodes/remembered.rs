//! Remembers the shapes of removed nodes, since a node group that has scaled to zero can come back.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::sync::Arc;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::model::Str;
use crate::model::duration::Duration;
use crate::model::k8s::node::Shape;
use crate::model::k8s::selector::Taint;
use crate::model::map::{Labels, Map};

/// The ConfigMap key. Each format needs a different key, so that Plimsoll can still read it after a rollback.
pub const KEY: &str = "shapes.v1.json";
/// A ConfigMap holds 1 MiB. Past this, the smallest shapes are left out.
const MAX_STORED_BYTES: usize = 768 << 10;

#[derive(Clone, Debug, PartialEq, Deserialize, Serialize)]
#[serde(rename_all = "camelCase")]
struct Remembered {
    last_seen: Timestamp,
    shape: Arc<Shape>,
}

/// Groups equivalent nodes. Machines of one type differ a little in memory and disk, so those are compared in whole
/// GiB, and the largest amount is remembered.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
struct Class {
    cpu: i64,
    sizes: Map<i64>,
    labels: Arc<Labels>,
    taints: Vec<Taint>,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct RememberedShapes(BTreeMap<Class, Remembered>);

/// The label keys that differ on every node, such as an instance ID, and so say nothing of a node's type.
fn identifying_keys(nodes: &[Arc<Shape>]) -> HashSet<&str> {
    let mut values: HashMap<&str, (usize, HashSet<&Str>)> = HashMap::new();
    for (key, value) in nodes.iter().flat_map(|node| node.labels.common.iter()) {
        let (uses, distinct) = values.entry(key).or_default();
        *uses += 1;
        distinct.insert(value);
    }
    let unique = values
        .into_iter()
        .filter(|(_, (uses, distinct))| *uses >= 20 && *uses == distinct.len());
    unique.map(|(key, _)| key).collect()
}

impl RememberedShapes {
    pub fn of(nodes: &[Arc<Shape>], now: Timestamp) -> Self {
        let mut memory = Self::default();
        let identifying = identifying_keys(nodes);
        for node in nodes.iter().filter(|node| !node.allocatable.is_empty()) {
            let mut labels = Labels::clone(&node.labels.common);
            labels.retain(|key, _| !identifying.contains(key));
            let shape = Shape {
                labels: labels.into(),
                ..Shape::clone(node)
            };
            memory.add(Remembered {
                last_seen: now,
                shape: Arc::new(shape),
            });
        }
        memory
    }

    fn add(&mut self, seen: Remembered) {
        let Shape {
            allocatable,
            labels,
            taints,
            ..
        } = &*seen.shape;
        let coarse = |name: &str| {
            let units = allocatable.of(name).scheduler_units(name);
            match name {
                "memory" | "ephemeral-storage" => units >> 30,
                _ => units,
            }
        };
        let sizes = allocatable
            .iter()
            .map(|(name, _)| (name, coarse(name)))
            .collect();
        let class = Class {
            cpu: coarse("cpu"),
            sizes,
            labels: labels.common.clone(),
            taints: taints.clone(),
        };
        let known = self.0.entry(class).or_insert_with(|| seen.clone());
        known.last_seen = known.last_seen.max(seen.last_seen);
        if allocatable
            .iter()
            .any(|(name, amount)| *amount > known.shape.allocatable.of(name))
        {
            Arc::make_mut(&mut known.shape)
                .allocatable
                .raise_to(allocatable);
        }
    }

    pub fn absorb(&mut self, other: &Self) {
        for seen in other.0.values() {
            self.add(seen.clone());
        }
    }

    pub fn forget(&mut self, after: Duration, now: Timestamp) {
        self.0
            .retain(|_, seen| !after.has_passed(seen.last_seen, now));
    }

    /// The shapes that are not in `present`. A copy of an existing node lacks its name, so it would wrongly match a
    /// selector that excludes that node by name.
    pub fn beyond(&self, present: &Self) -> Vec<Arc<Shape>> {
        let is_gone = |(class, own): &(&Class, &Remembered)| {
            present
                .0
                .get(class)
                .is_none_or(|now| now.shape.allocatable != own.shape.allocatable)
        };
        self.0
            .iter()
            .filter(is_gone)
            .map(|(_, seen)| seen.shape.clone())
            .collect()
    }

    /// Whether `stored` is worth rewriting: it lacks a shape, has another size for one, or is `slack` or more behind.
    pub fn is_ahead_of(&self, stored: &Self, slack: Duration) -> bool {
        self.storable().any(|(class, own)| {
            stored.0.get(class).is_none_or(|old| {
                old.shape.allocatable != own.shape.allocatable
                    || slack.has_passed(old.last_seen, own.last_seen)
            })
        })
    }

    fn storable(&self) -> impl Iterator<Item = (&Class, &Remembered)> {
        let mut bytes = 0;
        self.0.iter().rev().take_while(move |(_, seen)| {
            bytes += serde_json::to_vec(seen).map_or(0, |json| json.len() + 1);
            bytes <= MAX_STORED_BYTES
        })
    }

    pub fn to_json(&self) -> String {
        serde_json::to_string(&self.storable().map(|(_, seen)| seen).collect::<Vec<_>>())
            .unwrap_or_default()
    }

    pub fn from_json(json: &str) -> serde_json::Result<Self> {
        let mut memory = Self::default();
        for seen in serde_json::from_str::<Vec<Remembered>>(json)?.into_iter() {
            memory.add(seen);
        }
        Ok(memory)
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::model::k8s::selector::HOSTNAME;

    #[test]
    fn a_fleet_of_one_type_is_one_shape_of_its_largest_size() {
        let node = |n: u32| {
            let labels =
                json!({HOSTNAME: format!("n{n}"), "instance-id": format!("i-{n}"), "pool": "a"});
            let shape = json!({"name": format!("n{n}"), "labels": labels, "allocatable": {"cpu": 8, "memory": format!("{}Ki", 32_000_000 + n)}});
            Arc::new(serde_json::from_value::<Shape>(shape).unwrap())
        };
        let mut memory = RememberedShapes::of(
            &(0..50).map(node).collect::<Vec<_>>(),
            Timestamp::UNIX_EPOCH,
        );
        let [shape] = &memory.beyond(&RememberedShapes::default())[..] else {
            panic!("{memory:?}")
        };
        assert_eq!(
            (
                shape.allocatable.of("memory").to_string(),
                shape.labels.iter().count()
            ),
            ("32000049Ki".into(), 1)
        );
        assert!(!memory.is_ahead_of(
            &RememberedShapes::from_json(&memory.to_json()).unwrap(),
            Duration::seconds(1)
        ));
        for (second, kept) in [(59, 1), (60, 0)] {
            memory.forget(
                Duration::seconds(60),
                Timestamp::from_second(second).unwrap(),
            );
            assert_eq!(memory.0.len(), kept);
        }
    }

    #[test]
    fn version_1_stays_readable() {
        let stored = r#"[{"lastSeen":"2026-12-25T12:00:00Z","shape":{"name":"big","allocatable":{"cpu":"64","memory":"256Gi"},"labels":{"pool":"big"},"taints":[{"key":"a","value":"","effect":"NoSchedule"}]}}]"#;
        assert_eq!(
            RememberedShapes::from_json(stored).unwrap().to_json(),
            stored
        );
    }
}
