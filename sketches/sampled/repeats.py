"""Counts of ids: exact ones for a sample, and lower bounds for the most repeated of all."""

from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np

from sketches.arrays import NO_HASHES, Array, Hashes, locate, narrowed, run_starts
from sketches.codec import Reader, Writer, require
from sketches.sampled.threshold import Sample

MAX_FLOODS = 1024
_NO_COUNTS = np.empty(0, np.uint8)


class Floods(NamedTuple):
    """A Misra-Gries summary of repeated ids. An id came at least `seen` times."""

    hashes: Hashes = NO_HASHES
    seen: Array = _NO_COUNTS
    excess: Array = _NO_COUNTS

    @classmethod
    def union(cls, parts: list[Self]) -> Self:
        joined = [np.concatenate(column) for column in zip(*parts, strict=True)]
        hashes, places = np.unique(joined[0], return_inverse=True)
        seen, excess = np.bincount(places, joined[1]), np.bincount(places, joined[2])
        if len(hashes) > MAX_FLOODS:
            excess -= np.sort(excess)[-MAX_FLOODS - 1]
        # Ties all go. Choosing among them by hash would favour or shun the sampled ids.
        kept = excess > 0
        return cls(hashes[kept], narrowed(seen[kept]), narrowed(excess[kept]))


@dataclass(frozen=True, eq=False)
class Repeats:
    """Immutable. While the sample is exact it says everything, and `floods` is empty."""

    sample: Sample
    counts: Array
    floods: Floods

    @classmethod
    def of(cls, hashes: Hashes) -> Self:
        ordered = np.sort(hashes)
        starts = np.flatnonzero(run_starts(ordered))
        return cls(Sample(ordered[starts]), np.diff(starts, append=len(ordered)), Floods())

    @classmethod
    def union(cls, parts: list[Self], capacity: int) -> Self:
        sample = Sample.union([part.sample for part in parts], capacity)
        counts = np.zeros(len(sample.hashes))
        for part in parts:
            hashes = part.sample.up_to(sample.ceiling)
            counts[sample.hashes.searchsorted(hashes)] += part.counts[: len(hashes)]
        floods = Floods() if sample.exact else Floods.union([part._repeated() for part in parts])
        return cls(sample, narrowed(counts), floods)

    def up_to(self, ceiling: int) -> Self:
        """An exact sample stays whole, since it also stands for the most repeated ids."""
        if self.sample.exact or self.sample.ceiling <= ceiling:
            return self
        hashes = self.sample.up_to(ceiling).copy()
        return type(self)(Sample(hashes, ceiling), self.counts[: len(hashes)].copy(), self.floods)

    def _repeated(self) -> Floods:
        if not self.sample.exact:
            return self.floods
        repeated = self.counts > 1
        return Floods(self.sample.hashes[repeated], self.counts[repeated], self.counts[repeated])

    def split(self) -> tuple[float, Array]:
        """The repeats known for certain, and each sampled id's count without those."""
        certain = self.floods.seen.astype(np.float64) - 1
        remaining = self.counts.astype(np.float64)
        places, sampled = locate(self.sample.hashes, self.floods.hashes)
        remaining[places[sampled]] -= certain[sampled]
        return float(certain.sum()), remaining

    @property
    def nbytes(self) -> int:
        return sum(column.nbytes for column in (self.sample.hashes, self.counts, *self.floods))

    def write(self, writer: Writer) -> None:
        self.sample.write(writer)
        writer.numbers(self.counts)
        writer.ascending(self.floods.hashes)
        writer.numbers(self.floods.seen)
        writer.numbers(self.floods.excess)

    @classmethod
    def read(cls, reader: Reader, capacity: int, total: int) -> Self:
        sample = Sample.read(reader, capacity)
        counts, hashes = reader.numbers(len(sample.hashes)), reader.ascending()
        floods = Floods(hashes, reader.numbers(len(hashes)), reader.numbers(len(hashes)))
        repeats = cls(sample, counts, floods)
        certain, remaining = repeats.split()
        positive = (remaining >= 1).all() and (floods.seen >= 1).all()
        require(positive and certain + remaining.sum() <= total, "its counts do not add up")
        return repeats


NO_REPEATS = Repeats(Sample(), _NO_COUNTS, Floods())
