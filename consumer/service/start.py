"""Where reading a partition starts, and what each ring has to catch up on. Pure functions.

A ring that is level with the stored position goes on from there. Any other one, be it new, back
after an edit or outdated, starts at the end of the log and gets a backfill for what lies between.
"""

import logging
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from enum import Enum, auto
from typing import NamedTuple

from msgspec.structs import replace

from consumer.kafka.interface import NO_TOPIC_ID, same_id
from consumer.runtime import CLOCK_SLACK, NEVER, PRESENT
from consumer.service.log_bounds import PROBE, LogBounds, SeekRequest
from consumer.state.checkpoint import (
    Backfill,
    Feed,
    Gap,
    GapReason,
    Partition,
    PartitionCheckpoint,
    PartitionProgress,
    Position,
)
from consumer.windows.plan import SET_ASIDE_FOR, RingId, StreamPlan, as_stored

log = logging.getLogger(__name__)


class StartReason(Enum):
    FIRST_START = auto()
    RESUME = auto()
    RECREATED = auto()
    TRUNCATED = auto()
    OTHER_CLUSTER = auto()
    OFFSET_UNKNOWN = auto()


class Subscriber(NamedTuple):
    """A stream that reads the partition."""

    plan: StreamPlan
    watermark: int
    """Where its windows will end once it has started."""
    appeared: bool = False
    """The partition came into being after the stream first started."""

    @classmethod
    def of(cls, plan: StreamPlan, watermark: int, now: int, appeared: bool) -> "Subscriber":
        """If its windows could hold nothing of the present, they go straight there and fill up."""
        present = now - plan.spec.lateness
        is_outdated = watermark < plan.horizon(present) - plan.margin
        return cls(plan, present if is_outdated else min(watermark, present), appeared)

    def horizon(self, rings: frozenset[RingId] | None = None) -> int:
        return self.plan.horizon(self.watermark, rings)


class OutOfRange(NamedTuple):
    """The consumer was told that the log does not have its position."""

    diverged_at: int | None


class StartPosition(NamedTuple):
    checkpoint: PartitionCheckpoint
    lost: int
    outdated: int


def seek_request(
    subscribers: Sequence[Subscriber], stored: PartitionCheckpoint | None, cluster_id: str, now: int
) -> SeekRequest:
    timed = [each for each in subscribers if not each.plan.by_arrival]
    if stored and not same_id(stored.position.cluster_id, cluster_id):
        oldest = min((each.horizon() - each.plan.margin for each in timed), default=now)
        return SeekRequest(max(oldest, min(stored.position.stamp + 1, now)))
    horizons = tuple(
        (each.plan, each.horizon(rings))
        for each in timed
        if (rings := _seeking_rings(each, stored))
    )
    own = [feed for each in subscribers for _, feed in _own_feeds(each, stored)]
    return SeekRequest(
        min((horizon - plan.margin for plan, horizon in horizons), default=None),
        horizons,
        min((f.backfills[0].offset if f.backfills else f.offset for f in own), default=None),
    )


def start_reason(
    stored: PartitionCheckpoint | None, bounds: LogBounds, out_of_range: OutOfRange | None
) -> StartReason:
    if stored is None:
        return StartReason.FIRST_START
    position = stored.position
    if position.offset < 0:
        return StartReason.OFFSET_UNKNOWN
    if not same_id(position.cluster_id, bounds.cluster_id):
        return StartReason.OTHER_CLUSTER
    if not same_id(position.topic_id, bounds.topic_id):
        return StartReason.RECREATED
    # A new leader may give an end that is too low, so only the consumer is believed.
    if out_of_range and out_of_range.diverged_at is not None:
        return StartReason.TRUNCATED
    if out_of_range and position.offset > bounds.end:
        has_ids = NO_TOPIC_ID not in (position.topic_id, bounds.topic_id)
        return StartReason.TRUNCATED if has_ids else StartReason.RECREATED
    return StartReason.RESUME


def start_position(
    partition: Partition,
    subscribers: Sequence[Subscriber],
    stored: PartitionCheckpoint | None,
    bounds: LogBounds,
    out_of_range: OutOfRange | None = None,
    has_parts: Callable[[RingId], bool] = lambda _: True,
) -> StartPosition:
    base = _on_this_log(partition, stored, bounds, out_of_range)
    lost = outdated = 0
    streams = {id: _set_aside(progress) for id, progress in base.streams.items()}
    for subscriber in subscribers:
        placer = _FeedPlacer(subscriber, base, bounds, is_first=stored is None)
        streams[subscriber.plan.fingerprint] = placer.progress()
        lost, outdated = max(lost, placer.lost), max(outdated, placer.outdated)
    forget_before = bounds.time - SET_ASIDE_FOR
    streams = {id: _pruned(each, forget_before, has_parts) for id, each in streams.items()}
    placed = replace(base, streams={id: each for id, each in streams.items() if each.feeds})
    offset = min(feed.offset for feed in placed.active_feeds())
    if offset != base.position.offset:
        placed = replace(placed, position=replace(base.position, offset=offset, leader_epoch=None))
    return StartPosition(placed, lost, outdated)


def _on_this_log(
    partition: Partition,
    stored: PartitionCheckpoint | None,
    bounds: LogBounds,
    out_of_range: OutOfRange | None,
) -> PartitionCheckpoint:
    """The stored checkpoint, with offsets that mean something in the log as it is now."""
    reason = start_reason(stored, bounds, out_of_range)
    if stored is None:
        return PartitionCheckpoint(Position(bounds.cluster_id, bounds.topic_id, bounds.end), {})

    def moved(offset: int, why: GapReason, move: Callable[[Feed], Feed]) -> PartitionCheckpoint:
        streams = {
            id: replace(s, feeds=tuple(map(move, s.feeds))) for id, s in stored.streams.items()
        }
        position = Position(bounds.cluster_id, bounds.topic_id, offset)
        return PartitionCheckpoint(position, streams, Gap(bounds.time, why))

    def restarted_at(offset: int, why: GapReason) -> PartitionCheckpoint:
        return moved(offset, why, lambda feed: replace(feed, offset=offset, backfills=()))

    match reason:
        case StartReason.OFFSET_UNKNOWN:
            log.warning("The stored offset of %s is not valid. Going on at its end.", partition)
            return restarted_at(bounds.end, GapReason.UNKNOWN)
        case StartReason.OTHER_CLUSTER:
            log.warning("%s is on another cluster now. Going on by timestamp.", partition)
            first = bounds.first_wanted
            return restarted_at(first.offset if first else bounds.end, GapReason.OTHER_CLUSTER)
        case StartReason.RECREATED:
            log.warning("%s was deleted and made again. Reading it from its start.", partition)
            return restarted_at(bounds.start, GapReason.TOPIC_RECREATED)
        case StartReason.TRUNCATED:
            diverged_at = out_of_range.diverged_at if out_of_range else None
            cut = min(stored.position.offset, bounds.end if diverged_at is None else diverged_at)
            log.warning("%s was cut back. Going on at offset %d.", partition, cut)
            return moved(cut, GapReason.TRUNCATED, lambda feed: _until(feed, cut))
    # An upgrade may have given the topic or the cluster its id.
    topic_id = stored.position.topic_id if bounds.topic_id == NO_TOPIC_ID else bounds.topic_id
    cluster_id = bounds.cluster_id or stored.position.cluster_id
    position = replace(stored.position, cluster_id=cluster_id, topic_id=topic_id)
    return replace(stored, position=position, gone=False)


class _FeedPlacer:
    """Places the feeds of one stream."""

    def __init__(
        self,
        subscriber: Subscriber,
        base: PartitionCheckpoint,
        bounds: LogBounds,
        is_first: bool,
    ) -> None:
        self._subscriber, self._plan = subscriber, subscriber.plan
        self._base, self._bounds = base, bounds
        self._has_appeared = is_first and subscriber.appeared
        self.lost = self.outdated = 0
        self._end = max(bounds.end, base.position.offset)

    def progress(self) -> PartitionProgress:
        plan, own = self._plan, list(_own_feeds(self._subscriber, self._base))
        stored = self._base.streams.get(plan.fingerprint) or PartitionProgress(0, ())
        placed = [(rings, self._resumed(rings, feed), feed) for rings, feed in own]
        # The stream has come as far as those feeds that take the backlog in order.
        reached = [_reached(was, stored) for _, feed, was in placed if feed.offset < self._end]
        feeds = [(rings, feed) for rings, feed, _ in placed]
        if new := plan.rings.difference(*(rings for rings, _ in own)):
            feeds.append((new, self._new(new)))
        idle = [
            replace(feed, rings=as_stored(rings))
            for feed in _set_aside(stored).feeds
            if (rings := plan.rings_of(feed.rings) - plan.rings)
        ]
        watermark = min(reached, default=self._bounds.time)
        return PartitionProgress(watermark, (*self._merged(feeds), *idle), stored.arrivals)

    def _new(self, rings: frozenset[RingId]) -> Feed:
        bounds, feed = self._bounds, Feed((), self._end)
        if self._has_appeared and not bounds.start:
            return self._with_backfill(feed, rings, 0)
        if self._plan.by_arrival:
            return replace(feed, gap=Gap(bounds.time, GapReason.START))
        # Deleted records may have been wanted, unless enough too old ones have outlived them.
        first = bounds.first_wanted
        if bounds.start and (
            first.offset < bounds.start + PROBE if first else bounds.start == bounds.end
        ):
            # Producers' stamps interleave, so a deleted record may be later than the first.
            until = self._latest_time(first.timestamp + PRESENT if first else None)
            feed = replace(feed, gap=Gap(until, GapReason.RETENTION))
        return self._with_backfill(self._passing_over(feed, rings), rings, self._first_wanted)

    def _resumed(self, rings: frozenset[RingId], stored: Feed) -> Feed:
        is_outdated = _is_outdated(self._subscriber, rings, stored, self._base)
        feed = self._without_deleted(replace(stored, idle_since=None))
        if is_outdated:
            feed = self._without_outdated(feed, rings)
        feed = replace(feed, backfills=tuple(map(self._taken_over, feed.backfills)))
        if is_outdated or self._is_left_behind(stored):
            level = replace(feed, offset=max(feed.offset, self._end))
            return self._with_backfill(level, rings, feed.offset)
        return feed

    def _without_deleted(self, feed: Feed) -> Feed:
        bounds = self._bounds
        if not (lost := _unread_before(feed, bounds.start)):
            return feed
        self.lost = max(self.lost, lost)
        until = bounds.time if self._plan.by_arrival else self._latest_time(bounds.lost_until)
        gap = feed.gap.merged(Gap(until, GapReason.RETENTION))
        return _from(replace(feed, gap=gap), bounds.start)

    def _without_outdated(self, feed: Feed, rings: frozenset[RingId]) -> Feed:
        if not (outdated := _unread_before(feed, self._first_wanted)):
            return feed
        self.outdated = max(self.outdated, outdated)
        return _from(self._passing_over(feed, rings), self._first_wanted)

    def _is_left_behind(self, feed: Feed) -> bool:
        """By the partition's other feeds, or by the stream's other partitions."""
        reached = _reached(feed, self._base.streams[self._plan.fingerprint])
        is_late = reached - self._plan.spec.lateness < self._subscriber.watermark - CLOCK_SLACK
        return is_late or feed.offset < self._base.position.offset

    @property
    def _first_wanted(self) -> int:
        return self._bounds.unwanted_until if self._bounds.first_wanted else self._bounds.end

    def _passing_over(self, feed: Feed, rings: frozenset[RingId]) -> Feed:
        gap = Gap(self._subscriber.horizon(rings), GapReason.START)
        if self._plan.fingerprint in self._bounds.untimed:
            gap = Gap(self._bounds.time, GapReason.TIMESTAMPS)
        return replace(feed, gap=feed.gap.merged(gap))

    def _with_backfill(self, feed: Feed, rings: frozenset[RingId], offset: int) -> Feed:
        if offset >= feed.offset:
            return feed
        now, reached = self._bounds.time, self._subscriber.horizon(rings)
        if first := self._bounds.first_wanted:  # another stream may have sought further back
            reached = min(reached, first.timestamp)
        backfill = Backfill(offset, feed.offset, now, reached, feed.offset - offset, now)
        return replace(feed, backfills=(*feed.backfills, backfill))

    def _taken_over(self, backfill: Backfill) -> Backfill:
        return replace(backfill, size=backfill.remaining, began=self._bounds.time)

    def _latest_time(self, stamp: int | None) -> int:
        """Of a record that Kafka stamped before this."""
        bounds = self._bounds
        return min(stamp or NEVER, bounds.time) + self._plan.margin + bounds.skew

    def _merged(self, feeds: Sequence[tuple[frozenset[RingId], Feed]]) -> Iterator[Feed]:
        """Feeds that have become level are one again."""
        alike: defaultdict[Feed, set[RingId]] = defaultdict(set)
        for rings, feed in feeds:
            is_past = len(feeds) > 1 and feed.gap.until <= self._subscriber.horizon(rings)
            gap = Gap(self._subscriber.horizon(), GapReason.START) if is_past else feed.gap
            alike[replace(feed, rings=(), gap=gap)] |= rings
        return (replace(feed, rings=as_stored(rings)) for feed, rings in alike.items())


def _own_feeds(
    subscriber: Subscriber, stored: PartitionCheckpoint | None
) -> Iterator[tuple[frozenset[RingId], Feed]]:
    plan = subscriber.plan
    progress = stored.streams.get(plan.fingerprint) if stored else None
    for feed in progress.feeds if progress else ():
        if rings := plan.rings_of(feed.rings) & plan.rings:
            yield rings, feed


def _seeking_rings(subscriber: Subscriber, stored: PartitionCheckpoint | None) -> frozenset[RingId]:
    """Those that are new or outdated."""
    return subscriber.plan.rings.difference(
        *(
            rings
            for rings, feed in _own_feeds(subscriber, stored)
            if stored and not _is_outdated(subscriber, rings, feed, stored)
        )
    )


def _is_outdated(
    subscriber: Subscriber, rings: frozenset[RingId], feed: Feed, stored: PartitionCheckpoint
) -> bool:
    """Whether it stopped so long ago that none of its windows could hold what came next."""
    plan = subscriber.plan
    reached = _reached(feed, stored.streams[plan.fingerprint])
    return not plan.by_arrival and reached < subscriber.horizon(rings) - plan.margin


def _reached(feed: Feed, progress: PartitionProgress) -> int:
    return progress.watermark if feed.idle_since is None else feed.idle_since


def _unread_before(feed: Feed, offset: int) -> int:
    backfills = _within(feed.backfills, 0, offset)
    return max(offset - feed.offset, 0) + sum(backfill.remaining for backfill in backfills)


def _from(feed: Feed, offset: int) -> Feed:
    backfills = tuple(_within(feed.backfills, offset, NEVER))
    return replace(feed, offset=max(feed.offset, offset), backfills=backfills)


def _until(feed: Feed, offset: int) -> Feed:
    backfills = tuple(_within(feed.backfills, 0, offset))
    return replace(feed, offset=min(feed.offset, offset), backfills=backfills)


def _within(backfills: Sequence[Backfill], start: int, stop: int) -> Iterator[Backfill]:
    clipped = (replace(b, offset=max(b.offset, start), stop=min(b.stop, stop)) for b in backfills)
    return (backfill for backfill in clipped if backfill.remaining > 0)


def _set_aside(progress: PartitionProgress) -> PartitionProgress:
    feeds = (replace(feed, idle_since=_reached(feed, progress)) for feed in progress.feeds)
    return replace(progress, feeds=tuple(feeds))


def _pruned(
    progress: PartitionProgress, before: int, has_parts: Callable[[RingId], bool]
) -> PartitionProgress:
    """A feed may be forgotten only when nothing that it fed is left."""

    def is_needed(feed: Feed) -> bool:
        if feed.idle_since is None or feed.idle_since >= before:
            return True
        return any(
            has_parts(RingId(id, ring)) for id, rings in feed.rings for ring in rings or [""]
        )

    return replace(progress, feeds=tuple(filter(is_needed, progress.feeds)))
