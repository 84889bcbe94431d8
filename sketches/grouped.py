"""Many sketches of one shape in shared arrays, so that one pass counts, merges or stores them all.

A sketch's contents are rows, such as a key and its counters. An array holds its groups' rows end
to end. Python loops over a group only once it is past its exact phase, and has many rows to show
for the call.
"""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import Any, Generic, NamedTuple, Self, TypeVar

import numpy as np

from sketches.arrays import Array, Hashes, run_starts
from sketches.codec import Kind, Reader, Writer
from sketches.runs import Run
from sketches.sketch import Sketch

A = TypeVar("A", bound="SketchArray")

ONE_EMPTY_GROUP = np.zeros(2, np.intp)
_FIRST_GROUP = np.zeros(1, np.uint8)
_BAND_ROWS = 2**17


class Part(NamedTuple, Generic[A]):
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
    def merge(self, parts: Sequence[Part[Self]], size: int, run: Run | None = None) -> Self:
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
        writer = Writer(Kind.SketchArray)
        self.write(writer)
        return writer.finish()

    def from_bytes(self, data: bytes | memoryview, size: int) -> Self:
        reader = Reader(data, Kind.SketchArray)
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
            self._require_same_shape(sketch)
        parts = [Part(sketch.as_array(), np.array([n])) for n, sketch in enumerate(sketches)]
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


def gathered(
    ufunc: np.ufunc, start: Any, size: int, figures: Iterable[tuple[Array, Array]]
) -> Array:
    """One figure for each group, reduced from (groups, figures) pairs. `start` sets the type."""
    result = np.full(size, start)
    for groups, values in figures:
        ufunc.at(result, groups, values)
    return result
