"""Made-up traffic. Each kind gives the records of one second, counted from the start."""

import json
import zlib
from typing import NamedTuple

RATE = 25
"""Records a second."""


class Record(NamedTuple):
    key: str | None
    value: bytes = b"{}"
    partition: int | None = None
    delay: int = 0
    """Seconds between its timestamp and its arrival."""

    def partition_among(self, count, chance):
        if self.partition is not None:
            return self.partition
        return (
            chance.randrange(count) if self.key is None else zlib.crc32(self.key.encode()) % count
        )


def of_size(size):
    return b'"' + b"x" * (size - 2) + b'"'


def as_json(**members):
    return json.dumps(members).encode()


def user(chance):
    return f"user-{chance.randrange(5000)}"


def each(make, rate=RATE):
    return lambda second, chance: [make(chance) for _ in range(rate)]


def both(*kinds):
    return lambda second, chance: [record for kind in kinds for record in kind(second, chance)]


def between(start, end, kind):
    return lambda second, chance: kind(second, chance) if start <= second < end else []


def crowd(rate=RATE, **fields):
    return each(lambda chance: Record(user(chance), **fields), rate)


def one_key(key, rate, **fields):
    return each(lambda _: Record(key, **fields), rate)


def keyed_by(weights):
    return each(lambda chance: Record(*chance.choices(list(weights), list(weights.values()))))


def large_records(key=None):
    """Three a minute."""

    def kind(second, chance):
        return [] if second % 20 else [Record(key or user(chance), of_size(100_000))]

    return kind


def skewed_records(partition, key):
    """Of 24 partitions, this one has a quarter of the records, and half of those have one key."""
    others = [number for number in range(24) if number != partition]

    def make(chance):
        if chance.random() < 0.25:
            return Record(key if chance.random() < 0.5 else user(chance), partition=partition)
        return Record(user(chance), partition=chance.choice(others))

    return each(make)


def skewed_bytes(partition, key):
    """Of 24 partitions, this one has a quarter of the bytes, and an ordinary share of records."""
    heavy = one_key(key, 1, value=of_size(695), partition=partition)
    return both(crowd(value=of_size(100)), heavy)


FLOOD = both(crowd(), between(60, 9999, one_key("flooder", 15)))
REGIONS = {"eu": 70, "us": 25, "asia": 5}

HEALTHY = {
    "one even partition": (1, crowd()),
    "24 even partitions": (24, crowd()),
    "keyed by three regions": (1, keyed_by(REGIONS)),
    "keyed by one tenant": (1, one_key("acme", RATE)),
    "no keys": (3, one_key(None, RATE)),
    "half without keys": (6, both(crowd(), one_key(None, RATE))),
    "three large records a minute": (6, large_records()),
    "three large records a minute of one key": (6, large_records("export")),
    "a leading key on a quiet topic": (3, both(crowd(1), one_key("cron", 5))),
}
"""Each with its topic's partitions."""
