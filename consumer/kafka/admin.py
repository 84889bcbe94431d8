"""Asks Kafka about topics and offsets, through librdkafka's admin client."""

import math
import time
from collections.abc import Callable, Collection, Hashable, Iterator, Mapping
from concurrent.futures import FIRST_COMPLETED, wait
from contextlib import contextmanager, suppress
from operator import attrgetter
from typing import Any, TypeVar

from confluent_kafka import (
    IsolationLevel,
    KafkaError,
    KafkaException,
    TopicCollection,
    TopicPartition,
)
from confluent_kafka.admin import AdminClient, ConfigResource, OffsetSpec, ResourceType
from confluent_kafka.cimpl import NewTopic

from consumer.kafka.clients import LOOK_UP_TIMEOUT, Clients, describe, error_of
from consumer.kafka.interface import (
    NO_TOPIC_ID,
    DeniedError,
    PolicyError,
    StampedOffset,
    Topic,
    TopicListing,
    Topics,
)
from consumer.runtime import UnavailableError, in_thread
from consumer.state.checkpoint import Partition

_Result = TypeVar("_Result")

# Short at first, since the next try may go to a broker that is up. Doubled after each timeout.
LEAST_TIMEOUT = 3.0
_MOST_TIMEOUT = 12.0
_MOST_OFFSETS_TIMEOUT = 48.0  # these are never asked on the loop's thread
_ASK_AGAIN_SECONDS = 0.2
_MOST_REPEATS = 5

_NO_SUCH_RECORD = -1
# The stubs leave these two untyped.
_EARLIEST: OffsetSpec = OffsetSpec.earliest()  # type: ignore[no-untyped-call]
_LATEST: OffsetSpec = OffsetSpec.latest()  # type: ignore[no-untyped-call]
_ABSENT = (KafkaError.UNKNOWN_TOPIC_OR_PART, KafkaError.TOPIC_EXCEPTION)
_DENIED = (KafkaError.TOPIC_AUTHORIZATION_FAILED, KafkaError.CLUSTER_AUTHORIZATION_FAILED)
_FORBIDDEN = (KafkaError.POLICY_VIOLATION, KafkaError.INVALID_CONFIG)
_UNSUPPORTED = (
    KafkaError._UNSUPPORTED_FEATURE,
    KafkaError.UNSUPPORTED_VERSION,
    KafkaError.INVALID_REQUEST,
)


class _Channel:
    """A channel is one admin client, with the timeout that each kind of request needs on it."""

    def __init__(self, clients: Clients, most_timeout: float) -> None:
        self._clients, self._most_timeout = clients, most_timeout
        self._client = clients.admin()
        self._made_at = time.monotonic()
        self._timeouts: dict[Hashable, float] = {}

    @contextmanager
    def request(self, kind: Hashable) -> Iterator[tuple[AdminClient, float]]:
        """Yields the client and the timeout to use, and turns librdkafka's errors into ours."""
        client, began = self._client, time.monotonic()
        client.poll(0)  # a token callback runs here
        try:
            yield client, self._timeouts.get(kind, LEAST_TIMEOUT)
        except KafkaException as error:
            raise self._translated(error, client) from error
        else:
            took = time.monotonic() - began
            self._clients.round_trip_seconds = min(took, self._clients.round_trip_seconds or took)
        finally:
            doubled = 2 * (time.monotonic() - began)
            self._timeouts[kind] = min(max(doubled, LEAST_TIMEOUT), self._most_timeout)

    def _translated(self, error: KafkaException, client: AdminClient) -> Exception:
        """Returns our error for librdkafka's, and replaces a client that got no answer."""
        code = error_of(error).code()
        if code in _DENIED:
            return DeniedError("topic")
        if code in _FORBIDDEN:
            return PolicyError(describe(error))
        client.poll(0)  # lets the client report the cause
        # It may go on asking a broker that is gone, or never reconnect, as `Watchdog` explains.
        if client is self._client and time.monotonic() - self._made_at >= LEAST_TIMEOUT:
            self._made_at = time.monotonic()
            self._client = self._clients.admin()
        return UnavailableError(f"Kafka does not answer: {describe(error)}")


class ConfluentAdmin:
    """This is the `Admin` of a real cluster."""

    def __init__(self, clients: Clients) -> None:
        # A connection's answers come in order, and no checkpoint is to wait behind a slow look-up.
        self._for_topics = _Channel(clients, _MOST_TIMEOUT)
        self._for_offsets = _Channel(clients, _MOST_OFFSETS_TIMEOUT)
        self._described_in = math.inf
        self._is_mock = False

    @property
    def is_prompt(self) -> bool:
        """Returns whether Kafka described topics without delay when it was last asked."""
        return self._described_in < LOOK_UP_TIMEOUT / 2

    def list_topics(self) -> TopicListing:
        with self._for_topics.request("list") as (client, timeout):
            metadata = client.list_topics(timeout=timeout)
        cluster_id = metadata.cluster_id or ""
        self._is_mock = cluster_id.startswith("mockCluster")
        return TopicListing(cluster_id, frozenset(metadata.topics))

    def describe_topics(self, names: Collection[str]) -> Topics:
        """Returns the topics' ids and leaders, and notes how long Kafka took to tell them."""
        if not names:
            return Topics({}, frozenset())
        began, self._described_in = time.monotonic(), math.inf
        ask = _mock_topics if self._is_mock else _topics
        with self._for_topics.request("describe") as (client, timeout):
            topics = _hedged(client, min(names), timeout, lambda: ask(client, names, timeout))
        self._described_in = time.monotonic() - began
        return topics

    def topic_settings(self, name: str) -> Mapping[str, str]:
        with self._for_topics.request("settings") as (client, timeout):
            return _hedged(client, name, timeout, lambda: _settings(client, name, timeout))

    def create_topic(self, name: str, settings: Mapping[str, str]) -> None:
        with self._for_topics.request("create") as (client, timeout):
            replicas = min(3, len(client.describe_cluster(request_timeout=timeout).result().nodes))
            topic = NewTopic(name, 1, replication_factor=replicas, config=dict(settings))
            client.create_topics([topic], request_timeout=timeout)[name].result()

    def start_offsets(self, partitions: Collection[Partition]) -> dict[Partition, int]:
        answers = self._offsets(dict.fromkeys(partitions, _EARLIEST), least=0)
        return {partition: answer.offset for partition, answer in answers.items()}

    def end_offsets(
        self, partitions: Collection[Partition], *, committed: bool = False
    ) -> dict[Partition, int]:
        """Returns the high watermarks, or with `committed` the last stable offsets."""
        answers = self._offsets(dict.fromkeys(partitions, _LATEST), least=0, committed=committed)
        return {partition: answer.offset for partition, answer in answers.items()}

    def offsets_at(self, times: Mapping[Partition, int]) -> dict[Partition, StampedOffset | None]:
        wanted = {p: OffsetSpec.for_timestamp(max(time, 0)) for p, time in times.items()}
        answers = self._offsets(wanted, least=_NO_SUCH_RECORD)
        return {p: None if a.offset == _NO_SUCH_RECORD else a for p, a in answers.items()}

    def _offsets(
        self, wanted: Mapping[Partition, OffsetSpec], least: int, committed: bool = False
    ) -> dict[Partition, StampedOffset]:
        """Asks the partitions' leaders for offsets, and returns the answers that came.

        An offset below `least` is no answer: librdkafka gives -1001 for a leader that times out.
        """
        found: dict[Partition, StampedOffset] = {}
        if not wanted:
            return found
        isolation = IsolationLevel.READ_COMMITTED if committed else IsolationLevel.READ_UNCOMMITTED
        kind = min(wanted), type(next(iter(wanted.values())))
        with suppress(UnavailableError), self._for_offsets.request(kind) as (client, timeout):
            answers = client.list_offsets(
                {TopicPartition(*partition): spec for partition, spec in wanted.items()},
                isolation_level=isolation,
                request_timeout=timeout,
            )
            for asked, answer in answers.items():
                if answer.exception() is None and (result := answer.result()).offset >= least:
                    partition = Partition(asked.topic, asked.partition)
                    found[partition] = StampedOffset(result.offset, result.timestamp)
            if len(found) < len(wanted):  # the channel then replaces its client
                raise KafkaException(KafkaError(KafkaError._PARTIAL))
        return found


def _hedged(client: AdminClient, topic: str, timeout: float, ask: Callable[[], _Result]) -> _Result:
    """Repeats the admin request `ask` while it gets no answer, and returns the first outcome.

    librdkafka sends requests about topics and their settings only to the controller. A KRaft
    cluster names a random broker as the controller in each metadata answer, perhaps one that cannot
    be reached. So each repeat first looks up a topic, to be told another broker.
    """

    def ask_another() -> _Result:
        client.list_topics(topic, timeout=timeout)
        return tries[0].result() if tries[0].done() else ask()

    tries = [in_thread(ask)]
    while not (done := wait(tries, _ASK_AGAIN_SECONDS, FIRST_COMPLETED).done):
        if len(tries) <= _MOST_REPEATS:
            tries.append(in_thread(ask_another))
    return done.pop().result()


def _settings(client: AdminClient, name: str, timeout: float) -> dict[str, str]:
    """Returns a topic's settings, or none if the cluster does not support the question."""
    resource = ConfigResource(ResourceType.TOPIC, name)
    try:
        entries = client.describe_configs([resource], request_timeout=timeout)[resource].result()
    except KafkaException as error:
        if error_of(error).code() not in _UNSUPPORTED:
            raise
        return {}
    return {name: entry.value for name, entry in entries.items() if entry.value is not None}


def _topics(client: AdminClient, names: Collection[str], timeout: float) -> Topics:
    """Asks Kafka about these topics, and leaves out those that do not exist."""
    found, denied = {}, set()
    answers = client.describe_topics(TopicCollection(list(names)), request_timeout=timeout)
    for name, answer in answers.items():
        try:
            found[name] = _topic(answer.result())
        except KafkaException as error:
            if error_of(error).code() in _DENIED:
                denied.add(name)
            elif error_of(error).code() not in _ABSENT:
                raise
    return Topics(found, frozenset(denied))


def _topic(description: Any) -> Topic:
    """Returns a topic's id and its partitions' leaders, from librdkafka's description."""
    if not description.partitions:  # for a moment, while it is being made
        raise KafkaException(KafkaError(KafkaError.LEADER_NOT_AVAILABLE))
    nodes = (each.leader for each in sorted(description.partitions, key=attrgetter("id")))
    leaders = (node.id if node is not None and node.id >= 0 else None for node in nodes)
    return Topic(str(description.topic_id), tuple(leaders))


def _mock_topics(client: AdminClient, names: Collection[str], timeout: float) -> Topics:
    """Describes topics on the demo's mock broker, which has no controller to ask."""
    found = {
        name: Topic(NO_TOPIC_ID, tuple(p.leader for _, p in sorted(topic.partitions.items())))
        for name, topic in client.list_topics(timeout=timeout).topics.items()
        if name in names
    }
    return Topics(found, frozenset())
