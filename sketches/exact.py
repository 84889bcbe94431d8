"""Sketches that are an exact set of hashes until a fixed-size table would take less room."""

import copy
from abc import abstractmethod
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Generic, Protocol, Self, TypeVar

import numpy as np

from sketches.arrays import NO_HASHES, Hashes, distinct, locate
from sketches.codec import Reader, Writer, require
from sketches.dictionary import hashes_of
from sketches.grouped import (
    GroupableSketch,
    MergeInput,
    NewRows,
    SketchArray,
    bounds_of,
    sorted_rows,
)
from sketches.hashing import Hasher
from sketches.sketch import HashSketch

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


class _Table(Protocol):
    """A table is the fixed-size form of a sketch: a bitmap, or registers."""

    @property
    def nbytes(self) -> int: ...
    def add(self, value: int) -> bool | None: ...
    def update(self, hashes: Hashes) -> None: ...
    def merge(self, other: Self) -> None: ...
    def copy(self) -> Self: ...
    def write(self, writer: Writer) -> None: ...


Table = TypeVar("Table", bound=_Table)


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

    def merge(
        self, parts: Sequence[MergeInput[Self]], size: int, run: NewRows | None = None
    ) -> Self:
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
