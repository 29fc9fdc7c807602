//! Pods. The labels, images, owner and node that many have in common are kept once.

use std::collections::HashSet;
use std::hash::Hash;
use std::sync::{Arc, LazyLock};

use parking_lot::Mutex;

use crate::cache::kind::{Resource, Scope, Watched};
use crate::model::Str;
use crate::model::map::Labels;
use crate::model::meta::Reference;
use crate::model::pod::{Pod, PodObject};

pub struct Pods;

impl Watched for Pods {
    const RESOURCE: Resource = Resource::new("v1", "Pod", "pods", Scope::WorkloadNamespace);
    type Object = PodObject;
    type Row = Pod;

    fn trim(object: PodObject) -> Option<Pod> {
        static MAPS: LazyLock<Mutex<Interner<Labels>>> = LazyLock::new(Interner::new);
        static OWNERS: LazyLock<Mutex<Interner<Reference>>> = LazyLock::new(Interner::new);
        static NODES: LazyLock<Mutex<Interner<str>>> = LazyLock::new(Interner::new);
        static IMAGES: LazyLock<Mutex<Interner<Vec<Str>>>> = LazyLock::new(Interner::new);
        let mut pod = Pod::from(object);
        IMAGES.lock().share(&mut pod.images);
        MAPS.lock().share(&mut pod.labels);
        MAPS.lock().share(&mut pod.annotations);
        NODES.lock().share(&mut pod.node);
        if let Some(owner) = &mut pod.owner {
            OWNERS.lock().share(owner);
        }
        Some(pod)
    }
}

struct Interner<T: ?Sized> {
    values: HashSet<Arc<T>>,
    /// At this size, the values that nothing else holds are dropped.
    sweep_at: usize,
}

impl<T: Hash + Eq + ?Sized> Interner<T> {
    fn new() -> Mutex<Self> {
        Mutex::new(Self {
            values: HashSet::new(),
            sweep_at: 0,
        })
    }

    fn share(&mut self, value: &mut Arc<T>) {
        if let Some(known) = self.values.get(value) {
            *value = known.clone();
            return;
        }
        if self.values.len() >= self.sweep_at {
            self.values.retain(|value| Arc::strong_count(value) > 1);
            self.sweep_at = self.values.len() * 3 / 2 + 256;
        }
        self.values.insert(value.clone());
    }
}
