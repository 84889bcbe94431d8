"""The store of replicas: one compacted Kafka topic that all of them read."""

import hashlib
import logging
import secrets
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import Any

from consumer.config.specs import Config
from consumer.kafka.interface import (
    NO_TOPIC_ID,
    DeniedError,
    Kafka,
    MessageBatch,
    Producer,
    Record,
    same_id,
)
from consumer.runtime import (
    MINUTE,
    SECOND,
    Clock,
    Clocks,
    PolledCall,
    SketchwatchError,
    StartOverError,
    Timer,
    UnavailableError,
)
from consumer.state import v1
from consumer.state.checkpoint import (
    Checkpoint,
    CheckpointIndex,
    Part,
    Partition,
    PartKey,
    Position,
)
from consumer.state.store import StoredState, UnreadableStateError
from consumer.state.topic_settings import Chunk, CommitRecord, RecordCodec, StateTopic

# Follows the state topic.

_LEAST_FRESH, _MOST_FRESH = 2 * SECOND, 30 * SECOND


class TopicReader:
    def __init__(self, kafka: Kafka, topic: str, codec: RecordCodec, clock: Clock) -> None:
        self._kafka, self._codec, self._clock = kafka, codec, clock
        self._partition = Partition(topic, 0)
        self._consumer = kafka.consumer(for_state=True)
        self._offset: int | None = None
        self._asking = PolledCall[range](kafka.in_background)
        self._target: int | None = None
        self._asked_at = 0
        self._fresh_for = _LEAST_FRESH
        self.has_lost_its_start = False
        self.first_stamp: int | None = None
        self.restored = False
        self.is_current = False

    def close(self) -> None:
        self._consumer.close()

    def catch_up(self) -> None:
        self.is_current, self._target = False, None
        self._asking.discard()

    def changes(self, timeout: float) -> list[Checkpoint]:
        self._find_target()
        fetched = self._consumer.poll(timeout)
        if fetched.out_of_range:
            raise StartOverError(f"State topic {self._partition.topic} has lost records")
        for topic in fetched.denied:
            raise SketchwatchError(f"Not permitted to read state topic {topic}. Grant Read on it.")
        records, changes = fetched.records, []
        for index in range(len(records)):
            self._decode(records, index)
            if self.restored and self._codec.between_transactions:
                changes += self._codec.take()
        if not self.restored:  # nothing is shown yet, so there is no need to hold the log back
            changes += self._codec.take()
        for end in fetched.ends.values():
            self._offset = max(self._offset or 0, end)
        self._check_target()
        return changes

    def _find_target(self) -> None:
        if self.is_current or self._target is not None:
            return
        if not self._asking.is_pending:
            self._asked_at = self._clock()
            self._asking.start(self._bounds)
        with suppress(UnavailableError):
            if (bounds := self._asking.collect()) is not None:
                self._start(bounds)

    def _bounds(self) -> range:
        """Up to the high watermark, since a transaction that is still open may yet commit."""
        admin, partition = self._kafka.admin, self._partition
        starts = admin.start_offsets([partition]) if self._offset is None else {partition: 0}
        ends = admin.end_offsets(starts)
        if not ends:
            raise UnavailableError(f"The leader of state topic {partition.topic} does not answer.")
        return range(starts[partition], ends[partition])

    def _start(self, bounds: range) -> None:
        if self._offset is None:
            self._consumer.seek({self._partition: Position("", "", bounds.start)})
            self._offset, self.has_lost_its_start = bounds.start, bounds.start > 0
        self._target = bounds.stop

    def _check_target(self) -> None:
        if self.is_current or self._target is None or (self._offset or 0) < self._target:
            return
        if not self.restored and self._clock() - self._asked_at > self._fresh_for:
            # Meanwhile compaction may have dropped records in favour of ones past that end.
            self._target, self._fresh_for = None, min(2 * self._fresh_for, _MOST_FRESH)
        elif self._codec.between_transactions:
            self.is_current = self.restored = True

    def _decode(self, records: MessageBatch, index: int) -> None:
        self._offset = records.offset(index) + 1
        if self.first_stamp is None:
            self.first_stamp = int(records.timestamps[index])
        headers: dict[str, Any] = dict(records.headers[index] or ())
        try:
            process, chunks = headers["process"].decode(), int(headers["chunks"])
            key, value = records.keys[index] or b"", records.values[index]
            self._codec.feed(Chunk(key, value, process, chunks))
        except (KeyError, ValueError, UnreadableStateError) as error:
            foreign = not isinstance(error, UnreadableStateError)
            raise SketchwatchError(
                f"State topic {self._partition.topic} cannot be used at offset {self._offset - 1}: "
                f"{'the record is not from sketchwatch' if foreign else error}. It is left as it "
                "is. Use the release that wrote it; or set state.topic to a new name, and the "
                "windows are filled again from Kafka."
            ) from error


# Writes a checkpoint and its offsets in one Kafka transaction.

# An open transaction holds up every reader, so that of a killed replica must end soon.
TRANSACTION_TIMEOUT = 10 * SECOND
_PERMISSIONS = {
    "transactional id": "Write on the transactional ids {prefix}-*",
    "topic": "Write on topic {topic}, and Read on the input topics",
    "group": "Read on group {group}",
}

Fence = Callable[[], object]
"""Gives the group metadata of a present member, or raises UnavailableError."""


class TopicWriter:
    def __init__(self, kafka: Kafka, topic: str, prefix: str | None, codec: RecordCodec) -> None:
        self._kafka = kafka
        self._topic = topic
        self._prefix = prefix or kafka.group_id
        self._codec = codec
        self._process = secrets.token_hex(8)
        self._producer: Producer | None = None
        self.in_doubt = False
        """A transaction may still be open, or be committed unknown to this process."""

    def commit(self, checkpoint: Checkpoint, seed: int, fence: Fence | None) -> None:
        """Only what counts no records may be written without a `fence`."""
        offsets = checkpoint.committed_offsets()
        if fence is not None and not offsets:
            # Kafka checks group membership only for the sake of offsets.
            raise UnavailableError("This replica has no partitions")
        producer = self.connect()
        self.in_doubt, self._producer = True, None
        chunks = self._codec.encode(
            checkpoint, self._process, CommitRecord(self._kafka.group_id, seed)
        )
        with self._naming_permissions():
            producer.begin()
            # Records before the fence: whoever is given a partition after it then finds them
            # below the end of the topic, and waits for the outcome.
            producer.send(
                Record(key, value, {"process": process, "chunks": str(count)})
                for key, value, process, count in chunks
            )
            if fence is not None:
                producer.send_offsets(offsets, fence())
            producer.commit()
        self.in_doubt, self._producer = False, producer

    def connect(self) -> Producer:
        """A new producer with the same id makes Kafka settle what its forerunner left open."""
        if self._producer is None:
            id = f"{self._prefix}-{self._process}"
            with self._naming_permissions():
                self._producer = self._kafka.producer(self._topic, id, TRANSACTION_TIMEOUT)
            self.in_doubt = False
        return self._producer

    @contextmanager
    def _naming_permissions(self) -> Iterator[None]:
        try:
            yield
        except DeniedError as error:
            names = {"prefix": self._prefix, "topic": self._topic, "group": self._kafka.group_id}
            grant = _PERMISSIONS[error.resource].format_map(names)
            raise SketchwatchError(f"Not permitted to write checkpoints. Grant {grant}.") from error


log = logging.getLogger(__name__)

_CHECK_EVERY = 5 * SECOND


class TopicStore:
    is_shared = True

    def __init__(
        self,
        kafka: Kafka,
        topic: StateTopic,
        config: Config,
        clocks: Clocks,
        fence: Fence | None = None,
        *,
        keeps_parts: bool = True,
    ) -> None:
        """A process that counts records has a `fence`."""
        self._kafka, self._topic, self._config, self._clocks = kafka, topic, config, clocks
        self._fence, self._keeps_parts = fence, keeps_parts
        self._codec = codec = RecordCodec()
        self._reader = TopicReader(kafka, topic.name, codec, clocks.steady)
        self._writer = TopicWriter(kafka, topic.name, config.state.transactional_id_prefix, codec)
        self._check_timer = Timer(_CHECK_EVERY, clocks.steady)
        self._checking = PolledCall[None](kafka.in_background)
        self._has_seen_own_group = False
        self._topic_id, self._seed = topic.id, 0
        self._index = CheckpointIndex()
        self._parts: dict[PartKey, Part] = {}

    @property
    def is_current(self) -> bool:
        return self._reader.is_current

    def restore(self, timeout: float) -> StoredState | None:
        """Compacts the log as it reads, since much of it may have been replaced."""
        index, parts = self._index, self._parts
        for checkpoint in self._read(timeout):
            index.apply(checkpoint)
            if self._keeps_parts:
                parts.update((part.key, part) for part in checkpoint.parts)
            for key in checkpoint.retired:
                parts.pop(key, None)
        if not self._reader.restored:
            return None
        self._parts = {}
        self._seed = self._find_seed(index)
        return StoredState(
            self._seed, index, lambda keys: [*map(parts.pop, keys)], self._intact_since()
        )

    def changes(self, timeout: float) -> list[Checkpoint]:
        changes = self._read(timeout)
        for checkpoint in changes:
            v1.upgrade_change(checkpoint, self._index)
        return changes

    def _read(self, timeout: float) -> list[Checkpoint]:
        try:
            self._check_now_and_then()
            if self._writer.in_doubt:
                self._reader.catch_up()
                self._writer.connect()
        except UnavailableError as error:
            log.warning("%s", error)
            if self._writer.in_doubt:
                self._reader.catch_up()
                return []
        changes = self._reader.changes(timeout)
        self._check_group()
        return changes

    def catch_up(self) -> None:
        self._reader.catch_up()

    def commit(self, checkpoint: Checkpoint) -> None:
        self._check_identity()
        self._writer.commit(checkpoint, self._seed, self._fence)

    def scrub(self) -> None:
        """That is up to compaction."""

    def close(self) -> None:
        self._reader.close()

    def _find_seed(self, index: CheckpointIndex) -> int:
        """Derived from the topic, so that two replicas that start at once agree.

        Format 1 did not store it, and may have been begun before the topic had an id.
        """
        if (stored := self._codec.last_commit.seed) is not None:
            return stored
        topic = self._topic
        without_id = _seed(NO_TOPIC_ID)
        if v1.was_begun_with(without_id, index, self._config):
            return without_id
        return _seed(f"{topic.cluster_id}/{topic.name}" if topic.id == NO_TOPIC_ID else topic.id)

    def _intact_since(self) -> int:
        now, reader = self._clocks.wall(), self._reader
        if not reader.has_lost_its_start:
            return 0
        if self._topic.retention is None:
            return (reader.first_stamp or now) + MINUTE
        return now - self._topic.retention + MINUTE

    def _check_now_and_then(self) -> None:
        if self._check_timer.is_due:
            self._checking.start(self._check_identity)
        self._checking.collect()

    def _check_identity(self) -> None:
        name = self._topic.name
        with self._check_timer.turn(_CHECK_EVERY):
            found = self._kafka.admin.describe_topics([name]).found.get(name)
        if found is None or not same_id(found.id, self._topic_id):
            raise StartOverError(f"State topic {name} was deleted")
        if found.id != NO_TOPIC_ID:
            self._topic_id = found.id

    def _check_group(self) -> None:
        """Two groups would each count every record. One that merely came before is harmless."""
        if self._fence is None or not self._reader.restored:
            return
        if self._codec.last_commit.group == self._kafka.group_id:
            self._has_seen_own_group = True
        elif self._has_seen_own_group:
            raise SketchwatchError(
                f"Replicas of another group also write to state topic {self._topic.name}, so "
                "records count twice. Give all replicas one group.id, and a new state.topic."
            )


def _seed(text: str) -> int:
    return int.from_bytes(hashlib.sha256(text.encode()).digest()[:7])
