"""A sample of (key, partner) pairs that remembers each pair's key."""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np

from sketches.arrays import Array, Hashes, narrowed, run_starts
from sketches.codec import Reader, Writer
from sketches.namelist import NO_NAMES, NameList
from sketches.sampled.threshold import Sample


@dataclass(frozen=True, eq=False)
class Pairs:
    """Immutable. `owners` gives, for each sampled hash, the index of its key in `names`."""

    sample: Sample
    owners: Array
    names: NameList

    @classmethod
    def union(cls, parts: list[Self], hashes: Hashes, names: list[str], capacity: int) -> Self:
        """Join samples and loose pairs, which are given as a hash and a key's name each."""
        order = np.argsort(hashes)
        order = order[run_starts(hashes[order])]
        loose = Sample(hashes[order])
        sample = Sample.union([*(part.sample for part in parts), loose], capacity)

        # Only the keys of pairs that stay are looked at, each from the first part that has it.
        pool: list[str] = []
        owners = np.full(len(sample.hashes), -1)

        def unclaimed(part: Sample) -> tuple[Array, Array]:
            places = sample.hashes.searchsorted(part.up_to(sample.ceiling))
            indexes = np.flatnonzero(owners[places] < 0)
            return places[indexes], indexes

        for part in parts:
            places, indexes = unclaimed(part.sample)
            own = part.owners[indexes].astype(np.intp)
            needed = np.zeros(len(part.names), np.bool_)
            needed[own] = True
            owners[places] = len(pool) - 1 + np.cumsum(needed)[own]
            pool += part.names.take(np.flatnonzero(needed))
        places, indexes = unclaimed(loose)
        owners[places] = len(pool) + np.arange(len(places))
        pool += map(names.__getitem__, order[indexes].tolist())

        ascending = sorted(dict.fromkeys(pool))
        ranks = dict(zip(ascending, range(len(ascending)), strict=True))
        pool_ranks = np.fromiter(map(ranks.__getitem__, pool), np.intp, len(pool))
        return cls(sample, narrowed(pool_ranks[owners]), NameList.pack(ascending))

    @cached_property
    def counts(self) -> Array:
        """How many sampled pairs each key has."""
        return np.bincount(self.owners.astype(np.intp), minlength=len(self.names))

    @property
    def nbytes(self) -> int:
        return self.sample.hashes.nbytes + self.owners.nbytes + self.names.nbytes

    def write(self, writer: Writer) -> None:
        self.sample.write(writer)
        self.names.write(writer)
        writer.numbers(self.owners)

    @classmethod
    def read(cls, reader: Reader, capacity: int) -> Self:
        sample, names = Sample.read(reader, capacity), NameList.read(reader)
        return cls(sample, reader.integers(len(sample.hashes), len(names) - 1), names)


NO_PAIRS = Pairs(Sample(), np.empty(0, np.uint8), NO_NAMES)
