"""Records that one sketch has taken in since the last checkpoint."""

from collections import defaultdict
from functools import cache

import numpy as np

from consumer.model.batch import Times
from consumer.model.rows import Rows
from consumer.windows.pane import Pane
from consumer.windows.plan import SketchPlan
from consumer.windows.rings import Ring
from consumer.windows.splitting import split

PaneId = tuple[Ring, int]

# Sketches are fed in runs this long, since each call has a fixed cost for each pane and group.
_RUN_ROWS = 8192
_GROUPED_RUN_ROWS = 32768
# A backlog opens many panes between two checkpoints, and each buffers keys until it is merged.
_ROLL_UP_ROWS = 200_000
_ROLL_UP_PANES = 8


class Intake:
    """Updates only the finest panes, and rolls them up into the rings now and then."""

    def __init__(self, plan: SketchPlan) -> None:
        self._plan = plan
        self._run_rows = _GROUPED_RUN_ROWS if plan.spec.selection.by else _RUN_ROWS
        self._waiting: list[tuple[Rows, Times]] = []
        self._waiting_rows = 0
        self._finest: dict[int, Pane] = {}
        self._finest_rows = 0
        self._changed: dict[PaneId, Pane] = {}

    def add(self, rows: Rows, times: Times, watermark: int) -> None:
        if not len(rows):
            return
        self._waiting.append((rows, times))
        self._waiting_rows += len(rows)
        if self._waiting_rows >= self._run_rows:
            self._feed(watermark)
            if self._finest_rows >= _ROLL_UP_ROWS and len(self._finest) >= _ROLL_UP_PANES:
                self._roll_up(watermark)

    def drain(self, watermark: int) -> dict[PaneId, Pane]:
        """What each unexpired pane of each ring has gained. The intake is then empty."""
        self._feed(watermark)
        self._roll_up(watermark)
        changed, self._changed = self._changed, {}
        return changed

    def _feed(self, watermark: int) -> None:
        if not self._waiting:
            return
        rows = Rows.join([rows for rows, _ in self._waiting])
        times = np.concatenate([times for _, times in self._waiting])
        self._waiting, self._waiting_rows = [], 0
        self._finest_rows += len(rows)
        for start, indexes in split(self._plan.layout.finest_starts(times, watermark)):
            if start not in self._finest:
                self._finest[start] = Pane(self._plan)
            own = times[indexes]
            self._finest[start].add(rows.take(indexes), int(own.min()), int(own.max()))

    def _roll_up(self, watermark: int) -> None:
        horizons = {ring: ring.horizon(watermark) for ring in self._plan.layout.rings}
        gains: defaultdict[PaneId, list[Pane]] = defaultdict(list)
        for start, pane in sorted(self._finest.items()):
            pane.finish()
            for ring, horizon in horizons.items():
                if start >= horizon:
                    gains[ring, ring.start_of(start)].append(pane)
        self._finest, self._finest_rows = {}, 0
        changed = {
            (ring, start): pane
            for (ring, start), pane in self._changed.items()
            if start >= horizons[ring]
        }
        # The coarser rings mostly gain the very same panes.
        merged = cache(lambda *panes: Pane.merged(self._plan, panes))
        for pane_id, panes in gains.items():
            earlier = [changed[pane_id]] if pane_id in changed else []
            changed[pane_id] = merged(*earlier, *panes)
        self._changed = changed
