//! Where the objects that exist already are read from: a live cluster, or a file.

use kube::Client;
use kube::api::{ApiResource, ListParams};
use serde_json::Value;

use crate::client::{self, ApiFailure};
use crate::input::manifest::Manifest;
use crate::model::k8s::meta::group_of;

#[derive(Clone, Copy)]
pub enum RunningSource<'a> {
    Live(&'a Client),
    /// The objects of a cluster file, and the namespace of those that name none.
    File(&'a [Manifest], &'a str),
}

impl RunningSource<'_> {
    /// Keeps what `cut` returns for each object of a namespace, where `""` means all of them. Returns `None` if a file has
    /// no object of that kind, since the cluster may still have some.
    pub async fn list<T>(
        self,
        resource: &ApiResource,
        namespace: &str,
        cut: impl Fn(Value) -> Option<T>,
    ) -> kube::Result<Option<Vec<T>>> {
        match self {
            Self::Live(client) => {
                let api = client::api(client, resource, namespace);
                match client::list(api, ListParams::default(), cut).await {
                    Err(error) if error.is_not_found() => Ok(Some(Vec::new())),
                    listed => Ok(Some(listed?.into_iter().flatten().collect())),
                }
            }
            Self::File(manifests, usual) => {
                let of_kind = manifests.iter().filter(|it| {
                    it.kind == resource.kind && group_of(&it.api_version) == resource.group
                });
                let own = of_kind
                    .clone()
                    .filter(|it| namespace.is_empty() || it.namespace(usual) == namespace);
                let objects = own.filter_map(|it| cut(it.json(usual))).collect();
                Ok((of_kind.count() > 0).then_some(objects))
            }
        }
    }
}
