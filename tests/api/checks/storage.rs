//! `storage`, `rollout`, `pod-spec`, and the topology and volumes of `placement`: each with a twin that is right.

use serde_json::{Value, json};
use testbed::objects::{Edit, deployment, limit_range, node, object, quota, workload};
use testbed::{eventually, path_of};

use crate::case::Expect::{Allow, Deny, Warn};
use crate::case::{Case, verify};

pub const ZONE: &str = "topology.kubernetes.io/zone";
pub const REQUIRED: &str = "requiredDuringSchedulingIgnoredDuringExecution";
pub const RECREATE: &str = "spec: {strategy: {type: Recreate, rollingUpdate: null}}";
pub const IN_PLACE: &str = "spec: {strategy: {rollingUpdate: {maxSurge: 0, maxUnavailable: 1}}}";

pub fn zoned(name: &str, zone: &str) -> Value {
    node(name, 8, "32Gi").with(&format!("metadata: {{labels: {{{ZONE}: {zone}}}}}"))
}

pub fn claim_spec(size: &str) -> String {
    format!("accessModes: [ReadWriteOnce], resources: {{requests: {{storage: {size}}}}}")
}

pub fn stateful(replicas: usize, spec: &str) -> Value {
    let templates =
        format!("spec: {{volumeClaimTemplates: [{{metadata: {{name: data}}, spec: {{{spec}}}}}]}}");
    workload("StatefulSet", "db")
        .replicas(replicas)
        .with(&templates)
}

pub fn ephemeral(object: Value, size: &str) -> Value {
    object.pod(&format!(
        "volumes: [{{name: scratch, ephemeral: {{volumeClaimTemplate: {{spec: {{{}}}}}}}}}]",
        claim_spec(size)
    ))
}

/// A volume in the zone `a`, and a claim. Each names the other, or another test's pending claim could take the volume.
pub fn volume_and_claim(namespace: &str, name: &str, mode: &str) -> [Value; 2] {
    let volume = format!("{namespace}-{name}");
    let affinity = format!(
        "{{nodeSelectorTerms: [{{matchExpressions: [{{key: {ZONE}, operator: In, values: [a]}}]}}]}}"
    );
    [
        object("v1", "PersistentVolume", &volume).with(&format!(
            "spec: {{accessModes: [{mode}], capacity: {{storage: 1Gi}}, local: {{path: /data}}, nodeAffinity: {{required: {affinity}}}, \
             claimRef: {{namespace: {namespace}, name: {name}}}}}"
        )),
        object("v1", "PersistentVolumeClaim", name).within(namespace).with(&format!(
            "spec: {{accessModes: [{mode}], resources: {{requests: {{storage: 1Gi}}}}, storageClassName: '', volumeName: {volume}}}"
        )),
    ]
}

pub fn mounting(object: Value, claim: &str) -> Value {
    object.pod(&format!(
        "volumes: [{{name: v, persistentVolumeClaim: {{claimName: {claim}}}}}]"
    ))
}

pub fn apart(object: Value, key: &str, more: &str) -> Value {
    let name = object["metadata"]["name"].as_str().unwrap().to_owned();
    let term =
        format!("{{topologyKey: {key}, labelSelector: {{matchLabels: {{app: {name}}}}}, {more}}}");
    object.pod(&format!(
        "affinity: {{podAntiAffinity: {{{REQUIRED}: [{term}]}}}}"
    ))
}

pub fn spread(object: Value, key: &str, how: &str) -> Value {
    object.pod(&format!(
        "topologySpreadConstraints: [{{maxSkew: 1, topologyKey: {key}, whenUnsatisfiable: {how}}}]"
    ))
}

impl Case {
    fn bind(&mut self, name: &str, mode: &str) {
        let [volume, claim] = volume_and_claim(&self.namespace, name, mode);
        self.put(volume);
        let path = path_of(&self.put(claim));
        eventually(
            "it is bound",
            || self.api.get(&path).body,
            |claim| claim["status"]["phase"] == "Bound",
        );
    }

    fn run(&mut self, object: &Value) {
        self.put(object.clone());
        let replicas = object["spec"]["replicas"].as_u64().unwrap_or(1);
        self.start_pods(
            object["metadata"]["name"].as_str().unwrap(),
            replicas as usize,
        );
    }
}

#[test]
fn claims_that_a_quota_or_a_limit_range_would_refuse() {
    let mut case = Case::new();
    let class = |name: &str| {
        object("storage.k8s.io/v1", "StorageClass", name).with("provisioner: example.com/none")
    };
    case.given([
        class("fast"),
        class("usual").with("metadata: {annotations: {storageclass.kubernetes.io/is-default-class: 'true'}}"),
        quota("requests.storage: 10Gi, persistentvolumeclaims: 5, fast.storageclass.storage.k8s.io/requests.storage: 2Gi, usual.storageclass.storage.k8s.io/persistentvolumeclaims: 4"),
        limit_range("type: PersistentVolumeClaim, min: {storage: 100Mi}, max: {storage: 8Gi}"),
    ]);
    let set = |replicas: usize, size: &str| stateful(replicas, &claim_spec(size));
    let fast = |replicas: usize| {
        stateful(
            replicas,
            &format!("{}, storageClassName: fast", claim_spec("1Gi")),
        )
    };
    case.expect(&set(2, "5Gi"), Allow);
    case.expect(
        &set(3, "5Gi"),
        Deny(
            "storage",
            &[
                "requests.storage 15Gi",
                "allows 10Gi",
                "volumeClaimTemplates[0]",
            ],
        ),
    );
    case.expect(&set(5, "1Gi"), Deny("storage", &["usual.storageclass"]));
    case.expect(&fast(2), Allow);
    case.expect(&fast(3), Deny("storage", &["fast.storageclass"]));
    case.expect(&set(1, "9Gi"), Deny("storage", &["at most 8Gi"]));
    case.expect(&set(1, "1Mi"), Deny("storage", &["at least 100Mi"]));
    case.expect(
        &ephemeral(deployment("api").replicas(3), "4Gi"),
        Deny("storage", &["ephemeral volume \"scratch\""]),
    );
    case.expect(
        &ephemeral(workload("Job", "j").with("spec: {parallelism: 3}"), "4Gi"),
        Allow,
    );

    // These are counted at their own size, once, and no rule applies to them any more.
    for name in ["data-db-0", "data-db-1"] {
        case.put(
            object("v1", "PersistentVolumeClaim", name)
                .with(&format!("spec: {{{}}}", claim_spec("3Gi"))),
        );
    }
    case.await_used("requests.storage", "6Gi");
    case.expect(&set(2, "9Gi"), Allow);
    case.expect(&set(3, "4Gi"), Allow);
    case.expect(
        &set(3, "5Gi"),
        Deny("storage", &["requests.storage 11Gi", "1 new claim of 5Gi"]),
    );
    case.expect(
        &set(1, "5Gi").with("spec: {ordinals: {start: 2}}"),
        Warn("storage", &["has 4Gi of 10Gi left"]),
    );
}

#[test]
fn an_update_that_needs_what_the_old_pod_holds() {
    let mut case = Case::with_nodes([zoned("a-1", "a"), zoned("a-2", "a")]);
    case.bind("single", "ReadWriteOncePod");
    case.bind("local", "ReadWriteOnce");
    let port = |name: &str, number: u16| {
        deployment(name).container(&format!(
            "ports: [{{containerPort: 80, hostPort: {number}}}]"
        ))
    };
    let host = "kubernetes.io/hostname";
    let all = [
        mounting(deployment("single"), "single"),
        port("everywhere", 80).replicas(2),
        apart(deployment("zonal"), ZONE, ""),
        apart(mounting(deployment("attached"), "local"), host, ""),
        port("roomy", 81),
        apart(
            deployment("by-revision"),
            ZONE,
            "matchLabelKeys: [pod-template-hash]",
        ),
        mounting(deployment("beside"), "local"),
    ];
    case.restart();
    for object in &all {
        verify(&case.api.dry_run(&case.place(object.clone())), Allow);
        case.run(object);
    }
    let changed = |n: usize| all[n].clone().container("image: new");
    let expected = [
        Deny(
            "rollout",
            &[
                "ReadWriteOncePod claim \"single\"",
                "maxSurge: 0",
                "Recreate",
            ],
        ),
        Warn("rollout", &["host port 80"]),
        Warn("rollout", &["one pod for each topology"]),
        Warn("rollout", &["ReadWriteOnce claim"]),
        Allow,
        Allow,
        Allow,
    ];
    for (n, expected) in expected.into_iter().enumerate() {
        case.expect(&changed(n), expected);
    }
    for n in 0..4 {
        case.expect(&changed(n).with(IN_PLACE), Allow);
    }
    case.expect(&all[0], Allow);
    case.expect(&changed(1).replicas(1), Allow);
    case.expect(
        &changed(1).container("ports: [{containerPort: 80, hostPort: 82}]"),
        Allow,
    );
    case.expect(
        &all[0].clone().replicas(2),
        Deny("rollout", &["only 1 of 2"]),
    );
    case.expect(
        &mounting(
            workload("Job", "turns").with("spec: {parallelism: 2}"),
            "single",
        ),
        Allow,
    );

    // Undoing an update that is stuck needs no new pod.
    case.put(changed(0));
    eventually(
        "it has both pods",
        || case.deployment("single"),
        |live| live["status"]["replicas"] == 2,
    );
    case.expect(&all[0], Allow);
}

#[test]
fn a_topology_key_or_a_volume_that_no_node_of_the_pod_has() {
    let mut case = Case::with_nodes([zoned("a-1", "a"), zoned("b-1", "b")]);
    case.bind("data-db-0", "ReadWriteOnce");
    case.restart();
    let api = || deployment("api");
    case.expect(&spread(api(), ZONE, "DoNotSchedule"), Allow);
    case.expect(&spread(api(), "rack", "ScheduleAnyway"), Allow);
    case.expect(
        &spread(api(), "topology.kubernetes.io/zones", "DoNotSchedule"),
        Warn("placement", &["did you mean topology.kubernetes.io/zone?"]),
    );
    let near = |key: &str| {
        api().pod(&format!("affinity: {{podAffinity: {{{REQUIRED}: [{{topologyKey: {key}, labelSelector: {{}}}}]}}}}"))
    };
    case.expect(&near(ZONE), Allow);
    case.expect(
        &near("rack"),
        Warn("placement", &["pod affinity goes by rack"]),
    );
    case.expect(&apart(api(), "rack", ""), Allow);

    for object in [
        mounting(api(), "data-db-0"),
        stateful(1, &claim_spec("1Gi")),
    ] {
        let in_zone = |zone: &str| {
            object
                .clone()
                .pod(&format!("nodeSelector: {{{ZONE}: {zone}}}"))
        };
        case.expect(&in_zone("a"), Allow);
        case.expect(
            &in_zone("b"),
            Warn("placement", &["claim \"data-db-0\"", "zone=a"]),
        );
    }
}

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
