{{- $webhook := .Values.webhook }}
{{- if not $webhook.url }}
{{- $port := $webhook.port | default (ternary 10260 10250 $webhook.hostNetwork) | int }}
{{- $adminPort := $webhook.adminPort | default (ternary 10261 8080 $webhook.hostNetwork) | int }}
{{- if and $webhook.hostNetwork (eq $port 10250) }}
{{- fail "webhook.port cannot be 10250 with hostNetwork, because the kubelet uses that port; choose another" }}
{{- end }}
{{- $extra := merge (include "plimsoll.spread" (list "webhook" $webhook) | fromYaml) (dict "hostNetwork" $webhook.hostNetwork) }}
{{- $pod := dict "podLabels" $webhook.podLabels "podAnnotations" (merge (dict "plimsoll.dev/secret-paths" "true") $webhook.podAnnotations) }}
apiVersion: apps/v1
kind: Deployment
metadata: {{- include "plimsoll.metadata" (list . "plimsoll-webhook") | nindent 2 }}
spec:
  replicas: {{ $webhook.replicas }}
  selector:
    matchLabels: {{- include "plimsoll.selector" "webhook" | nindent 6 }}
  strategy:
    {{- /* With hostNetwork, a new pod may need the port that an old pod still holds. */}}
    rollingUpdate: {maxSurge: {{ ternary 0 1 $webhook.hostNetwork }}, maxUnavailable: {{ ternary 1 0 $webhook.hostNetwork }}}
  template:
    {{- include "plimsoll.pod" (dict "root" . "name" "webhook" "pod" $pod "place" $webhook "extra" $extra) | nindent 4 }}
          args:
            - webhook
            - --listen=:{{ $port }}
            - --admin-listen=:{{ $adminPort }}
            - --log-level={{ .Values.logLevel }}
            {{- with include "plimsoll.externalSecret" . }}
            - --tls-secret={{ . }}
            {{- else }}
            - --cert-lifetime={{ .Values.certificates.lifetime }}
            {{- end }}
          ports:
            - {name: https, containerPort: {{ $port }}}
            - {name: admin, containerPort: {{ $adminPort }}}
          {{- include "plimsoll.probes" . | nindent 10 }}
---
apiVersion: v1
kind: Service
metadata: {{- include "plimsoll.metadata" (list . "plimsoll-webhook") | nindent 2 }}
spec:
  selector: {{- include "plimsoll.selector" "webhook" | nindent 4 }}
  ports: [{name: https, port: 443, targetPort: https}]
{{- if $webhook.podDisruptionBudget }}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata: {{- include "plimsoll.metadata" (list . "plimsoll-webhook") | nindent 2 }}
spec:
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels: {{- include "plimsoll.selector" "webhook" | nindent 6 }}
{{- end }}
{{- end }}
