{{/*
A service account with its roles. Takes root, name, cluster (rules), namespaced (a map from namespace
to rules) and annotations. Rules are YAML text.
*/}}
{{- define "plimsoll.account" -}}
{{- $name := printf "plimsoll-%s" .name }}
apiVersion: v1
kind: ServiceAccount
metadata: {{- include "plimsoll.metadata" (list .root $name) | nindent 2 }}
  {{- with .annotations }}
  annotations: {{- toYaml . | nindent 4 }}
  {{- end }}
{{- range $namespace, $rules := merge (dict "" .cluster) .namespaced }}
{{- $role := ternary "ClusterRole" "Role" (eq $namespace "") }}
{{- range $kind := list $role (printf "%sBinding" $role) }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ $kind }}
metadata:
  name: {{ $name }}
  {{- with $namespace }}
  namespace: {{ quote . }}
  {{- end }}
  labels: {{- include "plimsoll.labels" $.root | nindent 4 }}
  {{- with $.annotations }}
  annotations: {{- toYaml . | nindent 4 }}
  {{- end }}
{{- if eq $kind $role }}
rules: {{- trim $rules | nindent 2 }}
{{- else }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: {{ $role }}, name: {{ $name }}}
subjects: [{kind: ServiceAccount, name: {{ $name }}, namespace: {{ quote $.root.Release.Namespace }}}]
{{- end }}
{{- end }}
{{- end }}
{{- end }}

{{/* The rules with which the webhook and the watcher read what they need to judge a workload. */}}
{{- define "plimsoll.rules.views" }}
- {apiGroups: [""], resources: [nodes, namespaces, resourcequotas, limitranges, serviceaccounts], verbs: [list, watch]}
- {apiGroups: [""], resources: [configmaps], resourceNames: [cluster-autoscaler-status], verbs: [list, watch]}
- {apiGroups: [""], resources: [pods, services, persistentvolumeclaims, persistentvolumes], verbs: [list, watch]}
- {apiGroups: [storage.k8s.io], resources: [storageclasses], verbs: [list, watch]}
- {apiGroups: [apps], resources: [daemonsets], verbs: [list, watch]}
- {apiGroups: [node.k8s.io], resources: [runtimeclasses], verbs: [list, watch]}
- {apiGroups: [scheduling.k8s.io], resources: [priorityclasses], verbs: [list, watch]}
- {apiGroups: [resource.k8s.io], resources: [deviceclasses, resourceslices, resourceclaimtemplates, resourceclaims], verbs: [list, watch]}
- {apiGroups: [karpenter.sh], resources: [nodepools, nodeoverlays], verbs: [list, watch]}
- {apiGroups: [cluster.x-k8s.io], resources: [machinedeployments, machinesets, machinepools], verbs: [list, watch]}
- {apiGroups: [admissionregistration.k8s.io], resources: [mutatingwebhookconfigurations, mutatingadmissionpolicies], verbs: [list, watch]}
- {apiGroups: [autoscaling.k8s.io], resources: [verticalpodautoscalers], verbs: [list, watch]}
{{- range include "plimsoll.kinds" . | fromJsonArray }}
- {apiGroups: [{{ quote .group }}], resources: [{{ quote .resource }}], verbs: [get]}
{{- end }}
{{- end }}

{{- define "plimsoll.rules.settings" }}
- {apiGroups: [""], resources: [configmaps], resourceNames: [plimsoll-policy, plimsoll-kinds, plimsoll-shapes], verbs: [get, list, watch]}
- {apiGroups: [""], resources: [configmaps], resourceNames: [plimsoll-shapes], verbs: [create, patch]}
{{- end }}

{{/* Takes (list $ name). "true" unless that right is withdrawn; with --reuse-values, the value may be absent. */}}
{{- define "plimsoll.keepsRight" -}}
{{ if dig (last .) true (first .).Values.watcher.rights }}true{{ end }}
{{- end }}

{{/* "true" if the watcher may cordon and evict. */}}
{{- define "plimsoll.retiresNodes" -}}
{{ if or .Values.watcher.rights.retireNodes (dig "nodes" "retire" "enabled" false .Values.policy) }}true{{ end }}
{{- end }}
