"""Steady traffic, of which the exact amount is known."""

import threading
import time

from confluent_kafka import Producer

_MOST_SECONDS = 3600


class Load:
    """Sends while its block runs. `sent` is never below what Kafka has, and equal at the end.

    `acknowledged` has, for each record, a time by which Kafka had stored it.
    """

    def __init__(self, kafka, topic, per_second):
        self.sent = self.hot = 0
        self.acknowledged = []
        self._topic, self._per_second = topic, per_second
        self._failures = []
        self._stop = threading.Event()
        self._thread = threading.Thread(target=self._send)
        self._producer = Producer(
            kafka.client_settings()
            | {
                "enable.idempotence": True,
                "topic.metadata.refresh.interval.ms": 1000,
                "queue.buffering.max.messages": 0,
                "on_delivery": self._on_delivery,
            }
        )

    def __enter__(self):
        self._thread.start()
        return self

    def __exit__(self, failure, *_):
        self._stop.set()
        self._thread.join()
        if failure is None:
            assert self._producer.flush(120) == 0
            assert not self._failures

    def _on_delivery(self, error, _):
        if error:
            self._failures.append(error)
        else:
            self.acknowledged.append(time.time())

    def _send(self):
        deadline = time.monotonic() + _MOST_SECONDS
        while not self._stop.wait(0.05) and time.monotonic() < deadline:
            for _ in range(self._per_second // 20):
                self.sent += 1
                is_hot = self.sent % 5 == 0
                self.hot += is_hot
                key = "hot" if is_hot else f"key-{self.sent % 9973}"
                self._producer.produce(self._topic, b"{}", key)
            self._producer.poll(0)
