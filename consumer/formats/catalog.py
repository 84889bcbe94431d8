"""Lists every record format. A new one needs a `Decoder` and an entry in FORMATS."""

import struct
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any
from uuid import UUID

from consumer.formats.decoder import Decoder, DecoderSpec, Side
from consumer.formats.flat import CsvDecoder, LogfmtDecoder
from consumer.formats.plain import FunctionDecoder, JsonDecoder, MsgpackDecoder, TextDecoder
from consumer.runtime import UsageError


@dataclass(frozen=True)
class Format:
    """A format is a value of `format` or `key_format`."""

    decoder: Callable[[DecoderSpec], Decoder]
    sides: tuple[Side, ...] = ("key", "value")
    has_parts: bool = False
    """Whether a field can name a member of it, as in value.user."""
    needs_schema: bool = False
    """Whether it needs a Schema Registry or a schema file."""
    is_binary: bool = False
    """Whether it is binary, so that `scan` cannot read it from lines."""


def _avro(spec: DecoderSpec) -> Decoder:
    with _needs_extra("avro"):
        from consumer.formats.avro import AvroDecoder

        return AvroDecoder(spec)


def _protobuf(spec: DecoderSpec) -> Decoder:
    with _needs_extra("protobuf"):
        from consumer.formats.protobuf import ProtobufDecoder

        return spec.sibling or ProtobufDecoder(spec)  # it keeps every field, whatever the paths


@contextmanager
def _needs_extra(extra: str) -> Iterator[None]:
    """Turns a failed import into an error that names the extra to install."""
    try:
        yield
    except ImportError as error:
        raise UsageError(
            f"The format {extra} needs a package that is not installed ({error.name}). "
            f"Install the extra: pip install 'sketchwatch[{extra}]'"
        ) from None


def _binary_key(read: Callable[[bytes], Any]) -> Format:
    """Returns a binary format for Kafka record keys only, which `read` decodes one by one."""
    return Format(lambda _: FunctionDecoder(read), sides=("key",), is_binary=True)


def _read_uuid(key: bytes) -> str:
    """Reads 16 raw bytes, or the text that Java's UUIDSerializer writes."""
    return str(UUID(bytes=key) if len(key) == 16 else UUID(key.decode()))


FORMATS = {
    "json": Format(JsonDecoder, has_parts=True),
    "text": Format(lambda spec: Decoder() if spec.side == "key" else TextDecoder(spec)),
    "csv": Format(CsvDecoder, sides=("value",), has_parts=True),
    "logfmt": Format(lambda _: LogfmtDecoder(), sides=("value",), has_parts=True),
    "avro": Format(_avro, has_parts=True, needs_schema=True, is_binary=True),
    "protobuf": Format(_protobuf, has_parts=True, needs_schema=True, is_binary=True),
    "msgpack": Format(MsgpackDecoder, has_parts=True, is_binary=True),
    "int32": _binary_key(lambda key: struct.unpack(">i", key)[0]),
    "int64": _binary_key(lambda key: struct.unpack(">q", key)[0]),
    "uuid": _binary_key(_read_uuid),
    "hex": _binary_key(bytes.hex),
}
