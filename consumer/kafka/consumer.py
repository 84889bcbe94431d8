"""Reads partitions with librdkafka, in batches of bounded size and in bounded memory.

Two things in librdkafka could make memory follow the traffic:

- It limits a response by its compressed size, and then unpacks all of it at once. A record batch
  can unpack to thousands of times its size. So a client gets either small responses, or larger ones
  with a cap on the size of record batches. One that meets its cap stops there, and a client without
  a cap takes over.
- It limits its queue by the bytes of values alone. So the queue is short until the traffic needs a
  long one, and until keys and headers have been seen to be small.
"""

import logging
import re
import time
from collections.abc import Collection, Mapping
from contextlib import suppress
from itertools import islice

import confluent_kafka
from confluent_kafka import KafkaError, KafkaException, Message, TopicPartition

from consumer.kafka.clients import CAP, Clients, is_at_cap, is_fatal, look_up
from consumer.kafka.interface import Consumer, Fetched, MessageBatch, key_and_header_bytes
from consumer.runtime import SECOND, SketchwatchError, Timer
from consumer.state.checkpoint import Partition, Position

log = logging.getLogger(__name__)

_RESPONSE_BYTES = 48 * 2**10
_CAPPED_RESPONSE_BYTES = 160 * 2**10
_CAP_BYTES = 192 * 2**10  # it applies to a whole response too, with its list of partitions
_LARGE_KEY_RESPONSE_BYTES = 12 * 2**10
_COSTLY_RESPONSE_BYTES = 192 * 2**10  # where a fetch is slow, however little it brings
_DISTANT_SECONDS = 0.02
_MANY_PARTITIONS = 256  # every request and response lists them all, which takes milliseconds
_STATE_RESPONSE_BYTES = 4 * 2**20  # stored panes are compressed already, so they do not grow

_SHORT_QUEUE, _LONG_QUEUE = 16, 12_000
_LARGE_KEY_BYTES = 4 * 2**10
_LARGE_RECORD_BYTES = 2**13
_BUSY_BATCH_BYTES = 2**18
_BUSY_BATCH_RECORDS = 2000

_BATCH_RECORDS = 8000  # each batch has a fixed cost, but more would not fit the CPU cache
# Records are copied before their size is known, and may have 1 MB each. Only the last of those
# that are taken together is weighed, so a prime keeps that out of step with any pattern in them.
_TAKEN_AT_ONCE = 101
_BATCH_BYTES = 4 * 2**20
_REVIEW_PERIOD = 10 * SECOND
_DIVERGED = re.compile(r"broker end offset is (-?\d+)")


def fetch_settings(response_bytes: int, queue_records: int) -> dict[str, int]:
    """Returns the librdkafka properties that limit how much a consumer fetches ahead."""
    return {
        "fetch.max.bytes": response_bytes,
        "max.partition.fetch.bytes": max(response_bytes, 1),
        "queued.min.messages": queue_records,
        "queued.max.messages.kbytes": 2**14,
        # Fetching sleeps this long at a time while the queue is full, and each waking costs CPU.
        "fetch.queue.backoff.ms": 1 if queue_records < _LONG_QUEUE else 5,
    }


# One response brings about a batch of each of several partitions. The next is asked for only some
# milliseconds after it has been taken, by when partitions whose sample it ended are unassigned.
_VISIT_SETTINGS = {
    **fetch_settings(_COSTLY_RESPONSE_BYTES, queue_records=1),
    "max.partition.fetch.bytes": 16 * 2**10,
    "fetch.queue.backoff.ms": 5,
    "fetch.wait.max.ms": 100,
}


class ConfluentConsumer(Consumer):
    """This is the `Consumer` of a real cluster. It holds a client from `seek` until `close`."""

    def __init__(
        self, clients: Clients, *, for_state: bool = False, for_visits: bool = False
    ) -> None:
        super().__init__()
        self._clients, self._for_state, self._for_visits = clients, for_state, for_visits
        self._client: confluent_kafka.Consumer | None = None
        self._settings: dict[str, int] = {}
        self._topics: set[str] = set()
        self._looked_up: set[str] = set()
        self._given_up: set[Partition] = set()
        """These were unassigned, and have given nothing since. librdkafka drops the queued records
        of such a partition but not its errors, so an error may be that of an earlier position."""
        self._is_reusable = False
        self._is_busy = for_state
        self._has_large_keys = self._has_many_partitions = False
        self._record_bytes = _BATCH_BYTES
        """The size of the latest record, which tells how many may be taken at once."""
        self._last_records: list[Message] = []
        """Holding the last batch here frees its records in the order that they came. Any other
        order scatters later batches in memory, which can double the time that a record takes."""
        self._review_timer = Timer(_REVIEW_PERIOD)
        self._reviewed_positions: Mapping[Partition, Position] = {}
        self._seconds_waited = 0.0

    def poll(self, timeout: float) -> Fetched:
        """Returns the next batch. It replaces the client for new fetch limits or a stale error."""
        self._reconnect_if_unsuitable()
        fetched = super().poll(timeout)
        if any(p in self._given_up or p not in self.positions for p in fetched.out_of_range):
            self._reconnect()  # the errors that still hold will come again
            return fetched._replace(out_of_range={})
        self._given_up.difference_update(fetched.starts)
        if self._has_large_keys:  # a long queue must not go on filling while these are counted
            self._reconnect_if_unsuitable()
        return fetched

    def close(self) -> None:
        """Stops reading, and gives the client back for another consumer to borrow."""
        super().close()
        if self._client is not None:
            self._clients.watchdog.forget(self._is_connected)
            self._clients.give_back(self._client, self._settings, is_usable=self._is_reusable)
            self._client, self._is_reusable, self._last_records = None, False, []
            self._looked_up, self._given_up = set(), set()

    def _suitable_settings(self) -> dict[str, int]:
        """Returns the fetch limits that suit the topic, the network and the records seen so far."""
        if self._for_visits:
            return _VISIT_SETTINGS
        is_distant = (self._clients.round_trip_seconds or 0) > _DISTANT_SECONDS
        cap = {}
        if self._for_state:
            response_bytes = _STATE_RESPONSE_BYTES
        elif self._has_large_keys:
            response_bytes = _LARGE_KEY_RESPONSE_BYTES
        elif self._has_many_partitions or is_distant:
            response_bytes = _COSTLY_RESPONSE_BYTES
        elif self._is_busy and self._clients.may_cap:
            response_bytes, cap = _CAPPED_RESPONSE_BYTES, {CAP: _CAP_BYTES}
        else:
            response_bytes = _RESPONSE_BYTES
        response_bytes = int(self._clients.properties.get("fetch.max.bytes", response_bytes))
        queue = _LONG_QUEUE if self._is_busy and not self._has_large_keys else _SHORT_QUEUE
        # Before Kafka 3.8 the wait is also the deadline of a read from tiered storage.
        wait = 100 if self._for_state else 500
        return {**fetch_settings(response_bytes, queue), **cap, "fetch.wait.max.ms": wait}

    def _reconnect_if_unsuitable(self) -> None:
        """Replaces the client if other fetch limits now suit. Each cause arises once at most."""
        if self._client is not None and self._settings != self._suitable_settings():
            self._reconnect()

    def _reconnect(self) -> None:
        """Goes on from the same positions, on a client that has nothing queued."""
        positions = dict(self.positions)
        self.close()
        self.seek(positions)

    def _start_fetching(self, positions: Mapping[Partition, Position]) -> None:
        """Assigns the partitions to the client, which it first borrows if it has none."""
        if self._client is None:
            self._settings = self._suitable_settings()
            self._client = self._clients.borrow_consumer(self._settings)
            self._clients.watchdog.watch(self._is_connected)
        self._client.incremental_assign([_topic_partition(*each) for each in positions.items()])
        topics = {partition.topic for partition in positions}
        # Visits begin too often to ask each time, and go on from no earlier reading.
        goes_on = any(at.topic_id or at.leader_epoch is not None for at in positions.values())
        look_up(self._client, topics if goes_on else topics - self._looked_up)
        # A client that knows the partition already checks the leader epoch only at a seek.
        for partition, position in positions.items():
            if position.leader_epoch is not None:
                with suppress(KafkaException):  # the partition has stopped at an error already
                    self._client.seek(_topic_partition(partition, position))
        self._topics |= topics
        self._looked_up |= topics

    def _stop_fetching(self, partitions: Collection[Partition]) -> None:
        assert self._client is not None
        self._client.incremental_unassign([TopicPartition(*each) for each in partitions])
        self._given_up.update(partitions)

    def _fetch(self, timeout: float) -> Fetched:
        """Returns the next batch, sorted by partition, with end-of-partition events and errors."""
        if self._client is None:
            time.sleep(timeout)
            return Fetched(MessageBatch([]))
        if self._review_timer.is_due and not self._for_visits:
            self._warn_if_fetches_are_too_small(self._client)
        records, events = self._gather(self._client, timeout)
        if CAP in self._settings and any(is_at_cap(event.error()) for event in events):
            self._clients.may_cap = False  # so the next poll changes to a client without one
            events = [event for event in events if not is_at_cap(event.error())]
        sole_topic = next(iter(self._topics)) if len(self._topics) == 1 else None
        fetched = _with_events(MessageBatch(records, sole_topic).by_partition(), events)
        if records or fetched.ends:
            # The client has found its brokers. But a spare one may keep what it has fetched ahead.
            self._is_reusable = self._record_bytes < _LARGE_RECORD_BYTES
        return fetched

    def _is_connected(self) -> bool:
        topics = [partition.topic for partition in islice(self.positions, 1)]
        return self._client is None or look_up(self._client, topics)

    def _gather(
        self, client: confluent_kafka.Consumer, timeout: float
    ) -> tuple[list[Message], list[Message]]:
        """Returns records and events, as soon as they fill a batch or the time is up."""
        deadline = time.monotonic() + timeout
        records = self._last_records = []
        events: list[Message] = []
        size = key_bytes = 0
        while len(records) < _BATCH_RECORDS and size < _BATCH_BYTES:
            room = min(_BATCH_RECORDS - len(records), _BATCH_BYTES // self._record_bytes + 1)
            ready = client.consume(min(room, _TAKEN_AT_ONCE), 0)
            taken = ready or self._wait_for_one(client, deadline)
            if not taken:
                break
            if any(map(Message.error, taken)):
                events += [message for message in taken if message.error()]
                taken = [message for message in taken if not message.error()]
            if taken:
                records += taken
                key_size = key_and_header_bytes(taken[-1])
                self._record_bytes = len(taken[-1]) + key_size + 1
                size += self._record_bytes * len(taken)
                key_bytes += key_size * len(taken)
                if self._for_visits:  # records that have yet to come would lie past the samples
                    deadline = 0
        self._note_traffic(len(records), size, key_bytes)
        return records, events

    def _note_traffic(self, records: int, size: int, key_bytes: int) -> None:
        """Notes whether a batch shows heavy traffic or large keys, to choose the fetch limits."""
        if key_bytes > _LARGE_KEY_BYTES * records:
            self._has_large_keys |= key_bytes >= _BATCH_BYTES // 2  # a stray one does no harm
        elif size >= _BUSY_BATCH_BYTES or records >= _BUSY_BATCH_RECORDS:
            self._is_busy = True
            if self._record_bytes < _LARGE_RECORD_BYTES:
                self._has_many_partitions |= len(self.positions) >= _MANY_PARTITIONS

    def _wait_for_one(self, client: confluent_kafka.Consumer, deadline: float) -> list[Message]:
        """Waits for one message until the deadline. Several might be too large together."""
        began = time.monotonic()
        taken = client.consume(1, deadline - began) if began < deadline else []
        self._seconds_waited += time.monotonic() - began
        return taken

    def _warn_if_fetches_are_too_small(self, client: confluent_kafka.Consumer) -> None:
        """Warns if the last period was mostly spent waiting for responses, despite a backlog."""
        read = backlog = 0
        for partition, before in self._reviewed_positions.items():
            offset = self.positions.get(partition, before).offset
            if offset > before.offset:
                read += offset - before.offset
                with suppress(KafkaException):
                    _, end = client.get_watermark_offsets(TopicPartition(*partition), cached=True)
                    backlog += max(end - offset, 0)
        has_mostly_waited = self._seconds_waited * SECOND > _REVIEW_PERIOD / 2
        if backlog > read and has_mostly_waited and not self._clients.watchdog.is_throttled:
            log.warning(
                "Reading a backlog mostly waits for Kafka. If the brokers are far away, raise "
                "fetch.max.bytes under kafka from %d. Larger responses take more memory.",
                self._settings["fetch.max.bytes"],
            )
        self._reviewed_positions, self._seconds_waited = dict(self.positions), 0
        self._review_timer.set(_REVIEW_PERIOD)


def _topic_partition(partition: Partition, position: Position) -> TopicPartition:
    epoch = -1 if position.leader_epoch is None else position.leader_epoch
    return TopicPartition(*partition, position.offset, leader_epoch=epoch)


def _with_events(records: MessageBatch, events: list[Message]) -> Fetched:
    """Returns the records together with what librdkafka's events say of their partitions."""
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
            offset = int(diverged[1]) if diverged else None
            # A broker says -1 if its log never had the position's epoch, as after a restore.
            out_of_range[partition] = event.offset() if offset == -1 else offset
        elif error.code() == KafkaError.TOPIC_AUTHORIZATION_FAILED:
            denied.add(partition.topic)
        elif is_fatal(error):
            raise SketchwatchError(f"The Kafka client has failed: {error.str()}")
        elif error.code() != KafkaError.GROUP_AUTHORIZATION_FAILED:  # no group is used here
            log.warning("Reading %s: %s", partition if partition.topic else "Kafka", error.str())
    return Fetched(records, ends=ends, out_of_range=out_of_range, denied=denied)
