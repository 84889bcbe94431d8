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
        runbook_url: docs/runbook.md#sketchwatchdown
    - alert: SketchwatchNotReady
      expr: max without (instance, pod) (sketchwatch_ready == 0) unless max without (instance, pod) (
        sketchwatch_ready == 1 and on (job, instance) sketchwatch_window_stale )
      for: 5m
      labels:
        severity: critical
      annotations:
        summary: '{{ $labels.job }} is running but not ready, so no traffic alert can fire.'
        tuning: Lengthen the wait if restoring the state at a restart takes over five minutes.
        runbook_url: docs/runbook.md#sketchwatchnotready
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
        runbook_url: docs/runbook.md#sketchwatchcopyfailing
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
        runbook_url: docs/runbook.md#sketchwatchwindowstale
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
        runbook_url: docs/runbook.md#sketchwatchwindowincomplete
    - alert: SketchwatchOverCapacity
      expr: max without (instance, pod, window) ( sketchwatch_alert_over_capacity{window!~"previous_.*"}
        and on (job, instance, stream, sketch, window) sketchwatch_window_stale == 0 )
      for: 5m
      keep_firing_for: 2m
      labels:
        severity: warning
      annotations:
        summary: '{{ $labels.stream }}/{{ $labels.sketch }} is too small for its traffic, and says little
          until its {{ $labels.setting }} is changed.'
        tuning: '`alerts: false` on the sketch turns this off too.'
        runbook_url: docs/runbook.md#sketchwatchovercapacity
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
    - alert: SketchwatchReloadFailed
      expr: max without (instance, pod) ( last_over_time(sketchwatch_config_last_reload_successful[5m])
        == 0 )
      for: 10m
      labels:
        severity: warning
      annotations:
        summary: An instance of {{ $labels.job }} refused its edited file, and still runs the old one.
        tuning: Lengthen the wait if mending a file and reloading takes over ten minutes.
        runbook_url: docs/runbook.md#sketchwatchreloadfailed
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
      expr: max without (instance, pod) ( sketchwatch_alert_hot_key and on (job, instance, stream, sketch,
        window) sketchwatch_window_stale == 0 )
      for: 5m
      keep_firing_for: 2m
      labels:
        severity: critical
      annotations:
        summary: Key {{ printf "%q" $labels.key }} holds at least {{ $value | humanizePercentage }} of
          {{ $labels.stream }}/{{ $labels.sketch }}{{ with $labels.by }} ({{ . }}){{ end }}.
        explain: sketchwatch explain -c FILE --stream '{{ reReplaceAll "'" "'\\''" $labels.stream }}'
          --sketch '{{ reReplaceAll "'" "'\\''" $labels.sketch }}' --key '{{ reReplaceAll "'" "'\\''"
          $labels.key }}' --since 15m
        tuning: Where one key rightly leads, raise alerts.share or name it in alerts.ignore.
        runbook_url: docs/runbook.md#sketchwatchhotkey
    - alert: SketchwatchPartitionSkew
      expr: max without (instance, pod) ( sketchwatch_alert_partition_skew and on (job, instance, stream,
        sketch, window) sketchwatch_window_stale == 0 )
      for: 5m
      keep_firing_for: 2m
      labels:
        severity: warning
      annotations:
        summary: Partition {{ $labels.partition }} of {{ $labels.topic }} has {{ printf "%.1f" $value
          }} times its fair share of {{ $labels.stream }}/{{ $labels.sketch }}{{ with $labels.by }} ({{
          . }}){{ end }}. {{- with printf "sketchwatch_alert_partition_leader{job=%q,namespace=%q,stream=%q,sketch=%q,by=%q,partition=%q}"
          $labels.job $labels.namespace $labels.stream $labels.sketch $labels.by $labels.partition | query
          }} Its leading key is {{ . | first | label "key" | printf "%q" }}.{{ end }}
        tuning: Raise alerts.skew if the topic's consumers have room to spare.
        runbook_url: docs/runbook.md#sketchwatchpartitionskew
    - alert: SketchwatchKeySpike
      expr: max without (instance, pod) ( sketchwatch_alert_key_spike and on (job, instance, stream, sketch,
        window) sketchwatch_window_stale == 0 )
      for: 2m
      keep_firing_for: 2m
      labels:
        severity: warning
      annotations:
        summary: Key {{ printf "%q" $labels.key }} of {{ $labels.stream }}/{{ $labels.sketch }}{{ with
          $labels.by }} ({{ . }}){{ end }} is far above its baseline, with at least {{ $value | humanize
          }} in {{ $labels.window }}.
        explain: sketchwatch explain -c FILE --stream '{{ reReplaceAll "'" "'\\''" $labels.stream }}'
          --sketch '{{ reReplaceAll "'" "'\\''" $labels.sketch }}' --key '{{ reReplaceAll "'" "'\\''"
          $labels.key }}' --since 15m
        tuning: Raise alerts.floor where heavy keys come and go, as sessions do. Lengthen the sketch's
          baseline where keys have hourly or daily peaks.
        runbook_url: docs/runbook.md#sketchwatchkeyspike
    - alert: SketchwatchOverLimit
      expr: max without (instance, pod) ( sketchwatch_alert_over_limit and on (job, instance, stream,
        sketch, window) sketchwatch_window_stale == 0 )
      for: 1m
      keep_firing_for: 2m
      labels:
        severity: warning
      annotations:
        summary: Key {{ printf "%q" $labels.key }} of {{ $labels.stream }}/{{ $labels.sketch }}{{ with
          $labels.by }} ({{ . }}){{ end }} has at least {{ $value | humanize }} in {{ $labels.window }},
          over its limit of {{ $labels.limit | humanize }}.
        explain: sketchwatch explain -c FILE --stream '{{ reReplaceAll "'" "'\\''" $labels.stream }}'
          --sketch '{{ reReplaceAll "'" "'\\''" $labels.sketch }}' --key '{{ reReplaceAll "'" "'\\''"
          $labels.key }}' --since 15m
        tuning: Give the key a limit of its own under alerts.limit.keys.
        runbook_url: docs/runbook.md#sketchwatchoverlimit
    - alert: SketchwatchScanner
      expr: max without (instance, pod) ( sketchwatch_alert_scanner and on (job, instance, stream, sketch,
        window) sketchwatch_window_stale == 0 )
      for: 2m
      keep_firing_for: 2m
      labels:
        severity: warning
      annotations:
        summary: Key {{ printf "%q" $labels.key }} of {{ $labels.stream }}/{{ $labels.sketch }}{{ with
          $labels.by }} ({{ . }}){{ end }} has about {{ $value | humanize }} or more distinct partners
          in {{ $labels.window }}.
        explain: sketchwatch explain -c FILE --stream '{{ reReplaceAll "'" "'\\''" $labels.stream }}'
          --sketch '{{ reReplaceAll "'" "'\\''" $labels.sketch }}' --key '{{ reReplaceAll "'" "'\\''"
          $labels.key }}' --since 15m
        tuning: Set alerts.spread to a few times the spread of your widest honest key, such as a proxy
          or a crawler. For accounts tried from one address, 50 is already many.
        runbook_url: docs/runbook.md#sketchwatchscanner
  - name: sketchwatch-distinct
    rules:
    - record: sketch:sketchwatch_alert_distinct_keys:fresh
      expr: max without (instance, pod) ( sketchwatch_alert_distinct_keys and on (job, instance, stream,
        sketch, window) sketchwatch_window_stale == 0 )
    - record: sketch:sketchwatch_alert_distinct_keys:usual
      expr: quantile_over_time(0.5, sketch:sketchwatch_alert_distinct_keys:fresh[1h] offset 10m) and count_over_time(sketch:sketchwatch_alert_distinct_keys:fresh[1h:1m]
        offset 10m) >= 30
    - record: sketch:sketchwatch_alert_threshold:max
      expr: max by (job, namespace, stream, sketch, window, threshold) (sketchwatch_alert_threshold)
    - alert: SketchwatchDistinctSurge
      expr: sketch:sketchwatch_alert_distinct_keys:fresh > sketch:sketchwatch_alert_distinct_keys:usual
        * on (job, namespace, stream, sketch, window) group_left () sketch:sketchwatch_alert_threshold:max{threshold="surge"}
        and sketch:sketchwatch_alert_distinct_keys:fresh >= on (job, namespace, stream, sketch, window)
        group_left () sketch:sketchwatch_alert_threshold:max{threshold="surge_floor"}
      for: 10m
      keep_firing_for: 2m
      labels:
        severity: warning
      annotations:
        summary: '{{ $labels.stream }}/{{ $labels.sketch }}{{ with $labels.by }} ({{ . }}){{ end }} has
          {{ $value | humanize }} distinct keys, far more than usual.'
        tuning: Raise alerts.surge for a stream that triples within an hour every day. Lower alerts.floor
          where a few hundred keys are already many.
        runbook_url: docs/runbook.md#sketchwatchdistinctsurge
    - alert: SketchwatchDistinctCollapse
      expr: ( sketch:sketchwatch_alert_distinct_keys:fresh or 0 * sketch:sketchwatch_alert_distinct_keys:usual
        ) < sketch:sketchwatch_alert_distinct_keys:usual / on (job, namespace, stream, sketch, window)
        group_left () sketch:sketchwatch_alert_threshold:max{threshold="collapse"} and sketch:sketchwatch_alert_distinct_keys:usual
        >= on (job, namespace, stream, sketch, window) group_left () sketch:sketchwatch_alert_threshold:max{threshold="collapse_floor"}
        and on (job, namespace, stream, sketch, window) ( sketchwatch_window_stale == 0 and sketchwatch_window_complete
        == 1 ) unless on (job, stream, sketch, window) sketchwatch_saturated == 1
      for: 10m
      keep_firing_for: 2m
      labels:
        severity: warning
      annotations:
        summary: '{{ $labels.stream }}/{{ $labels.sketch }}{{ with $labels.by }} ({{ . }}){{ end }} has
          {{ $value | humanize }} distinct keys, far fewer than usual.'
        tuning: Set alerts.collapse to false for a stream that is fed in batches. Lower alerts.floor where
          the usual number is under 1,000.
        runbook_url: docs/runbook.md#sketchwatchdistinctcollapse
