//! The lists and watches that fill the stores of `crate::cache`, like client-go's reflector. For each kind, a task
//! lists the objects, watches from the list's resourceVersion, and lists again when that version has expired. It
//! records each contact and each failure in the store's `Health`. A command that needs only one look at the cluster
//! lists without watching.

mod recovery;
mod watch;

use std::sync::Arc;

use futures::StreamExt;
use kube::Client;

use self::watch::Watch;
use crate::cache::api_server::{ApiServer, minor_of};
use crate::cache::{Health, Resource, Scope, StoreWriter, Stores};
use crate::client::ApiFailure;
use crate::tasks::Tasks;

/// Fills stores from a live cluster.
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
        let (namespace, name) = resource.namespace_and_name(self.own_namespace, namespace);
        Watch {
            client: self.client.clone(),
            resource,
            namespace: namespace.into(),
            name: name.map(Into::into),
            store: store.clone(),
        }
    }

    /// Starts a watch for each store, for the workloads of one namespace, or with `""` of all namespaces.
    pub fn watch(&self, stores: &Stores, namespace: &str, tasks: &mut Tasks) {
        for (kind, store) in &stores.all {
            let watch = self.watch_of(kind.resource, store, namespace);
            tasks.spawn(format!("the watch of {}", kind.resource), watch.run());
        }
    }

    /// Reads the API server's version and API groups into `stores.server`.
    pub async fn describe_server(&self, stores: &Stores) -> kube::Result<()> {
        let (version, groups) = tokio::try_join!(
            self.client.apiserver_version(),
            self.client.list_api_groups()
        )?;
        let mut groups = groups.groups.iter();
        *stores.server.write() = ApiServer {
            minor: minor_of(&version.git_version),
            serves_gke_autopilot: groups.any(|group| group.name == "auto.gke.io"),
        };
        Ok(())
    }

    /// Fills the stores once. Each namespace is listed separately, since few users may list across all namespaces.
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
        // A paginated list expires if etcd is compacted between its pages.
        if matches!(&listed, Err(error) if error.code() == Some(410)) {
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
        store.set_health(Health::COMPLETE);
    }
}
