//! The lines of a quota that count objects other than pods, such as `services` or `count/configmaps`. The API server
//! refuses the first object that exceeds one, and so leaves a release half applied. Only `plimsoll check` finds this.

use std::collections::HashMap;

use serde::Deserialize;
use serde_json::Value;

use super::total;
use crate::fit::definition::Found;
use crate::fit::finding::Finding;
use crate::model::Str;
use crate::model::quantity::Quantity;
use crate::model::resources::quota::Quota;

/// One line of a quota.
pub struct CountedLine<'a> {
    quota: &'a Quota,
    key: &'a str,
    hard: Quantity,
    /// The resource that it counts, such as `services` or `jobs.batch`.
    pub resource: &'a str,
}

pub fn lines(quota: &Quota) -> impl Iterator<Item = CountedLine<'_>> {
    let all = quota.hard.iter().filter(|_| !quota.is_scoped());
    all.filter_map(move |(key, hard)| {
        let resource = match key {
            "services"
            | "configmaps"
            | "secrets"
            | "persistentvolumeclaims"
            | "replicationcontrollers"
            | "resourcequotas" => key,
            "services.loadbalancers" | "services.nodeports" => "services",
            "requests.storage" => "persistentvolumeclaims",
            _ => key.strip_prefix("count/").filter(|it| *it != "pods")?,
        };
        Some(CountedLine {
            quota,
            key,
            hard: *hard,
            resource,
        })
    })
}

impl CountedLine<'_> {
    /// Whether `charge` reads more of an object than its name.
    pub fn reads_the_spec(&self) -> bool {
        matches!(
            self.key,
            "services.loadbalancers" | "services.nodeports" | "requests.storage"
        )
    }

    /// How much of the line one object of its resource takes.
    fn charge(&self, object: &Value) -> Quantity {
        let spec = &object["spec"];
        let is_balanced = spec["type"] == "LoadBalancer";
        let has_node_port = |port: &&Value| {
            spec["type"] == "NodePort"
                || (is_balanced
                    && (spec["allocateLoadBalancerNodePorts"] != false
                        || !port["nodePort"].is_null()))
        };
        let ports = spec["ports"].as_array().into_iter().flatten();
        match self.key {
            "services.loadbalancers" => Quantity::whole(is_balanced.into()),
            "services.nodeports" => Quantity::whole(ports.filter(has_node_port).count() as i64),
            "requests.storage" => {
                Quantity::deserialize(&spec["resources"]["requests"]["storage"]).unwrap_or_default()
            }
            _ => Quantity::whole(1),
        }
    }

    /// The first of the `applied` objects that does not fit beside the `present` ones, by its index, with the finding.
    pub fn excess(&self, present: &[Value], applied: &[Value]) -> Option<(usize, Found)> {
        let name =
            |object: &Value| Str::from(object["metadata"]["name"].as_str().unwrap_or_default());
        let mut charges: HashMap<Str, Quantity> = present
            .iter()
            .map(|it| (name(it), self.charge(it)))
            .collect();
        let before = charges.values().fold(Quantity::ZERO, |sum, it| sum + *it);
        let (mut needed, mut first) = (before, None);
        for (index, object) in applied.iter().enumerate() {
            let new = self.charge(object);
            let old = charges.insert(name(object), new).unwrap_or_default();
            needed = needed + new - old;
            if new > old && needed > self.hard {
                first.get_or_insert(index);
            }
        }
        let Self { key, hard, .. } = self;
        let finding = Finding::new(
            format!(
                "the input takes {key} from {before} to {needed}; ResourceQuota \"{}\" allows {hard}",
                self.quota.name
            ),
            "metadata.name",
            format!(
                "remove some {}, or raise the quota to {needed}",
                self.resource
            ),
        );
        let found = Found {
            check: &total::CHECK,
            finding,
        };
        Some((first.filter(|_| needed > *hard)?, found))
    }
}
