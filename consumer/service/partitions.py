"""Keeps the partitions that this process owns, from their assignment to their revocation."""

import logging
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cache, partial

from msgspec.structs import replace

from consumer.config.specs import Config
from consumer.kafka.interface import NO_TOPIC_ID, Kafka, Topics, same_id
from consumer.kafka.metadata import ClusterMetadata, EndOffset
from consumer.query.snapshot import IngestMetrics
from consumer.runtime import NEVER, SECOND, Clocks, PolledCall, Timer, UnavailableError
from consumer.service.inspection import backfill_lines
from consumer.service.log_bounds import LogBounds, LogLocator
from consumer.service.start import OutOfRange, Subscriber, seek_request, start_position
from consumer.service.task import StreamTask
from consumer.state.checkpoint import (
    CheckpointIndex,
    GapReason,
    Partition,
    PartitionCheckpoint,
    Position,
    partitions_of,
)
from consumer.state.cleanup import stored_rings
from consumer.state.store import Store
from consumer.windows.plan import RingId

log = logging.getLogger(__name__)

# The pause between two look-ups doubles, since each may make a client, which has to log in.
_FIRST_PAUSE, _LONGEST_PAUSE = SECOND // 2, 4 * SECOND


@dataclass
class StartingPartition:
    """This partition waits for its last owner's last checkpoint, and then for its leader."""

    retry_timer: Timer
    out_of_range: OutOfRange | None = None
    subscribers: Sequence[Subscriber] = ()
    look_up: PolledCall[dict[Partition, LogBounds]] | None = None
    """The pending question to its leader, which covers that leader's other partitions too."""
    pause: int = _FIRST_PAUSE


@dataclass
class ActivePartition:
    """This partition is being read, by the streams in `tasks`."""

    start: PartitionCheckpoint
    tasks: Sequence[StreamTask]
    position: Position
    """Every live record before this has been given to the streams."""
    is_confirmed: bool = False
    """Whether the consumer has found its position in the log."""
    out_of_range: OutOfRange | None = None
    latest_end: int = 0
    awaited: EndOffset | None = None
    """An end that Kafka has reported, and that reading has yet to reach."""
    caught_up_at: int = 0
    """Every record that the partition held at this time has been read."""

    @property
    def unread(self) -> int:
        """Returns the number of offsets between the position and the last end that is known."""
        return max(self.latest_end - self.position.offset, 0)

    def compare_with(self, end: EndOffset, now: int) -> None:
        """Notes an end offset from Kafka, and updates when reading was last caught up."""
        if self.caught_up_at > now:  # the clock has gone back
            self.caught_up_at, self.awaited = 0, None
        offset, self.latest_end = self.position.offset, end.offset
        if offset > end.offset and not self.is_confirmed:  # the log may have been cut back
            return
        # Under steady traffic the newest end is always ahead, so an older one is awaited too.
        awaited = end if offset >= end.offset else self.awaited or end
        if offset >= awaited.offset and awaited.time <= now:
            self.caught_up_at, awaited = awaited.time, end
        self.awaited = awaited if awaited.time <= now else None


class PartitionManager:
    """The manager finds where each assigned partition goes on, and hands it to the streams."""

    def __init__(
        self,
        config: Config,
        tasks: Sequence[StreamTask],
        kafka: Kafka,
        store: Store,
        index: CheckpointIndex,
        clocks: Clocks,
    ) -> None:
        self._config, self._tasks, self._kafka = config, tasks, kafka
        self._store, self._index, self._clocks = store, index, clocks
        self._readers = cache(lambda topic: [t for t in tasks if t.plan.spec.reads(topic)])
        self._initial: dict[StreamTask, frozenset[Partition]] = {}
        self.starting: dict[Partition, StartingPartition] = {}
        self.active: dict[Partition, ActivePartition] = {}
        self.has_looked_up = False
        """Whether the leaders of the first partitions have all answered or timed out."""

    def tasks_behind(self) -> set[StreamTask]:
        """Returns the streams with a backfill, or a partition not yet read to its end."""
        if not self.has_looked_up:
            return set(self._tasks)
        behind = {task for partition in self.starting for task in self._readers(partition.topic)}
        for partition, state in self.active.items():
            for task in state.tasks:
                if not state.caught_up_at or list(task.feeds.backfills(partition)):
                    behind.add(task)
        return behind

    def assign(
        self, owned: Collection[Partition], metadata: ClusterMetadata, counts: IngestMetrics
    ) -> None:
        """Takes each of the owned partitions a step further towards being read."""
        if not self._initial:
            self._note_initial_partitions(metadata)
        self.starting = {p: state for p, state in self.starting.items() if p in owned}
        for partition in owned:
            if partition not in self.starting and partition not in self.active:
                self._begin(partition)
        if self._store.is_current:
            self._look_up(metadata)
            self._activate(counts)

    def revoke(self, partitions: Collection[Partition]) -> None:
        """Stops reading these partitions, and has their streams forget them."""
        for partition in partitions:
            self.starting.pop(partition, None)
            if state := self.active.pop(partition, None):
                for task in state.tasks:
                    task.revoke(partition)

    def restart(self, partitions: Collection[Partition]) -> None:
        """Makes these partitions start again from what is stored."""
        for partition in partitions:
            out_of_range = self.active[partition].out_of_range
            self.revoke([partition])
            self._begin(partition, out_of_range)

    def compare_with(self, ends: Mapping[Partition, EndOffset], now: int) -> None:
        """Notes for each partition whether it has been read to the end that Kafka reported."""
        for partition, state in self.active.items():
            if (end := ends.get(partition)) and same_id(end.topic_id, state.position.topic_id):
                state.compare_with(end, now)

    def were_replaced(self, topics: Topics) -> bool:
        """Returns whether a topic that is being read has been deleted and made again."""
        found = topics.found
        return any(
            p.topic in found and not same_id(found[p.topic].id, state.position.topic_id)
            for p, state in self.active.items()
        )

    def checkpoints(self, topics: Topics, now: int) -> dict[Partition, PartitionCheckpoint | None]:
        """Returns what a checkpoint stores of each partition that is being read."""
        return {p: self._checkpoint(p, state, topics, now) for p, state in self.active.items()}

    def _checkpoint(
        self, partition: Partition, state: ActivePartition, topics: Topics, now: int
    ) -> PartitionCheckpoint:
        """Returns a partition's progress to store, with a loss if it was deleted before its end."""
        found = topics.found.get(partition.topic)
        gone = found is None and partition.topic not in topics.denied
        if gone and state.unread:
            for task in state.tasks:
                task.note_loss(partition, GapReason.TOPIC_DELETED, range(NEVER), now, now)
        if found and state.position.topic_id == NO_TOPIC_ID:  # an upgrade may have given it one
            state.position = replace(state.position, topic_id=found.id)
        own = {task.plan.id: task.progress(partition) for task in state.tasks}
        gap = replace(state.start.gap, until=min(state.start.gap.until, now))
        return PartitionCheckpoint(state.position, state.start.streams | own, gap, gone)

    def _begin(self, partition: Partition, out_of_range: OutOfRange | None = None) -> None:
        """Makes a partition wait to be read until its stored offsets and log bounds are known."""
        self.starting[partition] = StartingPartition(Timer(0, self._clocks.steady), out_of_range)
        self._store.catch_up()  # its last owner's last checkpoint must be known

    def _look_up(self, metadata: ClusterMetadata) -> None:
        """Asks the leaders of starting partitions, in the background, for their logs' bounds."""
        due = [p for p, s in self.starting.items() if s.look_up is None and s.retry_timer.is_due]
        for partitions in metadata.by_leader(due).values():
            requests = {}
            for partition in partitions:
                subscribers = self._subscribers(partition, metadata)
                self.starting[partition].subscribers = subscribers
                stored = self._index.partitions.get(partition)
                requests[partition] = seek_request(
                    subscribers, stored, metadata.cluster_id, metadata.time
                )
            locator = LogLocator(self._config, self._kafka, self._clocks)
            look_up = PolledCall[dict[Partition, LogBounds]](self._kafka.in_background)
            look_up.start(partial(locator.locate, metadata, requests))
            for partition in partitions:
                self.starting[partition].look_up = look_up

    def _activate(self, counts: IngestMetrics) -> None:
        """Starts reading the partitions whose leaders have answered."""
        started: dict[Partition, PartitionCheckpoint] = {}
        rings = cache(lambda: stored_rings(self._index))

        def has_parts(ring: RingId) -> bool:
            """Returns whether any of a sketch's panes of one length are still stored."""
            return ring in rings()

        for partition, bounds in list(self._located()):
            state, stored = self.starting[partition], self._index.partitions.get(partition)
            start = start_position(
                partition, state.subscribers, stored, bounds, state.out_of_range, has_parts
            )
            started[partition] = start.checkpoint
            self._start(partition, start.checkpoint, bounds)
            _count_passed_over(partition, start.lost, start.outdated, counts)
        if not any(state.look_up for state in self.starting.values()):
            self.has_looked_up = True
        if started:
            behind = sum(self.active[partition].unread for partition in started)
            log.info("Reading %d partitions, %d offsets from their ends.", len(started), behind)
            for line in backfill_lines([task.plan for task in self._tasks], started.values()):
                log.info("%s", line)

    def _located(self) -> Iterator[tuple[Partition, LogBounds]]:
        """Yields the starting partitions whose leader has answered. Others are asked for again."""
        asked = {p: state.look_up for p, state in self.starting.items() if state.look_up}
        answers = {}
        for look_up in dict.fromkeys(asked.values()):
            try:
                answers[look_up] = look_up.collect()
            except UnavailableError as error:
                log.warning("%s", error)
                answers[look_up] = {}
        for partition, look_up in asked.items():
            if (found := answers[look_up]) is not None:
                state = self.starting[partition]
                state.retry_timer.set(state.pause)
                state.look_up, state.pause = None, min(2 * state.pause, _LONGEST_PAUSE)
                if partition in found:
                    yield partition, found[partition]

    def _start(self, partition: Partition, start: PartitionCheckpoint, bounds: LogBounds) -> None:
        """Makes a starting partition active, and tells its streams where they go on."""
        tasks = self._readers(partition.topic)
        for task, subscriber in zip(tasks, self.starting.pop(partition).subscribers, strict=True):
            task.watermarks.move_to(subscriber.watermark)
            task.assign(partition, start.streams[task.plan.id], bounds.has_fast_clock)
        self.active[partition] = ActivePartition(
            start, tasks, start.position, latest_end=bounds.end
        )

    def _subscribers(self, partition: Partition, metadata: ClusterMetadata) -> list[Subscriber]:
        """Returns the streams that read a partition, each with where its windows will end."""
        return [
            Subscriber.of(
                task.plan,
                task.watermarks.checkpoint.after(task.watermarks.stored).watermark,
                metadata.time,
                appeared=partition not in self._initial[task],
            )
            for task in self._readers(partition.topic)
        ]

    def _note_initial_partitions(self, metadata: ClusterMetadata) -> None:
        """Notes each stream's known partitions, so that newly created ones are read in full.

        Known are those that it had when it last ran, and those of topics that it did not read then.
        """
        for task in self._tasks:
            stored, topics = task.watermarks.stored, metadata.streams[task.plan.spec.name]
            if stored is not None:
                before = task.plan.as_subscribed(stored)
                topics = {t: n for t, n in topics.items() if not before.reads(t)} | stored.topics
            self._initial[task] = frozenset(partitions_of(topics))


def _count_passed_over(
    partition: Partition, lost: int, outdated: int, counts: IngestMetrics
) -> None:
    """Logs and counts the offsets of a partition that will never be read."""
    if lost:
        log.warning("Kafka dropped %d offsets of %s before they were read.", lost, partition)
    if outdated:
        log.info("Passing over %d offsets of %s, too old for any window.", outdated, partition)
    counts.offsets_lost[partition] += lost
    counts.offsets_outdated[partition] += outdated
