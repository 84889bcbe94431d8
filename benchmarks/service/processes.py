"""The programs as child processes, and the marks that they print."""

import json
import uuid
from pathlib import Path
from typing import Any

from tests.support.rig.process import Process
from tests.support.rig.service import Service

PACKAGE = "benchmarks.service.programs"
SCRAPE_SECONDS = 5

Mark = dict[str, Any]

_ENVIRONMENT = {"PYTHONPATH": str(Path(__file__).parents[2])}


class Program(Process):
    def __init__(self, folder: Path, command: list[Any]) -> None:
        super().__init__(folder, f"program-{uuid.uuid4().hex}")
        self._command, self.env = command, _ENVIRONMENT

    def command(self) -> list[Any]:
        return self._command

    def is_ready(self) -> bool:
        return True


class TimedService(Service):
    """`sketchwatch run`, under the stopwatch that the job's `watch` names."""

    def __init__(self, config: dict[str, Any], folder: Path, job: Mark, *arguments: str) -> None:
        super().__init__(config, folder, *arguments, env=_ENVIRONMENT)
        self._job = json.dumps(job)

    def command(self) -> list[Any]:
        python, _, _, *arguments = super().command()
        return [python, "-m", f"{PACKAGE}.timed_service", self._job, *arguments]


def all_marks(process: Process) -> list[Mark]:
    whole_lines = process.log.split("\n")[:-1]
    return [json.loads(line) for line in whole_lines if line.startswith("{")]


def last_marks(process: Process) -> dict[str, Mark]:
    return {mark["mark"]: mark for mark in all_marks(process)}
