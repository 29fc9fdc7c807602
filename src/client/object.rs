//! Reads and writes single objects. It bypasses kube's typed structs, because Plimsoll reads few fields.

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
use crate::model::names::FIELD_MANAGER;
use crate::model::workload::Kind;

pub fn resource(api_version: &str, kind: &str, plural: &str) -> ApiResource {
    let (group, version) = api_version.split_once('/').unwrap_or(("", api_version));
    ApiResource::from_gvk_with_plural(&GroupVersionKind::gvk(group, version, kind), plural)
}

pub fn resource_of(watched: &crate::cache::Resource) -> ApiResource {
    resource(watched.api_version, watched.kind, watched.plural)
}

/// Finds the resource of a kind. Unless it is a built-in workload, this asks the API server.
pub async fn discover(client: &Client, api_version: &str, kind: &str) -> Result<ApiResource> {
    if let Some(known) = Kind::named(group_of(api_version), kind) {
        return Ok(resource(known.api_version(), kind, known.resource()));
    }
    let unknown = || Error::Discovery(DiscoveryError::InvalidGroupVersion(api_version.into()));
    let version = group_version(api_version).ok_or_else(unknown)?;
    Ok(pinned_kind(client, &version.with_kind(kind)).await?.0)
}

/// Parses an `apiVersion` strictly, because an object can hold any text there and kube puts it into a URL unescaped.
pub fn group_version(text: &str) -> Option<GroupVersion> {
    let is_plain = text
        .chars()
        .all(|c| c.is_ascii_alphanumeric() || "-./".contains(c));
    text.parse()
        .ok()
        .filter(|_| is_plain && !text.contains(".."))
}

/// An empty `namespace` means all namespaces, or a cluster-scoped resource.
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
    let resource = resource(kind.api_version(), kind.name(), kind.resource());
    api(client, &resource, namespace)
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

    pub fn path(&self) -> String {
        format!("{}/{}", self.api.resource_url(), self.name)
    }

    pub async fn get<T: DeserializeOwned>(&self) -> Result<T> {
        let request = Request::new(self.api.resource_url()).get(&self.name, &GetParams::default());
        let client = self.api.clone().into_client();
        client.request(request.map_err(Error::BuildRequest)?).await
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

    /// `Patch::Apply` can also create the object. RBAC can limit that to one name, which it cannot do for a POST.
    pub async fn patch(&self, patch: Patch<Value>) -> Result<()> {
        let mut params = PatchParams::apply(FIELD_MANAGER);
        params.force = matches!(patch, Patch::Apply(_));
        self.api.patch(&self.name, &params, &patch).await.map(drop)
    }

    pub async fn patch_status(&self, patch: Value) -> Result<()> {
        let params = PatchParams::apply(FIELD_MANAGER);
        self.api
            .patch_status(&self.name, &params, &Patch::Strategic(patch))
            .await
            .map(drop)
    }

    /// A dry run of `patch_status`, which returns the object that would result.
    pub async fn try_status<T: DeserializeOwned>(&self, patch: Value) -> Result<T> {
        let params = PatchParams::apply(FIELD_MANAGER).dry_run();
        let request = Request::new(self.api.resource_url()).patch_subresource(
            "status",
            &self.name,
            &params,
            &Patch::Strategic(patch),
        );
        let client = self.api.clone().into_client();
        client.request(request.map_err(Error::BuildRequest)?).await
    }

    /// Deletes the object and its dependents, if it still has the given uid and resource version.
    pub async fn delete(&self, uid: Option<&str>, version: Option<&str>) -> Result<()> {
        let preconditions = Preconditions {
            uid: uid.map(Into::into),
            resource_version: version.map(Into::into),
        };
        let params = DeleteParams::background().preconditions(preconditions);
        self.api.delete(&self.name, &params).await.map(drop)
    }
}
