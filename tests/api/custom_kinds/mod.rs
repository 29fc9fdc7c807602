//! Custom resources that hold pod templates: the kinds that Plimsoll knows, and those that an admin adds
//! with the chart value `customKinds`. The CRDs accept any object, and no operator runs.

mod presets;
mod samples;

use serde_json::{Value, json};
use testbed::objects::{Edit, deployment, object, owned, quota, workload};
use testbed::{Run, eventually, path_of};

use self::samples::{ALL, QUEUED, Sample, template};
use crate::case::Expect::{Allow, Deny, Warn};
use crate::case::{Case, Expect, assert_times_out, repeat_if_slow, verify};

impl Case {
    /// Asserts the webhook's verdict, without also running `plimsoll check`.
    #[track_caller]
    fn admits(&self, object: Value, expected: Expect<'_>) {
        let object = self.place(object);
        verify(&repeat_if_slow(|| self.api.dry_run(&object)), expected);
    }
}

#[test]
fn each_known_kind_is_judged_though_its_crd_comes_after_plimsoll() {
    let mut case = Case::with([quota("cpu: 20")]);
    for sample in &ALL {
        case.define(sample.api_version, sample.kind, true);
    }
    for sample in &ALL {
        let (name, path) = (format!("{} \"train\"", sample.kind), sample.path);
        let field = format!("{path}.spec.containers[0].resources.requests.cpu");
        case.admits(sample.with(2, 8), Allow);
        case.expect(&sample.with(1, 9), Deny("node-size", &[&name, &field]));
        for inactive in [sample.suspension, QUEUED] {
            case.admits(
                sample.with(1, 9).with(inactive),
                Warn("node-size", &["not denied"]),
            );
        }
        let (over, sum) = match sample.kind {
            // A Knative Service has no replica count.
            "Service" => (sample.with(1, 21), Deny("quota", &["one pod needs cpu 21"])),
            "ScaledJob" => (
                sample.with(7, 3),
                Warn("quota", &["cpu 21", "only some run at a time"]),
            ),
            _ if sample.has_a_lead() => (
                sample.with(5, 4),
                Deny("quota", &["6 pods need cpu 21", ": 5 x 4, ", ": 1 x 1)"]),
            ),
            _ => (
                sample.with(7, 3),
                Deny("quota", &["7 pods need cpu 21", "spec.replicas"]),
            ),
        };
        case.admits(over.clone(), sum);
        assert!(
            case.api
                .dry_run(&case.place(over.with(sample.suspension)))
                .is_ok()
        );
    }
}

#[test]
fn a_gang_is_denied_only_if_the_fewest_pods_that_can_run_are_too_many() {
    let mut case = Case::new();
    let [ray, volcano, jobs] =
        ["RayCluster", "Job", "JobSet"].map(|kind| Sample::of(&mut case, kind));
    case.given([quota("cpu: 8")]);
    let in_part = Warn("quota", &["only some run at a time"]);
    case.expect(&ray.with(7, 1), Allow);
    case.expect(
        &ray.with(8, 1),
        Deny(
            "quota",
            &[
                "(work: 8 x 1, head: 1 x 1)",
                "at:  spec.workerGroupSpecs[0].replicas",
            ],
        ),
    );
    case.admits(
        ray.with(1, 9),
        Deny("node-size", &["in \"work\", container \"app\""]),
    );
    case.admits(ray.with(0, 9), Warn("node-size", &["it has no replicas"]));

    let mut autoscaled = ray.with(9, 1).with("spec: {enableInTreeAutoscaling: true}");
    case.admits(autoscaled.clone(), in_part);
    autoscaled["spec"]["workerGroupSpecs"][0]["minReplicas"] = 8.into();
    case.admits(
        autoscaled,
        Deny("quota", &["the fewest that can run need 9"]),
    );

    case.admits(volcano.with(5, 2).with("spec: {minAvailable: 4}"), in_part);
    case.admits(
        volcano.with(5, 2).with("spec: {minAvailable: 5}"),
        Deny("quota", &["the fewest that can run need 9"]),
    );

    let in_order = "spec: {startupPolicy: {startupPolicyOrder: InOrder}}";
    case.admits(
        jobs.with(4, 2),
        Deny("quota", &["template.spec.parallelism"]),
    );
    case.admits(jobs.with(4, 2).with(in_order), Allow);
    case.admits(
        jobs.with(5, 2).with(in_order),
        Deny("quota", &["5 pods need cpu 10"]),
    );

    case.put(deployment("search").requests("cpu: 2").replicas(2));
    case.await_used("cpu", "4");
    case.admits(ray.with(3, 1), Allow);
    case.expect(
        &ray.with(4, 1),
        Deny(
            "quota-remaining",
            &["needs cpu 5", "Deployment \"search\" holds 4"],
        ),
    );
    case.admits(jobs.with(4, 1), Warn("quota-remaining", &["needs cpu 5"]));
}

#[test]
fn an_update_or_a_scale_up_is_denied_only_if_it_makes_things_worse() {
    let mut case = Case::new();
    let [rollout, groups, torch, ray] = ["Rollout", "LeaderWorkerSet", "PyTorchJob", "RayJob"]
        .map(|kind| Sample::of(&mut case, kind));
    let scale = json!([{"op": "replace", "path": "/spec/versions/0/subresources/scale/specReplicasPath", "value": ".spec.pytorchReplicaSpecs.Worker.replicas"}]);
    let definition =
        "/apis/apiextensions.k8s.io/v1/customresourcedefinitions/pytorchjobs.kubeflow.org";
    case.api
        .send("PATCH", definition, "application/json-patch+json", &scale)
        .ok();
    case.given([quota("cpu: 8")]);
    for (sample, now, most, words) in [
        (rollout, 2, 8, "9 pods"),
        (groups, 1, 2, "worker: 6 x 1, leader: 3 x 1"),
        (torch, 2, 7, "Worker: 8 x 1"),
    ] {
        let scale = path_of(&case.put(sample.with(2, 1))) + "/scale";
        eventually(
            "it can be scaled",
            || case.api.get(&scale).body,
            |scale| scale["spec"]["replicas"] == now,
        );
        let to = |replicas: u32| {
            case.api.patch(
                &format!("{scale}?dryRun=All"),
                &json!({"spec": {"replicas": replicas}}),
            )
        };
        verify(&to(most), Allow);
        verify(&to(most + 1), Deny("quota", &[words]));
    }

    case.put(ray.with(10, 1));
    case.admits(ray.with(10, 1).with("spec: {entrypoint: other}"), Allow);
    case.admits(ray.with(9, 1), Allow);
    case.admits(ray.with(4, 2), Warn("quota", &["no better before"]));
    case.admits(ray.with(11, 1), Deny("quota", &["12 pods"]));
    case.put(ray.with(10, 1).with(ray.suspension));
    case.admits(
        ray.with(10, 1).with("spec: {suspend: false}"),
        Deny("quota", &["11 pods"]),
    );
}

#[test]
fn operators_are_never_denied_and_the_diagnosis_lands_on_the_top_object() {
    let mut case = Case::new();
    let [job, cluster, groups] =
        ["RayJob", "RayCluster", "LeaderWorkerSet"].map(|kind| Sample::of(&mut case, kind));
    case.restart_webhook();
    case.start_watcher();
    let create = |object: Value| case.api.create(&case.place(object)).ok();
    let top = create(job.with(1, 9).with(QUEUED).with("metadata: {name: top}"));
    let middle = create(owned(cluster.with(1, 9), &top));
    let pod = workload("Pod", "worker").requests("cpu: 9");
    case.admits(pod.clone(), Deny("node-size", &[]));
    let pod = create(owned(pod, &middle));
    let found = case.await_diagnosis("top", "Blocked", "Unschedulable");
    assert_eq!(found["spec"]["workload"]["kind"], "RayJob");
    assert!(case.api.get(&path_of(&top)).ok()["status"].is_null());

    let workers = owned(workload("StatefulSet", "workers").requests("cpu: 9"), &pod);
    case.admits(workers.clone(), Deny("node-size", &[]));
    case.admits(
        workers.with("metadata: {labels: {leaderworkerset.sigs.k8s.io/name: a}}"),
        Allow,
    );

    let by = |account: &str, object: Value| {
        let user = format!("system:serviceaccount:{account}");
        case.api.as_user(&user).dry_run(&case.place(object))
    };
    create(groups.with(1, 1));
    verify(
        &by("lws-system:lws-controller-manager", groups.with(1, 9)),
        Allow,
    );
    verify(
        &by("argocd:application-controller", groups.with(1, 9)),
        Deny("node-size", &[]),
    );
    let autoscaled = |workers, cpu| {
        cluster
            .with(workers, cpu)
            .with("{metadata: {name: own}, spec: {enableInTreeAutoscaling: true}}")
    };
    create(autoscaled(0, 9));
    let head = format!("{}:own", case.namespace);
    verify(&by(&head, autoscaled(1, 9)), Allow);
    verify(&by(&head, autoscaled(1, 10)), Deny("node-size", &[]));
}

#[test]
fn an_unexpected_shape_or_version_is_allowed_with_a_warning() {
    let mut case = Case::new();
    let [rollout, ray] = ["Rollout", "RayService"].map(|kind| Sample::of(&mut case, kind));
    case.restart_webhook();
    let unchecked = |object: Value, words: &str| {
        case.admits(object, Warn("plimsoll", &["was not checked", words]))
    };
    unchecked(
        rollout.with(1, 1).requests("cpu: lots"),
        "\"lots\" is not a quantity",
    );
    unchecked(
        ray.with(1, 9)
            .with("spec: {rayClusterConfig: {workerGroupSpecs: 3}}"),
        "neither a list nor a map",
    );
    unchecked(
        object(ray.api_version, ray.kind, "bare"),
        "it has no spec.rayClusterConfig",
    );
    let borrower = object(rollout.api_version, rollout.kind, "borrower")
        .with("spec: {workloadRef: {name: api}}");
    case.expect(&borrower, Allow);

    let definition = "/apis/apiextensions.k8s.io/v1/customresourcedefinitions/rayservices.ray.io";
    let mut crd = case.api.get(definition).ok();
    let versions = crd["spec"]["versions"].as_array_mut().unwrap();
    versions.push(versions[0].clone().with("{name: v9, storage: false}"));
    case.api
        .patch(definition, &json!({"spec": {"versions": versions}}))
        .ok();
    let newer = case.place(ray.with(1, 9).with("apiVersion: ray.io/v9"));
    let reply = eventually(
        "the version is served",
        || case.api.dry_run(&newer),
        |reply| reply.code != 404,
    );
    verify(
        &reply,
        Warn(
            "plimsoll",
            &["supports only v1 and v1alpha1 of this kind, not v9"],
        ),
    );
}

#[test]
fn the_chart_adds_kinds_with_one_pod_set_or_several() {
    let mut case = Case::new();
    case.define("example.com/v1", "App", true);
    case.define("example.com/v1", "Pipeline", true);
    case.given([quota("cpu: 4")]);
    let app = || {
        deployment("api")
            .with("{apiVersion: example.com/v1, kind: App}")
            .requests("cpu: 1")
            .replicas(2)
    };
    case.expect(&app(), Allow);
    case.expect(
        &app().requests("cpu: 10M"),
        Deny(
            "node-size",
            &["App \"api\"", "spec.template.spec.containers[0]"],
        ),
    );
    case.expect(&app().replicas(5), Deny("quota", &["spec.replicas"]));
    case.admits(object("example.com/v1", "App", "empty"), Allow);
    case.put(app());
    case.kubectl("scale apps.example.com/api --replicas=5", &Value::Null)
        .shows(1, &["[quota]"]);

    let pipeline = |width: u32| {
        let mut pipeline = object("example.com/v1", "Pipeline", "etl");
        pipeline["spec"] = json!({"driver": template(1), "stages": [{"id": "load", "width": width, "pod": template(1)}]});
        pipeline
    };
    case.admits(pipeline(3), Allow);
    case.expect(
        &pipeline(4),
        Deny(
            "quota",
            &["load: 4 x 1, driver: 1 x 1", "spec.stages[0].width"],
        ),
    );
    case.admits(
        pipeline(4).with("spec: {hold: true}"),
        Warn("quota", &["suspended"]),
    );
}

#[test]
fn check_knows_what_exists_of_a_custom_kind_and_notes_what_it_cannot_read() {
    let mut case = Case::new();
    let jobs = Sample::of(&mut case, "JobSet");
    case.put(jobs.with(1, 9));
    case.expect(&jobs.with(1, 9), Allow);
    case.expect(&jobs.with(1, 10), Deny("node-size", &[]));
    case.plimsoll("check")
        .run()
        .shows(1, &["JobSet \"train\"", "[node-size]"]);
    let odd = jobs.with(1, 9).with("spec: {replicatedJobs: 7}");
    case.plimsoll("check -f -")
        .feed(odd.to_string())
        .shows(0, &["JobSet \"train\" is not checked"]);
}

#[test]
fn wait_goes_by_what_the_controller_of_a_known_kind_reports() {
    let mut case = Case::new();
    let jobs = Sample::of(&mut case, "JobSet");
    for (condition, code) in [("Suspended", 3), ("Failed", 1), ("Completed", 0)] {
        let status = format!("status: {{conditions: [{{type: {condition}, status: 'True'}}]}}");
        let name = condition.to_lowercase();
        case.put(
            jobs.with(1, 1)
                .with(&status)
                .with(&format!("metadata: {{name: {name}}}")),
        );
        let wait = |timeout: &str| {
            case.plimsoll(&format!("wait jobset/{name} --settle 0s {timeout}"))
                .run()
        };
        if code == 3 {
            assert_times_out(&[&name], wait);
        } else {
            wait("--timeout 2m").shows(code, &[&name]);
        }
    }
}
