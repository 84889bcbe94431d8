"""The dashboard of the service itself."""

from grafana_foundation_sdk.builders import dashboard, timeseries

from deploy.grafana.parts import LAG, SKETCH, STREAM, answer, board, figure, graph, trust

RECORDS = f"rate(sketchwatch_records_total{{{STREAM}}}[$__rate_interval])"
SKIPS = f"rate(sketchwatch_records_skipped_total{{{SKETCH}}}[$__rate_interval])"
PROCESS = "{{instance}}"
SKETCH_NAME = "{{stream}}/{{sketch}}"


def health() -> dashboard.Dashboard:
    built = board("Health", "Whether sketchwatch keeps up, and what it costs.")
    processes = figure("Processes", "Those that answer.", "count(sketchwatch_build_info)", "none")
    oldest_checkpoint = figure(
        "Oldest checkpoint",
        "Only stored counts are shown, so the gauges are at least this old.",
        "max(sketchwatch_checkpoint_age_seconds)",
        "s",
        red_from=60,
    )
    for headline in (processes, oldest_checkpoint, *trust()):
        built.with_panel(headline)
    rows = {"Reading": _reading(), "Answers": _answers(), "Checkpoints and memory": _costs()}
    for title, panels in rows.items():
        built.with_row(dashboard.Row(title))
        for panel in panels:
            built.with_panel(panel)
    return built


def _reading() -> list[timeseries.Panel]:
    return [
        graph(
            "Records read",
            "By process. Each of a redundant pair reads all records; replicas read a share each.",
            RECORDS,
            "suffix:/s",
            "{{stream}} on {{instance}}",
        ),
        graph(
            "Consumer lag",
            "Offsets between the checkpoint and the end, for the instance that is furthest behind.",
            "sum without (partition)"
            " (max without (instance, pod) (sketchwatch_consumer_lag_records))",
            legend="{{topic}}",
        ),
        graph(
            "Skipped records",
            "As a share of those read. `missing`, `tombstone` and `filtered` are ordinary.",
            f"sum without (instance, pod) ({SKIPS}) / ignoring (sketch, reason) group_left ()"
            f" (sum without (instance, pod) ({RECORDS}) > 0)",
            "percentunit",
            SKETCH_NAME + ": {{reason}}",
        ),
        graph(
            "Records without a usable time",
            "They count at their arrival. Many mean a wrong `time` field, or a wrong clock.",
            "sum without (instance, pod)"
            " (rate(sketchwatch_timestamps_replaced_total[$__rate_interval]))"
            f" / (sum without (instance, pod) ({RECORDS}) > 0)",
            "percentunit",
            "{{stream}}",
        ),
        graph(
            "Window lag by instance",
            "How far behind now each instance's windows are.",
            f"max by (stream, instance) ({LAG})",
            "s",
            "{{stream}} on {{instance}}",
        ),
    ]


def _answers() -> list[timeseries.Panel]:
    return [
        graph(
            "Completeness",
            "1 while every partition has fed the sketch for all of the window.",
            answer("sketchwatch_window_complete"),
            "none",
            SKETCH_NAME,
        ).max(1),
        graph(
            "Gaps",
            "How many windows are incomplete, and why. The runbook has each reason's remedy.",
            "count by (stream, reason)"
            f" (max without (instance, pod) (sketchwatch_window_gap{{{SKETCH}}}))",
            "none",
            "{{stream}}: {{reason}}",
        ),
        graph(
            "Backfill done",
            "Of the earlier records that a new sketch or window is reading from Kafka.",
            f"min by (stream, sketch) (sketchwatch_window_backfill_ratio{{{SKETCH}}})",
            "percentunit",
            SKETCH_NAME,
        ).max(1),
        graph(
            "Backfill time left",
            "At its rate so far.",
            f"max by (stream, sketch) (sketchwatch_window_backfill_remaining_seconds{{{SKETCH}}})",
            "s",
            SKETCH_NAME,
        ),
        graph(
            "Present error",
            "The error of a sketch's worst group at its present fill; 0 while it is exact.",
            f"max by (job, namespace, stream, sketch) ({answer('sketchwatch_error')})",
            "percentunit",
            SKETCH_NAME,
        ),
    ]


def _costs() -> list[timeseries.Panel]:
    panels = [
        ("Checkpoint age", "Since the last one.", "sketchwatch_checkpoint_age_seconds", "s"),
        (
            "Checkpoint duration",
            "Of the last one. Raise `state.interval` if this comes near it.",
            "sketchwatch_checkpoint_duration_seconds",
            "s",
        ),
        (
            "Checkpoint failures",
            "In the last five minutes. The log gives the cause.",
            "increase(sketchwatch_checkpoint_failures_total[5m])",
            "none",
        ),
        (
            "Checkpoint writes",
            "To the volume or the state topic.",
            "rate(sketchwatch_checkpoint_written_bytes_total[$__rate_interval])",
            "Bps",
        ),
        ("Stored state", "What a restart reads.", "sketchwatch_checkpoint_size_bytes", "bytes"),
        (
            "Process memory",
            "Resident, with the Kafka client's buffers.",
            "process_resident_memory_bytes and on (job, instance) sketchwatch_build_info",
            "bytes",
        ),
        (
            "Processor",
            "In cores. Near 1, a process is at its limit: add replicas.",
            "rate(process_cpu_seconds_total[$__rate_interval])"
            " and on (job, instance) sketchwatch_build_info",
            "none",
        ),
    ]
    sketch_memory = graph(
        "Sketch memory",
        "The panes of each sketch. `sketchwatch check` gives the most that they can take.",
        f"max without (instance, pod) (sketchwatch_sketch_memory_bytes{{{SKETCH}}})",
        "bytes",
        SKETCH_NAME,
    )
    return [*(graph(*panel, legend=PROCESS) for panel in panels), sketch_memory]
