//! The Diagnoses that the watcher has written.

use crate::cache::kind::{Resource, Scope, stored_whole};
use crate::model::api::diagnosis::Diagnosis;

stored_whole! {
    Diagnoses: Diagnosis =
        Resource::new("plimsoll.dev/v1alpha1", "Diagnosis", "diagnoses", Scope::WorkloadNamespace).discovered()
}
