"""Time, which is whole milliseconds since the epoch everywhere in the service."""

import time
from collections.abc import Callable

SECOND = 1000
MINUTE = 60 * SECOND
HOUR = 60 * MINUTE
DAY = 24 * HOUR

NO_TIME = -1
"""What Kafka reports for a record without a timestamp."""

Clock = Callable[[], int]


def wall_clock() -> int:
    return time.time_ns() // 1_000_000
