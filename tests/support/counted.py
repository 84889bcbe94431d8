"""Real sketches of a few records, published as the service would."""

import yaml

from consumer.config.load import load_text
from consumer.query.snapshot import PublishedState
from tests.support.workbench import SECOND, Workbench

LONG = "https://example.org/" + "p" * 300
ANN = "ann@example.org"


class Counted:
    def __init__(self, sketches, keys, values=None):
        stream = {"topics": "t", "windows": ["1m", "5m"], "sketches": sketches}
        text = yaml.safe_dump({"secret": "s" * 32, "streams": {"s": stream}}, sort_keys=False)
        self._bench = Workbench(config=load_text(text, needs_kafka=False))
        self.published = PublishedState(self._bench.config, ready=True)
        self.add(keys, values)

    def clock(self):
        return self._bench.now

    def add(self, keys, values=None):
        self._bench.read(keys, values=values)
        self._bench.checkpoint(SECOND)
        self.published.publish(self._bench.snapshot())
