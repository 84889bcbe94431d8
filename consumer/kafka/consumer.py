"""Reads partitions from given positions with librdkafka, in batches of bounded size."""

import logging
import re
import time
from collections.abc import Collection, Mapping, Sequence
from contextlib import suppress
from itertools import compress, islice
from operator import not_
from typing import Any

from confluent_kafka import Consumer, KafkaError, KafkaException, Message, TopicPartition

from consumer.kafka.batch import MessageBatch, headers_of
from consumer.kafka.clients import Clients, look_up
from consumer.kafka.interface import Fetched
from consumer.kafka.prefetch import Prefetch
from consumer.kafka.threads import in_thread
from consumer.kafka.watchdog import Watchdog
from consumer.model.checkpoint import Partition, Position
from consumer.model.clock import steady_clock
from consumer.model.errors import SketchwatchError, UnavailableError

log = logging.getLogger(__name__)

_BATCH_RECORDS = 2000
_BATCH_BYTES = 4 * 2**20
_WEIGH_EVERY = 61
_FIRST_GUESS_BYTES = 2**16
_NAP_MS = 2
_DIVERGED = re.compile(r"broker end offset is (\d+)")


class ConfluentConsumer:
    """A client's limits are fixed when it is made, so it is replaced when they are to change."""

    def __init__(self, clients: Clients, fetch_wait: int, watchdog: Watchdog) -> None:
        self._clients = clients
        self._fetch_wait = fetch_wait
        self._prefetch = Prefetch(steady_clock)
        self._limits = self._prefetch.limits
        self._client = self._new_client()
        self._next: dict[Partition, TopicPartition] = {}
        """Where each assigned partition goes on after the records that were handed out."""
        self._known_topics: set[str] = set()
        self._record_bytes = _FIRST_GUESS_BYTES
        self._latest: Message | None = None
        self._watchdog = watchdog
        watchdog.watch(self.is_connected)

    def assign(self, positions: Mapping[Partition, Position]) -> None:
        starts = {p: _place(p, at.offset, at.leader_epoch) for p, at in sorted(positions.items())}
        self._next |= starts
        self._start(list(starts.values()))

    def unassign(self, partitions: Collection[Partition]) -> None:
        self._client.incremental_unassign([self._next.pop(p) for p in partitions])

    def poll(self, timeout: float) -> Fetched:
        if self._prefetch.limits != self._limits:
            self._replace_client()
        messages, events = self._gather(timeout)
        topics = self._known_topics
        sole_topic = next(iter(topics)) if len(topics) == 1 else None
        records = MessageBatch(messages, sole_topic).by_partition()
        for partition, last in records.last_of_each().items():
            self._next[partition] = _place(partition, (last.offset() or 0) + 1, last.leader_epoch())
        if self._prefetch.limits.queue_records < self._limits.queue_records:
            self._replace_client()  # or its queue would go on filling while these are counted
        return _with_events(records, events)

    def close(self) -> None:
        self._watchdog.forget(self.is_connected)
        in_thread(self._client.close)

    def is_connected(self) -> bool:
        return look_up(self._client, [partition.topic for partition in islice(self._next, 1)])

    def _new_client(self) -> Consumer:
        settings = self._prefetch.limits.settings()
        return self._clients.consumer({**settings, "fetch.wait.max.ms": self._fetch_wait})

    def _replace_client(self) -> None:
        try:
            old, self._client = self._client, self._new_client()
        except UnavailableError:
            return
        self._limits = self._prefetch.limits
        log.debug("Fetching with %s.", self._limits)
        old.incremental_unassign(list(self._next.values()))
        in_thread(old.close)
        self._prefetch.restart()
        self._start(list(self._next.values()))

    def _start(self, places: list[TopicPartition]) -> None:
        self._client.incremental_assign(places)
        topics = {place.topic for place in places}
        self._known_topics |= topics
        # After assigning: leader epochs are checked only when news of the leader comes in.
        look_up(self._client, topics)

    def _gather(self, timeout: float) -> tuple[list[Message], list[Message]]:
        """Records and events. Only what is queued is taken, or a batch could be of any size."""
        deadline = time.monotonic() + timeout
        records: list[Message] = []
        events: list[Message] = []
        size = 0
        while len(records) < _BATCH_RECORDS and size < _BATCH_BYTES:
            room = min(_BATCH_RECORDS - len(records), _BATCH_BYTES // self._record_bytes + 1)
            taken = self._client.consume(room, 0)
            is_drained = len(taken) < room
            if any(map(Message.error, taken)):
                errors = list(map(Message.error, taken))
                events += compress(taken, errors)
                taken = list(compress(taken, map(not_, errors)))
            if taken:
                records += taken
                size += self._weigh(taken)
            if is_drained and not self._wait(deadline):
                break
        return records, events

    def _weigh(self, records: Sequence[Message]) -> int:
        """Their unpacked bytes, judged by a sample."""
        sample = records[::-_WEIGH_EVERY]
        headers = (header for some in headers_of(sample) for header in some or ())
        extra = sum(len(record.key() or b"") for record in sample)
        extra += sum(len(name) + len(value or b"") for name, value in headers)
        self._record_bytes = (extra + sum(map(len, sample))) // len(sample) + 1
        self._latest = records[-1]
        size = self._record_bytes * len(records)
        self._prefetch.note_records(size, extra // len(sample))
        return size

    def _wait(self, deadline: float) -> bool:
        """Whether there was time to. The nap is short only while records are known to be due."""
        left = deadline - time.monotonic()
        has_backlog = self._has_backlog()
        nap = max(min(_NAP_MS / 1000, left) if has_backlog else left, 0)
        time.sleep(nap)
        self._prefetch.note_wait(round(nap * 1000), has_backlog)
        return left > 0

    def _has_backlog(self) -> bool:
        """Whether the last response left records in the log, as far as it told."""
        latest: Any = self._latest
        if latest is None:
            return False
        place = TopicPartition(latest.topic(), latest.partition())
        with suppress(KafkaException):
            _, end = self._client.get_watermark_offsets(place, cached=True)
            return bool(end > latest.offset() + 2)  # one more offset may be a marker
        return False


def _place(partition: Partition, offset: int, leader_epoch: int | None) -> TopicPartition:
    return TopicPartition(
        *partition, offset, leader_epoch=-1 if leader_epoch is None else leader_epoch
    )


def _with_events(records: MessageBatch, events: list[Message]) -> Fetched:
    ends: dict[Partition, int] = {}
    out_of_range: dict[Partition, int | None] = {}
    denied: set[str] = set()
    for event in events:
        error = event.error()
        assert error is not None
        partition = Partition(event.topic() or "", event.partition() or 0)
        if error.code() == KafkaError._PARTITION_EOF:
            ends[partition] = max(event.offset() or 0, 0)
        elif error.code() == KafkaError._AUTO_OFFSET_RESET:
            diverged = _DIVERGED.search(error.str())
            out_of_range[partition] = int(diverged[1]) if diverged else None
        elif error.code() == KafkaError.TOPIC_AUTHORIZATION_FAILED:
            denied.add(partition.topic)
        elif error.fatal():
            raise SketchwatchError(f"The Kafka client has failed: {error.str()}")
        elif error.code() != KafkaError.GROUP_AUTHORIZATION_FAILED:  # no group is used here
            log.warning("Reading from Kafka: %s", error.str())
    return Fetched(records, ends, out_of_range, denied)
