//! Readiness with a certificate that the user supplies. The install tier tests rotation and repair of
//! the certificates that Plimsoll makes.

use rustls::pki_types::CertificateDer;
use rustls::pki_types::pem::PemObject;
use serde_json::json;
use testbed::objects::{Edit, object};
use testbed::tls::{Connection, self_signed};
use testbed::{Chart, ControlPlane, Run, eventually};

use crate::case::BINARY;

#[test]
fn a_replica_is_ready_only_when_it_can_be_called_and_serves_the_users_secret() {
    let plane = ControlPlane::start_at("127.0.0.1");
    let chart = Chart::install(
        &plane,
        BINARY,
        &json!({"certificates": {"existingSecret": "mine"}}),
    );
    let mut webhook = chart.replica(&plane, chart.port, "--tls-secret mine --drain 1s");
    let unready = |words: &str| {
        eventually(
            words,
            || webhook.readiness(),
            |ready| ready.as_ref().is_err_and(|why| why.contains(words)),
        )
    };
    let store = |name: &str| {
        let (certificate, key) = self_signed(&[name]);
        let mut secret = object("v1", "Secret", "mine").within("plimsoll");
        secret["stringData"] = json!({"tls.crt": certificate, "tls.key": key});
        plane.api.apply(&secret).ok();
        certificate
    };
    let status = || plane.aim(std::process::Command::new(BINARY), "status");
    unready("the Secret \"mine\" does not exist").unwrap_err();
    status().run().shows(
        1,
        &["BROKEN   certificate", "has no caBundle", "was let through"],
    );
    store("elsewhere.example");
    unready("not valid for name").unwrap_err();

    let first = store("127.0.0.1");
    eventually("it is ready", || webhook.readiness(), Result::is_ok).unwrap();
    status().arg("--wait").run().shows(0, &["was denied"]);
    let second = store("127.0.0.1");
    let address = format!("127.0.0.1:{}", chart.port);
    let served = || {
        Connection::open(&address, "127.0.0.1", &plane.api.ca_bundle())
            .stream
            .conn
            .peer_certificates()
            .unwrap()[0]
            .to_vec()
    };
    eventually(
        "both are trusted",
        || plane.api.ca_bundle(),
        |bundle| bundle.contains(&first) && bundle.contains(&second),
    );
    eventually(
        "the new one is served",
        || {
            webhook
                .process
                .log()
                .matches("serving a new certificate")
                .count()
        },
        |count| *count == 2,
    );
    assert_eq!(
        served(),
        CertificateDer::from_pem_slice(second.as_bytes())
            .unwrap()
            .to_vec()
    );
    assert_eq!(
        plane
            .api
            .get("/api/v1/namespaces/plimsoll/secrets/plimsoll-tls")
            .code,
        404
    );

    webhook.process.signal("TERM");
    eventually(
        "it ends cleanly",
        || webhook.process.exit(),
        |exit| *exit == Some(0),
    );
    status()
        .run()
        .shows(1, &["BROKEN   dry run", "the API server's call fails"]);
    status()
        .args(["--wait", "--timeout", "1s"])
        .run()
        .shows(3, &[]);
}
