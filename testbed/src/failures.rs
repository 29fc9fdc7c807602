//! Workloads that are admitted and then fail, for both the watcher and `plimsoll wait` to explain.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Mutex;

use serde_json::{Value, json};

use crate::objects::{Edit, deployment, object, pod_spec, workload};
use crate::{LOCKED_REGISTRY, REGISTRY};

pub struct Failure {
    pub name: &'static str,
    /// The last object is the workload, which is called `app`.
    pub objects: Vec<Value>,
    pub cause: &'static str,
    pub words: &'static [&'static str],
    /// Words that the suggested fix must contain.
    pub fix: &'static str,
    /// Its outlook is `NeedsChange`, so even a first install is ended.
    pub needs_change: bool,
    /// Its namespace enforces the `restricted` Pod Security level.
    pub restricted: bool,
}

/// Gives the first container a shell script to run.
pub fn running(mut object: Value, script: &str) -> Value {
    pod_spec(&mut object)["containers"][0]["command"] = json!(["sh", "-c", script]);
    object
}

/// Uses memory until it is killed. The shell then waits, because a busy containerd can miss the OOM kill
/// of a container that exits at once.
pub const HOG: &str = "tail /dev/zero; sleep 3; exit 137";

fn fix_of(failure: &str) -> &'static str {
    match failure {
        "no-such-tag" => "push the image",
        "invalid-name" => "correct the image name",
        "runs-as-root" => "runAsUser",
        "unnamed-port" => "declare a port named \"web\"",
        "device-template" => "correct resourceClaims",
        "no-registry" => "that it is up",
        "no-credentials" => "imagePullSecrets",
        "liveness" => "correct the liveness probe",
        "wrong-port" => "probe port 7070",
        "missing-keys" | "config-map" => "create it",
        "claim" => "storageClassName",
        "command" | "command-of-a-volume" => "correct the command",
        "oom" => "raise limits.memory",
        "binary-last-words" => "kubectl logs",
        refused if refused.starts_with("refused-") => "pod-security.kubernetes.io/enforce",
        other => panic!("{other} has no fix"),
    }
}

pub fn blocking() -> Vec<Failure> {
    let app = || deployment("app");
    let image = |image: String| app().container(&format!("image: '{image}'"));
    let failure = |name, workload: Value, cause, words| Failure {
        name,
        objects: vec![workload],
        cause,
        words,
        fix: fix_of(name),
        needs_change: false,
        restricted: false,
    };
    let needs_change = |failure: Failure| Failure {
        needs_change: true,
        ..failure
    };
    let refused = |name, kind| Failure {
        restricted: true,
        needs_change: true,
        ..failure(
            name,
            workload(kind, "app"),
            "CreateRejected",
            &["PodSecurity"],
        )
    };
    let claim = object("v1", "PersistentVolumeClaim", "data")
        .with("spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}}");
    let mounting = |source: &str| {
        app()
            .pod(&format!("volumes: [{{name: v, {source}}}]"))
            .container("volumeMounts: [{name: v, mountPath: /v}]")
    };
    let wrong_port = running(app(), "echo listening on :7070; exec httpd -f -p 7070").container(
        "{ports: [{containerPort: 7070}], readinessProbe: {tcpSocket: {port: 8080}, periodSeconds: 2}}",
    );
    let failing_liveness = app()
        .container("livenessProbe: {tcpSocket: {port: 9}, periodSeconds: 1, failureThreshold: 2}");
    vec![
        needs_change(failure(
            "no-such-tag",
            image(format!("{REGISTRY}/app:absent")),
            "ImagePull",
            &["app:absent", "does not exist"],
        )),
        needs_change(failure(
            "invalid-name",
            image("Not/Valid::".into()),
            "ImagePull",
            &["not a valid image name"],
        )),
        needs_change(failure(
            "runs-as-root",
            app().container("securityContext: {runAsNonRoot: true}"),
            "StartFailed",
            &["runAsNonRoot"],
        )),
        needs_change(failure(
            "unnamed-port",
            app().container("readinessProbe: {httpGet: {port: web}}"),
            "NeverReady",
            &["undeclared port \"web\""],
        )),
        failure(
            "device-template",
            app().pod("resourceClaims: [{name: gpu, resourceClaimTemplateName: one-gpu}]"),
            "ConfigMissing",
            &["ResourceClaimTemplate", "one-gpu"],
        ),
        failure(
            "no-registry",
            image("localhost:5999/app:1".into()),
            "ImagePull",
            &["refuses connections"],
        ),
        failure(
            "no-credentials",
            image(format!("{LOCKED_REGISTRY}/app:1")),
            "ImagePull",
            &["refuses the credentials"],
        ),
        failure(
            "liveness",
            failing_liveness,
            "CrashLoop",
            &["liveness probe on port 9", "137"],
        ),
        failure(
            "wrong-port",
            wrong_port,
            "NeverReady",
            &["port 8080", "declared ports are 7070"],
        ),
        refused("refused-deployment", "Deployment"),
        refused("refused-stateful-set", "StatefulSet"),
        refused("refused-daemon-set", "DaemonSet"),
        refused("refused-job", "Job"),
        failure(
            "missing-keys",
            app().container("envFrom: [{secretRef: {name: keys}}]"),
            "ConfigMissing",
            &["secret \"keys\" not found"],
        ),
        failure(
            "config-map",
            mounting("configMap: {name: settings}"),
            "ConfigMissing",
            &["configmap \"settings\" not found"],
        ),
        Failure {
            objects: vec![claim, mounting("persistentVolumeClaim: {claimName: data}")],
            ..failure(
                "claim",
                Value::Null,
                "VolumeUnavailable",
                &["unbound", "no default class"],
            )
        },
        needs_change(failure(
            "command",
            app().container("command: [/bin/nope]"),
            "StartFailed",
            &["\"/bin/nope\" does not exist"],
        )),
        failure(
            "command-of-a-volume",
            mounting("emptyDir: {}").container("command: [/v/run]"),
            "StartFailed",
            &["\"/v/run\""],
        ),
        failure(
            "oom",
            running(app(), &format!("sleep 2; {HOG}")).limits("memory: 16Mi"),
            "OOMKilled",
            &["limit of 16Mi"],
        ),
        failure(
            "binary-last-words",
            running(
                app(),
                r"printf 'secret \033[2J\n::error::x\n'; { echo secret; head -c 9999 /dev/urandom; } >/dev/termination-log; exit 3",
            ),
            "CrashLoop",
            &["container \"app\" exits with code 3"],
        ),
    ]
}

impl Failure {
    /// Creates its namespace and objects, and returns the workload.
    pub fn create(&self, api: &crate::Api) -> Value {
        api.namespace(self.name);
        if self.restricted {
            api.apply(
                &object("v1", "Namespace", self.name)
                    .with("metadata: {labels: {pod-security.kubernetes.io/enforce: restricted}}"),
            )
            .ok();
        }
        self.objects.iter().fold(Value::Null, |_, object| {
            // The `pod-spec` check would deny many of these workloads before they could fail.
            let skipping = object
                .clone()
                .with("metadata: {annotations: {plimsoll.dev/skip: pod-spec}}");
            api.apply(&skipping.within(self.name)).ok()
        })
    }
}

/// Runs `test` on every failure, on `at_once` of them at a time, and panics with the names of those for which it failed.
pub fn for_each(at_once: usize, test: impl Fn(&Failure) + Sync) {
    let queue = Mutex::new(blocking().into_iter());
    let next = || queue.lock().unwrap().next();
    let work = || {
        let fails = |failure: &Failure| catch_unwind(AssertUnwindSafe(|| test(failure))).is_err();
        std::iter::from_fn(next)
            .filter(fails)
            .map(|failure| failure.name)
            .collect::<Vec<_>>()
    };
    let failed: Vec<&str> = std::thread::scope(|scope| {
        let workers: Vec<_> = (0..at_once).map(|_| scope.spawn(work)).collect();
        workers
            .into_iter()
            .flat_map(|worker| worker.join().unwrap())
            .collect()
    });
    assert!(failed.is_empty(), "{failed:?}");
}
