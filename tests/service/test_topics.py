"""What Kafka can do to a topic, on a real broker."""

import time
import uuid

import pytest
from confluent_kafka import Consumer, Producer, TopicPartition
from confluent_kafka.admin import NewPartitions

from tests.support.rig.waiting import wait_for, wait_until_equal
from tests.support.service import (
    HOUR,
    config_for,
    gauge,
    now,
    record,
    records,
    settle,
    wait_for_gauge,
)

USERS = {"type": "frequency", "field": "value.a.b"}


def test_brokers_and_a_topic_are_enough(kafka, service):
    topic = kafka.create_topic(2)
    kafka.produce(topic, records(7, "hot") + records(2, "cold"))
    scrape = settle(service(None, "-b", kafka.bootstrap, "-t", topic))
    assert scrape.value("sketchwatch_frequency", sketch="keys", topic=topic, key="hot") == 7
    assert scrape.value("sketchwatch_cardinality", sketch="distinct_keys", window="5m") == 2
    assert scrape.value("sketchwatch_window_complete", sketch="keys") == 1


def test_offsets_lost_to_retention_are_reported(kafka, service):
    topic = kafka.create_topic()
    kafka.produce(topic, records(50))
    running = service(config_for(kafka, topic))
    wait_for_gauge(running, "volume", 50)
    assert running.stop() == 0

    kafka.produce(topic, records(50))
    kafka.delete_records(topic, before=75)
    scrape = settle(running.start())
    assert scrape.value("sketchwatch_volume") == 75
    assert scrape.value("sketchwatch_offsets_lost_total", topic=topic) == 25
    assert scrape.value("sketchwatch_window_complete") == 0


@pytest.mark.parametrize("count", [20, 80])
@pytest.mark.parametrize("while_running", [True, False])
def test_a_topic_made_again_is_read_from_its_start(kafka, service, count, while_running):
    topic = kafka.create_topic()
    kafka.produce(topic, records(50, "old"))
    running = service(config_for(kafka, topic))
    wait_for_gauge(running, "volume", 50)
    if not while_running:
        running.stop()

    kafka.delete_topic(topic)
    kafka.produce(kafka.create_topic(name=topic), records(count, "new"))
    if not while_running:
        running.start()
    wait_for_gauge(running, "frequency", count, key="new")
    scrape = settle(running)
    assert scrape.value("sketchwatch_volume") == 50 + count
    assert scrape.value("sketchwatch_window_complete") == 0


def test_new_partitions_and_topics_are_read_from_their_start(kafka, service):
    prefix = uuid.uuid4().hex[:8]
    first, named = kafka.create_topic(name=f"{prefix}.a"), f"named-{prefix}"
    running = service(config_for(kafka, [f"^{prefix}\\.", named], time="arrival"))
    assert settle(running).value("sketchwatch_topic_missing", topic=named) == 1

    kafka.admin.create_partitions([NewPartitions(first, 3)])[first].result()
    wait_for(lambda: len(kafka.topics()[first].partitions) == 3)
    kafka.produce(first, records(1, partition=2))
    kafka.produce(kafka.create_topic(name=f"{prefix}.b"), records(10))
    kafka.produce(kafka.create_topic(name=named), records(100))
    kafka.produce(kafka.create_topic(name=f"not-{prefix}.c"), records(1000))
    wait_for_gauge(running, "volume", 111)
    assert not settle(running).value("sketchwatch_topic_missing", topic=named)


def test_aborted_records_do_not_count_and_lag_reaches_zero(kafka, service):
    topic = kafka.create_topic()
    running = service(config_for(kafka, topic))
    producer = Producer(kafka.client_settings() | {"transactional.id": topic})
    producer.init_transactions()
    for key, end in (("kept", producer.commit_transaction), ("gone", producer.abort_transaction)):
        producer.begin_transaction()
        for _ in range(5):
            producer.produce(topic, key=key)
        producer.flush()
        end()
    scrape = settle(running)
    assert scrape.value("sketchwatch_volume") == 5
    assert scrape.value("sketchwatch_frequency", key="gone") is None
    assert scrape.value("sketchwatch_consumer_lag_records", topic=topic, partition=0) == 0


def test_bad_records_cost_no_neighbour(kafka, service):
    topic = kafka.create_topic()
    sketches = {"keys": {"type": "frequency", "min_count": 1}, "users": USERS}
    kafka.produce(
        topic,
        [
            record("k", {"a": {"b": 42}}),
            {"key": "k", "value": b"{bad"},
            record("k", {"a": {"b": "42"}}),
            record("", {"a": [1]}),
            {"key": "k", "value": None},
            record(None, {"a": {"b": 7}}),
        ],
    )
    scrape = settle(service(config_for(kafka, topic, sketches=sketches)))
    assert scrape.value("sketchwatch_frequency", sketch="users", key="42") == 2
    assert scrape.value("sketchwatch_frequency", sketch="keys", key="k") == 4
    assert scrape.value("sketchwatch_frequency", sketch="keys", key="__empty__") == 1
    skips = scrape.series("sketchwatch_records_skipped_total")
    assert {(s.labels["sketch"], s.labels["reason"]): s.value for s in skips if s.value} == {
        ("users", "malformed"): 1,
        ("users", "missing"): 1,
        ("users", "tombstone"): 1,
        ("keys", "missing"): 1,
    }
    assert scrape.value("sketchwatch_records_total") == 6
    assert scrape.value("sketchwatch_consumer_lag_records") == 0


def test_two_streams_share_a_topic_and_only_one_backfills(kafka, service):
    topic = kafka.create_topic()
    kafka.produce(topic, records(30))
    config = config_for(kafka, topic)
    config["streams"]["live"] = {**config["streams"]["s"], "time": "arrival"}
    running = service(config)
    kafka.produce(topic, records(4))
    scrape = settle(running)
    assert scrape.value("sketchwatch_volume", stream="s") == 34
    assert scrape.value("sketchwatch_volume", stream="live") == 4


def test_offsets_are_reported_beside_the_group_not_to_it(kafka, service):
    topic = kafka.create_topic()
    kafka.produce(topic, records(9))
    config = config_for(kafka, topic)
    service(config)

    def committed(group):
        with Consumer(kafka.client_settings() | {"group.id": group}) as consumer:
            return consumer.committed([TopicPartition(topic, 0)], timeout=30)[0].offset

    wait_until_equal(lambda: committed(config["kafka"]["group.id"] + ".standalone"), 9)
    assert committed(config["kafka"]["group.id"]) < 0


def test_an_unreachable_broker_shows_as_stale_not_as_silence(own_kafka, service):
    topic = own_kafka.create_topic(2)
    running = service(config_for(own_kafka, topic, windows=["10s"]))
    own_kafka.produce(topic, records(12))
    wait_for_gauge(running, "volume", 12)
    own_kafka.kill()
    killed_at = time.time()
    wait_for(lambda: gauge(running, "window_lag_seconds") > 12)
    assert gauge(running, "volume") == 12
    assert gauge(running, "window_end_timestamp_seconds") <= killed_at

    own_kafka.start()
    # Reconnecting may take longer than the window, so first see that records arrive again.
    own_kafka.produce(topic, records(1))
    wait_for_gauge(running, "records_total", 13)
    wait_for_gauge(running, "volume", 0)
    own_kafka.produce(topic, records(3))
    wait_for_gauge(running, "volume", 3)


def test_a_short_stream_beside_a_long_one_is_never_wrong_and_complete(kafka, service):
    topic = kafka.create_topic()
    kafka.produce(topic, records(100_000, timestamp=now() - HOUR) + records(7))
    config = config_for(kafka, topic, windows=["24h"])
    config["streams"]["short"] = {**config["streams"]["s"], "windows": ["5m"]}
    running = service(config)

    def volume_when_complete():
        scrape = running.scrape()
        complete = scrape.value("sketchwatch_window_complete", stream="short")
        return complete and [scrape.value("sketchwatch_volume", stream="short")]

    assert wait_for(volume_when_complete, interval=0.01) == [7]
    assert gauge(running, "records_skipped_total", stream="short", reason="late") == 0


def test_a_topic_that_vanishes_unread_leaves_a_gap(kafka, service):
    prefix = uuid.uuid4().hex[:8]
    _, doomed = (kafka.create_topic(name=f"{prefix}.{end}") for end in "ab")
    running = service(config_for(kafka, f"^{prefix}"))
    producer = Producer(kafka.client_settings() | {"transactional.id": doomed})
    producer.init_transactions()
    producer.begin_transaction()  # keeps the records from being read
    for _ in range(5):
        producer.produce(doomed, key="k")
    producer.flush()
    wait_for_gauge(running, "consumer_lag_records", 5, topic=doomed)

    kafka.delete_topic(doomed)
    wait_for_gauge(running, "offsets_lost_total", 5, topic=doomed)
    assert settle(running).value("sketchwatch_window_complete") == 0
