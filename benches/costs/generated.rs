//! More pods than an API server can be given in good time on one machine. This stands between the watcher and the real
//! API server, and answers its lists of Deployments, ReplicaSets and pods with copies of objects that the API server
//! stored. Every other request is passed on, so the watcher's own code reads and keeps everything.

use std::io::{BufRead, BufReader, Write};
use std::net::{Shutdown, TcpListener, TcpStream};
use std::sync::Arc;

use serde_json::{Value, json};
use testbed::{ControlPlane, Process, free_port, within};

use crate::fixtures::{NAMESPACES, node_name};

pub const PODS_EACH: usize = 10;

/// One service as the API server stored it.
pub struct StoredService {
    pub deployment: Value,
    pub set: Value,
    /// The first has restarted.
    pub pods: Vec<Value>,
}

struct Generator {
    /// A Deployment, a ReplicaSet, a pod that has restarted and one that has not, as `with_placeholders` writes them.
    patterns: [String; 4],
    /// The numbers of the services, in the order in which an API server lists them.
    order: Vec<usize>,
    version: Value,
    upstream: u16,
}

pub struct GeneratedCluster {
    pub port: u16,
    _proxy: Process,
}

impl GeneratedCluster {
    pub fn start(plane: &ControlPlane, original: &StoredService, pods: usize) -> Self {
        let upstream = free_port();
        let proxy = plane
            .scratch
            .spawn(&mut plane.kubectl(&format!("proxy --port {upstream}")));
        within(60, "it listens", || {
            TcpStream::connect(("127.0.0.1", upstream)).map_err(|_| proxy.tail())
        });
        let mut order = Vec::from_iter(0..pods / PODS_EACH);
        order.sort_by_cached_key(|n| format!("{}/{n}", n % NAMESPACES));
        let version =
            plane.api.get("/api/v1/pods?limit=1").ok()["metadata"]["resourceVersion"].take();
        let generator = Arc::new(Generator {
            patterns: [
                with_placeholders(&original.deployment, 0),
                with_placeholders(&original.set, 1),
                with_placeholders(&original.pods[0], 2),
                with_placeholders(&original.pods[1], 2),
            ],
            order,
            version,
            upstream,
        });
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let port = listener.local_addr().unwrap().port();
        std::thread::spawn(move || {
            for stream in listener.incoming().flatten() {
                let generator = generator.clone();
                std::thread::spawn(move || generator.serve(stream));
            }
        });
        Self {
            port,
            _proxy: proxy,
        }
    }
}

impl Generator {
    /// Answers one request, and closes the connection.
    fn serve(&self, mut client: TcpStream) -> std::io::Result<()> {
        let (mut request, mut first_line) = (BufReader::new(client.try_clone()?), String::new());
        request.read_line(&mut first_line)?;
        if let Some(page) = first_line.strip_prefix("GET ").and_then(|it| self.page(it)) {
            // Closing a socket that has unread bytes would reset it.
            for _ in request
                .lines()
                .map_while(Result::ok)
                .take_while(|it| !it.is_empty())
            {}
            let head = format!(
                "HTTP/1.1 200 OK\r\nConnection: close\r\nContent-Length: {}\r\n\r\n",
                page.len()
            );
            return client.write_all((head + &page).as_bytes());
        }
        let mut upstream = TcpStream::connect(("127.0.0.1", self.upstream))?;
        upstream.write_all((first_line + "Connection: close\r\n").as_bytes())?;
        let mut sending = upstream.try_clone()?;
        std::thread::spawn(move || std::io::copy(&mut request, &mut sending));
        std::io::copy(&mut upstream, &mut client)?;
        client.shutdown(Shutdown::Both)
    }

    fn page(&self, target: &str) -> Option<String> {
        let (path, query) = target.split(' ').next()?.split_once('?')?;
        let parameter = |name: &str| {
            query
                .split('&')
                .find_map(|it| it.strip_prefix(name)?.parse::<usize>().ok())
        };
        let each = match path {
            _ if query.contains("Selector") => return None,
            "/api/v1/pods" => PODS_EACH,
            "/apis/apps/v1/deployments" | "/apis/apps/v1/replicasets" => 1,
            _ => return None,
        };
        let (start, all) = (parameter("continue=").unwrap_or(0), self.order.len() * each);
        let end = all.min(start + parameter("limit=")?);
        let items = Vec::from_iter(
            (start..end).map(|at| self.object(path, self.order[at / each], at % each)),
        );
        let token = if end < all {
            end.to_string()
        } else {
            String::new()
        };
        let metadata = json!({"resourceVersion": self.version, "continue": token});
        Some(format!(
            r#"{{"metadata":{metadata},"items":[{}]}}"#,
            items.join(",")
        ))
    }

    fn object(&self, path: &str, n: usize, index: usize) -> String {
        let pod = n * PODS_EACH + index;
        let pattern = match path.rsplit('/').next() {
            Some("deployments") => 0,
            Some("replicasets") => 1,
            _ if pod.is_multiple_of(20) => 2,
            _ => 3,
        };
        self.patterns[pattern]
            .replace("<n>", &n.to_string())
            .replace("<uid>", &format!("{n:08x}"))
            .replace("<hash>", &format!("{:010x}", n * 7919))
            .replace("<team>", &(n % NAMESPACES).to_string())
            .replace("<index>", &format!("{index:05}"))
            .replace("<node>", &node_name(pod % 5000))
    }
}

/// Each service gets its own names, labels and image, so that the watcher can share no more than in a real cluster.
/// `level` is 0 for a Deployment, 1 for a ReplicaSet and 2 for a pod.
fn with_placeholders(original: &Value, level: usize) -> String {
    let name = |level: usize| {
        format!(
            "checkout-service-<n>{}",
            ["", "-<hash>", "-<hash>-<index>"][level]
        )
    };
    let uid = |level: usize| {
        format!(
            "<uid>-000{level}-4000-8000-0000000{}",
            ["00000", "00000", "<index>"][level]
        )
    };
    let mut object = original.clone();
    let meta = &mut object["metadata"];
    (meta["name"], meta["uid"]) = (json!(name(level)), json!(uid(level)));
    meta["namespace"] = json!("team-<team>");
    if level > 0 {
        let owner = &mut meta["ownerReferences"][0];
        (owner["name"], owner["uid"]) = (json!(name(level - 1)), json!(uid(level - 1)));
    }
    if level == 2 {
        meta["labels"]["pod-template-hash"] = json!("<hash>");
        object["spec"]["nodeName"] = json!("<node>");
    }
    object
        .to_string()
        .replace("\"shop\"", "\"shop-<n>\"")
        .replace("/service:", "/service-<n>:")
}
