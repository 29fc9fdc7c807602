//! Running `plimsoll` and `kubectl` in a test's namespace, as an admin or as a tenant.

use std::process::Command;

use serde_json::{Value, json};
use testbed::objects::{Edit, object};
use testbed::{Outcome, Reply, Run, eventually};

use super::{BINARY, Case};

impl Case {
    pub fn plimsoll(&self, arguments: &str) -> Command {
        self.plane.aim(
            Command::new(BINARY),
            &format!("{arguments} -n {}", self.namespace),
        )
    }

    pub fn kubectl(&self, arguments: &str, input: &Value) -> Outcome {
        self.plane
            .kubectl(&format!("{arguments} -n {}", self.namespace))
            .feed(input.to_string())
    }

    /// Runs `plimsoll check`. Returns `check | verdict | message | fix` for each finding, and the notes.
    pub fn check(&self, flags: &str, input: Value) -> (Vec<String>, String) {
        let outcome = self
            .plimsoll(&format!("check -f - -o json {flags}"))
            .feed(input.to_string());
        assert!(!outcome.text().contains("hunter2") && !outcome.text().contains("aHVudGVyMg"));
        let report = outcome.json();
        let line = |it: &Value| {
            ["check", "verdict", "message", "fix"]
                .map(|key| it[key].as_str().unwrap())
                .join(" | ")
        };
        (
            report["findings"]
                .as_array()
                .unwrap()
                .iter()
                .map(line)
                .collect(),
            report["notes"].to_string(),
        )
    }

    /// Asserts that there is one finding with all of `words`, or no finding if `words` is empty.
    #[track_caller]
    pub fn finds(&self, input: Value, words: &[&str]) {
        let (findings, notes) = self.check("", input);
        let is_right = findings.len() == usize::from(!words.is_empty())
            && words.iter().all(|word| findings[0].contains(word));
        assert!(is_right, "{findings:?} {notes}");
    }

    /// The path of a kubeconfig that has only this ClusterRole, such as `view`, in the namespace.
    /// Its service account is named after the role.
    pub fn tenant_kubeconfig(&self, role: &str) -> String {
        let namespace = &self.namespace;
        let account = object("v1", "ServiceAccount", role);
        let mut binding = object("rbac.authorization.k8s.io/v1", "RoleBinding", role);
        binding["roleRef"] = json!({"kind": "ClusterRole", "name": role});
        binding["subjects"] =
            json!([{"kind": "ServiceAccount", "name": role, "namespace": namespace}]);
        for object in [account, binding] {
            self.api.create(&object.within(namespace)).ok();
        }
        let tenant = self.plane.api_of(namespace, role);
        let list = || tenant.get(&self.path("apps/v1", "deployments"));
        eventually("the binding works", list, Reply::is_ok);
        self.plane.kubeconfig_of(namespace, role)
    }

    /// The flag that makes a command use `tenant_kubeconfig`.
    pub fn tenant_flag(&self, role: &str) -> String {
        format!("--kubeconfig {}", self.tenant_kubeconfig(role))
    }
}

/// Asserts that a `plimsoll wait` times out, and prints all of `words`. `run` is given the `--timeout` flag.
///
/// On a busy machine a short timeout can pass before the command has read the cluster, so it is then
/// run again with a longer one.
#[track_caller]
pub fn assert_times_out(words: &[&str], run: impl Fn(&str) -> Outcome) {
    for seconds in [2, 6, 20] {
        let outcome = run(&format!("--timeout {seconds}s")).shows(3, &[]);
        if words.iter().all(|word| outcome.text().contains(word)) {
            return;
        }
    }
    run("--timeout 1m").shows(3, words);
}
