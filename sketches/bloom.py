"""Bloom filter (Bloom, 1970): has this key come before?

A key that was added is always found. With `capacity` keys in it, a key that was not is found at
`false_positive_rate`. Unlike the paper, the filter is an exact set of hashes while that is smaller
than its bits.
"""

import math
from collections.abc import Iterator, Sequence
from typing import Self

import numpy as np
from numpy.typing import NDArray

from sketches.arrays import Array, Hashes, chunks, locate, narrowed
from sketches.codec import Reader, SketchCode, Writer, require
from sketches.exact import ExactFirst
from sketches.hashing import positions, positions_of_one
from sketches.inputs import Key, Keys, fraction, whole_number

# A byte for each bit makes writes quicker, if they are many and those bytes stay in the cache.
_FLAGS_PER_WRITE = 32
_MOST_FLAGS = 2**24
_SPARSE_BYTES_PER_OCTET = 5


class Bitmap:
    """A bitmap is the table of a Bloom filter or linear counter. A hash sets `hash_count` bits."""

    __slots__ = ("_hash_count", "_octets", "_size")

    def __init__(self, size: int, hash_count: int) -> None:
        self._size = size
        self._hash_count = hash_count
        self._octets: Array = np.zeros((size + 7) // 8, np.uint8)

    @property
    def nbytes(self) -> int:
        return self._octets.nbytes

    def __contains__(self, value: int) -> bool:
        octets = self._octets.data
        bits = positions_of_one(value, self._hash_count, self._size)
        return all(octets[bit >> 3] >> (bit & 7) & 1 for bit in bits)

    def contains_many(self, hashes: Hashes) -> NDArray[np.bool_]:
        found = np.empty(len(hashes), np.bool_)
        for chunk in chunks(len(hashes)):
            places, masks = self._address(hashes[chunk])
            found[chunk] = (self._octets[places] & masks).all(axis=0)
        return found

    def add(self, value: int) -> None:
        octets = self._octets.data
        for bit in positions_of_one(value, self._hash_count, self._size):
            octets[bit >> 3] |= 1 << (bit & 7)

    def update(self, hashes: Hashes) -> None:
        if self._size <= min(_FLAGS_PER_WRITE * len(hashes) * self._hash_count, _MOST_FLAGS):
            self._update_by_flags(hashes)
            return
        for chunk in chunks(len(hashes)):
            places, masks = (array.ravel() for array in self._address(hashes[chunk]))
            # Of several writes to one byte only the last stays. Repeating those that were lost
            # is still faster than `np.bitwise_or.at`.
            while len(places):
                self._octets[places] = self._octets.take(places) | masks
                lost = np.flatnonzero(self._octets.take(places) & masks == 0)
                places, masks = places[lost], masks[lost]

    def merge(self, other: "Bitmap") -> None:
        other._set_in(self._octets)

    def shared_with(self, other: "Bitmap") -> Array:
        """Returns the bits that both bitmaps have, as a mask for `without`."""
        shared: Array = self._octets & other._octets
        return shared

    def without(self, mask: Array) -> "Bitmap":
        """Returns a read-only bitmap without the mask's bits, which is smaller if few are left."""
        rest = Bitmap(self._size, self._hash_count)
        rest._octets = self._octets ^ mask
        if np.count_nonzero(rest._octets) * _SPARSE_BYTES_PER_OCTET >= rest.nbytes:
            return rest
        places = np.flatnonzero(rest._octets != 0)
        return _SparseBitmap(self, narrowed(places), rest._octets[places])

    def bits_set(self) -> int:
        whole = len(self._octets) // 8 * 8
        words, rest = self._octets[:whole].view(np.uint64), self._octets[whole:]
        return int(np.bitwise_count(words).sum()) + int(np.bitwise_count(rest).sum())

    def estimate(self) -> float:
        """Returns the number of distinct hashes. A full bitmap counts as half a bit clear."""
        clear = max(self._size - self.bits_set(), 0.5)
        return self._size / self._hash_count * math.log(self._size / clear)

    def false_positive_rate(self) -> float:
        return (self.bits_set() / self._size) ** self._hash_count

    def write(self, writer: Writer) -> None:
        writer.raw(self._octets.tobytes())

    @classmethod
    def read(cls, reader: Reader, size: int, hash_count: int) -> Self:
        data = reader.raw((size + 7) // 8)
        require(data[-1] >> ((size - 1) % 8 + 1) == 0, "a bit past the end is set")
        bitmap = cls(size, hash_count)
        bitmap._octets[:] = np.frombuffer(data, np.uint8)
        return bitmap

    def _set_in(self, octets: Array) -> None:
        """Sets this bitmap's bits in the bytes of another."""
        octets |= self._octets

    def _update_by_flags(self, hashes: Hashes) -> None:
        """Sets the bits of many hashes by way of a temporary array with a byte for each bit."""
        flags = np.zeros(self._size, np.bool_)
        for chunk in chunks(len(hashes)):
            flags[positions(hashes[chunk], self._hash_count, self._size).ravel()] = True
        self._octets |= np.packbits(flags, bitorder="little")

    def _address(self, hashes: Hashes) -> tuple[Array, Array]:
        """Returns the byte of each bit that the hashes set, and the bit's mask in that byte."""
        bits = positions(hashes, self._hash_count, self._size)
        return bits >> 3, np.uint8(1) << (bits.astype(np.uint8) & 7)


class _SparseBitmap(Bitmap):
    """A sparse bitmap holds only the bytes that are not zero, and is read-only."""

    __slots__ = ("_places", "_values")

    def __init__(self, like: Bitmap, places: Array, values: Array) -> None:
        self._size, self._hash_count = like._size, like._hash_count
        self._places, self._values = places, values

    @property
    def nbytes(self) -> int:
        return self._places.nbytes + self._values.nbytes

    @property
    def _octets(self) -> Array:  # type: ignore[override]
        octets = np.zeros((self._size + 7) // 8, np.uint8)
        self._set_in(octets)
        octets.flags.writeable = False
        return octets

    def shared_with(self, other: Bitmap) -> Array:
        shared: Array = self._values & other._octets.take(self._places)
        return shared

    def without(self, mask: Array) -> Bitmap:
        left = np.flatnonzero(self._values != mask)
        return _SparseBitmap(self, self._places[left], (self._values ^ mask)[left])

    def _set_in(self, octets: Array) -> None:
        octets[self._places.astype(np.intp)] |= self._values


class BloomFilter(ExactFirst[Bitmap]):
    """A Bloom filter says whether a key came before. Its `estimate` is finite even when full."""

    _CODE = SketchCode.BloomFilter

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
        self._add_key(key)

    def __contains__(self, key: Key | int) -> bool:
        value = self.hasher.hash(key)
        return self._has_hash(value) if self._table is None else value in self._table

    def contains_many(self, keys: Keys) -> NDArray[np.bool_]:
        return self._holds(self.hasher.hash_many(keys))

    def estimate_new(self, other: Self) -> float:
        """Returns the number of distinct keys in `other` that this filter does not hold.

        It is exactly 0 when every key of `other` was added here too, but also when this filter is
        too full to tell. `estimate_new_with_error` tells the two apart.
        """
        return self.estimate_new_with_error(other)[0]

    def estimate_new_with_error(self, other: Self) -> tuple[float, float]:
        """Returns `estimate_new` and its standard error in keys, which is infinite when full.

        The error assumes one more observation than was made, so only an exact 0 has none.
        """
        self._require_mergeable(other)
        if other._table is None:
            hashes = other._hashes()
            keys, rate = len(hashes), self.current_false_positive_rate
            if rate == 1 or not keys:
                return 0.0, math.inf if keys else 0.0
            unseen = int(np.count_nonzero(~self._holds(hashes)))
            # False positives hide a known share of the new keys.
            error = math.sqrt((unseen + 1) * rate) / (1 - rate)
            return float(min(unseen / (1 - rate), keys)), error
        # Both terms come from bits, so that the error of this filter's own estimate cancels.
        own, joined = self._as_table(), self._empty_table()
        joined.merge(own)
        joined.merge(other._table)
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
        """Returns the chance that a key that was never added is found. It is 0 while exact."""
        return 0.0 if self._table is None else self._table.false_positive_rate()

    @property
    def bits_set(self) -> int:
        return self._as_table().bits_set()

    def beyond(self, known: Self) -> Self:
        """Returns what this filter adds to `known`. It is of use only in a merge with `known`."""
        return self._without(self._shared_with(known))

    @classmethod
    def thinned(cls, series: Sequence[Self]) -> list[Self]:
        """Returns each filter without what both an earlier and a later one hold.

        For any n, the merge of the first n is the same as before, and so is that of the last n.
        """
        with_later = list(cls._shared_with_earlier(series[::-1]))
        with_earlier = zip(series, cls._shared_with_earlier(series), strict=True)
        return [sketch._without(mask & with_later.pop()) for sketch, mask in with_earlier]

    @classmethod
    def _shared_with_earlier(cls, series: Sequence[Self]) -> Iterator[Array]:
        """Yields, for each filter, a mask of what the filters before it hold too."""
        earlier = series[0]._holding()
        for sketch in series:
            yield (mask := sketch._shared_with(earlier))
            earlier.merge(sketch._without(mask) if sketch.exact else sketch)

    def _shared_with(self, other: Self) -> Array:
        """Returns a mask of this filter's hashes, or else its bits, that `other` has too."""
        if self._table is None:
            return other._holds(self._hashes())
        return self._table.shared_with(other._as_table())

    def _without(self, mask: Array) -> Self:
        if self._table is None:
            return self._holding(self._hashes()[~mask])
        return self._holding(table=self._table.without(mask))

    def _holds(self, hashes: Hashes) -> NDArray[np.bool_]:
        if self._table is None:
            return locate(self._hashes(), hashes)[1]
        return self._table.contains_many(hashes)

    def _estimate(self, table: Bitmap) -> float:
        return table.estimate()

    def _empty_table(self) -> Bitmap:
        return Bitmap(self.bit_count, self.hash_count)

    def _read_table(self, reader: Reader) -> Bitmap:
        return Bitmap.read(reader, self.bit_count, self.hash_count)

    def _merge_settings(self) -> dict[str, object]:
        return {
            "bit_count": self.bit_count,
            "hash_count": self.hash_count,
            **self.hasher.merge_settings(),
        }

    def _write(self, writer: Writer) -> None:
        writer.uint(self.capacity)
        writer.real(self.false_positive_rate)
        writer.uint(self.bit_count, self.hash_count)
        self._write_contents(writer)

    @classmethod
    def _read(cls, reader: Reader, secret: bytes | None) -> Self:
        sketch = cls(reader.uint(), reader.real())
        # The stored sizes are used, because another platform's logarithm may round the other way.
        sketch.bit_count, sketch.hash_count = reader.uint(2**48), reader.uint(64)
        require(sketch.bit_count and sketch.hash_count, "it has no bits or no hash functions")
        sketch._exact_limit = sketch.bit_count // 64
        return sketch._read_contents(reader, secret)
