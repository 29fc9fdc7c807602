//! Good updates that meet an outage of ten minutes. A replay can make the outage shorter.

use std::io::{Read, Write, copy};
use std::net::{Shutdown, TcpListener, TcpStream};
use std::sync::atomic::{AtomicBool, Ordering};
use std::{fs, thread};

use serde_json::{Value, json};
use testbed::objects::{Edit, object};
use testbed::{REGISTRY, Run, path_of};

use crate::scene::{NODE, SERVES, Scene, app, revised};

fn outlasts(scene: &Scene, update: Value, end_outage: impl FnOnce()) {
    scene.deploy(&[update]);
    scene.run_for(600);
    scene.mark("outage ends");
    end_outage();
    scene.save_once_complete("deploy/app");
}

/// Answers 503 until `is_up`, and passes connections on to the real registry after that.
fn front_registry(listener: TcpListener, is_up: &AtomicBool) {
    for mut client in listener.incoming().flatten() {
        if !is_up.load(Ordering::SeqCst) {
            let _ = client.read(&mut [0; 8192]);
            let answer = "HTTP/1.1 503 Service Unavailable\r\nContent-Length: 0\r\nConnection: close\r\n\r\n";
            let _ = client.write_all(answer.as_bytes());
            continue;
        }
        let registry = TcpStream::connect(REGISTRY).unwrap();
        for (from, to) in [(&client, &registry), (&registry, &client)] {
            let (mut from, mut to) = (from.try_clone().unwrap(), to.try_clone().unwrap());
            thread::spawn(move || (copy(&mut from, &mut to), to.shutdown(Shutdown::Write)));
        }
    }
}

#[test]
fn registry_outage() {
    static IS_UP: AtomicBool = AtomicBool::new(false);
    let scene = Scene::shared("outages/registry-outage");
    let listener = TcpListener::bind("127.0.0.1:5002").unwrap();
    thread::spawn(|| front_registry(listener, &IS_UP));
    NODE.push(&format!("{REGISTRY}/shop:2"));
    scene.install(&[app(SERVES)]);
    let update = app(SERVES).container("image: 'localhost:5002/shop:2'");
    outlasts(&scene, update, || IS_UP.store(true, Ordering::SeqCst));
}

#[test]
fn webhook_outage() {
    let scene = Scene::shared("outages/webhook-outage");
    scene.install(&[app(SERVES)]);
    let mut injector = object(
        "admissionregistration.k8s.io/v1",
        "MutatingWebhookConfiguration",
        "injector",
    );
    injector["webhooks"] = json!([{
        "name": "inject.example.com",
        "admissionReviewVersions": ["v1"],
        "sideEffects": "None",
        "clientConfig": {"url": "https://127.0.0.1:5003/"},
        "namespaceSelector": {"matchLabels": {"kubernetes.io/metadata.name": scene.name}},
        "rules": [{"apiGroups": [""], "apiVersions": ["v1"], "operations": ["CREATE"], "resources": ["pods"]}],
    }]);
    scene.api.apply(&injector).ok();
    scene.run_for(3);
    outlasts(&scene, revised(app(SERVES)), || {
        scene.api.delete(&path_of(&injector)).ok();
    });
}

#[test]
fn dependency_outage() {
    let scene = Scene::shared("outages/dependency-outage");
    scene.install(&[app(SERVES)]);
    let script = format!("[ -e /w/up ] || nc 127.0.0.1 5432 || exit 1; {SERVES}");
    outlasts(&scene, scene.with_folder(app(&script)), || {
        scene.raise("up")
    });
}

#[test]
fn network_outage() {
    let scene = Scene::alone("outages/network-outage");
    scene.install(&[app(SERVES)]);
    let taken = scene
        .kubectl("get pods -o jsonpath={.items[0].status.podIP}")
        .succeed();
    let path = NODE.plane.scratch.path("cni/pods.conflist");
    let whole = fs::read_to_string(&path).unwrap();
    let mut narrow: Value = serde_json::from_str(&whole).unwrap();
    let range = &mut narrow["plugins"][0]["ipam"]["ranges"][0][0];
    (range["rangeStart"], range["rangeEnd"]) = (taken.trim().into(), taken.trim().into());
    fs::write(&path, narrow.to_string()).unwrap();
    scene.run_for(3);
    outlasts(&scene, revised(app(SERVES)), || {
        fs::write(&path, whole).unwrap()
    });
}

/// The taint is the one that Kubernetes gives a node whose kubelet reports disk pressure.
#[test]
fn node_outage() {
    let scene = Scene::alone("outages/node-outage");
    scene.install(&[app(SERVES).requests("memory: 16Mi")]);
    let taint = |change: &str| {
        let taint = "node.kubernetes.io/disk-pressure:NoSchedule";
        let command = format!("taint node {} {taint}{change}", testbed::NODE);
        scene.kubectl(&command).succeed();
    };
    taint("");
    outlasts(&scene, app(SERVES).requests("memory: 32Mi"), || taint("-"));
}
