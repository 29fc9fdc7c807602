//! A third party's mutating webhook, such as a policy engine or a mesh, which changes new pods.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::sync::Arc;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use rustls::{ServerConfig, ServerConnection, StreamOwned};
use serde_json::{Value, json};

use crate::objects::{Edit, object, workload};
use crate::{Api, eventually, path_of, tls};

/// Edits a pod's spec.
type Change = fn(&mut Value);

/// A webhook that changes new pods in namespaces with the label `mutator: NAME`, until it is dropped.
pub struct Mutator {
    api: Api,
    path: String,
}

impl Mutator {
    pub fn start(api: &Api, name: &str, change: Change) -> Self {
        let (certificate, key) = tls::self_signed(&["127.0.0.1"]);
        let config = ServerConfig::builder_with_provider(plimsoll_certs::provider())
            .with_safe_default_protocol_versions()
            .unwrap()
            .with_no_client_auth()
            .with_single_cert(
                vec![CertificateDer::from_pem_slice(certificate.as_bytes()).unwrap()],
                PrivateKeyDer::from_pem_slice(key.as_bytes()).unwrap(),
            );
        let (config, listener) = (
            Arc::new(config.unwrap()),
            TcpListener::bind("127.0.0.1:0").unwrap(),
        );
        let url = format!("https://{}", listener.local_addr().unwrap());
        std::thread::spawn(move || {
            for socket in listener.incoming().flatten() {
                let stream =
                    StreamOwned::new(ServerConnection::new(config.clone()).unwrap(), socket);
                std::thread::spawn(move || serve(BufReader::new(stream), change));
            }
        });

        let mut registration = object(
            "admissionregistration.k8s.io/v1",
            "MutatingWebhookConfiguration",
            name,
        );
        registration["webhooks"] = json!([{
            "name": "pods.mutator.example",
            "admissionReviewVersions": ["v1"],
            "sideEffects": "None",
            "clientConfig": {"url": url, "caBundle": STANDARD.encode(certificate)},
            "namespaceSelector": {"matchLabels": {"mutator": name}},
            "rules": [{"apiGroups": [""], "apiVersions": ["v1"], "operations": ["CREATE"], "resources": ["pods"]}],
        }]);
        api.apply(&registration).ok();
        let mutator = Self {
            api: api.unjudged(),
            path: path_of(&registration),
        };
        mutator.await_calls(name);
        mutator
    }

    fn await_calls(&self, name: &str) {
        self.api.namespace(name);
        let label = format!("metadata: {{labels: {{mutator: {name}}}}}");
        self.api
            .apply(&object("v1", "Namespace", name).with(&label))
            .ok();
        let pod = workload("Pod", "probe").within(name);
        let is_changed = |pod: &Value| pod["metadata"]["generateName"] == "changed";
        eventually(
            "the mutator is called",
            || self.api.dry_run(&pod).body,
            is_changed,
        );
    }
}

impl Drop for Mutator {
    fn drop(&mut self) {
        self.api.delete(&self.path);
    }
}

fn serve(
    mut stream: BufReader<StreamOwned<ServerConnection, TcpStream>>,
    change: Change,
) -> Option<()> {
    loop {
        let head = stream
            .by_ref()
            .lines()
            .map_while(Result::ok)
            .take_while(|line| !line.is_empty());
        let lengths = head.filter_map(|line| {
            line.to_lowercase()
                .strip_prefix("content-length: ")?
                .parse()
                .ok()
        });
        let mut body = vec![0; lengths.last()?];
        stream.read_exact(&mut body).ok()?;
        let mut request = serde_json::from_slice::<Value>(&body).ok()?["request"].take();
        let mut spec = request["object"]["spec"].take();
        change(&mut spec);
        let mut patch = vec![json!({"op": "add", "path": "/spec", "value": spec})];
        if request["name"] == "probe" {
            patch.push(json!({"op": "add", "path": "/metadata/generateName", "value": "changed"}));
        }
        let patch = STANDARD.encode(Value::from(patch).to_string());
        let response = json!({"uid": request["uid"], "allowed": true, "patchType": "JSONPatch", "patch": patch});
        let review = json!({"apiVersion": "admission.k8s.io/v1", "kind": "AdmissionReview", "response": response}).to_string();
        let answer = format!(
            "HTTP/1.1 200 OK\r\nContent-Type: application/json\r\nContent-Length: {}\r\n\r\n{review}",
            review.len()
        );
        stream
            .get_mut()
            .write_all(answer.as_bytes())
            .and_then(|()| stream.get_mut().flush())
            .ok()?;
    }
}
