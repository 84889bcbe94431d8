"""Puts one sketch's panes together from every writer's parts, and merges them into windows.

To save memory it also thins them: it drops from each pane what no window needs of it. The
architecture page explains why that changes no guarantee.
"""

import itertools
import sys
import weakref
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from typing import TypeVar, cast

import numpy as np

from consumer.runtime import MINUTE
from consumer.state.checkpoint import Part, PartKind
from consumer.windows.layout import Segment
from consumer.windows.pane import GroupName, Pane, load_pane
from consumer.windows.plan import SketchPlan
from sketches.arrays import Array, locate, run_starts
from sketches.frequent import Summaries
from sketches.grouped import KeyedArray

_PARTS_MERGED_AT_ONCE = 16
_SEALED = ""  # in place of a writer's id, for the parts that no writer will replace
# Parts with keys reduced to hashes are filed as "writer#number", so no later part joins them.
_APART = "#"
# Shorter windows gain whole panes between two checkpoints, so that cache would never be hit.
_SHORTEST_CACHED_WINDOW = 4 * MINUTE

# A ring is thinned again when it has grown by this factor, and by this many bytes more.
_GROWTH = 1.2
LEAST_GROWTH_BYTES = 2**21
LEAST_NAME_BYTES = 2**24
"""A ring of grouped panes keeps every key's text until it takes this much memory."""
LEAST_BLOCK_ROWS = 400_000  # twice what a frequency pane holds by default, so that a block shrinks
LONGEST_LIST = 1000  # the most keys of a group that the API can be asked for
_LEAST_GROUP_ROWS = 16  # fewer names are not worth a turn of the loop
MOST_REPEATS = 0.25  # with more, keys keep their text: cached blocks need it, and are worth more

_Id = TypeVar("_Id")


class _PartsHolder:
    """A holder merges some stored parts of one pane, in an order that every reader shares.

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
        """Queues one stored piece of the pane, which stays compressed until it is read."""
        self._unread.append(data)
        self.nbytes += len(data)

    def read(self, plan: SketchPlan) -> Pane:
        """Returns the pane merged from its stored pieces: the same object until one is added."""
        while self._unread:
            at_once = _PARTS_MERGED_AT_ONCE if plan.merges_in_any_order else 1
            parts = [load_pane(plan, data) for data in self._unread[:at_once]]
            del self._unread[:at_once]
            self.hold(Pane.merged(plan, [self._pane, *parts] if self._pane else parts))
        assert self._pane is not None
        return self._pane

    def hold(self, pane: Pane) -> None:
        """Keeps `pane` as the merge of the pieces read so far, and notes its memory use."""
        self._pane, self.nbytes = pane, pane.nbytes
        unnamed = pane.sketches.unnamed if isinstance(pane.sketches, KeyedArray) else {}
        self.unnamed_bytes = sum(c.nbytes for own in unnamed.values() for rows in own for c in rows)


_Slot = defaultdict[str, _PartsHolder]
"""A slot holds one pane: the open parts of each writer, and all sealed parts under `_SEALED`."""
_MergeKey = tuple[bool, tuple[weakref.ref[Pane], ...]]
"""A merge is known by whether it is a block, and by its inputs, since no pane ever changes."""


class PaneStore:
    """A pane store holds one sketch's panes, and caches the merges that windows need of them."""

    def __init__(self, plan: SketchPlan) -> None:
        self.plan = plan
        self._rings: dict[str, dict[int, _Slot]] = {ring.name: {} for ring in plan.layout.rings}
        """Each ring's slots, by the start of their panes."""
        self._numbers = itertools.count()
        self._merges: dict[_MergeKey, Pane] = {}
        self._older_merges: dict[_MergeKey, Pane] = {}
        self._least_bytes: Counter[str] = Counter()
        """The smallest size that each ring has had since it was last thinned."""

    @property
    def nbytes(self) -> int:
        slots = (slot for ring in self._rings.values() for slot in ring.values())
        held = sum(each.nbytes + each.unnamed_bytes for slot in slots for each in slot.values())
        return held + sum(pane.nbytes for pane in self._merges.values())

    def put(self, part: Part) -> None:
        """Adds a stored piece of a pane. Unless a delta, it replaces its writer's unsealed ones."""
        slot = self._rings[part.key.ring].setdefault(part.key.start, defaultdict(_PartsHolder))
        writer = part.key.writer
        if part.kind != PartKind.DELTA:
            for replaced in [each for each in slot if each.partition(_APART)[0] == writer]:
                del slot[replaced]
        slot[_SEALED if part.kind == PartKind.SEALED else writer].add(part.data)

    def expire(self, watermark: int) -> None:
        """Drops the panes that no window needs any more."""
        for ring in self.plan.layout.rings:
            for start in self._slots(Segment(ring.name, 0, ring.horizon(watermark))):
                del self._rings[ring.name][start]

    def thin(self, watermark: int) -> None:
        """Frees memory by dropping what no window needs from panes, once they have grown enough."""
        for segment in self.plan.layout.thinnable(watermark):
            if self.plan.is_thinned:
                self._drop_repeats(segment)
            elif rivals := rivals_of(self.plan):
                self._drop_names(replace(segment, start=0), rivals)

    def _drop_repeats(self, segment: Segment) -> None:
        """Frees memory by dropping from each pane the hashes that its neighbours make needless."""
        thinned = self.plan.aggregator.thinned
        assert thinned is not None
        holders, least = _holders(self._slots(segment).values()), self._least_bytes[segment.ring]
        if holders and _nbytes(holders) >= bytes_when_due(least):
            sketches = thinned([holder.read(self.plan).sketch for holder in holders])
            for holder, sketch in zip(holders, sketches, strict=True):
                holder.hold(holder.read(self.plan).with_sketch(sketch))
            least = _nbytes(holders)
        self._least_bytes[segment.ring] = min(least, _nbytes(holders))

    def _drop_names(self, segment: Segment, rivals: int) -> None:
        """Frees memory by keeping only a hash of one-off keys that are too light for a top list.

        Panes are read one by one, so a start never has every key in memory. The newest is spared.
        """
        slots, least = list(self._slots(segment).values()), self._least_bytes[segment.ring]
        holders = _holders(slots[:-1])
        read = [each for each in holders if each.is_read]
        for holder in reversed(holders):
            if not holder.is_read:
                read.append(holder)
            holder.read(self.plan)
            if _nbytes(read) >= max(bytes_when_due(least), LEAST_NAME_BYTES):
                self._drop_names_of_read_panes(slots, rivals)
                least = _nbytes(read)
        self._least_bytes[segment.ring] = min(least, _nbytes(holders))

    def _drop_names_of_read_panes(self, slots: Sequence[_Slot], rivals: int) -> None:
        """Replaces light one-off keys with their hashes, in the older panes already unpacked."""
        older = {
            (place, writer): holder.read(self.plan)
            for place in reversed(range(len(slots) - 1))
            for writer, holder in slots[place].items()
            if holder.is_read
        }
        for (place, writer), pane in _with_fewer_names(older, self._panes(slots[-1]), rivals):
            holder = slots[place].pop(writer)
            holder.hold(pane)
            slots[place][f"{writer.partition(_APART)[0]}{_APART}{next(self._numbers)}"] = holder

    @contextmanager
    def refreshing(self) -> Iterator[None]:
        """Wraps the reading of a snapshot, and drops the cached merges that it did not use."""
        self._older_merges, self._merges = self._merges, {}
        # Merges of panes that are gone go first, to make room for the new ones.
        for is_block, inputs in list(self._older_merges):
            if not all(pane() for pane in inputs):
                del self._older_merges[is_block, inputs]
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
        return self._merge([[self._merge(inputs[:-1])], inputs[-1]])

    def past(self, segment: Segment) -> Pane:
        """Returns the merge of panes from before a window, for a baseline or a history."""
        return self._merge(self._inputs(segment))

    def _inputs(self, segment: Segment) -> list[list[Pane]]:
        """Returns the panes to merge for a window, oldest first, with one list for each time.

        A few neighbouring large panes are replaced by their merge, a *block*, which the cache can
        reuse while the window moves. Small panes stay apart, since each merge may drop keys. So do
        panes with keys reduced to hashes, which a later pane can restore only within one merge.
        """
        slots = {start: self._panes(slot) for start, slot in self._slots(segment).items()}
        if not (length := self.plan.block_length(segment.ring)) or self._has_lost_names(segment):
            return list(slots.values())
        inputs = []
        for first, starts in itertools.groupby(slots, lambda start: start - start % length):
            block = [slots[start] for start in starts]
            rows = sum(pane.sketches.bounds[-1] for panes in block for pane in panes)
            is_inside = segment.start <= first and first + length <= max(slots)
            if is_inside and rows >= LEAST_BLOCK_ROWS:
                block = [[self._merge(block, is_block=True)]]
            inputs += block
        return inputs

    def _has_lost_names(self, segment: Segment) -> bool:
        """Returns whether any of these panes keeps only the hashes of some keys, to save memory."""
        return any(holder.unnamed_bytes for holder in _holders(self._slots(segment).values()))

    def _merge(self, inputs: Iterable[Sequence[Pane]], is_block: bool = False) -> Pane:
        """Returns the merge of the given panes, from the cache if none of them has changed.

        With `is_block` it is an interim merge, and keeps every `by` group, since one that is light
        here may be heavy in the window.
        """
        panes = [pane for some in inputs for pane in some]
        key = is_block, tuple(map(weakref.ref, panes))
        merged = self._merges.get(key) or self._older_merges.get(key)
        if merged is None:
            plan = self.plan
            if is_block:
                plan = replace(plan, spec=replace(plan.spec, max_groups=sys.maxsize))
            merged = Pane.merged(plan, panes)
        self._merges[key] = merged
        return merged

    def _slots(self, segment: Segment) -> dict[int, _Slot]:
        """Returns the stored data of each pane in a time range, by its start, oldest first."""
        ring = self._rings[segment.ring]
        return {at: ring[at] for at in sorted(ring) if segment.start <= at < segment.stop}

    def _panes(self, slot: _Slot) -> list[Pane]:
        """Returns the unpacked pieces that writers stored for one pane, in a fixed order."""
        return [slot[writer].read(self.plan) for writer in sorted(slot)]


def _holders(slots: Iterable[_Slot]) -> list[_PartsHolder]:
    """Returns what each writer has stored for these panes, as one list in a fixed order."""
    return [slot[writer] for slot in slots for writer in sorted(slot)]


def _nbytes(holders: Iterable[_PartsHolder]) -> int:
    return sum(holder.nbytes for holder in holders)


def bytes_when_due(bytes_when_thinned: float) -> float:
    """Returns the size at which panes are next pruned, so that the work follows their growth."""
    return bytes_when_thinned * _GROWTH + LEAST_GROWTH_BYTES


def rivals_of(plan: SketchPlan) -> int:
    """Returns how many keys must outrank a one-off key before only its hash is kept. 0 is never."""
    array = plan.aggregator.empty_array
    if not plan.spec.labels or not isinstance(array, KeyedArray):
        return 0
    if isinstance(array, Summaries):
        return array.capacity + 1
    return max(LONGEST_LIST, getattr(plan.aggregator, "top", 0))


def _with_fewer_names(
    panes: Mapping[_Id, Pane], others: Sequence[Pane], rivals: int
) -> Iterator[tuple[_Id, Pane]]:
    """Yields smaller copies of the panes that can keep just a hash of some light, one-off keys.

    `panes` come newest first. A key qualifies if it occurs once in them and `others`, and its `by`
    group has `rivals` one-off keys that rank no lower in the same or later panes. A window with the
    key has those too, so no top list needs it. If it comes again, it brings its text.
    """
    every = [*panes.values(), *others]
    arrays = [cast("KeyedArray", pane.sketches) for pane in every]
    hasher = every[0].plan.aggregator.hasher
    unnamed = (rows[0] for array in arrays for own in array.unnamed.values() for rows in own)
    hashes = np.concatenate([*(array.keys.hashes(hasher) for array in arrays), *unnamed])
    hashes.sort()
    repeats = hashes[~run_starts(hashes)]
    if len(repeats) > MOST_REPEATS * len(hashes):
        return
    # For each group, these are the highest ranks of lone keys in the panes that were gone through.
    later: dict[GroupName | None, Array] = defaultdict(lambda: np.full(rivals, -1.0))
    for (id, pane), array in zip(panes.items(), arrays, strict=False):
        is_lone = ~locate(repeats, array.keys.hashes(hasher))[1]
        names, ranks, is_dropped = [*pane.names, None], array.ranks, np.zeros_like(is_lone)
        for group in np.flatnonzero(np.diff(array.bounds) >= _LEAST_GROUP_ROWS).tolist():
            rows, name = array.rows(group), names[group]
            lone_rows = rows.start + np.flatnonzero(is_lone[rows])
            both = np.append(later[name], ranks[lone_rows])
            order = np.argsort(-both, kind="stable")
            later[name], beaten = both[order[:rivals]], order[rivals:]
            beaten_here = beaten[beaten >= rivals] - rivals
            is_dropped[lone_rows[beaten_here]] = True
        if is_dropped.any():
            yield id, replace(pane, sketches=array.without_names(is_dropped, hasher))
