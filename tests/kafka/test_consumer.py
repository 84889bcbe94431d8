"""A batch is bounded in bytes as well as in records, however much librdkafka has queued."""

from unittest.mock import Mock

import pytest
from confluent_kafka import KafkaError, Message

from consumer.config.specs import Config
from consumer.kafka.clients import Clients
from consumer.kafka.consumer import ConfluentConsumer
from consumer.state.checkpoint import Partition, Position
from tests.support.rig.waiting import wait_for

MIB = 2**20
LARGE = bytes(900_000)


class Queued:
    """Stands in for `Clients`. Each client has the whole log in its queue."""

    round_trip_seconds = 0.001
    may_cap = False

    def __init__(self, records, **properties):
        self.log = [Message("t", 0, offset, **record) for offset, record in enumerate(records)]
        self.properties, self.watchdog, self.give_back = properties, Mock(), Mock()
        self.settings = None
        """Those of the latest client."""

    def borrow_consumer(self, settings):
        self.settings, queue = settings, []

        def consume(count, _):
            taken, queue[:count] = queue[:count], []
            return taken

        return Mock(
            consume=consume,
            incremental_assign=lambda places: queue.extend(self.log[places[0].offset :]),
        )

    def batches(self, partitions=1):
        """The offsets in each. They must add up to the log."""
        consumer = ConfluentConsumer(self)
        consumer.seek({Partition("t", number): Position("", "", 0) for number in range(partitions)})
        batches = []
        while records := consumer.poll(0).records:
            batches.append([message.offset() for message in records.messages])
        assert [offset for batch in batches for offset in batch] == list(range(len(self.log)))
        return batches


def test_ordinary_records_come_in_full_batches_and_are_fetched_well_ahead():
    queued = Queued([{"key": b"user", "value": bytes(30)}] * 24_000)
    assert list(map(len, queued.batches())) == [8000] * 3
    assert queued.settings["queued.min.messages"] >= 4000


@pytest.mark.parametrize(
    "record", [{"value": LARGE}, {"key": LARGE}, {"headers": [("trace", LARGE)]}], ids=min
)
def test_large_records_come_a_few_at_a_time(record):
    assert max(map(len, Queued([record] * 200).batches())) * len(LARGE) < 8 * MIB


@pytest.mark.parametrize("ordinary", [0, 4000])
def test_few_large_keys_are_fetched_ahead(ordinary):
    queued = Queued([{"key": b"user"}] * ordinary + [{"key": LARGE}] * 200)
    queued.batches()
    assert queued.settings["queued.min.messages"] * len(LARGE) < 16 * MIB
    assert queued.settings["fetch.max.bytes"] <= 12 * 1024


def test_one_large_header_does_not_slow_ordinary_traffic_down():
    queued = Queued([{"headers": [("trace", bytes(50_000))]}] + [{"key": b"user"}] * 6000)
    queued.batches()
    assert queued.settings["queued.min.messages"] > 2000


@pytest.mark.parametrize(
    ("round_trip", "properties", "kib"),
    [(0.001, {}, 48), (0.05, {}, 192), (0.05, {"fetch.max.bytes": str(8 * MIB)}, 8192)],
)
def test_responses_are_larger_from_distant_brokers_or_on_request(round_trip, properties, kib):
    queued = Queued([{"key": b"user"}] * 6000, **properties)
    queued.round_trip_seconds = round_trip
    queued.batches()
    assert queued.settings["fetch.max.bytes"] == kib * 1024
    assert queued.settings["max.partition.fetch.bytes"] == kib * 1024


def test_busy_reading_gets_larger_responses_only_under_a_cap():
    queued = Queued([{"key": b"user"}] * 6000)
    queued.may_cap = True
    queued.batches()
    assert queued.settings["fetch.max.bytes"] == 160 * 1024
    assert queued.settings["receive.message.max.bytes"] == 192 * 1024


@pytest.mark.parametrize("name", ["fetch.max.bytes", "receive.message.max.bytes"])
def test_sizes_that_the_user_chose_get_no_cap(name):
    assert Clients(Config(streams=(), kafka={})).may_cap
    assert not Clients(Config(streams=(), kafka={name: 8 * MIB})).may_cap


@pytest.mark.parametrize(
    ("compression", "value", "meets_cap"),
    [("none", LARGE, True), ("zstd", LARGE, True), ("zstd", b"small", False)],
    ids=["response", "unpacked", "neither"],
)
def test_reading_goes_on_past_the_cap_quietly_and_skips_nothing(
    kafka, caplog, compression, value, meets_cap
):
    topic = kafka.create_topic(2)
    ordinary = [{"value": b"small", "partition": n % 2} for n in range(20_000)]
    kafka.produce(topic, ordinary, compression, batch_records=100)
    clients = Clients(Config(streams=(), kafka={"bootstrap.servers": kafka.bootstrap}))
    consumer, offsets = ConfluentConsumer(clients), {0: [], 1: []}
    consumer.seek({Partition(topic, number): Position("", "", 0) for number in offsets})

    def has_read(count):
        for message in consumer.poll(0.2).records.messages:
            offsets[message.partition()].append(message.offset())
        return len(offsets[0]) + len(offsets[1]) >= count

    wait_for(lambda: has_read(20_000), interval=0)
    assert clients.may_cap
    later = [*ordinary[:500], {"value": value, "partition": 0}, *ordinary[:500]]
    kafka.produce(topic, later, compression, batch_records=100)
    wait_for(lambda: has_read(21_001), interval=0)
    consumer.close()
    assert offsets == {0: list(range(10_501)), 1: list(range(10_500))}
    assert clients.may_cap != meets_cap
    assert not [each for each in caplog.records if each.name.startswith("consumer")]


@pytest.mark.parametrize(
    ("value", "count", "kib"), [(bytes(30), 6000, 192), (LARGE, 20, 48)], ids=["small", "large"]
)
def test_many_partitions_get_larger_responses_only_for_small_records(value, count, kib):
    queued = Queued([{"value": value}] * count)
    queued.batches(partitions=300)
    assert queued.settings["fetch.max.bytes"] == kib * 1024


@pytest.mark.parametrize("backlog", [0, 1_000_000])
def test_the_log_names_the_limit_only_when_a_backlog_waits_for_responses(
    backlog, monkeypatch, caplog
):
    clock = Mock(monotonic=lambda: now, monotonic_ns=lambda: int(now * 1e9))
    monkeypatch.setattr("consumer.kafka.consumer.time", clock)
    monkeypatch.setattr("consumer.runtime.time", clock)
    now = end = 0

    def consume(count, timeout):
        """Each wait lasts to its end, and then gives one record."""
        nonlocal now, end
        if not timeout:
            return []
        now, end = now + timeout, end + 1
        return [Message("t", 0, end - 1)]

    client = Mock(consume=consume, get_watermark_offsets=lambda *_, **__: (0, end + backlog))
    clients = Queued([])
    clients.borrow_consumer, clients.watchdog.is_throttled = lambda _: client, False
    consumer = ConfluentConsumer(clients)
    consumer.seek({Partition("t", 0): Position("", "", 0)})
    while now < 25:
        consumer.poll(1)
    assert ("raise fetch.max.bytes" in caplog.text) == bool(backlog)


def test_a_batch_that_cannot_be_unpacked_is_logged_with_its_partition_and_not_skipped(caplog):
    error = KafkaError(KafkaError._BAD_COMPRESSION, "Decompression of message at 0 failed")
    consumer = ConfluentConsumer(Queued([{"error": error}]))
    consumer.seek({Partition("t", 0): Position.at(0)})
    assert not consumer.poll(0).records
    assert consumer.positions[Partition("t", 0)].offset == 0
    assert "Reading t[0]: Decompression of message at 0 failed" in caplog.text
