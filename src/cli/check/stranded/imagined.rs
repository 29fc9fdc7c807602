//! The cluster before or after a change, and the risks that the change brings.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Instant;

use crate::cache::Stores;
use crate::cli::running::RunningWorkloads;
use crate::cli::running::contents::NamespaceContents;
use crate::fit::CheckInputs;
use crate::fit::inputs::quota_usage::QuotaUsage;
use crate::fit::nodes::capacity::Capacity;
use crate::fit::risk::{self, Risk, RiskInputs};
use crate::model::Str;
use crate::model::workload::Workload;
use crate::model::workload::uses::Use;
use crate::policy::Policy;

#[derive(Clone)]
pub struct ImaginedCluster {
    pub stores: Stores,
    pub capacity: Option<Arc<Capacity>>,
    pub contents: NamespaceContents,
    pub policy: Policy,
    /// By namespace. Elsewhere, a quota's status gives its usage.
    pub usage: HashMap<Str, Arc<QuotaUsage>>,
}

impl ImaginedCluster {
    fn inputs<'a>(
        &'a self,
        namespace: &str,
        is_missing: &'a (dyn Fn(&str, &Use) -> bool + Sync),
    ) -> RiskInputs<'a> {
        RiskInputs {
            checks: CheckInputs {
                usage: self.usage.get(namespace).cloned(),
                ..CheckInputs::new(&self.stores, self.capacity.clone(), Instant::now())
            },
            policy: &self.policy,
            is_missing,
        }
    }

    /// The risks that a workload has in `self`, and does not have in `before`.
    pub async fn new_risks(
        &self,
        before: &Self,
        running: &RunningWorkloads<'_>,
        workload: &Workload,
    ) -> Vec<Risk> {
        let was_missing = |namespace: &str, used: &Use| before.contents.lacks(namespace, used);
        let is_missing = |namespace: &str, used: &Use| self.contents.lacks(namespace, used);
        let namespace = &workload.meta.namespace;
        let inputs = [
            &before.inputs(namespace, &was_missing),
            &self.inputs(namespace, &is_missing),
        ];
        running
            .with_sample_pod(workload, |pod| risk::brought_by(inputs, workload, pod))
            .await
    }
}
