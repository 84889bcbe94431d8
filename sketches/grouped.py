"""Many sketches of one shape in shared arrays, so that one pass counts, merges or stores them all.

A sketch's contents are rows, such as a key and its counters. An array holds its groups' rows end
to end. Python loops over a group only once it is past its exact phase, and has many rows to show
for the call.
"""

import copy
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import Any, Generic, NamedTuple, Self, TypeVar

import numpy as np
import pyarrow as pa

from sketches.arrays import Array, Hashes, run_starts
from sketches.codec import Reader, SketchCode, Writer
from sketches.dictionary import CodedKeys
from sketches.inputs import BINARY, KeyColumn
from sketches.sketch import Sketch

# Rows wait until they make a long run, because every step has a fixed cost for each call.
#
# A run ends after a number of rows and never where a batch does, so batching changes no result.

BUFFER_ROWS = 32_768
"""Arrow's table of this many distinct keys still fits in the processor's cache."""

Columns = Sequence[Any]
"""Arrays of Arrow or NumPy of one length. The first is always there, and others may be None."""


class NewRows(NamedTuple):
    """Rows to be counted, whose values are known to be good."""

    keys: Any
    """`CodedKeys`, or an array of hashes or numbers for a sketch that takes those."""
    groups: Array
    """Which sketch of an array each row is for."""
    weights: Array | None = None
    partners: Any = None

    def take(self, rows: Array) -> "NewRows":
        return NewRows._make(None if column is None else column.take(rows) for column in self)

    def amounts(self) -> Array:
        return np.ones(len(self.groups)) if self.weights is None else self.weights


class RowBuffer:
    def __init__(self) -> None:
        self.pieces: list[Columns] = []
        self.rows = 0

    @property
    def nbytes(self) -> int:
        return sum(column.nbytes for piece in self.pieces for column in piece if column is not None)

    def add(self, columns: Columns, run_rows: Callable[[], int]) -> Iterator[Columns]:
        """Yields the runs that are now full. `run_rows` may change only when one is yielded."""
        start, count = 0, len(columns[0])
        while (stop := start + run_rows() - self.rows) <= count:
            self.pieces.append(_sliced(columns, start, stop))
            yield from self.drain()
            start = stop
        if start < count:
            # A copy, since a slice would keep all of a large batch in memory.
            self.pieces.append(joined([_sliced(columns, start, count)]) if start else columns)
            self.rows += count - start

    def drain(self) -> Iterator[Columns]:
        """Yields all that waits as one run, if anything does."""
        if self.pieces:
            run, self.pieces, self.rows = joined(self.pieces), [], 0
            yield run


def joined(pieces: Sequence[Columns]) -> Columns:
    return [_joined(column) for column in zip(*pieces, strict=True)]


def _joined(arrays: Sequence[Any]) -> Any:
    if arrays[0] is None:
        return None
    return np.concatenate(arrays) if isinstance(arrays[0], np.ndarray) else pa.concat_arrays(arrays)


def _sliced(columns: Columns, start: int, stop: int) -> Columns:
    return [None if column is None else column[start:stop] for column in columns]


A = TypeVar("A", bound="SketchArray")

ONE_EMPTY_GROUP = np.zeros(2, np.intp)
_FIRST_GROUP = np.zeros(1, np.uint8)
_BAND_ROWS = 2**17


class MergeInput(NamedTuple, Generic[A]):
    """One input of a merge."""

    array: A
    groups: Array = _FIRST_GROUP
    """For each of its groups, the one of the result that it goes into."""

    def row_groups(self) -> Array:
        return np.repeat(self.groups, np.diff(self.array.bounds))


@dataclass(frozen=True, eq=False)
class SketchArray(ABC):
    """Immutable. Each carries its sketches' settings, and so can make others of its kind."""

    bounds: Array
    """Group g has the rows from `bounds[g]` up to `bounds[g + 1]`."""

    @property
    def size(self) -> int:
        return len(self.bounds) - 1

    @property
    @abstractmethod
    def nbytes(self) -> int: ...

    @abstractmethod
    def merge(
        self, parts: Sequence[MergeInput[Self]], size: int, run: NewRows | None = None
    ) -> Self:
        """`size` groups, made of the parts and the run. This array gives only the settings."""

    @abstractmethod
    def select(self, group: int) -> Self:
        """That group alone, sharing this array's memory."""

    @abstractmethod
    def write(self, writer: Writer) -> None:
        """The contents, without the settings and the size."""

    @abstractmethod
    def read(self, reader: Reader, size: int) -> Self:
        """What `write` wrote for an array with this one's settings."""

    def rows(self, group: int) -> slice:
        return slice(self.bounds.item(group), self.bounds.item(group + 1))

    def to_bytes(self) -> bytes:
        writer = Writer(SketchCode.SketchArray)
        self.write(writer)
        return writer.finish()

    def from_bytes(self, data: bytes | memoryview, size: int) -> Self:
        reader = Reader(data, SketchCode.SketchArray)
        array = self.read(reader, size)
        reader.finish()
        return array


class GroupableSketch(Sketch, Generic[A]):
    """A sketch that can be a group of an array. The two share memory, so nobody adds to either."""

    @abstractmethod
    def as_array(self) -> A:
        """This sketch as an array of one group."""

    @abstractmethod
    def with_array(self, array: A) -> Self:
        """A sketch with these settings and the contents of an array of one group."""

    def array_of(self, sketches: Sequence[Self]) -> A:
        """A group for each of the sketches, which must have this one's shape."""
        for sketch in sketches:
            self._require_mergeable(sketch)
        parts = [MergeInput(sketch.as_array(), np.array([n])) for n, sketch in enumerate(sketches)]
        return self.as_array().merge(parts, len(parts))


def bounds_of(groups: Array, size: int) -> Array:
    """For rows in the order of their groups."""
    return groups.searchsorted(np.arange(size + 1).astype(np.min_scalar_type(size)))


def in_bands(pieces: Sequence[Sequence[Array]], size: int) -> Iterator[Sequence[Sequence[Array]]]:
    """The pieces' rows for one range of groups after another. Their first column is the group.

    A band's temporaries stay in the processor's cache, and use the memory of the band before.
    """
    if size == 1 or sum(len(piece[0]) for piece in pieces) <= _BAND_ROWS:
        yield pieces
        return
    counts = np.sum([np.bincount(piece[0], minlength=size) for piece in pieces], axis=0)
    firsts = np.flatnonzero(run_starts((np.cumsum(counts) - counts) // _BAND_ROWS)).tolist()
    for start, stop in pairwise([*firsts, size]):
        rows = (np.flatnonzero((piece[0] >= start) & (piece[0] < stop)) for piece in pieces)
        yield [[column.take(own) for column in p] for p, own in zip(pieces, rows, strict=True)]


class SortedRows(NamedTuple):
    order: Array
    """The rows' indexes, by group and then by hash."""
    starts: Array
    """Where in `order` each distinct row begins."""
    groups: Array
    """Of each distinct row, as are the hashes."""
    hashes: Hashes


def sorted_rows(groups: Array, hashes: Hashes, size: int) -> SortedRows:
    # Group, leading bits and index make one word, and sorting words is several times quicker
    # than `argsort`. The few rows that only their further bits tell apart are put right after.
    group_bits, index_bits = (size - 1).bit_length(), len(hashes).bit_length()
    unused_bits = 64 - int(hashes.max(initial=1)).bit_length()
    words = hashes << np.uint64(unused_bits)
    words >>= np.uint64(group_bits + index_bits)
    if group_bits:
        words |= groups.astype(np.uint64) << np.uint64(64 - group_bits - index_bits)
    words <<= np.uint64(index_bits)
    words |= np.arange(len(hashes), dtype=np.uint64)
    words.sort()
    order = (words & np.uint64(2**index_bits - 1)).view(np.intp)
    words >>= np.uint64(index_bits)
    ordered, is_first = hashes.take(order), run_starts(words)
    if len(wrong := np.flatnonzero((ordered[1:] < ordered[:-1]) & ~is_first[1:])):
        rows = np.flatnonzero(np.isin(words, words[wrong]))
        better = rows[np.lexsort((ordered[rows], words[rows]))]
        order[rows], ordered[rows] = order[better], ordered[better]
    starts = np.flatnonzero(is_first | run_starts(ordered))
    groups = words.take(starts) >> np.uint64(64 - group_bits - index_bits)
    return SortedRows(order, starts, groups.astype(np.min_scalar_type(size)), ordered.take(starts))


def reduce_by_group(
    ufunc: np.ufunc, start: Any, size: int, figures: Iterable[tuple[Array, Array]]
) -> Array:
    """One figure for each group, reduced from (groups, figures) pairs. `start` sets the type."""
    result = np.full(size, start)
    for groups, values in figures:
        ufunc.at(result, groups, values)
    return result


# Sketches that are an array of one group, and a buffer of rows that it has yet to count.

_LEAST_RUN_ROWS = 4096
_RUN_ROWS_PER_CAPACITY = 32
_MOST_SINGLES = 1024
_BYTES_PER_SINGLE = 150


class BufferedSketch(GroupableSketch[A]):
    """Reads, copies and bytes all show the buffer as if it were counted, but leave it in place."""

    capacity: int
    _array: A
    _view: A | None
    _backlog: RowBuffer

    @property
    def nbytes(self) -> int:
        return self._array.nbytes + self._backlog.nbytes + _BYTES_PER_SINGLE * len(self._singles)

    def as_array(self) -> A:
        if self._view is None:
            pieces = [*self._backlog.pieces, *self._single_columns()]
            self._view = self._counted(joined(pieces)) if pieces else self._array
        return self._view

    def with_array(self, array: A) -> Self:
        twin = copy.copy(self)
        twin._restart(array)
        return twin

    def _restart(self, array: A) -> None:
        self._array = array
        self._view = array
        self._backlog = RowBuffer()
        self._singles: list[tuple[Any, ...]] = []
        self._room_for_singles = _MOST_SINGLES

    def _add_row(self, key: Any, weight: Any = None, partner: bytes | None = None) -> None:
        """Bytes, and numbers of the types that `_add_columns` is given."""
        self._singles.append((key, weight, partner))
        self._view = None
        if len(self._singles) == self._room_for_singles:
            self._take_in([])

    def _add_columns(
        self,
        keys: KeyColumn | Array,
        weights: Array | None = None,
        partners: KeyColumn | None = None,
    ) -> None:
        """The columns are kept as they are, so they must not be the caller's to change."""
        self._take_in([(keys, weights, partners)])

    def _take_in(self, pieces: list[Columns]) -> None:
        pieces, self._singles, self._view = [*self._single_columns(), *pieces], [], None
        for piece in pieces:
            for columns in self._backlog.add(piece, self._run_rows):
                self._array = self._counted(columns)
        self._room_for_singles = min(_MOST_SINGLES, self._run_rows() - self._backlog.rows)

    def _single_columns(self) -> list[Columns]:
        if not self._singles:
            return []
        return [[_column(values) for values in zip(*self._singles, strict=True)]]

    def _run_rows(self) -> int:
        """Counting a run takes time for each row that is held, so runs grow with those."""
        usual = min(max(_RUN_ROWS_PER_CAPACITY * self.capacity, _LEAST_RUN_ROWS), BUFFER_ROWS)
        return max(usual, int(self._array.bounds[-1]))

    def _counted(self, columns: Columns) -> A:
        keys, weights, partners = columns
        held, keys = (self._array, keys) if isinstance(keys, np.ndarray) else self._coded(keys)
        partners = None if partners is None else CodedKeys.of(partners)
        run = NewRows(keys, np.zeros(len(keys), np.uint8), weights, partners)
        return held.merge([MergeInput(held)], 1, run)

    def _coded(self, keys: KeyColumn) -> tuple[A, CodedKeys]:
        """What is held, and the keys of a run."""
        return self._array, CodedKeys.of(keys)

    def _merge(self, others: list[Self]) -> None:
        parts = [MergeInput(sketch.as_array()) for sketch in (self, *others)]
        self._restart(self._array.merge(parts, 1))

    def _detach(self) -> None:
        self._restart(self.as_array())


def _column(values: tuple[Any, ...]) -> Any:
    if values[0] is None:
        return None
    return pa.array(values, BINARY) if isinstance(values[0], bytes) else np.array(values)
