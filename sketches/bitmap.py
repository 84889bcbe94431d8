"""The bits of a Bloom filter or a linear counter, in which each hash sets `hash_count` bits."""

import math
from typing import Self

import numpy as np
from numpy.typing import NDArray

from sketches.arrays import Array, Hashes, chunks, narrowed
from sketches.codec import Reader, Writer, require
from sketches.hashing import positions, positions_of_one

# A byte for each bit makes writes quicker, if they are many and those bytes stay in the cache.
_FLAGS_PER_WRITE = 32
_MOST_FLAGS = 2**24
_SPARSE_BYTES_PER_OCTET = 5


class Bitmap:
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
        """A mask for `without`: the bits that both have."""
        shared: Array = self._octets & other._octets
        return shared

    def without(self, mask: Array) -> "Bitmap":
        """In less room if few bits are left. The result is not to be changed."""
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
        """Distinct hashes, from the share of clear bits; a full map counts as half a bit clear."""
        clear = max(self._size - self.bits_set(), 0.5)
        return self._size / self._hash_count * math.log(self._size / clear)

    def false_positive_rate(self) -> float:
        return (self.bits_set() / self._size) ** self._hash_count

    def copy(self) -> "Bitmap":
        twin = Bitmap(self._size, self._hash_count)
        twin.merge(self)
        return twin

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
        octets |= self._octets

    def _update_by_flags(self, hashes: Hashes) -> None:
        flags = np.zeros(self._size, np.bool_)
        for chunk in chunks(len(hashes)):
            flags[positions(hashes[chunk], self._hash_count, self._size).ravel()] = True
        self._octets |= np.packbits(flags, bitorder="little")

    def _address(self, hashes: Hashes) -> tuple[Array, Array]:
        bits = positions(hashes, self._hash_count, self._size)
        return bits >> 3, np.uint8(1) << (bits.astype(np.uint8) & 7)


class _SparseBitmap(Bitmap):
    """Only the octets that are not zero. Writing to it raises."""

    __slots__ = ("_places", "_values")

    def __init__(self, like: Bitmap, places: Array, values: Array) -> None:
        self._size, self._hash_count = like._size, like._hash_count
        self._places, self._values = places, values

    @property
    def nbytes(self) -> int:
        return self._places.nbytes + self._values.nbytes

    @property
    def _octets(self) -> Array:  # type: ignore[override]
        octets = self.copy()._octets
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
