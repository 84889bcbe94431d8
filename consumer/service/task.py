"""Counts one stream's records into its sketches, each record once.

`StreamTask.process` takes a batch from decoding to the sketches' buffers.
"""

import dataclasses
import logging
from bisect import bisect
from collections import Counter
from collections.abc import Collection, Mapping
from functools import cache, lru_cache
from typing import NamedTuple

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from consumer.config.specs import Config
from consumer.extract.extractor import Extracted, Extractor
from consumer.kafka.interface import Fetched, MessageBatch
from consumer.kafka.sampler import Weights
from consumer.query.snapshot import IngestMetrics
from consumer.records import ColumnCache, Indexes, Rows, Skip, Times
from consumer.runtime import (
    CLOCK_SLACK,
    MINUTE,
    NEVER,
    PRESENT,
    SECOND,
    PendingError,
    UnavailableError,
)
from consumer.service.feeds import Feeds
from consumer.state.checkpoint import (
    Checkpoint,
    CheckpointIndex,
    Gap,
    GapReason,
    Partition,
    PartitionProgress,
)
from consumer.state.identity import sketch_checkpoint
from consumer.survey.skip_log import SkipWatch
from consumer.windows.layout import Layout
from consumer.windows.plan import TALLY, RingId, SketchPlan, StreamPlan
from consumer.windows.watermark import (
    ENOUGH_ARRIVALS,
    PartitionWatermark,
    WatermarkTracker,
    is_unusable,
    runs_ahead,
    times_by_pace,
)
from consumer.windows.writer import PartWriter, in_counting_order
from sketches.arrays import run_starts

log = logging.getLogger(__name__)

_DELAY_SAMPLE = 15
_USUAL_SCHEMA_WAIT = 2 * SECOND

_WriterKey = tuple[str, tuple[str, ...]]
"""A sketch's id, and the names of the rings that one writer fills."""


class _Route(NamedTuple):
    """This says how records get into a set of rings, each a sketch's panes of one length."""

    extractor: Extractor
    sketches: dict[_WriterKey, SketchPlan]
    """The sketches that have any of these rings, each with only those rings."""
    first_time: frozenset[str]
    """The sketches that have all their rings here. The others have seen the records before."""
    has_every_ring: bool
    longest: dict[str, SketchPlan]
    """Each name gives the sketch or its small copy for alerts, whichever goes further back."""


class StreamTask:
    """A task counts the records of one stream, from the partitions that this process reads."""

    def __init__(self, plan: StreamPlan, config: Config, index: CheckpointIndex) -> None:
        self.plan = plan
        self.watermarks = WatermarkTracker(plan, index)
        self.feeds = Feeds(plan)
        self.has_waited = False
        """Whether it has missed records while it waited for a schema, and must `catch_up`."""
        self._config = config
        self._index = index
        self._has_time_field = not isinstance(plan.spec.time, str)
        self._extractor_for = cache(self._new_extractor)
        self._route_to = cache(self._new_route)
        self._usual_route = self._route_to(plan.rings)
        self._horizon = lru_cache(4 * len(plan.stored))(Layout.horizon)
        self._skip_watch = SkipWatch(self._usual_route.extractor)
        self._writers = self._new_writers()
        """There is one for each sketch, and more for those of its rings that are catching up."""
        self._recently_used: set[_WriterKey] = set()
        self._undecoded: tuple[Extractor, MessageBatch] | None = None
        self._waiting_since = NEVER

    def process(self, fetched: Fetched, now: int, counts: IngestMetrics) -> None:
        """Adds a poll's records to the sketches that need them, stopping at a missing schema."""
        batch, extractor = fetched.records, self._usual_route.extractor
        batch = batch.select([each for each in batch.slices if each.partition in self.feeds])
        pieces = list(extractor.pieces(batch)) if len(batch) else []
        # A sample stands for its range of offsets only if all of the sample is counted.
        if fetched.visits and len(pieces) > 1 and not self._decodes(extractor, batch, now):
            return
        for start, stop in pieces:
            piece = batch.between(start, stop)
            # All are decoded before any is counted, so that the feeds can move as one.
            decoded = []
            for rings, slices in self.feeds.share_out(piece, fetched).items():
                route, records = self._route_to(rings), piece.select(slices)
                is_dated = fetched.is_backfill and not self.plan.spec.sample
                outdated = self._outdated(route, records) if is_dated else None
                extracted = self._extract(route.extractor, records, now, outdated)
                if extracted is None:
                    return
                decoded.append((rings, records, extracted))
            for rings, records, extracted in decoded:
                weights = Weights(records, fetched.visits) if self.plan.spec.sample else None
                self.count(rings, records, extracted, fetched.is_backfill, now, counts, weights)
            self.feeds.advance(piece.next_offsets(), fetched)
        self.feeds.advance(fetched.ends, fetched)

    def count(
        self,
        rings: frozenset[RingId],
        batch: MessageBatch,
        extracted: Extracted,
        is_backfill: bool,
        now: int,
        counts: IngestMetrics,
        weights: Weights | None = None,
    ) -> None:
        """Buffers decoded records for the sketches' panes, skipping those too old for any window.

        Only `rings` get them. A ring is a sketch's panes of one length. The service's own metrics
        are added to `counts`, and `weights` scale a sample up to the records that it stands for.
        """
        route, watermark = self._route_to(rings), self.watermarks.watermark
        times, untimed = self._place_in_time(batch, extracted.times, is_backfill, now)
        if weights and not self.plan.by_arrival:
            times = np.minimum(times + weights.shifts, np.maximum(times, now))
        oldest = times.min()
        shared: ColumnCache = {}
        for key, sketch in route.sketches.items():
            name = sketch.spec.name
            origins: Indexes | None  # the record of each row, unless they match one to one
            if name == TALLY:
                rows, origins = _records_by_topic(batch, times, weights)
            elif name in extracted.rows:
                rows, origins = extracted.rows[name], extracted.origins[name]
                rows = weights.applied(rows, origins, sketch.spec.selection) if weights else rows
            else:
                continue
            row_times = times if origins is None else times[origins]
            if rows.times is not None:  # each row is a record of its own within a Kafka record
                row_times = np.where(is_unusable(rows.times, now), row_times, rows.times)
                oldest, origins = row_times.min(initial=oldest), None
            if oldest < (horizon := self._horizon(sketch.layout, watermark)):
                is_old = row_times < horizon
                old = int(is_old.sum()) if origins is None else len(np.unique(origins[is_old]))
                if old and not sketch.is_trail:
                    # A sample's records are not known to be outdated until they have these times.
                    is_outdated = is_backfill and (weights or route.longest[name] is not sketch)
                    extracted.skips[name, Skip.BACKFILL if is_outdated else Skip.LATE] += old
                if old:
                    rows, row_times = rows.take(np.flatnonzero(~is_old)), row_times[~is_old]
            if key not in self._writers:
                self._writers[key] = PartWriter(sketch, self._config.state.interval)
            self._writers[key].buffer.add(rows, row_times, watermark, shared)
        self._recently_used.update(route.sketches)
        self._tally(route, batch, extracted, untimed, counts)

    def fill(self, checkpoint: Checkpoint, now: int, *, seal: bool) -> None:
        """Adds the stream's changed panes, its watermark and its sketches to a checkpoint."""
        plan, stream = self.plan, self.watermarks.checkpoint
        shared: ColumnCache = {}
        for key, writer in list(self._writers.items()):
            # A writer for rings that were catching up ends when it gets no more records.
            is_done = key not in self._recently_used and key not in self._usual_route.sketches
            writer.fill(checkpoint, stream.watermark, seal=seal or is_done, cache=shared)
            if is_done:
                del self._writers[key]
        self._recently_used.clear()
        self._skip_watch.review()
        if not stream.watermark:  # no partition has started
            return
        checkpoint.streams[plan.id] = stream
        for sketch in plan.stored:
            entry = sketch_checkpoint(plan, sketch, stream, self._index, now)
            checkpoint.sketches[sketch.id] = entry

    @property
    def unstored_bytes(self) -> int:
        """Returns about how much memory a checkpoint would free."""
        return sum(writer.buffer.rolled_up_bytes for writer in self._writers.values())

    def abort(self) -> None:
        """Forgets all that is not stored. Writers get new ids, so they overwrite no stored data."""
        self.watermarks.abort()
        self.feeds = Feeds(self.plan)
        self._writers = self._new_writers()
        self._undecoded = None

    def assign(
        self, partition: Partition, progress: PartitionProgress, has_fast_clock: bool = False
    ) -> None:
        """Takes on a partition, and goes on from the offsets and the watermark in `progress`."""
        self.feeds.assign(partition, progress.feeds)
        self.feeds.backfilled[partition] = progress.backfilled
        self.watermarks.partitions[partition] = PartitionWatermark(
            progress.watermark, progress.arrivals, has_fast_clock
        )

    def revoke(self, partition: Partition) -> None:
        self.feeds.revoke(partition)
        del self.watermarks.partitions[partition]

    def progress(self, partition: Partition) -> PartitionProgress:
        """Returns how far the stream has read a partition, in the form that a checkpoint stores."""
        watermark, feeds = self.watermarks.partitions[partition], self.feeds
        backfilled = feeds.backfilled[partition]
        return PartitionProgress(
            watermark.time, feeds.of(partition), watermark.arrivals, backfilled
        )

    def note_loss(
        self, partition: Partition, reason: GapReason, offsets: range, stamp: int, now: int
    ) -> None:
        """Marks windows incomplete for offsets that will never be read, stamped before `stamp`."""
        until = now if self.plan.by_arrival else stamp + self.plan.margin
        self.feeds.note_gap(partition, Gap(until, reason), offsets)

    def follow_clock(self, now: int, has_leapt: bool) -> None:
        """Marks windows incomplete if a wrong system clock, now corrected, misplaced records."""
        for partition in self.watermarks.follow_clock_back(now):
            self.feeds.replace_gap(partition, Gap(now, GapReason.CLOCK))
        for partition, watermark in self.watermarks.partitions.items():
            until = watermark.take_misplaced_until(now, has_leapt)
            if until or (has_leapt and self.plan.by_arrival):
                self.feeds.note_gap(partition, Gap(until or now, GapReason.CLOCK))

    @property
    def is_waiting(self) -> bool:
        """Returns whether the stream waits for the Schema Registry, and so takes no records."""
        return self._undecoded is not None

    def retry(self, now: int) -> None:
        """Ends the wait for the Schema Registry if the records that caused it decode now."""
        if undecoded := self._undecoded:
            self._undecoded = None
            self._decodes(*undecoded, now)

    def catch_up(self, positions: Mapping[Partition, int], now: int) -> None:
        """Schedules a backfill of the records that the stream missed while it awaited a schema."""
        for partition, watermark in self.watermarks.partitions.items():
            self.feeds.backfill_up_to(partition, positions[partition], watermark.time, now)
        self.has_waited = False

    def _decodes(self, extractor: Extractor, records: MessageBatch, now: int) -> bool:
        """Returns whether all these records can be decoded now. If not, the stream waits."""
        pieces = (records.between(start, stop) for start, stop in extractor.pieces(records))
        return all(self._extract(extractor, piece, now) for piece in pieces)

    def _extract(
        self,
        extractor: Extractor,
        records: MessageBatch,
        now: int,
        outdated: Mapping[str, range] | None = None,
    ) -> Extracted | None:
        """Decodes records into each sketch's input, or returns None and waits for their schema."""
        try:
            extracted = extractor.extract(records, outdated)
        except UnavailableError as error:
            self.has_waited = True
            self._undecoded = extractor, records
            self._waiting_since = min(self._waiting_since, now)
            is_brief = now - self._waiting_since < _USUAL_SCHEMA_WAIT
            if not (isinstance(error, PendingError) and is_brief):
                log.warning("Stream %s waits, and skips nothing: %s", self.plan.spec.name, error)
            return None
        self._waiting_since = NEVER
        return extracted

    def _outdated(self, route: _Route, batch: MessageBatch) -> dict[str, range]:
        """Returns for each sketch the event times that a backfill skips as too old for it.

        Those times were within its windows when the records came, and are read only for sketches
        with longer windows. A record that is older still was too old even then, and so is late.
        """
        backfills = (b for each in batch.slices for b in self.feeds.backfills(each.partition))
        then = min(b.progress for b in backfills) - self.plan.spec.lateness
        return {
            sketch.spec.name: range(
                max(self._horizon(sketch.layout, then), 0),
                self._horizon(sketch.layout, self.watermarks.watermark),
            )
            for sketch in route.longest.values()
        }

    def _place_in_time(
        self, batch: MessageBatch, stamps: Times, is_backfill: bool, now: int
    ) -> tuple[Times, int]:
        """Returns each record's event time, and how many had an unusable one that was replaced.

        It also passes the times on to the watermarks, or to the progress of the backfill.
        """
        if self.plan.by_arrival:
            stamps = np.full(len(batch), now)
        times, untimed, oldest = stamps, 0, int(stamps.min())
        all_usable = oldest >= 0 and stamps.max() <= now + CLOCK_SLACK
        for partition, start, stop in batch.slices:
            watermark, trusted = self.watermarks.partitions[partition], stamps[start:stop]
            # A backfill shows a delay only in a time field, as its lag behind Kafka's timestamp.
            first = max(start, stop - _DELAY_SAMPLE) if is_backfill else start
            arrival = 0 if is_backfill else watermark.time
            is_suspect = watermark.has_fast_clock or not all_usable
            if self._has_time_field:
                if (sent := batch.messages[first].timestamp()[1]) <= now:
                    arrival = max(arrival, sent)
                is_suspect |= runs_ahead(trusted, batch.messages[stop - 1].timestamp()[1])
            if is_suspect:
                records = batch.between(start, stop)
                unusable, arrived = self._arrivals(partition, records, trusted, is_backfill, now)
                times = times.copy() if times is stamps else times
                times[start:stop] = np.where(unusable, arrived, trusted)
                untimed += int(unusable.sum())
                trusted = np.where(unusable, 0, trusted)  # they do not move the watermark
            if is_backfill:
                self.feeds.observe_backfill(partition, batch.offset(start), trusted)
            else:
                watermark.observe(trusted)
            if arrival:
                watermark.observe_arrival(times[first:stop], arrival, oldest)
        return times, untimed

    def _arrivals(
        self, partition: Partition, batch: MessageBatch, stamps: Times, is_backfill: bool, now: int
    ) -> tuple[NDArray[np.bool_], Times | int]:
        """Returns which event times are unusable, and arrival times to use in their place.

        The records, all of one partition, arrived just now if it is caught up. In a backlog, the
        timestamps of their neighbours in the log tell when.
        """
        watermark = self.watermarks.partitions[partition]
        since, until, unread = watermark.read_until, now, 0
        if is_backfill:
            last = batch.offset(-1)
            backfill = next(b for b in self.feeds.backfills(partition) if last < b.stop)
            since, until, unread = backfill.progress, backfill.until, backfill.stop - last - 1
        else:
            watermark.observe_future(stamps[stamps > now + CLOCK_SLACK])
            if now - since <= PRESENT:
                return is_unusable(stamps, now), now
        sent = batch.timestamps if self._has_time_field else None
        unusable, arrived = watermark.date_by_neighbours(stamps, sent, self.plan.spec.lateness, now)
        if (alone := unusable & (arrived == 0)).any():
            arrived[alone] = times_by_pace(stamps[alone], unread, until)
            if alone.sum() >= ENOUGH_ARRIVALS and min(since, *arrived[alone]) < now - CLOCK_SLACK:
                self.feeds.note_gap(partition, Gap(until, GapReason.TIMESTAMPS))
        return unusable, np.clip(arrived, 0 if is_backfill else min(since, now), now)

    def _tally(
        self,
        route: _Route,
        batch: MessageBatch,
        extracted: Extracted,
        untimed: int,
        counts: IngestMetrics,
    ) -> None:
        """Adds a batch to the metrics and skip warnings, except for sketches that re-read it."""
        stream = self.plan.spec.name
        if route.has_every_ring:
            counts.records[stream] += extracted.records
            counts.timestamps_replaced[stream] += untimed
        else:
            rows = {name: each for name, each in extracted.rows.items() if name in route.first_time}
            skips = {case: n for case, n in extracted.skips.items() if case[0] in route.first_time}
            extracted, untimed = extracted._replace(rows=rows, skips=Counter(skips)), 0
        for (sketch, reason), count in extracted.skips.items():
            counts.skipped[stream, sketch, reason] += count
        self._skip_watch.note(batch, extracted, untimed)

    def _new_writers(self) -> dict[_WriterKey, PartWriter]:
        """Returns a new writer for each sketch, to buffer its records until they are stored."""
        interval, sketches = self._config.state.interval, self._usual_route.sketches
        return {key: PartWriter(sketch, interval) for key, sketch in sketches.items()}

    def _new_route(self, rings: frozenset[RingId]) -> _Route:
        """Works out which sketches to update, and which fields to decode, to fill only `rings`.

        A ring is a sketch's panes of one length. While some catch up, not all need each record.
        """
        sketches, first_time = {}, set()
        for sketch in in_counting_order(self.plan.stored):
            reduced = sketch.with_rings(rings)
            if names := tuple(ring.name for ring in reduced.layout.rings):
                sketches[sketch.id, names] = reduced
            if reduced.layout.rings == sketch.layout.rings and not sketch.is_trail:
                first_time.add(sketch.spec.name)
        by_reach = sorted(sketches.values(), key=lambda s: max(r.keep for r in s.layout.rings))
        longest = {sketch.spec.name: sketch for sketch in by_reach if sketch.spec.name != TALLY}
        extractor = self._extractor_for(frozenset(longest))
        return _Route(extractor, sketches, frozenset(first_time), rings == self.plan.rings, longest)

    def _new_extractor(self, names: Collection[str]) -> Extractor:
        """Returns an extractor that takes from records only what the named sketches need."""
        sketches = tuple(s.spec for s in self.plan.sketches if s.spec.name in names)
        return Extractor(dataclasses.replace(self.plan.spec, sketches=sketches), self._config)


def _records_by_topic(
    batch: MessageBatch, times: Times, weights: Weights | None
) -> tuple[Rows, Indexes]:
    """Returns a batch's record totals by topic, from which alerts learn each topic's usual rate.

    There is a total for each run of one partition and minute, and the index of its first record.
    """
    is_first = run_starts(times // MINUTE)
    edges = [each.start for each in batch.slices]
    is_first[edges] = True
    (firsts,) = is_first.nonzero()
    topics = [batch.slices[bisect(edges, at) - 1].partition.topic for at in firsts.tolist()]
    counts = np.add.reduceat(weights.scales if weights else np.ones(len(times)), firsts)
    return Rows(pa.array(topics, pa.binary()), counts), firsts
