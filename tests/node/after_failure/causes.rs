//! A deploy is ended for one of ten causes, and then one of the five usual recoveries must pass.
//!
//! With `FULL=1`, every cause is tried with every recovery. Otherwise each cause and each recovery is tried
//! at least once.

use serde_json::Value;
use testbed::failures::HOG;
use testbed::objects::{Edit, deployment, object, quota};
use testbed::{NODE, REGISTRY, Run};

use self::Recovery::{Rerun, Restart, Rollback, Undo, Upgrade};
use super::{CRASH, Pipeline, app, flags, raise_flag};
use crate::stage::{CLUSTER, Stage};

#[derive(Clone, Copy, Debug, PartialEq)]
enum Recovery {
    /// Supply what was missing, and run the same deploy again.
    Rerun,
    /// Supply what was missing, and run `kubectl rollout restart`.
    Restart,
    Rollback,
    Upgrade,
    Undo,
}

const RECOVERIES: [Recovery; 5] = [Rerun, Restart, Rollback, Upgrade, Undo];

/// The functions take a name for the thing that is missing.
struct Cause {
    name: &'static str,
    update: fn(&str) -> Value,
    /// What Helm's error says.
    words: &'static str,
    /// Supplies what is missing. `None` if only a new pod template can help.
    supply: Option<fn(&Stage, &str)>,
    /// The recoveries that are tried without `FULL=1`.
    quick: &'static [Recovery],
}

fn unless_flagged(name: &str, script: &str) -> Value {
    app(&format!("[ -e /flags/{name} ] || {{ {script}; }}"))
}

fn mounting(source: &str) -> Value {
    let flags = format!("{{name: flags, hostPath: {{path: {}}}}}", flags());
    app("true")
        .pod(&format!("volumes: [{flags}, {{name: v, {source}}}]"))
        .container("volumeMounts: [{name: flags, mountPath: /flags}, {name: v, mountPath: /v}]")
}

fn make(stage: &Stage, kind: &str, name: &str) {
    stage.apply(object("v1", kind, name));
}

const CAUSES: [Cause; 10] = [
    Cause {
        name: "tag",
        quick: &[Rollback],
        update: |name| {
            let patience = "metadata: {annotations: {plimsoll.dev/patience: 10s}}";
            app("true")
                .container(&format!("image: '{REGISTRY}/walk:{name}'"))
                .with(patience)
        },
        words: "does not exist",
        supply: Some(|_, name| CLUSTER.node.push(&format!("{REGISTRY}/walk:{name}"))),
    },
    Cause {
        name: "secret",
        quick: &[Restart, Undo],
        update: |name| {
            app("true").container(&format!("envFrom: [{{secretRef: {{name: {name}}}}}]"))
        },
        words: "not found",
        supply: Some(|stage, name| make(stage, "Secret", name)),
    },
    Cause {
        name: "volume",
        quick: &[Rerun],
        update: |name| mounting(&format!("configMap: {{name: {name}}}")),
        words: "cannot be mounted",
        supply: Some(|stage, name| make(stage, "ConfigMap", name)),
    },
    Cause {
        name: "account",
        quick: &[Upgrade],
        update: |name| app("true").pod(&format!("serviceAccountName: {name}")),
        words: "cannot be created",
        supply: Some(|stage, name| make(stage, "ServiceAccount", name)),
    },
    Cause {
        name: "quota",
        quick: &[Restart],
        update: |_| {
            let skip = "metadata: {annotations: {plimsoll.dev/skip: 'quota,quota-remaining'}}";
            app("true").requests("ephemeral-storage: 10Mi").with(skip)
        },
        words: "quota",
        supply: Some(|stage, _| drop(stage.apply(quota("requests.ephemeral-storage: 30Mi")))),
    },
    Cause {
        name: "node",
        quick: &[Rerun, Undo],
        update: |name| app("true").pod(&format!("nodeSelector: {{{name}: here}}")),
        words: "no node takes it",
        supply: Some(|stage, name| {
            drop(
                stage
                    .kubectl(&format!("label node {NODE} {name}=here"))
                    .succeed(),
            )
        }),
    },
    Cause {
        name: "crash",
        quick: &[Rollback],
        update: |name| unless_flagged(name, CRASH),
        words: "exits with code 2",
        supply: Some(|_, name| raise_flag(name)),
    },
    Cause {
        name: "memory",
        quick: &[Undo],
        update: |name| {
            unless_flagged(name, &format!("sleep 1; {HOG}"))
                .limits("memory: 16Mi")
                .with("metadata: {annotations: {plimsoll.dev/patience: 10s}}")
        },
        words: "Plimsoll: ",
        supply: Some(|_, name| raise_flag(name)),
    },
    Cause {
        name: "probe",
        quick: &[Undo],
        update: |name| {
            app("true").container(&format!(
                "readinessProbe: {{tcpSocket: null, httpGet: {{port: 80, path: /{name}}}}}"
            ))
        },
        words: "404",
        supply: Some(|_, name| raise_flag(name)),
    },
    Cause {
        name: "command",
        quick: &[Upgrade],
        update: |name| deployment("app").container(&format!("command: [{name}]")),
        words: "does not exist",
        supply: None,
    },
];

/// It names the default ServiceAccount, because a rollback does not clear a field that only the failed revision set.
fn good(script: &str) -> [Value; 1] {
    [app(script).pod("serviceAccountName: default")]
}

impl Cause {
    /// Installs a good release, and then deploys an update that the watcher ends.
    fn fail_an_update(&self, name: &str) -> Pipeline {
        let pipeline = Pipeline::with_helm_4(name);
        pipeline.stage.apply(quota(if self.name == "quota" {
            "requests.ephemeral-storage: 1Mi"
        } else {
            "pods: 9"
        }));
        pipeline.upgrade(&good("true"), "").succeed();
        pipeline
            .upgrade(&[(self.update)(name)], "")
            .run()
            .shows(1, &["Plimsoll: ", self.words]);
        pipeline
    }

    fn recover_by(&self, recovery: Recovery, name: &str) {
        let pipeline = self.fail_an_update(name);
        let stage = &pipeline.stage;
        let roll_out = |verb: &str| {
            stage
                .kubectl(&format!("rollout {verb} deploy/app"))
                .succeed();
            stage
                .kubectl("rollout status deploy/app --timeout 7m")
                .succeed()
        };
        match recovery {
            Rerun => {
                self.supply.unwrap()(stage, name);
                stage.await_signal_expiry();
                pipeline
                    .under_wait("", &pipeline.upgrade(&[(self.update)(name)], ""))
                    .succeed()
            }
            Restart => {
                self.supply.unwrap()(stage, name);
                roll_out("restart")
            }
            Rollback => pipeline.rollback().succeed(),
            Upgrade => pipeline.upgrade(&good("date"), "").succeed(),
            Undo => roll_out("undo"),
        };
    }

    fn recoveries(&self) -> impl Iterator<Item = Recovery> {
        let is_possible = |it: &Recovery| self.supply.is_some() || ![Rerun, Restart].contains(it);
        let is_chosen = |it: &Recovery| testbed::times(0, 1) == 1 || self.quick.contains(it);
        RECOVERIES.into_iter().filter(is_possible).filter(is_chosen)
    }
}

#[test]
fn after_each_ending_a_rerun_a_restart_an_undo_a_rollback_and_a_new_upgrade_pass() {
    std::thread::scope(|scope| {
        for cause in &CAUSES {
            for recovery in cause.recoveries() {
                let name = format!("after-{}-{recovery:?}", cause.name).to_lowercase();
                let thread = std::thread::Builder::new().name(name.clone());
                thread
                    .spawn_scoped(scope, move || cause.recover_by(recovery, &name))
                    .unwrap();
            }
        }
    });
}
