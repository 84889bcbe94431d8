"""Each store, ready to use, and checkpoints to put in it."""

import uuid
from contextlib import closing, suppress

from consumer.config.specs import Config
from consumer.runtime import HOUR, Clocks, UnavailableError
from consumer.state.checkpoint import (
    Checkpoint,
    Feed,
    Part,
    Partition,
    PartitionCheckpoint,
    PartitionProgress,
    PartKey,
    PartKind,
    Position,
    StreamCheckpoint,
)
from consumer.state.sqlite import FolderStore
from consumer.state.topic import TopicStore
from consumer.state.topic_settings import prepare
from tests.support.clusters import client_of
from tests.support.rig.waiting import wait_for

SKETCH, STREAM = "sketch", "stream"


class Place:
    """Where some state lives. `open` gives a restored store, as a new process would have."""

    input_topic = "input"

    def __init__(self, stack):
        self.stack = stack

    def open(self, **options):
        store = self.stack.enter_context(closing(self.unrestored(**options)))
        self.state = wait_for(lambda: store.restore(0.05), interval=0)
        return store

    def restored(self):
        """The parts that the last store to be opened had, in order, and its offset."""
        index = self.state.index
        offsets = [stored.position.offset for stored in index.partitions.values()]
        return self.state.parts(index.sizes), max(offsets, default=None)

    def checkpoint(self, offset, *parts, retired=()):
        progress = PartitionProgress(offset, (Feed(((SKETCH, ("ring",)),), offset),))
        stored = PartitionCheckpoint(Position("c", "t", offset), {STREAM: progress})
        streams = {STREAM: StreamCheckpoint(offset, {self.input_topic: 1})}
        partitions = {Partition(self.input_topic, 0): stored}
        return Checkpoint(list(parts), [part.key for part in retired], partitions, streams)


class FolderPlace(Place):
    def __init__(self, stack, folder):
        super().__init__(stack)
        self.folder = folder

    def unrestored(self):
        return FolderStore(self.folder)


class TopicPlace(Place):
    def __init__(self, stack, cluster):
        super().__init__(stack)
        self.input_topic = cluster.create_topic()
        self.name = f"state-{uuid.uuid4().hex[:8]}"
        cluster.created_topics.add(self.name)
        self.kafka = client_of(cluster)
        self.join()

    def join(self):
        self.member = self.stack.enter_context(closing(self.kafka.group_member()))

    def prepare(self):
        def attempt():
            with suppress(UnavailableError):
                return prepare(self.kafka.admin, self.name, HOUR, create=True)

        return wait_for(attempt)

    def fence(self):
        wait_for(lambda: self.member.poll([self.input_topic], self))
        return self.member.group_metadata()

    def on_lost(self):
        """In memory, a member's session runs out while a test lets time pass."""

    def unrestored(self, fence=None, clocks=None):
        self.fence()
        topic, fence = self.prepare(), fence or self.fence
        return TopicStore(self.kafka, topic, Config(streams=()), clocks or Clocks(), fence)


def part(number, data=b"pane", kind=PartKind.DELTA, sketch=SKETCH):
    return Part(PartKey(sketch, "ring", 0, "writer", number), kind, data)


def caught_up(store):
    """Everything that the store has not yet told."""
    changes = []
    store.catch_up()
    wait_for(lambda: changes.extend(store.changes(0.05)) or store.is_current, interval=0)
    return changes


def summary(changes):
    """The parts in order, and the last offset."""
    offsets = [at.position.offset for change in changes for at in change.partitions.values()]
    return [part for change in changes for part in change.parts], offsets[-1] if offsets else None
