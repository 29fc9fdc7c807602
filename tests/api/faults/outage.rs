//! A webhook that has been cut off from the API server for over a minute.

use serde_json::{Value, json};
use testbed::objects::{Edit, deployment, node};
use testbed::tls::Connection;
use testbed::{Chart, ControlPlane, eventually};

use crate::case::{BINARY, review};

#[test]
fn the_webhook_stays_ready_only_warns_and_denies_again_after_the_outage() {
    let plane = ControlPlane::start_at("127.0.0.1");
    plane.api.create(&node("small", 8, "32Gi")).ok();
    let chart = Chart::install(&plane, BINARY, &json!({}));
    let (webhook, bundle) = (chart.webhook(&plane), plane.api.ca_bundle());
    let path = plane.api.secret_path("/validate");
    let ask = |object: Value| {
        Connection::open(&format!("127.0.0.1:{}", chart.port), "127.0.0.1", &bundle)
            .post(&path, &review(&object).to_string())
            .1
    };
    let (large, denied) = (
        || deployment("api").requests("cpu: 64"),
        "\"allowed\":false",
    );

    plane.stop_api_server();
    assert!(ask(large()).contains(denied));
    let still_ready = || webhook.readiness().map(|()| ask(large())).unwrap();
    eventually("its denials become warnings", still_ready, |answer| {
        answer.contains("view is out of date") && !answer.contains(denied)
    });
    assert!(webhook.metric(&["plimsoll_view_age_seconds"]) >= 60.0);
    assert!(
        ask(deployment("api").requests("cpu: 10M")).contains(denied)
            && ask(deployment("api").limits("memory: 1m")).contains(denied)
    );

    plane.start_api_server();
    plane.api.create(&node("medium", 32, "32Gi")).ok();
    eventually(
        "it denies again, knowing the new node",
        still_ready,
        |answer| answer.contains(denied) && answer.contains("medium, has 32"),
    );
}
