//! A control plane with a real node: containerd, the kubelet, kube-proxy and two registries.
//!
//! It runs only inside `scripts/sandbox`, whose network it uses.

use std::fs;
use std::process::Command;
use std::sync::Mutex;

use serde_json::{Value, json};

use crate::objects::{condition, merged};
use crate::{ControlPlane, HOME, Outcome, Process, Run, repository, tool, within};

pub const NODE: &str = "real-node";
pub const BUSYBOX: &str = "localhost/busybox:1";
pub const REGISTRY: &str = "localhost:5000";
/// A registry that refuses all credentials.
pub const LOCKED_REGISTRY: &str = "localhost:5001";
const ADDRESS: &str = "10.77.0.1";

pub struct RealNode {
    _processes: Vec<Process>,
    images: Mutex<()>,
    pub plane: ControlPlane,
}

impl RealNode {
    pub fn start() -> Self {
        assert!(
            std::env::var_os("PLIMSOLL_SANDBOX").is_some(),
            "a real node runs only under scripts/sandbox; use scripts/test"
        );
        let plane = ControlPlane::start_at(ADDRESS).with_controllers();
        let scratch = plane.scratch.clone();
        let socket = scratch.path("containerd.sock");

        let range =
            json!({"subnet": "10.77.0.0/16", "rangeStart": "10.77.1.1", "gateway": ADDRESS});
        let bridge = json!({"type": "bridge", "bridge": "pods", "ipam": {"type": "host-local", "ranges": [[range]], "routes": [{"dst": "0.0.0.0/0"}]}});
        scratch.write(
            "cni/pods.conflist",
            json!({"cniVersion": "1.0.0", "name": "pods", "plugins": [bridge]}).to_string(),
        );
        let runtime = format!(
            "version = 2\nroot = {:?}\n[grpc]\naddress = {socket:?}\n[plugins.\"io.containerd.grpc.v1.cri\"]\n\
             sandbox_image = {BUSYBOX:?}\nrestrict_oom_score_adj = true\ncni = {{ bin_dir = \"/usr/lib/cni\", conf_dir = {:?} }}\n",
            scratch.path("containerd"),
            scratch.path("cni")
        );
        let containerd = scratch.spawn(
            Command::new("containerd")
                .args(["--config", &scratch.write("containerd.toml", runtime)]),
        );
        within(180, "containerd listens", || {
            fs::metadata(&socket).map_err(|_| containerd.tail())
        });

        let registry = |address: &str, auth: Value| {
            let config = json!({"version": "0.1", "storage": {"inmemory": {}}, "http": {"addr": address.replace("localhost", "127.0.0.1")}, "auth": auth});
            scratch.spawn(Command::new("docker-registry").args([
                "serve",
                &scratch.write(&format!("{address}.yaml"), config.to_string()),
            ]))
        };
        let locked = json!({"htpasswd": {"realm": "locked", "path": scratch.path("htpasswd")}});
        let processes = vec![
            containerd,
            registry(REGISTRY, json!({})),
            registry(LOCKED_REGISTRY, locked),
        ];
        let mut node = Self {
            _processes: processes,
            images: Mutex::default(),
            plane,
        };

        scratch.write("busybox/Dockerfile", "FROM scratch\nCOPY busybox /bin/\nRUN [\"/bin/busybox\", \"--install\", \"-s\", \"/bin\"]\nCMD [\"sleep\", \"9999999\"]\n");
        fs::copy("/bin/busybox", scratch.path("busybox/busybox")).unwrap();
        node.load(BUSYBOX, &[&scratch.path("busybox")]);

        let config = json!({
            "apiVersion": "kubelet.config.k8s.io/v1beta1",
            "kind": "KubeletConfiguration",
            "containerRuntimeEndpoint": format!("unix://{socket}"),
            "authentication": {"anonymous": {"enabled": true}, "webhook": {"enabled": false}},
            "authorization": {"mode": "AlwaysAllow"},
            "cgroupsPerQOS": false,
            "enforceNodeAllocatable": [],
            "failSwapOn": false,
            "evictionHard": {"memory.available": "50Mi"},
            "imageGCHighThresholdPercent": 100,
            "resolvConf": "",
            "clusterDNS": ["10.78.0.10"],
            "serializeImagePulls": false,
            "maxPods": 250,
            // This node runs the pods of a whole cluster, so the default rate limits would delay its reports.
            "kubeAPIQPS": 500,
            "kubeAPIBurst": 1000,
            "eventRecordQPS": 500,
            "eventBurst": 1000,
        });
        let kubelet = scratch.spawn(tool("kubernetes", "kubelet").args([
            &format!(
                "--config={}",
                scratch.write("kubelet.json", config.to_string())
            ),
            &format!("--root-dir={}", scratch.path("kubelet")),
            &format!("--node-ip={ADDRESS}"),
            "--cert-dir=kubelet-certificates",
            "--kubeconfig=kubeconfig",
        ]));
        let keep_conntrack_settings = [
            "max-per-core",
            "tcp-timeout-established",
            "tcp-timeout-close-wait",
        ]
        .map(|setting| format!("--conntrack-{setting}=0"));
        let proxy = scratch.spawn(
            tool("kubernetes", "kube-proxy")
                .arg("--kubeconfig=kubeconfig")
                .args(keep_conntrack_settings),
        );
        let is_ready = |node: Value| condition(&node, "Ready")["status"] == "True";
        within(300, "the node is ready", || {
            is_ready(node.plane.api.get(&format!("/api/v1/nodes/{NODE}")).body)
                .then_some(())
                .ok_or_else(|| kubelet.tail())
        });
        node._processes.extend([kubelet, proxy]);
        node
    }

    pub fn buildah(&self, arguments: &[&str]) -> String {
        let _one_at_a_time = self.images.lock().unwrap();
        let store = self.plane.scratch.path("buildah");
        Command::new("buildah")
            .args([
                "--storage-driver=vfs",
                &format!("--root={store}"),
                &format!("--runroot={store}-run"),
            ])
            .args(arguments)
            .succeed()
    }

    /// Builds an image, and puts it on the node.
    fn load(&self, tag: &str, arguments: &[&str]) {
        let archive = self
            .plane
            .scratch
            .path(&format!("{:x}.tar", fastrand::u32(..)));
        self.buildah(
            &[
                &["build", "--quiet", "--isolation=chroot", "--tag", tag],
                arguments,
            ]
            .concat(),
        );
        self.buildah(&[
            "push",
            "--quiet",
            tag,
            &format!("docker-archive:{archive}:{tag}"),
        ]);
        self.images_of_node(&["import", &archive]);
    }

    fn images_of_node(&self, arguments: &[&str]) {
        let socket = self.plane.scratch.path("containerd.sock");
        Command::new("ctr")
            .args(["--address", &socket, "--namespace=k8s.io", "images"])
            .args(arguments)
            .succeed();
    }

    /// Gives the node's busybox another name, which no registry has.
    pub fn tag_on_node(&self, image: &str) {
        self.images_of_node(&["tag", BUSYBOX, image]);
    }

    /// Pushes busybox to the registry under another name.
    pub fn push(&self, image: &str) {
        self.buildah(&[
            "push",
            "--quiet",
            "--tls-verify=false",
            BUSYBOX,
            &format!("docker://{image}"),
        ]);
    }

    /// Builds the repository's Dockerfile with `PLIMSOLL_IMAGE_BINARY`, and puts the image on the node.
    pub fn load_plimsoll(&self) {
        let binary = std::env::var("PLIMSOLL_IMAGE_BINARY")
            .expect("PLIMSOLL_IMAGE_BINARY, which scripts/test sets");
        self.load_binary(&binary, "test");
        self.create_home_namespace();
    }

    /// Builds the Dockerfile's image around a static binary, as `localhost/plimsoll` with this tag.
    pub fn load_binary(&self, binary: &str, tag: &str) {
        let scratch = &self.plane.scratch;
        fs::copy(binary, scratch.write("context/built", "")).unwrap();
        self.load(
            &format!("localhost/plimsoll:{tag}"),
            &[
                "--build-arg=BINARY=built",
                "--file",
                repository("Dockerfile").to_str().unwrap(),
                &scratch.path("context"),
            ],
        );
    }

    /// Creates Plimsoll's namespace, which enforces the `restricted` Pod Security level.
    pub fn create_home_namespace(&self) {
        let level = json!({"pod-security.kubernetes.io/enforce": "restricted"});
        self.plane.api.apply(&json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": HOME, "labels": level}})).ok();
    }

    /// Runs a Helm command such as `install` on a chart, with the image that `load_plimsoll` made.
    /// The webhook gets the longest timeout, so that no call fails only because the machine is busy.
    pub fn run_helm(mut helm: Command, chart: &std::path::Path, values: &Value) -> Outcome {
        helm.arg("plimsoll").arg(chart).args([
            "-n",
            HOME,
            "--set=image.repository=localhost/plimsoll,image.tag=test,image.pullPolicy=Never",
            "-f",
            "-",
        ]);
        helm.feed(merged(json!({"webhook": {"timeoutSeconds": 30}}), values.clone()).to_string())
    }

    #[track_caller]
    pub fn install(&self, values: &Value) {
        let outcome = Self::run_helm(
            self.plane.helm("upgrade --install --reset-values"),
            &repository("charts/plimsoll"),
            values,
        );
        let logs = || {
            self.plane
                .kubectl(&format!(
                    "logs -n {HOME} -l app.kubernetes.io/name=plimsoll --prefix --tail=20"
                ))
                .run()
                .text()
        };
        assert!(
            outcome.code == 0,
            "{}\n{}\n{}",
            outcome.text(),
            self.plane
                .kubectl("get pods,events -n plimsoll")
                .run()
                .text(),
            logs()
        );
    }
}
