"""Shares partitions among replicas through a consumer group.

The member fetches nothing: it only takes part in rebalances, between two batches of the
consumer that does fetch. So no rebalance ever meets a batch in hand.
"""

import logging
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from concurrent.futures import Future
from contextlib import contextmanager, suppress

from confluent_kafka import OFFSET_END, Consumer, KafkaError, KafkaException, TopicPartition

from consumer.kafka.clients import Clients, Watchdog, describe, error_of, look_up
from consumer.kafka.interface import DeniedError, RebalanceListener, Record
from consumer.runtime import SketchwatchError, UnavailableError, in_thread, within
from consumer.state.checkpoint import Partition

log = logging.getLogger(__name__)

_LEAVE_SECONDS = 5
_DEFAULTS = {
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


class ConfluentGroupMember:
    def __init__(self, clients: Clients, watchdog: Watchdog) -> None:
        classic = clients.properties.get("group.protocol", "classic") == "classic"
        defaults = _CLASSIC_DEFAULTS if classic else {}
        strategy = {**defaults, **clients.properties}.get("partition.assignment.strategy")
        self._eager = classic and strategy != "cooperative-sticky"
        self._group = clients.group_id
        self._member = clients.consumer({**defaults, **_DEFAULTS})
        self._topics: set[str] = set()
        self._owned: frozenset[Partition] | None = None
        self._listener: RebalanceListener | None = None
        self._failure: Exception | None = None
        self._watchdog = watchdog
        watchdog.watch(self.is_connected)

    def poll(
        self, topics: Collection[str], listener: RebalanceListener
    ) -> frozenset[Partition] | None:
        self._listener = listener
        if not topics and not self._topics:
            return frozenset()
        if topics and set(topics) != self._topics:
            self._topics = set(topics)
            self._member.subscribe(sorted(topics), self._on_assign, self._on_revoke, self._on_lost)
        events = self._member.consume(100, 0)
        if self._failure is not None:
            raise self._failure
        for error in filter(None, (event.error() for event in events)):
            self._report(error)
        return self._owned

    def group_metadata(self) -> object:
        metadata = self._member.consumer_group_metadata()
        # Asked second: an evicted member has no id until it rejoins, and without one Kafka would
        # take its transaction unchecked.
        if not self._member.memberid():
            raise UnavailableError(f"This replica is not a member of group {self._group} now")
        return metadata

    def is_connected(self) -> bool:
        return look_up(self._member, sorted(self._topics)[:1])

    def close(self) -> None:
        self._listener = None
        self._watchdog.forget(self.is_connected)
        with suppress(UnavailableError):  # its session then runs out by itself
            within(_LEAVE_SECONDS, self._member.close)

    def _on_assign(self, member: Consumer, assigned: list[TopicPartition]) -> None:
        idle = [TopicPartition(p.topic, p.partition, OFFSET_END) for p in assigned]
        if self._eager:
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
        self._owned = (self._owned or frozenset()) - _partitions(partitions)
        try:
            if self._listener is not None:
                tell(self._listener)
        except Exception as error:  # raised here, it would leave the rebalance half done
            self._failure = error

    def _report(self, error: KafkaError) -> None:
        if error.code() == KafkaError.GROUP_AUTHORIZATION_FAILED:
            raise SketchwatchError(f"Not permitted to join group {self._group}. Grant Read on it.")
        if error.fatal():
            raise SketchwatchError(f"Group {self._group} has refused this replica: {error.str()}")
        if error.code() not in (KafkaError._PARTITION_EOF, KafkaError._AUTO_OFFSET_RESET):
            log.warning("In group %s: %s", self._group, error.str())


def _partitions(partitions: list[TopicPartition]) -> frozenset[Partition]:
    return frozenset(Partition(p.topic, p.partition) for p in partitions)


# What is written to Kafka with librdkafka: transactions, and offsets for lag tools.

_STEP_TIMEOUT = 8.0
_RESOURCES = {
    KafkaError.TRANSACTIONAL_ID_AUTHORIZATION_FAILED: "transactional id",
    KafkaError.TOPIC_AUTHORIZATION_FAILED: "topic",
    KafkaError.GROUP_AUTHORIZATION_FAILED: "group",
}


class ConfluentProducer:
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
        _step(self._client.init_transactions)
        look_up(self._client, [topic])

    def begin(self) -> None:
        with _explaining():
            self._client.begin_transaction()

    def send(self, records: Iterable[Record]) -> None:
        with _explaining():
            for key, value, headers in records:
                self._client.produce(self._topic, value, key, 0, headers=dict(headers))
            if self._client.flush(_STEP_TIMEOUT):
                raise UnavailableError(f"Topic {self._topic} does not take records")

    def send_offsets(self, offsets: Mapping[Partition, int], group_metadata: object) -> None:
        _step(self._client.send_offsets_to_transaction, _places(offsets), group_metadata)

    def commit(self) -> None:
        _step(self._client.commit_transaction)


class ConfluentOffsetReporter:
    """Through a consumer of its own.

    The admin client's call for this can abort the process when the coordinator goes away, and a
    consumer that waits for a commit starts no partition meanwhile.
    """

    def __init__(self, clients: Clients, group: str) -> None:
        self._clients = clients
        self._group = group
        self._client: Consumer | None = None
        self._report: Future[None] | None = None

    def report(self, offsets: Mapping[Partition, int]) -> None:
        if offsets and (self._report is None or self._report.done()):
            self._report = in_thread(lambda: self._commit(offsets))

    def close(self) -> None:
        in_thread(self._close_when_done)

    def _commit(self, offsets: Mapping[Partition, int]) -> None:
        if self._client is None:
            self._client = self._clients.consumer({}, group=self._group)
        self._client.poll(0)
        self._client.commit(offsets=_places(offsets), asynchronous=False)

    def _close_when_done(self) -> None:
        if self._report is not None:
            self._report.exception()
        if self._client is not None:
            self._client.close()


def _places(offsets: Mapping[Partition, int]) -> list[TopicPartition]:
    return [TopicPartition(*partition, offset) for partition, offset in offsets.items()]


def _step(call: Callable[..., object], *arguments: object) -> None:
    with _explaining():
        within(_STEP_TIMEOUT + 1, lambda: call(*arguments, _STEP_TIMEOUT))


@contextmanager
def _explaining() -> Iterator[None]:
    try:
        yield
    except KafkaException as error:
        if resource := _RESOURCES.get(error_of(error).code()):
            raise DeniedError(resource) from error
        raise UnavailableError(f"The transaction failed: {describe(error)}") from error
