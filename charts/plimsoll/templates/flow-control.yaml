{{- /*
A write holds a seat in its sender's priority level while the webhook reviews it. The webhook's recheck before a denial reads from
the API server. If those reads shared the service accounts' level, they could queue behind the very writes that are waiting for them.
*/}}
{{- with dig "concurrencyShares" 5 .Values.webhook | int }}
apiVersion: flowcontrol.apiserver.k8s.io/v1
kind: PriorityLevelConfiguration
metadata:
  name: plimsoll-webhook
  labels: {{- include "plimsoll.labels" $ | nindent 4 }}
spec:
  type: Limited
  limited:
    nominalConcurrencyShares: {{ . }}
    lendablePercent: 0
    limitResponse:
      type: Queue
      queuing: {queues: 64, handSize: 4, queueLengthLimit: 50}
---
apiVersion: flowcontrol.apiserver.k8s.io/v1
kind: FlowSchema
metadata:
  name: plimsoll-webhook
  labels: {{- include "plimsoll.labels" $ | nindent 4 }}
spec:
  priorityLevelConfiguration: {name: plimsoll-webhook}
  # This must come before Kubernetes' schemas for service accounts, which start at 900.
  matchingPrecedence: 850
  distinguisherMethod: {type: ByNamespace}
  rules:
    - subjects:
        - kind: ServiceAccount
          serviceAccount: {name: plimsoll-webhook, namespace: {{ quote $.Release.Namespace }}}
      # Cluster-wide lists are not part of a review, so they stay in the service accounts' level.
      resourceRules:
        - {verbs: [get, list, watch], apiGroups: ["*"], resources: ["*"], namespaces: ["*"]}
{{- end }}
