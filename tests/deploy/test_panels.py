"""Every dashboard query, asked of a Prometheus that scrapes the Compose stack's configuration."""

import random
import re
import subprocess
import sys
import time

from deploy.compose import traffic
from tests.deploy.files import dashboards, panel_queries, read_yaml
from tests.rig.prometheus import Prometheus
from tests.rig.waiting import wait_for, wait_until_equal

CHOICES = {"$stream": ".+", "$sketch": ".+", "$window": "5m", "$__rate_interval": "1m"}


def as_grafana_sends(query):
    return re.sub(r"\$\w+", lambda variable: CHOICES[variable[0]], query)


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
        return prometheus.query(as_grafana_sends(dict(panel_queries())[title]))

    def flood():
        rows = ask("Top keys over time")
        return [count for labels, count in rows if labels["key"] == traffic.FLOODER]

    def empty_panels():
        return [title for title, q in panel_queries() if not prometheus.query(as_grafana_sends(q))]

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
