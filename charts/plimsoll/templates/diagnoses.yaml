{{- if .Values.watcher.enabled }}
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: diagnoses.plimsoll.dev
  labels: {{- include "plimsoll.labels" . | nindent 4 }}
spec:
  group: plimsoll.dev
  scope: Namespaced
  names: {kind: Diagnosis, listKind: DiagnosisList, plural: diagnoses, singular: diagnosis, shortNames: [diag]}
  versions:
    - name: v1alpha1
      served: true
      storage: true
      additionalPrinterColumns:
        - {name: Kind, type: string, jsonPath: .spec.workload.kind}
        - {name: Workload, type: string, jsonPath: .spec.workload.name}
        - {name: Impact, type: string, jsonPath: .status.impact}
        - {name: Cause, type: string, jsonPath: .status.cause}
        - {name: Outlook, type: string, jsonPath: .status.outlook}
        - {name: Awaiting, type: string, jsonPath: .status.awaiting}
        - {name: Ends, type: string, jsonPath: .status.endsAt}
        - {name: Pods, type: integer, jsonPath: .status.affectedPods}
        - {name: Since, type: date, jsonPath: .status.since}
        - {name: Message, type: string, jsonPath: .status.message}
        - {name: Evidence, type: string, jsonPath: .status.evidence, priority: 1}
        - {name: Fix, type: string, jsonPath: .status.fix, priority: 1}
      schema:
        openAPIV3Schema:
          description: The problem that Plimsoll's watcher has found with one workload.
          type: object
          properties:
            spec:
              type: object
              properties:
                workload:
                  type: object
                  properties: {apiVersion: {type: string}, kind: {type: string}, name: {type: string}}
            status:
              type: object
              properties:
                impact: {type: string, description: "Blocked, Degraded, Waiting, Intermittent, AtRisk or Recovered."}
                cause: {type: string}
                message: {type: string}
                fix: {type: string}
                outlook: {type: string, description: "NeedsChange, Awaiting or Quiet."}
                awaiting: {type: string, description: Something under way that may fix the problem.}
                changes: {type: array, items: {type: string}, description: "How the failing pod template differs from the last good revision, with the most suspect change first."}
                evidence: {type: string, description: The proof that the deploy itself caused the problem.}
                notEndedBecause: {type: string, description: "Why the deploy is left to its tool's timeout, although nothing is seen to be fixing it."}
                log: {type: array, items: {type: string}, description: "The end of the failed run's log, if diagnose.logLines allows that."}
                endsAt: {type: string, format: date-time, description: The earliest time at which the deploy may be ended.}
                affectedPods: {type: integer}
                since: {type: string, format: date-time, description: When this impact and cause began.}
                updated: {type: string, format: date-time}
                lastFailure: {type: string, format: date-time}
                failures:
                  description: The last 100 failures within 24 hours that made the workload Intermittent, oldest first.
                  type: array
                  items:
                    type: object
                    properties: {at: {type: string, format: date-time}, pod: {type: string}, cause: {type: string}}
                workloadGeneration: {type: integer}
                history:
                  description: The last ten incidents, newest first.
                  type: array
                  items:
                    type: object
                    properties:
                      impact: {type: string}
                      cause: {type: string}
                      message: {type: string}
                      since: {type: string, format: date-time}
                      until: {type: string, format: date-time}
                      log: {type: array, items: {type: string}}
                deploy:
                  description: The history of this deploy, stored for the watcher's next leader. Each pod template is identified by a hash.
                  type: object
                  properties:
                    uid: {type: string}
                    template: {type: integer}
                    lastGood: {type: integer}
                    lastGoodStart: {type: integer}
                    followsFailure: {type: boolean}
                    good: {type: array, items: {type: integer}}
                    unproven: {type: array, items: {type: integer}}
                    wasReady: {type: boolean}
                    evictions: {type: integer}
                    heldSince: {type: string, format: date-time}
                    quietSince: {type: string, format: date-time}
                stalls:
                  description: The revisions that have been ended. No revision is ended twice.
                  type: array
                  items:
                    type: object
                    properties: {uid: {type: string}, generation: {type: integer}, revision: {type: string}, at: {type: string, format: date-time}}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: plimsoll-view
  labels:
    {{- include "plimsoll.labels" . | nindent 4 }}
    rbac.authorization.k8s.io/aggregate-to-view: "true"
rules: [{apiGroups: [plimsoll.dev], resources: [diagnoses], verbs: [get, list, watch]}]
{{- end }}
