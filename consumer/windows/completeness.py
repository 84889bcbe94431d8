"""Decides whether a window is complete, from stored state alone. Nothing else does.

Whoever reads a partition stores what it knows to be missing. Here that becomes stretches of time
with a reason, and a window is complete if none of them touches it.
"""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from consumer.runtime import CLOCK_SLACK, HOUR, NEVER, PRESENT
from consumer.state.checkpoint import (
    Backfill,
    CheckpointIndex,
    Delay,
    Gap,
    GapReason,
    Partition,
    Rings,
    partitions_of,
)
from consumer.windows.layout import Segment
from consumer.windows.plan import RingId, StreamPlan

_TOLERATED_LATE_SHARE = 0.1
_LATE_FOR_AT_MOST = HOUR  # after the last late record


class _Missing(NamedTuple):
    """Records with a time in [since, until) may be missing."""

    reason: GapReason
    until: int = NEVER
    since: int = 0


@dataclass
class Coverage:
    """Of some panes of one sketch."""

    gaps: set[GapReason] = field(default_factory=set)
    backfills: dict[tuple[Partition, int], Backfill] = field(default_factory=dict)
    """By partition and end, since several rings may wait for one."""
    fed_since: int = NEVER
    """From when the partition with the longest record has fed them."""
    known: bool = False
    """Whether any partition has fed them for any of their time."""


class _Fed(NamedTuple):
    """All that a verdict needs of a feed. Most partitions have the same."""

    gap: Gap
    log_gap: Gap
    is_idle: bool
    backfills: tuple[tuple[Partition, Backfill], ...]


class Completeness:
    """Of one stream's windows, as of the index when this is made."""

    def __init__(self, stream: StreamPlan, index: CheckpointIndex, intact_since: int) -> None:
        """The store may have dropped panes that start before `intact_since`."""
        self._stream, self._index = stream, index
        self._stored = stored = index.streams[stream.fingerprint]
        self._partitions = partitions_of(
            {t: n for t, n in stored.topics.items() if stream.spec.reads(t)}
        )
        self._fed: defaultdict[RingId, Counter[_Fed]] = defaultdict(Counter)
        self._delays: list[Delay] = []
        self._common = {_Missing(GapReason.STATE_EXPIRED, intact_since), *self._of_topics()}
        self._read_partitions()

    def of(self, sketch: str, segments: Sequence[Segment]) -> Coverage:
        coverage = Coverage()
        for segment in segments:
            self._add(coverage, RingId(sketch, segment.ring), segment)
        if segments and self._is_late(segments[0].start, segments[-1].stop):
            coverage.gaps.add(GapReason.LATE)
        return coverage

    def _add(self, coverage: Coverage, ring: RingId, segment: Segment) -> None:
        start, due = segment.start, min(segment.stop, self._stored.watermark)
        missing = {*self._common, _Missing(GapReason.STATE_EXPIRED, self._index.floor(*ring))}
        missing.update(self._of_departures(ring))
        if self._fed[ring].total() < len(self._partitions):
            missing.add(_Missing(GapReason.NOT_READ))
        for fed in self._fed[ring]:
            missing.update(_Missing(gap.reason, gap.until) for gap in (fed.gap, fed.log_gap))
            if fed.is_idle:
                missing.add(_Missing(GapReason.NOT_READ))
            backfills = {(p, b.stop): b for p, b in fed.backfills if b.until + CLOCK_SLACK > start}
            coverage.backfills |= backfills
            coverage.fed_since = min(coverage.fed_since, fed.gap.until)
            unread = any(b.progress <= start and b.until >= due for b in backfills.values())
            coverage.known |= not unread and (fed.gap.until < due or fed.gap.until <= start)
        if coverage.backfills:
            coverage.gaps.add(GapReason.BACKFILL)
        coverage.gaps.update(m.reason for m in missing if m.until > start and m.since < due)

    def _read_partitions(self) -> None:
        stream, slowest = self._stream, NEVER
        by_rings: defaultdict[Rings, Counter[_Fed]] = defaultdict(Counter)
        for partition in self._partitions:
            if progress := self._index.progress(stream.fingerprint, partition):
                log_gap = self._index.partitions[partition].gap
                for feed in progress.feeds:
                    backfills = tuple((partition, backfill) for backfill in feed.backfills)
                    by_rings[feed.rings][
                        _Fed(feed.gap, log_gap, feed.idle_since is not None, backfills)
                    ] += 1
                if not progress.is_idle:
                    slowest = min(slowest, progress.watermark)
                    self._delays += filter(None, [progress.delay])
        for rings, fed in by_rings.items():
            for ring in stream.rings_of(rings):
                self._fed[ring] += fed
        self._common.add(_Missing(GapReason.BEHIND, since=slowest - stream.spec.lateness))

    def _of_topics(self) -> Iterator[_Missing]:
        spec, stored = self._stream.spec, self._stored
        counts = [count for topic, count in stored.topics.items() if spec.reads(topic)]
        if stored.definition and not (
            {*spec.topics} <= {*stored.subscription}
            and {*stored.exclusions} <= {*spec.exclude_topics}
        ):
            yield _Missing(GapReason.NOT_READ)  # its last writer has a file with fewer topics
        elif not counts or not all(counts):
            yield _Missing(GapReason.TOPIC_MISSING)

    def _of_departures(self, ring: RingId) -> Iterator[_Missing]:
        """A deleted topic leaves a gap, unless its reader had read all of it."""
        for topic, (count, noticed_at) in self._stored.departed.items():
            last = noticed_at + self._stream.margin
            for partition in partitions_of(
                {topic: count} if self._stream.spec.reads(topic) else {}
            ):
                if gap := self._gap_if_read_to_its_end(partition, ring, noticed_at):
                    yield _Missing(gap.reason, min(gap.until, last + CLOCK_SLACK))
                else:
                    yield _Missing(GapReason.TOPIC_DELETED, last)

    def _gap_if_read_to_its_end(
        self, partition: Partition, ring: RingId, gone_at: int
    ) -> Gap | None:
        progress = self._index.progress(self._stream.fingerprint, partition)
        if progress is None or gone_at - progress.watermark > PRESENT:
            return None
        stored = self._index.partitions[partition]
        for feed in progress.feeds:
            is_level = stored.gone and feed.idle_since is None and not feed.backfills
            if is_level and ring in self._stream.rings_of(feed.rings):
                return feed.gap.merged(stored.gap)
        return None

    def _is_late(self, start: int, stop: int) -> bool:
        """Some delay is normal. It is a gap if it keeps a good part of the window empty."""
        length, watermark = stop - start, self._stored.watermark
        tolerated = min(max(_TOLERATED_LATE_SHARE * length, PRESENT), length / 2)
        return any(
            delay - self._stream.spec.lateness > tolerated
            and min(stop, watermark) - max(start, seen_at - delay) > tolerated
            and watermark < seen_at + min(delay, length, _LATE_FOR_AT_MOST)
            for delay, seen_at in self._delays
        )
