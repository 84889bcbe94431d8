"""From a batch of records to the rows of every sketch of a stream."""

import time
from collections import Counter
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from functools import partial
from itertools import compress
from typing import TypeVar

import numpy as np

from consumer.columns.column import CODES, faults_at
from consumer.columns.steps import unpacked_size
from consumer.columns.times import times_of
from consumer.config.specs import Config, StreamSpec
from consumer.extract.paths import scope_of, stream_paths
from consumer.extract.selector import Selector
from consumer.extract.table import Decoders, Table, decoders_for, lengths_of
from consumer.formats.framing import VALUE, Envelope, Opener, envelope_of, open_values, records_in
from consumer.records import Batch, Indexes, PickedBatch, Rows, Skip, Times
from consumer.runtime import NO_TIME, PendingError, UnavailableError

# Cuts a batch so that memory follows neither the length of its lists nor what it unpacks to.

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


@dataclass(frozen=True)
class Extracted:
    times: Times
    """One for each Kafka record. NO_TIME where it has none, and throughout for `time: arrival`."""
    rows: dict[str, Rows]
    """A sketch for which all the records are outdated has no entry here, nor in `origins`."""
    origins: dict[str, Indexes | None]
    """For each row its Kafka record, ascending. None when row i is record i for all records."""
    skips: Counter[tuple[str, Skip]]
    """A record gives a sketch rows, or is counted under one reason. BAD_ELEMENT comes on top."""
    row_times: dict[str, Times | None] = field(default_factory=dict)
    """Set where a value holds several records with times of their own. `times` has the latest."""
    records: int = 0
    """What `skips` is a part of: the Kafka records, or the records that their values held."""


class Extractor:
    """Raises UsageError for a schema file or a format that cannot be used. Not thread-safe."""

    def __init__(self, stream: StreamSpec, config: Config) -> None:
        self.stream = stream
        self.config = config
        paths = stream_paths(stream)
        self.decoders = decoders_for(paths, stream, config)
        self.selectors = {
            sketch.name: Selector(sketch.selection, config.secret) for sketch in stream.sketches
        }
        self._envelope = envelope = envelope_of(stream.framing, stream.split, paths)
        if stream.framing and not any(path.root == "value" for path in paths):
            decoders_for([VALUE], stream, config)  # refuses a schema file that cannot be used
        self._opener = envelope.opener(stream.format, stream.schema) if envelope else None
        self._cutter = Cutter(stream, envelope, self._opener)

    def pieces(self, batch: Batch) -> Iterator[Piece]:
        """The starts and stops of slices that are safe to extract at once. Most streams get one."""
        return self._cutter.pieces(batch, self.tabulate)

    def extract(self, batch: Batch, outdated: Mapping[str, range] | None = None) -> Extracted:
        """Never raises for a bad record.

        `outdated` has the times that a backfill reads only for other sketches. A sketch skips
        those records whatever they hold, so its fields need not be taken out of them.

        Raises UnavailableError when the Schema Registry does not answer; try the batch again.
        It is a PendingError while a look-up is under way. Only the first try waits, and briefly.
        """
        table, sources = self.tabulate(batch)
        times = own_times = self._times(table)
        if sources is not None:
            times = np.maximum.reduceat(own_times, np.searchsorted(sources, np.arange(len(batch))))
        timed_apart = sources is not None and not isinstance(self.stream.time, str)
        extracted = Extracted(times, {}, {}, Counter(), {}, len(table.batch))
        for name, selector in self.selectors.items():
            refused = None
            if outdated and (span := outdated[name]):
                is_old = (own_times >= span.start) & (own_times < span.stop)
                if is_old.all():
                    extracted.skips[name, Skip.BACKFILL] = len(is_old)
                    continue
                refused = faults_at(is_old, Skip.BACKFILL)
            faults = selector.faults(table, refused)
            extracted.rows[name], origins = selector.rows(table, faults)
            kept = slice(None) if origins is None else origins
            extracted.origins[name] = origins if sources is None else sources[kept]
            extracted.row_times[name] = own_times[kept] if timed_apart else None
            for reason, count in selector.skips(table, faults).items():
                extracted.skips[name, reason] = count
        return extracted

    def tabulate(
        self, batch: Batch, decoders: Decoders | None = None
    ) -> tuple[Table, Indexes | None]:
        """A table of the records, and the Kafka record of each if some value held several."""
        decoders = self.decoders if decoders is None else decoders
        if self._envelope is None or self._opener is None:
            return Table(batch, decoders), None
        opened = open_values(batch, self._opener, self._envelope.gives)
        sources = opened.sources if len(opened.sources) > len(batch) else None
        return Table(opened.batch, decoders, opened), sources

    def _times(self, table: Table) -> Times:
        source, batch = self.stream.time, table.batch
        if source == "record":
            return batch.timestamps
        if isinstance(source, str):
            return np.full(len(batch), NO_TIME, np.int64)
        column = table.column(source)
        readable = (column.faults == 0) | (column.faults == CODES[Skip.BAD_STEP])
        if readable.all():
            return times_of(column.objects)
        times = batch.timestamps.copy()
        times[readable] = times_of(list(compress(column.objects, readable.tobytes())))
        return times


# Extraction for the commands that read records once, and so can wait for a schema.

_Result = TypeVar("_Result")

_PATIENCE_SECONDS = 5


def extract_in_pieces(extractor: Extractor, batch: Batch) -> Iterator[tuple[Batch, Extracted]]:
    for start, stop in extractor.pieces(batch):
        piece = batch if stop - start == len(batch) else PickedBatch(batch, range(start, stop))
        yield piece, patiently(partial(extractor.extract, piece))


def patiently(decode: Callable[[], _Result]) -> _Result:
    """Waits for the Schema Registry's answer, but through only a short time of failures."""
    deadline = time.monotonic() + _PATIENCE_SECONDS
    while True:
        try:
            return decode()
        except UnavailableError as error:
            if not isinstance(error, PendingError) and time.monotonic() > deadline:
                raise
            time.sleep(0.05)
