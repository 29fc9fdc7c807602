//! `wait` and `why`: around a command, on other kinds, and with only the `view` role.

use serde_json::{Value, json};
use testbed::objects::{Edit, deployment, object, owned};
use testbed::{Run, eventually, tool};

use crate::case::{BINARY, Case, assert_times_out};

#[test]
fn wait_passes_on_a_commands_output_and_exit_code_and_then_waits_for_what_it_applied() {
    let case = Case::new();
    let around = |flags: &str, words: &[&str]| {
        case.plimsoll(&format!("wait {flags}"))
            .arg("--")
            .args(words)
            .run()
    };
    let noisy =
        around("deploy/api -o json", &["sh", "-c", "echo said; exit 7"]).shows(7, &["said"]);
    assert_eq!(noisy.stdout, "");
    around("deploy/api", &["true"]).shows(0, &["deployment/api is not found"]);
    around("deploy/api", &["/nonexistent"]).shows(2, &["cannot run /nonexistent"]);
    assert_times_out(&["interrupting sleep"], |timeout| {
        around(&format!("deploy/api {timeout}"), &["sleep", "600"])
    });

    // One wait can follow workloads in two namespaces.
    let elsewhere = format!("{}-too", case.namespace);
    case.api.namespace(&elsewhere);
    let items = [
        deployment("idle").replicas(0).within(&elsewhere),
        case.place(deployment("api").pod("nodeSelector: {disk: tape}")),
    ];
    let list = json!({"apiVersion": "v1", "kind": "List", "items": items});
    let file = case.plane.scratch.write("around.json", list.to_string());
    let kubectl = tool("kubernetes", "kubectl");
    let apply = [
        kubectl.get_program().to_str().unwrap(),
        "apply",
        "-f",
        &file,
    ];
    around(&format!("-f {file} --grace 0s"), &apply).shows(
        1,
        &[
            "deployment.apps/api created",
            "deployment/idle",
            "failed: Unschedulable",
        ],
    );

    let on_a_terminal = |timeout: &str| {
        let script = std::process::Command::new("script");
        let wait = format!("{BINARY} wait deploy api {timeout} -n {}", case.namespace);
        case.plane
            .aim(script, "--quiet --return /dev/null --command")
            .arg(wait)
            .run()
    };
    assert_times_out(
        &["0 of 1 done; waiting for deployment/api", "timed out"],
        on_a_terminal,
    );
}

#[test]
fn any_kind_with_a_condition_can_be_waited_for_and_asked_about() {
    let mut case = Case::new();
    case.define("conditions.example.com/v1", "Gadget", true);
    let gadget = |name: &str, condition: &str| {
        object("conditions.example.com/v1", "Gadget", name)
            .with(&format!("status: {{conditions: [{condition}]}}"))
    };
    for (name, condition) in [
        ("ready", "{type: Ready, status: 'True'}"),
        (
            "complete",
            "{type: Complete, status: 'True'}, {type: Failed, status: 'False'}",
        ),
        (
            "failed",
            "{type: Failed, status: 'True', reason: Jammed, message: a cog is stuck}",
        ),
        (
            "outdated",
            "{type: Failed, status: 'True', observedGeneration: 0}",
        ),
        ("working", "{type: Ready, status: 'False', reason: Winding}"),
        ("mute", ""),
    ] {
        case.put(gadget(name, condition));
    }
    let parent = case.put(gadget("parent", "{type: Ready, status: 'False'}"));
    case.put(owned(deployment("child").requests("cpu: 64"), &parent));
    let run = |arguments: &str| case.plimsoll(arguments).run();
    run("wait gadgets ready complete --settle 0s")
        .shows(0, &["gadget/ready: ready", "gadget/complete: ready"]);
    run("wait gadgets.conditions.example.com/failed")
        .shows(1, &["failed: Failed=True (Jammed): a cog is stuck"]);
    assert_times_out(
        &["Winding", "no Ready, Complete or Failed condition"],
        |timeout| {
            run(&format!(
                "wait gadget outdated working mute --grace 0s {timeout}"
            ))
        },
    );
    run("wait gadget/parent").shows(1, &["gadget/parent: failed: Unschedulable", "fix:"]);
    run("wait gadget/absent").shows(2, &["not found"]);
    run("wait gizmo/x").shows(2, &["the cluster has no kind \"gizmo\""]);

    run("why gadget ready working").shows(
        0,
        &[
            "Gadget \"ready\": nothing is wrong",
            "Ready=False (Winding)",
        ],
    );
    run("why gadget/failed gadget/parent deploy/child").shows(
        1,
        &[
            "a cog is stuck",
            "Gadget \"parent\": Blocked",
            "Deployment \"child\": Blocked",
        ],
    );
    run("why gadget/mute").shows(2, &["no pods, and no Ready"]);
}

#[test]
fn with_only_view_the_watchers_diagnosis_makes_up_for_the_nodes() {
    let mut case = Case::new();
    case.start_watcher();
    case.put(deployment("huge").requests("cpu: 64"));
    case.put(deployment("fine"));
    case.start_pods("fine", 1);
    let viewer = case.tenant_flag("view");
    let run = |arguments: &str| case.plimsoll(&format!("{arguments} {viewer}")).run();
    let is_told = |why: &Value| why["workloads"][1]["outlook"] == "NeedsChange";
    let why = eventually(
        "why has the watcher's view",
        || run("why deploy fine huge -o json").json(),
        is_told,
    );
    assert!(
        why["workloads"][1]["message"]
            .as_str()
            .unwrap()
            .contains("the largest node"),
        "{why}"
    );
    run("wait deploy/fine --settle 0s").shows(0, &["ready"]);
    run("wait deploy/huge --grace 1h --timeout 2m")
        .shows(1, &["failed: Unschedulable", "the largest node"]);
}
