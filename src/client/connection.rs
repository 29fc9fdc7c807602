//! Finds the cluster as kubectl does, or from inside a pod, and builds a client for it.

use std::path::PathBuf;
use std::time::Duration;

use anyhow::Context;
use http::header::{HeaderValue, USER_AGENT};
use kube::Client;
use kube::config::{Config, KubeConfigOptions, Kubeconfig};
use tower::buffer::BufferLayer;
use tower::retry::RetryLayer;
use tower::timeout::TimeoutLayer;

use super::credentials::client_builder;
use super::overrides::Overrides;
use super::retry::WhenThrottled;

const NO_CLUSTER: &str = "no cluster is configured; set KUBECONFIG, or pass --kubeconfig";

#[derive(clap::Args)]
#[command(next_help_heading = "Cluster")]
pub struct Connection {
    /// The namespace to use [default: from the kubeconfig context]
    #[arg(short, long, global = true)]
    pub namespace: Option<String>,
    /// The kubeconfig context to use
    #[arg(long, global = true)]
    context: Option<String>,
    /// The kubeconfig file to use [default: $KUBECONFIG, or ~/.kube/config]
    #[arg(long, global = true, value_name = "FILE")]
    kubeconfig: Option<PathBuf>,
    /// The kubeconfig user to use
    #[arg(long, global = true)]
    user: Option<String>,
    /// How long to wait for the API server to start answering a request; 0 means no limit
    #[arg(long, global = true, value_name = "DURATION", default_value = "15s", value_parser = request_timeout)]
    request_timeout: Duration,
    #[command(flatten)]
    overrides: Overrides,
}

/// As in kubectl, a bare number means seconds.
fn request_timeout(text: &str) -> Result<Duration, String> {
    let timeout = match text.parse() {
        Ok(seconds) => Duration::from_secs(seconds),
        Err(_) => text.parse::<crate::model::duration::Duration>()?.std(),
    };
    Ok(if timeout.is_zero() {
        Duration::MAX
    } else {
        timeout
    })
}

impl Connection {
    /// Returns `None` if neither the flags nor the environment name a cluster.
    async fn config(&self) -> anyhow::Result<Option<Config>> {
        let options = KubeConfigOptions {
            context: self.context.clone(),
            user: self.user.clone(),
            cluster: None,
        };
        let chosen = self.context.as_ref().or(self.user.as_ref());
        let mut config = match (&self.kubeconfig, chosen) {
            (Some(file), _) => {
                Config::from_custom_kubeconfig(Kubeconfig::read_from(file)?, &options).await?
            }
            (None, Some(_)) => Config::from_kubeconfig(&options).await?,
            (None, None) => match (Config::infer().await, &self.overrides.server) {
                (Ok(config), _) => config,
                (Err(error), _) if is_set_up() => {
                    return Err(error).context("cannot use the kubeconfig");
                }
                (Err(_), Some(server)) => Config::new(server.clone()),
                (Err(_), None) => return Ok(None),
            },
        };
        self.overrides.apply(&mut config)?;
        config.default_retry = false;
        // `--request-timeout` covers connecting too.
        config.connect_timeout = None;
        // This limits a pause within an answer. It is longer than any watch lasts.
        config.read_timeout = Some(Duration::from_secs(90));
        config.headers.push((
            USER_AGENT,
            HeaderValue::from_static(concat!("plimsoll/", env!("CARGO_PKG_VERSION"))),
        ));
        Ok(Some(config))
    }

    /// A client that tries each call once, for callers that have a retry loop.
    pub async fn open(&self) -> anyhow::Result<Client> {
        let mut config = self.config().await?.context(NO_CLUSTER)?;
        // With a retry loop, it is better to fail quickly and try again.
        config.connect_timeout = Some(Duration::from_secs(5));
        Ok(client_builder(config)?
            .with_layer(&TimeoutLayer::new(self.request_timeout))
            .build())
    }

    /// A client for a command, which retries when it is throttled. Returns `None` if there is no cluster.
    pub async fn find(&self) -> anyhow::Result<Option<Client>> {
        let Some(config) = self.config().await? else {
            return Ok(None);
        };
        let builder = client_builder(config)?
            .with_layer(&TimeoutLayer::new(self.request_timeout))
            .with_layer(&BufferLayer::new(1024))
            .with_layer(&RetryLayer::new(WhenThrottled::new()?));
        Ok(Some(builder.build()))
    }

    /// Like `find`, but fails unless the cluster answers.
    pub async fn reach(&self) -> anyhow::Result<Client> {
        let client = self.find().await?.context(NO_CLUSTER)?;
        client.list_core_api_versions().await?;
        Ok(client)
    }

    pub fn namespace(&self, client: &Client) -> String {
        let namespace = self.namespace.as_deref();
        namespace.unwrap_or(client.default_namespace()).into()
    }

    /// The namespace for a command that has `-A`, where `""` means all.
    pub fn namespace_or_all(&self, client: &Client, all: bool) -> String {
        if all {
            String::new()
        } else {
            self.namespace(client)
        }
    }
}

/// Whether there is a kubeconfig that names a context, or one too broken to tell.
fn is_set_up() -> bool {
    match Kubeconfig::read() {
        Ok(config) => config.current_context.is_some_and(|name| !name.is_empty()),
        Err(error) => matches!(error, kube::config::KubeconfigError::Parse(_)),
    }
}
