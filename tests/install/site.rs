//! One cluster with the image loaded, which the tests use in turn.

use std::process::Command;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{LazyLock, Mutex, MutexGuard};

use serde_json::{Value, json};
use testbed::objects::{Edit, condition, deployment, merge};
use testbed::{Api, RealNode, Run, Server, eventually};

static NODE: LazyLock<RealNode> = LazyLock::new(|| {
    let node = RealNode::start();
    node.load_plimsoll();
    node
});
static TURN: Mutex<()> = Mutex::new(());
type Turn = MutexGuard<'static, ()>;

pub const SECRET: &str = "/api/v1/namespaces/plimsoll/secrets/plimsoll-tls";

pub struct Site {
    pub node: &'static RealNode,
    pub api: &'static Api,
    _turn: Turn,
}

/// With `Fail`, no failed call can pass unseen.
pub fn strict(more: Value) -> Value {
    let mut values = json!({"webhook": {"failurePolicy": "Fail"}});
    merge(&mut values, more);
    values
}

impl Site {
    pub fn take() -> Self {
        Self {
            _turn: TURN.lock().unwrap_or_else(|failed| failed.into_inner()),
            node: &NODE,
            api: &NODE.plane.api,
        }
    }

    pub fn with(values: &Value) -> Self {
        let site = Self::take();
        site.node.install(values);
        site.await_rollout();
        site
    }

    pub fn bare() -> Self {
        let site = Self::take();
        site.uninstall();
        site
    }

    pub fn uninstall(&self) {
        self.node
            .plane
            .helm("uninstall plimsoll -n plimsoll --ignore-not-found")
            .succeed();
        self.await_no_pods();
    }

    /// Replicas that are draining are not waited for.
    pub fn await_no_pods(&self) {
        eventually(
            "its pods are going",
            || [self.pods("webhook"), self.pods("watcher")].concat(),
            Vec::is_empty,
        );
        self.kubectl("delete pods --all --force").succeed();
    }

    pub fn kubectl(&self, arguments: &str) -> Command {
        self.node.plane.kubectl(&format!("-n plimsoll {arguments}"))
    }

    pub fn plimsoll(&self, arguments: &str) -> Command {
        self.node
            .plane
            .aim(Command::new(env!("CARGO_BIN_EXE_plimsoll")), arguments)
    }

    /// Those that are not terminating.
    pub fn pods(&self, component: &str) -> Vec<Value> {
        let all = self.api.list(&format!(
            "/api/v1/namespaces/plimsoll/pods?labelSelector=app.kubernetes.io/component={component}"
        ));
        all.into_iter()
            .filter(|pod| pod["metadata"]["deletionTimestamp"].is_null())
            .collect()
    }

    pub fn await_rollout(&self) {
        self.plimsoll(
            "wait -n plimsoll deploy/plimsoll-webhook deploy/plimsoll-watcher --settle 0s --timeout 3m",
        )
        .succeed();
    }

    /// Waits for the pods that are terminating now, so a change must have reached the pods first.
    pub fn await_drained(&self) {
        let leaving = || {
            self.api
                .list("/api/v1/namespaces/plimsoll/pods")
                .iter()
                .filter(|pod| !pod["metadata"]["deletionTimestamp"].is_null())
                .count()
        };
        eventually("the old replicas have ended", leaving, |count| *count == 0);
    }

    pub fn metric(&self, pod: &Value, words: &[&str]) -> f64 {
        Server::sum(
            &Server::fetch(
                &format!("{}:8080", pod["status"]["podIP"].as_str().unwrap()),
                "/metrics",
            )
            .unwrap(),
            words,
        )
    }

    #[track_caller]
    pub fn assert_steady(&self) {
        for pod in [self.pods("webhook"), self.pods("watcher")].concat() {
            assert!(
                pod["status"]["containerStatuses"][0]["restartCount"]
                    .as_i64()
                    .unwrap_or(0)
                    == 0,
                "{pod}"
            );
        }
    }

    pub fn is_ready(&self) -> bool {
        self.pods("webhook")
            .iter()
            .all(|pod| condition(pod, "Ready")["status"] == "True")
    }

    /// `Err` unless a workload that can never run is denied by Plimsoll.
    pub fn denies(&self) -> Result<(), String> {
        let reply = self
            .api
            .dry_run(&deployment("bad").requests("cpu: 500").within("default"));
        if reply.message().contains("[node-size]") {
            Ok(())
        } else {
            Err(format!("{} {}", reply.code, reply.message()))
        }
    }

    /// Runs `work` while two clients keep applying, and panics if any of their calls goes wrong.
    pub fn under_steady_applies(&self, what: &str, work: impl FnOnce(&Self)) {
        struct Stop<'a>(&'a AtomicBool);
        impl Drop for Stop<'_> {
            fn drop(&mut self) {
                self.0.store(true, Ordering::Relaxed);
            }
        }
        let stop = AtomicBool::new(false);
        let client = || {
            let mut results = Vec::new();
            while !stop.load(Ordering::Relaxed) {
                results.push(self.denies());
                std::thread::sleep(std::time::Duration::from_millis(30));
            }
            results
        };
        let results: Vec<Result<(), String>> = std::thread::scope(|scope| {
            let (clients, guard) = ([scope.spawn(client), scope.spawn(client)], Stop(&stop));
            work(self);
            drop(guard);
            clients
                .into_iter()
                .flat_map(|client| client.join().unwrap())
                .collect()
        });
        let failed: Vec<&String> = results
            .iter()
            .filter_map(|result| result.as_ref().err())
            .collect();
        println!("{what}: {} calls, {} failed", results.len(), failed.len());
        assert!(
            failed.is_empty() && results.len() > 20,
            "{:#?}",
            &failed[..failed.len().min(5)]
        );
    }
}

impl Drop for Site {
    fn drop(&mut self) {
        if std::thread::panicking() {
            eprintln!("{}", self.kubectl("get pods").run().text());
            eprintln!(
                "{}",
                self.kubectl(
                    "logs -l app.kubernetes.io/name=plimsoll --prefix --tail=15 --max-log-requests=20"
                )
                .run()
                .text()
            );
        }
    }
}
