"""Lag and gaps neither end a true alert nor raise a false one."""

import re

import pytest

from tests.integration.alerts.replay import LEARNT, STEP, replay, stream
from tests.integration.alerts.traffic import FLOOD, between, both, crowd, one_key
from tests.support.memory_kafka.cluster import BROKERS

pytestmark = pytest.mark.server  # promtool

HOT = ("HotKey", {"key": "flooder"})


def outage(start, end):
    def meddle(second, cluster):
        cluster.silent_brokers = set(range(BROKERS)) if start <= second < end else set()

    return meddle


def stale_at(scrapes):
    stale = re.compile(r"^sketchwatch_window_stale\{.*\} 1", re.MULTILINE)
    return [STEP * number for number, text in enumerate(scrapes) if stale.search(text)]


def test_a_firing_alert_holds_through_one_scrape_in_which_lag_passes_120_seconds(tmp_path):
    played = replay(tmp_path, stream(), FLOOD, minutes=13, earlier=LEARNT, meddle=outage(485, 590))
    [moment] = set(stale_at(played.scrapes[0])) - {0}  # the first is during the backfill
    for second in (moment, moment + STEP, moment + 5 * STEP):
        played.expect(HOT, at=second)


def test_a_long_outage_ends_it_and_says_why(tmp_path):
    played = replay(tmp_path, stream(), FLOOD, minutes=17, earlier=LEARNT, meddle=outage(485, 9999))
    played.expect(HOT, at=480)
    played.expect(("WindowStale", {}), at=990)


def test_lateness_is_not_lag(tmp_path):
    text = stream().replace("topics: t", "topics: t, lateness: 3m")
    replay(tmp_path, text, FLOOD, minutes=11, earlier=LEARNT + 180).expect(HOT)


def test_a_gap_in_one_partition_makes_no_key_hot(tmp_path):
    """The key has a fifth of the topic, and half of what retention has left."""

    def meddle(second, cluster):
        if second == 0:
            cluster.delete_records("t", cluster.end_offsets("t")[1], partition=1)

    traffic = both(crowd(60, partition=1), crowd(20, partition=0), one_key("k", 20, partition=0))
    text = stream("x: {type: frequency, alerts: {window: 15m, share: 30%}}", "15m")
    played = replay(tmp_path, text, traffic, partitions=2, earlier=900, meddle=meddle)
    during = played.scrapes[0][2]
    assert 'sketchwatch_window_gap{reason="retention"' in during
    assert float(re.search(r'share_lower_bound\{key="k".* (\S+)', during)[1]) > 0.3
    assert not any("sketchwatch_alert_hot_key" in text for text in played.scrapes[0])
    played.expect()


def test_a_first_start_does_not_tell_of_a_flood_that_is_over(tmp_path):
    traffic = both(crowd(), between(-540, -120, one_key("flooder", 100)))
    played = replay(tmp_path, stream(windows="15m"), traffic, earlier=LEARNT + 540)
    assert not any("sketchwatch_alert_hot_key" in text for text in played.scrapes[0])
    played.expect()


@pytest.mark.parametrize(
    ("traffic", "alerts"),
    [
        (both(crowd(delay=35), between(0, 999, one_key("flooder", 25, delay=35))), [HOT]),
        (both(crowd(5), crowd(20, delay=70), one_key("flooder", 5)), []),
    ],
    ids=["a flood", "a key that is only more punctual than the others"],
)
def test_a_minute_is_judged_once_its_late_records_have_come(traffic, alerts, tmp_path):
    played = replay(tmp_path, stream(), traffic, earlier=LEARNT + 120, minutes=9)
    assert all('sketchwatch_window_gap{reason="late"' in text for text in played.scrapes[0][4:])
    assert {each["alertname"] for each in played.fired()} == {f"Sketchwatch{a}" for a, _ in alerts}
