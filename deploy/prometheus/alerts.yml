groups:
  - name: horocast
    rules:
      - alert: HorocastRoleDown
        expr: up{job=~".*horocast.*"} == 0
        for: 5m
        labels: { severity: critical }
        annotations:
          summary: A role is down, and the stages after it are waiting.
          action: >-
            Read the last line of its log, which names the cause, and start it again on the same
            --state. Events wait in Kafka for as long as their topic retains them.

      # `up` knows nothing of a pod that was never made, or of a shard that only waits.
      - alert: HorocastRoleAbsent
        expr: |
          label_replace(
            count by (namespace, job) (up{job=~".*horocast.*"})
              unless count by (namespace, job) (horocast_lag_records{role="intake"}),
            "role", "intake", "", ""
          )
          or label_replace(
            count by (namespace, job) (up{job=~".*horocast.*"})
              unless count by (namespace, job) (horocast_lag_records{role="walker"}),
            "role", "walker", "", ""
          )
          or label_replace(
            count by (namespace, job) (up{job=~".*horocast.*"})
              unless count by (namespace, job) (horocast_lag_records{role="embedder"}),
            "role", "embedder", "", ""
          )
          or label_replace(
            count by (namespace, job) (up{job=~".*horocast.*"})
              unless count by (namespace, job) (horocast_lag_records{role="forecaster"}),
            "role", "forecaster", "", ""
          )
          or count by (namespace, job, role) (horocast_lag_records)
            < max by (namespace, job, role) (horocast_shards)
          or absent(up{job=~".*horocast.*"})
        for: 10m
        labels: { severity: critical }
        annotations:
          summary: No process is working as a role, or as one of its shards.
          action: >-
            Start it, or see why it is not scheduled or not scraped. A shard whose log says that it
            waits needs shard 0 to run with the same n in --shard i/n.

      - alert: HorocastRoleRestarting
        expr: changes(horocast_process_start_time_seconds[30m]) > 3
        labels: { severity: warning }
        annotations:
          summary: A role keeps restarting.
          action: >-
            Read its log. "Another process has taken over" means that two processes have the same
            role and shard, so stop one. With no error there, raise its memory limit.

      # The watermark's age alone proves nothing: a backfill trails the clock by years, bare dates
      # by up to a period, and plain steps have no clock. So this takes a live period that should
      # have closed, or a calendar stream whose records wait while nothing at all moves.
      - alert: HorocastWatermarkStalled
        expr: |
          max by (namespace, job) (
            horocast_boundary_overdue_seconds > 600
            or (
              horocast_watermark_age_seconds
              and changes(horocast_watermark[15m]) == 0
              and min_over_time(horocast_lag_records[15m]) > 0
              and delta(horocast_lag_records[15m]) >= 0
              unless ignoring (started) rate(horocast_accepted_total[15m]) > 0
            )
          )
        for: 5m
        labels: { severity: critical }
        annotations:
          summary: The watermark has stalled, so no period closes and forecasts are going stale.
          action: >-
            Check intake's /healthz and the broker. Then look for the partition that holds the
            others back: one with an open transaction (kafka-transactions.sh find-hanging), or one
            whose producer still sends old times.

      # Reading an unsorted backlog to its end is no fault, so that counts only once it is read.
      - alert: HorocastEventTimeStalled
        expr: |
          max by (namespace, job, reason) (
            horocast_stalled{reason!="unsorted"} == 1
            or (horocast_stalled == 1 unless ignoring (reason) horocast_lag_records > 10000)
          )
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: Events are waiting, but no period can close ({{ $labels.reason }}).
          action: >-
            Intake's log names the partition. For "future", check the producers' clocks, --timezone
            and --time-unit. For "gap", send a tick or raise --max-jump. For "partition" or
            "unsorted", find the producer that sends old times. For "transaction", run
            kafka-transactions.sh find-hanging.

      - alert: HorocastMostEventsLate
        expr: max by (namespace, job) (horocast_late_ratio) > 0.5
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: Most events are dated in periods that have closed, so they count in the wrong one.
          action: >-
            Check the producers' clocks and --timezone, and whether a tick closed periods early.
            If events reach Kafka long after their time, raise --lateness.

      # Its low point now is above its high point earlier, which a burst that drains never is.
      - alert: HorocastLagGrowing
        expr: |
          min_over_time(horocast_lag_records[5m])
            > max_over_time(horocast_lag_records[5m] offset 10m) + 10
        for: 15m
        labels: { severity: warning }
        annotations:
          summary: A role is falling behind.
          action: >-
            Start with the earliest role that lags, as the later ones wait for it. Add walker
            shards; give the embedder threads, a GPU or shards; or lower the forecaster's
            --max-forecasts. In a backfill this ends when intake has caught up.

      - alert: HorocastRejects
        expr: |
          sum by (namespace, job, cause) (rate(horocast_rejected_total[10m]))
            > on (namespace, job) group_left
          0.01 * sum by (namespace, job) (rate(horocast_accepted_total[10m]))
        for: 10m
        labels: { severity: warning }
        annotations:
          summary: More than one record is refused for every 100 accepted.
          action: >-
            Read the graph's rejected topic, where each record's headers give the reason. Fix the
            producer or the --field mapping, then send those records again.

      # The median, since the age leaps for a moment when work comes after a long rest.
      - alert: HorocastCheckpointStale
        expr: quantile_over_time(0.5, horocast_checkpoint_age_seconds[10m]) > 1800
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: A role has saved no checkpoint for half an hour.
          action: >-
            Look for "cannot save a checkpoint" in its log, and mend the volume or the bucket.
            Shard 0 also waits for the other shards. Nothing is lost meanwhile, but the internal
            topics grow and a restart takes longer.

      - alert: HorocastLogNotTrimmed
        expr: |
          max by (namespace, job) (max_over_time(horocast_log_start_offset[1h]))
            == min by (namespace, job) (min_over_time(horocast_log_start_offset[1h]))
          and sum by (namespace, job) (increase(horocast_accepted_total[30m] offset 30m)) > 0
        for: 15m
        labels: { severity: warning }
        annotations:
          summary: The log is not being trimmed, so it fills the brokers and keeps forgotten names.
          action: >-
            Find the role that is absent, lags or saves no checkpoint. If there is none, look for
            "could not trim" in the logs: the service needs the right to delete records.

      - alert: HorocastAccuracyBelowBaseline
        expr: |
          avg_over_time(horocast_mrr{of="model"}[6h])
            < ignoring (of) 0.95 * avg_over_time(horocast_mrr{of="baseline"}[6h])
          and on (namespace, job) horocast_periods_total > 30
        for: 1h
        labels: { severity: warning }
        annotations:
          summary: The model is forecasting worse than plain recurrence.
          action: >-
            Check that the events' meaning has not changed, and that neither --frozen nor
            --model eth is set by mistake. Then compare intervals and settings on recent events
            with `horocast evaluate`.
