"""Turns what a sketch has taken in into the parts of a checkpoint."""

import itertools
import secrets
from collections import Counter, defaultdict
from collections.abc import Iterator
from typing import Any

import numpy as np

from consumer.records import ColumnCache, Rows, Times
from consumer.state.checkpoint import Checkpoint, Part, PartKey, PartKind
from consumer.windows.layout import Ring
from consumer.windows.pane import Pane, dump_pane, load_pane
from consumer.windows.plan import SketchPlan
from consumer.windows.runs import CodedRows, RunBuilder
from sketches.arrays import run_starts

# Records that one sketch has taken in since the last checkpoint.

PaneId = tuple[Ring, int]

# A backlog opens many of the finest panes between two checkpoints, which the rings hold in fewer.
_ROLL_UP_ROWS = 200_000
_ROLL_UP_PANES = 8


class PaneBuffer:
    """Updates only the finest panes, and rolls them up into the rings now and then."""

    def __init__(self, plan: SketchPlan) -> None:
        self._plan = plan
        self._runs = RunBuilder(plan.aggregator.hasher)
        self._finest: dict[int, Pane] = {}
        self._finest_rows = 0
        self._changed: dict[PaneId, Pane] = {}

    def add(self, rows: Rows, times: Times, watermark: int, cache: ColumnCache) -> None:
        """`times` has one for each row, and none before the layout's horizon."""
        for run in self._runs.add(rows, times, cache):
            self._count(run, watermark)
            if self._finest_rows >= _ROLL_UP_ROWS and len(self._finest) >= _ROLL_UP_PANES:
                self._roll_up(watermark)

    def drain(self, watermark: int) -> dict[PaneId, Pane]:
        """What each unexpired pane of each ring has gained. The buffer is then empty."""
        for run in self._runs.drain():
            self._count(run, watermark)
        self._roll_up(watermark)
        changed, self._changed = self._changed, {}
        return changed

    def _count(self, run: CodedRows, watermark: int) -> None:
        held = 0
        for start, rows in self._by_pane(run, watermark):
            earlier = [self._finest[start]] if start in self._finest else []
            self._finest[start] = pane = Pane.merged(self._plan, earlier, rows)
            held += pane.nbytes
        self._finest_rows += len(run.keys)
        self._runs.fit(held)

    def _by_pane(self, run: CodedRows, watermark: int) -> Iterator[tuple[int, CodedRows]]:
        assert run.times is not None
        layout = self._plan.layout
        first, last = layout.finest_starts(np.array([run.times.min(), run.times.max()]), watermark)
        if first == last:
            yield int(first), run
            return
        starts = layout.finest_starts(run.times, watermark)
        order = np.argsort(starts, kind="stable")
        for rows in np.split(order, np.flatnonzero(run_starts(starts[order]))[1:]):
            yield starts.item(rows[0]), run.take(rows)

    def _roll_up(self, watermark: int) -> None:
        rings = sorted(self._plan.layout.rings, key=lambda ring: ring.length)
        horizons = {ring: ring.horizon(watermark) for ring in rings}
        sources, self._finest, self._finest_rows = sorted(self._finest.items()), {}, 0
        self._changed = changed = {
            (ring, start): pane
            for (ring, start), pane in self._changed.items()
            if start >= horizons[ring]
        }
        for index, ring in enumerate(rings):
            members: defaultdict[int, list[Pane]] = defaultdict(list)
            for start, pane in sources:
                if horizons[ring] <= start < ring.until:
                    members[ring.pane_of(start)].append(pane)
            gains = [(start, Pane.merged(self._plan, panes)) for start, panes in members.items()]
            for start, gain in gains:
                earlier = [changed[ring, start]] if (ring, start) in changed else []
                changed[ring, start] = Pane.merged(self._plan, [*earlier, gain])
            # The coarser rings are made from this one's fewer panes, where those fit into theirs.
            if all(ring.rolls_up_into(coarser) for coarser in rings[index + 1 :]):
                sources = [each for each in sources if each[0] < horizons[ring]] + gains


# What one writer remembers of the parts that it has stored for one pane.


class Contribution:
    def __init__(self, plan: SketchPlan) -> None:
        self._plan = plan
        self.parts: list[Part] = []
        """Those that a later part is to replace."""
        self._known: list[Any] = []
        """Sketches of recent parts, sealed ones too."""

    def news(self, gain: Pane) -> Pane:
        """The gain, less what readers have from the earlier ones."""
        aggregator = self._plan.aggregator
        if not self._plan.is_thinned or aggregator.beyond is None:
            return gain
        if len(self._known) > 1:
            self._known = [aggregator.merge(self._known)]
        if self._known:
            gain = gain.with_sketch(aggregator.beyond(gain.sketch, self._known[0]))
        self._known.append(gain.sketch)
        return gain

    def forget_known(self) -> None:
        """Frees memory. The next part may be larger for it."""
        self._known = []

    def whole(self, gain: Pane | None) -> Pane:
        panes = [load_pane(self._plan, part.data) for part in self.parts]
        return Pane.merged(self._plan, [*panes, gain] if gain else panes)


MAX_OPEN_PARTS = 24
# A past pane is sealed when its records pause, which frees a backfill's memory. But only so
# often: stragglers would otherwise pile up parts.
_MAX_SEALS = 4


def is_brief(ring: Ring, interval: int) -> bool:
    """Whether a pane sees so few checkpoints that joining its parts is not worth the writing."""
    return ring.length <= 2 * interval


class PartWriter:
    """Stores only what changed, and a pane whole when it closes or has many parts.

    It assumes that each checkpoint it filled was stored. If one may not have been, the writer
    must be thrown away: its successor has another id, and so replaces none of its parts.
    """

    def __init__(self, plan: SketchPlan, interval: int) -> None:
        self.plan = plan
        self.buffer = PaneBuffer(plan)
        self._interval = interval
        self._id = secrets.token_hex(8)
        self._numbers = itertools.count()
        self._open: dict[PaneId, Contribution] = defaultdict(lambda: Contribution(plan))
        self._seals: Counter[PaneId] = Counter()
        self._last_watermark = 0

    def fill(self, checkpoint: Checkpoint, watermark: int, *, seal: bool) -> None:
        """Add this sketch's changes. With `seal`, leave no part that is still to be replaced."""
        gains = self.buffer.drain(watermark)
        horizons = {ring: ring.horizon(watermark) for ring in self.plan.layout.rings}
        for by_pane in self._open, self._seals:
            for ring, start in [(r, start) for r, start in by_pane if start < horizons[r]]:
                del by_pane[ring, start]
        for pane_id in {**self._open, **gains}:
            ring, start = pane_id
            gain, own = gains.get(pane_id), self._open[pane_id]
            if is_brief(ring, self._interval):
                if gain:
                    self._add(checkpoint, pane_id, own.news(gain), PartKind.SEALED)
                if not gain or ring.end_of(start) <= watermark:
                    del self._open[pane_id]
            elif seal or self._closes(pane_id, watermark, is_idle=gain is None):
                self._replace(checkpoint, pane_id, gain, PartKind.SEALED)
                self._seals[pane_id] += 1
            elif not gain:
                own.forget_known()
            elif len(own.parts) >= MAX_OPEN_PARTS:
                self._replace(checkpoint, pane_id, gain, PartKind.WHOLE)
            else:
                self._add(checkpoint, pane_id, own.news(gain), PartKind.DELTA)
        self._last_watermark = watermark

    def _closes(self, pane_id: PaneId, watermark: int, is_idle: bool) -> bool:
        ring, start = pane_id
        end = ring.end_of(start)
        if end > self._last_watermark:
            return end <= watermark
        return is_idle and self._seals[pane_id] < _MAX_SEALS

    def _replace(
        self, checkpoint: Checkpoint, pane_id: PaneId, gain: Pane | None, kind: PartKind
    ) -> None:
        own = self._open.pop(pane_id)
        checkpoint.retired += [part.key for part in own.parts]
        pane = own.whole(gain)
        if kind == PartKind.WHOLE:  # it starts a new contribution, to which all of it is news
            pane = self._open[pane_id].news(pane)
        self._add(checkpoint, pane_id, pane, kind)

    def _add(self, checkpoint: Checkpoint, pane_id: PaneId, pane: Pane, kind: PartKind) -> None:
        ring, start = pane_id
        key = PartKey(self.plan.fingerprint, ring.name, start, self._id, next(self._numbers))
        part = Part(key, kind, dump_pane(pane))
        checkpoint.parts.append(part)
        if kind != PartKind.SEALED:
            self._open[pane_id].parts.append(part)
