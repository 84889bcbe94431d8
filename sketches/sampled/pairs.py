"""A sample of (key, partner) pairs that remembers each pair's key."""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np

from sketches.arrays import NO_HASHES, Array, Hashes, locate, narrowed, numbered, renumbered
from sketches.codec import Reader, Writer
from sketches.hashing import Hasher
from sketches.keys import keys_of
from sketches.namelist import NO_NAMES, NameList
from sketches.sampled.threshold import Sample


@dataclass(frozen=True, eq=False)
class Pairs:
    """Immutable. Keys are told apart by their hashes, so that a merge handles no text."""

    sample: Sample
    owners: Array
    """For each sampled hash, the index of its key."""
    keys: Hashes
    names: NameList

    @classmethod
    def of(cls, hashes: Hashes, keys: Hashes, names: list[str]) -> Self:
        """From each pair's hash, and the hash and name of its key."""
        hashes, firsts, _ = numbered(hashes)
        keys, named_at, owners = numbered(keys[firsts])
        packed = NameList.pack(list(map(names.__getitem__, firsts[named_at].tolist())))
        return cls(Sample(hashes), owners, keys, packed)

    @classmethod
    def union(cls, parts: list[Self], capacity: int) -> Self:
        sample = Sample.union([part.sample for part in parts], capacity)
        # Only the keys of pairs that stay are looked at.
        owners, count = np.empty(len(sample.hashes), np.intp), 0
        keys, names = [], []
        for part in parts:
            hashes = part.sample.up_to(sample.ceiling)
            needed, own = renumbered(part.owners[: len(hashes)], len(part.keys))
            owners[sample.hashes.searchsorted(hashes)] = count + own
            keys.append(part.keys[needed])
            names.append(part.names.select(needed))
            count += len(needed)
        distinct, firsts, numbers = numbered(np.concatenate(keys))
        return cls(sample, narrowed(numbers[owners]), distinct, NameList.join(names).select(firsts))

    def beyond(self, known: Sample) -> Self:
        """The pairs that a union with `known` needs, as if they were all that there is."""
        if self.sample.ceiling < known.ceiling:  # the union may need this ceiling too
            return self
        hashes = self.sample.up_to(known.ceiling)
        new = np.flatnonzero(~locate(known.hashes, hashes)[1])
        if len(new) == len(self.owners):
            return self
        needed, owners = renumbered(self.owners[new], len(self.keys))
        sample = Sample(hashes[new])
        return type(self)(sample, narrowed(owners), self.keys[needed], self.names.select(needed))

    @cached_property
    def counts(self) -> Array:
        """How many sampled pairs each key has."""
        return np.bincount(self.owners.astype(np.intp), minlength=len(self.keys))

    @cached_property
    def ascending_counts(self) -> Array:
        return np.sort(self.counts)

    def rivals(self, samples: int) -> int:
        """How many keys might, with more luck, have got that many samples: those with a fifth."""
        return len(self.keys) - int(self.ascending_counts.searchsorted(-(-samples // 5)))

    @property
    def nbytes(self) -> int:
        return sum(part.nbytes for part in (self.sample.hashes, self.owners, self.keys, self.names))

    def write(self, writer: Writer) -> None:
        names = self.names.unpack()
        order = np.array(sorted(range(len(names)), key=names.__getitem__), np.intp)
        self.sample.write(writer)
        self.names.select(order).write(writer)
        writer.numbers(np.argsort(order)[self.owners])

    @classmethod
    def read(cls, reader: Reader, capacity: int, hasher: Hasher) -> Self:
        sample, (names, unpacked) = Sample.read(reader, capacity), NameList.read_unpacked(reader)
        owners = reader.integers(len(sample.hashes), len(names) - 1)
        return cls(sample, owners, hasher.hash_many(keys_of(unpacked)), names)


NO_PAIRS = Pairs(Sample(), np.empty(0, np.uint8), NO_HASHES, NO_NAMES)
