"""Remembers which offsets of each partition a stream's sketches have had.

A feed is a read cursor for some rings, and a ring is a sketch's panes of one length. Normally one
feed names all the rings. There are more while a new sketch catches up and the others read on.
"""

from collections import Counter, defaultdict
from collections.abc import Collection, Iterator, Mapping
from functools import cache
from itertools import pairwise
from statistics import median_low

from msgspec.structs import replace

from consumer.kafka.interface import Fetched, MessageBatch, PartitionSlice
from consumer.records import Times
from consumer.runtime import CLOCK_SLACK, NEVER
from consumer.state.checkpoint import Backfill, Feed, Gap, Partition, Rings, offsets_left
from consumer.windows.plan import RingId, StreamPlan
from consumer.windows.watermark import RECENT


class Feeds:
    """This holds a stream's feeds: cursors that say which offsets its sketches have had."""

    def __init__(self, plan: StreamPlan) -> None:
        self._plan = plan
        self._active: dict[Partition, list[Feed]] = {}
        self._idle: dict[Partition, list[Feed]] = {}
        """These feed panes that the configuration no longer has. They are stored unchanged."""
        self.backfilled: Counter[Partition] = Counter()
        """The stream's present backfill has read this many offsets of each partition."""
        self._ring_ids = cache(_ring_ids)

    def __contains__(self, partition: Partition) -> bool:
        return partition in self._active

    def of(self, partition: Partition) -> tuple[Feed, ...]:
        """Returns a partition's feeds (read cursors) to store, with those of removed sketches."""
        return *self._active[partition], *self._idle[partition]

    def assign(self, partition: Partition, feeds: Collection[Feed]) -> None:
        """Takes on a partition with its feeds, which say how far each sketch has read it."""
        self._active[partition] = [feed for feed in feeds if feed.idle_since is None]
        self._idle[partition] = [feed for feed in feeds if feed.idle_since is not None]

    def revoke(self, partition: Partition) -> None:
        del self._active[partition], self._idle[partition], self.backfilled[partition]

    def backfills(self, partition: Partition) -> Iterator[Backfill]:
        return (backfill for feed in self._active[partition] for backfill in feed.backfills)

    def edges(self, partition: Partition) -> Iterator[int]:
        """Yields the offsets where some sketch begins or ceases to need a partition's records."""
        yield from (feed.offset for feed in self._active[partition])
        for backfill in self.backfills(partition):
            yield from (backfill.offset, backfill.stop)

    def share_out(
        self, batch: MessageBatch, fetched: Fetched
    ) -> dict[frozenset[RingId], list[PartitionSlice]]:
        """Splits a batch by which panes still need each record, so that none is added twice.

        Each key of the result is a set of rings. A ring is a sketch's panes of one length.
        """
        shares = defaultdict(list)
        for partition, start, stop in batch.slices:
            first, last = batch.offset(start), batch.offset(stop - 1)
            # A feed takes nothing of a poll that began past the offset that it needs next.
            wanted = [
                (feed.rings, offsets)
                for feed in self._active[partition]
                for offsets in _unread(feed, fetched.is_backfill)
                if offsets.start >= fetched.starts[partition].offset
            ]
            cuts = {
                batch.index_of(edge, start, stop)
                for _, offsets in wanted
                for edge in (offsets.start, offsets.stop)
                if first < edge <= last
            }
            for begin, end in pairwise(sorted({start, stop, *cuts})):
                offset = batch.offset(begin)
                if takers := [rings for rings, offsets in wanted if offset in offsets]:
                    shares[self._ring_ids(*takers)].append(PartitionSlice(partition, begin, end))
        return shares

    def advance(self, reached: Mapping[Partition, int], fetched: Fetched) -> None:
        """Notes that the sketches have had a poll's records, up to the offsets in `reached`."""
        for partition in reached.keys() & self._active.keys():
            read = range(fetched.starts[partition].offset, reached[partition])
            before = self._active[partition]
            self._active[partition] = [_past(feed, read, fetched.is_backfill) for feed in before]
            if fetched.is_backfill:
                left = offsets_left(backfill for feed in before for backfill in feed.backfills)
                self.backfilled[partition] += left - offsets_left(self.backfills(partition))

    def observe_backfill(self, partition: Partition, offset: int, times: Times) -> None:
        """Notes the event time that the backfills at `offset` have reached, from record `times`."""
        reached = median_low(times[-RECENT:].tolist())

        def observed(backfill: Backfill) -> Backfill:
            if not backfill.offset <= offset < backfill.stop:
                return backfill
            return replace(backfill, progress=max(backfill.progress, min(reached, backfill.until)))

        self._active[partition] = [
            replace(feed, backfills=tuple(map(observed, feed.backfills)))
            for feed in self._active[partition]
        ]

    def note_gap(self, partition: Partition, gap: Gap, offsets: range = range(NEVER)) -> None:
        """Marks a time range as incomplete for the sketches that still need any of `offsets`."""

        def wants(feed: Feed) -> bool:
            unread = _unread(feed, is_backfill=False) + _unread(feed, is_backfill=True)
            return any(each.start < offsets.stop and offsets.start < each.stop for each in unread)

        self._active[partition] = [
            replace(feed, gap=feed.gap.merged(gap)) if wants(feed) else feed
            for feed in self._active[partition]
        ]

    def replace_gap(self, partition: Partition, gap: Gap) -> None:
        """Resets the time before which a partition may lack records, when the clock goes back."""
        self._active[partition] = [replace(feed, gap=gap) for feed in self._active[partition]]

    def backfill_up_to(self, partition: Partition, offset: int, reached: int, now: int) -> None:
        """Moves lagging sketches to the live consumer's `offset`, and backfills what they skip."""
        feeds = self._active[partition]
        for number, feed in enumerate(feeds):
            if feed.offset < offset:
                backfill = Backfill(feed.offset, offset, now, reached, offset - feed.offset, now)
                feeds[number] = replace(feed, offset=offset, backfills=(*feed.backfills, backfill))

    def drop_outdated_backfills(self, watermark: int) -> None:
        """Gives up the backfills whose records have all left the windows meanwhile."""
        plan = self._plan
        if plan.by_arrival:
            return
        horizon = cache(lambda rings: plan.horizon(watermark, self._ring_ids(rings)))
        for feeds in self._active.values():
            for number, feed in enumerate(feeds):
                if feed.backfills:
                    oldest = horizon(feed.rings) - plan.margin
                    useful = (b for b in feed.backfills if b.until + CLOCK_SLACK >= oldest)
                    feeds[number] = replace(feed, backfills=tuple(useful))


def _ring_ids(*several: Rings) -> frozenset[RingId]:
    """Returns one set of the ids of rings (a sketch's panes of one length) in stored lists."""
    return frozenset(RingId(id, name) for rings in several for id, names in rings for name in names)


def _past(feed: Feed, read: range, is_backfill: bool) -> Feed:
    """Returns a feed (a read cursor) moved past `read`, if that holds an offset it needs next."""
    if not is_backfill:
        return replace(feed, offset=read.stop) if feed.offset in read else feed
    moved = (replace(b, offset=read.stop) if b.offset in read else b for b in feed.backfills)
    return replace(feed, backfills=tuple(b for b in moved if b.remaining > 0))


def _unread(feed: Feed, is_backfill: bool) -> list[range]:
    """Returns the offsets that a feed (a read cursor) needs of the backfill or live consumer."""
    if is_backfill:
        return [range(backfill.offset, backfill.stop) for backfill in feed.backfills]
    return [range(feed.offset, NEVER)]
