//! Which nodes to retire, and which to leave or give back.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use jiff::Timestamp;
use serde_json::{Value, json};

use crate::model::duration::Duration;
use crate::model::k8s::node::Node;
use crate::model::{Str, names};
use crate::policy::Retire;

/// The scheduler may still bind a pod that it had placed before it saw the cordon.
pub const BINDING: Duration = Duration::seconds(5);

const FIRST_TRY: Duration = Duration::seconds(10);

/// What a leader knows beyond the marks on the nodes, by their uids.
#[derive(Default)]
pub struct RetirementMemory {
    cordoned_since: HashMap<Str, Timestamp>,
    pub drained: HashMap<Str, Drained>,
    /// When each aged node last gave up its turn.
    gave_way: HashMap<Str, Timestamp>,
    /// The node last begun on, as it was before. No other is until the watch shows a change in it.
    pub begun: Option<Arc<Node>>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Drained {
    Empty,
    /// Only pods that were put on it in spite of its cordon are left. Evicted, they come back.
    Pinned,
}

#[derive(Debug, PartialEq)]
pub enum RetirementStep {
    Cordon,
    Drain,
    /// With the reason.
    Cancel(&'static str),
}

/// | node | step |
/// |---|---|
/// | retiring, and no longer due or with no successor | cancel |
/// | retiring for its age, stuck, and another is waiting | cancel, and rest for `giveWayAfter` |
/// | retiring, and not cordoned | cordon again |
/// | cordoned for a moment, and not yet empty | drain |
/// | the next that is due | cordon |
pub fn plan<'a>(
    nodes: &'a [Arc<Node>],
    rule: &Retire,
    progress: &mut RetirementMemory,
    now: Timestamp,
) -> Vec<(&'a Arc<Node>, RetirementStep)> {
    progress.forget_past(nodes, rule, now);
    let has_queue = nodes
        .iter()
        .any(|node| progress.is_waiting(node, rule, now));
    let mut steps = Vec::new();
    for node in nodes.iter().filter(|node| node.retiring_since().is_some()) {
        let is_giving_way = has_queue && !is_asked(node) && progress.is_stuck(node, rule, now);
        if !is_due(node, rule, now) {
            steps.push((node, RetirementStep::Cancel("it is no longer asked for")));
        } else if !has_successor(node, nodes) {
            steps.push((
                node,
                RetirementStep::Cancel("no other node could take its pods"),
            ));
        } else if is_giving_way {
            progress.gave_way.insert(node.uid.clone(), now);
            steps.push((
                node,
                RetirementStep::Cancel("its pods will not leave, and another node is waiting"),
            ));
        } else if !node.cordoned {
            steps.push((node, RetirementStep::Cordon));
        } else {
            let cordoned = *progress
                .cordoned_since
                .entry(node.uid.clone())
                .or_insert(now);
            if BINDING.has_passed(cordoned, now) && !progress.drained.contains_key(&node.uid) {
                steps.push((node, RetirementStep::Drain));
            }
        }
    }
    if progress.begun.is_none() {
        steps.extend(next(nodes, progress, rule, now).map(|node| (node, RetirementStep::Cordon)));
    }
    steps
}

impl RetirementMemory {
    fn forget_past(&mut self, nodes: &[Arc<Node>], rule: &Retire, now: Timestamp) {
        let retiring = nodes
            .iter()
            .filter(|node| node.cordoned && node.retiring_since().is_some());
        let retiring: HashSet<&Str> = retiring.map(|node| &node.uid).collect();
        self.cordoned_since.retain(|uid, _| retiring.contains(uid));
        self.drained.retain(|uid, _| retiring.contains(uid));
        self.gave_way
            .retain(|_, at| !rule.give_way_after.has_passed(*at, now));
        self.begun
            .take_if(|before| !nodes.iter().any(|node| Arc::ptr_eq(node, before)));
    }

    fn is_waiting(&self, node: &Node, rule: &Retire, now: Timestamp) -> bool {
        let is_resting = self.gave_way.contains_key(&node.uid) && !is_asked(node);
        node.retiring_since().is_none() && is_due(node, rule, now) && !is_resting
    }

    fn is_stuck(&self, node: &Node, rule: &Retire, now: Timestamp) -> bool {
        let is_overdue = |since| rule.give_way_after.has_passed(since, now);
        match self.drained.get(&node.uid) {
            Some(drained) => *drained == Drained::Pinned,
            // A new leader first finds out whether it is drained.
            None => {
                let is_tried = self
                    .cordoned_since
                    .get(&node.uid)
                    .is_some_and(|at| FIRST_TRY.has_passed(*at, now));
                is_tried && node.retiring_since().is_some_and(is_overdue)
            }
        }
    }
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
    progress: &RetirementMemory,
    rule: &Retire,
    now: Timestamp,
) -> Option<&'a Arc<Node>> {
    let is_drained = |node: &Node| progress.drained.contains_key(&node.uid);
    // One that an admin asked for stays cordoned when it is stuck, but no longer counts.
    let is_set_aside = |node: &Node| is_asked(node) && progress.is_stuck(node, rule, now);
    let retiring = || {
        nodes
            .iter()
            .filter(|node| node.retiring_since().is_some() && !is_set_aside(node))
    };
    let (all, busy) = (
        retiring().count(),
        retiring().filter(|node| !is_drained(node)).count(),
    );
    let has_turn =
        |node: &Node| (if is_asked(node) { busy } else { all }) < rule.max_concurrent as usize;
    let mut waiting: Vec<&Arc<Node>> = nodes
        .iter()
        .filter(|node| progress.is_waiting(node, rule, now) && has_turn(node))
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
            ..Retire::default()
        };
        let asked = |name: &str| node(name, json!({}), json!({names::RETIRE: "true"}));
        let steps =
            |nodes: &[Arc<Node>], rule: &Retire, progress: &mut RetirementMemory, second: i64| {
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
            &mut RetirementMemory::default(),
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
        progress.drained.insert("a".into(), Drained::Empty);
        assert_eq!(steps(&nodes, &rule, progress, 9), "");
        assert!(steps(&nodes[..1], &rule, progress, 9).contains("no other node"));
        assert!(steps(&nodes, &Retire::default(), progress, 9).contains("no longer asked for"));
    }

    #[test]
    fn a_node_that_will_not_drain_holds_up_the_others_for_a_day_at_most() {
        let at = |second: i64| Timestamp::from_second(second).unwrap();
        let rule = Retire {
            enabled: true,
            max_age: Some(Duration::seconds(1)),
            ..Retire::default()
        };
        let steps = |asked: &str, seconds: [i64; 2], drained: Option<Drained>| {
            let marks = json!({names::RETIRING: at(0), names::RETIRE: asked});
            let mut nodes = vec![node("held", json!({}), marks)];
            Arc::make_mut(&mut nodes[0]).cordoned = true;
            nodes.extend(
                ["b", "c"].map(|name| node(name, json!({}), json!({names::RETIRE: asked}))),
            );
            let mut progress = RetirementMemory::default();
            progress
                .drained
                .extend(drained.map(|how| ("held".into(), how)));
            plan(&nodes, &rule, &mut progress, at(seconds[0]));
            let steps = plan(&nodes, &rule, &mut progress, at(seconds[1]));
            let each = steps
                .iter()
                .map(|(node, step)| format!("{} {step:?}", node.name()));
            each.collect::<Vec<_>>().join(", ")
        };
        for asked in ["true", ""] {
            assert_eq!(steps(asked, [10, 86_399], None), "held Drain");
            assert_eq!(steps(asked, [90_000, 90_005], None), "held Drain");
        }
        assert_eq!(steps("true", [10, 86_400], None), "held Drain, b Cordon");
        assert_eq!(steps("true", [10, 20], Some(Drained::Pinned)), "b Cordon");
        assert!(steps("", [10, 86_400], None).starts_with("held Cancel(\"its pods will not"));
        assert!(steps("", [10, 20], Some(Drained::Pinned)).starts_with("held Cancel"));
        assert_eq!(steps("", [10, 900_000], Some(Drained::Empty)), "");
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
            ..Retire::default()
        };
        let mut progress = RetirementMemory::default();
        progress.drained.insert("drained".into(), Drained::Empty);
        let pick = |nodes: &[Arc<Node>]| {
            next(nodes, &progress, &rule, Timestamp::MAX).map(|node| node.name().to_owned())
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
