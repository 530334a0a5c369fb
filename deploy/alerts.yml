# Prometheus rules to start from. Every process reports the same database, hence max and min.
groups:
  - name: quern
    rules:
      - alert: QuernDatabaseDown
        expr: min(quern_database_up) == 0 or absent(quern_database_up)
        for: 2m
        labels: {severity: critical}
        annotations: {summary: 'Quern cannot read its database: run "quern doctor"'}
      - alert: QuernJobsUnserved
        expr: max by (queue) (quern_queue_unserved_jobs) > 0
        for: 5m
        labels: {severity: critical}
        annotations: {summary: "No live worker will take some jobs of {{ $labels.queue }}"}
      - alert: QuernQueueSlow
        expr: max by (queue) (quern_queue_oldest_wait_seconds) > 600 unless max by (queue) (quern_queue_paused) == 1
        for: 5m
        labels: {severity: warning}
        annotations: {summary: "Jobs of {{ $labels.queue }} have waited {{ $value | humanizeDuration }}"}
      - alert: QuernJobsFailed
        expr: max by (queue) (delta(quern_queue_jobs{status="failed"}[15m])) > 0
        labels: {severity: warning}
        annotations: {summary: "Jobs of {{ $labels.queue }} have failed for good"}
      - alert: QuernErrorRateHigh
        expr: |
          sum by (kind) (rate(quern_job_runs_total{outcome=~"retried|failed"}[10m]))
            / sum by (kind) (rate(quern_job_runs_total[10m])) > 0.2
        for: 10m
        labels: {severity: warning}
        annotations: {summary: "{{ $value | humanizePercentage }} of the runs of {{ $labels.kind }} go wrong"}
      - alert: QuernWorkersDying
        expr: | # a fresh worker's very first run may be the rescued job
          sum by (kind) (increase(quern_job_rescues_total[15m]) > 0
            or (quern_job_rescues_total > 0 unless quern_job_rescues_total offset 15m))
        labels: {severity: warning}
        annotations: {summary: "Workers have died while running {{ $labels.kind }}"}
      - alert: QuernScheduleLate
        expr: max by (schedule) (quern_schedule_lag_seconds) > 300
        labels: {severity: critical}
        annotations: {summary: "{{ $labels.schedule }} is {{ $value | humanizeDuration }} late"}
