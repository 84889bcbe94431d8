"""A checkpoint, which is what one atomic step adds to the stored state, and the index of all.

These structures are the stored format: see docs/architecture.md before changing one.
"""

from collections.abc import Iterable, Iterator, Mapping
from enum import IntEnum, StrEnum
from functools import lru_cache
from typing import NamedTuple

from msgspec import Struct
from msgspec.structs import replace


class GapReason(StrEnum):
    """This says why a window may lack records. The values are stored, and are metric labels."""

    BACKFILL = "backfill"
    """Earlier records are still being read from Kafka."""
    START = "start"
    """Counting began within the window, and earlier records could not be placed in time."""
    BEHIND = "behind"
    """A partition has not been read up to the end of the window."""
    NOT_READ = "not_read"
    """Nobody feeds a partition to this sketch at present."""
    LATE = "late"
    """Records arrive so long after their time that much of the window has yet to come."""
    TIMESTAMPS = "timestamps"
    """Records from before the start have no usable timestamp."""
    RETENTION = "retention"
    """Kafka deleted records before they were read."""
    COMPACTION = "compaction"
    """Compaction may have taken records before they were read."""
    TOPIC_MISSING = "topic_missing"
    """A named topic is absent or not permitted, or no topic matches."""
    TOPIC_DELETED = "topic_deleted"
    """A topic was deleted before it was read to its end."""
    TOPIC_RECREATED = "topic_recreated"
    """A topic was deleted and made again."""
    TRUNCATED = "truncated"
    """A partition's log was cut back."""
    OTHER_CLUSTER = "other_cluster"
    """Reading moved to another cluster, and went on by timestamp."""
    CLOCK = "clock"
    """The machine's clock was wrong, and has been set."""
    STATE_EXPIRED = "state_expired"
    """The stored panes for part of the window had expired before they were needed."""
    UNKNOWN = "unknown"
    """The checkpoint is from release 0.2.0, and tells neither the cause nor what was read."""


class Gap(Struct, frozen=True, array_like=True):
    """Records from before this time may be missing for good."""

    until: int
    reason: GapReason

    def merged(self, other: "Gap") -> "Gap":
        """Returns whichever gap ends later, since it covers the other."""
        return other if other.until > self.until else self


NO_GAP = Gap(0, GapReason.START)


class Partition(NamedTuple):
    topic: str
    number: int

    def __str__(self) -> str:
        return f"{self.topic}[{self.number}]"


class Position(Struct, frozen=True):
    """A position is the next offset to read, with the log that it belongs to."""

    cluster_id: str
    topic_id: str
    offset: int
    leader_epoch: int | None = None
    stamp: int = 0
    """Kafka's timestamp of the record before, to find the place again on a mirror."""

    @classmethod
    def at(cls, offset: int, stamp: int = 0) -> "Position":
        """Returns a position that does not name its log, which is enough for a seek."""
        return cls("", "", offset, stamp=stamp)


class Backfill(Struct, frozen=True, array_like=True):
    """A backfill is a range of offsets that is read beside the live ones."""

    offset: int
    stop: int
    until: int
    """When its last record had been written."""
    progress: int
    """The time that reading has reached."""
    size: int
    """The number of offsets that it began with."""
    began: int
    """When reading it began, moved forward by any time in which nobody read it."""

    @property
    def remaining(self) -> int:
        return self.stop - self.offset


def offsets_left(backfills: Iterable[Backfill]) -> int:
    """Returns the offsets that one partition's backfills have left. Shared ones are read once."""
    total = reached = 0
    for backfill in sorted(backfills, key=lambda each: each.offset):
        total += max(backfill.stop - max(backfill.offset, reached), 0)
        reached = max(reached, backfill.stop)
    return total


Rings = tuple[tuple[str, tuple[str, ...]], ...]
"""Sketch ids, each with the names of some of its rings."""


class Feed(Struct, frozen=True, omit_defaults=True):
    """A feed is a cursor that says which records of one partition some rings of panes have had.

    They have had every record before `offset`, except those of the backfills.
    """

    rings: Rings
    offset: int
    gap: Gap = NO_GAP
    backfills: tuple[Backfill, ...] = ()
    idle_since: int | None = None
    """The time that it had reached when a configuration without these rings took over."""


class Arrivals(Struct, frozen=True, array_like=True):
    """This tallies how timely a partition's recent records were. Older records weigh less."""

    seen_at: int = 0
    records: float = 0
    late: tuple[tuple[int, float], ...] = ()
    """Each pair is a delay, and the number of records that arrived about that late."""
    ahead: float = 0
    """The number of records that were stamped in the future, and so counted at their arrival."""
    ahead_until: int = 0
    """The last record that was stamped in the future had this timestamp."""
    late_bursts: int = 0
    """How often late records began to come. A burst lasts until timely records follow it."""
    ends_late: bool = False

    @property
    def expects_late_records(self) -> bool:
        """Returns whether more late records are likely. After one past burst, none are."""
        return self.ends_late or self.late_bursts > 1


class PartitionProgress(Struct, frozen=True, omit_defaults=True):
    """This says how far one partition has been read for one stream."""

    watermark: int
    feeds: tuple[Feed, ...]
    arrivals: Arrivals | None = None
    backfilled: int = 0
    """The number of offsets that backfills have read since the stream last had none under way."""

    @property
    def is_idle(self) -> bool:
        """Returns whether the partition's reader has stopped counting it for this stream."""
        return all(feed.idle_since is not None for feed in self.feeds)

    @property
    def backfills(self) -> list[Backfill]:
        """Returns the backfills under way, without those for panes that are no longer in use."""
        return [each for feed in self.feeds if feed.idle_since is None for each in feed.backfills]


class PartitionCheckpoint(Struct, frozen=True, omit_defaults=True):
    """This is all that is stored of one partition. Only its owner writes it."""

    position: Position
    streams: dict[str, PartitionProgress]
    """By stream id."""
    gap: Gap = NO_GAP
    """What the log itself lacks, which holds for sketches that are added later too."""
    gone: bool = False
    """Its reader found the topic deleted, and stored all that it had read."""

    def active_feeds(self) -> Iterator[Feed]:
        """Yields the partition's cursors for the panes that its reader still counts into."""
        feeds = (feed for progress in self.streams.values() for feed in progress.feeds)
        return (feed for feed in feeds if feed.idle_since is None)

    @property
    def committed_offset(self) -> int:
        """Returns the offset for lag tools: that of a plain consumer with as much left to read."""
        offsets = (f.offset - sum(b.remaining for b in f.backfills) for f in self.active_feeds())
        return min(offsets, default=self.position.offset)


class Departure(NamedTuple):
    """This records that a topic which matched a pattern was found deleted."""

    partitions: int
    noticed_at: int


class StreamCheckpoint(Struct, frozen=True, omit_defaults=True):
    """This says where a stream's windows end, and which partitions they need."""

    watermark: int
    topics: dict[str, int]
    """Partition counts. A named topic that does not exist has 0."""
    clock_epoch: int = 0
    """Raised when the times have to go back, because a clock was wrong."""
    departed: dict[str, Departure] = {}
    """By topic, for as long as a window may need its records."""
    name: str = ""
    definition: str = ""
    subscription: tuple[str, ...] = ()
    exclusions: tuple[str, ...] = ()
    """`subscription` and `exclusions` are its last writer's `topics` and `exclude_topics`."""
    began_at: int = 0

    def partitions(self) -> tuple[Partition, ...]:
        return partitions_of(self.topics)

    def after(self, earlier: "StreamCheckpoint | None") -> "StreamCheckpoint":
        """Returns this progress joined with `earlier` progress, so that windows never go back."""
        if earlier is None:
            return self
        epoch, watermark = max((each.clock_epoch, each.watermark) for each in (self, earlier))
        began_at = min(self.began_at, earlier.began_at)
        return replace(self, clock_epoch=epoch, watermark=watermark, began_at=began_at)


class Panes(NamedTuple):
    """These are the panes that a ring is written in. An edit may widen them, but never narrow."""

    length: int = 0
    name: str = ""
    """This is the kind of panes, such as `10000ms`. If it is empty, the ring's name gives that."""
    since: int = 0


class RingCheckpoint(Struct, frozen=True, array_like=True):
    """This says which times a ring still holds, and when it was in use."""

    floor: int
    """Panes that start earlier may have been deleted, or not been fed."""
    clock_epoch: int
    used_at: int
    keep: int = 0
    """How far back it goes. That is shortened only a week after its windows were."""
    shortened_at: int = 0
    set_aside_at: int = 0
    fed_since: int = 0
    """When it was begun, or last came back from being set aside."""
    panes: Panes = Panes()
    first_widened_at: int = 0
    """All panes before this time have the length that the ring was begun with."""

    @property
    def is_set_aside(self) -> bool:
        """Returns whether these panes are marked as unused, to be deleted after a week."""
        return self.set_aside_at > self.used_at

    def after(self, earlier: "RingCheckpoint | None") -> "RingCheckpoint":
        """Merges two descriptions of the same panes, as a writer may not have seen `earlier`."""
        if earlier is None:
            return self
        if earlier.clock_epoch != self.clock_epoch:
            joined = max(self, earlier, key=lambda ring: ring.clock_epoch)
        else:
            joined = replace(
                self if self.used_at >= earlier.used_at else earlier,
                floor=max(self.floor, earlier.floor),
                set_aside_at=max(self.set_aside_at, earlier.set_aside_at),
            )
        widened = filter(None, (self.first_widened_at, earlier.first_widened_at))
        panes = max(self.panes, earlier.panes)
        return replace(joined, panes=panes, first_widened_at=min(widened, default=0))


PlainPath = tuple[str | int | None, ...]
"""A place in a record, such as `("value", "user")`. None stands for `[*]`."""


class SketchCheckpoint(Struct, frozen=True, omit_defaults=True):
    """This says what a sketch's state holds, so that a configuration finds it under any name."""

    stream: str
    """The id of the stream that last had it."""
    rings: dict[str, RingCheckpoint]
    name: str = ""
    definition: str = ""
    by: tuple[str, ...] = ()
    """Digests of its `by` fields, in the order that its groups have them."""
    clear_paths: tuple[PlainPath, ...] = ()
    """The paths whose text it may hold."""
    first_rings: tuple[str, ...] = ()
    """The rings that it had in format 1. Only `v1.py` uses them."""
    max_groups: int = 0
    """The value that went into `definition`. It is 0 without `by`, and from release 0.3."""
    is_trail: bool = False

    def after(self, earlier: "SketchCheckpoint | None") -> "SketchCheckpoint":
        """Merges two descriptions of a sketch, keeping pane lengths that only `earlier` has."""
        if earlier is None:
            return self
        rings = {name: ring.after(earlier.rings.get(name)) for name, ring in self.rings.items()}
        return replace(self, rings=earlier.rings | rings)


class PartKey(NamedTuple):
    sketch: str
    ring: str
    start: int
    writer: str
    number: int
    """Never used twice by a writer, so no part overwrites another."""


class PartKind(IntEnum):
    """This says how a part relates to its writer's earlier parts of the same pane."""

    DELTA = 0
    """It adds to them."""
    WHOLE = 1
    """It replaces those that are not sealed."""
    SEALED = 2
    """It replaces those that are not sealed, and is never replaced itself."""


class Part(Struct, frozen=True):
    """A part is what one writer stored of one pane at one checkpoint."""

    key: PartKey
    kind: PartKind
    data: bytes


class Checkpoint(Struct):
    """A checkpoint has new parts together with the offsets that they were counted up to."""

    parts: list[Part] = []
    retired: list[PartKey] = []
    """Parts that were replaced or lie below a floor. Only frees room: no reader depends on it."""
    partitions: dict[Partition, PartitionCheckpoint | None] = {}
    """None forgets a partition."""
    streams: dict[str, StreamCheckpoint] = {}
    sketches: dict[str, SketchCheckpoint] = {}

    def committed_offsets(self) -> dict[Partition, int]:
        """Returns the offsets to commit to Kafka, which takes none for a deleted topic."""
        return {p: at.committed_offset for p, at in self.partitions.items() if at and not at.gone}


def partitions_of(topics: Mapping[str, int]) -> tuple[Partition, ...]:
    return _partitions(tuple(topics.items()))


@lru_cache(maxsize=4096)  # asked several times a second, for thousands of partitions
def _partitions(topics: tuple[tuple[str, int], ...]) -> tuple[Partition, ...]:
    return tuple(Partition(topic, n) for topic, count in sorted(topics) for n in range(count))


class CheckpointIndex:
    """The index is all that every writer has stored, less the content of the panes."""

    def __init__(self) -> None:
        self.partitions: dict[Partition, PartitionCheckpoint] = {}
        self.streams: dict[str, StreamCheckpoint] = {}
        self.sketches: dict[str, SketchCheckpoint] = {}
        self.sizes: dict[PartKey, int] = {}
        """The bytes of each part, in stored order."""

    def apply(self, checkpoint: Checkpoint) -> None:
        """Brings the index up to date with a checkpoint that has been stored."""
        for partition, stored in checkpoint.partitions.items():
            if stored is None:
                self.partitions.pop(partition, None)
            else:
                self.partitions[partition] = stored
        self.sizes.update((part.key, len(part.data)) for part in checkpoint.parts)
        for key in checkpoint.retired:
            self.sizes.pop(key, None)
        for name, stream in checkpoint.streams.items():
            self.streams[name] = stream.after(self.streams.get(name))
        for name, sketch in checkpoint.sketches.items():
            self.sketches[name] = sketch.after(self.sketches.get(name))

    @property
    def cluster_id(self) -> str | None:
        """Returns the id of the cluster from which the newest record was read."""
        positions = (stored.position for stored in self.partitions.values())
        return max(((at.stamp, at.cluster_id) for at in positions), default=(0, None))[1]

    def progress(self, stream: str, partition: Partition) -> PartitionProgress | None:
        """Returns how far a partition has been read for a stream, or None if that is not stored."""
        stored = self.partitions.get(partition)
        return None if stored is None else stored.streams.get(stream)

    def ring(self, sketch: str, ring: str) -> RingCheckpoint | None:
        """Returns what is stored about a sketch's panes of one length, or None if nothing is."""
        stored = self.sketches.get(sketch)
        return None if stored is None else stored.rings.get(ring)

    def floor(self, sketch: str, ring: str) -> int:
        """Returns the time before which a sketch's panes of one length may have been deleted."""
        stored = self.ring(sketch, ring)
        return 0 if stored is None else stored.floor
