"""All that the service asks of Kafka.

`confluent.py` implements it with librdkafka, and the tests in memory. No sentinel
passes through it: an answer that Kafka did not give is absent, or is an UnavailableError.
"""

from abc import ABC, abstractmethod
from bisect import bisect_left
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from concurrent.futures import Future
from functools import cached_property
from itertools import accumulate, groupby, pairwise
from operator import itemgetter
from typing import Any, NamedTuple, Protocol, TypeVar

import numpy as np
from confluent_kafka import Message
from msgspec.structs import replace

from consumer.records import Headers, Times
from consumer.runtime import SketchwatchError
from consumer.state.checkpoint import Partition, Position
from sketches.arrays import run_starts

# Kafka's messages as a batch.

# Typed for error events too, which a batch never holds.
_Record: Any = Message


class Run(NamedTuple):
    """Neighbours in a batch that come from one partition."""

    partition: Partition
    start: int
    stop: int


class MessageBatch:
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
        return headers_of(self.messages)

    @cached_property
    def topics(self) -> list[str]:
        if self._sole_topic is not None:
            return [self._sole_topic] * len(self)
        return list(map(_Record.topic, self.messages))

    @cached_property
    def partitions(self) -> list[int]:
        return list(map(_Record.partition, self.messages))

    @cached_property
    def timestamps(self) -> Times:
        stamps = map(itemgetter(1), map(_Record.timestamp, self.messages))
        return np.fromiter(stamps, np.int64, len(self))

    @cached_property
    def runs(self) -> list[Run]:
        if not self.messages:
            return []
        numbers = np.fromiter(map(_Record.partition, self.messages), np.int32, len(self))
        edges = {*np.flatnonzero(run_starts(numbers)).tolist(), len(self)}
        if self._sole_topic is None:
            edges.update(accumulate(len(list(equal)) for _, equal in groupby(self.topics)))
        return [
            Run(Partition(_Record.topic(self.messages[start]), numbers.item(start)), start, stop)
            for start, stop in pairwise(sorted(edges))
        ]

    def offset(self, index: int) -> int:
        offset: int = _Record.offset(self.messages[index])
        return offset

    def index_of(self, offset: int, start: int, stop: int) -> int:
        """Where the records at or past an offset begin, within one run."""
        return bisect_left(self.messages, offset, start, stop, key=_Record.offset)

    def next_offsets(self) -> dict[Partition, int]:
        return {run.partition: self.offset(run.stop - 1) + 1 for run in self.runs}

    def by_partition(self) -> "MessageBatch":
        """With one run for each partition, since every run has a fixed cost."""
        messages: list[Message] = []
        runs = []
        for partition, own in groupby(sorted(self.runs), itemgetter(0)):
            first = len(messages)
            for _, start, stop in own:
                messages += self.messages[start:stop]
            runs.append(Run(partition, first, len(messages)))
        batch = MessageBatch(messages, self._sole_topic)
        batch.runs = runs
        return batch

    def select(self, runs: Sequence[Run]) -> "MessageBatch":
        """The runs are in order, and do not overlap."""
        if sum(run.stop - run.start for run in runs) == len(self):
            return self
        messages = [message for _, start, stop in runs for message in self.messages[start:stop]]
        return MessageBatch(messages, self._sole_topic)

    def part(self, start: int, stop: int) -> "MessageBatch":
        if stop - start == len(self):
            return self
        return MessageBatch(self.messages[start:stop], self._sole_topic)


def headers_of(messages: Sequence[Message]) -> list[Headers | None]:
    """A record with a header whose name is not UTF-8 reads as having no headers."""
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


T = TypeVar("T")

NO_TOPIC_ID = "A" * 22
"""What brokers before Kafka 2.8 report."""


def same_id(one: str, other: str) -> bool:
    """Whether two ids may be one topic's, or one cluster's. An upgrade can give either its id."""
    return one == other or not {one, other}.isdisjoint((NO_TOPIC_ID, ""))


class DeniedError(SketchwatchError):
    """A permission is missing."""

    def __init__(self, resource: str) -> None:
        super().__init__(f"Not permitted to use the {resource}.")
        self.resource = resource
        """`topic`, `group` or `transactional id`."""


class PolicyError(SketchwatchError):
    """The cluster does not allow a topic with these settings."""


class TopicListing(NamedTuple):
    cluster_id: str
    names: frozenset[str]


class Topic(NamedTuple):
    id: str
    leaders: tuple[int | None, ...]
    """Each partition's leader, by broker id. None while it has none."""

    @property
    def partitions(self) -> int:
        return len(self.leaders)


class Topics(NamedTuple):
    """A name that is in neither does not exist."""

    found: Mapping[str, Topic]
    denied: frozenset[str]


class StampedOffset(NamedTuple):
    offset: int
    timestamp: int


class Admin(Protocol):
    """Each call blocks for seconds at most, and any thread may make it.

    The offset look-ups leave out partitions whose leader does not answer. The other calls raise
    UnavailableError. A call that timed out is given longer the next time.
    """

    def list_topics(self) -> TopicListing: ...

    def describe_topics(self, names: Collection[str]) -> Topics: ...

    def topic_settings(self, name: str) -> Mapping[str, str]:
        """Those that the cluster tells, which may be none. May raise DeniedError."""

    def create_topic(self, name: str, settings: Mapping[str, str]) -> None:
        """With one partition, and up to three copies. May raise DeniedError or PolicyError."""

    def start_offsets(self, partitions: Collection[Partition]) -> dict[Partition, int]: ...

    def end_offsets(self, partitions: Collection[Partition]) -> dict[Partition, int]:
        """High watermarks, so past the records of open transactions too."""

    def offsets_at(self, times: Mapping[Partition, int]) -> dict[Partition, StampedOffset | None]:
        """The first record stamped at or after each time. None if there is no such record."""


class Fetched(NamedTuple):
    """This is what one poll of a consumer gave."""

    records: MessageBatch
    starts: Mapping[Partition, Position] = {}
    """The position from which each partition of `records` and `ends` was read."""
    ends: Mapping[Partition, int] = {}
    """The last stable offset of each partition that was read to its end."""
    out_of_range: Mapping[Partition, int | None] = {}
    """The partitions whose log lacks the position, each with where it diverged if that is known."""
    denied: Collection[str] = ()
    """The topics that may not be read."""
    is_backfill: bool = False
    """Whether these are old records, which a second consumer reads beside the live ones."""


class Consumer(ABC):
    """A consumer reads committed records, and is the one owner of its position in each partition.

    It joins no group and commits nothing. It connects when it is first given a partition, and
    can be used again after `close`.
    """

    def __init__(self) -> None:
        self.positions: dict[Partition, Position] = {}
        """The next record that `poll` will return of each assigned partition."""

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
        newest = {run.partition: run.stop - 1 for run in fetched.records.runs}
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
        """Stops fetching these partitions, and drops what was fetched ahead of them."""

    @abstractmethod
    def _fetch(self, timeout: float) -> Fetched:
        """Returns the next batch without its `starts`."""


class RebalanceListener(Protocol):
    def on_revoke(self, partitions: Collection[Partition]) -> None:
        """Nobody else is given these until the call returns."""

    def on_lost(self) -> None:
        """This member was put out of the group, and others may be reading already."""


class GroupMember(Protocol):
    """Takes part in a consumer group's rebalances, and fetches nothing."""

    def poll(
        self, topics: Collection[str], listener: RebalanceListener
    ) -> frozenset[Partition] | None:
        """Its share of these topics, or None until that is first known. Calls the listener."""

    def group_metadata(self) -> object:
        """What lets Kafka refuse the transaction of a former member.

        Raises UnavailableError if it is no member now.
        """

    def close(self) -> None: ...


class Record(NamedTuple):
    key: bytes
    value: bytes | None
    headers: Mapping[str, str]


class Producer(Protocol):
    """Writes one transaction at a time to the first partition of one topic.

    Calls raise UnavailableError or DeniedError. After that the outcome is unknown, and only a new
    producer with the same transactional id settles it.
    """

    def begin(self) -> None: ...

    def send(self, records: Iterable[Record]) -> None:
        """Returns once they are in the log."""

    def send_offsets(self, offsets: Mapping[Partition, int], group_metadata: object) -> None: ...

    def commit(self) -> None: ...


class OffsetReporter(Protocol):
    def report(self, offsets: Mapping[Partition, int]) -> None:
        """Commits them to a group that has no members, if it can. Neither blocks nor raises."""

    def close(self) -> None: ...


class Kafka(Protocol):
    """A cluster, as one configuration reaches it."""

    @property
    def group_id(self) -> str: ...

    @property
    def admin(self) -> Admin: ...

    def consumer(self, *, for_state: bool = False) -> Consumer:
        """Returns a new consumer. One for the state topic fetches more at once, and sooner."""

    def group_member(self) -> GroupMember: ...

    def producer(self, topic: str, transactional_id: str, timeout: int) -> Producer:
        """Kafka aborts a transaction that stays open for longer than `timeout`."""

    def offset_reporter(self, group: str) -> OffsetReporter: ...

    def in_background(self, requests: Callable[[], T]) -> Future[T]:
        """Runs a function that waits for Kafka, while the caller goes on."""

    def check_login(self) -> None:
        """Raises if a broker has refused the credentials, or its certificate was refused."""

    def check_connections(self) -> None:
        """Call it often. Raises StartOverError if a client has lost its brokers for good."""
