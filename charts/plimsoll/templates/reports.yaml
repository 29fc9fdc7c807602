apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: reports.plimsoll.dev
  labels: {{- include "plimsoll.labels" . | nindent 4 }}
spec:
  group: plimsoll.dev
  scope: Namespaced
  names: {kind: Report, listKind: ReportList, plural: reports, singular: report, shortNames: [plrep]}
  versions:
    - name: v1alpha1
      served: true
      storage: true
      schema:
        openAPIV3Schema:
          description: The workloads that Plimsoll denied, would have denied, warned about or ended in one namespace. Read it with plimsoll report.
          type: object
          properties:
            status:
              type: object
              properties:
                crowdedUntil: {type: string, format: date-time, description: Entries up to this time have been dropped to make room.}
                entries:
                  type: array
                  items:
                    type: object
                    properties:
                      verdict: {type: string, description: "denied, would-deny, warned, ended or would-end."}
                      check: {type: string, description: "The check, or for an ended deploy the cause."}
                      kind: {type: string}
                      name: {type: string}
                      count: {type: integer, minimum: 0, maximum: 4294967295}
                      first: {type: string, format: date-time}
                      last: {type: string, format: date-time}
                      message: {type: string}
                      uid: {type: string}
                      generation: {type: integer}
                      outcome: {type: string, description: "For a would-be denial: ran, ran-in-part or did-not-run. For an ending: completed, not-yet-completed or did-not-complete."}
                      template: {type: integer, minimum: 0, maximum: 4294967295, description: A hash of the pod template that was last ended.}
                      completed: {type: integer, minimum: 0, maximum: 4294967295, description: How many of the ended deploys then completed.}
                      lastCompleted: {type: string, format: date-time}
                      cause: {type: string}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: plimsoll-view-reports
  labels:
    {{- include "plimsoll.labels" . | nindent 4 }}
    rbac.authorization.k8s.io/aggregate-to-view: "true"
rules: [{apiGroups: [plimsoll.dev], resources: [reports], verbs: [get, list, watch]}]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: plimsoll-reports
  labels: {{- include "plimsoll.labels" . | nindent 4 }}
rules: [{apiGroups: [plimsoll.dev], resources: [reports], verbs: [get, list, watch, create, update, delete]}]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: plimsoll-reports
  labels: {{- include "plimsoll.labels" . | nindent 4 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: plimsoll-reports}
subjects:
  - {kind: ServiceAccount, name: plimsoll-webhook, namespace: {{ quote .Release.Namespace }}}
  {{- if .Values.watcher.enabled }}
  - {kind: ServiceAccount, name: plimsoll-watcher, namespace: {{ quote .Release.Namespace }}}
  {{- end }}
