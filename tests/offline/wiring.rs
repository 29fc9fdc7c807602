//! The checks that compare the objects of a release with each other: `wiring`, `probes`, claims and object counts.

use serde_json::{Value, json};
use testbed::objects::{
    Edit, claim, deployment, limit_range, node, object, quota, service, workload,
};
use testbed::{Run, Scratch};

use crate::check::plimsoll;

/// Each finding as `check kind: message. fix`. With `cluster`, those are all the objects that exist, beside a few of
/// another namespace that make the file cover their kinds.
fn findings(cluster: Option<Value>, input: &Value) -> Vec<String> {
    let scratch = Scratch::default();
    let flag = cluster.map_or(String::new(), |mut objects| {
        let others = [
            deployment("x"),
            workload("Pod", "x"),
            service("x", "{port: 1}"),
        ];
        let all = objects.as_array_mut().unwrap();
        all.extend(others.map(|it| it.within("other")));
        all.push(node("n", 8, "32Gi"));
        format!(
            "--cluster {}",
            scratch.write("cluster.json", objects.to_string())
        )
    });
    let outcome = plimsoll(&format!("check -f - -o json {flag}")).feed(input.to_string());
    let line = |it: &Value| {
        let [check, kind, message, fix] =
            ["check", "kind", "message", "fix"].map(|key| it[key].as_str().unwrap());
        format!("{check} {kind}: {message}. {fix}")
    };
    let report = outcome.shows(0, &[]).json();
    report["findings"]
        .as_array()
        .unwrap()
        .iter()
        .map(line)
        .collect()
}

/// Asserts that there is one finding with all of `words`, or none if `words` is empty.
#[track_caller]
fn finds_in(cluster: Option<Value>, input: Value, words: &[&str]) {
    let found = findings(cluster, &input);
    let is_right = found.len() == usize::from(!words.is_empty())
        && words.iter().all(|word| found[0].contains(word));
    assert!(is_right, "{found:?}\n{input}");
}

/// In an empty cluster.
#[track_caller]
fn finds(input: Value, words: &[&str]) {
    finds_in(Some(json!([])), input, words);
}

fn api() -> Value {
    deployment("api").container("ports: [{name: http, containerPort: 8080}]")
}

fn selecting(labels: &str) -> Value {
    service("web", "{port: 8080}")
        .with("spec: {selector: null}")
        .with(&format!("spec: {{selector: {{{labels}}}}}"))
}

#[test]
fn a_service_must_select_some_template_or_pod() {
    let nothing = [
        "wiring Service",
        "no pod or pod template has the labels app=shop",
    ];
    finds(json!([api(), selecting("app: shop")]), &nothing);
    finds(json!([api(), selecting("app: api")]), &[]);
    finds(
        json!([
            api(),
            selecting("app: api, statefulset.kubernetes.io/pod-name: api-0")
        ]),
        &[],
    );
    finds(json!([api(), selecting("")]), &[]);
    finds(
        json!([selecting("app: shop").with("spec: {type: ExternalName}")]),
        &[],
    );
    finds(
        json!(
            [selecting("app: shop").with("metadata: {annotations: {plimsoll.dev/skip: wiring}}")]
        ),
        &[],
    );
    for present in [
        deployment("shop"),
        workload("Pod", "p").with("metadata: {labels: {app: shop}}"),
    ] {
        finds_in(Some(json!([present])), selecting("app: shop"), &[]);
    }
}

#[test]
fn where_pods_may_be_unseen_or_come_later_only_a_near_miss_is_reported() {
    let role = object("rbac.authorization.k8s.io/v1", "Role", "a")
        .with("rules: [{apiGroups: [''], resources: [pods], verbs: [patch]}]");
    let meant = ["did you mean app=api, which the pods of Deployment \"api\" have?"];
    for operator in [
        role,
        object("example.com/v1", "Database", "db"),
        object("monitoring.coreos.com/v1", "Prometheus", "p"),
    ] {
        finds(json!([operator, api(), selecting("app: shop")]), &[]);
        finds(
            json!([operator, api(), selecting("app: api, role: leader")]),
            &[],
        );
        finds(json!([operator, api(), selecting("app: apj")]), &meant);
    }
    finds_in(None, json!([api(), selecting("app: shop")]), &[]);
    finds_in(None, json!([api(), selecting("app: apj")]), &meant);
    finds_in(None, json!([api(), selecting("ap: api")]), &meant);
    finds_in(
        None,
        json!([api(), selecting("app: shop").with("metadata: {name: api}")]),
        &meant,
    );
    finds_in(
        None,
        json!([deployment("shard-1"), selecting("app: shard-2")]),
        &[],
    );
}

#[test]
fn a_target_port_is_reported_only_if_the_pods_contradict_it() {
    let sending = |pods: Value, port: &str| json!([pods, service("api", port)]);
    finds(
        sending(api(), "{port: 80, targetPort: htpt}"),
        &["has no port of that name", "did you mean \"http\"?"],
    );
    finds(
        sending(deployment("api"), "{port: 80, targetPort: web}"),
        &["\"web\" gets no endpoint"],
    );
    finds(
        sending(api(), "{port: 80}"),
        &["sends to port 80", "set targetPort: 8080"],
    );
    finds(
        sending(api(), "{port: 80, targetPort: http, protocol: UDP}"),
        &["sends UDP to port 8080", "as TCP"],
    );
    finds(
        sending(api(), "{port: 8080, protocol: UDP}"),
        &["sends UDP to port 8080"],
    );

    let with_metrics = || {
        api().container(
            "ports: [{name: http, containerPort: 8080}, {name: metrics, containerPort: 9102}]",
        )
    };
    finds(
        sending(with_metrics(), "{port: 8080}, {name: metrics, port: 9090}"),
        &["set targetPort: 9102"],
    );
    finds(
        sending(
            with_metrics(),
            "{port: 8080}, {port: 9090, targetPort: metric}",
        ),
        &["did you mean \"metrics\"?"],
    );

    let injected =
        api().with("spec: {template: {metadata: {labels: {sidecar.istio.io/inject: 'true'}}}}");
    for (pods, ports) in [
        (api(), "{port: 80, targetPort: http}"),
        (api(), "{port: 80, targetPort: 8080}"),
        (api(), "{port: 8080}, {port: 9090}"),
        (api(), "{port: 8080}, {port: 8443, targetPort: tls}"),
        (with_metrics(), "{port: 8080}, {name: admin, port: 8002}"),
        (api(), "{port: 8080}, {port: 8080, protocol: UDP}"),
        (deployment("api"), "{port: 80}"),
        (api().container("args: ['--admin=:80']"), "{port: 80}"),
        (
            api().container("readinessProbe: {tcpSocket: {port: 80}}"),
            "{port: 80}",
        ),
        (
            api().container("image: auto"),
            "{port: 80, targetPort: web}",
        ),
        (injected, "{port: 15090, targetPort: http-envoy-prom}"),
    ] {
        finds(sending(pods, ports), &[]);
    }
    let settings =
        object("v1", "ConfigMap", "settings").with(r#"data: {nginx.conf: "listen\n80;"}"#);
    let configured = api().container("envFrom: [{configMapRef: {name: settings}}]");
    finds(
        json!([settings, configured, service("api", "{port: 80}")]),
        &[],
    );
}

fn ingress(service: &str, port: &str) -> Value {
    object("networking.k8s.io/v1", "Ingress", "shop").with(&format!(
        "spec: {{rules: [{{http: {{paths: [{{backend: {{service: {{name: {service}, port: {{{port}}}}}}}}}]}}}}]}}"
    ))
}

#[test]
fn a_route_must_name_a_service_and_one_of_its_ports() {
    let route = |backend: &str| {
        object("gateway.networking.k8s.io/v1", "HTTPRoute", "shop").with(&format!(
            "spec: {{rules: [{{backendRefs: [{{{backend}}}]}}]}}"
        ))
    };
    let served = service("api", "{name: web, port: 80, targetPort: http}");
    let beside = |it: Value| json!([api(), served, it]);
    finds(
        beside(ingress("shop", "number: 80")),
        &["wiring Ingress", "Service \"shop\", which does not exist"],
    );
    finds(
        beside(ingress("api", "number: 8080")),
        &["port 8080 of Service \"api\"", "own ports: 80"],
    );
    finds(
        beside(ingress("api", "name: http")),
        &["port \"http\"", "own ports: \"web\""],
    );
    finds(
        beside(route("name: apj, port: 80")),
        &["wiring HTTPRoute", "did you mean \"api\"?"],
    );
    finds(beside(route("name: api, port: 81")), &["port 81"]);
    for harmless in [
        ingress("api", "number: 80"),
        ingress("api", "name: web"),
        ingress("redirect", "name: use-annotation"),
        route("name: api, port: 80"),
        route("name: shop, namespace: other, port: 80"),
        route("name: shop, group: example.com, kind: Bucket"),
    ] {
        finds(beside(harmless), &[]);
    }
    finds_in(None, ingress("shop", "number: 80"), &[]);
    finds_in(
        Some(json!([api(), served])),
        ingress("api", "number: 80"),
        &[],
    );
}

#[test]
fn of_the_clusters_objects_only_those_that_the_input_breaks_are_reported() {
    let served = service("api", "{port: 80, targetPort: http}");
    let cluster = || {
        Some(json!([
            api(),
            served,
            ingress("api", "number: 80"),
            selecting("app: gone")
        ]))
    };
    finds_in(cluster(), json!([api(), served]), &[]);
    finds_in(
        cluster(),
        service("api", "{port: 81, targetPort: http}"),
        &["wiring Ingress", "port 80"],
    );
    finds_in(
        cluster(),
        api().container("ports: [{name: web, containerPort: 8080}]"),
        &["wiring Service", "\"http\" gets no endpoint"],
    );
}

#[test]
fn an_autoscaler_needs_its_workload_and_the_request_that_it_measures() {
    let scaling = |name: &str, metrics: &str| {
        object("autoscaling/v2", "HorizontalPodAutoscaler", "api").with(&format!(
            "spec: {{scaleTargetRef: {{apiVersion: apps/v1, kind: Deployment, name: {name}}}, metrics: [{metrics}]}}"
        ))
    };
    let (share, amount) = (
        "{resource: {name: memory, target: {averageUtilization: 80}}}",
        "{resource: {name: memory, target: {averageValue: 1Gi}}}",
    );
    let sized = || api().requests("cpu: 1");
    finds(
        json!([sized(), scaling("shop", "")]),
        &["it scales Deployment \"shop\", which does not exist"],
    );
    finds_in(
        None,
        json!([workload("StatefulSet", "db"), scaling("db", "")]),
        &["did you mean StatefulSet \"db\"?"],
    );
    finds(
        json!([api(), scaling("api", "")]),
        &[
            "utilization of cpu",
            "container \"app\" of Deployment \"api\"",
        ],
    );
    finds(
        json!([sized(), scaling("api", share)]),
        &["utilization of memory"],
    );
    finds(json!([sized(), scaling("api", "")]), &[]);
    finds(json!([sized(), scaling("api", amount)]), &[]);
    finds(
        json!([api().limits("memory: 1Gi"), scaling("api", share)]),
        &[],
    );
    finds(
        json!([
            limit_range("default: {memory: 1Gi}"),
            api(),
            scaling("api", share)
        ]),
        &[],
    );
    finds_in(None, scaling("shop", ""), &[]);
}

#[test]
fn a_probe_is_reported_if_nothing_else_names_its_port_or_another_probe_contradicts_it() {
    let probed =
        |port: u16| api().container(&format!("readinessProbe: {{httpGet: {{port: {port}}}}}"));
    finds(probed(8081), &[]);
    let policy = || {
        object("v1", "ConfigMap", "plimsoll-policy")
            .within("plimsoll")
            .with("data: {policy.yaml: 'checks: {probe-port: warn}'}")
    };
    let if_on = |objects: Value, words: &[&str]| finds_in(Some(json!([policy()])), objects, words);
    if_on(
        probed(8081),
        &["probe-port Deployment", "uses port 8081", "probe port 8080"],
    );
    if_on(probed(8080), &[]);
    if_on(probed(8081).container("ports: []"), &[]);
    if_on(probed(8081).container("args: ['--health=:8081']"), &[]);
    if_on(json!([probed(8081), service("api", "{port: 8081}")]), &[]);
    if_on(probed(8081).pod("initContainers: [{name: proxy, image: x, restartPolicy: Always, ports: [{containerPort: 8081}]}]"), &[]);

    let with = |handler: &str| probed(8080).container(&format!("livenessProbe: {{{handler}}}"));
    finds(
        with("grpc: {port: 8080}"),
        &["speaks HTTP to port 8080", "livenessProbe speaks gRPC"],
    );
    finds(
        with("httpGet: {port: http, scheme: HTTPS}"),
        &["speaks HTTPS"],
    );
    finds(with("tcpSocket: {port: 8080}"), &[]);
    finds(with("httpGet: {port: http}"), &[]);
}

#[test]
fn a_claim_that_waits_for_a_pod_must_be_mounted() {
    let class = |mode: &str| {
        object("storage.k8s.io/v1", "StorageClass", "disk")
            .with(&format!("volumeBindingMode: {mode}"))
    };
    let (lazy, data) = (
        || Some(json!([class("WaitForFirstConsumer")])),
        claim("data", "disk"),
    );
    let user = api().pod("volumes: [{name: v, persistentVolumeClaim: {claimName: data}}]");
    finds_in(
        lazy(),
        json!([data, api()]),
        &["storage PersistentVolumeClaim", "no pod mounts it"],
    );
    finds_in(lazy(), json!([data, user]), &[]);
    finds_in(Some(json!([class("Immediate")])), json!([data, api()]), &[]);
    finds_in(
        Some(json!([
            class("WaitForFirstConsumer"),
            data.clone().with("status: {phase: Bound}")
        ])),
        json!([data, api()]),
        &[],
    );
}

#[test]
fn the_objects_of_a_release_are_counted_against_a_quota_with_those_that_exist() {
    let plain =
        |name: &str| object("v1", "Service", name).with("spec: {ports: [{port: 1}, {port: 2}]}");
    let cluster = |hard: &str| Some(json!([quota(hard), plain("old")]));
    let words = ["quota Service", "takes services from 1 to 3", "allows 2"];
    finds_in(
        cluster("services: 2"),
        json!([plain("a"), plain("b")]),
        &words,
    );
    finds_in(
        cluster("services: 2"),
        json!([plain("a"), plain("old")]),
        &[],
    );
    finds_in(cluster("services: 0"), plain("old"), &[]);
    finds_in(
        cluster("services.nodeports: 1"),
        plain("old").with("spec: {type: NodePort}"),
        &["from 0 to 2"],
    );
    finds_in(cluster("services.loadbalancers: 0"), plain("a"), &[]);
    finds_in(
        cluster("count/deployments.apps: 1"),
        json!([deployment("a"), deployment("b")]),
        &["quota Deployment"],
    );
    finds_in(
        cluster("count/ingresses.networking.k8s.io: 0"),
        ingress("old", "number: 1"),
        &["quota Ingress"],
    );
    finds_in(
        cluster("requests.storage: 1Gi"),
        json!([claim("a", "x"), claim("b", "x")]),
        &["to 2Gi"],
    );
}
