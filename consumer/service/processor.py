"""The loop's ingesting half: it reads records and checkpoints them.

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
from enum import Enum, auto
from typing import Protocol

from consumer.config.specs import Config
from consumer.kafka.interface import GroupMember, Kafka, RebalanceListener
from consumer.kafka.metadata import ClusterMetadata, MetadataPoller
from consumer.query.snapshot import IngestMetrics, backfill_progress
from consumer.runtime import CLOCK_SLACK, SECOND, Clocks, Timer, UnavailableError
from consumer.service.fetcher import Fetcher
from consumer.service.metrics import MetricsRecorder
from consumer.service.partitions import PartitionManager
from consumer.service.task import StreamTask
from consumer.state.checkpoint import Checkpoint, CheckpointIndex, Partition
from consumer.state.cleanup import Cleaner
from consumer.state.store import Store
from consumer.windows.plan import StreamPlan

# Which partitions this process reads.


class Assignor(Protocol):
    def poll(
        self, metadata: ClusterMetadata, listener: RebalanceListener
    ) -> frozenset[Partition] | None:
        """What to read now. None until that is first known."""

    def committed(self, offsets: Mapping[Partition, int]) -> None:
        """Called after each checkpoint. Neither blocks nor raises."""

    def close(self) -> None: ...


class StandaloneAssignor:
    """Reads everything, and joins no group."""

    def __init__(self, kafka: Kafka) -> None:
        # Never the group itself, whose offsets may be those of replicas or of another program.
        self._reporter = kafka.offset_reporter(f"{kafka.group_id}.standalone")

    def poll(self, metadata: ClusterMetadata, listener: RebalanceListener) -> frozenset[Partition]:
        return frozenset(metadata.partitions())

    def committed(self, offsets: Mapping[Partition, int]) -> None:
        """Tells Kafka the offsets so that lag tools work. Nothing reads them back."""
        self._reporter.report(offsets)

    def close(self) -> None:
        self._reporter.close()


class GroupAssignor:
    def __init__(self, member: GroupMember) -> None:
        self._member = member

    def poll(
        self, metadata: ClusterMetadata, listener: RebalanceListener
    ) -> frozenset[Partition] | None:
        return self._member.poll(metadata.topics, listener)

    def committed(self, offsets: Mapping[Partition, int]) -> None:
        """They were part of the checkpoint's transaction."""

    def close(self) -> None:
        self._member.close()


log = logging.getLogger(__name__)

_TICK = 200
_METADATA_STALE = 30 * SECOND
_REPORT_EVERY = 30 * SECOND


class CommitResult(Enum):
    STORED = auto()
    POSTPONED = auto()
    ABORTED = auto()


class StreamProcessor:
    def __init__(
        self,
        config: Config,
        plans: Sequence[StreamPlan],
        kafka: Kafka,
        assignor: Assignor,
        store: Store,
        index: CheckpointIndex,
        recorder: MetricsRecorder,
        clocks: Clocks,
    ) -> None:
        self._config, self._kafka, self._assignor = config, kafka, assignor
        self._store, self._index, self._recorder, self._now = store, index, recorder, clocks.wall
        self._tasks = tasks = [StreamTask(plan, config, index) for plan in plans]
        self._poller = MetadataPoller(config, kafka, clocks)
        self._partitions = PartitionManager(config, tasks, kafka, store, index, clocks)
        self._fetcher = Fetcher(tasks, self._partitions.active, kafka, clocks)
        self._cleaner = Cleaner(config, plans, index, clocks, store.is_shared)
        self._tick_timer, self._commit_timer = Timer(0, clocks.steady), Timer(0, clocks.steady)
        self._report_timer = Timer(_REPORT_EVERY, clocks.steady)
        self._steady_clock = clocks.steady
        self._wall_clock_lead = clocks.wall() - clocks.steady()
        """It changes only when someone sets the wall clock."""
        self._behind = set(tasks)
        self._has_aborted = False
        self._has_started = False
        self.is_ready = False
        self.metrics: IngestMetrics = recorder.metrics({}, {}, 0)

    def step(self) -> None:
        """One batch, and whatever is due. The index must have all the store's changes so far."""
        if self._tick_timer.is_due or self._commit_timer.is_due or not self.is_ready:
            # With thousands of partitions a tick is slow, and then comes round less often.
            with self._tick_timer.turn(_TICK, rest=9):
                self._tick()
            self._commit_if_due()
        self._fetcher.poll(self._recorder.unstored)

    def finish(self) -> bool:
        """The last checkpoint. Whether nothing that was read is left unstored."""
        return self._commit(seal=True) is CommitResult.STORED

    def close(self) -> None:
        self._fetcher.close()
        self._recorder.aborted()

    def on_revoke(self, partitions: Collection[Partition]) -> None:
        self._commit_before_leaving(partitions)
        self._fetcher.drop(partitions)
        self._partitions.revoke(partitions)

    def on_lost(self) -> None:
        self._abort()
        self._partitions.revoke(list(self._partitions.starting))

    def _tick(self) -> None:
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
        partitions.assign(existing & (assigned or frozenset()), metadata, self._recorder.unstored)
        self._advance_watermarks(metadata)
        self._fetcher.seek()
        self._has_started = assigned is not None and partitions.has_looked_up
        self._hurry_if_caught_up()

    def _hurry_if_caught_up(self) -> None:
        """Windows that are now whole show at once. But a store that fails is not pressed."""
        before, self._behind = self._behind, self._partitions.tasks_behind()
        if before - self._behind and not self._has_aborted:
            self._commit_timer.set(0)

    def _leave_vanished(self, vanished: Collection[Partition]) -> None:
        """Their topics were deleted, or may no longer be seen."""
        for partition in vanished:
            if unread := self._partitions.active[partition].unread:
                log.warning("%s is gone, with %d offsets unread.", partition, unread)
                self._recorder.unstored.offsets_lost[partition] += unread
        self.on_revoke(vanished)

    def _restart(self, partitions: Collection[Partition]) -> None:
        self._commit_before_leaving(partitions)
        self._fetcher.drop(partitions)
        self._partitions.restart([p for p in partitions if p in self._partitions.active])

    def _advance_watermarks(self, metadata: ClusterMetadata) -> None:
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
            # Another replica may have found a new topic first.
            known = watermarks.stored.topics if watermarks.stored else {}
            topics = {
                t: n
                for t, n in known.items()
                if t not in metadata.asked and task.plan.spec.reads(t)
            }
            topics |= metadata.streams[task.plan.spec.name]
            reachable = now - metadata.time < _METADATA_STALE and not task.is_waiting
            watermarks.advance(
                topics, metadata.time, {} if task.is_waiting else caught_up, now, reachable
            )
            task.feeds.drop_outdated_backfills(watermarks.watermark)

    def _commit_if_due(self) -> None:
        metadata, partitions = self._poller.metadata, self._partitions
        has_begun = self.is_ready or self._has_started or partitions.active
        if metadata is None or not has_begun or not self._commit_timer.is_due:
            return
        has_started = self._has_started and (bool(partitions.active) or not partitions.starting)
        with self._commit_timer.turn(self._config.state.interval, rest=2):
            result = self._commit(seal=False)
        self.is_ready |= result is CommitResult.STORED and has_started
        if not self.is_ready:
            self._commit_timer.set(_TICK)
        ends = {partition: end.offset for partition, end in self._poller.ends.items()}
        self.metrics = self._recorder.metrics(
            ends, metadata.streams, sum(self._index.sizes.values())
        )
        if self._report_timer.is_due:
            self._report_timer.set(_REPORT_EVERY)
            self._report_backfills()

    def _commit_before_leaving(self, partitions: Collection[Partition]) -> None:
        is_reading = any(partition in self._partitions.active for partition in partitions)
        if is_reading and self._commit(seal=True) is CommitResult.POSTPONED:
            self._abort()

    def _commit(self, *, seal: bool) -> CommitResult:
        began, partitions = self._now(), self._partitions
        if not partitions.active and (partitions.starting or self._store.is_shared):
            if not partitions.starting:
                self._recorder.idle(began)
            return CommitResult.STORED
        try:
            if self._poller.is_failing:
                raise UnavailableError("Kafka does not answer.")
            topics = self._kafka.admin.describe_topics({p.topic for p in partitions.active})
        except UnavailableError as error:
            log.warning("The checkpoint has to wait. %s", error)
            return CommitResult.POSTPONED
        if partitions.were_replaced(topics):
            return self._abort()
        checkpoint = Checkpoint(partitions=partitions.checkpoints(topics, began))
        for task in self._tasks:
            task.fill(checkpoint, began, seal=seal)
        own = [task.plan for task in self._tasks if task.watermarks.deletes_expired_parts]
        has_purged = self._cleaner.fill(checkpoint, own, began)
        try:
            self._store.commit(checkpoint)
        except UnavailableError as error:
            log.error("A checkpoint failed, so reading goes back to the last one. %s", error)
            self._recorder.failed()
            return self._abort()
        self._has_aborted = False
        self._recorder.committed(checkpoint, began, self._now())
        self._assignor.committed(checkpoint.committed_offsets())
        if has_purged:
            self._store.scrub()
        return CommitResult.STORED

    def _abort(self) -> CommitResult:
        partitions, self._has_aborted = list(self._partitions.active), True
        self._fetcher.drop(partitions)
        self._partitions.restart(partitions)
        for task in self._tasks:
            task.abort()
        self._recorder.aborted()
        return CommitResult.ABORTED

    def _report_backfills(self) -> None:
        for task in self._tasks:
            backfills = (b for p in task.watermarks.partitions for b in task.feeds.backfills(p))
            if progress := backfill_progress(backfills, self._now()):
                left = (
                    ""
                    if progress.time_left is None
                    else f", about {progress.time_left // SECOND:,} s"
                )
                log.info(
                    "Backfilling stream %s: %.0f%% done, %s offsets%s to go.",
                    *(task.plan.spec.name, 100 * progress.done, f"{progress.remaining:,}", left),
                )
