//! Each doomed cause, followed by each of the five things that people do next.

use serde_json::Value;
use testbed::failures::HOG;
use testbed::objects::{Edit, deployment, object, quota};
use testbed::{NODE, REGISTRY, Run};

use super::{CRASH, Pipeline, app, flags, raise_flag};
use crate::stage::{CLUSTER, Stage};

/// Each takes a name for what is missing, which is new in each round.
struct Doom {
    name: &'static str,
    update: fn(&str) -> Value,
    /// What Helm's error says.
    words: &'static str,
    /// The fix outside the template, if there can be one.
    cure: Option<fn(&Stage, &str)>,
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

/// Ten times as much in each round.
fn storage(name: &str) -> u32 {
    10_u32.pow(name[name.len() - 1..].parse().unwrap())
}

fn make(stage: &Stage, kind: &str, name: &str) {
    stage.apply(object("v1", kind, name));
}

const DOOMS: [Doom; 10] = [
    Doom {
        name: "tag",
        update: |name| {
            let patience = "metadata: {annotations: {plimsoll.dev/patience: 10s}}";
            app("true")
                .container(&format!("image: '{REGISTRY}/walk:{name}'"))
                .with(patience)
        },
        words: "does not exist",
        cure: Some(|_, name| CLUSTER.node.push(&format!("{REGISTRY}/walk:{name}"))),
    },
    Doom {
        name: "secret",
        update: |name| {
            app("true").container(&format!("envFrom: [{{secretRef: {{name: {name}}}}}]"))
        },
        words: "not found",
        cure: Some(|stage, name| make(stage, "Secret", name)),
    },
    Doom {
        name: "volume",
        update: |name| mounting(&format!("configMap: {{name: {name}}}")),
        words: "cannot be mounted",
        cure: Some(|stage, name| make(stage, "ConfigMap", name)),
    },
    Doom {
        name: "account",
        update: |name| app("true").pod(&format!("serviceAccountName: {name}")),
        words: "cannot be created",
        cure: Some(|stage, name| make(stage, "ServiceAccount", name)),
    },
    Doom {
        name: "quota",
        update: |name| {
            let skip = "metadata: {annotations: {plimsoll.dev/skip: 'quota,quota-remaining'}}";
            app("true")
                .requests(&format!("ephemeral-storage: {}Mi", storage(name)))
                .with(skip)
        },
        words: "quota",
        cure: Some(|stage, name| {
            drop(stage.apply(quota(&format!(
                "requests.ephemeral-storage: {}Mi",
                3 * storage(name)
            ))))
        }),
    },
    Doom {
        name: "node",
        update: |name| app("true").pod(&format!("nodeSelector: {{{name}: here}}")),
        words: "no node takes it",
        cure: Some(|stage, name| {
            drop(
                stage
                    .kubectl(&format!("label node {NODE} {name}=here"))
                    .succeed(),
            )
        }),
    },
    Doom {
        name: "crash",
        update: |name| unless_flagged(name, CRASH),
        words: "exits with code 2",
        cure: Some(|_, name| raise_flag(name)),
    },
    Doom {
        name: "memory",
        update: |name| {
            unless_flagged(name, &format!("sleep 1; {HOG}"))
                .limits("memory: 16Mi")
                .with("metadata: {annotations: {plimsoll.dev/patience: 10s}}")
        },
        words: "Plimsoll: ",
        cure: Some(|_, name| raise_flag(name)),
    },
    Doom {
        name: "probe",
        update: |name| {
            app("true").container(&format!(
                "readinessProbe: {{tcpSocket: null, httpGet: {{port: 80, path: /{name}}}}}"
            ))
        },
        words: "404",
        cure: Some(|_, name| raise_flag(name)),
    },
    Doom {
        name: "command",
        update: |name| deployment("app").container(&format!("command: [{name}]")),
        words: "does not exist",
        cure: None,
    },
];

/// The account is named, since a field that only the failed revision had outlives a rollback.
fn good(script: &str) -> [Value; 1] {
    [app(script).pod("serviceAccountName: default")]
}

impl Doom {
    fn begin(&self, lane: &str) -> Pipeline {
        let pipeline = Pipeline::with_helm_4(&format!("walk-{}-{lane}", self.name));
        pipeline.stage.apply(quota(if self.name == "quota" {
            "requests.ephemeral-storage: 1Mi"
        } else {
            "pods: 9"
        }));
        pipeline.upgrade(&good("true"), "").succeed();
        pipeline
    }

    /// Deploys an update that the watcher ends. Gives the name of what it lacks.
    fn fail(&self, pipeline: &Pipeline, round: usize) -> String {
        let name = format!("{}-{round}", pipeline.stage.namespace);
        pipeline
            .upgrade(&[(self.update)(&name)], "")
            .run()
            .shows(1, &["Plimsoll: ", self.words]);
        name
    }

    /// Each step has its own workload, since one that has come back from a cause is not ended for it again.
    fn is_cured(&self, cure: fn(&Stage, &str)) {
        let pipeline = self.begin("rerun");
        let (stage, name) = (&pipeline.stage, self.fail(&pipeline, 1));
        cure(stage, &name);
        pipeline.stage.await_lapse();
        pipeline
            .under_wait("", &pipeline.upgrade(&[(self.update)(&name)], ""))
            .succeed();
        drop(pipeline);

        let pipeline = self.begin("restarted");
        let stage = &pipeline.stage;
        cure(stage, &self.fail(&pipeline, 1));
        stage.kubectl("rollout restart deploy/app").succeed();
        stage
            .kubectl("rollout status deploy/app --timeout 3m")
            .succeed();
    }

    /// kubectl comes last, since Helm 4 would then find that it owns fields.
    fn is_replaced(&self) {
        let pipeline = self.begin("replaced");
        self.fail(&pipeline, 1);
        pipeline.rollback().succeed();

        self.fail(&pipeline, 2);
        pipeline.upgrade(&good("date"), "").succeed();

        self.fail(&pipeline, 3);
        pipeline.stage.kubectl("rollout undo deploy/app").succeed();
        pipeline
            .stage
            .kubectl("rollout status deploy/app --timeout 3m")
            .succeed();
    }
}

#[test]
fn after_each_ending_a_rerun_a_restart_an_undo_a_rollback_and_a_new_upgrade_pass() {
    std::thread::scope(|scope| {
        for doom in &DOOMS {
            let lane = || std::thread::Builder::new().name(doom.name.into());
            lane().spawn_scoped(scope, || doom.is_replaced()).unwrap();
            if let Some(cure) = doom.cure {
                lane()
                    .spawn_scoped(scope, move || doom.is_cured(cure))
                    .unwrap();
            }
        }
    });
}
