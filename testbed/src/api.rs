//! A plain client for the API server.

use std::io::{BufRead, BufReader};
use std::time::Duration;

use serde_json::{Value, json};
use ureq::tls::{Certificate, RootCerts, TlsConfig};

#[derive(Clone)]
pub struct Api {
    agent: ureq::Agent,
    pub url: String,
    token: String,
    user: Option<String>,
}

#[derive(Debug)]
pub struct Reply {
    /// 0 if there was no answer.
    pub code: u16,
    pub body: Value,
    /// Plimsoll's warnings, which start with a check's name. The API server's other warnings are left out.
    pub warnings: Vec<String>,
}

impl Reply {
    pub fn is_ok(&self) -> bool {
        (200..300).contains(&self.code)
    }

    #[track_caller]
    pub fn ok(self) -> Value {
        assert!(self.is_ok(), "{self:?}");
        self.body
    }

    pub fn message(&self) -> &str {
        self.body["message"].as_str().unwrap_or_default()
    }
}

/// The API path of an object.
pub fn path_of(object: &Value) -> String {
    let (version, kind) = (
        object["apiVersion"].as_str().unwrap(),
        object["kind"].as_str().unwrap().to_lowercase(),
    );
    let root = if version.contains('/') { "apis" } else { "api" };
    let namespace = object["metadata"]["namespace"]
        .as_str()
        .map(|name| format!("/namespaces/{name}"))
        .unwrap_or_default();
    let ending = if kind.ends_with('s') { "es" } else { "s" };
    format!(
        "/{root}/{version}{namespace}/{kind}{ending}/{}",
        object["metadata"]["name"].as_str().unwrap()
    )
}

impl Api {
    pub(crate) fn new(url: &str, certificate: &str, token: &str) -> Self {
        let roots =
            RootCerts::new_with_certs(&[Certificate::from_pem(certificate.as_bytes()).unwrap()]);
        let tls = TlsConfig::builder()
            .root_certs(roots)
            .unversioned_rustls_crypto_provider(plimsoll_certs::provider())
            .build();
        let config = ureq::Agent::config_builder()
            .tls_config(tls)
            .proxy(None)
            .http_status_as_error(false)
            .max_idle_connections_per_host(32)
            .max_idle_connections(32);
        Self {
            agent: config
                .timeout_global(Some(Duration::from_secs(120)))
                .build()
                .into(),
            url: url.into(),
            token: token.into(),
            user: None,
        }
    }

    /// A client with admin rights that impersonates this user.
    pub fn as_user(&self, user: &str) -> Self {
        Self {
            user: Some(user.into()),
            ..self.clone()
        }
    }

    /// A client that impersonates a built-in controller, whose requests are not sent to the webhook.
    pub fn unjudged(&self) -> Self {
        self.as_user("system:kube-controller-manager")
    }

    pub fn send(&self, method: &str, path: &str, content_type: &str, body: &Value) -> Reply {
        let mut request = ureq::http::Request::builder()
            .method(method)
            .uri(format!("{}{path}", self.url));
        request = request
            .header("Authorization", format!("Bearer {}", self.token))
            .header("Content-Type", content_type);
        if let Some(user) = &self.user {
            request = request
                .header("Impersonate-User", user)
                .header("Impersonate-Group", "system:masters");
        }
        let sent = self.agent.run(
            request
                .body(if body.is_null() {
                    String::new()
                } else {
                    body.to_string()
                })
                .unwrap(),
        );
        let mut response = match sent {
            Ok(response) => response,
            Err(error) => {
                return Reply {
                    code: 0,
                    body: json!({"message": error.to_string()}),
                    warnings: Vec::new(),
                };
            }
        };
        let unquote = |header: &ureq::http::HeaderValue| {
            serde_json::from_slice(&header.as_bytes()["299 - ".len()..]).unwrap()
        };
        let warnings = response
            .headers()
            .get_all("warning")
            .iter()
            .map(unquote)
            .filter(|text: &String| text.starts_with('['))
            .collect();
        let text = response
            .body_mut()
            .with_config()
            .limit(1 << 30)
            .read_to_string()
            .unwrap_or_default();
        Reply {
            code: response.status().as_u16(),
            body: serde_json::from_str(&text).unwrap_or(Value::String(text)),
            warnings,
        }
    }

    pub fn get(&self, path: &str) -> Reply {
        self.send("GET", path, "application/json", &Value::Null)
    }

    #[track_caller]
    pub fn list(&self, path: &str) -> Vec<Value> {
        serde_json::from_value(self.get(path).ok()["items"].take()).unwrap()
    }

    /// Calls `each` with every watch event of a collection, beginning with the objects that exist,
    /// until the API server is gone.
    pub fn watch(&self, path: &str, mut each: impl FnMut(Value)) {
        let list = self.get(path).ok();
        let kind = list["kind"].as_str().unwrap().trim_end_matches("List");
        for mut object in list["items"].as_array().unwrap().iter().cloned() {
            (object["apiVersion"], object["kind"]) = (list["apiVersion"].clone(), kind.into());
            each(json!({"type": "ADDED", "object": object}));
        }
        self.watch_after(path, &list, |event| {
            each(event);
            true
        });
    }

    /// Calls `each` with every event that follows `list`, until it returns false or the API server is gone.
    pub fn watch_after(&self, path: &str, list: &Value, mut each: impl FnMut(Value) -> bool) {
        let mut version = String::from(list["metadata"]["resourceVersion"].as_str().unwrap());
        loop {
            let query = "watch=true&allowWatchBookmarks=true&timeoutSeconds=100";
            let url = format!("{}{path}?{query}&resourceVersion={version}", self.url);
            let token = format!("Bearer {}", self.token);
            let Ok(response) = self.agent.get(url).header("Authorization", token).call() else {
                return;
            };
            let lines = BufReader::new(response.into_body().into_reader()).lines();
            for line in lines.map_while(Result::ok) {
                let event: Value = serde_json::from_str(&line).unwrap();
                let reached = event["object"]["metadata"]["resourceVersion"].as_str();
                version = reached.unwrap_or_else(|| panic!("{event}")).into();
                if event["type"] != "BOOKMARK" && !each(event) {
                    return;
                }
            }
        }
    }

    pub fn post(&self, path: &str, body: &Value) -> Reply {
        self.send("POST", path, "application/json", body)
    }

    pub fn create(&self, object: &Value) -> Reply {
        self.post(path_of(object).rsplit_once('/').unwrap().0, object)
    }

    pub fn patch(&self, path: &str, patch: &Value) -> Reply {
        self.send("PATCH", path, "application/merge-patch+json", patch)
    }

    pub fn apply(&self, object: &Value) -> Reply {
        self.send(
            "PATCH",
            &(path_of(object) + "?fieldManager=test&force=true"),
            "application/apply-patch+yaml",
            object,
        )
    }

    pub fn dry_run(&self, object: &Value) -> Reply {
        self.send(
            "PATCH",
            &(path_of(object) + "?fieldManager=test&force=true&dryRun=All"),
            "application/apply-patch+yaml",
            object,
        )
    }

    /// Deletes an object or a collection at once, without waiting for a kubelet.
    pub fn delete(&self, path: &str) -> Reply {
        self.send(
            "DELETE",
            path,
            "application/json",
            &json!({"gracePeriodSeconds": 0, "propagationPolicy": "Background"}),
        )
    }

    /// Makes a namespace that pods can be created in.
    pub fn namespace(&self, name: &str) {
        self.apply(&json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": name}}))
            .ok();
        self.create(&json!({"apiVersion": "v1", "kind": "ServiceAccount", "metadata": {"name": "default", "namespace": name}}));
    }

    /// Installs a CustomResourceDefinition that accepts anything and can be scaled.
    pub fn define(&self, api_version: &str, kind: &str, namespaced: bool) -> Value {
        let ((group, version), plural) = (
            api_version.split_once('/').unwrap(),
            kind.to_lowercase() + "s",
        );
        let scale =
            json!({"specReplicasPath": ".spec.replicas", "statusReplicasPath": ".status.replicas"});
        let schema = json!({"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": true}});
        let definition = json!({
            "apiVersion": "apiextensions.k8s.io/v1",
            "kind": "CustomResourceDefinition",
            "metadata": {"name": format!("{plural}.{group}")},
            "spec": {
                "group": group,
                "scope": if namespaced { "Namespaced" } else { "Cluster" },
                "names": {"kind": kind, "plural": plural},
                "versions": [{"name": version, "served": true, "storage": true, "schema": schema, "subresources": {"scale": scale}}],
            },
        });
        self.apply(&definition).ok();
        let is_listed = |reply: &Reply| {
            reply.body["resources"]
                .as_array()
                .is_some_and(|all| all.iter().any(|resource| resource["kind"] == kind))
        };
        crate::eventually(
            "the new kind is served",
            || self.get(&format!("/apis/{api_version}")),
            is_listed,
        );
        crate::eventually(
            "the new kind can be listed",
            || self.get(&format!("/apis/{api_version}/{plural}")),
            Reply::is_ok,
        );
        definition
    }
}
