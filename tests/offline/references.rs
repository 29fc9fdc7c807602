//! The `references` check: the objects that a workload uses must be in the release or in the cluster file.

use serde_json::{Value, json};
use testbed::objects::{Edit, deployment, node, object, workload};
use testbed::{Run, Scratch};

use crate::check::plimsoll;

/// The messages of the findings, in a cluster that has one object of each kind, named `present`.
fn lacks(input: Value) -> Vec<String> {
    let scratch = Scratch::default();
    let kinds =
        ["Secret", "ConfigMap", "PersistentVolumeClaim"].map(|kind| object("v1", kind, "present"));
    let cluster = json!([
        node("n", 8, "32Gi"),
        kinds[0],
        kinds[1],
        kinds[2],
        object("storage.k8s.io/v1", "StorageClass", "present")
    ]);
    let file = scratch.write("cluster.json", cluster.to_string());
    let outcome = plimsoll(&format!("check -f - -o json --cluster {file}")).feed(input.to_string());
    let report = outcome.shows(0, &[]).json();
    let findings = report["findings"].as_array().unwrap().iter();
    findings
        .map(|it| it["message"].as_str().unwrap().into())
        .collect()
}

fn mounting(source: &str) -> Value {
    deployment("api")
        .pod(&format!("volumes: [{{name: v, {source}}}]"))
        .container("volumeMounts: [{name: v, mountPath: /v}]")
}

#[test]
fn every_way_of_naming_an_object_is_followed_unless_it_is_optional() {
    let ways: [fn(&str) -> Value; 5] = [
        |more| {
            deployment("api")
                .container(&format!("envFrom: [{{configMapRef: {{name: x, {more}}}}}]"))
        },
        |more| {
            deployment("api").container(&format!(
                "env: [{{name: A, valueFrom: {{secretKeyRef: {{name: x, key: k, {more}}}}}}}]"
            ))
        },
        |more| mounting(&format!("secret: {{secretName: x, {more}}}")),
        |more| {
            mounting(&format!(
                "configMap: {{name: present, items: [{{key: k, path: p}}], {more}}}"
            ))
        },
        |more| {
            mounting(&format!(
                "projected: {{sources: [{{secret: {{name: x, {more}}}}}]}}"
            ))
        },
    ];
    for way in ways {
        assert_eq!(
            [lacks(way("")).len(), lacks(way("optional: true")).len()],
            [1, 0],
            "{}",
            way("")
        );
    }
    assert_eq!(
        lacks(mounting("secret: {secretName: x}").container("volumeMounts: []")),
        [""; 0]
    );

    let (user, claim) = (
        mounting("persistentVolumeClaim: {claimName: data}"),
        object("v1", "PersistentVolumeClaim", "data").with("spec: {storageClassName: manual}"),
    );
    let volume = object("v1", "PersistentVolume", "disk").with("spec: {storageClassName: manual}");
    assert!(lacks(user.clone())[0].starts_with("PersistentVolumeClaim \"data\""));
    assert!(lacks(json!([user, claim]))[0].starts_with("StorageClass \"manual\""));
    assert_eq!(lacks(json!([user, claim, volume])), [""; 0]);
}

#[test]
fn an_object_that_the_release_will_create_is_not_reported_missing() {
    let user = mounting("secret: {secretName: shop-tls}");
    for maker in [
        object("v1", "Secret", "shop-tls"),
        object("external-secrets.io/v1beta1", "ExternalSecret", "shop-tls"),
        object("bitnami.com/v1alpha1", "SealedSecret", "shop-tls")
            .with("spec: {template: {metadata: {name: ignored}}}"),
        object("cert-manager.io/v1", "Certificate", "a").with("spec: {secretName: shop-tls}"),
        object("example.com/v1", "Database", "shop"),
        object("rbac.authorization.k8s.io/v1", "Role", "a")
            .with("rules: [{apiGroups: [''], resources: [secrets], verbs: [create]}]"),
    ] {
        assert_eq!(lacks(json!([user, maker])), [""; 0], "{maker}");
        assert_eq!(lacks(json!([user, maker.within("elsewhere")])).len(), 1);
    }
}

#[test]
fn a_hook_cannot_use_what_helm_makes_after_it() {
    let hook = |object: &Value, phase: &str, weight: i32| {
        object.clone().with(&format!("metadata: {{annotations: {{helm.sh/hook: '{phase}', helm.sh/hook-weight: '{weight}'}}}}"))
    };
    let (job, account) = (
        workload("Job", "migrate").pod("serviceAccountName: shop"),
        object("v1", "ServiceAccount", "shop"),
    );
    let early = hook(&job, "pre-install,pre-upgrade", 0);
    assert_eq!(
        lacks(json!([early, account])),
        ["this hook needs ServiceAccount \"shop\", which Helm creates only after the hook has run"]
    );
    for (input, count) in [
        (json!([early, hook(&account, "pre-install", 1)]), 1),
        (json!([early, hook(&account, "post-install", -1)]), 1),
        (json!([early, hook(&account, "pre-install", -1)]), 0),
        (json!([hook(&job, "post-install", 0), account]), 0),
        (json!([hook(&job, "pre-upgrade", 0), account]), 0),
        (
            json!([
                hook(&job, "pre-upgrade", 0),
                account,
                object("v1", "ConfigMap", "present")
            ]),
            1,
        ),
        (json!([job, account]), 0),
    ] {
        assert_eq!(lacks(input.clone()).len(), count, "{input}");
    }
}
