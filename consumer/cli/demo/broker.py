"""librdkafka's mock broker, and a thread that sends it the traffic."""

import threading
from typing import Self

import msgspec
from confluent_kafka import Producer

from consumer.cli.demo.traffic import Traffic
from consumer.model.clock import SECOND, wall_clock

PAST_SECONDS = 570
"""A little less than every sketch looks back, so that no record of the past is late."""


class DemoBroker:
    """The broker lives inside the producer, and listens on loopback for as long as that does."""

    def __init__(self, topic: str) -> None:
        self._topic = topic
        self._stopping = threading.Event()
        self._sender = threading.Thread(target=self._send, name="demo traffic", daemon=True)
        self._producer = Producer(
            {"test.mock.num.brokers": 1, "compression.type": "lz4", "log_level": 3}
        )
        # Asking for the topic creates it.
        [broker] = self._producer.list_topics(topic, timeout=30).brokers.values()
        self.address = f"{broker.host}:{broker.port}"

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._stopping.set()
        if self._sender.is_alive():
            self._sender.join()
        self._producer.flush(2)

    def start_traffic(self) -> None:
        """Call it once the service reads: the mock cannot seek by time, so the past is sent now."""
        self._sender.start()

    def _send(self) -> None:
        traffic, start, second = Traffic(), wall_clock(), -PAST_SECONDS
        while not self._stopping.wait((start + (second + 1) * SECOND - wall_clock()) / SECOND):
            hits = traffic.during(second)
            for index, hit in enumerate(hits):
                self._producer.produce(
                    self._topic,
                    key=hit.visitor.ip,
                    value=msgspec.json.encode(hit.value),
                    headers={"message-id": hit.id},
                    timestamp=start + second * SECOND + index * SECOND // len(hits),
                )
            self._producer.poll(0)
            # After a sleeping laptop wakes, only what a window can hold is made up for.
            second = max(second + 1, (wall_clock() - start) // SECOND - PAST_SECONDS)
