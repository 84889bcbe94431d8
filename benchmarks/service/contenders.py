"""Runs one contender over one dataset, from its first record to its last."""

import json
import resource
import subprocess
import sys
import time
import uuid
from dataclasses import dataclass, replace
from statistics import median
from typing import Any

import yaml

from benchmarks.service import usage
from benchmarks.service.answers import answer_of, check
from benchmarks.service.datasets import Dataset
from benchmarks.service.lab import Lab
from benchmarks.service.processes import (
    PACKAGE,
    SCRAPE_SECONDS,
    PinnedService,
    Program,
    last_marks,
    on_one_core,
)
from benchmarks.service.toolchains import (
    checkout_of,
    protobuf_classes,
    python_for,
    streams_class_path,
)
from benchmarks.service.workloads import Sketches, configuration
from consumer.kafka.consumer import fetch_settings
from tests.support.rig.process import Process
from tests.support.rig.waiting import wait_for

_GLANCE_SECONDS = 0.1
_PATIENCE_SECONDS = 600
# The loops get large responses, since they make no promise about memory.
_CLIENT = fetch_settings(2 * 2**20, 2**16) | {"fetch.wait.max.ms": 100}


@dataclass(frozen=True)
class Timing:
    records: int
    seconds: float
    cpu_seconds: float
    peak_memory: int
    api_seconds: float = 0


def rate(runs: list[Timing]) -> float:
    """The median of records a CPU second."""
    return median(run.records / run.cpu_seconds for run in runs)


@dataclass(frozen=True)
class Workload:
    sketches: Sketches
    stream: dict[str, Any] | None = None
    same_as: Sketches | None = None
    """Sketches that give the same answer from the dataset's columns, with no step or filter."""

    def configuration(self, lab: Lab, dataset: Dataset, *, replica: bool = False) -> dict[str, Any]:
        bootstrap, encoding = lab.broker.bootstrap, dataset.shape.encoding
        return configuration(
            bootstrap, dataset.topics, self.sketches, encoding, replica=replica, stream=self.stream
        )

    def check(self, document: dict[str, Any], dataset: Dataset) -> None:
        check(answer_of(document), self.same_as or self.sketches, dataset)


def run_peer(lab: Lab, dataset: Dataset, program: str, loop: str, sketches: Sketches) -> Timing:
    # The service's own fetch settings, so that tuning them moves the peers too.
    client = {"bootstrap.servers": lab.broker.bootstrap, "group.id": uuid.uuid4().hex}
    job = {
        "client": _CLIENT | client,
        "topics": dataset.topics,
        "partitions": dataset.shape.partitions,
        "records": dataset.count,
        "encoding": dataset.shape.encoding,
        "lines": dataset.shape.lines,
        "loop": loop,
        "sketches": sketches,
        "generated": str(protobuf_classes()) if loop == "protobuf" else None,
    }
    with Program(lab.folder, on_one_core([*_launcher(program), json.dumps(job)])) as peer:
        began = time.monotonic()
        while "answer" not in (marks := last_marks(peer)):
            _pause(peer, began)
        check(marks["answer"], sketches, dataset)
        tail = marks["stored"]["cpu"] - marks["finish"]["cpu"] if "stored" in marks else 0
        return _timing(dataset, marks, tail, usage.peak_memory(peer.pid))


def run_service(
    lab: Lab,
    dataset: Dataset,
    workload: Workload,
    *,
    replica: bool = False,
    commit: str | None = None,
) -> Timing:
    """The wait for the last checkpoint is left out, and the CPU time of that wait is added."""
    config = workload.configuration(lab, dataset, replica=replica)
    job = {"watch": "reading", "topics": dataset.topics, "records": dataset.count}
    job["end"] = dataset.end
    service = PinnedService(config, lab.folder, job, checkout_of(commit)).start(wait=False)
    try:
        began = scraped = time.monotonic()
        while "finish" not in (marks := last_marks(service)):
            _pause(service, began)
            if "start" in marks and time.monotonic() >= scraped + SCRAPE_SECONDS:
                scraped += SCRAPE_SECONDS
                service.text("/metrics")
        while service.json("/api/v1/status")["streams"][0].get("records", 0) < dataset.requests:
            _pause(service, began, 2 * _GLANCE_SECONDS)

        def is_shown() -> bool:
            workload.check(service.json("/api/v1/results?window=1h"), dataset)
            return True

        wait_for(is_shown, what="the refresh after the last checkpoint", interval=1)
        service.text("/metrics")
        marks, cpu = last_marks(service), usage.cpu_seconds(service.pid)
        tail, peak_memory = cpu - marks["finish"]["cpu"], usage.peak_memory(service.pid)
        timing = _timing(dataset, marks, tail, peak_memory)
        return replace(timing, api_seconds=median(_ask(service, top) for top in (20, 21, 22)))
    finally:
        service.kill()


def run_scan(lab: Lab, dataset: Dataset, workload: Workload, commit: str | None = None) -> Timing:
    """Less the time of a scan that finds no record, which is start-up."""
    file = lab.folder / "scan.yaml"
    file.write_text(yaml.safe_dump(workload.configuration(lab, dataset)))

    def scan(*period: str) -> tuple[str, float, float]:
        command = [sys.executable, "-m", "consumer", "scan", "-c", file, "--json", *period]
        wall, cpu = time.monotonic(), _children_cpu_seconds()
        output = subprocess.run(
            on_one_core(command),
            cwd=checkout_of(commit),
            capture_output=True,
            text=True,
            check=True,
        ).stdout
        return output, time.monotonic() - wall, _children_cpu_seconds() - cpu

    _, idle_wall, idle_cpu = scan("--since", "2d", "--until", "1d")
    output, wall, cpu = scan("--since", "1d")
    workload.check(json.loads(output), dataset)
    return Timing(dataset.requests, wall - idle_wall, cpu - idle_cpu, 0)


def _children_cpu_seconds() -> float:
    used = resource.getrusage(resource.RUSAGE_CHILDREN)
    return used.ru_utime + used.ru_stime


def _ask(service: PinnedService, top: int) -> float:
    began = time.monotonic()
    service.text(f"/api/v1/results?window=1h&top={top}")
    return time.monotonic() - began


def _launcher(program: str) -> list[Any]:
    if program == "streams":
        return ["java", "-Xmx512m", "-XX:+UseParallelGC", "-cp", streams_class_path(), "Streams"]
    return [python_for(program), "-m", f"{PACKAGE}.{program}"]


def _pause(process: Process, began: float, seconds: float = _GLANCE_SECONDS) -> None:
    if not process.running or time.monotonic() > began + _PATIENCE_SECONDS:
        raise RuntimeError(f"A contender did not finish:\n{process.log[-4000:]}")
    time.sleep(seconds)


def _timing(dataset: Dataset, marks: dict[str, Any], tail: float, peak_memory: int) -> Timing:
    start, finish = marks["start"], marks["finish"]
    seconds, cpu = (finish[clock] - start[clock] + tail for clock in ("wall", "cpu"))
    return Timing(dataset.requests, seconds, cpu, peak_memory)
