//! The `pod-spec` check: pods that the API server accepts and a kubelet cannot start.

use serde_json::{Value, json};
use testbed::eventually;
use testbed::objects::{Edit, deployment, workload};

use crate::case::Expect::{Allow, Deny, Warn};
use crate::case::{Case, verify};

#[test]
fn a_pod_that_contradicts_itself() {
    let case = Case::new();
    let api = || deployment("api");
    let strict = || api().pod("securityContext: {runAsNonRoot: true, runAsUser: 1000}");
    let probed = |object: Value, probe: &str, port: &str| {
        object.container(&format!(
            "{{ports: [{{name: http, containerPort: 80}}], {probe}: {{httpGet: {{port: {port}}}}}}}"
        ))
    };
    let paged = || api().pod("volumes: [{name: v, emptyDir: {medium: HugePages}}]");
    let system = |name: &str| {
        api().pod(&format!(
            "{{os: {{name: {name}}}, nodeSelector: {{kubernetes.io/os: linux}}}}"
        ))
    };
    for (object, expected) in [
        (strict(), Allow),
        (
            strict().container("securityContext: {runAsUser: 0, runAsNonRoot: false}"),
            Allow,
        ),
        (
            strict().container("securityContext: {runAsUser: 0}"),
            Deny("pod-spec", &["containers[0].securityContext.runAsUser"]),
        ),
        (probed(api(), "readinessProbe", "http"), Allow),
        (probed(api(), "readinessProbe", "8080"), Allow),
        (
            probed(api(), "readinessProbe", "web"),
            Deny("pod-spec", &["never ready", "use \"http\""]),
        ),
        (
            probed(api(), "livenessProbe", "web"),
            Warn("pod-spec", &["never runs"]),
        ),
        (
            probed(workload("Job", "j"), "startupProbe", "web"),
            Warn("pod-spec", &[]),
        ),
        (
            api().container("lifecycle: {postStart: {httpGet: {port: web}}}"),
            Deny("pod-spec", &["killed"]),
        ),
        (
            api().container("image: 'app:1.0+7'"),
            Deny("pod-spec", &["cannot be parsed: its tag"]),
        ),
        (api().container("image: ' '"), Allow),
        (paged(), Allow),
        (
            paged().container("volumeMounts: [{name: v, mountPath: /v}]"),
            Deny("pod-spec", &["huge pages"]),
        ),
        (system("linux"), Allow),
        (system("windows"), Deny("pod-spec", &["for windows"])),
    ] {
        case.expect(&object, expected);
    }

    let _mutator = testbed::Mutator::start(case.api, "mending", |spec| {
        spec["containers"][0]["image"] = json!("app")
    });
    case.label_namespace("mutator: mending");
    let broken = case.place(api().container("image: App"));
    let reply = eventually(
        "the webhook is known",
        || case.api.dry_run(&broken),
        |reply| reply.is_ok(),
    );
    verify(&reply, Warn("pod-spec", &["a webhook may change it"]));
}
