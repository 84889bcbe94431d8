"""The store of replicas, which is one compacted Kafka topic that all of them read.

A checkpoint is one transaction, which a commit record ends. A record's key is its entry's key, `#`
and a chunk number. Its headers name the process that wrote it, and say how many chunks the entry
has.
"""

import hashlib
import logging
import secrets
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import Any, NamedTuple

import msgspec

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
from consumer.state.store import (
    StoredState,
    UnreadableStateError,
    add_entry,
    body_of,
    entries_of,
    entry,
)
from consumer.state.topic_settings import CHUNK_BYTES, StateTopic

log = logging.getLogger(__name__)

_CHECK_EVERY = 5 * SECOND
_LEAST_FRESH, _MOST_FRESH = 2 * SECOND, 30 * SECOND
_COMMIT = b'["commit",'
# An open transaction holds up every reader, so that of a killed replica must end soon.
TRANSACTION_TIMEOUT = 10 * SECOND
_PERMISSIONS = {
    "transactional id": "Write on the transactional ids {prefix}-*",
    "topic": "Write on topic {topic}, and Read on the input topics",
    "group": "Read on group {group}",
}

Fence = Callable[[], object]
"""A fence returns the group metadata of a present member, or raises UnavailableError."""


class TopicStore:
    """This is the `Store` of replicas. It gives back the checkpoints of all of them."""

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
        """Prepares to read and write checkpoints in the state topic.

        A replica that ingests needs `fence`, which gives its consumer group metadata for commits.
        One that serves needs `keeps_parts`, so that `restore` keeps the panes' data.
        """
        self._kafka, self._topic, self._config, self._clocks = kafka, topic, config, clocks
        self._fence, self._keeps_parts = fence, keeps_parts
        self._codec = codec = RecordCodec()
        self._reader = _TopicReader(kafka, topic.name, codec, clocks.steady)
        self._writer = TopicWriter(kafka, topic.name, config.state.transactional_id_prefix, codec)
        self._check_timer = Timer(_CHECK_EVERY, clocks.steady)
        self._checking = PolledCall[None](kafka.in_background)
        self._has_seen_own_group = False
        self._topic_id = topic.id
        # Until one is stored, the seed derives from the topic, so that new replicas agree.
        has_id = topic.id != NO_TOPIC_ID
        self._seed = _seed(topic.id if has_id else f"{topic.cluster_id}/{topic.name}")
        self._index = CheckpointIndex()
        self._parts: dict[PartKey, Part] = {}

    @property
    def is_current(self) -> bool:
        return self._reader.is_current

    def restore(self, timeout: float) -> StoredState | None:
        """Reads more of the state topic. Returns the state once at its end, and None until then."""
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
        """Returns what any replica has stored since the last call, in the present format."""
        changes = self._read(timeout)
        self._check_seed()
        for checkpoint in changes:
            v1.upgrade_change(checkpoint, self._index)
        return changes

    def _read(self, timeout: float) -> list[Checkpoint]:
        """Polls for new checkpoints, but gives none while our last commit may still be open."""
        if self._writer.in_doubt:
            self._reader.catch_up()
        try:
            if self._check_timer.is_due:
                self._checking.start(self._check_identity)
            self._checking.collect()
            if self._writer.in_doubt:
                self._writer.connect()
        except UnavailableError as error:
            log.warning("%s", error)
            if self._writer.in_doubt:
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
        """Does nothing, since only compaction removes records from the topic."""

    def close(self) -> None:
        self._reader.close()

    def _find_seed(self, index: CheckpointIndex) -> int:
        """Returns the hash seed that the stored sketches use, or for new state a derived one."""
        if (stored := self._codec.last_commit.seed) is not None:
            return stored
        without_id = _seed(NO_TOPIC_ID)  # old state may predate topic ids
        return without_id if v1.was_begun_with(without_id, index, self._config) else self._seed

    def _intact_since(self) -> int:
        """Returns the time before which the topic's retention may have deleted panes."""
        now, reader = self._clocks.wall(), self._reader
        if not reader.has_lost_its_start:
            return 0
        if self._topic.retention is None:
            return (reader.first_stamp or now) + MINUTE
        return now - self._topic.retention + MINUTE

    def _check_identity(self) -> None:
        """Raises StartOverError if the topic was deleted, even if it has been made again."""
        name = self._topic.name
        with self._check_timer.turn(_CHECK_EVERY):
            found = self._kafka.admin.describe_topics([name]).found.get(name)
        if found is None or not same_id(found.id, self._topic_id):
            raise StartOverError(f"State topic {name} was deleted")
        if found.id != NO_TOPIC_ID:
            self._topic_id = found.id

    def _check_seed(self) -> None:
        """Raises StartOverError if the latest commit has another hash seed, so as to adopt it.

        Two replicas derive different seeds if the topic got its id between their first starts.
        """
        if self._codec.last_commit.seed not in (None, self._seed):
            raise StartOverError("Another replica has stored state with another seed")

    def _check_group(self) -> None:
        """Raises an error if another consumer group writes here too, not merely did so before."""
        if self._fence is None or not self._reader.restored:
            return
        if self._codec.last_commit.group == self._kafka.group_id:
            self._has_seen_own_group = True
        elif self._has_seen_own_group:
            raise SketchwatchError(
                f"Replicas of another group also write to state topic {self._topic.name}, so "
                "records count twice. Give all replicas one group.id, and a new state.topic."
            )


class _Chunk(NamedTuple):
    key: bytes
    value: bytes | None
    process: str
    chunks: int


class CommitRecord(msgspec.Struct, frozen=True):
    """A commit record ends a transaction. It names the writer's group, and the state's seed."""

    group: str
    seed: int | None = None


class RecordCodec:
    """This turns checkpoints into records, and a log of records back into checkpoints."""

    def __init__(self) -> None:
        self._chunk_counts: dict[bytes, int] = {}
        """The entries that the topic holds, and how many tombstones it takes to delete each."""
        self._unfinished: dict[str, list[_Chunk]] = {}
        """The processes that are in mid-transaction, and the chunks of their current entry."""
        self._read = Checkpoint()
        self.last_commit = CommitRecord("")

    @property
    def between_transactions(self) -> bool:
        """Returns whether every transaction read so far has reached its commit record."""
        return not self._unfinished

    def encode(self, checkpoint: Checkpoint, process: str, by: CommitRecord) -> Iterator[_Chunk]:
        """Yields the records of one transaction, the last of which is the commit record."""
        commit = entry("commit", process, body=by)
        for key, value in (*entries_of(checkpoint, process), commit):
            if value is None:
                chunks: list[bytes | None] = [None] * self._chunk_counts.get(key, 1)
            else:
                chunks = [value[at : at + CHUNK_BYTES] for at in range(0, len(value), CHUNK_BYTES)]
                self._chunk_counts[key] = len(chunks)
            for number, chunk in enumerate(chunks):
                yield _Chunk(b"%s#%d" % (key, number), chunk, process, len(chunks))

    def feed(self, record: _Chunk) -> None:
        """Takes the state topic's next record, and decodes a value once its last chunk has come."""
        key, _, number = record.key.rpartition(b"#")
        if not number.isdigit():
            raise UnreadableStateError("it holds records that are not sketchwatch's")
        chunks = self._unfinished.setdefault(record.process, [])
        if record.value is None:
            # A start meets a day of tombstones, nearly all for entries that compaction has removed.
            if self._chunk_counts.pop(key, 0):
                add_entry(self._read, key, None)
        elif key.startswith(_COMMIT):
            del self._unfinished[record.process]
            self.last_commit = msgspec.msgpack.decode(body_of(key, record.value), type=CommitRecord)
        else:
            self._chunk_counts[key] = record.chunks
            # Compaction may have taken some chunks of a retired entry. The rest are dropped here.
            if not chunks or chunks[-1].key != b"%s#%d" % (key, int(number) - 1):
                chunks.clear()
            chunks.append(record)
            if len(chunks) == record.chunks:
                add_entry(self._read, key, b"".join(chunk.value or b"" for chunk in chunks))
                chunks.clear()

    def take(self) -> list[Checkpoint]:
        """Returns all that has been read since the last call, as at most one checkpoint."""
        read, self._read = self._read, Checkpoint()
        return [read] if read != self._read else []


class _TopicReader:
    """This follows the state topic, and knows whether it has read all that was written."""

    def __init__(self, kafka: Kafka, topic: str, codec: RecordCodec, clock: Clock) -> None:
        self._kafka, self._codec, self._clock = kafka, codec, clock
        self._partition = Partition(topic, 0)
        self._consumer = kafka.consumer(for_state=True)
        self._asking = PolledCall[range](kafka.in_background)
        self._target: int | None = None
        """The offset up to which it must read to be current."""
        self._asked_at = 0
        self._fresh_for = _LEAST_FRESH
        self.has_lost_its_start = False
        self.first_stamp: int | None = None
        self.restored = False
        self.is_current = False

    def close(self) -> None:
        self._consumer.close()

    def catch_up(self) -> None:
        """Makes `is_current` false until the topic has been read to its present end."""
        self.is_current, self._target = False, None
        self._asking.discard()

    def changes(self, timeout: float) -> list[Checkpoint]:
        """Polls the topic for checkpoints. Once restored, it returns only whole transactions."""
        self._find_target()
        fetched, topic = self._consumer.poll(timeout), self._partition.topic
        if fetched.out_of_range:
            raise StartOverError(f"State topic {topic} has lost records")
        if fetched.denied:
            raise SketchwatchError(f"Not permitted to read state topic {topic}. Grant Read on it.")
        records, changes = fetched.records, []
        for index in range(len(records)):
            self._decode(records, index)
            if self.restored and self._codec.between_transactions:
                changes += self._codec.take()
        if not self.restored:  # nothing is shown yet, so there is no need to hold the log back
            changes += self._codec.take()
        self._check_target()
        return changes

    def _find_target(self) -> None:
        """Asks the leader in the background where the topic ends, unless that is known."""
        if self.is_current or self._target is not None:
            return
        if not self._asking.is_pending:
            self._asked_at = self._clock()
            self._asking.start(self._bounds)
        with suppress(UnavailableError):
            if (bounds := self._asking.collect()) is not None:
                if not self._consumer.positions:
                    self._consumer.seek({self._partition: Position.at(bounds.start)})
                    self.has_lost_its_start = bounds.start > 0
                self._target = bounds.stop

    def _bounds(self) -> range:
        """Returns the offsets up to the high watermark, as an open transaction may yet commit."""
        admin, partition = self._kafka.admin, self._partition
        starts = {partition: 0} if self._consumer.positions else admin.start_offsets([partition])
        ends = admin.end_offsets(starts)
        if not ends:
            raise UnavailableError(f"The leader of state topic {partition.topic} does not answer.")
        return range(starts[partition], ends[partition])

    def _check_target(self) -> None:
        """Marks the reader as caught up once it is at the topic's end, between transactions."""
        if self.is_current or self._target is None:
            return
        if self._consumer.positions[self._partition].offset < self._target:
            return
        if not self.restored and self._clock() - self._asked_at > self._fresh_for:
            # Meanwhile compaction may have dropped records in favour of ones past that end.
            self._target, self._fresh_for = None, min(2 * self._fresh_for, _MOST_FRESH)
        elif self._codec.between_transactions:
            self.is_current = self.restored = True

    def _decode(self, records: MessageBatch, index: int) -> None:
        """Passes one record to the codec, or stops the process with advice if it is unreadable."""
        if self.first_stamp is None:
            self.first_stamp = int(records.timestamps[index])
        headers: dict[str, Any] = dict(records.headers[index] or ())
        try:
            process, chunks = headers["process"].decode(), int(headers["chunks"])
            key, value = records.keys[index] or b"", records.values[index]
            self._codec.feed(_Chunk(key, value, process, chunks))
        except (KeyError, ValueError, UnreadableStateError) as error:
            offset, cause = records.offset(index), "the record is not from sketchwatch"
            if isinstance(error, UnreadableStateError):
                cause = str(error)
            raise SketchwatchError(
                f"State topic {self._partition.topic} cannot be used at offset {offset}: {cause}. "
                "It is left as it is. Use the release that wrote it; or set state.topic to a new "
                "name, and the windows are filled again from Kafka."
            ) from error


class TopicWriter:
    """This writes a checkpoint and its offsets in one Kafka transaction."""

    def __init__(self, kafka: Kafka, topic: str, prefix: str | None, codec: RecordCodec) -> None:
        self._kafka, self._topic, self._codec = kafka, topic, codec
        self._prefix = prefix or kafka.group_id
        self._process = secrets.token_hex(8)
        self._producer: Producer | None = None
        self.in_doubt = False
        """A transaction may still be open, or be committed unknown to this process."""

    def commit(self, checkpoint: Checkpoint, seed: int, fence: Fence | None) -> None:
        """Writes the checkpoint to the state topic in one transaction.

        One that counts any record needs `fence`, whose group metadata lets Kafka refuse a zombie.
        """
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
            # The records go before the offsets, which fence. Whoever is given a partition later
            # then finds them below the end of the topic, and waits for the outcome.
            producer.send(
                Record(key, value, {"process": process, "chunks": str(count)})
                for key, value, process, count in chunks
            )
            if fence is not None:
                producer.send_offsets(offsets, fence())
            producer.commit()
        self.in_doubt, self._producer = False, producer

    def connect(self) -> Producer:
        """Returns the producer. A new one makes Kafka settle what the last one left open."""
        if self._producer is None:
            id = f"{self._prefix}-{self._process}"
            with self._naming_permissions():
                self._producer = self._kafka.producer(self._topic, id, TRANSACTION_TIMEOUT)
            self.in_doubt = False
        return self._producer

    @contextmanager
    def _naming_permissions(self) -> Iterator[None]:
        """Turns a refusal by Kafka into an error that says which permission to grant."""
        try:
            yield
        except DeniedError as error:
            names = {"prefix": self._prefix, "topic": self._topic, "group": self._kafka.group_id}
            grant = _PERMISSIONS[error.resource].format_map(names)
            raise SketchwatchError(f"Not permitted to write checkpoints. Grant {grant}.") from error


def _seed(text: str) -> int:
    """Derives the sketches' hash seed from a text, so that replicas agree on it."""
    return int.from_bytes(hashlib.sha256(text.encode()).digest()[:7])
