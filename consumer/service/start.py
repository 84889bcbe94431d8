"""Decides where reading a partition starts, and what each sketch has to catch up on.

`seek_request` says what to ask Kafka about the log, and `start_position` decides from the answer.
Neither does any I/O. A feed (a read cursor for some sketches' panes) that is level with the stored
position goes on from there. Any other one, be it new, back after an edit or long out of date,
starts at the end of the log, and gets a backfill for the offsets in between.
"""

import logging
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

from msgspec.structs import replace

from consumer.kafka.interface import NO_TOPIC_ID, same_id
from consumer.kafka.reader import PROBE
from consumer.runtime import CLOCK_SLACK, NEVER, PRESENT
from consumer.service.log_bounds import LogBounds, SeekRequest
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


class Subscriber(NamedTuple):
    """A subscriber is a stream that reads the partition."""

    plan: StreamPlan
    watermark: int
    """Where its windows will end once it has started."""
    appeared: bool = False
    """Whether the partition came into being after the stream first started."""

    @classmethod
    def of(cls, plan: StreamPlan, watermark: int, now: int, appeared: bool) -> "Subscriber":
        """Returns a stream with the watermark that it goes on from: the stored one, if recent.

        If windows that end there share no time with the present ones, it starts from the present.
        """
        present = now - plan.spec.lateness
        oldest = min(sketch.layout.horizon(present) for sketch in plan.sketches)
        is_outdated = watermark < oldest - plan.margin
        return cls(plan, present if is_outdated else min(watermark, present), appeared)

    def horizon(self, rings: frozenset[RingId] | None = None) -> int:
        """Returns the oldest event time needed by the stream's panes, or by those in `rings`."""
        return self.plan.horizon(self.watermark, rings)


class OutOfRange(NamedTuple):
    """The broker has told the consumer that the log does not have its position."""

    diverged_at: int | None
    """The offset from which the log differs from what was read, if the broker said so."""


class StartPosition(NamedTuple):
    checkpoint: PartitionCheckpoint
    lost: int
    """The number of offsets that Kafka deleted before they were read."""
    outdated: int
    """The number of offsets that are passed over as too old for any window."""


def seek_request(
    subscribers: Sequence[Subscriber], stored: PartitionCheckpoint | None, cluster_id: str, now: int
) -> SeekRequest:
    """Returns what to look up in a partition's log to decide where reading it starts."""
    timed = [each for each in subscribers if not each.plan.by_arrival]
    if stored and not same_id(stored.position.cluster_id, cluster_id):
        oldest = min((each.horizon() - each.plan.margin for each in timed), default=now)
        return SeekRequest(max(oldest, min(stored.position.stamp + 1, now)))
    horizons = []
    for each in timed:
        up_to_date = (old.rings for old in _stored_feeds(each, stored) if not old.is_outdated)
        if rings_to_fill := each.plan.rings.difference(*up_to_date):
            horizons.append((each.plan, each.horizon(rings_to_fill)))
    feeds = [old.feed for each in subscribers for old in _stored_feeds(each, stored)]
    unread = (feed.backfills[0].offset if feed.backfills else feed.offset for feed in feeds)
    return SeekRequest(
        time=min((horizon - plan.margin for plan, horizon in horizons), default=None),
        horizons=tuple(horizons),
        first_unread=min(unread, default=None),
    )


def start_position(
    partition: Partition,
    subscribers: Sequence[Subscriber],
    stored: PartitionCheckpoint | None,
    bounds: LogBounds,
    out_of_range: OutOfRange | None = None,
    has_parts: Callable[[RingId], bool] = lambda _: True,
) -> StartPosition:
    """Decides where reading a partition starts, and which offsets each sketch must backfill.

    Each sketch goes on from its stored feeds (read cursors), whichever stream had them before. The
    feeds of panes that are no longer in use are kept, so that those can catch up if they come back.
    """
    if stored is None:
        base = PartitionCheckpoint(Position(bounds.cluster_id, bounds.topic_id, bounds.end), {})
    else:
        base = _on_this_log(partition, stored, bounds, out_of_range)
    in_use = frozenset().union(*(each.plan.rings for each in subscribers))
    streams = {
        id: replace(progress, feeds=tuple(_set_aside(progress, in_use, bounds.time, has_parts)))
        for id, progress in base.streams.items()
    }
    lost = outdated = 0
    for subscriber in subscribers:
        placer = _FeedPlacer(subscriber, base, bounds, is_first=stored is None)
        watermark, feeds = placer.place()
        idle = streams.get(subscriber.plan.id) or PartitionProgress(0, ())
        streams[subscriber.plan.id] = replace(
            idle, watermark=watermark, feeds=(*feeds, *idle.feeds)
        )
        lost, outdated = max(lost, placer.lost), max(outdated, placer.outdated)
    placed = replace(base, streams={id: each for id, each in streams.items() if each.feeds})
    offset = min(feed.offset for feed in placed.active_feeds())
    if offset != base.position.offset:
        placed = replace(placed, position=replace(base.position, offset=offset, leader_epoch=None))
    return StartPosition(placed, lost, outdated)


def _on_this_log(
    partition: Partition,
    stored: PartitionCheckpoint,
    bounds: LogBounds,
    out_of_range: OutOfRange | None,
) -> PartitionCheckpoint:
    """Returns the stored offsets, corrected if the log was truncated, recreated or moved."""
    position = stored.position

    def moved(offset: int, why: GapReason, move: Callable[[Feed], Feed]) -> PartitionCheckpoint:
        """Returns the checkpoint at `offset`, marked incomplete, with `move` run on each cursor."""
        streams = {
            id: replace(s, feeds=tuple(map(move, s.feeds))) for id, s in stored.streams.items()
        }
        moved_to = Position(bounds.cluster_id, bounds.topic_id, offset)
        return PartitionCheckpoint(moved_to, streams, Gap(bounds.time, why))

    def restarted_at(offset: int, why: GapReason) -> PartitionCheckpoint:
        return moved(offset, why, lambda feed: replace(feed, offset=offset, backfills=()))

    if position.offset < 0:
        log.warning("The stored offset of %s is not valid. Going on at its end.", partition)
        return restarted_at(bounds.end, GapReason.UNKNOWN)
    if not same_id(position.cluster_id, bounds.cluster_id):
        log.warning("%s is on another cluster now. Going on by timestamp.", partition)
        first = bounds.first_wanted
        return restarted_at(first.offset if first else bounds.end, GapReason.OTHER_CLUSTER)
    # A new leader may give an end that is too low, so only the consumer is believed.
    is_past_end = out_of_range is not None and position.offset > bounds.end
    diverged_at = out_of_range.diverged_at if out_of_range else None
    lacks_id = NO_TOPIC_ID in (position.topic_id, bounds.topic_id)
    seems_recreated = lacks_id and is_past_end and diverged_at is None
    if seems_recreated or not same_id(position.topic_id, bounds.topic_id):
        log.warning("%s was deleted and made again. Reading it from its start.", partition)
        return restarted_at(bounds.start, GapReason.TOPIC_RECREATED)
    if is_past_end or diverged_at is not None:
        cut = min(position.offset, bounds.end if diverged_at is None else diverged_at)
        log.warning("%s was cut back. Going on at offset %d.", partition, cut)
        return moved(cut, GapReason.TRUNCATED, lambda feed: _cut_back_to(feed, cut))
    # An upgrade may have given the topic or the cluster its id.
    topic_id = position.topic_id if bounds.topic_id == NO_TOPIC_ID else bounds.topic_id
    cluster_id = bounds.cluster_id or position.cluster_id
    position = replace(position, cluster_id=cluster_id, topic_id=topic_id)
    return replace(stored, position=position, gone=False)


class _StoredFeed(NamedTuple):
    """This is a stored feed (a read cursor), with only those rings that one stream has."""

    rings: frozenset[RingId]
    feed: Feed
    reached: int
    """The time up to which it has had the partition's records."""
    is_outdated: bool
    """Whether it stopped so long ago that none of its windows could hold what came next."""


def _stored_feeds(
    subscriber: Subscriber, stored: PartitionCheckpoint | None
) -> Iterator[_StoredFeed]:
    """Yields how far a stream's sketches had read a partition, whichever stream stored that."""
    if stored is None:
        return
    plan = subscriber.plan
    for progress in stored.streams.values():
        for feed in progress.feeds:
            if rings := RingId.all_of(feed.rings) & plan.rings:
                reached = _time_reached(feed, progress)
                is_old = reached < subscriber.horizon(rings) - plan.margin
                yield _StoredFeed(rings, feed, reached, is_old and not plan.by_arrival)


def _set_aside(
    progress: PartitionProgress,
    in_use: frozenset[RingId],
    now: int,
    has_parts: Callable[[RingId], bool],
) -> Iterator[Feed]:
    """Yields the feeds (read cursors) of panes no longer in use, so that they can resume later.

    Each is marked idle, and is dropped once it has been so for a week and its panes are gone.
    """
    for feed in progress.feeds:
        rings, idle_since = RingId.all_of(feed.rings) - in_use, _time_reached(feed, progress)
        if rings and (idle_since >= now - SET_ASIDE_FOR or any(map(has_parts, rings))):
            yield replace(feed, rings=as_stored(rings), idle_since=idle_since)


class _FeedPlacer:
    """This decides from which offsets one stream's sketches go on reading one partition."""

    def __init__(
        self, subscriber: Subscriber, base: PartitionCheckpoint, bounds: LogBounds, is_first: bool
    ) -> None:
        self._subscriber, self._plan = subscriber, subscriber.plan
        self._base, self._bounds = base, bounds
        self._has_appeared = is_first and subscriber.appeared
        self.lost = self.outdated = 0
        self._end = max(bounds.end, base.position.offset)

    def place(self) -> tuple[int, list[Feed]]:
        """Returns the stream's watermark in the partition, and where its sketches read on from."""
        feeds, reached = [], []
        for stored in _stored_feeds(self._subscriber, self._base):
            feed = self._resumed(stored)
            feeds.append((stored.rings, feed))
            if feed.offset < self._end:  # it reads the backlog in order, so the stream waits
                reached.append(stored.reached)
        if new := self._plan.rings.difference(*(rings for rings, _ in feeds)):
            feeds.append((new, self._new(new)))
        return min(reached, default=self._bounds.time), self._joined(feeds)

    def _new(self, rings: frozenset[RingId]) -> Feed:
        """Returns the feed (read cursor) for panes that have had no record of this partition.

        It starts at the log's end, with a backfill of any older records that the windows can use.
        """
        bounds, feed = self._bounds, Feed((), self._end)
        if self._has_appeared and not bounds.start:
            return self._with_backfill(feed, rings, 0)
        if self._plan.by_arrival:
            return replace(feed, gap=Gap(bounds.time, GapReason.START))
        # Deleted records may have been wanted, unless the log still has several too old ones.
        first = bounds.first_wanted
        wants_first = first.offset < bounds.start + PROBE if first else bounds.start == bounds.end
        if bounds.start and wants_first:
            # Producers' stamps interleave, so a deleted record may be later than the first.
            until = self._latest_time(first.timestamp + PRESENT if first else None)
            feed = replace(feed, gap=Gap(until, GapReason.RETENTION))
        return self._with_backfill(self._passing_over(feed, rings), rings, self._first_wanted)

    def _resumed(self, stored: _StoredFeed) -> Feed:
        """Returns a stored feed (a read cursor) ready to read on, with a backfill if it lags."""
        feed = self._without_deleted(replace(stored.feed, idle_since=None))
        if stored.is_outdated:
            feed = self._without_outdated(feed, stored.rings)
        pause = max(self._bounds.time - stored.reached, 0)
        taken_over = (replace(b, began=b.began + pause) for b in feed.backfills)
        feed = replace(feed, backfills=tuple(taken_over))
        if stored.is_outdated or self._is_left_behind(stored):
            level = replace(feed, offset=max(feed.offset, self._end))
            return self._with_backfill(level, stored.rings, feed.offset)
        return feed

    def _without_deleted(self, feed: Feed) -> Feed:
        """Moves a feed (a read cursor) past unread records that Kafka deleted, noting the loss."""
        bounds = self._bounds
        if not (lost := _unread_before(feed, bounds.start)):
            return feed
        self.lost = max(self.lost, lost)
        until = bounds.time if self._plan.by_arrival else self._latest_time(bounds.lost_until)
        gap = feed.gap.merged(Gap(until, GapReason.RETENTION))
        return _skipped_to(replace(feed, gap=gap), bounds.start)

    def _without_outdated(self, feed: Feed, rings: frozenset[RingId]) -> Feed:
        """Moves a feed (a read cursor) past the records that are too old for any window."""
        if not (outdated := _unread_before(feed, self._first_wanted)):
            return feed
        self.outdated = max(self.outdated, outdated)
        return _skipped_to(self._passing_over(feed, rings), self._first_wanted)

    def _is_left_behind(self, stored: _StoredFeed) -> bool:
        """Returns whether a stored feed (a read cursor) lags the live offset or the watermark."""
        reached = stored.reached - self._plan.spec.lateness
        is_late = reached < self._subscriber.watermark - CLOCK_SLACK
        return is_late or stored.feed.offset < self._base.position.offset

    @property
    def _first_wanted(self) -> int:
        """Returns the first offset whose record may be recent enough for a window."""
        return self._bounds.unwanted_until if self._bounds.first_wanted else self._bounds.end

    def _passing_over(self, feed: Feed, rings: frozenset[RingId]) -> Feed:
        """Returns a feed (a read cursor) marked as lacking the old records that it will skip."""
        gap = Gap(self._subscriber.horizon(rings), GapReason.START)
        if self._plan.id in self._bounds.untimed:
            gap = Gap(self._bounds.time, GapReason.TIMESTAMPS)
        return replace(feed, gap=feed.gap.merged(gap))

    def _with_backfill(self, feed: Feed, rings: frozenset[RingId], offset: int) -> Feed:
        """Returns a feed (a read cursor) with a backfill from `offset` up to where it stands."""
        if offset >= feed.offset:
            return feed
        now, reached = self._bounds.time, self._subscriber.horizon(rings)
        if first := self._bounds.first_wanted:  # another stream may have sought further back
            reached = min(reached, first.timestamp)
        backfill = Backfill(offset, feed.offset, now, reached, feed.offset - offset, now)
        return replace(feed, backfills=(*feed.backfills, backfill))

    def _latest_time(self, stamp: int | None) -> int:
        """Returns the latest possible event time of a record that Kafka stamped before `stamp`."""
        bounds = self._bounds
        return min(stamp or NEVER, bounds.time) + self._plan.margin + bounds.skew

    def _joined(self, feeds: Sequence[tuple[frozenset[RingId], Feed]]) -> list[Feed]:
        """Merges the feeds (read cursors) that need the same offsets, so that fewer are kept.

        Each result names the rings that it serves. A ring is a sketch's panes of one length.
        """
        alike: defaultdict[Feed, set[RingId]] = defaultdict(set)
        for rings, feed in feeds:
            is_past = len(feeds) > 1 and feed.gap.until <= self._subscriber.horizon(rings)
            gap = Gap(self._subscriber.horizon(), GapReason.START) if is_past else feed.gap
            alike[replace(feed, rings=(), gap=gap)] |= rings
        return [replace(feed, rings=as_stored(rings)) for feed, rings in alike.items()]


def _time_reached(feed: Feed, progress: PartitionProgress) -> int:
    """Returns the event time up to which a stored feed (a read cursor) has read its partition."""
    return progress.watermark if feed.idle_since is None else feed.idle_since


def _unread_before(feed: Feed, offset: int) -> int:
    """Returns how many offsets before `offset` a feed (a read cursor) has yet to read."""
    backfills = _clipped(feed.backfills, 0, offset)
    return max(offset - feed.offset, 0) + sum(backfill.remaining for backfill in backfills)


def _skipped_to(feed: Feed, offset: int) -> Feed:
    """Returns a feed (a read cursor) moved on, so that it needs nothing before `offset`."""
    backfills = _clipped(feed.backfills, offset, NEVER)
    return replace(feed, offset=max(feed.offset, offset), backfills=backfills)


def _cut_back_to(feed: Feed, offset: int) -> Feed:
    """Returns a feed (a read cursor) rewound for a log that was truncated at `offset`."""
    backfills = _clipped(feed.backfills, 0, offset)
    return replace(feed, offset=min(feed.offset, offset), backfills=backfills)


def _clipped(backfills: Sequence[Backfill], start: int, stop: int) -> tuple[Backfill, ...]:
    """Returns the backfills trimmed to the offsets [start, stop), without any left empty."""
    clipped = (replace(b, offset=max(b.offset, start), stop=min(b.stop, stop)) for b in backfills)
    return tuple(backfill for backfill in clipped if backfill.remaining > 0)
