//! A `wait` outlives the credentials that an exec plugin first gave it.

use jiff::{SignedDuration, Timestamp};
use serde_json::{Value, json};
use testbed::objects::{Edit, deployment};
use testbed::{Run, eventually};

use crate::case::Case;

fn read(path: &str) -> Value {
    serde_json::from_slice(&std::fs::read(path).unwrap()).unwrap()
}

/// Sets the credentials that an exec plugin of this name prints, and returns the flag to use that plugin.
fn plugin(case: &Case, name: &str, status: Value) -> String {
    let (scratch, version) = (&case.plane.scratch, "client.authentication.k8s.io/v1");
    let path = |file: &str| format!("{}/{name}.{file}", case.namespace);
    let credential = json!({"apiVersion": version, "kind": "ExecCredential", "status": status});
    let output = scratch.path(&path("json"));
    std::fs::rename(scratch.write(&path("new"), credential.to_string()), &output).unwrap();
    let mut config = read(&case.plane.kubeconfig);
    config["users"][0]["user"] = json!({"exec": {"apiVersion": version, "command": "cat", "args": [output], "interactiveMode": "Never"}});
    format!(
        "--kubeconfig {}",
        scratch.write(&path("config"), config.to_string())
    )
}

/// Asserts that a `wait` that began with the `first` credentials succeeds after they have become invalid.
/// `renew` returns the next credentials, and revokes the first unless they expire by themselves.
fn outlives(case: &mut Case, first: impl Fn(&Case) -> Value, renew: impl Fn(&Case) -> Value) {
    case.put(deployment("api").replicas(0));
    let first = first(case);
    let (stale, renewed) = (
        plugin(case, "stale", first.clone()),
        plugin(case, "renewed", first),
    );
    let gate = case.plane.scratch.path(&format!("{}/gate", case.namespace));
    let mut command = case.plimsoll(&format!("wait deploy/api --settle 0s {renewed}"));
    command.args([
        "--",
        "sh",
        "-c",
        &format!("echo begun; until [ -e {gate} ]; do sleep 0.1; done"),
    ]);
    let mut wait = case.plane.scratch.spawn(&mut command);
    eventually(
        "the wait has begun",
        || wait.log(),
        |log| log.contains("begun"),
    );

    plugin(case, "renewed", renew(case));
    let with_the_first = || {
        case.plane
            .kubectl(&format!("get pods -n {} {stale}", case.namespace))
            .run()
    };
    eventually("the first credentials are refused", with_the_first, |it| {
        it.stderr.contains("logged in")
    });
    std::fs::write(gate, "").unwrap();
    let exit = eventually("the wait ends", || wait.exit(), Option::is_some);
    assert!(
        exit == Some(0) && wait.log().contains("deployment/api: ready"),
        "{}",
        wait.log()
    );
}

#[test]
fn a_certificate_is_renewed() {
    let issue = |case: &Case, seconds: i64| {
        let until = Timestamp::now() + SignedDuration::from_secs(seconds);
        let (certificate, key) = case.plane.clients.issue(until);
        json!({"clientCertificateData": certificate, "clientKeyData": key, "expirationTimestamp": format!("{until:.0}")})
    };
    outlives(
        &mut Case::new(),
        |case| issue(case, 20),
        |case| issue(case, 3600),
    );
}

#[test]
fn a_token_that_gave_no_expiry_is_renewed_when_it_is_refused() {
    let issue =
        |case: &Case, role: &str| read(&case.tenant_kubeconfig(role))["users"][0]["user"].take();
    outlives(
        &mut Case::new(),
        |case| issue(case, "view"),
        |case| {
            let token = issue(case, "edit");
            case.api.delete(&case.path("", "serviceaccounts/view")).ok();
            token
        },
    );
}
