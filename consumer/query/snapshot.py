"""Snapshots of all windows: how they are built from the store, and handed to the HTTP threads.

The loop gives each stored checkpoint to a `SnapshotBuilder`, and puts what that builds into the
`PublishedState`. The HTTP threads read nothing else.
"""

import logging
from collections import Counter
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, fields, replace
from functools import cache, partial
from itertools import islice
from typing import Any

from consumer.config.specs import Config, SketchSpec
from consumer.masking import Masker
from consumer.metric import Breach, MetricSpec
from consumer.query.alerts import WindowJudge
from consumer.query.panes import PaneStore
from consumer.query.trails import Learning, MinuteJudge, Readings
from consumer.query.window import BackfillProgress, Span, WindowResult
from consumer.runtime import MINUTE, SECOND, Clock, StartOverError, steady_clock
from consumer.state.checkpoint import (
    CheckpointIndex,
    GapReason,
    Part,
    Partition,
    PartitionProgress,
    StreamCheckpoint,
    offsets_left,
)
from consumer.types.base import Output
from consumer.windows.completeness import Completeness
from consumer.windows.layout import WindowPanes
from consumer.windows.pane import Pane
from consumer.windows.plan import StreamPlan

log = logging.getLogger(__name__)

MAX_POINTS = 120
MAX_GROUPS = 12
_PARTITION = ("topic", "partition")
_LEAST_TIME_BETWEEN_POINTS = 2 * SECOND
_STALLED_AFTER = 2 * MINUTE


@dataclass(frozen=True, eq=False)
class Snapshot:
    """A snapshot holds every window of every sketch at one moment."""

    windows: tuple[WindowResult, ...] = ()
    memory: Mapping[tuple[str, str], int] = field(default_factory=dict)
    """The bytes of panes, by stream and sketch."""
    unusual: tuple[Breach, ...] = ()
    """These breaches were found in the per-minute values, and not in a window."""
    learning: tuple[Learning, ...] = ()
    shares: Mapping[tuple[str, str], Readings] = field(default_factory=dict)
    """The past that tells a key's usual share, by stream and sketch."""
    breaches: Callable[[], tuple[Breach, ...]] = tuple
    """Once published, this returns every breach: `unusual`, and those of the windows."""


class SnapshotBuilder:
    """The builder keeps the stored panes of every sketch, and merges them into windows.

    It never sees what has been counted but not yet stored, so its values survive a crash.
    """

    def __init__(
        self,
        streams: Sequence[StreamPlan],
        index: CheckpointIndex,
        intact_since: int,
        config: Config,
    ) -> None:
        self._secret = config.secret
        self._streams = streams
        self._index = index
        self._intact_since = intact_since
        self._stores = {s.id: PaneStore(s) for stream in streams for s in stream.sketches}
        self._judges = {stream.id: MinuteJudge(stream, index, config) for stream in streams}
        self._trails = {t.plan.id: t for judge in self._judges.values() for t in judge.trails}
        self.rings = frozenset().union(*(stream.rings for stream in streams))
        self._clock_epochs: dict[str, int] = {}
        self._logged: set[tuple[str, GapReason]] = set()

    def add(self, parts: Iterable[Part]) -> None:
        """Takes in a checkpoint's pane data, once the index has it, and drops expired panes.

        Raises StartOverError if windows have gone back over panes that were dropped or pruned.
        """
        for plan, stored in self._started():
            first_epoch = self._clock_epochs.setdefault(plan.id, stored.clock_epoch)
            if stored.clock_epoch != first_epoch:
                raise StartOverError("Windows have gone back with the clock")
        for part in parts:
            if part.key[:2] in self.rings:
                (self._stores.get(part.key.sketch) or self._trails[part.key.sketch]).put(part)
        for plan, stored in self._started():
            for sketch in plan.sketches:
                self._stores[sketch.id].expire(stored.watermark)
            self._judges[plan.id].expire()

    def thin(self) -> None:
        """Frees memory by dropping from each pane what no window needs of it."""
        for stream, stored in self._started():
            for sketch in stream.sketches:
                self._stores[sketch.id].thin(stored.watermark)

    def build(self, now: int) -> Snapshot:
        """Returns all windows as of the last checkpoint."""
        self.thin()
        masker = Masker.of(self._secret, self._index.cluster_id)
        windows: list[WindowResult] = []
        memory, shares = {}, {}
        unusual: list[Breach] = []
        learning: list[Learning] = []
        for stream, stored in self._started():
            completeness = Completeness(stream, self._index, self._intact_since)
            backfill = backfill_progress(completeness.progress.values(), now)
            for sketch in stream.sketches:
                sketch.check_panes(self._index)
                store = self._stores[sketch.id]
                read = partial(
                    _window, stream, store, completeness, masker, stored.watermark, backfill
                )
                with store.refreshing():
                    windows += map(read, sketch.layout.windows_at(stored.watermark))
                memory[stream.spec.name, sketch.spec.name] = store.nbytes
            judge = self._judges[stream.id]
            judge.update(completeness)
            unusual += judge.breaches
            learning += judge.learning
            shares.update(judge.shares)
        self._log_new_gaps(windows)
        return Snapshot(tuple(windows), memory, tuple(unusual), tuple(learning), shares)

    def _started(self) -> Iterator[tuple[StreamPlan, StreamCheckpoint]]:
        """Yields each stream that has been stored at least once, with what is stored of it."""
        for stream in self._streams:
            if stored := self._index.streams.get(stream.id):
                yield stream, stored

    def _log_new_gaps(self, windows: Sequence[WindowResult]) -> None:
        """Logs each cause of missing records that a stream did not have in the last snapshot."""
        gaps = {(w.stream, reason): w for w in windows if w.span for reason in w.span.gaps}
        for stream, reason in sorted(gaps.keys() - self._logged):
            if reason is GapReason.BACKFILL:  # its reader logs it, with its size
                continue
            window = gaps[stream, reason]
            log.info(
                "Stream %s has a gap with reason %s, as in window %s of %s. See the runbook.",
                stream,
                reason,
                window.name,
                window.sketch.name,
            )
        self._logged = set(gaps)


def _window(
    stream: StreamPlan,
    store: PaneStore,
    completeness: Completeness,
    masker: Masker,
    watermark: int,
    backfill: BackfillProgress | None,
    window: WindowPanes,
) -> WindowResult:
    """Merges the panes of one window, and finds the time range and the gaps that it reports."""
    sketch = store.plan
    window = completeness.most_complete(sketch, window)
    start = window.panes.start
    segments = sketch.layout.split(window.panes)
    pane = Pane.merged(sketch, [store.window(segment) for segment in segments])
    coverage = completeness.of(sketch.id, segments)
    end = max(min(window.panes.stop, watermark), pane.newest)
    lateness = stream.spec.lateness
    span = Span(
        start=max(start, min(pane.oldest, end, coverage.fed_since)),
        end=end,
        whole_until=min([watermark, *(b.progress - lateness for b in coverage.backfills.values())]),
        gaps=tuple(sorted(coverage.gaps)),
        known=coverage.known or pane.oldest <= pane.newest,
        backfill=backfill if coverage.backfills else None,
        late_share=coverage.late_share,
        delay=completeness.delay,
        partitions=completeness.topics,
    )
    past = [each for segment in reversed(window.past) for each in sketch.layout.split(segment)]
    past_scale = None
    if past and completeness.gaps(sketch.id, past) <= {GapReason.LATE}:
        past_scale = (end - start) / (start - past[0].start)
    past_panes = [store.past(segment) for segment in reversed(past)]
    return WindowResult(
        stream.spec.name, window.name, span, pane, masker, past=past_panes, past_scale=past_scale
    )


def backfill_progress(
    partitions: Collection[PartitionProgress], now: int
) -> BackfillProgress | None:
    """Returns how far a stream's backfill has come in all, or None if nothing remains."""
    remaining = sum(offsets_left(each.backfills) for each in partitions)
    if not remaining:
        return None
    read = sum(each.backfilled for each in partitions)
    elapsed = now - min(backfill.began for each in partitions for backfill in each.backfills)
    time_left = elapsed * remaining // read if read and elapsed >= SECOND else None
    return BackfillProgress(remaining, read / (read + remaining), time_left)


_Labels = tuple[tuple[str, str], ...]
_Series = Mapping[_Labels, tuple[tuple[int, float], ...]]
"""Each set of labels has its points, oldest first. A point is a window's end and its value."""


@dataclass(frozen=True)
class History:
    """The history holds each window's recent values, for the page's charts. It is never stored."""

    _series: Mapping[tuple[str, SketchSpec, str], _Series] = field(default_factory=dict)
    """The key holds the sketch's entire spec, so that an edited sketch starts afresh."""

    def of(self, window: WindowResult) -> _Series:
        """Returns the window's recent chart points, for each set of labels."""
        return self._series.get((window.stream, window.sketch, window.name), {})

    def after(self, snapshot: Snapshot, interval: int) -> "History":
        """Returns a new chart history, with the snapshot's values added as the latest points."""
        series = {}
        for window in snapshot.windows:
            if window.span and (output := window.sketch.aggregator.headline):
                extended = _extended(self.of(window), window, output, window.span.end, interval)
                series[window.stream, window.sketch, window.name] = extended
        return History(series)


def _extended(
    series: _Series, window: WindowResult, output: Output, time: int, interval: int
) -> _Series:
    """Returns a window's chart lines with a point added at `time` for its heaviest `by` groups."""
    step = time - max((points[-1][0] for points in series.values()), default=0)
    if series and step < _LEAST_TIME_BETWEEN_POINTS:
        return series
    if step > 3 * interval + 30 * SECOND:
        series = {}  # The window leapt over a backlog or an outage: a line across would be made up.
    extended = {}
    for group in islice(window.each_result(None), MAX_GROUPS):
        for own_labels, value in output.samples(group.result):
            labels = (*group.labels.items(), *own_labels.items())
            extended[labels] = (*series.get(labels, ()), (time, value))[-MAX_POINTS:]
    return extended


def _metric(name: str, meaning: str, *labels: str) -> Any:
    """Declares a field and its metric. With labels, the field holds a value for each series."""
    spec = MetricSpec(name, meaning, labels)
    return field(default_factory=Counter if labels else int, metadata={"spec": spec})


@dataclass
class IngestMetrics:
    """These are an ingesting process's own metrics. Each is declared here and nowhere else."""

    records: Counter[str] = _metric("records_total", "Records read and checkpointed.", "stream")
    skipped: Counter[tuple[str, str, str]] = _metric(
        "records_skipped_total",
        "Records that a sketch did not take in.",
        "stream",
        "sketch",
        "reason",
    )
    timestamps_replaced: Counter[str] = _metric(
        "timestamps_replaced_total",
        "Records counted at their arrival time, their own being missing or in the future.",
        "stream",
    )
    lag: Mapping[Partition, int] = _metric(
        "consumer_lag_records",
        "Offsets between the last checkpoint and the end of the partition.",
        *_PARTITION,
    )
    offsets_lost: Counter[Partition] = _metric(
        "offsets_lost_total", "Offsets that Kafka dropped before they were read.", *_PARTITION
    )
    offsets_outdated: Counter[Partition] = _metric(
        "offsets_outdated_total",
        "Offsets passed over after an outage, being too old for any window.",
        *_PARTITION,
    )
    missing_topics: Mapping[tuple[str, str], int] = _metric(
        "topic_missing",
        "1 if a topic that the configuration names is absent or not permitted, else 0.",
        "stream",
        "topic",
    )
    checkpoints: int = _metric("checkpoints_total", "Checkpoints stored.")
    checkpoint_failures: int = _metric(
        "checkpoint_failures_total", "Checkpoints that could not be stored."
    )
    written_bytes: int = _metric("checkpoint_written_bytes_total", "Bytes written by checkpoints.")
    checkpoint_time: int = _metric(
        "checkpoint_age_seconds",
        "Time since the last checkpoint was stored, or since the start if none was.",
    )
    checkpoint_seconds: float = _metric(
        "checkpoint_duration_seconds", "How long the last checkpoint took."
    )
    stored_bytes: int = _metric("checkpoint_size_bytes", "Size of the stored state.")

    @classmethod
    def specs(cls) -> dict[str, MetricSpec]:
        """Returns each field's metric, by the field's name."""
        return {each.name: each.metadata["spec"] for each in fields(cls)}

    def plus(self, gains: "IngestMetrics") -> "IngestMetrics":
        """Returns these metrics with the other's counters added."""
        counters = [name for name, spec in self.specs().items() if spec.kind == "counter"]
        return replace(self, **{n: getattr(self, n) + getattr(gains, n) for n in counters})


@dataclass
class PublishedState:
    """The loop leaves here what the HTTP threads read. Values are replaced, never edited."""

    config: Config
    snapshot: Snapshot = field(default=Snapshot())
    metrics: IngestMetrics | None = None
    """These are the process's own metrics. One that does not ingest has none."""
    ready: bool = False
    last_reload_successful: bool = True
    history: History = field(default=History())
    steady_clock: Clock = steady_clock
    flags: Sequence[str] = ()
    """The flags with which another command gets the service's configuration, such as `-c FILE`."""
    _window_judge: WindowJudge = field(default_factory=WindowJudge)
    _last_beat: int = field(init=False)

    def __post_init__(self) -> None:
        self.beat()

    def beat(self) -> None:
        """Notes that the loop is alive. It does so at every turn, also while it waits for Kafka."""
        self._last_beat = self.steady_clock()

    @property
    def is_stalled(self) -> bool:
        return self.steady_clock() - self._last_beat >= _STALLED_AFTER

    def publish(self, snapshot: Snapshot) -> None:
        """Hands the HTTP threads a new snapshot. Its thresholds are checked when first needed."""
        breaches = cache(
            partial(self._window_judge.breaches, snapshot.windows, snapshot.unusual, self.config)
        )
        self.snapshot = replace(snapshot, breaches=breaches)
        self.history = self.history.after(self.snapshot, self.config.state.interval)
