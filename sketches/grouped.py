"""This module keeps many sketches in shared arrays, so one pass counts, merges or stores them all.

Each sketch of a `SketchArray` is called a group. A group's contents are rows, such as a key and its
counters, and an array holds its groups' rows end to end. Python loops over single groups only once
they are no longer exact, when each has enough rows to be worth the call.

Every step has a fixed cost for each call, so new rows wait in a `RowBuffer` and are counted
together. A buffer is full after a number of rows, wherever the caller's batches end, so batching
changes no result.
"""

import copy
from abc import ABC, abstractmethod
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import chain, pairwise
from typing import Any, ClassVar, Generic, NamedTuple, Self, TypeVar

import numpy as np
import pyarrow as pa

from sketches.arrays import Array, Hashes, run_starts
from sketches.codec import Reader, SketchCode, Writer
from sketches.dictionary import CodedKeys
from sketches.hashing import Hasher
from sketches.inputs import BINARY, KeyColumn
from sketches.sketch import Sketch

BUFFER_ROWS = 32_768
"""A full buffer has this many rows, so that Arrow's table of its keys fits in the CPU cache."""

Columns = Sequence[Any]
"""Columns are Arrow or NumPy arrays of one length. Any but the first may be None."""


T = TypeVar("T")
A = TypeVar("A", bound="SketchArray")

ONE_EMPTY_GROUP = np.zeros(2, np.intp)
_FIRST_GROUP = np.zeros(1, np.uint8)
_LEAST_BUFFER_ROWS = 4096
_BUFFER_ROWS_PER_CAPACITY = 32
_MOST_SINGLES = 1024
_BYTES_PER_SINGLE = 150


class NewRows(NamedTuple):
    """New rows are checked records that are yet to be counted into a `SketchArray`."""

    keys: Any
    """The keys are `CodedKeys`, or an array of hashes or numbers for sketches of those."""
    groups: Array
    """Each row goes to the group with this number."""
    weights: Array | None = None
    partners: Any = None

    def take(self, rows: Array) -> "NewRows":
        return NewRows._make(None if column is None else column.take(rows) for column in self)

    def amounts(self) -> Array:
        """Returns each row's weight, which is 1 if the rows have no weights."""
        return np.ones(len(self.groups)) if self.weights is None else self.weights


class RowBuffer:
    """A row buffer takes batches of any length, and gives them back cut to a chosen length."""

    def __init__(self) -> None:
        self.pieces: list[Columns] = []
        self.rows = 0

    @property
    def nbytes(self) -> int:
        return sum(column.nbytes for piece in self.pieces for column in piece if column is not None)

    def add(self, columns: Columns, full_rows: Callable[[], int]) -> Iterator[list[Columns]]:
        """Adds the rows, and yields the buffer's pieces each time that it fills.

        `full_rows` gives the number of rows that fill it, and may change only after a yield.
        """
        start, count = 0, len(columns[0])
        while (stop := start + full_rows() - self.rows) <= count:
            self.pieces.append(_sliced(columns, start, stop))
            yield from self.drain()
            start = stop
        if start < count:
            # A copy, since a slice would keep all of a large batch in memory.
            self.pieces.append(concatenated([_sliced(columns, start, count)]) if start else columns)
            self.rows += count - start

    def drain(self) -> Iterator[list[Columns]]:
        """Empties the buffer and yields its pieces, if it has any."""
        if pieces := self.pieces:
            self.pieces, self.rows = [], 0
            yield pieces


def concatenated(pieces: Sequence[Columns]) -> Columns:
    """Returns the rows of all the pieces as one set of columns."""
    return [_concatenated_column(column) for column in zip(*pieces, strict=True)]


def _concatenated_column(arrays: Sequence[Any]) -> Any:
    if arrays[0] is None:
        return None
    return np.concatenate(arrays) if isinstance(arrays[0], np.ndarray) else pa.concat_arrays(arrays)


def _sliced(columns: Columns, start: int, stop: int) -> Columns:
    return [None if column is None else column[start:stop] for column in columns]


class MergeInput(NamedTuple, Generic[A]):
    """A merge input is an array, and the group of the result that each of its groups goes into."""

    array: A
    groups: Array = _FIRST_GROUP
    """By default the array has one group, which goes into the result's first."""

    def row_groups(self) -> Array:
        """Returns the group of the result that each of the array's rows goes into."""
        bounds = self.array.bounds
        return self.groups.repeat(bounds[1:] - bounds[:-1])  # `np.diff` costs four times as much


MergeInputs = Sequence[MergeInput[A]]


@dataclass(frozen=True, eq=False)
class SketchArray(ABC):
    """A sketch array holds one sketch for each group, and is immutable.

    It also carries the sketches' settings, so any array can make others of its kind.
    """

    _PER_ROW: ClassVar[tuple[str, ...]]
    """These fields have a value for each row."""
    _PER_GROUP: ClassVar[tuple[str, ...]]
    """These fields are arrays with a value for each group, or dicts with one for some groups."""

    bounds: Array
    """Group g has the rows from `bounds[g]` up to `bounds[g + 1]`."""

    @property
    def size(self) -> int:
        """Returns the number of groups."""
        return len(self.bounds) - 1

    @property
    @abstractmethod
    def nbytes(self) -> int: ...

    @abstractmethod
    def merge(self, inputs: MergeInputs[Self], size: int, new: NewRows | None = None) -> Self:
        """Returns `size` groups, made of the inputs and the new rows.

        This array gives only the settings. Its contents count only if it is among the inputs.
        """

    @abstractmethod
    def write(self, writer: Writer) -> None:
        """Writes the contents, without the settings and the number of groups."""

    @abstractmethod
    def read(self, reader: Reader, size: int) -> Self:
        """Returns the `size` groups that `write` wrote for an array with these settings."""

    def select(self, group: int) -> Self:
        """Returns an array of that group alone, which shares this array's memory."""
        rows = self.rows(group)
        own = {name: getattr(self, name)[rows] for name in self._PER_ROW}
        for name in self._PER_GROUP:
            values = getattr(self, name)
            if isinstance(values, dict):
                own[name] = {0: values[group]} if group in values else {}
            else:
                own[name] = values[group : group + 1]
        return replace(self, bounds=np.array([0, rows.stop - rows.start]), **own)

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


@dataclass(frozen=True, eq=False)
class KeyedArray(SketchArray):
    """A keyed array has a key in each row, and saves memory by dropping the names of light keys.

    Such an *unnamed* row keeps its key's hash. It counts in answers and merges, but is never
    stored. A key may have only one unnamed row among all the inputs of a merge.
    """

    keys: CodedKeys = field(kw_only=True)
    unnamed: Mapping[int, Sequence[Columns]] = field(default_factory=dict, kw_only=True)
    """These are each group's unnamed rows: their keys' hashes, and the rest of `_PER_ROW`."""

    @property
    @abstractmethod
    def ranks(self) -> Array:
        """Returns the values by which rows compete for a top list. The lightest keys have 0."""

    def without_names(self, rows: Array, hasher: Hasher) -> Self:
        """Returns the array with the rows of this mask unnamed."""
        gone, kept = np.flatnonzero(rows), np.flatnonzero(~rows)
        others = {name: getattr(self, name) for name in self._PER_ROW if name != "keys"}
        columns = [self.keys.take(gone).hashes(hasher), *(each[gone] for each in others.values())]
        unnamed = dict(self.unnamed)
        for group, (start, stop) in enumerate(pairwise(gone.searchsorted(self.bounds).tolist())):
            if start < stop:
                unnamed[group] = [*unnamed.get(group, ()), _sliced(columns, start, stop)]
        named = {name: column[kept] for name, column in others.items()}
        keys, bounds = self.keys.take(kept).compact(), kept.searchsorted(self.bounds)
        return replace(self, bounds=bounds, keys=keys, unnamed=unnamed, **named)


def unnamed_rows(inputs: MergeInputs[Any]) -> dict[int, list[Columns]]:
    """Returns the unnamed rows that keyed arrays bring to each group of their merge."""
    collected = collect_by_group((groups, array.unnamed) for array, groups in inputs)
    return {group: list(chain.from_iterable(lists)) for group, lists in collected.items()}


class GroupableSketch(Sketch, Generic[A]):
    """A groupable sketch can become a group of a `SketchArray`, and be made from one.

    The sketch and the array then share memory, so nobody may add to the sketch.
    """

    @abstractmethod
    def as_array(self) -> A:
        """Returns this sketch as an array of one group."""

    @abstractmethod
    def with_array(self, array: A) -> Self:
        """Returns a sketch with these settings and the contents of an array of one group."""

    def array_of(self, sketches: Sequence[Self]) -> A:
        """Returns an array with a group for each sketch. All must have this one's settings."""
        for sketch in sketches:
            self._require_mergeable(sketch)
        inputs = [MergeInput(sketch.as_array(), np.array([n])) for n, sketch in enumerate(sketches)]
        return self.as_array().merge(inputs, len(inputs))


def bounds_of(groups: Array, size: int) -> Array:
    """Returns the `SketchArray.bounds` of rows that are sorted by their groups."""
    return groups.searchsorted(np.arange(size + 1).astype(np.min_scalar_type(size)))


class SortedRows(NamedTuple):
    """Sorted rows give the order of some (group, hash) rows, and the distinct ones among them."""

    order: Array
    """These are the rows' indexes, sorted by group and then by hash."""
    starts: Array
    """Each distinct row begins at this place in `order`."""
    groups: Array
    """This and `hashes` have a value for each distinct row."""
    hashes: Hashes


def sorted_rows(groups: Array, hashes: Hashes, size: int) -> SortedRows:
    """Sorts rows by group and then by hash, and finds the distinct ones."""
    # A row's group, leading hash bits and index are packed into one word, since sorting words is
    # several times quicker than `argsort`. Rows that differ only in later bits are sorted after.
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
    ufunc: np.ufunc, start: Any, size: int, pairs: Iterable[tuple[Array, Array]]
) -> Array:
    """Returns one value for each of `size` groups, reduced from pairs of (groups, values).

    Each group's value begins as `start`, which also sets the result's type.
    """
    result = np.full(size, start)
    for groups, values in pairs:
        if size == 1:  # `at` is slowest when every row waits for the result of the one before
            result[0] = ufunc.reduce(values, dtype=result.dtype, initial=result[0])
        else:
            ufunc.at(result, groups, values)
    return result


def weight_by_group(groups: Array, weights: Array | None, size: int) -> Array:
    """Returns the weight of each group's rows, or without weights their number."""
    if size == 1:  # `bincount` is slowest when every row waits for the sum of the one before
        return np.array([len(groups) if weights is None else weights.sum()], np.float64)
    return np.bincount(groups, weights, size)


def collect_by_group(inputs: Iterable[tuple[Array, Mapping[int, T]]]) -> defaultdict[int, list[T]]:
    """Returns, for each group of a merge's result, the objects that its inputs bring to it.

    Each input is a pair: where its groups go, and the objects that some of its groups have.
    """
    collected = defaultdict(list)
    for targets, objects in inputs:
        for group, each in objects.items():
            collected[targets.item(group)].append(each)
    return collected


class BufferedSketch(GroupableSketch[A]):
    """A buffered sketch is an array of one group, and a buffer of rows that are yet to be counted.

    Reads, copies and bytes all show the buffer as if it were counted, but leave it in place. Rows
    that come one at a time, called singles, gather in a list before they join the buffer.
    """

    capacity: int
    _array: A
    _with_buffer: A | None
    """This caches the array with the buffer counted in, until the next write."""
    _buffer: RowBuffer

    @property
    def nbytes(self) -> int:
        return self._array.nbytes + self._buffer.nbytes + _BYTES_PER_SINGLE * len(self._singles)

    def as_array(self) -> A:
        if self._with_buffer is None:
            pieces = [*self._buffer.pieces, *self._single_columns()]
            self._with_buffer = self._counted(concatenated(pieces)) if pieces else self._array
        return self._with_buffer

    def with_array(self, array: A) -> Self:
        twin = copy.copy(self)
        twin._restart(array)
        return twin

    def _restart(self, array: A) -> None:
        """Replaces the contents with the array, and empties the buffer."""
        self._array = array
        self._with_buffer = array
        self._buffer = RowBuffer()
        self._singles: list[tuple[Any, ...]] = []
        self._room_for_singles = _MOST_SINGLES

    def _add_row(self, key: Any, weight: Any = None, partner: bytes | None = None) -> None:
        """Adds one checked row, whose values have the types that `_add_columns` takes."""
        self._singles.append((key, weight, partner))
        self._with_buffer = None
        if len(self._singles) == self._room_for_singles:
            self._take_in([])

    def _add_columns(
        self,
        keys: KeyColumn | Array,
        weights: Array | None = None,
        partners: KeyColumn | None = None,
    ) -> None:
        """Adds checked rows. The columns are not copied, so nobody else may change them."""
        self._take_in([(keys, weights, partners)])

    def _take_in(self, pieces: list[Columns]) -> None:
        """Moves the singles and the pieces into the buffer, and counts it whenever it fills."""
        pieces, self._singles, self._with_buffer = [*self._single_columns(), *pieces], [], None
        for piece in pieces:
            for full in self._buffer.add(piece, self._buffer_rows):
                self._array = self._counted(concatenated(full))
        self._room_for_singles = min(_MOST_SINGLES, self._buffer_rows() - self._buffer.rows)

    def _single_columns(self) -> list[Columns]:
        if not self._singles:
            return []
        return [[_column(values) for values in zip(*self._singles, strict=True)]]

    def _buffer_rows(self) -> int:
        """Returns the rows that fill the buffer.

        Counting it takes time for each row that the array holds, so it grows with the array.
        """
        usual = min(max(_BUFFER_ROWS_PER_CAPACITY * self.capacity, _LEAST_BUFFER_ROWS), BUFFER_ROWS)
        return max(usual, int(self._array.bounds[-1]))

    def _counted(self, columns: Columns) -> A:
        """Returns the array with these rows counted in, and changes nothing."""
        keys, weights, partners = columns
        held, keys = (self._array, keys) if isinstance(keys, np.ndarray) else self._coded(keys)
        partners = None if partners is None else CodedKeys.of(partners)
        new = NewRows(keys, np.zeros(len(keys), np.uint8), weights, partners)
        return held.merge([MergeInput(held)], 1, new)

    def _coded(self, keys: KeyColumn) -> tuple[A, CodedKeys]:
        """Returns the array and the encoded keys. A subclass may give both one dictionary."""
        return self._array, CodedKeys.of(keys)

    def _merge(self, others: list[Self]) -> None:
        inputs = [MergeInput(sketch.as_array()) for sketch in (self, *others)]
        self._restart(self._array.merge(inputs, 1))

    def _detach(self) -> None:
        self._restart(self.as_array())


def _column(values: tuple[Any, ...]) -> Any:
    """Returns the values that the singles have in one place as a column."""
    if values[0] is None:
        return None
    return pa.array(values, BINARY) if isinstance(values[0], bytes) else np.array(values)
