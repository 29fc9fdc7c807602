//! Lists objects in pages, so that only one page of whole objects is ever in memory.

use futures::AsyncReadExt;
use http::header::{CONNECTION, HeaderValue};
use kube::api::{Api, DynamicObject, ListParams};
use kube::core::{ListMeta, Request};
use kube::{Error, Result};
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::value::RawValue;

use super::error::ApiFailure;
use crate::model::k8s::meta::{Head, Meta};

const PAGE: u32 = 250;
/// A listing expires (410) if etcd is compacted between its pages, and has to begin again.
const LISTING_TRIES: usize = 3;
/// A larger page is requested again with fewer objects.
const MOST_PAGE_BYTES: u64 = 4 << 20;

#[derive(Deserialize)]
struct Page<'a> {
    metadata: ListMeta,
    #[serde(borrow)]
    items: Option<Vec<&'a RawValue>>,
}

pub struct Listing {
    pub api: Api<DynamicObject>,
    pub params: ListParams,
    pub metadata_only: bool,
}

impl Listing {
    /// Calls `each` with every object's JSON, and returns the resource version to watch from.
    pub async fn for_each(&self, mut each: impl FnMut(&str)) -> Result<String> {
        let usual = if self.metadata_only { PAGE * 4 } else { PAGE };
        let (mut params, mut limit) = (self.params.clone(), usual);
        let mut json = Vec::new();
        loop {
            if !self.read_page(&params, limit, &mut json).await? {
                limit = limit.div_ceil(8);
                continue;
            }
            if json.len() as u64 <= MOST_PAGE_BYTES / 4 {
                limit = usual.min(limit * 2);
            }
            let page: Page<'_> = serde_json::from_slice(&json).map_err(Error::SerdeError)?;
            for item in page.items.into_iter().flatten() {
                each(item.get());
                tokio::task::coop::consume_budget().await;
            }
            params.continue_token = page.metadata.continue_.filter(|token| !token.is_empty());
            if params.continue_token.is_none() {
                return Ok(page.metadata.resource_version.unwrap_or_default());
            }
        }
    }

    /// Reads one page into `json`. Returns false if it is too large and a smaller `limit` is possible.
    async fn read_page(&self, params: &ListParams, limit: u32, json: &mut Vec<u8>) -> Result<bool> {
        let requests = Request::new(self.api.resource_url());
        let params = params.clone().limit(limit);
        let request = if self.metadata_only {
            requests.list_metadata(&params)
        } else {
            requests.list(&params)
        };
        let mut request = request.map_err(Error::BuildRequest)?;
        // A connection keeps the half MiB of buffer that a large page gives it, and a watch would then hold that for good.
        if params.continue_token.is_some() {
            let close = HeaderValue::from_static("close");
            request.headers_mut().insert(CONNECTION, close);
        }
        let body = self
            .api
            .clone()
            .into_client()
            .request_stream(request)
            .await?;
        let most = if limit > 1 { MOST_PAGE_BYTES } else { u64::MAX };
        json.clear();
        std::pin::pin!(body.take(most))
            .read_to_end(json)
            .await
            .map_err(Error::ReadEvents)?;
        Ok((json.len() as u64) < most)
    }
}

/// Lists objects, and keeps only what `cut` returns for each.
pub async fn list<T: DeserializeOwned, U>(
    api: Api<DynamicObject>,
    params: ListParams,
    cut: impl FnMut(T) -> U,
) -> Result<Vec<U>> {
    collect(api, params, false, cut).await
}

pub async fn list_metadata(api: Api<DynamicObject>, params: ListParams) -> Result<Vec<Meta>> {
    collect(api, params, true, |Head { metadata }| metadata).await
}

async fn collect<T: DeserializeOwned, U>(
    api: Api<DynamicObject>,
    params: ListParams,
    metadata_only: bool,
    mut cut: impl FnMut(T) -> U,
) -> Result<Vec<U>> {
    let listing = Listing {
        api,
        params,
        metadata_only,
    };
    let mut parsed = Vec::new();
    for tries_left in (0..LISTING_TRIES).rev() {
        let listed = listing.for_each(|json| parsed.push(serde_json::from_str(json).map(&mut cut)));
        match listed.await {
            Ok(_) => break,
            Err(error) if error.code() == Some(410) && tries_left > 0 => parsed.clear(),
            Err(error) => return Err(error),
        }
    }
    parsed
        .into_iter()
        .collect::<Result<_, _>>()
        .map_err(Error::SerdeError)
}
