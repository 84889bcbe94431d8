"""Made-up web requests, with a recurring flood: python traffic.py BROKERS TOPIC"""

import itertools
import json
import random
import sys
import time
import uuid
from collections.abc import Iterator

from confluent_kafka import Producer

REQUESTS_PER_SECOND = 100
FLOODER = "203.0.113.66"
PAST_SECONDS = 30 * 60  # Enough to know what is usual.
CYCLE_SECONDS = 45 * 60
FLOOD_SECONDS = range(23 * 60, 35 * 60)  # The first has lasted long enough to alert at once.

CLIENTS = [f"{network}.{host}" for network in ("192.0.2", "198.51.100") for host in range(1, 255)]
POPULARITY = list(itertools.accumulate(1 / (rank + 20) for rank in range(len(CLIENTS))))
REGIONS = ["americas", "asia", "europe"]


def requests(second: int, chance: random.Random) -> Iterator[tuple[str, str]]:
    """The keys and values of one second, counted from the oldest."""
    for client in chance.choices(CLIENTS, cum_weights=POPULARITY, k=REQUESTS_PER_SECOND):
        value = _request(f"/products/{chance.randrange(60)}", chance)
        yield client, value
        if chance.random() < 0.005:
            yield client, value
        if chance.random() < 0.002:
            yield client, value[:20]
    if second % CYCLE_SECONDS in FLOOD_SECONDS:
        for _ in range(REQUESTS_PER_SECOND):
            yield FLOODER, _request(f"/admin/{chance.randrange(100_000)}", chance)


def _request(path: str, chance: random.Random) -> str:
    user = int(chance.expovariate(1 / 3000))
    return json.dumps(
        {
            "id": str(uuid.UUID(int=chance.getrandbits(128))),
            "path": path,
            "user": f"user-{user}",
            "device": f"device-{user}-{chance.randrange(2)}",
            "region": REGIONS[user % len(REGIONS)],
        }
    )


def main(brokers: str, topic: str) -> None:
    producer = Producer({"bootstrap.servers": brokers, "compression.type": "lz4"})
    chance, start = random.Random(), int(time.time()) - PAST_SECONDS
    for second in itertools.count():
        for key, value in requests(second, chance):
            producer.produce(topic, key=key, value=value, timestamp=(start + second) * 1000)
        producer.poll(0)
        if second % 60 == 0:
            producer.flush()
        time.sleep(max(0, start + second + 1 - time.time()))


if __name__ == "__main__":
    main(*sys.argv[1:])
