//! The scheduler says only that a node has no free ports. This finds out which port, and who holds it.

use crate::cache::kinds::workloads::pods::Pods;
use crate::diagnose::causes::unhealthy_pod::UnhealthyPod;
use crate::model::k8s::pod::Pod;

/// A holder is named only if it is in the pod's namespace.
pub fn taken(unhealthy: &UnhealthyPod<'_>) -> Option<String> {
    let ports = Vec::from_iter(unhealthy.spec.held_ports().map(|port| port.number).take(5));
    // A DaemonSet's controller names the node in the pod's affinity.
    let terms = unhealthy.spec.node_terms().unwrap_or_default().iter();
    let named = terms
        .flat_map(|term| &term.match_fields)
        .flat_map(|it| &it.values);
    let may_go_to =
        |node: &str| named.clone().next().is_none() || named.clone().any(|it| it == node);
    let holds = |pod: &Pod| {
        ports.contains(&pod.host_port.into())
            && !pod.is_finished()
            && !pod.node.is_empty()
            && may_go_to(&pod.node)
    };
    let pods = unhealthy
        .context
        .store::<Pods>()
        .in_namespace(&unhealthy.pod.namespace);
    let Some(holder) = pods.iter().find(|pod| holds(pod)) else {
        let numbers = Vec::from_iter(ports.iter().map(i32::to_string)).join(" or ");
        return (!ports.is_empty()).then(|| format!("another pod holds host port {numbers}"));
    };
    let owner = holder
        .owner
        .as_ref()
        .map_or(String::new(), |it| format!(" of {it}"));
    Some(format!(
        "pod {}{owner} holds host port {}",
        holder.name, holder.host_port
    ))
}
