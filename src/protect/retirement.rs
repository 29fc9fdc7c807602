//! Which nodes to retire, and which to leave or give back.

use std::sync::Arc;

use jiff::Timestamp;
use serde_json::{Value, json};

use crate::model::names;
use crate::model::node::Node;
use crate::policy::Retire;

fn is_asked(node: &Node) -> bool {
    node.annotations.is_true(names::RETIRE)
}

pub fn is_due(node: &Node, rule: &Retire, now: Timestamp) -> bool {
    let is_old = rule
        .max_age
        .is_some_and(|age| age.has_passed(node.created, now))
        && node.annotations.text(names::RETIRE) != Some("false");
    rule.enabled && !node.is_control_plane() && (is_asked(node) || is_old)
}

/// Whether some other node could take its pods.
pub fn has_successor(node: &Node, nodes: &[Arc<Node>]) -> bool {
    nodes.iter().any(|other| {
        let is_open = other.ready && !other.cordoned && other.retiring_since().is_none();
        other.uid != node.uid
            && is_open
            && other
                .shape
                .taints
                .iter()
                .all(|taint| node.shape.taints.contains(taint))
    })
}

/// The node to begin on now, if any: those that were asked for first, then the oldest.
///
/// A drained node keeps its place against the aged ones until it is removed. Otherwise a cluster that
/// nothing shrinks would be cordoned node by node.
pub fn next<'a>(
    nodes: &'a [Arc<Node>],
    is_drained: impl Fn(&Node) -> bool,
    rule: &Retire,
    now: Timestamp,
) -> Option<&'a Arc<Node>> {
    let retiring = || nodes.iter().filter(|node| node.retiring_since().is_some());
    let (all, busy) = (
        retiring().count(),
        retiring().filter(|node| !is_drained(node)).count(),
    );
    let has_turn =
        |node: &Node| (if is_asked(node) { busy } else { all }) < rule.max_concurrent as usize;
    let mut waiting: Vec<&Arc<Node>> = nodes
        .iter()
        .filter(|node| node.retiring_since().is_none() && is_due(node, rule, now) && has_turn(node))
        .collect();
    waiting.sort_by_key(|node| (!is_asked(node), node.created));
    waiting.into_iter().find(|node| has_successor(node, nodes))
}

/// The merge patch that ends a retirement. A cordon that someone else made stays.
pub fn undo(node: &Node) -> Value {
    let mut patch = json!({"metadata": {"uid": node.uid, "annotations": {names::RETIRING: null, names::CORDONED: null}}});
    if node.annotations.is_true(names::CORDONED) {
        patch["spec"] = json!({"unschedulable": null});
    }
    patch
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::duration::Duration;

    fn node(name: &str, labels: Value, annotations: Value) -> Arc<Node> {
        let meta = json!({"name": name, "uid": name, "labels": labels, "annotations": annotations});
        Arc::new(
            serde_json::from_value(
                json!({"metadata": meta, "status": {"conditions": [{"type": "Ready", "status": "True"}]}}),
            )
            .unwrap(),
        )
    }

    #[test]
    fn age_never_takes_the_last_node_the_control_plane_or_more_than_its_share() {
        let rule = Retire {
            enabled: true,
            max_age: Some(Duration::seconds(1)),
            max_concurrent: 1,
        };
        let pick = |nodes: &[Arc<Node>]| {
            next(nodes, |_| true, &rule, Timestamp::MAX).map(|node| node.name().to_owned())
        };
        let plain = |name: &str| node(name, json!({}), json!({}));
        let drained = node(
            "drained",
            json!({}),
            json!({names::RETIRING: "2026-01-01T00:00:00Z"}),
        );
        assert_eq!(pick(&[plain("a")]), None);
        assert_eq!(
            pick(&[
                node(
                    "cp",
                    json!({"node-role.kubernetes.io/control-plane": ""}),
                    json!({})
                ),
                plain("a")
            ]),
            Some("a".into())
        );
        assert_eq!(pick(&[drained.clone(), plain("a"), plain("b")]), None);
        assert_eq!(
            pick(&[
                drained,
                plain("a"),
                node("b", json!({}), json!({names::RETIRE: "true"}))
            ]),
            Some("b".into())
        );
    }
}
