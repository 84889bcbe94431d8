"""With no setting, real records raise the true alerts and no others."""

import re

import pytest

from tests.integration.alerts import traffic
from tests.integration.alerts.replay import LEARNT, replay, replay_topics, stream
from tests.integration.alerts.traffic import (
    FLOOD,
    between,
    both,
    crowd,
    one_key,
)
from tests.support.deploy_files import ROOT

pytestmark = pytest.mark.server  # promtool

EXAMPLE = (ROOT / "config/hot-partitions.yaml").read_text()


@pytest.mark.parametrize("window", ["1m", "15m"])
def test_one_of_thousands_of_keys_takes_over_30_percent(window, tmp_path):
    played = replay(
        tmp_path, stream(windows=window), FLOOD, minutes=8, earlier=LEARNT, is_pair=window == "1m"
    )
    played.expect(("HotKey", {"key": "flooder", "topic": "t", "window": window}))
    played.expect(at=330)


@pytest.mark.parametrize(
    "leader",
    [one_key("steady", 8), between(60, 150, one_key("burst", 200))],
    ids=["a quarter", "a short burst that fills most of the window"],
)
def test_a_lesser_or_shorter_lead_raises_nothing(leader, tmp_path):
    replay(
        tmp_path, stream(windows="15m"), both(crowd(), leader), minutes=9, earlier=LEARNT
    ).expect()


@pytest.mark.parametrize(
    ("kind", "sketches"),
    [
        (traffic.skewed_records, ["partition_records", "partition_bytes"]),
        (traffic.skewed_bytes, ["partition_bytes"]),
    ],
)
def test_one_of_24_partitions_at_six_times_its_fair_share(kind, sketches, tmp_path):
    played = replay(
        tmp_path, EXAMPLE, kind(7, "ann@example.org"), partitions=24, is_pair=len(sketches) == 1
    )
    about = {"topic": "t", "partition": "7"}
    played.expect(*(("PartitionSkew", {"sketch": name, **about}) for name in sketches))
    told = played.last_alerts("PartitionSkew")
    assert "Partition 7 of t, in " in told
    assert 'Its leading key is "__email_' in told


def test_healthy_topics_raise_nothing(tmp_path):
    topics = {name.replace(" ", "-"): topic for name, topic in traffic.HEALTHY.items()}
    # Beside the example's, a stream's default sketch and one that counts absent keys.
    more = "      keys: {type: frequency, by: topic, missing: count}\n"
    played = replay_topics(tmp_path, EXAMPLE + more, topics, earlier=LEARNT)
    played.expect()
    assert "sketchwatch_window_stale{" in played.scrapes[0][-1]
    assert not re.search(r"^sketchwatch_window_(stale|gap)\{.*\} 1", played.scrapes[0][-1], re.M)


@pytest.mark.parametrize(
    ("sketch", "setting"),
    [
        ("type: membership, capacity: 20, history: 1m", "capacity"),
        ("type: spread, of: partition, capacity: 16, alerts: {spread: 500}", "capacity"),
        ("type: cardinality, by: {user: key}, max_groups: 3", "max_groups"),
        ("type: frequency, epsilon: 0.05, alerts: {limit: 10}", "epsilon"),
    ],
)
def test_a_sketch_far_past_its_capacity_warns(sketch, setting, tmp_path):
    played = replay(tmp_path, stream(f"x: {{{sketch}}}", "5m"), crowd(60), earlier=300)
    played.expect(("OverCapacity", {"setting": setting, "severity": "warning"}))
