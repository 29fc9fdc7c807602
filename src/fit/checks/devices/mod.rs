//! `devices`: the pod claims more DRA devices than any node that it could be given has.

use std::collections::{BTreeMap, HashSet};

use crate::cache::kinds::cluster::device_classes::DeviceClasses;
use crate::cache::kinds::cluster::devices::{
    ResourceClaimTemplates, ResourceClaims, ResourceSlices,
};
use crate::cache::kinds::cluster::nodes::Nodes;
use crate::cache::watched;
use crate::fit::definition::{Check, RunsOn, Trait};
use crate::fit::finding::Finding;
use crate::fit::inputs::Case;
use crate::fit::nodes::candidates::Candidates;
use crate::fit::nodes::inventory::Stock;
use crate::model::Str;
use crate::model::k8s::device::{CLAIM_LIMIT, ResourceClaim};
use crate::model::k8s::release::Release;
use crate::model::quantity::Quantity;
use crate::model::resources::demand::Side;
use crate::model::text::count;
use crate::policy::Action;

pub const CHECK: Check = Check {
    name: "devices",
    default: Action::Deny,
    needs: &[
        watched::<Nodes>(),
        watched::<DeviceClasses>(),
        watched::<ResourceSlices>(),
        watched::<ResourceClaimTemplates>(),
        watched::<ResourceClaims>(),
    ],
    runs_on: &[RunsOn::PodSet(find)],
    traits: &[Trait::DependsOnCluster],
};

/// Further claims are left out, which can only make the count too low.
const MOST_SOURCES: usize = 32;

/// A claim, or an extended resource that a DeviceClass serves.
struct Source {
    /// `ResourceClaimTemplate "gpus"`.
    label: String,
    at: String,
    is_claim: bool,
    doubt: Option<&'static str>,
    /// The alternatives of each request: a driver (`None` for any) and a number of devices.
    requests: Vec<Vec<(Option<Str>, i64)>>,
}

/// The devices that a node has too few of.
struct Lack<'a> {
    driver: Option<&'a str>,
    needed: i64,
    has: i64,
}

fn find(case: &Case<'_>, found: &mut Vec<Finding>) {
    let mut sources = claims(case, found);
    let Some(nodes) = case.nodes.filter(|_| found.is_empty()) else {
        return;
    };
    sources.extend(extended_resources(case, nodes));
    let Some(inventory) = nodes
        .capacity
        .devices
        .as_ref()
        .filter(|_| !sources.is_empty())
    else {
        return;
    };
    let mut nearest: Option<(Lack<'_>, usize)> = None;
    for (stock, holders) in inventory {
        let Some(node) = holders.intersection(&nodes.selected).next() else {
            continue;
        };
        let Some(lack) = lack(&sources, stock) else {
            return;
        };
        if nearest.as_ref().is_none_or(|(best, _)| lack.has > best.has) {
            nearest = Some((lack, node));
        }
    }
    found.extend(nearest.and_then(|(lack, node)| finding(case, nodes, &sources, &lack, node)));
}

/// The pod's claims that exist. One that is too large for any cluster is a finding by itself.
fn claims(case: &Case<'_>, found: &mut Vec<Finding>) -> Vec<Source> {
    let (meta, mut named, mut sources) = (&case.workload.meta, HashSet::new(), Vec::new());
    for (index, used) in case
        .pod
        .spec
        .resource_claims
        .iter()
        .enumerate()
        .take(MOST_SOURCES)
    {
        let (kind, name, claim) = match (
            &used.resource_claim_template_name,
            &used.resource_claim_name,
        ) {
            (Some(name), _) => (
                "ResourceClaimTemplate",
                name,
                case.store::<ResourceClaimTemplates>()
                    .get(&meta.namespace, name),
            ),
            (_, Some(name)) if named.insert(name) => (
                "ResourceClaim",
                name,
                case.store::<ResourceClaims>().get(&meta.namespace, name),
            ),
            _ => continue,
        };
        let Some(claim) = claim else { continue };
        let is_its_own = claim.release.is(&Release::of(meta));
        let source = Source {
            label: format!("{kind} \"{name}\""),
            at: case.path(&format!("resourceClaims[{index}]")),
            is_claim: true,
            doubt: is_its_own.then_some("its release may replace the claim"),
            requests: by_driver(case, &claim),
        };
        if claim.fewest() > CLAIM_LIMIT {
            let message = format!(
                "{} asks for {} devices; one claim holds at most {CLAIM_LIMIT}",
                source.label,
                claim.fewest()
            );
            let finding = Finding::new(
                message,
                source.at.as_str(),
                "ask for fewer, or split it into several claims",
            );
            found.push(
                finding
                    .doubted(source.doubt)
                    .measuring("devices", Quantity::whole(claim.fewest())),
            );
        }
        sources.push(source);
    }
    sources
}

fn by_driver(case: &Case<'_>, claim: &ResourceClaim) -> Vec<Vec<(Option<Str>, i64)>> {
    let driver = |class: &str| case.store::<DeviceClasses>().get("", class)?.driver.clone();
    let requests = claim.requests.iter().map(|choices| {
        let each = choices
            .iter()
            .map(|choice| (driver(&choice.class), choice.count));
        each.collect()
    });
    requests.collect()
}

/// The extended resources that a DeviceClass serves, and that no device plugin has enough of.
fn extended_resources(case: &Case<'_>, nodes: &Candidates<'_>) -> Vec<Source> {
    let (capacity, requests) = (nodes.capacity, case.pod.footprint.requests.positive());
    let extended = requests.filter(|(resource, _)| resource.contains('/'));
    let sources = extended
        .take(MOST_SOURCES)
        .filter_map(|(resource, amount)| {
            let classes = case
                .store::<DeviceClasses>()
                .filter(|class| class.serves(resource));
            let count = i64::try_from(amount.milli() / 1000)
                .ok()
                .filter(|_| !classes.is_empty())?;
            let by_plugin =
                capacity.having(&capacity.allocatable, [(resource, amount)].into_iter());
            by_plugin.is_disjoint(&nodes.selected).then(|| Source {
                label: resource.into(),
                at: case.trace(Side::Requests, resource).at,
                is_claim: false,
                doubt: None,
                requests: vec![
                    classes
                        .iter()
                        .map(|class| (class.driver.clone(), count))
                        .collect(),
                ],
            })
        });
    sources.collect()
}

/// Counts each request as its smallest alternative, so that a shortage is certain.
fn lack<'a>(sources: &'a [Source], stock: &Stock) -> Option<Lack<'a>> {
    let mut needs: BTreeMap<Option<&str>, i64> = BTreeMap::new();
    for choices in sources.iter().flat_map(|source| &source.requests) {
        let all = choices
            .iter()
            .map(|(driver, count)| (driver.as_deref(), *count));
        let mut possible: Vec<_> = all
            .clone()
            .filter(|(driver, count)| *count <= stock.of(*driver))
            .collect();
        if possible.is_empty() {
            possible.extend(all.min_by_key(|(driver, count)| count - stock.of(*driver)));
        }
        let Some(&(driver, least)) = possible.iter().min_by_key(|(_, count)| *count) else {
            continue;
        };
        let is_of_one_driver =
            driver.is_some() && possible.iter().all(|(other, _)| *other == driver);
        for from in [None].into_iter().chain(is_of_one_driver.then_some(driver)) {
            let needed = needs.entry(from).or_default();
            *needed = needed.saturating_add(least);
        }
    }
    let mut lacks = needs.into_iter().rev().map(|(driver, needed)| Lack {
        driver,
        needed,
        has: stock.of(driver),
    });
    lacks.find(|lack| lack.needed > lack.has)
}

/// Why a node with more devices may appear. Only existing nodes have published their devices.
fn growth(nodes: &Candidates<'_>) -> Option<String> {
    let by_pool = nodes
        .pools
        .iter()
        .find(|pool| pool.selected)
        .map(|fit| &fit.pool.label);
    let by_shape = nodes.selected.difference(&nodes.capacity.existing).next();
    (nodes.unknown_growth.map(|growth| growth.why.to_string()))
        .or_else(|| Some(format!("a node of {} may have more", by_pool?)))
        .or_else(|| Some(format!("{} may have had more", nodes.node_name(by_shape?))))
}

fn finding(
    case: &Case<'_>,
    nodes: &Candidates<'_>,
    sources: &[Source],
    lack: &Lack<'_>,
    node: usize,
) -> Option<Finding> {
    let Lack {
        driver,
        needed,
        has,
    } = *lack;
    let takes_some = |source: &&Source| {
        let mut choices = source.requests.iter().flatten();
        choices.any(|(of, _)| driver.is_none() || of.as_deref() == driver)
    };
    let involved: Vec<&Source> = sources.iter().filter(takes_some).collect();
    let first = involved.first()?;
    // A pool at zero nodes has no slices, and a device plugin needs none.
    if has == 0 && (nodes.expects_growth() || !first.is_claim) {
        return None;
    }
    let labels: Vec<&str> = involved
        .iter()
        .take(3)
        .map(|source| source.label.as_str())
        .collect();
    let devices = match driver {
        Some(driver) => format!("{needed} of {driver}'s devices"),
        None => count(needed, "device"),
    };
    let asks = format!("the pod needs {devices}, for {}", labels.join(" and "));
    let which = if nodes.selected.is_full() {
        "node"
    } else {
        "node that it selects"
    };
    let finding = if has == 0 {
        let fix = "install the DRA driver, or select nodes that have the devices";
        Finding::new(
            format!("{asks}; no {which} has any"),
            first.at.as_str(),
            fix,
        )
        .unproved()
    } else {
        let message = format!(
            "{asks}; the {which} with the most, {}, has {has}",
            nodes.node_name(node)
        );
        let fix = format!("ask for at most {has} in all, or add a node with more");
        match growth(nodes) {
            Some(why) => {
                Finding::new(format!("{message}, but {why}"), first.at.as_str(), fix).unproved()
            }
            None => Finding::new(message, first.at.as_str(), fix),
        }
    };
    let finding = Finding {
        uses_defaults: case.pod.defaulted && involved.iter().any(|source| !source.is_claim),
        ..finding.doubted(involved.iter().find_map(|source| source.doubt))
    };
    Some(finding.measuring("devices", Quantity::whole(needed)))
}

#[cfg(test)]
mod tests;
