//! One cluster with the image loaded, which the tests use in turn.

use std::process::Command;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{LazyLock, Mutex, MutexGuard};

use serde_json::{Value, json};
use testbed::objects::{Edit, condition, deployment, merge};
use testbed::slowly::eventually;
use testbed::{Api, RealNode, Run, Server, times};

static NODE: LazyLock<RealNode> = LazyLock::new(|| {
    let node = RealNode::start();
    node.load_plimsoll();
    node
});
static TURN: Mutex<()> = Mutex::new(());
type Turn = MutexGuard<'static, ()>;

const PODS: &str = "/api/v1/namespaces/plimsoll/pods";
pub const SECRET: &str = "/api/v1/namespaces/plimsoll/secrets/plimsoll-tls";

pub struct Site {
    pub node: &'static RealNode,
    pub api: &'static Api,
    _turn: Turn,
}

/// Adds `failurePolicy: Fail` to chart values, so that every failed call to the webhook is noticed.
pub fn strict(more: Value) -> Value {
    let mut values = json!({"webhook": {"failurePolicy": "Fail"}});
    merge(&mut values, more);
    values
}

impl Site {
    /// Waits until no other test uses the cluster.
    pub fn take() -> Self {
        Self {
            _turn: TURN.lock().unwrap_or_else(|failed| failed.into_inner()),
            node: &NODE,
            api: &NODE.plane.api,
        }
    }

    /// Takes the cluster, and installs or upgrades Plimsoll with these chart values.
    pub fn with(values: &Value) -> Self {
        let site = Self::take();
        site.node.install(values);
        site.await_rollout();
        site
    }

    /// Takes the cluster, and uninstalls Plimsoll.
    pub fn without_plimsoll() -> Self {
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

    /// Waits until the kubelet has removed Plimsoll's pods, which it does once their processes have ended.
    ///
    /// Deleting them by force would be quicker. But a replica that is still draining would then see the next
    /// test's registration, and publish the CA that it serves from in that `caBundle`.
    pub fn await_no_pods(&self) {
        let pods = || {
            self.api.list(&format!(
                "{PODS}?labelSelector=app.kubernetes.io/component+in+(webhook,watcher)"
            ))
        };
        eventually("Plimsoll's pods are gone", pods, Vec::is_empty);
    }

    pub fn kubectl(&self, arguments: &str) -> Command {
        self.node.plane.kubectl(&format!("-n plimsoll {arguments}"))
    }

    pub fn plimsoll(&self, arguments: &str) -> Command {
        self.node.plane.aim(
            Command::new(env!("CARGO_BIN_EXE_plimsoll")),
            &format!("{arguments} --request-timeout 2m"),
        )
    }

    /// The pods of a component that are not terminating.
    pub fn pods(&self, component: &str) -> Vec<Value> {
        let all = self.api.list(&format!(
            "{PODS}?labelSelector=app.kubernetes.io/component={component}"
        ));
        all.into_iter()
            .filter(|pod| pod["metadata"]["deletionTimestamp"].is_null())
            .collect()
    }

    pub fn await_rollout(&self) {
        self.plimsoll(
            "wait -n plimsoll deploy/plimsoll-webhook deploy/plimsoll-watcher --settle 0s --timeout 7m",
        )
        .succeed();
    }

    /// Waits until no pod is terminating. Call it after the rollout, when the old pods have been deleted.
    pub fn await_drained(&self) {
        let leaving = || {
            self.api
                .list(PODS)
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
    pub fn assert_no_restarts(&self) {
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

    /// Applies a workload that can never run, and returns `Err` unless Plimsoll denies it.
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
    /// They make more than 20 calls, and with `FULL=1` they call eight times as often.
    pub fn under_steady_applies(&self, what: &str, work: impl FnOnce(&Self)) {
        self.under_steady_calls(what, Self::denies, work);
    }

    /// The same for any call.
    pub fn under_steady_calls(
        &self,
        what: &str,
        call: fn(&Self) -> Result<(), String>,
        work: impl FnOnce(&Self),
    ) {
        struct Stop<'a>(&'a AtomicBool);
        impl Drop for Stop<'_> {
            fn drop(&mut self) {
                self.0.store(true, Ordering::Relaxed);
            }
        }
        let stop = AtomicBool::new(false);
        let client = || {
            let mut results = Vec::new();
            while !stop.load(Ordering::Relaxed) || results.len() <= 10 {
                results.push(call(self));
                std::thread::sleep(std::time::Duration::from_millis(times(250, 30) as u64));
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
        assert!(failed.is_empty(), "{:#?}", &failed[..failed.len().min(5)]);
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
