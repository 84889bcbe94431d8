"""Sketches that are an array of one group, and a buffer of rows that it has yet to count."""

import copy
from typing import Any, Self

import numpy as np
import pyarrow as pa

from sketches.arrays import Array
from sketches.coded import CodedKeys
from sketches.grouped import A, GroupableSketch, Part
from sketches.keys import BINARY, Column
from sketches.runs import RUN_ROWS, Backlog, Columns, Run, joined

_LEAST_RUN_ROWS = 4096
_RUN_ROWS_PER_CAPACITY = 32
_MOST_SINGLES = 1024
_BYTES_PER_SINGLE = 150


class BufferedSketch(GroupableSketch[A]):
    """Reads, copies and bytes all show the buffer as if it were counted, but leave it in place."""

    capacity: int
    _array: A
    _view: A | None
    _backlog: Backlog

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
        self._backlog = Backlog()
        self._singles: list[tuple[Any, ...]] = []
        self._room_for_singles = _MOST_SINGLES

    def _add_row(self, key: Any, weight: Any = None, partner: bytes | None = None) -> None:
        """Bytes, and numbers of the types that `_add_columns` is given."""
        self._singles.append((key, weight, partner))
        self._view = None
        if len(self._singles) == self._room_for_singles:
            self._take_in([])

    def _add_columns(
        self, keys: Column | Array, weights: Array | None = None, partners: Column | None = None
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
        usual = min(max(_RUN_ROWS_PER_CAPACITY * self.capacity, _LEAST_RUN_ROWS), RUN_ROWS)
        return max(usual, int(self._array.bounds[-1]))

    def _counted(self, columns: Columns) -> A:
        keys, weights, partners = columns
        held, keys = (self._array, keys) if isinstance(keys, np.ndarray) else self._coded(keys)
        partners = None if partners is None else CodedKeys.of(partners)
        run = Run(keys, np.zeros(len(keys), np.uint8), weights, partners)
        return held.merge([Part(held)], 1, run)

    def _coded(self, keys: Column) -> tuple[A, CodedKeys]:
        """What is held, and the keys of a run."""
        return self._array, CodedKeys.of(keys)

    def _merge(self, others: list[Self]) -> None:
        parts = [Part(sketch.as_array()) for sketch in (self, *others)]
        self._restart(self._array.merge(parts, 1))

    def _detach(self) -> None:
        self._restart(self.as_array())


def _column(values: tuple[Any, ...]) -> Any:
    if values[0] is None:
        return None
    return pa.array(values, BINARY) if isinstance(values[0], bytes) else np.array(values)
