//! The peer for comparison: OPA, with a node-size rule over the same nodes.

use serde_json::{Value, json};
use testbed::{Scratch, tool};

use crate::load::Endpoint;

/// The rule stops at the first node that fits, and gets the nodes' sizes as numbers, so it need not parse them.
const RULE: &str = r#"package system

pod := input.request.object.spec.template.spec

demand(resource) := sum([units.parse(container.resources.requests[resource]) | some container in pod.containers])

cpu := demand("cpu")

memory := demand("memory")

selector := object.get(pod, "nodeSelector", {})

default fits := false

fits if {
	some node in data.nodes
	node.cpu >= cpu
	node.memory >= memory
	object.subset(node.labels, selector)
}

status := {"code": 400, "message": sprintf("no node has cpu %v and memory %v", [cpu, memory])} if not fits

else := {}

main := {
	"apiVersion": "admission.k8s.io/v1",
	"kind": "AdmissionReview",
	"response": {"uid": input.request.uid, "allowed": fits, "status": status},
}
"#;

pub fn start(scratch: &Scratch, nodes: &[Value]) -> Endpoint {
    let number = |node: &Value, resource: &str| {
        node["status"]["allocatable"][resource]
            .as_str()
            .unwrap()
            .trim_end_matches(char::is_alphabetic)
            .parse::<u64>()
            .unwrap()
    };
    let slim = |node: &Value| json!({"labels": node["metadata"]["labels"], "cpu": number(node, "cpu") as f64 / 1000.0, "memory": number(node, "memory") * 1024});
    let data = scratch.write(
        "nodes.json",
        json!({"nodes": nodes.iter().map(slim).collect::<Vec<_>>()}).to_string(),
    );
    Endpoint::spawn(scratch, "/", |port, certificate, key| {
        let mut opa = tool("opa", "opa");
        opa.args([
            "run",
            "--server",
            "--skip-version-check",
            "--log-level=error",
            "--optimize-store-for-read-speed",
            &format!("--addr=https://127.0.0.1:{port}"),
        ]);
        opa.args([
            "--tls-cert-file",
            certificate,
            "--tls-private-key-file",
            key,
            &scratch.write("rule.rego", RULE),
            &data,
        ]);
        opa
    })
}
