"""The tutorial's commands, as they are written, give the outputs that it shows."""

import os
import re
import subprocess
import sys
from pathlib import Path

from tests.support.manual import ROOT, blocks, page
from tests.support.rig.process import Process
from tests.support.rig.programs import require
from tests.support.rig.waiting import free_port, wait_for

HISTORY = 220_000
"""The traffic's first half hour has a few more records than this."""


class Job(Process):
    """A command that the tutorial leaves running."""

    def __init__(self, folder, line, env):
        super().__init__(folder, f"job-{free_port()}")
        self.line, self.env = line, env

    def command(self):
        return ["bash", "-c", f"exec {self.line}"]


def without_numbers(line):
    """Returns the words of a line, less the counts and times that differ from run to run."""
    return " ".join(re.sub(r"(?<![\d.])\d[\d,]*(\.\d+)?(?![\d.])", "", line).split())


def test_from_a_topic_to_a_page_and_its_cause(kafka, supervise, tmp_path):
    require("prometheus"), require("amtool")
    topic, ports = kafka.create_topic(4), {port: free_port() for port in (9090, 9093, 9797)}
    text = (
        page("tutorial").replace("localhost:9092", kafka.bootstrap).replace("web.requests", topic)
    )
    text = re.sub(r"localhost:(9090|9093|9797)", lambda m: f"127.0.0.1:{ports[int(m[1])]}", text)
    alertmanager = require("prometheus-alertmanager", "alertmanager")
    text = text.replace("\nprometheus-alertmanager ", f"\n{alertmanager} ").replace("\\\n", "")
    env = {
        "PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}",
        "SKETCHWATCH_LISTEN": f"127.0.0.1:{ports[9797]}",
    }
    (tmp_path / "deploy").symlink_to(ROOT / "deploy")
    (folder := tmp_path / "tutorial").mkdir()
    draft, prometheus = blocks(text, "yaml")
    (folder / "prometheus.yml").write_text(prometheus.replace("5s", "1s"))  # to wait less

    def run(line, shown=""):
        done = subprocess.run(
            line, shell=True, cwd=folder, env=os.environ | env, capture_output=True, text=True
        )
        assert done.returncode == 0, done.stderr
        for wanted in shown.splitlines():
            assert without_numbers(wanted) in without_numbers(done.stdout), done.stdout
        return True

    for commands, shown in re.findall(r"(?s)```sh\n(.*?)```(?:\n\n```text\n(.*?)```)?", text):
        for line in commands.splitlines():
            if line.endswith("&"):
                supervise(Job(folder, line.removesuffix("&"), env)).start(wait=False)
                wait_for(lambda: sum(kafka.end_offsets(topic).values()) > HISTORY)
            elif line.startswith("amtool"):
                wait_for(lambda line=line, shown=shown: run(line, shown), 120, interval=0.5)
            else:
                run(line, shown)
    assert {*draft.splitlines()} <= {*(folder / "web.yaml").read_text().splitlines()}
