"""The rig's promises that other tests lean on."""

import time

import pytest
from confluent_kafka import KafkaException

from tests.support.rig.programs import require
from tests.support.rig.service import Scrape
from tests.support.rig.waiting import wait_until_equal


def test_records_of_any_age_reach_their_partition(kafka):
    topic = kafka.create_topic(partitions=2)
    tomorrow = int((time.time() + 86_400) * 1000)
    kafka.produce(topic, [{"partition": 1, "timestamp": stamp} for stamp in (1, tomorrow)])
    assert kafka.end_offsets(topic) == {0: 0, 1: 2}
    kafka.delete_topic(topic)
    assert topic not in kafka.topics()


def test_a_refused_record_raises(kafka):
    topic = kafka.create_topic(config={"max.message.bytes": 1000})
    with pytest.raises(KafkaException, match="too large"):
        kafka.produce(topic, [b"x" * 2000])


def test_a_killed_broker_comes_back_with_its_records(own_kafka):
    topic = own_kafka.create_topic()
    own_kafka.produce(topic, [b"before"])
    own_kafka.kill()
    own_kafka.start()
    own_kafka.produce(topic, [b"after"])
    assert own_kafka.end_offsets(topic) == {0: 2}


@pytest.mark.parametrize(
    ("ci", "outcome"), [("true", pytest.fail.Exception), ("", pytest.skip.Exception)]
)
def test_a_missing_program_is_a_failure_only_in_ci(monkeypatch, ci, outcome):
    monkeypatch.setenv("CI", ci)
    with pytest.raises(BaseException, match="no-such-program") as raised:
        require("no-such-program")
    assert raised.type is outcome


def test_a_wait_that_fails_says_what_it_saw():
    with pytest.raises(AssertionError, match="for 4: saw 3"):
        wait_until_equal(lambda: 3, 4, timeout=0)


def test_a_scrape_never_picks_among_several_series():
    scrape = Scrape('hits{key="a"} 1\nhits{key="b"} 2\n')
    assert (scrape.value("hits", key="b"), scrape.value("hits", key="c")) == (2, None)
    with pytest.raises(LookupError):
        scrape.value("hits")
