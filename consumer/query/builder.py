"""Builds snapshots from stored state alone."""

import logging
from collections.abc import Iterable, Iterator, Sequence
from functools import partial

from consumer.query.alerts import last_minute
from consumer.query.panes import PaneStore
from consumer.query.snapshot import BackfillProgress, Snapshot, Span, WindowView
from consumer.query.window import WindowResult
from consumer.runtime import SECOND, StartOverError
from consumer.state.checkpoint import Backfill, CheckpointIndex, GapReason, Part, StreamCheckpoint
from consumer.windows.completeness import Completeness
from consumer.windows.layout import Stretch
from consumer.windows.pane import Pane
from consumer.windows.plan import StreamPlan

log = logging.getLogger(__name__)


class SnapshotBuilder:
    def __init__(
        self, streams: Sequence[StreamPlan], index: CheckpointIndex, intact_since: int
    ) -> None:
        self._streams = streams
        self._index = index
        self._intact_since = intact_since
        self._stores = {s.fingerprint: PaneStore(s) for stream in streams for s in stream.sketches}
        self.rings = frozenset().union(*(stream.rings for stream in streams))
        self._clock_epochs: dict[str, int] = {}
        self._logged: set[tuple[str, GapReason]] = set()

    def add(self, parts: Iterable[Part]) -> None:
        """Call after the index has taken their checkpoint.

        Raises StartOverError if windows have gone back over panes that were expired or thinned.
        """
        for plan, stored in self._started():
            if (
                self._clock_epochs.setdefault(plan.fingerprint, stored.clock_epoch)
                != stored.clock_epoch
            ):
                raise StartOverError("Windows have gone back with the clock")
        for part in parts:
            if part.key[:2] in self.rings:
                self._stores[part.key.sketch].put(part)
        for plan, stored in self._started():
            for sketch in plan.sketches:
                self._stores[sketch.fingerprint].expire(stored.watermark)

    def thin(self) -> None:
        """Frees memory, at the cost of reading parts that a later checkpoint may replace."""
        for stream, stored in self._started():
            for sketch in stream.sketches:
                if sketch.is_thinned:
                    self._stores[sketch.fingerprint].thin(stored.watermark)

    def build(self, now: int) -> Snapshot:
        self.thin()
        windows: list[WindowView] = []
        last_minutes: list[WindowView] = []
        memory = {}
        for stream, stored in self._started():
            completeness = Completeness(stream, self._index, self._intact_since)
            for sketch in stream.sketches:
                store = self._stores[sketch.fingerprint]
                view = partial(_window, stream, store, completeness, stored.watermark, now)
                with store.refreshing():
                    windows += map(view, sketch.layout.stretches(stored.watermark))
                    last_minutes += map(view, last_minute(sketch, stored.watermark))
                memory[stream.spec.name, sketch.spec.name] = store.nbytes
        self._log_new_gaps(windows)
        return Snapshot(tuple(windows), memory, self._index.cluster_id, tuple(last_minutes))

    def _started(self) -> Iterator[tuple[StreamPlan, StreamCheckpoint]]:
        for stream in self._streams:
            if stored := self._index.streams.get(stream.fingerprint):
                yield stream, stored

    def _log_new_gaps(self, windows: Sequence[WindowView]) -> None:
        gaps = {(w.stream, reason): w for w in windows if w.span for reason in w.span.gaps}
        for stream, reason in sorted(gaps.keys() - self._logged):
            if reason is GapReason.BACKFILL:  # its reader logs it, with its size
                continue
            view = gaps[stream, reason]
            log.info(
                "Stream %s has a gap with reason %s, as in window %s of %s. See the runbook.",
                *(stream, reason, view.window, view.sketch.name),
            )
        self._logged = set(gaps)


def _window(
    stream: StreamPlan,
    store: PaneStore,
    completeness: Completeness,
    watermark: int,
    now: int,
    stretch: Stretch,
) -> WindowView:
    sketch, start = store.plan, stretch.panes.start
    segments = sketch.layout.split(stretch.panes)
    pane = Pane.merged(sketch, [store.window(segment) for segment in segments])
    coverage = completeness.of(sketch.fingerprint, segments)
    end = max(min(stretch.panes.stop, watermark), pane.newest)
    lateness = stream.spec.lateness
    span = Span(
        start=max(start, min(pane.oldest, end, coverage.fed_since)),
        end=end,
        whole_until=min([watermark, *(b.progress - lateness for b in coverage.backfills.values())]),
        gaps=tuple(sorted(coverage.gaps)),
        known=coverage.known or pane.oldest <= pane.newest,
        backfill=backfill_progress(coverage.backfills.values(), now),
        late_share=coverage.late_share,
        delay=completeness.delay,
    )
    past = [each for segment in reversed(stretch.past) for each in sketch.layout.split(segment)]
    past_scale = None
    if past and completeness.of(sketch.fingerprint, past).gaps <= {GapReason.LATE}:
        past_scale = (end - start) / (start - past[0].start)
    result = WindowResult(pane, [store.past(segment) for segment in reversed(past)], past_scale)
    return WindowView(stream.spec.name, sketch.spec, stretch.name, span, result)


def backfill_progress(backfills: Iterable[Backfill], now: int) -> BackfillProgress | None:
    backfills = list(backfills)
    remaining, size = sum(b.remaining for b in backfills), sum(b.size for b in backfills)
    if not remaining:
        return None
    elapsed = now - min(b.began for b in backfills)
    has_rate = size > remaining and elapsed >= SECOND
    time_left = elapsed * remaining // (size - remaining) if has_rate else None
    return BackfillProgress(remaining, 1 - remaining / size, time_left)
