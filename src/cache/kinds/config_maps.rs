//! ConfigMaps, of which only the names are kept.

use serde::de::IgnoredAny;

use crate::cache::kind::{Resource, Scope, Watched};

pub struct ConfigMapNames;

impl Watched for ConfigMapNames {
    const RESOURCE: Resource =
        Resource::new("v1", "ConfigMap", "configmaps", Scope::WorkloadNamespace)
            .metadata_only()
            .optional();
    type Object = IgnoredAny;
    type Row = ();

    fn trim(_: IgnoredAny) -> Option<()> {
        Some(())
    }
}
