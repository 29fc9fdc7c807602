//! Services, of which only the selector is kept.

use serde::Deserialize;

use crate::cache::kind::{Resource, Scope, Watched};
use crate::model::k8s::selector::Selector;
use crate::model::map::Labels;

pub struct Services;

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct ServiceObject {
    spec: ServiceSpec,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct ServiceSpec {
    selector: Labels,
}

impl Watched for Services {
    const RESOURCE: Resource =
        Resource::new("v1", "Service", "services", Scope::WorkloadNamespace).optional();
    type Object = ServiceObject;
    type Row = Selector;

    fn trim(service: ServiceObject) -> Option<Selector> {
        let selector = Selector {
            match_labels: service.spec.selector,
            ..Selector::default()
        };
        (!selector.is_empty()).then_some(selector)
    }
}
