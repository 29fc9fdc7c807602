//! Calls to the API server. Each has a deadline and is tried once: the caller knows whether to retry.

use std::time::Duration;

use http::{Method, Request, Response, StatusCode, header};
use http_body_util::BodyExt;
use kube::client::Body;
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::Value;
use serde_json::value::RawValue;

use super::resource::{Resource, escape};
use crate::model::meta::Head;
use crate::model::text::one_line;

const DEADLINE: Duration = Duration::from_secs(15);
/// Objects in one page of a list, which bounds the memory that a list takes.
const PAGE: usize = 250;

#[derive(Clone, Debug, thiserror::Error)]
pub enum ApiError {
    #[error("{message}")]
    Refused { code: StatusCode, message: String },
    #[error("cannot reach the API server: {0}")]
    Unreachable(String),
    #[error("cannot read the API server's answer: {0}")]
    Unreadable(String),
}

impl ApiError {
    pub fn is(&self, wanted: StatusCode) -> bool {
        matches!(self, Self::Refused { code, .. } if *code == wanted)
    }

    pub fn is_not_found(&self) -> bool {
        self.is(StatusCode::NOT_FOUND)
    }

    pub fn is_forbidden(&self) -> bool {
        self.is(StatusCode::FORBIDDEN)
    }

    /// The object changed or went since it was read; the next pass will see how it is now.
    pub fn is_overtaken(&self) -> bool {
        self.is(StatusCode::CONFLICT) || self.is_not_found()
    }

    pub fn unreachable(error: impl std::error::Error) -> Self {
        let chain = std::iter::successors(Some(&error as &dyn std::error::Error), |error| {
            error.source()
        });
        Self::Unreachable(chain.last().map(ToString::to_string).unwrap_or_default())
    }

    pub fn from_status(code: StatusCode, body: &[u8]) -> Self {
        let status: Value = serde_json::from_slice(body).unwrap_or_default();
        let code = status["code"]
            .as_u64()
            .and_then(|code| StatusCode::from_u16(code.try_into().ok()?).ok())
            .unwrap_or(code);
        let message = status["message"].as_str().map_or_else(
            || format!("{code}: {}", String::from_utf8_lossy(body)),
            String::from,
        );
        Self::Refused {
            code,
            message: one_line(&message, 2000),
        }
    }
}

impl From<serde_json::Error> for ApiError {
    fn from(error: serde_json::Error) -> Self {
        Self::Unreadable(error.to_string())
    }
}

#[derive(Clone, Copy)]
pub enum Patch {
    Merge,
    Strategic,
    /// Server-side apply. It can create, which RBAC then allows by name, unlike a POST.
    Apply,
}

/// What to list or watch.
#[derive(Clone)]
pub struct Query {
    pub resource: Resource,
    pub namespace: String,
    /// Query parameters, each starting with `&`.
    filter: String,
    name: Option<String>,
    pub metadata_only: bool,
}

impl Query {
    pub fn all(resource: Resource, namespace: &str) -> Self {
        Self {
            resource,
            namespace: namespace.into(),
            filter: String::new(),
            name: None,
            metadata_only: false,
        }
    }

    pub fn named(resource: Resource, namespace: &str, name: &str) -> Self {
        Self {
            name: Some(name.into()),
            ..Self::all(resource, namespace).fields(&format!("metadata.name={name}"))
        }
    }

    /// Whether an object from a file is one of those asked for.
    pub fn wants(&self, group: &str, kind: &str, namespace: &str, name: &str) -> bool {
        (self.resource.group(), self.resource.kind.as_str()) == (group, kind)
            && (self.namespace.is_empty() || self.namespace == namespace)
            && self.name.as_ref().is_none_or(|wanted| wanted == name)
    }

    pub fn fields(self, selector: &str) -> Self {
        Self {
            filter: format!("{}&fieldSelector={}", self.filter, escape(selector)),
            ..self
        }
    }

    pub fn labels(self, selector: &str) -> Self {
        Self {
            filter: format!("{}&labelSelector={}", self.filter, escape(selector)),
            ..self
        }
    }

    pub fn of(self, resource: Resource) -> Self {
        Self { resource, ..self }
    }

    pub fn metadata(self) -> Self {
        Self {
            metadata_only: true,
            ..self
        }
    }

    pub fn path(&self, parameters: &str) -> String {
        format!(
            "{}?{parameters}{}",
            self.resource.collection(&self.namespace),
            self.filter
        )
    }
}

pub const JSON: &str = "application/json";
pub const METADATA: &str =
    "application/json;as=PartialObjectMetadata;g=meta.k8s.io;v=v1,application/json";
const METADATA_LIST: &str =
    "application/json;as=PartialObjectMetadataList;g=meta.k8s.io;v=v1,application/json";

#[derive(Clone)]
pub struct Api {
    pub client: kube::Client,
}

impl Api {
    /// Sends a request and gives the answer, whatever its status, with the body still to be read.
    pub async fn open(
        &self,
        method: Method,
        path: &str,
        (name, kind): (header::HeaderName, &str),
        body: Vec<u8>,
    ) -> Result<Response<Body>, ApiError> {
        let request = Request::builder()
            .method(method)
            .uri(path)
            .header(name, kind)
            .body(body.into())
            .map_err(ApiError::unreachable)?;
        within(self.client.send(request))
            .await?
            .map_err(ApiError::unreachable)
    }

    pub async fn body(response: Response<Body>) -> Result<Vec<u8>, ApiError> {
        let (code, mut body) = (response.status(), response.into_body());
        let mut bytes = Vec::new();
        while let Some(frame) = within(body.frame()).await? {
            bytes.extend_from_slice(
                &frame
                    .map_err(ApiError::unreachable)?
                    .into_data()
                    .unwrap_or_default(),
            );
        }
        if code.is_success() {
            Ok(bytes)
        } else {
            Err(ApiError::from_status(code, &bytes))
        }
    }

    pub async fn read(&self, path: &str, accept: &str) -> Result<Vec<u8>, ApiError> {
        Self::body(
            self.open(Method::GET, path, (header::ACCEPT, accept), Vec::new())
                .await?,
        )
        .await
    }

    pub async fn get<T: DeserializeOwned>(&self, path: &str) -> Result<T, ApiError> {
        Ok(serde_json::from_slice(&self.read(path, JSON).await?)?)
    }

    pub async fn get_if_present<T: DeserializeOwned>(
        &self,
        path: &str,
    ) -> Result<Option<T>, ApiError> {
        match self.get(path).await {
            Err(error) if error.is_not_found() => Ok(None),
            other => other.map(Some),
        }
    }

    pub async fn head(&self, path: &str) -> Result<Head, ApiError> {
        Ok(serde_json::from_slice(&self.read(path, METADATA).await?)?)
    }

    pub async fn send(
        &self,
        method: Method,
        path: &str,
        body: &Value,
    ) -> Result<Vec<u8>, ApiError> {
        Self::body(
            self.open(
                method,
                path,
                (header::CONTENT_TYPE, JSON),
                body.to_string().into_bytes(),
            )
            .await?,
        )
        .await
    }

    pub async fn open_patch(
        &self,
        path: &str,
        patch: Patch,
        body: &Value,
    ) -> Result<Response<Body>, ApiError> {
        let (kind, force) = match patch {
            Patch::Merge => ("application/merge-patch+json", ""),
            Patch::Strategic => ("application/strategic-merge-patch+json", ""),
            Patch::Apply => ("application/apply-patch+yaml", "&force=true"),
        };
        let path = format!(
            "{path}{}fieldManager=plimsoll{force}",
            if path.contains('?') { '&' } else { '?' }
        );
        self.open(
            Method::PATCH,
            &path,
            (header::CONTENT_TYPE, kind),
            body.to_string().into_bytes(),
        )
        .await
    }

    pub async fn patch(&self, path: &str, patch: Patch, body: &Value) -> Result<Vec<u8>, ApiError> {
        Self::body(self.open_patch(path, patch, body).await?).await
    }

    /// Hands over each object's JSON, a page at a time, and gives the version to watch from.
    pub async fn for_each(
        &self,
        query: &Query,
        each: &mut (dyn FnMut(&str) + Send),
    ) -> Result<String, ApiError> {
        #[derive(Deserialize)]
        struct Page<'a> {
            metadata: PageMeta,
            #[serde(borrow)]
            items: Option<Vec<&'a RawValue>>,
        }
        #[derive(Default, Deserialize)]
        #[serde(default, rename_all = "camelCase")]
        struct PageMeta {
            resource_version: String,
            r#continue: String,
        }
        let (limit, accept) = if query.metadata_only {
            (PAGE * 4, METADATA_LIST)
        } else {
            (PAGE, JSON)
        };
        let mut token = String::new();
        loop {
            let bytes = self
                .read(
                    &query.path(&format!("limit={limit}&continue={}", escape(&token))),
                    accept,
                )
                .await?;
            let page: Page<'_> = serde_json::from_slice(&bytes)?;
            page.items
                .iter()
                .flatten()
                .for_each(|item| each(item.get()));
            if page.metadata.r#continue.is_empty() {
                return Ok(page.metadata.resource_version);
            }
            token = page.metadata.r#continue;
        }
    }

    pub async fn list_with<T: Send>(
        &self,
        query: &Query,
        parse: impl Fn(&str) -> serde_json::Result<T> + Sync,
    ) -> Result<Vec<T>, ApiError> {
        let mut parsed = Vec::new();
        self.for_each(query, &mut |json| parsed.push(parse(json)))
            .await?;
        Ok(parsed.into_iter().collect::<Result<_, _>>()?)
    }

    pub async fn list<T: DeserializeOwned + Send>(
        &self,
        query: &Query,
    ) -> Result<Vec<T>, ApiError> {
        self.list_with(query, |json| serde_json::from_str(json))
            .await
    }

    /// The resource at a version that the cluster serves; `None` if it serves none.
    pub async fn served(&self, resource: &Resource) -> Result<Option<Resource>, ApiError> {
        let Some(group) = self
            .get_if_present::<Value>(&format!("/apis/{}", resource.group()))
            .await?
        else {
            return Ok(None);
        };
        for version in group["versions"]
            .as_array()
            .into_iter()
            .flatten()
            .filter_map(|entry| entry["groupVersion"].as_str())
        {
            if let Some((found, _)) = self.resource_of(version, &resource.kind).await? {
                return Ok(Some(found));
            }
        }
        Ok(None)
    }

    /// The resource that holds a kind, and whether it is namespaced.
    pub async fn resource_of(
        &self,
        api_version: &str,
        kind: &str,
    ) -> Result<Option<(Resource, bool)>, ApiError> {
        let listing: Value = self
            .get_if_present(&Resource::new(api_version, "", "").root())
            .await?
            .unwrap_or_default();
        Ok(listing["resources"]
            .as_array()
            .into_iter()
            .flatten()
            .find_map(|entry| {
                let plural = entry["name"]
                    .as_str()
                    .filter(|name| entry["kind"] == kind && !name.contains('/'))?;
                Some((
                    Resource::new(api_version, plural, kind),
                    entry["namespaced"] == true,
                ))
            }))
    }
}

async fn within<T>(call: impl Future<Output = T>) -> Result<T, ApiError> {
    tokio::time::timeout(DEADLINE, call)
        .await
        .map_err(|_| ApiError::Unreachable(format!("no answer in {DEADLINE:?}")))
}
