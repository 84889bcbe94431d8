"""How far one partition that this process reads has fed one stream."""

from collections import deque
from collections.abc import Sequence

from consumer.model.checkpoint import Feed

RECENT = 127
"""Progress is the median of this many timestamps. A maximum would follow one stray stamp."""


class Track:
    def __init__(self, feed: Feed) -> None:
        self.progress = feed.progress
        self.first_offset = feed.first_offset
        self.records_ahead = 0
        self.paused = False
        self._newest = feed.newest
        self._since = feed.since
        self._recent = deque([feed.progress] * RECENT, RECENT)
        self._has_news = False

    def observe(self, records: int, last_stamps: Sequence[int]) -> None:
        self.records_ahead += records
        self._recent.extend(last_stamps)
        self._has_news = True

    def update(self, caught_up_at: int, now: int) -> None:
        """`caught_up_at` is a time at which the partition held no more than has been read."""
        self.progress = max(self.progress, caught_up_at)
        if self._has_news:
            self._has_news = False
            stamps = sorted(self._recent)
            self.progress = max(self.progress, min(stamps[RECENT // 2], now))
            self._newest = max(self._newest, stamps[-1])

    def feed(self) -> Feed:
        return Feed(self.progress, self._newest, self._since, self.first_offset)
