{{- define "plimsoll.watcher.cluster" }}
{{- include "plimsoll.rules.views" . }}
- {apiGroups: [""], resources: [pods], verbs: [get, list, watch, patch]}
- {apiGroups: [""], resources: [nodes, persistentvolumeclaims], verbs: [get]}
- {apiGroups: [""], resources: [events], verbs: [list, watch, create]}
- {apiGroups: [""], resources: [replicationcontrollers], verbs: [get, list, watch]}
- {apiGroups: [apps], resources: [deployments, replicasets, statefulsets, daemonsets], verbs: [get, list, watch]}
- {apiGroups: [apps], resources: [controllerrevisions], verbs: [list]}
- {apiGroups: [batch], resources: [jobs, cronjobs], verbs: [get, list, watch]}
# To notice that a ConfigMap in use has gone. The watcher asks only for metadata, and keeps only the names.
- {apiGroups: [""], resources: [configmaps], verbs: [list, watch]}
- {apiGroups: [karpenter.sh], resources: [nodeclaims], verbs: [get, list, watch]}
- {apiGroups: [external-secrets.io], resources: [externalsecrets], verbs: [list, watch]}
- {apiGroups: [bitnami.com], resources: [sealedsecrets], verbs: [list, watch]}
- {apiGroups: [cert-manager.io], resources: [certificates], verbs: [list, watch]}
- {apiGroups: [ray.io], resources: [rayjobs], verbs: [list, watch]}
- {apiGroups: [policy], resources: [poddisruptionbudgets], verbs: [list, watch]}
- {apiGroups: [plimsoll.dev], resources: [diagnoses], verbs: [list, watch, create, update, delete]}
{{- range .Values.watcher.ownerRules }}
- {apiGroups: {{ toJson .apiGroups }}, resources: {{ toJson .resources }}, verbs: [get]}
{{- end }}
{{- if include "plimsoll.keepsRight" (list . "endDeploys") }}
- {apiGroups: [apps], resources: [deployments/status, statefulsets/status, daemonsets/status], verbs: [patch]}
- {apiGroups: [""], resources: [persistentvolumeclaims/status], verbs: [patch]}
{{- end }}
{{- if include "plimsoll.keepsRight" (list . "readLogs") }}
- {apiGroups: [""], resources: [pods/log], verbs: [get]}
{{- end }}
{{- if include "plimsoll.keepsRight" (list . "failJobs") }}
- {apiGroups: [batch], resources: [jobs/status], verbs: [patch]}
{{- end }}
{{- if include "plimsoll.keepsRight" (list . "budgets") }}
- {apiGroups: [policy], resources: [poddisruptionbudgets], resourceNames: [plimsoll-protected], verbs: [create, patch, delete]}
{{- end }}
{{- if include "plimsoll.retiresNodes" . }}
- {apiGroups: [""], resources: [nodes], verbs: [patch]}
- {apiGroups: [""], resources: [pods/eviction], verbs: [create]}
{{- end }}
{{- if or .Values.watcher.rights.deleteNodes (dig "nodes" "deleteNeverJoined" false .Values.policy) }}
- {apiGroups: [""], resources: [nodes], verbs: [delete]}
{{- end }}
{{- end }}
{{- define "plimsoll.watcher.home" }}
{{- include "plimsoll.rules.settings" . }}
- {apiGroups: [coordination.k8s.io], resources: [leases], verbs: [create]}
- {apiGroups: [coordination.k8s.io], resources: [leases], resourceNames: [plimsoll-watcher], verbs: [get, update, patch]}
{{- end }}
{{- if .Values.watcher.enabled }}
{{- $home := dict .Release.Namespace (include "plimsoll.watcher.home" .) }}
{{- include "plimsoll.account" (dict "root" . "name" "watcher" "cluster" (include "plimsoll.watcher.cluster" .) "namespaced" $home) }}
{{- end }}
