//! Fills stores without a cluster: from the files that `plimsoll check` reads, or from a test's objects.

use serde_json::Value;

#[cfg(test)]
use super::health::Contact;
use super::health::Health;
use super::kind::{Resource, Scope};
use super::stores::Stores;
use crate::model::k8s::meta::group_of;
use crate::model::workload::custom::path;

/// Stores an object from a file, as if it had been applied. A namespaced object must name its namespace.
pub fn apply(
    stores: &Stores,
    own_namespace: &str,
    object: &Value,
) -> Result<(), serde_path_to_error::Error<serde_json::Error>> {
    let text = |field: &str| path::text(object, field);
    let (namespace, name) = (text("/metadata/namespace"), text("/metadata/name"));
    for (kind, store) in &stores.all {
        let resource = kind.resource;
        let (only_in, only_name) = resource.namespace_and_name(own_namespace, "");
        if (group_of(resource.api_version), resource.kind)
            == (group_of(text("/apiVersion")), text("/kind"))
            && (only_in.is_empty() || only_in == namespace)
            && only_name.is_none_or(|only| only == name)
        {
            let is_global = matches!(resource.scope, Scope::Cluster | Scope::Namespace);
            store.put_value(
                &(if is_global { "" } else { namespace }.into(), name.into()),
                object,
            )?;
        }
    }
    Ok(())
}

/// Declares that the stores of these resources hold every object that exists.
pub fn declare_complete(stores: &Stores, is_complete: impl Fn(&Resource) -> bool) {
    for (kind, store) in &stores.all {
        if is_complete(kind.resource) {
            store.set_health(Health::COMPLETE);
        }
    }
}

/// Removes an object from the stores, as if it had been deleted.
#[cfg(test)]
pub fn delete(stores: &Stores, object: &Value) {
    let text = |field: &str| path::text(&object["metadata"], field).into();
    for (kind, store) in &stores.all {
        if object["kind"] == kind.resource.kind {
            store.remove(&(text("namespace"), text("name")));
        }
    }
}

/// Sets the last contact of this resource's stores to a second ago, so that they can become stale.
#[cfg(test)]
pub fn start_ageing(stores: &Stores, plural: &str) {
    for (kind, store) in &stores.all {
        if kind.resource.plural == plural {
            store.set_health(Health {
                contact: Contact::At(std::time::Instant::now() - std::time::Duration::from_secs(1)),
                problem: None,
            });
        }
    }
}
