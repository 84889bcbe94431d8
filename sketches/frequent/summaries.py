"""Mergeable Misra-Gries summaries (Agarwal and others, 2012), one for each group.

Each key has `seen`, the weight counted since it was last admitted, and `excess`, its Misra-Gries
counter. A `floor` is what the cuts have taken from every counter. So a key's true weight lies
between `seen` and `excess + floor`, and that of an absent key between 0 and `floor`. All three
simply add up in a merge. A cut that raises the floor by t takes t from more than `capacity`
counters, so the floor never passes total / (capacity + 1).
"""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Self

import numpy as np
import pyarrow.compute as pc

from sketches.arrays import Array, Hashes, narrowed, renumbered
from sketches.codec import Reader, Writer, require
from sketches.coded import NO_KEYS, CodedKeys, Dictionary
from sketches.countmin.indexer import HashIndexer
from sketches.countmin.sketch import CountMinSketch
from sketches.frequent.bounds import Bounds
from sketches.grouped import ONE_EMPTY_GROUP, Part, SketchArray, gathered
from sketches.hashing import Hasher
from sketches.runs import Run

_NO_COUNTS = np.empty(0, np.uint8)
_PLAIN_HASHER = Hasher()


@dataclass(frozen=True, eq=False)
class Summaries(SketchArray):
    """Within a group, the keys' codes ascend."""

    capacity: int
    indexer: HashIndexer | None
    """Of the Count-Min that takes what a cut evicts. Without one, only the floor remains of it."""
    keys: CodedKeys
    seen: Array
    excess: Array
    floors: Array
    totals: Array
    evicted: Mapping[int, CountMinSketch] = field(default_factory=dict)
    """For each group with a floor, all the weight that `seen` lacks."""

    @classmethod
    def empty(cls, capacity: int, indexer: HashIndexer | None = None) -> Self:
        zero = np.zeros(1)
        return cls(ONE_EMPTY_GROUP, capacity, indexer, NO_KEYS, _NO_COUNTS, _NO_COUNTS, zero, zero)

    @property
    def nbytes(self) -> int:
        counts = self.seen.nbytes + (0 if self.excess is self.seen else self.excess.nbytes)
        return self.keys.nbytes + counts + sum(each.nbytes for each in self.evicted.values())

    @cached_property
    def answers(self) -> Bounds:
        """Of an array of one group."""
        return Bounds(self.keys, self.seen, self.excess, self.floors.item(), self.evicted.get(0))

    def merge(self, parts: Sequence[Part[Self]], size: int, run: Run | None = None) -> Self:
        pieces = [(p.array.keys, p.row_groups(), p.array.seen, p.array.excess) for p in parts]
        floors = gathered(np.add, 0.0, size, ((p.groups, p.array.floors) for p in parts))
        totals = gathered(np.add, 0.0, size, ((p.groups, p.array.totals) for p in parts))
        if run is not None:
            pieces.append((run.keys, run.groups, amounts := run.amounts(), amounts))
            totals += np.bincount(run.groups, amounts, size)
        hasher = _PLAIN_HASHER if self.indexer is None else self.indexer.hasher
        tally = _Tally(pieces or [(NO_KEYS, _NO_COUNTS, _NO_COUNTS, _NO_COUNTS)], size, hasher)
        for group in np.flatnonzero(np.diff(tally.bounds) > self.capacity).tolist():
            floors[group] += tally.cut(group, self.capacity)
        kept = np.flatnonzero(tally.kept)
        seen = narrowed(tally.seen[kept])
        return replace(
            self,
            bounds=kept.searchsorted(tally.bounds),
            keys=tally.keys.take(kept).compact(),
            seen=seen,
            excess=narrowed(tally.excess[kept]) if floors.any() else seen,
            floors=floors,
            totals=totals,
            evicted=self._evicted(parts, tally, np.flatnonzero(floors).tolist()),
        )

    def _evicted(
        self, parts: Sequence[Part[Self]], tally: "_Tally", groups: list[int]
    ) -> dict[int, CountMinSketch]:
        if self.indexer is None:
            return {}
        earlier = defaultdict(list)
        for array, targets in parts:
            for group, counts in array.evicted.items():
                earlier[targets.item(group)].append(counts)
        evicted = {}
        for group in groups:
            hashes, weights = tally.evictions(group)
            if not len(hashes) and len(earlier[group]) == 1:
                evicted[group] = earlier[group][0]
                continue
            counts = CountMinSketch.of_counters(self.indexer)
            counts._merge(earlier[group])
            counts.add_hashes(hashes, weights)
            evicted[group] = counts.copy()
        return evicted

    def select(self, group: int) -> Self:
        rows, one = self.rows(group), slice(group, group + 1)
        return replace(
            self,
            bounds=np.array([0, rows.stop - rows.start]),
            keys=self.keys.take(rows),
            seen=self.seen[rows],
            excess=self.excess[rows],
            floors=self.floors[one],
            totals=self.totals[one],
            evicted={0: self.evicted[group]} if group in self.evicted else {},
        )

    def in_key_order(self) -> Self:
        """Of an array of one group. Equal contents then give equal bytes."""
        keys = self.keys.in_key_order()
        order = np.argsort(keys.codes)
        return replace(
            self, keys=keys.take(order), seen=self.seen[order], excess=self.excess[order]
        )

    def write(self, writer: Writer) -> None:
        writer.numbers(self.totals)
        writer.numbers(self.floors)
        writer.names(self.keys.dictionary.names)
        writer.grouped(self.keys.codes, self.bounds)
        writer.numbers(self.seen)
        if self.floors.any():
            writer.numbers(self.excess)
        for group in sorted(self.evicted):
            writer.numbers(self.evicted[group].counters())

    def read(self, reader: Reader, size: int) -> Self:
        totals, floors = (reader.numbers(size).astype(np.float64) for _ in range(2))
        names = reader.names()
        codes, bounds = reader.grouped(size, len(names) - 1)
        array = self._read_counts(reader, bounds, CodedKeys(Dictionary(names), narrowed(codes)))
        if floors.any():
            array = replace(array, excess=reader.numbers(len(codes)))
        evicted = {}
        if (indexer := self.indexer) is not None:
            for group in np.flatnonzero(floors).tolist():
                counters = reader.numbers(indexer.width * indexer.depth)
                evicted[group] = CountMinSketch.of_counters(indexer, counters)
        return replace(array, floors=floors, totals=totals, evicted=evicted)

    def read_version_1(self, reader: Reader) -> Self:
        """One summary, without its Count-Min."""
        total, names = reader.real(), reader.names()
        keys = CodedKeys(Dictionary(names), narrowed(np.arange(len(names))))
        array, floor = self._read_counts(reader, np.array([0, len(keys)]), keys), reader.real()
        excess = reader.numbers(len(keys)) if floor else array.seen
        return replace(array, excess=excess, floors=np.array([floor]), totals=np.array([total]))

    def _read_counts(self, reader: Reader, bounds: Array, keys: CodedKeys) -> Self:
        require((np.diff(bounds) <= self.capacity).all(), "it holds more keys than its capacity")
        seen = reader.numbers(len(keys))
        return replace(self, bounds=bounds, keys=keys, seen=seen, excess=seen)


class _Tally:
    """The work of one merge: a row for each group and key, of which `kept` marks those to stay."""

    def __init__(
        self, pieces: list[tuple[CodedKeys, Array, Array, Array]], size: int, hasher: Hasher
    ) -> None:
        keys, groups, seen, excess = zip(*pieces, strict=True)
        dictionary, codes = CodedKeys.aligned(keys, hasher)
        width = len(dictionary)
        cells = np.concatenate(groups, dtype=np.intp) * width + np.concatenate(codes)
        cells, places = renumbered(cells, size * width)
        self.bounds = cells.searchsorted(np.arange(size + 1) * width)
        self.keys = CodedKeys(dictionary, cells - cells // max(width, 1) * width)
        self.seen: Array = np.bincount(places, np.concatenate(seen, dtype=np.float64))
        self.excess: Array = np.bincount(places, np.concatenate(excess, dtype=np.float64))
        self.kept = self.seen > 0
        self._hasher = hasher

    def cut(self, group: int, capacity: int) -> float:
        """Keeps the heaviest keys, and of those that tie the first by name. Gives what it took."""
        rows = slice(*self.bounds[group : group + 2])
        excess, kept = self.excess[rows], self.kept[rows]
        step = float(np.sort(excess)[-capacity - 1])
        tied = np.flatnonzero((excess == step) & kept)
        np.greater(excess, step, out=kept)
        if (room := capacity - np.count_nonzero(kept)) and len(tied):
            names = self.keys.take(tied + rows.start).column()
            first = pc.partition_nth_indices(names, pivot=min(room, len(tied))).to_numpy()
            kept[tied[first[:room]]] = True
        excess -= step
        return step

    def evictions(self, group: int) -> tuple[Hashes, Array]:
        """The hash and weight of each key that the group does not keep."""
        start, stop = self.bounds[group : group + 2]
        gone = start + np.flatnonzero(~self.kept[start:stop])
        return self.keys.take(gone).hashes(self._hasher), self.seen.take(gone)
