"""From a batch of records to the rows of every sketch of a stream."""

from collections import Counter
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from itertools import compress

import numpy as np

from consumer.columns.column import CODES, faults_at
from consumer.columns.times import times_of
from consumer.config.specs import Config, StreamSpec
from consumer.extract.decoders import Decoders, decoders_for
from consumer.extract.paths import stream_paths
from consumer.extract.pieces import Cutter, Piece
from consumer.extract.selector import Selector
from consumer.extract.table import Table
from consumer.formats.envelopes import VALUE, envelope_of, open_values
from consumer.model.batch import Batch, Times
from consumer.model.clock import NO_TIME
from consumer.model.fields import Field
from consumer.model.rows import Indexes, Rows
from consumer.model.skips import Skip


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
        self.never_present: set[Field] = {
            field for sketch in stream.sketches for _, field in sketch.selection.by
        }
        """The `by` fields that no record has had so far."""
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
        self.never_present = {f for f in self.never_present if table.column(f).absent.all()}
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
