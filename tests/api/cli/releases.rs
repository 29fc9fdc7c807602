//! Findings that only `plimsoll check` can make, because it sees the whole release and has the user's rights.

use serde_json::{Value, json};
use testbed::eventually;
use testbed::objects::{Edit, deployment, object, quota};

use crate::case::Case;
use crate::case::placement::{claim_spec, stateful};

fn reading(secret: &str, key: &str) -> Value {
    deployment("api").container(&format!(
        "env: [{{name: A, valueFrom: {{secretKeyRef: {{name: {secret}, key: {key}}}}}}}]"
    ))
}

#[test]
fn a_reference_is_looked_for_in_the_cluster_and_a_missing_right_is_only_a_note() {
    let mut case = Case::new();
    case.define("external-secrets.io/v1", "ExternalSecret", true);
    case.given([
        object("v1", "Secret", "database").with("stringData: {password: hunter2}"),
        object("external-secrets.io/v1", "ExternalSecret", "vault")
            .with("spec: {target: {name: token}}"),
        object("storage.k8s.io/v1", "StorageClass", "standard")
            .with("provisioner: example.com/none"),
    ]);
    case.finds(reading("database", "password"), &[]);
    case.finds(
        reading("databse", "password"),
        &["references | warned", "did you mean \"database\"?"],
    );
    case.finds(
        reading("database", "pasword"),
        &["has no key \"pasword\"", "did you mean \"password\"?"],
    );
    case.finds(reading("token", "any"), &[]);
    case.finds(reading("vault", "any"), &["Secret \"vault\" is neither"]);
    let of_class = |class: &str| {
        stateful(
            1,
            &format!("{}, storageClassName: {class}", claim_spec("1Gi")),
        )
    };
    case.finds(of_class("standard"), &[]);
    case.finds(
        of_class("standart"),
        &["StorageClass \"standart\"", "\"standard\"?"],
    );

    let (findings, notes) = case.check(&case.tenant_flag("view"), reading("absent", "key"));
    assert!(
        findings.is_empty()
            && notes.contains("references to secrets are not checked")
            && notes.contains("admission is not checked"),
        "{findings:?} {notes}"
    );
}

#[test]
fn a_pod_that_admission_would_refuse_is_reported_unless_the_input_lifts_the_rule() {
    let mut case = Case::new();
    let level = |name: &str| format!("pod-security.kubernetes.io/enforce: {name}");
    case.label_namespace(&level("baseline"));
    let privileged = |object: Value| object.pod("hostPID: true");
    let refused = [
        "admission | denied",
        "violates PodSecurity \"baseline:latest\": host namespaces",
    ];
    let check = |case: &Case, input: &Value| case.check("", input.clone()).0;
    eventually(
        "it is refused",
        || check(&case, &privileged(deployment("api"))),
        |found| !found.is_empty(),
    );
    case.finds(deployment("api"), &[]);
    case.finds(privileged(deployment("api")), &refused);
    case.finds(
        privileged(deployment("api").replicas(0)),
        &["admission | warned"],
    );
    let set =
        stateful(1, &claim_spec("1Gi")).container("volumeMounts: [{name: data, mountPath: /data}]");
    case.finds(
        json!([
            object("v1", "ServiceAccount", "own"),
            privileged(set).pod("serviceAccountName: own")
        ]),
        &refused,
    );
    let namespace = object("v1", "Namespace", &case.namespace).with(&format!(
        "metadata: {{labels: {{{}}}}}",
        level("privileged")
    ));
    case.finds(json!([namespace, privileged(deployment("api"))]), &[]);

    let (group, name) = ("admissionregistration.k8s.io/v1", &case.namespace.clone());
    let rules = "{apiGroups: [''], apiVersions: [v1], operations: [CREATE], resources: [pods]}";
    let policy = object(group, "ValidatingAdmissionPolicy", name).with(&format!(
        "spec: {{matchConstraints: {{resourceRules: [{rules}], objectSelector: {{matchLabels: {{app: unowned}}}}}}, validations: [{{expression: 'false', message: name a team}}]}}"
    ));
    let binding = object(group, "ValidatingAdmissionPolicyBinding", name).with(&format!(
        "spec: {{policyName: {name}, validationActions: [Deny]}}"
    ));
    case.api
        .post(
            &format!("/apis/{group}/validatingadmissionpolicies"),
            &policy,
        )
        .ok();
    case.api.create(&binding).ok();
    eventually(
        "the policy applies",
        || check(&case, &deployment("unowned")),
        |found| !found.is_empty(),
    );
    case.finds(
        deployment("unowned"),
        &["admission | warned", "name a team"],
    );
    case.policy("checks: {admission: ignore}");
    case.finds(privileged(deployment("api")), &[]);
}

#[test]
fn an_autoscaled_workload_is_judged_at_its_minimum() {
    let mut case = Case::with([quota("cpu: 4")]);
    let api = deployment("api").requests("cpu: 1");
    let autoscaler = |target: &str, least: usize| {
        object("autoscaling/v2", "HorizontalPodAutoscaler", "api").with(&format!(
            "spec: {{minReplicas: {least}, maxReplicas: 50, scaleTargetRef: {{apiVersion: apps/v1, kind: Deployment, name: {target}}}}}"
        ))
    };
    let denied = ["quota | denied | 5 pods need cpu 5"];
    case.finds(json!([api, autoscaler("api", 4)]), &[]);
    let other = deployment("other").requests("cpu: 1").replicas(0);
    case.finds(json!([api, other, autoscaler("other", 5)]), &[]);
    case.finds(json!([api, autoscaler("api", 5)]), &denied);
    let scaled = object("keda.sh/v1alpha1", "ScaledObject", "api")
        .with("spec: {minReplicaCount: 5, scaleTargetRef: {name: api}}");
    let stopped = api.clone().replicas(0);
    case.finds(json!([stopped, scaled]), &denied);
    case.finds(json!([stopped, autoscaler("api", 5)]), &[]);
    let (findings, notes) = case.check(
        &case.tenant_flag("edit"),
        json!([api, autoscaler("api", 5)]),
    );
    assert!(
        findings[0].contains(denied[0]) && notes.contains("the minimum of HorizontalPodAutoscaler"),
        "{findings:?} {notes}"
    );
    case.put(autoscaler("api", 5));
    case.finds(api, &denied);
}
