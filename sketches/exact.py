"""This module holds the base of the Bloom filter and of the distinct counters.

Each is an exact set of hashes until a fixed-size table would take less room. `ExactFirst` is one
such sketch, and `HashSets` is an array of them.
"""

import copy
from abc import abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any, Generic, Protocol, Self, TypeVar

import numpy as np

from sketches.arrays import NO_HASHES, Hashes, distinct, locate
from sketches.codec import Reader, Writer, require
from sketches.dictionary import hashes_of
from sketches.grouped import (
    GroupableSketch,
    MergeInputs,
    NewRows,
    SketchArray,
    bounds_of,
    collect_by_group,
    sorted_rows,
)
from sketches.hashing import Hasher
from sketches.inputs import Key
from sketches.sketch import HashSketch

_BYTES_PER_RECENT = 80
# Letting more hashes wait as the sorted array grows keeps the cost of sorting the same for each.
_SORTED_PER_RECENT = 16
_TOO_MANY_HASHES = "it holds more hashes than its size allows"


class _Table(Protocol):
    """A table is the fixed-size form of a sketch: a bitmap, or registers."""

    @property
    def nbytes(self) -> int: ...
    def add(self, value: int) -> bool | None: ...
    def update(self, hashes: Hashes) -> None: ...
    def merge(self, other: Self) -> None: ...
    def write(self, writer: Writer) -> None: ...


Table = TypeVar("Table", bound=_Table)


class ExactFirst(GroupableSketch["HashSets"], HashSketch, Generic[Table]):
    """Such a sketch holds its keys' hashes exactly, and moves to a table once there are too many.

    Which form it has depends only on the set of keys, so equal sets give equal bytes.
    """

    _table: Table | None
    _sorted: Hashes
    """The hashes of an exact sketch. The array may be shared, so it is replaced, never changed."""
    _recent: set[int]
    """Further hashes, which wait so that `_sorted` is not sorted again for every new key."""

    def __init__(self, table_bits: int, seed: int, secret: bytes | None) -> None:
        self.hasher = Hasher(seed, secret)
        self._exact_limit = table_bits // 64
        self._hold()

    def estimate(self) -> float:
        """Returns the number of distinct keys."""
        if self._table is None:
            return float(len(self._sorted) + len(self._recent))
        return self._estimate(self._table)

    @property
    def exact(self) -> bool:
        return self._table is None

    @property
    def nbytes(self) -> int:
        if self._table is None:
            return self._sorted.nbytes + _BYTES_PER_RECENT * len(self._recent)
        return self._table.nbytes

    def as_array(self) -> "HashSets":
        hashes, tables = self._hashes(), {} if self._table is None else {0: self._table}
        return HashSets(np.array([0, len(hashes)]), self._holding(), hashes, tables)

    def with_array(self, array: "HashSets") -> Self:
        return self._holding(array.hashes, array.tables.get(0))

    @abstractmethod
    def _estimate(self, table: Table) -> float: ...

    @abstractmethod
    def _empty_table(self) -> Table: ...

    @abstractmethod
    def _read_table(self, reader: Reader) -> Table: ...

    def _hold(self, ascending: Hashes = NO_HASHES, table: Table | None = None) -> None:
        """Replaces the contents with either the hashes or the table."""
        self._sorted, self._recent, self._table = ascending, set(), table

    def _holding(self, ascending: Hashes = NO_HASHES, table: Table | None = None) -> Self:
        """Returns a sketch with these settings and either the hashes or the table."""
        twin = copy.copy(self)
        twin._hold(ascending, table)
        return twin

    def _hashes(self) -> Hashes:
        """Returns the hashes of an exact sketch, ascending. A sketch with a table has none."""
        if not self._recent:
            return self._sorted
        return distinct(self._sorted, np.fromiter(self._recent, np.uint64, len(self._recent)))

    def _has_hash(self, value: int) -> bool:
        """Returns whether an exact sketch holds this hash."""
        place = self._sorted.searchsorted(np.uint64(value))
        is_sorted_in = place < len(self._sorted) and self._sorted.item(place) == value
        return bool(is_sorted_in) or value in self._recent

    def _as_table(self) -> Table:
        """Returns the sketch's table, or a new one with the hashes of an exact sketch."""
        if self._table is not None:
            return self._table
        table = self._empty_table()
        table.update(self._hashes())
        return table

    def _add_key(self, key: Key | int) -> bool | None:
        """Adds one key, and returns whether the sketch changed. A bitmap does not say."""
        value = self.hasher.hash(key)
        if self._table is not None:
            return self._table.add(value)
        if self._has_hash(value):
            return False
        self._recent.add(value)
        if len(self._recent) > len(self._sorted) // _SORTED_PER_RECENT:
            self._hold(self._hashes())
        self._leave_exact_if_full()
        return True

    def _add_hashes(self, hashes: Hashes) -> None:
        if self._table is None:
            # A long batch nearly always ends the exact phase, so only its start is worth sorting.
            start = max(4 * self._exact_limit, 4096)
            self._update(hashes[:start])
            hashes = hashes[start:]
        if len(hashes):
            self._update(hashes)

    def _update(self, hashes: Hashes) -> None:
        """Adds the hashes to whichever form the sketch has."""
        if self._table is not None:
            self._table.update(hashes)
        elif len(self._recent) + len(hashes) > len(self._sorted) // _SORTED_PER_RECENT:
            self._hold(distinct(self._hashes(), hashes))
        else:
            self._recent.update(hashes[~locate(self._sorted, hashes)[1]].tolist())
        self._leave_exact_if_full()

    def _leave_exact_if_full(self) -> None:
        if len(self._sorted) + len(self._recent) > self._exact_limit:
            self._hold(table=self._as_table())

    def _merge(self, others: list[Self]) -> None:
        for other in others:
            if other._table is not None:
                table = self._as_table()
                table.merge(other._table)
                self._hold(table=table)
        sets = [other._hashes() for other in others if other.exact]
        if self._table is None:
            self._hold(distinct(self._hashes(), *sets))
            self._leave_exact_if_full()
        elif sets:
            self._table.update(distinct(*sets))

    def _detach(self) -> None:
        shared = copy.copy(self)
        self._hold()
        self._merge([shared])

    def _write_contents(self, writer: Writer) -> None:
        """Writes the hasher, and then the hashes or the table."""
        self.hasher.write(writer)
        writer.uint(not self.exact)
        if self._table is None:
            writer.ascending(self._hashes())
        else:
            self._table.write(writer)

    def _read_contents(self, reader: Reader, secret: bytes | None) -> Self:
        """Fills this empty sketch with what `_write_contents` wrote, and returns it."""
        self.hasher = Hasher.read(reader, secret)
        if reader.flag():
            self._hold(table=self._read_table(reader))
        else:
            self._hold(reader.ascending())
            require(len(self._sorted) <= self._exact_limit, _TOO_MANY_HASHES)
        return self


@dataclass(frozen=True, eq=False)
class HashSets(SketchArray):
    """This array's rows are the ascending hashes of the groups that are still exact."""

    _PER_ROW = ("hashes",)
    _PER_GROUP = ("tables",)

    blank: ExactFirst[Any]
    hashes: Hashes
    tables: Mapping[int, Any] = field(default_factory=dict)
    """The other groups have a table here, and no rows."""

    @property
    def nbytes(self) -> int:
        return self.hashes.nbytes + sum(table.nbytes for table in self.tables.values())

    def merge(self, inputs: MergeInputs[Self], size: int, new: NewRows | None = None) -> Self:
        """Joins each group's hashes, and moves those of a group with too many into a table."""
        pieces = [(np.empty(0, np.uint8), NO_HASHES)]
        pieces += [(source.row_groups(), source.array.hashes) for source in inputs]
        if new is not None:
            pieces.append((new.groups, hashes_of(new.keys, self.blank.hasher)))
        hashes = np.concatenate([hashes for _, hashes in pieces])
        earlier = collect_by_group((targets, array.tables) for array, targets in inputs)
        if size == 1:  # a single sketch is quicker, since it sorts no hashes once it has a table
            sketch = self.blank._holding()
            sketch._merge([self.blank._holding(table=table) for table in earlier[0]])
            sketch._add_hashes(hashes)
            only = sketch.as_array()
            return replace(self, bounds=only.bounds, hashes=only.hashes, tables=only.tables)
        groups = np.concatenate([groups for groups, _ in pieces])
        *_, groups, hashes = sorted_rows(groups, hashes, size)
        bounds = bounds_of(groups, size)
        sizes = np.diff(bounds)
        is_table = sizes > self.blank._exact_limit
        is_table[list(earlier)] = True
        tables = {}
        for group in np.flatnonzero(is_table).tolist():
            table = tables[group] = self.blank._empty_table()
            for other in earlier[group]:
                table.merge(other)
            table.update(hashes[bounds[group] : bounds[group + 1]])
        if tables:
            hashes = hashes[np.repeat(~is_table, sizes)]
            bounds = np.concatenate([[0], np.cumsum(sizes * ~is_table)])
        return replace(self, bounds=bounds, hashes=hashes, tables=tables)

    def write(self, writer: Writer) -> None:
        writer.grouped(self.hashes, self.bounds)
        writer.ascending(np.array(groups := sorted(self.tables), np.intp))
        for group in groups:
            self.tables[group].write(writer)

    def read(self, reader: Reader, size: int) -> Self:
        hashes, bounds = reader.grouped(size)
        groups, sizes = reader.ascending(size - 1).tolist(), np.diff(bounds)
        fits = (sizes <= self.blank._exact_limit).all() and not sizes[groups].any()
        require(fits, _TOO_MANY_HASHES)
        tables = {group: self.blank._read_table(reader) for group in groups}
        return replace(self, bounds=bounds, hashes=hashes, tables=tables)
