//! Certificates rotate, the replicas agree on one CA, and damage to the Secret or the `caBundle` is repaired.

use std::time::Instant;

use base64::Engine;
use serde_json::{Value, json};
use testbed::slowly::eventually;
use testbed::tls::{Connection, self_signed_expiring};
use testbed::{Run, times};

use crate::site::{SECRET, Site, strict};

const WEBHOOK_HOST: &str = "plimsoll-webhook.plimsoll.svc";

/// The CA in the Secret, or an empty string if there is none.
fn authority(site: &Site) -> String {
    let encoded = site.api.get(SECRET).body["data"]["ca.crt"]
        .as_str()
        .unwrap_or_default()
        .to_owned();
    String::from_utf8_lossy(
        &base64::engine::general_purpose::STANDARD
            .decode(encoded)
            .unwrap(),
    )
    .into_owned()
}

/// Waits until the Secret's CA is the only one trusted, and checks that every replica serves from it.
fn await_one_ca(site: &Site) {
    let (bundle, _) = eventually(
        "only the Secret's CA is trusted",
        || (site.api.ca_bundle(), authority(site)),
        |(bundle, ca)| bundle == ca && !ca.is_empty(),
    );
    for pod in site.pods("webhook") {
        Connection::open(
            &format!("{}:10250", pod["status"]["podIP"].as_str().unwrap()),
            WEBHOOK_HOST,
            &bundle,
        );
    }
}

/// A certificate is replaced when a third of its lifetime is left. The test hands the replicas one that has
/// almost reached that age. With a lifetime short enough to wait for, a busy machine would let it expire.
#[test]
fn rotations_fail_no_call() {
    let site = Site::with(&strict(json!({"certificates": {"lifetime": "10m"}})));
    site.await_drained();
    site.under_steady_applies("rotations", |site| {
        let mut seen = vec![authority(site)];
        for _ in 0..times(1, 10) {
            let (aged, key) = self_signed_expiring(&[WEBHOOK_HOST], 210);
            let next = json!({"next.crt": aged, "next-ca.crt": aged, "next.key": key});
            site.api.patch(SECRET, &json!({"stringData": next})).ok();
            seen.push(aged);
            seen.push(eventually(
                "the replicas have taken up the aged certificate and replaced it",
                || authority(site),
                |ca| !seen.contains(ca),
            ));
        }
        seen.pop();
        eventually(
            "the old CAs are dropped",
            || site.api.ca_bundle(),
            |bundle| !seen.iter().any(|ca| bundle.contains(ca)),
        );
    });
    site.assert_no_restarts();
    // The next test would otherwise inherit a certificate that is about to be replaced.
    site.uninstall();
}

#[test]
fn five_replicas_that_start_together_agree_on_one_ca() {
    let site = Site::without_plimsoll();
    assert_eq!(site.api.get(SECRET).code, 404);
    site.node.install(&json!({"webhook": {"replicas": 5}}));
    site.await_rollout();
    assert_eq!(
        (site.pods("webhook").len(), site.api.ca_bundle()),
        (5, authority(&site))
    );
    await_one_ca(&site);
    assert_eq!(
        site.kubectl("logs -l app.kubernetes.io/component=webhook --tail=-1")
            .succeed()
            .matches("serving a new certificate")
            .count(),
        5
    );
}

#[test]
fn a_deleted_corrupt_or_expired_secret_and_a_wiped_bundle_heal() {
    let site = Site::with(&strict(json!({})));
    site.await_drained();
    let (old, key) = self_signed_expiring(&[WEBHOOK_HOST], -3600);
    let expired = json!({"stringData": {"tls.crt": old, "ca.crt": old, "tls.key": key}});
    site.under_steady_applies("damage to the Secret", |site| {
        for (damage, patch) in [
            ("deleted", Value::Null),
            ("corrupt", json!({"stringData": {"tls.key": "garbage"}})),
            ("expired", expired),
        ] {
            let (before, started) = (authority(site), Instant::now());
            if patch.is_null() {
                site.api.delete(SECRET)
            } else {
                site.api.patch(SECRET, &patch)
            }
            .ok();
            eventually(
                "there is a new pair",
                || authority(site),
                |ca| !ca.is_empty() && ![&before, &old].contains(&ca),
            );
            println!(
                "a Secret that was {damage} healed in {:.1} s",
                started.elapsed().as_secs_f64()
            );
            await_one_ca(site);
        }
    });

    let started = Instant::now();
    for kind in ["validating", "mutating"] {
        let wipe = r#"[{"op":"remove","path":"/webhooks/0/clientConfig/caBundle"}]"#;
        site.kubectl(&format!(
            "patch {kind}webhookconfiguration plimsoll --type=json -p {wipe}"
        ))
        .succeed();
    }
    site.plimsoll("status --wait").succeed();
    println!(
        "a wiped caBundle healed in {:.1} s",
        started.elapsed().as_secs_f64()
    );
    await_one_ca(&site);
    site.assert_no_restarts();
}
