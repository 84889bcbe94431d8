"""How far one partition that this process reads has fed one stream."""

from collections import deque
from collections.abc import Sequence

from consumer.model.checkpoint import Feed

RECENT = 127
"""Progress is the median of this many timestamps. A maximum would follow one stray stamp."""


class Track:
    def __init__(self, feed: Feed) -> None:
        self.first_offset = feed.first_offset
        self.records_ahead = 0
        self.paused = False
        self._since = feed.since
        self.progress, self._newest = feed.progress, feed.newest
        self._recent = deque([feed.progress] * RECENT, RECENT)
        self._has_news = False

    def observe(self, records: int, last_stamps: Sequence[int], newest: int) -> None:
        self._newest = max(self._newest, newest)
        self.records_ahead += records
        self._recent.extend(last_stamps)
        self._has_news = True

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
        self._since = dict.fromkeys(self._since, progress)

    def note_gap(self, until: int) -> None:
        self._since = {sketch: max(since, until) for sketch, since in self._since.items()}

    def feed(self) -> Feed:
        return Feed(self.progress, self._newest, self._since, self.first_offset)
