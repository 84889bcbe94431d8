"""Counts one stream's records into its sketches."""

import dataclasses
import logging
from collections import Counter, defaultdict
from collections.abc import Collection, Iterator, Mapping
from functools import cache, lru_cache
from itertools import pairwise
from statistics import median_low

import numpy as np
from msgspec.structs import replace
from numpy.typing import NDArray

from consumer.config.specs import Config
from consumer.extract.extractor import Extracted, Extractor
from consumer.kafka.interface import Fetched, MessageBatch, Run
from consumer.records import ColumnCache, Skip, Times
from consumer.runtime import CLOCK_SLACK, NEVER, PRESENT, SECOND, PendingError, UnavailableError
from consumer.service.metrics import IngestCounts
from consumer.state.checkpoint import (
    Backfill,
    Checkpoint,
    CheckpointIndex,
    Feed,
    Gap,
    GapReason,
    Partition,
    PartitionProgress,
    Rings,
)
from consumer.state.identity import sketch_checkpoint
from consumer.survey.skip_log import SkipWatch
from consumer.windows.layout import Layout
from consumer.windows.plan import RingId, SketchPlan, StreamPlan
from consumer.windows.watermark import (
    ENOUGH_ARRIVALS,
    RECENT,
    PartitionWatermark,
    WatermarkTracker,
    is_ahead_of_later_records,
    is_unusable,
    times_by_pace,
    times_of_neighbours,
)
from consumer.windows.writer import PartWriter

# Keeps count of which records each ring of a stream has had, so that it gets each one once.


class Feeds:
    """The feeds of one stream, for the partitions that this process reads."""

    def __init__(self, plan: StreamPlan) -> None:
        self._plan = plan
        self._active: dict[Partition, list[Feed]] = {}
        self._idle: dict[Partition, list[Feed]] = {}
        self._union = cache(self._union_of)

    def __contains__(self, partition: Partition) -> bool:
        return partition in self._active

    def of(self, partition: Partition) -> tuple[Feed, ...]:
        return *self._active[partition], *self._idle[partition]

    def assign(self, partition: Partition, feeds: Collection[Feed]) -> None:
        self._active[partition] = [feed for feed in feeds if feed.idle_since is None]
        self._idle[partition] = [feed for feed in feeds if feed.idle_since is not None]

    def revoke(self, partition: Partition) -> None:
        del self._active[partition], self._idle[partition]

    def backfills(self, partition: Partition) -> Iterator[Backfill]:
        return (backfill for feed in self._active[partition] for backfill in feed.backfills)

    def share_out(
        self, batch: MessageBatch, fetched: Fetched
    ) -> dict[frozenset[RingId], list[Run]]:
        """The batch's records, by the rings that are still to get them."""
        shares = defaultdict(list)
        for partition, start, stop in batch.runs:
            first, last = batch.offset(start), batch.offset(stop - 1)
            wanted = [
                (feed.rings, offsets)
                for feed in self._active[partition]
                for offsets in _unread(feed, partition, fetched)
            ]
            edges = {edge for _, offsets in wanted for edge in (offsets.start, offsets.stop)}
            cuts = {batch.index_of(edge, start, stop) for edge in edges if first < edge <= last}
            for begin, end in pairwise(sorted({start, stop, *cuts})):
                offset = batch.offset(begin)
                if takers := [rings for rings, offsets in wanted if offset in offsets]:
                    shares[self._union(*takers)].append(Run(partition, begin, end))
        return shares

    def advance(self, reached: Mapping[Partition, int], fetched: Fetched) -> None:
        """All that the poll gave before these offsets has been counted."""
        for partition, offset in reached.items():
            feeds, start = self._active.get(partition, []), fetched.starts[partition].offset
            for number, feed in enumerate(feeds):
                if fetched.is_backfill:
                    moved = (
                        replace(b, offset=offset) if start <= b.offset < offset else b
                        for b in feed.backfills
                    )
                    feeds[number] = replace(
                        feed, backfills=tuple(b for b in moved if b.remaining > 0)
                    )
                elif start <= feed.offset < offset:
                    feeds[number] = replace(feed, offset=offset)

    def observe_backfill(self, partition: Partition, offset: int, times: Times) -> None:
        """Notes how far in time the backfills that hold this offset have come."""
        reached = median_low(times[-RECENT:].tolist())

        def observed(b: Backfill) -> Backfill:
            holds = b.offset <= offset < b.stop
            return replace(b, progress=max(b.progress, min(reached, b.until))) if holds else b

        self._active[partition] = [
            replace(feed, backfills=tuple(map(observed, feed.backfills)))
            for feed in self._active[partition]
        ]

    def note_gap(self, partition: Partition, gap: Gap, offsets: range = range(NEVER)) -> None:
        """For the feeds that have yet to get any of these offsets."""

        def wants(feed: Feed) -> bool:
            unread = [(feed.offset, NEVER), *((b.offset, b.stop) for b in feed.backfills)]
            return any(start < offsets.stop and offsets.start < stop for start, stop in unread)

        self._active[partition] = [
            replace(feed, gap=feed.gap.merged(gap)) if wants(feed) else feed
            for feed in self._active[partition]
        ]

    def set_back(self, partition: Partition, gap: Gap) -> None:
        """The clock has gone back, so later gaps make way for this one."""
        self._active[partition] = [replace(feed, gap=gap) for feed in self._active[partition]]

    def level_with(self, partition: Partition, offset: int, reached: int, now: int) -> None:
        """Turns what the live consumer has read without this stream into backfills."""
        for number, feed in enumerate(feeds := self._active[partition]):
            if feed.offset < offset:
                backfill = Backfill(feed.offset, offset, now, reached, offset - feed.offset, now)
                feeds[number] = replace(feed, offset=offset, backfills=(*feed.backfills, backfill))

    def drop_outdated_backfills(self, watermark: int) -> None:
        """Those whose records have all left the windows meanwhile."""
        plan = self._plan
        if plan.by_arrival:
            return
        for feeds in self._active.values():
            for number, feed in enumerate(feeds):
                if feed.backfills:
                    oldest = plan.horizon(watermark, self._union(feed.rings)) - plan.margin
                    useful = (b for b in feed.backfills if b.until + CLOCK_SLACK >= oldest)
                    feeds[number] = replace(feed, backfills=tuple(useful))

    @staticmethod
    def _union_of(*several: Rings) -> frozenset[RingId]:
        return frozenset(
            RingId(id, name) for rings in several for id, names in rings for name in names
        )


def _unread(feed: Feed, partition: Partition, fetched: Fetched) -> list[range]:
    """A feed takes nothing of a poll that began past the offset that it needs next."""
    if fetched.is_backfill:
        unread = [range(backfill.offset, backfill.stop) for backfill in feed.backfills]
    else:
        unread = [range(feed.offset, NEVER)]
    return [offsets for offsets in unread if offsets.start >= fetched.starts[partition].offset]


log = logging.getLogger(__name__)

_DELAY_SAMPLE = 15
_USUAL_WAIT = 2 * SECOND  # for a new schema

_WriterKey = tuple[str, tuple[str, ...]]


class StreamTask:
    def __init__(self, plan: StreamPlan, config: Config, index: CheckpointIndex) -> None:
        self.plan = plan
        self.watermarks = WatermarkTracker(plan, index)
        self.feeds = Feeds(plan)
        self._config, self._index = config, index
        self._has_time_field = not isinstance(plan.spec.time, str)
        self._extractor = cache(self._new_extractor)
        self._sketches = cache(self._sketches_with)
        self._whole = self._extractor(frozenset(s.fingerprint for s in plan.sketches))
        self._skip_watch = SkipWatch(self._whole)
        self._horizon = lru_cache(4 * len(plan.sketches))(Layout.horizon)
        self._writers = self._new_writers()
        """One for each sketch, and further ones for those of its rings that are catching up."""
        self._written: set[_WriterKey] = set()
        self._undecoded: tuple[Extractor, MessageBatch] | None = None
        self._waiting_since = NEVER
        self.has_waited = False

    @property
    def is_waiting(self) -> bool:
        """For the Schema Registry. It takes no records meanwhile."""
        return self._undecoded is not None

    def assign(
        self, partition: Partition, progress: PartitionProgress, has_fast_clock: bool = False
    ) -> None:
        self.feeds.assign(partition, progress.feeds)
        self.watermarks.partitions[partition] = PartitionWatermark(
            progress.watermark, progress.arrivals, has_fast_clock
        )

    def revoke(self, partition: Partition) -> None:
        self.feeds.revoke(partition)
        del self.watermarks.partitions[partition]

    def abort(self) -> None:
        """Forgets all that is not stored. New writers have new ids, so they replace no part."""
        self.watermarks.abort()
        self.feeds, self._writers, self._undecoded = Feeds(self.plan), self._new_writers(), None

    def progress(self, partition: Partition) -> PartitionProgress:
        own = self.watermarks.partitions[partition]
        return PartitionProgress(own.time, self.feeds.of(partition), own.arrivals)

    def note_loss(
        self, partition: Partition, reason: GapReason, offsets: range, stamp: int, now: int
    ) -> None:
        """These offsets, which Kafka stamped before `stamp`, will never be read."""
        until = now if self.plan.by_arrival else stamp + self.plan.margin
        self.feeds.note_gap(partition, Gap(until, reason), offsets)

    def follow_clock(self, now: int, has_leapt: bool) -> None:
        """Notes a gap if the machine's clock has been set, and records are misplaced for it."""
        for partition in self.watermarks.follow_clock_back(now):
            self.feeds.set_back(partition, Gap(now, GapReason.CLOCK))
        for partition, own in self.watermarks.partitions.items():
            until = own.take_misplaced_until(now, has_leapt)
            if until or (has_leapt and self.plan.by_arrival):
                self.feeds.note_gap(partition, Gap(until or now, GapReason.CLOCK))

    def retry(self, now: int) -> None:
        """Ends the waiting if the records that caused it can be decoded now."""
        if self._undecoded is None:
            return
        (extractor, records), self._undecoded = self._undecoded, None
        for start, stop in extractor.pieces(records):
            if self._extract(extractor, records.part(start, stop), now) is None:
                break

    def catch_up(self, positions: Mapping[Partition, int], now: int) -> None:
        """Backfills what the live consumer read for other streams while this one waited."""
        for partition, own in self.watermarks.partitions.items():
            self.feeds.level_with(partition, positions[partition], own.time, now)
        self.has_waited = False

    def process(self, fetched: Fetched, now: int, counts: IngestCounts) -> None:
        """Counts the records that it still needs, up to any that it cannot decode yet."""
        batch = fetched.records
        batch = batch.select([run for run in batch.runs if run.partition in self.feeds])
        for start, stop in self._whole.pieces(batch) if len(batch) else ():
            piece = batch.part(start, stop)
            # All are decoded before any is counted, so that the feeds can move as one.
            shares = []
            for rings, runs in self.feeds.share_out(piece, fetched).items():
                records = piece.select(runs)
                extractor = self._extractor(frozenset(ring.sketch for ring in rings))
                outdated = self.outdated(rings, records) if fetched.is_backfill else None
                if (extracted := self._extract(extractor, records, now, outdated)) is None:
                    return
                shares.append((rings, records, extracted))
            for rings, records, extracted in shares:
                self.count(rings, records, extracted, fetched.is_backfill, now, counts)
            self.feeds.advance(piece.next_offsets(), fetched)
        self.feeds.advance(fetched.ends, fetched)

    def outdated(self, rings: frozenset[RingId], batch: MessageBatch) -> dict[str, range]:
        """By sketch, the times that have left its windows since this backfill's records came.

        A record that is older still was too old even then, and so is late.
        """
        backfills = (b for run in batch.runs for b in self.feeds.backfills(run.partition))
        then = min(b.progress for b in backfills) - self.plan.spec.lateness
        return {
            sketch.spec.name: range(
                max(self._horizon(sketch.layout, then), 0),
                self._horizon(sketch.layout, self.watermarks.watermark),
            )
            for sketch in self._sketches(rings).values()
        }

    def count(
        self,
        rings: frozenset[RingId],
        batch: MessageBatch,
        extracted: Extracted,
        is_backfill: bool,
        now: int,
        counts: IngestCounts,
    ) -> None:
        name, watermark = self.plan.spec.name, self.watermarks.watermark
        times, untimed = self._place_in_time(batch, extracted.times, is_backfill, now)
        skips = Counter(extracted.skips)
        shared: ColumnCache = {}
        for key, sketch in self._sketches(rings).items():
            if sketch.spec.name not in extracted.rows:
                continue
            rows, origins = extracted.rows[sketch.spec.name], extracted.origins[sketch.spec.name]
            if (own := extracted.row_times.get(sketch.spec.name)) is not None:
                row_times, origins = np.where(is_unusable(own, now), times[origins], own), None
            else:
                row_times = times if origins is None else times[origins]
            horizon = self._horizon(sketch.layout, watermark)
            if row_times.min(initial=horizon) < horizon:
                old = row_times < horizon
                late = int(old.sum()) if origins is None else len(np.unique(origins[old]))
                skips[sketch.spec.name, Skip.LATE] += late
                rows, row_times = rows.take(np.flatnonzero(~old)), row_times[~old]
            self._writer(key, sketch).buffer.add(rows, row_times, watermark, shared)
        if rings == self.plan.rings:  # otherwise the stream reads these records twice
            counts.records[name] += extracted.records or len(batch)
            counts.timestamps_replaced[name] += untimed
        else:
            untimed = 0
        # A sketch that takes these records into only some of its rings has seen them before.
        layouts = {plan.spec.name: plan.layout.rings for plan in self._sketches(rings).values()}
        new = {
            s.spec.name for s in self.plan.sketches if layouts.get(s.spec.name) == s.layout.rings
        }
        skips = Counter({case: count for case, count in skips.items() if case[0] in new})
        counts.skipped.update({(name, *case): count for case, count in skips.items()})
        taken = {sketch: rows for sketch, rows in extracted.rows.items() if sketch in new}
        self._skip_watch.note(
            batch, dataclasses.replace(extracted, rows=taken, skips=skips), untimed
        )

    def fill(self, checkpoint: Checkpoint, now: int, *, seal: bool) -> None:
        plan, stream = self.plan, self.watermarks.checkpoint
        lasting = self._written | self._sketches(plan.rings).keys()
        for key, writer in self._writers.items():
            writer.fill(checkpoint, stream.watermark, seal=seal or key not in lasting)
        self._writers = {key: writer for key, writer in self._writers.items() if key in lasting}
        self._written = set()
        self._skip_watch.review()
        if not stream.watermark:  # no partition has started
            return
        checkpoint.streams[plan.fingerprint] = stream
        for sketch in plan.sketches:
            entry = sketch_checkpoint(plan, sketch, stream, self._index, now)
            checkpoint.sketches[sketch.fingerprint] = entry

    def _extract(
        self,
        extractor: Extractor,
        records: MessageBatch,
        now: int,
        outdated: Mapping[str, range] | None = None,
    ) -> Extracted | None:
        try:
            extracted, self._waiting_since = extractor.extract(records, outdated), NEVER
        except UnavailableError as error:
            self.has_waited = True
            self._undecoded, self._waiting_since = (
                (extractor, records),
                min(self._waiting_since, now),
            )
            if not isinstance(error, PendingError) or now - self._waiting_since >= _USUAL_WAIT:
                log.warning("Stream %s waits, and skips nothing: %s", self.plan.spec.name, error)
            return None
        return extracted

    def _place_in_time(
        self, batch: MessageBatch, stamps: Times, is_backfill: bool, now: int
    ) -> tuple[Times, int]:
        """Returns each record's time, and how many had none to use. Also moves the watermarks."""
        if self.plan.by_arrival:
            stamps = np.full(len(batch), now)
        times, untimed, oldest = stamps, 0, int(stamps.min())
        all_usable = oldest >= 0 and stamps.max() <= now + CLOCK_SLACK
        for run in batch.runs:
            own, trusted = self.watermarks.partitions[run.partition], stamps[run.start : run.stop]
            if not all_usable or own.has_fast_clock:
                unusable, arrived = self._arrivals(batch, run, trusted, is_backfill, now)
                times = times.copy() if times is stamps else times
                times[run.start : run.stop] = np.where(unusable, arrived, trusted)
                untimed += int(unusable.sum())
                trusted = np.where(unusable, 0, trusted)  # they do not move the watermark
            if is_backfill:
                self.feeds.observe_backfill(run.partition, batch.offset(run.start), trusted)
            else:
                own.observe(trusted)
            # A backfill's delays show only in a time field, as its lag behind Kafka's timestamp.
            first = max(run.start, run.stop - _DELAY_SAMPLE) if is_backfill else run.start
            arrival = 0 if is_backfill else own.time
            if self._has_time_field and (sent := batch.messages[first].timestamp()[1]) <= now:
                arrival = max(arrival, sent)
            if arrival:
                own.observe_arrival(times[first : run.stop], arrival, oldest)
        return times, untimed

    def _arrivals(
        self, batch: MessageBatch, run: Run, stamps: Times, is_backfill: bool, now: int
    ) -> tuple[NDArray[np.bool_], Times | int]:
        """Returns which of one partition's stamps cannot be used, and when those records arrived.

        That is now if the partition is caught up. In a backlog their neighbours in the log tell.
        """
        own, unusable = self.watermarks.partitions[run.partition], is_unusable(stamps, now)
        since, until, unread = own.read_until, now, 0
        if is_backfill:
            last = batch.offset(run.stop - 1)
            backfill = next(b for b in self.feeds.backfills(run.partition) if last < b.stop)
            since, until, unread = backfill.progress, backfill.until, backfill.stop - last - 1
        else:
            own.observe_future(stamps[stamps > now + CLOCK_SLACK])
            if now - since <= PRESENT:
                return unusable, now
        if own.has_fast_clock:
            unusable |= is_ahead_of_later_records(stamps, CLOCK_SLACK + self.plan.spec.lateness)
        if unusable.all() and self._has_time_field:
            sent = batch.timestamps[run.start : run.stop]
            arrived = times_of_neighbours(sent, ~is_unusable(sent, now))
        else:
            arrived = times_of_neighbours(stamps, ~unusable)
        if (alone := unusable & (arrived == 0)).any():
            arrived[alone] = times_by_pace(stamps[alone], unread, until)
            if alone.sum() >= ENOUGH_ARRIVALS and min(since, *arrived[alone]) < now - CLOCK_SLACK:
                self.feeds.note_gap(run.partition, Gap(until, GapReason.TIMESTAMPS))
        return unusable, np.clip(arrived, 0 if is_backfill else min(since, now), now)

    def _writer(self, key: _WriterKey, sketch: SketchPlan) -> PartWriter:
        self._written.add(key)
        if key not in self._writers:
            self._writers[key] = PartWriter(sketch, self._config.state.interval)
        return self._writers[key]

    def _new_writers(self) -> dict[_WriterKey, PartWriter]:
        interval = self._config.state.interval
        return {
            key: PartWriter(plan, interval) for key, plan in self._sketches(self.plan.rings).items()
        }

    def _sketches_with(self, rings: frozenset[RingId]) -> dict[_WriterKey, SketchPlan]:
        plans = (sketch.with_rings(rings) for sketch in self.plan.sketches)
        return {
            (plan.fingerprint, tuple(ring.name for ring in plan.layout.rings)): plan
            for plan in plans
            if plan.layout.rings
        }

    def _new_extractor(self, ids: Collection[str]) -> Extractor:
        sketches = tuple(s.spec for s in self.plan.sketches if s.fingerprint in ids)
        return Extractor(dataclasses.replace(self.plan.spec, sketches=sketches), self._config)
