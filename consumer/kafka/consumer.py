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

from consumer.kafka import interface
from consumer.kafka.clients import Clients, Watchdog, look_up
from consumer.kafka.interface import Fetched, MessageBatch, headers_of
from consumer.runtime import SketchwatchError, in_thread
from consumer.state.checkpoint import Partition, Position

log = logging.getLogger(__name__)

_BATCH_RECORDS = 2000
_BATCH_BYTES = 4 * 2**20
_WEIGH_EVERY = 61
_FIRST_GUESS_BYTES = 2**16
_NAP_MS = 2
_DIVERGED = re.compile(r"broker end offset is (\d+)")


FETCH_LIMITS = {
    "fetch.max.bytes": 2**18,
    "max.partition.fetch.bytes": 2**18,
    "queued.min.messages": 1000,
    "queued.max.messages.kbytes": 2**14,
    "fetch.queue.backoff.ms": 1,
}


class ConfluentConsumer(interface.Consumer):
    def __init__(self, clients: Clients, fetch_wait: int, watchdog: Watchdog) -> None:
        super().__init__()
        self._clients, self._watchdog = clients, watchdog
        self._settings = {**FETCH_LIMITS, "fetch.wait.max.ms": fetch_wait}
        self._client: Consumer | None = None
        self._known_topics: set[str] = set()
        self._record_bytes = _FIRST_GUESS_BYTES
        self._latest: Message | None = None

    def close(self) -> None:
        super().close()
        if self._client is not None:
            self._watchdog.forget(self.is_connected)
            in_thread(self._client.close)
            self._client = None

    def is_connected(self) -> bool:
        topics = [partition.topic for partition in islice(self.positions, 1)]
        return self._client is None or look_up(self._client, topics)

    def _start_fetching(self, positions: Mapping[Partition, Position]) -> None:
        if self._client is None:
            self._client = self._clients.consumer(self._settings)
            self._watchdog.watch(self.is_connected)
        self._client.incremental_assign(
            [_place(p, at.offset, at.leader_epoch) for p, at in positions.items()]
        )
        topics = {partition.topic for partition in positions}
        self._known_topics |= topics
        # After assigning: leader epochs are checked only when news of the leader comes in.
        look_up(self._client, topics)

    def _stop_fetching(self, partitions: Collection[Partition]) -> None:
        assert self._client is not None
        self._client.incremental_unassign([TopicPartition(*each) for each in partitions])

    def _fetch(self, timeout: float) -> Fetched:
        if self._client is None:
            time.sleep(timeout)
            return Fetched(MessageBatch([]))
        messages, events = self._gather(self._client, timeout)
        topics = self._known_topics
        sole_topic = next(iter(topics)) if len(topics) == 1 else None
        return _with_events(MessageBatch(messages, sole_topic).by_partition(), events)

    def _gather(self, client: Consumer, timeout: float) -> tuple[list[Message], list[Message]]:
        """Records and events. Only what is queued is taken, or a batch could be of any size."""
        deadline = time.monotonic() + timeout
        records: list[Message] = []
        events: list[Message] = []
        size = 0
        while len(records) < _BATCH_RECORDS and size < _BATCH_BYTES:
            room = min(_BATCH_RECORDS - len(records), _BATCH_BYTES // self._record_bytes + 1)
            taken = client.consume(room, 0)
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
        return self._record_bytes * len(records)

    def _wait(self, deadline: float) -> bool:
        """Whether there was time to. The nap is short only while records are known to be due."""
        left = deadline - time.monotonic()
        has_backlog = self._has_backlog()
        nap = max(min(_NAP_MS / 1000, left) if has_backlog else left, 0)
        time.sleep(nap)
        return left > 0

    def _has_backlog(self) -> bool:
        """Whether the last response left records in the log, as far as it told."""
        latest: Any = self._latest
        if latest is None or self._client is None:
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
    return Fetched(records, ends=ends, out_of_range=out_of_range, denied=denied)
