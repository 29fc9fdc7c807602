//! ResourceQuotas.

use crate::cache::kind::{Resource, Scope, stored_whole};
use crate::model::resources::quota::Quota;

stored_whole! {
    Quotas: Quota = Resource::new("v1", "ResourceQuota", "resourcequotas", Scope::WorkloadNamespace)
}
