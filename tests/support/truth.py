"""Compares what the service shows with what Kafka was given."""

import bisect
import time
from dataclasses import dataclass

import pytest

from tests.support.rig.waiting import wait_for


class Batches:
    """A topic and the records that a test has sent to it, counted as `Load` counts them."""

    def __init__(self, kafka, partitions=1, replicas=None):
        self._kafka, self._partitions = kafka, partitions
        self.topic = kafka.create_topic(partitions, replicas=replicas)
        self.sent, self.acknowledged = 0, []

    def send(self, count):
        """The keys 0 to `count`, spread evenly over the partitions."""
        self.sent += count
        records = ({"key": str(n), "partition": n % self._partitions} for n in range(count))
        self._kafka.produce(self.topic, records)
        self.acknowledged += [time.time()] * count
        return self


@dataclass(frozen=True)
class Observation:
    """One scrape of a window that is long enough to hold every record."""

    at: float
    volume: float
    complete: bool
    whole_until: float
    due: int
    """Records acknowledged before `whole_until`. They were stamped earlier still."""
    sent: int

    @property
    def fault(self):
        if self.volume > self.sent:
            return "above the truth"
        if self.complete and self.volume < self.due:
            return "short of the truth, yet complete"
        return None


def observe(running, traffic, stream="s"):
    """None while the service shows no window. Raises `OSError` if it does not answer."""
    asked = time.time()
    scrape, labels = running.scrape(), {"stream": stream, "sketch": "keys"}
    lag = scrape.value("sketchwatch_window_lag_seconds", **labels)
    if lag is None:
        return None
    return Observation(
        at=asked,
        volume=scrape.value("sketchwatch_volume", **labels) or 0,
        complete=scrape.value("sketchwatch_window_complete", **labels) == 1,
        whole_until=asked - lag,
        due=bisect.bisect_left(traffic.acknowledged, asked - lag),
        sent=traffic.sent,
    )


def watch(running, traffic, until, stream="s"):
    """Scrapes until an observation passes `until`. Fails at once on a wrong one, or on an exit."""
    __tracebackhide__ = True

    def passes():
        if not running.running:
            pytest.fail(f"{running.name} exited with {running.process.returncode}")
        seen = observe(running, traffic, stream)
        if seen and seen.fault:
            pytest.fail(f"{seen.fault}: {seen}")
        assert seen and until(seen), seen
        return seen

    return wait_for(passes, what=f"the window of {running.name}")


def wait_until_exact(traffic, *services, stream="s"):
    """Until each window is complete up to the call. It must then hold every record."""
    __tracebackhide__ = True
    moment = time.time()
    for running in services:
        seen = watch(running, traffic, lambda s: s.complete and s.whole_until > moment, stream)
        assert seen.volume == traffic.sent, f"{running.name}: {seen}"


def check_counts_on(batches, *services):
    """Exact now, and still after more records, which come after any that are read again."""
    __tracebackhide__ = True
    wait_until_exact(batches, *services)
    wait_until_exact(batches.send(12), *services)
