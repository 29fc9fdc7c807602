//! ResourceQuotas.

use crate::cache::kind::{Resource, Scope, Watched};
use crate::model::resources::quota::Quota;

pub struct Quotas;

impl Watched for Quotas {
    const RESOURCE: Resource = Resource::new(
        "v1",
        "ResourceQuota",
        "resourcequotas",
        Scope::WorkloadNamespace,
    );
    type Object = Quota;
    type Row = Quota;

    fn trim(quota: Quota) -> Option<Quota> {
        Some(quota)
    }
}
