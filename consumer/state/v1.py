"""Upgrades state of format 1, which release 0.2.0 wrote. No other module knows of that format.

Its entries are decoded into those of the present format. What it did not store, such as names and
definitions, is filled in from the configuration. All that happens in memory: its parts are used as
they are, and each other entry is replaced when it is next written. So there is no moment of
migration at which a crash could lose anything.
"""

import dataclasses
from collections import defaultdict
from collections.abc import Iterator
from itertools import product

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from consumer.config.specs import Config, StreamSpec
from consumer.runtime import StartOverError
from consumer.state.checkpoint import (
    Checkpoint,
    CheckpointIndex,
    Departure,
    Feed,
    Gap,
    GapReason,
    Partition,
    PartitionCheckpoint,
    PartitionProgress,
    Position,
    RingCheckpoint,
    SketchCheckpoint,
    StreamCheckpoint,
)
from consumer.state.identity import described
from consumer.windows.plan import (
    SketchPlan,
    digest,
    find_max_groups,
    first_settings,
    plan_stream,
    plan_streams,
    stream_digest,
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
    """Decodes a partition's offsets as release 0.2.0 stored them. None means it was never read."""
    cursor = msgspec.msgpack.decode(body, type=_Cursor)
    # A leader that did not answer could leave offset -1001.
    if cursor.position.offset < 0 and not any(feed.newest for feed in cursor.feeds.values()):
        return None
    streams = {id: _progress(feed, cursor.position.offset) for id, feed in cursor.feeds.items()}
    return PartitionCheckpoint(cursor.position, streams, gone=cursor.gone)


def read_mark(body: memoryview) -> StreamCheckpoint:
    """Decodes a stream's watermark and topics as release 0.2.0 stored them."""
    mark = msgspec.msgpack.decode(body, type=_Mark)
    return StreamCheckpoint(mark.watermark, mark.topics, mark.era, mark.departed)


def upgrade(index: CheckpointIndex, config: Config, seed: int, now: int) -> None:
    """Fills in what state from release 0.2.0 lacks. Call it once, on a newly restored index.

    State that the configuration does not recognise stays without a definition. It then matches no
    sketch, and is set aside until a start with the old configuration recognises it.
    """
    _add_sketch_entries(index, now)
    if not all(sketch.definition for sketch in index.sketches.values()):
        for stream, id in product(config.streams, list(index.streams)):
            for former in _former_specs(stream, index.streams[id]):
                if stream_digest(former) == id:
                    _recognise(index, id, stream, former, config, seed, now)
                    break
    for partition, stored in index.partitions.items():
        index.partitions[partition] = _with_ring_names(stored, index)


def upgrade_change(checkpoint: Checkpoint, index: CheckpointIndex) -> None:
    """Fills in a checkpoint that a replica of release 0.2.0 wrote after the index was restored."""
    for partition, stored in checkpoint.partitions.items():
        checkpoint.partitions[partition] = stored and _with_ring_names(stored, index)
    for id, mark in checkpoint.streams.items():
        if not mark.definition and (known := index.streams.get(id)):
            checkpoint.streams[id] = replace(
                known,
                watermark=mark.watermark,
                topics=mark.topics,
                clock_epoch=mark.clock_epoch,
                departed=mark.departed,
            )


def was_begun_with(seed: int, index: CheckpointIndex, config: Config) -> bool:
    """Returns whether release 0.2.0, which stored no hash seed, began a sketch with this one."""
    stored = _old_feeds(index)
    return any(s.id in stored for p in plan_streams(config, seed) for s in p.sketches)


def _old_feeds(index: CheckpointIndex) -> defaultdict[str, set[tuple[str, Partition]]]:
    """Returns, by sketch id, the streams and partitions that release 0.2.0 counted into it."""
    feeds = defaultdict(set)
    for partition, stored in index.partitions.items():
        for stream, progress in stored.streams.items():
            for id, rings in (each for feed in progress.feeds for each in feed.rings):
                if not rings:
                    feeds[id].add((stream, partition))
    return feeds


def _add_sketch_entries(index: CheckpointIndex, now: int) -> None:
    """Adds a description of each stored sketch that lacks one, as release 0.2.0 wrote none.

    If a partition's reader had dropped a sketch, nothing tells which records the sketch has had.
    Its panes then count as deleted, so that a backfill adds nothing twice.
    """
    feeds = _old_feeds(index)
    newest_panes: defaultdict[str, dict[str, int]] = defaultdict(dict)
    for id, ring, start, *_ in index.sizes:
        if id not in index.sketches:
            newest_panes[id][ring] = max(start, newest_panes[id].get(ring, 0))
    for id in sorted({*feeds, *newest_panes} - index.sketches.keys()):
        stream = min((stream for stream, _ in feeds[id]), default="")
        mark = index.streams.get(stream) or StreamCheckpoint(0, {})
        read = {(stream, p) for p in mark.partitions() if p in index.partitions}
        is_fed = bool(stream) and read <= feeds[id]
        rings = {
            ring: RingCheckpoint(0 if is_fed else newest + 1, mark.clock_epoch, now)
            for ring, newest in newest_panes[id].items()
        }
        index.sketches[id] = SketchCheckpoint(stream, rings)


def _former_specs(stream: StreamSpec, stored: StreamCheckpoint) -> Iterator[StreamSpec]:
    """Yields the settings that a stream may have had, as release 0.2.0 stored only a digest.

    It may have had other topics, and no `message`, which a schema file of several now needs.
    """
    schemas, key_schemas = (
        (each, each and dataclasses.replace(each, message=None))
        for each in (stream.schema, stream.key_schema)
    )
    topic_lists = stream.topics, tuple(stored.topics)
    for topics, schema, key_schema in product(topic_lists, schemas, key_schemas):
        yield dataclasses.replace(stream, topics=topics, schema=schema, key_schema=key_schema)


def _recognise(
    index: CheckpointIndex,
    id: str,
    stream: StreamSpec,
    former: StreamSpec,
    config: Config,
    seed: int,
    now: int,
) -> None:
    """Names and defines a stream of release 0.2.0 and its sketches, so that they can be resumed.

    `former` has the settings that the stream was begun with. A redacted sketch is also looked for
    without `redact`, so that its clear keys get deleted.
    """
    clear = tuple(
        dataclasses.replace(each, selection=dataclasses.replace(each.selection, redact=False))
        for each in stream.sketches
        if each.selection.redact
    )
    sketches = (*stream.sketches, *clear)
    plan = plan_stream(dataclasses.replace(stream, sketches=sketches), seed, config.secret)
    if not (mark := index.streams[id]).definition:
        index.streams[id] = replace(
            mark,
            name=stream.name,
            definition=plan.definition,
            subscription=former.topics,
            exclusions=former.exclude_topics,
        )
    for sketch in plan.sketches:
        for sketch_id, as_it_was in _stored_as(sketch, id, index):
            names = tuple(ring.name for ring in sketch.layout.rings)
            rings = dict.fromkeys(names, RingCheckpoint(0, mark.clock_epoch, now))
            rings |= index.sketches[sketch_id].rings
            index.sketches[sketch_id] = described(as_it_was, id, rings, names)


def _stored_as(
    sketch: SketchPlan, stream_id: str, index: CheckpointIndex
) -> Iterator[tuple[str, SketchPlan]]:
    """Yields a sketch's id in state of release 0.2.0, and its plan with the old `max_groups`."""
    unknown = {id for id, stored in index.sketches.items() if not stored.definition}
    settings = first_settings(sketch, stream_id)
    if (id := digest(settings)) in unknown:
        yield id, sketch
    elif sketch.spec.labels and id not in index.sketches:
        for id, value in find_max_groups(settings, unknown).items():
            spec = dataclasses.replace(sketch.spec, max_groups=value)
            definition = sketch.definition | {"max_groups": value}
            yield id, dataclasses.replace(sketch, spec=spec, definition=definition)


def _with_ring_names(stored: PartitionCheckpoint, index: CheckpointIndex) -> PartitionCheckpoint:
    """Fills in which panes a partition's offsets apply to, as release 0.2.0 named only sketches."""

    def rings_of(id: str) -> tuple[str, ...]:
        """Returns the names of the rings of panes that a sketch had under release 0.2.0."""
        if (sketch := index.sketches.get(id)) is None:
            raise StartOverError("A replica of release 0.2.0 has begun a sketch")
        return sketch.first_rings or tuple(sketch.rings)

    def named(feed: Feed) -> Feed:
        return replace(feed, rings=tuple((id, rings or rings_of(id)) for id, rings in feed.rings))

    feeds = (feed for progress in stored.streams.values() for feed in progress.feeds)
    if all(rings for feed in feeds for _, rings in feed.rings):
        return stored  # as with every checkpoint of the present format
    streams = {
        id: replace(progress, feeds=tuple(map(named, progress.feeds)))
        for id, progress in stored.streams.items()
    }
    return replace(stored, streams=streams)


def _progress(old: _Feed, offset: int) -> PartitionProgress:
    """Converts a partition's 0.2.0 progress to one cursor for each time that sketches began at."""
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
