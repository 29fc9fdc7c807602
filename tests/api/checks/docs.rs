//! The examples of `docs/checks.md`, applied for real.

use testbed::objects::{Edit, merge, node, pod_spec, workload, yaml};

use crate::case::Case;

/// Each `###` section has up to three blocks: YAML of the objects that already exist (optional), YAML of
/// part of a Deployment, and the text of Plimsoll's answer.
#[test]
fn each_example_gets_the_answer_that_is_shown() {
    let page = std::fs::read_to_string(testbed::repository("docs/checks.md")).unwrap();
    let sections: Vec<&str> = page.split("\n### ").skip(1).collect();
    assert_eq!(sections.len(), 16);
    for section in sections {
        let blocks = |language: &str| {
            section
                .split(&format!("```{language}\n"))
                .skip(1)
                .map(|rest| rest.split("```").next().unwrap())
                .collect::<Vec<_>>()
        };
        let objects = blocks("yaml")
            .into_iter()
            .flat_map(|block| block.split("---\n"))
            .map(yaml)
            .map(|mut part| {
                let mut whole = match part["kind"].as_str().unwrap_or("Deployment") {
                    kind @ ("Deployment" | "DaemonSet") => {
                        workload(kind, part["name"].as_str().unwrap_or("api"))
                    }
                    _ => return part,
                };
                let fields = part.as_object_mut().unwrap();
                fields.retain(|key, _| key != "kind" && key != "name");
                for (key, value) in std::mem::take(fields) {
                    match key.as_str() {
                        "annotations" => whole["metadata"][key] = value,
                        "labels" => merge(&mut whole["spec"]["template"]["metadata"][key], value),
                        "replicas" => whole["spec"][key] = value,
                        "resources" | "image" => {
                            merge(&mut pod_spec(&mut whole)["containers"][0][key], value)
                        }
                        _ => pod_spec(&mut whole)[key] = value,
                    }
                }
                whole
            });
        let mut given: Vec<_> = objects.collect();
        let subject = given.pop().unwrap();
        let pods = |object: &serde_json::Value| object["spec"]["replicas"].as_u64().unwrap_or(0);
        let nodes = ["worker-1", "worker-2", "worker-3"]
            .map(|name| node(name, 8, "32Gi").with("metadata: {labels: {disktype: ssd}}"));
        let mut case = Case::with_nodes(nodes.into_iter().chain(given.clone()));
        let has = |kind: &str| given.iter().any(|object| object["kind"] == kind);
        if has("DaemonSet") {
            case.await_daemons();
        }
        if let used @ 1.. = given.iter().map(pods).sum::<u64>()
            && has("ResourceQuota")
        {
            case.await_used("cpu", &used.to_string());
        }
        let reply = case.api.dry_run(&case.place(subject));
        let words = |text: &str| {
            text.replace(&case.namespace, "shop")
                .split_whitespace()
                .collect::<Vec<_>>()
                .join(" ")
        };
        let answer = words(&format!("{} {}", reply.message(), reply.warnings.join(" ")));
        assert!(
            answer.contains(&words(blocks("text")[0])),
            "{}\nreally gives: {answer}",
            section.lines().next().unwrap()
        );
    }
}
