"""From batches of rows to runs that a pane can count, in which each distinct key stands once."""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from consumer.records import ColumnCache, Indexes, Rows, Times
from sketches.dictionary import CodedKeys
from sketches.grouped import BUFFER_ROWS, Columns, RowBuffer
from sketches.hashing import Hasher

_BYTES_PER_ROW = 32


class CodedRows(NamedTuple):
    """`Rows`, with each column of keys as `CodedKeys`."""

    keys: Any
    weights: Any
    partners: CodedKeys | None
    times: Times | None
    by: tuple[CodedKeys, ...]

    def take(self, rows: Indexes) -> "CodedRows":
        columns: list[Any] = [None if c is None else c.take(rows) for c in self[:-1]]
        return CodedRows._make([*columns, tuple(column.take(rows) for column in self.by)])


class RunBuilder:
    """Codes rows in stretches of a fixed length. A run is one stretch, or several."""

    def __init__(self, hasher: Hasher) -> None:
        self._hasher = hasher
        self._backlog = RowBuffer()
        self._coded: list[CodedRows] = []
        self._stretches = 1

    def add(self, rows: Rows, times: Times | None, cache: ColumnCache) -> Iterator[CodedRows]:
        """Yields the runs that are now full."""
        columns = (rows.keys, rows.weights, rows.partners, times, *rows.by)
        for stretch in self._backlog.add(columns, lambda: BUFFER_ROWS):
            self._coded.append(_coded(stretch, cache))
            if len(self._coded) >= self._stretches:
                yield self._run()

    def fit(self, pane_bytes: int) -> None:
        """Call after a run. Merging one takes time for all that panes hold, so runs match that."""
        self._stretches = 1 + pane_bytes // (BUFFER_ROWS * _BYTES_PER_ROW)

    def drain(self) -> Iterator[CodedRows]:
        """Yields what still waits."""
        self._coded += [_coded(stretch, {}) for stretch in self._backlog.drain()]
        if self._coded:
            yield self._run()

    def _run(self) -> CodedRows:
        stretches, self._coded = self._coded, []
        if len(stretches) == 1:
            return stretches[0]
        columns = zip(*((*each[:-1], *each.by) for each in stretches), strict=True)
        keys, weights, partners, times, *by = map(self._joined, columns)
        return CodedRows(keys, weights, partners, times, tuple(by))

    def _joined(self, columns: Sequence[Any]) -> Any:
        if not isinstance(columns[0], CodedKeys):
            return None if columns[0] is None else np.concatenate(columns)
        dictionary, codes = CodedKeys.aligned(columns, self._hasher)
        return CodedKeys(dictionary, np.concatenate(codes))


def _coded(columns: Columns, cache: ColumnCache) -> CodedRows:
    def coded(column: Any) -> Any:
        if column is None or isinstance(column, np.ndarray):
            return column
        # Sketches of one field end their stretches together, and so share codes and hashes.
        known = cache.setdefault((CodedKeys, len(column)), [])
        for other, keys in known:
            if column.equals(other):
                return keys
        known.append((column, keys := CodedKeys.of(column)))
        return keys

    keys, weights, partners, times, *by = map(coded, columns)
    return CodedRows(keys, weights, partners, times, tuple(by))
