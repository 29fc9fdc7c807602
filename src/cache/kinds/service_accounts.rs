//! ServiceAccounts, of which only the names are kept.

use serde::de::IgnoredAny;

use crate::cache::kind::{Resource, Scope, Watched};

pub struct ServiceAccounts;

impl Watched for ServiceAccounts {
    const RESOURCE: Resource = Resource::new(
        "v1",
        "ServiceAccount",
        "serviceaccounts",
        Scope::WorkloadNamespace,
    )
    .metadata_only();
    type Object = IgnoredAny;
    type Row = ();

    fn trim(_: IgnoredAny) -> Option<()> {
        Some(())
    }
}
