//! From an HTTP request to a review, and from its answer to a response.

use std::sync::Arc;
use std::time::{Duration, Instant};

use axum::Router;
use axum::body::{Body, Bytes, HttpBody};
use axum::response::{IntoResponse, Response};
use axum::routing::post;
use futures::FutureExt;
use http::{HeaderValue, StatusCode, Uri, header};
use http_body_util::BodyExt;

use super::answer::Answer;
use super::paths::Route;
use super::request::Request;
use super::server::Stage;
use super::state::WebhookState;
use super::{mutate, registration, validate};
use crate::model::text::one_line;

/// Room for the two 3 MiB objects of an update.
const MAX_BODY: usize = 8 << 20;
/// The memory limit for all the bodies that are still arriving or waiting to be judged.
pub const UPLOAD_BUDGET: usize = 32 << 20;
/// A longer body can take milliseconds to judge, so it gets its own thread and delays no other review.
const LARGE_BODY: usize = 128 << 10;
pub const LARGE_AT_ONCE: usize = 2;
const UPLOAD_TIME: Duration = Duration::from_secs(10);

pub fn router(webhook: Arc<WebhookState>) -> Router {
    Router::new().fallback_service(post(async move |uri: Uri, body: Body| {
        let route = registration::route_of(&webhook.cache.stores, uri.path());
        handle(&webhook, route, deadline(&uri), body).await
    }))
}

/// The time limit for a review's reads: half of the API server's timeout, so that a warning still
/// arrives in time, and at most 5 s.
fn deadline(uri: &Uri) -> Duration {
    let seconds = uri.query().and_then(|query| {
        query
            .strip_prefix("timeout=")?
            .strip_suffix('s')?
            .parse()
            .ok()
    });
    Duration::from_secs(seconds.unwrap_or(3).min(10)) / 2
}

async fn handle(
    webhook: &Arc<WebhookState>,
    route: Option<Route>,
    deadline: Duration,
    body: Body,
) -> Response {
    let answered = answer(webhook, route, deadline, body).await;
    let closes = answered.is_err() || *webhook.stage.borrow() != Stage::Serving;
    let mut response = match answered {
        Ok(json) => (
            [(
                header::CONTENT_TYPE,
                HeaderValue::from_static("application/json"),
            )],
            json,
        )
            .into_response(),
        Err((code, cause)) => {
            webhook.metrics.count(route, "bad-request");
            (code, one_line(&cause, 500) + "\n").into_response()
        }
    };
    if closes {
        response
            .headers_mut()
            .insert(header::CONNECTION, HeaderValue::from_static("close"));
    }
    response
}

type HttpRefusal = (StatusCode, String);

async fn answer(
    webhook: &Arc<WebhookState>,
    route: Option<Route>,
    deadline: Duration,
    body: Body,
) -> Result<Vec<u8>, HttpRefusal> {
    let bytes = receive(webhook, body).await?;
    if bytes.len() <= LARGE_BODY {
        return review(webhook, route, deadline, &bytes).await;
    }
    let mut room = webhook.uploads.acquire(bytes.len());
    let turn = tokio::select! {
        biased;
        turn = webhook.large_reviews.clone().acquire_owned() => turn,
        () = room.evicted() => return Err(crowded_out()),
    };
    drop(room);
    let (webhook, runtime) = (webhook.clone(), tokio::runtime::Handle::current());
    let reviewed = tokio::task::spawn_blocking(move || {
        let _turn = turn;
        runtime.block_on(review(&webhook, route, deadline, &bytes))
    });
    reviewed
        .await
        .map_err(|error| (StatusCode::INTERNAL_SERVER_ERROR, error.to_string()))?
}

async fn review(
    webhook: &WebhookState,
    route: Option<Route>,
    deadline: Duration,
    bytes: &[u8],
) -> Result<Vec<u8>, HttpRefusal> {
    let started = Instant::now();
    let request = Request::parse(bytes, deadline).map_err(|cause| {
        (
            StatusCode::BAD_REQUEST,
            format!("not an AdmissionReview: {cause}"),
        )
    })?;
    // The API server itself lacks the secret for a moment after an upgrade. An error would then refuse a good workload.
    let Some(route) = route else {
        webhook.metrics.count(None, "not-judged");
        return Ok(Answer::not_judged().to_json(&request));
    };
    let answer = match route {
        Route::Validate => validate::review(webhook, &request).await,
        Route::Mutate => mutate::pod(webhook, &request),
        Route::MutateStatus => mutate::status(&request, webhook.cache.clock.now()),
    };
    let answer = answer.unwrap_or_else(|cause| Answer::not_understood(&request, &cause));
    webhook.metrics.count(Some(route), answer.verdict);
    webhook.metrics.time(route, started.elapsed());
    Ok(answer.to_json(&request))
}

fn crowded_out() -> HttpRefusal {
    (
        StatusCode::SERVICE_UNAVAILABLE,
        "too many large bodies are arriving at once".into(),
    )
}

fn too_large() -> HttpRefusal {
    (
        StatusCode::PAYLOAD_TOO_LARGE,
        format!("the body is larger than {} MiB", MAX_BODY >> 20),
    )
}

fn broken(error: axum::Error) -> HttpRefusal {
    (
        StatusCode::BAD_REQUEST,
        format!("cannot read the body: {error}"),
    )
}

async fn receive(webhook: &WebhookState, mut body: Body) -> Result<Bytes, HttpRefusal> {
    let declared = body
        .size_hint()
        .exact()
        .map(|size| usize::try_from(size).unwrap_or(usize::MAX));
    if declared.is_some_and(|size| size > MAX_BODY) {
        return Err(too_large());
    }
    let first = body
        .frame()
        .now_or_never()
        .flatten()
        .transpose()
        .map_err(broken)?
        .and_then(|frame| frame.into_data().ok())
        .unwrap_or_default();
    if declared == Some(first.len()) {
        return Ok(first);
    }

    Box::pin(receive_rest(webhook, body, first, declared)).await
}

async fn receive_rest(
    webhook: &WebhookState,
    mut body: Body,
    first: Bytes,
    declared: Option<usize>,
) -> Result<Bytes, HttpRefusal> {
    let mut permit = webhook.uploads.acquire(declared.unwrap_or(MAX_BODY));
    let rest = async {
        let mut bytes = Vec::with_capacity(declared.unwrap_or_default());
        bytes.extend_from_slice(&first);
        while let Some(frame) = body.frame().await {
            let data = frame.map_err(broken)?.into_data().unwrap_or_default();
            if bytes.len() + data.len() > MAX_BODY {
                return Err(too_large());
            }
            bytes.extend_from_slice(&data);
        }
        Ok(bytes.into())
    };
    tokio::select! {
        biased;
        received = tokio::time::timeout(UPLOAD_TIME, rest) => {
            received.unwrap_or_else(|_| Err((StatusCode::REQUEST_TIMEOUT, format!("the body took longer than {UPLOAD_TIME:?}"))))
        }
        () = permit.evicted() => Err(crowded_out()),
    }
}
