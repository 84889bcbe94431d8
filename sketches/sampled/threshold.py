"""A hash-threshold sample (bottom-k): every distinct hash up to a ceiling, and none above it.

The ceiling sits just below the first hash that did not fit. So the sample depends only on the set
of hashes, never on their order or on how the stream was split.
"""

from collections.abc import Iterator, Sequence
from typing import NamedTuple, Self

import numpy as np

from sketches.arrays import MAX_UINT64, NO_HASHES, Hashes, distinct
from sketches.codec import Reader, Writer, require

MAX_CAPACITY = 2**32


class Sample(NamedTuple):
    hashes: Hashes = NO_HASHES
    ceiling: int = MAX_UINT64

    @classmethod
    def union(cls, parts: Sequence[Self], capacity: int) -> Self:
        ceiling = min(part.ceiling for part in parts)
        waiting, count = [NO_HASHES], 0
        for index, part in enumerate(parts, 1):
            waiting.append(part.up_to(ceiling))
            count += len(waiting[-1])
            # Lowering the ceiling as we go spares sorting most of the later parts.
            if count > 2 * capacity or index == len(parts):
                hashes = distinct(*waiting)
                if len(hashes) > capacity:
                    hashes, ceiling = hashes[:capacity].copy(), int(hashes[capacity]) - 1
                waiting, count = [hashes], 0
        return cls(waiting[0], ceiling)

    @classmethod
    def unions_after(cls, series: Sequence[Self], capacity: int) -> Iterator[Self]:
        """For each sample, from the last to the first, the union of those after it."""
        later = cls()
        for sample in series[:0:-1]:
            yield later
            later = cls.union([later, sample], capacity)
        yield later

    @property
    def exact(self) -> bool:
        return self.ceiling == MAX_UINT64

    @property
    def rate(self) -> float:
        """The chance that a hash is in the sample."""
        return (self.ceiling + 1) / 2**64

    def up_to(self, ceiling: int) -> Hashes:
        return self.hashes[: self.hashes.searchsorted(np.uint64(ceiling), "right")]

    def write(self, writer: Writer) -> None:
        writer.uint(MAX_UINT64 - self.ceiling)
        writer.ascending(self.hashes)

    @classmethod
    def read(cls, reader: Reader, capacity: int) -> Self:
        ceiling = MAX_UINT64 - reader.uint()
        sample = cls(reader.ascending(ceiling), ceiling)
        size = len(sample.hashes)
        require(size == capacity or (sample.exact and size < capacity), "its sample is mis-sized")
        return sample
