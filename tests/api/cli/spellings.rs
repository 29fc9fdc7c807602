//! `check` against real kubectl, on the many ways to spell one manifest.

use std::collections::BTreeSet;

use serde_json::Value;
use testbed::objects::{Edit, deployment, quota};
use testbed::{Outcome, Run};

use crate::case::Case;

const PLAIN: &str = "\
apiVersion: apps/v1
kind: Deployment
metadata:
  name: api
  annotations: {note: text}
spec:
  replicas: 1
  selector: {matchLabels: {app: api}}
  template:
    metadata: {labels: {app: api}}
    spec:
      hostNetwork: false
      containers:
      - name: app
        image: app
        resources: {requests: {cpu: 64}}
";

/// Each entry is a piece of `PLAIN`, and the spellings that replace it.
const RESPELLINGS: &[(&str, &[&str])] = &[
    (
        "64",
        &[
            "0x40",
            "0X40",
            "0100",
            "0o100",
            "0b1000000",
            "010",
            "09",
            "6_4",
            "+64",
            "64.",
            "6.4e1",
            ".64e2",
            "64e0",
            "'64'",
            "\"6\\x34\"",
            "!!str 64",
            "!!int '0x40'",
            "!!float 64",
            "!own 0100",
            "!!binary NjQ=",
            "~",
            "+0x40",
        ],
    ),
    (
        "cpu: 64",
        &[
            "cpu: 1, cpu: 64",
            "cpu: 64, <<: {cpu: 1}",
            "<<: {cpu: 1}, cpu: 64",
            "<<: [{cpu: 64}, {cpu: 1}]",
            "<<: {cpu: 1}, <<: {cpu: 64}",
            "\"cpu\":64",
            "? cpu : 64",
            "cpu: 64,",
            "cpu:\t64",
            "\n cpu: 64\n",
            "cpu: &n 64, memory: *n",
        ],
    ),
    (
        "text",
        &[
            "0-100",
            "1e",
            "12:30",
            "2024-01-02",
            "1.2.3",
            "0x",
            "_1",
            "._5",
            "+",
            "=",
            "<<",
            "yES",
            "nan",
            "inf",
            "-a",
            "a:b",
            "a#b",
            "''",
            "~",
            "'a\nb'",
            "\"a\\\n  b\"",
            "\"\\ \\N\\_\\e\"",
            "'a', on: b, 010: c, 1.5: d",
        ],
    ),
    (
        "hostNetwork: false",
        &[
            "hostNetwork: y",
            "hostNetwork: N",
            "hostNetwork: off",
            "hostNetwork: !!bool 'no'",
            "hostNetwork:",
            "serviceAccount: absent",
            "serviceAccount: absent\n      serviceAccountName: default",
            "nodeSelector: {y: a}",
            "nodeSelector: {disk: null}",
            "nodeSelector: {'<<': a}",
            "hostname: \"a\"#note",
            "hostname: >-\n        a",
            "hostname: a\t# note",
            "tolerations: [{operator: Exists},\n      ]",
        ],
    ),
    (
        "replicas: 1",
        &[
            "replicas: 1.0",
            "replicas: 0x1",
            "replicas: 1e0",
            "replicas: -0",
            "replicas:\n    1",
        ],
    ),
    (
        "apiVersion: apps/v1\n",
        &[
            "---\napiVersion: apps/v1\n",
            "---# note\napiVersion: apps/v1\n",
            "--- # note\n---\t\napiVersion: apps/v1\n",
            "\u{feff}apiVersion: apps/v1\n",
            "null\n---\napiVersion: apps/v1\n",
            "{apiVersion: v1, kind: List, items: []}\n...\n---\napiVersion: apps/v1\n",
            "apiVersion: v1\nkind: ConfigMap\nmetadata: {name: a}\ndata:\n  a: |\n    ---\n---# note\napiVersion: apps/v1\n",
        ],
    ),
    ("\n", &["\r\n", " \n", "\n\n", " # note\n"]),
];

/// Spellings that kubectl or the API server refuses, and that `check` must refuse too.
const MISTAKES: &[(&str, &[&str])] = &[
    (
        "apps/v1",
        &[
            "app/v1",
            "apps/v2",
            "apps/v1beta1",
            "extensions/v1beta1",
            "Apps/v1",
            "apps",
            "apps.k8s.io/v1",
        ],
    ),
    ("64", &["64 cores", "y", "[64]"]),
    ("text", &["y", "1"]),
    (
        "replicas: 1",
        &["replicas: '1'", "replicas: 1.5", "replicas: *absent"],
    ),
];

fn variants(table: &[(&str, &[&str])]) -> Vec<(String, String)> {
    let each = table
        .iter()
        .flat_map(|(old, new)| new.iter().map(move |new| (*old, *new)));
    each.map(|(old, new)| (format!("{old:?} as {new:?}"), PLAIN.replace(old, new)))
        .collect()
}

/// The findings for a file, or `Err` if the file was refused as malformed. A denial is given with its
/// message, which shows the number that was read. A warning is given only by the name of its check.
type Answer = Result<BTreeSet<String>, String>;

fn of_kubectl(outcome: &Outcome) -> Answer {
    let finding = |line: &str| match line.strip_prefix("Warning: [") {
        Some(warning) => Some(warning.split_once(']')?.0.to_owned()),
        None => Some(line.strip_prefix("  [")?.to_owned()),
    };
    if outcome.code != 0 && !outcome.stderr.contains("can never run") {
        return Err(outcome.stderr.clone());
    }
    Ok(outcome.stderr.lines().filter_map(finding).collect())
}

fn of_check(report: &Value, file: &str) -> Answer {
    let of_file = |list: &str| {
        report[list]
            .as_array()
            .unwrap()
            .iter()
            .filter(|entry| entry["file"] == file)
    };
    let finding = |finding: &Value| {
        let [check, message] = ["check", "message"].map(|key| finding[key].as_str().unwrap());
        if finding["verdict"] == "denied" {
            format!("{check}] {message}.")
        } else {
            check.to_owned()
        }
    };
    match of_file("errors").next() {
        Some(error) => Err(error.to_string()),
        None => Ok(of_file("findings").map(finding).collect()),
    }
}

fn answers(case: &Case, folder: &str, variants: &[(String, String)]) -> Vec<(Answer, Answer)> {
    let scratch = &case.plane.scratch;
    let write = |(index, (_, text)): (usize, &(String, String))| {
        scratch.write(&format!("{folder}/{index}.yaml"), text)
    };
    let files: Vec<String> = variants.iter().enumerate().map(write).collect();
    let report = case
        .plimsoll(&format!("check -o json -f {}", scratch.path(folder)))
        .run()
        .json();
    let both = |file: &String| {
        let applied = case.kubectl(
            &format!("apply --dry-run=server --validate=false -f {file}"),
            &Value::Null,
        );
        (of_kubectl(&applied), of_check(&report, file))
    };
    files.iter().map(both).collect()
}

#[test]
fn check_reads_each_spelling_as_kubectl_does() {
    let case = Case::new();
    let mut spellings = variants(RESPELLINGS);
    spellings.push((
        "long comments".into(),
        PLAIN.replace(
            "      - name",
            &format!("      -\n{}        name", "# note\n".repeat(200)),
        ),
    ));
    let (mut differences, mut compared) = (Vec::new(), 0);
    for ((name, _), (kubectl, check)) in
        spellings
            .iter()
            .zip(answers(&case, "spellings", &spellings))
    {
        compared += usize::from(kubectl.is_ok());
        if kubectl.is_ok() && kubectl != check {
            differences.push(format!("{name}: kubectl {kubectl:?}, check {check:?}"));
        }
    }
    let mistakes = variants(MISTAKES);
    for ((name, _), (kubectl, check)) in mistakes.iter().zip(answers(&case, "mistakes", &mistakes))
    {
        if kubectl.is_ok() || check.is_ok() {
            differences.push(format!("{name}: kubectl {kubectl:?}, check {check:?}"));
        }
    }
    println!(
        "kubectl read {compared} of {} spellings, and refused {} mistakes",
        spellings.len(),
        mistakes.len()
    );
    assert!(differences.is_empty(), "{}", differences.join("\n"));
    assert!(
        compared + 5 > spellings.len(),
        "kubectl read only {compared}"
    );
}

#[test]
fn an_update_that_only_removes_a_field_is_a_change() {
    let mut case = Case::new();
    let plain = |name: &str| {
        deployment(name)
            .requests("cpu: 1")
            .container("{ports: [{containerPort: 80}], readinessProbe: {httpGet: {port: 80}}}")
    };
    let with_field = |name: &str| plain(name).container("env: [{name: A, value: b}]");
    case.put(with_field("by-helm"));
    let flags = "--as system:kube-controller-manager --as-group system:masters";
    case.kubectl(&format!("apply -f - {flags}"), &with_field("by-kubectl"))
        .shows(0, &[]);
    let names = ["by-helm", "by-kubectl"];
    for name in names {
        case.start_pods(name, 1);
    }
    // The quota has no room for a rollout, which only a change of the template starts.
    case.put(quota("cpu: 2"));
    case.await_used("cpu", "2");
    let by_kubectl = case.kubectl("apply --dry-run=server -f -", &plain("by-kubectl"));
    assert!(
        by_kubectl.stderr.contains("[rollout-quota]"),
        "{by_kubectl:?}"
    );
    for name in names {
        let check = |manifest: Value| case.plimsoll("check -f -").feed(manifest.to_string());
        check(with_field(name)).shows(0, &["0 denials, 0 warnings"]);
        check(plain(name)).shows(by_kubectl.code, &["[rollout-quota]"]);
    }
}
