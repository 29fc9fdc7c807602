{{- /*
The webhook's replicas write the caBundle, the paths with their secrets, and the condition on new pods.
Those are not rendered here, because Helm would then overwrite them.
*/}}
{{- define "plimsoll.registration" -}}
apiVersion: admissionregistration.k8s.io/v1
metadata:
  name: plimsoll
  labels: {{- include "plimsoll.labels" . | nindent 4 }}
  annotations:
    plimsoll.dev/namespace: {{ quote .Release.Namespace }}
    plimsoll.dev/secret-paths: "true"
    # Keeps AKS from rewriting the namespace selectors.
    admissions.enforcer/disabled: "true"
{{- end }}

{{- /* Takes (list $ path operator namespaces), and then a timeout if it is not the usual one. */}}
{{- define "plimsoll.call" -}}
{{- $root := first . -}}
admissionReviewVersions: [v1]
sideEffects: NoneOnDryRun
timeoutSeconds: {{ first (slice (append . $root.Values.webhook.timeoutSeconds) 4) }}
clientConfig:
  {{- with $root.Values.webhook.url }}
  url: {{ printf "%s%s" (trimSuffix "/" .) (index $ 1) | quote }}
  {{- else }}
  service:
    name: plimsoll-webhook
    namespace: {{ quote $root.Release.Namespace }}
    port: 443
    {{- /* Replicas that have no secret paths answer only these, so an upgrade from them must leave the paths in place. */}}
    {{- $live := lookup "admissionregistration.k8s.io/v1" "ValidatingWebhookConfiguration" "" "plimsoll" }}
    {{- if eq (dig "clientConfig" "service" "path" "" (first (dig "webhooks" (list dict) $live))) "/validate" }}
    path: {{ index $ 1 }}
    {{- end }}
  {{- end }}
namespaceSelector:
  matchExpressions:
    - {key: kubernetes.io/metadata.name, operator: {{ index . 2 }}, values: {{ index . 3 | uniq | toJson }}}
{{- end }}

{{- define "plimsoll.notKubernetes" -}}
- name: not-kubernetes-itself
  expression: >-
    !(has(request.userInfo.groups) && 'system:nodes' in request.userInfo.groups)
    && !request.userInfo.username.matches('^system:(kube-controller-manager|kube-scheduler|serviceaccount:kube-system:(generic-garbage-collector|horizontal-pod-autoscaler|persistent-volume-binder|pod-garbage-collector|(cronjob|daemon-set|deployment|job|namespace|node|replicaset|replication|statefulset|ttl-after-finished)-controller))$')
{{- end }}

{{- $offLimits := list "kube-system" .Release.Namespace }}
{{- $excluded := concat $offLimits .Values.webhook.excludeNamespaces }}
kind: ValidatingWebhookConfiguration
{{ include "plimsoll.registration" . }}
webhooks:
  - name: workloads.plimsoll.dev
    {{- include "plimsoll.call" (list . "/validate" "NotIn" $excluded) | nindent 4 }}
    failurePolicy: {{ .Values.webhook.failurePolicy }}
    rules:
      - apiGroups: [""]
        apiVersions: [v1]
        operations: [CREATE, UPDATE]
        resources: [pods, pods/resize, replicationcontrollers, replicationcontrollers/scale]
      - apiGroups: [apps]
        apiVersions: [v1]
        operations: [CREATE, UPDATE]
        resources: [deployments, deployments/scale, replicasets, replicasets/scale, statefulsets, statefulsets/scale, daemonsets]
      - {apiGroups: [batch], apiVersions: [v1], operations: [CREATE, UPDATE], resources: [jobs, cronjobs]}
      {{- range include "plimsoll.kinds" . | fromJsonArray }}
      - apiGroups: [{{ quote .group }}]
        apiVersions: ["*"]
        operations: [CREATE, UPDATE]
        resources: [{{ quote .resource }}{{ if .scales }}, {{ printf "%s/scale" .resource | quote }}{{ end }}]
        scope: Namespaced
      {{- end }}
    matchConditions:
      {{- include "plimsoll.notKubernetes" . | nindent 6 }}
      - name: changes-the-spec
        expression: >-
          request.operation == 'CREATE' || (!has(object.metadata.deletionTimestamp)
          && (!has(object.spec) || !has(oldObject.spec) || object.spec != oldObject.spec
          || object.metadata.?annotations[?'plimsoll.dev/patience'] != oldObject.metadata.?annotations[?'plimsoll.dev/patience']))
      - name: not-a-scale-down
        expression: >-
          request.kind.kind != 'Scale' || (has(object.spec.replicas)
          && (!has(oldObject.spec.replicas) || object.spec.replicas > oldObject.spec.replicas))
      - name: not-an-edit-of-a-running-pod
        expression: >-
          request.kind.kind != 'Pod' || request.operation == 'CREATE'
          || (has(request.subResource) && request.subResource == 'resize') || has(oldObject.spec.schedulingGates)
  # This and the next one are the check "stranded". They only ever warn.
  - name: stranded.plimsoll.dev
    {{- include "plimsoll.call" (list . "/validate" "NotIn" $excluded) | nindent 4 }}
    failurePolicy: Ignore
    rules:
      - {apiGroups: [""], apiVersions: [v1], operations: [CREATE, UPDATE], resources: [resourcequotas, limitranges]}
      - {apiGroups: [""], apiVersions: [v1], operations: [UPDATE], resources: [configmaps]}
    matchConditions:
      {{- include "plimsoll.notKubernetes" . | nindent 6 }}
      - name: a-quota-is-made-or-tightened
        expression: >-
          request.kind.kind != 'ResourceQuota' || request.operation == 'CREATE'
          || object.?spec.?scopes != oldObject.?spec.?scopes || object.?spec.?scopeSelector != oldObject.?spec.?scopeSelector
          || object.?spec.?hard.orValue({}).exists(key, !(key in oldObject.?spec.?hard.orValue({}))
          || quantity(object.spec.hard[key]).isLessThan(quantity(oldObject.spec.hard[key])))
      - name: a-limit-range-is-made-or-changed
        expression: request.kind.kind != 'LimitRange' || request.operation == 'CREATE' || object.?spec != oldObject.?spec
      - name: a-config-map-loses-a-key
        expression: >-
          request.kind.kind != 'ConfigMap' || [oldObject.?data.orValue({}), oldObject.?binaryData.orValue({})].exists(keys,
          keys.exists(key, !(key in object.?data.orValue({})) && !(key in object.?binaryData.orValue({}))))
  - name: deletions.plimsoll.dev
    {{- include "plimsoll.call" (list . "/validate" "NotIn" $excluded (dig "deletionTimeoutSeconds" 1 .Values.webhook)) | nindent 4 }}
    failurePolicy: Ignore
    rules:
      - {apiGroups: [""], apiVersions: [v1], operations: [DELETE], resources: [configmaps, serviceaccounts, persistentvolumeclaims, limitranges]}
    matchConditions:
      {{- include "plimsoll.notKubernetes" . | nindent 6 }}
      - {name: not-deleted-already, expression: "!has(oldObject.metadata.deletionTimestamp)"}
  - name: policy.plimsoll.dev
    {{- include "plimsoll.call" (list . "/validate" "In" (list .Release.Namespace)) | nindent 4 }}
    failurePolicy: Ignore
    rules: [{apiGroups: [""], apiVersions: [v1], operations: [CREATE, UPDATE], resources: [configmaps]}]
    matchConditions: [{name: the-policy, expression: "has(request.name) && request.name == 'plimsoll-policy'"}]
---
kind: MutatingWebhookConfiguration
{{ include "plimsoll.registration" . }}
webhooks:
  - name: pods.plimsoll.dev
    {{- include "plimsoll.call" (list . "/mutate" "NotIn" $excluded) | nindent 4 }}
    failurePolicy: Ignore
    rules: [{apiGroups: [""], apiVersions: [v1], operations: [CREATE], resources: [pods]}]
  - name: status.plimsoll.dev
    {{- include "plimsoll.call" (list . "/mutate-status" "NotIn" $offLimits) | nindent 4 }}
    failurePolicy: Ignore
    rules:
      - {apiGroups: [apps], apiVersions: [v1], operations: [UPDATE], resources: [deployments/status, statefulsets/status, daemonsets/status]}
      - {apiGroups: [""], apiVersions: [v1], operations: [UPDATE], resources: [persistentvolumeclaims/status]}
    matchConditions:
      - name: carries-a-signal
        expression: >-
          has(object.status.conditions) && object.status.conditions.exists(c,
          c.type == 'ProgressingBeforePlimsoll' || (has(c.message) && c.message.startsWith('Plimsoll: ')))
