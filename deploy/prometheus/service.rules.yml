# Alerts on sketchwatch itself: while one of these fires, its numbers need care.
# They take every scrape job whose name contains "sketchwatch" to be this service.
groups:
  - name: sketchwatch-service
    rules:
      # A deleted pod leaves no `up` series at all, hence the look back over an hour.
      - alert: SketchwatchDown
        expr: |
          max without (instance, pod) (last_over_time(up{job=~".*sketchwatch.*"}[1h]))
          unless max without (instance, pod) (up == 1)
          or absent_over_time(up{job=~".*sketchwatch.*"}[1h])
        for: 5m
        labels:
          severity: critical
        annotations:
          summary: No instance of {{ or $labels.job "sketchwatch" }} answers Prometheus.
          tuning: Lengthen the wait if restoring the state at a restart takes over five minutes.
          runbook_url: '{{ or $externalLabels.runbook "docs/runbook.md" }}#sketchwatchdown'

      # A replica that only ingests has no windows, so it cannot stand in for one that serves.
      - alert: SketchwatchNotReady
        expr: |
          max without (instance, pod) (sketchwatch_ready == 0)
          unless max without (instance, pod) (
            sketchwatch_ready == 1 and on (job, instance) sketchwatch_window_stale
          )
        for: 5m
        labels:
          severity: critical
        annotations:
          summary: "{{ $labels.job }} is running but not ready, so no traffic alert can fire."
          tuning: Lengthen the wait if restoring the state at a restart takes over five minutes.
          runbook_url: '{{ or $externalLabels.runbook "docs/runbook.md" }}#sketchwatchnotready'

      - alert: SketchwatchCopyFailing
        expr: |
          up{job=~".*sketchwatch.*"} == 0 and ignoring (instance, pod) up == 1
          or sketchwatch_ready == 0 and ignoring (instance, pod) (
            sketchwatch_ready == 1 and on (job, instance) sketchwatch_window_stale
          )
          or max without (stream, sketch, window) (
            sketchwatch_window_stale{window!~"previous_.*"} == 1
            and ignoring (instance, pod) sketchwatch_window_stale == 0
          )
        for: 15m
        labels:
          severity: warning
        annotations:
          summary: "{{ $labels.instance }} is down or behind; another instance is doing the work."
          tuning: Lengthen the wait if a new instance needs over 15 minutes to read its history.
          runbook_url: '{{ or $externalLabels.runbook "docs/runbook.md" }}#sketchwatchcopyfailing'

      # A backfill shows as lag too, but it is no outage: WindowIncomplete tells if it drags on.
      - alert: SketchwatchWindowStale
        expr: |
          max without (sketch, window) (
            min without (instance, pod) (sketchwatch_window_lag_seconds{window!~"previous_.*"})
            and min without (instance, pod) (sketchwatch_window_stale) == 1
            unless max without (instance, pod) (
              changes(sketchwatch_window_backfill_ratio[5m]) > 0
            )
          )
        for: 5m
        labels:
          severity: critical
        annotations:
          summary: >-
            The windows of {{ $labels.stream }} are {{ $value | humanizeDuration }} behind, so its
            traffic alerts are off.
          tuning: The two minutes are counted from the stream's lateness. Set that for slow producers.
          runbook_url: '{{ or $externalLabels.runbook "docs/runbook.md" }}#sketchwatchwindowstale'

      # Long windows are left out: one past gap marks them for as long as they reach back.
      - alert: SketchwatchWindowIncomplete
        expr: |
          max without (instance, pod, sketch, window) (
            sketchwatch_window_gap
            and ignoring (reason) sketchwatch_window_length_seconds <= 900
            unless ignoring (instance, pod, reason) sketchwatch_window_complete == 1
          )
        for: 20m
        labels:
          severity: warning
        annotations:
          summary: >-
            The windows of {{ $labels.stream }} have a gap ({{ $labels.reason }}), so its counts
            are too low and most of its traffic alerts are off.
          tuning: >-
            Raise the 900 seconds if longer windows must be complete too, as for billing, or if a
            stream has no window that short.
          runbook_url: '{{ or $externalLabels.runbook "docs/runbook.md" }}#sketchwatchwindowincomplete'

      - alert: SketchwatchOverCapacity
        expr: |
          max without (instance, pod, window, id, incident) (
            sketchwatch_alert_over_capacity
            and on (job, instance, stream, sketch, window) sketchwatch_window_stale == 0
          )
        for: 5m
        keep_firing_for: 2m
        labels:
          severity: warning
        annotations:
          summary: >-
            {{ $labels.stream }}/{{ $labels.sketch }} is too small for its traffic, and says little
            until its {{ $labels.setting }} is changed.
          tuning: "`alerts: false` on the sketch turns this off too."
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

      # A share, because a pair counts each record twice and replicas count it once.
      - alert: SketchwatchRecordsSkipped
        expr: |
          sum without (instance, pod) (
            rate(sketchwatch_records_skipped_total{reason!~"missing|tombstone|filtered|backfill"}[5m])
          )
          / ignoring (sketch, reason) group_left ()
          sum without (instance, pod) (rate(sketchwatch_records_total[5m]))
          > 0.01
          # An added sketch also skips records of its backfill, which records_total leaves out.
          unless ignoring (reason)
          max without (instance, pod, window) (sketchwatch_window_backfill_ratio)
        for: 15m
        labels:
          severity: warning
        annotations:
          summary: >-
            {{ $labels.stream }}/{{ $labels.sketch }} skips {{ $value | humanizePercentage }} of
            its records as {{ $labels.reason }}.
          tuning: >-
            Add no_match to the ignored reasons if a pattern is meant to pick out some lines.
            Remove missing from them if every record should have the field.
          runbook_url: '{{ or $externalLabels.runbook "docs/runbook.md" }}#sketchwatchrecordsskipped'

      - alert: SketchwatchCheckpointsFailing
        expr: |
          max without (instance, pod) (
            sketchwatch_checkpoint_age_seconds > 60
            and increase(sketchwatch_checkpoint_failures_total[5m]) > 0
          )
        for: 2m
        labels:
          severity: warning
        annotations:
          summary: >-
            A process of {{ $labels.job }} has failed to store a checkpoint for
            {{ $value | humanizeDuration }}.
          tuning: Keep the age above three times state.interval.
          runbook_url: '{{ or $externalLabels.runbook "docs/runbook.md" }}#sketchwatchcheckpointsfailing'

      # One instance is enough, since replicas then differ. A failed scrape does not restart the wait.
      - alert: SketchwatchReloadFailed
        expr: |
          max without (instance, pod) (
            last_over_time(sketchwatch_config_last_reload_successful[5m]) == 0
          )
        for: 10m
        labels:
          severity: warning
        annotations:
          summary: >-
            An instance of {{ $labels.job }} refused its edited file, and still runs the old one.
          tuning: Lengthen the wait if mending a file and reloading takes over ten minutes.
          runbook_url: '{{ or $externalLabels.runbook "docs/runbook.md" }}#sketchwatchreloadfailed'

      # Not increase(): a loss found at start is in the counter's first sample, which that misses.
      - alert: SketchwatchOffsetsLost
        expr: |
          sum without (partition) (
            max without (instance, pod) (
              sketchwatch_offsets_lost_total > 0
              unless sketchwatch_offsets_lost_total
                == last_over_time(sketchwatch_offsets_lost_total[1h] offset 1h)
            )
          )
        labels:
          severity: warning
        annotations:
          summary: Kafka dropped {{ $value | humanize }} offsets of {{ $labels.topic }} unread.
          tuning: >-
            It fires for an hour after any loss. Raise the 0 only for a topic whose retention is
            meant to be shorter than a restart.
          runbook_url: '{{ or $externalLabels.runbook "docs/runbook.md" }}#sketchwatchoffsetslost'
