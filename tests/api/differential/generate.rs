//! Random clusters and workloads, drawn from few values so that exact fits and near misses are common.

use serde_json::{Value, json};
use testbed::objects::{Edit, merged, node, object, pod_spec, workload};

pub struct Trial {
    pub namespace: String,
    /// Nodes, quotas, LimitRanges and DaemonSets.
    pub cluster: Vec<Value>,
    /// Nodes that an autoscaler adds once Plimsoll has answered.
    pub late: Vec<Value>,
    pub workload: Value,
}

/// The kind of cluster. An autoscaler is detected for the whole cluster, so all trials of a batch share one.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum World {
    Fixed,
    /// A node comes later: in a cloud, from cluster-autoscaler, or from a pool.
    Growing,
    /// A webhook fills in missing amounts, or lowers requests in a namespace that has OpenShift's label.
    Mutated,
}

fn containers(spec: &mut Value) -> impl Iterator<Item = &mut Value> {
    let lists = spec.as_object_mut().unwrap().iter_mut();
    let lists = lists.filter(|(key, _)| ["containers", "initContainers"].contains(&key.as_str()));
    lists.flat_map(|(_, list)| list.as_array_mut().unwrap())
}

/// Fills in missing amounts, as a policy engine does. A missing limit is copied from the request.
pub fn fill_in(spec: &mut Value) {
    for container in containers(spec) {
        for (resource, usual) in [("cpu", "10m"), ("memory", "16Mi")] {
            let resources = &mut container["resources"];
            if resources["requests"][resource].is_null() {
                resources["requests"][resource] = usual.into();
            }
            if resources["limits"][resource].is_null() {
                resources["limits"][resource] = resources["requests"][resource].clone();
            }
        }
    }
}

/// Lowers cpu requests, as OpenShift's ClusterResourceOverride does.
pub fn lower(spec: &mut Value) {
    for container in
        containers(spec).filter(|container| container["resources"]["requests"]["cpu"].is_string())
    {
        container["resources"]["requests"]["cpu"] = "10m".into();
    }
}

pub fn classes() -> Vec<Value> {
    let runtime = |name: &str, rest: &str| {
        object("node.k8s.io/v1", "RuntimeClass", name).with(&format!("{{handler: x, {rest}}}"))
    };
    vec![
        runtime("heavy", "overhead: {podFixed: {cpu: 500m, memory: 512Mi}}"),
        runtime(
            "picky",
            "scheduling: {nodeSelector: {disk: ssd}, tolerations: [{key: dedicated, operator: Exists}]}",
        ),
        object("scheduling.k8s.io/v1", "PriorityClass", "high").with("{value: 0}"),
        object("scheduling.k8s.io/v1", "PriorityClass", "usual")
            .with("{value: 0, globalDefault: true}"),
    ]
}

pub struct Dice(pub fastrand::Rng);

impl Dice {
    pub fn one_in(&mut self, n: u32) -> bool {
        self.0.u32(..n) == 0
    }

    pub fn pick<T: Copy>(&mut self, options: &[T]) -> T {
        options[self.0.usize(..options.len())]
    }

    /// `object` with one of `options` merged in, one time in `n`.
    fn maybe(
        &mut self,
        n: u32,
        object: Value,
        merge: fn(Value, &str) -> Value,
        options: &[&str],
    ) -> Value {
        if self.one_in(n) {
            merge(object, self.pick(options))
        } else {
            object
        }
    }

    fn node(&mut self, name: &str, trial: &str) -> Value {
        let labels = format!(
            "metadata: {{labels: {{trial: {trial}, zone: {}, rank: '{}'}}}}",
            self.pick(&["a", "b"]),
            self.0.u8(1..5)
        );
        let mut node = node(
            name,
            self.pick(&["2", "3500m", "4", "8"]),
            self.pick(&["4Gi", "8Gi", "9G", "16Gi"]),
        )
        .with(&labels);
        node = self.maybe(
            2,
            node,
            Value::with,
            &[
                "metadata: {labels: {disk: ssd}}",
                "metadata: {labels: {disk: hdd}}",
            ],
        );
        node = self.maybe(
            5,
            node,
            Value::with,
            &[
                "status: {allocatable: {example.com/gpu: 2}, capacity: {example.com/gpu: 2}}",
                "status: {allocatable: {pods: 2}}",
            ],
        );
        let taints = ["NoSchedule", "NoExecute", "PreferNoSchedule"].map(|effect| {
            format!("spec: {{taints: [{{key: dedicated, value: a, effect: {effect}}}]}}")
        });
        self.maybe(5, node, Value::with, &taints.each_ref().map(String::as_str))
    }

    fn container(&mut self, name: &str) -> Value {
        let mut resources = json!({});
        for (resource, amounts) in [
            ("cpu", ["100m", "0.5", "1", "1500m", "2", "4", "5"]),
            (
                "memory",
                ["64Mi", "512Mi", "1G", "1Gi", "2Gi", "4Gi", "9Gi"],
            ),
        ] {
            let request = self.0.usize(..7).min(self.0.usize(..7));
            let limit = (request + self.0.usize(..3)).min(6);
            for (side, index, n) in [("requests", request, 3), ("limits", limit, 2)] {
                if !self.one_in(n) {
                    resources[side][resource] = amounts[index].into();
                }
            }
        }
        if self.one_in(15) {
            resources["limits"]["example.com/gpu"] = self.pick(&["1", "2", "3"]).into();
        }
        json!({"name": name, "image": "x", "resources": resources})
    }

    fn workload(&mut self, trial: &str) -> Value {
        let kind = self.pick(&[
            "Deployment",
            "Deployment",
            "ReplicaSet",
            "ReplicationController",
            "StatefulSet",
            "DaemonSet",
            "Job",
            "Pod",
        ]);
        let count = self.pick(&[1, 1, 2, 3, 4]);
        let mut object = match kind {
            "Pod" | "DaemonSet" => workload(kind, "w"),
            "Job" => workload(kind, "w").with(&format!("spec: {{parallelism: {count}}}")),
            "StatefulSet" => workload(kind, "w")
                .replicas(count)
                .with("spec: {podManagementPolicy: Parallel}"),
            _ => workload(kind, "w").replicas(count),
        };
        let pod = pod_spec(&mut object);
        pod["containers"] = (0..self.pick(&[1, 1, 2]))
            .map(|n| self.container(&format!("app-{n}")))
            .collect();
        let init = |dice: &mut Self, n: usize| {
            let container = dice.container(&format!("init-{n}"));
            dice.maybe(2, container, Value::with, &["restartPolicy: Always"])
        };
        pod["initContainers"] = (0..self.pick(&[0, 0, 0, 1, 2]))
            .map(|n| init(self, n))
            .collect();
        if self.one_in(12) && testbed::is_at_least(34) {
            (pod["containers"], pod["initContainers"]) =
                (json!([{"name": "app", "image": "x"}]), json!([]));
            pod["resources"] = self.container("")["resources"].take();
            pod["resources"]
                .get_mut("limits")
                .and_then(Value::as_object_mut)
                .map(|limits| limits.remove("example.com/gpu"));
        }
        let terms = [
            "{matchExpressions: [{key: zone, operator: In, values: [a]}]}",
            "{matchExpressions: [{key: disk, operator: NotIn, values: [hdd]}, {key: rank, operator: Gt, values: ['1']}]}",
            "{matchExpressions: [{key: disk, operator: DoesNotExist}]}, {matchExpressions: [{key: rank, operator: Lt, values: ['3']}]}",
            "{matchExpressions: [{key: disk, operator: Exists}]}, {}",
        ];
        let affinities = terms.map(|terms| format!("affinity: {{nodeAffinity: {{requiredDuringSchedulingIgnoredDuringExecution: {{nodeSelectorTerms: [{terms}]}}}}}}"));
        let apart = ["kubernetes.io/hostname", "zone"]
            .map(|key| format!("affinity: {{podAntiAffinity: {{requiredDuringSchedulingIgnoredDuringExecution: [{{topologyKey: {key}, labelSelector: {{matchLabels: {{app: w}}}}}}]}}}}"));
        object = self.maybe(
            4,
            object,
            Value::pod,
            &affinities.each_ref().map(String::as_str),
        );
        object = self.maybe(
            3,
            object,
            Value::pod,
            &[
                "tolerations: [{operator: Exists}]",
                "tolerations: [{key: dedicated, value: a, effect: NoSchedule}]",
                "tolerations: [{key: dedicated, value: b}]",
            ],
        );
        object = self.maybe(
            4,
            object,
            Value::pod,
            &[
                "runtimeClassName: heavy",
                "runtimeClassName: heavy",
                "runtimeClassName: picky",
                "priorityClassName: high",
                "nodeSelector: {disk: ssd}",
            ],
        );
        object = self.maybe(
            10,
            object,
            Value::container,
            &["ports: [{containerPort: 80, hostPort: 80}]"],
        );
        object = match kind {
            "Job" | "Pod" => self.maybe(3, object, Value::pod, &["activeDeadlineSeconds: 9999"]),
            "DaemonSet" => object,
            _ => self.maybe(6, object, Value::pod, &apart.each_ref().map(String::as_str)),
        };
        object
            .pod(&format!("nodeSelector: {{trial: {trial}}}"))
            .within(trial)
    }

    pub fn quota(&mut self, name: &str) -> Value {
        let compute = [
            "cpu: 4",
            "requests.cpu: 2, pods: 3",
            "limits.cpu: 8",
            "requests.memory: 4Gi",
            "limits.memory: 8Gi, cpu: 6",
            "count/pods: 2",
            "requests.example.com/gpu: 2",
        ];
        let scopes = ["Terminating", "NotTerminating", "NotBestEffort"]
            .map(|scope| format!("hard: {{cpu: 2}}, scopes: [{scope}]"));
        let classes = ["In, values: [high]", "NotIn, values: [high]", "In, values: [usual]", "DoesNotExist"]
            .map(|test| format!("hard: {{memory: 2Gi}}, scopeSelector: {{matchExpressions: [{{scopeName: PriorityClass, operator: {test}}}]}}"));
        let scoped: Vec<&str> = scopes
            .iter()
            .chain(&classes)
            .map(String::as_str)
            .chain(["hard: {pods: 1}, scopes: [BestEffort]"])
            .collect();
        let spec = if self.one_in(2) {
            self.pick(&scoped).to_owned()
        } else {
            format!("hard: {{{}}}", self.pick(&compute))
        };
        object("v1", "ResourceQuota", name).with(&format!("spec: {{{spec}}}"))
    }

    pub fn limit_range(&mut self, name: &str) -> Value {
        let limits = [
            "type: Container, default: {cpu: 1, memory: 1Gi}",
            "type: Container, default: {cpu: 2}, defaultRequest: {cpu: 100m, memory: 64Mi}",
            "type: Container, max: {cpu: 2, memory: 4Gi}",
            "type: Container, min: {cpu: 500m}",
            "type: Container, maxLimitRequestRatio: {cpu: 2}, default: {cpu: 1}",
            "type: Pod, max: {cpu: 4}",
            "type: Pod, min: {memory: 1Gi}",
        ];
        object("v1", "LimitRange", name)
            .with(&format!("spec: {{limits: [{{{}}}]}}", self.pick(&limits)))
    }
}

impl Trial {
    /// `turn` chooses among the ways in which a cluster grows.
    pub fn new(seed: u64, world: World, turn: usize) -> Self {
        let mut trial = Self::fixed(seed);
        match world {
            World::Fixed => {}
            World::Growing => trial.grow(seed, turn),
            World::Mutated => {
                let label =
                    "clusterresourceoverrides.admission.autoscaling.openshift.io/enabled: 'true'";
                let labels = if seed.is_multiple_of(3) {
                    format!("mutator: lowering, {label}")
                } else {
                    "mutator: filling".into()
                };
                let namespace = object("v1", "Namespace", &trial.namespace);
                trial.cluster.insert(
                    0,
                    namespace.with(&format!("metadata: {{labels: {{{labels}}}}}")),
                );
            }
        }
        trial
    }

    fn grow(&mut self, seed: u64, turn: usize) {
        let name = format!("{}-late", self.namespace);
        let late = Dice(fastrand::Rng::with_seed(!seed)).node(&name, &self.namespace);
        let size = "{cpu: '16', memory: 32Gi}";
        let late = late.with(&format!(
            "status: {{capacity: {size}, allocatable: {size}}}"
        ));
        match turn % 3 {
            0 => self.cluster[0]["spec"]["providerID"] = format!("aws:///zone/{name}").into(),
            1 => self.cluster.push(
                object("v1", "ConfigMap", "cluster-autoscaler-status").within(&self.namespace),
            ),
            _ => {
                let template = json!({"metadata": {"labels": late["metadata"]["labels"]}, "spec": {"taints": late["spec"]["taints"]}});
                let pool = object("karpenter.sh/v1", "NodePool", &name).with(&format!(
                    "spec: {{limits: {size}, template: {{spec: {{}}}}}}"
                ));
                self.cluster
                    .push(merged(pool, json!({"spec": {"template": template}})));
            }
        }
        self.late.push(late);
    }

    fn fixed(seed: u64) -> Self {
        let (mut dice, namespace) = (
            Dice(fastrand::Rng::with_seed(seed)),
            format!("trial-{seed}"),
        );
        let mut cluster: Vec<Value> = (0..dice.0.usize(1..4))
            .map(|n| dice.node(&format!("{namespace}-{n}"), &namespace))
            .collect();
        cluster.extend(
            (0..dice.pick(&[0, 0, 0, 1, 1, 2]))
                .map(|n| dice.quota(&format!("quota-{n}")).within(&namespace)),
        );
        cluster.extend(
            (0..dice.pick(&[0, 0, 0, 0, 0, 1, 1, 2]))
                .map(|n| dice.limit_range(&format!("range-{n}")).within(&namespace)),
        );
        if dice.one_in(6) {
            let daemon =
                workload("DaemonSet", &namespace).limits(dice.pick(&["cpu: 500m", "memory: 1Gi"]));
            cluster.push(
                daemon
                    .pod(&format!("nodeSelector: {{trial: {namespace}}}"))
                    .within("default"),
            );
        }
        let workload = dice.workload(&namespace);
        // A bare Pod gets its defaults before it is judged, from the ranges in any order. With two, the
        // dry run and the creation could be of different pods.
        if workload["kind"] == "Pod" {
            cluster.retain(|object| object["metadata"]["name"] != "range-1");
        }
        Self {
            workload,
            cluster,
            late: Vec::new(),

            namespace,
        }
    }
}
