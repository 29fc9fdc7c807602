use std::sync::Arc;

use jiff::Timestamp;
use serde_json::Value;
use testbed::objects::{Edit, deployment, workload};

use super::LastGood;
use super::changes::Comparison;
use super::history::History;
use crate::model::api::cause::Cause;
use crate::model::k8s::pod::{Pod, PodObject};
use crate::model::workload::fingerprint::Fingerprint;
use crate::model::workload::{Kind, Workload};

fn changes(old: Value, new: Value, cause: Cause) -> Vec<String> {
    Comparison::of(&old["spec"]["template"], &new["spec"]["template"]).listed(cause, "app")
}

#[test]
fn changes_are_listed_with_the_likeliest_culprit_first() {
    let old = deployment("a")
        .container("{image: 'shop/api:1.4', env: [{name: DATABASE_URL, value: x}]}")
        .limits("memory: 512Mi");
    let new = deployment("a")
        .container("{image: 'shop/api:1.5', command: [serve]}")
        .limits("memory: 64Mi");
    let [variable, command, image, limit] = [
        "env DATABASE_URL removed",
        "command added",
        "image: shop/api:1.4 -> shop/api:1.5",
        "limits.memory: 512Mi -> 64Mi",
    ];
    for (cause, expected) in [
        (Cause::CrashLoop, [variable, command, image, limit]),
        (Cause::OOMKilled, [limit, variable, command, image]),
        (Cause::ImagePull, [image, variable, command, limit]),
    ] {
        assert_eq!(changes(old.clone(), new.clone(), cause), expected);
    }
}

#[test]
fn no_value_that_could_be_a_secret_is_shown() {
    let holding = |secret: &str| {
        deployment("a")
            .with(&format!(
                "spec: {{template: {{metadata: {{annotations: {{a: {secret}}}}}}}}}"
            ))
            .container(&format!(
                "{{command: [{secret}], args: [{secret}], env: [{{name: A, value: {secret}}}]}}"
            ))
            .container(&format!(
                "readinessProbe: {{httpGet: {{port: 1, path: '/ok?token={secret}'}}}}"
            ))
            .container(&format!("livenessProbe: {{exec: {{command: [{secret}]}}}}"))
            .container(&format!(
                "lifecycle: {{postStart: {{exec: {{command: [{secret}]}}}}}}"
            ))
            .pod(&format!(
                "volumes: [{{name: v, csi: {{volumeAttributes: {{key: {secret}}}}}}}]"
            ))
    };
    for (old, new) in [
        (holding("hunter1"), holding("hunter2")),
        (deployment("a"), holding("hunter2")),
        (holding("hunter1"), deployment("a")),
    ] {
        let listed = changes(old, new, Cause::CrashLoop);
        assert!(
            listed.len() == 8 && !listed.concat().contains("hunter"),
            "{listed:?}"
        );
    }
}

#[test]
fn a_long_list_is_cut_and_a_container_is_named_where_there_are_several() {
    let variables: Vec<String> = (0..14).map(|n| format!("{{name: V{n}}}")).collect();
    let many = deployment("a").container(&format!("env: [{}]", variables.join(", ")));
    let listed = changes(deployment("a"), many, Cause::CrashLoop);
    assert_eq!((listed.len(), listed[10].as_str()), (11, "and 4 more"));

    let with_init = |image: &str| {
        deployment("a").pod(&format!(
            "initContainers: [{{name: setup, image: {image}}}]"
        ))
    };
    assert_eq!(
        changes(
            with_init("a"),
            with_init("b").container("args: [x]"),
            Cause::CrashLoop
        ),
        [
            "container \"app\": args added",
            "container \"setup\": image: a -> b"
        ]
    );
}

/// A Deployment of one pod with no readiness probe.
fn revision(number: u32, available: u32) -> Workload {
    let object = deployment("api")
        .container(&format!("image: 'api:{number}'"))
        .with(&format!(
            "status: {{replicas: 1, updatedReplicas: 1, availableReplicas: {available}}}"
        ));
    Workload {
        fingerprint: Some(Fingerprint::of(&object["spec"]["template"])),
        ..Workload::parse(Kind::Deployment, &object).unwrap()
    }
}

#[test]
fn a_revision_with_no_probe_is_good_only_if_it_does_not_break_within_two_minutes() {
    let at = |second| Timestamp::constant(second, 0);
    for (breaks_at, is_good) in [(119, false), (120, true)] {
        let mut history = History::new(at(0));
        history.note_status(&revision(1, 1), at(0));
        history.note_status(&revision(2, 1), at(500));
        history.note_failing(&revision(2, 0), Cause::CrashLoop, at(500 + breaks_at));
        let past = history.past(&revision(2, 0), None, at(900));
        assert_eq!(
            (
                matches!(past.last_good, LastGood::Itself),
                past.follows_good
            ),
            (is_good, !is_good)
        );

        // The next deploy follows a revision that worked only if that is the first.
        history.note_status(&revision(3, 0), at(1000));
        assert_eq!(
            history.past(&revision(3, 0), None, at(1000)).follows_good,
            !is_good
        );
        let last_good = history.record(&revision(3, 0)).unwrap().last_good;
        assert_eq!(last_good, revision(1 + u32::from(is_good), 0).fingerprint);
    }
}

/// A workload of one pod with a readiness probe.
fn reporting(kind: Kind, number: u32, available: u32) -> Workload {
    let object = workload(kind.name(), "api")
        .container(&format!("image: 'api:{number}'"))
        .with(&format!("metadata: {{generation: {number}}}"))
        .with(&format!("status: {{observedGeneration: {number}}}"))
        .with("status: {replicas: 1, updatedReplicas: 1, desiredNumberScheduled: 1}")
        .with(&format!("status: {{availableReplicas: {available}}}"));
    Workload {
        fingerprint: Some(Fingerprint::of(&object["spec"]["template"])),
        is_probed: true,
        ..Workload::parse(kind, &object).unwrap()
    }
}

#[test]
fn a_status_alone_shows_that_a_revision_worked_but_not_that_it_recovered() {
    let now = Timestamp::constant(0, 0);
    for kind in [Kind::Deployment, Kind::StatefulSet, Kind::DaemonSet] {
        let is_followed_as_good = |available, breaks| {
            let mut history = History::new(now);
            history.note_status(&reporting(kind, 1, available), now);
            if breaks {
                history.note_failing(&reporting(kind, 1, 0), Cause::CrashLoop, now);
                history.note_status(&reporting(kind, 1, 1), now);
            }
            history.note_status(&reporting(kind, 2, 0), now);
            history.past(&reporting(kind, 2, 0), None, now).follows_good
        };
        assert!(!is_followed_as_good(0, false), "{kind:?}");
        assert!(is_followed_as_good(1, false), "{kind:?}");
        assert!(!is_followed_as_good(1, true), "{kind:?}");
    }
}

#[test]
fn a_start_that_was_seen_is_kept_when_the_pods_are_not() {
    let now = Timestamp::constant(0, 0);
    let pod = Pod {
        ready: true,
        took: 40,
        ..Pod::from(PodObject::default())
    };
    let mut history = History::new(now);
    history.note_status(&revision(1, 1), now);
    history.note_complete(&revision(1, 1), &[Arc::new(pod)], now);
    history.note_complete(&revision(1, 1), &[], now);
    history.note_status(&revision(2, 0), now);
    let past = history.past(&revision(2, 0), None, now);
    assert_eq!(past.earlier_start, Some(40));
}
