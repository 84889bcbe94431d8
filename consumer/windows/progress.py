"""A stream's watermark: the least progress among its partitions, whoever reads them."""

from collections.abc import Mapping

from consumer.model.checkpoint import Mark, Partition, partitions_of
from consumer.model.clock import MINUTE
from consumer.windows.ledger import Ledger
from consumer.windows.plan import StreamPlan
from consumer.windows.track import Track

STUCK_AFTER = 15 * MINUTE

# Leads are in finest panes, because panes ahead of the watermark are what takes memory.
_NEAR_PANES = 60
_FAR_PANES = 3000
# A pause throws away what was prefetched, so a lead of few records is let through.
_RECORDS_AHEAD = 1_000_000
_NOT_STARTED = 0


class Progress:
    def __init__(self, plan: StreamPlan, ledger: Ledger) -> None:
        self._plan = plan
        self._ledger = ledger
        grain = min(sketch.layout.grain for sketch in plan.sketches)
        self._near, self._far = max(_NEAR_PANES * grain, MINUTE), _FAR_PANES * grain
        self._last_moved: dict[Partition, tuple[int, int]] = {}
        self._topics: dict[str, int] = {}
        self.tracks: dict[Partition, Track] = {}
        self.watermark = 0
        self.stuck: list[Partition] = []

    @property
    def mark(self) -> Mark | None:
        """None until every partition has a start."""
        return Mark(self.watermark, self._topics) if self.watermark > 0 else None

    def discard(self) -> None:
        """Forget what is not stored."""
        self.tracks.clear()
        self.watermark = 0

    def advance(
        self, topics: dict[str, int], caught_up: Mapping[Partition, int], now: int, reachable: bool
    ) -> None:
        """`topics` has partition counts. Without `reachable`, no partition is taken as stuck."""
        self._topics = topics
        for partition, track in self.tracks.items():
            track.update(caught_up.get(partition, 0), now)
        if stored := self._ledger.marks.get(self._plan.fingerprint):
            self.watermark = max(self.watermark, stored.watermark)
        reached = self._reached()
        self._find_stuck(reached, now, reachable)
        for partition in self.stuck:
            del reached[partition]
        nothing_to_wait_for = reachable and not any(topics.values())
        least = min(reached.values(), default=now if nothing_to_wait_for else _NOT_STARTED)
        self.watermark = max(self.watermark, least - self._plan.spec.lateness)
        self._pause_leaders()

    def _reached(self) -> dict[Partition, int]:
        reached = {}
        for partition in partitions_of(self._topics):
            if partition in self.tracks:
                reached[partition] = self.tracks[partition].progress
            elif feed := self._ledger.feed(self._plan, partition):
                reached[partition] = feed.progress
            elif partition not in self._ledger.cursors:
                reached[partition] = _NOT_STARTED
            # Otherwise its reader has another configuration, and waiting would not help.
        return reached

    def _find_stuck(self, reached: Mapping[Partition, int], now: int, reachable: bool) -> None:
        moved = {}
        for partition, progress in reached.items():
            before = self._last_moved.get(partition)
            excused = not reachable or (self.watermark and self._lead(progress) > self._near)
            still = before is not None and before[0] == progress and not excused
            moved[partition] = before if before and still else (progress, now)
        self._last_moved = moved
        self.stuck = [p for p, (_, since) in moved.items() if now - since >= STUCK_AFTER]

    def _pause_leaders(self) -> None:
        allowance = _RECORDS_AHEAD // max(len(self.tracks), 1)
        for track in self.tracks.values():
            lead = self._lead(track.progress)
            if lead <= self._near:
                track.paused, track.records_ahead = False, 0
            elif track.records_ahead and (lead > self._far or track.records_ahead > allowance):
                track.paused = True

    def _lead(self, progress: int) -> int:
        return progress - self._plan.spec.lateness - self.watermark
