//! etcd, kube-apiserver, kube-controller-manager and kube-scheduler, as processes.

use std::process::Command;
use std::sync::Mutex;

use base64::Engine;
use serde_json::json;

use crate::{Api, Process, Scratch, free_port, tls, tool, within};

pub struct ControlPlane {
    pub api: Api,
    pub kubeconfig: String,
    pub clients: tls::ClientAuthority,
    controllers: Mutex<Vec<Process>>,
    api_server: Mutex<Option<Process>>,
    api_server_flags: Vec<String>,
    certificate: String,
    _etcd: Process,
    pub scratch: Scratch,
}

impl ControlPlane {
    /// Starts all four components on loopback.
    pub fn start() -> Self {
        Self::start_at("127.0.0.1").with_controllers()
    }

    /// Starts only etcd and the API server. `address` is loopback, or the sandbox's address.
    pub fn start_at(address: &str) -> Self {
        let scratch = Scratch::default();
        let [clients, peers] = [(); 2].map(|()| format!("http://127.0.0.1:{}", free_port()));
        let etcd = scratch.spawn(tool("kubernetes", "etcd").args([
            "--data-dir=etcd",
            "--unsafe-no-fsync",
            "--quota-backend-bytes=8000000000",
            &format!("--listen-client-urls={clients}"),
            &format!("--advertise-client-urls={clients}"),
            &format!("--listen-peer-urls={peers}"),
        ]));

        let (certificate, key) = tls::self_signed(&[address, "10.78.0.1"]);
        let (signer, token, port) = (
            tls::key_pair(),
            format!("{:032x}", fastrand::u128(..)),
            free_port(),
        );
        let authority = tls::ClientAuthority::default();
        let flags = [
            ("etcd-servers", clients),
            ("bind-address", address.into()),
            ("advertise-address", address.into()),
            ("secure-port", port.to_string()),
            (
                "endpoint-reconciler-type",
                if address == "127.0.0.1" {
                    "none"
                } else {
                    "lease"
                }
                .into(),
            ),
            ("tls-cert-file", scratch.write("server.crt", &certificate)),
            ("tls-private-key-file", scratch.write("server.key", key)),
            (
                "token-auth-file",
                scratch.write("tokens.csv", format!("{token},admin,admin,system:masters")),
            ),
            (
                "client-ca-file",
                scratch.write("clients.crt", &authority.certificate),
            ),
            ("authorization-mode", "RBAC".into()),
            ("service-cluster-ip-range", "10.78.0.0/16".into()),
            (
                "service-account-issuer",
                "https://kubernetes.default.svc".into(),
            ),
            (
                "service-account-key-file",
                scratch.write("accounts.pub", signer.public_key_pem()),
            ),
            (
                "service-account-signing-key-file",
                scratch.write("accounts.key", signer.serialize_pem()),
            ),
            ("kubelet-preferred-address-types", "InternalIP".into()),
            // With this and the node lifecycle controller off, a Node with no kubelet can be scheduled on.
            ("disable-admission-plugins", "TaintNodesByCondition".into()),
        ];
        let mut plane = Self {
            api: Api::new(&format!("https://{address}:{port}"), &certificate, &token),
            kubeconfig: String::new(),
            clients: authority,
            controllers: Mutex::default(),
            api_server: Mutex::default(),
            api_server_flags: flags
                .iter()
                .map(|(flag, value)| format!("--{flag}={value}"))
                .collect(),
            certificate,
            _etcd: etcd,
            scratch,
        };
        plane.kubeconfig = plane.write_kubeconfig("kubeconfig", &token, "default");
        plane.start_api_server();
        plane
    }

    pub fn with_controllers(self) -> Self {
        let common = [
            "--kubeconfig=kubeconfig",
            "--leader-elect=false",
            "--secure-port=0",
            "--kube-api-qps=500",
            "--kube-api-burst=1000",
        ];
        let manager = self.scratch.spawn(
            tool("kubernetes", "kube-controller-manager")
                .args(common)
                .args([
                    "--controllers=*,-node-lifecycle-controller",
                    "--use-service-account-credentials",
                    "--service-account-private-key-file=accounts.key",
                    "--root-ca-file=server.crt",
                    "--horizontal-pod-autoscaler-sync-period=1s",
                    "--flex-volume-plugin-dir=volume-plugins",
                ]),
        );
        let scheduler = self
            .scratch
            .spawn(tool("kubernetes", "kube-scheduler").args(common));
        let account = || {
            self.api
                .get("/api/v1/namespaces/default/serviceaccounts/default")
        };
        within(120, "the controllers run", || {
            account()
                .is_ok()
                .then_some(())
                .ok_or_else(|| manager.tail())
        });
        self.controllers
            .lock()
            .unwrap()
            .extend([manager, scheduler]);
        self
    }

    pub fn start_api_server(&self) {
        let process = self
            .scratch
            .spawn(tool("kubernetes", "kube-apiserver").args(&self.api_server_flags));
        let is_up = || {
            self.api.get("/readyz").is_ok() && self.api.get("/api/v1/namespaces/default").is_ok()
        };
        within(180, "the API server is ready", || {
            is_up().then_some(()).ok_or_else(|| process.tail())
        });
        *self.api_server.lock().unwrap() = Some(process);
    }

    pub fn stop_api_server(&self) {
        *self.api_server.lock().unwrap() = None;
    }

    fn write_kubeconfig(&self, file: &str, token: &str, namespace: &str) -> String {
        let authority = base64::engine::general_purpose::STANDARD.encode(&self.certificate);
        let config = json!({
            "apiVersion": "v1",
            "kind": "Config",
            "current-context": "testbed",
            "clusters": [{"name": "testbed", "cluster": {"server": self.api.url, "certificate-authority-data": authority}}],
            "users": [{"name": "testbed", "user": {"token": token}}],
            "contexts": [{"name": "testbed", "context": {"cluster": "testbed", "user": "testbed", "namespace": namespace}}],
        });
        self.scratch.write(file, config.to_string())
    }

    fn token_of(&self, namespace: &str, account: &str) -> String {
        let path = format!("/api/v1/namespaces/{namespace}/serviceaccounts/{account}/token");
        let issued = self
            .api
            .post(&path, &json!({"spec": {"expirationSeconds": 7 * 86_400}}))
            .ok();
        issued["status"]["token"].as_str().unwrap().into()
    }

    /// A kubeconfig with the rights of a service account, and no more.
    pub fn kubeconfig_of(&self, namespace: &str, account: &str) -> String {
        let file = format!("{account}-{:x}", fastrand::u32(..));
        self.write_kubeconfig(&file, &self.token_of(namespace, account), namespace)
    }

    /// A client with the rights of a service account, and no more.
    pub fn api_of(&self, namespace: &str, account: &str) -> Api {
        Api::new(
            &self.api.url,
            &self.certificate,
            &self.token_of(namespace, account),
        )
    }

    /// Points a command at this cluster, and keeps it away from the user's own settings.
    pub fn aim(&self, mut command: Command, arguments: &str) -> Command {
        command
            .env("KUBECONFIG", &self.kubeconfig)
            .env("HOME", self.scratch.path("home"))
            .args(arguments.split_whitespace());
        for variable in [
            "XDG_CACHE_HOME",
            "XDG_CONFIG_HOME",
            "XDG_DATA_HOME",
            "HTTPS_PROXY",
            "https_proxy",
        ] {
            command.env_remove(variable);
        }
        command
    }

    pub fn kubectl(&self, arguments: &str) -> Command {
        self.aim(tool("kubernetes", "kubectl"), arguments)
    }

    pub fn helm(&self, arguments: &str) -> Command {
        self.aim(tool("kubernetes", "helm"), arguments)
    }
}
