//! Fills stores without a cluster: from the files that `plimsoll check` reads, or from a test's objects.

use serde_json::Value;

#[cfg(test)]
use super::health::Contact;
use super::health::Health;
use super::kind::{Resource, Scope};
use super::stores::Stores;
use crate::model::k8s::meta::group_of;

/// Makes the stores as they would be once an object from a file is applied. It must name its namespace.
pub fn apply(
    stores: &Stores,
    own_namespace: &str,
    object: &Value,
) -> Result<(), serde_path_to_error::Error<serde_json::Error>> {
    let text = |pointer: &str| {
        object
            .pointer(pointer)
            .and_then(Value::as_str)
            .unwrap_or_default()
    };
    let (namespace, name) = (text("/metadata/namespace"), text("/metadata/name"));
    for (kind, store) in &stores.all {
        let resource = kind.resource;
        let (only_in, only_name) = resource.narrowing(own_namespace, "");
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

/// Takes the stores of these resources to hold all that there is.
pub fn declare_complete(stores: &Stores, is_complete: impl Fn(&Resource) -> bool) {
    for (_, store) in stores
        .all
        .iter()
        .filter(|(kind, _)| is_complete(kind.resource))
    {
        store.set_health(Health::COMPLETE);
    }
}

/// Makes the stores as they would be once an object is deleted.
#[cfg(test)]
pub fn delete(stores: &Stores, object: &Value) {
    let text = |field: &str| {
        object["metadata"][field]
            .as_str()
            .unwrap_or_default()
            .into()
    };
    for (kind, store) in &stores.all {
        if object["kind"] == kind.resource.kind {
            store.remove(&(text("namespace"), text("name")));
        }
    }
}

/// As if a watch of this resource had just been heard from for the last time.
#[cfg(test)]
pub fn start_ageing(stores: &Stores, plural: &str) {
    for (_, store) in stores
        .all
        .iter()
        .filter(|(kind, _)| kind.resource.plural == plural)
    {
        store.set_health(Health {
            contact: Contact::At(std::time::Instant::now() - std::time::Duration::from_secs(1)),
            problem: None,
        });
    }
}
