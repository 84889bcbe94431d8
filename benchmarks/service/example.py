"""config/full.yaml under live traffic: what it costs with its windows full, and a soak."""

import re
import subprocess
import sys
import time
import uuid
from pathlib import Path
from typing import Any

import numpy as np
import yaml

from benchmarks.service import usage
from benchmarks.service.datasets import create_topics
from benchmarks.service.feed import HOUR, MINUTE, Feed, backdate
from benchmarks.service.lab import Lab, note
from benchmarks.service.processes import TimedService, all_marks
from benchmarks.service.report import gigabytes, megabytes, print_table
from benchmarks.service.traffic import REGIONS
from benchmarks.service.watching import check_kept_up, seconds_to_ready, ticks, wait_until_caught_up
from tests.support.rig.service import Service

_FILE = Path(__file__).parents[2] / "config" / "full.yaml"
_DAY = 24 * HOUR
_WRITTEN = "sketchwatch_checkpoint_written_bytes_total"


def full(lab: Lab, rate: int, pane_records: int, seconds: int) -> None:
    [topic] = create_topics(lab.broker, 1, 4)
    service = TimedService(_configuration(lab, topic), lab.folder, {"watch": "refreshes"})
    past = backdate(lab.broker.bootstrap, topic, _DAY + 2 * HOUR, pane_records)
    with Feed(lab.broker.bootstrap, topic, rate) as feed, service:
        note(f"Reading {past:,} back-dated records.")
        began = time.monotonic()
        wait_until_caught_up(service)
        filling, filling_peak = time.monotonic() - began, usage.peak_memory(service.pid)
        # A new process, so that the backfill's peak is not taken for the steady one.
        service.stop()
        service.start()
        note("Measuring.")
        for _ in ticks(min(seconds, MINUTE)):
            service.text("/metrics")
        lines = _steady(service, rate, seconds)
        service.kill()
        ready = seconds_to_ready(service)
        feed.stop()
    print(f"config/full.yaml at {rate:,} records a second, for {seconds} s.\n")
    print_table(
        ("measure", "measured", "`check` says"),
        [
            *lines,
            ("ready after SIGKILL", f"{ready:.1f} s", ""),
            (f"backfill of {past:,} records", f"{filling:.0f} s", ""),
            ("peak memory in the backfill", megabytes(filling_peak), ""),
        ],
    )


def _steady(service: TimedService, rate: int, seconds: int) -> list[tuple[str, ...]]:
    def counters() -> np.ndarray:
        written, pid = service.scrape().value(_WRITTEN), service.pid
        refreshing = sum(mark["spent"] for mark in all_marks(service))
        return np.array([written, usage.written_bytes(pid), refreshing, usage.cpu_seconds(pid)])

    before, began, scraping = counters(), time.monotonic(), 0.0
    for _ in ticks(seconds):
        asked = time.monotonic()
        service.text("/metrics")
        scraping += time.monotonic() - asked
    written, on_disk, refreshing, cpu = (counters() - before) / (time.monotonic() - began)
    written, on_disk = written * _DAY, on_disk * _DAY
    check_kept_up(service)
    scrape, peak = service.scrape(), usage.peak_memory(service.pid)
    if not scrape.series("sketchwatch_new_keys"):
        raise RuntimeError("The past does not cover the history, so the windows are not full.")
    panes = sum(sample.value for sample in scrape.series("sketchwatch_sketch_memory_bytes"))
    series = sum("window" in sample.labels for sample in scrape.samples)
    said_memory, said_written, said_series = _prediction(service.config_path, rate)
    return [
        ("peak memory of the process", megabytes(peak), ""),
        ("memory of the stored panes", megabytes(panes), said_memory),
        ("checkpoints a day", gigabytes(written), said_written),
        ("disk writes a day", gigabytes(on_disk), said_written),
        ("series", f"{series:,}", said_series),
        ("a core, refreshing", f"{refreshing:.1%}", ""),
        ("time in scrapes", f"{scraping / seconds:.1%}", ""),
        ("a core, in all", f"{cpu:.1%}", ""),
        ("stored state", megabytes(scrape.value("sketchwatch_checkpoint_size_bytes")), ""),
    ]


def _prediction(path: Path, rate: int) -> tuple[str, ...]:
    command = [sys.executable, "-m", "consumer", "check", "-c", path, "--rate", str(rate)]
    command += ["--groups", str(REGIONS)]
    said = subprocess.run(command, capture_output=True, text=True, check=True).stdout
    return re.findall(r": +(.+) of memory, (.+) written a day, (.+) series", said)[-1]


def soak(lab: Lab, rate: int, minutes: float) -> None:
    """Windows are cut short, so that once they are full any growth is a leak."""
    [topic] = create_topics(lab.broker, 1, 4)
    config = _configuration(lab, topic)
    stream = config["streams"]["web"]
    stream["windows"] = stream["sketches"]["users"]["windows"] = ["10s", "1m"]
    stream["sketches"]["clients"]["baseline"] = stream["sketches"]["devices"]["history"] = "1m"
    sizes = []
    with Feed(lab.broker.bootstrap, topic, rate) as feed, Service(config, lab.folder) as service:
        for _ in ticks(minutes * MINUTE):
            service.text("/metrics")
            sizes.append(usage.memory(service.pid))
        check_kept_up(service)
        sent = feed.stop()
    quarters = [float(np.median(quarter)) for quarter in np.array_split(sizes, 4)]
    growth = quarters[3] / quarters[1] - 1
    print(f"A soak of {minutes:g} minutes and {sent:,} records. Median memory by quarter:\n")
    print_table(
        ("first", "second", "third", "fourth", "second to fourth"),
        [(*map(megabytes, quarters), f"{growth:+.1%}")],
    )


def _configuration(lab: Lab, topic: str) -> dict[str, Any]:
    config = yaml.safe_load(_FILE.read_text())
    config["kafka"]["bootstrap.servers"] = lab.broker.bootstrap
    config["state"]["path"] = f"state-{topic}"
    config["secret"] = uuid.uuid4().hex
    config["streams"]["web"]["topics"] = [topic]
    return config
