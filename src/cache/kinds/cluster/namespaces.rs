//! Namespaces' labels.

use crate::cache::kind::{Resource, Scope, Watched};
use crate::model::k8s::meta::Head;
use crate::model::map::Labels;

pub struct Namespaces;

impl Watched for Namespaces {
    const RESOURCE: Resource =
        Resource::new("v1", "Namespace", "namespaces", Scope::Namespace).metadata_only();
    type Object = Head;
    type Row = Labels;

    fn trim(head: Head) -> Option<Labels> {
        Some(head.metadata.labels)
    }
}
