"""The answer to a scrape."""

import zlib
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass
from functools import cache, cached_property, lru_cache
from importlib.metadata import version
from itertools import chain
from weakref import WeakKeyDictionary

from prometheus_client import Metric, ProcessCollector
from prometheus_client.exposition import choose_encoder
from prometheus_client.registry import Collector
from prometheus_client.utils import floatToGoString

from consumer.config.specs import Config, SlidingWindow
from consumer.keys import as_bytes, label_of
from consumer.metric import MetricSpec, Sample
from consumer.query.snapshot import IngestMetrics, PublishedState, Snapshot
from consumer.query.window import GroupResult, Span, WindowResult
from consumer.records import Skip
from consumer.runtime import MINUTE, SECOND, Clock
from consumer.types.base import Output
from consumer.web import catalog
from consumer.web.catalog import alert_samples

# The published figures as samples of the declared metrics.

_STALE_AFTER = 2 * MINUTE


@cache
def release() -> str:
    return version("sketchwatch")


def lag_seconds(span: Span, now: int) -> float:
    return max(0, now - span.whole_until) / SECOND


def names_of(view: WindowResult) -> dict[str, str]:
    return {"stream": view.stream, "sketch": view.sketch.name, "window": view.window}


def lasting_samples(snapshot: Snapshot) -> Iterator[Sample]:
    """Those that stay the same for as long as the snapshot is shown."""
    for view in snapshot.windows:
        names = names_of(view)
        for group in view.results():
            yield from _group_samples(view, group, {**names, **group.labels})
        if view.span:
            yield from _span_samples(view.span, names)
        for window in view.sketch.windows:
            if window.name == view.window and isinstance(window, SlidingWindow):
                yield "window_length_seconds", names, window.length / SECOND
        yield from alert_samples(snapshot, view, names)
    for (stream, sketch), size in snapshot.memory.items():
        yield "sketch_memory_bytes", {"stream": stream, "sketch": sketch}, size
    yield "build_info", {"version": release()}, 1


def lag_samples(snapshot: Snapshot, config: Config, now: int) -> Iterator[Sample]:
    lateness = {stream.name: stream.lateness for stream in config.streams}
    most = max(_STALE_AFTER, 2 * config.state.interval)
    for view in snapshot.windows:
        if view.span:
            names, lag = names_of(view), lag_seconds(view.span, now)
            yield "window_lag_seconds", names, lag
            yield "window_stale", names, lag * SECOND >= most + lateness.get(view.stream, 0)


def health_samples(health: IngestMetrics, config: Config, now: int) -> Iterator[Sample]:
    """Counters that alerts watch start at 0: increase() cannot see a series' first value."""
    for stream in config.streams:
        named = {"stream": stream.name}
        yield "records_total", named, health.records.get(stream.name, 0)
        yield "timestamps_replaced_total", named, health.timestamps_replaced.get(stream.name, 0)
        for sketch in stream.sketches:
            for reason in Skip:
                labels = {**named, "sketch": sketch.name, "reason": reason.value}
                skipped = health.skipped.get((stream.name, sketch.name, reason), 0)
                yield "records_skipped_total", labels, skipped
        for topic in dict.fromkeys(stream.named_topics):
            missing = (stream.name, topic) in health.missing_topics
            yield "topic_missing", {**named, "topic": topic}, missing
    for name, counts in (
        ("consumer_lag_records", health.lag),
        ("offsets_lost_total", {**dict.fromkeys(health.lag, 0), **health.offsets_lost}),
        ("offsets_outdated_total", health.offsets_outdated),
    ):
        for (topic, partition), count in sorted(counts.items()):
            yield name, {"topic": topic, "partition": str(partition)}, count
    yield "checkpoints_total", {}, health.checkpoints
    yield "checkpoint_failures_total", {}, health.checkpoint_failures
    yield "checkpoint_written_bytes_total", {}, health.written_bytes
    yield "checkpoint_duration_seconds", {}, health.checkpoint_duration / SECOND
    yield "checkpoint_size_bytes", {}, health.stored_bytes
    if health.checkpoint_time is not None:
        yield "checkpoint_age_seconds", {}, max(0, now - health.checkpoint_time) / SECOND


def _span_samples(span: Span, names: dict[str, str]) -> Iterator[Sample]:
    yield "window_start_timestamp_seconds", names, span.start / SECOND
    yield "window_end_timestamp_seconds", names, span.end / SECOND
    yield "window_complete", names, span.complete
    for reason in span.gaps:
        yield "window_gap", {**names, "reason": reason.value}, 1
    yield "window_late_ratio", names, span.late_share
    yield "window_delay_seconds", names, span.delay / SECOND
    if backfill := span.backfill:
        yield "window_backfill_ratio", names, backfill.done
        if backfill.time_left is not None:
            yield "window_backfill_remaining_seconds", names, backfill.time_left / SECOND


def _group_samples(
    view: WindowResult, group: GroupResult, labels: dict[str, str]
) -> Iterator[Sample]:
    spec, result = view.sketch.aggregator, group.result
    if view.sketch.labels:
        yield "group_partial", labels, group.partial
    yield from _output_samples(spec.outputs, result, labels)
    for item in result.top or ():
        if spec.has_series(result, item) or as_bytes(item.key) in view.watched:
            of_key = {**labels, "key": label_of(item.key)}
            yield from _output_samples(spec.key_outputs, item, of_key)


def _output_samples(
    outputs: Iterable[Output], result: object, labels: dict[str, str]
) -> Iterator[Sample]:
    for output in outputs:
        for own, value in output.samples(result):
            yield output.gauge.name, labels | own if own else labels, value


Encoder = Callable[[Collector], bytes]

_OPENMETRICS_END = b"# EOF\n"


class ScrapeRenderer:
    """Renders the sketches once for each snapshot, and what changes with time for each scrape.

    Only one thread may call it.
    """

    def __init__(self, published: PublishedState, clock: Clock) -> None:
        self._published = published
        self._clock = clock
        self._process = ProcessCollector(registry=None)
        self._openings: WeakKeyDictionary[Snapshot, dict[str, _Opening]] = WeakKeyDictionary()

    def render(self, accept: str = "", gzipped: bool = False) -> tuple[str, tuple[bytes, bytes]]:
        """Returns the content type that the Accept header asks for, and the body in two parts."""
        encode, content_type = choose_encoder(accept)
        snapshot, health, now = self._published.snapshot, self._published.health, self._clock()
        # Versions and escaping schemes all read the same for our plain names.
        openings, media_type = self._openings.setdefault(snapshot, {}), content_type.split(";")[0]
        if media_type not in openings:
            openings[media_type] = _Opening(_render(lasting_samples(snapshot), encode))
        opening = openings[media_type]
        samples: Iterable[Sample] = chain(
            lag_samples(snapshot, self._published.config, now),
            [
                ("ready", {}, self._published.ready),
                ("config_last_reload_successful", {}, self._published.last_reload_successful),
            ],
        )
        if health:
            samples = chain(samples, health_samples(health, self._published.config, now))
        rest = _render(samples, encode) + encode(self._process)
        return content_type, opening.gzipped_with(rest) if gzipped else (opening.text, rest)


@dataclass
class _Opening:
    """The part of a scrape that one snapshot fixes."""

    text: bytes

    @cached_property
    def _deflated(self) -> "tuple[bytes, zlib._Compress]":
        compressor = zlib.compressobj(level=1, wbits=zlib.MAX_WBITS | 16)
        return compressor.compress(self.text), compressor

    def gzipped_with(self, rest: bytes) -> tuple[bytes, bytes]:
        start, compressor = self._deflated
        compressor = compressor.copy()
        return start, compressor.compress(rest) + compressor.flush()


@dataclass
class _Heading(Collector):
    """A family without samples, of which an encoder writes the HELP and TYPE lines."""

    declared: MetricSpec

    def collect(self) -> list[Metric]:
        name = self.declared.full_name.removesuffix("_total")
        return [Metric(name, self.declared.meaning, self.declared.kind)]


def _render(samples: Iterable[Sample], encode: Encoder) -> bytes:
    """Sorts samples into the declared families.

    Their lines are the same in both formats. The client library would check and escape every
    label of every line anew, which takes too long beside the thread that counts.
    """
    lines: defaultdict[str, list[str]] = defaultdict(list)
    last_labels, selector = None, ""
    for name, labels, value in samples:
        if value is not None:
            if labels is not last_labels:  # a key's gauges come in a row
                last_labels, selector = labels, _selector(labels)
            number = floatToGoString(value)  # type: ignore[no-untyped-call]
            lines[name].append(f"sketchwatch_{name}{selector} {number}\n")
    return b"".join(
        encode(_Heading(declared)).removesuffix(_OPENMETRICS_END)
        + "".join(lines[declared.name]).encode()
        for declared in catalog.ALL
        if declared.name in lines
    )


def _selector(labels: Mapping[str, str]) -> str:
    return "{" + ",".join(map(_label, sorted(labels.items()))) + "}" if labels else ""


@lru_cache(maxsize=1024)
def _label(pair: tuple[str, str]) -> str:
    name, value = pair
    escaped = value.replace("\\", r"\\").replace("\n", r"\n").replace('"', r"\"")
    return f'{name}="{escaped}"'
