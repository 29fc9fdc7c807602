//! Limits on the size of a workload that is judged, so that no tenant's object takes long.

use crate::cache::Stores;
use crate::cache::kinds::limit_ranges::LimitRanges;
use crate::cache::kinds::quotas::Quotas;
use crate::fit::definition::{Check, Found};
use crate::fit::finding::Finding;
use crate::model::k8s::namespace_rules::Limit;
use crate::model::k8s::pod_spec::PodSpec;
use crate::model::workload::Workload;
use crate::model::workload::limits::{self, TooLarge};
use crate::policy::Action;

const MOST_COMPARISONS: usize = 20_000;
/// Up to this many parts and comparisons, a pod can be judged some dozens of times over.
const SMALL: usize = 1000;

/// Reported in place of the checks when they are not run. The policy cannot change its action.
pub const LIMITS: Check = Check {
    name: "limits",
    default: Action::Warn,
    needs: &[],
    runs_on: &[],
    traits: &[],
};

fn specs(workload: &Workload) -> impl Iterator<Item = &PodSpec> + Clone {
    workload.pod_sets.iter().map(|set| &set.template.spec)
}

/// Counts the work of comparing each container with each LimitRange amount and each quota.
fn comparisons<'a>(
    specs: impl Iterator<Item = &'a PodSpec>,
    stores: &Stores,
    namespace: &str,
) -> usize {
    let amounts = |limit: &Limit| {
        let Limit {
            min,
            max,
            default,
            default_request,
            max_limit_request_ratio,
            ..
        } = limit;
        1 + [min, max, default, default_request, max_limit_request_ratio]
            .map(|map| map.len())
            .iter()
            .sum::<usize>()
    };
    let ranges = stores.get::<LimitRanges>().select(namespace, |_, range| {
        1 + range.limits.iter().map(amounts).sum::<usize>()
    });
    let quotas = stores
        .get::<Quotas>()
        .select(namespace, |_, quota| quota.hard.len());
    let (rules, lines) = (
        ranges.iter().sum::<usize>() + quotas.len(),
        quotas.iter().sum::<usize>(),
    );
    let each = |spec: &PodSpec| spec.all_containers().count() * rules + lines;
    specs.map(each).sum()
}

fn check(workload: &Workload, stores: &Stores) -> Result<(), TooLarge> {
    limits::check_pods(specs(workload))?;
    let count = comparisons(specs(workload), stores, &workload.meta.namespace);
    limits::at_most(
        MOST_COMPARISONS,
        "pairs of a container and a rule of its namespace",
        count,
    )
}

/// The only finding to report, if the workload or the version that it replaces is too large.
pub fn excess(workload: &Workload, previous: Option<&Workload>, stores: &Stores) -> Option<Found> {
    let message = match (
        check(workload, stores),
        previous.map(|old| check(old, stores)),
    ) {
        (Err(excess), _) => format!("it was not checked: {excess}"),
        (_, Some(Err(excess))) => format!("it was not checked: before this update, {excess}"),
        _ => return None,
    };
    let finding = Finding::new(
        message,
        workload.pod_sets[0].spec_path.as_str(),
        "make it smaller to have it checked",
    );
    Some(Found {
        check: &LIMITS,
        finding,
    })
}

pub fn is_small(workload: &Workload, stores: &Stores) -> bool {
    let parts: usize = specs(workload).map(limits::parts).sum();
    parts + comparisons(specs(workload), stores, &workload.meta.namespace) <= SMALL
}
