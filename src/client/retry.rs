//! Retries a request when the API server says that it is busy.

use std::time::Duration;

use http::{Request, Response, StatusCode};
use kube::client::Body;
use kube::client::retry::{InvalidBackoff, RetryPolicy};
use tower::BoxError;
use tower::retry::Policy;

/// kube's retry policy, but only for 429. A 503 usually comes from an aggregated API that is down and will stay down.
#[derive(Clone)]
pub struct WhenThrottled(RetryPolicy);

impl WhenThrottled {
    pub fn new() -> Result<Self, InvalidBackoff> {
        RetryPolicy::new(Duration::from_millis(200), Duration::from_secs(5), 10, true).map(Self)
    }
}

impl<B> Policy<Request<Body>, Response<B>, BoxError> for WhenThrottled {
    type Future = tokio::time::Sleep;

    fn retry(
        &mut self,
        request: &mut Request<Body>,
        result: &mut Result<Response<B>, BoxError>,
    ) -> Option<Self::Future> {
        match result {
            Ok(response) if response.status() == StatusCode::TOO_MANY_REQUESTS => {
                self.0.retry(request, result)
            }
            _ => None,
        }
    }

    fn clone_request(&mut self, request: &Request<Body>) -> Option<Request<Body>> {
        Policy::<_, Response<B>, BoxError>::clone_request(&mut self.0, request)
    }
}
