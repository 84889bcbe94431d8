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
        summary: No instance of {{ or $labels.job "sketchwatch" }} answers Prometheus.
        tuning: Lengthen the wait if restoring the state at a restart takes over five minutes.
        runbook_url: '{{ or $externalLabels.runbook "docs/runbook.md" }}#sketchwatchdown'
    - alert: SketchwatchNotReady
      expr: max without (instance, pod) (sketchwatch_ready == 0) unless max without (instance, pod) (
        sketchwatch_ready == 1 and on (job, instance) sketchwatch_window_stale )
      for: 5m
      labels:
        severity: critical
      annotations:
        summary: '{{ $labels.job }} is running but not ready, so no traffic alert can fire.'
        tuning: Lengthen the wait if restoring the state at a restart takes over five minutes.
        runbook_url: '{{ or $externalLabels.runbook "docs/runbook.md" }}#sketchwatchnotready'
    - alert: SketchwatchCopyFailing
      expr: up{job=~".*sketchwatch.*"} == 0 and ignoring (instance, pod) up == 1 or sketchwatch_ready
        == 0 and ignoring (instance, pod) ( sketchwatch_ready == 1 and on (job, instance) sketchwatch_window_stale
        ) or max without (stream, sketch, window) ( sketchwatch_window_stale{window!~"previous_.*"} ==
        1 and ignoring (instance, pod) sketchwatch_window_stale == 0 )
      for: 15m
      labels:
        severity: warning
      annotations:
        summary: '{{ $labels.instance }} is down or behind; another instance is doing the work.'
        tuning: Lengthen the wait if a new instance needs over 15 minutes to read its history.
        runbook_url: '{{ or $externalLabels.runbook "docs/runbook.md" }}#sketchwatchcopyfailing'
    - alert: SketchwatchWindowStale
      expr: max without (sketch, window) ( min without (instance, pod) (sketchwatch_window_lag_seconds{window!~"previous_.*"})
        and min without (instance, pod) (sketchwatch_window_stale) == 1 unless max without (instance,
        pod) ( changes(sketchwatch_window_backfill_ratio[5m]) > 0 ) )
      for: 5m
      labels:
        severity: critical
      annotations:
        summary: The windows of {{ $labels.stream }} are {{ $value | humanizeDuration }} behind, so its
          traffic alerts are off.
        tuning: The two minutes are counted from the stream's lateness. Set that for slow producers.
        runbook_url: '{{ or $externalLabels.runbook "docs/runbook.md" }}#sketchwatchwindowstale'
    - alert: SketchwatchWindowIncomplete
      expr: max without (instance, pod, sketch, window) ( sketchwatch_window_gap and ignoring (reason)
        sketchwatch_window_length_seconds <= 900 unless ignoring (instance, pod, reason) sketchwatch_window_complete
        == 1 )
      for: 20m
      labels:
        severity: warning
      annotations:
        summary: The windows of {{ $labels.stream }} have a gap ({{ $labels.reason }}), so its counts
          are too low and most of its traffic alerts are off.
        tuning: Raise the 900 seconds if longer windows must be complete too, as for billing, or if a
          stream has no window that short.
        runbook_url: '{{ or $externalLabels.runbook "docs/runbook.md" }}#sketchwatchwindowincomplete'
    - alert: SketchwatchOverCapacity
      expr: max without (instance, pod, window, id, incident) ( sketchwatch_alert_over_capacity and on
        (job, instance, stream, sketch, window) sketchwatch_window_stale == 0 )
      for: 5m
      keep_firing_for: 2m
      labels:
        severity: warning
      annotations:
        summary: '{{ $labels.stream }}/{{ $labels.sketch }} is too small for its traffic, and says little
          until its {{ $labels.setting }} is changed.'
        tuning: '`alerts: false` on the sketch turns this off too.'
        runbook_url: '{{ or $externalLabels.runbook "docs/runbook.md" }}#sketchwatchovercapacity'
    - alert: SketchwatchTopicMissing
      expr: min without (instance, pod) (sketchwatch_topic_missing) == 1
      for: 10m
      labels:
        severity: warning
      annotations:
        summary: Topic {{ $labels.topic }} of {{ $labels.stream }} is absent or not permitted.
        tuning: Name a topic by a pattern instead if it is expected to come and go.
        runbook_url: '{{ or $externalLabels.runbook "docs/runbook.md" }}#sketchwatchtopicmissing'
    - alert: SketchwatchRecordsSkipped
      expr: 'sum without (instance, pod) ( rate(sketchwatch_records_skipped_total{reason!~"missing|tombstone|filtered|backfill"}[5m])
        ) / ignoring (sketch, reason) group_left () sum without (instance, pod) (rate(sketchwatch_records_total[5m]))
        > 0.01 # An added sketch also skips records of its backfill, which records_total leaves out. unless
        ignoring (reason) max without (instance, pod, window) (sketchwatch_window_backfill_ratio)'
      for: 15m
      labels:
        severity: warning
      annotations:
        summary: '{{ $labels.stream }}/{{ $labels.sketch }} skips {{ $value | humanizePercentage }} of
          its records as {{ $labels.reason }}.'
        tuning: Add no_match to the ignored reasons if a pattern is meant to pick out some lines. Remove
          missing from them if every record should have the field.
        runbook_url: '{{ or $externalLabels.runbook "docs/runbook.md" }}#sketchwatchrecordsskipped'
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
        runbook_url: '{{ or $externalLabels.runbook "docs/runbook.md" }}#sketchwatchcheckpointsfailing'
    - alert: SketchwatchReloadFailed
      expr: max without (instance, pod) ( last_over_time(sketchwatch_config_last_reload_successful[5m])
        == 0 )
      for: 10m
      labels:
        severity: warning
      annotations:
        summary: An instance of {{ $labels.job }} refused its edited file, and still runs the old one.
        tuning: Lengthen the wait if mending a file and reloading takes over ten minutes.
        runbook_url: '{{ or $externalLabels.runbook "docs/runbook.md" }}#sketchwatchreloadfailed'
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
        runbook_url: '{{ or $externalLabels.runbook "docs/runbook.md" }}#sketchwatchoffsetslost'
  - name: sketchwatch-minutes
    rules:
    - alert: SketchwatchHotKey
      expr: max without (instance, pod) ( sketchwatch_alert_hot_key{waited="true"} and on (job, instance,
        stream) sketchwatch_window_stale == 0 )
      keep_firing_for: 2m
      labels:
        severity: critical
        waited: 'true'
      annotations:
        summary: '{{ range printf "topk(1, sketchwatch_alert_info{job=%q,id=%q})" $labels.job $labels.id
          | query }}{{ .Labels.summary }}{{ end }}'
        explain: '{{ range printf "topk(1, sketchwatch_alert_info{job=%q,id=%q})" $labels.job $labels.id
          | query }}{{ .Labels.explain }}{{ end }}'
        tuning: Name a key that may lead in alerts.ignore, or set alerts.share.
        runbook_url: '{{ or $externalLabels.runbook "docs/runbook.md" }}#sketchwatchhotkey'
    - alert: SketchwatchKeySpike
      expr: max without (instance, pod) ( sketchwatch_alert_key_spike{waited="true"} and on (job, instance,
        stream) sketchwatch_window_stale == 0 )
      keep_firing_for: 2m
      labels:
        severity: warning
        waited: 'true'
      annotations:
        summary: '{{ range printf "topk(1, sketchwatch_alert_info{job=%q,id=%q})" $labels.job $labels.id
          | query }}{{ .Labels.summary }}{{ end }}'
        explain: '{{ range printf "topk(1, sketchwatch_alert_info{job=%q,id=%q})" $labels.job $labels.id
          | query }}{{ .Labels.explain }}{{ end }}'
        tuning: Name the key in alerts.ignore, or set alerts.spike to false.
        runbook_url: '{{ or $externalLabels.runbook "docs/runbook.md" }}#sketchwatchkeyspike'
    - alert: SketchwatchScanner
      expr: max without (instance, pod) ( sketchwatch_alert_scanner{waited="true"} and on (job, instance,
        stream) sketchwatch_window_stale == 0 )
      keep_firing_for: 2m
      labels:
        severity: warning
        waited: 'true'
      annotations:
        summary: '{{ range printf "topk(1, sketchwatch_alert_info{job=%q,id=%q})" $labels.job $labels.id
          | query }}{{ .Labels.summary }}{{ end }}'
        explain: '{{ range printf "topk(1, sketchwatch_alert_info{job=%q,id=%q})" $labels.job $labels.id
          | query }}{{ .Labels.explain }}{{ end }}'
        tuning: Set alerts.spread where fewer partners are already many.
        runbook_url: '{{ or $externalLabels.runbook "docs/runbook.md" }}#sketchwatchscanner'
    - alert: SketchwatchPartitionSkew
      expr: max without (instance, pod) ( sketchwatch_alert_partition_skew{waited="true"} and on (job,
        instance, stream) sketchwatch_window_stale == 0 )
      keep_firing_for: 2m
      labels:
        severity: warning
        waited: 'true'
      annotations:
        summary: '{{ range printf "topk(1, sketchwatch_alert_info{job=%q,id=%q})" $labels.job $labels.id
          | query }}{{ .Labels.summary }}{{ end }}'
        explain: '{{ range printf "topk(1, sketchwatch_alert_info{job=%q,id=%q})" $labels.job $labels.id
          | query }}{{ .Labels.explain }}{{ end }}'
        tuning: Raise alerts.skew if the topic's consumers have room to spare.
        runbook_url: '{{ or $externalLabels.runbook "docs/runbook.md" }}#sketchwatchpartitionskew'
    - alert: SketchwatchFieldMissing
      expr: max without (instance, pod) ( sketchwatch_alert_field_missing and on (job, instance, stream)
        sketchwatch_window_stale == 0 )
      keep_firing_for: 2m
      labels:
        severity: warning
      annotations:
        summary: '{{ range printf "topk(1, sketchwatch_alert_info{job=%q,id=%q})" $labels.job $labels.id
          | query }}{{ .Labels.summary }}{{ end }}'
        explain: '{{ range printf "topk(1, sketchwatch_alert_info{job=%q,id=%q})" $labels.job $labels.id
          | query }}{{ .Labels.explain }}{{ end }}'
        tuning: Set alerts.missing to false for a field that comes and goes.
        runbook_url: '{{ or $externalLabels.runbook "docs/runbook.md" }}#sketchwatchfieldmissing'
    - alert: SketchwatchVolumeDrop
      expr: max without (instance, pod) ( sketchwatch_alert_volume_drop and on (job, instance, stream)
        sketchwatch_window_stale == 0 )
      keep_firing_for: 2m
      labels:
        severity: warning
      annotations:
        summary: '{{ range printf "topk(1, sketchwatch_alert_info{job=%q,id=%q})" $labels.job $labels.id
          | query }}{{ .Labels.summary }}{{ end }}'
        explain: '{{ range printf "topk(1, sketchwatch_alert_info{job=%q,id=%q})" $labels.job $labels.id
          | query }}{{ .Labels.explain }}{{ end }}'
        tuning: Name a topic that stops now and then in the stream's alerts.ignore.
        runbook_url: '{{ or $externalLabels.runbook "docs/runbook.md" }}#sketchwatchvolumedrop'
    - alert: SketchwatchQuantileRise
      expr: max without (instance, pod) ( sketchwatch_alert_quantile_rise and on (job, instance, stream)
        sketchwatch_window_stale == 0 )
      keep_firing_for: 2m
      labels:
        severity: warning
      annotations:
        summary: '{{ range printf "topk(1, sketchwatch_alert_info{job=%q,id=%q})" $labels.job $labels.id
          | query }}{{ .Labels.summary }}{{ end }}'
        explain: '{{ range printf "topk(1, sketchwatch_alert_info{job=%q,id=%q})" $labels.job $labels.id
          | query }}{{ .Labels.explain }}{{ end }}'
        tuning: Raise alerts.rise, or set it to false and set alerts.limit.
        runbook_url: '{{ or $externalLabels.runbook "docs/runbook.md" }}#sketchwatchquantilerise'
    - alert: SketchwatchDuplicateRise
      expr: max without (instance, pod) ( sketchwatch_alert_duplicate_rise and on (job, instance, stream)
        sketchwatch_window_stale == 0 )
      keep_firing_for: 2m
      labels:
        severity: warning
      annotations:
        summary: '{{ range printf "topk(1, sketchwatch_alert_info{job=%q,id=%q})" $labels.job $labels.id
          | query }}{{ .Labels.summary }}{{ end }}'
        explain: '{{ range printf "topk(1, sketchwatch_alert_info{job=%q,id=%q})" $labels.job $labels.id
          | query }}{{ .Labels.explain }}{{ end }}'
        tuning: Raise alerts.rise, or set it to false and set alerts.limit.
        runbook_url: '{{ or $externalLabels.runbook "docs/runbook.md" }}#sketchwatchduplicaterise'
    - alert: SketchwatchRatioRise
      expr: max without (instance, pod) ( sketchwatch_alert_ratio_rise and on (job, instance, stream)
        sketchwatch_window_stale == 0 )
      keep_firing_for: 2m
      labels:
        severity: warning
      annotations:
        summary: '{{ range printf "topk(1, sketchwatch_alert_info{job=%q,id=%q})" $labels.job $labels.id
          | query }}{{ .Labels.summary }}{{ end }}'
        explain: '{{ range printf "topk(1, sketchwatch_alert_info{job=%q,id=%q})" $labels.job $labels.id
          | query }}{{ .Labels.explain }}{{ end }}'
        tuning: Raise alerts.rise, or set it to false and set alerts.limit.
        runbook_url: '{{ or $externalLabels.runbook "docs/runbook.md" }}#sketchwatchratiorise'
    - alert: SketchwatchDistinctSurge
      expr: max without (instance, pod) ( sketchwatch_alert_distinct_surge and on (job, instance, stream)
        sketchwatch_window_stale == 0 )
      keep_firing_for: 2m
      labels:
        severity: warning
      annotations:
        summary: '{{ range printf "topk(1, sketchwatch_alert_info{job=%q,id=%q})" $labels.job $labels.id
          | query }}{{ .Labels.summary }}{{ end }}'
        explain: '{{ range printf "topk(1, sketchwatch_alert_info{job=%q,id=%q})" $labels.job $labels.id
          | query }}{{ .Labels.explain }}{{ end }}'
        tuning: Raise alerts.surge or alerts.floor.
        runbook_url: '{{ or $externalLabels.runbook "docs/runbook.md" }}#sketchwatchdistinctsurge'
    - alert: SketchwatchDistinctCollapse
      expr: max without (instance, pod) ( sketchwatch_alert_distinct_collapse and on (job, instance, stream)
        sketchwatch_window_stale == 0 )
      keep_firing_for: 2m
      labels:
        severity: warning
      annotations:
        summary: '{{ range printf "topk(1, sketchwatch_alert_info{job=%q,id=%q})" $labels.job $labels.id
          | query }}{{ .Labels.summary }}{{ end }}'
        explain: '{{ range printf "topk(1, sketchwatch_alert_info{job=%q,id=%q})" $labels.job $labels.id
          | query }}{{ .Labels.explain }}{{ end }}'
        tuning: Raise alerts.collapse, or set it to false.
        runbook_url: '{{ or $externalLabels.runbook "docs/runbook.md" }}#sketchwatchdistinctcollapse'
  - name: sketchwatch-windows
    rules:
    - alert: SketchwatchHotKey
      expr: max without (instance, pod) ( sketchwatch_alert_hot_key{waited=""} and on (job, instance,
        stream, sketch, window) sketchwatch_window_stale == 0 )
      for: 5m
      keep_firing_for: 2m
      labels:
        severity: critical
      annotations:
        summary: '{{ range printf "topk(1, sketchwatch_alert_info{job=%q,id=%q})" $labels.job $labels.id
          | query }}{{ .Labels.summary }}{{ end }}'
        explain: '{{ range printf "topk(1, sketchwatch_alert_info{job=%q,id=%q})" $labels.job $labels.id
          | query }}{{ .Labels.explain }}{{ end }}'
        tuning: Name a key that may lead in alerts.ignore, or set alerts.share.
        runbook_url: '{{ or $externalLabels.runbook "docs/runbook.md" }}#sketchwatchhotkey'
    - alert: SketchwatchKeySpike
      expr: max without (instance, pod) ( sketchwatch_alert_key_spike{waited=""} and on (job, instance,
        stream, sketch, window) sketchwatch_window_stale == 0 )
      for: 2m
      keep_firing_for: 2m
      labels:
        severity: warning
      annotations:
        summary: '{{ range printf "topk(1, sketchwatch_alert_info{job=%q,id=%q})" $labels.job $labels.id
          | query }}{{ .Labels.summary }}{{ end }}'
        explain: '{{ range printf "topk(1, sketchwatch_alert_info{job=%q,id=%q})" $labels.job $labels.id
          | query }}{{ .Labels.explain }}{{ end }}'
        tuning: Raise alerts.spike or alerts.floor, or lengthen the sketch's baseline.
        runbook_url: '{{ or $externalLabels.runbook "docs/runbook.md" }}#sketchwatchkeyspike'
    - alert: SketchwatchScanner
      expr: max without (instance, pod) ( sketchwatch_alert_scanner{waited=""} and on (job, instance,
        stream, sketch, window) sketchwatch_window_stale == 0 )
      for: 2m
      keep_firing_for: 2m
      labels:
        severity: warning
      annotations:
        summary: '{{ range printf "topk(1, sketchwatch_alert_info{job=%q,id=%q})" $labels.job $labels.id
          | query }}{{ .Labels.summary }}{{ end }}'
        explain: '{{ range printf "topk(1, sketchwatch_alert_info{job=%q,id=%q})" $labels.job $labels.id
          | query }}{{ .Labels.explain }}{{ end }}'
        tuning: Set alerts.spread to a few times the spread of your widest honest key.
        runbook_url: '{{ or $externalLabels.runbook "docs/runbook.md" }}#sketchwatchscanner'
    - alert: SketchwatchPartitionSkew
      expr: max without (instance, pod) ( sketchwatch_alert_partition_skew{waited=""} and on (job, instance,
        stream, sketch, window) sketchwatch_window_stale == 0 )
      for: 5m
      keep_firing_for: 2m
      labels:
        severity: warning
      annotations:
        summary: '{{ range printf "topk(1, sketchwatch_alert_info{job=%q,id=%q})" $labels.job $labels.id
          | query }}{{ .Labels.summary }}{{ end }}'
        explain: '{{ range printf "topk(1, sketchwatch_alert_info{job=%q,id=%q})" $labels.job $labels.id
          | query }}{{ .Labels.explain }}{{ end }}'
        tuning: Raise alerts.skew if the topic's consumers have room to spare.
        runbook_url: '{{ or $externalLabels.runbook "docs/runbook.md" }}#sketchwatchpartitionskew'
    - alert: SketchwatchOverLimit
      expr: max without (instance, pod) ( sketchwatch_alert_over_limit and on (job, instance, stream,
        sketch, window) sketchwatch_window_stale == 0 )
      for: 1m
      keep_firing_for: 2m
      labels:
        severity: warning
      annotations:
        summary: '{{ range printf "topk(1, sketchwatch_alert_info{job=%q,id=%q})" $labels.job $labels.id
          | query }}{{ .Labels.summary }}{{ end }}'
        explain: '{{ range printf "topk(1, sketchwatch_alert_info{job=%q,id=%q})" $labels.job $labels.id
          | query }}{{ .Labels.explain }}{{ end }}'
        tuning: Raise alerts.limit, or give the key its own under alerts.limit.keys.
        runbook_url: '{{ or $externalLabels.runbook "docs/runbook.md" }}#sketchwatchoverlimit'
