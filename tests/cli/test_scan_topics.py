"""`sketchwatch scan --since`, and the stretch of a topic that it reads."""

import json
import subprocess
import sys
import uuid

from confluent_kafka import Producer

from consumer.config.load import Connection, from_flags
from consumer.kafka.reader import RecentRecords
from consumer.runtime import HOUR, wall_clock


def scan(kafka, topic):
    flags = ["--json", "--since", "1h", "-b", kafka.bootstrap, "-t", topic]
    return subprocess.run(
        [sys.executable, "-m", "consumer", "scan", *flags], capture_output=True, text=True
    )


def stretch_of(kafka, topic):
    config = from_flags(Connection(kafka.bootstrap), [topic])
    return RecentRecords(config.streams[0], config)


def test_only_recent_committed_records_count(kafka):
    topic = kafka.create_topic(partitions=3)
    old = {"key": "old", "timestamp": wall_clock() - 2 * HOUR}
    records = [old, {"key": "new"}, old, {"key": "new"}]
    kafka.produce(topic, [each | {"partition": 0} for each in records] + [old | {"partition": 1}])
    producer = Producer(kafka.client_settings() | {"transactional.id": uuid.uuid4().hex})
    producer.init_transactions()
    for key, end in (("new", producer.commit_transaction), ("aborted", producer.abort_transaction)):
        producer.begin_transaction()
        producer.produce(topic, key=key, partition=2)
        producer.flush()
        end()
    producer.begin_transaction()
    producer.produce(topic, key="open", partition=0)
    producer.flush()
    done = scan(kafka, topic)
    producer.abort_transaction()
    document = json.loads(done.stdout)
    assert document["records"] == 3
    assert [(item["key"], item["estimate"]) for item in document["results"][0]["top"]] == [
        ("new", 3)
    ]


def test_a_missing_topic_is_named_and_not_created(kafka):
    name = f"absent-{uuid.uuid4().hex}"
    done = scan(kafka, name)
    assert (done.returncode, name in done.stderr, name in kafka.topics()) == (2, True, False)


def test_a_stretch_ends_where_the_topic_ended(kafka):
    topic = kafka.create_topic()
    kafka.produce(topic, [b"before"] * 2500)
    stretch = stretch_of(kafka, topic)
    kafka.produce(topic, [b"after"])
    assert [value for batch in stretch.since(0) for value in batch.values] == [b"before"] * 2500
    assert stretch.position == stretch.size == 2500


def test_the_last_records_come_from_every_partition(kafka):
    topic = kafka.create_topic(partitions=3)
    assert len(stretch_of(kafka, topic).last_of_each(50, 2**20)[topic]) == 0
    many = [{"value": str(number), "partition": 0} for number in range(200)]
    kafka.produce(topic, [*many, {"value": "lone", "partition": 1}])
    values = stretch_of(kafka, topic).last_of_each(50, 2**20)[topic].values
    assert set(values) == {b"lone", *(str(number).encode() for number in range(151, 200))}
