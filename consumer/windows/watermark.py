"""Keeps a stream's event time: how far it has been read, and how timely its records are.

Each partition has a watermark, which is the time up to which it has been read. The stream's
watermark is the least of them, whichever replica reads them, and its windows end there.
"""

import logging
from collections import defaultdict, deque
from collections.abc import Mapping
from statistics import median_low

import numpy as np
from msgspec.structs import replace
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

from consumer.records import Times
from consumer.runtime import CLOCK_SLACK, MINUTE, NEVER, PRESENT, SECOND
from consumer.state.checkpoint import (
    Arrivals,
    CheckpointIndex,
    Departure,
    Partition,
    StreamCheckpoint,
)
from consumer.windows.plan import StreamPlan

log = logging.getLogger(__name__)

RECENT = 127
"""A watermark is the median of this many timestamps. A maximum would follow one stray stamp."""
ARRIVALS_HALF_LIFE = 20 * SECOND
ENOUGH_ARRIVALS = 2.5
"""Three recent records are needed to call producers late or a clock wrong. Two may be strays."""

_STUCK_AFTER = 15 * MINUTE
_LEAST_ARRIVALS_KEPT = 10
# A lead is measured in the finest panes, because panes ahead of the watermark take memory.
_NEAR_PANES = 60
_FAR_PANES = 3000
# A pause throws away what was prefetched, so a lead of few records is let through.
_RECORDS_AHEAD = 1_000_000
_NOT_STARTED = 0


class PartitionWatermark:
    """This follows the timestamps of one partition that this process reads, for one stream."""

    def __init__(self, time: int, arrivals: Arrivals | None, has_fast_clock: bool = False) -> None:
        self.time = time
        self.arrivals = arrivals
        self.has_fast_clock = has_fast_clock
        """Whether the log holds records of a producer whose clock is far ahead."""
        self.read_until = time
        """Every record that is still unread arrived after this time."""
        self.records_ahead = 0
        self.paused = False
        self._recent = deque([time] * RECENT, RECENT)
        self._has_moved = False
        self._forget_new_records()

    def _forget_new_records(self) -> None:
        """Clears what has been observed since the last `update`."""
        self._new_records = 0
        self._new_ahead = 0
        self._ahead_until = 0
        self._seen_at = 0
        self._new_delays: list[Times] = []
        self._ends_late = False

    def observe(self, times: Times) -> None:
        """Notes the next records' times, to move the watermark by. Unusable ones must be 0."""
        self.records_ahead += len(times)
        self._recent.extend(times[-RECENT:].tolist())
        self._has_moved = True

    def observe_arrival(self, times: Times, arrival: int, oldest: int) -> None:
        """Measures how late producers are, from records that arrived no earlier than `arrival`.

        None of the `times` is before `oldest`, which saves looking through timely records.
        """
        if self.arrivals and arrival < self.arrivals.seen_at - CLOCK_SLACK:
            return  # a backfill says nothing about the present
        self._new_records += len(times)
        self._seen_at = max(self._seen_at, arrival)
        self._ends_late = False
        if arrival - oldest > PRESENT and (is_late := times < arrival - PRESENT).any():
            self._new_delays.append(arrival - times[is_late])
            self._ends_late = bool(is_late[-1])

    def observe_future(self, stamps: Times) -> None:
        """Notes timestamps that lie in the future, to tell later whether our clock was slow."""
        if len(stamps):
            self._new_ahead += len(stamps)
            self._ahead_until = int(stamps[-1])

    def date_by_neighbours(
        self, stamps: Times, sent: Times | None, lateness: int, now: int
    ) -> tuple[NDArray[np.bool_], Times]:
        """Returns which timestamps in a backlog are wrong, and about when each record arrived.

        That time comes from its neighbours in the log, and is 0 if they do not tell. `sent` has
        Kafka's timestamps, if `stamps` come from a time field.
        """
        unusable, margin = is_unusable(stamps, now), CLOCK_SLACK + lateness
        # A stamp is not wrong just for being ahead of the next records, as those may be late.
        if self.has_fast_clock:
            unusable |= _is_ahead_of_later_records(stamps, margin)
        elif sent is not None and runs_ahead(stamps, sent[-1]):
            is_ahead_of_kafka = (sent >= 0) & (stamps > sent + margin)
            unusable |= is_ahead_of_kafka & _is_ahead_of_later_records(stamps, margin)
        if sent is not None and unusable.all():
            return unusable, _times_of_neighbours(sent, ~is_unusable(sent, now))
        return unusable, _times_of_neighbours(stamps, ~unusable)

    def update(self, caught_up_at: int, now: int) -> None:
        """Moves the watermark on. At `caught_up_at` the partition held no unread record."""
        self.read_until = max(self.read_until, caught_up_at)
        reached = caught_up_at
        if self._has_moved:
            reached, self._has_moved = max(reached, median_low(self._recent)), False
        if self._new_records:
            self.arrivals = self._with_new_records(self.arrivals or Arrivals())
            self._forget_new_records()
        self.time = max(self.time, min(reached, now))

    def take_misplaced_until(self, now: int, has_leapt: bool) -> int | None:
        """Returns the time up to which a slow clock misplaced records, once it is corrected.

        If most records are stamped in the future, then either the producers' clocks are fast or
        ours is slow. Ours was slow if it leaps to those stamps, instead of drawing near them.
        """
        arrivals = self.arrivals
        if arrivals is None or arrivals.ahead < max(arrivals.records / 2, ENOUGH_ARRIVALS):
            return None
        if has_leapt or arrivals.ahead_until <= now + CLOCK_SLACK:
            self.arrivals = replace(arrivals, ahead=0, ahead_until=0)
        if has_leapt or arrivals.ahead_until <= now + PRESENT:
            return min(arrivals.ahead_until + 1, now)
        return None

    def _with_new_records(self, before: Arrivals) -> Arrivals:
        """Returns the lateness statistics with new records added and older ones weighing less."""
        fading = 0.5 ** (max(self._seen_at - before.seen_at, 0) / ARRIVALS_HALF_LIFE)
        # On a quiet partition the last few records stay, however old they are.
        fading = max(fading, min(_LEAST_ARRIVALS_KEPT / max(before.records, 1), 1))
        records = before.records * fading + self._new_records
        late = [(delay, count * fading) for delay, count in before.late]
        bursts = before.late_bursts if late else 0
        if self._new_delays:
            if not before.ends_late:  # otherwise the last burst is still going on
                bursts += 1
            delays = np.concatenate(self._new_delays)
            magnitudes = np.frexp(delays)[1]
            tallies = zip(np.bincount(magnitudes, delays), np.bincount(magnitudes), strict=True)
            late += [(int(total / count), float(count)) for total, count in tallies if count]
        return Arrivals(
            max(self._seen_at, before.seen_at),
            records,
            _by_magnitude(late, least=records / 1000),
            before.ahead * fading + self._new_ahead,
            self._ahead_until or before.ahead_until,
            bursts,
            self._ends_late,
        )


def _by_magnitude(late: list[tuple[int, float]], least: float) -> tuple[tuple[int, float], ...]:
    """Shortens a list of (delay, records) to one mean delay per power of two, less rare ones."""
    counts: dict[int, float] = defaultdict(float)
    totals: dict[int, float] = defaultdict(float)
    for delay, count in late:
        counts[delay.bit_length()] += count
        totals[delay.bit_length()] += delay * count
    return tuple((round(totals[n] / count), count) for n, count in counts.items() if count > least)


def is_unusable(stamps: Times, now: int) -> NDArray[np.bool_]:
    """Returns which stamps are missing, or too far in the future to be believed."""
    return (stamps < 0) | (stamps > now + CLOCK_SLACK)


def runs_ahead(stamps: Times, last_sent: int) -> bool:
    """Returns whether a time field looks wrong: ahead of Kafka's and the last records' times."""
    newest = stamps.max() - CLOCK_SLACK
    return bool(newest > last_sent and newest > stamps[-RECENT:].min())


def _is_ahead_of_later_records(stamps: Times, margin: int) -> NDArray[np.bool_]:
    """Returns which of a partition's stamps are later than those that follow them in the log."""
    padded = np.append(np.where(stamps < 0, NEVER, stamps), np.full(RECENT, NEVER))
    following = sliding_window_view(padded[1:], RECENT)
    strays = RECENT // 16
    earliest: Times = np.partition(following, strays)[:, strays]
    return stamps > earliest + margin


def _times_of_neighbours(stamps: Times, usable: NDArray[np.bool_]) -> Times:
    """Returns for each record of a partition the median of the usable stamps around it.

    That is about when it arrived. A record with no usable stamp nearby gets 0.
    """
    places = np.flatnonzero(usable)
    if not len(places):
        return np.zeros_like(stamps)
    medians = np.sort(sliding_window_view(np.pad(stamps[places], 4, "edge"), 9))[:, 4]
    every = np.arange(len(stamps))
    nearest = np.searchsorted((places[1:] + places[:-1]) / 2, every)
    return np.where(np.abs(places[nearest] - every) <= RECENT, medians[nearest], 0)


def times_by_pace(stamps: Times, unread: int, until: int) -> Times:
    """Guesses when records arrived whose stamps all come from a clock that is ahead.

    The stamps still tell how far apart the records were. After them come `unread` more, of which
    the last had arrived by `until`.
    """
    span = max(int(stamps[-1] - stamps[0]), 0)
    last_arrival = until - unread * span // len(stamps)
    before_last: Times = np.clip(stamps[-1] - stamps, 0, span)
    return np.maximum(last_arrival - before_last, 0)


class WatermarkTracker:
    """This moves one stream's watermark, and pauses partitions that run too far ahead of it."""

    def __init__(self, plan: StreamPlan, index: CheckpointIndex) -> None:
        self._plan = plan
        self._index = index
        grain = min(sketch.layout.grain for sketch in plan.sketches)
        self._near = max(_NEAR_PANES * grain, MINUTE)
        self._far = _FAR_PANES * grain
        self._last_moved: dict[Partition, tuple[int, int]] = {}
        """Each partition's watermark, and since when it has stood there."""
        self._stuck: set[Partition] = set()
        self.partitions: dict[Partition, PartitionWatermark] = {}
        self.slowest: Partition | None = None
        self.abort()

    @property
    def watermark(self) -> int:
        """Returns where the stream's windows end, or 0 until the stream has started."""
        return self.checkpoint.watermark

    @property
    def stored(self) -> StreamCheckpoint | None:
        """Returns the stream's last stored watermark and topics, or None if it has none yet."""
        return self._index.streams.get(self._plan.id)

    @property
    def deletes_expired_parts(self) -> bool:
        """Returns whether this process is the one that deletes the stream's expired panes.

        One does so for all replicas: the reader of the first partition that is not stuck.
        """
        working = (p for p in self.checkpoint.partitions() if p not in self._stuck)
        first = next(working, None)
        return first is None or first in self.partitions

    def abort(self) -> None:
        """Forgets all progress in memory, so that the stream goes on from its last checkpoint."""
        spec = self._plan.spec
        self.partitions.clear()
        self.checkpoint = StreamCheckpoint(
            _NOT_STARTED,
            {},
            name=spec.name,
            definition=self._plan.definition,
            subscription=spec.topics,
            exclusions=spec.exclude_topics,
            began_at=NEVER,
        )

    def move_to(self, watermark: int) -> None:
        """Moves the stream's watermark to the given time, unless it is further on already."""
        self.checkpoint = replace(self.checkpoint, watermark=watermark).after(self.checkpoint)

    def follow_clock_back(self, now: int) -> list[Partition]:
        """Moves the watermarks back when the clock goes back, and returns the partitions moved.

        Otherwise a clock that was once a day ahead would make a day's records late.
        """
        self.checkpoint = self.checkpoint.after(self.stored)
        is_ahead = self.watermark > now + CLOCK_SLACK
        ahead = [
            p for p, own in self.partitions.items() if is_ahead or own.time > now + CLOCK_SLACK
        ]
        for partition in ahead:
            log.error("Stored progress is ahead of this machine's clock. Going by the clock.")
            self.partitions[partition] = PartitionWatermark(now, None)
        if is_ahead and ahead:
            present, epoch = now - self._plan.spec.lateness, self.checkpoint.clock_epoch + 1
            self.checkpoint = replace(self.checkpoint, watermark=present, clock_epoch=epoch)
        return ahead

    def advance(
        self,
        topics: dict[str, int],
        listed_at: int,
        caught_up: Mapping[Partition, int],
        now: int,
        reachable: bool,
    ) -> None:
        """Moves the stream's watermark up to its slowest partition that is not stuck.

        `topics` has the partition counts as of `listed_at`, and no window goes past that time.
        `caught_up` says when each partition last had no unread record. While Kafka is not
        `reachable`, no partition is taken as stuck.
        """
        departed, began_at = self._departed(topics, now), min(self.checkpoint.began_at, now)
        self.checkpoint = replace(
            self.checkpoint, topics=topics, departed=departed, began_at=began_at
        ).after(self.stored)
        for partition, own in self.partitions.items():
            own.update(caught_up.get(partition, 0), now)
        reached = self._all_watermarks()
        self._find_stuck(reached, now, reachable)
        working = reached.keys() - self._stuck
        self.slowest = min(working, key=lambda p: (reached[p], p), default=None)
        has_no_partitions = reachable and not any(topics.values())
        if self.slowest is not None or has_no_partitions:
            least = reached[self.slowest] if self.slowest else now
            self.move_to(min(least, listed_at, now) - self._plan.spec.lateness)
        self._pause_those_ahead()

    def is_far_ahead(self, time: int) -> bool:
        """Returns whether reading on from this time would open too many panes."""
        return self._lead(time) > self._far

    def _departed(self, topics: Mapping[str, int], now: int) -> dict[str, Departure]:
        """Returns the topics that have vanished, and whose records a window may still need."""
        earlier = [self.checkpoint, self.stored] if self.stored else [self.checkpoint]
        departed = {t: Departure(each.topics[t], now) for each in earlier for t in each.topics}
        for each in earlier:
            departed |= each.departed
        return {
            topic: Departure(partitions, min(noticed_at, now))  # the clock may have gone back
            for topic, (partitions, noticed_at) in departed.items()
            if topic not in topics
            and self._plan.spec.reads(topic)
            and noticed_at + CLOCK_SLACK + self._plan.margin >= self._plan.horizon(self.watermark)
        }

    def _all_watermarks(self) -> dict[Partition, int]:
        """Returns the watermarks of this process's partitions, and the stored ones of the rest."""
        reached = {}
        for partition in self.checkpoint.partitions():
            stored = self._index.progress(self._plan.id, partition)
            if partition in self.partitions:
                reached[partition] = self.partitions[partition].time
            elif stored and not stored.is_idle:
                reached[partition] = stored.watermark
            elif partition not in self._index.partitions:
                reached[partition] = _NOT_STARTED
            # Otherwise its reader has another configuration, and waiting would not help.
        return reached

    def _find_stuck(self, reached: Mapping[Partition, int], now: int, reachable: bool) -> None:
        """Notes the partitions that have held the stream back for long without moving."""
        before, self._last_moved = self._last_moved, {}
        for partition, time in reached.items():
            earlier_time, since = before.get(partition, (None, now))
            stands_still = reachable and time == earlier_time and self._lead(time) <= self._near
            self._last_moved[partition] = time, since if stands_still else now
        stuck = {p for p, (_, since) in self._last_moved.items() if now - since >= _STUCK_AFTER}
        for partition in sorted(stuck - self._stuck):
            log.warning("%s is stuck. Windows no longer wait for it.", partition)
        self._stuck = stuck

    def _pause_those_ahead(self) -> None:
        """Pauses partitions far ahead of the watermark, as each pane they open takes memory."""
        allowance = _RECORDS_AHEAD // max(len(self.partitions), 1)
        for own in self.partitions.values():
            lead = self._lead(own.time)
            if lead <= self._near:
                own.paused, own.records_ahead = False, 0
            elif own.records_ahead and (lead > self._far or own.records_ahead > allowance):
                own.paused = True

    def _lead(self, time: int) -> int:
        """Returns how far a partition at this time is ahead of the stream."""
        return time - self._plan.spec.lateness - self.watermark
