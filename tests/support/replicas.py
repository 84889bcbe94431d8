"""Replicas that share a group and a state topic."""

import re
import uuid

from confluent_kafka import OFFSET_BEGINNING, Consumer, TopicPartition

from tests.support.rig.waiting import wait_for
from tests.support.service import config_for

PROTOCOLS = {
    "cooperative": {"session.timeout.ms": 3000, "heartbeat.interval.ms": 300},
    "eager": {"session.timeout.ms": 3000, "partition.assignment.strategy": "range"},
    "consumer": {"group.protocol": "consumer"},
}
QUICKLY_COMPACTED = {
    "cleanup.policy": "compact,delete",
    "retention.ms": 7 * 86_400_000,
    "min.compaction.lag.ms": 1000,
    "delete.retention.ms": 1000,
    "segment.ms": 500,
    "min.cleanable.dirty.ratio": 0.01,
}


def replica_config(kafka, topic, protocol="cooperative", state_topic=None, **stream):
    name = state_topic or f"state-{uuid.uuid4().hex[:8]}"
    kafka.created_topics.add(name)
    state = {"topic": name, "interval": "500ms"}
    return config_for(kafka, topic, state=state, client=PROTOCOLS[protocol], **stream)


def partitions_of(replica):
    lags = replica.scrape().series("sketchwatch_consumer_lag_records")
    return {int(lag.labels["partition"]) for lag in lags}


def wait_until_shared(replicas, partitions):
    def shared():
        held = [partitions_of(replica) for replica in replicas]
        return all(held) and sorted(n for some in held for n in some) == list(range(partitions))

    wait_for(shared, what="each replica to have its share")


def records_in(kafka, topic):
    settings = {"group.id": "count", "enable.partition.eof": True, "fetch.wait.max.ms": 10}
    with Consumer(kafka.client_settings() | settings) as consumer:
        consumer.assign([TopicPartition(topic, 0, OFFSET_BEGINNING)])
        count = 0
        while consumer.poll(30).error() is None:
            count += 1
        return count


def figures(scrape):
    """Every gauge that describes records, rather than time or the process."""
    own = re.compile(
        "sketchwatch_(frequency|share|volume|cardinality|new_keys|spread|duplicate|error|group)"
    )
    samples = [sample for sample in scrape.samples if own.match(sample.name)]
    return {(s.name, *sorted(s.labels.items())): s.value for s in samples}
