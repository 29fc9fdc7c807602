use serde_json::{Value, json};
use testbed::objects::{Edit, deployment, node, object, quota};

use super::capacity::Sources;
use super::quota_usage::NamespaceWorkloads;
use super::*;
use crate::model::node::Node;

fn parse(object: &Value) -> Workload {
    Workload::parse(Kind::Deployment, object).unwrap()
}

fn view(nodes: &[Value]) -> View {
    let nodes = nodes
        .iter()
        .map(|node| serde_json::from_value::<Node>(node.clone()).unwrap().shape)
        .collect();
    View {
        capacity: Some(Arc::new(Capacity::new(Sources {
            nodes,
            ..Sources::default()
        }))),
        ..View::default()
    }
}

fn worst(object: &Value, view: &View) -> Option<Severity> {
    judge(&parse(object), None, view, &Policy::default()).worst()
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
        let view = view(&sizes.iter().enumerate().map(make).collect::<Vec<_>>());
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
    let mut view = view(&[node("n", 8, "32Gi")]);
    view.quotas = vec![serde_json::from_value(quota("cpu: 20")).unwrap()];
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
                differs_otherwise: &|| true,
            }),
            &view,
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
        &view(&[node("n", 8, "32Gi")]),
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
    let nodes = vec![
        serde_json::from_value::<Node>(node("n", 8, "32Gi"))
            .unwrap()
            .shape,
    ];
    let capacity = Capacity::new(Sources {
        nodes,
        dynamic_resources: vec!["example.com/gpu".into()],
        ..Sources::default()
    });
    let view = View {
        capacity: Some(Arc::new(capacity)),
        ..View::default()
    };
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
    let quotas =
        vec![serde_json::from_value(quota("cpu: 4").with("status: {used: {cpu: 3}}")).unwrap()];
    let present = NamespaceWorkloads {
        workloads: vec![parse(&revision("old"))],
        pods: None,
    };
    for (new, expected) in [
        (revision("new"), Severity::Warn),
        (deployment("stranger").requests("cpu: 3"), Severity::Deny),
    ] {
        let usage = QuotaUsage::new(&quotas, &present, &|_| View::default(), &|other| {
            quota_usage::is_related(&parse(&new), other)
        });
        assert_eq!(
            worst(
                &new,
                &View {
                    quotas: quotas.clone(),
                    usage: Some(Arc::new(usage)),
                    ..View::default()
                }
            ),
            Some(expected)
        );
    }
}

#[test]
fn a_quota_is_judged_by_the_larger_of_its_spec_and_its_status() {
    for (spec, status) in [(8, 4), (4, 8)] {
        let quota = json!({"spec": {"hard": {"cpu": spec}}, "status": {"hard": {"cpu": status, "memory": 1}}});
        let view = View {
            quotas: vec![serde_json::from_value(quota).unwrap()],
            ..View::default()
        };
        assert_eq!(worst(&deployment("a").requests("cpu: 8"), &view), None);
    }
}
