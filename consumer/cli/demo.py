"""`sketchwatch demo`: the service, reading made-up traffic from librdkafka's mock broker.

The traffic is a web shop's request log, in which the same few things go wrong again and again.
Its seconds count from the demo's start, and all its addresses are reserved ones.
"""

import random
import signal
import threading
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import partial
from importlib.resources import files
from ipaddress import ip_address
from itertools import accumulate
from math import sin
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Self

import click
import msgspec
from confluent_kafka import Producer

from consumer.cli.logs import start_logging
from consumer.cli.run import serve
from consumer.config.load import load_text, parse_listen
from consumer.config.specs import Config, HttpSpec
from consumer.query.snapshot import PublishedState
from consumer.runtime import SECOND, Clocks, wall_clock
from consumer.service.runner import Requests, Runner

FLOODER = "203.0.113.66"
"""The first flood comes from here. Later ones move on, or they would soon be usual."""
SCANNER = "198.51.100.23"

CYCLE = 150
"""The brief incidents come again after this many seconds."""
FLOOD_CYCLE = 25 * 60

_FIRST_INCIDENT = -20
_FLOOD = range(-370, 230)
"""It has lasted for five complete minutes at the start, so its alert fires at once."""
_SCAN = range(-20, 25)
_SIGN_UPS = range(-5, 40)
_REDELIVERY = range(-8, 12)

_VISITORS = 1200
_USUAL_RATE = 70
_REGIONS = {"eu-west": 9, "us-east": 7, "us-west": 4, "eu-north": 3, "ap-south": 2, "sa-east": 1}
_PAGES = (
    *("/", "/search", "/api/cart", "/login", "/offers", "/checkout", "/account", "/api/orders"),
    *(f"/products/{number}" for number in range(101, 131)),
)
_USUAL_MILLIS = {"/checkout": 180, "/search": 90, "/api/orders": 60, "/login": 40}
_PROBED = ("admin", "backup", "config", "debug", "old", "private", "test", "wp-content")


@dataclass(frozen=True)
class _Visitor:
    ip: str
    user: str | None
    device: str
    region: str


@dataclass(frozen=True)
class Hit:
    """A hit is one request to the shop, and becomes one record."""

    id: str
    visitor: _Visitor
    path: str
    status: int
    size: int
    millis: float

    @property
    def value(self) -> dict[str, object]:
        answer = {"status": self.status, "bytes": self.size, "millis": self.millis}
        return {**vars(self.visitor), "path": self.path, **answer}


class Shop:
    """The shop makes up its requests, the same ones for the same seed."""

    def __init__(self, seed: int = 1) -> None:
        self._random = random.Random(seed)
        self._regulars = [self._regular(number) for number in range(_VISITORS)]
        self._activity = list(accumulate((rank + 2) ** -0.8 for rank in range(_VISITORS)))
        self._popularity = list(accumulate(1 / (rank + 1) for rank in range(len(_PAGES))))

    def during(self, second: int) -> list[Hit]:
        """Returns the requests of one second, with those of any incident that is under way."""
        hits = list(self._usual(second))
        if _happens(_REDELIVERY, second):
            hits += hits[: len(hits) // 2]
        floods, into_flood = divmod(second - _FLOOD.start, FLOOD_CYCLE)
        if floods >= 0 and into_flood < len(_FLOOD):
            address = ip_address(FLOODER) + floods % 100
            flooder = _Visitor(str(address), "admin", "flooder", "us-east")
            hits += [self._hit(flooder, "/login", 429, 900) for _ in range(self._about(70))]
        if _happens(_SCAN, second):
            scanner = _Visitor(SCANNER, None, "scanner", "eu-north")
            hits += [self._hit(scanner, self._probe(), 404, 300) for _ in range(self._about(7))]
        if _happens(_SIGN_UPS, second):
            hits += [self._hit(self._bot(), "/sign-up", 200, 2000) for _ in range(self._about(15))]
        self._random.shuffle(hits)
        return hits

    def _usual(self, second: int) -> Iterator[Hit]:
        """Yields one second's requests from regular visitors."""
        choices = self._random.choices
        count = self._about(_USUAL_RATE * (1 + 0.15 * sin(second / 25)))
        visitors = choices(self._regulars, cum_weights=self._activity, k=count)
        paths = choices(_PAGES, cum_weights=self._popularity, k=count)
        statuses = choices((200, 404, 500), (97, 2, 1), k=count)
        for visitor, path, status in zip(visitors, paths, statuses, strict=True):
            yield self._hit(visitor, path, status, 6000)

    def _hit(self, visitor: _Visitor, path: str, status: int, usual_size: int) -> Hit:
        """Returns a request whose size and duration vary around the usual ones."""
        size = int(usual_size * self._random.lognormvariate(0, 0.6))
        usual_millis = 900 if status == 429 else _USUAL_MILLIS.get(path, 25)
        millis = usual_millis * self._random.lognormvariate(0, 0.5)
        return Hit(self._token(), visitor, path, status, size, round(millis, 1))

    def _regular(self, number: int) -> _Visitor:
        """Makes up one of the shop's regular visitors."""
        ip = f"198.18.{self._random.randrange(40)}.{self._random.randrange(1, 255)}"
        [region] = self._random.choices(list(_REGIONS), list(_REGIONS.values()))
        return _Visitor(ip, f"user-{number}", f"device-{number}", region)

    def _bot(self) -> _Visitor:
        """Makes up a sign-up bot, with a user and a device that were never seen before."""
        ip, name = f"192.0.2.{self._random.randrange(1, 255)}", self._token()
        return _Visitor(ip, f"user-{name}", f"device-{name}", "ap-south")

    def _probe(self) -> str:
        """Returns a path that a scanner might try."""
        return f"/{self._random.choice(_PROBED)}/{self._token()[:4]}.php"

    def _token(self) -> str:
        return self._random.randbytes(8).hex()

    def _about(self, rate: float) -> int:
        """Returns a random count around `rate`, spread as independent arrivals are."""
        return max(0, round(self._random.gauss(rate, rate**0.5)))


def _happens(seconds: range, second: int) -> bool:
    """Returns whether an incident that takes these seconds of each cycle is under way."""
    return second >= _FIRST_INCIDENT and (second - seconds.start) % CYCLE < len(seconds)


_PAST_SECONDS = 28 * 60
"""This is enough to know what is usual. Every sketch looks back further, so no record is late."""


class _DemoBroker:
    """The broker lives inside the producer, and listens on loopback for as long as that does."""

    def __init__(self, topic: str) -> None:
        self._topic, self._shop, self._start = topic, Shop(), wall_clock()
        self._stopping = threading.Event()
        self._sender = threading.Thread(target=self._send, name="demo traffic", daemon=True)
        self._producer = Producer(
            {"test.mock.num.brokers": 1, "compression.type": "zstd", "log_level": 3}
        )
        # Asking for the topic creates it.
        [broker] = self._producer.list_topics(topic, timeout=30).brokers.values()
        self.address = f"{broker.host}:{broker.port}"

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._stopping.set()
        if self._sender.is_alive():
            self._sender.join()
        self._producer.flush(2)

    def start_traffic(self) -> None:
        """Produces a backlog of backdated requests, and starts the thread that sends live ones."""
        for second in range(-_PAST_SECONDS, 0):
            self._produce(second)
        self._producer.flush()
        self._sender.start()

    def _send(self) -> None:
        """Sends each second's requests as that second ends."""
        second = 0
        while not self._stopping.wait(second + 1 + (self._start - wall_clock()) / SECOND):
            self._produce(second)
            # After a sleeping laptop wakes, only what a window can hold is made up for.
            second = max(second + 1, (wall_clock() - self._start) // SECOND - _PAST_SECONDS)

    def _produce(self, second: int) -> None:
        """Sends one second's requests, stamped evenly across that second."""
        hits = self._shop.during(second)
        for index, hit in enumerate(hits):
            self._producer.produce(
                self._topic,
                key=hit.visitor.ip,
                value=msgspec.json.encode(hit.value),
                headers={"message-id": hit.id},
                timestamp=self._start + second * SECOND + index * SECOND // len(hits),
            )
        self._producer.poll(0)


def _checkpoint_in_the_past(config: Config) -> None:
    """Stores a backdated checkpoint of the empty topic, so the demo's history is read as a backlog.

    The mock broker cannot seek by time, so there can be no backfill.
    """
    requests = Requests()
    clocks = Clocks(wall=lambda: wall_clock() - (_PAST_SECONDS + 10) * SECOND)
    stop = partial(setattr, requests, "stop", True)
    Runner(PublishedState(config), "all", requests, None, stop, clocks).run()


_GUIDE = f"""
A web shop's requests are flowing, and an alert is on:

  clients       {FLOODER} floods the login page for some more minutes
  latency       the flood makes /login slow
  errors        and most of its requests fail

Every {CYCLE} seconds, starting now:

  scanners      {SCANNER} quietly tries hundreds of paths
  devices       bots sign up from devices never seen before
  users         the same bots swell the region ap-south
  redeliveries  records arrive twice
"""


@click.command()
@click.option("--listen", metavar="HOST:PORT", help="Where to serve.  [default: 127.0.0.1:9797]")
def demo(listen: str | None) -> None:
    """Watch made-up traffic on an embedded broker. Needs no Kafka."""
    start_logging("text", "warning", queued=True)
    http = HttpSpec(*parse_listen(listen)) if listen else HttpSpec()
    text = (files("consumer.cli") / "demo.yaml").read_bytes()
    config = load_text(text, "demo.yaml", needs_kafka=False)
    [topic] = config.streams[0].topics

    with TemporaryDirectory(prefix="sketchwatch-demo-") as folder, _DemoBroker(topic) as broker:

        def begin(url: str) -> None:
            """Prints the demo's guide and URL, and makes the demo stop if its terminal closes."""
            # A demo has nothing to reload, and must not outlive its terminal.
            signal.signal(signal.SIGHUP, signal.getsignal(signal.SIGTERM))
            click.echo(_GUIDE)
            click.echo(f"Open {click.style(url, bold=True)} (gauges at /metrics). Ctrl-C ends it.")

        # The commands that the page offers need a file that names the broker.
        file = Path(folder, "demo.yaml")
        file.write_bytes(f"kafka:\n  bootstrap.servers: {broker.address}\n".encode() + text)
        kafka = {**config.kafka, "bootstrap.servers": broker.address}
        state = replace(config.state, path=Path(folder))
        config = replace(config, kafka=kafka, state=state, http=http)
        _checkpoint_in_the_past(config)
        broker.start_traffic()
        serve(config, on_ready=begin, flags=["-c", str(file)])
