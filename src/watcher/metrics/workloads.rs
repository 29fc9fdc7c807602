//! Chooses the workloads that get a series of their own, from which an alert can name them.

use std::collections::HashMap;
use std::sync::Arc;

use jiff::Timestamp;

use crate::diagnose::repeats;
use crate::model::api::cause::Impact;
use crate::model::api::diagnosis::Diagnosis;

const MOST: usize = 500;

pub struct WorkloadSeries<'a> {
    pub diagnosis: &'a Diagnosis,
    /// The failures of the last day if the workload is `Intermittent`, and otherwise 1.
    pub value: usize,
}

/// The namespaces take turns, each with its worst problems first, so that no tenant crowds out another's alerts.
pub fn choose(all: &[Arc<Diagnosis>], now: Timestamp) -> Vec<WorkloadSeries<'_>> {
    let ranked = all.iter().filter_map(|diagnosis| {
        let status = diagnosis.status.as_ref()?;
        let (rank, value) = match status.impact.known()? {
            Impact::Degraded => (0, 1),
            Impact::Intermittent => (1, repeats::count(status, now).max(1)),
            Impact::AtRisk => (2, 1),
            _ => return None,
        };
        Some((rank, WorkloadSeries { diagnosis, value }))
    });
    let mut ranked: Vec<_> = ranked.collect();
    ranked.sort_by_key(|(rank, _)| *rank);
    let mut turns: HashMap<&str, usize> = HashMap::new();
    for (rank, series) in &mut ranked {
        let turn = turns
            .entry(&series.diagnosis.metadata.namespace)
            .or_default();
        *turn += 1;
        *rank = *turn;
    }
    ranked.sort_by_key(|(turn, _)| *turn);
    ranked
        .into_iter()
        .take(MOST)
        .map(|(_, series)| series)
        .collect()
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn the_series_are_bounded_and_a_crowded_namespace_leaves_room_for_the_others() {
        let (now, earlier) = ("2026-03-02T10:00:00Z", "2026-03-01T09:00:00Z");
        let diagnosis = |namespace: &str, impact: &str| {
            let failures =
                [earlier, now, now].map(|at| json!({"at": at, "pod": "p", "cause": "OOMKilled"}));
            let status = json!({"impact": impact, "cause": "OOMKilled", "message": "", "since": now, "updated": now, "failures": failures});
            let object = json!({"metadata": {"namespace": namespace}, "spec": {"workload": {}}, "status": status});
            Arc::new(serde_json::from_value::<Diagnosis>(object).unwrap())
        };
        let mut all = vec![diagnosis("crowded", "Degraded"); 2000];
        all.extend(
            ["AtRisk", "Intermittent", "Waiting", "Recovered"]
                .map(|impact| diagnosis("shop", impact)),
        );
        let chosen = choose(&all, now.parse().unwrap());
        let of_shop = chosen
            .iter()
            .filter(|it| it.diagnosis.metadata.namespace == "shop");
        assert_eq!(
            (chosen.len(), Vec::from_iter(of_shop.map(|it| it.value))),
            (MOST, vec![2, 1])
        );
    }
}
