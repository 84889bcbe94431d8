"""Traffic, loaded into topics."""

import csv
import functools
import gzip
import importlib
import itertools
import sys
import time
from collections.abc import Callable
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from io import BytesIO, StringIO
from typing import Any

import msgspec
import numpy as np
from confluent_kafka import KafkaException, Producer
from confluent_kafka.admin import NewTopic

from benchmarks.service.toolchains import PROGRAMS, protobuf_classes
from benchmarks.service.traffic import Column, Names, Source
from tests.support.rig.kraft import KraftBroker
from tests.support.rig.waiting import wait_for

Encode = Callable[[dict[str, Any]], bytes]

_PADDING = "".join(map(str, range(1500)))


@dataclass(frozen=True)
class Shape:
    encoding: str = "json"
    topics: int = 1
    partitions: int = 4
    cut_every: int = 0
    """Every so many values lose their second half."""
    lines: int = 1
    """Requests in each record."""


@dataclass(frozen=True)
class Dataset:
    shape: Shape
    topics: list[str]
    count: int
    columns: dict[str, Column]
    """Of the requests that can be decoded."""
    names: Names
    end: float
    """The time of the last record."""

    @property
    def requests(self) -> int:
        return self.count * self.shape.lines


class Sender:
    """A producer of LZ4 batches of at most 64 KiB, which raises if a record is not stored."""

    def __init__(self, bootstrap: str, linger_ms: int = 500) -> None:
        failures: list[Any] = []
        self._failures = failures
        self._producer = Producer(
            {
                "bootstrap.servers": bootstrap,
                "compression.type": "lz4",
                "batch.size": 64 * 1024,
                "linger.ms": linger_ms,
                "queue.buffering.max.messages": 500_000,
                "enable.idempotence": True,
                "log_level": 3,
                "delivery.report.only.error": True,
                "on_delivery": lambda error, _: failures.append(error),
            }
        )

    def send(self, topic: str, value: bytes, key: str, **more: Any) -> None:
        try:
            self._producer.produce(topic, value, key, **more)
        except BufferError:
            self.flush()
            self._producer.produce(topic, value, key, **more)

    def flush(self) -> None:
        self._producer.flush()
        if self._failures:
            raise KafkaException(self._failures[0])


def create_topics(broker: KraftBroker, count: int, partitions: int) -> list[str]:
    names = [f"requests-{time.monotonic_ns()}-{number}" for number in range(count)]
    for made in broker.admin.create_topics([NewTopic(n, partitions) for n in names]).values():
        made.result()

    def leaders_answer() -> bool:
        try:
            return all(len(broker.end_offsets(name)) == partitions for name in names)
        except KafkaException:
            return False

    wait_for(leaders_answer)
    return names


def load(broker: KraftBroker, source: Source, shape: Shape, rate: int = 100_000) -> Dataset:
    """Keyed by client, and stamped as if requests were sent at `rate` a second until now."""
    topics = create_topics(broker, shape.topics, shape.partitions)
    encode, sender = _ENCODERS[shape.encoding](), Sender(broker.bootstrap)
    end, count, requests = time.time(), source.count // shape.lines, source.requests()
    for number in range(count):
        stamp = int((end - (count - number) * shape.lines / rate) * 1000)
        lines = []
        for request in itertools.islice(requests, shape.lines):
            headers = request.pop("headers", None)
            if "time" in request:
                request["time"] = _as_text(stamp)
            lines.append(encode(request))
        value = b"\n".join(lines)
        if shape.cut_every and number % shape.cut_every == 0:
            value = value[: len(value) // 2]
        topic = topics[number % len(topics)]
        sender.send(topic, value, request["ip"], timestamp=stamp, headers=headers)
    sender.flush()
    columns = {name: column[: count * shape.lines] for name, column in source.columns.items()}
    if shape.cut_every:
        columns = {n: np.delete(c, np.s_[:: shape.cut_every]) for n, c in columns.items()}
    return Dataset(shape, topics, count, columns, source.names, end)


@functools.lru_cache(1)
def _as_text(stamp: int) -> str:
    return datetime.fromtimestamp(stamp / 1000, UTC).isoformat(timespec="milliseconds")


def _access_log(request: dict[str, Any]) -> bytes:
    line = '{ip} - {user} [{time}] "GET {url} HTTP/1.1" {status} {millis} "-" "curl/8.5.0"'
    return line.format_map(request).encode()


def _csv(request: dict[str, Any]) -> bytes:
    csv.writer(row := StringIO()).writerow(request.values())
    return row.getvalue().encode()


def _logfmt(request: dict[str, Any]) -> bytes:
    def written(value: object) -> bytes:
        return msgspec.json.encode(value) if " " in str(value) else str(value).encode()

    return b" ".join(name.encode() + b"=" + written(value) for name, value in request.items())


def _timed(request: dict[str, Any]) -> bytes:
    """Adds the call's duration with a unit, and the time at which it began."""
    began = datetime.fromisoformat(request["time"]) - timedelta(milliseconds=request["millis"])
    return msgspec.json.encode(request | {"took": f"{request['millis']}ms", "began": began})


def _avro() -> Encode:
    from fastavro import schemaless_writer
    from fastavro.schema import load_schema

    def encode(request: dict[str, Any]) -> bytes:
        output = BytesIO()
        schemaless_writer(output, schema, request)
        return output.getvalue()

    schema = load_schema(PROGRAMS / "request.avsc")
    return encode


def _protobuf() -> Encode:
    sys.path.append(str(protobuf_classes()))
    message = importlib.import_module("request_pb2").Request
    return lambda request: message(**request).SerializeToString()


_ENCODERS: dict[str, Callable[[], Encode]] = {
    "json": lambda: msgspec.json.Encoder().encode,
    "padded": lambda: lambda request: msgspec.json.encode(request | {"body": _PADDING}),
    "gzip": lambda: lambda request: gzip.compress(msgspec.json.encode(request), 1),
    "msgpack": lambda: msgspec.msgpack.Encoder().encode,
    "text": lambda: _access_log,
    "csv": lambda: _csv,
    "logfmt": lambda: _logfmt,
    "timed": lambda: _timed,
    "avro": _avro,
    "protobuf": _protobuf,
}
