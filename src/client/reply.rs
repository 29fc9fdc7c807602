//! Sends a request and keeps the response's warnings, which kube's `Api` drops.

use http::header::WARNING;
use kube::Client;
use serde_json::Value;

pub struct Reply {
    pub warnings: Vec<String>,
    /// The API server's message, if it refused.
    pub refusal: Option<String>,
}

pub async fn send(
    client: &Client,
    request: Result<http::Request<Vec<u8>>, kube::core::request::Error>,
) -> kube::Result<Reply> {
    let request = request.map_err(kube::Error::BuildRequest)?;
    let (head, body) = client.send(request.map(Into::into)).await?.into_parts();
    let unquote = |header: &http::HeaderValue| {
        serde_json::from_slice(header.as_bytes().strip_prefix(b"299 - ")?).ok()
    };
    let answer: Value = serde_json::from_slice(&body.collect_bytes().await?).unwrap_or_default();
    let refusal = answer["message"]
        .as_str()
        .map_or_else(|| head.status.to_string(), String::from);
    let warnings = head.headers.get_all(WARNING).iter();
    Ok(Reply {
        warnings: warnings.filter_map(unquote).collect(),
        refusal: (!head.status.is_success()).then_some(refusal),
    })
}
