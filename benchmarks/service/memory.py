"""Peak memory on backlogs of unusual records: `python -m benchmarks.service.memory`."""

import json
import sys
import time
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import click

from benchmarks.service.lab import Lab, note, open_lab
from benchmarks.service.report import print_hardware, print_table
from benchmarks.service.usage import cpu_seconds, peak_memory
from tests.support.rig.service import Service
from tests.support.rig.waiting import wait_for

_LIMIT_MIB = 600
_PATIENCE_SECONDS = 900
_ELEMENTS = 100_000
_LIST = json.dumps({"items": list(range(_ELEMENTS))})


@dataclass(frozen=True)
class Backlog:
    about: str
    count: int
    record: Callable[[int], dict[str, str]]
    field: str
    compression: str = "none"
    rows_each: int = 1
    ordinary_before: int = 0
    """This many ordinary records come first, uncompressed."""


def _ordinary(number: int) -> dict[str, str]:
    return {"key": str(number), "value": f'{{"user": "user-{number}", "path": "{"/page" * 40}"}}'}


def _padded(number: int) -> dict[str, str]:
    return {"value": f'{{"user": "user-{number % 1000}", "padding": "{"x" * 20_000}"}}'}


def _long_list(_: int) -> dict[str, str]:
    return {"value": _LIST}


def _long_key(number: int) -> dict[str, str]:
    return {"key": str(number).ljust(900_000, "x"), "value": "{}"}


def _long_value(number: int) -> dict[str, str]:
    return {"key": str(number), "value": "x" * 900_000}


BACKLOGS = {
    "padded": Backlog("100,000 padded records of 20 kB", 100_000, _padded, "value.user", "zstd"),
    "lists": Backlog(
        "600 lists of 100,000 elements", 600, _long_list, "value.items[*]", rows_each=_ELEMENTS
    ),
    "keys": Backlog("1,500 keys of 900 kB", 1500, _long_key, "key"),
    "packed-keys": Backlog("1,500 padded keys of 900 kB", 1500, _long_key, "key", "zstd"),
    "packed-values": Backlog("1,500 padded records of 900 kB", 1500, _long_value, "key", "zstd"),
    "packed-later": Backlog(
        "300,000 ordinary records, then 1,500 padded ones of 900 kB",
        1500,
        _long_value,
        "key",
        "zstd",
        ordinary_before=300_000,
    ),
}


def measure(lab: Lab, backlog: Backlog) -> dict[str, tuple[float, float]]:
    """Peak MiB and CPU seconds. A first start backfills, and a restart reads on in order."""
    topic = lab.broker.create_topic(4)
    sketch = {"type": "frequency", "field": backlog.field}
    config: dict[str, Any] = {
        "kafka": {"bootstrap.servers": lab.broker.bootstrap},
        "streams": {"s": {"topics": topic, "windows": ["1h"], "sketches": {"keys": sketch}}},
    }
    fresh, stopped = (Service(config, lab.folder / topic / name) for name in ("fresh", "stopped"))
    _catch_up(stopped, 0)
    note(f"Producing {backlog.about}.")
    ordinary = (_ordinary(n) | {"partition": n % 4} for n in range(backlog.ordinary_before))
    lab.broker.produce(topic, ordinary)
    records = (backlog.record(n) | {"partition": n % 4} for n in range(backlog.count))
    lab.broker.produce(topic, records, backlog.compression)
    volume = backlog.ordinary_before + backlog.count * backlog.rows_each
    used = {"first start": _catch_up(fresh, volume), "restart": _catch_up(stopped, volume)}
    lab.broker.delete_topic(topic)
    return used


def _catch_up(service: Service, truth: int) -> tuple[float, float]:
    began = time.time()

    def is_whole() -> bool:
        if not service.running:
            raise RuntimeError(f"The service has ended:\n{service.log[-4000:]}")
        asked, scrape = time.time(), service.scrape()
        lag = scrape.value("sketchwatch_window_lag_seconds")
        return scrape.value("sketchwatch_window_complete") == 1 and asked - lag > began

    with service:
        wait_for(is_whole, _PATIENCE_SECONDS, "the window to be whole", interval=0.5)
        if (volume := service.scrape().value("sketchwatch_volume")) != truth:
            raise RuntimeError(f"The volume reads {volume}, and the truth is {truth}.")
        used = peak_memory(service.pid) / 2**20, cpu_seconds(service.pid)
        service.stop()
    return used


@click.command()
@click.argument("names", type=click.Choice(list(BACKLOGS)), nargs=-1)
def main(names: tuple[str, ...]) -> None:
    """Measure peak memory on each backlog, or on all. Fails if one takes too much."""
    with open_lab() as lab:
        results = [
            (backlog, start, *used)
            for backlog in (BACKLOGS[name] for name in names or BACKLOGS)
            for start, used in measure(lab, backlog).items()
        ]
    print_hardware()
    print("Every volume was exact.\n")
    print_table(
        ("backlog", "compression", "at a", "CPU time", "peak memory"),
        (
            (b.about, b.compression, at, f"{cpu:.0f} s", f"{mib:.0f} MiB")
            for b, at, mib, cpu in results
        ),
    )
    sys.exit(any(mib >= _LIMIT_MIB for _, _, mib, _ in results))


if __name__ == "__main__":
    main()
