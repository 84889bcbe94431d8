"""Live traffic at a steady rate, and a back-dated past before it."""

import itertools
import multiprocessing
import time
from collections.abc import Iterable
from typing import Any, Self

import msgspec
import numpy as np

from benchmarks.service.datasets import Sender
from benchmarks.service.lab import note
from benchmarks.service.traffic import KEYS, Traffic

MINUTE, HOUR = 60, 3600

_BURSTS_A_SECOND = 20
# For windows of 1m, 5m and 1h with their lookbacks: panes up to this age are this long.
_PANE_LENGTHS = {8 * MINUTE: 10, 2 * HOUR + 30 * MINUTE: 2 * MINUTE, 48 * HOUR: 30 * MINUTE}
_FIRST_LIVE_SEED = 1_000_000


class Feed:
    """A producer in a process of its own, so that it does not hold up whoever measures."""

    def __init__(self, bootstrap: str, topic: str, rate: int) -> None:
        context = multiprocessing.get_context("spawn")
        self._rate = rate
        self._stop, self._sent = context.Event(), context.Value("q", 0)
        arguments = (bootstrap, topic, rate, self._stop, self._sent)
        self._process = context.Process(target=_produce, args=arguments, daemon=True)

    def __enter__(self) -> Self:
        self._process.start()
        self._began = time.monotonic()
        return self

    def __exit__(self, *_: object) -> None:
        self._process.kill()
        self._process.join()

    def stop(self) -> int:
        """How many records it has stored. Raises if it could not keep to its rate."""
        due = (time.monotonic() - self._began - 3) * self._rate
        self._stop.set()
        self._process.join()
        if self._process.exitcode or self._sent.value < 0.95 * due:
            raise RuntimeError(f"The producer sent {self._sent.value:,} of {due:,.0f} records.")
        return self._sent.value


def backdate(bootstrap: str, topic: str, reach: int, pane_records: int) -> int:
    """Gives each pane of the last `reach` seconds that many records, and returns their sum."""
    note(f"Loading a past of {reach / HOUR:.1f} hours.")
    sender, start = Sender(bootstrap), int(time.time()) - reach
    for seed in itertools.count():
        age = time.time() - start
        length = next(length for most, length in _PANE_LENGTHS.items() if age <= most)
        if age < length:
            break
        traffic = Traffic(pane_records, seed=seed)
        # All different, or it would take many more records to fill a Bloom filter's pane.
        traffic.columns["device"] = np.random.default_rng(seed).permutation(
            max(KEYS, pane_records)
        )[:pane_records]
        _send(sender, topic, traffic.requests(), timestamp=start * 1000)
        start += length - start % length
    sender.flush()
    return seed * pane_records


def _produce(bootstrap: str, topic: str, rate: int, stop: Any, sent: Any) -> None:
    sender, due = Sender(bootstrap, linger_ms=20), time.monotonic()
    for seed in itertools.count(_FIRST_LIVE_SEED):
        burst = Traffic(rate // _BURSTS_A_SECOND, seed=seed)
        _send(sender, topic, burst.requests())
        sent.value += burst.count
        due += 1 / _BURSTS_A_SECOND
        if stop.wait(max(due - time.monotonic(), 0)):
            break
    sender.flush()


def _send(sender: Sender, topic: str, requests: Iterable[dict[str, Any]], **more: int) -> None:
    for request in requests:
        headers = [("message-id", request["trace"])]
        sender.send(topic, msgspec.json.encode(request), request["ip"], headers=headers, **more)
