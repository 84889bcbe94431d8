"""An exact set of hashes, which is how the distinct counter and the Bloom filter begin."""

from typing import Self

import numpy as np

from sketches.arrays import NO_HASHES, Hashes, distinct, locate
from sketches.codec import Reader, Writer, require

_BYTES_PER_RECENT = 80


class HashSet:
    """A sorted array, which is replaced but never changed, and a few recent arrivals."""

    __slots__ = ("_recent", "_sorted")

    def __init__(self, ascending: Hashes = NO_HASHES) -> None:
        self._sorted = ascending
        self._recent: set[int] = set()

    def __len__(self) -> int:
        return len(self._sorted) + len(self._recent)

    def __contains__(self, value: int) -> bool:
        place = self._sorted.searchsorted(np.uint64(value))
        held = place < len(self._sorted) and self._sorted.item(place) == value
        return bool(held) or value in self._recent

    @property
    def nbytes(self) -> int:
        return self._sorted.nbytes + _BYTES_PER_RECENT * len(self._recent)

    def add(self, value: int) -> bool:
        """Whether the value is new."""
        if value in self:
            return False
        self._recent.add(value)
        if len(self._recent) > self._recent_limit():
            self._sorted, self._recent = self.ascending(), set()
        return True

    def update(self, hashes: Hashes) -> None:
        if len(self._recent) + len(hashes) > self._recent_limit():
            self._sorted, self._recent = distinct(self.ascending(), hashes), set()
        else:
            self._recent.update(hashes[~locate(self._sorted, hashes)[1]].tolist())

    def ascending(self) -> Hashes:
        if not self._recent:
            return self._sorted
        return distinct(self._sorted, np.fromiter(self._recent, np.uint64, len(self._recent)))

    def copy(self) -> Self:
        return type(self)(self.ascending())

    def write(self, writer: Writer) -> None:
        writer.ascending(self.ascending())

    @classmethod
    def read(cls, reader: Reader, limit: int) -> Self:
        hashes = reader.ascending()
        require(len(hashes) <= limit, "it holds more hashes than its size allows")
        return cls(hashes)

    def _recent_limit(self) -> int:
        # Growing with the array keeps the cost of sorting constant for each hash.
        return len(self._sorted) // 16
