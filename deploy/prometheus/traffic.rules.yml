# Alerts on what is in the records.
#
# Every serving copy exports the whole answer, so each rule first drops the copies whose window
# lags (a frozen window would fire for ever) and then takes `max without (instance, pod)`.
# Keys are judged by their lower bounds, so sketch error cannot raise an alert.
groups:
  - name: sketchwatch-keys
    rules:
      - alert: SketchwatchHotKey
        expr: |
          max without (instance, pod) (
            sketchwatch_share_lower_bound{window="1m"} > 0.3
            and ignoring (key) sketchwatch_volume >= 1000
            and on (job, instance, stream, sketch, window) sketchwatch_window_lag_seconds < 120
          )
        for: 5m
        labels:
          severity: critical
          window: 1m
        annotations: &hot-key
          summary: >-
            Key {{ printf "%q" $labels.key }} holds at least {{ $value | humanizePercentage }}
            of {{ $labels.stream }}/{{ $labels.sketch }}.
          tuning: >-
            Raise the share, or leave the sketch out with a matcher, where one key rightly leads,
            as with status codes. Raise the volume floor for a sketch weighted by bytes; lower it
            for a stream of under 17 records a second.
          runbook_url: docs/runbook.md#sketchwatchhotkey

      # For sketches with no 1m window. A burst stays in a 5m window for five minutes after it
      # ends, so only ten minutes here show that it lasted five.
      - alert: SketchwatchHotKey
        expr: |
          max without (instance, pod) (
            sketchwatch_share_lower_bound{window="5m"} > 0.3
            and ignoring (key) sketchwatch_volume >= 5000
            and on (job, instance, stream, sketch, window) sketchwatch_window_lag_seconds < 120
            unless on (job, instance, stream, sketch) sketchwatch_window_lag_seconds{window="1m"}
          )
        for: 10m
        labels:
          severity: critical
          window: 5m
        annotations: *hot-key

      - alert: SketchwatchKeySpike
        expr: |
          max without (instance, pod, window) (
            sketchwatch_frequency_lower_bound{window=~"1m|5m"} >= 10 * sketchwatch_frequency_baseline
            and sketchwatch_frequency_lower_bound >= 1000
            and sketchwatch_share_lower_bound >= 0.01
            and on (job, instance, stream, sketch, window) sketchwatch_window_lag_seconds < 120
          )
        for: 2m
        labels:
          severity: warning
        annotations:
          summary: >-
            Key {{ printf "%q" $labels.key }} of {{ $labels.stream }}/{{ $labels.sketch }} is at
            ten times its baseline or more, with at least {{ $value | humanize }} in one window.
          tuning: >-
            Raise the floors on count and share where heavy keys come and go, as sessions do.
            Lengthen the sketch's baseline where keys have hourly or daily peaks.
          runbook_url: docs/runbook.md#sketchwatchkeyspike

      - alert: SketchwatchScanner
        expr: |
          max without (instance, pod, window) (
            sketchwatch_spread_lower_bound{window=~"1m|5m"} >= 500
            and on (job, instance, stream, sketch, window) sketchwatch_window_lag_seconds < 120
          )
        for: 2m
        labels:
          severity: warning
        annotations:
          summary: >-
            Key {{ printf "%q" $labels.key }} of {{ $labels.stream }}/{{ $labels.sketch }} has
            about {{ $value | humanize }} or more distinct partners in one window.
          tuning: >-
            Set the threshold to a few times the spread of your widest honest key, such as a
            proxy or a crawler. For accounts tried from one address, 50 is already many.
          runbook_url: docs/runbook.md#sketchwatchscanner

  - name: sketchwatch-distinct
    rules:
      # Recorded without the copy's labels, so that its history outlives a pod.
      - record: sketch:sketchwatch_cardinality:whole
        expr: |
          max without (instance, pod) (
            sketchwatch_cardinality{window="5m"}
            and on (job, instance, stream, sketch, window) sketchwatch_window_lag_seconds < 120
            and on (job, instance, stream, sketch, window) sketchwatch_window_complete == 1
          )

      # The median of the hour that ended ten minutes ago, once half of that hour is known.
      - record: sketch:sketchwatch_cardinality:usual
        expr: |
          quantile_over_time(0.5, sketch:sketchwatch_cardinality:whole[1h] offset 10m)
          and count_over_time(sketch:sketchwatch_cardinality:whole[1h:1m] offset 10m) >= 30

      - alert: SketchwatchDistinctSurge
        expr: |
          sketch:sketchwatch_cardinality:whole > 3 * sketch:sketchwatch_cardinality:usual
          and sketch:sketchwatch_cardinality:whole >= 1000
        for: 10m
        labels:
          severity: warning
        annotations:
          summary: >-
            {{ $labels.stream }}/{{ $labels.sketch }} has {{ $value | humanize }} distinct keys,
            over three times its usual number.
          tuning: >-
            Raise the factor for a stream that triples within an hour every day. Lower the floor
            where a few hundred keys are already many.
          runbook_url: docs/runbook.md#sketchwatchdistinctsurge

      # A group with no records has no series, so absence from a whole window stands for 0.
      - alert: SketchwatchDistinctCollapse
        expr: |
          (sketch:sketchwatch_cardinality:whole or 0 * sketch:sketchwatch_cardinality:usual)
            < sketch:sketchwatch_cardinality:usual / 3
          and sketch:sketchwatch_cardinality:usual >= 1000
          and on (job, namespace, stream, sketch, window) (
            sketchwatch_window_lag_seconds < 120 and sketchwatch_window_complete == 1
          )
        for: 10m
        labels:
          severity: warning
        annotations:
          summary: >-
            {{ $labels.stream }}/{{ $labels.sketch }} has {{ $value | humanize }} distinct keys,
            under a third of its usual number.
          tuning: >-
            Leave out streams that are fed in batches. Lower the floor where the usual number is
            under 1,000.
          runbook_url: docs/runbook.md#sketchwatchdistinctcollapse
