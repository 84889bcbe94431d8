"""One stream from records to snapshots, with no Kafka and a clock turned by hand."""

import json
from collections import Counter

import numpy as np
import pyarrow as pa
import yaml
from confluent_kafka import Message

from consumer.config.load import load_text
from consumer.extract.extractor import Extracted, Extractor
from consumer.kafka.interface import MessageBatch
from consumer.query.snapshot import IngestMetrics, SnapshotBuilder
from consumer.records import Rows
from consumer.runtime import StartOverError
from consumer.service.task import StreamTask
from consumer.state.checkpoint import (
    Checkpoint,
    CheckpointIndex,
    Feed,
    Gap,
    GapReason,
    Partition,
    PartitionCheckpoint,
    PartitionProgress,
    Position,
)
from consumer.state.cleanup import retire_expired
from consumer.state.identity import plan_on_state
from consumer.windows.plan import as_stored

SECOND, MINUTE, HOUR, DAY = 1000, 60_000, 3_600_000, 86_400_000
NOON = 1_780_315_200_000  # 2026-06-01 12:00 UTC, a Monday
SEED = 7
_POSITION = Position("cluster", "topic", 0)


class Workbench:
    """Without `backfill`, it begins as a reader that has fallen behind by its longest window."""

    def __init__(
        self, sketch=None, *, partitions=1, now=NOON, config=None, backfill=True, **stream
    ):
        stream = {"topics": "t", "sketches": {"x": sketch or {"type": "frequency"}}, **stream}
        text = yaml.safe_dump({"streams": {"s": stream}})
        self.config = config or load_text(text, needs_kafka=False)
        self.partitions = [Partition("t", number) for number in range(partitions)]
        self.now = now
        self._backfill = backfill
        self.counts = IngestMetrics()
        self.log = []
        self.start_overs = 0
        self.restart()

    def restart(self):
        """Forget everything that no checkpoint holds."""
        self.index = CheckpointIndex()
        (self.plan,) = plan_on_state(self.config, SEED, self.index, self.now)
        self.builder = SnapshotBuilder([self.plan], self.index, 0, self.config)
        for checkpoint in self.log:
            self._apply(checkpoint)
        self.task = StreamTask(self.plan, self.config, self.index)
        self._extractor = Extractor(self.plan.spec, self.config)
        present = self.now - self.plan.spec.lateness
        since = self.plan.horizon(present)
        first = PartitionProgress(
            since, (Feed(as_stored(self.plan.rings), 0, Gap(since, GapReason.START)),)
        )
        for partition in self.partitions:
            self.task.assign(partition, self.index.progress(self.plan.id, partition) or first)
        if self._backfill and not self.log:
            self.task.watermarks.move_to(present)
        self.tick(caught_up=())

    def read(self, keys, at=None, partition=0, values=None):
        """`at` is one timestamp or one for each key, and the present by default."""
        stamps = at if isinstance(at, list) else [self.now if at is None else at] * len(keys)
        values = values or [b"{}"] * len(keys)
        bodies = [v if isinstance(v, bytes) else json.dumps(v).encode() for v in values]
        messages = [
            Message("t", partition, 0, key.encode(), body, timestamp=(1, stamp))
            for key, body, stamp in zip(keys, bodies, stamps, strict=True)
        ]
        for start in range(0, len(messages), 1000):
            batch = MessageBatch(messages[start : start + 1000])
            self.count(batch)

    def take(self, rows, at=None):
        """Like `read`, without the cost of making and decoding records."""
        for start in range(0, len(rows), 10_000):
            some = sliced(rows, start, start + 10_000)
            times = np.full(len(some), self.now if at is None else at)
            batch = MessageBatch([Message("t", 0, 0)] * len(some))
            extracted = Extracted(times, {"x": some}, {"x": None}, Counter(), len(some))
            self.count(batch, extracted)

    def count(self, batch, extracted=None, later=0):
        extracted = extracted or self._extractor.extract(batch)
        self.task.count(self.plan.rings, batch, extracted, False, self.now + later, self.counts)

    def tick(self, caught_up=None, reachable=True):
        """By default every partition is caught up."""
        numbers = range(len(self.partitions)) if caught_up is None else caught_up
        times = {self.partitions[number]: self.now for number in numbers}
        self.task.follow_clock(self.now, has_leapt=False)
        self.task.watermarks.advance(
            {"t": len(self.partitions)}, self.now, times, self.now, reachable
        )

    def checkpoint(self, later=0, seal=False, **tick):
        self.now += later
        self.tick(**tick)
        checkpoint = Checkpoint(
            partitions={
                p: PartitionCheckpoint(_POSITION, {self.plan.id: self.task.progress(p)})
                for p in self.partitions
            }
        )
        self.task.fill(checkpoint, self.now, seal=seal)
        if checkpoint.streams:
            retire_expired(checkpoint, self.index, self.plan.rings)
        self.log.append(checkpoint)
        self._apply(checkpoint)
        return checkpoint

    def snapshot(self):
        return self.builder.build(self.now)

    def window(self, name=None):
        return next(w for w in self.snapshot().windows if name in (None, w.name))

    def reading(self, name=None):
        (result,) = self.window(name).results()
        return result.result

    def groups(self):
        return {"/".join(r.labels.values()): r for r in self.window().results()}

    def skipped(self):
        return Counter(reason for _, _, reason in self.counts.skipped.elements())

    def _apply(self, checkpoint):
        self.index.apply(checkpoint)
        try:
            self.builder.add(checkpoint.parts)
        except StartOverError:
            self.start_overs += 1
            self.builder = SnapshotBuilder([self.plan], self.index, 0, self.config)
            self.builder.add(
                p for each in self.log for p in each.parts if p.key in self.index.sizes
            )


def counts(reading):
    return {item.key: item.estimate for item in reading.top}


def sliced(rows, start, stop):
    """Tests may give the columns as lists."""

    def part(column):
        return None if column is None else pa.array(column[start:stop], pa.binary())

    return Rows(part(rows.keys), None, part(rows.partners), tuple(map(part, rows.by)))


def compacted(log):
    """What a store keeps of these checkpoints."""
    parts = {}
    for checkpoint in log:
        parts |= {part.key: part for part in checkpoint.parts}
        for key in checkpoint.retired:
            parts.pop(key, None)
    return [
        Checkpoint(list(parts.values()), [], log[-1].partitions, log[-1].streams, log[-1].sketches)
    ]
