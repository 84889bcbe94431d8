"""The Kafka interface, implemented with confluent-kafka and its librdkafka."""

from collections.abc import Callable
from concurrent.futures import Future
from functools import cached_property
from typing import TypeVar

from consumer.config.specs import Config
from consumer.kafka.admin import ConfluentAdmin
from consumer.kafka.clients import Clients, Watchdog
from consumer.kafka.consumer import ConfluentConsumer
from consumer.kafka.group import ConfluentGroupMember, ConfluentOffsetReporter, ConfluentProducer
from consumer.runtime import in_thread, steady_clock

T = TypeVar("T")

# Before Kafka 3.8 this is also the deadline of a read from tiered storage.
_FETCH_WAIT = 500
_LOW_LATENCY_FETCH_WAIT = 100


class ConfluentKafka:
    def __init__(self, config: Config) -> None:
        self.clients = Clients(config)
        self.group_id = self.clients.group_id
        self._watchdog = Watchdog(lambda: self.admin.is_prompt, steady_clock)

    @cached_property
    def admin(self) -> ConfluentAdmin:
        return ConfluentAdmin(self.clients)

    def consumer(self, *, low_latency: bool = False) -> ConfluentConsumer:
        wait = _LOW_LATENCY_FETCH_WAIT if low_latency else _FETCH_WAIT
        return ConfluentConsumer(self.clients, wait, self._watchdog)

    def group_member(self) -> ConfluentGroupMember:
        return ConfluentGroupMember(self.clients, self._watchdog)

    def producer(self, topic: str, transactional_id: str, timeout: int) -> ConfluentProducer:
        return ConfluentProducer(self.clients, topic, transactional_id, timeout)

    def offset_reporter(self, group: str) -> ConfluentOffsetReporter:
        return ConfluentOffsetReporter(self.clients, group)

    def in_background(self, requests: Callable[[], T]) -> Future[T]:
        return in_thread(requests)

    def check_login(self) -> None:
        self.clients.check_login()

    def check_connections(self) -> None:
        self._watchdog.check()
