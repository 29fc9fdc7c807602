//! `rollout`: a new pod needs what only one pod can have, and the pod that has it is not removed first.

use std::collections::{HashMap, HashSet};

use fixedbitset::FixedBitSet;

use crate::cache::kinds::cluster::nodes::Nodes;
use crate::cache::kinds::cluster::storage::Claims;
use crate::cache::watched;
use crate::fit::defaults;
use crate::fit::definition::{Check, RunsOn, Trait};
use crate::fit::finding::{Finding, TOTAL};
use crate::fit::inputs::Case;
use crate::fit::nodes::candidates::Candidates;
use crate::model::Str;
use crate::model::k8s::affinity::PodTerm;
use crate::model::k8s::pod_spec::HostPort;
use crate::model::k8s::selector::HOSTNAME;
use crate::model::k8s::storage::Access;
use crate::model::map::Labels;
use crate::model::quantity::Quantity;
use crate::model::resources::demand::EffectivePod;
use crate::model::workload::{Kind, Template, Workload};
use crate::policy::Action;

pub const CHECK: Check = Check {
    name: "rollout",
    default: Action::Deny,
    needs: &[watched::<Nodes>(), watched::<Claims>()],
    runs_on: &[RunsOn::PodSet(find)],
    traits: &[Trait::IgnoresRequests],
};

/// Limits the work, since each topology key takes one pass over the nodes.
const MOST_KEYS: usize = 8;

fn find(case: &Case<'_>, found: &mut Vec<Finding>) {
    if !case.workload.is_long_running() {
        return;
    }
    if let Some(finding) = shared_by_replicas(case) {
        return found.push(finding);
    }
    let Some((old, set)) = case
        .previous
        .filter(|(old, _)| adds_before_removing(case, old))
    else {
        return;
    };
    let defaults = defaults::of(case.inputs.stores, &old.meta.namespace, &set.template.spec);
    let pod = EffectivePod::new(&set.template.spec, &defaults);
    let nodes = case.nodes.map(|new| {
        (
            Candidates::new(new.capacity, &pod, old.kind, case.policy),
            new,
        )
    });
    // An old pod without a node holds nothing, and other checks report a new pod that can get none.
    if nodes
        .as_ref()
        .is_some_and(|(old, new)| !old.has_a_place() || !new.has_a_place())
    {
        return;
    }
    let update = RolloutUpdate {
        case,
        old,
        template: &set.template,
        pod: &pod,
        nodes,
    };
    let blocked = update
        .by_own_claim()
        .or_else(|| update.by_every_node())
        .or_else(|| update.by_attachment());
    found.extend(blocked.filter(|_| (case.rolls_out)()));
}

fn claims_with<'a>(case: &'a Case<'_>, access: Access) -> impl Iterator<Item = (&'a Str, String)> {
    let (store, namespace) = (case.store::<Claims>(), &case.workload.meta.namespace);
    case.named_claims().filter(move |(name, _)| {
        store
            .get(namespace, name)
            .is_some_and(|claim| claim.access == access)
    })
}

fn shared_by_replicas(case: &Case<'_>) -> Option<Finding> {
    let (claim, at) = claims_with(case, Access::OnePod)
        .next()
        .filter(|_| case.replicas > 1)?;
    let finding = Finding::new(
        format!(
            "only 1 of {} pods can run: claim \"{claim}\" is ReadWriteOncePod",
            case.replicas
        ),
        at,
        "run one replica, or give each its own claim with a StatefulSet's volumeClaimTemplates",
    );
    let finding = Finding {
        proved: !matches!(case.workload.kind, Kind::DaemonSet | Kind::Custom),
        ..finding
    };
    Some(
        finding
            .about(claim.clone())
            .measuring(TOTAL, Quantity::whole(case.replicas)),
    )
}

/// Whether the update must add a pod before it removes one. An update during a rollout does not
/// count, since it may be undoing that rollout and need no new pod.
fn adds_before_removing(case: &Case<'_>, old: &Workload) -> bool {
    let (new, is_settled) = (case.workload, old.has_only_updated_pods());
    let surges = match new.kind {
        Kind::Deployment => {
            new.strategy.r#type != "Recreate" && new.max_unavailable() == 0 && !new.paused
        }
        Kind::DaemonSet => new.strategy.r#type != "OnDelete" && new.surges(),
        _ => false,
    };
    is_settled && surges && case.replicas > 0
}

struct RolloutUpdate<'a> {
    case: &'a Case<'a>,
    old: &'a Workload,
    template: &'a Template,
    pod: &'a EffectivePod<'a>,
    /// For the old pod and for the new.
    nodes: Option<(Candidates<'a>, &'a Candidates<'a>)>,
}

fn existing(nodes: &Candidates<'_>) -> FixedBitSet {
    nodes.admitting(nodes.usable())
}

impl RolloutUpdate<'_> {
    fn finding(&self, needs: String) -> Finding {
        let (at, fix) = match self.old.kind {
            Kind::DaemonSet => (
                "spec.updateStrategy",
                "set rollingUpdate: {maxSurge: 0, maxUnavailable: 1}",
            ),
            _ => (
                "spec.strategy",
                "set strategy: {rollingUpdate: {maxSurge: 0, maxUnavailable: 1}}, or {type: Recreate}",
            ),
        };
        Finding::new(
            format!("{needs}, and the update adds a pod before it removes one"),
            at,
            fix,
        )
        .about("update")
    }

    fn held_claim(&self, access: Access) -> Option<&Str> {
        let volumes = self.template.spec.volumes.iter();
        let held: HashSet<&Str> = volumes
            .filter_map(|volume| Some(&volume.persistent_volume_claim.as_ref()?.name))
            .collect();
        claims_with(self.case, access)
            .map(|(name, _)| name)
            .find(|name| held.contains(name))
    }

    fn by_own_claim(&self) -> Option<Finding> {
        let claim = self.held_claim(Access::OnePod)?;
        // A pod of a higher priority would preempt the old one.
        let is_equal = self.pod.footprint.priority_class == self.case.pod.footprint.priority_class;
        let finding = self.finding(format!(
            "the old pod holds the ReadWriteOncePod claim \"{claim}\""
        ));
        is_equal.then_some(Finding {
            proved: self.old.status.available_replicas > 0,
            ..finding
        })
    }

    /// Old pods have a port or an anti-affinity slot on every node that a new one could get.
    fn by_every_node(&self) -> Option<Finding> {
        let (old, new) = self.nodes.as_ref()?;
        let is_daemon = self.old.kind == Kind::DaemonSet;
        if new.expects_growth() && !is_daemon {
            return None;
        }
        let (held, wanted) = (existing(old), existing(new));
        let pods = self.old.status.replicas.min(self.case.replicas) as usize;
        let has_no_free_node = if is_daemon {
            !wanted.is_disjoint(&held)
        } else {
            wanted.is_subset(&held) && held.count_ones(..) <= pods
        };
        let has_no_free_domain = |key: &&str| {
            let domain = |node: usize| new.capacity.shapes[node].labels.get(key);
            let taken: HashSet<_> = held.ones().map(domain).collect();
            !taken.contains(&None)
                && taken.len() <= pods
                && wanted.ones().all(|node| taken.contains(&domain(node)))
        };
        let needs = match self.shared_port().filter(|_| has_no_free_node) {
            Some(port) => {
                format!("old pods hold host port {port} on every node that a new pod could get")
            }
            None => {
                let key = self.keys_apart().take(MOST_KEYS).find(has_no_free_domain)?;
                format!(
                    "anti-affinity allows one pod for each {key}, and old pods have taken them all"
                )
            }
        };
        let finding = Finding {
            proved: new.unknown_growth.is_none(),
            ..self.finding(needs)
        };
        Some(finding.doubted(Some("a node may be added")))
    }

    /// Some drivers let two nodes have such a volume, so this is never proved.
    fn by_attachment(&self) -> Option<Finding> {
        let (claim, (old, new)) = (self.held_claim(Access::OneNode)?, self.nodes.as_ref()?);
        let mut common = existing(old);
        common.intersect_with(&existing(new));
        let old_demand: HashMap<&str, Quantity> = old.demand.iter().copied().collect();
        let both = new.demand.iter().map(|(name, amount)| {
            (
                *name,
                *amount + old_demand.get(name).copied().unwrap_or_default(),
            )
        });
        let why = if let Some(port) = self.shared_port() {
            format!("host port {port}")
        } else if self.keys_apart().any(|key| key == HOSTNAME) {
            "anti-affinity".into()
        } else if common.is_clear() {
            "it selects other nodes".into()
        } else if common.is_disjoint(&new.capacity.having(&new.capacity.allocatable, both)) {
            "no node has room for both".into()
        } else {
            return None;
        };
        let needs = format!(
            "the ReadWriteOnce claim \"{claim}\" is on the old pod's node, which the new pod cannot share ({why})"
        );
        Some(self.finding(needs).unproved())
    }

    fn shared_port(&self) -> Option<i32> {
        let held = self.template.spec.held_ports();
        let held: HashMap<_, _> = held.map(|it| ((it.number, it.protocol), it)).collect();
        let clashes = |port: &HostPort| {
            let old = held.get(&(port.number, port.protocol));
            old.is_some_and(|old| old.clashes_with(port))
        };
        Some(self.case.pod.spec.held_ports().find(clashes)?.number)
    }

    /// The topology keys over which the old pods keep apart from each other, and from the new.
    fn keys_apart(&self) -> impl Iterator<Item = &str> {
        let (old, new) = (self.template, &*self.case.set.template);
        let namespace = &self.old.meta.namespace;
        let repels = move |term: &PodTerm, labels: &Labels| {
            // `matchLabelKeys` narrows a term to the pods of one revision.
            term.match_label_keys.is_empty() && term.selects(labels, namespace)
        };
        let from_new = new
            .spec
            .required_anti_affinity()
            .iter()
            .filter(|term| repels(term, &old.metadata.labels));
        let from_new: HashSet<&Str> = from_new.map(|term| &term.topology_key).collect();
        let terms = old.spec.required_anti_affinity().iter();
        terms
            .filter(move |term| term.selects(&old.metadata.labels, namespace))
            .filter(move |term| {
                repels(term, &new.metadata.labels) || from_new.contains(&term.topology_key)
            })
            .map(|term| term.topology_key.as_str())
    }
}
