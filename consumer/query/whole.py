"""A whole input as one window, for a scan."""

from collections.abc import Iterable, Mapping

from consumer.config.specs import StreamSpec
from consumer.model.rows import ColumnCache, Rows
from consumer.query.masked import masked
from consumer.query.snapshot import WindowView
from consumer.query.window_result import WindowResult
from consumer.windows.pane import Pane
from consumer.windows.plan import plan_stream
from consumer.windows.runs import CodedRows, RunBuilder

# Fixed, so that a scan of the same input gives the same answer. `keyed` is for crafted input.
_SEED = 1


class WholeInput:
    def __init__(self, stream: StreamSpec, secret: bytes | None) -> None:
        self._name = stream.name
        self._secret = secret
        plan = plan_stream(stream, _SEED, secret)
        self._panes = {sketch.spec.name: Pane.merged(sketch, []) for sketch in plan.sketches}
        self._runs = {s.spec.name: RunBuilder(s.aggregator.hasher) for s in plan.sketches}

    def add(self, rows: Mapping[str, Rows]) -> None:
        cache: ColumnCache = {}
        for name, some in rows.items():
            self._count(name, self._runs[name].add(some, None, cache))

    def windows(self, cluster_id: str | None = None) -> tuple[WindowView, ...]:
        for name, runs in self._runs.items():
            self._count(name, runs.drain())
        views = (
            WindowView(self._name, pane.plan.spec, "all", None, WindowResult(pane))
            for pane in self._panes.values()
        )
        return tuple(masked(view, self._secret, cluster_id) for view in views)

    def _count(self, name: str, runs: Iterable[CodedRows]) -> None:
        for run in runs:
            pane = self._panes[name]
            pane = self._panes[name] = Pane.merged(pane.plan, [pane], run)
            self._runs[name].fit(pane.nbytes)
