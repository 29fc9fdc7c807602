//! The ConfigMap that cluster-autoscaler keeps in its own namespace while it runs.

use serde::de::IgnoredAny;

use crate::cache::kind::{Resource, Scope, Watched};

pub struct AutoscalerStatus;

impl Watched for AutoscalerStatus {
    const RESOURCE: Resource = Resource::new("v1", "ConfigMap", "configmaps", Scope::AllNamespaces)
        .named("cluster-autoscaler-status")
        .metadata_only()
        .optional();
    type Object = IgnoredAny;
    type Row = ();

    fn trim(_: IgnoredAny) -> Option<()> {
        Some(())
    }
}
