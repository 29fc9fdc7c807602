//! Pods. The labels, images, owner and node that many have in common are kept once.

use std::sync::{Arc, LazyLock};

use parking_lot::Mutex;

use crate::cache::interner::Interner;
use crate::cache::kind::{Resource, Scope, Watched};
use crate::model::k8s::meta::Reference;
use crate::model::k8s::pod::{Pod, PodCommon, PodObject};

pub struct Pods;

impl Watched for Pods {
    const RESOURCE: Resource = Resource::new("v1", "Pod", "pods", Scope::WorkloadNamespace);
    type Object = PodObject;
    type Row = Pod;

    fn trim(object: PodObject) -> Option<Pod> {
        static COMMON: LazyLock<Mutex<Interner<PodCommon>>> = LazyLock::new(Interner::new);
        static OWNERS: LazyLock<Mutex<Interner<Reference>>> = LazyLock::new(Interner::new);
        static NODES: LazyLock<Mutex<Interner<str>>> = LazyLock::new(Interner::new);
        let mut pod = Pod::from(object);
        // The pods of a StatefulSet or an indexed Job differ in their labels, and can share only this.
        if let Some(owner) = &mut Arc::make_mut(&mut pod.common).owner {
            OWNERS.lock().share(owner);
        }
        COMMON.lock().share(&mut pod.common);
        NODES.lock().share(&mut pod.node);
        Some(pod)
    }

    fn name(pod: &Pod) -> &str {
        &pod.name
    }
}
