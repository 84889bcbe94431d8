"""Hash-threshold samples (bottom-k): every distinct hash up to a ceiling, and none above it.

The ceiling sits just below the first hash that did not fit. So a sample depends only on the set
of hashes, never on their order or on how the stream was split.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple, Self

import numpy as np

from sketches.arrays import MAX_UINT64, NO_HASHES, Array, Hashes, distinct
from sketches.codec import Reader, Writer, require
from sketches.grouped import (
    MergeInput,
    SketchArray,
    bounds_of,
    in_bands,
    joined,
    reduce_by_group,
    sorted_rows,
)
from sketches.hashing import Hasher

MAX_CAPACITY = 2**32
NO_CEILING = np.array([MAX_UINT64], np.uint64)


class Candidates(NamedTuple):
    """Hashes on their way into the samples, each with its group and a number."""

    groups: Array
    hashes: Hashes
    values: Array

    def take(self, rows: Array) -> "Candidates":
        return Candidates._make(column.take(rows) for column in self)

    def up_to(self, ceilings: Hashes) -> "Candidates":
        if ceilings.min(initial=MAX_UINT64) == MAX_UINT64:
            return self
        each = ceilings if len(ceilings) == 1 else ceilings.take(self.groups)
        return self.take(np.flatnonzero(self.hashes <= each))

    @staticmethod
    def union(pieces: Sequence["Candidates"], size: int, *, summed: bool) -> "Candidates":
        """In order of group and hash. Of equal hashes, the values are summed or one is kept."""
        united = [
            Candidates(*joined(band))._distinct(size, summed) for band in in_bands(pieces, size)
        ]
        return Candidates(*joined(united))

    def _distinct(self, size: int, summed: bool) -> "Candidates":
        order, starts, groups, hashes = sorted_rows(self.groups, self.hashes, size)
        if summed and len(starts) < len(order):
            sums = np.concatenate([[0], np.cumsum(self.values.take(order), dtype=np.intp)])
            return Candidates(groups, hashes, np.diff(sums.take(starts), append=sums[-1]))
        return Candidates(groups, hashes, self.values.take(order.take(starts)))


_NO_CANDIDATES = Candidates(np.empty(0, np.uint8), NO_HASHES, np.empty(0, np.uint8))


@dataclass(frozen=True, eq=False)
class Samples(SketchArray):
    """Within a group, the hashes ascend. Subclasses keep something beside each."""

    capacity: int
    hasher: Hasher
    hashes: Hashes
    ceilings: Hashes

    @property
    def exact(self) -> bool:
        """Of an array of one group, as are `rate`, `count_up_to` and `unions_after`."""
        return bool(self.ceilings.item() == MAX_UINT64)

    @property
    def rate(self) -> float:
        """The chance that a hash is in the sample."""
        return float(self.ceilings.item() + 1) / 2**64

    def count_up_to(self, ceiling: int) -> int:
        return int(self.hashes.searchsorted(np.uint64(ceiling), "right"))

    @staticmethod
    def unions_after(series: Sequence["Samples"]) -> Iterator[tuple[Hashes, int]]:
        """From the last sample to the first, the hashes and the ceiling of those after it."""
        hashes, ceiling = NO_HASHES, MAX_UINT64
        for sample in series[::-1]:
            yield hashes, ceiling
            ceiling = min(ceiling, sample.ceilings.item())
            hashes = distinct(hashes, sample.hashes[: sample.count_up_to(ceiling)])
            if len(hashes) > sample.capacity:
                ceiling = min(ceiling, hashes.item(sample.capacity) - 1)
            hashes = hashes[: hashes.searchsorted(np.uint64(ceiling), "right")]

    def require_full(self) -> None:
        """Only a part that leans on others may have a ceiling and room to spare."""
        require(self.exact or len(self.hashes) == self.capacity, "its sample is mis-sized")

    def _union(
        self,
        parts: Sequence[MergeInput[Any]],
        draws: Sequence[Candidates],
        size: int,
        *,
        summed: bool,
    ) -> tuple[Self, Array]:
        """The samples of all the draws, under the parts' ceilings, and the value of each hash."""
        known = ((part.groups, part.array.ceilings) for part in parts)
        ceilings = reduce_by_group(np.minimum, np.uint64(MAX_UINT64), size, known)
        waiting, count = [_NO_CANDIDATES], 0
        for index, piece in enumerate(draws, 1):
            waiting.append(piece.up_to(ceilings))
            count += len(waiting[-1].hashes)
            # Lowering the ceilings as we go spares sorting most of the later pieces.
            if count > 2 * self.capacity * size or index == len(draws):
                held = Candidates.union(waiting, size, summed=summed)
                bounds = bounds_of(held.groups, size)
                if len(full := np.flatnonzero(np.diff(bounds) > self.capacity)):
                    ceilings[full] = held.hashes[bounds[full] + self.capacity] - np.uint64(1)
                    held = held.up_to(ceilings)
                waiting, count = [held], 0
        groups, hashes, values = waiting[0]
        return replace(
            self, bounds=bounds_of(groups, size), hashes=hashes, ceilings=ceilings
        ), values

    def select(self, group: int) -> Self:
        hashes, ceilings = self.hashes[self.rows(group)], self.ceilings[group : group + 1]
        return replace(self, bounds=np.array([0, len(hashes)]), hashes=hashes, ceilings=ceilings)

    def write(self, writer: Writer) -> None:
        writer.numbers(~self.ceilings)
        writer.grouped(self.hashes, self.bounds)

    def read(self, reader: Reader, size: int) -> Self:
        if reader.version == 1:
            ceilings, hashes = ~np.array([reader.uint()], np.uint64), reader.ascending()
            bounds = np.array([0, len(hashes)])
        else:
            ceilings = ~reader.integers(size).astype(np.uint64)
            hashes, bounds = reader.grouped(size)
        sizes = np.diff(bounds)
        require((sizes <= self.capacity).all(), "its sample is mis-sized")
        largest = hashes[bounds[1:][sizes > 0] - 1]
        require((largest <= ceilings[sizes > 0]).all(), "a hash is above its sample's ceiling")
        return replace(self, bounds=bounds, hashes=hashes, ceilings=ceilings)
