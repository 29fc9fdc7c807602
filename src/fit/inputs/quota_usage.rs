//! How much of a namespace's quotas other workloads hold permanently.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use crate::cache::Stores;
use crate::cache::kinds::quotas::Quotas;
use crate::fit::defaults;
use crate::model::Str;
use crate::model::k8s::meta::Meta;
use crate::model::k8s::release::Release;
use crate::model::quantity::Quantity;
use crate::model::resources::demand::Footprint;
use crate::model::resources::held_pod::{HeldPod, Holder};
use crate::model::resources::quota::Quota;
use crate::model::workload::{Kind, Workload};

/// What runs in a namespace.
#[derive(Default)]
pub struct NamespaceWorkloads {
    /// Only the long-running workloads.
    pub workloads: Vec<Arc<Workload>>,
    /// `None` if the pods are not known, as in a cluster file without any. Templates are then used.
    pub pods: Option<Vec<Arc<HeldPod>>>,
}

#[derive(Clone, Debug, Default)]
pub struct QuotaUsage(BTreeMap<(Str, Str), Held>);

#[derive(Clone, Debug, Default)]
pub struct Held {
    pub total: Quantity,
    pub holders: usize,
    pub largest: (Quantity, String),
}

/// Whether `other` is `subject`, or may go away when `subject` is deployed.
pub fn is_related(subject: &Workload, other: &Workload) -> bool {
    let is_operated = subject.kind == Kind::Custom || subject.meta.owner().is_some();
    (subject.kind == other.kind && subject.meta.name == other.meta.name)
        || (is_operated && other.meta.owner().is_some())
        || Release::of(&subject.meta).is(&Release::of(&other.meta))
}

fn deployment_of(meta: &Meta) -> Option<Str> {
    let owner = meta.owner().filter(|owner| owner.is("apps", "Deployment"));
    owner.map(|owner| owner.uid.clone())
}

impl QuotaUsage {
    /// Sums what the `present` workloads hold, except those for which `is_related` is true.
    pub fn new(
        stores: &Stores,
        namespace: &str,
        present: &NamespaceWorkloads,
        is_related: &dyn Fn(&Workload) -> bool,
    ) -> Self {
        let quotas = &stores.get::<Quotas>().in_namespace(namespace);
        let by_uid: HashMap<&str, &Workload> = present
            .workloads
            .iter()
            .map(|w| (w.meta.uid.as_str(), &**w))
            .collect();
        let mut usage = Self::default();
        let mut pods_of: HashMap<Str, Vec<&Footprint>> = HashMap::new();
        for HeldPod { footprint, holder } in present.pods.iter().flatten().map(Arc::as_ref) {
            match holder {
                Some(Holder::Owner(owner)) => {
                    let set = by_uid.get(owner.uid.as_str());
                    let above = set.and_then(|set| deployment_of(&set.meta));
                    let holder = above.unwrap_or_else(|| owner.uid.clone());
                    pods_of.entry(holder).or_default().push(footprint);
                }
                Some(Holder::Itself(pod)) if !is_related(pod) => {
                    usage.add(quotas, &pod.label(), &|quota, key| {
                        quota.usage(footprint, key)
                    });
                }
                _ => {}
            }
        }
        for workload in &present.workloads {
            if workload.meta.is_deleting()
                || deployment_of(&workload.meta).is_some()
                || is_related(workload)
            {
                continue;
            }
            // A workload that is scaling down counts only at its new size.
            let template = defaults::footprint(stores, namespace, workload.pod());
            let wanted = workload.desired_pods();
            let pods = pods_of
                .get(&workload.meta.uid)
                .map_or(&[][..], Vec::as_slice);
            usage.add(quotas, &workload.label(), &|quota, key| {
                let each = quota.usage(&template, key);
                let now = match present.pods {
                    Some(_) => pods
                        .iter()
                        .fold(Quantity::ZERO, |sum, pod| sum + quota.usage(pod, key)),
                    None => each * workload.status.replicas,
                };
                now.min(each * wanted)
            });
        }
        usage
    }

    /// What the long-running pods of a namespace hold now, which is what a quota's status would show for them. The
    /// pods of the workloads in `leaving` are not counted.
    pub fn of_pods(
        stores: &Stores,
        namespace: &str,
        present: &NamespaceWorkloads,
        leaving: &[Arc<Workload>],
    ) -> Self {
        let Some(pods) = &present.pods else {
            let is_leaving =
                |other: &Workload| leaving.iter().any(|it| it.meta.uid == other.meta.uid);
            return Self::new(stores, namespace, present, &is_leaving);
        };
        let (quotas, mut usage) = (
            stores.get::<Quotas>().in_namespace(namespace),
            Self::default(),
        );
        for HeldPod { footprint, holder } in pods.iter().map(Arc::as_ref) {
            let stays = match holder {
                Some(Holder::Owner(owner)) => !leaving.iter().any(|it| it.owns_pods_of(owner)),
                other => other.is_some(),
            };
            if stays {
                usage.add(&quotas, "", &|quota, key| quota.usage(footprint, key));
            }
        }
        usage
    }

    pub fn add(
        &mut self,
        quotas: &[Arc<Quota>],
        holder: &str,
        usage: &dyn Fn(&Quota, &str) -> Quantity,
    ) {
        for (quota, key) in quotas
            .iter()
            .flat_map(|quota| quota.hard.iter().map(move |(key, _)| (quota, key)))
        {
            let amount = usage(quota, key);
            if amount.is_positive() {
                let held = self.0.entry((quota.name.clone(), key.into())).or_default();
                held.total = held.total + amount;
                held.holders += 1;
                if amount > held.largest.0 {
                    held.largest = (amount, holder.into());
                }
            }
        }
    }

    pub fn held(&self, quota: &Quota, key: &str) -> Option<&Held> {
        self.0.get(&(quota.name.clone(), key.into()))
    }
}
