//! Which nodes to retire, and which to leave or give back.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use jiff::Timestamp;
use serde_json::{Value, json};

use crate::model::duration::Duration;
use crate::model::node::Node;
use crate::model::{Str, names};
use crate::policy::Retire;

/// The scheduler may still bind a pod that it had placed before it saw the cordon.
const BINDING: Duration = Duration::seconds(5);

/// What a leader knows beyond the marks on the nodes, by their uids.
#[derive(Default)]
pub struct Progress {
    cordoned_since: HashMap<Str, Timestamp>,
    pub drained: HashSet<Str>,
    /// The node last begun on, as it was before. No other is until the watch shows a change in it.
    pub begun: Option<Arc<Node>>,
}

#[derive(Debug, PartialEq)]
pub enum Step {
    Cordon,
    Drain,
    /// With the reason.
    Cancel(&'static str),
}

/// | node | step |
/// |---|---|
/// | retiring, and no longer due or with no successor | cancel |
/// | retiring, and not cordoned | cordon again |
/// | cordoned for a moment, and not yet empty | drain |
/// | the next that is due | cordon |
pub fn plan<'a>(
    nodes: &'a [Arc<Node>],
    rule: &Retire,
    progress: &mut Progress,
    now: Timestamp,
) -> Vec<(&'a Arc<Node>, Step)> {
    let Progress {
        cordoned_since,
        drained,
        begun,
    } = progress;
    let retiring: Vec<&Arc<Node>> = nodes
        .iter()
        .filter(|node| node.retiring_since().is_some())
        .collect();
    cordoned_since.retain(|uid, _| retiring.iter().any(|node| node.uid == uid && node.cordoned));
    drained.retain(|uid| cordoned_since.contains_key(uid));
    let mut steps = Vec::new();
    for node in retiring {
        if !is_due(node, rule, now) {
            steps.push((node, Step::Cancel("it is no longer asked for")));
        } else if !has_successor(node, nodes) {
            steps.push((node, Step::Cancel("no other node could take its pods")));
        } else if !node.cordoned {
            steps.push((node, Step::Cordon));
        } else if BINDING.has_passed(*cordoned_since.entry(node.uid.clone()).or_insert(now), now)
            && !drained.contains(&node.uid)
        {
            steps.push((node, Step::Drain));
        }
    }
    *begun = begun
        .take()
        .filter(|before| nodes.iter().any(|node| Arc::ptr_eq(node, before)));
    if begun.is_none() {
        steps.extend(
            next(nodes, |node| drained.contains(&node.uid), rule, now)
                .map(|node| (node, Step::Cordon)),
        );
    }
    steps
}

fn is_asked(node: &Node) -> bool {
    node.annotations.is_true(names::RETIRE)
}

fn is_due(node: &Node, rule: &Retire, now: Timestamp) -> bool {
    let is_old = rule
        .max_age
        .is_some_and(|age| age.has_passed(node.created, now))
        && node.annotations.text(names::RETIRE) != Some("false");
    rule.enabled && !node.is_control_plane() && (is_asked(node) || is_old)
}

/// Whether some other node could take its pods.
fn has_successor(node: &Node, nodes: &[Arc<Node>]) -> bool {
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
fn next<'a>(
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

    #[test]
    fn a_node_is_cordoned_then_drained_after_a_moment_and_given_back_when_it_is_not_wanted() {
        let rule = Retire {
            enabled: true,
            max_age: None,
            max_concurrent: 2,
        };
        let asked = |name: &str| node(name, json!({}), json!({names::RETIRE: "true"}));
        let steps = |nodes: &[Arc<Node>], rule: &Retire, progress: &mut Progress, second: i64| {
            let steps = plan(
                nodes,
                rule,
                progress,
                Timestamp::from_second(second).unwrap(),
            );
            steps
                .iter()
                .map(|(node, step)| format!("{} {step:?}", node.name()))
                .collect::<Vec<_>>()
                .join(", ")
        };
        let (mut nodes, progress) = (
            vec![asked("a"), node("spare", json!({}), json!({}))],
            &mut Progress::default(),
        );
        assert_eq!(steps(&nodes, &rule, progress, 0), "a Cordon");
        progress.begun = Some(nodes[0].clone());
        assert_eq!(steps(&nodes, &rule, progress, 1), "");

        nodes[0] = node(
            "a",
            json!({}),
            json!({names::RETIRE: "true", names::RETIRING: ""}),
        );
        assert_eq!(steps(&nodes, &rule, progress, 2), "a Cordon");
        Arc::make_mut(&mut nodes[0]).cordoned = true;
        assert_eq!(
            [3, 7, 8].map(|second| steps(&nodes, &rule, progress, second)),
            ["", "", "a Drain"]
        );
        progress.drained.insert("a".into());
        assert_eq!(steps(&nodes, &rule, progress, 9), "");
        assert!(steps(&nodes[..1], &rule, progress, 9).contains("no other node"));
        assert!(steps(&nodes, &Retire::default(), progress, 9).contains("no longer asked for"));
    }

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
