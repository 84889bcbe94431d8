"""Bloom filter (Bloom, 1970): has this key come before?

A key that was added is always found. With `capacity` keys in it, a key that was not is found at
`false_positive_rate`. Unlike the paper, the filter is an exact set of hashes while that is smaller
than its bits.

Bytes: capacity, rate, bit count, hash count, hasher, a flag, then the bits or the hashes.
"""

import math
from collections.abc import Iterator, Sequence
from typing import Self

import numpy as np
from numpy.typing import NDArray

from sketches.arguments import fraction, whole_number
from sketches.arrays import Array, Hashes, locate
from sketches.codec import Kind, Reader, Writer, require
from sketches.exact import Bitmap, ExactFirst, HashSet
from sketches.keys import Key, Keys


class BloomFilter(ExactFirst[Bitmap]):
    """`estimate` stays finite when every bit is set."""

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
        super().__init__(self.bit_count, seed, secret)

    def add(self, key: Key | int) -> None:
        self._state.add(self.hasher.hash(key))
        self._leave_exact_if_full()

    def __contains__(self, key: Key | int) -> bool:
        return self.hasher.hash(key) in self._state

    def contains_many(self, keys: Keys) -> NDArray[np.bool_]:
        return self._holds(self.hasher.hash_many(keys))

    def estimate_new(self, other: Self) -> float:
        """The number of distinct keys in `other` that this filter does not hold.

        It is exactly 0 when every key of `other` was added here too, but also when this filter
        is too full to tell. `estimate_new_with_error` tells the two apart.
        """
        return self.estimate_new_with_error(other)[0]

    def estimate_new_with_error(self, other: Self) -> tuple[float, float]:
        """`estimate_new` and its standard error in keys, which is infinite for a full filter.

        The error assumes one more observation than was made, so only an exact 0 has none.
        """
        self._require_same_shape(other)
        if isinstance(other._state, HashSet):
            keys, rate = len(other._state), self.current_false_positive_rate
            if rate == 1 or not keys:
                return 0.0, math.inf if keys else 0.0
            unseen = int(np.count_nonzero(~self._holds(other._state.ascending())))
            # False positives hide a known share of the new keys.
            error = math.sqrt((unseen + 1) * rate) / (1 - rate)
            return float(min(unseen / (1 - rate), keys)), error
        # Both terms come from bits, so that the error of this filter's own estimate cancels.
        own, joined = self._as_table(), other._state.copy()
        joined.merge(own)
        bits = self.bit_count
        before, after = bits - own.bits_set(), bits - joined.bits_set() - 1
        error = math.inf
        if after > 0:
            # Linear counting (Whang et al., 1990), on the bits that this filter leaves clear.
            variance = 1 / after - 1 / before - math.log(before / after) / bits
            error = bits / self.hash_count * math.sqrt(max(variance, 0))
        return joined.estimate() - own.estimate(), error

    @property
    def current_false_positive_rate(self) -> float:
        """The chance that a key never added is found now; 0 while the filter is exact."""
        return 0.0 if isinstance(self._state, HashSet) else self._state.false_positive_rate()

    @property
    def bits_set(self) -> int:
        return self._as_table().bits_set()

    def beyond(self, known: Self) -> Self:
        """What this adds to `known`. It stands for this filter only in a merge with that one."""
        return self._without(self._shared_with(known))

    @classmethod
    def thinned(cls, series: Sequence[Self]) -> list[Self]:
        """Each without what both an earlier and a later one hold.

        The merge of the first n is as before, and so is that of the last n.
        """
        with_later = list(cls._shared_with_earlier(series[::-1]))
        with_earlier = zip(series, cls._shared_with_earlier(series), strict=True)
        return [sketch._without(mask & with_later.pop()) for sketch, mask in with_earlier]

    @classmethod
    def _shared_with_earlier(cls, series: Sequence[Self]) -> Iterator[Array]:
        earlier = series[0]._holding(HashSet())
        for sketch in series:
            yield (mask := sketch._shared_with(earlier))
            earlier.merge(sketch._without(mask) if sketch.exact else sketch)

    def _shared_with(self, other: Self) -> Array:
        if isinstance(self._state, HashSet):
            return other._holds(self._state.ascending())
        return self._state.shared_with(other._as_table())

    def _without(self, mask: Array) -> Self:
        if isinstance(self._state, HashSet):
            return self._holding(HashSet(self._state.ascending()[~mask]))
        return self._holding(self._state.without(mask))

    def _holds(self, hashes: Hashes) -> NDArray[np.bool_]:
        if isinstance(self._state, HashSet):
            return locate(self._state.ascending(), hashes)[1]
        return self._state.contains_many(hashes)

    def _estimate(self, table: Bitmap) -> float:
        return table.estimate()

    def _empty_table(self) -> Bitmap:
        return Bitmap(self.bit_count, self.hash_count)

    def _read_table(self, reader: Reader) -> Bitmap:
        return Bitmap.read(reader, self.bit_count, self.hash_count)

    def _shape(self) -> dict[str, object]:
        return {"bit_count": self.bit_count, "hash_count": self.hash_count, **self.hasher.shape()}

    def _write(self, writer: Writer) -> None:
        writer.uint(self.capacity)
        writer.real(self.false_positive_rate)
        writer.uint(self.bit_count, self.hash_count)
        self._write_contents(writer)

    @classmethod
    def _read(cls, reader: Reader, secret: bytes | None) -> Self:
        sketch = cls(reader.uint(), reader.real())
        # The stored sizes rule, because another platform's logarithm may round the other way.
        sketch.bit_count, sketch.hash_count = reader.uint(2**48), reader.uint(64)
        require(sketch.bit_count and sketch.hash_count, "it has no bits or no hash functions")
        sketch._exact_limit = sketch.bit_count // 64
        return sketch._read_contents(reader, secret)
