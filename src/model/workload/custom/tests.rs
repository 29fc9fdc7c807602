use serde_json::{Value, json};
use testbed::objects::{Edit, yaml};
use testbed::{Outcome, Run, repository, tool};

use super::reports::ReportedProgress::{Failed, Failing, Pending, Ready};
use super::{CustomKind, path};
use crate::input::custom_kinds::in_force;
use crate::model::workload::Workload;

fn known(resource: &str) -> CustomKind {
    let mut all = in_force(&[]).into_iter();
    all.find(|kind| kind.resource == resource).unwrap()
}

/// `POD` in `spec` stands for a template.
fn object(kind: &CustomKind, spec: &str) -> Value {
    let spec = yaml(&spec.replace("POD", "{spec: {containers: [{name: app}]}}"));
    let version = format!("{}/{}", kind.group, kind.versions[0]);
    json!({"apiVersion": version, "kind": kind.kind, "metadata": {"name": "x"}, "spec": spec})
}

fn read(resource: &str, spec: &str) -> Result<Option<Workload>, String> {
    let kind = known(resource);
    kind.read(&object(&kind, spec))
}

/// Each set as `name needed/count`.
fn sets(resource: &str, spec: &str) -> String {
    let sets = read(resource, spec).unwrap().unwrap().pod_sets;
    let each = sets.iter().map(|set| {
        let alone = if set.role.is_alone { " alone" } else { "" };
        format!("{} {}/{}{alone}", set.name, set.needed(), set.count)
    });
    each.collect::<Vec<_>>().join(", ").trim().into()
}

#[test]
fn ray_groups_are_counted_as_kuberay_counts_them() {
    for (cluster, group, expected) in [
        ("", "replicas: 3, numOfHosts: 4", "12/12"),
        ("", "minReplicas: 2", "2/2"),
        ("", "replicas: 9, maxReplicas: 5", "5/5"),
        ("", "replicas: 3, suspend: true", "0/0"),
        ("", "", "0/0"),
        (
            "enableInTreeAutoscaling: true",
            "replicas: 5, minReplicas: 1, numOfHosts: 2",
            "2/10",
        ),
    ] {
        let spec = format!(
            "{{headGroupSpec: {{template: POD}}, workerGroupSpecs: [{{groupName: gpu, template: POD, {group}}}], {cluster}}}"
        );
        assert_eq!(
            sets("rayclusters", &spec),
            format!("head 1/1, gpu {expected}"),
            "{spec}"
        );
    }
}

#[test]
fn other_kinds_are_counted_as_their_controllers_count_them() {
    for (resource, spec, expected) in [
        (
            "leaderworkersets",
            "{replicas: 2, leaderWorkerTemplate: {size: 4, workerTemplate: POD}}",
            "worker 8/8",
        ),
        (
            "leaderworkersets",
            "{replicas: 2, leaderWorkerTemplate: {size: 4, leaderTemplate: POD, workerTemplate: POD}}",
            "leader 2/2, worker 6/6",
        ),
        (
            "jobsets",
            "replicatedJobs: [{name: a, replicas: 2, template: {spec: {parallelism: 4, completions: 3, template: POD}}}]",
            "a 6/6",
        ),
        (
            "jobsets",
            "replicatedJobs: [{name: a, template: {spec: {parallelism: 4, completions: 99, template: POD}}}]",
            "a 1/4",
        ),
        (
            "jobsets",
            "replicatedJobs: [{name: a, dependsOn: [{name: b}], template: {spec: {template: POD}}}]",
            "a 1/1 alone",
        ),
        (
            "jobsets",
            "{startupPolicy: {startupPolicyOrder: InOrder}, replicatedJobs: [{name: a, template: {spec: {template: POD}}}]}",
            "a 1/1 alone",
        ),
        (
            "mpijobs",
            "mpiReplicaSpecs: {Launcher: {template: POD}, Worker: {template: POD}}",
            "Launcher 1/1, Worker 0/0",
        ),
        (
            "pytorchjobs",
            "{elasticPolicy: {minReplicas: 2}, pytorchReplicaSpecs: {Worker: {replicas: 8, template: POD}}}",
            "Worker 2/8",
        ),
        (
            "tfjobs",
            "tfReplicaSpecs: {PS: {template: POD}, Worker: {replicas: 2, template: POD}}",
            "PS 1/1, Worker 2/2",
        ),
        (
            "jobs",
            "tasks: [{name: a, replicas: 4, minAvailable: 1, template: POD}, {name: b, template: POD}]",
            "a 1/4, b 0/0",
        ),
        (
            "jobs",
            "{minAvailable: 5, tasks: [{name: a, replicas: 4, template: POD}, {name: b, replicas: 2, template: POD}]}",
            "a 3/4, b 1/2",
        ),
        (
            "jobs",
            "tasks: [{name: a, replicas: 1, template: POD}, {name: a, replicas: -1, template: POD}]",
            "a 1/1, spec.tasks[1].template 0/0",
        ),
        (
            "scaledjobs",
            "jobTargetRef: {parallelism: 5, template: POD}",
            "1/5",
        ),
        (
            "scaledjobs",
            "{maxReplicaCount: 0, jobTargetRef: {template: POD}}",
            "0/0",
        ),
        ("deploymentconfigs", "template: POD", "0/0"),
        (
            "services",
            "template: {spec: {containers: [{readinessProbe: {httpGet: {path: /}}}]}}",
            "1/1",
        ),
        (
            "rollouts",
            "{replicas: 99999999999999, template: POD}",
            "2147483647/2147483647",
        ),
    ] {
        assert_eq!(sets(resource, spec), expected, "{spec}");
    }
}

#[test]
fn an_unexpected_shape_is_named_and_a_borrowed_template_is_not_one() {
    let many = format!("tasks: [{}]", "{template: POD},".repeat(65));
    for (resource, spec, expected) in [
        (
            "rollouts",
            "replicas: 1",
            "it has no pod template at spec.template",
        ),
        (
            "rollouts",
            "template: {}",
            "it has no containers at spec.template.spec",
        ),
        (
            "rollouts",
            "{replicas: [], template: POD}",
            "spec.replicas is not a whole number",
        ),
        (
            "rollouts",
            "template: {spec: {containers: 1}}",
            "spec.template.spec.containers: invalid type",
        ),
        ("rayjobs", "suspend: true", "it has no spec.rayClusterSpec"),
        ("jobs", "tasks: 3", "spec.tasks is neither a list nor a map"),
        (
            "jobs",
            "tasks: []",
            "it has no pod template under spec.tasks",
        ),
        ("jobs", &many, "it has more than 64 pod sets"),
    ] {
        let error = read(resource, spec).unwrap_err();
        assert!(error.starts_with(expected), "{error}");
    }
    assert_eq!(read("rollouts", "workloadRef: {name: a}"), Ok(None));
    assert_eq!(
        read("rayjobs", "clusterSelector: {ray.io/cluster: a}"),
        Ok(None)
    );
}

#[test]
fn a_job_that_another_manager_or_scheduler_has_is_inactive() {
    let job = "replicatedJobs: [{name: a, template: {spec: {template: POD}}}]";
    let task = "tasks: [{replicas: 1, template: POD}]";
    for (resource, spec, is_inactive) in [
        (
            "jobsets",
            format!("{{managedBy: jobset.sigs.k8s.io/jobset-controller, {job}}}"),
            false,
        ),
        (
            "jobsets",
            format!("{{managedBy: kueue.x-k8s.io/multikueue, {job}}}"),
            true,
        ),
        ("jobs", format!("{{schedulerName: volcano, {task}}}"), false),
        ("jobs", format!("{{schedulerName: other, {task}}}"), true),
    ] {
        let workload = read(resource, &spec).unwrap().unwrap();
        assert_eq!(
            workload.inactive_reason(&workload.pod_sets[0]).is_some(),
            is_inactive,
            "{spec}"
        );
    }
}

#[test]
fn each_kind_reports_in_its_own_way() {
    let (failed, failing) = (
        |text: &str| Failed(text.into()),
        |text: &str| Failing(text.into()),
    );
    for (resource, status, expected) in [
        (
            "rollouts",
            "{phase: Healthy, observedGeneration: '2'}",
            Ready,
        ),
        (
            "rollouts",
            "{phase: Healthy, observedGeneration: '1'}",
            Pending,
        ),
        ("rollouts", "phase: Paused", Pending),
        (
            "rollouts",
            "{phase: Degraded, conditions: [{type: Progressing, status: 'False', reason: RolloutAborted, message: bad}]}",
            failed("Progressing=False (RolloutAborted): bad"),
        ),
        (
            "services",
            "conditions: [{type: Ready, status: Unknown}]",
            Pending,
        ),
        (
            "services",
            "conditions: [{type: Ready, status: 'False'}]",
            failing("Ready=False"),
        ),
        (
            "jobsets",
            "conditions: [{type: Completed, status: 'True'}]",
            Ready,
        ),
        (
            "leaderworkersets",
            "conditions: [{type: Available, status: 'True'}, {type: UpdateInProgress, status: 'True'}]",
            Pending,
        ),
        (
            "rayclusters",
            "{state: ready, observedGeneration: 1}",
            Ready,
        ),
        (
            "rayclusters",
            "conditions: [{type: ReplicaFailure, status: 'True', message: quota}]",
            failing("ReplicaFailure=True: quota"),
        ),
        (
            "rayjobs",
            "{jobDeploymentStatus: Failed, message: oops}",
            failed("status.jobDeploymentStatus is Failed: oops"),
        ),
        (
            "rayservices",
            "conditions: [{type: Ready, status: 'False', reason: Initializing}]",
            Pending,
        ),
        (
            "mpijobs",
            "conditions: [{type: Failed, status: 'True'}]",
            failed("Failed=True"),
        ),
        ("jobs", "state: {phase: Completed}", Ready),
        (
            "clonesets",
            "{readyReplicas: 2, updatedReadyReplicas: 1, expectedUpdatedReplicas: 2}",
            Pending,
        ),
        (
            "clonesets",
            "{readyReplicas: 2, updatedReadyReplicas: 2, expectedUpdatedReplicas: 2}",
            Ready,
        ),
    ] {
        let kind = known(resource);
        let mut live = object(&kind, "replicas: 2").with("metadata: {generation: 2}");
        assert_eq!(kind.progress(&live), Some(Pending));
        live["status"] = yaml(status);
        assert_eq!(kind.progress(&live), Some(expected), "{resource} {status}");
    }
}

fn configured() -> Value {
    yaml(
        "[{group: ray.io, resource: rayjobs, enabled: false}, {group: keda.sh, resource: scaledjobs, templatePath: spec.pod}, {group: a.example.com, resource: apps, podSets: [{templatePath: spec.pod}]}]",
    )
}

#[test]
fn an_entry_adds_a_kind_or_replaces_or_switches_off_a_known_one() {
    let all = in_force(&serde_json::from_value::<Vec<_>>(configured()).unwrap());
    assert_eq!(all.len(), in_force(&[]).len());
    assert!(!all.iter().any(|kind| kind.holds("ray.io", "RayJob")));
    assert!(all.iter().any(|kind| kind.holds("a.example.com", "App")));
    let replaced = all.iter().find(|kind| kind.holds("keda.sh", "ScaledJob"));
    let moved = object(&known("scaledjobs"), "pod: POD").with("apiVersion: keda.sh/v9");
    let workload = replaced.unwrap().read(&moved).unwrap().unwrap();
    assert_eq!(workload.pod_sets[0].spec_path, "spec.pod.spec");
}

fn render(custom_kinds: &Value) -> Outcome {
    tool("kubernetes", "helm")
        .args(["template", "plimsoll", "--kube-version=1.30.0", "-f", "-"])
        .arg(repository("charts/plimsoll"))
        .feed(json!({"customKinds": custom_kinds}).to_string())
}

#[test]
fn the_chart_registers_the_kinds_in_force_and_lets_them_be_read() {
    for values in [json!([]), configured()] {
        let objects: Vec<Value> =
            serde_saphyr::from_multiple(&render(&values).shows(0, &[]).stdout).unwrap();
        let of_kind =
            |kind: &'static str| objects.iter().filter(move |object| object["kind"] == kind);
        let registration = of_kind("ValidatingWebhookConfiguration").next().unwrap();
        let rules = registration["webhooks"][0]["rules"].as_array().unwrap();
        let custom: Vec<&Value> = rules
            .iter()
            .filter(|rule| rule["apiVersions"] == json!(["*"]))
            .collect();
        let own: Vec<CustomKind> = serde_json::from_value(values).unwrap();
        let kinds = in_force(&own);
        assert_eq!(custom.len(), kinds.len());
        for CustomKind {
            group,
            resource,
            scale_path,
            ..
        } in &kinds
        {
            let mut resources = vec![resource.to_string()];
            if !scale_path.is_empty() || own.iter().any(|entry| entry.serves(group, resource)) {
                resources.push(format!("{resource}/scale"));
            }
            let is_its = |rule: &&Value| {
                rule["apiGroups"] == json!([group]) && rule["resources"] == json!(resources)
            };
            assert!(custom.iter().any(is_its), "{resources:?}");
            let right = json!({"apiGroups": [group], "resources": [resource], "verbs": ["get"]});
            let granting = of_kind("ClusterRole")
                .filter(|role| role["rules"].as_array().unwrap().contains(&right));
            assert_eq!(granting.count(), 2, "{resource}");
        }
    }
    render(&yaml("[{group: a.io, resource: apps}]")).shows(1, &["customKinds"]);
}

#[test]
fn the_docs_have_a_true_row_for_each_kind() {
    let page = std::fs::read_to_string(repository("docs/kinds.md")).unwrap();
    let table = page
        .split("\n\n")
        .find(|block| block.starts_with("| kind |"))
        .unwrap();
    let (rows, kinds): (Vec<&str>, _) = (table.lines().skip(2).collect(), in_force(&[]));
    assert_eq!(rows.len(), kinds.len());
    let field = |path: &str| match path {
        "" => String::new(),
        path => format!(
            "`{}`",
            path::join("", path)
                .trim_start_matches("spec.")
                .replace("~1", "/")
        ),
    };
    for (row, kind) in rows.iter().zip(&kinds) {
        let templates = kind.pod_sets.iter().map(|set| match set.for_each.as_str() {
            "" => field(&path::join(&kind.root, &set.template_path)),
            each => field(&format!(
                "{}[].{}",
                path::join(&kind.root, each),
                set.template_path
            )),
        });
        let cells: Vec<&str> = row.split('|').map(str::trim).collect();
        let expected = [
            kind.kind.to_string(),
            format!("{} {}", kind.group, kind.versions.join(", ")),
            templates.collect::<Vec<_>>().join(", "),
            field(&kind.suspend_path),
            field(&kind.scale_path),
        ];
        assert_eq!([cells[1], cells[2], cells[3], cells[5], cells[6]], expected);
    }
}
