"""What one atomic step adds to the stored state.

These structures are the stored format: see docs/architecture.md before changing one.
"""

from collections.abc import Mapping
from enum import IntEnum
from functools import lru_cache
from typing import NamedTuple

from msgspec import Struct
from msgspec.structs import replace


class Partition(NamedTuple):
    topic: str
    number: int

    def __str__(self) -> str:
        return f"{self.topic}[{self.number}]"


class Position(Struct, frozen=True):
    """The next record to read, and the log that the offset belongs to."""

    cluster_id: str
    topic_id: str
    offset: int
    leader_epoch: int | None = None
    stamp: int = 0
    """Kafka's timestamp of the record before, to find the place again on a mirror."""


class Feed(Struct, frozen=True):
    """How far one partition has fed one stream."""

    progress: int
    newest: int
    """No record that was read is stamped later."""
    since: dict[str, int]
    """By sketch fingerprint: from when it has had every record."""
    first_offset: int = 0
    """Earlier records were read only to backfill another stream."""


class Cursor(Struct, frozen=True):
    partition: Partition
    position: Position
    feeds: dict[str, Feed]
    """By stream fingerprint."""
    gone: bool = False
    """Its reader found the topic deleted, and stored all that it had read."""


class Departure(NamedTuple):
    """Of a topic that matched a pattern."""

    partitions: int
    noticed_at: int


class Mark(Struct, frozen=True):
    """Where a stream's windows end, and which partitions they need."""

    watermark: int
    whole_until: int
    """Behind the watermark only during a backfill."""
    topics: dict[str, int]
    """Partition counts. A named topic that does not exist has 0."""
    era: int = 0
    """Raised when the times have to go back, because a clock was wrong."""
    departed: dict[str, Departure] = {}
    """By topic, for as long as a window may need its records."""

    def partitions(self) -> tuple[Partition, ...]:
        return partitions_of(self.topics)

    def after(self, earlier: "Mark | None") -> "Mark":
        """A writer may not have seen another's later watermark, and windows never go back."""
        if earlier is None or earlier.era < self.era:
            return self
        if earlier.era > self.era:
            return replace(earlier, topics=self.topics, departed=self.departed)
        watermark = max(self.watermark, earlier.watermark)
        whole_until = max(self.whole_until, earlier.whole_until)
        return replace(self, watermark=watermark, whole_until=whole_until)


class PartKey(NamedTuple):
    sketch: str
    ring: str
    start: int
    writer: str
    number: int
    """Never used twice by a writer, so no part overwrites another."""


class PartKind(IntEnum):
    DELTA = 0
    """Adds to its writer's open contribution to the pane."""
    WHOLE = 1
    """Takes the place of that contribution."""
    SEALED = 2
    """Takes its place and closes it."""


class Part(Struct, frozen=True):
    key: PartKey
    kind: PartKind
    data: bytes


class Checkpoint(Struct):
    parts: list[Part] = []
    retired: list[PartKey] = []
    """Parts that were replaced or have expired. Only frees room: no reader depends on it."""
    cursors: list[Cursor] = []
    marks: dict[str, Mark] = {}
    """By stream fingerprint."""


def partitions_of(topics: Mapping[str, int]) -> tuple[Partition, ...]:
    return _partitions(tuple(topics.items()))


@lru_cache(maxsize=256)  # asked several times a second, for thousands of partitions
def _partitions(topics: tuple[tuple[str, int], ...]) -> tuple[Partition, ...]:
    return tuple(Partition(topic, n) for topic, count in sorted(topics) for n in range(count))
