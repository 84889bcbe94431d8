# Alerts on what is in the records. The service judges them, and `alerts` in its own file tunes them.
#
# Every serving instance exports the entire answer, so each rule first drops those whose windows are
# stale (a frozen window would fire for ever) and then takes `max without (instance, pod)`.
# `keep_firing_for`, which needs Prometheus 2.42, holds an alert through a bad scrape or a restart.
groups:
  # The service exports these once it has seen them in five of six stored minutes, so they have no `for`.
  - name: sketchwatch-minutes
    rules:
      - alert: SketchwatchHotKey
        expr: |
          max without (instance, pod) (
            sketchwatch_alert_hot_key{waited="true"}
            and on (job, instance, stream) sketchwatch_window_stale == 0
          )
        keep_firing_for: 2m
        labels:
          severity: critical
          waited: "true"
        annotations:
          summary: &summary >-
            {{ range printf "topk(1, sketchwatch_alert_info{job=%q,id=%q})" $labels.job $labels.id
            | query }}{{ .Labels.summary }}{{ end }}
          explain: &explain >-
            {{ range printf "topk(1, sketchwatch_alert_info{job=%q,id=%q})" $labels.job $labels.id
            | query }}{{ .Labels.explain }}{{ end }}
          tuning: Name a key that may lead in alerts.ignore, or set alerts.share.
          runbook_url: '{{ or $externalLabels.runbook "docs/runbook.md" }}#sketchwatchhotkey'

      - alert: SketchwatchKeySpike
        expr: |
          max without (instance, pod) (
            sketchwatch_alert_key_spike{waited="true"}
            and on (job, instance, stream) sketchwatch_window_stale == 0
          )
        keep_firing_for: 2m
        labels:
          severity: warning
          waited: "true"
        annotations:
          summary: *summary
          explain: *explain
          tuning: Name the key in alerts.ignore, or set alerts.spike to false.
          runbook_url: '{{ or $externalLabels.runbook "docs/runbook.md" }}#sketchwatchkeyspike'

      - alert: SketchwatchScanner
        expr: |
          max without (instance, pod) (
            sketchwatch_alert_scanner{waited="true"}
            and on (job, instance, stream) sketchwatch_window_stale == 0
          )
        keep_firing_for: 2m
        labels:
          severity: warning
          waited: "true"
        annotations:
          summary: *summary
          explain: *explain
          tuning: Set alerts.spread where fewer partners are already many.
          runbook_url: '{{ or $externalLabels.runbook "docs/runbook.md" }}#sketchwatchscanner'

      - alert: SketchwatchPartitionSkew
        expr: |
          max without (instance, pod) (
            sketchwatch_alert_partition_skew{waited="true"}
            and on (job, instance, stream) sketchwatch_window_stale == 0
          )
        keep_firing_for: 2m
        labels:
          severity: warning
          waited: "true"
        annotations:
          summary: *summary
          explain: *explain
          tuning: Raise alerts.skew if the topic's consumers have room to spare.
          runbook_url: '{{ or $externalLabels.runbook "docs/runbook.md" }}#sketchwatchpartitionskew'

      - alert: SketchwatchFieldMissing
        expr: |
          max without (instance, pod) (
            sketchwatch_alert_field_missing
            and on (job, instance, stream) sketchwatch_window_stale == 0
          )
        keep_firing_for: 2m
        labels:
          severity: warning
        annotations:
          summary: *summary
          explain: *explain
          tuning: Set alerts.missing to false for a field that comes and goes.
          runbook_url: '{{ or $externalLabels.runbook "docs/runbook.md" }}#sketchwatchfieldmissing'

      - alert: SketchwatchVolumeDrop
        expr: |
          max without (instance, pod) (
            sketchwatch_alert_volume_drop
            and on (job, instance, stream) sketchwatch_window_stale == 0
          )
        keep_firing_for: 2m
        labels:
          severity: warning
        annotations:
          summary: *summary
          explain: *explain
          tuning: Name a topic that stops now and then in the stream's alerts.ignore.
          runbook_url: '{{ or $externalLabels.runbook "docs/runbook.md" }}#sketchwatchvolumedrop'

      - alert: SketchwatchQuantileRise
        expr: |
          max without (instance, pod) (
            sketchwatch_alert_quantile_rise
            and on (job, instance, stream) sketchwatch_window_stale == 0
          )
        keep_firing_for: 2m
        labels:
          severity: warning
        annotations:
          summary: *summary
          explain: *explain
          tuning: Raise alerts.rise, or set it to false and set alerts.limit.
          runbook_url: '{{ or $externalLabels.runbook "docs/runbook.md" }}#sketchwatchquantilerise'

      - alert: SketchwatchDuplicateRise
        expr: |
          max without (instance, pod) (
            sketchwatch_alert_duplicate_rise
            and on (job, instance, stream) sketchwatch_window_stale == 0
          )
        keep_firing_for: 2m
        labels:
          severity: warning
        annotations:
          summary: *summary
          explain: *explain
          tuning: Raise alerts.rise, or set it to false and set alerts.limit.
          runbook_url: '{{ or $externalLabels.runbook "docs/runbook.md" }}#sketchwatchduplicaterise'

      - alert: SketchwatchRatioRise
        expr: |
          max without (instance, pod) (
            sketchwatch_alert_ratio_rise
            and on (job, instance, stream) sketchwatch_window_stale == 0
          )
        keep_firing_for: 2m
        labels:
          severity: warning
        annotations:
          summary: *summary
          explain: *explain
          tuning: Raise alerts.rise, or set it to false and set alerts.limit.
          runbook_url: '{{ or $externalLabels.runbook "docs/runbook.md" }}#sketchwatchratiorise'

      - alert: SketchwatchDistinctSurge
        expr: |
          max without (instance, pod) (
            sketchwatch_alert_distinct_surge
            and on (job, instance, stream) sketchwatch_window_stale == 0
          )
        keep_firing_for: 2m
        labels:
          severity: warning
        annotations:
          summary: *summary
          explain: *explain
          tuning: Raise alerts.surge or alerts.floor.
          runbook_url: '{{ or $externalLabels.runbook "docs/runbook.md" }}#sketchwatchdistinctsurge'

      - alert: SketchwatchDistinctCollapse
        expr: |
          max without (instance, pod) (
            sketchwatch_alert_distinct_collapse
            and on (job, instance, stream) sketchwatch_window_stale == 0
          )
        keep_firing_for: 2m
        labels:
          severity: warning
        annotations:
          summary: *summary
          explain: *explain
          tuning: Raise alerts.collapse, or set it to false.
          runbook_url: '{{ or $externalLabels.runbook "docs/runbook.md" }}#sketchwatchdistinctcollapse'

  # These thresholds hold in a window. The service exports a value as soon as it is past one.
  - name: sketchwatch-windows
    rules:
      - alert: SketchwatchHotKey
        expr: |
          max without (instance, pod) (
            sketchwatch_alert_hot_key{waited=""}
            and on (job, instance, stream, sketch, window) sketchwatch_window_stale == 0
          )
        for: 5m
        keep_firing_for: 2m
        labels:
          severity: critical
        annotations:
          summary: *summary
          explain: *explain
          tuning: Name a key that may lead in alerts.ignore, or set alerts.share.
          runbook_url: '{{ or $externalLabels.runbook "docs/runbook.md" }}#sketchwatchhotkey'

      - alert: SketchwatchKeySpike
        expr: |
          max without (instance, pod) (
            sketchwatch_alert_key_spike{waited=""}
            and on (job, instance, stream, sketch, window) sketchwatch_window_stale == 0
          )
        for: 2m
        keep_firing_for: 2m
        labels:
          severity: warning
        annotations:
          summary: *summary
          explain: *explain
          tuning: Raise alerts.spike or alerts.floor, or lengthen the sketch's baseline.
          runbook_url: '{{ or $externalLabels.runbook "docs/runbook.md" }}#sketchwatchkeyspike'

      - alert: SketchwatchScanner
        expr: |
          max without (instance, pod) (
            sketchwatch_alert_scanner{waited=""}
            and on (job, instance, stream, sketch, window) sketchwatch_window_stale == 0
          )
        for: 2m
        keep_firing_for: 2m
        labels:
          severity: warning
        annotations:
          summary: *summary
          explain: *explain
          tuning: Set alerts.spread to a few times the spread of your widest honest key.
          runbook_url: '{{ or $externalLabels.runbook "docs/runbook.md" }}#sketchwatchscanner'

      - alert: SketchwatchPartitionSkew
        expr: |
          max without (instance, pod) (
            sketchwatch_alert_partition_skew{waited=""}
            and on (job, instance, stream, sketch, window) sketchwatch_window_stale == 0
          )
        for: 5m
        keep_firing_for: 2m
        labels:
          severity: warning
        annotations:
          summary: *summary
          explain: *explain
          tuning: Raise alerts.skew if the topic's consumers have room to spare.
          runbook_url: '{{ or $externalLabels.runbook "docs/runbook.md" }}#sketchwatchpartitionskew'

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
          summary: *summary
          explain: *explain
          tuning: Raise alerts.limit, or give the key its own under alerts.limit.keys.
          runbook_url: '{{ or $externalLabels.runbook "docs/runbook.md" }}#sketchwatchoverlimit'
