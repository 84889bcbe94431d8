"""Counts of ids: exact ones for a sample, and lower bounds for the most repeated of all."""

import math
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple, Self

import numpy as np

from sketches.arrays import MAX_UINT64, NO_HASHES, Array, Hashes, locate, narrowed
from sketches.codec import Reader, SketchCode, Writer, require
from sketches.dictionary import hashes_of
from sketches.grouped import (
    ONE_EMPTY_GROUP,
    BufferedSketch,
    MergeInput,
    NewRows,
    bounds_of,
    reduce_by_group,
    sorted_rows,
)
from sketches.hashing import Hasher
from sketches.inputs import Key, whole_number
from sketches.sampling import MAX_CAPACITY, NO_CEILING, Candidates, Samples
from sketches.sketch import HashSketch

_MAX_TOP_REPEATS = 1024
_NO_COUNTS = np.empty(0, np.uint8)


class TopRepeats(NamedTuple):
    """A Misra-Gries summary of repeated ids. An id came at least `seen` times."""

    hashes: Hashes = NO_HASHES
    seen: Array = _NO_COUNTS
    excess: Array = _NO_COUNTS

    @classmethod
    def of(cls, hashes: Hashes, counts: Array) -> Self:
        repeated = np.flatnonzero(counts > 1)
        return cls(hashes[repeated], counts[repeated], counts[repeated])

    @classmethod
    def union(cls, parts: list[Self]) -> Self:
        joined = [np.concatenate(column) for column in zip(*parts, strict=True)]
        hashes, places = np.unique(joined[0], return_inverse=True)
        seen, excess = np.bincount(places, joined[1]), np.bincount(places, joined[2])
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
        floods = cls(hashes, reader.numbers(len(hashes)), reader.numbers(len(hashes)))
        require((floods.seen >= 1).all(), "its counts do not add up")
        return floods


@dataclass(frozen=True, eq=False)
class Repeats(Samples):
    counts: Array
    totals: Array
    floods: Mapping[int, TopRepeats] = field(default_factory=dict)
    """For each group that has a ceiling. An exact sample says everything by itself."""

    @classmethod
    def empty(cls, capacity: int, hasher: Hasher) -> Self:
        totals = np.zeros(1, np.uint64)
        return cls(ONE_EMPTY_GROUP, capacity, hasher, NO_HASHES, NO_CEILING, _NO_COUNTS, totals)

    @property
    def nbytes(self) -> int:
        floods = sum(column.nbytes for each in self.floods.values() for column in each)
        return self.hashes.nbytes + self.counts.nbytes + floods

    def merge(
        self, parts: Sequence[MergeInput[Self]], size: int, run: NewRows | None = None
    ) -> Self:
        if run is not None:
            parts = [*parts, MergeInput(self._exactly(run, size), np.arange(size))]
        draws = [Candidates(p.row_groups(), p.array.hashes, p.array.counts) for p in parts]
        repeats, counts = self._union(parts, draws, size, summed=True)
        sampled = repeats.ceilings != MAX_UINT64
        floods = defaultdict(list)
        for array, targets in parts:
            for group in np.flatnonzero(sampled[targets]).tolist():
                floods[targets.item(group)].append(array._repeated(group))
        return replace(
            repeats,
            counts=narrowed(counts),
            totals=reduce_by_group(
                np.add, np.uint64(0), size, ((p.groups, p.array.totals) for p in parts)
            ),
            floods={group: TopRepeats.union(some) for group, some in floods.items()},
        )

    def _exactly(self, run: NewRows, size: int) -> Self:
        """All of a run's ids, however many: the floods among them may be outside the sample."""
        hashes = hashes_of(run.keys, self.hasher)
        held = sorted_rows(run.groups, hashes, size)
        return replace(
            self,
            bounds=bounds_of(held.groups, size),
            hashes=held.hashes,
            ceilings=NO_CEILING.repeat(size),
            counts=np.diff(held.starts, append=len(hashes)),
            totals=np.bincount(run.groups, minlength=size).astype(np.uint64),
            floods={},
        )

    def _repeated(self, group: int) -> TopRepeats:
        if group in self.floods:
            return self.floods[group]
        return TopRepeats.of(self.hashes[self.rows(group)], self.counts[self.rows(group)])

    def select(self, group: int) -> Self:
        return replace(
            super().select(group),
            counts=self.counts[self.rows(group)],
            totals=self.totals[group : group + 1],
            floods={0: self.floods[group]} if group in self.floods else {},
        )

    def up_to(self, ceiling: int) -> Self:
        """An exact sample stays whole, since it also stands for the most repeated ids."""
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

    def split(self) -> tuple[float, Array]:
        """The repeats known for certain, and each sampled id's count without those."""
        floods = self.floods.get(0, TopRepeats())
        certain = floods.seen.astype(np.float64) - 1
        remaining = self.counts.astype(np.float64)
        places, sampled = locate(self.hashes, floods.hashes)
        remaining[places[sampled]] -= certain[sampled]
        return float(certain.sum()), remaining

    def write(self, writer: Writer) -> None:
        writer.numbers(self.totals)
        super().write(writer)
        writer.numbers(self.counts)
        for group in sorted(self.floods):
            self.floods[group].write(writer)

    def read(self, reader: Reader, size: int) -> Self:
        totals = [reader.uint()] if reader.version == 1 else reader.integers(size)
        repeats = super().read(reader, size)
        counts = narrowed(reader.integers(len(repeats.hashes), 2**62))
        sampled = np.flatnonzero(repeats.ceilings != MAX_UINT64).tolist()
        floods = {group: TopRepeats.read(reader) for group in sampled}
        if reader.version == 1 and not sampled:  # it wrote an empty summary even so
            TopRepeats.read(reader)
        return replace(repeats, counts=counts, totals=np.array(totals, np.uint64), floods=floods)


# Duplicates: what share of records repeat an earlier id?
#
# Ids are sampled by hash and counted exactly (distinct sampling; Gibbons, 2001), so a repeat is
# never invented. A sample alone would miss a flood of one id or be swamped by it. So the most
# repeated ids, sampled or not, are also tracked; their known repeats count in full, and the sample
# speaks only for the remaining records. Up to `capacity` distinct ids the ratio is exact.
#
# Bytes: capacity, hasher, total, the sample and its counts, then the most repeated ids.


class DuplicateSketch(BufferedSketch[Repeats], HashSketch):
    _CODE = SketchCode.DuplicateSketch

    def __init__(
        self, capacity: int = 65536, *, seed: int = 0, secret: bytes | None = None
    ) -> None:
        self.capacity = whole_number("capacity", capacity, 1, MAX_CAPACITY)
        self.hasher = Hasher(seed, secret)
        self._restart(Repeats.empty(self.capacity, self.hasher))

    def add(self, key: Key | int) -> None:
        self._add_row(np.uint64(self.hasher.hash(key)))

    @property
    def total(self) -> int:
        return int(self.as_array().totals.item())

    def ratio(self) -> float:
        """From 0 to 1, and exactly 0 when no id came twice."""
        certain, counts = self.as_array().split()
        if not len(counts):
            return 0.0
        sampled = float(counts.sum())
        inferred = (sampled - len(counts)) * ((self.total - certain) / sampled)
        return (certain + inferred) / self.total

    @property
    def standard_error(self) -> float:
        """Of `ratio`, in the same unit (not relative to it); 0 while exact."""
        repeats = self.as_array()
        if repeats.exact:
            return 0.0
        certain, counts = repeats.split()
        # A sample with no repeat in it proves no certainty, so allow for having missed one.
        scatter = max(float(np.square(1 - counts / counts.mean()).sum()), 1)
        within_rest = math.sqrt(scatter * (1 - repeats.rate)) / float(counts.sum())
        return within_rest * (1 - certain / self.total)

    def beyond(self, known: Self) -> Self:
        """Sampled no more densely than `known`. It stands for this only in a merge with that."""
        return self.with_array(self.as_array().up_to(known.as_array().ceilings.item()))

    @classmethod
    def thinned(cls, series: Sequence[Self]) -> list[Self]:
        """Each sampled no more densely than the later ones together, and not to be stored.

        The merge of the last n is as before.
        """
        samples = [sketch.as_array() for sketch in series]
        later = zip(samples[::-1], Repeats.unions_after(samples), strict=True)
        return [series[0].with_array(each.up_to(ceiling)) for each, (_, ceiling) in later][::-1]

    def _add_hashes(self, hashes: Hashes) -> None:
        self._add_columns(hashes.copy())

    def _merge_settings(self) -> dict[str, object]:
        return {"capacity": self.capacity, **self.hasher.merge_settings()}

    def _write(self, writer: Writer) -> None:
        writer.uint(self.capacity)
        self.hasher.write(writer)
        self.as_array().write(writer)

    @classmethod
    def _read(cls, reader: Reader, secret: bytes | None) -> Self:
        sketch = cls(reader.uint(), seed=Hasher.read(reader, secret).seed, secret=secret)
        repeats = sketch.as_array().read(reader, 1)
        repeats.require_full()
        certain, remaining = repeats.split()
        adds_up = (remaining >= 1).all() and certain + remaining.sum() <= repeats.totals.item()
        require(adds_up, "its counts do not add up")
        return sketch.with_array(repeats)
