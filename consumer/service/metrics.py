"""The figures of an ingesting process, which outlast a reload."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, field, fields

from consumer.query.snapshot import IngestMetrics
from consumer.records import Skip
from consumer.state.checkpoint import Checkpoint, Partition


@dataclass
class IngestCounts:
    """What became of records and offsets."""

    records: Counter[str] = field(default_factory=Counter)
    skipped: Counter[tuple[str, str, Skip]] = field(default_factory=Counter)
    timestamps_replaced: Counter[str] = field(default_factory=Counter)
    offsets_lost: Counter[Partition] = field(default_factory=Counter)
    offsets_outdated: Counter[Partition] = field(default_factory=Counter)


class MetricsRecorder:
    def __init__(self, now: int) -> None:
        self.unstored = IngestCounts()
        """Shown only once a checkpoint holds them, so that nothing is counted twice."""
        self._stored = IngestCounts()
        self._offsets: dict[Partition, int] = {}
        self._checkpoints = self._failures = self._written = self._duration = 0
        self._checkpoint_time = now

    def committed(self, checkpoint: Checkpoint, began: int, now: int) -> None:
        for counter in fields(IngestCounts):
            getattr(self._stored, counter.name).update(getattr(self.unstored, counter.name))
        self.unstored = IngestCounts()
        self._offsets = checkpoint.committed_offsets()
        self._checkpoints += 1
        self._written += sum(len(part.data) for part in checkpoint.parts)
        self._checkpoint_time, self._duration = now, now - began

    def aborted(self) -> None:
        self.unstored = IngestCounts()

    def idle(self, now: int) -> None:
        """A replica without partitions has nothing to store, and so is not behind."""
        self._offsets, self._checkpoint_time = {}, now

    def failed(self) -> None:
        self._failures += 1

    def metrics(
        self,
        ends: Mapping[Partition, int],
        streams: Mapping[str, Mapping[str, int]],
        stored_bytes: int,
    ) -> IngestMetrics:
        """A partition whose end is not known has no lag, rather than a lag of 0."""
        counts = self._stored
        return IngestMetrics(
            records=dict(counts.records),
            skipped={case: count for case, count in counts.skipped.items() if count},
            timestamps_replaced=dict(counts.timestamps_replaced),
            lag={p: max(ends[p] - offset, 0) for p, offset in self._offsets.items() if p in ends},
            offsets_lost={p: count for p, count in counts.offsets_lost.items() if count},
            offsets_outdated={p: count for p, count in counts.offsets_outdated.items() if count},
            missing_topics=tuple(
                (stream, topic)
                for stream, topics in streams.items()
                for topic, partitions in topics.items()
                if not partitions
            ),
            checkpoints=self._checkpoints,
            checkpoint_failures=self._failures,
            written_bytes=self._written,
            stored_bytes=stored_bytes,
            checkpoint_time=self._checkpoint_time,
            checkpoint_duration=self._duration,
        )
