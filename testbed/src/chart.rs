//! The Helm chart, installed so that the webhook and the watcher run as local processes under its
//! service accounts.

use std::path::PathBuf;

use base64::Engine;
use serde_json::{Value, json};

use crate::{Api, ControlPlane, Run, Server, free_port, repository};

/// The namespace that Plimsoll is installed in.
pub const HOME: &str = "plimsoll";

pub struct Chart {
    binary: PathBuf,
    pub port: u16,
}

impl Chart {
    pub fn install(plane: &ControlPlane, binary: impl Into<PathBuf>, values: &Value) -> Self {
        let port = free_port();
        let mut helm = plane.helm(&format!("upgrade --install plimsoll -n {HOME} --create-namespace -f - --set webhook.url=https://127.0.0.1:{port}"));
        helm.arg(repository("charts/plimsoll"))
            .feed(values.to_string())
            .shows(0, &[]);
        Self {
            binary: binary.into(),
            port,
        }
    }

    /// Starts the webhook that the registration calls, and waits until it is ready.
    pub fn webhook(&self, plane: &ControlPlane) -> Server {
        self.replica(plane, self.port, "").ready()
    }

    /// Starts a webhook on this port, without waiting for it to be ready.
    pub fn replica(&self, plane: &ControlPlane, port: u16, flags: &str) -> Server {
        Server::start(
            plane,
            &self.binary,
            "webhook",
            &format!("--listen 127.0.0.1:{port} {flags}"),
        )
    }

    pub fn watcher(&self, plane: &ControlPlane) -> Server {
        self.start_watcher(plane).ready()
    }

    pub fn start_watcher(&self, plane: &ControlPlane) -> Server {
        self.watcher_with(plane, "")
    }

    pub fn watcher_with(&self, plane: &ControlPlane, flags: &str) -> Server {
        Server::start(plane, &self.binary, "watcher", flags)
    }
}

impl Api {
    /// Writes `policy.yaml`; `""` empties it.
    pub fn set_policy(&self, policy: &str) -> crate::Reply {
        self.patch(
            &format!("/api/v1/namespaces/{HOME}/configmaps/plimsoll-policy"),
            &json!({"data": {"policy.yaml": policy}}),
        )
    }

    /// The path, with its secret, under which the API server calls a route such as `/validate`.
    pub fn secret_path(&self, route: &str) -> String {
        let kind = if route == "/validate" {
            "validating"
        } else {
            "mutating"
        };
        let registration = self
            .get(&format!(
                "/apis/admissionregistration.k8s.io/v1/{kind}webhookconfigurations/plimsoll"
            ))
            .ok();
        let config = &registration["webhooks"][0]["clientConfig"];
        let target = config["url"]
            .as_str()
            .or(config["service"]["path"].as_str());
        format!("{route}/{}", target.unwrap().rsplit('/').next().unwrap())
    }

    pub fn ca_bundle(&self) -> String {
        let registration = self
            .get("/apis/admissionregistration.k8s.io/v1/validatingwebhookconfigurations/plimsoll")
            .ok();
        let encoded = registration["webhooks"][0]["clientConfig"]["caBundle"]
            .as_str()
            .unwrap_or_default();
        String::from_utf8(
            base64::engine::general_purpose::STANDARD
                .decode(encoded)
                .unwrap(),
        )
        .unwrap()
    }
}
