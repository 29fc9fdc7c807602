# The custom kinds that Plimsoll knows. `CustomKind` says what each key means.
# Tests keep the chart's `_kinds.tpl` and docs/kinds.md in step with this table.
- group: argoproj.io
  resource: rollouts
  kind: Rollout
  versions: [v1alpha1]
  podSets: &replicated [{templatePath: spec.template, replicasPath: spec.replicas}]
  borrowsIf: spec.workloadRef
  scalePath: spec.replicas
  operator: {accounts: [argo-rollouts]}
  reports:
    observesGeneration: true
    ready: [{field: status.phase, is: Healthy}]
    failed: [{condition: Progressing, status: "False"}]
    failing: [{condition: InvalidSpec}, {condition: ReplicaFailure}, {field: status.phase, is: Degraded}]
    messagePath: status.message

- group: serving.knative.dev
  resource: services
  kind: Service
  versions: [v1]
  podSets: [{templatePath: spec.template}]
  operator: {accounts: ["knative-serving:controller"], label: serving.knative.dev/revision}
  reports:
    observesGeneration: true
    ready: [{condition: Ready}]
    failed: [{condition: ConfigurationsReady, status: "False"}]
    failing: [{condition: Ready, status: "False"}]

- group: jobset.x-k8s.io
  resource: jobsets
  kind: JobSet
  versions: [v1alpha2]
  podSets:
    - forEach: spec.replicatedJobs
      namePath: name
      templatePath: template.spec.template
      replicasPath: replicas
      times: {replicasPath: template.spec.parallelism, completionsPath: template.spec.completions}
      aloneIf: dependsOn
  inOrderIf: {field: spec.startupPolicy.startupPolicyOrder, is: InOrder}
  runsToCompletion: true
  suspendPath: spec.suspend
  operator: {accounts: [jobset-controller], managedByPath: spec.managedBy, names: [jobset.sigs.k8s.io/jobset-controller]}
  reports:
    ready: [{condition: Completed}]
    failed: [{condition: Failed}]

- group: leaderworkerset.x-k8s.io
  resource: leaderworkersets
  kind: LeaderWorkerSet
  versions: [v1]
  podSets:
    - {name: leader, templatePath: spec.leaderWorkerTemplate.leaderTemplate, optional: true, replicasPath: spec.replicas}
    - name: worker
      templatePath: spec.leaderWorkerTemplate.workerTemplate
      replicasPath: spec.replicas
      times: {replicasPath: spec.leaderWorkerTemplate.size, lessOneIf: spec.leaderWorkerTemplate.leaderTemplate}
  scalePath: spec.replicas
  operator: {accounts: [lws-controller], label: leaderworkerset.sigs.k8s.io/name}
  reports:
    observesGeneration: true
    ready: [{condition: Available}]
    busy: [{condition: UpdateInProgress}]

- group: ray.io
  resource: rayclusters
  kind: RayCluster
  versions: [v1, v1alpha1]
  root: spec
  podSets: &ray
    - {name: head, templatePath: headGroupSpec.template}
    - forEach: workerGroupSpecs
      namePath: groupName
      templatePath: template
      replicasPath: replicas
      default: 0
      minPath: minReplicas
      maxPath: maxReplicas
      times: {replicasPath: numOfHosts}
      noneIf: suspend
  autoscaledIf: spec.enableInTreeAutoscaling
  suspendPath: spec.suspend
  operator: &kuberay {accounts: [kuberay-operator], managedByPath: spec.managedBy, names: [ray.io/kuberay-operator]}
  reports:
    ready: [{field: status.state, is: ready}]
    failing: [{condition: ReplicaFailure}, {field: status.state, is: failed}]
    messagePath: status.reason

- group: ray.io
  resource: rayjobs
  kind: RayJob
  versions: [v1, v1alpha1]
  root: spec.rayClusterSpec
  podSets: *ray
  autoscaledIf: spec.rayClusterSpec.enableInTreeAutoscaling
  borrowsIf: spec.clusterSelector
  runsToCompletion: true
  suspendPath: spec.suspend
  operator: *kuberay
  reports:
    ready: [{field: status.jobDeploymentStatus, is: Complete}]
    failed: [{field: status.jobDeploymentStatus, is: Failed}, {field: status.jobDeploymentStatus, is: ValidationFailed}]
    failing: [{field: status.jobStatus, is: FAILED}]
    messagePath: status.message

- group: ray.io
  resource: rayservices
  kind: RayService
  versions: [v1, v1alpha1]
  root: spec.rayClusterConfig
  podSets: *ray
  autoscaledIf: spec.rayClusterConfig.enableInTreeAutoscaling
  suspendPath: spec.suspend
  operator: *kuberay
  reports:
    ready: [{condition: Ready}]
    busy: [{condition: UpgradeInProgress}]
    failed: [{condition: Ready, status: "False", reason: InitializingTimeout}]
    failing: [{condition: Ready, status: "False", reason: ValidationFailed}]

- group: kubeflow.org
  resource: pytorchjobs
  kind: PyTorchJob
  versions: [v1]
  podSets: [{forEach: spec.pytorchReplicaSpecs, templatePath: template, replicasPath: replicas}]
  enoughPaths: [spec.runPolicy.schedulingPolicy.minAvailable, spec.elasticPolicy.minReplicas]
  runsToCompletion: true
  suspendPath: spec.runPolicy.suspend
  scalePath: spec.pytorchReplicaSpecs.Worker.replicas
  operator: &kubeflow
    accounts: [training-operator, mpi-operator]
    managedByPath: spec.runPolicy.managedBy
    names: [kubeflow.org/training-operator, kubeflow.org/mpi-operator]
  reports: &trained
    ready: [{condition: Succeeded}]
    failed: [{condition: Failed}]

- group: kubeflow.org
  resource: tfjobs
  kind: TFJob
  versions: [v1]
  podSets: [{forEach: spec.tfReplicaSpecs, templatePath: template, replicasPath: replicas}]
  enoughPaths: [spec.runPolicy.schedulingPolicy.minAvailable]
  autoscaledIf: spec.enableDynamicWorker
  runsToCompletion: true
  suspendPath: spec.runPolicy.suspend
  operator: *kubeflow
  reports: *trained

- group: kubeflow.org
  resource: mpijobs
  kind: MPIJob
  versions: [v1, v2beta1]
  podSets:
    - {name: Launcher, templatePath: spec.mpiReplicaSpecs.Launcher.template}
    - {name: Worker, templatePath: spec.mpiReplicaSpecs.Worker.template, optional: true, replicasPath: spec.mpiReplicaSpecs.Worker.replicas, default: 0}
  enoughPaths: [spec.runPolicy.schedulingPolicy.minAvailable]
  runsToCompletion: true
  suspendPath: spec.runPolicy.suspend
  operator: *kubeflow
  reports: *trained

- group: batch.volcano.sh
  resource: jobs
  kind: Job
  versions: [v1alpha1]
  podSets:
    - {forEach: spec.tasks, namePath: name, templatePath: template, replicasPath: replicas, default: 0, neededPath: minAvailable, aloneIf: dependsOn.name}
  enoughPaths: [spec.minAvailable]
  runsToCompletion: true
  scheduler: {path: spec.schedulerName, own: volcano}
  priorityClassPath: spec.priorityClassName
  operator: {accounts: [volcano-controllers]}
  reports:
    ready: [{field: status.state.phase, is: Completed}]
    failed: [{field: status.state.phase, is: Failed}, {field: status.state.phase, is: Aborted}, {field: status.state.phase, is: Terminated}]
    messagePath: status.state.message

- group: keda.sh
  resource: scaledjobs
  kind: ScaledJob
  versions: [v1alpha1]
  podSets:
    - templatePath: spec.jobTargetRef.template
      replicasPath: spec.jobTargetRef.parallelism
      completionsPath: spec.jobTargetRef.completions
      times: {maxPath: spec.maxReplicaCount}
      inTurns: true
  runsToCompletion: true
  suspendPath: /metadata/annotations/autoscaling.keda.sh~1paused
  operator: {accounts: [keda-operator]}
  reports:
    ready: [{condition: Ready}]
    failing: [{condition: Ready, status: "False"}]

- group: apps.kruise.io
  resource: clonesets
  kind: CloneSet
  versions: [v1alpha1, v1beta1]
  podSets: *replicated
  scalePath: spec.replicas
  operator: {accounts: [kruise-manager]}
  reports:
    observesGeneration: true
    ready:
      - {field: status.readyReplicas, atLeast: spec.replicas}
      - {field: status.updatedReadyReplicas, atLeast: status.expectedUpdatedReplicas}
    failed: [{condition: Progressing, status: "False"}]
    failing: [{condition: FailedScale}, {condition: FailedUpdate}]

- group: apps.openshift.io
  resource: deploymentconfigs
  kind: DeploymentConfig
  versions: [v1]
  podSets: [{templatePath: spec.template, replicasPath: spec.replicas, default: 0}]
  scalePath: spec.replicas
  operator: {accounts: ["openshift-infra:"], label: openshift.io/deployer-pod-for.name}
  reports:
    observesGeneration: true
    ready:
      - {condition: Progressing, reason: NewReplicationControllerAvailable}
      - {field: status.availableReplicas, atLeast: spec.replicas}
    failed: [{condition: Progressing, status: "False"}]
    failing: [{condition: ReplicaFailure}]
