"""Reads partitions from given positions with librdkafka, in batches of bounded size."""

import logging
import re
import time
from collections.abc import Collection, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import compress, islice
from operator import not_
from typing import Any

from confluent_kafka import Consumer, KafkaError, KafkaException, Message, TopicPartition

from consumer.kafka.clients import Clients, Watchdog, look_up
from consumer.kafka.interface import Fetched, MessageBatch, headers_of
from consumer.runtime import (
    MINUTE,
    Clock,
    SketchwatchError,
    Timer,
    UnavailableError,
    in_thread,
    steady_clock,
)
from consumer.state.checkpoint import Partition, Position

# How much a consumer may fetch ahead, so that its memory does not follow the traffic.
#
# librdkafka limits a response by its compressed size, and unpacks all of it at once: 2 MiB of
# padded records can be gigabytes. So responses stay small, and grow only while a backlog waits for
# the network. Each then holds less than is counted in one round trip, however well it was packed.
#
# Its queue is limited by the bytes of values alone, so large keys and headers shorten it. It can
# fill before one record has been looked at, so it is short until the first ones have been.

_STEP = 4
_LEAST_RESPONSE, _MOST_RESPONSE = 2**15, 2**21
_MOST_UNPACKED_RESPONSE = 2**25
_LEAST_QUEUE, _MOST_QUEUE = 16, 2**16
_QUEUE_BYTES = 2**25
_LEAST_BATCH_BYTES = 64  # the header of a record batch, which is never compressed
_REVIEW_EVERY = 200
_TOLERATED_WAITING = 0.1


@dataclass(frozen=True)
class PrefetchLimits:
    response_bytes: int = _LEAST_RESPONSE
    queue_records: int = _MOST_QUEUE

    def settings(self) -> dict[str, int]:
        # A response is queued whole, and each batch in it may unpack to one huge record.
        response_bytes = min(self.response_bytes, self.queue_records * _LEAST_BATCH_BYTES)
        return {
            "fetch.max.bytes": response_bytes,
            "max.partition.fetch.bytes": response_bytes,
            "queued.min.messages": self.queue_records,
            "queued.max.messages.kbytes": 2**14,
            # Fetching stops for this long whenever the queue is full.
            "fetch.queue.backoff.ms": 10,
        }


class Prefetch:
    def __init__(self, clock: Clock) -> None:
        self.limits = PrefetchLimits(queue_records=_LEAST_QUEUE)
        self._has_seen_records = False
        self._clock = clock
        self._relax_timer = Timer(MINUTE, clock)
        self.restart()

    def restart(self) -> None:
        """Begins a new measurement with the next records."""
        self._since: int | None = None
        self._waited = self._burst = self._largest_burst = 0

    def note_records(self, unpacked_bytes: int, key_and_header_bytes_each: int) -> None:
        if self._since is None:
            self._since = self._clock()
        self._burst += unpacked_bytes
        queue = self.limits.queue_records if self._has_seen_records else _MOST_QUEUE
        self._has_seen_records = True
        while queue > _LEAST_QUEUE and queue * key_and_header_bytes_each > _QUEUE_BYTES:
            queue //= _STEP
        self._change(queue_records=queue)

    def note_wait(self, duration: int, has_backlog: bool) -> None:
        """The queue was empty, so all responses so far have been taken."""
        if self._relax_timer.is_due and self._has_seen_records:
            self._change(
                response_bytes=max(self.limits.response_bytes // _STEP, _LEAST_RESPONSE),
                queue_records=min(self.limits.queue_records * _STEP, _MOST_QUEUE),
            )
        if self._since is None or not has_backlog:
            self.restart()
            return
        self._waited += duration
        self._largest_burst, self._burst = max(self._largest_burst, self._burst), 0
        if (elapsed := self._clock() - self._since) >= _REVIEW_EVERY:
            starved = self._waited > _TOLERATED_WAITING * elapsed
            if starved and self._largest_burst * _STEP <= _MOST_UNPACKED_RESPONSE:
                self._change(response_bytes=min(self.limits.response_bytes * _STEP, _MOST_RESPONSE))
            self.restart()

    def _change(self, **limits: int) -> None:
        changed = replace(self.limits, **limits)
        if changed != self.limits:
            self.limits = changed
            self._relax_timer.set(MINUTE)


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
