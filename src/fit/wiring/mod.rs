//! Compares the objects of one namespace with what they point at: `services` with pods, `routes` with Services,
//! `autoscalers` with workloads, `claims` with the pods that mount them, and `probes` with ports. A `Backend` is a pod
//! template, or a pod that has none.
//!
//! Declaring a port is optional, and an operator may make pods and Services later. So a finding needs objects that
//! contradict each other, or an object that is absent although everything is known and nothing could still make it.

mod autoscalers;
mod backend;
mod claims;
pub mod probes;
mod routes;
pub mod services;

use std::collections::HashSet;

use serde::Deserialize;
use serde_json::Value;

pub use self::backend::{Backend, Numbers, numbers_in};
use super::checks::{storage, wiring};
use super::definition::Found;
use super::inputs::object::JudgedObject;
use crate::cache::Stores;
use crate::model::k8s::meta::{Meta, group_of};

/// The kinds that point at other objects.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum WiredKind {
    Service,
    Ingress,
    HttpRoute,
    GrpcRoute,
    Autoscaler,
    Claim,
}

impl WiredKind {
    pub const ALL: [Self; 6] = [
        Self::Service,
        Self::Ingress,
        Self::HttpRoute,
        Self::GrpcRoute,
        Self::Autoscaler,
        Self::Claim,
    ];

    /// The API version, the kind and the resource.
    #[rustfmt::skip]
    pub fn names(self) -> [&'static str; 3] {
        match self {
            Self::Service => ["v1", "Service", "services"],
            Self::Ingress => ["networking.k8s.io/v1", "Ingress", "ingresses"],
            Self::HttpRoute => ["gateway.networking.k8s.io/v1", "HTTPRoute", "httproutes"],
            Self::GrpcRoute => ["gateway.networking.k8s.io/v1", "GRPCRoute", "grpcroutes"],
            Self::Autoscaler => ["autoscaling/v2", "HorizontalPodAutoscaler", "horizontalpodautoscalers"],
            Self::Claim => ["v1", "PersistentVolumeClaim", "persistentvolumeclaims"],
        }
    }

    pub fn of(api_version: &str, kind: &str) -> Option<Self> {
        Self::ALL.into_iter().find(|known| {
            let [own_version, own_kind, _] = known.names();
            own_kind == kind && group_of(own_version) == group_of(api_version)
        })
    }
}

/// An object of a `WiredKind`. Its spec stays JSON, so that a field with an odd value costs only that field's finding.
#[derive(Clone)]
pub struct WiredObject {
    pub kind: WiredKind,
    pub meta: Meta,
    pub spec: Value,
    pub status: Value,
}

impl WiredObject {
    pub fn new(kind: WiredKind, mut object: Value) -> Option<Self> {
        Some(Self {
            kind,
            meta: Meta::deserialize(&object["metadata"]).ok()?,
            spec: object["spec"].take(),
            status: object["status"].take(),
        })
    }

    pub fn is(&self, other: &Self) -> bool {
        (self.kind, &self.meta.name) == (other.kind, &other.meta.name)
    }
}

impl<'a> From<&'a WiredObject> for JudgedObject<'a> {
    fn from(object: &'a WiredObject) -> Self {
        Self::new(object.kind.names()[1], &object.meta)
    }
}

/// What one namespace has, or will have once an input is applied.
#[derive(Clone, Default)]
pub struct Wiring {
    pub objects: Vec<WiredObject>,
    pub backends: Vec<Backend>,
    /// The kinds of which every object is here, so that one which is not does not exist.
    pub complete: HashSet<&'static str>,
    /// The input has something that may make pods or Services, or label pods, once it runs.
    pub has_operator: bool,
}

impl Wiring {
    /// Puts an input's objects in the place of those that they replace.
    pub fn apply(&mut self, objects: &mut [WiredObject], mut backends: Vec<Backend>) {
        for object in objects.iter_mut() {
            if let Some(old) = self.objects.extract_if(.., |old| old.is(object)).last() {
                object.status = old.status;
            }
        }
        for backend in &mut backends {
            let replaced = self.backends.extract_if(.., |old| old.is(backend));
            backend.running = replaced.last().map(|old| old.workload);
        }
        self.objects.extend_from_slice(objects);
        self.backends.append(&mut backends);
    }

    /// Adds what the pods that run have gained over their templates, and the pods that have no template here.
    pub fn learn(&mut self, pods: &[Backend]) {
        for pod in pods {
            let mut makers = self.backends.iter_mut().filter(|it| it.has_made(pod));
            match makers.next() {
                Some(maker) => maker.learn(pod),
                None => self.backends.push(pod.clone()),
            }
        }
    }

    pub fn find(&self, object: &WiredObject, stores: &Stores) -> Vec<Found> {
        match object.kind {
            // Its owner knows what it is for.
            _ if object.meta.owner().is_some() => Vec::new(),
            WiredKind::Service => wiring::CHECK.found(services::find(self, object, stores)),
            WiredKind::Autoscaler => wiring::CHECK.found(autoscalers::find(self, object, stores)),
            WiredKind::Claim => storage::CHECK.found(claims::find(self, object, stores)),
            _ => wiring::CHECK.found(routes::find(self, object)),
        }
    }

    pub fn services(&self) -> impl Iterator<Item = &WiredObject> {
        let all = self.objects.iter();
        all.filter(|object| object.kind == WiredKind::Service)
    }

    /// Whether objects of these kinds that are not here do not exist, and will not.
    fn rules_out(&self, kinds: &[&str]) -> bool {
        !self.has_operator && kinds.iter().all(|kind| self.complete.contains(kind))
    }
}
