{{- /* A hook's Job and its service account, which exists only while the hook runs. Takes root, name, when, args, cluster and namespaced. */}}
{{- define "plimsoll.hook" }}
{{- $annotations := dict "helm.sh/hook" .when "helm.sh/hook-delete-policy" "before-hook-creation,hook-succeeded" }}
{{- include "plimsoll.account" (merge (dict "annotations" (merge (dict "helm.sh/hook-weight" "-1") $annotations)) .) }}
---
apiVersion: batch/v1
kind: Job
metadata: {{- include "plimsoll.metadata" (list .root (printf "plimsoll-%s" .name)) | nindent 2 }}
  annotations: {{- toYaml $annotations | nindent 4 }}
spec:
  backoffLimit: 0
  activeDeadlineSeconds: 290
  ttlSecondsAfterFinished: 600
  template:
    {{- $place := omit .root.Values.webhook "affinity" }}
    {{- include "plimsoll.pod" (dict "root" .root "name" .name "pod" .root.Values.hooks "place" $place "extra" (dict "restartPolicy" "Never")) | nindent 4 }}
          args: {{ toJson .args }}
{{- end }}

{{- define "plimsoll.probeNamespace" -}}
{{ .Values.hooks.probeNamespace | default (ternary "kube-public" "default" (has "default" (append .Values.webhook.excludeNamespaces .Release.Namespace))) }}
{{- end }}

{{- define "plimsoll.status.cluster" }}
- apiGroups: [admissionregistration.k8s.io]
  resources: [validatingwebhookconfigurations, mutatingwebhookconfigurations]
  resourceNames: [plimsoll]
  verbs: [get]
- {apiGroups: [""], resources: [namespaces], resourceNames: [{{ include "plimsoll.probeNamespace" . | quote }}], verbs: [get]}
- {apiGroups: [authorization.k8s.io], resources: [subjectaccessreviews], verbs: [create]}
{{- end }}
{{- define "plimsoll.status.home" }}
- {apiGroups: [""], resources: [configmaps], resourceNames: [plimsoll-policy], verbs: [get]}
- {apiGroups: [apps], resources: [deployments], resourceNames: [plimsoll-watcher], verbs: [get]}
- {apiGroups: [discovery.k8s.io], resources: [endpointslices], verbs: [list]}
{{- end }}
{{- define "plimsoll.status.probe" }}
- {apiGroups: [apps], resources: [deployments], resourceNames: [plimsoll-status-probe], verbs: [create, patch]}
{{- end }}

{{- define "plimsoll.cleanup.cluster" }}
- {apiGroups: [admissionregistration.k8s.io], resources: [validatingwebhookconfigurations], resourceNames: [plimsoll], verbs: [get]}
- {apiGroups: [""], resources: [pods], verbs: [list, patch]}
- {apiGroups: [""], resources: [nodes], verbs: [list{{ if or (include "plimsoll.retiresNodes" .) (not .Values.watcher.enabled) }}, patch{{ end }}]}
- {apiGroups: [apps], resources: [deployments, statefulsets, daemonsets], verbs: [list]}
- {apiGroups: [apps], resources: [deployments/status, statefulsets/status, daemonsets/status], verbs: [patch]}
- {apiGroups: [""], resources: [persistentvolumeclaims], verbs: [list]}
- {apiGroups: [""], resources: [persistentvolumeclaims/status], verbs: [patch]}
- {apiGroups: [policy], resources: [poddisruptionbudgets], resourceNames: [plimsoll-protected], verbs: [list, delete]}
{{- end }}
{{- define "plimsoll.cleanup.home" }}
- {apiGroups: [""], resources: [secrets], resourceNames: [plimsoll-tls], verbs: [delete]}
- {apiGroups: [""], resources: [configmaps], resourceNames: [plimsoll-shapes], verbs: [delete]}
- {apiGroups: [coordination.k8s.io], resources: [leases], resourceNames: [plimsoll-watcher], verbs: [delete]}
{{- end }}

{{- $hooks := .Values.hooks }}
{{- $home := .Release.Namespace }}
{{- $probed := include "plimsoll.probeNamespace" . }}
{{- if and $hooks.status (not .Values.webhook.url) (gt (int .Values.webhook.replicas) 0) }}
{{- if has $probed (concat (list "kube-system" $home) .Values.webhook.excludeNamespaces) }}
{{- fail (printf "Plimsoll does not judge the namespace %q, so it cannot be hooks.probeNamespace; choose another" $probed) }}
{{- end }}
{{- $namespaced := dict $home (include "plimsoll.status.home" .) $probed (include "plimsoll.status.probe" .) }}
{{- $args := list "status" "--wait" "--namespace" $home "--probe-namespace" $probed }}
{{- include "plimsoll.hook" (dict "root" . "name" "status" "when" "post-install,post-upgrade,post-rollback,test" "args" $args "cluster" (include "plimsoll.status.cluster" .) "namespaced" $namespaced) }}
{{- end }}
{{- if and $hooks.cleanup (not .Values.webhook.url) }}
---
{{- /* `helm template | kubectl apply` runs this hook at install time, so --if-uninstalled makes it do nothing then. */}}
{{- $args := list "cleanup" "--purge" "--if-uninstalled" "--namespace" $home }}
{{- include "plimsoll.hook" (dict "root" . "name" "cleanup" "when" "post-delete" "args" $args "cluster" (include "plimsoll.cleanup.cluster" .) "namespaced" (dict $home (include "plimsoll.cleanup.home" .))) }}
{{- end }}
{{- /* A watcher that is disabled or has lost a right cannot undo its cordons, signals or budgets, so this hook does. */}}
{{- $stranded := ternary (list) (list "nodes") .Values.watcher.enabled }}
{{- range $changes, $right := dict "stalls" "endDeploys" "budgets" "budgets" }}
{{- if not (and $.Values.watcher.enabled (include "plimsoll.keepsRight" (list $ $right))) }}
{{- $stranded = append $stranded $changes }}
{{- end }}
{{- end }}
{{- if and $stranded $hooks.cleanup (not .Values.webhook.url) }}
---
{{- $args := list "cleanup" "--only" (join "," $stranded) }}
{{- include "plimsoll.hook" (dict "root" . "name" "tidy" "when" "post-upgrade,post-rollback" "args" $args "cluster" (include "plimsoll.cleanup.cluster" .) "namespaced" (dict)) }}
{{- end }}
