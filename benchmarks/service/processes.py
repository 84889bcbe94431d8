"""The programs as child processes, and the marks that they print."""

import json
import os
import uuid
from pathlib import Path
from typing import Any

from benchmarks.service.toolchains import ROOT
from tests.support.rig.process import Process
from tests.support.rig.service import Service

PACKAGE = "benchmarks.service.programs"
SCRAPE_SECONDS = 5

Mark = dict[str, Any]


def on_one_core(command: list[Any]) -> list[Any]:
    """Pods run so, and otherwise the threads of one process disturb each other's caches."""
    return ["taskset", "--cpu-list", str(max(os.sched_getaffinity(0))), *command]


class Program(Process):
    def __init__(self, folder: Path, command: list[Any]) -> None:
        super().__init__(folder, f"program-{uuid.uuid4().hex}")
        self._command, self.env = command, {"PYTHONPATH": str(ROOT)}

    def command(self) -> list[Any]:
        return self._command

    def is_ready(self) -> bool:
        return True


class TimedService(Service):
    """`sketchwatch run`, under the stopwatch that the job's `watch` names."""

    def __init__(self, config: dict[str, Any], folder: Path, job: Mark, *arguments: str) -> None:
        super().__init__(config, folder, *arguments, env={"PYTHONPATH": str(ROOT)})
        self._job = json.dumps(job)

    def command(self) -> list[Any]:
        python, _, _, *arguments = super().command()
        return [python, "-m", f"{PACKAGE}.timed_service", self._job, *arguments]


class PinnedService(TimedService):
    """A timed service on one core, from this checkout or another, with that one's stopwatch."""

    def __init__(self, config: dict[str, Any], folder: Path, job: Mark, checkout: Path) -> None:
        super().__init__(config, folder, job)
        self.env["PYTHONPATH"] = str(checkout)

    def command(self) -> list[Any]:
        return on_one_core(super().command())


def all_marks(process: Process) -> list[Mark]:
    whole_lines = process.log.split("\n")[:-1]
    return [json.loads(line) for line in whole_lines if line.startswith("{")]


def last_marks(process: Process) -> dict[str, Mark]:
    return {mark["mark"]: mark for mark in all_marks(process)}
