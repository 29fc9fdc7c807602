apiVersion: v1
kind: ConfigMap
metadata: {{- include "plimsoll.metadata" (list . "plimsoll-policy") | nindent 2 }}
data:
  chart.yaml: |
    # Helm writes this key from the chart's `policy` value, so do not edit it.
    # Put your edits under a second key, policy.yaml. That key takes precedence, and upgrades leave it alone.
    {{- toYaml .Values.policy | nindent 4 }}
---
apiVersion: v1
kind: ConfigMap
metadata: {{- include "plimsoll.metadata" (list . "plimsoll-kinds") | nindent 2 }}
data:
  kinds.json: {{ toJson .Values.customKinds | quote }}
