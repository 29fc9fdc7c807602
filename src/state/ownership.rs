//! An index of pods, controllers and Events by owner uid, which also tracks the groups that have changed.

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

/// A deleted pod's last state is kept this long, so that an assessment can see how the pod ended.
const KEEP_DELETED: Duration = Duration::seconds(10);
/// A pod may be cached before its controller. After this many seconds, the controller is taken to be missing.
const ORPHANED: i64 = 10;

#[derive(Default)]
pub struct Ownership {
    clock: Clock,
    controllers: HashMap<Str, Arc<Workload>>,
    /// By the controller's uid, or by the pod's uid if no built-in controller owns it.
    pods: HashMap<Str, Vec<Arc<Pod>>>,
    /// The uids of each Deployment's ReplicaSets, and of any owner's Jobs. A ReplicaSet stays while it has pods.
    children: HashMap<Str, Vec<Str>>,
    deployment_of: HashMap<Str, Str>,
    events: HashMap<Str, Vec<Arc<Event>>>,
    /// For the uid of each unhealthy pod, its key in `pods`.
    unhealthy: HashMap<Str, Str>,
    /// Terminating pods, by `deployment_key`. Their ReplicaSet is not cached if it was scaled to zero before this
    /// process started, so they cannot be found by uid.
    terminating: HashMap<Str, Vec<Arc<Pod>>>,
    recently_deleted: VecDeque<(Timestamp, Arc<Pod>)>,
    changed: HashSet<Str>,
    /// How many pods are running each image.
    images: HashMap<Str, usize>,
}

fn is_controller(owner: &Reference) -> bool {
    Kind::named(owner.group(), &owner.kind)
        .is_some_and(|kind| !matches!(kind, Kind::Pod | Kind::CronJob | Kind::Deployment))
}

/// The pod's key in `Ownership::pods`.
fn group_uid(pod: &Pod) -> &Str {
    pod.owner
        .as_deref()
        .filter(|owner| is_controller(owner))
        .map_or(&pod.uid, |owner| &owner.uid)
}

fn deployment_key(namespace: &str, name: &str) -> Str {
    format!("{namespace}/{name}").into()
}

/// The `deployment_key` of a terminating pod. A ReplicaSet's name is its Deployment's plus the pod template's hash.
fn terminating_key(pod: &Pod) -> Option<Str> {
    let owner = pod
        .owner
        .as_deref()
        .filter(|owner| pod.deleting && owner.is("apps", "ReplicaSet"))?;
    let name = owner
        .name
        .strip_suffix(pod.labels.text("pod-template-hash")?)?;
    Some(deployment_key(&pod.namespace, name.strip_suffix('-')?))
}

fn remove_from<T>(map: &mut HashMap<Str, Vec<T>>, key: &str, is_it: impl Fn(&T) -> bool) {
    if let Some(items) = map.get_mut(key) {
        items.retain(|item| !is_it(item));
        if items.is_empty() {
            map.remove(key);
        }
    }
}

/// A group that holds only this pod, whatever controls it.
pub fn lone(pod: Arc<Pod>) -> PodGroup {
    PodGroup {
        reference: pod.reference(),
        namespace: pod.namespace.clone(),
        owner: pod.owner.as_deref().cloned(),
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
        self.expire_deleted();
        if let Some(old) = old {
            self.drop_pod(old);
        }
        match (old, new) {
            (_, Some(new)) => self.add_pod(new),
            (Some(old), None) if old.detail.is_some() && old.owner.is_some() => {
                let deleted = Arc::new(Pod {
                    deleting: true,
                    phase: Phase::Failed,
                    ..Pod::clone(old)
                });
                self.add_pod(&deleted);
                self.recently_deleted.push_back((self.clock.now(), deleted));
            }
            _ => {}
        }
        if let Some(old) = old {
            self.unlink_if_empty(group_uid(old));
        }
    }

    fn expire_deleted(&mut self) {
        let now = self.clock.now();
        while let Some((_, deleted)) = self
            .recently_deleted
            .pop_front_if(|(at, _)| KEEP_DELETED.has_passed(*at, now))
        {
            self.drop_pod(&deleted);
            self.unlink_if_empty(group_uid(&deleted));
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
        if let Some(key) = terminating_key(pod) {
            self.terminating.entry(key).or_default().push(pod.clone());
        }
        if pod.detail.is_some() {
            self.unhealthy
                .insert(pod.uid.clone(), group_uid(pod).clone());
        }
    }

    fn drop_pod(&mut self, old: &Arc<Pod>) {
        self.touch(group_uid(old));
        self.unhealthy.remove(&old.uid);
        if let Some(key) = terminating_key(old) {
            remove_from(&mut self.terminating, &key, |pod| Arc::ptr_eq(pod, old));
        }
        for image in old.images.iter() {
            match self.images.get_mut(image) {
                Some(pods @ 2..) => *pods -= 1,
                _ => drop(self.images.remove(image)),
            }
        }
        remove_from(&mut self.pods, group_uid(old), |pod| Arc::ptr_eq(pod, old));
    }

    fn unlink_if_empty(&mut self, set: &Str) {
        if !self.controllers.contains_key(set) && !self.pods.contains_key(set) {
            self.unlink(set);
        }
    }

    fn unlink(&mut self, set: &Str) {
        if let Some(deployment) = self.deployment_of.remove(set) {
            remove_from(&mut self.children, &deployment, |child| child == set);
        }
    }

    pub fn controller(&mut self, old: Option<&Arc<Workload>>, new: Option<&Arc<Workload>>) {
        if let Some(Workload { meta, kind, .. }) = old.map(Arc::as_ref) {
            self.touch(&meta.uid);
            self.controllers.remove(&meta.uid);
            match meta.owner() {
                Some(owner) if *kind == Kind::Job => {
                    remove_from(&mut self.children, &owner.uid, |child| *child == meta.uid)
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
                // The ReplicaSet's pods may have been cached first, and been taken for orphans.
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
            remove_from(&mut self.events, &old.about, |event| {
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

    /// The uid to pass to `group` for this pod.
    pub fn group_of(&self, pod: &Pod) -> Str {
        let uid = group_uid(pod);
        self.deployment_of.get(uid).unwrap_or(uid).clone()
    }

    pub fn take_changed(&mut self) -> HashSet<Str> {
        self.expire_deleted();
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
        let children = self.children.get(uid).into_iter().flatten();
        let sets = children.filter(|child| self.deployment_of.contains_key(*child));
        let mut pods: Vec<Arc<Pod>> = sets
            .clone()
            .map(Str::as_str)
            .chain([uid])
            .filter_map(|uid| self.pods.get(uid))
            .flatten()
            .cloned()
            .collect();
        if workload.kind == Kind::Deployment && !self.terminating.is_empty() {
            let key = deployment_key(&workload.meta.namespace, &workload.meta.name);
            let terminating = self.terminating.get(&key).into_iter().flatten();
            let unlinked =
                terminating.filter(|pod| !self.deployment_of.contains_key(group_uid(pod)));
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

    /// The group of a pod that has no controller, or whose controller is missing or may not be read.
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

    pub fn is_pending(&self, uid: &str) -> bool {
        let mut pods = self.pods.get(uid).into_iter().flatten();
        !self.deployment_of.contains_key(uid) && pods.any(|pod| pod.is_active())
    }
}
