//! `plimsoll check` on files, and the command line in general.

use std::process::Command;

use serde_json::{Value, json};
use testbed::objects::{Edit, deployment, limit_range, node, quota, workload};
use testbed::{Run, Scratch, repository};

const BINARY: &str = env!("CARGO_BIN_EXE_plimsoll");

pub fn plimsoll(arguments: &str) -> Command {
    let mut command = Command::new(BINARY);
    command
        .env_clear()
        .env("HOME", "/nonexistent")
        .current_dir(repository(""))
        .args(arguments.split_whitespace());
    command
}

fn example() -> String {
    std::fs::read_to_string(repository("examples/too-much-cpu.yaml")).unwrap()
}

#[test]
fn without_a_cluster_check_still_finds_mistakes_and_gives_file_and_line() {
    let words = [
        "examples/too-much-cpu.yaml:18: denied [node-size]",
        "did you mean 10m",
        "no cluster is configured",
    ];
    assert!(
        !plimsoll("check -f examples/too-much-cpu.yaml")
            .run()
            .shows(1, &words)
            .text()
            .contains('\u{1b}')
    );
    plimsoll("check -f examples/corrected.yaml -f examples/job.yaml")
        .run()
        .shows(0, &["2 workloads checked: 0 denials, 0 warnings"]);
    let report =
        plimsoll("check -f examples/over-quota.yaml -f examples/quota.yaml -n shop -o json")
            .run()
            .shows(1, &[])
            .json();
    let finding = json!({
        "file": "examples/over-quota.yaml", "line": 7, "namespace": "shop", "kind": "Deployment", "name": "api",
        "check": "quota", "verdict": "denied", "path": "spec.replicas", "remark": null,
        "message": "5 pods need requests.cpu 5 (1 each); ResourceQuota \"team\" allows 4 in all",
        "fix": "run at most 4 replicas, ask for less in each, or raise the quota to 5",
    });
    assert_eq!(
        (&report["findings"], &report["checked"], &report["errors"]),
        (&json!([finding]), &json!(1), &json!([]))
    );
}

#[test]
fn the_readme_shows_real_output() {
    let readme = std::fs::read_to_string(repository("README.md")).unwrap();
    let (arguments, shown) = readme
        .split_once("$ plimsoll ")
        .unwrap()
        .1
        .split_once('\n')
        .unwrap();
    assert_eq!(
        plimsoll(arguments).run().stdout,
        shown.split("```").next().unwrap()
    );
}

#[test]
fn the_workloads_of_a_namespace_are_summed_against_its_quota() {
    let asks = |name: &str| deployment(name).replicas(3);
    let input = |second: Value| {
        json!({"apiVersion": "v1", "kind": "List", "items": [asks("a"), second, quota("cpu: 4"), limit_range("default: {cpu: 1}")]}).to_string()
    };
    plimsoll("check -f -").feed(input(asks("b"))).shows(
        1,
        &[
            "[quota-remaining] Deployment \"b\"",
            "Deployment \"a\" holds 3",
        ],
    );
    plimsoll("check -f -")
        .feed(input(asks("b").within("elsewhere")))
        .shows(0, &["0 warnings"]);
    plimsoll("check -f -")
        .feed(input(workload("Job", "b").limits("cpu: 2")))
        .shows(0, &["1 warning"]);
    plimsoll("check -f - --strict")
        .feed(input(workload("Job", "b").limits("cpu: 2")))
        .shows(1, &["1 warning"]);
}

#[test]
fn manifests_as_people_save_them_give_the_same_result() {
    let clean = example();
    let finding = |bytes: &[u8]| {
        plimsoll("check -f - -o json")
            .feed(bytes)
            .shows(1, &[])
            .json()["findings"][0]
            .take()
            .with("line: null")
    };
    let as_json = testbed::objects::yaml(&clean);
    let anchored = clean
        .replace(
            "spec:\n  selector",
            "x: &small {cpu: 10M}\nspec:\n  replicas:\n  selector",
        )
        .replace("cpu: 10M\n", "<<: *small\n");
    let utf16: Vec<u8> = format!("\u{feff}{}", clean.replace('\n', "\r\n"))
        .encode_utf16()
        .flat_map(u16::to_le_bytes)
        .collect();
    for saved in [
        format!("\u{feff}---\n# Source: empty.yaml\n---\n{{apiVersion: v1, kind: Service}}\n---\n{clean}---\n").into_bytes(),
        format!("{as_json:#}").into_bytes(),
        json!({"apiVersion": "apps/v1", "kind": "DeploymentList", "items": [as_json.clone().with("{kind: null, apiVersion: null}")]}).to_string().into_bytes(),
        clean.replace("cpu: 10M", "cpu: 10000000").into_bytes(),
        clean.replace("cpu: 10M", "cpu: 1e7").into_bytes(),
        anchored.into_bytes(),
        utf16,
    ] {
        assert_eq!(finding(&saved), finding(clean.as_bytes()), "{}", String::from_utf8_lossy(&saved));
    }
}

#[test]
fn bad_input_is_named_with_its_line_and_the_other_files_are_still_checked() {
    let scratch = Scratch::default();
    scratch.write("all/a-broken.yaml", "kind: Pod\nspec: [1,\nmetadata: }\n");
    scratch.write("all/b-quantity.yml", example().replace("128Mi", "128MB"));
    scratch.write(
        "all/c-template.yaml",
        example().replace("10M", "{{ .Values.cpu }}"),
    );
    scratch.write(
        "all/d-quota.yaml",
        "apiVersion: v1\nkind: ResourceQuota\nspec:\n  hard:\n    cpu: four\n",
    );
    scratch.write("all/deeper/e.yaml", example());
    scratch.write("all/notes.txt", "not: [yaml");
    plimsoll(&format!("check -f {} -f absent.yaml", scratch.path("all"))).run().shows(
        2,
        &[
            "a-broken.yaml:2: not valid YAML: mismatched bracket",
            "b-quantity.yml:19: spec.template.spec.containers[0].resources.requests.memory: \"128MB\" is not a quantity",
            "c-template.yaml:18: this is a template that has not been rendered",
            "d-quota.yaml:5: spec.hard.cpu",
            "absent.yaml: No such file",
            "e.yaml:18: denied",
            "5 input errors",
        ],
    );
    for (right, wrong) in [
        ("Deployment", "deployment"),
        ("Deployment", "Deploymnet"),
        ("apps/v1", "v1"),
        ("apiVersion: apps/v1", ""),
    ] {
        plimsoll("check -f -")
            .feed(example().replace(right, wrong))
            .shows(2, &["did you mean Deployment in apps/v1?"]);
    }
    plimsoll("check -f -")
        .feed(example().replace("kind: Deployment", ""))
        .shows(2, &["has no kind"]);
    plimsoll("check -f /dev/zero")
        .run()
        .shows(2, &["larger than 64 MiB"]);
}

#[test]
fn text_from_a_manifest_cannot_command_a_terminal_or_a_runner() {
    let hostile = deployment("x")
        .requests("cpu: 10M")
        .container("name: \"a\\e[2J\\n::stop-commands::t 100%0A ##[error]\"")
        .to_string();
    for (format, commands) in [("text", 0), ("json", 0), ("github", 1)] {
        let text = plimsoll(&format!("check -f - -o {format}"))
            .feed(&hostile)
            .shows(1, &[])
            .text();
        assert!(!text.contains('\u{1b}') && !text.contains("##["), "{text}");
        assert_eq!(
            text.lines()
                .filter(|line| line.trim_start().starts_with("::"))
                .count(),
            commands,
            "{text}"
        );
    }
    plimsoll("check -f - -o github").feed(&hostile).shows(
        1,
        &[
            "::error file=<stdin>,line=1,title=plimsoll node-size::",
            "100%250A",
        ],
    );
}

#[test]
fn a_cluster_file_and_a_policy_file_can_replace_a_cluster() {
    let scratch = Scratch::default();
    let cluster = scratch.write("cluster.json", node("small", 2, "4Gi").to_string());
    let check = |policy: &str| {
        let policy = scratch.write("policy.yaml", policy);
        plimsoll(&format!("check -f - --cluster {cluster} --policy {policy}"))
            .feed(deployment("a").requests("cpu: 3").to_string())
    };
    check("").shows(1, &["the largest node, small, has 2"]);
    check("mode: warn").shows(0, &["would be denied"]);
    check("{kind: ConfigMap, data: {policy.yaml: 'checks: {node-size: ignore}'}}")
        .shows(0, &["0 warnings"]);
    check("\nmdoe: warn").shows(2, &["policy.yaml, line 2", "did you mean \"mode\"?"]);
}

#[test]
fn it_behaves_as_a_kubectl_plugin_should() {
    let scratch = Scratch::default();
    std::os::unix::fs::symlink(BINARY, scratch.path("kubectl-plimsoll")).unwrap();
    let kubectl = |arguments: &[&str]| {
        testbed::tool("kubernetes", "kubectl")
            .env("PATH", scratch.path(""))
            .arg("plimsoll")
            .args(arguments)
            .run()
    };
    kubectl(&["wait", "--help"]).shows(0, &["Usage: kubectl plimsoll wait", "Examples:"]);
    kubectl(&["--version"]).shows(0, &[env!("CARGO_PKG_VERSION")]);
    plimsoll("completion zsh")
        .run()
        .shows(0, &["#compdef plimsoll", "--grace"]);
    for (arguments, words) in [
        ("check", "no cluster"),
        ("wait", "required"),
        ("wait deploy/x --grace 5", "not a duration"),
        ("why", "no cluster"),
        ("status", "no cluster"),
    ] {
        plimsoll(arguments).run().shows(2, &[words]);
    }
    let coloured = |variable: &str| {
        plimsoll("check -f examples/too-much-cpu.yaml")
            .env("CLICOLOR_FORCE", "1")
            .env(variable, "1")
            .run()
            .stdout
            .contains('\u{1b}')
    };
    assert!(coloured("OTHER") && !coloured("NO_COLOR"));
}

#[test]
fn input_that_was_not_checked_is_reported() {
    for empty in ["", "# nothing\n---\n", "replicaCount: 3"] {
        plimsoll("check -f -")
            .feed(empty)
            .shows(2, &["holds no Kubernetes object"]);
    }
    let unknown = example()
        .replace("apps/v1", "example.com/v1")
        .replace("Deployment", "Widget");
    plimsoll("check -f -").feed(unknown).shows(
        0,
        &[
            "Widget of example.com/v1 holds containers",
            "0 workloads checked",
        ],
    );
}

#[test]
fn a_policy_flag_wins_over_the_input_and_a_missing_bar_is_named() {
    let scratch = Scratch::default();
    let map = |policy: &str| {
        format!(
            "apiVersion: v1\nkind: ConfigMap\nmetadata: {{name: plimsoll-policy, namespace: plimsoll}}\ndata:\n  policy.yaml:{policy}\n    mode: warn\n"
        )
    };
    let input = format!("{}---\n{}", map(" |"), example());
    let enforcing = scratch.write("enforce.yaml", "mode: enforce");
    plimsoll("check -f -")
        .feed(&input)
        .shows(0, &["would be denied"]);
    plimsoll(&format!("check -f - --policy {enforcing}"))
        .feed(&input)
        .shows(1, &["1 denial"]);
    let barless = scratch.write("barless.yaml", map(""));
    for arguments in [
        "check -f examples/job.yaml --policy",
        "check -f",
        "policy --policy",
    ] {
        plimsoll(&format!("{arguments} {barless}"))
            .run()
            .shows(2, &["5: ", "the | is missing after \"policy.yaml:\""]);
    }
}

#[test]
fn a_kustomization_is_judged_as_it_is_rendered() {
    let scratch = Scratch::default();
    scratch.write("app/api.yaml", deployment("api").to_string());
    scratch.write(
        "app/size.yaml",
        deployment("api").requests("cpu: 10M").to_string(),
    );
    scratch.write(
        "app/kustomization.yaml",
        "{namePrefix: prod-, resources: [api.yaml], patches: [{path: size.yaml}]}",
    );
    let kubectl = testbed::tool("kubernetes", "kubectl");
    let tools = std::path::Path::new(kubectl.get_program())
        .parent()
        .unwrap();
    let check = |folder: &str| {
        plimsoll(&format!("check -k {}", scratch.path(folder)))
            .env("PATH", tools)
            .run()
    };
    check("app").shows(
        1,
        &["app/kustomization.yaml:1: denied [node-size] Deployment \"prod-api\""],
    );
    check("absent").shows(2, &["kubectl kustomize failed"]);
}

#[test]
fn input_that_would_take_far_more_memory_than_its_size_is_refused_and_its_twin_is_read() {
    let check = |text: String| plimsoll("check -f -").feed(text);
    let values = |count: usize, each: &str| format!("kind: A\nspec: [{}]", each.repeat(count));
    check(values(250_001, "1,")).shows(2, &["<stdin>:2", "more than one for each 10 bytes"]);
    check(values(250_001, "1234567890,")).shows(2, &["this object has over 250000 values"]);
    check(values(200_000, "1,")).shows(0, &[]);
    let holders = |count: usize| "---\n{kind: A, containers: [{}]}\n".repeat(count);
    check(holders(20_001)).shows(2, &["<stdin>:40002", "more than 20,000 workloads"]);
    check(holders(20_000)).shows(0, &[]);
}
