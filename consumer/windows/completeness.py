"""Decides whether a window is complete, from stored state alone. Nothing else does.

Whoever reads a partition stores what it knows to be missing. Here each such fact becomes a time
range with a reason. A window is complete if none of the ranges touches it, no backfill is still
filling it, and late producers owe it no more than a tenth of its records.
"""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property, partial
from typing import NamedTuple

from consumer.runtime import CLOCK_SLACK, HOUR, NEVER, PRESENT
from consumer.state.checkpoint import (
    Arrivals,
    Backfill,
    CheckpointIndex,
    Feed,
    Gap,
    GapReason,
    Partition,
    Rings,
    partitions_of,
)
from consumer.windows.layout import Segment, WindowPanes
from consumer.windows.plan import RingId, SketchPlan, StreamPlan
from consumer.windows.watermark import ARRIVALS_HALF_LIFE, ENOUGH_ARRIVALS

_TOLERATED_LATE_SHARE = 0.1
_LATE_FOR_AT_MOST = HOUR  # after the last record
_SHARE_BEYOND_DELAY = 0.05


@dataclass
class Coverage:
    """This is the verdict on one window of one sketch."""

    gaps: set[GapReason]
    late_share: float
    """The share of its records that late producers have yet to send."""
    backfills: dict[tuple[Partition, int], Backfill] = field(default_factory=dict)
    """The window waits for these backfills, which are keyed by partition and end offset."""
    fed_since: int = NEVER
    """From this time on, the window has some partition's records without a gap."""
    known: bool = False
    """This is true if any partition has been read for any of the window's time."""


class _Missing(NamedTuple):
    """Records with a time in [since, until) may be missing."""

    reason: GapReason
    until: int = NEVER
    since: int = 0


class _FeedState(NamedTuple):
    """This says what may be missing of one partition's records. Most partitions are alike."""

    gap: Gap
    log_gap: Gap
    is_idle: bool
    backfills: tuple[tuple[Partition, Backfill], ...]


class _Late(NamedTuple):
    """This share of the stream's recent records arrived with this delay."""

    delay: int
    share: float
    seen_at: int


class Completeness:
    """This judges whether one stream's windows lack records, by what is stored when it is made."""

    def __init__(self, stream: StreamPlan, index: CheckpointIndex, intact_since: int) -> None:
        """Gathers what a stream lacks. The store may have lost panes before `intact_since`."""
        self._stream = stream
        self._index = index
        self._stored = index.streams[stream.id]
        self.topics = {t: n for t, n in self._stored.topics.items() if stream.spec.reads(t)}
        self._partitions = partitions_of(self.topics)
        self.progress = {
            partition: progress
            for partition in self._partitions
            if (progress := index.progress(stream.id, partition))
        }
        active = [progress for progress in self.progress.values() if not progress.is_idle]
        slowest = min((progress.watermark for progress in active), default=NEVER)
        self._missing_everywhere = [
            _Missing(GapReason.STATE_EXPIRED, until=intact_since),
            _Missing(GapReason.BEHIND, since=slowest - stream.spec.lateness),
            *self._missing_topics(),
        ]
        self._missing: dict[RingId, list[_Missing]] = {}
        self._feeds = self._feeds_by_ring()
        self._late = _late_shares([each.arrivals for each in active if each.arrivals])

    def of(self, sketch: str, segments: Sequence[Segment]) -> Coverage:
        """Returns how complete a window is. `segments` are its ranges of panes, oldest first."""
        coverage = Coverage(self.gaps(sketch, segments), self._late_share(segments))
        for segment in segments:
            for feed in self._feeds[RingId(sketch, segment.ring)]:
                _add_feed(coverage, feed, segment.start, min(segment.stop, self._stored.watermark))
        return coverage

    def gaps(self, sketch: str, segments: Sequence[Segment]) -> set[GapReason]:
        """Returns the reasons why these ranges of panes, given oldest first, may lack records."""
        is_late = self._late_share(segments) > _TOLERATED_LATE_SHARE
        gaps = {GapReason.LATE} if is_late else set()
        for segment in segments:
            if (ring := RingId(sketch, segment.ring)) not in self._missing:
                self._missing[ring] = _longest(self._missing_from(ring))
            start, end = segment.start, min(segment.stop, self._stored.watermark)
            gaps.update(m.reason for m in self._missing[ring] if m.until > start and m.since < end)
        return gaps

    def most_complete(self, sketch: SketchPlan, window: WindowPanes) -> WindowPanes:
        """Returns whichever stored panes cover this window with the least time missing.

        After a window is shortened in the file, its new and finer panes have to be backfilled. The
        old, coarser panes stand in while they miss less, also if Kafka no longer has the records.
        """
        missing_time = partial(self._missing_time, sketch, window.panes.start)
        if not missing_time(window):
            return window
        stand_ins = sketch.stand_ins(window, self._stored.watermark, self._index)
        return min([window, *stand_ins], key=missing_time)

    @cached_property
    def delay(self) -> int:
        """Returns the delay within which 95% of recent records arrived, or 0 if that is short."""
        beyond = 0.0
        for delay, share, seen_at in sorted(self._late, reverse=True):
            if self._stored.watermark < seen_at + min(delay, _LATE_FOR_AT_MOST):
                beyond += share
            if beyond > _SHARE_BEYOND_DELAY:
                return delay
        return 0

    def _missing_time(self, sketch: SketchPlan, since: int, window: WindowPanes) -> int:
        """Returns how much of a window's time lacks records, to rank the panes that may show it.

        The time is added up over the partitions, so that a gap in one topic does not hide that some
        panes have more of another topic.
        """
        total = 0
        for segment in sketch.layout.split(window.panes):
            ring = RingId(sketch.id, segment.ring)
            start, floor = max(segment.start, since), self._index.floor(*ring)
            for until, partitions in self._gap_ends(ring).items():
                total += partitions * max(min(max(until, floor), segment.stop) - start, 0)
        return total

    def _gap_ends(self, ring: RingId) -> Counter[int]:
        """Counts the partitions by the time before which a ring of panes lacks their records."""
        ends = Counter({NEVER: len(self._partitions) - self._feeds[ring].total()})
        for state, count in self._feeds[ring].items():
            backfills = (backfill for _, backfill in state.backfills)
            ends[NEVER if state.is_idle else _gap_end(state.gap, backfills)] += count
        for last_read, feeds in self._former_partitions[ring.sketch]:
            own = (_gap_end(f.gap, f.backfills) for f in feeds if ring in RingId.all_of(f.rings))
            ends[min(own, default=last_read)] += 1
        return ends

    @cached_property
    def _former_partitions(self) -> defaultdict[str, list[tuple[int, list[Feed]]]]:
        """Returns, by sketch, the partitions that it has counted but the stream no longer reads.

        Each is given as the time up to which it was read, and its stored cursors (feeds).
        """
        former = defaultdict(list)
        for partition, stored in self._index.partitions.items():
            if partition not in self.progress:
                feeds = [feed for progress in stored.streams.values() for feed in progress.feeds]
                last_read = max((each.watermark for each in stored.streams.values()), default=0)
                for sketch in {sketch for feed in feeds for sketch, _ in feed.rings}:
                    former[sketch].append((last_read, feeds))
        return former

    def _feeds_by_ring(self) -> defaultdict[RingId, Counter[_FeedState]]:
        """Returns, for each ring of panes, how many partitions have which gaps and backfills."""
        by_rings: defaultdict[Rings, Counter[_FeedState]] = defaultdict(Counter)
        for partition, progress in self.progress.items():
            log_gap = self._index.partitions[partition].gap
            for feed in progress.feeds:
                backfills = tuple((partition, backfill) for backfill in feed.backfills)
                state = _FeedState(feed.gap, log_gap, feed.idle_since is not None, backfills)
                by_rings[feed.rings][state] += 1
        by_ring: defaultdict[RingId, Counter[_FeedState]] = defaultdict(Counter)
        for rings, states in by_rings.items():
            for ring in RingId.all_of(rings):
                by_ring[ring] += states
        return by_ring

    def _missing_from(self, ring: RingId) -> Iterator[_Missing]:
        """Yields every time range in which a sketch's panes of one length may lack records."""
        yield from self._missing_everywhere
        yield _Missing(GapReason.STATE_EXPIRED, until=self._index.floor(*ring))
        yield from self._deleted_topics(ring)
        feeds = self._feeds[ring]
        if feeds.total() < len(self._partitions) or any(feed.is_idle for feed in feeds):
            yield _Missing(GapReason.NOT_READ)
        for feed in feeds:
            yield _Missing(feed.gap.reason, feed.gap.until)
            yield _Missing(feed.log_gap.reason, feed.log_gap.until)
            for _, backfill in feed.backfills:
                yield _Missing(GapReason.BACKFILL, backfill.until + CLOCK_SLACK)

    def _missing_topics(self) -> Iterator[_Missing]:
        """Yields a gap if a configured topic is absent, or is not being read."""
        spec, stored = self._stream.spec, self._stored
        if not (
            {*spec.topics} <= {*stored.subscription}
            and {*stored.exclusions} <= {*spec.exclude_topics}
        ):
            yield _Missing(GapReason.NOT_READ)  # its last writer has a file with fewer topics
        elif not self.topics or not all(self.topics.values()):
            yield _Missing(GapReason.TOPIC_MISSING)

    def _deleted_topics(self, ring: RingId) -> Iterator[_Missing]:
        """Yields the gaps left by deleted partitions. One that was fully read adds no new gap."""
        for topic, (count, noticed_at) in self._stored.departed.items():
            if not self._stream.spec.reads(topic):
                continue
            last = noticed_at + self._stream.margin
            for partition in partitions_of({topic: count}):
                if gap := self._gap_if_read_to_its_end(partition, ring, noticed_at):
                    yield _Missing(gap.reason, min(gap.until, last + CLOCK_SLACK))
                else:
                    yield _Missing(GapReason.TOPIC_DELETED, last)

    def _gap_if_read_to_its_end(
        self, partition: Partition, ring: RingId, gone_at: int
    ) -> Gap | None:
        """Returns the gap that a deleted partition already had, or None if records were unread."""
        progress = self._index.progress(self._stream.id, partition)
        if progress is None or gone_at - progress.watermark > PRESENT:
            return None
        stored = self._index.partitions[partition]
        for feed in progress.feeds:
            is_level = stored.gone and feed.idle_since is None and not feed.backfills
            if is_level and ring in RingId.all_of(feed.rings):
                return feed.gap.merged(stored.gap)
        return None

    def _late_share(self, segments: Sequence[Segment]) -> float:
        """Returns the share of a window's records that are still to come, if traffic is steady.

        Producers that are 45 s late owe the last 45 s. If they send a quarter of the records,
        that is 19% of a one-minute window.
        """
        if not segments:
            return 0
        start, stop = segments[0].start, segments[-1].stop
        watermark, lateness = self._stored.watermark, self._stream.spec.lateness
        end, owed = min(stop, watermark), 0.0
        for delay, share, seen_at in self._late:
            is_current = watermark < seen_at + min(delay, stop - start, _LATE_FOR_AT_MOST)
            if is_current and delay - lateness > PRESENT:
                sent_until = max(seen_at, watermark + lateness) - delay
                owed += share * max(end - max(start, sent_until), 0)
        return owed / max(end - start, 1)


def _longest(ranges: Iterable[_Missing]) -> list[_Missing]:
    """Returns the time ranges without those that a longer one with the same reason covers."""
    by_end = sorted(ranges, key=lambda each: each.until)
    return list({(each.reason, each.since): each for each in by_end}.values())


def _gap_end(gap: Gap, backfills: Iterable[Backfill]) -> int:
    """Returns the time before which a partition's records are lost or still to be backfilled."""
    return max([gap.until, *(backfill.until + CLOCK_SLACK for backfill in backfills)])


def _add_feed(coverage: Coverage, feed: _FeedState, start: int, end: int) -> None:
    """Adds to a window's `coverage` what has been read of a partition, and what is yet to be."""
    backfills = {(p, b.stop): b for p, b in feed.backfills if b.until + CLOCK_SLACK > start}
    coverage.backfills |= backfills
    coverage.fed_since = min(coverage.fed_since, feed.gap.until)
    is_all_unread = any(b.progress <= start and b.until >= end for b in backfills.values())
    is_all_gap = feed.gap.until >= end and feed.gap.until > start
    if not is_all_unread and not is_all_gap:
        coverage.known = True


def _late_shares(partitions: Sequence[Arrivals]) -> list[_Late]:
    """Returns what share of a stream's recent records came how late. Busy partitions weigh more."""
    latest = max((each.seen_at for each in partitions), default=0)
    faded = [(each, 0.5 ** ((latest - each.seen_at) / ARRIVALS_HALF_LIFE)) for each in partitions]
    records = sum(each.records * fading for each, fading in faded)
    late = [
        _Late(delay, count * fading / records, each.seen_at)
        for each, fading in faded
        if each.expects_late_records
        for delay, count in each.late
    ]
    return late if sum(each.share for each in late) * records >= ENOUGH_ARRIVALS else []
