"""Every metric's name, meaning and labels. The scrape and docs/metrics.md are made from these."""

from consumer.metric import ALERTS, MetricSpec
from consumer.query.snapshot import IngestMetrics
from consumer.types import SKETCH_TYPES
from consumer.types.base import ERROR, VOLUME

# The alert rules read these gauges, and so hold no threshold of their own.
OF_ALERTS = (
    MetricSpec(
        "alert_threshold",
        "A threshold or factor that holds for the sketch, by its name under `alerts`.",
        ("threshold",),
    ),
    *(
        MetricSpec(f"alert_{alert.id}", f"The value that raises Sketchwatch{alert.name}.")
        for alert in ALERTS
    ),
    MetricSpec(
        "alert_info",
        "Always 1; the labels give the texts of the alert with this id.",
        ("id", "summary", "explain"),
    ),
)

# The rules set these labels, or join on them. Prometheus renames a clashing label the same way.
TAKEN_LABELS = {
    *("alertname", "alertstate", "severity", "namespace", "by", "limit", "threshold"),
    *("id", "incident", "waited"),
}

_OUTPUTS = [each for kind in SKETCH_TYPES for each in kind.key_outputs + kind.outputs]

OF_GROUPS = (
    VOLUME,
    # A gauge that several types share comes once.
    *dict.fromkeys(each.gauge for each in _OUTPUTS if each.gauge not in (VOLUME, ERROR)),
    ERROR,
    MetricSpec(
        "group_partial",
        "1 if the group may have lost records to the group of all others, else 0. Only for "
        "sketches with groups.",
    ),
    MetricSpec(
        "sampled_ratio",
        "The share of the volume that was read. Below 1, values are scaled from a sample. Only for "
        "streams with `sample`.",
    ),
)

OF_WINDOWS = (
    MetricSpec("window_start_timestamp_seconds", "The oldest time that the window includes."),
    MetricSpec("window_end_timestamp_seconds", "The newest time that the window includes."),
    MetricSpec("window_length_seconds", "The length of a sliding window, as it is configured."),
    MetricSpec("window_lag_seconds", "How far behind now the window is known to be complete."),
    MetricSpec(
        "window_stale",
        "1 if the lag is two minutes past the stream's lateness, else 0. With long checkpoint "
        "intervals, it is two of those.",
    ),
    MetricSpec(
        "window_complete", "1 if every partition fed the sketch for all of the window, else 0."
    ),
    MetricSpec("window_gap", "1 for each reason why the window is incomplete.", ("reason",)),
    MetricSpec(
        "window_late_ratio", "The share of the window that late producers have yet to send."
    ),
    MetricSpec(
        "window_delay_seconds",
        "The delay within which 95% of the stream's recent records arrived, or 0 if that is "
        "under 10 s.",
    ),
    MetricSpec("window_backfill_ratio", "How much of a backfill under way is done, from 0 to 1."),
    MetricSpec("window_backfill_remaining_seconds", "How long it will take at its rate so far."),
)

OF_INGESTION = tuple(IngestMetrics.specs().values())

OF_PROCESS = (
    MetricSpec("sketch_memory_bytes", "Memory held by a sketch's panes.", ("stream", "sketch")),
    MetricSpec(
        "topic_partitions",
        "A topic's partitions, idle ones too. Only for streams with `sample`.",
        ("stream", "topic"),
    ),
    MetricSpec("ready", "1 once the process has something to show, as /readyz says, else 0."),
    MetricSpec(
        "config_last_reload_successful",
        "0 if the last reload was refused, so that an older configuration is in use, else 1.",
    ),
    MetricSpec("build_info", "Always 1; the label gives the release.", ("version",)),
)

ALL = OF_GROUPS + OF_WINDOWS + OF_ALERTS + OF_INGESTION + OF_PROCESS

if len({each.name for each in ALL}) < len(ALL):
    raise TypeError("Two metrics are declared under one name")
