"""One failure at a time."""

import signal

import pytest
from confluent_kafka import ConsumerGroupTopicPartitions, TopicPartition

from consumer.runtime import UnavailableError
from consumer.state.topic import TopicWriter
from tests.support.load import Load
from tests.support.replicas import partitions_of, replica_config, wait_until_shared
from tests.support.rig.waiting import wait_for, wait_until_equal
from tests.support.service import gauge, in_this_process, records, settle, wait_for_gauge


@pytest.mark.parametrize("lands", [True, False])
def test_a_commit_of_unknown_outcome_counts_once(kafka, service, monkeypatch, lands):
    topic, commit, doubts = kafka.create_topic(2), TopicWriter.commit, []

    def commit_in_doubt(writer, checkpoint, *more):
        in_doubt = bool(checkpoint.parts) and len(doubts) < 3
        if lands or not in_doubt:
            commit(writer, checkpoint, *more)
        if in_doubt:
            doubts.append(checkpoint)
            raise UnavailableError("timed out")

    monkeypatch.setattr(TopicWriter, "commit", commit_in_doubt)
    config = replica_config(kafka, topic)
    with in_this_process(service(config, start=False), "ingest") as published:
        serving = service(config, "--role", "serve")
        with Load(kafka, topic, per_second=1000) as load:
            wait_for(lambda: published.metrics and published.metrics.checkpoint_failures >= 3)
            wait_for(lambda: published.metrics.records.get("s", 0) > 1000)
        assert settle(serving).value("sketchwatch_volume") == load.sent
    # Stopping seals each pane, and a writer that had kept its id would replace its old parts.
    assert settle(service(config)).value("sketchwatch_volume") == load.sent


@pytest.mark.parametrize("protocol", ["cooperative", "consumer"])
def test_a_replica_that_wakes_after_its_eviction_counts_nothing_twice(kafka, service, protocol):
    topic = kafka.create_topic(2)
    config = replica_config(kafka, topic, protocol)
    steady, sleeper = service(config, wait=False), service(config, wait=False)
    wait_until_shared([steady, sleeper], 2)
    with Load(kafka, topic, per_second=2000) as load:
        wait_for(lambda: gauge(sleeper, "records_total"))
        sleeper.signal(signal.SIGSTOP)
        wait_until_equal(lambda: partitions_of(steady), {0, 1})
        sleeper.signal(signal.SIGCONT)
        wait_until_shared([steady, sleeper], 2)
    assert [settle(r).value("sketchwatch_volume") for r in (steady, sleeper)] == [load.sent] * 2


@pytest.mark.parametrize("reset_to", [0, 40, None])
def test_the_state_is_trusted_over_the_groups_offsets(kafka, service, reset_to):
    topic = kafka.create_topic()
    kafka.produce(topic, records(30))
    config = replica_config(kafka, topic)
    group, running = config["kafka"]["group.id"], service(config)
    wait_for_gauge(running, "volume", 30)
    assert running.stop() == 0
    ask = ConsumerGroupTopicPartitions(group)
    answer = kafka.admin.list_consumer_group_offsets([ask], require_stable=True)[group].result()
    assert [partition.offset for partition in answer.topic_partitions] == [30]

    kafka.produce(topic, records(12))
    if reset_to is None:
        kafka.admin.delete_consumer_groups([group])[group].result()
    else:
        reset = ConsumerGroupTopicPartitions(group, [TopicPartition(topic, 0, reset_to)])
        kafka.admin.alter_consumer_group_offsets([reset])[group].result()
    assert settle(running.start()).value("sketchwatch_volume") == 42


def test_a_deleted_state_topic_is_filled_again(kafka, service):
    topic = kafka.create_topic(2)
    kafka.produce(topic, records(30))
    config = replica_config(kafka, topic)
    ingesting, serving = service(config, "--role", "ingest"), service(config, "--role", "serve")
    wait_for_gauge(serving, "volume", 30)

    name = config["state"]["topic"]
    kafka.admin.delete_topics([name])[name].result()
    wait_for(lambda: all("Starting again" in replica.log for replica in (ingesting, serving)))
    wait_for(lambda: name in kafka.topics())
    kafka.produce(topic, records(12))
    scrape = settle(serving)
    assert scrape.value("sketchwatch_volume") == 42
    assert scrape.value("sketchwatch_window_complete") == 1


def test_a_rolling_change_never_shows_a_partly_fed_sketch_as_complete(kafka, service):
    topic = kafka.create_topic(2)
    old = replica_config(kafka, topic, windows=["3s"])
    sketches = {"keys": {"type": "frequency"}, "added": {"type": "cardinality"}}
    new = old | {"streams": {"s": old["streams"]["s"] | {"sketches": sketches}}}
    behind, ahead = service(old), service(new)
    wait_until_shared([behind, ahead], 2)

    with Load(kafka, topic, per_second=200):
        began = gauge(ahead, "window_end_timestamp_seconds", sketch="keys")

        def two_windows_have_passed():
            scrape = ahead.scrape()
            if scrape.value("sketchwatch_window_complete", sketch="added"):
                pytest.fail("complete while one partition does not feed it")
            return (
                scrape.value("sketchwatch_window_end_timestamp_seconds", sketch="keys") > began + 6
            )

        wait_for(two_windows_have_passed)
        assert gauge(ahead, "window_complete", sketch="keys") == 1

        behind.configure(new)
        behind.signal(signal.SIGHUP)
        wait_for_gauge(ahead, "window_complete", 1, sketch="added")
        scrape = ahead.scrape()
        assert len({volume.value for volume in scrape.series("sketchwatch_volume")}) == 1


def static_member(kafka, protocol):
    topic = kafka.create_topic()
    kafka.produce(topic, records(30))
    config = replica_config(kafka, topic, protocol)
    config["kafka"]["group.instance.id"] = "replica-0"
    return topic, config


def test_a_replica_whose_instance_id_is_taken_over_ends_and_says_so(kafka, service):
    topic, config = static_member(kafka, "cooperative")
    first = service(config)
    second = service(config)
    assert first.wait() == 1
    assert "group.instance.id" in first.log.splitlines()[-1]
    kafka.produce(topic, records(5))
    wait_for_gauge(second, "volume", 35)


def test_a_killed_replica_reads_again_once_its_instance_id_is_free(kafka, service):
    topic, config = static_member(kafka, "consumer")
    service(config).kill()
    kafka.produce(topic, records(5))
    wait_for_gauge(service(config), "volume", 35)
