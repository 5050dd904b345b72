# Each job is one situation, sampled every minute. A case lists all the alerts that fire in it,
# but for an absent role: most give the series of only one.
rule_files: [../../deploy/prometheus/alerts.yml]

tests:
  - name: the watermark
    interval: 1m
    input_series:
      - { series: 'horocast_boundary_overdue_seconds{job="live-held-up"}', values: 0+60x60 }
      - { series: 'horocast_boundary_overdue_seconds{job="live-brief"}', values: 0x55 700 0x4 }

      - { series: 'horocast_watermark{job="backfill-stuck"}', values: 1e9x60 }
      - { series: 'horocast_watermark_age_seconds{job="backfill-stuck"}', values: 1e8+60x60 }
      - { series: 'horocast_lag_records{job="backfill-stuck"}', values: 900x60 }
      - { series: 'horocast_accepted_total{job="backfill-stuck", started="1"}', values: 5x60 }

      - { series: 'horocast_watermark{job="backfill-quiet"}', values: 1e9x60 }
      - { series: 'horocast_watermark_age_seconds{job="backfill-quiet"}', values: 1e8+60x60 }
      - { series: 'horocast_boundary_overdue_seconds{job="backfill-quiet"}', values: 0x60 }
      - { series: 'horocast_lag_records{job="backfill-quiet"}', values: 0x60 }
      - { series: 'horocast_accepted_total{job="backfill-quiet", started="1"}', values: 5x60 }

      - { series: 'horocast_watermark{job="bare-dates"}', values: 1e9x60 }
      - { series: 'horocast_watermark_age_seconds{job="bare-dates"}', values: 40000+60x60 }
      - { series: 'horocast_lag_records{job="bare-dates"}', values: 900x60 }
      - { series: 'horocast_accepted_total{job="bare-dates", started="1"}', values: 0+5000x60 }

      - { series: 'horocast_watermark{job="skipping-to-cutover"}', values: 1e9x60 }
      - { series: 'horocast_watermark_age_seconds{job="skipping-to-cutover"}', values: 1e8+60x60 }
      - { series: 'horocast_lag_records{job="skipping-to-cutover"}', values: 9e6-1000x60 }

      - { series: 'horocast_watermark{job="plain-steps"}', values: 17x60 }
      - { series: 'horocast_lag_records{job="plain-steps"}', values: 900x60 }
      - { series: 'horocast_accepted_total{job="plain-steps", started="1"}', values: 5x60 }
    promql_expr_test:
      - expr: &firing >-
          count by (alertname, job, cause)
          (ALERTS{alertstate="firing", alertname!="HorocastRoleAbsent"})
        eval_time: 60m
        exp_samples:
          - { labels: '{alertname="HorocastWatermarkStalled", job="live-held-up"}', value: 1 }
          - { labels: '{alertname="HorocastWatermarkStalled", job="backfill-stuck"}', value: 1 }

  - name: event time
    interval: 1m
    input_series:
      - { series: 'horocast_stalled{job="fast-clock", reason="future"}', values: 0x30 1x29 }
      - { series: 'horocast_stalled{job="brief", reason="gap"}', values: 0x57 1x2 }
      - { series: 'horocast_stalled{job="sorting", reason="unsorted"}', values: 1x60 }
      - { series: 'horocast_lag_records{job="sorting"}', values: 9e6-1000x60 }
      - { series: 'horocast_stalled{job="never-sorted", reason="unsorted"}', values: 1x60 }
      - { series: 'horocast_lag_records{job="never-sorted"}', values: 0x60 }
      - { series: 'horocast_late_ratio{job="mostly-late"}', values: 0x30 0.9x29 }
      - { series: 'horocast_late_ratio{job="stragglers"}', values: 0.1x60 }
    promql_expr_test:
      - expr: *firing
        eval_time: 60m
        exp_samples:
          - { labels: '{alertname="HorocastEventTimeStalled", job="fast-clock"}', value: 1 }
          - { labels: '{alertname="HorocastEventTimeStalled", job="never-sorted"}', value: 1 }
          - { labels: '{alertname="HorocastMostEventsLate", job="mostly-late"}', value: 1 }

  - name: lag
    interval: 1m
    input_series:
      - { series: 'horocast_lag_records{job="growing"}', values: 0+100x60 }
      - { series: 'horocast_lag_records{job="draining"}', values: 0x35 90000-1000x24 }
      - { series: 'horocast_lag_records{job="steady"}', values: 5000x60 }
    promql_expr_test:
      - expr: *firing
        eval_time: 60m
        exp_samples: [{ labels: '{alertname="HorocastLagGrowing", job="growing"}', value: 1 }]

  - name: rejects
    interval: 1m
    input_series:
      - { series: 'horocast_accepted_total{job="many"}', values: 0+1000x60 }
      - { series: 'horocast_rejected_total{job="many", cause="bad_time"}', values: 0+50x60 }
      - { series: 'horocast_rejected_total{job="many", cause="malformed"}', values: 0x60 }
      - { series: 'horocast_accepted_total{job="all"}', values: 0x60 }
      - { series: 'horocast_rejected_total{job="all", cause="malformed"}', values: 0+5x60 }
      - { series: 'horocast_accepted_total{job="few"}', values: 0+1000x60 }
      - { series: 'horocast_rejected_total{job="few", cause="bad_time"}', values: 0+1x60 }
      - { series: 'horocast_accepted_total{job="idle"}', values: 70x60 }
      - { series: 'horocast_rejected_total{job="idle", cause="bad_time"}', values: 70x60 }
    promql_expr_test:
      - expr: *firing
        eval_time: 60m
        exp_samples:
          - { labels: '{alertname="HorocastRejects", job="many", cause="bad_time"}', value: 1 }
          - { labels: '{alertname="HorocastRejects", job="all", cause="malformed"}', value: 1 }

  - name: checkpoints
    interval: 1m
    input_series:
      - { series: 'horocast_checkpoint_age_seconds{job="failing"}', values: 0+60x57 0 3540 3600 }
      - { series: 'horocast_checkpoint_age_seconds{job="woken"}', values: 0x52 21000 20x7 }
    promql_expr_test:
      - expr: *firing
        eval_time: 60m
        exp_samples: [{ labels: '{alertname="HorocastCheckpointStale", job="failing"}', value: 1 }]

  - name: accuracy
    interval: 1m
    input_series:
      - { series: 'horocast_mrr{job="worse", of="model"}', values: 0.3x90 }
      - { series: 'horocast_mrr{job="worse", of="baseline"}', values: 0.4x90 }
      - { series: 'horocast_periods_total{job="worse", started="1"}', values: 100x90 }
      - { series: 'horocast_mrr{job="one-bad-period", of="model"}', values: 0.5x85 0.1x4 }
      - { series: 'horocast_mrr{job="one-bad-period", of="baseline"}', values: 0.4x90 }
      - { series: 'horocast_periods_total{job="one-bad-period", started="1"}', values: 100x90 }
      - { series: 'horocast_mrr{job="cold-start", of="model"}', values: 0.1x90 }
      - { series: 'horocast_mrr{job="cold-start", of="baseline"}', values: 0.4x90 }
      - { series: 'horocast_periods_total{job="cold-start", started="1"}', values: 3x90 }
    promql_expr_test:
      - expr: *firing
        eval_time: 90m
        exp_samples:
          - { labels: '{alertname="HorocastAccuracyBelowBaseline", job="worse"}', value: 1 }

  - name: processes
    interval: 1m
    input_series:
      - { series: 'up{job="down-horocast"}', values: 1x50 0x9 }
      - { series: 'up{job="back-horocast"}', values: 1x55 0 0 1 1 1 }
      - { series: 'up{job="another-program"}', values: 0x60 }
      - { series: 'horocast_process_start_time_seconds{job="looping"}', values: 0+60x60 }
      - { series: 'horocast_process_start_time_seconds{job="upgraded"}', values: 0x50 3000x9 }
    promql_expr_test:
      - expr: *firing
        eval_time: 60m
        exp_samples:
          - { labels: '{alertname="HorocastRoleDown", job="down-horocast"}', value: 1 }
          - { labels: '{alertname="HorocastRoleRestarting", job="looping"}', value: 1 }

  - name: absent roles
    interval: 1m
    input_series:
      - { series: 'up{job="horocast-restarting"}', values: 1x60 }
      - { series: 'horocast_lag_records{job="horocast-restarting", role="intake"}', values: 0x60 }
      - { series: 'horocast_lag_records{job="horocast-restarting", role="walker"}', values: 0x52 stale }
      - { series: 'horocast_lag_records{job="horocast-restarting", role="embedder"}', values: 0x60 }
      - { series: 'horocast_lag_records{job="horocast-restarting", role="forecaster"}', values: 0x60 }

      - { series: 'up{job="horocast-short"}', values: 1x60 }
      - { series: 'horocast_lag_records{job="horocast-short", role="intake"}', values: 0x60 }
      - { series: 'horocast_lag_records{job="horocast-short", role="walker"}', values: 0x60 }
      - { series: 'horocast_lag_records{job="horocast-short", role="forecaster"}', values: 0x30 stale }
      - { series: 'horocast_shards{job="horocast-short", role="intake"}', values: 1x60 }
      - { series: 'horocast_shards{job="horocast-short", role="walker"}', values: 2x60 }
    promql_expr_test:
      - expr: &absent count by (job, role) (ALERTS{alertstate="firing", alertname="HorocastRoleAbsent"})
        eval_time: 60m
        exp_samples:
          - { labels: '{job="horocast-short", role="walker"}', value: 1 }
          - { labels: '{job="horocast-short", role="embedder"}', value: 1 }
          - { labels: '{job="horocast-short", role="forecaster"}', value: 1 }

  - name: no target at all
    interval: 1m
    input_series:
      - { series: 'up{job="another-program"}', values: 1x60 }
    promql_expr_test:
      - expr: *absent
        eval_time: 60m
        exp_samples: [{ labels: "{}", value: 1 }]

  - name: trimming
    interval: 1m
    input_series:
      - { series: 'horocast_log_start_offset{job="untrimmed"}', values: 500x120 }
      - { series: 'horocast_accepted_total{job="untrimmed"}', values: 0+10x120 }
      - { series: 'horocast_log_start_offset{job="trimmed"}', values: 500+1x120 }
      - { series: 'horocast_accepted_total{job="trimmed"}', values: 0+10x120 }
      - { series: 'horocast_log_start_offset{job="idle"}', values: 500x120 }
      - { series: 'horocast_accepted_total{job="idle"}', values: 70x120 }
      - { series: 'horocast_log_start_offset{job="woken"}', values: 500x120 }
      - { series: 'horocast_accepted_total{job="woken"}', values: 70x100 80+10x19 }
    promql_expr_test:
      - expr: *firing
        eval_time: 120m
        exp_samples: [{ labels: '{alertname="HorocastLogNotTrimmed", job="untrimmed"}', value: 1 }]
