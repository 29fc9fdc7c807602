//! Pods. The labels, images, owner and node that many have in common are kept once.

use std::sync::LazyLock;

use parking_lot::Mutex;

use crate::cache::interner::Interner;
use crate::cache::kind::{Resource, Scope, Watched};
use crate::model::Str;
use crate::model::k8s::meta::Reference;
use crate::model::k8s::pod::{Pod, PodObject};
use crate::model::map::Labels;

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
