//! Who owns what, by uid, and which groups have changed.

use std::collections::{HashMap, HashSet, VecDeque};
use std::sync::Arc;

use jiff::Timestamp;

use crate::diagnose::PodGroup;
use crate::model::Str;
use crate::model::clock::Clock;
use crate::model::duration::Duration;
use crate::model::k8s::event::Event;
use crate::model::k8s::meta::Reference;
use crate::model::k8s::pod::{Phase, Pod};
use crate::model::workload::{Kind, Workload};

/// A deleted pod's last state is kept this long, so that how it ended is seen.
const AFTERLIFE: Duration = Duration::seconds(10);
/// A pod can be seen before its controller; after this many seconds the controller is missing.
const ORPHANED: i64 = 10;

#[derive(Default)]
pub struct Ownership {
    clock: Clock,
    controllers: HashMap<Str, Arc<Workload>>,
    /// By their controller's uid, or their own if no built-in controller owns them.
    pods: HashMap<Str, Vec<Arc<Pod>>>,
    /// The ReplicaSets of Deployments, and the Jobs of anything. A set stays while it has pods.
    children: HashMap<Str, Vec<Str>>,
    deployment_of: HashMap<Str, Str>,
    events: HashMap<Str, Vec<Arc<Event>>>,
    /// For pods that are not simply healthy, the key under which `pods` has them.
    unhealthy: HashMap<Str, Str>,
    /// Terminating pods, by `deployment_key`. The ReplicaSet of such a pod may have been scaled to zero
    /// before this process started, and is then not kept.
    leaving: HashMap<Str, Vec<Arc<Pod>>>,
    departed: VecDeque<(Timestamp, Arc<Pod>)>,
    changed: HashSet<Str>,
    /// How many pods are running each image.
    images: HashMap<Str, usize>,
}

fn is_controller(owner: &Reference) -> bool {
    Kind::named(owner.group(), &owner.kind)
        .is_some_and(|kind| !matches!(kind, Kind::Pod | Kind::CronJob | Kind::Deployment))
}

/// That of the pod's controller, or else its own.
fn group_uid(pod: &Pod) -> &Str {
    pod.owner
        .as_deref()
        .filter(|owner| is_controller(owner))
        .map_or(&pod.uid, |owner| &owner.uid)
}

fn deployment_key(namespace: &str, name: &str) -> Str {
    format!("{namespace}/{name}").into()
}

/// A Deployment names each of its ReplicaSets after itself and the pod template's hash.
fn leaves_deployment(pod: &Pod) -> Option<Str> {
    let owner = pod
        .owner
        .as_deref()
        .filter(|owner| pod.deleting && owner.is("apps", "ReplicaSet"))?;
    let name = owner
        .name
        .strip_suffix(pod.labels.text("pod-template-hash")?)?;
    Some(deployment_key(&pod.namespace, name.strip_suffix('-')?))
}

fn take<T>(map: &mut HashMap<Str, Vec<T>>, key: &str, is_it: impl Fn(&T) -> bool) {
    if let Some(items) = map.get_mut(key) {
        items.retain(|item| !is_it(item));
        if items.is_empty() {
            map.remove(key);
        }
    }
}

/// A pod on its own, whatever controls it.
pub fn lone(pod: Arc<Pod>) -> PodGroup {
    let (reference, namespace, owner) = (
        pod.reference(),
        pod.namespace.clone(),
        pod.owner.as_deref().cloned(),
    );
    PodGroup {
        reference,
        namespace,
        owner,
        workload: None,
        sets: Vec::new(),
        pods: vec![pod],
        superseded: false,
    }
}

impl Ownership {
    pub fn new(clock: Clock) -> Self {
        Self {
            clock,
            ..Self::default()
        }
    }

    pub fn touch(&mut self, uid: &Str) {
        self.changed
            .insert(self.deployment_of.get(uid).unwrap_or(uid).clone());
    }

    pub fn pod(&mut self, old: Option<&Arc<Pod>>, new: Option<&Arc<Pod>>) {
        self.bury();
        if let Some(old) = old {
            self.drop_pod(old);
        }
        match (old, new) {
            (_, Some(new)) => self.add_pod(new),
            (Some(old), None) if old.detail.is_some() && old.owner.is_some() => {
                let ghost = Arc::new(Pod {
                    deleting: true,
                    phase: Phase::Failed,
                    ..Pod::clone(old)
                });
                self.add_pod(&ghost);
                self.departed.push_back((self.clock.now(), ghost));
            }
            _ => {}
        }
        if let Some(old) = old {
            self.unlink_if_empty(group_uid(old));
        }
    }

    fn bury(&mut self) {
        let now = self.clock.now();
        while let Some((_, ghost)) = self
            .departed
            .pop_front_if(|(at, _)| AFTERLIFE.has_passed(*at, now))
        {
            self.drop_pod(&ghost);
            self.unlink_if_empty(group_uid(&ghost));
        }
    }

    fn add_pod(&mut self, pod: &Arc<Pod>) {
        self.touch(group_uid(pod));
        for image in pod.images.iter() {
            *self.images.entry(image.clone()).or_default() += 1;
        }
        self.pods
            .entry(group_uid(pod).clone())
            .or_insert_with(|| Vec::with_capacity(1))
            .push(pod.clone());
        if let Some(key) = leaves_deployment(pod) {
            self.leaving.entry(key).or_default().push(pod.clone());
        }
        if pod.detail.is_some() {
            self.unhealthy
                .insert(pod.uid.clone(), group_uid(pod).clone());
        }
    }

    fn drop_pod(&mut self, old: &Arc<Pod>) {
        self.touch(group_uid(old));
        self.unhealthy.remove(&old.uid);
        if let Some(key) = leaves_deployment(old) {
            take(&mut self.leaving, &key, |pod| Arc::ptr_eq(pod, old));
        }
        for image in old.images.iter() {
            match self.images.get_mut(image) {
                Some(pods @ 2..) => *pods -= 1,
                _ => drop(self.images.remove(image)),
            }
        }
        take(&mut self.pods, group_uid(old), |pod| Arc::ptr_eq(pod, old));
    }

    fn unlink_if_empty(&mut self, set: &Str) {
        if !self.controllers.contains_key(set) && !self.pods.contains_key(set) {
            self.unlink(set);
        }
    }

    fn unlink(&mut self, set: &Str) {
        if let Some(deployment) = self.deployment_of.remove(set) {
            take(&mut self.children, &deployment, |child| child == set);
        }
    }

    pub fn controller(&mut self, old: Option<&Arc<Workload>>, new: Option<&Arc<Workload>>) {
        if let Some(Workload { meta, kind, .. }) = old.map(Arc::as_ref) {
            self.touch(&meta.uid);
            self.controllers.remove(&meta.uid);
            match meta.owner() {
                Some(owner) if *kind == Kind::Job => {
                    take(&mut self.children, &owner.uid, |child| *child == meta.uid)
                }
                _ if new.is_some_and(|new| new.meta.uid == meta.uid) => self.unlink(&meta.uid),
                _ => self.unlink_if_empty(&meta.uid),
            }
        }
        let Some(workload) = new else { return };
        let uid = &workload.meta.uid;
        self.controllers.insert(uid.clone(), workload.clone());
        match workload.meta.owner() {
            Some(owner) if workload.kind == Kind::ReplicaSet && owner.is("apps", "Deployment") => {
                self.unlink(uid);
                self.deployment_of.insert(uid.clone(), owner.uid.clone());
                self.children
                    .entry(owner.uid.clone())
                    .or_insert_with(|| Vec::with_capacity(1))
                    .push(uid.clone());
                // Its pods may have come first, and been taken for orphans.
                self.changed.insert(uid.clone());
            }
            Some(owner) if workload.kind == Kind::Job => {
                let siblings = self.children.entry(owner.uid.clone()).or_default();
                if workload.status.job_is_complete() {
                    self.changed.extend(siblings.iter().cloned());
                }
                siblings.push(uid.clone());
            }
            _ => {}
        }
        self.touch(uid);
    }

    pub fn event(&mut self, old: Option<&Arc<Event>>, new: Option<&Arc<Event>>) {
        if let Some(old) = old {
            take(&mut self.events, &old.about, |event| {
                Arc::ptr_eq(event, old)
            });
        }
        let Some(new) = new.filter(|new| !new.about.is_empty()) else {
            return;
        };
        self.events
            .entry(new.about.clone())
            .or_default()
            .push(new.clone());
        let controller = Some(&new.about).filter(|uid| self.controllers.contains_key(*uid));
        if let Some(uid) = self.unhealthy.get(&new.about).or(controller).cloned() {
            self.touch(&uid);
        }
    }

    pub fn events(&self, uid: &str) -> Vec<Arc<Event>> {
        self.events.get(uid).cloned().unwrap_or_default()
    }

    pub fn is_running(&self, image: &str) -> bool {
        self.images.contains_key(image)
    }

    /// The uid by which `group` gives a pod's group.
    pub fn group_of(&self, pod: &Pod) -> Str {
        let uid = group_uid(pod);
        self.deployment_of.get(uid).unwrap_or(uid).clone()
    }

    pub fn take_changed(&mut self) -> HashSet<Str> {
        self.bury();
        std::mem::take(&mut self.changed)
    }

    pub fn group_uids(&self) -> HashSet<Str> {
        self.controllers
            .keys()
            .chain(self.pods.keys())
            .filter(|uid| !self.deployment_of.contains_key(*uid))
            .cloned()
            .collect()
    }

    pub fn workload(&self, uid: &str) -> Option<Arc<Workload>> {
        self.controllers.get(uid).cloned()
    }

    pub fn group(&self, uid: &str) -> Option<PodGroup> {
        if self.deployment_of.contains_key(uid) {
            return None;
        }
        let Some(workload) = self.controllers.get(uid) else {
            return self.group_without_controller(uid, self.clock.now());
        };
        let sets = self
            .children
            .get(uid)
            .into_iter()
            .flatten()
            .filter(|child| self.deployment_of.contains_key(*child));
        let mut pods: Vec<Arc<Pod>> = sets
            .clone()
            .map(Str::as_str)
            .chain([uid])
            .filter_map(|uid| self.pods.get(uid))
            .flatten()
            .cloned()
            .collect();
        if workload.kind == Kind::Deployment && !self.leaving.is_empty() {
            let key = deployment_key(&workload.meta.namespace, &workload.meta.name);
            let leaving = self.leaving.get(&key).into_iter().flatten();
            let unlinked = leaving.filter(|pod| !self.deployment_of.contains_key(group_uid(pod)));
            pods.extend(unlinked.cloned());
        }
        pods.sort_by(|a, b| a.name.cmp(&b.name));
        let owner = workload.meta.owner();
        let has_failed = workload.status.job_has_failed();
        let siblings = owner
            .filter(|_| has_failed)
            .and_then(|owner| self.children.get(&owner.uid))
            .into_iter()
            .flatten();
        let mut siblings = siblings.filter_map(|sibling| self.controllers.get(sibling));
        Some(PodGroup {
            reference: workload.reference(),
            namespace: workload.meta.namespace.clone(),
            owner: owner.cloned(),
            sets: sets
                .filter_map(|set| self.controllers.get(set))
                .cloned()
                .collect(),
            pods,
            superseded: siblings.any(|job| {
                job.status.job_is_complete()
                    && job.meta.creation_timestamp > workload.meta.creation_timestamp
            }),
            workload: Some(workload.clone()),
        })
    }

    /// A pod that is its own group, or the pods of a controller that is missing or may not be read.
    fn group_without_controller(&self, uid: &str, now: Timestamp) -> Option<PodGroup> {
        let pods = self.pods.get(uid)?;
        let is_due = |pod: &&Arc<Pod>| {
            pod.uid == uid
                || (!pod.deleting && now.as_second() - pod.created.time().as_second() >= ORPHANED)
        };
        let first = pods
            .iter()
            .filter(is_due)
            .min_by_key(|pod| (pod.detail.is_none(), &pod.name))?;
        Some(lone(first.clone()))
    }

    /// Whether `group` gives nothing for this uid only because it is too early to tell.
    pub fn is_pending(&self, uid: &str) -> bool {
        !self.deployment_of.contains_key(uid)
            && self
                .pods
                .get(uid)
                .is_some_and(|pods| pods.iter().any(|pod| pod.is_active()))
    }
}
