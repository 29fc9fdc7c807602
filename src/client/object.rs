//! One object in the cluster. kube's typed structs are passed by, since Plimsoll reads few fields.

use kube::api::{
    Api, ApiResource, DeleteParams, DynamicObject, GetParams, GroupVersionKind, Patch, PatchParams,
    Preconditions,
};
use kube::core::{GroupVersion, Request};
use kube::discovery::pinned_kind;
use kube::error::DiscoveryError;
use kube::{Client, Error, Resource, Result};
use serde::de::DeserializeOwned;
use serde_json::Value;

use crate::model::k8s::meta::{Head, Meta, group_of};
use crate::model::workload::Kind;

pub fn resource(api_version: &str, kind: &str, plural: &str) -> ApiResource {
    let (group, version) = api_version.split_once('/').unwrap_or(("", api_version));
    ApiResource::from_gvk_with_plural(&GroupVersionKind::gvk(group, version, kind), plural)
}

pub fn resource_of(watched: &crate::cache::Resource) -> ApiResource {
    resource(watched.api_version, watched.kind, watched.plural)
}

/// The resource of a kind, which for any but a built-in workload the API server is asked for.
pub async fn discover(client: &Client, api_version: &str, kind: &str) -> Result<ApiResource> {
    if let Some(known) = Kind::named(group_of(api_version), kind) {
        return Ok(resource(known.api_version(), kind, known.resource()));
    }
    let unknown = || Error::Discovery(DiscoveryError::InvalidGroupVersion(api_version.into()));
    let version = group_version(api_version).ok_or_else(unknown)?;
    Ok(pinned_kind(client, &version.with_kind(kind)).await?.0)
}

/// An object can give any text as a version, and kube puts that into a path as it is.
pub fn group_version(text: &str) -> Option<GroupVersion> {
    let is_plain = text
        .chars()
        .all(|c| c.is_ascii_alphanumeric() || "-./".contains(c));
    text.parse()
        .ok()
        .filter(|_| is_plain && !text.contains(".."))
}

/// An empty namespace means all of them, or a resource that has none.
pub fn api(client: &Client, resource: &ApiResource, namespace: &str) -> Api<DynamicObject> {
    match namespace {
        "" => Api::all_with(client.clone(), resource),
        _ => Api::namespaced_with(client.clone(), namespace, resource),
    }
}

pub fn api_of<K: Resource<DynamicType = ()>>(
    client: &Client,
    namespace: &str,
) -> Api<DynamicObject> {
    api(client, &ApiResource::erase::<K>(&()), namespace)
}

pub fn workloads(client: &Client, kind: Kind, namespace: &str) -> Api<DynamicObject> {
    api(
        client,
        &resource(kind.api_version(), kind.name(), kind.resource()),
        namespace,
    )
}

pub struct Object {
    pub api: Api<DynamicObject>,
    pub name: String,
}

impl Object {
    pub fn new(api: Api<DynamicObject>, name: &str) -> Self {
        Self {
            api,
            name: name.into(),
        }
    }

    pub fn of<K: Resource<DynamicType = ()>>(client: &Client, namespace: &str, name: &str) -> Self {
        Self::new(api_of::<K>(client, namespace), name)
    }

    /// For logs, and for telling objects apart.
    pub fn path(&self) -> String {
        format!("{}/{}", self.api.resource_url(), self.name)
    }

    pub async fn get<T: DeserializeOwned>(&self) -> Result<T> {
        let request = Request::new(self.api.resource_url()).get(&self.name, &GetParams::default());
        self.api
            .clone()
            .into_client()
            .request(request.map_err(Error::BuildRequest)?)
            .await
    }

    pub async fn get_opt<T: DeserializeOwned>(&self) -> Result<Option<T>> {
        match self.get().await {
            Err(Error::Api(status)) if status.code == 404 => Ok(None),
            other => other.map(Some),
        }
    }

    pub async fn metadata(&self) -> Result<Meta> {
        Ok(self.get::<Head>().await?.metadata)
    }

    /// An apply can create, which RBAC then allows by name, unlike a POST.
    pub async fn patch(&self, patch: Patch<Value>) -> Result<()> {
        let mut params = PatchParams::apply("plimsoll");
        params.force = matches!(patch, Patch::Apply(_));
        self.api.patch(&self.name, &params, &patch).await.map(drop)
    }

    pub async fn patch_status(&self, patch: Value) -> Result<()> {
        let params = PatchParams::apply("plimsoll");
        self.api
            .patch_status(&self.name, &params, &Patch::Strategic(patch))
            .await
            .map(drop)
    }

    /// What `patch_status` would make of it.
    pub async fn try_status<T: DeserializeOwned>(&self, patch: Value) -> Result<T> {
        let (params, patch) = (
            PatchParams::apply("plimsoll").dry_run(),
            Patch::Strategic(patch),
        );
        let request = Request::new(self.api.resource_url())
            .patch_subresource("status", &self.name, &params, &patch);
        self.api
            .clone()
            .into_client()
            .request(request.map_err(Error::BuildRequest)?)
            .await
    }

    /// Only if it still has the uid and the version that are given. A Job's pods go with it.
    pub async fn delete(&self, uid: Option<&str>, version: Option<&str>) -> Result<()> {
        let preconditions = Preconditions {
            uid: uid.map(Into::into),
            resource_version: version.map(Into::into),
        };
        self.api
            .delete(
                &self.name,
                &DeleteParams::background().preconditions(preconditions),
            )
            .await
            .map(drop)
    }
}
