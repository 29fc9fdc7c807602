//! `check`'s reports for CI systems, in SARIF, GitLab and JUnit format.

use std::collections::BTreeSet;

use quick_xml::Reader;
use quick_xml::events::Event;
use serde_json::{Value, json};
use testbed::objects::{Edit, deployment};
use testbed::{Outcome, Run, Scratch};

use crate::check::plimsoll;

/// Checks a good workload, a warning, the same denial twice under an awkward name, and a broken file.
fn check(flags: &str) -> Outcome {
    let scratch = Scratch::default();
    let mut denied = deployment("denied").requests("cpu: 10M");
    denied["spec"]["template"]["spec"]["containers"][0]["name"] =
        "<a b='&'/>]]>\u{1b}\u{ffff} [x](y) {0} [[ATTACHMENT|z]]".into();
    let warned = deployment("warned").requests("memory: 100m");
    scratch.write(
        "a #1.json",
        json!({"kind": "List", "items": [deployment("fine"), warned, denied, denied]}).to_string(),
    );
    scratch.write("broken.yaml", "a: [\n");
    plimsoll(&format!("check -f . {flags}"))
        .current_dir(scratch.path(""))
        .run()
        .shows(2, &["1 input error"])
}

fn each(list: &Value, pointer: &str) -> Vec<Value> {
    list.as_array()
        .unwrap()
        .iter()
        .map(|item| item.pointer(pointer).unwrap().clone())
        .collect()
}

#[test]
fn sarif_has_a_rule_a_level_and_a_place_for_each_result() {
    let log = check("-o sarif").json();
    let (run, results) = (&log["runs"][0], &log["runs"][0]["results"]);
    assert_eq!(
        (
            &log["version"],
            &run["invocations"][0]["executionSuccessful"]
        ),
        (&json!("2.1.0"), &json!(false))
    );
    assert_eq!(
        each(&run["tool"]["driver"]["rules"], "/id"),
        ["input", "node-size", "units"]
    );
    assert_eq!(
        each(results, "/ruleId"),
        ["units", "node-size", "node-size", "input"]
    );
    assert_eq!(
        each(results, "/level"),
        ["warning", "error", "error", "error"]
    );
    let files = each(
        results,
        "/locations/0/physicalLocation/artifactLocation/uri",
    );
    assert_eq!(files[2..], ["a%20%231.json", "broken.yaml"]);
    assert!(
        results[1]["message"]["text"]
            .as_str()
            .unwrap()
            .contains(r"\[x\](y) {{0}}")
    );
}

#[test]
fn gitlabs_issues_have_distinct_and_stable_fingerprints() {
    let issues = check("-o gitlab").json();
    assert_eq!(
        each(&issues, "/severity"),
        ["minor", "blocker", "blocker", "critical"]
    );
    assert_eq!(
        issues[0]["location"],
        json!({"path": "a #1.json", "lines": {"begin": 1}})
    );
    assert_eq!(each(&issues, "/check_name")[0], "units");
    let fingerprints = each(&issues, "/fingerprint");
    assert_eq!(
        fingerprints
            .iter()
            .map(Value::as_str)
            .collect::<BTreeSet<_>>()
            .len(),
        4
    );
    assert_eq!(
        each(&check("-o gitlab").json(), "/fingerprint"),
        fingerprints
    );
}

#[test]
fn junit_has_a_test_for_each_workload_and_no_markup_from_a_manifest() {
    let elements = |xml: &str| {
        let (mut reader, mut names) = (Reader::from_str(xml), Vec::new());
        loop {
            match reader.read_event().unwrap() {
                Event::Start(tag) | Event::Empty(tag) => {
                    names.push(tag.split(' ').next().unwrap().to_owned())
                }
                Event::Eof => return names.join(" "),
                _ => {}
            }
        }
    };
    let xml = check("-o junit")
        .shows(2, &[r#"tests="5" failures="2" errors="1""#])
        .stdout;
    assert_eq!(
        elements(&xml),
        "testsuites testsuite testcase testcase system-out testcase failure testcase failure testcase error system-out"
    );
    assert!(!xml.contains(['\u{1b}', '\u{ffff}']) && !xml.contains("[[ATTACHMENT"));
    check("-o junit --strict").shows(2, &[r#"failures="3""#]);
}
