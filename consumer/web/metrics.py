"""The answer to a scrape: what is published becomes samples, and `ScrapeRenderer` makes text."""

import zlib
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cache, cached_property
from importlib.metadata import version
from typing import Any
from weakref import WeakKeyDictionary

from prometheus_client import Metric, ProcessCollector
from prometheus_client.exposition import choose_encoder
from prometheus_client.registry import Collector

from consumer.config.specs import Config, Limits, SlidingWindow
from consumer.keys import as_bytes, label_of
from consumer.metric import Breach, MetricSpec
from consumer.query.alerts import breach_command, summary
from consumer.query.snapshot import IngestMetrics, PublishedState, Snapshot
from consumer.query.window import GroupResult, Span, WindowResult
from consumer.records import Skip
from consumer.runtime import MINUTE, SECOND, Clock
from consumer.web import catalog
from consumer.web.catalog import TAKEN_LABELS
from consumer.windows.plan import digest

Encoder = Callable[[Collector], bytes]
Sample = tuple[str, dict[str, str], float | dict[str, Any] | None]
"""A sample is a metric's name, labels and value. With None as its value there is no series.

A dictionary stands for many series. It has a value for each text of the metric's last label.
"""

_STALE_AFTER = 2 * MINUTE
_OPENMETRICS_END = b"# EOF\n"
_SPECS = {spec.name: spec for spec in catalog.ALL}


@cache
def release() -> str:
    """Returns the version of sketchwatch."""
    return version("sketchwatch")


def lag_seconds(span: Span, now: int) -> float:
    """Returns how far behind `now` the window is known to have every record."""
    return max(0, now - span.whole_until) / SECOND


def snapshot_samples(snapshot: Snapshot, flags: Sequence[str] = ()) -> Iterator[Sample]:
    """Yields the Prometheus samples that stay the same for as long as the snapshot is shown."""
    for window in snapshot.windows:
        names = window.place.labels
        for group in window.results():
            yield from _group_samples(window, group, {**names, **group.labels})
        if window.span:
            yield from _span_samples(window.span, names)
        for spec in window.sketch.windows:
            if spec.name == window.name and isinstance(spec, SlidingWindow):
                yield "window_length_seconds", names, spec.length / SECOND
        yield from _threshold_samples(window, names)
    for breach in snapshot.breaches():
        if breach.is_firing or not breach.is_by_minute:  # Prometheus waits for those of windows
            yield from _breach_samples(breach, flags)
    sampled = {w.stream: w.span for w in snapshot.windows for g in w.results() if g.sampled_ratio}
    for stream, span in sampled.items():
        yield "topic_partitions", {"stream": stream}, dict(span.partitions) if span else None
    for (stream, sketch), size in snapshot.memory.items():
        yield "sketch_memory_bytes", {"stream": stream, "sketch": sketch}, size
    yield "build_info", {"version": release()}, 1


def _lag_samples(snapshot: Snapshot, config: Config, now: int) -> Iterator[Sample]:
    """Yields each window's lag, and whether that is so long that the window is stale."""
    lateness = {stream.name: stream.lateness for stream in config.streams}
    most = max(_STALE_AFTER, 2 * config.state.interval)
    for window in snapshot.windows:
        if window.span:
            names, lag = window.place.labels, lag_seconds(window.span, now)
            yield "window_lag_seconds", names, lag
            yield "window_stale", names, lag * SECOND >= most + lateness.get(window.stream, 0)


def ingest_samples(metrics: IngestMetrics, config: Config, now: int) -> Iterator[Sample]:
    """Yields the ingesting process's own metrics."""
    # Counters that alerts watch start at 0, because increase() cannot see a series' first value.
    streams = config.streams
    series: dict[str, Iterable[Any]] = {
        "records": [s.name for s in streams],
        "timestamps_replaced": [s.name for s in streams],
        "skipped": [(s.name, k.name, why) for s in streams for k in s.sketches for why in Skip],
        "missing_topics": [(s.name, t) for s in streams for t in dict.fromkeys(s.named_topics)],
        "offsets_lost": sorted({*metrics.lag, *metrics.offsets_lost}),
    }
    for name, spec in metrics.specs().items():
        value = getattr(metrics, name)
        if name == "checkpoint_time":
            yield spec.name, {}, max(0, now - value) / SECOND if value else None
        elif not spec.labels:
            yield spec.name, {}, value
        else:
            for key in series.get(name, sorted(value)):
                texts = map(str, key if isinstance(key, tuple) else [key])
                yield spec.name, dict(zip(spec.labels, texts, strict=True)), value.get(key, 0)


def _span_samples(span: Span, names: dict[str, str]) -> Iterator[Sample]:
    """Yields a window's time range, its gaps, and the progress of its backfill."""
    yield "window_start_timestamp_seconds", names, span.start / SECOND
    yield "window_end_timestamp_seconds", names, span.end / SECOND
    yield "window_complete", names, span.complete
    yield "window_gap", names, dict.fromkeys(span.gaps, 1)
    yield "window_late_ratio", names, span.late_share
    yield "window_delay_seconds", names, span.delay / SECOND
    if backfill := span.backfill:
        yield "window_backfill_ratio", names, backfill.done
        if backfill.time_left is not None:
            yield "window_backfill_remaining_seconds", names, backfill.time_left / SECOND


def _group_samples(
    window: WindowResult, group: GroupResult, labels: dict[str, str]
) -> Iterator[Sample]:
    """Yields the Prometheus samples of one `by` group, and of each of its exported keys."""
    aggregator, result = window.sketch.aggregator, group.result
    if window.sketch.labels:
        yield "group_partial", labels, group.partial
    yield "sampled_ratio", labels, group.sampled_ratio
    for output in aggregator.outputs:
        yield output.gauge.name, labels, getattr(result, output.name)
    items = {
        label_of(item.key): item
        for item in result.top or ()
        if aggregator.has_series(result, item) or as_bytes(item.key) in window.watched
    }
    for name, gauge, *_ in aggregator.key_outputs:
        yield gauge.name, labels, {key: getattr(item, name) for key, item in items.items()}


def _threshold_samples(window: WindowResult, names: dict[str, str]) -> Iterator[Sample]:
    """Yields the thresholds and factors of a sketch's alerts, for dashboards."""
    alerts = window.sketch.alerts
    if window.name != alerts.window:
        return
    for alert in alerts.by_minute + alerts.by_window:
        value = alert.threshold or alert.factor or (alerts.limit or Limits()).default
        yield "alert_threshold", {**names, "threshold": alert.setting}, value


def _breach_samples(breach: Breach, flags: Sequence[str]) -> Iterator[Sample]:
    """Yields an alert's gauge, and the texts that its Prometheus rule looks up by the label `id`.

    The texts change while the alert lasts, and as its own labels they would restart it.
    """
    own = {"id": digest({"breach": repr(breach.identity)})}
    labels = {**breach.place.labels, **_group_labels(breach), **breach.about, **own}
    labels["incident"] = breach.incident
    if breach.key is not None and "partition" not in breach.about:
        labels["key"] = label_of(breach.key)
    if breach.is_by_minute:
        labels["waited"] = "true"
    yield f"alert_{breach.alert.id}", labels, breach.value
    texts = {"summary": summary(breach), "explain": breach_command(breach, flags)}
    yield "alert_info", own | texts, 1


def _group_labels(breach: Breach) -> dict[str, str]:
    """Returns an alert's `by` labels for its gauge, plus a label `by` that joins them in one text.

    A Prometheus rule needs `by` because it cannot tell those labels from the scrape target's.
    """
    labels = breach.labels
    taken = TAKEN_LABELS | {name for name, text in breach.about.items() if labels.get(name) != text}
    own = {f"exported_{name}" if name in taken else name: text for name, text in labels.items()}
    by = ", ".join(f"{name}={text}" for name, text in labels.items())
    return own | {"by": by} if by else own


class ScrapeRenderer:
    """The renderer writes a snapshot's samples once, and only the others anew for each scrape.

    Only one thread may call it.
    """

    def __init__(self, published: PublishedState, clock: Clock) -> None:
        self._published = published
        self._clock = clock
        self._process = ProcessCollector(registry=None)
        self._rendered: WeakKeyDictionary[Snapshot, dict[str, _SharedText]] = WeakKeyDictionary()

    def render(self, accept: str = "", gzipped: bool = False) -> tuple[str, tuple[bytes, bytes]]:
        """Returns the content type that the Accept header asks for, and the body in two parts."""
        encode, content_type = choose_encoder(accept)
        snapshot = self._published.snapshot
        rest = _render(self._changing_samples(snapshot), encode) + encode(self._process)
        # Our plain names read the same in every version and escaping scheme of a media type.
        media_type = content_type.partition(";")[0]
        rendered = self._rendered.setdefault(snapshot, {})
        if media_type not in rendered:
            samples = snapshot_samples(snapshot, self._published.flags)
            rendered[media_type] = _SharedText(_render(samples, encode))
        shared = rendered[media_type]
        return content_type, shared.gzipped_with(rest) if gzipped else (shared.text, rest)

    def _changing_samples(self, snapshot: Snapshot) -> Iterator[Sample]:
        """Yields the samples that can change while one snapshot is shown."""
        published, now = self._published, self._clock()
        if metrics := published.metrics:
            yield from ingest_samples(metrics, published.config, now)
        yield from _lag_samples(snapshot, published.config, now)
        yield "ready", {}, published.ready
        yield "config_last_reload_successful", {}, published.last_reload_successful


@dataclass
class _SharedText:
    """All scrapes of one snapshot start with this text, so it is compressed only once."""

    text: bytes

    @cached_property
    def _deflated(self) -> "tuple[bytes, zlib._Compress]":
        compressor = zlib.compressobj(level=1, wbits=zlib.MAX_WBITS | 16)
        return compressor.compress(self.text), compressor

    def gzipped_with(self, rest: bytes) -> tuple[bytes, bytes]:
        """Returns the text and `rest` as one gzip stream, of which the first part is shared."""
        start, compressor = self._deflated
        compressor = compressor.copy()
        return start, compressor.compress(rest) + compressor.flush()


@dataclass
class _Heading(Collector):
    """This is a metric without samples, so an encoder writes only its HELP and TYPE lines."""

    declared: MetricSpec

    def collect(self) -> list[Metric]:
        name = self.declared.full_name.removesuffix("_total")
        return [Metric(name, self.declared.meaning, self.declared.kind)]


def _render(samples: Iterable[Sample], encode: Encoder) -> bytes:
    """Returns the samples as the text of a scrape, grouped by metric in the catalog's order.

    A sample's line is the same in both formats, and is written here. The client library would check
    and escape every label of every line anew, which takes too long beside the thread that counts.
    """
    lines: defaultdict[str, list[str]] = defaultdict(list)
    for name, labels, value in samples:
        if isinstance(value, dict):
            start = _series_name(name, {**labels, _SPECS[name].labels[-1]: "\0"})
            before, _, after = start.partition("\0")  # no label has that character
            lines[name] += [
                f"{before}{_escaped(text)}{after} {float(each)}\n"
                for text, each in value.items()
                if each is not None
            ]
        elif value is not None:
            lines[name].append(f"{_series_name(name, labels)} {float(value)}\n")
    return b"".join(
        encode(_Heading(spec)).removesuffix(_OPENMETRICS_END) + "".join(lines[name]).encode()
        for name, spec in _SPECS.items()
        if lines[name]
    )


def _series_name(metric: str, labels: Mapping[str, str]) -> str:
    """Returns a sample's line up to its value, such as `sketchwatch_volume{a="1",b="2"}`."""
    pairs = ",".join([f'{name}="{_escaped(text)}"' for name, text in sorted(labels.items())])
    return f"sketchwatch_{metric}{{{pairs}}}" if labels else f"sketchwatch_{metric}"


def _escaped(text: str) -> str:
    return text.replace("\\", r"\\").replace("\n", r"\n").replace('"', r"\"")
