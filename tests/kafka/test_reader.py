import pytest
from confluent_kafka import Producer

from consumer.config.load import Connection, from_flags
from consumer.kafka.reader import RecentRecords
from consumer.runtime import HOUR, wall_clock
from tests.support.service import records, transact


def test_the_last_records_are_those_before_an_open_transaction(kafka):
    topic = kafka.create_topic()
    kafka.produce(topic, records(20, "before"))
    _holds_reading_back = transact(kafka, topic, commit=None)
    kafka.produce(topic, records(20, "after"))
    config = from_flags(Connection(kafka.bootstrap), [topic])
    last = RecentRecords(config.streams[0], config).last_of_each(10, 2**20)
    assert last[topic].keys == [b"before"] * 10


@pytest.mark.server
def test_a_time_range_is_found_on_a_broker_that_cannot_seek_by_time():
    """librdkafka's mock broker answers that no record is as late as any time."""
    producer, now = Producer({"test.mock.num.brokers": 1, "log_level": 3}), wall_clock()
    [broker] = producer.list_topics("t", timeout=10).brokers.values()
    for hours in (3, 2, 1, 0):
        for _ in range(20):
            producer.produce("t", str(hours), partition=0, timestamp=now - hours * HOUR)
    assert producer.flush(10) == 0
    config = from_flags(Connection(f"{broker.host}:{broker.port}"), ["t"])
    recent = RecentRecords(config.streams[0], config)

    def between(start, stop):
        return [value for batch in recent.since(start, stop) for value in batch.values]

    assert between(now - HOUR, None) == [b"1"] * 20 + [b"0"] * 20
    assert between(now - 2 * HOUR, now - HOUR) == [b"2"] * 20
    assert between(now + HOUR, None) == []


@pytest.mark.server
@pytest.mark.parametrize("part", ["value", "key", "headers"])
@pytest.mark.parametrize(("most_bytes", "kept"), [(15_000, 2), (115_000, 12)])
def test_a_sample_of_large_records_ends_at_its_limit(part, most_bytes, kept):
    producer, large = Producer({"test.mock.num.brokers": 1, "log_level": 3}), b"x" * 10_000
    metadata = producer.list_topics("t", timeout=10)
    [broker] = metadata.brokers.values()
    record = {"value": b"", part: {"h": large} if part == "headers" else large}
    for partition in [*metadata.topics["t"].partitions] * 10:
        producer.produce("t", partition=partition, **record)
    assert producer.flush(10) == 0
    config = from_flags(Connection(f"{broker.host}:{broker.port}"), ["t"])
    assert len(RecentRecords(config.streams[0], config).last_of_each(100, most_bytes)["t"]) == kept
