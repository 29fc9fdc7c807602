groups:
  - name: plimsoll
    rules:
      - alert: PlimsollWebhookDown
        expr: absent(plimsoll_certificate_expiry_timestamp_seconds > 0)
        for: 5m
        labels: {severity: warning}
        annotations: {summary: "No webhook replica is serving, so workloads are not judged. Run plimsoll status."}
      - alert: PlimsollViewsStale
        expr: max(plimsoll_view_age_seconds) > 60
        for: 5m
        labels: {severity: warning}
        annotations: {summary: "Plimsoll has lost touch with the API server, and only warns."}
      - alert: PlimsollWatchFailing
        expr: max by (resource) (plimsoll_watch_failing) == 1
        for: 10m
        labels: {severity: warning}
        annotations: {summary: "Plimsoll cannot read {{ $labels.resource }}, so what rests on them only warns. Run plimsoll status."}
      - alert: PlimsollCertificateExpiring
        expr: min(plimsoll_certificate_expiry_timestamp_seconds > 0) - time() < 3600
        for: 5m
        labels: {severity: critical}
        annotations: {summary: "The webhook's certificate expires within the hour and has not been replaced."}
      - alert: PlimsollPolicyInvalid
        expr: max(plimsoll_policy_invalid) == 1
        for: 5m
        labels: {severity: warning}
        annotations: {summary: "The policy ConfigMap is not valid and is not in force. Run plimsoll status."}
      - alert: PlimsollSlowReviews
        expr: histogram_quantile(0.99, sum by (le) (rate(plimsoll_review_duration_seconds_bucket[10m]))) > 1
        for: 15m
        labels: {severity: warning}
        annotations: {summary: "Reviews take over a second."}
      - alert: PlimsollNoLeader
        expr: max(plimsoll_leader) == 0 or (absent(plimsoll_leader) and count(last_over_time(plimsoll_leader[1d])))
        for: 5m
        labels: {severity: warning}
        annotations: {summary: "No watcher is leading, so failures are not reported."}
      - alert: PlimsollMissingRights
        expr: max(plimsoll_missing_rights) > 0
        for: 15m
        labels: {severity: warning}
        annotations: {summary: "The policy needs a right that the chart has not granted. Run plimsoll status."}
      - alert: PlimsollWorkloadBlocked
        expr: sum by (workload_namespace, cause) (plimsoll_diagnoses{impact="Blocked"}) > 0
        for: 15m
        labels: {severity: warning, namespace: "{{ $labels.workload_namespace }}"}
        annotations: {summary: "A workload is blocked by {{ $labels.cause }}. Run kubectl get diagnoses -n {{ $labels.workload_namespace }}."}
      - alert: PlimsollWorkloadDegraded
        expr: max by (workload_namespace, workload_kind, workload, cause) (plimsoll_workload_problem{impact="Degraded"})
        for: 15m
        labels: {severity: warning, namespace: "{{ $labels.workload_namespace }}"}
        annotations: {summary: "{{ $labels.workload_kind }} {{ $labels.workload }} cannot reach its desired size, because of {{ $labels.cause }}. Run plimsoll why -n {{ $labels.workload_namespace }}."}
      # A workload is Intermittent for only ten minutes after each failure, so the alert looks back an hour.
      - alert: PlimsollWorkloadKeepsFailing
        expr: max by (workload_namespace, workload_kind, workload, cause) (max_over_time(plimsoll_workload_problem{impact="Intermittent"}[1h])) >= 3
        labels: {severity: warning, namespace: "{{ $labels.workload_namespace }}"}
        annotations: {summary: "{{ $labels.workload_kind }} {{ $labels.workload }} has failed with {{ $labels.cause }} at least three times in 24 hours. Run plimsoll why -n {{ $labels.workload_namespace }}."}
      - alert: PlimsollWorkloadAtRisk
        expr: max by (workload_namespace, workload_kind, workload, cause) (plimsoll_workload_problem{impact="AtRisk"})
        for: 15m
        labels: {severity: warning, namespace: "{{ $labels.workload_namespace }}"}
        annotations: {summary: "{{ $labels.workload_kind }} {{ $labels.workload }} runs now, but its next pod could not, because of {{ $labels.cause }}. Run plimsoll why -n {{ $labels.workload_namespace }}."}
