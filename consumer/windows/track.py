"""How far one partition that this process reads has fed one stream."""

from collections import deque

from consumer.model.batch import Times
from consumer.model.checkpoint import Feed

RECENT = 127
"""Progress is the median of this many timestamps. A maximum would follow one stray stamp."""
WITNESSES = 64
"""Lost records are dated by so many that follow them, since a few may be stamped late."""


class Track:
    def __init__(self, feed: Feed, loss_noticed_at: int = 0) -> None:
        """Until records lost just before this start are dated, their gap lasts to that time."""
        self._loss_noticed_at = loss_noticed_at
        self._witnesses: list[int] = []
        self.first_offset = feed.first_offset
        self.records_ahead = 0
        self.paused = False
        self._since = feed.since
        self.progress, self._newest = feed.progress, feed.newest
        self._recent = deque([feed.progress] * RECENT, RECENT)
        self._has_news = False

    def observe(self, stamps: Times, newest: int) -> None:
        self._newest = max(self._newest, newest)
        self.records_ahead += len(stamps)
        self._recent.extend(stamps[-RECENT:].tolist())
        self._has_news = True
        if self._loss_noticed_at:
            self._witnesses += filter(None, stamps[:WITNESSES].tolist())
            if len(self._witnesses) >= WITNESSES:
                self.note_gap(min(max(self._witnesses[:WITNESSES]) + 1, self._loss_noticed_at))
                self._loss_noticed_at = 0

    def update(self, caught_up_at: int, now: int) -> None:
        """`caught_up_at` is a time at which the partition held no more than has been read."""
        reached = caught_up_at
        if self._has_news:
            self._has_news = False
            reached = max(reached, sorted(self._recent)[RECENT // 2])
        self.progress = max(self.progress, min(reached, now))

    def set_back(self, progress: int) -> None:
        self.progress = self._newest = progress
        self._recent.extend([progress] * RECENT)
        self._since, self._loss_noticed_at = dict.fromkeys(self._since, progress), 0

    def note_gap(self, until: int) -> None:
        self._since = self._since_at_least(until)

    def feed(self) -> Feed:
        since = self._since_at_least(self._loss_noticed_at)
        return Feed(self.progress, self._newest, since, self.first_offset)

    def _since_at_least(self, time: int) -> dict[str, int]:
        return {sketch: max(since, time) for sketch, since in self._since.items()}
