"""Every record format. A new one needs its decoder and an entry here, and nothing else."""

from collections.abc import Callable, Collection, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Literal

from consumer.formats.decoder import Decoder, LocalDecoder, LocalSchema, SchemaFormat, Steps
from consumer.formats.plain import (
    FunctionDecoder,
    JsonDecoder,
    MsgpackDecoder,
    RawDecoder,
    TextDecoder,
    integer_reader,
    read_uuid,
)
from consumer.runtime import UsageError

Side = Literal["key", "value"]


@dataclass(frozen=True)
class DecoderSpec:
    """What a decoder has to read."""

    side: Side
    paths: Collection[Steps]
    pattern: str | None = None
    schema: LocalSchema | None = None
    registry: Mapping[str, str | int | float | bool] | None = None
    sibling: Decoder | None = None
    """A decoder of other paths in the same payloads, whose schemas need no second look-up."""


@dataclass(frozen=True)
class Format:
    decoder: Callable[[DecoderSpec], Decoder]
    sides: tuple[Side, ...] = ("key", "value")
    has_parts: bool = False
    """Whether a field can name a part of it, as in value.user."""
    needs_schema: bool = False
    """From a registry or from a file."""
    is_binary: bool = False
    """Then `scan` cannot read it from lines."""


def _avro(request: DecoderSpec) -> Decoder:
    with _needs_extra("avro"):
        from consumer.formats.avro import AvroFormat

        return _with_schemas(AvroFormat(request.paths), request)


def _protobuf(request: DecoderSpec) -> Decoder:
    if request.sibling is not None:  # it keeps every field, whatever the paths
        return request.sibling
    with _needs_extra("protobuf"):
        from consumer.formats.protobuf import ProtobufFormat

        return _with_schemas(ProtobufFormat(), request)


def _with_schemas(format: SchemaFormat, request: DecoderSpec) -> Decoder:
    if request.schema is not None:
        return LocalDecoder(format, request.schema)
    from consumer.formats.registry import RegistryDecoder, SchemaCache

    if isinstance(request.sibling, RegistryDecoder):
        return RegistryDecoder(format, request.sibling.schemas, request.side)
    return RegistryDecoder(format, SchemaCache(format, request.registry or {}), request.side)


@contextmanager
def _needs_extra(extra: str) -> Iterator[None]:
    try:
        yield
    except ImportError as error:
        raise UsageError(
            f"The format {extra} needs a package that is not installed ({error.name}). "
            f"Install the extra: pip install 'sketchwatch[{extra}]'"
        ) from None


def _text(request: DecoderSpec) -> Decoder:
    return RawDecoder() if request.side == "key" else TextDecoder(request.pattern, request.paths)


FORMATS = {
    "json": Format(lambda request: JsonDecoder(request.paths), has_parts=True),
    "text": Format(_text),
    "avro": Format(_avro, has_parts=True, needs_schema=True, is_binary=True),
    "protobuf": Format(_protobuf, has_parts=True, needs_schema=True, is_binary=True),
    "msgpack": Format(
        lambda request: MsgpackDecoder(request.paths), has_parts=True, is_binary=True
    ),
    "int32": Format(lambda _: FunctionDecoder(integer_reader(">i")), ("key",), is_binary=True),
    "int64": Format(lambda _: FunctionDecoder(integer_reader(">q")), ("key",), is_binary=True),
    "uuid": Format(lambda _: FunctionDecoder(read_uuid), ("key",), is_binary=True),
    "hex": Format(lambda _: FunctionDecoder(bytes.hex), ("key",), is_binary=True),
}
