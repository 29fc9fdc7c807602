//! Namespaces, of which only the labels are kept.

use std::sync::Arc;

use crate::cache::kind::{Resource, Scope, Watched};
use crate::model::k8s::meta::Head;
use crate::model::map::Labels;

pub struct Namespaces;

#[derive(Clone, Debug, PartialEq)]
pub struct NamespaceRow {
    pub labels: Arc<Labels>,
    pub is_deleting: bool,
}

impl Watched for Namespaces {
    const RESOURCE: Resource =
        Resource::new("v1", "Namespace", "namespaces", Scope::Namespace).metadata_only();
    type Object = Head;
    type Row = NamespaceRow;

    fn trim(Head { metadata }: Head) -> Option<NamespaceRow> {
        Some(NamespaceRow {
            is_deleting: metadata.is_deleting(),
            labels: Arc::new(metadata.labels.trimmed()),
        })
    }
}
