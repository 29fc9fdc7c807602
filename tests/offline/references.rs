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

fn settings() -> Value {
    object("v1", "ConfigMap", "settings").with("data: {app.yaml: a, start: b}")
}

#[test]
fn a_sub_path_must_be_a_file_of_its_volume() {
    let taking = |source: &str, path: &str| {
        let user = mounting(source).container(&format!(
            "volumeMounts: [{{name: v, mountPath: /etc/app.yaml, subPath: {path}}}]"
        ));
        lacks(json!([settings(), user]))
    };
    let (whole, listed) = (
        "configMap: {name: settings}",
        "configMap: {name: settings, items: [{key: app.yaml, path: etc/main.yaml}]}",
    );
    assert_eq!(
        taking(whole, "app.yml"),
        ["ConfigMap \"settings\" has no key \"app.yml\", so the subPath mounts an empty folder"]
    );
    assert_eq!(
        taking(listed, "app.yaml"),
        ["volume \"v\" has no file \"app.yaml\", so the subPath mounts an empty folder"]
    );
    for (source, path) in [
        (whole, "app.yaml"),
        (whole, "./app.yaml"),
        (listed, "etc/main.yaml"),
        (listed, "etc"),
        ("configMap: {name: settings, optional: true}", "app.yml"),
        ("emptyDir: {}", "anything"),
    ] {
        assert_eq!(taking(source, path), [""; 0], "{source} {path}");
    }
}

#[test]
fn a_mount_over_the_command_must_supply_it() {
    let running = |source: &str, command: &str, mount: &str| {
        mounting(source).container(&format!(
            "{{command: [{command}], volumeMounts: [{{name: v, {mount}}}]}}"
        ))
    };
    let (whole, at_bin) = ("configMap: {name: settings}", "mountPath: /bin");
    let lacks = |user: Value| lacks(json!([settings(), user]));
    assert_eq!(
        lacks(running(whole, "/bin/sleep", at_bin)),
        [
            "the mount at /bin hides the command /bin/sleep, and ConfigMap \"settings\" has no key \"sleep\""
        ]
    );
    assert_eq!(
        lacks(running("emptyDir: {}", "/bin/sleep", at_bin)).len(),
        1
    );
    let copying =
        "initContainers: [{name: copy, image: x, volumeMounts: [{name: v, mountPath: /out}]}]";
    for harmless in [
        running(whole, "/bin/start", at_bin),
        running(whole, "/binaries/sleep", at_bin),
        running(whole, "sleep", at_bin),
        running(whole, "/bin/sleep", "mountPath: /bin/sleep, subPath: start"),
        running("emptyDir: {}", "/bin/sleep", at_bin).pod(copying),
        running("hostPath: {path: /bin}", "/bin/sleep", at_bin),
    ] {
        assert_eq!(lacks(harmless.clone()), [""; 0], "{harmless}");
    }
}
