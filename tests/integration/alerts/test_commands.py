"""The command of each kind of alert runs as it is printed, and gives no hidden key away."""

import json
import re
import shlex
import subprocess
import sys

from tests.support.rig.waiting import wait_for
from tests.support.service import MINUTE, config_for, now, record

FLOODER, TEAM = "ann@example.org", "team@example.org"
SKETCHES = {
    "masked": {"type": "frequency", "by": "value.owner"},
    "redacted": {"type": "frequency", "field": "value.user", "redact": True},
    "pairs": {"type": "frequency", "field": ["value.route", "value.login"]},
    "latency": {"type": "quantile", "field": "value.millis"},
}


def traffic(end):
    """Half an hour, in the last ten minutes of which one user sends half of all records."""
    for minute in range(-30, 0):
        for n in range(200):
            is_flood = minute >= -10 and n % 2
            user = FLOODER if is_flood else f"user-{n}"
            value = {"user": user, "login": user, "owner": TEAM, "route": "/pay"}
            value["millis"] = 900 if is_flood else 50
            yield record(user, value, timestamp=end + minute * MINUTE + n * 300)


def test_commands_run_for_masked_redacted_and_absent_keys(kafka, service, tmp_path):
    topic, stopped = kafka.create_topic(1), kafka.create_topic(1)
    end = now() // MINUTE * MINUTE
    kafka.produce(topic, traffic(end))
    kafka.produce(stopped, list(traffic(end))[:4000])
    config = config_for(kafka, topic, sketches=SKETCHES, windows=["5m"])
    config["streams"]["stopped"] = {"topics": stopped, "sketches": {"keys": {"type": "frequency"}}}
    running = service(config | {"secret": "a long secret that only this test has"})

    def one_of_each():
        alerts = running.json("/api/v1/alerts")["alerts"]
        assert {each.get("sketch") for each in alerts} == {*SKETCHES, None}
        return alerts

    alerts = wait_for(one_of_each)
    assert "@" not in json.dumps(alerts)
    printed = {}
    for alert in alerts:
        command = [sys.executable, "-m", "consumer", *shlex.split(alert["explain"])[1:]]
        done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
        assert done.returncode == 0, (command, done.stderr)
        assert "@" not in done.stdout + done.stderr
        printed[alert.get("sketch")] = done.stdout
    for name in ("masked", "redacted", "pairs"):
        assert "Count: 1,000 of 2,000" in printed[name]
    assert re.search(r"2,000 +50 +900 +900", printed["latency"])
    assert "stopped: 0 records" in printed[None]
