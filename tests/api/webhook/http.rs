//! Malformed, oversized and odd requests, sent straight to the webhook's port.

use std::io::Write;

use serde_json::{Value, json};
use testbed::objects::{Edit, KINDS, deployment, workload};
use testbed::tls::Connection;

use crate::case::{Case, review};

pub fn connect(case: &Case) -> Connection {
    Connection::open(
        &format!("127.0.0.1:{}", case.chart.port),
        "127.0.0.1",
        &case.api.ca_bundle(),
    )
}

#[test]
fn what_is_not_a_review_gets_400_and_the_cause() {
    let case = Case::new();
    let other_kind = review(&deployment("api")).with("kind: Pod").to_string();
    let bodies = [
        ("", "EOF"),
        ("hello", "expected value"),
        ("{}", "missing field"),
        (&other_kind, "it is a Pod"),
        (&"[".repeat(100_000), ""),
    ];
    for route in ["/validate", "/mutate", "/mutate-status"] {
        for (body, cause) in bodies {
            let (code, text) = connect(&case).post(route, body);
            assert!(
                code == 400 && text.starts_with("not an AdmissionReview") && text.contains(cause),
                "{code} {text}"
            );
        }
    }
    assert_eq!(
        case.webhook
            .as_ref()
            .unwrap()
            .metric(&["plimsoll_reviews_total", "bad-request"]),
        15.0
    );
}

#[test]
fn a_body_over_8_mib_gets_413_before_it_is_sent() {
    let case = Case::new();
    assert_eq!(
        connect(&case)
            .exchange(Connection::head("/validate", (8 << 20) + 1).as_bytes())
            .0,
        413
    );

    let mut chunked = connect(&case);
    chunked
        .stream
        .write_all(b"POST /validate HTTP/1.1\r\nHost: x\r\nTransfer-Encoding: chunked\r\n\r\n")
        .unwrap();
    chunked
        .stream
        .write_all(format!("{:x}\r\n{}", 9 << 20, " ".repeat(8 << 20)).as_bytes())
        .unwrap();
    assert_eq!(chunked.exchange(b" ").0, 413);

    let large = deployment("api").requests("cpu: 10M").with(&format!(
        "metadata: {{annotations: {{a: {}}}}}",
        "x".repeat(3 << 20)
    ));
    let mut update = review(&large).with("request: {operation: UPDATE}");
    update["request"]["oldObject"] = large.requests("cpu: 1");
    assert!(
        connect(&case)
            .post(&case.api.secret_path("/validate"), &update.to_string())
            .1
            .contains("[node-size]")
    );
}

#[test]
fn an_object_that_cannot_be_understood_is_allowed_with_a_warning_and_counted() {
    let case = Case::new();
    let mut connection = connect(&case);
    let mut ask = |review: String| {
        serde_json::from_str::<Value>(
            &connection
                .post(&case.api.secret_path("/validate"), &review)
                .1,
        )
        .unwrap()["response"]
            .take()
    };
    let mut crowded = deployment("api");
    crowded["spec"]["template"]["spec"]["containers"] = vec![json!({}); 200_000].into();
    for object in [
        deployment("api").pod("containers: 7"),
        deployment("api").requests("cpu: \"a\\nb\""),
        deployment("api").with("kind: Gadget"),
        crowded,
    ] {
        let answer = ask(review(&object).to_string());
        assert!(
            answer["allowed"] == true
                && answer["uid"] == "u-1"
                && answer["warnings"][0]
                    .as_str()
                    .unwrap()
                    .contains("was not checked"),
            "{answer}"
        );
    }
    assert_eq!(
        case.webhook
            .as_ref()
            .unwrap()
            .metric(&["plimsoll_reviews_total", "not-understood"]),
        4.0
    );

    let novel = review(
        &deployment("api")
            .requests("cpu: 10M")
            .pod("fromTheFuture: DEEP"),
    )
    .with("request: {novel: 1}")
    .to_string();
    assert_eq!(
        ask(novel.replace("\"DEEP\"", &("[".repeat(500_000) + &"]".repeat(500_000))))["status"]["code"],
        400
    );
}

#[test]
fn no_value_in_any_field_goes_unanswered() {
    fn slots(value: &Value, path: String, all: &mut Vec<String>) {
        for (key, child) in value.as_object().into_iter().flatten() {
            slots(child, format!("{path}/{key}"), all);
        }
        for (index, child) in value.as_array().into_iter().flatten().enumerate() {
            slots(child, format!("{path}/{index}"), all);
        }
        all.push(path);
    }
    let case = Case::with([
        testbed::objects::limit_range("type: Pod, max: {cpu: 4}, maxLimitRequestRatio: {cpu: 2}"),
        testbed::objects::quota("cpu: 0, pods: 1"),
    ]);
    let odd = json!([
        null,
        -1,
        0,
        2_147_483_647,
        1e300,
        "",
        "-5",
        "1e99",
        "9Ei",
        "200%",
        "é\n\u{1b}",
        "é".repeat(300),
        [],
        {},
        true
    ]);
    let (mut connection, mut rng) = (connect(&case), fastrand::Rng::with_seed(8));
    let routes =
        ["/validate", "/validate", "/mutate", "/mutate-status"].map(|it| case.api.secret_path(it));
    for _ in 0..1500 {
        let sound = workload(KINDS[rng.usize(..8)], "api")
            .requests("cpu: 1, memory: 1Gi")
            .limits("cpu: 2")
            .pod("{nodeSelector: {a: b}, resources: {limits: {cpu: 3}}, overhead: {cpu: 1}}")
            .with("{spec: {replicas: 2, strategy: {rollingUpdate: {maxUnavailable: 0}}}, status: {replicas: 2}}");
        let (mut object, mut paths) = (sound.clone(), Vec::new());
        slots(&sound["spec"], "/spec".into(), &mut paths);
        for _ in 0..rng.usize(1..4) {
            for slot in object
                .pointer_mut(&paths[rng.usize(..paths.len())])
                .into_iter()
            {
                *slot = odd[rng.usize(..15)].clone();
            }
        }
        let mut request = review(&object).with(&format!(
            "request: {{namespace: {}}}",
            if rng.u8(..10) == 0 {
                &case.namespace
            } else {
                "default"
            }
        ));
        if rng.bool() {
            (
                request["request"]["operation"],
                request["request"]["oldObject"],
            ) = ("UPDATE".into(), sound);
        }
        let (code, answer) = connection.post(&routes[rng.usize(..4)], &request.to_string());
        assert!(code == 200 && answer.contains("u-1"), "{request}");
    }
}
