//! Isolation between tenants. Whatever one namespace creates, other namespaces keep getting the right
//! verdicts, and Plimsoll stays within the chart's memory limits.

use std::sync::atomic::{AtomicBool, Ordering};

use serde_json::Value;
use testbed::objects::{Edit, deployment, node, quota, workload};
use testbed::{Run, Server, eventually, holds_for, outsized, path_of, repository};

use crate::case::Expect::{Allow, Deny, Warn};
use crate::case::{Case, WATCHER_CLUSTER_ROLE, at_once, repeat_if_slow, verify};

const NEIGHBOUR: &str = "default";

#[track_caller]
fn assert_within_limit(server: &mut Option<Server>, name: &str) {
    let values = std::fs::read_to_string(repository("charts/plimsoll/values.yaml")).unwrap();
    let limit = testbed::objects::yaml(&values)[name]["resources"]["limits"]["memory"].take();
    let limit: f64 = limit
        .as_str()
        .unwrap()
        .trim_end_matches("Mi")
        .parse()
        .unwrap();
    let process = &mut server.as_mut().unwrap().process;
    assert_eq!(process.exit(), None);
    assert!(
        process.memory("VmHWM") < limit,
        "{name}: {} MiB",
        process.memory("VmHWM")
    );
}

/// Runs `work` while another namespace keeps checking its verdicts, then checks Plimsoll's peak memory.
fn beside_a_neighbour(case: &mut Case, work: impl FnOnce(&Case)) {
    struct Stop<'a>(&'a AtomicBool);
    impl Drop for Stop<'_> {
        fn drop(&mut self) {
            self.0.store(true, Ordering::Relaxed);
        }
    }
    let (api, stop) = (case.api, AtomicBool::new(false));
    let ask = |cpu: &str| {
        api.dry_run(
            &deployment("neighbour")
                .requests(&format!("cpu: {cpu}"))
                .within(NEIGHBOUR),
        )
    };
    std::thread::scope(|scope| {
        let _stop = Stop(&stop);
        scope.spawn(|| {
            loop {
                let is_last = stop.load(Ordering::Relaxed);
                verify(&ask("8"), Allow);
                verify(&ask("9"), Deny("node-size", &[]));
                if is_last {
                    break;
                }
                std::thread::sleep(std::time::Duration::from_millis(500));
            }
        });
        work(case);
    });
    assert_within_limit(&mut case.webhook, "webhook");
    assert_within_limit(&mut case.watcher, "watcher");
}

#[test]
fn outsized_objects_are_judged_or_passed_with_the_limit_and_none_is_kept() {
    let mut case = Case::new();
    case.start_watcher();
    beside_a_neighbour(&mut case, |case| {
        let ask = |object: Value| {
            case.api.post(
                &format!("{}?dryRun=All", case.path("apps/v1", "deployments")),
                &object,
            )
        };
        for object in [outsized::commas(), outsized::inits(2000)] {
            verify(
                &ask(object.requests("cpu: 10M")),
                Deny("node-size", &["10m"]),
            );
        }
        verify(
            &ask(outsized::anti_affinity(5000)),
            Warn("replica-fit", &["only 3 of"]),
        );

        case.api
            .create(&case.place(outsized::inits(800).replicas(4)))
            .ok();
        case.await_pods(4);
        let create = |name: &str, tolerations| {
            case.api
                .create(&case.place(outsized::daemon_set(name, tolerations)))
        };
        verify(
            &create("largest", 50_000),
            Warn("plimsoll", &["more than 100000 values"]),
        );
        for n in 0..8 {
            verify(
                &create(&format!("large-{n}"), 40_000),
                Warn("limits", &["more than 10000 containers"]),
            );
        }
    });
    // A fresh webhook lists all those objects, and must stay within its limit while it does.
    case.restart_webhook();
    beside_a_neighbour(&mut case, |case| {
        verify(
            &case
                .api
                .dry_run(&case.place(deployment("api").requests("cpu: 9"))),
            Deny("node-size", &[]),
        );
    });
}

#[test]
fn a_daemon_set_is_overhead_only_where_its_pods_are_and_is_named_only_in_its_namespace() {
    let mut case = Case::new();
    let hungry = |name: &str| workload("DaemonSet", name).requests("cpu: 7900m");
    let affinity =
        "{topologyKey: kubernetes.io/hostname, labelSelector: {matchLabels: {absent: pod}}}";
    let idle = [
        hungry("gated").pod("schedulingGates: [{name: a.b/c}]"),
        hungry("refused").pod("serviceAccountName: absent"),
        hungry("lonely").pod(&format!("affinity: {{podAffinity: {{requiredDuringSchedulingIgnoredDuringExecution: [{affinity}]}}}}")),
    ];
    for set in idle {
        let path = path_of(&case.put(set));
        eventually(
            "it is observed",
            || case.api.get(&path).body,
            |set| set["status"]["observedGeneration"] == 1,
        );
    }
    case.await_pods(6);
    case.restart_webhook();
    let neighbour = deployment("api").requests("cpu: 7").within(NEIGHBOUR);
    verify(&case.api.dry_run(&neighbour), Allow);

    case.put(workload("DaemonSet", "private").requests("cpu: 2"));
    let reply = eventually(
        "one that runs counts",
        || case.api.dry_run(&neighbour),
        |reply| {
            reply
                .warnings
                .iter()
                .any(|text| text.contains("has 6 beside"))
        },
    );
    assert!(
        !reply.warnings[0].contains("private") && !reply.warnings[0].contains(&case.namespace),
        "{reply:?}"
    );
}

#[test]
fn forty_applies_at_once_get_the_same_answer_and_share_their_reads() {
    let mut case = Case::with([
        quota("cpu: 4"),
        deployment("other").requests("cpu: 100m").replicas(30),
    ]);
    case.await_used("cpu", "3");
    let lists = |resource: &str| {
        let metrics = case.api.get("/metrics").ok();
        Server::sum(
            metrics.as_str().unwrap(),
            &[
                "apiserver_request_total{",
                "verb=\"LIST\"",
                &format!("resource=\"{resource}\""),
            ],
        )
    };
    let ask = |n: usize| {
        case.api
            .dry_run(&case.place(deployment(&format!("api-{n}")).requests("cpu: 2")))
    };
    eventually("it is denied", || ask(0), |reply| reply.code == 400);
    let (before, replies, after) = repeat_if_slow(|| {
        let counts = || ["pods", "deployments"].map(lists);
        (counts(), at_once(40, ask), counts())
    });
    for reply in &replies {
        verify(reply, Deny("quota-remaining", &["\"other\" holds 3"]));
    }
    assert!(
        after[0] == before[0] && after[1] - before[1] < 30.0,
        "{before:?}, then {after:?}"
    );
}

#[test]
fn protection_that_a_tenant_set_holds_a_drain_and_a_retirement_only_for_max_duration() {
    let asked = |name: &str| {
        node(name, 8, "32Gi").with("metadata: {annotations: {plimsoll.dev/retire: 'true'}}")
    };
    let mut case = Case::with_nodes([asked("r1"), asked("r2"), node("spare-1", 8, "32Gi")]);
    let protected = |name: &str, metadata: &str, node: &str| {
        deployment(name)
            .with(&format!("spec: {{template: {{metadata: {metadata}}}}}"))
            .pod(&format!(
                "{{nodeName: {node}, terminationGracePeriodSeconds: 0}}"
            ))
    };
    case.put(protected(
        "srv",
        "{labels: {plimsoll.dev/protected: 'true'}}",
        "spare-1",
    ));
    case.put(protected(
        "pin",
        "{annotations: {karpenter.sh/do-not-disrupt: 'true'}}",
        "r1",
    ));
    case.start_pods("srv", 1);
    case.start_pods("pin", 1);
    let policy = |most: &str| {
        format!(
            "{{protect: {{blockDrain: true, maxDuration: {most}}}, nodes: {{retire: {{enabled: true}}}}}}"
        )
    };
    case.policy(&policy("1h"));
    case.start_watcher();
    beside_a_neighbour(&mut case, |case| {
        let state = || {
            let is_cordoned = |name: &str| {
                case.api.get(&format!("/api/v1/nodes/{name}")).body["spec"]["unschedulable"] == true
            };
            let held = case
                .api
                .list(&case.path("", "pods?labelSelector=plimsoll.dev/block-drain"));
            let budgets = case
                .api
                .list(&case.path("policy/v1", "poddisruptionbudgets"));
            (
                held.len(),
                budgets.len(),
                is_cordoned("r1"),
                is_cordoned("r2"),
            )
        };
        eventually(
            "the label and the annotation are honoured",
            state,
            |state| *state == (1, 1, true, false),
        );
        holds_for(7, || assert_eq!(state(), (1, 1, true, false)));
        case.api.set_policy(&policy("5s")).ok();
        eventually("both have expired", state, |state| {
            *state == (0, 0, true, true)
        });
    });
}

#[test]
fn without_the_right_to_end_deploys_none_is_ended_and_status_says_so() {
    let mut case = Case::new();
    case.edit_rules(WATCHER_CLUSTER_ROLE, |rules| {
        rules.retain(|rule| !rule.to_string().contains("/status"))
    });
    let status = |case: &Case| case.plimsoll("status").run().text();
    let off = "Off for lack of a right: ending deploys (watcher.rights.endDeploys), failing Jobs";
    eventually(
        "status says what is off",
        || status(&case),
        |text| text.contains(off),
    );
    case.start_watcher();
    case.put(deployment("api").requests("cpu: 64"));
    let diagnosis = || case.await_diagnosis("api", "Blocked", "Unschedulable");
    eventually("the Diagnosis gives no end", diagnosis, |found| {
        found["status"]["endsAt"].is_null()
    });

    let missing = case.watcher().metric(&["plimsoll_missing_rights"]);
    assert_eq!(missing, 0.0);
    case.history().assert_never_signalled("api");
    case.restore_rules();
    eventually(
        "the rights are back",
        || status(&case),
        |text| !text.contains("Off for"),
    );
}
