"""Real Prometheus, Alertmanager and promtool."""

import subprocess
import urllib.parse

import yaml

from tests.support.rig.process import HttpProcess
from tests.support.rig.programs import require


class Prometheus(HttpProcess):
    """Scrapes `targets` (each HOST:PORT) as the job `sketchwatch`, and evaluates rule files."""

    def __init__(self, folder, targets, *, rules=(), alertmanager=None, interval="1s"):
        self.program = require("prometheus")
        super().__init__(folder, "prometheus")
        config = {
            "global": {"scrape_interval": interval, "evaluation_interval": interval},
            "rule_files": [str(path) for path in rules],
            "scrape_configs": [
                {"job_name": "sketchwatch", "static_configs": [{"targets": list(targets)}]}
            ],
        }
        if alertmanager:
            receivers = [{"static_configs": [{"targets": [alertmanager.address]}]}]
            config["alerting"] = {"alertmanagers": receivers}
        (self.folder / f"{self.name}.yml").write_text(yaml.safe_dump(config))

    def command(self):
        return [
            self.program,
            f"--config.file={self.name}.yml",
            f"--storage.tsdb.path={self.name}-data",
            f"--web.listen-address={self.address}",
        ]

    def query(self, expression):
        """An instant query's vector, as a list of (labels, value)."""
        answer = self.json("/api/v1/query?" + urllib.parse.urlencode({"query": expression}))
        return [(row["metric"], float(row["value"][1])) for row in answer["data"]["result"]]

    def value(self, expression):
        """The value of a query's one series, or None if there is none."""
        rows = self.query(expression)
        if len(rows) > 1:
            raise LookupError(f"{expression} gives several series: {rows}")
        return rows[0][1] if rows else None


class Alertmanager(HttpProcess):
    def __init__(self, folder, config):
        self.program = require("prometheus-alertmanager", "alertmanager")
        super().__init__(folder, "alertmanager")
        (self.folder / f"{self.name}.yml").write_text(yaml.safe_dump(config))

    def command(self):
        return [
            self.program,
            f"--config.file={self.name}.yml",
            f"--storage.path={self.name}-data",
            f"--web.listen-address={self.address}",
            "--cluster.listen-address=",
        ]


def promtool(*arguments, stdin=""):
    """What promtool prints. Raises `AssertionError` with that text if it objects."""
    __tracebackhide__ = True
    done = subprocess.run(
        [require("promtool"), *map(str, arguments)],
        input=stdin,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        encoding="utf-8",
    )
    if done.returncode:
        raise AssertionError(f"promtool exited with {done.returncode}:\n{done.stdout}")
    return done.stdout


def check_metrics(text):
    """Raise `AssertionError` unless a scrape passes `promtool check metrics`."""
    promtool("check", "metrics", stdin=text)
