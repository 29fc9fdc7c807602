{{- define "plimsoll.labels" -}}
app.kubernetes.io/name: plimsoll
app.kubernetes.io/instance: {{ .Release.Name | quote }}
app.kubernetes.io/version: {{ .Chart.AppVersion | quote }}
app.kubernetes.io/managed-by: {{ .Release.Service | quote }}
{{- end }}

{{/* Takes a component's name. */}}
{{- define "plimsoll.selector" -}}
app.kubernetes.io/name: plimsoll
app.kubernetes.io/component: {{ . }}
{{- end }}

{{/* Takes (list $ name). Names have no release prefix, because a cluster has only one Plimsoll. */}}
{{- define "plimsoll.metadata" -}}
name: {{ index . 1 }}
namespace: {{ (first .).Release.Namespace | quote }}
labels: {{- include "plimsoll.labels" (first .) | nindent 2 }}
{{- end }}

{{/* The name of the certificate's Secret if cert-manager or the admin provides it; otherwise empty. */}}
{{- define "plimsoll.externalSecret" -}}
{{ .Values.certificates.existingSecret | default (ternary "plimsoll-cert-manager" "" .Values.certificates.certManager.enabled) }}
{{- end }}

{{/* The start of a pod template, through its container's first fields. Takes root, name, pod (labels and annotations) and place (scheduling). */}}
{{- define "plimsoll.pod" -}}
{{- $values := .root.Values -}}
metadata:
  labels: {{- merge (include "plimsoll.selector" .name | fromYaml) .pod.podLabels | toYaml | nindent 4 }}
  {{- with .pod.podAnnotations }}
  annotations: {{- toYaml . | nindent 4 }}
  {{- end }}
spec:
  serviceAccountName: plimsoll-{{ .name }}
  enableServiceLinks: false
  securityContext: {{- toYaml $values.podSecurityContext | nindent 4 }}
  nodeSelector: {{- merge (dict) .place.nodeSelector (dict "kubernetes.io/os" "linux") | toYaml | nindent 4 }}
  {{- range $key, $value := merge (pick .place "priorityClassName" "tolerations" "affinity") (dict "imagePullSecrets" $values.imagePullSecrets) .extra }}
  {{- if $value }}
  {{- dict $key $value | toYaml | nindent 2 }}
  {{- end }}
  {{- end }}
  containers:
    - name: {{ .name }}
      {{- if $values.image.digest }}
      image: {{ printf "%s@%s" $values.image.repository $values.image.digest | quote }}
      {{- else }}
      image: {{ printf "%s:%v" $values.image.repository ($values.image.tag | default .root.Chart.AppVersion) | quote }}
      {{- end }}
      imagePullPolicy: {{ $values.image.pullPolicy }}
      terminationMessagePolicy: FallbackToLogsOnError
      securityContext:
        allowPrivilegeEscalation: false
        readOnlyRootFilesystem: true
        capabilities: {drop: [ALL]}
      resources: {{- toYaml .place.resources | nindent 8 }}
{{- end }}

{{- define "plimsoll.probes" -}}
readinessProbe:
  httpGet: {path: /readyz, port: admin}
  periodSeconds: 2
  timeoutSeconds: 3
  failureThreshold: 3
livenessProbe:
  httpGet: {path: /livez, port: admin}
  periodSeconds: 10
  timeoutSeconds: 5
  failureThreshold: 6
{{- end }}

{{/* Takes (list name values). */}}
{{- define "plimsoll.spread" -}}
{{- $spread := list }}
{{- range $key := list "kubernetes.io/hostname" "topology.kubernetes.io/zone" }}
{{- $selector := dict "matchLabels" (include "plimsoll.selector" (first $) | fromYaml) }}
{{- $spread = append $spread (dict "maxSkew" 1 "topologyKey" $key "whenUnsatisfiable" "ScheduleAnyway" "labelSelector" $selector "matchLabelKeys" (list "pod-template-hash")) }}
{{- end }}
topologySpreadConstraints: {{ (last .).topologySpreadConstraints | default $spread | toJson }}
{{- end }}
