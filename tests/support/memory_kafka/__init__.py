"""Kafka in memory, on a clock that is turned by hand. `tests/kafka` holds it to a real broker."""

from tests.support.memory_kafka.clients import MemoryKafka
from tests.support.memory_kafka.cluster import ManualClock, MemoryCluster

__all__ = ["ManualClock", "MemoryCluster", "MemoryKafka"]
