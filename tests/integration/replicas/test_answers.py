"""Any serving replica gives the whole answer."""

import random

import pytest

from tests.support.load import Load
from tests.support.replicas import (
    QUICKLY_COMPACTED,
    figures,
    partitions_of,
    records_in,
    replica_config,
    wait_until_shared,
)
from tests.support.rig.waiting import wait_for, wait_until_equal
from tests.support.service import config_for, record, settle

EVERY_TYPE = {
    "keys": {"type": "frequency", "baseline": "2h"},
    "bytes": {"type": "frequency", "weight": "value.bytes", "by": "value.region"},
    "users": {"type": "cardinality", "field": "value.user"},
    "devices": {"type": "membership", "field": "value.user", "history": "2h"},
    "scanners": {"type": "spread", "of": "value.user"},
    "repeats": {"type": "duplicates", "field": "value.id"},
}


def traffic(partition):
    """The same users everywhere, and a key that is second on each partition and first overall."""
    keys = [f"local-{partition}"] * 300 + ["everywhere"] * 200 + [f"k{n % 50}" for n in range(500)]
    random.Random(partition).shuffle(keys)
    return [
        record(
            key,
            {"user": n, "bytes": n % 13, "region": f"r{n % 3}", "id": f"{partition}-{n % 990}"},
            partition=partition,
        )
        for n, key in enumerate(keys)
    ]


@pytest.mark.parametrize("protocol", ["cooperative", "eager", "consumer"])
def test_replicas_agree_with_a_single_instance(kafka, service, protocol):
    topic = kafka.create_topic(6)
    config = replica_config(kafka, topic, protocol, sketches=EVERY_TYPE)
    ingesting = [service(config, "--role", "ingest", wait=False) for _ in range(3)]
    serving = [service(config, "--role", "serve") for _ in range(2)]
    single = service(config_for(kafka, topic, sketches=EVERY_TYPE))
    wait_until_shared(ingesting, 6)
    wait_until_equal(lambda: [len(partitions_of(replica)) for replica in ingesting], [2, 2, 2])
    kafka.produce(topic, [r for partition in range(6) for r in traffic(partition)])

    expected = figures(settle(single))
    for replica in serving:
        scrape = settle(replica)
        assert figures(scrape) == expected
        assert {s.value for s in scrape.series("sketchwatch_window_complete")} == {1}
    assert scrape.value("sketchwatch_cardinality", sketch="users") == 1000
    assert scrape.value("sketchwatch_new_keys") == 1000
    assert scrape.value("sketchwatch_duplicate_ratio") == pytest.approx(0.01)
    (result,) = serving[0].json("/api/v1/results?sketch=keys")["results"]
    assert (result["top"][0]["key"], result["top"][0]["estimate"]) == ("everywhere", 1200)
    for replica in ingesting:
        scrape = replica.scrape()
        assert scrape.value("sketchwatch_records_total") == 2000
        assert not scrape.series("sketchwatch_volume")


def test_a_replica_started_after_compaction_equals_one_that_never_stopped(kafka, service):
    topic, state = kafka.create_topic(4), kafka.create_topic(1, QUICKLY_COMPACTED)
    sketches = {"keys": {"type": "frequency", "min_share": 0}, "all": {"type": "cardinality"}}
    config = replica_config(
        kafka, topic, state_topic=state, sketches=sketches, windows=["5m", "1h"]
    )
    writers = [service(config, "--role", "ingest", wait=False) for _ in range(2)]
    early = service(config, "--role", "serve")
    wait_until_shared(writers, 4)
    with Load(kafka, topic, per_second=10_000) as load:
        wait_for(lambda: load.sent > 150_000)
    settle(early)
    wait_for(lambda: records_in(kafka, state) < kafka.end_offsets(state)[0] / 4, interval=1)
    # Sealing a pane may move the bounds. A kill holds the state still, with its open panes open.
    for writer in writers:
        writer.kill()

    scrape = service(config, "--role", "serve").scrape()
    wait_until_equal(lambda: figures(early.scrape()), figures(scrape))
    assert scrape.value("sketchwatch_volume", sketch="keys", window="5m") == load.sent
    assert scrape.value("sketchwatch_error", sketch="keys", window="5m") > 0
