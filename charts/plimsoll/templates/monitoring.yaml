{{- /* Takes (list $ name values). */}}
{{- define "plimsoll.monitoring.metadata" }}
{{- $metadata := include "plimsoll.metadata" . | fromYaml }}
metadata: {{- merge $metadata (dict "labels" (last .).labels) | toYaml | nindent 2 }}
{{- end }}
{{- $monitoring := .Values.monitoring }}
{{- if $monitoring.serviceMonitor.enabled }}
---
apiVersion: v1
kind: Service
{{- include "plimsoll.monitoring.metadata" (list . "plimsoll-metrics" (dict "labels" (include "plimsoll.selector" "metrics" | fromYaml))) }}
spec:
  clusterIP: None
  publishNotReadyAddresses: true
  selector: {app.kubernetes.io/name: plimsoll}
  ports: [{name: admin, port: 8080, targetPort: admin}]
---
apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
{{- include "plimsoll.monitoring.metadata" (list . "plimsoll" $monitoring.serviceMonitor) }}
spec:
  selector:
    matchLabels: {{- include "plimsoll.selector" "metrics" | nindent 6 }}
  endpoints: [{port: admin}]
{{- end }}
{{- if $monitoring.prometheusRule.enabled }}
---
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
{{- include "plimsoll.monitoring.metadata" (list . "plimsoll" $monitoring.prometheusRule) }}
spec: {{- .Files.Get "files/alerts.yaml" | nindent 2 }}
{{- end }}
{{- if $monitoring.grafanaDashboard.enabled }}
---
apiVersion: v1
kind: ConfigMap
{{- include "plimsoll.monitoring.metadata" (list . "plimsoll-dashboard" $monitoring.grafanaDashboard) }}
data:
  plimsoll.json: {{ .Files.Get "files/dashboard.json" | quote }}
{{- end }}
