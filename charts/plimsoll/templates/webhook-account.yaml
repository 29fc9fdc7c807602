{{- define "plimsoll.webhook.cluster" }}
{{- include "plimsoll.rules.views" . }}
# To recheck before a denial, and to find the template behind a scale request.
- {apiGroups: [""], resources: [replicationcontrollers], verbs: [get, list]}
- {apiGroups: [apps], resources: [deployments, replicasets, statefulsets], verbs: [get, list]}
# To recognise a rollback, which is never denied.
- {apiGroups: [apps], resources: [controllerrevisions], verbs: [list]}
- {apiGroups: [batch], resources: [jobs], verbs: [list]}
# To name the workloads that a change strands, with the kinds above.
- {apiGroups: [batch], resources: [cronjobs], verbs: [list]}
- apiGroups: [admissionregistration.k8s.io]
  resources: [validatingwebhookconfigurations, mutatingwebhookconfigurations]
  resourceNames: [plimsoll]
  verbs: [get, list, watch, patch]
{{- end }}
{{- define "plimsoll.webhook.home" }}
{{- include "plimsoll.rules.settings" . }}

- {apiGroups: [""], resources: [events], verbs: [create]}
{{- with include "plimsoll.externalSecret" . }}
- {apiGroups: [""], resources: [secrets], resourceNames: [{{ quote . }}], verbs: [get, list, watch]}
{{- else }}
- {apiGroups: [""], resources: [secrets], resourceNames: [plimsoll-tls], verbs: [get, list, watch, create, patch, update]}
{{- end }}
{{- end }}
{{- $home := dict .Release.Namespace (include "plimsoll.webhook.home" .) }}
{{- include "plimsoll.account" (dict "root" . "name" "webhook" "cluster" (include "plimsoll.webhook.cluster" .) "namespaced" $home) }}
