# Made from deploy/prometheus/*.rules.yml by `make dashboards`. Edit those.
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata:
  name: sketchwatch
spec:
  groups:
  - name: sketchwatch-service
    rules:
    - alert: SketchwatchDown
      expr: max without (instance, pod) (last_over_time(up{job=~".*sketchwatch.*"}[1h])) unless max without
        (instance, pod) (up == 1) or absent_over_time(up{job=~".*sketchwatch.*"}[1h])
      for: 5m
      labels:
        severity: critical
      annotations:
        summary: No copy of {{ or $labels.job "sketchwatch" }} answers Prometheus.
        tuning: Lengthen the wait if restoring the state at a restart takes over five minutes.
        runbook_url: docs/runbook.md#sketchwatchdown
    - alert: SketchwatchCopyFailing
      expr: up{job=~".*sketchwatch.*"} == 0 and ignoring (instance, pod) up == 1 or max without (stream,
        sketch, window) ( sketchwatch_window_lag_seconds{window!~"previous_.*"} >= 120 and ignoring (instance,
        pod) sketchwatch_window_lag_seconds < 120 )
      for: 15m
      labels:
        severity: warning
      annotations:
        summary: '{{ $labels.instance }} is down or behind; another copy is doing the work.'
        tuning: Lengthen the wait if a new copy needs over 15 minutes to read its history.
        runbook_url: docs/runbook.md#sketchwatchcopyfailing
    - alert: SketchwatchWindowStale
      expr: max without (sketch, window) ( min without (instance, pod) (sketchwatch_window_lag_seconds{window!~"previous_.*"})
        ) >= 120
      for: 5m
      labels:
        severity: critical
      annotations:
        summary: The windows of {{ $labels.stream }} are {{ $value | humanizeDuration }} behind, so its
          traffic alerts are off.
        tuning: If a stream's lateness is over a minute, add it to the 120 seconds in this rule and in
          every other.
        runbook_url: docs/runbook.md#sketchwatchwindowstale
    - alert: SketchwatchWindowIncomplete
      expr: min without (sketch, window) ( max without (instance, pod) (sketchwatch_window_complete{window=~"1m|5m"})
        ) == 0
      for: 15m
      labels:
        severity: warning
      annotations:
        summary: Some partition is not feeding {{ $labels.stream }}, so its counts are too low.
        tuning: Add longer windows to the matcher if their totals must be whole, as for billing, or if
          a stream has no 1m or 5m window.
        runbook_url: docs/runbook.md#sketchwatchwindowincomplete
    - alert: SketchwatchTopicMissing
      expr: min without (instance, pod) (sketchwatch_topic_missing) == 1
      for: 10m
      labels:
        severity: warning
      annotations:
        summary: Topic {{ $labels.topic }} of {{ $labels.stream }} is absent or not permitted.
        tuning: Name a topic by a pattern instead if it is expected to come and go.
        runbook_url: docs/runbook.md#sketchwatchtopicmissing
    - alert: SketchwatchRecordsSkipped
      expr: sum without (instance, pod) ( rate(sketchwatch_records_skipped_total{reason!~"missing|tombstone|filtered|backfill"}[5m])
        ) / ignoring (sketch, reason) group_left () sum without (instance, pod) (rate(sketchwatch_records_total[5m]))
        > 0.01
      for: 15m
      labels:
        severity: warning
      annotations:
        summary: '{{ $labels.stream }}/{{ $labels.sketch }} skips {{ $value | humanizePercentage }} of
          its records as {{ $labels.reason }}.'
        tuning: Add no_match to the ignored reasons if a pattern is meant to pick out some lines. Remove
          missing from them if every record should have the field.
        runbook_url: docs/runbook.md#sketchwatchrecordsskipped
    - alert: SketchwatchCheckpointsFailing
      expr: max without (instance, pod) ( sketchwatch_checkpoint_age_seconds > 60 and increase(sketchwatch_checkpoint_failures_total[5m])
        > 0 )
      for: 2m
      labels:
        severity: warning
      annotations:
        summary: A process of {{ $labels.job }} has failed to store a checkpoint for {{ $value | humanizeDuration
          }}.
        tuning: Keep the age above three times state.interval.
        runbook_url: docs/runbook.md#sketchwatchcheckpointsfailing
    - alert: SketchwatchOffsetsLost
      expr: sum without (partition) ( max without (instance, pod) ( sketchwatch_offsets_lost_total > 0
        unless sketchwatch_offsets_lost_total == last_over_time(sketchwatch_offsets_lost_total[1h] offset
        1h) ) )
      labels:
        severity: warning
      annotations:
        summary: Kafka dropped {{ $value | humanize }} offsets of {{ $labels.topic }} unread.
        tuning: It fires for an hour after any loss. Raise the 0 only for a topic whose retention is meant
          to be shorter than a restart.
        runbook_url: docs/runbook.md#sketchwatchoffsetslost
  - name: sketchwatch-keys
    rules:
    - alert: SketchwatchHotKey
      expr: max without (instance, pod) ( sketchwatch_share_lower_bound{window="1m"} > 0.3 and ignoring
        (key) sketchwatch_volume >= 1000 and on (job, instance, stream, sketch, window) sketchwatch_window_lag_seconds
        < 120 )
      for: 5m
      labels:
        severity: critical
        window: 1m
      annotations: &id001
        summary: Key {{ printf "%q" $labels.key }} holds at least {{ $value | humanizePercentage }} of
          {{ $labels.stream }}/{{ $labels.sketch }}.
        tuning: Raise the share, or leave the sketch out with a matcher, where one key rightly leads,
          as with status codes. Raise the volume floor for a sketch weighted by bytes; lower it for a
          stream of under 17 records a second.
        runbook_url: docs/runbook.md#sketchwatchhotkey
    - alert: SketchwatchHotKey
      expr: max without (instance, pod) ( sketchwatch_share_lower_bound{window="5m"} > 0.3 and ignoring
        (key) sketchwatch_volume >= 5000 and on (job, instance, stream, sketch, window) sketchwatch_window_lag_seconds
        < 120 unless on (job, instance, stream, sketch) sketchwatch_window_lag_seconds{window="1m"} )
      for: 10m
      labels:
        severity: critical
        window: 5m
      annotations: *id001
    - alert: SketchwatchKeySpike
      expr: max without (instance, pod, window) ( sketchwatch_frequency_lower_bound{window=~"1m|5m"} >=
        10 * sketchwatch_frequency_baseline and sketchwatch_frequency_lower_bound >= 1000 and sketchwatch_share_lower_bound
        >= 0.01 and on (job, instance, stream, sketch, window) sketchwatch_window_lag_seconds < 120 )
      for: 2m
      labels:
        severity: warning
      annotations:
        summary: Key {{ printf "%q" $labels.key }} of {{ $labels.stream }}/{{ $labels.sketch }} is at
          ten times its baseline or more, with at least {{ $value | humanize }} in one window.
        tuning: Raise the floors on count and share where heavy keys come and go, as sessions do. Lengthen
          the sketch's baseline where keys have hourly or daily peaks.
        runbook_url: docs/runbook.md#sketchwatchkeyspike
    - alert: SketchwatchScanner
      expr: max without (instance, pod, window) ( sketchwatch_spread_lower_bound{window=~"1m|5m"} >= 500
        and on (job, instance, stream, sketch, window) sketchwatch_window_lag_seconds < 120 )
      for: 2m
      labels:
        severity: warning
      annotations:
        summary: Key {{ printf "%q" $labels.key }} of {{ $labels.stream }}/{{ $labels.sketch }} has about
          {{ $value | humanize }} or more distinct partners in one window.
        tuning: Set the threshold to a few times the spread of your widest honest key, such as a proxy
          or a crawler. For accounts tried from one address, 50 is already many.
        runbook_url: docs/runbook.md#sketchwatchscanner
  - name: sketchwatch-distinct
    rules:
    - record: sketch:sketchwatch_cardinality:whole
      expr: max without (instance, pod) ( sketchwatch_cardinality{window="5m"} and on (job, instance,
        stream, sketch, window) sketchwatch_window_lag_seconds < 120 and on (job, instance, stream, sketch,
        window) sketchwatch_window_complete == 1 )
    - record: sketch:sketchwatch_cardinality:usual
      expr: quantile_over_time(0.5, sketch:sketchwatch_cardinality:whole[1h] offset 10m) and count_over_time(sketch:sketchwatch_cardinality:whole[1h:1m]
        offset 10m) >= 30
    - alert: SketchwatchDistinctSurge
      expr: sketch:sketchwatch_cardinality:whole > 3 * sketch:sketchwatch_cardinality:usual and sketch:sketchwatch_cardinality:whole
        >= 1000
      for: 10m
      labels:
        severity: warning
      annotations:
        summary: '{{ $labels.stream }}/{{ $labels.sketch }} has {{ $value | humanize }} distinct keys,
          over three times its usual number.'
        tuning: Raise the factor for a stream that triples within an hour every day. Lower the floor where
          a few hundred keys are already many.
        runbook_url: docs/runbook.md#sketchwatchdistinctsurge
    - alert: SketchwatchDistinctCollapse
      expr: (sketch:sketchwatch_cardinality:whole or 0 * sketch:sketchwatch_cardinality:usual) < sketch:sketchwatch_cardinality:usual
        / 3 and sketch:sketchwatch_cardinality:usual >= 1000 and on (job, namespace, stream, sketch, window)
        ( sketchwatch_window_lag_seconds < 120 and sketchwatch_window_complete == 1 )
      for: 10m
      labels:
        severity: warning
      annotations:
        summary: '{{ $labels.stream }}/{{ $labels.sketch }} has {{ $value | humanize }} distinct keys,
          under a third of its usual number.'
        tuning: Leave out streams that are fed in batches. Lower the floor where the usual number is under
          1,000.
        runbook_url: docs/runbook.md#sketchwatchdistinctcollapse
