"""Fetches records, and hands each batch to the streams.

The live consumer follows the partitions' positions. A second one reads backfills meanwhile, so
that a sketch which catches up holds no other back. A partition that only streams with `sample`
want is read by a sampler instead. Each of those streams has a live and a backfill sampler.
"""

import logging
from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from typing import NamedTuple

import numpy as np
from msgspec.structs import replace

from consumer.kafka.interface import Admin, DeniedError, Fetched, Kafka, MessageBatch, Visit
from consumer.kafka.sampler import Sampler, Unread
from consumer.runtime import MINUTE, PRESENT, SECOND, Clock, Clocks, Timer, UnavailableError
from consumer.service.partitions import ActivePartition
from consumer.service.start import OutOfRange
from consumer.service.task import StreamTask
from consumer.state.checkpoint import GapReason, Partition, Position

log = logging.getLogger(__name__)

_POLL_MS = 50
_BACKLOG_RECORDS = 1000

_LEAST_HOLE = 2  # each transaction's marker leaves a hole of one offset
_RECORDS_THAT_DATE_A_HOLE = 8
_SETTINGS_KEPT = 10 * MINUTE
_SETTINGS_TRIES = 3

_ByReader = defaultdict[StreamTask | None, dict[Partition, Unread]]
"""This has what each stream's sampler is to read, and under None what the consumer is to."""


class Fetcher:
    """The fetcher reads the `active` partitions for the tasks, of which each stream has one."""

    def __init__(
        self,
        tasks: Sequence[StreamTask],
        active: Mapping[Partition, ActivePartition],
        kafka: Kafka,
        clocks: Clocks,
    ) -> None:
        self._tasks, self._active, self._clock = tasks, active, clocks.wall
        self._live, self._backfill = kafka.consumer(), kafka.consumer()
        self._samplers = {
            (task, is_backfill): Sampler(kafka, clocks)
            for task in tasks
            if task.plan.spec.sample
            for is_backfill in (False, True)
        }
        self._live_timer = Timer(0, clocks.steady)
        self._is_busy = False
        """This is true after a large batch, when waiting for samples would hold a backlog up."""
        self._compaction = _CompactionWatch(kafka.admin, clocks.steady)

    def seek(self) -> None:
        """Points the consumers and samplers at what the streams need next, and can take now."""
        # A stream's slowest partition is read even if another stream paused it, or both would wait.
        slowest = {task.watermarks.slowest for task in self._tasks if not task.plan.by_arrival}
        live: _ByReader = defaultdict(dict)
        old: _ByReader = defaultdict(dict)
        for partition, state in self._active.items():
            tasks = [task for task in state.tasks if not task.is_waiting]
            if state.out_of_range or not tasks:
                continue
            is_paused = any(task.watermarks.partitions[partition].paused for task in tasks)
            if not is_paused or partition in slowest:
                sampled = _sampled_for(tasks)
                stop = _sampled_until(tasks, partition, state) if sampled else state.latest_end
                live[sampled][partition] = Unread(state.position, stop)
            if backfill := _next_backfill(tasks, partition):
                wanting = [task for task in tasks if any(task.feeds.backfills(partition))]
                old[_sampled_for(wanting)][partition] = backfill
        self._live.seek({partition: unread.start for partition, unread in live[None].items()})
        self._backfill.seek({partition: unread.start for partition, unread in old[None].items()})
        if not old[None]:
            self._backfill.close()
        for (task, is_backfill), sampler in self._samplers.items():
            # A backfill takes half of the stream's budget.
            sampler.visitor.rate = _sample_rate(task) / (2 if old[task] else 1)
            sampler.seek((old if is_backfill else live)[task])

    def drop(self, partitions: Collection[Partition]) -> None:
        """Stops reading these partitions, and discards their prefetched records."""
        self._live.unassign(partitions)
        self._backfill.unassign(partitions)
        for sampler in self._samplers.values():
            sampler.visitor.cancel(partitions)

    def poll(self) -> Iterator[Fetched]:
        """Yields the next batches of live, backfill and sampled records, or waits briefly for some.

        Samplers read short runs of the partitions that are not read in full. The caller adds each
        batch to the sketches and passes it to `advance`, before it takes the next.
        """
        due = {key: sampler for key, sampler in self._samplers.items() if sampler.is_due}
        wait = _POLL_MS / SECOND / (len(due) + 1)
        for (_, is_backfill), sampler in due.items():
            visited = sampler.visitor.poll(0 if self._is_busy else wait)
            yield from self._checked(visited, is_backfill)
        if self._backfill.positions:
            yield from self._poll_both(wait)
        else:
            is_all_sampled = due and not self._live.positions
            yield from self._checked(self._live.poll(0 if is_all_sampled else wait))

    def advance(self, fetched: Fetched) -> None:
        """Moves the read positions past a batch, except where all streams wait for a schema."""
        if fetched.is_backfill:
            return
        newest = {each.partition: each.stop - 1 for each in fetched.records.slices}
        for partition in fetched.starts:
            state = self._active[partition]
            if (position := self._live.positions.get(partition)) is None:  # a sampler read it
                position = replace(
                    state.position, offset=fetched.ends[partition], leader_epoch=None
                )
                if partition in newest:
                    stamp = fetched.records.timestamps.item(newest[partition])
                    position = replace(position, stamp=max(stamp, position.stamp))
            state.is_confirmed = True
            if not all(task.is_waiting for task in state.tasks):
                state.position = replace(position, topic_id=state.position.topic_id)

    def close(self) -> None:
        self._live.close()
        self._backfill.close()
        for sampler in self._samplers.values():
            sampler.visitor.close()

    def _poll_both(self, wait: float) -> Iterator[Fetched]:
        """Yields a batch of the backfill, and before it one of live records if that is due."""
        # A trickle of live records is taken only now and then, since each batch has a fixed cost.
        has_backlog = False
        if self._live_timer.is_due:
            with self._live_timer.turn(_POLL_MS, rest=9):
                for fetched in self._checked(self._live.poll(0)):
                    has_backlog = len(fetched.records) >= _BACKLOG_RECORDS
                    yield fetched
            if has_backlog:
                self._live_timer.set(0)
        yield from self._checked(self._backfill.poll(0 if has_backlog else wait), is_backfill=True)

    def _checked(self, fetched: Fetched, is_backfill: bool = False) -> Iterator[Fetched]:
        """Yields a poll's result unless it is empty, after noting its errors and lost records.

        If Kafka cannot say whether a topic is compacted, the batch is dropped, to be read again.
        """
        fetched = fetched._replace(is_backfill=is_backfill)
        self._is_busy = len(fetched.records) >= _BACKLOG_RECORDS
        starts, now = fetched.starts, self._clock()
        for topic in fetched.denied:
            log.error("Not permitted to read topic %s. Grant Read on it.", topic)
        for partition, diverged_at in fetched.out_of_range.items():
            self._active[partition].out_of_range = OutOfRange(None if is_backfill else diverged_at)
        if not starts:
            return
        try:
            self._note_compaction(fetched, now)
        except UnavailableError as error:
            log.warning("%s", error)
            self.seek()  # back to where the batch began
            return
        yield fetched

    def _note_compaction(self, fetched: Fetched, now: int) -> None:
        """Tells the streams of records that compaction may have taken from this batch."""
        runs = {p: Position.at(visit.run.start) for p, visit in fetched.visits.items()}
        starts = {**fetched.starts, **runs}
        if not fetched.is_backfill:  # the newest segment is never compacted
            starts = {
                p: at for p, at in starts.items() if now - self._active[p].caught_up_at > PRESENT
            }
        holes = list(self._compaction.holes(fetched.records, starts, now))
        empty = (fetched.visits.keys() & starts) - {e.partition for e in fetched.records.slices}
        holes += self._compaction.holes_of_empty((fetched.visits[p] for p in empty), now)
        for partition, offsets, until in holes:
            log.warning(
                "Compaction may have taken records of %s before they were read. Set the topic's "
                "min.compaction.lag.ms above the longest outage and the longest window.",
                partition.topic,
            )
            for task in self._active[partition].tasks:
                task.note_loss(partition, GapReason.COMPACTION, offsets, until, now)


def _sampled_for(tasks: Sequence[StreamTask]) -> StreamTask | None:
    """Returns the stream whose sampler reads for all `tasks`, or None if one needs every record.

    That is the stream with the largest `sample`, its budget of records a second.
    """
    if all(task.plan.spec.sample for task in tasks):
        return max(tasks, key=lambda task: task.plan.spec.sample or 0)
    return None


def _sample_rate(task: StreamTask) -> float:
    """Returns the records a second that this replica may sample, by its share of the partitions."""
    owned = len(task.watermarks.partitions) or 1
    share = owned / max(sum(task.watermarks.checkpoint.topics.values()), owned)
    return (task.plan.spec.sample or 0) * share


def _sampled_until(
    tasks: Sequence[StreamTask], partition: Partition, state: ActivePartition
) -> int:
    """Returns where the next range of new offsets ends, of which only a sample will be read.

    That is the log's end, or an earlier offset from which other sketches need the records.
    """
    offset = state.position.offset
    if offset > state.latest_end:  # only a fetch tells whether the log was cut back
        return offset + 1
    return _next_edge(tasks, partition, range(offset, state.latest_end))


def _next_backfill(tasks: Sequence[StreamTask], partition: Partition) -> Unread | None:
    """Returns the oldest offsets of a partition that these streams can backfill now, if any."""
    backfills = [
        backfill
        for task in tasks
        for backfill in task.feeds.backfills(partition)
        if not task.watermarks.is_far_ahead(backfill.progress)
    ]
    if not backfills:
        return None
    first = min(backfills, key=lambda backfill: backfill.offset)
    stop = _next_edge(tasks, partition, range(first.offset, first.stop))
    return Unread(Position.at(first.offset, stamp=first.progress), stop)


def _next_edge(tasks: Sequence[StreamTask], partition: Partition, offsets: range) -> int:
    """Returns the first offset at which other sketches need the records, or `offsets.stop`.

    One sample may not span that offset, since all that it stands for must go to the same panes.
    """
    edges = (edge for task in tasks for edge in task.feeds.edges(partition))
    return min((edge for edge in edges if edge in offsets[1:]), default=offsets.stop)


class _Hole(NamedTuple):
    """These offsets have missing records among them, which were stamped before `until`."""

    partition: Partition
    offsets: range
    until: int


class _CompactionWatch:
    """This notices records that compaction took from a topic before they were read."""

    def __init__(self, admin: Admin, clock: Clock) -> None:
        self._admin = admin
        self._lags: dict[str, int | None] = {}
        self._failures: Counter[str] = Counter()
        self._forget_timer = Timer(0, clock)

    def holes(
        self, batch: MessageBatch, starts: Mapping[Partition, Position], now: int
    ) -> Iterator[_Hole]:
        """Yields, for each partition, the offsets after `starts` that compaction may have taken.

        Raises UnavailableError while Kafka does not tell whether the topic is compacted.
        """
        for partition, start, stop in batch.slices:
            if position := starts.get(partition):
                skipped = batch.offset(stop - 1) + 1 - position.offset - (stop - start)
                if skipped >= _LEAST_HOLE:
                    yield from self._hole_in(batch.between(start, stop), partition, position, now)

    def holes_of_empty(self, visits: Iterable[Visit], now: int) -> Iterator[_Hole]:
        """Yields the offsets that compaction may have taken, where a sample found no record."""
        for visit in visits:
            is_hole = len(visit.run) >= _LEAST_HOLE
            if is_hole and (lag := self._compaction_lag(visit.partition.topic)) is not None:
                until = (
                    int(np.interp(visit.stratum.stop, *visit.timeline)) if visit.timeline else now
                )
                yield _Hole(visit.partition, visit.stratum, min(until, now - lag))

    def _hole_in(
        self, records: MessageBatch, partition: Partition, start: Position, now: int
    ) -> Iterator[_Hole]:
        """Yields one range that spans the offsets a batch skips, if compaction may be the cause."""
        offsets = np.array([start.offset - 1, *map(records.offset, range(len(records)))])
        after_holes = np.flatnonzero(np.diff(offsets) > _LEAST_HOLE)
        if not len(after_holes) or (lag := self._compaction_lag(partition.topic)) is None:
            return
        stamps = records.timestamps.tolist()
        stamp_before_hole = [start.stamp, *stamps][after_holes[0]]
        if lag and stamp_before_hole > now - lag:
            return
        around = stamps[: after_holes[-1] + _RECORDS_THAT_DATE_A_HOLE]
        until = min(max(around) + 1, now - lag) if min(around) >= 0 else now
        missing = range(int(offsets[after_holes[0]]) + 1, int(offsets[after_holes[-1] + 1]))
        yield _Hole(partition, missing, until)

    def _compaction_lag(self, topic: str) -> int | None:
        """Returns how old a record must be for compaction to take it, or None if none runs."""
        if self._forget_timer.is_due:
            self._forget_timer.set(_SETTINGS_KEPT)
            self._lags.clear()
            self._failures.clear()
        if topic not in self._lags:
            settings = self._settings(topic)
            compacts = "compact" in settings.get("cleanup.policy", "")
            self._lags[topic] = int(settings.get("min.compaction.lag.ms", 0)) if compacts else None
        return self._lags[topic]

    def _settings(self, topic: str) -> Mapping[str, str]:
        """Returns the topic's settings. If Kafka will not tell, it warns and returns none."""
        try:
            if settings := self._admin.topic_settings(topic):
                return settings
        except DeniedError:
            log.warning("Grant DescribeConfigs on %s, to tell whether it is compacted.", topic)
            return {}
        except UnavailableError:
            self._failures[topic] += 1
            if self._failures[topic] < _SETTINGS_TRIES:
                raise
        log.warning("Kafka does not tell whether %s is compacted. It is taken not to be.", topic)
        return {}
