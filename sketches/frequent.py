"""Heavy hitters: which keys weigh most? This is mergeable Misra-Gries (Agarwal and others, 2012).

A summary holds at most `capacity` keys. When it has more, a cut takes the same amount from every
counter and evicts the lightest keys. The summary's `deduction` is what all its cuts have taken from
each counter.

Each key has `seen`, the weight counted since it was last admitted, and `excess`, its Misra-Gries
counter. So a key's true weight lies between `seen` and `excess + deduction`, and that of an absent
key between 0 and `deduction`. All three simply add up in a merge. A cut that deducts t takes t from
more than `capacity` counters, so the deduction never passes total / (capacity + 1).
"""

import math
from bisect import bisect_left
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Self

import numpy as np
import pyarrow.compute as pc

from sketches.arrays import Array, Hashes, locate, narrowed, plain_number, renumbered
from sketches.codec import Reader, SketchCode, Writer, require
from sketches.countmin import CountMinSketch, dimensions
from sketches.dictionary import NO_KEYS, CodedKeys, Dictionary
from sketches.grouped import (
    ONE_EMPTY_GROUP,
    BufferedSketch,
    Columns,
    KeyedArray,
    MergeInput,
    MergeInputs,
    NewRows,
    collect_by_group,
    concatenated,
    reduce_by_group,
    unnamed_rows,
    weight_by_group,
)
from sketches.hashing import Hasher
from sketches.indexers import HashIndexer
from sketches.inputs import (
    Item,
    Key,
    KeyColumn,
    Keys,
    Weights,
    fraction,
    key_bytes,
    key_column,
    key_of,
    real_weight,
    real_weights,
    whole_number,
)

_MAX_CAPACITY = 2**32
_HELD_FLAGS = 2**16  # a flag for each value of a hash's low bits marks the keys that may be held
_NO_COUNTS = np.empty(0, np.uint8)
_PLAIN_HASHER = Hasher()


class _Bounds:
    """This works out the lower and upper bounds that one summary gives for any key."""

    def __init__(self, summary: "Summaries") -> None:
        keys, seen, evicted = summary.keys, summary.seen, summary.evicted.get(0)
        self._keys, self._seen, self._evicted = keys, seen, evicted
        self._deduction: float = summary.deductions.item()
        upper = summary.excess.astype(np.float64) + self._deduction
        upper = np.minimum(upper, seen + self._evictions(keys))
        # Rounding of fractional weights must not put the bounds in the wrong order.
        self._upper = np.maximum(upper, seen)

    def top(self, k: int) -> list[Item]:
        upper, seen = self._upper, self._seen
        leading = self._keys.leading(k, upper, seen)
        return [_item(key, upper.item(row), seen.item(row)) for key, row in leading]

    def of(self, key: bytes) -> Item:
        """Returns the bounds of one key, whether or not it is held."""
        rows = self._by_name
        place = bisect_left(rows, key, key=self._keys.key_at)
        if place < len(rows) and self._keys.key_at(rows[place]) == key:
            return _item(key, self._upper.item(rows[place]), self._seen.item(rows[place]))
        upper = self._deduction
        if self._evicted is not None:
            upper = min(upper, self._evicted.estimate(key))
        return _item(key, upper, 0)

    def of_many(self, keys: CodedKeys) -> tuple[Array, Array]:
        """Returns the lower bounds of all these keys, and then their upper bounds."""
        rows = pc.index_in(keys.column(), self._keys.column()).fill_null(-1).to_numpy()
        lower, upper = np.zeros(len(keys)), np.minimum(self._deduction, self._evictions(keys))
        held = rows >= 0
        lower[held], upper[held] = self._seen[rows[held]], self._upper[rows[held]]
        return lower, upper

    @cached_property
    def error(self) -> float:
        """Returns the widest gap between the bounds of any key, held or not."""
        absent = self._deduction
        if self._evicted is not None:
            absent = min(absent, self._evicted.largest_estimate)
        return plain_number(float((self._upper - self._seen).max(initial=absent)))

    def _evictions(self, keys: CodedKeys) -> Array:
        """Returns the most weight that cuts took from each key, if a Count-Min can tell."""
        if self._evicted is None:
            return np.full(len(keys), np.inf)
        assert isinstance(self._evicted.indexer, HashIndexer)
        return self._evicted._estimate_encoded(keys.hashes(self._evicted.indexer.hasher))

    @cached_property
    def _by_name(self) -> Array:
        return np.asarray(pc.sort_indices(self._keys.column()))


def _item(key: bytes, upper: float, lower: float) -> Item:
    return Item(key_of(key), plain_number(upper), plain_number(lower))


@dataclass(frozen=True, eq=False)
class Summaries(KeyedArray):
    """This array holds a Misra-Gries summary for each group, with its keys' codes ascending."""

    _PER_ROW = ("keys", "seen", "excess")
    _PER_GROUP = ("deductions", "totals", "evicted", "unnamed")

    capacity: int
    indexer: HashIndexer | None
    """It places keys in the Count-Min that takes what a cut evicts. `HeavyHitters` has none."""
    seen: Array
    excess: Array
    deductions: Array
    totals: Array
    evicted: Mapping[int, CountMinSketch] = field(default_factory=dict)
    """Each group that has been cut has a Count-Min here, with all the weight that `seen` lacks."""

    @classmethod
    def empty(cls, capacity: int, indexer: HashIndexer | None = None) -> Self:
        zero = np.zeros(1)
        return cls(
            ONE_EMPTY_GROUP, capacity, indexer, _NO_COUNTS, _NO_COUNTS, zero, zero, keys=NO_KEYS
        )

    @property
    def nbytes(self) -> int:
        counts = self.seen.nbytes + (0 if self.excess is self.seen else self.excess.nbytes)
        return self.keys.nbytes + counts + sum(each.nbytes for each in self.evicted.values())

    @property
    def ranks(self) -> Array:
        return self.excess

    @cached_property
    def answers(self) -> _Bounds:
        """Returns the bounds that an array of one group gives."""
        return _Bounds(self.merge([MergeInput(self)], 1) if self.unnamed else self)

    def merge(self, inputs: MergeInputs[Self], size: int, new: NewRows | None = None) -> Self:
        """Adds up each group's inputs and new rows, and cuts it back to `capacity` keys."""
        pieces = [
            (each.array.keys, each.row_groups(), each.array.seen, each.array.excess)
            for each in inputs
        ]
        deductions = reduce_by_group(
            np.add, 0.0, size, ((groups, array.deductions) for array, groups in inputs)
        )
        totals = reduce_by_group(
            np.add, 0.0, size, ((groups, array.totals) for array, groups in inputs)
        )
        hasher = _PLAIN_HASHER if self.indexer is None else self.indexer.hasher
        unnamed = unnamed_rows(inputs)
        # An unnamed row is always evicted. Its first two columns are its hash and its weight.
        evictions = {group: [rows[:2] for rows in own] for group, own in unnamed.items()}
        if new is not None:
            if size == 1:
                new = _summed(new)
            totals += weight_by_group(new.groups, new.weights, size)
            if size == 1 and self.indexer is not None and not unnamed:
                new, evictions[0] = self._contenders(new, inputs, hasher)
            amounts = new.amounts()
            pieces.append((new.keys, new.groups, amounts, amounts))
        tally = _Tally(pieces or [(NO_KEYS, _NO_COUNTS, _NO_COUNTS, _NO_COUNTS)], size, hasher)
        overfull = np.flatnonzero(np.diff(tally.bounds) > self.capacity).tolist()
        for group in {*overfull, *unnamed}:
            least = tally.absorb(group, concatenated(unnamed[group])) if group in unnamed else 0
            deductions[group] += tally.cut(group, self.capacity, least)
        kept = np.flatnonzero(tally.kept)
        seen = narrowed(tally.seen[kept])
        return replace(
            self,
            bounds=kept.searchsorted(tally.bounds),
            keys=tally.keys.take(kept).compact(),
            seen=seen,
            excess=narrowed(tally.excess[kept]) if deductions.any() else seen,
            deductions=deductions,
            totals=totals,
            evicted=self._evicted(inputs, tally, evictions, np.flatnonzero(deductions).tolist()),
            unnamed={},
        )

    def _contenders(
        self, new: NewRows, inputs: MergeInputs[Self], hasher: Hasher
    ) -> tuple[NewRows, list[Columns]]:
        """Returns the new keys that may survive the cut, and the hashes and weights of the rest.

        This only saves time. A key that no input holds is sure to be evicted if more than
        `capacity` new keys outweigh it. That is true of most keys, which then skip the tally.
        """
        if any(array.keys.dictionary is new.keys.dictionary for array, _ in inputs):
            return new, []  # the tally is quick when it has no dictionaries to join
        weights = new.amounts()
        contends = weights >= np.sort(weights)[: -self.capacity].max(initial=0)
        if np.count_nonzero(contends) > len(weights) // 2:  # few keys, or nearly all weigh the same
            return new, []
        hashes = new.keys.hashes(hasher)
        may_be_held = np.zeros(_HELD_FLAGS, np.bool_)
        for array, _ in inputs:
            may_be_held[array.keys.hashes(hasher).view(np.intp) & (_HELD_FLAGS - 1)] = True
        contends |= may_be_held.take(hashes.view(np.intp) & (_HELD_FLAGS - 1))
        rest, evicted = new.take(np.flatnonzero(contends)), np.flatnonzero(~contends)
        rest = rest._replace(keys=rest.keys.compact())
        return rest, [(hashes.take(evicted), weights.take(evicted))]

    def _evicted(
        self,
        inputs: MergeInputs[Self],
        tally: "_Tally",
        untallied: Mapping[int, list[Columns]],
        groups: list[int],
    ) -> dict[int, CountMinSketch]:
        """Returns each cut group's Count-Min: those of its inputs, plus this merge's evictions."""
        if self.indexer is None:
            return {}
        earlier = collect_by_group((groups, array.evicted) for array, groups in inputs)
        evicted = {}
        for group in groups:
            hashes, weights = concatenated([tally.evictions(group), *untallied.get(group, ())])
            if not len(hashes) and len(earlier[group]) == 1:
                evicted[group] = earlier[group][0]
                continue
            counts = CountMinSketch.of_counters(self.indexer)
            counts._merge(earlier[group])
            counts.add_hashes(hashes, weights)
            evicted[group] = counts.copy()
        return evicted

    def canonical(self) -> Self:
        """Returns this one summary in key order, in which equal contents give equal bytes."""
        keys = self.keys.in_key_order()
        order = np.argsort(keys.codes)
        return replace(
            self, keys=keys.take(order), seen=self.seen[order], excess=self.excess[order]
        )

    def write(self, writer: Writer) -> None:
        writer.numbers(self.totals)
        writer.numbers(self.deductions)
        writer.names(self.keys.dictionary.names)
        writer.grouped(self.keys.codes, self.bounds)
        writer.numbers(self.seen)
        if self.deductions.any():
            writer.numbers(self.excess)
        for group in sorted(self.evicted):
            writer.numbers(self.evicted[group].counters())

    def read(self, reader: Reader, size: int) -> Self:
        if reader.version == 1:
            return self._read_version_1(reader)
        totals = reader.numbers(size).astype(np.float64)
        deductions = reader.numbers(size).astype(np.float64)
        names = reader.names()
        codes, bounds = reader.grouped(size, len(names) - 1)
        array = self._read_counts(reader, bounds, CodedKeys(Dictionary(names), narrowed(codes)))
        if deductions.any():
            array = replace(array, excess=reader.numbers(len(codes)))
        evicted = {}
        if (indexer := self.indexer) is not None:
            for group in np.flatnonzero(deductions).tolist():
                counters = reader.numbers(indexer.width * indexer.depth)
                evicted[group] = CountMinSketch.of_counters(indexer, counters)
        return replace(array, deductions=deductions, totals=totals, evicted=evicted)

    def _read_version_1(self, reader: Reader) -> Self:
        """Reads one summary of format 1, up to where its Count-Min begins."""
        total, names = reader.real(), reader.names()
        keys = CodedKeys(Dictionary(names), narrowed(np.arange(len(names))))
        array, deduction = self._read_counts(reader, np.array([0, len(keys)]), keys), reader.real()
        excess = reader.numbers(len(keys)) if deduction else array.seen
        return replace(
            array, excess=excess, deductions=np.array([deduction]), totals=np.array([total])
        )

    def _read_counts(self, reader: Reader, bounds: Array, keys: CodedKeys) -> Self:
        require((np.diff(bounds) <= self.capacity).all(), "it holds more keys than its capacity")
        seen = reader.numbers(len(keys))
        return replace(self, bounds=bounds, keys=keys, seen=seen, excess=seen)


def _summed(new: NewRows) -> NewRows:
    """Returns one group's rows as one row for each key, which leaves a merge far fewer."""
    sums = np.bincount(new.keys.codes, new.weights)
    codes = np.flatnonzero(sums > 0)
    keys = CodedKeys(new.keys.dictionary, codes)
    return NewRows(keys, np.zeros(len(codes), np.uint8), sums[codes])


class _Tally:
    """A tally sums a merge's inputs into a row for each group and key. `kept` marks what stays.

    Each input is a piece of four columns: keys, groups, `seen` and `excess`.
    """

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
        sums = np.bincount(places, np.concatenate(excess, dtype=np.float64))
        self.excess: Array = sums.astype(np.float64, copy=False)  # those of no rows are integers
        self.kept = self.seen > 0
        self._hasher = hasher

    def absorb(self, group: int, unnamed: Columns) -> float:
        """Adds unnamed rows to their keys' counters, and returns the cut that evicts the others.

        They add nothing to `seen`, so the bounds hold even if hashes collide.
        """
        hashes, _, excess = unnamed
        rows = slice(*self.bounds[group : group + 2])
        named = self.keys[rows].hashes(self._hasher)
        order = np.argsort(hashes)
        places, found = locate(hashes[order], named)
        self.excess[rows][found] += excess[order[places[found]]]
        return float(excess.max())

    def cut(self, group: int, capacity: int, least: float) -> float:
        """Keeps a group's `capacity` heaviest keys, and returns what it deducted from each.

        That is no less than `least`. Of keys that tie, the first by name are kept.
        """
        rows = slice(*self.bounds[group : group + 2])
        excess, kept = self.excess[rows], self.kept[rows]
        step = float(np.sort(excess)[:-capacity].max(initial=least))
        tied = np.flatnonzero((excess == step) & kept)
        np.greater(excess, step, out=kept)
        if (room := capacity - np.count_nonzero(kept)) and len(tied):
            names = self.keys.take(tied + rows.start).column()
            first = pc.partition_nth_indices(names, pivot=min(room, len(tied))).to_numpy()
            kept[tied[first[:room]]] = True
        excess -= step
        return step

    def evictions(self, group: int) -> tuple[Hashes, Array]:
        """Returns the hash and weight of each key that the group does not keep."""
        start, stop = self.bounds[group : group + 2]
        gone = start + np.flatnonzero(~self.kept[start:stop])
        return self.keys.take(gone).hashes(self._hasher), self.seen.take(gone)


class HeavyHitters(BufferedSketch[Summaries]):
    """Heavy hitters (Misra and Gries, 1982) are the `capacity` heaviest keys, with their bounds.

    lower_bound <= truth <= estimate always holds, and they differ by at most total / (capacity +
    1). With no more than `capacity` distinct keys they are equal. Unlike in the paper, a buffer of
    keys is counted exactly and cut in bulk, and the lower bound is the weight actually seen, so a
    key that survives every cut stays exact.
    """

    _CODE = SketchCode.HeavyHitters

    def __init__(self, capacity: int = 1000) -> None:
        self.capacity = whole_number("capacity", capacity, 1, _MAX_CAPACITY)
        self._restart(Summaries.empty(self.capacity))

    def add(self, key: Key | int, weight: float = 1) -> None:
        self._add_row(key_bytes(key), real_weight(weight))

    def add_many(self, keys: Keys, weights: Weights | None = None) -> None:
        column = key_column(keys)
        self._add_columns(column, real_weights(weights, len(column)))

    def top(self, k: int = 10) -> list[Item]:
        """Returns up to `k` keys by falling estimate, then falling lower bound, then key."""
        return self.as_array().answers.top(whole_number("k", k, 0))

    def bounds(self, key: Key | int) -> Item:
        """Returns the bounds of any key, whether or not it is held."""
        return self.as_array().answers.of(key_bytes(key))

    @property
    def error(self) -> float:
        """Returns the widest gap between any key's bounds, which is 0 while they are exact."""
        return self.as_array().answers.error

    @property
    def least_keys(self) -> int:
        """Returns the number of distinct keys, or one more than the capacity if there are more."""
        summary = self.as_array()
        return self.capacity + 1 if summary.deductions.item() else len(summary.keys)

    @property
    def total(self) -> float:
        return plain_number(self.as_array().totals.item())

    def _coded(self, keys: KeyColumn) -> tuple[Summaries, CodedKeys]:
        """Encodes the few held keys together with the new ones, which spares the merge a join."""
        held = self._array.keys
        both = CodedKeys.of(held.column(), keys)
        summary = replace(self._array, keys=both[: len(held)])
        return summary, both[len(held) :]

    def _merge_settings(self) -> dict[str, object]:
        return {"capacity": self.capacity}

    def _write(self, writer: Writer) -> None:
        writer.uint(self.capacity)
        self.as_array().canonical().write(writer)

    @classmethod
    def _read(cls, reader: Reader, secret: bytes | None) -> Self:
        sketch = cls(reader.uint())
        return sketch.with_array(sketch.as_array().read(reader, 1))


class FrequencySketch(HeavyHitters):
    """A frequency sketch backs heavy hitters with a Count-Min, for tight bounds on every key.

    It holds `capacity` keys by name, and at least 1 / epsilon, so the bounds differ by at most
    epsilon times the total.

    The Count-Min takes only what the cuts evict. So it does not exist while the summary is exact,
    and heavy keys add no noise to it. A key's weight is at most its `seen` plus the Count-Min's
    estimate, and the lesser of that and the summary's own upper bound is reported.
    """

    _CODE = SketchCode.FrequencySketch

    def __init__(
        self,
        epsilon: float = 0.001,
        confidence: float = 0.99,
        capacity: int | None = None,
        *,
        seed: int = 0,
        secret: bytes | None = None,
    ) -> None:
        self.epsilon = fraction("epsilon", epsilon, 1 / _MAX_CAPACITY)
        self.confidence = fraction("confidence", confidence)
        self.width, self.depth = dimensions(epsilon, confidence)
        self.hasher = Hasher(seed, secret)
        asked = 1 if capacity is None else whole_number("capacity", capacity, 1, _MAX_CAPACITY)
        self.capacity = max(asked, math.ceil(1 / self.epsilon))
        self._indexer = HashIndexer(self.width, self.depth, self.hasher)
        self._restart(Summaries.empty(self.capacity, self._indexer))

    def _merge_settings(self) -> dict[str, object]:
        sizes = {"capacity": self.capacity, "width": self.width, "depth": self.depth}
        return {**sizes, **self.hasher.merge_settings()}

    def _write(self, writer: Writer) -> None:
        writer.real(self.epsilon)
        writer.real(self.confidence)
        writer.uint(self.capacity)
        self.hasher.write(writer)
        self.as_array().canonical().write(writer)

    @classmethod
    def _read(cls, reader: Reader, secret: bytes | None) -> Self:
        sizes = reader.real(), reader.real(), reader.uint()
        sketch = cls(*sizes, seed=Hasher.read(reader, secret).seed, secret=secret)
        summary = sketch.as_array().read(reader, 1)
        if reader.version == 1 and summary.deductions.any():  # a whole Count-Min follows
            evicted = CountMinSketch._read(reader, secret)
            expected = CountMinSketch.with_indexer(sketch._indexer)._merge_settings()
            require(evicted._merge_settings() == expected, "its Count-Min has the wrong shape")
            summary = replace(summary, evicted={0: evicted})
        return sketch.with_array(summary)
