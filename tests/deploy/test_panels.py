"""Every dashboard query, asked of a Prometheus that scrapes the Compose stack's configuration."""

import random
import re
import subprocess
import sys
import time

import pytest

from deploy.compose import traffic
from deploy.grafana.parts import LABEL_SYNTAX
from tests.deploy import timelines
from tests.deploy.timelines import Story, healthy, of_window
from tests.support.deploy_files import dashboards, panel_queries, read_yaml
from tests.support.rig.prometheus import Prometheus
from tests.support.rig.waiting import wait_for, wait_until_equal

CHOICES = {"$stream": ".+", "$sketch": ".+", "$window": "5m", "$__rate_interval": "1m"}

SOMETIMES = ("Gaps", "Backfill done", "Backfill time left", "Partition skew")
"""Panels that the Compose stack leaves empty."""
OF_CLUSTER = ("Topics watched", "Least read", "Topics", "Hottest keys", "Most skewed topics")


def as_grafana_sends(query):
    return re.sub(r"\$\w+", lambda variable: CHOICES[variable[0]], query)


def first_queries():
    return dict(reversed(panel_queries()))


@pytest.mark.server  # promtool
def test_thresholds_gaps_and_backfills_are_drawn_once_for_a_pair(tmp_path):
    thresholds = {"share": 0.3, "skew": 4, "spike": 10, "spread": 500, "limit": 900}
    series = healthy("5m") | {
        of_window("window_gap", "5m", reason="backfill"): 1,
        of_window("window_backfill_ratio", "5m"): 0.25,
        of_window("window_backfill_remaining_seconds", "5m"): 90,
        of_window("share_lower_bound", "5m", key="7"): 0.25,
        of_window("frequency_keys", "5m"): 24,
        of_window("frequency_lower_bound", "5m", key="7"): 0.5,
        of_window("frequency_baseline", "5m", key="7"): 0.125,
        of_window("alert_partition_skew", "5m", partition="7"): 6,
        of_window("alert_hot_key", "5m", key="k"): 0.5,
        **{of_window("alert_threshold", "5m", threshold=n): v for n, v in thresholds.items()},
    }
    firsts, lasts = first_queries(), dict(panel_queries())
    sums = {firsts[title]: total for title, total in zip(SOMETIMES, (1, 0.25, 90, 6), strict=True)}
    sums[firsts["Past a threshold"]] = 2
    drawn = ("Share over time", "Partition skew", "Growth", "Spread", "Top keys over time")
    sums |= {lasts[title]: each for title, each in zip(drawn, thresholds.values(), strict=True)}
    sums[firsts["Growth"]] = 4
    checks = [
        {
            "expr": f"sum({as_grafana_sends(query)})",
            "eval_time": "44m",
            "exp_samples": [{"labels": "{}", "value": total}],
        }
        for query, total in sums.items()
    ]
    story = Story("panels", series)
    timelines.check(story, timelines.two_copies(story), checks, tmp_path)


@pytest.mark.parametrize(
    ("automatic", "short"),
    [
        ('{job="j", key="a", sketch="c", stream="web", window="5m"}', "a, c, web"),
        ('{app="x", job="j", key="["3","b"]", sketch="c", zone="eu"}', 'x, ["3","b"], c, eu'),
    ],
)
def test_a_legend_keeps_only_the_values_that_tell_series_apart(automatic, short):
    assert re.sub(LABEL_SYNTAX, "", automatic) == short


def past_traffic():
    """One second in each of the last 70 minutes, which covers `baseline` and `history`."""
    chance, now = random.Random(1), time.time()
    for minutes_ago in range(70, 0, -1):
        second = traffic.FLOOD_SECONDS[0] if minutes_ago <= 3 else 0
        stamp = int((now - 60 * minutes_ago) * 1000)
        for key, value in traffic.requests(second, chance):
            yield {"key": key, "value": value, "timestamp": stamp}


def test_every_panel_has_data_and_a_pair_shows_each_figure_once(
    kafka, service, supervise, tmp_path
):
    topic = kafka.create_topic(partitions=2)
    kafka.produce(topic, past_traffic())
    config = read_yaml("compose/sketchwatch.yaml") | {"state": {"interval": "500ms"}}
    pair = [service(config, env={"KAFKA_BOOTSTRAP": kafka.bootstrap, "TOPIC": topic}) for _ in "ab"]
    prometheus = supervise(Prometheus(tmp_path, [copy.address for copy in pair])).start()

    def ask(title):
        return prometheus.query(as_grafana_sends(first_queries()[title]))

    def flood():
        rows = ask("Top keys over time")
        return [count for labels, count in rows if labels["key"] == traffic.FLOODER]

    def empty_panels():
        return [
            title
            for title in first_queries()
            if title not in SOMETIMES + OF_CLUSTER and not ask(title)
        ]

    wait_until_equal(lambda: [count for _, count in ask("Processes")], [2])
    wait_until_equal(flood, [3 * traffic.REQUESTS_PER_SECOND])
    with subprocess.Popen([sys.executable, traffic.__file__, kafka.bootstrap, topic]) as producer:
        try:
            wait_until_equal(empty_panels, [], interval=1)
            wait_for(lambda: all(rate > 0 for _, rate in ask("Records read")))
        finally:
            producer.kill()

    for dashboard in dashboards():
        for variable in dashboard["templating"]["list"][1:]:
            selector, label = re.fullmatch(
                r"label_values\((.*), (\w+)\)", variable["query"]
            ).groups()
            values = {labels[label] for labels, _ in prometheus.query(as_grafana_sends(selector))}
            assert {"stream": "web", "sketch": "clients", "window": "5m"}[label] in values
