"""Records go through the service on a hand-turned clock, and its scrapes into promtool."""

import itertools
import json
import random
import re
from collections import defaultdict

import yaml

from consumer.web import api
from consumer.web.metrics import ScrapeRenderer
from tests.integration.alerts.stories import records
from tests.support.deploy_files import RULE_FILES
from tests.support.memory_kafka.cluster import NOON, MemoryCluster
from tests.support.memory_kafka.service import Node
from tests.support.rig.prometheus import promtool

STEP = 30
"""Seconds between scrapes."""
LEARNT = 21 * 60
"""These seconds of traffic are enough to know what is usual."""
_TURN = 15
"""A turn's records share one timestamp. The time that a test takes goes by its panes."""
_STEPS_IN_A_TURN = 2


def stream(sketches="", windows="1m"):
    return f"streams: {{s: {{topics: t, windows: [{windows}], sketches: {{{sketches}}}}}}}"


class Copy:
    """One instance of a redundant pair, with a state and a seed of its own."""

    def __init__(self, cluster, text, folder):
        kafka = {"bootstrap.servers": cluster.bootstrap}
        state = {"path": str(folder), "interval": f"{STEP}s"}
        self.node = Node(cluster, yaml.safe_load(text) | {"kafka": kafka, "state": state}).start()
        self._renderer = ScrapeRenderer(self.node.published, lambda: cluster.clock.now)
        self.scrapes = []

    def restart(self):
        self.node.kill()
        self._renderer = ScrapeRenderer(
            self.node.start().published, lambda: self.node.cluster.clock.now
        )

    def catch_up(self):
        """Reads all that there is, and shows it."""
        clock = self.node.cluster.clock
        for turn in itertools.count():
            before = self.node.published.snapshot
            self.node.runner.step()
            windows = self.node.published.snapshot.windows
            is_new = self.node.published.snapshot is not before and windows
            if is_new and all(clock.now - view.span.whole_until < 20_000 for view in windows):
                return
            clock.sleep(0.005 * min(turn, 4))

    def alerts(self):
        return api.alerts(self.node.published, {}, self.node.cluster.clock.now)

    def scrape(self):
        _, parts = self._renderer.render()
        self.scrapes.append(b"".join(parts).decode())


class Replay:
    """What each instance exported, scrape by scrape."""

    def __init__(self, folder, scrapes):
        self._folder = folder
        self.scrapes = scrapes

    def expect(self, *alerts, at=None, summary=None):
        """With one instance and with all, just these alerts fire `at` a second, or else ever.

        Each is its name and some of its labels. The same labels must be given for all.
        """
        __tracebackhide__ = True
        wanted = [{"alertname": f"Sketchwatch{name}", **labels} for name, labels in alerts]
        firing = 'ALERTS{alertstate="firing"}'
        firing = firing if at else f"max_over_time({firing}[1d])"
        names = {"alertname"}.union(*wanted)
        check = {
            "expr": f"count by ({', '.join(names)}) ({firing})",
            "eval_time": f"{at or STEP * (len(self.scrapes[0]) - 1)}s",
            "exp_samples": [{"labels": _selector(labels), "value": 1} for labels in wanted],
        }
        self._test({"promql_expr_test": [check]})

    def fired(self):
        """The labels of each alert that fires, which promtool prints if told to expect none."""
        end = f"{STEP * (len(self.scrapes[0]) - 1)}s"
        check = {"expr": 'max_over_time(ALERTS{alertstate="firing"}[1d])', "eval_time": end}
        try:
            self._test({"promql_expr_test": [check]})
        except AssertionError as error:
            series = re.findall(r'\{(alertname=.*?")\} 1', str(error).split("got:")[1])
            assert series, error
            return [dict(re.findall(r'(\w+)="((?:\\.|[^"\\])*)"', each)) for each in series]
        return []

    def last_alerts(self, name):
        """The labels and annotations that promtool prints when it is told to expect none."""
        end = f"{STEP * (len(self.scrapes[0]) - 1)}s"
        try:
            self._test({"alert_rule_test": [{"eval_time": end, "alertname": f"Sketchwatch{name}"}]})
        except AssertionError as error:
            return re.sub(r"\\(.)", r"\1", str(error))
        return ""

    def _test(self, checks):
        inputs = [_series(f"copy-{n}", scrapes) for n, scrapes in enumerate(self.scrapes)]
        tests = [
            {"interval": f"{STEP}s", "input_series": series, **checks}
            for series in itertools.accumulate(inputs)
        ]
        rules = {"rule_files": list(map(str, RULE_FILES)), "evaluation_interval": f"{STEP}s"}
        path = self._folder / "replay.yml"
        path.write_text(json.dumps({**rules, "tests": tests}))
        promtool("test", "rules", path)


def replay(folder, text, traffic, *, partitions=3, **options):
    """Replays the traffic of the topic `t`."""
    return replay_topics(folder, text, {"t": (partitions, traffic)}, **options)


def replay_topics(folder, text, topics, *, minutes=7, earlier=0, meddle=None, is_pair=False):
    """Each topic is given its partitions and traffic, and has `earlier` seconds at the start.

    `meddle(second, cluster)` is called before each turn. A pair takes twice as long, and shows
    that two instances label an alert alike.
    """
    cluster, chance = MemoryCluster(), random.Random(1)
    for topic, (partitions, _) in topics.items():
        cluster.create_topic(partitions, name=topic)

    def produce(start, stop):
        for topic, (partitions, traffic) in topics.items():
            records = (
                {
                    "key": record.key,
                    "value": record.value,
                    "partition": record.partition_among(partitions, chance),
                    "timestamp": NOON + 1000 * (second - second % _TURN + _TURN - 1 - record.delay),
                }
                for second in range(start, stop)
                for record in traffic(second, chance)
            )
            cluster.produce(topic, records)

    produce(-earlier, 0)
    copies = [Copy(cluster, text, folder / name) for name in ("ab" if is_pair else "a")]
    backlog = sum(sum(cluster.end_offsets(topic).values()) for topic in topics)
    steps = _STEPS_IN_A_TURN + backlog // 1000
    for second in range(0, 60 * minutes, _TURN):
        if meddle:
            meddle(second, cluster)
        for copy in copies:
            for _ in range(_STEPS_IN_A_TURN if second else steps):
                copy.node.runner.step()
            if second % STEP == 0:
                copy.scrape()
        produce(second, second + _TURN)
        cluster.clock.elapsed = max(cluster.clock.elapsed, 1000 * (second + _TURN))
    for copy in copies:
        copy.node.kill()
    return Replay(folder, [copy.scrapes for copy in copies])


class Play:
    """Stories go through one instance. Times are in minutes from the start of their incidents."""

    def __init__(self, folder, stories, since):
        self.cluster, self._folder, self._stories = MemoryCluster(), folder, stories
        for story in stories:
            self.cluster.create_topic(story.partitions, name=story.topic)
        self._reached = since
        self.copy = None

    def produce(self, until):
        begins = NOON // 1000
        for story in self._stories:
            seconds = (begins + round(60 * minute) for minute in (self._reached, until))
            self.cluster.produce(story.topic, records(story, *seconds, begins))
        clock = self.cluster.clock
        if self.copy is None:
            clock.started = NOON + round(until * 60_000)
        clock.elapsed = max(clock.elapsed, NOON + round(until * 60_000) - clock.started)
        self._reached = until
        return self

    def start(self, text):
        self.copy = Copy(self.cluster, text, self._folder / "state")
        self.copy.catch_up()
        return self

    def run(self, until, every=1):
        """Goes on to this minute, and scrapes every so many minutes."""
        while self._reached < until:
            self.produce(min(until, self._reached + every))
            self.copy.catch_up()
            self.copy.scrape()
        return self

    def fired(self):
        """The labels of the alerts that Prometheus raises on the scrapes since the last call."""
        scrapes, self.copy.scrapes = self.copy.scrapes, []
        return Replay(self._folder, [scrapes]).fired()


_READ_BY_RULES = re.compile(
    r"^(sketchwatch_(?:alert_|window_|ready|saturated)\w*)(?:\{(.*)\})? (\S+)$", re.MULTILINE
)


def _series(instance, scrapes):
    """A series that a scrape lacks goes stale, as it does in Prometheus."""
    target = f'job="sketchwatch",instance="{instance}"'
    values = defaultdict(lambda: ["stale"] * len(scrapes))
    values[f"up{{{target}}}"] = ["1"] * len(scrapes)
    for number, text in enumerate(scrapes):
        for name, labels, value in _READ_BY_RULES.findall(text):
            values[f"{name}{{{target},{labels}}}"][number] = value
    return [{"series": series, "values": " ".join(each)} for series, each in values.items()]


def _selector(labels):
    return "{" + ",".join(f"{name}={json.dumps(text)}" for name, text in labels.items()) + "}"
