"""Bloom filter (Bloom, 1970): has this key come before?

A key that was added is always found. With `capacity` keys in it, a key that was not is found at
`false_positive_rate`. Unlike the paper, the filter is an exact set of hashes while that is smaller
than its bits.

Bytes: capacity, rate, bit count, hash count, hasher, a flag, then the bits or the hashes.
"""

import math
from collections.abc import Iterable
from typing import Self

import numpy as np
from numpy.typing import NDArray

from sketches.arguments import fraction, whole_number
from sketches.arrays import Hashes, distinct, locate
from sketches.bitmap import Bitmap
from sketches.codec import Kind, Reader, Writer, require
from sketches.hashing import Hasher
from sketches.hashset import HashSet
from sketches.keys import Key
from sketches.sketch import HashSketch


class BloomFilter(HashSketch):
    _KIND = Kind.BloomFilter

    def __init__(
        self,
        capacity: int,
        false_positive_rate: float = 0.03,
        *,
        seed: int = 0,
        secret: bytes | None = None,
    ) -> None:
        self.capacity = whole_number("capacity", capacity, 1, 2**40)
        self.false_positive_rate = rate = fraction("false_positive_rate", false_positive_rate)
        self.hash_count = max(1, round(-math.log2(rate)))
        # Solved for the rounded hash count, so that the rate is met and not just approached.
        bits_per_key = -self.hash_count / math.log1p(-(rate ** (1 / self.hash_count)))
        self.bit_count = math.ceil(self.capacity * bits_per_key)
        self.hasher = Hasher(seed, secret)
        self._state: HashSet | Bitmap = HashSet()

    def add(self, key: Key) -> None:
        self._state.add(self.hasher.hash(key))
        self._leave_exact_if_full()

    def __contains__(self, key: Key) -> bool:
        return self.hasher.hash(key) in self._state

    def contains_many(self, keys: Iterable[Key]) -> NDArray[np.bool_]:
        return self._holds(self.hasher.hash_many(keys))

    def estimate(self) -> float:
        """The number of distinct keys. It stays finite when every bit is set."""
        if isinstance(self._state, HashSet):
            return float(len(self._state))
        return self._state.estimate()

    def estimate_new(self, other: Self) -> float:
        """The number of distinct keys in `other` that this filter does not hold.

        It is exactly 0 when every key of `other` was added here too.
        """
        self._require_same_shape(other)
        if isinstance(other._state, HashSet):
            unseen = np.count_nonzero(~self._holds(other._state.ascending()))
            if not unseen:
                return 0.0
            # False positives hide a known share of the new keys.
            return float(min(unseen / (1 - self.current_false_positive_rate), len(other._state)))
        # Both terms come from bits, so that the error of this filter's own estimate cancels.
        own, joined = self._as_bitmap(), other._state.copy()
        joined.merge(own)
        return joined.estimate() - own.estimate()

    @property
    def current_false_positive_rate(self) -> float:
        """The chance that a key never added is found now; 0 while the filter is exact."""
        return 0.0 if isinstance(self._state, HashSet) else self._state.false_positive_rate()

    @property
    def bits_set(self) -> int:
        return self._as_bitmap().bits_set()

    @property
    def nbytes(self) -> int:
        return self._state.nbytes

    @property
    def _exact_limit(self) -> int:
        return self.bit_count // 64

    def _holds(self, hashes: Hashes) -> NDArray[np.bool_]:
        if isinstance(self._state, HashSet):
            return locate(self._state.ascending(), hashes)[1]
        return self._state.contains_many(hashes)

    def _add_hashes(self, hashes: Hashes) -> None:
        self._state.update(hashes)
        self._leave_exact_if_full()

    def _leave_exact_if_full(self) -> None:
        if isinstance(self._state, HashSet) and len(self._state) > self._exact_limit:
            self._state = self._as_bitmap()

    def _as_bitmap(self) -> Bitmap:
        if isinstance(self._state, Bitmap):
            return self._state
        bitmap = Bitmap(self.bit_count, self.hash_count)
        bitmap.update(self._state.ascending())
        return bitmap

    def _shape(self) -> dict[str, object]:
        return {"bit_count": self.bit_count, "hash_count": self.hash_count, **self.hasher.shape()}

    def _merge(self, others: list[Self]) -> None:
        exact = []
        for other in others:
            if isinstance(other._state, HashSet):
                exact.append(other._state.ascending())
            else:
                self._state = self._as_bitmap()
                self._state.merge(other._state)
        if exact:
            self._add_hashes(distinct(*exact))

    def _detach(self) -> None:
        self._state = self._state.copy()

    def _write(self, writer: Writer) -> None:
        writer.uint(self.capacity)
        writer.real(self.false_positive_rate)
        writer.uint(self.bit_count, self.hash_count)
        self.hasher.write(writer)
        writer.uint(isinstance(self._state, Bitmap))
        self._state.write(writer)

    @classmethod
    def _read(cls, reader: Reader, secret: bytes | None) -> Self:
        sketch = cls(reader.uint(), reader.real())
        # The stored sizes rule, because another platform's logarithm may round the other way.
        sketch.bit_count, sketch.hash_count = reader.uint(2**48), reader.uint(64)
        require(sketch.bit_count and sketch.hash_count, "it has no bits or no hash functions")
        sketch.hasher = Hasher.read(reader, secret)
        if reader.flag():
            sketch._state = Bitmap.read(reader, sketch.bit_count, sketch.hash_count)
        else:
            sketch._state = HashSet.read(reader, sketch._exact_limit)
        return sketch
