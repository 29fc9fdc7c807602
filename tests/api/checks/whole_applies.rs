//! Applies of several objects. The webhook sees them one at a time and in any order, and in a dry run
//! the earlier ones are not stored.

use serde_json::{Value, json};
use testbed::objects::{Edit, deployment, quota};
use testbed::{Run, eventually};

use crate::case::Expect::{Allow, Deny, Warn};
use crate::case::{Case, verify};

fn app(name: &str, replicas: usize) -> Value {
    deployment(name).requests("cpu: 1").replicas(replicas)
}

fn of_release(object: Value, release: &str) -> Value {
    object.with(&format!(
        "metadata: {{labels: {{kustomize.toolkit.fluxcd.io/name: {release}}}}}"
    ))
}

fn list(objects: &[Value]) -> Value {
    json!({"apiVersion": "v1", "kind": "List", "items": objects})
}

#[test]
fn one_apply_moves_quota_between_deployments_in_either_order() {
    let mut case = Case::with([quota("cpu: 5"), app("api", 1), app("worker", 4)]);
    case.await_used("cpu", "5");
    case.expect(
        &app("api", 3),
        Warn("quota-remaining", &["checks.quota-remaining: strict"]),
    );
    case.expect(&app("new", 1), Deny("quota-remaining", &["apply again"]));
    case.kubectl("scale deploy/api --replicas=3", &Value::Null)
        .shows(1, &["[quota-remaining]"]);

    for (order, counts) in [
        ([app("api", 3), app("worker", 2)], (3, 2)),
        ([app("api", 1), app("worker", 4)], (1, 4)),
    ] {
        case.kubectl("apply --server-side --force-conflicts -f -", &list(&order))
            .shows(0, &[]);
        let pods = |name: &str| {
            // There is no kubelet to finish a deletion.
            for pod in case.api.list(&case.path("", "pods")) {
                if pod["metadata"]["deletionTimestamp"].is_string() {
                    case.api.delete(&case.path(
                        "",
                        &format!("pods/{}", pod["metadata"]["name"].as_str().unwrap()),
                    ));
                }
            }
            case.deployment(name)["status"]["replicas"]
                .as_u64()
                .unwrap_or(0)
        };
        eventually(
            "both have their pods",
            || (pods("api"), pods("worker")),
            |now| *now == counts,
        );
    }
}

#[test]
fn a_release_that_raises_its_quota_and_its_replicas_passes_a_dry_run() {
    let case = Case::with([of_release(quota("cpu: 2"), "shop")]);
    let grown = of_release(app("api", 4), "shop");
    let release = |cpu: &str| {
        list(&[
            grown.clone(),
            of_release(quota(&format!("cpu: {cpu}")), "shop"),
        ])
    };
    case.kubectl(
        "apply --server-side --force-conflicts --dry-run=server -f -",
        &release("4"),
    )
    .shows(0, &[]);
    case.expect(
        &grown,
        Warn(
            "quota",
            &["its release may raise the quota", "checks.quota: strict"],
        ),
    );
    case.expect(
        &of_release(app("api", 4), "other"),
        Deny(
            "quota",
            &["If this apply also raises the quota, apply again"],
        ),
    );

    // `check` sees the whole release, and so uses the quota that the release sets.
    case.plimsoll("check -f -")
        .feed(release("4").to_string())
        .shows(0, &["0 warnings"]);
    case.plimsoll("check -f -")
        .feed(release("3").to_string())
        .shows(1, &["denied [quota]"]);
}

#[test]
fn a_dry_run_of_a_release_is_not_warned_about_an_account_that_the_release_may_create() {
    let case = Case::new();
    let named = case.place(deployment("api").pod("serviceAccountName: api"));
    let charted = named
        .clone()
        .with("metadata: {labels: {app.kubernetes.io/managed-by: Helm}}");
    verify(&case.api.dry_run(&charted), Allow);
    verify(
        &case.api.dry_run(&named),
        Warn("references", &["ServiceAccount \"api\""]),
    );
    verify(
        &case.api.apply(&charted),
        Warn("references", &["ServiceAccount \"api\""]),
    );
}
