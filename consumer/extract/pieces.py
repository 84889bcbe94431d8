"""Cuts a batch so that memory follows neither the length of its lists nor what it unpacks to."""

from collections.abc import Callable, Iterator

import numpy as np

from consumer.columns.unpacking import unpacked_size
from consumer.config.specs import StreamSpec
from consumer.extract.paths import scope_of, stream_paths
from consumer.extract.table import Table, lengths_of
from consumer.formats.envelopes import Envelope, Opener, records_in
from consumer.model.batch import Batch, PickedBatch
from consumer.model.errors import UnavailableError
from consumer.model.rows import Indexes
from consumer.model.skips import Skip

_PIECE_BYTES = 4 * 2**20
_PIECE_ELEMENTS = 2**19
"""Each takes a hundred bytes on its way into the sketches. In a list, every byte may be one."""

Piece = tuple[int, int]
Tabulate = Callable[[Batch], tuple[Table, Indexes | None]]


class Cutter:
    def __init__(
        self, stream: StreamSpec, envelope: Envelope | None, opener: Opener | None
    ) -> None:
        paths = stream_paths(stream)
        self._unpacked = {
            path.until(at + 1) for path in paths for at, call in path.calls if call.name == "gzip"
        }
        if envelope:
            self._unpacked.discard(envelope.gives)
        self._opener = opener if envelope and envelope.unpacks else None
        self._reads_headers = any(path.root == "header" for path in paths)
        self._has_lists = envelope is not None or scope_of(paths) is not None
        least_bytes = envelope.least_bytes if envelope and scope_of(paths) is None else 1
        self._limit = _PIECE_ELEMENTS * least_bytes if self._has_lists else _PIECE_BYTES

    def pieces(self, batch: Batch, tabulate: Tabulate) -> Iterator[Piece]:
        if len(batch) < 2 or not (self._has_lists or self._unpacked):
            yield 0, len(batch)
            return
        sizes = self._sizes(batch)
        for start, stop in _cut(sizes, self._limit):
            if not self._unpacked or stop - start == 1:
                yield start, stop
                continue
            try:
                unpacked = self._unpacked_sizes(PickedBatch(batch, range(start, stop)), tabulate)
            except UnavailableError:  # a schema is awaited; single records are always safe
                unpacked = np.full(stop - start, self._limit)
            for first, last in _cut(sizes[start:stop] + unpacked, self._limit):
                yield start + first, start + last

    def _sizes(self, batch: Batch) -> Indexes:
        sizes = lengths_of(batch.keys) + lengths_of(batch.values)
        if self._reads_headers:
            sizes += [sum(len(value or b"") for _, value in each or ()) for each in batch.headers]
        if opener := self._opener:
            opened = (records_in(value or b"", opener) for value in batch.values)
            unpacked = [0 if isinstance(each, Skip) else sum(map(len, each)) for each in opened]
            sizes = np.maximum(sizes, unpacked)
        return sizes

    def _unpacked_sizes(self, batch: Batch, tabulate: Tabulate) -> Indexes:
        table, sources = tabulate(batch)
        sizes = np.zeros(len(batch), np.intp)
        for path in self._unpacked:
            packed = table.taken_by(path)
            lengths = [unpacked_size(each) if each else 0 for each in packed.keyed.objects]
            np.add.at(
                sizes, packed.records if sources is None else sources[packed.records], lengths
            )
        return sizes


def _cut(sizes: Indexes, limit: int) -> Iterator[Piece]:
    """A piece is within the limit, or is one record."""
    ends, start = np.cumsum(sizes), 0
    while start < len(sizes):
        room = ends[start] - sizes[start] + limit
        stop = max(int(np.searchsorted(ends, room, "right")), start + 1)
        yield start, stop
        start = stop
