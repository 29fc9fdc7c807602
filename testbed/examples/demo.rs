//! What `scripts/demo` runs: `demo PLIMSOLL_BINARY [--keep]`.

use serde_json::json;
use testbed::objects::node;
use testbed::{Chart, ControlPlane, Run, eventually, repository, tool};

fn main() {
    let binary = std::env::args()
        .nth(1)
        .expect("the path of the plimsoll binary");
    println!(
        "Starting etcd, kube-apiserver, kube-controller-manager and kube-scheduler on loopback"
    );
    let plane = ControlPlane::start();
    println!(
        "Adding three Node objects (8, 16 and 8 cpu), installing the chart and starting Plimsoll"
    );
    for (name, cpu) in [("worker-1", 8), ("worker-2", 16), ("worker-3", 8)] {
        plane.api.create(&node(name, cpu, "32Gi")).ok();
    }
    let chart = Chart::install(&plane, &binary, &json!({}));
    let _servers = (chart.webhook(&plane), chart.watcher(&plane));
    plane
        .aim(std::process::Command::new(&binary), "status --wait")
        .succeed();

    let show = |arguments: &str, code: i32, words: &[&str]| {
        println!("$ kubectl {arguments}");
        print!(
            "{}",
            plane
                .kubectl(arguments)
                .current_dir(repository(""))
                .run()
                .shows(code, words)
                .text()
        );
    };
    let scheduled = |app: &str, count: usize| {
        let pods = || {
            plane.api.list(&format!(
                "/api/v1/namespaces/default/pods?labelSelector={app}&fieldSelector=spec.nodeName!="
            ))
        };
        eventually("the pods are scheduled", pods, |pods| pods.len() == count);
    };

    println!("\n1. A request that no node can meet is denied.");
    show(
        "apply -f examples/too-much-cpu.yaml",
        1,
        &["[node-size]", "did you mean 10m"],
    );

    println!("\n2. So are more replicas than the quota will ever allow.");
    show("apply -f examples/quota.yaml", 0, &[]);
    let used = || {
        plane
            .api
            .get("/api/v1/namespaces/default/resourcequotas/team")
            .body["status"]["used"]
            .take()
    };
    eventually("the quota is in force", used, |used| !used.is_null());
    show("apply -f examples/over-quota.yaml", 1, &["[quota]"]);

    println!(
        "\n3. The corrected file is accepted and scheduled. (These nodes have no kubelet, so pods stay Pending.)"
    );
    show("apply -f examples/corrected.yaml", 0, &["created"]);
    scheduled("app=api", 5);
    show(
        "get pods -o custom-columns=POD:.metadata.name,NODE:.spec.nodeName",
        0,
        &["worker-"],
    );

    println!("\n4. A Job's pod is annotated, so that autoscalers leave it alone.");
    show("apply -f examples/job.yaml", 0, &[]);
    scheduled("job-name=report", 1);
    show(
        r"get pods -l job-name=report -o custom-columns=POD:.metadata.name,karpenter.sh/do-not-disrupt:.metadata.annotations.karpenter\.sh/do-not-disrupt",
        0,
        &["true"],
    );

    if std::env::args().any(|argument| argument == "--keep") {
        let kubectl = tool("kubernetes", "kubectl");
        let folders = [kubectl.get_program(), binary.as_ref()].map(|program| {
            std::path::Path::new(program)
                .parent()
                .unwrap()
                .display()
                .to_string()
        });
        println!(
            "\nThe cluster stays up until Ctrl-C. In another terminal:\n\n  export KUBECONFIG={}\n  export PATH={}:$PATH\n",
            plane.kubeconfig,
            folders.join(":")
        );
        loop {
            std::thread::park();
        }
    }
}
