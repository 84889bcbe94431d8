"""Peak memory on unusual backlogs and full windows: `python -m benchmarks.service.memory`."""

import json
import secrets
import sys
import time
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import click

from benchmarks.service.datasets import Sender
from benchmarks.service.lab import Lab, note, open_lab
from benchmarks.service.report import print_hardware, print_table
from benchmarks.service.usage import cpu_seconds, peak_memory
from benchmarks.service.watching import check_kept_up, ticks, window_lag
from tests.support.rig.service import Service
from tests.support.rig.waiting import wait_for

_LIMIT_MIB = 600
_PATIENCE_SECONDS = 900
_ELEMENTS = 100_000
_RATE, _GROUPS = 1000, 200
_LIVE_SECONDS = 130  # long enough for a pane of the hour's window to close
_GROUPED: dict[str, dict[str, str]] = {"frequency": {}, "spread": {"of": "value.partner"}}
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
    """This many ordinary records come first, uncompressed and in small batches."""
    batch_records: int = 10_000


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


def _value_under_the_cap(number: int) -> dict[str, str]:
    return {"key": str(number), "value": "x" * 100_000}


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
    "packed-singly": Backlog(
        "300,000 ordinary records, then 10,000 padded ones of 100 kB, one to a batch",
        10_000,
        _value_under_the_cap,
        "key",
        "zstd",
        ordinary_before=300_000,
        batch_records=1,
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
    lab.broker.produce(topic, ordinary, batch_records=100)
    records = (backlog.record(n) | {"partition": n % 4} for n in range(backlog.count))
    lab.broker.produce(topic, records, backlog.compression, backlog.batch_records)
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


class _UniqueKeys:
    """A topic that has had a steady rate of random 100-byte keys for an hour, in many groups."""

    def __init__(self, lab: Lab) -> None:
        self.topic, self._sender = lab.broker.create_topic(4), Sender(lab.broker.bootstrap)
        self._second = int(time.time()) - 3720

    def produce_until_now(self) -> None:
        while self._second < int(time.time()):
            for number in range(_RATE):
                value = b'{"group": %d, "partner": %d}' % (number % _GROUPS, number)
                stamp = self._second * 1000 + number * 1000 // _RATE
                self._sender.send(self.topic, value, secrets.token_hex(50), timestamp=stamp)
            self._second += 1
        self._sender.flush()


def measure_full_windows(lab: Lab, keys: _UniqueKeys, type: str) -> dict[str, tuple[float, float]]:
    """Peak MiB and CPU seconds of a backfill, and of a restart that then takes live traffic."""
    sketch = {"type": type, "field": "key", "by": "value.group", "max_groups": _GROUPS}
    sketches = {"keys": sketch | _GROUPED[type]}
    stream = {"topics": keys.topic, "windows": ["1m", "5m", "1h"], "sketches": sketches}
    config = {"kafka": {"bootstrap.servers": lab.broker.bootstrap}, "streams": {"s": stream}}
    service, used = Service(config, lab.folder / type), {}

    def volume() -> float:
        keys.produce_until_now()
        return sum(
            each.value for each in service.scrape().series("sketchwatch_volume", window="1h")
        )

    for start, seconds in ("first start", 0), ("restart", _LIVE_SECONDS):
        note(f"Running {type}, at a {start}.")
        keys.produce_until_now()
        with service:
            wait_for(
                lambda: volume() > 3460 * _RATE and window_lag(service) < 15,
                _PATIENCE_SECONDS,
                "a full window",
                interval=2,
            )
            if seconds:
                for _ in ticks(seconds):
                    volume()
                check_kept_up(service)
            used[start] = peak_memory(service.pid) / 2**20, cpu_seconds(service.pid)
            service.stop()
    return used


@click.command()
@click.argument("names", type=click.Choice([*BACKLOGS, *_GROUPED]), nargs=-1)
def main(names: tuple[str, ...]) -> None:
    """Measure peak memory on each backlog, or on all. Fails if one takes too much."""
    results, keys = [], None
    with open_lab() as lab:
        for name in names or (*BACKLOGS, *_GROUPED):
            if backlog := BACKLOGS.get(name):
                about, used = (backlog.about, backlog.compression), measure(lab, backlog)
            else:
                keys = keys or _UniqueKeys(lab)
                about = f"an hour of unique 100-byte keys, in `{name}` with {_GROUPS} groups", "lz4"
                used = measure_full_windows(lab, keys, name)
            results += [(*about, start, *each) for start, each in used.items()]
    print_hardware()
    print_table(
        ("backlog", "compression", "at a", "CPU time", "peak memory"),
        ((*texts, f"{cpu:.0f} s", f"{mib:.0f} MiB") for *texts, mib, cpu in results),
    )
    sys.exit(any(mib >= _LIMIT_MIB for *_, mib, _ in results))


if __name__ == "__main__":
    main()
