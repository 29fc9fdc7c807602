//! One scenario's namespace, and the steps that all scenarios have in common.

use std::any::Any;
use std::fs;
use std::process::Command;
use std::sync::{LazyLock, Mutex, RwLock};
use std::time::Duration;

use serde_json::Value;
use testbed::failures::running;
use testbed::objects::{Edit, workload};
use testbed::timeline::Recorder;
use testbed::{Api, RealNode, Run};

pub static NODE: LazyLock<RealNode> = LazyLock::new(RealNode::start);
static RECORDER: LazyLock<Recorder> = LazyLock::new(|| Recorder::start(&NODE.plane.api));
/// A scenario that changes the nodes has the cluster alone.
static TURN: RwLock<()> = RwLock::new(());
static STARTING: Mutex<()> = Mutex::new(());

pub const SERVES: &str = "mkdir -p /www; echo ok >/www/index.html; exec httpd -f -p 8080 -h /www";

/// A workload whose container runs `script`, with a readiness probe that `SERVES` passes.
pub fn server(kind: &str, name: &str, script: &str) -> Value {
    running(workload(kind, name), script)
        .container("readinessProbe: {httpGet: {path: /, port: 8080}, periodSeconds: 5}")
        .container("env: [{name: REV, value: '1'}]")
}

pub fn app(script: &str) -> Value {
    server("Deployment", "app", script)
}

/// A script that serves while it holds a lock in `/w`. While another pod holds the lock, it runs `otherwise`.
pub fn holding_lock(otherwise: &str) -> String {
    let is_held = "[ $(($(date +%s) - $(date -r /w/lock +%s 2>/dev/null || echo 0))) -lt 20 ]";
    format!(
        "while {is_held}; do {otherwise}; done; (while touch /w/lock; do sleep 2; done) & {SERVES}"
    )
}

/// The same workload with another template.
pub fn revised(workload: Value) -> Value {
    workload.container("env: [{name: REV, value: '2'}]")
}

/// One scenario. It is entered with the path of its timeline, such as `stuck/missing-tag`.
pub struct Scene {
    path: &'static str,
    /// The last part of the path, which also names the scenario's namespace.
    pub name: &'static str,
    pub api: &'static Api,
    _turn: Box<dyn Any>,
}

impl Scene {
    pub fn shared(path: &'static str) -> Self {
        Self::enter(path, Box::new(TURN.read()))
    }

    pub fn alone(path: &'static str) -> Self {
        Self::enter(path, Box::new(TURN.write()))
    }

    fn enter(path: &'static str, turn: Box<dyn Any>) -> Self {
        LazyLock::force(&RECORDER);
        // Scenarios that all start at once would keep the kubelet from reporting on time.
        let one_at_a_time = STARTING.lock();
        std::thread::sleep(Duration::from_secs(3));
        drop(one_at_a_time);
        let (_, name) = path.split_once('/').unwrap();
        NODE.plane.api.namespace(name);
        Self {
            path,
            name,
            api: &NODE.plane.api,
            _turn: turn,
        }
    }

    pub fn apply(&self, object: Value) -> Value {
        self.api.apply(&object.within(self.name)).ok()
    }

    pub fn kubectl(&self, arguments: &str) -> Command {
        NODE.plane.kubectl(&format!("-n {} {arguments}", self.name))
    }

    pub fn mark(&self, name: &str) {
        RECORDER.mark(self.name, name);
    }

    /// Waits until a workload such as `deploy/app` has rolled out, even past its progress deadline.
    pub fn await_rollout(&self, workload: &str) {
        testbed::within(900, "it has rolled out", || {
            let command = format!("rollout status {workload} --timeout 1m");
            let outcome = self.kubectl(&command).run();
            if outcome.code != 0 {
                self.run_for(5);
            }
            (outcome.code == 0).then_some(()).ok_or(outcome.text())
        });
    }

    /// Installs revisions that work.
    pub fn install(&self, workloads: &[Value]) {
        let applied: Vec<Value> = workloads.iter().map(|it| self.apply(it.clone())).collect();
        for workload in applied {
            let name = format!("{}/{}", workload["kind"], workload["metadata"]["name"]);
            self.await_rollout(&name.replace('"', ""));
        }
        self.run_for(2);
    }

    /// Begins the deploy that the scenario is about.
    pub fn deploy(&self, workloads: &[Value]) {
        self.mark("deploy");
        for workload in workloads {
            self.apply(workload.clone());
        }
    }

    /// A scenario records what happens as time passes, so this is a plain sleep.
    pub fn run_for(&self, seconds: u64) {
        std::thread::sleep(Duration::from_secs(seconds));
    }

    /// Gives a workload the folder `/w`, which the scenario and all its pods share.
    pub fn with_folder(&self, workload: Value) -> Value {
        fs::create_dir_all(self.file("")).unwrap();
        workload
            .pod(&format!(
                "volumes: [{{name: w, hostPath: {{path: {}}}}}]",
                self.file("")
            ))
            .container("volumeMounts: [{name: w, mountPath: /w}]")
    }

    /// The path of a file in that folder.
    pub fn file(&self, name: &str) -> String {
        format!("/run/scenes/{}/{name}", self.name)
    }

    /// Creates a file in that folder, for the pods to see.
    pub fn raise(&self, flag: &str) {
        fs::write(self.file(flag), "").unwrap();
    }

    pub fn lower(&self, flag: &str) {
        fs::remove_file(self.file(flag)).unwrap();
    }

    pub fn save(&self) {
        self.mark("end");
        RECORDER.timeline(self.name).save(self.path);
        self.kubectl("delete deployments,statefulsets,daemonsets,jobs --all")
            .run();
    }

    pub fn save_after(&self, seconds: u64) {
        self.run_for(seconds);
        self.save();
    }

    pub fn save_once_complete(&self, workload: &str) {
        self.await_rollout(workload);
        self.save_after(8);
    }
}
