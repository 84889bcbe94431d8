"""Reads and deletes stored state without taking part in it."""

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
from consumer.state.checkpoint import Checkpoint, CheckpointIndex, PartitionCheckpoint
from consumer.state.cleanup import delete, retire_expired, unused_rings
from consumer.state.identity import plan_on_state
from consumer.state.sqlite import FILE_NAME, Database, FolderStore
from consumer.state.store import Store, StoredState
from consumer.state.topic import TopicStore
from consumer.state.topic_settings import prepare
from consumer.state.v1 import describe_sketches
from consumer.windows.plan import SketchPlan, StreamPlan

# Says what a configuration does to the stored state, for the log and for `check`.


def change_lines(plans: Sequence[StreamPlan], index: CheckpointIndex) -> Iterator[str]:
    for stream in plans:
        for sketch in stream.sketches:
            yield f"{stream.spec.name}/{sketch.spec.name}: {_fate(stream, sketch, index)}."
        if stored := index.streams.get(stream.fingerprint):
            before = stream.as_subscribed(stored)
            for topic in (topic for topic in stream.spec.topics if topic not in before.topics):
                yield f"{stream.spec.name}: {topic} is added, and read back as far as it goes."
            for topic in (topic for topic in before.topics if topic not in stream.spec.topics):
                yield f"{stream.spec.name}: {topic} is no longer read. Its counts stay and age out."
    in_use = {sketch.fingerprint for stream in plans for sketch in stream.sketches}
    for id in sorted({ring.sketch for ring in unused_rings(index, plans)}):
        what = (
            "the panes of windows that it no longer has are" if id in in_use else f"state {id} is"
        )
        yield f"{stored_name(index, id)}: {what} set aside."


def backfill_lines(
    plans: Sequence[StreamPlan], starts: Iterable[PartitionCheckpoint]
) -> Iterator[str]:
    offsets: Counter[str] = Counter()
    for start in starts:
        most: Counter[str] = Counter()
        for feed in start.active_feeds():
            most |= Counter(
                dict.fromkeys(dict(feed.rings), sum(b.remaining for b in feed.backfills))
            )
        offsets += most
    for stream in plans:
        for sketch in stream.sketches:
            if count := offsets[sketch.fingerprint]:
                yield f"{stream.spec.name}/{sketch.spec.name}: backfills up to {count:,} records."


def stored_name(index: CheckpointIndex, id: str) -> str:
    sketch = index.sketches.get(id)
    if sketch is None or not sketch.name:
        return "A sketch of release 0.2.0"
    return f"{index.streams[sketch.stream].name}/{sketch.name}"


def _fate(stream: StreamPlan, sketch: SketchPlan, index: CheckpointIndex) -> str:
    stored = index.sketches.get(sketch.fingerprint)
    if stored is None:
        return "new, and " + (
            "counted from now on" if stream.by_arrival else "backfilled from Kafka"
        )
    if not stored.definition:
        return "kept"
    rings = [stored.rings.get(ring.name) for ring in sketch.layout.rings]
    notes = ["kept"]
    name = stored_name(index, sketch.fingerprint)
    if name != f"{stream.spec.name}/{sketch.spec.name}":
        notes.append(f"renamed from {name}")
    if any(ring and ring.is_set_aside for ring in rings):
        notes.append("catching up since it was set aside")
    if not all(rings):
        notes.append("with longer or new windows to fill")
    return ", ".join(notes)


_PATIENCE = MINUTE


@dataclass(frozen=True)
class Inspection:
    """The stored state, and what a configuration would make of it."""

    place: str
    streams: tuple[StreamPlan, ...]
    index: CheckpointIndex


def has_state(config: Config, kafka: Kafka) -> bool:
    if (topic := config.state.topic) is not None:
        return topic in kafka.admin.describe_topics([topic]).found
    # Path.exists raises without permission.
    return os.path.exists(config.state.path / FILE_NAME)  # noqa: PTH110


def inspect(config: Config, kafka: Kafka, clocks: Clocks) -> Inspection:
    """Safe while the service runs."""
    if config.state.topic is not None:
        with _restored(config, kafka, clocks) as (_, state):
            place, seed, index = f"topic {config.state.topic}", state.seed, state.index
    else:
        path = config.state.path / FILE_NAME
        if not has_state(config, kafka):
            raise SketchwatchError(f"There is no checkpoint at {path} that this user can see.")
        with closing(Database(path)) as database:
            contents = database.read()
        place, seed, index = str(path), contents.seed, contents.index
        describe_sketches(index, clocks.wall())
    return Inspection(place, plan_on_state(config, seed, index, clocks.wall()), index)


def delete_set_aside(config: Config, kafka: Kafka, clocks: Clocks, ids: Collection[str]) -> None:
    """Deletes what the configuration does not use of these sketches' state."""
    with _restored(config, kafka, clocks) as (store, state):
        index, now = state.index, clocks.wall()
        plans = plan_on_state(config, state.seed, index, now)
        rings = [ring for ring in unused_rings(index, plans) if ring.sketch in ids]
        for ring in rings if store.is_shared else ():
            stored = index.sketches[ring.sketch].rings[ring.ring]
            if now - stored.used_at < MINUTE and not stored.is_set_aside:
                raise SketchwatchError(
                    f"A replica still uses state {ring.sketch}. Reload it first."
                )
        checkpoint = Checkpoint()
        delete(checkpoint, index, rings)
        retire_expired(checkpoint, index, rings)
        store.commit(checkpoint)
        store.scrub()


def backfills(config: Config, kafka: Kafka, clocks: Clocks, stored: Inspection) -> list[str]:
    """How much each sketch would read back if the service started now."""
    metadata = MetadataPoller(config, kafka, clocks).describe(())

    def subscriber(plan: StreamPlan) -> Subscriber:
        stream = stored.index.streams.get(plan.fingerprint)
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
    store: Store
    if (name := config.state.topic) is None:
        store = FolderStore(config.state.path, clocks.wall)
    else:
        topic = prepare(kafka.admin, name, reach=0, create=False)
        store = TopicStore(kafka, topic, config, clocks, keeps_parts=False)
    with closing(store):
        patience = Timer(_PATIENCE, clocks.steady)
        while (state := store.restore(0.1)) is None:
            if patience.is_due:
                raise UnavailableError(f"State topic {name} could not be read to its end.")
        yield store, state
