//! The nodes that suit a pod cannot take it as things stand: they are cordoned, they have left, or a DaemonSet holds its
//! host port there. Any of that can change without a change to the workload, so none of it is proved.

use fixedbitset::FixedBitSet;

use crate::cache::kinds::cluster::nodes::Nodes;
use crate::fit::finding::Finding;
use crate::fit::inputs::Case;
use crate::fit::nodes::candidates::Candidates;
use crate::fit::nodes::capacity::GrowthBasis;
use crate::fit::nodes::daemons::Daemon;
use crate::model::k8s::pod_spec::HostPort;
use crate::model::k8s::selector::Taint;
use crate::model::text::count;
use crate::model::workload::Kind;
use crate::policy::Growth;

/// Limits the work, since each port is compared with every DaemonSet's.
const MOST_PORTS: usize = 16;

pub fn find(case: &Case<'_>, nodes: &Candidates<'_>) -> Option<Finding> {
    if !nodes.has_a_place() || case.workload.inactive_reason(case.set).is_some() {
        return None;
    }
    let present = nodes.admitting(nodes.usable());
    let finding = if case.workload.kind == Kind::DaemonSet {
        port_is_held(case, nodes, &present)
    } else if may_get_a_node(nodes) {
        None
    } else if present.is_clear() {
        have_left(case, nodes)
    } else {
        are_cordoned(case, nodes, &present).or_else(|| port_is_held(case, nodes, &present))
    }?;
    Some(Finding {
        is_circumstantial: true,
        ..finding.unproved()
    })
}

/// `capacity.growth: fixed` rules out nodes of other shapes. An autoscaler may still add more of the known ones.
fn may_get_a_node(nodes: &Candidates<'_>) -> bool {
    let seen = nodes.capacity.unknown_growth(Growth::Auto);
    nodes.expects_growth() || seen.is_some_and(|growth| growth.basis != GrowthBasis::Cloud)
}

fn have_left(case: &Case<'_>, nodes: &Candidates<'_>) -> Option<Finding> {
    let name = &nodes.capacity.shapes[nodes.usable().minimum()?].name;
    let message = format!(
        "the only nodes that suit it, such as {name}, have left, and no autoscaler is known to bring them back"
    );
    let fix = "add such a node, or change what the pod asks for";
    Some(Finding::new(message, case.set.spec_path.as_str(), fix).about("departed"))
}

fn are_cordoned(case: &Case<'_>, nodes: &Candidates<'_>, present: &FixedBitSet) -> Option<Finding> {
    let name = |node: usize| &nodes.capacity.shapes[node].name;
    let is_cordoned = |node: usize| {
        let node = case.store::<Nodes>().get("", name(node));
        node.is_some_and(|node| node.cordoned)
    };
    let cordon = || Taint {
        key: "node.kubernetes.io/unschedulable".into(),
        effect: "NoSchedule".into(),
        ..Taint::default()
    };
    if !present.ones().all(is_cordoned) || nodes.constraints.tolerates(&cordon()) {
        return None;
    }
    let first = name(present.minimum()?);
    let finding = Finding::new(
        format!("every node that suits it is cordoned, such as {first}"),
        case.set.spec_path.as_str(),
        format!("kubectl uncordon {first}, or wait for its maintenance to end"),
    );
    Some(finding.about("cordoned"))
}

/// A DaemonSet needs the port on each of its nodes, and any other workload on at least one.
fn port_is_held(case: &Case<'_>, nodes: &Candidates<'_>, present: &FixedBitSet) -> Option<Finding> {
    let (meta, is_daemon) = (&case.workload.meta, case.workload.kind == Kind::DaemonSet);
    let is_itself =
        |it: &Daemon| is_daemon && (&it.namespace, &it.name) == (&meta.namespace, &meta.name);
    let ports: Vec<HostPort> = case.pod.spec.held_ports().take(MOST_PORTS).collect();
    let (mut taken, mut first) = (nodes.capacity.none(), None);
    for daemon in nodes.capacity.daemons.iter().filter(|_| !ports.is_empty()) {
        let is_held = |port: &&HostPort| daemon.ports.iter().any(|it| it.clashes_with(port));
        let Some(port) = ports.iter().find(is_held).filter(|_| !is_itself(daemon)) else {
            continue;
        };
        let mut hosts = nodes.capacity.hosts_of(daemon);
        hosts.intersect_with(present);
        if !hosts.is_clear() {
            taken.union_with(&hosts);
            first.get_or_insert((port.number, daemon));
        }
    }
    let (port, holder) = first.filter(|_| is_daemon || present.is_subset(&taken))?;
    let holder = if holder.namespace == meta.namespace {
        format!("DaemonSet \"{}\"", holder.name)
    } else {
        "a DaemonSet of another namespace".into()
    };
    let which = if present.is_subset(&taken) {
        "every node that suits it".into()
    } else {
        let all = count(present.count_ones(..), "node");
        format!("{} of its {all}", taken.count_ones(..))
    };
    let finding = Finding::new(
        format!("{holder} holds host port {port} on {which}"),
        case.path("containers"),
        "use another host port, or keep the two on different nodes",
    );
    Some(finding.about(format!("port {port}")))
}
