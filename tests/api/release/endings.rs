//! The watcher's signal on a claim, the hooks that it fails, and the runs that a CronJob misses.

use serde_json::{Value, json};
use testbed::objects::{Edit, claim, condition, deployment, object, volume, workload};
use testbed::{Run, eventually, holds_for};

use crate::case::placement::mounting;
use crate::case::{Case, LONG_SIGNALS};

fn of_release(object: Value, release: &str) -> Value {
    object.with(&format!(
        "metadata: {{annotations: {{meta.helm.sh/release-name: {release}}}}}"
    ))
}

impl Case {
    fn claim(&self, name: &str) -> Value {
        self.api
            .get(&self.path("", &format!("persistentvolumeclaims/{name}")))
            .ok()
    }

    #[track_caller]
    fn await_claim_signal(&self, name: &str, is_set: bool) -> Value {
        eventually(
            "the claim's signal is as wanted",
            || condition(&self.claim(name), "Stalled"),
            |it| it.is_object() == is_set,
        )
    }

    /// A release whose Deployment has been ended for its claim `data`, which has the signal too.
    fn with_stalled_claim() -> Self {
        let mut case = Self::new();
        case.policy(LONG_SIGNALS);
        case.start_watcher();
        case.put(of_release(claim("data", &case.namespace), "shop"));
        let app = mounting(deployment("app"), "data")
            .with("metadata: {annotations: {plimsoll.dev/patience: 1s}}");
        case.put(of_release(app, "shop"));
        case.await_claim_signal("data", true);
        case
    }

    fn job_failure(&self, name: &str) -> Value {
        condition(
            &self
                .api
                .get(&self.path("batch/v1", &format!("jobs/{name}")))
                .body,
            "Failed",
        )
    }
}

#[test]
fn a_claim_has_the_signal_only_while_a_workload_of_its_release_that_mounts_it_does() {
    let mut case = Case::with_stalled_claim();
    let own = condition(&case.deployment("app"), "Stalled");
    assert_eq!(
        case.await_claim_signal("data", true)["reason"],
        own["reason"]
    );

    case.put(of_release(claim("unmounted", "absent"), "shop"));
    case.put(of_release(claim("foreign", "absent"), "other"));
    let app = mounting(deployment("app"), "foreign")
        .with("metadata: {annotations: {plimsoll.dev/patience: 1s}}");
    case.put(of_release(app, "shop"));
    case.history().await_version("app", |it| {
        condition(it, "Stalled")["message"]
            .to_string()
            .contains("foreign")
    });
    case.await_claim_signal("data", false);
    holds_for(2, || {
        for name in ["unmounted", "foreign"] {
            assert_eq!(condition(&case.claim(name), "Stalled"), Value::Null);
        }
    });
}

#[test]
fn the_write_that_binds_a_claim_drops_its_signal() {
    let mut case = Case::with_stalled_claim();
    // With the watcher frozen, only the webhook can remove the signal.
    case.watcher().process.signal("STOP");
    case.put(volume(&case.namespace, &case.namespace));
    let bound = eventually(
        "it is bound",
        || case.claim("data"),
        |it| it["status"]["phase"] == "Bound",
    );
    assert_eq!(condition(&bound, "Stalled"), Value::Null);
}

#[test]
fn a_watcher_that_stops_removes_a_claims_signal_and_so_does_cleanup() {
    let mut case = Case::with_stalled_claim();
    let signal = condition(&case.claim("data"), "Stalled");
    case.stop_watcher();
    assert_eq!(condition(&case.claim("data"), "Stalled"), Value::Null);

    let status = case.path("", "persistentvolumeclaims/data/status");
    case.api
        .patch(&status, &json!({"status": {"conditions": [signal]}}))
        .ok();
    case.await_claim_signal("data", true);
    case.plimsoll("cleanup --only stalls").succeed();
    assert_eq!(condition(&case.claim("data"), "Stalled"), Value::Null);
}

#[test]
fn only_the_hook_of_an_upgrade_is_failed_for_a_missing_account() {
    let mut case = Case::new();
    case.policy("diagnose: {patience: {update: 2s}, failHooks: false}");
    case.start_watcher();
    let hooks = [
        ("upgrade", "helm.sh/hook: pre-upgrade"),
        ("install", "helm.sh/hook: 'pre-install,pre-upgrade'"),
        ("rollback", "helm.sh/hook: 'pre-upgrade,pre-rollback'"),
        ("plain", ""),
    ];
    for (name, annotation) in hooks {
        case.put(
            workload("Job", name)
                .pod("serviceAccountName: migrator")
                .with(&format!("metadata: {{annotations: {{{annotation}}}}}")),
        );
    }
    for (name, _) in hooks {
        case.await_diagnosis(name, "Blocked", "CreateRejected");
    }
    holds_for(4, || assert_eq!(case.job_failure("upgrade"), Value::Null));

    case.api
        .set_policy("diagnose: {patience: {update: 2s}}")
        .ok();
    let failure = eventually(
        "the hook is failed",
        || case.job_failure("upgrade"),
        Value::is_object,
    );
    assert!(
        failure["message"].to_string().contains("migrator"),
        "{failure}"
    );
    holds_for(3, || {
        for (name, _) in &hooks[1..] {
            assert_eq!(case.job_failure(name), Value::Null, "{name}");
        }
    });
}

#[test]
fn a_stuck_run_says_how_many_runs_it_has_cost_and_deleting_it_lets_the_corrected_one_start() {
    let mut case = Case::with([object("v1", "ServiceAccount", "present")]);
    case.start_watcher();
    let cron_job = |name: &str, account: &str| {
        workload("CronJob", name)
            .pod(&format!("serviceAccountName: {account}"))
            .with("spec: {schedule: '@every 2s', concurrencyPolicy: Forbid}")
    };
    case.put(cron_job("stuck", "absent"));
    case.put(cron_job("busy", "present"));
    case.await_diagnosis("stuck", "Blocked", "CreateRejected");
    case.put(cron_job("stuck", "present"));
    let status = || case.await_diagnosis("stuck", "Blocked", "CreateRejected")["status"].take();
    let status = eventually("runs are counted", status, |it| {
        it["message"].to_string().contains("its CronJob has missed")
    });
    assert_eq!(case.diagnoses().len(), 1);

    let command = status["fix"]
        .as_str()
        .unwrap()
        .split_once("run kubectl ")
        .unwrap()
        .1;
    let command = command.split(',').next().unwrap();
    case.plimsoll("why cronjob/stuck")
        .run()
        .shows(1, &["its CronJob has missed", command]);
    case.plane.kubectl(command).succeed();
    let pods = || {
        case.api
            .list(&case.path("", "pods?labelSelector=app=stuck"))
    };
    eventually("the next run has a pod", pods, |pods| !pods.is_empty());
}
