"""Declares all that the service asks of Kafka, and the batch in which records arrive.

`confluent.py` implements the interface with librdkafka, and the tests implement it in memory. An
answer that Kafka did not give is absent or is an UnavailableError, and never a special number.
"""

from abc import ABC, abstractmethod
from bisect import bisect_left
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from concurrent.futures import Future
from functools import cached_property, reduce
from itertools import groupby
from operator import iadd
from typing import Any, NamedTuple, Protocol, TypeVar

import numpy as np
from confluent_kafka import Message
from msgspec.structs import replace

from consumer.records import Headers, Times
from consumer.runtime import SketchwatchError
from consumer.state.checkpoint import Partition, Position

_Result = TypeVar("_Result")

# Message's methods are typed for error events too, which a batch never holds.
_Record: Any = Message


class PartitionSlice(NamedTuple):
    """The records of a batch from index `start` up to `stop` all come from this partition."""

    partition: Partition
    start: int
    stop: int


class MessageBatch:
    """A batch holds Kafka's messages, and gives their fields as columns when first asked."""

    def __init__(self, messages: Sequence[Message], sole_topic: str | None = None) -> None:
        self.messages = messages
        self._sole_topic = sole_topic

    def __len__(self) -> int:
        return len(self.messages)

    @cached_property
    def keys(self) -> list[bytes | None]:
        return list(map(_Record.key, self.messages))

    @cached_property
    def values(self) -> list[bytes | None]:
        return list(map(_Record.value, self.messages))

    @cached_property
    def headers(self) -> list[Headers | None]:
        return _headers_of(self.messages)

    @cached_property
    def topics(self) -> list[str]:
        return _joined([partition.topic] * (stop - start) for partition, start, stop in self.slices)

    @cached_property
    def partitions(self) -> list[int]:
        return list(map(_Record.partition, self.messages))

    @cached_property
    def timestamps(self) -> Times:
        return np.fromiter([each.timestamp()[1] for each in self.messages], np.int64, len(self))

    @cached_property
    def slices(self) -> list[PartitionSlice]:
        """Returns the batch cut into slices, wherever the partition changes."""
        return _slices_of((partition, list(run)) for partition, run in self._runs())

    def offset(self, index: int) -> int:
        offset: int = _Record.offset(self.messages[index])
        return offset

    def index_of(self, offset: int, start: int, stop: int) -> int:
        """Returns the index of the first record at or past an offset, within one slice."""
        return bisect_left(self.messages, offset, start, stop, key=_Record.offset)

    def next_offsets(self) -> dict[Partition, int]:
        """Returns the offset after the last record of each partition."""
        return {each.partition: self.offset(each.stop - 1) + 1 for each in self.slices}

    def by_partition(self) -> "MessageBatch":
        """Returns the batch with each partition's records together, as each slice has a cost."""
        grouped: dict[Partition, list[Message]] = defaultdict(list)
        for partition, run in self._runs():
            grouped[partition] += run
        batch = MessageBatch(_joined(grouped.values()), self._sole_topic)
        batch.slices = _slices_of(grouped.items())
        return batch

    def select(self, slices: Sequence[PartitionSlice]) -> "MessageBatch":
        """Returns a batch of only these slices, which must be in order and must not overlap."""
        if sum(each.stop - each.start for each in slices) == len(self):
            return self
        messages = _joined(self.messages[start:stop] for _, start, stop in slices)
        return MessageBatch(messages, self._sole_topic)

    def between(self, start: int, stop: int) -> "MessageBatch":
        """Returns a batch of the records from index `start` up to `stop`."""
        if stop - start == len(self):
            return self
        return MessageBatch(self.messages[start:stop], self._sole_topic)

    def _runs(self) -> Iterator[tuple[Partition, Iterator[Message]]]:
        """Yields each run of neighbouring messages that come from one partition."""
        topics: Iterable[tuple[str, Iterable[Message]]] = groupby(self.messages, _Record.topic)
        if self._sole_topic is not None:
            topics = [(self._sole_topic, self.messages)]
        for topic, messages in topics:
            for number, run in groupby(messages, _Record.partition):
                yield Partition(topic, number), run


def _joined(parts: Iterable[Sequence[Any]]) -> list[Any]:
    """Returns the sequences as one list, in a fraction of the time that `chain` takes."""
    return reduce(iadd, parts, [])


def _slices_of(runs: Iterable[tuple[Partition, list[Message]]]) -> list[PartitionSlice]:
    """Returns the index range that each partition's messages take when joined into one batch."""
    slices, start = [], 0
    for partition, run in runs:
        slices.append(PartitionSlice(partition, start, start + len(run)))
        start += len(run)
    return slices


def _headers_of(messages: Sequence[Message]) -> list[Headers | None]:
    """Returns each message's headers. One with a name that is not UTF-8 reads as having none."""
    headers: list[Any] = []
    # Through `map`, since a direct call can return a half-built list in place of raising.
    pending = map(Message.headers, messages)
    while len(headers) < len(messages):
        try:
            headers.extend(pending)
        except (SystemError, UnicodeDecodeError):
            # The message keeps that list, and looking into it crashes the interpreter.
            messages[len(headers)].set_headers([])
            headers.append(None)
    return headers


def key_and_header_bytes(message: Message) -> int:
    """Returns the bytes that a message holds beside its value, whose size `len` gives."""
    total = len(message.key() or b"")
    for name, value in _headers_of([message])[0] or ():
        total += len(name) + len(value or b"")
    return total


NO_TOPIC_ID = "A" * 22
"""Brokers before Kafka 2.8 report this as the id of every topic."""


def same_id(one: str, other: str) -> bool:
    """Returns whether two topic or cluster ids match, or one is unset, as before an upgrade."""
    return one == other or not {one, other}.isdisjoint((NO_TOPIC_ID, ""))


class DeniedError(SketchwatchError):
    """A permission is missing."""

    def __init__(self, resource: str) -> None:
        super().__init__(f"Not permitted to use the {resource}.")
        self.resource = resource
        """This is `topic`, `group` or `transactional id`."""


class PolicyError(SketchwatchError):
    """The cluster does not allow a topic with these settings."""


class TopicListing(NamedTuple):
    cluster_id: str
    names: frozenset[str]


class Topic(NamedTuple):
    id: str
    leaders: tuple[int | None, ...]
    """These are the broker ids of the partitions' leaders, with None where there is none."""

    @property
    def partitions(self) -> int:
        return len(self.leaders)


class Topics(NamedTuple):
    """These are described topics. One that is neither found nor denied does not exist."""

    found: Mapping[str, Topic]
    denied: frozenset[str]


class StampedOffset(NamedTuple):
    offset: int
    timestamp: int


class Admin(Protocol):
    """This asks about topics and offsets. A call blocks for seconds at most, on any thread.

    The offset look-ups leave out partitions whose leader does not answer. The other calls raise
    UnavailableError. A call that timed out is given longer the next time.
    """

    def list_topics(self) -> TopicListing: ...

    def describe_topics(self, names: Collection[str]) -> Topics: ...

    def topic_settings(self, name: str) -> Mapping[str, str]:
        """Returns the settings that the cluster tells, if any. It may raise DeniedError."""

    def create_topic(self, name: str, settings: Mapping[str, str]) -> None:
        """Creates one partition with up to 3 replicas, or raises DeniedError or PolicyError."""

    def start_offsets(self, partitions: Collection[Partition]) -> dict[Partition, int]: ...

    def end_offsets(
        self, partitions: Collection[Partition], *, committed: bool = False
    ) -> dict[Partition, int]:
        """Returns the high watermarks, or with `committed` the last stable offsets."""

    def offsets_at(self, times: Mapping[Partition, int]) -> dict[Partition, StampedOffset | None]:
        """Returns the first record stamped at or after each time, or None if there is none."""


class Timeline(NamedTuple):
    """A partition's log had reached each of these offsets at the time beside it. Both ascend."""

    offsets: Times
    times: Times


class Visit(NamedTuple):
    """A visit is one sample: it reads the offsets of `run`, which stand for all of `stratum`."""

    partition: Partition
    run: range
    stratum: range
    phase: float = 0
    """This random fraction decides which records' weights are rounded up."""
    timeline: Timeline | None = None
    """This dates the offsets. Only a backlog needs it, as there `stratum` may span minutes."""
    holes: float = 0
    """This share of the offsets may hold no record, going by this run and its topic's last ones."""

    @property
    def is_sample(self) -> bool:
        """Returns whether only some of the offsets that it stands for are read."""
        return self.run != self.stratum


class Fetched(NamedTuple):
    """This is what one poll of a consumer gave. Each partition that it names is assigned."""

    records: MessageBatch
    """The records of each partition lie together, in one slice."""
    starts: Mapping[Partition, Position] = {}
    """Each partition of `records` and `ends` was read from this position."""
    ends: Mapping[Partition, int] = {}
    """These partitions were read to their end, which is this last stable offset."""
    out_of_range: Mapping[Partition, int | None] = {}
    """These partitions' logs lack the position. Each has the offset where it diverged, if known."""
    denied: Collection[str] = ()
    """These topics may not be read."""
    is_backfill: bool = False
    """This marks old records, which a second consumer reads beside the live ones."""
    visits: Mapping[Partition, Visit] = {}
    """The records of these partitions are a sample of those from `starts` to `ends`."""


class Consumer(ABC):
    """A consumer reads committed records, and is the one owner of its position in each partition.

    It joins no group and commits nothing. It connects when it is first given a partition, and
    can be used again after `close`.
    """

    def __init__(self) -> None:
        self.positions: dict[Partition, Position] = {}
        """`poll` goes on from here in each assigned partition."""

    def seek(self, wanted: Mapping[Partition, Position]) -> None:
        """Reads only these partitions from now on, each from the given position.

        A partition that is at that offset already keeps the records that were fetched ahead.
        """
        current = self.positions.items()
        self.unassign([p for p, at in current if p not in wanted or wanted[p].offset != at.offset])
        if added := {p: at for p, at in sorted(wanted.items()) if p not in self.positions}:
            self._start_fetching(added)
            self.positions |= added

    def unassign(self, partitions: Iterable[Partition]) -> None:
        """Stops reading those of the partitions that are assigned."""
        if assigned := [partition for partition in partitions if partition in self.positions]:
            self._stop_fetching(assigned)
            for partition in assigned:
                del self.positions[partition]

    def poll(self, timeout: float) -> Fetched:
        """Returns the next batch, after `timeout` seconds at most, and moves the positions on."""
        fetched, positions = self._fetch(timeout), self.positions
        newest = {each.partition: each.stop - 1 for each in fetched.records.slices}
        starts = {partition: positions[partition] for partition in (*newest, *fetched.ends)}
        for partition, index in newest.items():
            record: Any = fetched.records.messages[index]
            _, stamp = record.timestamp()
            positions[partition] = replace(
                starts[partition],
                offset=record.offset() + 1,
                leader_epoch=record.leader_epoch(),
                stamp=stamp if stamp >= 0 else starts[partition].stamp,
            )
        # Transaction markers and aborted records take offsets too, and only the end tells of them.
        for partition, end in fetched.ends.items():
            if end > positions[partition].offset:
                positions[partition] = replace(positions[partition], offset=end, leader_epoch=None)
        return fetched._replace(starts=starts)

    def close(self) -> None:
        """Stops reading all partitions, and gives up the connections."""
        self.unassign(self.positions)

    @abstractmethod
    def _start_fetching(self, positions: Mapping[Partition, Position]) -> None: ...

    @abstractmethod
    def _stop_fetching(self, partitions: Collection[Partition]) -> None:
        """Stops fetching these partitions, and discards their prefetched records."""

    @abstractmethod
    def _fetch(self, timeout: float) -> Fetched:
        """Returns the next batch for `poll`, which adds the positions that it was read from."""


class RebalanceListener(Protocol):
    def on_revoke(self, partitions: Collection[Partition]) -> None:
        """Lets go of these partitions. No other member is given them until the call returns."""

    def on_lost(self) -> None:
        """Lets go of everything, as the member was evicted and others may be reading already."""


class GroupMember(Protocol):
    """A member takes part in a consumer group's rebalances, and fetches nothing."""

    def poll(
        self, topics: Collection[str], listener: RebalanceListener
    ) -> frozenset[Partition] | None:
        """Returns the partitions assigned, or None until known. A rebalance calls `listener`."""

    def group_metadata(self) -> object:
        """Returns what lets Kafka refuse the transaction of a former member.

        Raises UnavailableError if it is no member now.
        """

    def close(self) -> None: ...


class Record(NamedTuple):
    key: bytes
    value: bytes | None
    headers: Mapping[str, str]


class Producer(Protocol):
    """A producer writes one transaction at a time to the first partition of one topic.

    Calls raise UnavailableError or DeniedError. After that the outcome is unknown, and only a new
    producer with the same transactional id settles it.
    """

    def begin(self) -> None: ...

    def send(self, records: Iterable[Record]) -> None:
        """Writes the records, and returns once they are in the log."""

    def send_offsets(self, offsets: Mapping[Partition, int], group_metadata: object) -> None: ...

    def commit(self) -> None: ...


class OffsetReporter(Protocol):
    def report(self, offsets: Mapping[Partition, int]) -> None:
        """Commits offsets for lag tools to see, if it can. It neither blocks nor raises."""

    def close(self) -> None: ...


class Kafka(Protocol):
    """This is a cluster as one configuration reaches it, and it makes the clients."""

    @property
    def group_id(self) -> str: ...

    @property
    def admin(self) -> Admin: ...

    def consumer(self, *, for_state: bool = False, for_visits: bool = False) -> Consumer:
        """Returns a new consumer. It fetches more at once for stored state, less for samples."""

    def group_member(self) -> GroupMember: ...

    def producer(self, topic: str, transactional_id: str, timeout: int) -> Producer:
        """Returns a new producer. Kafka aborts its transactions if they outlast `timeout`."""

    def offset_reporter(self, group: str) -> OffsetReporter: ...

    def in_background(self, requests: Callable[[], _Result]) -> Future[_Result]:
        """Runs a function that waits for Kafka, while the caller goes on."""

    def check_login(self) -> None:
        """Raises if a broker has refused the credentials, or its certificate was refused."""

    def check_connections(self) -> None:
        """Raises StartOverError if a client has lost its brokers for good. Call it often."""
