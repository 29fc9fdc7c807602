image:
  # Build the image from the Dockerfile, push it to your registry, and name it here.
  repository: plimsoll
  # If empty, the chart's appVersion is used.
  tag: ""
  # A digest such as sha256:..., which takes precedence over the tag.
  digest: ""
  pullPolicy: IfNotPresent
imagePullSecrets: []

# Plimsoll's settings, such as {mode: warn}. docs/policy.md lists the keys.
# The key policy.yaml of the ConfigMap plimsoll-policy, which admins edit, takes precedence over these.
policy: {}

# Custom resources to judge in addition to the kinds in docs/kinds.md.
# An entry for one of those kinds replaces how it is judged, or switches it off. For example:
# - {group: example.com, resource: apps, templatePath: spec.template, replicasPath: spec.replicas}
# - {group: ray.io, resource: rayjobs, enabled: false}
customKinds: []

# One of error, warn, info and debug.
logLevel: info

certificates:
  # How long each certificate and its CA are valid. Plimsoll replaces them when a third of this time is left.
  lifetime: 365d
  # To use your own certificate, name a Secret with tls.crt, tls.key and optionally ca.crt.
  # The certificate must be valid for plimsoll-webhook.<namespace>.svc.
  existingSecret: ""
  # Has cert-manager issue the certificate.
  certManager:
    enabled: false
    # If empty, the chart creates a self-signed Issuer.
    issuerRef: {}

webhook:
  replicas: 2
  # The address of a webhook that runs outside the cluster, such as https://127.0.0.1:10250.
  # If it is set, the chart registers that address and creates no pods.
  url: ""
  # What happens to a workload when no replica answers: Ignore lets it through, and Fail refuses it.
  # This applies only to judging workloads. Plimsoll's other webhooks always fail open.
  failurePolicy: Ignore
  # How long the API server waits for an answer.
  timeoutSeconds: 3
  # The same for the deletion of a ConfigMap, service account, claim or LimitRange, which is only ever warned about.
  deletionTimeoutSeconds: 1
  # Namespaces whose workloads and pods are never sent to the webhook.
  # kube-system and Plimsoll's namespace are always excluded.
  excludeNamespaces: []
  # The webhook reads fresh data before a denial, in an API priority level that the chart creates.
  # This is that level's share of the API server's concurrency; the built-in levels have 245 shares in all.
  # With 0, the chart creates no level.
  concurrencyShares: 5
  # Set this if the control plane cannot reach the pod network, as on EKS with an overlay network.
  hostNetwork: false
  # The ports for reviews, and for probes and metrics. With 0 they are 10250 and 8080.
  # With hostNetwork, where those ports are taken, they are 10260 and 10261.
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
  # If empty, the replicas are spread over nodes and zones where possible.
  topologySpreadConstraints: []
  podLabels: {}
  podAnnotations: {}

watcher:
  enabled: true
  replicas: 1
  rights:
    # If one of the next four rights is false, its feature is off, whatever the policy says.
    # Lets the watcher set status conditions on Deployments, StatefulSets and DaemonSets, for diagnose.stall.
    endDeploys: true
    # Lets it read a failing container's log, to see whether the deploy caused a crash, and for diagnose.logLines.
    readLogs: true
    # Lets it set status conditions on Jobs, for diagnose.failHooks and diagnose.failJobs.
    failJobs: true
    # Lets it maintain the PodDisruptionBudget plimsoll-protected, for protect.blockDrain.
    budgets: true
    # The next two rights are also granted if the chart value `policy` turns their feature on.
    # Lets the watcher cordon nodes and evict pods, for nodes.retire.
    retireNodes: false
    # Lets it delete Node objects, for nodes.deleteNeverJoined.
    deleteNodes: false
  # Custom resources that the watcher may read. It follows a pod's owner references through them,
  # so that it can put the Diagnosis on the top-level object.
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
  # Runs `plimsoll status --wait` after an install, an upgrade or a rollback, and for `helm test`.
  status: true
  # The namespace to which that command sends a dry run of a Deployment.
  # If empty, it is `default`, or `kube-public` if Plimsoll does not judge `default`.
  probeNamespace: ""
  # Runs `plimsoll cleanup` after an uninstall. It also runs after an upgrade that turns the watcher off or withdraws
  # a right, to remove the signals, budgets and cordons that the watcher can no longer remove.
  cleanup: true
  podLabels: {}
  podAnnotations: {}

networkPolicy:
  enabled: false
  # Peers that may call the webhook, such as [{ipBlock: {cidr: 10.0.0.0/28}}].
  # They must include every address of the API server. If empty, anyone may call.
  callers: []
  # Peers that may read /metrics. If empty, nobody may.
  scrapers: []
  # The only ports to which Plimsoll's pods may connect.
  apiServerPorts: [443, 6443]

# On OpenShift, set runAsUser and runAsGroup to null.
podSecurityContext:
  runAsNonRoot: true
  runAsUser: 65532
  runAsGroup: 65532
  seccompProfile: {type: RuntimeDefault}

# docs/monitoring.md describes the metrics, and what each of these values adds.
monitoring:
  serviceMonitor: {enabled: false, labels: {}}
  prometheusRule: {enabled: false, labels: {}}
  grafanaDashboard:
    enabled: false
    labels: {grafana_dashboard: "1"}
