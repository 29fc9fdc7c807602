use std::sync::Arc;
use std::time::{Duration, Instant};

use serde_json::{Value, json};
use testbed::objects::{Edit, deployment, node, object, quota};

use super::inputs::quota_usage::{self, NamespaceWorkloads, QuotaUsage};
use super::nodes::capacity::Capacity;
use super::*;
use crate::cache::kinds::cluster::nodes::Nodes;
use crate::cache::kinds::workloads::controllers::Deployments;
use crate::cache::offline;
use crate::cache::{Stores, Watched};
use crate::model::workload::{Kind, PodSet, Workload};
use crate::policy::Policy;

pub fn parse(object: &Value) -> Workload {
    Workload::parse(Kind::Deployment, object).unwrap()
}

pub struct Cluster(Stores, Option<Arc<Capacity>>);

impl Cluster {
    pub fn inputs(&self) -> CheckInputs<'_> {
        CheckInputs::new(&self.0, self.1.clone(), Instant::now())
    }
}

pub fn cluster(objects: &[Value]) -> Cluster {
    let stores = Stores::new(needs());
    for object in objects {
        offline::apply(&stores, "plimsoll", object).unwrap();
    }
    offline::declare_complete(&stores, |_| true);
    let nodes = stores.get::<Nodes>().all();
    let capacity = (!nodes.is_empty()).then(|| {
        Arc::new(nodes::growth::capacity(
            &stores,
            &nodes,
            Vec::new(),
            &Default::default(),
        ))
    });
    Cluster(stores, capacity)
}

fn worst(object: &Value, cluster: &Cluster) -> Option<Severity> {
    judge(&parse(object), None, &cluster.inputs(), &Policy::default()).worst()
}

#[test]
fn each_pod_set_is_judged_and_compared_with_the_set_of_its_name() {
    let cluster = cluster(&[node("n", 8, "32Gi")]);
    let gang = |sets: [(&str, u32); 2]| {
        let pod_sets = sets.map(|(name, cpu)| PodSet {
            name: name.into(),
            spec_path: format!("spec.{name}").into(),
            ..parse(&deployment("a").requests(&format!("cpu: {cpu}")))
                .pod_sets
                .remove(0)
        });
        Workload {
            pod_sets: pod_sets.into(),
            ..parse(&deployment("a"))
        }
    };
    let denied = |new: &Workload, old: Option<&Workload>| {
        let previous = old.map(|workload| Previous {
            workload,
            is_scaled: false,
            differs_otherwise: &|| true,
        });
        let verdict = judge(new, previous, &cluster.inputs(), &Policy::default());
        verdict
            .fatal()
            .map(|found| found.finding.at.clone())
            .collect::<Vec<_>>()
    };
    let new = gang([("head", 1), ("workers", 9)]);
    assert_eq!(
        denied(&new, None),
        ["spec.workers.containers[0].resources.requests.cpu"]
    );
    assert_eq!(
        denied(&new, Some(&gang([("workers", 9), ("head", 1)]))),
        [""; 0]
    );
    assert_eq!(
        denied(&new, Some(&gang([("head", 9), ("workers", 1)]))).len(),
        1
    );
}

#[test]
fn a_stale_kind_excuses_only_the_checks_that_need_it() {
    let cluster = cluster(&[node("n", 8, "32Gi"), quota("pods: 1")]);
    let later = CheckInputs {
        now: Instant::now() + Duration::from_secs(61),
        ..cluster.inputs()
    };
    let denying = |object: Value| {
        let verdict = judge(&parse(&object), None, &later, &Policy::default());
        verdict
            .fatal()
            .map(|found| found.check.name)
            .collect::<Vec<_>>()
    };
    let both = || deployment("a").requests("cpu: 9").replicas(2);
    assert_eq!(denying(both()), ["node-size", "quota"]);
    offline::start_ageing(&cluster.0, "nodepools");
    assert_eq!(denying(both()), ["quota"]);
    offline::start_ageing(&cluster.0, "limitranges");
    assert_eq!(denying(both()), [""; 0]);
    assert_eq!(
        denying(both().requests("cpu: 10M").limits("memory: 1m")),
        ["node-size", "units"]
    );
}

#[test]
fn a_controllers_row_is_judged_as_the_whole_object_is() {
    let cluster = cluster(&[node("n", 8, "32Gi")]);
    let probed = deployment("a")
        .replicas(2)
        .container("{readinessProbe: {tcpSocket: {port: 80}}}");
    let sidecar =
        "initContainers: [{name: s, restartPolicy: Always, resources: {requests: {cpu: 5}}}]";
    for (object, findings) in [
        (
            probed.clone().container("{ports: [{containerPort: 80}]}"),
            0,
        ),
        (
            probed
                .clone()
                .container("{ports: [{containerPort: 80}]}")
                .pod("hostNetwork: true"),
            1,
        ),
        (
            probed
                .clone()
                .container("{ports: [{containerPort: 80, hostPort: 80}]}"),
            1,
        ),
        (probed.requests("cpu: 5").pod(sidecar), 1),
    ] {
        let row = Deployments::trim(serde_json::from_value(object.clone()).unwrap()).unwrap();
        assert!(row.pod().containers[0].readiness_probe.is_none());
        let [cut, whole] = [row, parse(&object)]
            .map(|workload| judge(&workload, None, &cluster.inputs(), &Policy::default()));
        assert_eq!(whole.rulings.len(), findings, "{object}");
        assert_eq!(format!("{cut:?}"), format!("{whole:?}"));
    }
}

#[test]
fn the_index_denies_exactly_what_walking_the_nodes_would() {
    let mut rng = fastrand::Rng::with_seed(9);
    for _ in 0..40 {
        let sizes: Vec<(u32, u32, u32)> = (0..rng.usize(1..150))
            .map(|_| (rng.u32(1..40), rng.u32(1..40), rng.u32(..20)))
            .collect();
        let make = |(n, (cpu, memory, pool)): (usize, &(u32, u32, u32))| {
            let mut node = node(&format!("n{n}"), cpu, &format!("{memory}Gi"));
            node["metadata"]["labels"]["pool"] = pool.to_string().into();
            node
        };
        let view = cluster(&sizes.iter().enumerate().map(make).collect::<Vec<_>>());
        for _ in 0..25 {
            let (cpu, memory, pool) = (rng.u32(1..42), rng.u32(1..42), rng.u32(..22));
            let pod = deployment("a")
                .requests(&format!("cpu: {cpu}, memory: {memory}Gi"))
                .pod(&format!("nodeSelector: {{pool: '{pool}'}}"));
            let none_match = sizes.iter().all(|size| size.2 != pool);
            let fits = sizes
                .iter()
                .any(|size| (none_match || size.2 == pool) && size.0 >= cpu && size.1 >= memory);
            let expected = if fits {
                none_match.then_some(Severity::Warn)
            } else {
                Some(Severity::Deny)
            };
            assert_eq!(worst(&pod, &view), expected, "{pod} on {sizes:?}");
        }
    }
}

#[test]
fn asking_for_less_is_never_denied() {
    let cluster = cluster(&[node("n", 8, "32Gi"), quota("cpu: 20")]);
    let mut rng = fastrand::Rng::with_seed(10);
    for _ in 0..500 {
        let (cpu, replicas) = (rng.usize(1..9000), rng.usize(1..9));
        let sized = |cpu: usize, replicas: usize| {
            parse(
                &deployment("a")
                    .requests(&format!("cpu: {cpu}"))
                    .replicas(replicas),
            )
        };
        let (old, new) = (
            sized(cpu, replicas),
            sized(rng.usize(1..=cpu), rng.usize(..=replicas)),
        );
        let verdict = judge(
            &new,
            Some(Previous {
                workload: &old,
                is_scaled: false,
                differs_otherwise: &|| true,
            }),
            &cluster.inputs(),
            &Policy::default(),
        );
        assert_ne!(verdict.worst(), Some(Severity::Deny), "{verdict:?}");
    }
}

#[test]
fn a_warning_is_one_short_line_that_keeps_its_check_and_its_fix() {
    let name = "é".repeat(200);
    let long = deployment("a")
        .with(&format!("metadata: {{name: {name}}}"))
        .container(&format!("name: \"{name}\\n\""))
        .requests("cpu: 64")
        .replicas(0);
    let [warning] = &judge(
        &parse(&long),
        None,
        &cluster(&[node("n", 8, "32Gi")]).inputs(),
        &Policy::default(),
    )
    .warnings()[..] else {
        panic!()
    };
    assert!(
        warning.len() <= 256
            && warning.starts_with("[node-size] ")
            && warning.contains("Fix: request at most cpu 8")
            && !warning.contains('\n'),
        "{warning}"
    );
}

#[test]
fn a_resource_that_a_dra_driver_serves_needs_no_node_to_list_it() {
    let class = object("resource.k8s.io/v1", "DeviceClass", "gpu")
        .with("spec: {extendedResourceName: example.com/gpu}");
    let view = cluster(&[node("n", 8, "32Gi"), class]);
    assert_eq!(
        worst(&deployment("a").limits("example.com/gpu: 4"), &view),
        None
    );
}

#[test]
fn the_revisions_that_an_operator_swaps_do_not_crowd_each_other_out() {
    let rollout = object("argoproj.io/v1alpha1", "Rollout", "r").with("metadata: {uid: r}");
    let revision = |name: &str| {
        testbed::objects::owned(
            deployment(name)
                .requests("cpu: 3")
                .with("status: {replicas: 1}"),
            &rollout,
        )
    };
    let cluster = cluster(&[quota("cpu: 4").with("status: {used: {cpu: 3}}")]);
    let present = NamespaceWorkloads {
        workloads: vec![parse(&revision("old")).into()],
        pods: None,
    };
    for (new, expected) in [
        (revision("new"), Severity::Warn),
        (deployment("stranger").requests("cpu: 3"), Severity::Deny),
    ] {
        let usage = QuotaUsage::new(&cluster.0, "", &present, &|other| {
            quota_usage::is_related(&parse(&new), other)
        });
        let inputs = CheckInputs {
            usage: Some(Arc::new(usage)),
            ..cluster.inputs()
        };
        assert_eq!(
            judge(&parse(&new), None, &inputs, &Policy::default()).worst(),
            Some(expected)
        );
    }
}

#[test]
fn a_quota_is_judged_by_the_larger_of_its_spec_and_its_status() {
    for (spec, status) in [(8, 4), (4, 8)] {
        let sizes = json!({"spec": {"hard": {"cpu": spec}}, "status": {"hard": {"cpu": status, "memory": 1}}});
        let view = cluster(&[testbed::objects::merged(quota(""), sizes)]);
        assert_eq!(worst(&deployment("a").requests("cpu: 8"), &view), None);
    }
}

/// A verdict with this many findings of the `units` check.
fn verdict_of(severity: Severity, findings: usize, message: &str, fix: &str) -> Verdict {
    let ruling = Ruling {
        found: Found {
            check: &checks::units::CHECK,
            finding: finding::Finding::new(message.into(), "spec", fix),
        },
        severity,
        remark: None,
    };
    Verdict::new(
        format!("Job \"{}\"", "a".repeat(80)),
        vec![ruling; findings],
        None,
    )
}

#[test]
fn a_warning_has_the_whole_fix_or_says_where_to_find_it() {
    for length in 1..300 {
        let fix = "f".repeat(length);
        let warning = &verdict_of(Severity::Warn, 1, &"é".repeat(200), &fix).warnings()[0];
        let shown = if length <= 175 {
            &fix
        } else {
            "run plimsoll check to see it"
        };
        assert!(warning.len() <= 256, "{warning}");
        assert!(
            warning.ends_with(&format!("é.... Fix: {shown}")),
            "{warning}"
        );
    }
}

#[test]
fn findings_sent_as_data_survive_the_api_servers_limits_on_warnings() {
    let message = "\"é\" [x]. Fix: \\".repeat(20);
    for severity in [Severity::Deny, Severity::WouldDeny, Severity::Warn] {
        let verdict = verdict_of(severity, 3, &message, "do it");
        let sent: Vec<wire::ReportedFinding> = verdict.rulings.iter().map(Into::into).collect();
        let (denial, mut warnings) = wire::encode(&verdict);
        assert_eq!(denial.is_some(), severity == Severity::Deny);
        assert!(warnings.iter().all(|warning| warning.len() <= 256));
        let refusal = denial.map(|message| format!("denied the request: {message}"));
        warnings.insert(0, "another controller's warning".into());
        assert_eq!(
            wire::decode(refusal.as_deref(), &warnings),
            Some((sent.clone(), 0))
        );
        if refusal.is_none() {
            warnings.pop();
            assert_eq!(wire::decode(None, &warnings), Some((sent[..2].into(), 1)));
        }
    }
}
