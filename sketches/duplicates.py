"""Duplicates: what share of records repeat an earlier id?

Ids are sampled by hash and counted exactly (distinct sampling; Gibbons, 2001), so a repeat is never
invented. A sample alone would miss a flood of one id or be swamped by it. So the most repeated ids,
sampled or not, are also tracked; their known repeats count in full, and the sample speaks only for
the remaining records. Up to `capacity` distinct ids the ratio is exact.
"""

import math
from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import NamedTuple, Self

import numpy as np

from sketches.arrays import MAX_UINT64, NO_HASHES, Array, Hashes, locate, narrowed
from sketches.codec import Reader, SketchCode, Writer, require
from sketches.dictionary import hashes_of
from sketches.grouped import (
    ONE_EMPTY_GROUP,
    MergeInput,
    MergeInputs,
    NewRows,
    bounds_of,
    reduce_by_group,
    sorted_rows,
)
from sketches.hashing import Hasher
from sketches.inputs import Key
from sketches.sampling import NO_CEILING, Candidates, Samples, SamplingSketch
from sketches.sketch import HashSketch

_MAX_TOP_REPEATS = 1024
_NO_COUNTS = np.empty(0, np.uint8)


class _TopRepeats(NamedTuple):
    """This is a Misra-Gries summary of the most repeated ids. Each came at least `seen` times."""

    hashes: Hashes = NO_HASHES
    seen: Array = _NO_COUNTS
    excess: Array = _NO_COUNTS

    @classmethod
    def of(cls, hashes: Hashes, counts: Array) -> Self:
        """Returns the summary of exactly counted ids, which leaves out those that came once."""
        repeated = np.flatnonzero(counts > 1)
        return cls(hashes[repeated], counts[repeated], counts[repeated])

    @classmethod
    def union(cls, inputs: list[Self]) -> Self:
        """Returns the merge of the summaries, cut to the most repeated ids."""
        columns = [np.concatenate(column) for column in zip(*inputs, strict=True)]
        hashes, places = np.unique(columns[0], return_inverse=True)
        seen, excess = np.bincount(places, columns[1]), np.bincount(places, columns[2])
        if len(hashes) > _MAX_TOP_REPEATS:
            excess -= np.sort(excess)[-_MAX_TOP_REPEATS - 1]
        # Ties all go. Choosing among them by hash would favour or shun the sampled ids.
        kept = excess > 0
        return cls(hashes[kept], narrowed(seen[kept]), narrowed(excess[kept]))

    def write(self, writer: Writer) -> None:
        writer.ascending(self.hashes)
        writer.numbers(self.seen)
        writer.numbers(self.excess)

    @classmethod
    def read(cls, reader: Reader) -> Self:
        hashes = reader.ascending()
        top_repeats = cls(hashes, reader.numbers(len(hashes)), reader.numbers(len(hashes)))
        require((top_repeats.seen >= 1).all(), "its counts do not add up")
        return top_repeats


@dataclass(frozen=True, eq=False)
class Repeats(Samples):
    """This array samples the hashes of ids, and counts how often each came."""

    _PER_ROW = ("hashes", "counts")
    _PER_GROUP = ("ceilings", "totals", "top_repeats")

    counts: Array
    totals: Array
    top_repeats: Mapping[int, _TopRepeats] = field(default_factory=dict)
    """Only groups with a ceiling have these, since an exact sample holds every id."""

    @classmethod
    def empty(cls, capacity: int, hasher: Hasher) -> Self:
        totals = np.zeros(1, np.uint64)
        return cls(ONE_EMPTY_GROUP, capacity, hasher, NO_HASHES, NO_CEILING, _NO_COUNTS, totals)

    @property
    def nbytes(self) -> int:
        top_repeats = sum(column.nbytes for each in self.top_repeats.values() for column in each)
        return self.hashes.nbytes + self.counts.nbytes + top_repeats

    def merge(self, inputs: MergeInputs[Self], size: int, new: NewRows | None = None) -> Self:
        """Joins each group's samples of hashes, and adds up the counts of those that stay."""
        if new is not None:
            inputs = [*inputs, MergeInput(self._count_exactly(new, size), np.arange(size))]
        candidates = [
            Candidates(each.row_groups(), each.array.hashes, each.array.counts) for each in inputs
        ]
        repeats, counts = self._union(inputs, candidates, size, summed=True)
        sampled = repeats.ceilings != MAX_UINT64
        top_repeats = defaultdict(list)
        for array, targets in inputs:
            for group in np.flatnonzero(sampled[targets]).tolist():
                top_repeats[targets.item(group)].append(array._top_repeats_of(group))
        return replace(
            repeats,
            counts=narrowed(counts),
            totals=reduce_by_group(
                np.add, np.uint64(0), size, ((groups, array.totals) for array, groups in inputs)
            ),
            top_repeats={group: _TopRepeats.union(some) for group, some in top_repeats.items()},
        )

    def _count_exactly(self, new: NewRows, size: int) -> Self:
        """Returns exact counts of all the new ids, since the most repeated may not be sampled."""
        hashes = hashes_of(new.keys, self.hasher)
        held = sorted_rows(new.groups, hashes, size)
        return replace(
            self,
            bounds=bounds_of(held.groups, size),
            hashes=held.hashes,
            ceilings=NO_CEILING.repeat(size),
            counts=np.diff(held.starts, append=len(hashes)),
            totals=np.bincount(new.groups, minlength=size).astype(np.uint64),
            top_repeats={},
        )

    def _top_repeats_of(self, group: int) -> _TopRepeats:
        if group in self.top_repeats:
            return self.top_repeats[group]
        return _TopRepeats.of(self.hashes[self.rows(group)], self.counts[self.rows(group)])

    def beyond(self, known: Hashes, ceiling: int) -> Self:
        """Returns the sample cut to the ceiling. Known ids stay, since their counts add up.

        An exact sample is not cut, because its most repeated ids are stored nowhere else.
        """
        if self.exact or self.ceilings.item() <= ceiling:
            return self
        count = self.count_up_to(ceiling)
        return replace(
            self,
            bounds=np.array([0, count]),
            hashes=self.hashes[:count].copy(),
            ceilings=np.array([ceiling], np.uint64),
            counts=self.counts[:count].copy(),
        )

    def split_repeats(self) -> tuple[float, Array]:
        """Returns the repeats that are certain, and each sampled id's count without those."""
        top_repeats = self.top_repeats.get(0, _TopRepeats())
        certain = top_repeats.seen.astype(np.float64) - 1
        remaining = self.counts.astype(np.float64)
        places, sampled = locate(self.hashes, top_repeats.hashes)
        remaining[places[sampled]] -= certain[sampled]
        return float(certain.sum()), remaining

    def require_sound(self) -> None:
        super().require_sound()
        certain, remaining = self.split_repeats()
        adds_up = (remaining >= 1).all() and certain + remaining.sum() <= self.totals.item()
        require(adds_up, "its counts do not add up")

    def write(self, writer: Writer) -> None:
        writer.numbers(self.totals)
        super().write(writer)
        writer.numbers(self.counts)
        for group in sorted(self.top_repeats):
            self.top_repeats[group].write(writer)

    def read(self, reader: Reader, size: int) -> Self:
        totals = [reader.uint()] if reader.version == 1 else reader.integers(size)
        repeats = super().read(reader, size)
        counts = narrowed(reader.integers(len(repeats.hashes), 2**62))
        sampled = np.flatnonzero(repeats.ceilings != MAX_UINT64).tolist()
        top_repeats = {group: _TopRepeats.read(reader) for group in sampled}
        if reader.version == 1 and not sampled:  # format 1 stored an empty summary even then
            _TopRepeats.read(reader)
        return replace(
            repeats, counts=counts, totals=np.array(totals, np.uint64), top_repeats=top_repeats
        )


class DuplicateSketch(SamplingSketch[Repeats], HashSketch):
    """A duplicate sketch estimates the share of records whose id came before."""

    _CODE = SketchCode.DuplicateSketch
    _SAMPLES = Repeats

    def add(self, key: Key | int) -> None:
        self._add_row(np.uint64(self.hasher.hash(key)))

    @property
    def total(self) -> int:
        return int(self.as_array().totals.item())

    def ratio(self) -> float:
        """Returns the share of records that repeat an id. It is exactly 0 if none does."""
        certain, counts = self.as_array().split_repeats()
        if not len(counts):
            return 0.0
        sampled = float(counts.sum())
        inferred = (sampled - len(counts)) * ((self.total - certain) / sampled)
        return (certain + inferred) / self.total

    @property
    def standard_error(self) -> float:
        """Returns the absolute standard error of `ratio`, or 0 while it is exact."""
        repeats = self.as_array()
        if repeats.exact:
            return 0.0
        certain, counts = repeats.split_repeats()
        # A sample with no repeat in it proves no certainty, so allow for having missed one.
        scatter = max(float(np.square(1 - counts / counts.mean()).sum()), 1)
        within_rest = math.sqrt(scatter * (1 - repeats.rate)) / float(counts.sum())
        return within_rest * (1 - certain / self.total)

    def _add_hashes(self, hashes: Hashes) -> None:
        self._add_columns(hashes.copy())
