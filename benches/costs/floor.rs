//! The floor: the cheapest possible webhook on this HTTP and TLS stack, which reads the uid and allows.

use std::sync::Arc;

use axum::body::Bytes;
use axum::routing::post;
use base64::Engine;
use hyper_util::rt::TokioIo;
use hyper_util::service::TowerToHyperService;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use testbed::Scratch;

use crate::load::Endpoint;

pub fn start(scratch: &Scratch) -> Endpoint {
    Endpoint::spawn(scratch, "/validate", |port, certificate, key| {
        let mut command = std::process::Command::new(std::env::current_exe().unwrap());
        command.args(["floor", &port.to_string(), certificate, key]);
        command
    })
}

async fn allow(body: Bytes) -> ([(&'static str, &'static str); 1], String) {
    #[derive(serde::Deserialize)]
    struct Review {
        request: Request,
    }
    #[derive(serde::Deserialize)]
    struct Request {
        uid: String,
    }
    let uid = serde_json::from_slice::<Review>(&body).unwrap().request.uid;
    let answer = format!(
        r#"{{"apiVersion":"admission.k8s.io/v1","kind":"AdmissionReview","response":{{"uid":"{uid}","allowed":true}}}}"#
    );
    ([("content-type", "application/json")], answer)
}

/// Like `allow`, with a minimal patch. Applying any patch costs the API server time, whoever sends it.
async fn patch(body: Bytes) -> ([(&'static str, &'static str); 1], String) {
    let (headers, answer) = allow(body).await;
    let patch = base64::engine::general_purpose::STANDARD
        .encode(r#"[{"op":"add","path":"/metadata/labels/a","value":"b"}]"#);
    (
        headers,
        answer.replace(
            "true}",
            &format!(r#"true,"patchType":"JSONPatch","patch":"{patch}"}}"#),
        ),
    )
}

#[tokio::main]
pub async fn serve(port: &str, certificate: &str, key: &str) {
    let builder = rustls::ServerConfig::builder_with_provider(plimsoll_certs::provider())
        .with_safe_default_protocol_versions()
        .unwrap();
    let (chain, key) = (
        vec![CertificateDer::from_pem_file(certificate).unwrap()],
        PrivateKeyDer::from_pem_file(key).unwrap(),
    );
    let acceptor = tokio_rustls::TlsAcceptor::from(Arc::new(
        builder
            .with_no_client_auth()
            .with_single_cert(chain, key)
            .unwrap(),
    ));
    let router = axum::Router::new()
        .route("/validate", post(allow))
        .route("/patch", post(patch));
    let listener = tokio::net::TcpListener::bind(format!("127.0.0.1:{port}"))
        .await
        .unwrap();
    loop {
        let (stream, acceptor, router) = (
            listener.accept().await.unwrap().0,
            acceptor.clone(),
            router.clone(),
        );
        stream.set_nodelay(true).unwrap();
        tokio::spawn(async move {
            let stream = TokioIo::new(acceptor.accept(stream).await.ok()?);
            hyper::server::conn::http1::Builder::new()
                .serve_connection(stream, TowerToHyperService::new(router))
                .await
                .ok()
        });
    }
}
