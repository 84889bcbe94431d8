"""Watches a running service from outside."""

import time
from collections.abc import Iterator

from benchmarks.service.answers import WrongAnswerError
from benchmarks.service.processes import SCRAPE_SECONDS
from tests.support.rig.service import Service
from tests.support.rig.waiting import wait_for

_CAUGHT_UP_SECONDS = 8
_PATIENCE_SECONDS = 3600


def ticks(seconds: float, step: float = SCRAPE_SECONDS) -> Iterator[float]:
    """The time so far, after each step."""
    began = time.monotonic()
    for number in range(1, max(round(seconds / step), 1) + 1):
        time.sleep(max(began + number * step - time.monotonic(), 0))
        yield time.monotonic() - began


def window_lag(service: Service) -> float:
    """Of the window that is furthest behind."""
    [stream] = service.json("/api/v1/status")["streams"]
    windows = [window for sketch in stream["sketches"] for window in sketch["windows"]]
    return max((window["lag_seconds"] for window in windows), default=float("inf"))


def wait_until_caught_up(service: Service) -> None:
    for _ in ticks(_PATIENCE_SECONDS, 1):
        if window_lag(service) < _CAUGHT_UP_SECONDS:
            return
    raise RuntimeError(f"The service does not catch up:\n{service.log[-4000:]}")


def check_kept_up(service: Service) -> None:
    """Figures from a service that has fallen behind are not those of the stated rate."""
    if (lag := window_lag(service)) > 2 * _CAUGHT_UP_SECONDS:
        raise RuntimeError(f"The service is {lag:.0f} s behind the producer.")


def check_volume(service: Service, count: int) -> None:
    """The window `1h` of the sketch `clients` must come to hold exactly so many records."""

    def volume() -> int:
        results = service.json("/api/v1/results?sketch=clients&window=1h")["results"]
        return sum(result["volume"] for result in results)

    wait_for(lambda: volume() >= count, what=f"a volume of {count}", interval=0.5)
    if volume() != count:
        raise WrongAnswerError(f"the volume reads {volume()}, and the truth is {count}")


def seconds_to_ready(service: Service) -> float:
    """Starts it. The interpreter's own start counts."""
    began = time.monotonic()
    service.start()
    return time.monotonic() - began
