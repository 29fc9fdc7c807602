{{- /*
A write holds a seat in its sender's priority level while the webhook reviews it. If the reads that confirm a denial
needed seats in the same level, as those of any service account do, they could be left waiting for the write that waits for them.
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
  # Before Kubernetes' schemas for service accounts, the first of which is at 900.
  matchingPrecedence: 850
  distinguisherMethod: {type: ByNamespace}
  rules:
    - subjects:
        - kind: ServiceAccount
          serviceAccount: {name: plimsoll-webhook, namespace: {{ quote $.Release.Namespace }}}
      # Listing the whole cluster is no part of a review, and stays with the other service accounts.
      resourceRules:
        - {verbs: [get, list, watch], apiGroups: ["*"], resources: ["*"], namespaces: ["*"]}
{{- end }}
