//! What the watcher has recorded.

use crate::cache::kind::{Resource, Scope, Watched};
use crate::model::api::diagnosis::Diagnosis;

pub struct Diagnoses;

impl Watched for Diagnoses {
    const RESOURCE: Resource = Resource::new(
        "plimsoll.dev/v1alpha1",
        "Diagnosis",
        "diagnoses",
        Scope::WorkloadNamespace,
    )
    .discovered();
    type Object = Diagnosis;
    type Row = Diagnosis;

    fn trim(diagnosis: Diagnosis) -> Option<Diagnosis> {
        Some(diagnosis)
    }
}
