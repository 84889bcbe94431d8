"""Reads the entries of format 1 as those of the present format.

Its parts are used as they are, and each other entry is replaced when it is next written. So there
is no moment of migration at which a crash could lose anything.
"""

from collections import defaultdict

import msgspec
from msgspec import Struct

from consumer.state.checkpoint import (
    CheckpointIndex,
    Departure,
    Feed,
    Gap,
    GapReason,
    PartitionCheckpoint,
    PartitionProgress,
    Position,
    RingCheckpoint,
    SketchCheckpoint,
    StreamCheckpoint,
)


class _Feed(Struct):
    progress: int
    newest: int
    since: dict[str, int]
    first_offset: int = 0


class _Cursor(Struct):
    position: Position
    feeds: dict[str, _Feed]
    gone: bool = False


class _Mark(Struct):
    watermark: int
    topics: dict[str, int]
    era: int = 0
    departed: dict[str, Departure] = {}


def read_cursor(body: memoryview) -> PartitionCheckpoint | None:
    cursor = msgspec.msgpack.decode(body, type=_Cursor)
    # A leader that did not answer could leave offset -1001.
    if cursor.position.offset < 0 and not any(feed.newest for feed in cursor.feeds.values()):
        return None
    streams = {id: _progress(feed, cursor.position.offset) for id, feed in cursor.feeds.items()}
    return PartitionCheckpoint(cursor.position, streams, gone=cursor.gone)


def read_mark(body: memoryview) -> StreamCheckpoint:
    mark = msgspec.msgpack.decode(body, type=_Mark)
    return StreamCheckpoint(mark.watermark, mark.topics, mark.era, mark.departed)


def describe_sketches(index: CheckpointIndex, now: int) -> None:
    """Adds an entry for each sketch that has parts and none yet.

    A sketch that a partition's reader had dropped cannot be told how far it was fed. It counts as
    deleted, so that a backfill adds nothing twice.
    """
    newest: defaultdict[str, dict[str, int]] = defaultdict(dict)
    for sketch, ring, start, *_ in index.sizes:
        if sketch not in index.sketches:
            newest[sketch][ring] = max(start, newest[sketch].get(ring, 0))
    for sketch, starts in newest.items():
        stream, is_whole = _stream_of(index, sketch)
        epoch = index.streams[stream].clock_epoch if stream in index.streams else 0
        rings = {
            r: RingCheckpoint(0 if is_whole else at + 1, epoch, now) for r, at in starts.items()
        }
        index.sketches[sketch] = SketchCheckpoint(stream, rings)


def _stream_of(index: CheckpointIndex, sketch: str) -> tuple[str, bool]:
    """Its stream, and whether each partition that the stream now has says how far it was fed."""
    naming = {
        (stream, partition)
        for partition, stored in index.partitions.items()
        for stream, progress in stored.streams.items()
        if any(id == sketch for feed in progress.feeds for id, _ in feed.rings)
    }
    if not naming:
        return "", False
    stream, _ = min(naming)
    partitions = index.streams[stream].partitions() if stream in index.streams else ()
    return stream, all((stream, p) in naming for p in partitions if p in index.partitions)


def _progress(old: _Feed, offset: int) -> PartitionProgress:
    sketches: defaultdict[int, list[str]] = defaultdict(list)
    for sketch, since in sorted(old.since.items()):
        sketches[since].append(sketch)
    feeds = (
        Feed(
            tuple((id, ()) for id in ids),
            max(offset, old.first_offset),
            Gap(since, GapReason.UNKNOWN),
        )
        for since, ids in sketches.items()
    )
    return PartitionProgress(old.progress, tuple(feeds))
