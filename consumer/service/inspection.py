"""Tells what a configuration does to the stored state, and deletes what is set aside.

The commands `check` and `state` use this without running the loop. The log has the same lines.
"""

import os
from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Sequence
from contextlib import closing, contextmanager
from dataclasses import dataclass

from consumer.config.specs import Config
from consumer.kafka.interface import Kafka
from consumer.kafka.metadata import MetadataPoller
from consumer.runtime import MINUTE, Clocks, SketchwatchError, Timer, UnavailableError
from consumer.service.log_bounds import LogLocator
from consumer.service.start import Subscriber, seek_request, start_position
from consumer.state import v1
from consumer.state.checkpoint import Checkpoint, CheckpointIndex, PartitionCheckpoint
from consumer.state.cleanup import delete, retire_expired, unused_rings
from consumer.state.identity import plan_on_state
from consumer.state.sqlite import FILE_NAME, Database, FolderStore
from consumer.state.store import Store, StoredState
from consumer.state.topic import TopicStore
from consumer.state.topic_settings import prepare
from consumer.windows.plan import SketchPlan, StreamPlan

_RESTORE_TIMEOUT = MINUTE


def change_lines(plans: Sequence[StreamPlan], index: CheckpointIndex) -> Iterator[str]:
    """Yields lines that tell the user what a configuration keeps, adds and stops using."""
    for stream in plans:
        for sketch in stream.sketches:
            yield f"{stream.spec.name}/{sketch.spec.name}: {_fate(stream, sketch, index)}."
        yield from _topic_lines(stream, index)
    in_use = {sketch.id for stream in plans for sketch in stream.sketches}
    for id in sorted({ring.sketch for ring in unused_rings(index, plans)}):
        name = stored_name(index, id)
        if index.sketches[id].is_trail:
            continue
        if id in in_use:
            yield f"{name}: the panes of windows that it no longer has are set aside."
        else:
            yield f"{name}: state {id} is set aside, and no sketch shows its counts."


def backfill_lines(
    plans: Sequence[StreamPlan], starts: Iterable[PartitionCheckpoint]
) -> Iterator[str]:
    """Yields a line for each sketch that has to read records back from these partitions."""
    offsets: Counter[str] = Counter()
    for start in starts:
        most: Counter[str] = Counter()  # a sketch's rings may be in several feeds
        for feed in start.active_feeds():
            for id, _ in feed.rings:
                most[id] = max(most[id], sum(backfill.remaining for backfill in feed.backfills))
        offsets += most
    for stream in plans:
        for sketch in stream.sketches:
            if count := offsets[sketch.id]:
                yield f"{stream.spec.name}/{sketch.spec.name}: backfills up to {count:,} records."


def stored_name(index: CheckpointIndex, id: str) -> str:
    """Returns `stream/sketch` as the state with this id was last called."""
    sketch = index.sketches[id]
    if not (sketch.name or sketch.is_trail) or sketch.stream not in index.streams:
        return "An unnamed sketch"
    name = f"{index.streams[sketch.stream].name}/{sketch.name}"
    return f"{name.removesuffix('/')} (trail)" if sketch.is_trail else name


def _fate(stream: StreamPlan, sketch: SketchPlan, index: CheckpointIndex) -> str:
    """Returns in words whether a sketch is new or keeps its stored data, and what it will lack."""
    stored, layout = index.sketches.get(sketch.id), sketch.layout
    if stored is None:
        source = "counted from now on" if stream.by_arrival else "backfilled from Kafka"
        return f"new, and {source}"
    notes = ["kept"]
    name = stored_name(index, sketch.id)
    if name != f"{stream.spec.name}/{sketch.spec.name}":
        notes.append(f"renamed from {name}")
    kept = [ring for ring in layout.rings if ring.name in stored.rings]
    if any(stored.rings[ring.name].is_set_aside for ring in kept):
        notes.append("catching up since it was set aside")
    for window in sketch.spec.windows:
        # These are the window's ring, and then any extensions of it.
        rings = [
            ring for ring in layout.rings if ring.pane_name == layout.ring_of(window).pane_name
        ]
        if all(ring in kept for ring in rings):
            continue
        if _has_stand_in(stream, sketch, window.name, index):
            notes.append(f"{window.name} uses longer panes for what Kafka no longer has")
        elif rings[0] in kept:
            notes.append(f"{window.name} gets its earlier time only from Kafka")
        else:
            notes.append(f"{window.name} starts empty and gets only what Kafka still has")
    return ", ".join(notes)


def _has_stand_in(
    stream: StreamPlan, sketch: SketchPlan, window: str, index: CheckpointIndex
) -> bool:
    """Returns whether the sketch has stored longer panes that can serve a window as it fills."""
    stored = index.sketches[sketch.id]
    now = max(ring.used_at for ring in stored.rings.values()) - stream.spec.lateness
    [panes] = [each for each in sketch.layout.windows_at(now) if each.name == window]
    stand_ins = (sketch.layout.split(each.panes) for each in sketch.stand_ins(panes, now, index))
    return any(segments[-1].ring in stored.rings for segments in stand_ins)


def _topic_lines(stream: StreamPlan, index: CheckpointIndex) -> Iterator[str]:
    """Yields a line for each topic or pattern that is added, and each topic that is dropped."""
    if (stored := index.streams.get(stream.id)) is None:
        return
    spec, before = stream.spec, stream.as_subscribed(stored)
    for topic in spec.topics:
        if topic not in before.topics and not before.reads(topic):
            yield f"{spec.name}: {topic} is added, and read back as far as it goes."
    for topic in stored.topics:
        if not spec.reads(topic):
            yield f"{spec.name}: {topic} is no longer read. Its counts stay and age out."


@dataclass(frozen=True)
class Inspection:
    """This is the stored state, with the plans that a configuration would make of it."""

    place: str
    streams: tuple[StreamPlan, ...]
    index: CheckpointIndex


def has_state(config: Config, kafka: Kafka) -> bool:
    """Returns whether the state topic or the checkpoint file exists."""
    if (topic := config.state.topic) is not None:
        return topic in kafka.admin.describe_topics([topic]).found
    # Path.exists raises without permission.
    return os.path.exists(config.state.path / FILE_NAME)  # noqa: PTH110


def inspect(config: Config, kafka: Kafka, clocks: Clocks) -> Inspection:
    """Reads the stored state without changing it, which is safe while the service runs."""
    if config.state.topic is not None:
        with _restored(config, kafka, clocks) as (_, state):
            place = f"topic {config.state.topic}"
    else:
        place = str(path := config.state.path / FILE_NAME)
        if not has_state(config, kafka):
            raise SketchwatchError(f"There is no checkpoint at {path} that this user can see.")
        with closing(Database(path)) as database:
            state = database.read()
        v1.upgrade(state.index, config, state.seed, clocks.wall())
    plans = plan_on_state(config, state.seed, state.index, clocks.wall())
    return Inspection(place, plans, state.index)


def delete_set_aside(config: Config, kafka: Kafka, clocks: Clocks, ids: Collection[str]) -> None:
    """Deletes the stored panes of the sketches `ids` that the configuration no longer uses."""
    with _restored(config, kafka, clocks) as (store, state):
        index, now = state.index, clocks.wall()
        plans = plan_on_state(config, state.seed, index, now)
        rings = [ring for ring in unused_rings(index, plans) if ring.sketch in ids]
        for ring in rings:
            stored = index.sketches[ring.sketch].rings[ring.ring]
            if store.is_shared and now - stored.used_at < MINUTE and not stored.is_set_aside:
                raise SketchwatchError(
                    f"A replica still uses state {ring.sketch}. Reload it first."
                )
        checkpoint = Checkpoint()
        delete(checkpoint, index, rings)
        retire_expired(checkpoint, index, rings)
        store.commit(checkpoint)
        store.scrub()


def backfills(config: Config, kafka: Kafka, clocks: Clocks, stored: Inspection) -> list[str]:
    """Returns lines that say how much each sketch would read back if the service started now."""
    metadata = MetadataPoller(config, kafka, clocks).describe(())

    def subscriber(plan: StreamPlan) -> Subscriber:
        """Returns a stream with the watermark from which it would go on at a start now."""
        stream = stored.index.streams.get(plan.id)
        return Subscriber.of(plan, stream.watermark if stream else 0, metadata.time, appeared=False)

    known = stored.index.partitions
    subscribers = {
        partition: [subscriber(plan) for plan in stored.streams if plan.spec.reads(partition.topic)]
        for partition in metadata.partitions()
    }
    requests = {
        partition: seek_request(own, known.get(partition), metadata.cluster_id, metadata.time)
        for partition, own in subscribers.items()
    }
    logs = LogLocator(config, kafka, clocks).locate(metadata, requests)
    starts = (start_position(p, subscribers[p], known.get(p), log) for p, log in logs.items())
    return list(backfill_lines(stored.streams, (start.checkpoint for start in starts)))


@contextmanager
def _restored(config: Config, kafka: Kafka, clocks: Clocks) -> Iterator[tuple[Store, StoredState]]:
    """Opens the store for writing, and reads all of it."""
    store: Store
    if (name := config.state.topic) is None:
        store = FolderStore(config.state.path)
    else:
        topic = prepare(kafka.admin, name, longest_keep=0, create=False)
        store = TopicStore(kafka, topic, config, clocks, keeps_parts=False)
    with closing(store):
        deadline = Timer(_RESTORE_TIMEOUT, clocks.steady)
        while (state := store.restore(0.1)) is None:
            if deadline.is_due:
                raise UnavailableError(f"State topic {name} could not be read to its end.")
        v1.upgrade(state.index, config, state.seed, clocks.wall())
        yield store, state
