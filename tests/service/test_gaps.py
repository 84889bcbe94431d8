"""Records that Kafka takes away, on a real broker. A window that lacks some must say so."""

import uuid

import pytest

from benchmarks.service.processes import TimedService, last_marks
from consumer.config.specs import Config
from consumer.kafka.admin import ConfluentAdmin
from consumer.kafka.confluent import ConfluentKafka
from tests.support.replicas import QUICKLY_COMPACTED, partitions_of, records_in, replica_config
from tests.support.rig.waiting import wait_for
from tests.support.service import (
    MINUTE,
    config_for,
    gauge,
    in_this_process,
    now,
    records,
    settle,
    transact,
    wait_for_gauge,
)

COMPACTED = QUICKLY_COMPACTED | {"min.compaction.lag.ms": 0}


def volume_and_completeness(running):
    scrape = settle(running)
    return scrape.value("sketchwatch_volume"), scrape.value("sketchwatch_window_complete")


def test_a_late_record_at_the_start_of_the_log_hides_no_loss(kafka, service):
    topic = kafka.create_topic()
    running = service(config_for(kafka, topic, windows=["5m"]))
    running.stop()
    kafka.produce(topic, records(100) + records(1, timestamp=now() - 10 * MINUTE) + records(5))
    kafka.delete_records(topic, before=100)
    assert volume_and_completeness(running.start()) == (5, 0)


def test_a_loss_spoils_only_the_windows_that_reach_back_to_it(kafka, service):
    topic = kafka.create_topic()
    running = service(config_for(kafka, topic, windows=["5m", "1h"]))
    running.stop()
    kafka.produce(topic, records(200, timestamp=now() - 30 * MINUTE) + records(5))
    kafka.delete_records(topic, before=100)
    windows = settle(running.start()).series("sketchwatch_window_complete")
    assert {window.labels["window"]: window.value for window in windows} == {"5m": 1, "1h": 0}


def test_compaction_of_unread_records_is_a_gap(kafka, service):
    topic = kafka.create_topic(config=COMPACTED)
    running = service(config_for(kafka, topic))
    running.stop()
    kafka.produce(topic, records(1000, "hot"))

    def compacted():
        kafka.produce(topic, records(1, uuid.uuid4().hex))  # only a closed segment is compacted
        return kafka.end_offsets(topic)[0] - records_in(kafka, topic) == 999

    wait_for(compacted, interval=0.6)
    assert volume_and_completeness(running.start()) == (records_in(kafka, topic), 0)
    assert "min.compaction.lag.ms" in running.log


@pytest.mark.parametrize(
    ("settings", "commits"),
    [
        ({}, [True, False, True]),
        ({"cleanup.policy": "compact"}, [True, True]),
        ({"cleanup.policy": "compact", "min.compaction.lag.ms": 60 * MINUTE}, [True, False, True]),
    ],
)
def test_the_holes_that_transactions_leave_are_no_gap(kafka, service, settings, commits):
    topic = kafka.create_topic(config=settings)
    for commit in commits:
        transact(kafka, topic, commit=commit)
    assert volume_and_completeness(service(config_for(kafka, topic))) == (10, 1)


@pytest.fixture
def rotating(kafka):
    """Two topics of ten records, and a pattern that matches both."""
    prefix = uuid.uuid4().hex[:8]
    topics = [kafka.create_topic(name=f"{prefix}.{name}") for name in "ab"]
    for topic in topics:
        kafka.produce(topic, records(10))
    return f"^{prefix}\\.", *topics


def delete(kafka, running, topic):
    kafka.delete_topic(topic)
    lag = "sketchwatch_consumer_lag_records"
    wait_for(lambda: not running.scrape().series(lag, topic=topic))


def test_a_topic_that_was_read_to_its_end_leaves_no_gap(kafka, service, rotating):
    pattern, _, old = rotating
    running = service(config_for(kafka, pattern))
    settle(running)
    delete(kafka, running, old)
    assert volume_and_completeness(running) == (20, 1)
    running.stop()
    assert volume_and_completeness(running.start()) == (20, 1)


@pytest.mark.parametrize("configure", [config_for, replica_config])
def test_a_topic_deleted_while_nobody_reads_is_a_gap(kafka, service, rotating, configure):
    pattern, _, old = rotating
    running = service(configure(kafka, pattern))
    wait_for_gauge(running, "volume", 20)
    running.stop()
    kafka.produce(old, records(100))
    kafka.delete_topic(old)
    assert volume_and_completeness(running.start()) == (20, 0)


def test_unread_records_of_the_last_topic_are_a_gap_when_the_next_comes(kafka, service, rotating):
    pattern, first, last = rotating
    kafka.delete_topic(first)
    running = service(config_for(kafka, pattern))
    wait_for_gauge(running, "volume", 10)
    _holds_reading_back = transact(kafka, last, commit=None)
    wait_for_gauge(running, "consumer_lag_records", 5)
    kafka.produce(last, records(100))
    wait_for_gauge(running, "consumer_lag_records", 105)
    delete(kafka, running, last)
    kafka.produce(kafka.create_topic(name=f"{last}-next"), records(5))
    wait_for_gauge(running, "volume", 15)
    assert volume_and_completeness(running) == (15, 0)
    assert gauge(running, "offsets_lost_total", topic=last) == 105


def test_a_stop_just_after_the_deletion_keeps_the_gap(kafka, service, rotating):
    pattern, _, old = rotating
    running = service(config_for(kafka, pattern, state={"interval": "2s"}))
    settle(running)
    _holds_reading_back = transact(kafka, old, commit=None)
    wait_for_gauge(running, "consumer_lag_records", 5, topic=old)
    kafka.delete_topic(old)
    running.stop()
    assert volume_and_completeness(running.start()) == (20, 0)


def test_a_topic_that_one_replica_finds_first_has_not_departed_for_the_other(
    kafka, service, rotating, monkeypatch
):
    pattern, first, _ = rotating
    config = replica_config(kafka, pattern)
    outdated_listing = ConfluentKafka(Config(streams=(), kafka=config["kafka"])).admin.list_topics()
    monkeypatch.setattr(ConfluentAdmin, "list_topics", lambda _: outdated_listing)
    with in_this_process(service(config, start=False), "ingest") as published:
        other = service(config)
        wait_for(
            lambda: (
                published.metrics and len(published.metrics.lag) == len(partitions_of(other)) == 1
            )
        )
        new = kafka.create_topic(name=f"{first}-new")
        kafka.produce(new, records(5))
        wait_for_gauge(other, "volume", 25)
        assert [volume_and_completeness(other) for _ in range(4)] == [(25, 1)] * 4


def test_a_replica_never_drops_a_deleted_topics_records_silently(
    kafka, supervise, tmp_path, rotating
):
    pattern, other, old = rotating
    config = replica_config(kafka, pattern)
    config["state"]["interval"] = "4s"
    job = {"watch": "reading", "topics": [other, old], "records": 120}
    running = supervise(TimedService(config, tmp_path, job)).start()
    wait_for(lambda: gauge(running, "checkpoints_total") >= 5)
    kafka.produce(old, records(100))
    wait_for(lambda: "finish" in last_marks(running))
    delete(kafka, running, old)
    # The group may notice first, and put the replica out before it has stored them.
    assert volume_and_completeness(running) in [(120, 1), (120, 0), (20, 0)]
