"""Takes records out of their envelopes, as a stream's `framing` or `split` says.

An *opener* is a function that returns the records in one Kafka value. FRAMINGS and SPLITS, at the
end of this file, list the envelopes.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from io import BytesIO
from itertools import filterfalse, islice
from typing import NamedTuple

import numpy as np

from consumer.columns.column import CODES, Column
from consumer.columns.steps import inflate
from consumer.fields import Call, FieldPath
from consumer.formats.decoder import LocalSchema, reason_for
from consumer.records import (
    MAX_LIST_LENGTH,
    MAX_RECORD_BYTES,
    MAX_REPEATED_BYTES,
    Batch,
    Headers,
    Indexes,
    PickedBatch,
    Skip,
    SkipError,
)

# Confluent's prefix is this byte and a 4-byte schema id. `registry.py` reads it.
PREFIX_MAGIC, PREFIX_LENGTH = b"\x00", 5
GLUE_PLAIN, GLUE_ZLIB, GLUE_LENGTH = b"\x03\x00", b"\x03\x05", 18
# Apicurio's ids have 4 bytes since version 3, and had 8. No id is 0, so these bytes start one of 8.
APICURIO_LONG_ID, APICURIO_LENGTH = bytes(5), 9
_STRING_IN_FIELD_1 = 0x0A
SINGLE_OBJECT_MAGIC, SINGLE_OBJECT_LENGTH = b"\xc3\x01", 10
CONTAINER_MAGIC = b"Obj\x01"
VALUE = FieldPath("value")
_FEW_RECORDS = 16  # up to this many, a value's key and headers are not measured
_MAX_INDEXES = 32

Opener = Callable[[bytes], Sequence[bytes]]
"""An opener raises for a value that it cannot open."""


@dataclass(frozen=True)
class Envelope:
    """An envelope is a way in which producers wrap one or more records in a Kafka value."""

    opener: Callable[[str, LocalSchema | None], Opener]
    """Builds the opener from the stream's format and schema file."""
    formats: tuple[str, ...]
    needs_schema_file: tuple[str, ...] = ()
    """The formats that need a schema file in this envelope."""
    unpacks: bool = False
    """Whether the records may be compressed, and so be larger than the value."""
    gives: FieldPath = VALUE
    """The unwrapped records are the values of this field, which is `value` or `value | gzip`."""
    least_bytes: int = 1
    """The fewest bytes of a value that one record takes."""


class Opened(NamedTuple):
    """These are the records that a batch's values held. Each value gives at least one."""

    batch: Batch
    values: Column
    field: FieldPath
    """`values` is the column of this field, which is `value` or `value | gzip`."""
    sources: Indexes
    """The index of the Kafka record that each record came from."""


def open_values(batch: Batch, opener: Opener, gives: FieldPath) -> Opened:
    """Unwraps a batch's Kafka values into records. A bad value gives one, marked to be skipped."""
    values: list[bytes | None] = []
    counts = [1] * len(batch)
    faults = np.zeros(len(batch), np.uint8)
    for index, value in enumerate(batch.values):
        records = Skip.TOMBSTONE if value is None else records_in(value, opener)
        if isinstance(records, Skip):
            faults[index] = CODES[records]
            values.append(None)
        elif len(records) > _FEW_RECORDS and _too_many(len(records), batch, index):
            faults[index] = CODES[Skip.TOO_LARGE]
            values.append(None)
        else:
            counts[index] = len(records)
            values += records
    sources = np.repeat(np.arange(len(batch)), counts)
    column = Column(values, faults[sources], np.arange(len(values)))
    return Opened(PickedBatch(batch, sources, values), column, gives, sources)


def records_in(value: bytes, opener: Opener) -> Sequence[bytes] | Skip:
    """Returns the records that `opener` unwraps from one Kafka value, or the reason to skip it."""
    if len(value) > MAX_RECORD_BYTES:
        return Skip.TOO_LARGE
    try:
        return opener(value) or Skip.MISSING
    except Exception as error:  # parsers of foreign bytes raise all kinds
        return reason_for(error)


def _too_many(records: int, batch: Batch, index: int) -> bool:
    """Tells whether a value holds too many records, each of which gets its key and headers."""
    shared = [batch.keys[index], *(value for _, value in batch.headers[index] or ())]
    repeated = records * sum(map(len, filter(None, shared)))
    return records > MAX_LIST_LENGTH or repeated > MAX_REPEATED_BYTES


def header_value(headers: Headers | None, wanted: str) -> bytes | None:
    """Returns the value of the last header with this name, as Kafka's own clients do."""
    for name, value in reversed(headers or ()):
        if name == wanted:
            return value
    return None


def split_indexes(frame: bytes, start: int) -> tuple[tuple[int, ...], int]:
    """Returns Confluent's message indexes, which follow a Protobuf schema's id, and their end.

    They are a count and then the path to a nested message. A count of 0 stands for the first one.
    """
    numbers: list[int] = []
    while not numbers or len(numbers) <= numbers[0]:
        zigzag, start = split_varint(frame, start)
        numbers.append(zigzag >> 1)
        if zigzag & 1 or numbers[0] > _MAX_INDEXES:  # odd ones are negative
            raise ValueError("bad message indexes")
    return tuple(numbers[1:]) or (0,), start


def split_varint(data: bytes, start: int, most_bytes: int = 5) -> tuple[int, int]:
    """Returns the unsigned varint at `start`, and where it ends."""
    number = 0
    for at, byte in enumerate(data[start : start + most_bytes]):
        number |= (byte & 0x7F) << (7 * at)
        if byte < 0x80:
            return number, start + at + 1
    raise ValueError("bad varint")


def _lines(value: bytes) -> list[bytes]:
    """Returns the lines that are not blank. It stops at one more than the limit."""
    lines = islice(filterfalse(bytes.isspace, BytesIO(value)), MAX_LIST_LENGTH + 1)
    return [line.rstrip(b"\r\n") for line in lines]


def delimited(value: bytes) -> list[bytes]:
    """Returns the Protobuf messages in a value, each of which follows its length as a varint."""
    records, start = [], 0
    while start < len(value):
        length, start = split_varint(value, start)
        records.append(value[start : start + length])
        start += length
        if len(records) > MAX_LIST_LENGTH:
            raise SkipError(Skip.TOO_LARGE)
    if start > len(value):
        raise ValueError("cut short")
    return records


def _glue(format: str, schema: LocalSchema | None) -> Opener:
    """Returns a function that strips AWS Glue's header, and checks Protobuf's message number."""
    wanted = None
    if format == "protobuf" and schema:
        from consumer.formats.protobuf import glue_index, local_message

        wanted = glue_index(local_message(schema))

    def opener(value: bytes) -> list[bytes]:
        if not value.startswith((GLUE_PLAIN, GLUE_ZLIB)) or len(value) < GLUE_LENGTH:
            raise ValueError("no Glue frame")
        body = value[GLUE_LENGTH:]
        if value.startswith(GLUE_ZLIB):
            body = inflate(body)
        if format != "protobuf":
            return [body]
        index, start = split_varint(body, 0)
        if wanted is not None and index != wanted:
            raise SkipError(Skip.UNKNOWN_SCHEMA)
        return [body[start:]]

    return opener


def _apicurio(format: str, schema: LocalSchema | None) -> Opener:
    """Returns a function that strips Apicurio's header, and checks Protobuf's message name."""
    wanted = None
    if format == "protobuf" and schema:
        from consumer.formats.protobuf import local_message

        message = local_message(schema)
        wanted = (message.name.encode(), message.full_name.encode())

    def opener(value: bytes) -> list[bytes]:
        start = APICURIO_LENGTH if value.startswith(APICURIO_LONG_ID) else PREFIX_LENGTH
        if not value.startswith(PREFIX_MAGIC) or len(value) < start:
            raise ValueError("no Apicurio frame")
        if format == "avro" and schema is None:
            return [value[start - PREFIX_LENGTH :]]  # Confluent's prefix, with the same id
        if format == "protobuf":
            name, start = _split_message_name(value, start)
            if wanted is not None and name not in wanted:
                raise SkipError(Skip.UNKNOWN_SCHEMA)
        return [value[start:]]

    return opener


def _split_message_name(value: bytes, start: int) -> tuple[bytes, int]:
    """Returns the name in Apicurio's `Ref`, a message of one string, and where the `Ref` ends."""
    length, start = split_varint(value, start)
    name_length, name_start = split_varint(value, start + 1)
    end = start + length
    if value[start] != _STRING_IN_FIELD_1 or name_start + name_length != end or end > len(value):
        raise ValueError("no message name")
    return value[name_start:end], end


def _single_object(format: str, schema: LocalSchema | None) -> Opener:
    from consumer.formats.avro import single_object_opener

    assert schema is not None
    return single_object_opener(schema.path.read_bytes())


def _container(format: str, schema: LocalSchema | None) -> Opener:
    from consumer.formats.avro import container_opener

    assert schema is not None
    return container_opener(schema.path.read_bytes())


_SCHEMAS = ("avro", "protobuf")
FRAMINGS = {
    "glue": Envelope(_glue, ("json", *_SCHEMAS), _SCHEMAS, unpacks=True),
    "apicurio": Envelope(_apicurio, ("json", *_SCHEMAS), ("protobuf",)),
    "single-object": Envelope(_single_object, ("avro",), ("avro",)),
    "delimited": Envelope(lambda *_: delimited, ("protobuf",), ("protobuf",)),
    "container": Envelope(_container, ("avro",), ("avro",), unpacks=True),
}
SPLITS = {"lines": Envelope(lambda *_: _lines, ("json", "text", "csv", "logfmt"), least_bytes=2)}
_GZIPPED_LINES = Envelope(
    lambda *_: lambda value: _lines(inflate(value)),
    SPLITS["lines"].formats,
    unpacks=True,
    gives=VALUE.then(Call("gzip")),
)


def envelope_of(framing: str | None, split: str | None, paths: list[FieldPath]) -> Envelope | None:
    """Returns how a stream's `framing` or `split` wraps records in a Kafka value, or None.

    Compressed data has no lines, so where a field is `value | gzip`, that step comes first.
    """
    if split and any(path.until(1) == _GZIPPED_LINES.gives for path in paths):
        return _GZIPPED_LINES
    return FRAMINGS.get(framing or "") or SPLITS.get(split or "")
