"""Decodes a batch of records once, and extracts the rows of every sketch of a stream.

The `Extractor` makes a table of the batch. Each sketch's `Selector` then takes its rows from that,
and says why it leaves the others out.
"""

import time
from collections import Counter
from collections.abc import Callable, Iterator, Mapping
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple, TypeVar

import numpy as np
from numpy.typing import NDArray

from consumer.columns.column import CODES, Faults, Numbers, faults_at, first_faults
from consumer.columns.steps import unpacked_sizes
from consumer.config.specs import Config, Selection, StreamSpec
from consumer.extract.stored import KeyTransform
from consumer.extract.table import Decoders, Table, decoders_for, lengths_of
from consumer.extract.where import Where, number_faults
from consumer.fields import Field, FieldPath, paths_of, scope_of
from consumer.formats.framing import VALUE, envelope_of, open_values, records_in
from consumer.records import Batch, Indexes, PickedBatch, Rows, Skip, Times
from consumer.runtime import NEVER, PendingError, UnavailableError

_PIECE_BYTES = 4 * 2**20
# An element takes a hundred bytes on its way into the sketches, and each byte may be an element.
_PIECE_ELEMENTS = 2**19
_REGISTRY_TIMEOUT_SECONDS = 5
MAX_WEIGHT = 2.0**53
"""Larger weights are not exact as integers, and one record would drown all others for good."""
_AS_IT_IS = KeyTransform()

_Result = TypeVar("_Result")


class Extracted(NamedTuple):
    """This is what one batch gives the sketches of a stream, by the name of each sketch."""

    times: Times
    """Each Kafka record's time: NO_TIME if it has none, and the latest if it holds several."""
    rows: dict[str, Rows]
    """A sketch that skips the whole batch as outdated is absent here and from `origins`."""
    origins: dict[str, Indexes | None]
    """Each row's Kafka record, ascending. None if row i is record i throughout."""
    skips: Counter[tuple[str, Skip]]
    """This counts skipped records by sketch, under one reason each. BAD_ELEMENT counts elements."""
    records: int
    """The number of Kafka records, or of the records that their values held."""


class Extractor:
    """An extractor takes each sketch's input out of a stream's records. It is for one thread."""

    def __init__(self, stream: StreamSpec, config: Config) -> None:
        """Builds a stream's decoders. Raises UsageError for an unusable schema file or format."""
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
        self._gzipped = {
            path.until(at + 1) for path in paths for at, call in path.calls if call.name == "gzip"
        } - {envelope.gives if envelope else None}
        """These paths end in a `gzip` step. One that the envelope unpacks is left out."""
        self._reads_headers = any(path.root == "header" for path in paths)
        self._piece_size: int | None = None
        """The most bytes to extract at once, or None if records cannot grow when decoded."""
        if scope_of(paths) is not None:
            self._piece_size = _PIECE_ELEMENTS
        elif envelope is not None:
            self._piece_size = _PIECE_ELEMENTS * envelope.least_bytes
        elif self._gzipped:
            self._piece_size = _PIECE_BYTES

    def extract(self, batch: Batch, outdated: Mapping[str, range] | None = None) -> Extracted:
        """Decodes a batch, and returns the keys, weights and labels for each sketch to count.

        A bad record is skipped, and never raises. `outdated` has, for each sketch, the times that a
        backfill reads only for others. It skips those records, so its fields need not be read.

        Raises UnavailableError when the Schema Registry does not answer; try the batch again. It is
        a PendingError while a look-up is under way. Only the first try waits, and briefly.
        """
        table, sources = self.tabulate(batch)
        times = own_times = table.times()
        if sources is not None:
            times = np.maximum.reduceat(own_times, np.searchsorted(sources, np.arange(len(batch))))
        has_own_times = sources is not None and not isinstance(self.stream.time, str)
        extracted = Extracted(times, {}, {}, Counter(), len(table.batch))
        oldest = own_times.min(initial=NEVER) if outdated else NEVER
        for name, selector in self.selectors.items():
            refused = None
            if outdated and oldest < (span := outdated[name]).stop:
                is_old = (own_times >= span.start) & (own_times < span.stop)
                if is_old.all():
                    extracted.skips[name, Skip.BACKFILL] = len(is_old)
                    continue
                refused = faults_at(is_old, Skip.BACKFILL)
            faults = selector.faults(table, refused)
            rows, origins = selector.rows(table, faults)
            if np.count_nonzero(faults):
                for reason, count in selector.skips(table, faults).items():
                    extracted.skips[name, reason] = count
            if sources is not None:
                kept = slice(None) if origins is None else origins
                origins = sources[kept]
                if has_own_times:
                    rows = replace(rows, times=own_times[kept])
            extracted.rows[name], extracted.origins[name] = rows, origins
        return extracted

    def pieces(self, batch: Batch, most_bytes: int | None = None) -> Iterator[tuple[int, int]]:
        """Splits a batch into slices that fit in memory when decoded, and yields their bounds.

        Long lists and compressed data make records grow when decoded. Most streams have neither,
        and get the batch in one piece, unless `most_bytes` sets a limit of its own.
        """
        limit = most_bytes or self._piece_size
        if limit is None or len(batch) < 2:
            yield 0, len(batch)
            return
        sizes = self._sizes(batch)
        for start, stop in _cut(sizes, limit):
            if not self._gzipped or stop - start == 1:
                yield start, stop
                continue
            try:
                unpacked = self._gzipped_sizes(PickedBatch(batch, range(start, stop)))
            except UnavailableError:  # a schema is awaited; single records are always safe
                unpacked = np.full(stop - start, limit)
            for first, last in _cut(sizes[start:stop] + unpacked, limit):
                yield start + first, start + last

    def tabulate(
        self, batch: Batch, decoders: Decoders | None = None
    ) -> tuple[Table, Indexes | None]:
        """Returns a batch as a table from which fields can be read, with any framing removed.

        If a Kafka value held several records, it also returns the Kafka record's index for each.
        """
        decoders = self.decoders if decoders is None else decoders
        if self._envelope is None or self._opener is None:
            return Table(batch, decoders, self.stream.time), None
        opened = open_values(batch, self._opener, self._envelope.gives)
        sources = opened.sources if len(opened.sources) > len(batch) else None
        return Table(opened.batch, decoders, self.stream.time, opened), sources

    def _sizes(self, batch: Batch) -> Indexes:
        """Returns each record's size in bytes, after any decompression that its framing needs."""
        sizes = lengths_of(batch.keys) + lengths_of(batch.values)
        if self._reads_headers:
            sizes += [sum(len(value or b"") for _, value in each or ()) for each in batch.headers]
        if self._opener and self._envelope and self._envelope.unpacks:
            opened = (records_in(value or b"", self._opener) for value in batch.values)
            unpacked = [0 if isinstance(each, Skip) else sum(map(len, each)) for each in opened]
            sizes = np.maximum(sizes, unpacked)
        return sizes

    def _gzipped_sizes(self, batch: Batch) -> Indexes:
        """Returns how many bytes the `gzip` steps will unpack from each record."""
        table, sources = self.tabulate(batch)
        sizes = np.zeros(len(batch), np.intp)
        for path in self._gzipped:
            packed = table.taken_by(path)
            records = packed.records if sources is None else sources[packed.records]
            np.add.at(sizes, records, unpacked_sizes(packed.keys))
        return sizes


def _cut(sizes: Indexes, limit: int) -> Iterator[tuple[int, int]]:
    """Yields the bounds of slices of records that fit a size limit, or are a single record."""
    ends, start = np.cumsum(sizes), 0
    while start < len(sizes):
        room = ends[start] - sizes[start] + limit
        stop = max(int(np.searchsorted(ends, room, "right")), start + 1)
        yield start, stop
        start = stop


def extract_in_pieces(extractor: Extractor, batch: Batch) -> Iterator[tuple[Batch, Extracted]]:
    """Yields each slice of a batch with what the sketches take from it, waiting for schemas.

    It is for commands, which can afford to block until the Schema Registry answers.
    """
    for start, stop in extractor.pieces(batch):
        piece = batch if stop - start == len(batch) else PickedBatch(batch, range(start, stop))
        yield piece, patiently(partial(extractor.extract, piece))


def patiently(decode: Callable[[], _Result]) -> _Result:
    """Calls `decode` until the Schema Registry has answered, or has failed for five seconds."""
    deadline = time.monotonic() + _REGISTRY_TIMEOUT_SECONDS
    while True:
        try:
            return decode()
        except UnavailableError as error:
            if not isinstance(error, PendingError) and time.monotonic() > deadline:
                raise
            time.sleep(0.05)


class Selector:
    """A selector picks from a batch the keys, weights and labels that one sketch counts.

    An *entry* is a record, or an element of the innermost list that the sketch's fields walk.
    """

    def __init__(self, selection: Selection, secret: bytes | None) -> None:
        self._selection = selection
        self._transform = KeyTransform.of(selection, secret)
        self._fields = _row_fields(selection)
        self.scope = scope_of(self._fields)
        self._where = Where(selection.where, self.scope) if selection.where else None
        self._when = Where(selection.when, self.scope, strict=True) if selection.when else None
        self._key_fields: list[tuple[Field, KeyTransform, bool]] = []
        """These fields are read as keys. Each says whether its absence is a reason to skip."""
        if not selection.numeric:
            self._key_fields.append((selection.key, self._transform, not selection.count_missing))
        if selection.partner is not None:
            self._key_fields.append((selection.partner, _AS_IT_IS, not selection.count_missing))
        self._key_fields += [(field, _AS_IT_IS, False) for _, field in selection.by]

    def faults(self, table: Table, refused: Faults | None = None) -> Faults:
        """Returns for each record or list element the code of why the sketch skips it, or 0.

        `refused` has such a code or 0 for each record, and goes before all other reasons.
        """
        reasons = [] if refused is None else [table.spread(refused, None, self.scope)]
        if self._where:
            reasons.append(self._where.faults(table))
        reasons += [self._by_entry(table, *found) for found in self._field_faults(table)]
        if self._when:  # what fails `when` still counts, but not what it cannot judge
            outcomes = self._when.faults(table)
            reasons.append(outcomes * (outcomes != CODES[Skip.FILTERED]))
        return first_faults(*reasons)

    def _field_faults(self, table: Table) -> Iterator[tuple[Field, Faults]]:
        """Yields each field with skip codes: for unreadable values first, then unusable ones."""
        selection = self._selection
        for field in self._fields:
            yield field, table.column(field).faults
        for field, transform, is_required in self._key_fields:
            if is_required and (keyed := table.column(field).keyed).keys.null_count:
                yield field, first_faults(keyed.faults, faults_at(keyed.absent, Skip.MISSING))
            yield field, table.stored(field, transform).faults
        if selection.numeric:
            yield selection.key, number_faults(table.column(selection.key))
        if selection.weight is not None:
            weights = table.column(selection.weight).numbers
            usable = (weights >= 0) & (weights <= MAX_WEIGHT)
            yield selection.weight, faults_at(~usable, Skip.BAD_WEIGHT)

    def rows(self, table: Table, faults: Faults) -> tuple[Rows, Indexes | None]:
        """Returns the keys, weights and labels to count, less those that `faults` says to skip.

        With them comes the index of the record that each came from, or None if they line up 1:1.
        """
        selection, origins = self._selection, table.owners(self.scope)
        keep = flags = None
        if np.count_nonzero(faults):
            keep = faults == 0
            flags = keep.tobytes()
            origins = np.flatnonzero(keep) if origins is None else origins[keep]

        def keys(field: Field, transform: KeyTransform = _AS_IT_IS) -> Any:
            return table.rows(field, transform, self.scope, flags)

        def numbers(field: Field) -> Numbers:
            every = self._by_entry(table, field, table.column(field).numbers)
            return every if keep is None else every[keep]

        rows = Rows(
            numbers(selection.key) if selection.numeric else keys(selection.key, self._transform),
            None if selection.weight is None else numbers(selection.weight),
            None if selection.partner is None else keys(selection.partner),
            tuple(keys(field) for _, field in selection.by),
        )
        if self._when:
            matches = self._when.faults(table) == 0
            rows.partners = matches if keep is None else matches[keep]
        return rows, origins

    def record_faults(self, table: Table, faults: Faults) -> Faults:
        """Returns one skip code per record, which is 0 if the sketch counts any part of it."""
        records = table.owners(self.scope)
        if records is None:
            return faults
        starts = np.searchsorted(records, np.arange(len(table.batch)))
        gives_none = np.minimum.reduceat(faults, starts) != 0
        reasons: Faults = np.maximum.reduceat(faults, starts) * gives_none
        return reasons

    def skips(self, table: Table, faults: Faults) -> Counter[Skip]:
        """Counts the skipped records by reason, and the bad list elements in the other records."""
        reasons = self.record_faults(table, faults)
        skips = Counter(dict(zip(CODES, np.bincount(reasons).tolist()[1:], strict=False)))
        if (records := table.owners(self.scope)) is not None:
            left_out = (reasons == 0)[records] & (faults > CODES[Skip.FILTERED])
            skips[Skip.BAD_ELEMENT] = int(left_out.sum())
        return +skips

    def _by_entry(self, table: Table, field: Field, own: NDArray[Any]) -> NDArray[Any]:
        """Lines a field's values up with the list elements that a sketch counts, by repeating."""
        return own if self.scope is None else table.spread(own, scope_of([field]), self.scope)


def _row_fields(selection: Selection) -> list[Field]:
    """Returns the fields that a sketch is set to count: its `field`, `weight`, `of` and `by`."""
    fields = (selection.key, selection.weight, selection.partner, *dict(selection.by).values())
    return [field for field in fields if field is not None]


def selection_paths(selection: Selection) -> list[FieldPath]:
    """Returns the path of every record field that a sketch reads, to count or to filter by."""
    fields = _row_fields(selection) + [test.field for test in (*selection.where, *selection.when)]
    return [path for field in fields for path in paths_of(field)]


def stream_paths(stream: StreamSpec) -> list[FieldPath]:
    """Returns the path of every field that a stream's sketches or its `time` read, each once."""
    paths = [path for sketch in stream.sketches for path in selection_paths(sketch.selection)]
    if not isinstance(stream.time, str):
        paths += paths_of(stream.time)
    return list(dict.fromkeys(paths))
