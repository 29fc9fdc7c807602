//! The workloads that expect more pods, with their whole templates and every object and key that they use. Those take
//! too much memory to be watched, so they are listed when a change is to be judged.

use std::marker::PhantomData;
use std::sync::Arc;

use super::controllers::{
    Controller, CronJobs, DaemonSets, Deployments, Jobs, ReplicaSets, ReplicationControllers,
    StatefulSets, rows, uses_of,
};
use crate::cache::kind::{Resource, Watched};
use crate::cache::stores::{Stores, WatchedKind, watched};
use crate::model::workload::{WholeController, Workload};

pub struct RunningOf<K>(PhantomData<K>);

impl<K: Controller> Watched for RunningOf<K> {
    const RESOURCE: Resource = K::RESOURCE;
    type Object = WholeController;
    type Row = Workload;

    fn trim(WholeController(object, whole): WholeController) -> Option<Workload> {
        let mut workload = Workload::of_controller(K::KIND, object);
        if workload.is_made_by_kubernetes() || !workload.expects_more_pods() {
            return None;
        }
        workload.uses = uses_of(&workload, &whole);
        Some(workload)
    }
}

pub const KINDS: [WatchedKind; 7] = [
    watched::<RunningOf<Deployments>>(),
    watched::<RunningOf<StatefulSets>>(),
    watched::<RunningOf<DaemonSets>>(),
    watched::<RunningOf<ReplicaSets>>(),
    watched::<RunningOf<ReplicationControllers>>(),
    watched::<RunningOf<Jobs>>(),
    watched::<RunningOf<CronJobs>>(),
];

/// The workloads in the stores of `KINDS`.
pub fn all(stores: &Stores) -> Vec<Arc<Workload>> {
    let kinds = [
        rows::<RunningOf<Deployments>>,
        rows::<RunningOf<StatefulSets>>,
        rows::<RunningOf<DaemonSets>>,
        rows::<RunningOf<ReplicaSets>>,
        rows::<RunningOf<ReplicationControllers>>,
        rows::<RunningOf<Jobs>>,
        rows::<RunningOf<CronJobs>>,
    ];
    kinds.map(|rows| rows(stores, "")).concat()
}
