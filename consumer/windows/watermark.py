"""A stream's watermark: the least among its partitions' watermarks, whoever reads them."""

import logging
from collections import deque
from collections.abc import Mapping
from statistics import median_low

from msgspec.structs import replace

from consumer.records import Times
from consumer.runtime import CLOCK_SLACK, MINUTE, NEVER, PRESENT
from consumer.state.checkpoint import CheckpointIndex, Delay, Departure, Partition, StreamCheckpoint
from consumer.windows.plan import StreamPlan

log = logging.getLogger(__name__)

STUCK_AFTER = 15 * MINUTE
RECENT = 127
"""A watermark is the median of this many timestamps. A maximum would follow one stray stamp."""
DELAY_SAMPLE = 5
"""So many records of each run are looked at, and three times as many make the median."""

_LEAST_DELAY_SAMPLE = 3
# Leads are in finest panes, because panes ahead of the watermark are what takes memory.
_NEAR_PANES = 60
_FAR_PANES = 3000
# A pause throws away what was prefetched, so a lead of few records is let through.
_RECORDS_AHEAD = 1_000_000
_NOT_STARTED = 0


class PartitionWatermark:
    """How far in time a partition that this process reads has come, for one stream."""

    def __init__(self, time: int, delay: Delay | None = None) -> None:
        self.time, self.delay = time, delay
        self.records_ahead = 0
        self.paused = False
        self._recent = deque([time] * RECENT, RECENT)
        self._delays: deque[Delay] = deque(maxlen=3 * DELAY_SAMPLE)
        self._has_news = False

    def observe(self, times: Times) -> None:
        self.records_ahead += len(times)
        self._recent.extend(times[-RECENT:].tolist())
        self._has_news = True

    def observe_delay(self, time: int, arrival: int) -> None:
        if not self._delays or arrival >= self._delays[-1].seen_at - CLOCK_SLACK:
            self._delays.append(Delay(arrival - time, arrival))
            self._has_news = True

    def update(self, caught_up_at: int, now: int) -> None:
        """`caught_up_at` is a time at which the partition held no more than has been read."""
        reached = caught_up_at
        if self._has_news:
            self._has_news = False
            reached = max(reached, median_low(self._recent))
            if len(self._delays) >= _LEAST_DELAY_SAMPLE:
                delay = Delay(median_low(self._delays).length, self._delays[-1].seen_at)
                self.delay = delay if delay.length > PRESENT else None
        self.time = max(self.time, min(reached, now))


class WatermarkTracker:
    def __init__(self, plan: StreamPlan, index: CheckpointIndex) -> None:
        self._plan = plan
        self._index = index
        grain = min(sketch.layout.grain for sketch in plan.sketches)
        self._near, self._far = max(_NEAR_PANES * grain, MINUTE), _FAR_PANES * grain
        self._last_moved: dict[Partition, tuple[int, int]] = {}
        self._stuck: set[Partition] = set()
        self.partitions: dict[Partition, PartitionWatermark] = {}
        self.slowest: Partition | None = None
        self.abort()

    @property
    def watermark(self) -> int:
        """0 until the stream has started."""
        return self.checkpoint.watermark

    @property
    def stored(self) -> StreamCheckpoint | None:
        return self._index.streams.get(self._plan.fingerprint)

    @property
    def clears_up(self) -> bool:
        """One writer deletes expired parts for all: whoever reads the first working partition."""
        working = (p for p in self.checkpoint.partitions() if p not in self._stuck)
        first = next(working, None)
        return first is None or first in self.partitions

    def abort(self) -> None:
        """Forgets what is not stored."""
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
        self.checkpoint = replace(self.checkpoint, watermark=watermark).after(self.checkpoint)

    def follow_clock_back(self, now: int) -> list[Partition]:
        """Or else a clock that once was a day ahead would make a day's records late.

        Returns the partitions that were set back.
        """
        self.checkpoint = self.checkpoint.after(self.stored)
        is_ahead = self.watermark > now + CLOCK_SLACK
        ahead = [
            p for p, own in self.partitions.items() if is_ahead or own.time > now + CLOCK_SLACK
        ]
        for partition in ahead:
            log.error("Stored progress is ahead of this machine's clock. Going by the clock.")
            self.partitions[partition] = PartitionWatermark(now)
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
        """`topics` has the partition counts as of `listed_at`, and no window goes past that time.

        Without `reachable`, no partition is taken as stuck.
        """
        departed, began_at = self._departed(topics, now), min(self.checkpoint.began_at, now)
        self.checkpoint = replace(
            self.checkpoint, topics=topics, departed=departed, began_at=began_at
        ).after(self.stored)
        for partition, own in self.partitions.items():
            own.update(caught_up.get(partition, 0), now)
        reached = self._reached()
        self._find_stuck(reached, now, reachable)
        working = reached.keys() - self._stuck
        self.slowest = min(working, key=lambda p: (reached[p], p), default=None)
        if self.slowest is not None or (reachable and not any(topics.values())):
            least = reached[self.slowest] if self.slowest else now
            self.move_to(min(least, listed_at, now) - self._plan.spec.lateness)
        self._pause_leaders()

    def is_far_ahead(self, time: int) -> bool:
        return self._lead(time) > self._far

    def _departed(self, topics: Mapping[str, int], now: int) -> dict[str, Departure]:
        """A topic that the configuration no longer asks for is not missed."""
        earlier = [self.checkpoint, *filter(None, [self.stored])]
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

    def _reached(self) -> dict[Partition, int]:
        reached = {}
        for partition in self.checkpoint.partitions():
            stored = self._index.progress(self._plan.fingerprint, partition)
            if partition in self.partitions:
                reached[partition] = self.partitions[partition].time
            elif stored and not stored.is_idle:
                reached[partition] = stored.watermark
            elif partition not in self._index.partitions:
                reached[partition] = _NOT_STARTED
            # Otherwise its reader has another configuration, and waiting would not help.
        return reached

    def _find_stuck(self, reached: Mapping[Partition, int], now: int, reachable: bool) -> None:
        moved = {}
        for partition, time in reached.items():
            before = self._last_moved.get(partition)
            still = before and before[0] == time and self._lead(time) <= self._near
            moved[partition] = before if before and still and reachable else (time, now)
        self._last_moved = moved
        stuck = {p for p, (_, since) in moved.items() if now - since >= STUCK_AFTER}
        for partition in sorted(stuck - self._stuck):
            log.warning("%s is stuck. Windows no longer wait for it.", partition)
        self._stuck = stuck

    def _pause_leaders(self) -> None:
        allowance = _RECORDS_AHEAD // max(len(self.partitions), 1)
        for own in self.partitions.values():
            lead = self._lead(own.time)
            if lead <= self._near:
                own.paused, own.records_ahead = False, 0
            elif own.records_ahead and (lead > self._far or own.records_ahead > allowance):
                own.paused = True

    def _lead(self, time: int) -> int:
        return time - self._plan.spec.lateness - self.watermark
