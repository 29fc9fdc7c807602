//! Renews the credentials of a kubeconfig's exec plugin. kube renews only a token that has an expiry time. When a
//! client certificate expires, or after a 401, this builds a new client, which runs the plugin again.

use std::sync::Arc;

use http::{Request, Response, StatusCode};
use http_body_util::BodyExt;
use jiff::{SignedDuration, Timestamp};
use kube::client::{Body, ClientBuilder, DynBody};
use kube::{Client, Config};
use tokio::sync::Mutex;
use tower::BoxError;
use tower::util::BoxService;

/// A certificate is renewed this long before it expires, or halfway through its life if that is later.
const MARGIN: SignedDuration = SignedDuration::from_secs(10);
/// The least time between two runs of the plugin.
const PAUSE: SignedDuration = SignedDuration::from_secs(1);

type Service = BoxService<Request<Body>, Response<Box<DynBody>>, BoxError>;

struct Session {
    client: Client,
    began: Timestamp,
}

impl Session {
    fn new(config: Config) -> kube::Result<Self> {
        Ok(Self {
            client: Client::try_from(config)?,
            began: Timestamp::now(),
        })
    }

    fn is_expiring(&self, now: Timestamp) -> bool {
        self.client.valid_until().is_some_and(|end| {
            end.duration_since(now) <= MARGIN.min(end.duration_since(self.began) / 2)
        })
    }
}

struct Renewing {
    config: Config,
    session: Mutex<Session>,
}

impl Renewing {
    /// The current client, renewed if needed. `refused` is the time at which a request that got a 401 was sent.
    async fn client(&self, refused: Option<Timestamp>) -> Result<Client, BoxError> {
        let (mut session, now) = (self.session.lock().await, Timestamp::now());
        let is_stale = session.is_expiring(now) || refused.is_some_and(|at| at >= session.began);
        if is_stale && now.duration_since(session.began) >= PAUSE {
            let config = self.config.clone();
            *session = tokio::task::spawn_blocking(|| Session::new(config)).await??;
        }
        Ok(session.client.clone())
    }

    async fn send(
        self: Arc<Self>,
        request: Request<Body>,
    ) -> Result<Response<Box<DynBody>>, BoxError> {
        let (head, body) = request.into_parts();
        let (client, again) = (self.client(None).await?, body.try_clone());
        let sent = Timestamp::now();
        let mut response = client.send(Request::from_parts(head.clone(), body)).await?;
        if let Some(body) = again.filter(|_| response.status() == StatusCode::UNAUTHORIZED) {
            let client = self.client(Some(sent)).await?;
            response = client.send(Request::from_parts(head, body)).await?;
        }
        Ok(response.map(|body| Box::new(body.map_err(BoxError::from)) as Box<DynBody>))
    }
}

pub fn client_builder(config: Config) -> kube::Result<ClientBuilder<Service>> {
    if config.auth_info.exec.is_none() {
        return ClientBuilder::try_from(config);
    }
    let namespace = config.default_namespace.clone();
    let session = Session::new(config.clone())?.into();
    let renewing = Arc::new(Renewing { config, session });
    let service = tower::service_fn(move |request| renewing.clone().send(request));
    Ok(ClientBuilder::new(BoxService::new(service), namespace))
}
