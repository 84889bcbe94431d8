"""Records that one sketch has taken in since the last checkpoint."""

from collections import defaultdict
from collections.abc import Iterator

import numpy as np

from consumer.model.batch import Times
from consumer.model.rows import ColumnCache, Rows
from consumer.windows.pane import Pane
from consumer.windows.plan import SketchPlan
from consumer.windows.rings import Ring
from consumer.windows.runs import CodedRows, RunBuilder
from sketches.arrays import run_starts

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
                if start >= horizons[ring]:
                    members[ring.start_of(start)].append(pane)
            gains = [(start, Pane.merged(self._plan, panes)) for start, panes in members.items()]
            for start, gain in gains:
                earlier = [changed[ring, start]] if (ring, start) in changed else []
                changed[ring, start] = Pane.merged(self._plan, [*earlier, gain])
            # The coarser rings are made from this one's fewer panes, where those fit into theirs.
            if all(coarser.grain % ring.length == 0 for coarser in rings[index + 1 :]):
                sources = [each for each in sources if each[0] < horizons[ring]] + gains
