"""Each record counts once, whatever stops the service."""

import itertools
import random
import resource
import sys
import time
from functools import partial

import pytest

from benchmarks.service.processes import TimedService, last_marks
from tests.support.load import Load
from tests.support.rig.waiting import wait_for
from tests.support.service import config_for, gauge, records, settle, wait_for_gauge

KILLS = 24


def test_sigkill_at_seeded_moments_under_load(kafka, service):
    topic = kafka.create_topic(4)
    # So short an interval that most moments fall inside a checkpoint.
    config = config_for(kafka, topic, state={"interval": "100ms"}, windows=["30m", "1h", "24h"])
    running, moments = service(config), random.Random(2)
    volume, volumes = partial(gauge, running, "volume", window="1h"), [0]
    with Load(kafka, topic, per_second=10_000) as load:
        for turn in range(KILLS):
            if turn % 2 == 0:  # so that, however slow the machine, half the lives store records
                wait_for(lambda: volume() > volumes[-1])
                volumes.append(volume())
            time.sleep(moments.uniform(0, 0.5))
            running.kill()
            running.start()
            volumes.append(volume())
            assert volumes[-1] <= load.sent

    assert all(a <= b for a, b in itertools.pairwise(volumes))
    assert len(set(volumes)) > KILLS // 2
    scrape = settle(running)
    assert [shown.value for shown in scrape.series("sketchwatch_volume")] == [load.sent] * 3
    lower = scrape.value("sketchwatch_frequency_lower_bound", window="1h", key="hot")
    assert lower <= load.hot <= scrape.value("sketchwatch_frequency", window="1h", key="hot")


def test_sigterm_stores_what_was_read(kafka, supervise, tmp_path):
    topic = kafka.create_topic()
    kafka.produce(topic, records(5))
    config = config_for(kafka, topic, state={"interval": "1m"})
    job = {"watch": "reading", "topics": [topic], "records": 25}
    running = supervise(TimedService(config, tmp_path, job)).start()
    wait_for_gauge(running, "volume", 5)  # it has caught up, so a minute has no checkpoint
    kafka.produce(topic, records(20))
    wait_for(lambda: "finish" in last_marks(running))
    assert running.stop() == 0
    scrape = running.start().scrape()
    assert scrape.value("sketchwatch_volume") == 25
    assert scrape.value("sketchwatch_records_total") == 0


@pytest.mark.skipif(sys.platform != "linux", reason="needs prlimit")
def test_a_full_disk_loses_nothing(kafka, service):
    topic = kafka.create_topic()
    kafka.produce(topic, records(10))
    running = service(config_for(kafka, topic))
    wait_for_gauge(running, "volume", 10)

    unlimited = resource.prlimit(running.pid, resource.RLIMIT_FSIZE)
    resource.prlimit(running.pid, resource.RLIMIT_FSIZE, (4096, unlimited[1]))
    kafka.produce(topic, records(90))
    wait_for(lambda: gauge(running, "checkpoint_failures_total") >= 3)
    assert gauge(running, "volume") == 10

    resource.prlimit(running.pid, resource.RLIMIT_FSIZE, unlimited)
    scrape = settle(running)
    assert scrape.value("sketchwatch_volume") == scrape.value("sketchwatch_records_total") == 100
