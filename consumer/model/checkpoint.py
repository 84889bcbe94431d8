"""What one atomic step adds to the stored state.

These structures are the stored format: see docs/architecture.md before changing one.
"""

from enum import IntEnum
from typing import NamedTuple

from msgspec import Struct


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


class Feed(Struct, frozen=True):
    """How far one partition has fed one stream."""

    progress: int
    newest: int
    """The latest timestamp read."""
    since: dict[str, int]
    """By sketch fingerprint: from when it has had every record."""
    first_offset: int = 0
    """Earlier records were read only to backfill another stream."""


class Cursor(Struct, frozen=True):
    partition: Partition
    position: Position
    feeds: dict[str, Feed]
    """By stream fingerprint."""


class Mark(Struct, frozen=True):
    """Where a stream's windows end, and which partitions they need."""

    watermark: int
    topics: dict[str, int]
    """Partition counts. A named topic that does not exist has 0."""

    def partitions(self) -> list[Partition]:
        return partitions_of(self.topics)

    def after(self, earlier: "Mark | None") -> "Mark":
        """A writer may not have seen another's later watermark, and windows never go back."""
        return Mark(max(self.watermark, (earlier or self).watermark), self.topics)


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


def partitions_of(topics: dict[str, int]) -> list[Partition]:
    return [Partition(topic, n) for topic, count in sorted(topics.items()) for n in range(count)]
