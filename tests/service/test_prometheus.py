"""From a real broker to a real Prometheus."""

import json
import subprocess
import sys
from collections import Counter

import numpy as np
import pytest

from tests.support.rig.prometheus import Prometheus, promtool
from tests.support.rig.waiting import wait_until_equal
from tests.support.service import config_for, settle

SKETCHES = {
    "editors": {"type": "frequency", "field": "value.user"},
    "people": {"type": "cardinality", "field": "value.user"},
    "by_site": {"type": "cardinality", "field": "value.user", "by": "value.site"},
}
AWKWARD_KEYS = [b"\xff", b"\xfe", rb"\xff", b"", b'a"b\\c\nd', b"x" * 10_000, b"x" * 10_001]


def test_prometheus_and_a_scan_both_give_the_truth(kafka, service, supervise, tmp_path):
    users = [f"user-{rank}" for rank in np.random.default_rng(5).zipf(1.15, 25_000)]
    lines = [json.dumps({"user": user, "site": n % 4}) for n, user in enumerate(users)]
    topic, truth = kafka.create_topic(3), Counter(users)
    kafka.produce(topic, [line.encode() for line in lines])
    running = service(config_for(kafka, topic, sketches=SKETCHES))
    promtool("check", "metrics", stdin=settle(running).text)

    prometheus = supervise(Prometheus(tmp_path, [running.address])).start()
    wait_until_equal(lambda: prometheus.value('sketchwatch_volume{sketch="editors"}'), 25_000)
    for user, count in truth.most_common(3):
        lower = prometheus.value(f'sketchwatch_frequency_lower_bound{{key="{user}"}}')
        assert lower <= count <= prometheus.value(f'sketchwatch_frequency{{key="{user}"}}')
    distinct = prometheus.value('sketchwatch_cardinality{sketch="people"}')
    assert distinct == pytest.approx(len(truth), rel=0.04)

    scan = [sys.executable, "-m", "consumer", "scan", "-c", running.config_path, "--json", "-"]
    editors, people, *_ = json.loads(
        subprocess.check_output(scan, input="\n".join(lines), text=True)
    )["results"]
    assert [(item["key"], item["estimate"]) for item in editors["top"][:3]] == truth.most_common(3)
    assert people["estimate"] == pytest.approx(len(truth), rel=0.04)


def test_awkward_keys_stay_apart_in_prometheus(kafka, service, supervise, tmp_path):
    topic = kafka.create_topic()
    kafka.produce(topic, [{"key": key} for n, key in enumerate(AWKWARD_KEYS) for _ in range(n + 1)])
    running = service(config_for(kafka, topic))
    prometheus = supervise(Prometheus(tmp_path, [running.address])).start()

    def counts():
        return sorted(value for _, value in prometheus.query('sketchwatch_frequency{key!=""}'))

    wait_until_equal(counts, list(range(1, len(AWKWARD_KEYS) + 1)))
