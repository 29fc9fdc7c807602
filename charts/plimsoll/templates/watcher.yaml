{{- $watcher := .Values.watcher }}
{{- if and $watcher.enabled (not .Values.webhook.url) }}
{{- $extra := include "plimsoll.spread" (list "watcher" $watcher) | fromYaml }}
apiVersion: apps/v1
kind: Deployment
metadata: {{- include "plimsoll.metadata" (list . "plimsoll-watcher") | nindent 2 }}
spec:
  replicas: {{ $watcher.replicas }}
  selector:
    matchLabels: {{- include "plimsoll.selector" "watcher" | nindent 6 }}
  template:
    {{- include "plimsoll.pod" (dict "root" . "name" "watcher" "pod" $watcher "place" $watcher "extra" $extra) | nindent 4 }}
          args: [watcher, --log-level={{ .Values.logLevel }}{{ if .Values.monitoring.prometheusRule.enabled }}, --workload-metrics{{ end }}]
          # By default glibc gives each thread a heap, whose free memory the others cannot use.
          env: [{name: MALLOC_ARENA_MAX, value: "1"}]
          ports: [{name: admin, containerPort: 8080}]
          {{- include "plimsoll.probes" . | nindent 10 }}
{{- end }}
