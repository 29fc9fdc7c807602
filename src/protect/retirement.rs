//! Decides which nodes to cordon and drain, and which retirements to cancel.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use jiff::Timestamp;
use serde_json::{Value, json};

use crate::model::duration::Duration;
use crate::model::k8s::node::Node;
use crate::model::{Str, names};
use crate::policy::Retire;

/// For this long after a cordon, the scheduler may still bind a pod that it had already placed.
pub const BINDING_DELAY: Duration = Duration::seconds(5);

const FIRST_DRAIN_WAIT: Duration = Duration::seconds(10);

/// The maps are keyed by node uid.
#[derive(Default)]
pub struct RetirementMemory {
    cordoned_since: HashMap<Str, Timestamp>,
    pub drained: HashMap<Str, Drained>,
    /// When a stuck node's retirement was cancelled to let another node retire.
    gave_way: HashMap<Str, Timestamp>,
    /// The last node that was cordoned, as cached before the write. No other starts retiring until the watch updates
    /// it.
    pub last_cordoned: Option<Arc<Node>>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Drained {
    Empty,
    /// The only pods left were placed on the node despite its cordon, and would come back if evicted.
    Pinned,
}

#[derive(Debug, PartialEq)]
pub enum RetirementStep {
    Cordon,
    Drain,
    Cancel(&'static str),
}

/// | node | step |
/// |---|---|
/// | retiring, and no longer due or with no successor | cancel |
/// | retiring for its age, stuck, and another is waiting | cancel, and try again after `giveWayAfter` |
/// | retiring, and not cordoned | cordon again |
/// | cordoned for a moment, and not yet empty | drain |
/// | the next that is due | cordon |
pub fn plan<'a>(
    nodes: &'a [Arc<Node>],
    rule: &Retire,
    memory: &mut RetirementMemory,
    now: Timestamp,
) -> Vec<(&'a Arc<Node>, RetirementStep)> {
    memory.forget_past(nodes, rule, now);
    let has_queue = nodes.iter().any(|node| memory.is_waiting(node, rule, now));
    let mut steps = Vec::new();
    for node in nodes.iter().filter(|node| node.retiring_since().is_some()) {
        let is_giving_way = has_queue && !is_annotated(node) && memory.is_stuck(node, rule, now);
        let mut cancel = |why| steps.push((node, RetirementStep::Cancel(why)));
        if !is_due(node, rule, now) {
            cancel("neither its annotation nor the policy asks for that any more");
        } else if !has_successor(node, nodes) {
            cancel("no other node could take its pods");
        } else if is_giving_way {
            memory.gave_way.insert(node.uid.clone(), now);
            cancel("its pods will not leave, and another node is waiting");
        } else if !node.cordoned {
            steps.push((node, RetirementStep::Cordon));
        } else {
            let cordoned = *memory.cordoned_since.entry(node.uid.clone()).or_insert(now);
            if BINDING_DELAY.has_passed(cordoned, now) && !memory.drained.contains_key(&node.uid) {
                steps.push((node, RetirementStep::Drain));
            }
        }
    }
    if memory.last_cordoned.is_none() {
        steps.extend(next(nodes, memory, rule, now).map(|node| (node, RetirementStep::Cordon)));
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
        self.last_cordoned
            .take_if(|before| !nodes.iter().any(|node| Arc::ptr_eq(node, before)));
    }

    fn is_waiting(&self, node: &Node, rule: &Retire, now: Timestamp) -> bool {
        let is_resting = self.gave_way.contains_key(&node.uid) && !is_annotated(node);
        node.retiring_since().is_none() && is_due(node, rule, now) && !is_resting
    }

    fn is_stuck(&self, node: &Node, rule: &Retire, now: Timestamp) -> bool {
        let is_overdue = |since| rule.give_way_after.has_passed(since, now);
        match self.drained.get(&node.uid) {
            Some(drained) => *drained == Drained::Pinned,
            // After a change of leader, the node may already be drained, so try a drain before calling it stuck.
            None => {
                let cordoned = self.cordoned_since.get(&node.uid);
                let is_tried = cordoned.is_some_and(|at| FIRST_DRAIN_WAIT.has_passed(*at, now));
                is_tried && node.retiring_since().is_some_and(is_overdue)
            }
        }
    }
}

fn is_annotated(node: &Node) -> bool {
    node.annotations.is_true(names::RETIRE)
}

fn is_due(node: &Node, rule: &Retire, now: Timestamp) -> bool {
    let is_old = rule
        .max_age
        .is_some_and(|age| age.has_passed(node.created, now))
        && node.annotations.text(names::RETIRE) != Some("false");
    rule.enabled && !node.is_control_plane() && (is_annotated(node) || is_old)
}

/// Whether some other node could take its pods.
fn has_successor(node: &Node, nodes: &[Arc<Node>]) -> bool {
    nodes.iter().any(|other| {
        let is_open = other.ready && !other.cordoned && other.retiring_since().is_none();
        let mut taints = other.shape.taints.iter();
        other.uid != node.uid && is_open && taints.all(|taint| node.shape.taints.contains(taint))
    })
}

/// The next node to retire, if any. Annotated nodes come first, and then the oldest.
///
/// For nodes that are due because of their age, a drained node counts toward `maxConcurrent` until it is removed.
/// Otherwise a cluster with no autoscaler would be cordoned node by node.
fn next<'a>(
    nodes: &'a [Arc<Node>],
    memory: &RetirementMemory,
    rule: &Retire,
    now: Timestamp,
) -> Option<&'a Arc<Node>> {
    let is_drained = |node: &Node| memory.drained.contains_key(&node.uid);
    // An annotated node that is stuck stays cordoned, but does not count toward `maxConcurrent`.
    let is_set_aside = |node: &Node| is_annotated(node) && memory.is_stuck(node, rule, now);
    let retiring = || {
        nodes
            .iter()
            .filter(|node| node.retiring_since().is_some() && !is_set_aside(node))
    };
    let all = retiring().count();
    let busy = retiring().filter(|node| !is_drained(node)).count();
    let has_turn =
        |node: &Node| (if is_annotated(node) { busy } else { all }) < rule.max_concurrent as usize;
    let mut waiting: Vec<&Arc<Node>> = nodes
        .iter()
        .filter(|node| memory.is_waiting(node, rule, now) && has_turn(node))
        .collect();
    waiting.sort_by_key(|node| (!is_annotated(node), node.created));
    waiting.into_iter().find(|node| has_successor(node, nodes))
}

/// The merge patch that cancels a retirement. It leaves a cordon that someone else made.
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

    fn at(second: i64) -> Timestamp {
        Timestamp::from_second(second).unwrap()
    }

    fn steps(
        nodes: &[Arc<Node>],
        rule: &Retire,
        memory: &mut RetirementMemory,
        second: i64,
    ) -> String {
        let steps = plan(nodes, rule, memory, at(second));
        let each = steps
            .iter()
            .map(|(node, step)| format!("{} {step:?}", node.name()));
        each.collect::<Vec<_>>().join(", ")
    }

    fn by_age() -> Retire {
        Retire {
            enabled: true,
            max_age: Some(Duration::seconds(1)),
            ..Retire::default()
        }
    }

    #[test]
    fn a_node_is_cordoned_then_drained_after_a_moment_and_given_back_when_it_is_not_wanted() {
        let rule = Retire {
            enabled: true,
            max_age: None,
            max_concurrent: 2,
            ..Retire::default()
        };
        let asked = |name: &str| node(name, json!({}), json!({names::RETIRE: "true"}));
        let mut nodes = vec![asked("a"), node("spare", json!({}), json!({}))];
        let memory = &mut RetirementMemory::default();
        assert_eq!(steps(&nodes, &rule, memory, 0), "a Cordon");
        memory.last_cordoned = Some(nodes[0].clone());
        assert_eq!(steps(&nodes, &rule, memory, 1), "");

        nodes[0] = node(
            "a",
            json!({}),
            json!({names::RETIRE: "true", names::RETIRING: ""}),
        );
        assert_eq!(steps(&nodes, &rule, memory, 2), "a Cordon");
        Arc::make_mut(&mut nodes[0]).cordoned = true;
        assert_eq!(
            [3, 7, 8].map(|second| steps(&nodes, &rule, memory, second)),
            ["", "", "a Drain"]
        );
        memory.drained.insert("a".into(), Drained::Empty);
        assert_eq!(steps(&nodes, &rule, memory, 9), "");
        assert!(steps(&nodes[..1], &rule, memory, 9).contains("no other node"));
        assert!(steps(&nodes, &Retire::default(), memory, 9).contains("nor the policy"));
    }

    #[test]
    fn a_node_that_will_not_drain_holds_up_the_others_for_a_day_at_most() {
        let rule = by_age();
        let steps = |asked: &str, seconds: [i64; 2], drained: Option<Drained>| {
            let annotations = json!({names::RETIRING: at(0), names::RETIRE: asked});
            let mut nodes = vec![node("held", json!({}), annotations)];
            Arc::make_mut(&mut nodes[0]).cordoned = true;
            nodes.extend(
                ["b", "c"].map(|name| node(name, json!({}), json!({names::RETIRE: asked}))),
            );
            let mut memory = RetirementMemory::default();
            memory
                .drained
                .extend(drained.map(|how| ("held".into(), how)));
            steps(&nodes, &rule, &mut memory, seconds[0]);
            steps(&nodes, &rule, &mut memory, seconds[1])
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
        let status = json!({"conditions": [{"type": "Ready", "status": "True"}]});
        Arc::new(serde_json::from_value(json!({"metadata": meta, "status": status})).unwrap())
    }

    #[test]
    fn age_never_takes_the_last_node_the_control_plane_or_more_than_its_share() {
        let rule = by_age();
        let mut memory = RetirementMemory::default();
        memory.drained.insert("drained".into(), Drained::Empty);
        let pick = |nodes: &[Arc<Node>]| {
            next(nodes, &memory, &rule, Timestamp::MAX).map(|node| node.name().to_owned())
        };
        let plain = |name: &str| node(name, json!({}), json!({}));
        let drained = node(
            "drained",
            json!({}),
            json!({names::RETIRING: "2026-01-01T00:00:00Z"}),
        );
        assert_eq!(pick(&[plain("a")]), None);
        let role = json!({"node-role.kubernetes.io/control-plane": ""});
        let control_plane = node("cp", role, json!({}));
        assert_eq!(pick(&[control_plane, plain("a")]), Some("a".into()));
        assert_eq!(pick(&[drained.clone(), plain("a"), plain("b")]), None);
        let annotated = node("b", json!({}), json!({names::RETIRE: "true"}));
        assert_eq!(pick(&[drained, plain("a"), annotated]), Some("b".into()));
    }
}
