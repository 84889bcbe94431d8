"""How long a large scrape takes while records pour in."""

import gzip
import http.client
import time

import numpy as np

from benchmarks.service.datasets import create_topics
from benchmarks.service.feed import Feed
from benchmarks.service.lab import Lab
from benchmarks.service.report import print_table
from benchmarks.service.watching import check_volume, ticks, window_lag
from benchmarks.service.workloads import NARROW, configuration
from tests.support.rig.service import Service
from tests.support.rig.waiting import wait_for

_SERIES = 10_000
# 20 regions, 3 windows and 3 gauges for each key.
_BY_REGION = {"by": ["value.region"], "top": 56, "min_share": 0}
_AS_PROMETHEUS = {
    "Accept": "application/openmetrics-text;version=1.0.0,text/plain;version=0.0.4;q=0.5",
    "Accept-Encoding": "gzip",
}
# Longer than the checkpoints' interval, so that each scrape meets a new snapshot, and no
# multiple of it, so that scrapes meet every stage of a checkpoint.
_INTERVAL, _STEP_SECONDS = "1s", 1.13


def latency(lab: Lab, rate: int, count: int) -> None:
    [topic] = create_topics(lab.broker, 1, 4)
    sketches = NARROW | {"clients": NARROW["clients"] | _BY_REGION}
    config = configuration(lab.broker.bootstrap, [topic], sketches)
    config["state"]["interval"] = _INTERVAL
    with Service(config, lab.folder) as service, Feed(lab.broker.bootstrap, topic, rate) as feed:
        wait_for(lambda: _scrape(service)[1] >= _SERIES, what=f"{_SERIES} series", interval=1)
        scrapes = [_scrape(service) for _ in ticks(count * _STEP_SECONDS, _STEP_SECONDS)]
        lag = window_lag(service)
        check_volume(service, feed.stop())
    times, series = zip(*scrapes, strict=True)
    figures = np.percentile(times, [50, 99, 100])
    print(f"{count} scrapes at {rate:,} records a second; the windows ended {lag:.1f} s behind.\n")
    print_table(
        ("series", "median", "p99", "slowest"),
        [(f"{min(series):,}", *(f"{ms:.0f} ms" for ms in figures))],
    )


def _scrape(service: Service) -> tuple[float, int]:
    """Milliseconds, and series."""
    began = time.monotonic()
    connection = http.client.HTTPConnection(service.address, timeout=30)
    connection.request("GET", "/metrics", headers=_AS_PROMETHEUS)
    body = connection.getresponse().read()
    took = time.monotonic() - began
    connection.close()
    lines = gzip.decompress(body).splitlines()
    return took * 1000, sum(not line.startswith(b"#") for line in lines)
