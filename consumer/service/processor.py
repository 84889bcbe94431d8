"""Does the ingesting steps of the loop: it counts batches, and stores them in checkpoints.

A checkpoint has these steps, in this order:

1. Make sure that no topic was replaced while it was being read.
2. Gather the panes' changes, the offsets and the watermarks, as of the same batch.
3. Store them in one atomic step.
4. Count them as done.

If step 1 cannot be answered, the checkpoint is postponed. If anything else fails, all that is not
stored is discarded, and reading goes on from what the store says.
"""

import logging
from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from enum import Enum, auto
from typing import Protocol

from consumer.config.specs import Config
from consumer.kafka.interface import Fetched, GroupMember, Kafka, RebalanceListener
from consumer.kafka.metadata import ClusterMetadata, MetadataPoller
from consumer.query.snapshot import IngestMetrics, backfill_progress
from consumer.query.window import BackfillProgress
from consumer.runtime import CLOCK_SLACK, SECOND, Clocks, Timer, UnavailableError
from consumer.service.fetcher import Fetcher
from consumer.service.partitions import PartitionManager
from consumer.service.task import StreamTask
from consumer.state.checkpoint import Checkpoint, CheckpointIndex, Partition, partitions_of
from consumer.state.cleanup import Cleaner
from consumer.state.store import Store
from consumer.windows.plan import StreamPlan

log = logging.getLogger(__name__)

_TICK = 200
_METADATA_STALE = 30 * SECOND
_REPORT_EVERY = 30 * SECOND
MOST_UNSTORED_BYTES = 64 * 2**20


class Assignor(Protocol):
    """An assignor says which partitions this process reads."""

    def poll(
        self, metadata: ClusterMetadata, listener: RebalanceListener
    ) -> frozenset[Partition] | None:
        """Returns the partitions to read now, or None until that is first known."""

    def committed(self, offsets: Mapping[Partition, int]) -> None:
        """Takes the offsets of a checkpoint that was stored. It neither blocks nor raises."""

    def close(self) -> None: ...


class StandaloneAssignor:
    """A single instance reads every partition, and joins no group."""

    def __init__(self, kafka: Kafka) -> None:
        # Never the group itself, whose offsets may be those of replicas or of another program.
        self._reporter = kafka.offset_reporter(f"{kafka.group_id}.standalone")

    def poll(self, metadata: ClusterMetadata, listener: RebalanceListener) -> frozenset[Partition]:
        return frozenset(metadata.partitions())

    def committed(self, offsets: Mapping[Partition, int]) -> None:
        """Commits the offsets to Kafka so that lag tools work. Nothing reads them back."""
        self._reporter.report(offsets)

    def close(self) -> None:
        self._reporter.close()


class GroupAssignor:
    """A replica reads the partitions that its consumer group gives it."""

    def __init__(self, member: GroupMember) -> None:
        self._member = member

    def poll(
        self, metadata: ClusterMetadata, listener: RebalanceListener
    ) -> frozenset[Partition] | None:
        return self._member.poll(metadata.topics, listener)

    def committed(self, offsets: Mapping[Partition, int]) -> None:
        """Does nothing, since the offsets were part of the checkpoint's transaction."""

    def close(self) -> None:
        self._member.close()


class _CommitResult(Enum):
    STORED = auto()
    POSTPONED = auto()
    ABORTED = auto()


class StreamProcessor:
    """The processor holds all that has been read and is not stored yet, for every stream."""

    def __init__(
        self,
        config: Config,
        plans: Sequence[StreamPlan],
        kafka: Kafka,
        assignor: Assignor,
        store: Store,
        index: CheckpointIndex,
        metrics: IngestMetrics,
        clocks: Clocks,
    ) -> None:
        self._config, self._kafka, self._assignor = config, kafka, assignor
        self._store, self._index, self._now = store, index, clocks.wall
        self._tasks = tasks = [StreamTask(plan, config, index) for plan in plans]
        self._poller = MetadataPoller(config, kafka, clocks)
        self._partitions = PartitionManager(config, tasks, kafka, store, index, clocks)
        self.fetcher = Fetcher(tasks, self._partitions.active, kafka, clocks)
        self._cleaner = Cleaner(config, plans, index, clocks, store.is_shared)
        self._tick_timer, self._commit_timer = Timer(0, clocks.steady), Timer(0, clocks.steady)
        # Samples are read in rounds of several seconds, so most of the usual ticks would be idle.
        self._tick_period = SECOND if all(plan.spec.sample for plan in plans) else _TICK
        self._report_timer = Timer(_REPORT_EVERY, clocks.steady)
        self._steady_clock = clocks.steady
        self._wall_clock_lead = clocks.wall() - clocks.steady()
        """The wall clock's lead over the steady one changes only when someone sets the clock."""
        self._behind = set(tasks)
        self._has_failed = False
        """Whether the last checkpoint was not stored. The next one then waits for its turn."""
        self._has_started = False
        """This is true once the process has its partitions, and has asked their leaders."""
        self.is_ready = False
        """Whether the first partitions have started, and a checkpoint of them is stored."""
        self.metrics = replace(metrics, lag={}, missing_topics={})
        """The counters hold only what is checkpointed. The object is replaced, never edited."""
        self._unstored = IngestMetrics()
        self._committed_offsets: Mapping[Partition, int] = {}

    def tick_and_commit_if_due(self) -> None:
        """Follows Kafka's metadata, moves the watermarks and takes a checkpoint, as each is due.

        The index must have all of the store's changes so far.
        """
        if self._tick_timer.is_due or self._commit_timer.is_due or not self.is_ready:
            # With thousands of partitions a tick is slow, and then comes round less often.
            with self._tick_timer.turn(self._tick_period, rest=9):
                self._tick()
            self._commit_if_due()

    def count(self, fetched: Fetched) -> None:
        """Adds a batch to the sketches of each stream that reads it, and moves past its offsets."""
        now, active = self._now(), self._partitions.active
        readers = (task for partition in fetched.starts for task in active[partition].tasks)
        tasks = [task for task in dict.fromkeys(readers) if not task.is_waiting]
        for task in tasks:
            task.process(fetched, now, self._unstored)
        self.fetcher.advance(fetched)
        if any(task.is_waiting for task in tasks):
            self.fetcher.seek()

    def finish(self) -> bool:
        """Takes the last checkpoint, and returns whether all that was read is stored."""
        return self._commit(seal=True) is _CommitResult.STORED

    def on_revoke(self, partitions: Collection[Partition]) -> None:
        """Stores what was read of these partitions, and lets go of them."""
        self._commit_before_leaving(partitions)
        self.fetcher.drop(partitions)
        self._partitions.revoke(partitions)

    def on_lost(self) -> None:
        """Discards all that is not stored, since other replicas may be reading it already."""
        self._abort()
        self._partitions.revoke(list(self._partitions.starting))

    def _tick(self) -> None:
        """Starts and stops partitions as Kafka's metadata says, and moves the watermarks."""
        partitions = self._partitions
        stored = (task.watermarks.stored for task in self._tasks)
        expected = {topic for each in stored if each for topic in each.topics}
        self._poller.poll([*partitions.active, *partitions.starting], expected)
        if (metadata := self._poller.metadata) is None:
            return
        existing = frozenset(metadata.partitions())
        self._leave_vanished(partitions.active.keys() - existing)
        self._restart([p for p, state in partitions.active.items() if state.out_of_range])
        assigned = self._assignor.poll(metadata, self)
        partitions.assign(existing & (assigned or frozenset()), metadata, self._unstored)
        self._advance_watermarks(metadata)
        self.fetcher.seek()
        self._has_started = assigned is not None and partitions.has_looked_up
        self._hurry_commit()

    def _hurry_commit(self) -> None:
        """Brings the checkpoint forward when a stream has caught up, or a backlog fills memory."""
        before, self._behind = self._behind, self._partitions.tasks_behind()
        is_full = sum(task.unstored_bytes for task in self._tasks) > MOST_UNSTORED_BYTES
        if (before - self._behind or is_full) and not self._has_failed:
            self._commit_timer.set(0)

    def _leave_vanished(self, vanished: Collection[Partition]) -> None:
        """Lets go of partitions whose topics were deleted, or may no longer be seen."""
        for partition in vanished:
            if unread := self._partitions.active[partition].unread:
                log.warning("%s is gone, with %d offsets unread.", partition, unread)
                self._unstored.offsets_lost[partition] += unread
        self.on_revoke(vanished)

    def _restart(self, partitions: Collection[Partition]) -> None:
        """Stores what was read of these partitions, and looks up anew where to go on."""
        self._commit_before_leaving(partitions)
        self.fetcher.drop(partitions)
        self._partitions.restart([p for p in partitions if p in self._partitions.active])

    def _advance_watermarks(self, metadata: ClusterMetadata) -> None:
        """Moves each stream's watermark, retries awaited schemas and drops useless backfills."""
        now, active = self._now(), self._partitions.active
        lead_before, self._wall_clock_lead = self._wall_clock_lead, now - self._steady_clock()
        has_leapt = self._wall_clock_lead - lead_before > CLOCK_SLACK
        self._partitions.compare_with(self._poller.ends, now)
        caught_up = {partition: state.caught_up_at for partition, state in active.items()}
        for task in self._tasks:
            watermarks = task.watermarks
            task.follow_clock(now, has_leapt)
            task.retry(now)
            if task.has_waited and not task.is_waiting:
                task.catch_up({p: active[p].position.offset for p in watermarks.partitions}, now)
            topics = _topics_of(task, metadata)
            reachable = now - metadata.time < _METADATA_STALE and not task.is_waiting
            read_until = {} if task.is_waiting else caught_up
            watermarks.advance(topics, metadata.time, read_until, now, reachable)
            task.feeds.drop_outdated_backfills(watermarks.watermark)

    def _commit_if_due(self) -> None:
        """Takes a checkpoint once an interval, and at every tick until the process is ready."""
        metadata, partitions = self._poller.metadata, self._partitions
        has_work = self.is_ready or self._has_started or partitions.active
        if metadata is None or not has_work or not self._commit_timer.is_due:
            return
        is_all_starting = partitions.starting and not partitions.active
        with self._commit_timer.turn(self._config.state.interval, rest=2):
            result = self._commit(seal=False)
        if result is _CommitResult.STORED and self._has_started and not is_all_starting:
            self.is_ready = True
        if not self.is_ready:
            self._commit_timer.set(_TICK)
        self._update_gauges(metadata)
        if self._report_timer.is_due and result is _CommitResult.STORED:
            self._report_timer.set(_REPORT_EVERY)
            self._report_backfills()

    def _update_gauges(self, metadata: ClusterMetadata) -> None:
        """Renews lag, missing topics and stored bytes. Lag is left out where the end is unknown."""
        ends, offsets = self._poller.ends, self._committed_offsets
        self.metrics = replace(
            self.metrics,
            lag={p: max(ends[p].offset - offset, 0) for p, offset in offsets.items() if p in ends},
            missing_topics={
                (stream, topic): 1
                for stream, topics in metadata.streams.items()
                for topic, partitions in topics.items()
                if not partitions
            },
            stored_bytes=sum(self._index.sizes.values()),
        )

    def _commit_before_leaving(self, partitions: Collection[Partition]) -> None:
        """Stores what was read of these partitions, or else discards it."""
        is_reading = any(partition in self._partitions.active for partition in partitions)
        if is_reading and self._commit(seal=True) is _CommitResult.POSTPONED:
            self._abort()

    def _commit(self, *, seal: bool) -> _CommitResult:
        """Stores the changed panes, offsets and watermarks atomically, and returns how that went.

        `seal` is for a hand-over or stop: it stores nothing that a later checkpoint has to replace.
        """
        began, partitions = self._now(), self._partitions
        if not partitions.active and (partitions.starting or self._store.is_shared):
            if not partitions.starting:  # a replica without partitions is not behind
                self._committed_offsets = {}
                self.metrics = replace(self.metrics, checkpoint_time=began)
            return _CommitResult.STORED
        try:
            if self._poller.is_failing:
                raise UnavailableError("Kafka does not answer.")
            topics = self._kafka.admin.describe_topics({p.topic for p in partitions.active})
        except UnavailableError as error:
            log.warning("The checkpoint has to wait. %s", error)
            self._has_failed = True
            return _CommitResult.POSTPONED
        if partitions.were_replaced(topics):
            return self._abort()
        backfilled = self._end_backfills()
        checkpoint = Checkpoint(partitions=partitions.checkpoints(topics, began))
        for task in self._tasks:
            task.fill(checkpoint, began, seal=seal)
        to_clean = [task.plan for task in self._tasks if task.watermarks.deletes_expired_parts]
        has_purged = self._cleaner.fill(checkpoint, to_clean, began)
        try:
            self._store.commit(checkpoint)
        except UnavailableError as error:
            log.error("A checkpoint failed, so reading goes back to the last one. %s", error)
            self.metrics = self.metrics.plus(IngestMetrics(checkpoint_failures=1))
            return self._abort()
        self._has_failed = False
        self._note_stored(checkpoint, began)
        for task in backfilled:
            log.info("Stream %s is backfilled.", task.plan.spec.name)
        if has_purged:
            self._store.scrub()
        return _CommitResult.STORED

    def _note_stored(self, checkpoint: Checkpoint, began: int) -> None:
        """Adds a stored checkpoint to the service's metrics, and has its offsets reported."""
        gains, self._unstored, now = self._unstored, IngestMetrics(), self._now()
        gains.checkpoints = 1
        gains.written_bytes = sum(len(part.data) for part in checkpoint.parts)
        self.metrics = replace(
            self.metrics.plus(gains), checkpoint_time=now, checkpoint_seconds=(now - began) / SECOND
        )
        self._committed_offsets = checkpoint.committed_offsets()
        self._assignor.committed(self._committed_offsets)

    def _abort(self) -> _CommitResult:
        """Discards all work since the last checkpoint, and has reading start again from there."""
        partitions, self._has_failed = list(self._partitions.active), True
        self.fetcher.drop(partitions)
        self._partitions.restart(partitions)
        for task in self._tasks:
            task.abort()
        self._unstored = IngestMetrics()
        return _CommitResult.ABORTED

    def _backfill_of(self, task: StreamTask) -> BackfillProgress | None:
        """Returns the progress of a stream's backfill, with what other replicas have stored."""
        plan, stored = task.plan, task.watermarks.stored
        others = [
            self._index.progress(plan.id, partition)
            for partition in partitions_of(stored.topics if stored else {})
            if partition not in task.feeds and plan.spec.reads(partition.topic)
        ]
        own = map(task.progress, task.watermarks.partitions)
        return backfill_progress([*own, *filter(None, others)], self._now())

    def _end_backfills(self) -> list[StreamTask]:
        """Returns the streams whose backfill has just ended, and resets its progress counter."""
        ended = [t for t in self._tasks if t.feeds.backfilled.total() and not self._backfill_of(t)]
        for task in ended:
            task.feeds.backfilled.clear()
        return ended

    def _report_backfills(self) -> None:
        """Logs how far each stream's backfill has come."""
        for task in self._tasks:
            if progress := self._backfill_of(task):
                to_go = f"{progress.remaining:,} offsets"
                if progress.time_left is not None:
                    to_go += f", about {progress.time_left // SECOND:,} s"
                name, percent = task.plan.spec.name, 100 * progress.done
                log.info("Backfilling stream %s: %d%% done, %s to go.", name, percent, to_go)


def _topics_of(task: StreamTask, metadata: ClusterMetadata) -> dict[str, int]:
    """Returns a stream's partition counts by topic, with topics that only other replicas know."""
    stored, spec = task.watermarks.stored, task.plan.spec
    known = stored.topics if stored else {}
    unasked = {t: n for t, n in known.items() if t not in metadata.asked and spec.reads(t)}
    return unasked | metadata.streams[spec.name]
