"""Loops written by hand around `consume()`."""

import gc
import importlib
import sys
import zlib
from collections.abc import Callable
from io import BytesIO
from pathlib import Path
from typing import Any

import msgspec
from confluent_kafka import OFFSET_BEGINNING, Consumer, Message, TopicPartition

from benchmarks.service.programs import stopwatch
from benchmarks.service.programs.tallies import Tallies

_BATCH = 1000
_TIMEOUT = 0.05

Step = Callable[[list[Message]], None]


class Narrow(msgspec.Struct, gc=False):
    ip: str
    user: str


class Wide(Narrow, gc=False):
    path: str
    device: str
    region: str
    bytes: int


def floor(job: dict[str, Any]) -> Step:
    """Takes two fields out of each request, and does nothing with them."""
    json = msgspec.json.Decoder(Narrow)
    decode = {
        "msgpack": msgspec.msgpack.Decoder(Narrow).decode,
        "gzip": lambda value: json.decode(zlib.decompress(value, 31)),
    }.get(job["encoding"], json.decode if job["lines"] == 1 else json.decode_lines)

    def step(messages: list[Message]) -> None:
        for message in messages:
            decode(message.value())

    return step


def narrow(tallies: Tallies) -> Step:
    def step(messages: list[Message]) -> None:
        decode, client, user = decoder.decode, tallies.clients.update, tallies.users.update
        for message in messages:
            request = decode(message.value())
            client(request.ip)
            user(request.user)

    decoder = msgspec.json.Decoder(Narrow)
    return step


def wide(tallies: Tallies) -> Step:
    def step(messages: list[Message]) -> None:
        decode, client, user = decoder.decode, tallies.clients.update, tallies.users.update
        path, bandwidth = tallies.paths.update, tallies.bandwidth.update
        device, regions = tallies.devices.update, tallies.regions
        for message in messages:
            request = decode(message.value())
            client(request.ip)
            path(request.path)
            bandwidth(request.ip, request.bytes)
            user(request.user)
            device(request.device)
            regions[request.region].update(request.user)

    decoder = msgspec.json.Decoder(Wide)
    return step


def avro(job: dict[str, Any]) -> Step:
    from fastavro import schemaless_reader
    from fastavro.schema import load_schema

    def step(messages: list[Message]) -> None:
        for message in messages:
            schemaless_reader(BytesIO(message.value()), schema)

    schema = load_schema(Path(__file__).with_name("request.avsc"))
    return step


def protobuf(job: dict[str, Any]) -> Step:
    def step(messages: list[Message]) -> None:
        for message in messages:
            decode(message.value())

    sys.path.append(job["generated"])
    decode = importlib.import_module("request_pb2").Request.FromString
    return step


def main(job: dict[str, Any]) -> None:
    tallies = Tallies()
    step = {
        "consume": lambda: len,
        "floor": lambda: floor(job),
        "narrow": lambda: narrow(tallies),
        "wide": lambda: wide(tallies),
        "avro": lambda: avro(job),
        "protobuf": lambda: protobuf(job),
    }[job["loop"]]()
    read(job, _BATCH, step, tallies.figures)


def read(job: dict[str, Any], batch: int, step: Step, report: Callable[[], dict[str, Any]]) -> None:
    """Gives every record to `step`, and then answers with the report."""
    gc.freeze()
    gc.set_threshold(50_000)
    consumer = Consumer(job["client"] | {"enable.auto.commit": False})
    places = [(topic, number) for topic in job["topics"] for number in range(job["partitions"])]
    consumer.assign([TopicPartition(*place, OFFSET_BEGINNING) for place in places])
    count, wanted = 0, job["records"]
    while count < wanted:
        messages = consumer.consume(min(batch, wanted - count), _TIMEOUT)
        if messages and not count:
            stopwatch.mark("start")
        step(messages)
        count += len(messages)
    figures = report()
    stopwatch.mark("finish")
    stopwatch.answer(records=count * job["lines"], **figures)


if __name__ == "__main__":
    main(stopwatch.job())
