"""The README's path on a real broker, with its commands as they are written."""

import json
import re
import shlex
import subprocess
import sys
from pathlib import Path

from consumer.cli.demo import FLOODER, Shop
from consumer.config.load import load_text
from consumer.runtime import MINUTE, wall_clock
from tests.support.rig.waiting import wait_for

README = (Path(__file__).parents[2] / "README.md").read_text()
COMMANDS = {
    m[2]: m[1] for m in re.finditer(r"(?m)^ *sketchwatch ((\w+) .*)", README) if " -" in m[1]
}


def test_the_example_file_loads():
    [example] = re.findall(r"(?s)```yaml\n(.*?)```", README)
    assert load_text(example).streams


def test_from_init_to_the_cause_of_an_alert(kafka, service, tmp_path):
    topic = kafka.create_topic(3)

    def run(name):
        text = COMMANDS[name].replace("localhost:9092", kafka.bootstrap)
        command = f"{shlex.quote(sys.executable)} -m consumer {text.replace('web.requests', topic)}"
        done = subprocess.run(command, shell=True, cwd=tmp_path, capture_output=True, text=True)
        assert done.returncode == 0, done.stderr
        return done.stdout

    def produce(seconds, minutes_ago):
        """Puts these seconds of the demo's traffic into each of these minutes."""
        hits = []
        for minute in minutes_ago:
            own = [hit for second in seconds for hit in shop.during(second)]
            stamp = start - minute * MINUTE
            values = ((hit.visitor.ip, json.dumps(hit.value)) for hit in own)
            kafka.produce(topic, [{"key": k, "value": v, "timestamp": stamp} for k, v in values])
            hits += own
        return hits

    shop, start = Shop(), wall_clock()
    produce(range(-1003, -1000), range(30, 7, -1))
    run("init")
    flood = produce(range(2), range(7, -1, -1))
    running = service(None, *shlex.split(COMMANDS["run"])[1:], folder=tmp_path)
    alerts = wait_for(lambda: running.scrape().series("sketchwatch_alert_hot_key", sketch="top_ip"))
    assert [alert.labels["key"] for alert in alerts] == [FLOODER]

    told = run("explain")
    assert f"Count: {sum(hit.visitor.ip == FLOODER for hit in flood):,} of" in told
    assert re.search(r"apart.*:\n  value.path +100% /login, against", told)
    assert re.search(r"key .*\n.*\n.* /login ", run("scan"))
