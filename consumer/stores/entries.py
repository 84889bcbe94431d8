"""A checkpoint as keys and values, the same in every store.

A key is a JSON array that starts with the entry's kind. A value is the format version in one
byte, a big-endian CRC-32 of key and body, and the body in MessagePack.
"""

import struct
import zlib
from collections.abc import Iterator

import msgspec

from consumer.model.checkpoint import Checkpoint, Cursor, Mark, Part, PartKey, PartKind
from consumer.model.errors import SketchwatchError

FORMAT_VERSION = 1
_HEADER = struct.Struct(">BI")

Entry = tuple[bytes, bytes | None]
"""A value of None deletes the key."""


class UnreadableStateError(SketchwatchError):
    """Stored state is damaged, or from a later release."""


def check_version(version: int) -> None:
    if version > FORMAT_VERSION:
        raise UnreadableStateError(
            f"it has format version {version}, from a newer sketchwatch; "
            f"this one reads version {FORMAT_VERSION}"
        )


def checksum_of(value: bytes) -> int:
    checksum: int = _HEADER.unpack_from(value)[1]
    return checksum


def entry(kind: str, *name: object, body: object) -> tuple[bytes, bytes]:
    key, data = _key(kind, *name), msgspec.msgpack.encode(body)
    return key, _HEADER.pack(FORMAT_VERSION, zlib.crc32(data, zlib.crc32(key))) + data


def part_key(key: PartKey) -> bytes:
    return _key("part", *key)


def body_of(key: bytes, value: bytes) -> memoryview:
    body = memoryview(value)[_HEADER.size :]
    if not body or checksum_of(value) != zlib.crc32(body, zlib.crc32(key)) or not value[0]:
        raise UnreadableStateError("an entry does not match its checksum")
    check_version(value[0])
    return body


def entries_of(checkpoint: Checkpoint, process: str = "") -> Iterator[Entry]:
    """Each process has its own marks, so that compaction cannot drop the furthest."""
    for part in checkpoint.parts:
        yield entry("part", *part.key, body=(part.kind, part.data))
    for key in checkpoint.retired:
        yield part_key(key), None
    for cursor in checkpoint.cursors:
        yield entry("cursor", *cursor.partition, body=cursor)
    for stream, mark in checkpoint.marks.items():
        yield entry("mark", stream, process, body=mark)


def add_entry(checkpoint: Checkpoint, key: bytes, value: bytes | None) -> None:
    body = None if value is None else body_of(key, value)
    try:
        kind, *name = msgspec.json.decode(key, type=list[str | int])
        if body is None:
            checkpoint.retired.append(msgspec.convert(name, PartKey))
        elif kind == "part":
            content = msgspec.msgpack.decode(body, type=tuple[PartKind, bytes])
            checkpoint.parts.append(Part(msgspec.convert(name, PartKey), *content))
        elif kind == "cursor":
            checkpoint.cursors.append(msgspec.msgpack.decode(body, type=Cursor))
        elif kind == "mark":
            mark = msgspec.msgpack.decode(body, type=Mark)
            checkpoint.marks[str(name[0])] = mark.after(checkpoint.marks.get(str(name[0])))
    except (ValueError, msgspec.DecodeError) as error:
        raise UnreadableStateError(f"an entry cannot be read ({error})") from error


def _key(*fields: object) -> bytes:
    return msgspec.json.encode(fields)
