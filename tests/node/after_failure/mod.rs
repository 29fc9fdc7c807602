//! After a failed deploy, Plimsoll does not get in the way of the recovery.
//!
//! These are the longest tests, and the harness starts tests in the order of their names, so they sort first.

mod causes;
mod hooks;
mod logs;
mod reruns;
mod rollbacks;

use std::process::Command;

use serde_json::Value;
use testbed::failures::running;
use testbed::objects::{Edit, deployment};
use testbed::slowly::eventually;
use testbed::{Process, tool};

use crate::stage::{CLUSTER, Stage};

/// Deploys the release `app` to a separate namespace, with one version of Helm.
struct Pipeline {
    stage: Stage,
    tools: &'static str,
    /// The flag that rolls a failed upgrade back.
    atomic: &'static str,
}

impl Pipeline {
    fn with_helm_4(name: &str) -> Self {
        Self {
            stage: Stage::impatient(name.to_owned().leak()),
            tools: "kubernetes",
            atomic: "--rollback-on-failure",
        }
    }

    fn with_helm_3(name: &str) -> Self {
        Self {
            tools: "helm3",
            atomic: "--atomic",
            ..Self::with_helm_4(name)
        }
    }

    /// Whether this Helm fails on the `Stalled` condition. Helm 3 ignores it.
    fn heeds_signals(&self) -> bool {
        self.tools == "kubernetes"
    }

    fn helm(&self, arguments: &str) -> Command {
        let line = format!("{arguments} -n {}", self.stage.namespace);
        CLUSTER.node.plane.aim(tool(self.tools, "helm"), &line)
    }

    fn upgrade(&self, objects: &[Value], flags: &str) -> Command {
        let chart = self.stage.chart(objects);
        self.helm(&format!(
            "upgrade --install app {chart} --wait --timeout 7m {flags}"
        ))
    }

    fn rollback(&self) -> Command {
        self.helm("rollback app --wait --timeout 7m")
    }

    fn under_wait(&self, flags: &str, helm: &Command) -> Command {
        let mut wait = self
            .stage
            .plimsoll(&format!("wait --release app --settle 0s {flags}"));
        wait.arg("--").arg(helm.get_program()).args(helm.get_args());
        wait
    }
}

fn with_both_helms(name: &str, test: impl Fn(&Pipeline) + Sync) {
    std::thread::scope(|scope| {
        scope.spawn(|| test(&Pipeline::with_helm_3(&format!("{name}-3"))));
        test(&Pipeline::with_helm_4(&format!("{name}-4")));
    });
}

fn spawn(mut command: Command) -> Process {
    CLUSTER.node.plane.scratch.spawn(&mut command)
}

#[track_caller]
fn await_words(process: &Process, words: &str) {
    eventually(words, || process.log(), |log| log.contains(words));
}

#[track_caller]
fn ends(mut process: Process, code: i32, words: &[&str]) -> String {
    let look = || (process.exit(), process.log());
    let (exit, log) = eventually("it ends", look, |(exit, _)| exit.is_some());
    assert!(
        exit == Some(code) && words.iter().all(|word| log.contains(word)),
        "wanted exit {code} and {words:?}; got {exit:?}:\n{log}"
    );
    log
}

/// A Deployment that runs this script, and then serves.
fn app(script: &str) -> Value {
    running(
        deployment("app"),
        &format!("{script}; exec httpd -f -p 80 -h /flags"),
    )
    .pod(&format!(
        "volumes: [{{name: flags, hostPath: {{path: {}}}}}]",
        flags()
    ))
    .container("volumeMounts: [{name: flags, mountPath: /flags}]")
    .container("readinessProbe: {tcpSocket: {port: 80}, periodSeconds: 1}")
}

/// The folder that each `app` has as `/flags`.
fn flags() -> String {
    let folder = CLUSTER.node.plane.scratch.path("shared-flags");
    std::fs::create_dir_all(&folder).unwrap();
    folder
}

fn raise_flag(name: &str) {
    std::fs::write(format!("{}/{name}", flags()), "").unwrap();
}

const CRASH: &str = "echo 'Error: unknown flag: --colour'; exit 2";
