"""Entries as records of the state topic.

A record's key is its entry's key, `#` and a chunk number. Its headers name the process that
wrote it and say how many chunks the entry has. A commit record ends each transaction.
"""

import logging
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import msgspec

from consumer.kafka.interface import Admin, DeniedError, PolicyError
from consumer.runtime import (
    DAY,
    HOUR,
    MINUTE,
    NEVER,
    SketchwatchError,
    UnavailableError,
    UsageError,
)
from consumer.state.checkpoint import Checkpoint
from consumer.state.store import UnreadableStateError, add_entry, body_of, entries_of, entry

CHUNK_BYTES = 512 * 1024
_COMMIT = b'["commit",'


class Chunk(NamedTuple):
    key: bytes
    value: bytes | None
    process: str
    chunks: int


class CommitRecord(msgspec.Struct, frozen=True):
    group: str
    seed: int | None = None
    """Absent in format 1."""


class RecordCodec:
    """Turns checkpoints into records, and a log of records back into checkpoints."""

    def __init__(self) -> None:
        self._chunk_counts: dict[bytes, int] = {}
        self._unfinished: dict[str, list[Chunk]] = {}
        """The processes that are in mid-transaction, and the chunks of their current entry."""
        self._read = Checkpoint()
        self.last_commit = CommitRecord("")

    @property
    def between_transactions(self) -> bool:
        return not self._unfinished

    def encode(self, checkpoint: Checkpoint, process: str, by: CommitRecord) -> Iterator[Chunk]:
        commit = entry("commit", process, body=by)
        for key, value in (*entries_of(checkpoint, process), commit):
            if value is None:
                chunks: list[bytes | None] = [None] * self._chunk_counts.get(key, 1)
            else:
                chunks = [value[at : at + CHUNK_BYTES] for at in range(0, len(value), CHUNK_BYTES)]
                self._remember(key, len(chunks))
            for number, chunk in enumerate(chunks):
                yield Chunk(b"%s#%d" % (key, number), chunk, process, len(chunks))

    def feed(self, record: Chunk) -> None:
        key, _, number = record.key.rpartition(b"#")
        if not number.isdigit():
            raise UnreadableStateError("it holds records that are not sketchwatch's")
        chunks = self._unfinished.setdefault(record.process, [])
        if record.value is None:
            self._chunk_counts.pop(key, None)
            add_entry(self._read, key, None)
        elif key.startswith(_COMMIT):
            del self._unfinished[record.process]
            self.last_commit = msgspec.msgpack.decode(body_of(key, record.value), type=CommitRecord)
        else:
            self._remember(key, record.chunks)
            # Compaction may have taken some chunks of a retired entry. The rest are dropped here.
            if not chunks or chunks[-1].key != b"%s#%d" % (key, int(number) - 1):
                chunks.clear()
            chunks.append(record)
            if len(chunks) == record.chunks:
                add_entry(self._read, key, b"".join(chunk.value or b"" for chunk in chunks))
                chunks.clear()

    def take(self) -> list[Checkpoint]:
        """All that has been read since the last call."""
        read, self._read = self._read, Checkpoint()
        return [read] if read != self._read else []

    def _remember(self, key: bytes, chunks: int) -> None:
        if chunks > 1:
            self._chunk_counts[key] = chunks


# Creates the state topic, and refuses one whose settings would break a promise.

log = logging.getLogger(__name__)

_LEAST_RETENTION = 70 * DAY  # so that an edit can add any calendar window
# All that Amazon MSK Serverless lets a topic have, of those below.
_PORTABLE = ("cleanup.policy", "retention.", "max.message.bytes", "message.timestamp.type")


@dataclass(frozen=True)
class StateTopic:
    name: str
    id: str
    cluster_id: str
    retention: int | None
    """None if the cluster does not tell."""


@dataclass(frozen=True)
class _TopicSetting:
    name: str
    value: str | int
    accepts: Callable[[str], bool] = lambda _: True
    harm: str = ""
    is_fatal: bool = False


def _settings(reach: int, deletes: bool = True) -> list[_TopicSetting]:
    return [
        _TopicSetting(
            "cleanup.policy",
            "compact,delete",
            lambda value: _policies(value) == {"compact", "delete"},
            "replaced panes or old entries pile up, so starting gets slow",
        ),
        _TopicSetting(
            "retention.ms",
            max(2 * reach, _LEAST_RETENTION),
            lambda value: not deletes or not 0 <= int(value) < reach + HOUR,
            "it must be an hour longer than any pane is needed",
            is_fatal=True,
        ),
        _TopicSetting(
            "retention.bytes",
            -1,
            lambda value: not deletes or int(value) < 0,
            "live panes could be deleted",
            is_fatal=True,
        ),
        _TopicSetting(
            "max.message.bytes",
            2 * CHUNK_BYTES,
            lambda value: int(value) >= CHUNK_BYTES + 4096,
            "checkpoints would be refused",
            is_fatal=True,
        ),
        _TopicSetting(
            "unclean.leader.election.enable",
            "false",
            lambda value: value == "false",
            "stored checkpoints could vanish",
            is_fatal=True,
        ),
        _TopicSetting(
            "segment.ms",
            10 * MINUTE,
            lambda value: int(value) <= DAY,
            "the newest segment is never compacted, so starting gets slow",
        ),
        _TopicSetting("min.compaction.lag.ms", MINUTE),
        _TopicSetting("segment.bytes", 64 * 2**20),
        _TopicSetting("min.cleanable.dirty.ratio", "0.2"),
        _TopicSetting("delete.retention.ms", 10 * MINUTE),
        _TopicSetting("message.timestamp.type", "LogAppendTime"),
    ]


def prepare(admin: Admin, name: str, reach: int, *, create: bool) -> StateTopic:
    """`reach` is how long the oldest pane is needed. Raises UnavailableError to be tried again."""
    try:
        cluster_id = admin.list_topics().cluster_id
        topics = admin.describe_topics([name])
        if topics.denied:
            raise DeniedError("topic")
        if name not in topics.found:
            if not create:
                raise UnavailableError(f"No ingesting replica has made state topic {name} yet.")
            _create(admin, name, reach)
            raise UnavailableError(f"Waiting for the new state topic {name}.")
        actual = admin.topic_settings(name)
    except DeniedError as error:
        raise SketchwatchError(
            f"Not permitted to use state topic {name}. Grant Describe, DescribeConfigs and Read on "
            "it; to ingesting replicas also Write, and Create if it does not exist."
        ) from error
    if (partitions := topics.found[name].partitions) != 1:
        raise UsageError(
            f"State topic {name} has {partitions} partitions, and must have one, so that all "
            "replicas see checkpoints in one order. Set state.topic to a new name."
        )
    return StateTopic(name, topics.found[name].id, cluster_id, _check(name, actual, reach))


def _create(admin: Admin, name: str, reach: int) -> None:
    settings = {setting.name: str(setting.value) for setting in _settings(reach)}
    portable = {name: value for name, value in settings.items() if name.startswith(_PORTABLE)}
    try:
        try:
            admin.create_topic(name, settings)
        except PolicyError:
            admin.create_topic(name, portable)
    except PolicyError as error:
        raise SketchwatchError(
            f"Kafka refuses to create state topic {name}: {error}. "
            "Create it yourself, as docs/scaling.md shows."
        ) from error
    log.info("Created state topic %s.", name)


def _check(name: str, actual: Mapping[str, str], reach: int) -> int | None:
    """Returns the topic's retention."""
    deletes = "delete" in _policies(actual.get("cleanup.policy", "delete"))
    wrong = [
        s for s in _settings(reach, deletes) if s.name in actual and not s.accepts(actual[s.name])
    ]
    if fatal := [setting for setting in wrong if setting.is_fatal]:
        raise UsageError(f"State topic {name} has harmful settings:{_advice(name, fatal, actual)}")
    if wrong:
        log.warning("State topic %s could be set better:%s", name, _advice(name, wrong, actual))
    if "retention.ms" not in actual:
        log.warning("The cluster does not tell the settings of %s. Check them by hand.", name)
        return None
    retention = int(actual["retention.ms"])
    return retention if deletes and retention >= 0 else NEVER


def _advice(name: str, wrong: Sequence[_TopicSetting], actual: Mapping[str, str]) -> str:
    reasons = "".join(f"\n  {s.name} is {actual[s.name]}: {s.harm}" for s in wrong)
    fix = ",".join(
        f"{s.name}=[{s.value}]" if "," in str(s.value) else f"{s.name}={s.value}" for s in wrong
    )
    return (
        f"{reasons}\nIf the topic is sketchwatch's own, fix it with:\n  kafka-configs.sh "
        f"--bootstrap-server BROKER --alter --topic {name} --add-config '{fix}'"
    )


def _policies(value: str) -> set[str]:
    return set(value.replace(" ", "").split(","))
