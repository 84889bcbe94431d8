"""The stored panes of one sketch, put together from every writer's parts."""

import itertools
from collections import Counter, defaultdict
from collections.abc import Container, Hashable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from typing import Any, NamedTuple, TypeAlias

from consumer.runtime import MINUTE
from consumer.state.checkpoint import Part, PartKind
from consumer.windows import cost
from consumer.windows.cost import bytes_when_due, rivals_of
from consumer.windows.layout import Segment
from consumer.windows.pane import Pane, load_pane, with_fewer_names
from consumer.windows.plan import SketchPlan
from sketches.grouped import KeyedArray

_PARTS_MERGED_AT_ONCE = 16
_SEALED = ""  # in place of a writer's id, for the parts that no writer will replace
# This and a number follow the id of parts that lost names, so that no later part joins them.
_APART = "#"
# Shorter windows gain whole panes between two checkpoints, so that cache would never be hit.
_SHORTEST_CACHED_WINDOW = 4 * MINUTE


class _MergedParts:
    """This merges some stored parts of one pane, in an order that is the same for every reader.

    Parts stay compressed until they are read, since most are replaced or expire before that.
    """

    __slots__ = ("_pane", "_unread", "nbytes", "unnamed_bytes")

    def __init__(self) -> None:
        self._pane: Pane | None = None
        self._unread: list[bytes] = []
        self.nbytes = self.unnamed_bytes = 0

    @property
    def is_read(self) -> bool:
        return self._pane is not None

    def add(self, data: bytes) -> None:
        self._unread.append(data)
        self.nbytes += len(data)

    def read(self, plan: SketchPlan) -> Pane:
        unread, self._unread = self._unread, []
        at_once = _PARTS_MERGED_AT_ONCE if plan.merges_in_any_order else 1
        for start in range(0, len(unread), at_once):
            parts = [load_pane(plan, data) for data in unread[start : start + at_once]]
            self.hold(Pane.merged(plan, [self._pane, *parts] if self._pane else parts))
        assert self._pane is not None
        return self._pane

    def hold(self, pane: Pane) -> None:
        """Replaces all that has been read with this pane."""
        self._pane, self.nbytes = pane, pane.nbytes
        unnamed = pane.sketches.unnamed if isinstance(pane.sketches, KeyedArray) else {}
        self.unnamed_bytes = sum(c.nbytes for own in unnamed.values() for rows in own for c in rows)


class _PaneId(NamedTuple):
    ring: str
    start: int


class _Block(tuple[_PaneId, ...]):
    """A block is a few neighbouring panes, whose merge is cached while the window moves.

    That merge keeps every group, since one that is light here may be heavy in the window.
    """


_Inputs: TypeAlias = "tuple[_PaneId | _Inputs, ...]"
"""A merge takes panes, and the results of other merges."""
_Slot = defaultdict[str, _MergedParts]
"""A slot holds one pane: the open parts of each writer, and all sealed parts under `_SEALED`."""


class PaneStore:
    """A pane store holds one sketch's panes, and caches the merges that windows need of them."""

    def __init__(self, plan: SketchPlan) -> None:
        self.plan = plan
        self._slots: dict[_PaneId, _Slot] = {}
        self._versions: dict[_PaneId, int] = {}
        self._next_version = itertools.count()
        self._merges: dict[Hashable, Pane] = {}
        self._older_merges: dict[Hashable, Pane] = {}
        self._least_bytes: Counter[str] = Counter()
        """The smallest size that each ring has had since it was last thinned."""

    @property
    def nbytes(self) -> int:
        held = sum(each.nbytes + each.unnamed_bytes for each in self._contents(list(self._slots)))
        return held + sum(pane.nbytes for pane in self._merges.values())

    def put(self, part: Part) -> None:
        """Adds a stored part. Unless it is a delta, it replaces its writer's open parts."""
        pane_id, writer = _PaneId(part.key.ring, part.key.start), part.key.writer
        slot = self._slots.setdefault(pane_id, defaultdict(_MergedParts))
        if part.kind != PartKind.DELTA:
            for replaced in [each for each in slot if each.partition(_APART)[0] == writer]:
                del slot[replaced]
        slot[_SEALED if part.kind == PartKind.SEALED else writer].add(part.data)
        self._versions[pane_id] = next(self._next_version)

    def expire(self, watermark: int) -> None:
        """Drops the panes that no window needs any more."""
        horizons = {ring.name: ring.horizon(watermark) for ring in self.plan.layout.rings}
        for pane_id in [each for each in self._slots if each.start < horizons[each.ring]]:
            del self._slots[pane_id], self._versions[pane_id]

    def thin(self, watermark: int) -> None:
        """Drops from each pane what no window needs of it, in the rings that have grown enough."""
        for run in self.plan.layout.thinnable(watermark):
            if self.plan.is_thinned:
                self._drop_repeats(run)
            elif rivals := rivals_of(self.plan):
                self._drop_names(replace(run, start=0), rivals)

    def _drop_repeats(self, run: Segment) -> None:
        """Drops from each pane what its neighbours repeat."""
        thinned = self.plan.aggregator.thinned
        assert thinned is not None
        contents, least = self._contents(self._ids(run)), self._least_bytes[run.ring]
        if contents and _nbytes(contents) >= bytes_when_due(least):
            sketches = thinned([content.read(self.plan).sketch for content in contents])
            for content, sketch in zip(contents, sketches, strict=True):
                content.hold(content.read(self.plan).with_sketch(sketch))
            least = _nbytes(contents)
        self._least_bytes[run.ring] = min(least, _nbytes(contents))

    def _drop_names(self, run: Segment, rivals: int) -> None:
        """Drops the names of keys that came only once, while the panes are read one by one.

        So at a start, the names of a ring are never all in memory. The newest pane is left alone.
        """
        ids, least = self._ids(run), self._least_bytes[run.ring]
        contents = self._contents(ids[:-1])
        read = [each for each in contents if each.is_read]
        for content in reversed(contents):
            if not content.is_read:
                read.append(content)
            content.read(self.plan)
            if _nbytes(read) >= max(bytes_when_due(least), cost.LEAST_NAME_BYTES):
                self._drop_names_of_read_panes(ids, rivals)
                least = _nbytes(read)
        self._least_bytes[run.ring] = min(least, _nbytes(contents))

    def _drop_names_of_read_panes(self, ids: Sequence[_PaneId], rivals: int) -> None:
        newest = [content.read(self.plan) for content in self._contents(ids[-1:])]
        older = {
            (pane_id, writer): content.read(self.plan)
            for pane_id in reversed(ids[:-1])
            for writer, content in self._slots[pane_id].items()
            if content.is_read
        }
        for (pane_id, writer), pane in with_fewer_names(older, newest, rivals):
            slot, version = self._slots[pane_id], next(self._next_version)
            slot[writer].hold(pane)
            slot[f"{writer.partition(_APART)[0]}{_APART}{version}"] = slot.pop(writer)
            self._versions[pane_id] = version

    @contextmanager
    def refreshing(self) -> Iterator[None]:
        """Wraps the reading of a snapshot, and drops the cached merges that it did not use."""
        # Merges of panes that have changed or expired go first, to make room for the new ones.
        current = set(self._versions.values())
        self._older_merges = {v: pane for v, pane in self._merges.items() if _uses_only(v, current)}
        self._merges = {}
        yield
        self._older_merges = {}

    def window(self, segment: Segment) -> Pane:
        """Returns the merge of a window's panes.

        Usually only the newest pane has changed, so the merge of the others is cached too.
        """
        inputs = self._inputs(segment)
        is_short = len(inputs) <= 2 or segment.stop - segment.start < _SHORTEST_CACHED_WINDOW
        # A merge of samples whose keys hardly repeat is as large as they are, and saves no time.
        if is_short or (self.plan.aggregator.thinned and self._has_lost_names(segment)):
            return self._merge(inputs)
        return self._merge((inputs[:-1], inputs[-1]))

    def past(self, segment: Segment) -> Pane:
        """Returns the merge of panes from before a window, for a baseline or a history."""
        return self._merge(self._inputs(segment))

    def _inputs(self, segment: Segment) -> _Inputs:
        """Returns the segment's panes, with large ones gathered into blocks.

        Small ones stay single, since every merge on the way may drop keys. So do those that lost
        names, which must meet the later panes' keys in one merge.
        """
        ids = self._ids(segment)
        if not (span := self.plan.block_length(segment.ring)) or self._has_lost_names(segment):
            return tuple(ids)
        inputs: list[_PaneId | _Inputs] = []
        for start, members in itertools.groupby(ids, lambda pane_id: pane_id.start // span * span):
            block = _Block(members)
            rows = sum(
                content.read(self.plan).sketches.bounds[-1] for content in self._contents(block)
            )
            is_inside = segment.start <= start and start + span <= ids[-1].start
            inputs += [block] if is_inside and rows >= cost.LEAST_BLOCK_ROWS else block
        return tuple(inputs)

    def _has_lost_names(self, segment: Segment) -> bool:
        return any(content.unnamed_bytes for content in self._contents(self._ids(segment)))

    def _merge(self, inputs: _Inputs) -> Pane:
        """Returns the merge of the inputs, from the cache if none of them has changed."""
        # These are asked for even if the whole is cached, so that they stay in the cache too.
        nested = [self._merge(each) for each in inputs if not isinstance(each, _PaneId)]
        version = self._version(inputs)
        merged = self._merges.get(version) or self._older_merges.get(version)
        if merged is None:
            contents = self._contents([each for each in inputs if isinstance(each, _PaneId)])
            plan = self.plan.with_every_group() if isinstance(inputs, _Block) else self.plan
            merged = Pane.merged(plan, nested + [content.read(self.plan) for content in contents])
        self._merges[version] = merged
        return merged

    def _version(self, inputs: _Inputs) -> Hashable:
        """Returns a merge's cache key. It includes the order, which can change the result."""
        return type(inputs), tuple(
            self._versions[each] if isinstance(each, _PaneId) else self._version(each)
            for each in inputs
        )

    def _ids(self, segment: Segment) -> list[_PaneId]:
        """Returns the stored panes of a segment, oldest first."""
        return sorted(
            pane_id
            for pane_id in self._slots
            if pane_id.ring == segment.ring and segment.start <= pane_id.start < segment.stop
        )

    def _contents(self, ids: Sequence[_PaneId]) -> list[_MergedParts]:
        """Returns what each writer has stored in these panes, in a fixed order."""
        return [content for pane_id in ids for _, content in sorted(self._slots[pane_id].items())]


def _uses_only(version: Any, versions: Container[int]) -> bool:
    """Returns whether all the panes that a merge's cache key names are among these."""
    return all(n in versions if isinstance(n, int) else _uses_only(n, versions) for n in version[1])


def _nbytes(contents: Iterable[_MergedParts]) -> int:
    return sum(content.nbytes for content in contents)
