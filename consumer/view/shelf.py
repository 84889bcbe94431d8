"""The stored panes of one sketch, put together from every writer's parts."""

import itertools
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from consumer.model.checkpoint import Part, PartKind
from consumer.windows.layout import Segment
from consumer.windows.pane import Pane
from consumer.windows.pane_bytes import load_pane
from consumer.windows.plan import SketchPlan


class _Fold:
    """Parts merged one by one in stored order, so that every reader gets the same pane.

    They stay compressed until needed: most of an uncompacted log is replaced or expires unread.
    """

    __slots__ = ("pane", "unread")

    def __init__(self) -> None:
        self.pane: Pane | None = None
        self.unread: list[bytes] = []

    @property
    def nbytes(self) -> int:
        return sum(map(len, self.unread)) + (self.pane.nbytes if self.pane else 0)

    def read(self, plan: SketchPlan) -> Pane:
        for data in self.unread:
            part = load_pane(plan, data)
            self.pane = part if self.pane is None else Pane.merged(plan, [self.pane, part])
        self.unread = []
        assert self.pane is not None
        return self.pane


_SEALED = ""
_Slot = defaultdict[str, _Fold]
"""One pane: each writer's open contribution, and all sealed ones together."""
_Version = tuple[int, ...]


class Shelf:
    def __init__(self, plan: SketchPlan) -> None:
        self.plan = plan
        self._slots: dict[tuple[str, int], _Slot] = {}
        self._versions: dict[tuple[str, int], int] = {}
        self._clock = itertools.count()
        self._merges: dict[_Version, Pane] = {}
        self._older_merges: dict[_Version, Pane] = {}

    @property
    def nbytes(self) -> int:
        folds = (fold for slot in self._slots.values() for fold in slot.values())
        return sum(f.nbytes for f in folds) + sum(pane.nbytes for pane in self._merges.values())

    def put(self, part: Part) -> None:
        pane_id, writer = (part.key.ring, part.key.start), part.key.writer
        slot = self._slots.setdefault(pane_id, defaultdict(_Fold))
        if part.kind != PartKind.DELTA:
            slot.pop(writer, None)
        slot[_SEALED if part.kind == PartKind.SEALED else writer].unread.append(part.data)
        self._versions[pane_id] = next(self._clock)

    def expire(self, watermark: int) -> None:
        horizons = {ring.name: ring.horizon(watermark) for ring in self.plan.layout.rings}
        for ring, start in [(r, start) for r, start in self._slots if start < horizons[r]]:
            del self._slots[ring, start], self._versions[ring, start]

    @contextmanager
    def refreshing(self) -> Iterator[None]:
        """Cached merges that are not used inside this block are dropped."""
        self._older_merges, self._merges = self._merges, {}
        yield
        self._older_merges = {}

    def merged(self, segment: Segment) -> Pane:
        ids = sorted(
            (ring, start)
            for ring, start in self._slots
            if ring == segment.ring and segment.start <= start < segment.stop
        )
        return self._merge(ids, newest_apart=True)

    def _merge(self, ids: Sequence[tuple[str, int]], newest_apart: bool) -> Pane:
        """Mostly only the newest pane has changed, so the merge of the others is cached too."""
        version = tuple(self._versions[pane_id] for pane_id in ids)
        panes = []
        if newest_apart and len(ids) > 2:
            panes, ids = [self._merge(ids[:-1], newest_apart=False)], ids[-1:]
        merged = self._merges.get(version) or self._older_merges.get(version)
        if merged is None:
            for pane_id in ids:
                panes += [fold.read(self.plan) for _, fold in sorted(self._slots[pane_id].items())]
            merged = Pane.merged(self.plan, panes)
        self._merges[version] = merged
        return merged
