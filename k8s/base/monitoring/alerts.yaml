# Each alert has an entry in docs/runbook.md. Every replica reports the same state.
groups:
  - name: urbanlens
    rules:
      - alert: UrbanlensRunMissed
        expr: max without (instance, pod) (time() - urbanlens_last_run_start_timestamp_seconds > 33 * 86400)
        for: 10m
        labels: { severity: warning }
        annotations:
          summary: "No run has begun for 33 days."
      - alert: UrbanlensRunStuck
        expr: max without (instance, pod) (urbanlens_last_run_unfinished == 1 and time() - urbanlens_last_run_start_timestamp_seconds > 86400)
        for: 10m
        labels: { severity: critical }
        annotations:
          summary: "A run has not ended after a day."
      - alert: UrbanlensRunFailed
        expr: max without (instance, pod) (urbanlens_last_run_status{status="failed"} == 1)
        for: 10m
        labels: { severity: critical }
        annotations:
          summary: "The last run failed."
      - alert: UrbanlensReleaseStopped
        expr: max without (instance, pod) (urbanlens_last_run_status{status="stopped"} == 1)
        for: 10m
        labels: { severity: critical }
        annotations:
          summary: "Too much has changed, and the release waits for a decision."
      - alert: UrbanlensModelRefused
        expr: max without (instance, pod) (urbanlens_last_run_refused == 1)
        for: 10m
        labels: { severity: warning }
        annotations:
          summary: "The gate refused the challenger for {{ $labels.target }}."
      - alert: UrbanlensReleaseHeld
        expr: max without (instance, pod) (urbanlens_last_run_status{status="held"} == 1 and ignoring (status) urbanlens_release_held == 1)
        for: 10m
        labels: { severity: warning }
        annotations:
          summary: "A rollback is keeping new releases out of service."
      - alert: UrbanlensDataStale
        expr: max without (instance, pod) (urbanlens_source_stale == 1)
        for: 10m
        labels: { severity: warning }
        annotations:
          summary: "The {{ $labels.source }} of {{ $labels.region }} is older than its max_age."
      - alert: UrbanlensPredictionsStale
        expr: max without (instance, pod) (urbanlens_predictions_stale == 1)
        for: 10m
        labels: { severity: warning }
        annotations:
          summary: "The predictions of {{ $labels.target }} could not be renewed."
      - alert: UrbanlensDrift
        expr: max without (instance, pod) (urbanlens_drifted == 1)
        for: 10m
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.target }} sees drift of {{ $labels.of }} in {{ $labels.region }}."
      - alert: UrbanlensReleaseDamaged
        expr: max without (instance, pod) (urbanlens_release_damaged_files > 0)
        for: 10m
        labels: { severity: critical }
        annotations:
          summary: "A file of the release in service is missing or truncated."
      - alert: UrbanlensMetricsAbsent
        expr: absent(urbanlens_release_held)
        for: 10m
        labels: { severity: critical }
        annotations:
          summary: "The service is not being scraped, so no other alert can fire."
