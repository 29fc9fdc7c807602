image:
  # Build the image from the Dockerfile, push it to your registry, and name it here.
  repository: plimsoll
  # Defaults to the chart's appVersion.
  tag: ""
  # sha256:...; wins over the tag.
  digest: ""
  pullPolicy: IfNotPresent
imagePullSecrets: []

# Any keys of docs/policy.md. The ConfigMap's policy.yaml, which admins edit, wins over these.
policy: {}

# Custom resources to judge besides those of docs/kinds.md, which an entry can also replace or switch off.
# - {group: example.com, resource: apps, templatePath: spec.template, replicasPath: spec.replicas}
# - {group: ray.io, resource: rayjobs, enabled: false}
customKinds: []

logLevel: info

certificates:
  # Of each certificate and its CA. They are replaced when a third of it is left.
  lifetime: 365d
  # A Secret of your own (tls.crt, tls.key, ca.crt) for plimsoll-webhook.<namespace>.svc.
  existingSecret: ""
  certManager:
    enabled: false
    # Empty: a self-signed Issuer is made.
    issuerRef: {}

webhook:
  replicas: 2
  # Registers a process outside the cluster, such as https://127.0.0.1:10250. No pods are then made.
  url: ""
  # Of the webhook that judges workloads. The others always fail open.
  failurePolicy: Ignore
  timeoutSeconds: 3
  # Namespaces for which Plimsoll is never called, besides kube-system and its own.
  excludeNamespaces: []
  # Of the API server's priority level for the reads that confirm a denial; its own levels have 245 in all. With 0, none is made.
  concurrencyShares: 5
  hostNetwork: false
  # 0 means 10250 and 8080, or with hostNetwork, where those are taken, 10260 and 10261.
  port: 0
  adminPort: 0
  podDisruptionBudget: true
  resources:
    requests: {cpu: 50m, memory: 64Mi}
    limits: {memory: 192Mi}
  priorityClassName: ""
  nodeSelector: {}
  tolerations: []
  affinity: {}
  # Empty: spread over nodes and zones where that is possible.
  topologySpreadConstraints: []
  podLabels: {}
  podAnnotations: {}

watcher:
  enabled: true
  replicas: 1
  rights:
    # With one of these four false, its feature is off whatever the policy says.
    # Set conditions on Deployments, StatefulSets and DaemonSets, for diagnose.stall.
    endDeploys: true
    # Read the end of a failing container's log, as evidence of whose fault a crash is, and for diagnose.logLines.
    readLogs: true
    # Set conditions on Jobs, for diagnose.failJobs.
    failJobs: true
    # Keep the PodDisruptionBudget plimsoll-protected, for protect.blockDrain.
    budgets: true
    # These two are also granted when the policy value above needs them.
    # Cordon nodes and evict pods, for nodes.retire.
    retireNodes: false
    # Delete Node objects, for nodes.deleteNeverJoined.
    deleteNodes: false
  # Custom resources that the watcher may read, to follow owner references through them.
  ownerRules:
    - {apiGroups: [argoproj.io], resources: [rollouts, workflows, cronworkflows]}
    - {apiGroups: [tekton.dev], resources: [taskruns, pipelineruns]}
    - {apiGroups: [serving.knative.dev], resources: [revisions, configurations, services]}
  resources:
    requests: {cpu: 50m, memory: 96Mi}
    limits: {memory: 512Mi}
  priorityClassName: ""
  nodeSelector: {}
  tolerations: []
  affinity: {}
  topologySpreadConstraints: []
  podLabels: {}
  podAnnotations: {}

hooks:
  # Runs `plimsoll status --wait` after install, upgrade and rollback, and as `helm test`.
  status: true
  # Where its dry run goes. Empty: default, or kube-public if Plimsoll does not judge default.
  probeNamespace: ""
  # Runs `plimsoll cleanup` after uninstall, and after an upgrade for the marks that the watcher can no longer take off.
  cleanup: true
  podLabels: {}
  podAnnotations: {}

networkPolicy:
  enabled: false
  # Peers that may call the webhook, such as [{ipBlock: {cidr: 10.0.0.0/28}}]. They must cover the API server. Empty: any.
  callers: []
  # Peers that may read /metrics. Empty: none.
  scrapers: []
  # The only ports that the pods may call.
  apiServerPorts: [443, 6443]

# On OpenShift, set runAsUser and runAsGroup to null.
podSecurityContext:
  runAsNonRoot: true
  runAsUser: 65532
  runAsGroup: 65532
  seccompProfile: {type: RuntimeDefault}

monitoring:
  serviceMonitor: {enabled: false, labels: {}}
  prometheusRule: {enabled: false, labels: {}}
  grafanaDashboard:
    enabled: false
    labels: {grafana_dashboard: "1"}
