import uuid

from consumer.config.specs import Config
from consumer.kafka.confluent import ConfluentKafka
from tests.support.memory_kafka import MemoryCluster, MemoryKafka


def client_of(cluster):
    """The Kafka interface for a cluster of either kind, with a group of its own."""
    group = f"group-{uuid.uuid4().hex[:8]}"
    if isinstance(cluster, MemoryCluster):
        return MemoryKafka(cluster, group)
    properties = {"bootstrap.servers": cluster.bootstrap, "group.id": group}
    return ConfluentKafka(Config(streams=(), kafka=properties | {"heartbeat.interval.ms": 100}))


def cluster_of(request, kind, real="kafka"):
    return MemoryCluster() if kind == "memory" else request.getfixturevalue(real)
