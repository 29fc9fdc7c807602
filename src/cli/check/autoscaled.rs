//! Judging a workload at its autoscaler's minimum, to which it is scaled at once without any review.

use std::collections::HashMap;
use std::sync::Arc;

use super::report::CheckReport;
use crate::cache::kinds::autoscaling::horizontal::{HorizontalAutoscalers, Minimum, ScaledObjects};
use crate::cache::{Stores, WatchedKind, watched};
use crate::model::Str;
use crate::model::workload::Workload;

pub const NEEDS: [WatchedKind; 2] = [
    watched::<HorizontalAutoscalers>(),
    watched::<ScaledObjects>(),
];

/// The minimums in one namespace, by the kind and name of their target.
pub struct Minimums(HashMap<(Str, Str), Arc<Minimum>>);

impl Minimums {
    pub fn of(stores: &Stores, namespace: &str) -> Self {
        let mut all = stores
            .get::<HorizontalAutoscalers>()
            .in_namespace(namespace);
        all.extend(stores.get::<ScaledObjects>().in_namespace(namespace));
        let keyed =
            |each: Arc<Minimum>| ((each.target.kind.clone(), each.target.name.clone()), each);
        Self(all.into_iter().map(keyed).collect())
    }

    pub fn raise(&self, workload: &mut Workload, report: &mut CheckReport) {
        let minimum = self
            .0
            .get(&(workload.kind_name.clone(), workload.meta.name.clone()));
        let is_raised = |minimum: &&Arc<Minimum>| {
            let is_active = workload.replicas() > 0 || minimum.starts_from_zero;
            workload.pod_sets.len() == 1 && is_active && workload.replicas() < minimum.replicas
        };
        if let Some(Minimum {
            label, replicas, ..
        }) = minimum.filter(is_raised).map(Arc::as_ref)
        {
            workload.pod_sets[0].count = *replicas;
            report.notes.push(format!(
                "{} is judged at {replicas} replicas, the minimum of {label}",
                workload.label()
            ));
        }
    }
}
