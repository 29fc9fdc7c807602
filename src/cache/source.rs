//! Where stores get their objects: a live cluster, one listing, or a file.

use std::sync::Arc;

use futures::StreamExt;
use kube::Client;
use serde_json::Value;

use super::api_server::ApiServer;
use super::health::{Contact, Health};
use super::kind::{Resource, Scope};
use super::store::StoreWriter;
use super::stores::Stores;
use super::watch::Watch;
use crate::client::Failure;
use crate::model::meta::group_of;
use crate::tasks::Tasks;

const COMPLETE: Health = Health {
    contact: Contact::Snapshot,
    problem: None,
};

/// The namespace and the name to ask for. `namespace` is the workloads'; empty, they are anywhere.
fn narrowing<'a>(
    resource: &Resource,
    own_namespace: &'a str,
    namespace: &'a str,
) -> (&'a str, Option<&'a str>) {
    match resource.scope {
        Scope::Cluster | Scope::AllNamespaces => ("", resource.name),
        Scope::Namespace => ("", Some(namespace).filter(|name| !name.is_empty())),
        Scope::WorkloadNamespace => (namespace, resource.name),
        Scope::OwnNamespace => (own_namespace, resource.name),
    }
}

pub struct Live<'a> {
    pub client: &'a Client,
    pub own_namespace: &'a str,
}

impl Live<'_> {
    fn watch_of(
        &self,
        resource: &'static Resource,
        store: &Arc<dyn StoreWriter>,
        namespace: &str,
    ) -> Watch {
        let (namespace, name) = narrowing(resource, self.own_namespace, namespace);
        Watch {
            client: self.client.clone(),
            resource,
            namespace: namespace.into(),
            name: name.map(Into::into),
            store: store.clone(),
        }
    }

    /// Keeps the stores current for the workloads of one namespace, or with `""` of all.
    pub fn watch(&self, stores: &Stores, namespace: &str, tasks: &mut Tasks) {
        for (kind, store) in &stores.all {
            let watch = self.watch_of(kind.resource, store, namespace);
            tasks.spawn(format!("the watch of {}", kind.resource), watch.run());
        }
    }

    /// Asks the API server about itself.
    pub async fn describe_server(&self, stores: &Stores) -> kube::Result<()> {
        *stores.server.write() = ApiServer::read(self.client).await?;
        Ok(())
    }

    /// Fills the stores once. Each namespace is read by itself, since few may list across all.
    pub async fn list(&self, stores: &Stores, namespaces: &[&str]) {
        let mut fillings = Vec::new();
        for (kind, store) in &stores.all {
            let is_scoped = matches!(
                kind.resource.scope,
                Scope::Namespace | Scope::WorkloadNamespace
            );
            let namespaces = if is_scoped { namespaces } else { &[""] };
            let parts = namespaces
                .iter()
                .map(|namespace| self.watch_of(kind.resource, store, namespace));
            fillings.push(fill(store.clone(), parts.collect()));
        }
        futures::future::join_all(fillings).await;
    }
}

async fn fill(store: Arc<dyn StoreWriter>, parts: Vec<Watch>) {
    let list = |part: Watch| async move {
        let mut listed = part.list().await;
        // It expires if etcd is compacted between its pages.
        if listed
            .as_ref()
            .is_err_and(|error| error.code() == Some(410))
        {
            listed = part.list().await;
        }
        if let Err(error) = listed {
            part.note_failure(&error);
        }
    };
    futures::stream::iter(parts)
        .for_each_concurrent(8, list)
        .await;
    if store.health().problem.is_none() {
        store.set_health(COMPLETE);
    }
}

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
        let (only_in, only_name) = narrowing(resource, own_namespace, "");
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
        store.set_health(COMPLETE);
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
