# These expect scrape jobs whose names begin with "armada". The label `cluster` tells clusters apart, and one needs none.
groups:
  - name: armada-roles
    rules:
      - alert: ArmadaProcessDown
        expr: up{job=~"armada.*"} == 0
        for: 2m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} cannot be scraped: it is down, or refuses the token."
      - alert: ArmadaNotReady
        expr: armada_ready == 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} is not ready. Its /ready says why."
      - alert: ArmadaNoLeader
        expr: count by (cluster) (up{job=~"armada.*"}) unless sum by (cluster) (armada_scheduler_leader) > 0
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: No scheduler leads. Nothing starts, and running jobs are killed when their leases run out.
      - alert: ArmadaLeaderFlapping
        expr: max by (cluster) (armada_scheduler_epoch - min_over_time(armada_scheduler_epoch[15m])) > 3
        labels: {severity: warning}
        annotations:
          summary: The leader changed {{ $value }} times in 15 minutes.
      - alert: ArmadaExecutorsLost
        expr: max by (cluster) (armada_executors{status="lost"}) > 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "Executors lost: {{ $value }}. `armada nodes` names them; restart or delete each."
      - alert: ArmadaCallsFailing
        expr: |
          sum by (cluster) (rate(armada_api_calls_total{code=~"UNAVAILABLE|INTERNAL|UNKNOWN"}[5m]))
            / sum by (cluster) (rate(armada_api_calls_total[5m])) > 0.05
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "{{ $value | humanizePercentage }} of calls fail through no fault of the caller."

  - name: armada-log
    rules:
      - alert: ArmadaBehindTheLog
        expr: armada_log_lag_seconds > 10
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} is at least {{ $value }} s behind the log."
      - alert: ArmadaViewBehind
        # A view that lacks more than the last two minutes brought is that far behind, on a busy log or an idle one.
        expr: |
          max by (cluster, view) (
            armada_view_lag_messages > ignoring (view) group_left
              sum without (partition) (armada_log_messages_total - armada_log_messages_total offset 2m)
          )
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: The view {{ $labels.view }} is over two minutes behind. Is an ingester running for it?
      - alert: ArmadaUnreadableMessages
        expr: max by (cluster) (armada_log_undecodable_messages_total - armada_log_undecodable_messages_total offset 15m) > 0
        labels: {severity: warning}
        annotations:
          summary: A producer writes messages that do not decode. Each role's log gives their positions.

  - name: armada-scheduling
    rules:
      - alert: ArmadaSlowRounds
        expr: histogram_quantile(0.99, sum by (cluster, phase, le) (rate(armada_scheduler_round_seconds_bucket[5m]))) > 1
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: Over 1% of rounds take more than a second to {{ $labels.phase }}.
      - alert: ArmadaNowhereToRun
        expr: |
          max by (cluster) (armada_jobs{state="queued"}) > 0
            and max by (cluster) (armada_executors{status="ready"}) == 0
        for: 10m
        labels: {severity: critical}
        annotations:
          summary: Jobs are queued, and no executor is ready.
      - alert: ArmadaQueueStarved
        expr: |
          max by (cluster, pool, queue) (armada_queue_share_ratio)
            < max by (cluster, pool, queue) (armada_queue_fair_share_ratio) / 2
        for: 1h
        labels: {severity: warning}
        annotations:
          summary: Queue {{ $labels.queue }} has held under half its fair share of pool {{ $labels.pool }} for an hour.
      - alert: ArmadaRunsLost
        expr: |
          sum by (cluster) (rate(armada_run_failures_total{cause=~"infrastructure|evicted|lost|lease_expired"}[15m]))
            / sum by (cluster) (rate(armada_time_to_lease_seconds_count[15m])) > 0.1
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: Over a tenth of runs are lost through no fault of their jobs.
