# Alerts on what is in the records. Thresholds are set in sketchwatch's own file, under `alerts`:
# the service exports a value only while it is past its threshold, and these rules do the waiting.
#
# Every serving instance exports the entire answer, so each rule first drops those whose window is
# stale (a frozen window would fire for ever) and then takes `max without (instance, pod)`.
# `keep_firing_for`, which needs Prometheus 2.42, holds an alert through a bad scrape or a dip.
groups:
  - name: sketchwatch-keys
    rules:
      - alert: SketchwatchHotKey
        expr: |
          max without (instance, pod) (
            sketchwatch_alert_hot_key
            and on (job, instance, stream, sketch, window) sketchwatch_window_stale == 0
          )
        for: 5m
        keep_firing_for: 2m
        labels:
          severity: critical
        annotations:
          summary: >-
            Key {{ printf "%q" $labels.key }} holds at least {{ $value | humanizePercentage }}
            of {{ $labels.stream }}/{{ $labels.sketch }}{{ with $labels.by }} ({{ . }}){{ end }}.
          explain: &explain >-
            sketchwatch explain -c FILE
            --stream '{{ reReplaceAll "'" "'\\''" $labels.stream }}'
            --sketch '{{ reReplaceAll "'" "'\\''" $labels.sketch }}'
            --key '{{ reReplaceAll "'" "'\\''" $labels.key }}' --since 15m
          tuning: Where one key rightly leads, raise alerts.share or name it in alerts.ignore.
          runbook_url: docs/runbook.md#sketchwatchhotkey

      # The leading key is looked up and is no label: it may change while the skew lasts.
      - alert: SketchwatchPartitionSkew
        expr: |
          max without (instance, pod) (
            sketchwatch_alert_partition_skew
            and on (job, instance, stream, sketch, window) sketchwatch_window_stale == 0
          )
        for: 5m
        keep_firing_for: 2m
        labels:
          severity: warning
        annotations:
          summary: >-
            Partition {{ $labels.partition }} of {{ $labels.topic }} has
            {{ printf "%.1f" $value }} times its fair share
            of {{ $labels.stream }}/{{ $labels.sketch }}{{ with $labels.by }} ({{ . }}){{ end }}.
            {{- with printf
            "sketchwatch_alert_partition_leader{job=%q,namespace=%q,stream=%q,sketch=%q,by=%q,partition=%q}"
            $labels.job $labels.namespace $labels.stream $labels.sketch $labels.by
            $labels.partition | query }}
            Its leading key is {{ . | first | label "key" | printf "%q" }}.{{ end }}
          tuning: Raise alerts.skew if the topic's consumers have room to spare.
          runbook_url: docs/runbook.md#sketchwatchpartitionskew

      - alert: SketchwatchKeySpike
        expr: |
          max without (instance, pod) (
            sketchwatch_alert_key_spike
            and on (job, instance, stream, sketch, window) sketchwatch_window_stale == 0
          )
        for: 2m
        keep_firing_for: 2m
        labels:
          severity: warning
        annotations:
          summary: >-
            Key {{ printf "%q" $labels.key }}
            of {{ $labels.stream }}/{{ $labels.sketch }}{{ with $labels.by }} ({{ . }}){{ end }}
            is far above its baseline, with at least {{ $value | humanize }} in {{ $labels.window }}.
          explain: *explain
          tuning: >-
            Raise alerts.floor where heavy keys come and go, as sessions do. Lengthen the sketch's
            baseline where keys have hourly or daily peaks.
          runbook_url: docs/runbook.md#sketchwatchkeyspike

      - alert: SketchwatchOverLimit
        expr: |
          max without (instance, pod) (
            sketchwatch_alert_over_limit
            and on (job, instance, stream, sketch, window) sketchwatch_window_stale == 0
          )
        for: 1m
        keep_firing_for: 2m
        labels:
          severity: warning
        annotations:
          summary: >-
            Key {{ printf "%q" $labels.key }}
            of {{ $labels.stream }}/{{ $labels.sketch }}{{ with $labels.by }} ({{ . }}){{ end }}
            has at least {{ $value | humanize }} in {{ $labels.window }}, over its limit of
            {{ $labels.limit | humanize }}.
          explain: *explain
          tuning: Give the key a limit of its own under alerts.limit.keys.
          runbook_url: docs/runbook.md#sketchwatchoverlimit

      - alert: SketchwatchScanner
        expr: |
          max without (instance, pod) (
            sketchwatch_alert_scanner
            and on (job, instance, stream, sketch, window) sketchwatch_window_stale == 0
          )
        for: 2m
        keep_firing_for: 2m
        labels:
          severity: warning
        annotations:
          summary: >-
            Key {{ printf "%q" $labels.key }}
            of {{ $labels.stream }}/{{ $labels.sketch }}{{ with $labels.by }} ({{ . }}){{ end }}
            has about {{ $value | humanize }} or more distinct partners in {{ $labels.window }}.
          explain: *explain
          tuning: >-
            Set alerts.spread to a few times the spread of your widest honest key, such as a
            proxy or a crawler. For accounts tried from one address, 50 is already many.
          runbook_url: docs/runbook.md#sketchwatchscanner

  - name: sketchwatch-distinct
    rules:
      # Recorded without the instance's labels, so that its history outlives a pod.
      - record: sketch:sketchwatch_alert_distinct_keys:fresh
        expr: |
          max without (instance, pod) (
            sketchwatch_alert_distinct_keys
            and on (job, instance, stream, sketch, window) sketchwatch_window_stale == 0
          )

      # The median of the hour that ended ten minutes ago, once half of that hour is known.
      - record: sketch:sketchwatch_alert_distinct_keys:usual
        expr: |
          quantile_over_time(0.5, sketch:sketchwatch_alert_distinct_keys:fresh[1h] offset 10m)
          and count_over_time(sketch:sketchwatch_alert_distinct_keys:fresh[1h:1m] offset 10m) >= 30

      - record: sketch:sketchwatch_alert_threshold:max
        expr: max by (job, namespace, stream, sketch, window, threshold) (sketchwatch_alert_threshold)

      - alert: SketchwatchDistinctSurge
        expr: |
          sketch:sketchwatch_alert_distinct_keys:fresh
            > sketch:sketchwatch_alert_distinct_keys:usual
              * on (job, namespace, stream, sketch, window) group_left ()
                sketch:sketchwatch_alert_threshold:max{threshold="surge"}
          and sketch:sketchwatch_alert_distinct_keys:fresh
            >= on (job, namespace, stream, sketch, window) group_left ()
              sketch:sketchwatch_alert_threshold:max{threshold="surge_floor"}
        for: 10m
        keep_firing_for: 2m
        labels:
          severity: warning
        annotations:
          summary: >-
            {{ $labels.stream }}/{{ $labels.sketch }}{{ with $labels.by }} ({{ . }}){{ end }} has
            {{ $value | humanize }} distinct keys, far more than usual.
          tuning: >-
            Raise alerts.surge for a stream that triples within an hour every day. Lower
            alerts.floor where a few hundred keys are already many.
          runbook_url: docs/runbook.md#sketchwatchdistinctsurge

      # A group with no records has no series, so absence from a complete window stands for 0.
      - alert: SketchwatchDistinctCollapse
        expr: |
          (
            sketch:sketchwatch_alert_distinct_keys:fresh
            or 0 * sketch:sketchwatch_alert_distinct_keys:usual
          )
            < sketch:sketchwatch_alert_distinct_keys:usual
              / on (job, namespace, stream, sketch, window) group_left ()
                sketch:sketchwatch_alert_threshold:max{threshold="collapse"}
          and sketch:sketchwatch_alert_distinct_keys:usual
            >= on (job, namespace, stream, sketch, window) group_left ()
              sketch:sketchwatch_alert_threshold:max{threshold="collapse_floor"}
          and on (job, namespace, stream, sketch, window) (
            sketchwatch_window_stale == 0 and sketchwatch_window_complete == 1
          )
          unless on (job, stream, sketch, window) sketchwatch_saturated == 1
        for: 10m
        keep_firing_for: 2m
        labels:
          severity: warning
        annotations:
          summary: >-
            {{ $labels.stream }}/{{ $labels.sketch }}{{ with $labels.by }} ({{ . }}){{ end }} has
            {{ $value | humanize }} distinct keys, far fewer than usual.
          tuning: >-
            Set alerts.collapse to false for a stream that is fed in batches. Lower alerts.floor
            where the usual number is under 1,000.
          runbook_url: docs/runbook.md#sketchwatchdistinctcollapse
