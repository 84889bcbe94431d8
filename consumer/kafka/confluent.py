"""Implements the Kafka interface with confluent-kafka and its librdkafka.

The group member, the producer and the offset reporter are here. The admin client and the consumer
have modules of their own.
"""

import logging
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from concurrent.futures import Future
from contextlib import contextmanager, suppress
from functools import cached_property
from typing import TypeVar

from confluent_kafka import OFFSET_END, Consumer, KafkaError, KafkaException, TopicPartition

from consumer.config.specs import Config
from consumer.kafka.admin import ConfluentAdmin
from consumer.kafka.clients import Clients, describe, error_of, is_fatal, look_up
from consumer.kafka.consumer import ConfluentConsumer
from consumer.kafka.interface import DeniedError, RebalanceListener, Record
from consumer.runtime import (
    SECOND,
    PolledCall,
    SketchwatchError,
    Timer,
    UnavailableError,
    in_thread,
)
from consumer.state.checkpoint import Partition

log = logging.getLogger(__name__)

_Result = TypeVar("_Result")


class ConfluentKafka:
    """This is the `Kafka` of a real cluster."""

    def __init__(self, config: Config) -> None:
        self.clients = Clients(config)
        self.group_id = self.clients.group_id

    @cached_property
    def admin(self) -> ConfluentAdmin:
        return ConfluentAdmin(self.clients)

    def consumer(self, *, for_state: bool = False, for_visits: bool = False) -> ConfluentConsumer:
        return ConfluentConsumer(self.clients, for_state=for_state, for_visits=for_visits)

    def group_member(self) -> "_GroupMember":
        return _GroupMember(self.clients)

    def producer(self, topic: str, transactional_id: str, timeout: int) -> "_Producer":
        return _Producer(self.clients, topic, transactional_id, timeout)

    def offset_reporter(self, group: str) -> "_OffsetReporter":
        return _OffsetReporter(self.clients, group)

    def in_background(self, requests: Callable[[], _Result]) -> Future[_Result]:
        return in_thread(requests)

    def check_login(self) -> None:
        self.clients.check_login()

    def check_connections(self) -> None:
        """Raises StartOverError if a client has lost its brokers although Kafka is answering."""
        if self.admin.is_prompt:
            self.clients.watchdog.check()


_LEAVE_SECONDS = 5
_REJOIN_PAUSE = 3 * SECOND
_INSTANCE_ID_IN_USE = KafkaError(KafkaError.UNRELEASED_INSTANCE_ID).str()
_INSTANCE_ID_TAKEN_OVER = KafkaError(KafkaError.FENCED_INSTANCE_ID).str()
_MEMBER_DEFAULTS = {
    # The group's leader is who notices added partitions.
    "topic.metadata.refresh.interval.ms": 5000,
    # A replica whose loop hangs keeps its partitions, and holds up rebalances, for this long.
    "max.poll.interval.ms": 60_000,
}
_CLASSIC_DEFAULTS = {
    "partition.assignment.strategy": "cooperative-sticky",
    "session.timeout.ms": 10_000,
    "heartbeat.interval.ms": 1000,
}


class _GroupMember:
    """This is the `GroupMember` of a real cluster.

    It pauses the partitions that it is given, and other consumers fetch them. So a rebalance always
    falls between two batches.
    """

    def __init__(self, clients: Clients) -> None:
        is_classic = clients.properties.get("group.protocol", "classic") == "classic"
        self._defaults = {**_MEMBER_DEFAULTS, **(_CLASSIC_DEFAULTS if is_classic else {})}
        strategy = {**self._defaults, **clients.properties}.get("partition.assignment.strategy")
        self._is_eager = is_classic and strategy != "cooperative-sticky"
        self._clients, self._group = clients, clients.group_id
        self._member = clients.consumer(self._defaults)
        self._join_timer = Timer()
        self._topics: set[str] = set()
        self._owned: frozenset[Partition] | None = None
        self._listener: RebalanceListener | None = None
        self._listener_error: Exception | None = None
        clients.watchdog.watch(self._is_connected)

    def poll(
        self, topics: Collection[str], listener: RebalanceListener
    ) -> frozenset[Partition] | None:
        """Subscribes to the topics, lets any rebalance run, and returns the partitions owned."""
        self._listener = listener
        if not topics and not self._topics:
            return frozenset()
        if topics and set(topics) != self._topics and self._join_timer.is_due:
            self._topics = set(topics)
            self._member.subscribe(sorted(topics), self._on_assign, self._on_revoke, self._on_lost)
        events = self._member.consume(100, 0)
        if self._listener_error is not None:
            raise self._listener_error
        for event in events:
            if error := event.error():
                self._on_error(error)
        return self._owned

    def group_metadata(self) -> object:
        """Returns what lets Kafka refuse the transaction if this member is evicted first."""
        metadata = self._member.consumer_group_metadata()
        # The id is checked second. An evicted member has none until it rejoins, and without one
        # Kafka would take its transaction unchecked.
        if not self._member.memberid():
            raise UnavailableError(f"This replica is not a member of group {self._group} now")
        return metadata

    def close(self) -> None:
        self._clients.watchdog.forget(self._is_connected)
        self._leave()

    def _leave(self) -> None:
        self._listener = None
        with suppress(UnavailableError):  # its session then runs out by itself
            _call_with_deadline(_LEAVE_SECONDS, self._member.close)

    def _is_connected(self) -> bool:
        return look_up(self._member, sorted(self._topics)[:1])

    def _on_assign(self, member: Consumer, assigned: list[TopicPartition]) -> None:
        """Notes the assigned partitions and pauses them, since separate consumers fetch them."""
        idle = [TopicPartition(p.topic, p.partition, OFFSET_END) for p in assigned]
        if self._is_eager:
            member.assign(idle)
        else:
            member.incremental_assign(idle)
        member.pause(idle)
        self._owned = (self._owned or frozenset()) | _partitions(assigned)
        if assigned:
            log.info("Given %d partitions, %d in all.", len(assigned), len(self._owned))

    def _on_revoke(self, _: Consumer, revoked: list[TopicPartition]) -> None:
        self._give_up(revoked, lambda listener: listener.on_revoke(_partitions(revoked)))
        log.info("Handed over %d partitions.", len(revoked))

    def _on_lost(self, _: Consumer, lost: list[TopicPartition]) -> None:
        self._give_up(lost, lambda listener: listener.on_lost())
        log.warning("Put out of group %s. Joining it again.", self._group)

    def _give_up(
        self, partitions: list[TopicPartition], tell: Callable[[RebalanceListener], None]
    ) -> None:
        """Stops owning the partitions, and lets `tell` inform the listener."""
        self._owned = (self._owned or frozenset()) - _partitions(partitions)
        try:
            if self._listener is not None:
                tell(self._listener)
        except Exception as error:  # raised here, it would leave the rebalance half done
            self._listener_error = error

    def _on_error(self, error: KafkaError) -> None:
        """Raises for a consumer group error that will never pass, and logs or mends the others."""
        group, text = self._group, error.str()
        if error.code() == KafkaError.GROUP_AUTHORIZATION_FAILED:
            raise SketchwatchError(f"Not permitted to join group {group}. Grant Read on it.")
        if _INSTANCE_ID_IN_USE in text:
            self._join_again_later()
        elif _INSTANCE_ID_TAKEN_OVER in text:
            raise SketchwatchError(
                f"Another replica has joined group {group} with this one's group.instance.id. "
                "Give each replica an id of its own."
            )
        elif is_fatal(error):
            raise SketchwatchError(f"Group {group} has refused this replica: {text}")
        elif error.code() not in (KafkaError._PARTITION_EOF, KafkaError._AUTO_OFFSET_RESET):
            log.warning("In group %s: %s", group, text)

    def _join_again_later(self) -> None:
        """Replaces a client that was refused because its `group.instance.id` is still in use."""
        log.warning(
            "A member of group %s still has this replica's group.instance.id. Waiting for its "
            "session to end. If it was not killed, give each replica an id of its own.",
            self._group,
        )
        self._leave()
        self._member, self._topics = self._clients.consumer(self._defaults), set()
        self._join_timer.set(_REJOIN_PAUSE)


def _partitions(partitions: list[TopicPartition]) -> frozenset[Partition]:
    return frozenset(Partition(p.topic, p.partition) for p in partitions)


_STEP_TIMEOUT = 8.0
_DENIED_RESOURCES = {
    KafkaError.TRANSACTIONAL_ID_AUTHORIZATION_FAILED: "transactional id",
    KafkaError.TOPIC_AUTHORIZATION_FAILED: "topic",
    KafkaError.GROUP_AUTHORIZATION_FAILED: "group",
}


class _Producer:
    """This is the `Producer` of a real cluster."""

    def __init__(self, clients: Clients, topic: str, transactional_id: str, timeout: int) -> None:
        self._topic = topic
        self._client = clients.producer(
            {
                "transactional.id": transactional_id,
                "transaction.timeout.ms": timeout,
                "queue.buffering.max.messages": 0,
                "retry.backoff.ms": 20,
            }
        )
        self._client.poll(0)  # a token callback runs here
        _transaction_step(self._client.init_transactions)
        look_up(self._client, [topic])

    def begin(self) -> None:
        with _translating_errors():
            self._client.begin_transaction()

    def send(self, records: Iterable[Record]) -> None:
        with _translating_errors():
            for key, value, headers in records:
                self._client.produce(self._topic, value, key, 0, headers=dict(headers))
            if self._client.flush(_STEP_TIMEOUT):
                raise UnavailableError(f"Topic {self._topic} does not take records")

    def send_offsets(self, offsets: Mapping[Partition, int], group_metadata: object) -> None:
        _transaction_step(
            self._client.send_offsets_to_transaction, _topic_partitions(offsets), group_metadata
        )

    def commit(self) -> None:
        _transaction_step(self._client.commit_transaction)


class _OffsetReporter:
    """This is the `OffsetReporter` of a real cluster. It commits through a consumer of its own.

    The admin client's call for this can abort the process when the coordinator goes away, and a
    consumer that waits for a commit starts no partition meanwhile.
    """

    def __init__(self, clients: Clients, group: str) -> None:
        self._clients, self._group = clients, group
        self._client: Consumer | None = None
        self._committing = PolledCall[None](in_thread)

    def report(self, offsets: Mapping[Partition, int]) -> None:
        with suppress(KafkaException, SketchwatchError):  # only lag tools miss the offsets
            self._committing.collect()
        if offsets:
            self._committing.start(lambda: self._commit(offsets))

    def close(self) -> None:
        in_thread(self._close_when_done)

    def _commit(self, offsets: Mapping[Partition, int]) -> None:
        """Commits the offsets and waits for that, so it runs in the background."""
        if self._client is None:
            self._client = self._clients.consumer({}, group=self._group)
        self._client.poll(0)
        try:
            self._client.commit(offsets=_topic_partitions(offsets), asynchronous=False)
        except KafkaException as error:
            if error_of(error).code() < 0:  # no broker answered, and their addresses may be new
                client, self._client = self._client, None
                client.close()
            raise

    def _close_when_done(self) -> None:
        self._committing.wait()
        if self._client is not None:
            self._client.close()


def _topic_partitions(offsets: Mapping[Partition, int]) -> list[TopicPartition]:
    return [TopicPartition(*partition, offset) for partition, offset in offsets.items()]


def _transaction_step(call: Callable[..., object], *arguments: object) -> None:
    """Calls one of the producer's transaction methods, and adds the timeout as last argument."""
    with _translating_errors():
        _call_with_deadline(_STEP_TIMEOUT + 1, lambda: call(*arguments, _STEP_TIMEOUT))


def _call_with_deadline(seconds: float, call: Callable[[], object]) -> None:
    """Runs a client call, and raises UnavailableError if it takes longer than `seconds`.

    Some hang when a broker restarts. The call is left running, and its client must not be reused.
    """
    try:
        in_thread(call).result(seconds)
    except TimeoutError:
        raise UnavailableError("The Kafka client does not return from a call") from None


@contextmanager
def _translating_errors() -> Iterator[None]:
    """Turns a producer's KafkaException into DeniedError or UnavailableError."""
    try:
        yield
    except KafkaException as error:
        if resource := _DENIED_RESOURCES.get(error_of(error).code()):
            raise DeniedError(resource) from error
        raise UnavailableError(f"The transaction failed: {describe(error)}") from error
