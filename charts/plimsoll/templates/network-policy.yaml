{{- $policy := .Values.networkPolicy | default dict }}
{{- if and $policy.enabled (not .Values.webhook.url) }}
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata: {{- include "plimsoll.metadata" (list . "plimsoll") | nindent 2 }}
spec:
  podSelector:
    matchLabels: {app.kubernetes.io/name: plimsoll}
  policyTypes: [Ingress, Egress]
  ingress:
    - ports: [{port: https}]
      {{- with $policy.callers }}
      from: {{ toJson . }}
      {{- end }}
    {{- with $policy.scrapers }}
    - ports: [{port: admin}]
      from: {{ toJson . }}
    {{- end }}
  egress:
    - ports:
        {{- range $policy.apiServerPorts | default (list 443 6443) }}
        - {port: {{ int . }}}
        {{- end }}
{{- end }}
