//! Finding the cluster as kubectl does, or from inside a pod.

use std::path::PathBuf;
use std::time::Duration;

use anyhow::Context;
use http::header::{HeaderValue, USER_AGENT};
use kube::Client;
use kube::client::ClientBuilder;
use kube::config::{Config, KubeConfigOptions, Kubeconfig};
use tower::timeout::TimeoutLayer;

/// For an answer to begin.
const DEADLINE: Duration = Duration::from_secs(15);

#[derive(clap::Args)]
#[command(next_help_heading = "Cluster")]
pub struct Connection {
    /// The namespace [default: the context's]
    #[arg(short, long, global = true)]
    pub namespace: Option<String>,
    /// The kubeconfig context to use
    #[arg(long, global = true)]
    context: Option<String>,
    /// The kubeconfig file to use [default: $KUBECONFIG, or ~/.kube/config]
    #[arg(long, global = true, value_name = "FILE")]
    kubeconfig: Option<PathBuf>,
}

impl Connection {
    /// `None` if no cluster is asked for and none is set up.
    pub async fn find(&self) -> anyhow::Result<Option<Client>> {
        let options = KubeConfigOptions {
            context: self.context.clone(),
            ..KubeConfigOptions::default()
        };
        let mut config = match (&self.kubeconfig, &self.context) {
            (Some(file), _) => {
                Config::from_custom_kubeconfig(Kubeconfig::read_from(file)?, &options).await?
            }
            (None, Some(_)) => Config::from_kubeconfig(&options).await?,
            (None, None) => match Config::infer().await {
                Ok(config) => config,
                Err(error) if is_set_up() => {
                    return Err(error).context("cannot use the kubeconfig");
                }
                Err(_) => return Ok(None),
            },
        };
        config.default_retry = false;
        config.connect_timeout = Some(Duration::from_secs(5));
        // For an answer that has begun to go on. It is longer than any watch.
        config.read_timeout = Some(Duration::from_secs(90));
        config.headers.push((
            USER_AGENT,
            HeaderValue::from_static(concat!("plimsoll/", env!("CARGO_PKG_VERSION"))),
        ));
        let builder = ClientBuilder::try_from(config)?;
        Ok(Some(
            builder.with_layer(&TimeoutLayer::new(DEADLINE)).build(),
        ))
    }

    pub async fn open(&self) -> anyhow::Result<Client> {
        self.find()
            .await?
            .context("no cluster is configured; set KUBECONFIG, or pass --kubeconfig")
    }

    /// Like `open`, and makes sure that the cluster answers.
    pub async fn reach(&self) -> anyhow::Result<Client> {
        let client = self.open().await?;
        client.list_core_api_versions().await?;
        Ok(client)
    }

    pub fn namespace(&self, client: &Client) -> String {
        self.namespace
            .clone()
            .unwrap_or_else(|| client.default_namespace().to_owned())
    }
}

/// Whether there is a kubeconfig that names a context, or one too broken to tell.
fn is_set_up() -> bool {
    match Kubeconfig::read() {
        Ok(config) => config.current_context.is_some_and(|name| !name.is_empty()),
        Err(error) => matches!(error, kube::config::KubeconfigError::Parse(_)),
    }
}
