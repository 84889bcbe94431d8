"""The stored panes of one sketch, put together from every writer's parts."""

import itertools
from collections import Counter, defaultdict
from collections.abc import Hashable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import NamedTuple, TypeAlias

from consumer.runtime import MINUTE
from consumer.state.checkpoint import Part, PartKind
from consumer.windows.cost import bytes_when_due
from consumer.windows.layout import Segment
from consumer.windows.pane import Pane, load_pane
from consumer.windows.plan import SketchPlan

# Some parts of one pane, put together.

_AT_ONCE = 16


class Fold:
    """Every reader gets the same pane: where order matters, parts are merged one by one.

    They stay compressed until needed: most of an uncompacted log is replaced or expires unread.
    """

    __slots__ = ("_pane", "_unread", "nbytes")

    def __init__(self) -> None:
        self._pane: Pane | None = None
        self._unread: list[bytes] = []
        self.nbytes = 0

    def add(self, data: bytes) -> None:
        self._unread.append(data)
        self.nbytes += len(data)

    def read(self, plan: SketchPlan) -> Pane:
        unread, self._unread = self._unread, []
        at_once = _AT_ONCE if plan.merges_in_any_order else 1
        for start in range(0, len(unread), at_once):
            parts = [load_pane(plan, data) for data in unread[start : start + at_once]]
            self.hold(Pane.merged(plan, [self._pane, *parts] if self._pane else parts))
        assert self._pane is not None
        return self._pane

    def hold(self, pane: Pane) -> None:
        """In place of all that has been read."""
        self._pane, self.nbytes = pane, pane.nbytes


_SEALED = ""
# Shorter windows gain whole panes between two checkpoints, so that cache would never be hit.
_LEAST_CACHED_STRETCH = 4 * MINUTE
_LEAST_BLOCK_ROWS = 400_000  # twice what a frequency pane holds by default, so that a block shrinks


class _PaneId(NamedTuple):
    ring: str
    start: int


class _Block(tuple[_PaneId, ...]):
    """Its merge folds no group, since one that is light here may be heavy in the window."""


_Inputs: TypeAlias = "tuple[_PaneId | _Inputs, ...]"
"""What a merge takes: panes, and merges of panes."""
_Slot = defaultdict[str, Fold]
"""One pane: each writer's open contribution, and all sealed ones together."""


class PaneStore:
    def __init__(self, plan: SketchPlan) -> None:
        self.plan = plan
        self._slots: dict[_PaneId, _Slot] = {}
        self._versions: dict[_PaneId, int] = {}
        self._clock = itertools.count()
        self._merges: dict[Hashable, Pane] = {}
        self._older_merges: dict[Hashable, Pane] = {}
        self._least_bytes: Counter[str] = Counter()
        """By ring, since it was last thinned."""

    @property
    def nbytes(self) -> int:
        held = sum(_nbytes(slot.values()) for slot in self._slots.values())
        return held + sum(pane.nbytes for pane in self._merges.values())

    def put(self, part: Part) -> None:
        pane_id, writer = _PaneId(part.key.ring, part.key.start), part.key.writer
        slot = self._slots.setdefault(pane_id, defaultdict(Fold))
        if part.kind != PartKind.DELTA:
            slot.pop(writer, None)
        slot[_SEALED if part.kind == PartKind.SEALED else writer].add(part.data)
        self._versions[pane_id] = next(self._clock)

    def expire(self, watermark: int) -> None:
        horizons = {ring.name: ring.horizon(watermark) for ring in self.plan.layout.rings}
        for pane_id in [each for each in self._slots if each.start < horizons[each.ring]]:
            del self._slots[pane_id], self._versions[pane_id]

    def thin(self, watermark: int) -> None:
        """Drops from each pane what its neighbours make needless, if the plan `is_thinned`."""
        thinned = self.plan.aggregator.thinned
        assert thinned is not None
        for run in self.plan.layout.runs(watermark):
            folds, least = self._folds(self._ids(run)), self._least_bytes[run.ring]
            if folds and _nbytes(folds) >= bytes_when_due(least):
                sketches = thinned([fold.read(self.plan).sketch for fold in folds])
                for fold, sketch in zip(folds, sketches, strict=True):
                    fold.hold(fold.read(self.plan).with_sketch(sketch))
                self._least_bytes[run.ring] = _nbytes(folds)
            else:
                self._least_bytes[run.ring] = min(least, _nbytes(folds))

    @contextmanager
    def refreshing(self) -> Iterator[None]:
        """Cached merges that are not used inside this block are dropped."""
        self._older_merges, self._merges = self._merges, {}
        yield
        self._older_merges = {}

    def window(self, segment: Segment) -> Pane:
        """Mostly only the newest pane has changed, so the merge of the others is cached too."""
        inputs = self._inputs(segment)
        if len(inputs) <= 2 or segment.stop - segment.start < _LEAST_CACHED_STRETCH:
            return self._merge(inputs)
        return self._merge((inputs[:-1], inputs[-1]))

    def past(self, segment: Segment) -> Pane:
        return self._merge(self._inputs(segment))

    def _inputs(self, segment: Segment) -> _Inputs:
        """The segment's panes. Large ones go in blocks, whose merges outlast a move of the window.

        Small ones do not, since every merge on the way may cut keys.
        """
        ids = self._ids(segment)
        if not (span := self.plan.block_length(segment.ring)):
            return tuple(ids)
        inputs: list[_PaneId | _Inputs] = []
        for start, members in itertools.groupby(ids, lambda pane_id: pane_id.start // span * span):
            block = _Block(members)
            rows = sum(fold.read(self.plan).sketches.bounds[-1] for fold in self._folds(block))
            is_whole = segment.start <= start and start + span <= ids[-1].start
            inputs += [block] if is_whole and rows >= _LEAST_BLOCK_ROWS else block
        return tuple(inputs)

    def _merge(self, inputs: _Inputs) -> Pane:
        # Also when this merge is cached, so that theirs stay in the cache.
        nested = [self._merge(each) for each in inputs if not isinstance(each, _PaneId)]
        version = self._version(inputs)
        merged = self._merges.get(version) or self._older_merges.get(version)
        if merged is None:
            folds = self._folds([each for each in inputs if isinstance(each, _PaneId)])
            plan = self.plan.with_every_group() if isinstance(inputs, _Block) else self.plan
            merged = Pane.merged(plan, nested + [fold.read(self.plan) for fold in folds])
        self._merges[version] = merged
        return merged

    def _version(self, inputs: _Inputs) -> Hashable:
        """The order of merging can show in the result, so it is part of the version."""
        return type(inputs), tuple(
            self._versions[each] if isinstance(each, _PaneId) else self._version(each)
            for each in inputs
        )

    def _ids(self, segment: Segment) -> list[_PaneId]:
        return sorted(
            pane_id
            for pane_id in self._slots
            if pane_id.ring == segment.ring and segment.start <= pane_id.start < segment.stop
        )

    def _folds(self, ids: Sequence[_PaneId]) -> list[Fold]:
        return [fold for pane_id in ids for _, fold in sorted(self._slots[pane_id].items())]


def _nbytes(folds: Iterable[Fold]) -> int:
    return sum(fold.nbytes for fold in folds)
