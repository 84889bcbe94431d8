"""The Dockerfile's steps, run without Docker under a folder that stands for the image's root."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

from tests.support.deploy_files import DEPLOY, ROOT
from tests.support.rig.service import Service
from tests.support.rig.waiting import wait_until_equal


def stages():
    """For each stage, its instructions as (keyword, the rest)."""
    text = (DEPLOY / "Dockerfile").read_text().replace("\\\n", " ")
    return [
        [tuple(line.split(maxsplit=1)) for line in stage.splitlines()[1:] if line[:1].isupper()]
        for stage in text.split("\nFROM ")[1:]
    ]


def build(stage, root):
    admitted = (ROOT / ".dockerignore").read_text().splitlines()
    python = Path(sys.executable).parent
    environment = os.environ | {"PATH": f"{python}{os.pathsep}{os.environ['PATH']}"}
    for keyword, rest in stage:
        if keyword == "ARG":
            environment.update([rest.split("=")])
        elif keyword == "WORKDIR":
            folder = root / rest.lstrip("/")
            folder.mkdir()
        elif keyword == "COPY":
            *sources, target = rest.split()
            for source in sources:
                assert f"!{source}" in admitted
                copy = shutil.copytree if (ROOT / source).is_dir() else shutil.copy
                (folder / target).parent.mkdir(exist_ok=True)
                copy(ROOT / source, folder / target)
        else:
            assert keyword == "RUN"
            command = rest.replace("/opt/", f"{root}/opt/")
            subprocess.run(command, shell=True, check=True, cwd=folder, env=environment)
    shutil.rmtree(folder)  # The last stage does not get the source.


class Container(Service):
    """The last stage's commands, with the test's paths and a loopback port."""

    def __init__(self, config, root, stage):
        self.stage = dict(stage)
        super().__init__(config, root / self.stage["WORKDIR"].lstrip("/"))
        name, _ = self.stage["ENV"].split("=")
        self.env[name] = str(self.config_path)
        self.programs = root / self.stage["COPY"].split()[-1].lstrip("/") / "bin"

    def _command_of(self, *parts):
        text = " ".join(parts).replace("] [", ", ")
        for address in ("0.0.0.0:9797", "127.0.0.1:9797"):
            text = text.replace(address, self.address)
        program, *arguments = json.loads(text)
        return [self.programs / program, *arguments]

    def command(self):
        return self._command_of(self.stage["ENTRYPOINT"], self.stage["CMD"])

    def is_healthy(self):
        check = self._command_of(self.stage["HEALTHCHECK"].partition("CMD")[2])
        return subprocess.run(check, capture_output=True).returncode == 0


def test_what_the_image_installs_counts_records_and_reports_its_health(kafka, tmp_path, supervise):
    builder, last = stages()
    build(builder, tmp_path)
    topic = kafka.create_topic()
    kafka.produce(topic, [{"key": "a"}] * 3)
    config = {"kafka": {"bootstrap.servers": kafka.bootstrap}, "streams": {"s": {"topics": topic}}}
    container = supervise(Container(config, tmp_path, last))
    assert not container.is_healthy()

    container.start()
    wait_until_equal(lambda: container.scrape().value("sketchwatch_frequency", key="a"), 3)
    assert container.is_healthy()
    assert container.stop() == 0
    assert any((container.folder / "state").iterdir())
    assert container.stage["VOLUME"] == container.stage["WORKDIR"]
    assert int(container.stage["USER"].partition(":")[0]) > 0
