"""Topics with model-labelled stories, and the records that they give."""

import json
import math
import random
import zlib
from collections.abc import Callable
from typing import NamedTuple


class Story(NamedTuple):
    """`t` is the time in seconds, and `since` the seconds of the incidents, or None before them."""

    topic: str
    partitions: int
    note: str
    incident: bool
    rate: Callable
    """Takes `t` and `since`, and returns the records a second."""
    record: Callable
    """Takes the same, and returns a key, a value for JSON, and a partition or None."""


def records(story, start, stop, begins, chance=random.Random(1)):  # noqa: B008
    """Yields a story's records of these seconds. The incidents begin at the second `begins`."""
    for second in range(start, stop):
        since = second - begins if second >= begins else None
        rate = story.rate(second, since)
        count = max(0, math.floor(chance.gauss(rate, rate**0.5 / 2) + chance.random()))
        for number in range(count):
            key, value, partition = story.record(second + number / count, since)
            key = key.encode() if isinstance(key, str) else key
            if partition is None:
                spot = chance.getrandbits(16) if key is None else zlib.crc32(key)
                partition = spot % story.partitions
            if not (value is None or isinstance(value, bytes)):
                value = json.dumps(value).encode()
            stamp = second * 1000 + number * 1000 // count
            yield {"key": key, "value": value, "partition": partition, "timestamp": stamp}
