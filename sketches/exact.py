"""Sketches that are an exact set of hashes until a fixed-size table would take less room."""

import copy
import math
from abc import abstractmethod
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Generic, Self, TypeVar

import numpy as np
from numpy.typing import NDArray

from sketches.arrays import NO_HASHES, Array, Hashes, chunks, distinct, locate, narrowed
from sketches.codec import Reader, Writer, require
from sketches.dictionary import hashes_of
from sketches.grouped import GroupableSketch, Part, Run, SketchArray, bounds_of, sorted_rows
from sketches.hashing import Hasher, positions, positions_of_one
from sketches.sketch import HashSketch

# The bits of a Bloom filter or a linear counter, in which each hash sets `hash_count` bits.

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


# An exact set of hashes, which is how the distinct counter and the Bloom filter begin.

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


# The registers of LogLog and HyperLogLog.
#
# A hash's low `precision` bits choose a register. Its rank is one more than the trailing zeros of
# the other bits, and the register keeps the greatest rank that it has seen.

_HALF_BYTE = np.uint8(15)


class Registers:
    """A byte each in memory. `bits` limits the rank, and is the width that version 1 stored."""

    __slots__ = ("_bits", "_histogram", "_max_rank", "_precision", "values")

    def __init__(self, precision: int, bits: int) -> None:
        self._precision = precision
        self._bits = bits
        self._max_rank = min(65 - precision, (1 << bits) - 1)
        self._histogram: list[int] | None = None
        self.values = np.zeros(1 << precision, np.uint8)

    @property
    def nbytes(self) -> int:
        return self.values.nbytes

    def add(self, value: int) -> bool:
        """Whether a register rose."""
        index = value & (len(self.values) - 1)
        rest = value >> self._precision | 1 << (self._max_rank - 1)
        rank, prior = (rest & -rest).bit_length(), self.values.item(index)
        if rank <= prior:
            return False
        self.values[index] = rank
        if self._histogram:
            self._histogram[prior] -= 1
            self._histogram[rank] += 1
        return True

    def update(self, hashes: Hashes) -> None:
        self._histogram = None
        for chunk in chunks(len(hashes)):
            part = hashes[chunk]
            rest = part >> np.uint64(self._precision) | np.uint64(1 << (self._max_rank - 1))
            ranks = np.bitwise_count(rest ^ (rest - np.uint64(1)))
            np.maximum.at(self.values, part.view(np.int64) & (len(self.values) - 1), ranks)

    def merge(self, other: Self) -> None:
        self._histogram = None
        np.maximum(self.values, other.values, out=self.values)

    def histogram(self) -> list[int]:
        """How many registers hold each rank, from 0 to the greatest possible."""
        if self._histogram is None:
            self._histogram = np.bincount(self.values, minlength=self._max_rank + 1).tolist()
        return self._histogram

    def copy(self) -> Self:
        twin = type(self)(self._precision, self._bits)
        twin.merge(self)
        return twin

    def write(self, writer: Writer) -> None:
        """Half a byte each, above the least. Whole bytes in a pattern also compress well."""
        least = int(self.values.min())
        above = self.values - np.uint8(least)
        halves = np.minimum(above, _HALF_BYTE)
        writer.uint(least)
        writer.raw((halves[::2] | halves[1::2] << 4).tobytes())
        writer.raw((above[halves == _HALF_BYTE] - _HALF_BYTE).tobytes())

    @classmethod
    def read(cls, reader: Reader, precision: int, bits: int) -> Self:
        count = 1 << precision
        values = reader.packed(count, bits) if reader.version == 1 else _read_halves(reader, count)
        registers = cls(precision, bits)
        require(values.max() <= registers._max_rank, "a register holds an impossible rank")
        registers.values = values.astype(np.uint8)
        return registers


def _read_halves(reader: Reader, count: int) -> Array:
    least, pairs = reader.uint(64), np.frombuffer(reader.raw(count // 2), np.uint8)
    values = np.empty(count, np.uint16)
    values[::2], values[1::2] = pairs & _HALF_BYTE, pairs >> 4
    high = np.flatnonzero(values == _HALF_BYTE)
    values[high] += np.frombuffer(reader.raw(len(high)), np.uint8)
    return values + np.uint16(least)


Table = TypeVar("Table", Bitmap, Registers)


class ExactFirst(GroupableSketch["HashSets"], HashSketch, Generic[Table]):
    """Which form it has depends only on the set of keys, so equal sets give equal bytes."""

    def __init__(self, stored_bits: int, seed: int, secret: bytes | None) -> None:
        self.hasher = Hasher(seed, secret)
        self._exact_limit = stored_bits // 64
        self._state: HashSet | Table = HashSet()

    def estimate(self) -> float:
        """The number of distinct keys."""
        if isinstance(self._state, HashSet):
            return float(len(self._state))
        return self._estimate(self._state)

    @property
    def exact(self) -> bool:
        return isinstance(self._state, HashSet)

    @property
    def nbytes(self) -> int:
        return self._state.nbytes

    def as_array(self) -> "HashSets":
        blank = self._holding(HashSet())
        if isinstance(self._state, HashSet):
            return HashSets(np.array([0, len(self._state)]), blank, self._state.ascending())
        return HashSets(np.array([0, 0]), blank, NO_HASHES, {0: self._state})

    def with_array(self, array: "HashSets") -> Self:
        return self._holding(array.tables[0] if array.tables else HashSet(array.hashes))

    def _holding(self, state: HashSet | Table) -> Self:
        twin = copy.copy(self)
        twin._state = state
        return twin

    @abstractmethod
    def _estimate(self, table: Table) -> float: ...

    @abstractmethod
    def _empty_table(self) -> Table: ...

    @abstractmethod
    def _read_table(self, reader: Reader) -> Table: ...

    def _as_table(self) -> Table:
        if not isinstance(self._state, HashSet):
            return self._state
        table = self._empty_table()
        table.update(self._state.ascending())
        return table

    def _add_hashes(self, hashes: Hashes) -> None:
        # A long batch nearly always ends the exact phase, so only its start is worth sorting.
        start = max(4 * self._exact_limit, 4096) if self.exact else 0
        for part in hashes[:start], hashes[start:]:
            if len(part):
                self._state.update(part)
                self._leave_exact_if_full()

    def _leave_exact_if_full(self) -> None:
        if isinstance(self._state, HashSet) and len(self._state) > self._exact_limit:
            self._state = self._as_table()

    def _merge(self, others: list[Self]) -> None:
        sets = []
        for other in others:
            if isinstance(other._state, HashSet):
                sets.append(other._state.ascending())
            else:
                self._state = self._as_table()
                self._state.merge(other._state)
        if isinstance(self._state, HashSet):
            self._state = HashSet(distinct(self._state.ascending(), *sets))
            self._leave_exact_if_full()
        elif sets:
            self._state.update(distinct(*sets))

    def _detach(self) -> None:
        self._state = self._state.copy()

    def _write_contents(self, writer: Writer) -> None:
        self.hasher.write(writer)
        writer.uint(not self.exact)
        self._state.write(writer)

    def _read_contents(self, reader: Reader, secret: bytes | None) -> Self:
        self.hasher = Hasher.read(reader, secret)
        if reader.flag():
            self._state = self._read_table(reader)
        else:
            self._state = HashSet.read(reader, self._exact_limit)
        return self


@dataclass(frozen=True, eq=False)
class HashSets(SketchArray):
    """The rows are the ascending hashes of the groups that are still exact."""

    blank: ExactFirst[Any]
    hashes: Hashes
    tables: Mapping[int, Any] = field(default_factory=dict)
    """Of the other groups, which have no rows."""

    @property
    def nbytes(self) -> int:
        return self.hashes.nbytes + sum(table.nbytes for table in self.tables.values())

    def merge(self, parts: Sequence[Part[Self]], size: int, run: Run | None = None) -> Self:
        pieces = [(part.row_groups(), part.array.hashes) for part in parts]
        if run is not None:
            pieces.append((run.groups, hashes_of(run.keys, self.blank.hasher)))
        exact = self._union(pieces, size)
        earlier = defaultdict(list)
        for array, targets in parts:
            for group, table in array.tables.items():
                earlier[targets.item(group)].append(table)
        sizes = np.diff(exact.bounds)
        is_table = sizes > self.blank._exact_limit
        is_table[list(earlier)] = True
        tables = {}
        for group in np.flatnonzero(is_table).tolist():
            table = tables[group] = self.blank._empty_table()
            for other in earlier[group]:
                table.merge(other)
            table.update(exact.hashes[exact.rows(group)])
        hashes = exact.hashes[np.repeat(~is_table, sizes)] if tables else exact.hashes
        bounds = np.concatenate([[0], np.cumsum(sizes * ~is_table)])
        return replace(self, bounds=bounds, hashes=hashes, tables=tables)

    def _union(self, pieces: list[tuple[Any, Hashes]], size: int) -> Self:
        """However many hashes that gives a group."""
        if size <= 1:
            hashes = distinct(NO_HASHES, *(hashes for _, hashes in pieces))
            return replace(self, bounds=np.array([0, len(hashes)])[: size + 1], hashes=hashes)
        groups, hashes = map(np.concatenate, zip(*pieces, strict=True))
        *_, groups, hashes = sorted_rows(groups, hashes, size)
        return replace(self, bounds=bounds_of(groups, size), hashes=hashes)

    def select(self, group: int) -> Self:
        hashes = self.hashes[self.rows(group)]
        tables = {0: self.tables[group]} if group in self.tables else {}
        return replace(self, bounds=np.array([0, len(hashes)]), hashes=hashes, tables=tables)

    def write(self, writer: Writer) -> None:
        writer.grouped(self.hashes, self.bounds)
        writer.ascending(np.array(groups := sorted(self.tables), np.intp))
        for group in groups:
            self.tables[group].write(writer)

    def read(self, reader: Reader, size: int) -> Self:
        hashes, bounds = reader.grouped(size)
        groups, sizes = reader.ascending(size - 1).tolist(), np.diff(bounds)
        fits = (sizes <= self.blank._exact_limit).all() and not sizes[groups].any()
        require(fits, "it holds more hashes than its size allows")
        tables = {group: self.blank._read_table(reader) for group in groups}
        return replace(self, bounds=bounds, hashes=hashes, tables=tables)
