//! Argo CD's application controller and repo server, with their Redis, as processes.

use std::net::TcpStream;
use std::process::Command;

use serde_json::{Value, json};

use crate::objects::{Edit, merged, object};
use crate::slowly::eventually;
use crate::{ControlPlane, Outcome, Process, Run, free_port, path_of, repository, tool, within};

const API_VERSION: &str = "argoproj.io/v1alpha1";

/// One Argo CD. Several can share a cluster, because each handles only the Applications in its namespace.
pub struct ArgoCd<'a> {
    plane: &'a ControlPlane,
    namespace: &'a str,
    controller: Process,
    _repo_server: Process,
    _redis: Process,
    redis_port: u16,
}

impl<'a> ArgoCd<'a> {
    /// Starts an Argo CD that uses its built-in health checks.
    pub fn start(plane: &'a ControlPlane, namespace: &'a str) -> Self {
        install(plane, namespace);
        Self::run(plane, namespace)
    }

    /// Starts an Argo CD with the project's health check, installed as the docs describe.
    pub fn start_with_health_check(plane: &'a ControlPlane, namespace: &'a str) -> Self {
        install(plane, namespace);
        plane
            .kubectl(&format!(
                "-n {namespace} patch configmap argocd-cm --patch-file"
            ))
            .arg(repository("integrations/argocd/argocd-cm.yaml"))
            .succeed();
        Self::run(plane, namespace)
    }

    fn run(plane: &'a ControlPlane, namespace: &'a str) -> Self {
        let (redis_port, repo_port) = (free_port(), free_port());
        let redis = plane.scratch.spawn(
            tool("deploy", "redis-server")
                .args(["--bind", "127.0.0.1", "--save", "", "--port"])
                .arg(redis_port.to_string()),
        );
        await_port(&redis, redis_port);

        let component = |name: &str, flags: String| {
            let metrics_port = free_port();
            let flags =
                format!("{flags} --redis 127.0.0.1:{redis_port} --metrics-port {metrics_port}");
            spawn(plane, namespace, name, &flags)
        };
        let repo_server = component(
            "repo-server",
            format!(
                "--address 127.0.0.1 --port {repo_port} --metrics-address 127.0.0.1 --disable-tls"
            ),
        );
        await_port(&repo_server, repo_port);
        let controller = component(
            "application-controller",
            format!(
                "-n {namespace} --repo-server 127.0.0.1:{repo_port} --repo-server-plaintext --persist-resource-health --redis-compress none"
            ),
        );
        Self {
            plane,
            namespace,
            controller,
            _repo_server: repo_server,
            _redis: redis,
            redis_port,
        }
    }

    /// Creates an empty git repository, for an Application that deploys to the namespace `name`.
    pub fn application(&'a self, name: &'a str) -> Application<'a> {
        let application = Application { argo: self, name };
        // A sync waits for the health of each wave but the last.
        let last_wave = object("v1", "ConfigMap", "last-wave")
            .with("metadata: {annotations: {argocd.argoproj.io/sync-wave: '1'}}");
        application.write("last-wave.json", &last_wave);
        application.git("init --initial-branch=main");
        application
    }
}

/// Creates the objects that Argo CD needs, because its package does not include the install manifests.
fn install(plane: &ControlPlane, namespace: &str) {
    for kind in ["Application", "AppProject"] {
        plane.api.define(API_VERSION, kind, true);
    }
    plane.api.namespace(namespace);
    let label = "metadata: {labels: {app.kubernetes.io/part-of: argocd}}";
    let signing_key = json!({"stringData": {"server.secretkey": fastrand::u128(..).to_string()}});
    let objects = [
        object("v1", "ConfigMap", "argocd-cm").with(label),
        merged(object("v1", "Secret", "argocd-secret"), signing_key).with(label),
        object(API_VERSION, "AppProject", "default")
            .with("spec: {sourceRepos: ['*'], destinations: [{server: '*', namespace: '*'}]}"),
    ];
    for object in objects {
        plane.api.apply(&object.within(namespace)).ok();
    }
}

fn spawn(plane: &ControlPlane, namespace: &str, component: &str, flags: &str) -> Process {
    let folder = plane.scratch.path(&format!("{namespace}/{component}"));
    let plugins = format!("{folder}/plugins");
    std::fs::create_dir_all(&plugins).unwrap();
    plane.scratch.spawn(
        plane
            .aim(tool("deploy", "argocd"), flags)
            .env("ARGOCD_BINARY_NAME", format!("argocd-{component}"))
            .env("ARGOCD_FAKE_IN_CLUSTER", "true")
            .env("ARGOCD_GPG_ENABLED", "false")
            .env("ARGOCD_PLUGINSOCKFILEPATH", plugins)
            .env("ARGOCD_ASK_PASS_SOCK", format!("{folder}/ask.sock"))
            // Without this, git looks up the host's name for every reflog entry, which takes seconds to fail.
            .env("GIT_COMMITTER_EMAIL", "testbed@localhost")
            .env("TMPDIR", folder),
    )
}

fn await_port(process: &Process, port: u16) {
    within(300, "a part of Argo CD listens", || {
        TcpStream::connect(("127.0.0.1", port)).map_err(|_| process.tail())
    });
}

pub struct Application<'a> {
    argo: &'a ArgoCd<'a>,
    name: &'a str,
}

impl Application<'_> {
    /// Commits these objects in place of the last ones, and gives the revision.
    pub fn commit(&self, objects: &[Value]) -> String {
        let list = json!({"apiVersion": "v1", "kind": "List", "items": objects});
        self.write("objects.json", &list);
        self.git("add --all");
        self.git("-c user.name=testbed -c user.email=testbed@localhost commit --message=Deploy");
        self.revision("HEAD")
    }

    /// The commit that a name such as `HEAD~` stands for.
    pub fn revision(&self, name: &str) -> String {
        self.git(&format!("rev-parse {name}")).trim().to_owned()
    }

    /// Syncs once, with no retry, and waits for Argo CD to end the operation: with code 0 if it succeeded.
    #[track_caller]
    pub fn sync(&self, revision: &str) -> Outcome {
        let source = json!({"repoURL": format!("file://{}", self.folder()), "path": ".", "targetRevision": revision});
        let destination =
            json!({"server": "https://kubernetes.default.svc", "namespace": self.name});
        let request = json!({
            "spec": {"project": "default", "source": source, "destination": destination},
            "operation": {"sync": {"revision": revision}},
        });
        self.argo
            .plane
            .api
            .apply(&merged(self.object(), request))
            .ok();
        // The controller removes `operation` in the same write that records the result.
        let look = || (self.get(), self.argo.controller.tail());
        let (application, _) = eventually("the sync ends", look, |(application, _)| {
            application["operation"].is_null()
        });
        let state = &application["status"]["operationState"];
        Outcome {
            code: i32::from(state["phase"] != "Succeeded"),
            stdout: messages(state),
            stderr: String::new(),
        }
    }

    /// The `status` and `message` that Argo CD shows for the object of this name.
    pub fn health_of(&self, name: &str) -> Value {
        self.get()["status"]["resources"]
            .as_array()
            .into_iter()
            .flatten()
            .find(|resource| resource["name"] == name)
            .map(|resource| resource["health"].clone())
            .unwrap_or_default()
    }

    /// The health of the whole Application.
    pub fn health(&self) -> Value {
        self.get()["status"]["health"]["status"].take()
    }

    /// The health of the object of this kind in the UI's resource tree, which Argo CD keeps in Redis.
    pub fn health_in_tree(&self, kind: &str) -> Value {
        let redis = |arguments: [&str; 2]| {
            let port = self.argo.redis_port.to_string();
            tool("deploy", "redis-cli")
                .args(["-p", &port])
                .args(arguments)
                .succeed()
        };
        let key = redis(["keys", &format!("app|resources-tree|{}|*", self.name)]);
        let tree: Value = serde_json::from_str(&redis(["get", key.trim()])).unwrap_or_default();
        let mut nodes = tree["nodes"].as_array().into_iter().flatten();
        nodes
            .find(|node| node["kind"] == kind)
            .map(|node| node["health"].clone())
            .unwrap_or_default()
    }

    fn object(&self) -> Value {
        object(API_VERSION, "Application", self.name).within(self.argo.namespace)
    }

    fn get(&self) -> Value {
        self.argo.plane.api.get(&path_of(&self.object())).ok()
    }

    fn folder(&self) -> String {
        self.argo.plane.scratch.path(&format!("git/{}", self.name))
    }

    fn write(&self, file: &str, content: &Value) {
        let path = format!("git/{}/{file}", self.name);
        self.argo.plane.scratch.write(&path, content.to_string());
    }

    /// Runs git without the user's settings, and without the `GIT_DIR` of a git hook that runs the tests.
    fn git(&self, arguments: &str) -> String {
        Command::new("git")
            .env_clear()
            .env("PATH", std::env::var_os("PATH").unwrap_or_default())
            .current_dir(self.folder())
            .args(arguments.split_whitespace())
            .succeed()
    }
}

/// The message of an operation and the messages of its objects, one on each line.
fn messages(state: &Value) -> String {
    let objects = state["syncResult"]["resources"].as_array();
    std::iter::once(state)
        .chain(objects.into_iter().flatten())
        .filter_map(|part| part["message"].as_str())
        .collect::<Vec<_>>()
        .join("\n")
}
