"""Keys as Kafka's own serializers write them."""

import struct
from collections.abc import Callable
from functools import partial
from typing import Any
from uuid import UUID

from consumer.formats.decoder import Decoded, Decoder, Payloads, decode_each
from consumer.model.batch import Batch

_UUID_BYTES = 16


class ScalarDecoder(Decoder):
    def __init__(self, read: Callable[[bytes], Any]) -> None:
        self._read = read

    def decode(self, payloads: Payloads, batch: Batch) -> Decoded:
        return decode_each(payloads, partial(map, self._read))


def integer_reader(layout: str) -> Callable[[bytes], Any]:
    unpack = struct.Struct(layout).unpack
    return lambda payload: unpack(payload)[0]


def read_uuid(payload: bytes) -> str:
    """Sixteen raw bytes, or the text that Java's UUIDSerializer writes."""
    return str(UUID(bytes=payload) if len(payload) == _UUID_BYTES else UUID(payload.decode()))
