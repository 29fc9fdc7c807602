{{- $certificates := .Values.certificates }}
{{- if $certificates.certManager.enabled }}
{{- if not $certificates.certManager.issuerRef }}
apiVersion: cert-manager.io/v1
kind: Issuer
metadata: {{- include "plimsoll.metadata" (list . "plimsoll") | nindent 2 }}
spec: {selfSigned: {}}
---
{{- end }}
apiVersion: cert-manager.io/v1
kind: Certificate
metadata: {{- include "plimsoll.metadata" (list . "plimsoll") | nindent 2 }}
spec:
  secretName: {{ include "plimsoll.externalSecret" . | quote }}
  dnsNames: [{{ printf "plimsoll-webhook.%s.svc" .Release.Namespace | quote }}]
  subject: {organizations: [Plimsoll]}
  usages: [digital signature, server auth]
  privateKey: {algorithm: ECDSA, rotationPolicy: Always}
  issuerRef: {{ $certificates.certManager.issuerRef | default (dict "kind" "Issuer" "name" "plimsoll") | toJson }}
{{- end }}
