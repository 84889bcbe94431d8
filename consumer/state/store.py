"""What the service asks of a store, and the entries in which every store keeps a checkpoint.

An entry's key is a JSON array that starts with its kind. Its value is the format version in one
byte, a big-endian CRC-32 of key and body, and the body in MessagePack.
"""

import struct
import zlib
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from typing import Protocol

import msgspec

from consumer.runtime import SketchwatchError
from consumer.state import v1
from consumer.state.checkpoint import (
    Checkpoint,
    CheckpointIndex,
    Part,
    Partition,
    PartitionCheckpoint,
    PartKey,
    PartKind,
    SketchCheckpoint,
    StreamCheckpoint,
)


@dataclass(frozen=True)
class StoredState:
    """This is all that a store held when it was opened."""

    seed: int
    """The same for everyone who uses this state, for as long as it exists."""
    index: CheckpointIndex
    parts: Callable[[Iterable[PartKey]], list[Part]]
    """It returns the parts with these keys. Each can be had only once, to save memory."""
    intact_since: int = 0
    """Panes that start earlier may have been dropped by the store itself."""


class Store(Protocol):
    """A store keeps checkpoints atomically, and gives back each one that it has kept."""

    @property
    def is_shared(self) -> bool:
        """Returns whether replicas share the store. It then refuses commits without offsets."""

    @property
    def is_current(self) -> bool:
        """Returns whether all that was stored up to the last `catch_up` has been read back.

        That includes commits that were under way then, or whose outcome was not known.
        """

    def restore(self, timeout: float) -> StoredState | None:
        """Returns the state, or None while it is still being read. Call this first."""

    def changes(self, timeout: float) -> list[Checkpoint]:
        """Returns what anyone has stored since the last call. No commit is given in part.

        Raises StartOverError if what was read no longer describes the store.
        """

    def catch_up(self) -> None:
        """Makes `is_current` false until all that is stored by now is read. Does not block."""

    def commit(self, checkpoint: Checkpoint) -> None:
        """Stores all of the checkpoint or none of it.

        After an UnavailableError either may be so, and only catching up tells which.
        """

    def scrub(self) -> None:
        """Leaves no trace of what has been deleted, as far as the store can see to that."""

    def close(self) -> None: ...


FORMAT_VERSION = 2
_HEADER = struct.Struct(">BI")

Entry = tuple[bytes, bytes | None]
"""A value of None deletes the key."""


class UnreadableStateError(SketchwatchError):
    """Stored state is damaged, or from a later release."""


def check_version(version: int) -> None:
    """Refuses state that a later release has written."""
    if version > FORMAT_VERSION:
        raise UnreadableStateError(
            f"it has format version {version}, from a newer sketchwatch; "
            f"this one reads up to version {FORMAT_VERSION}"
        )


def checksum_of(value: bytes) -> int:
    """Returns the CRC-32 that is written in a stored value's header."""
    checksum: int = _HEADER.unpack_from(value)[1]
    return checksum


def entry(kind: str, *name: object, body: object) -> tuple[bytes, bytes]:
    """Encodes one item of state as the key and the checksummed value that a store keeps."""
    key, data = _key(kind, *name), msgspec.msgpack.encode(body)
    return key, _HEADER.pack(FORMAT_VERSION, zlib.crc32(data, zlib.crc32(key))) + data


def part_key(key: PartKey) -> bytes:
    """Returns the key under which a store keeps one piece of a pane's data."""
    return _key("part", *key)


def body_of(key: bytes, value: bytes) -> memoryview:
    """Returns a stored value without its header, after checking its checksum and version."""
    body = memoryview(value)[_HEADER.size :]
    if not body or checksum_of(value) != zlib.crc32(body, zlib.crc32(key)) or not value[0]:
        raise UnreadableStateError("an entry does not match its checksum")
    check_version(value[0])
    return body


def entries_of(checkpoint: Checkpoint, process: str = "") -> Iterator[Entry]:
    """Yields the keys and values that store a checkpoint. A value of None deletes its key.

    Streams and sketches have a key for each process, so that compaction cannot drop the latest
    watermark or pane expiry time in favour of one that a slower replica wrote afterwards.
    """
    for part in checkpoint.parts:
        yield entry("part", *part.key, body=(part.kind, part.data))
    for partition, stored in checkpoint.partitions.items():
        if stored is None:
            yield _key("cursor", *partition), None
        else:
            yield entry("cursor", *partition, body=stored)
    for id, stream in checkpoint.streams.items():
        yield entry("mark", id, process, body=stream)
    for id, sketch in checkpoint.sketches.items():
        yield entry("sketch", id, process, body=sketch)
    for key in checkpoint.retired:
        yield part_key(key), None


def add_entry(checkpoint: Checkpoint, key: bytes, value: bytes | None) -> None:
    """Decodes a stored key and value, of any format version, into the checkpoint."""
    try:
        kind, *name = msgspec.json.decode(key, type=list[str | int])
        if value is not None:
            _add(checkpoint, kind, name, body_of(key, value), is_v1=value[0] == 1)
        elif kind == "cursor":
            checkpoint.partitions[msgspec.convert(name, Partition)] = None
        else:
            checkpoint.retired.append(msgspec.convert(name, PartKey))
    except (ValueError, msgspec.DecodeError) as error:
        raise UnreadableStateError(f"an entry cannot be read ({error})") from error


def _add(
    checkpoint: Checkpoint, kind: object, name: list[str | int], body: memoryview, is_v1: bool
) -> None:
    """Decodes a stored value into the checkpoint, by the `kind` and `name` in its key."""
    decode, id = msgspec.msgpack.decode, str(name[0])
    match kind:
        case "part":
            content = decode(body, type=tuple[PartKind, bytes])
            checkpoint.parts.append(Part(msgspec.convert(name, PartKey), *content))
        case "cursor":
            checkpoint.partitions[msgspec.convert(name, Partition)] = (
                v1.read_cursor(body) if is_v1 else decode(body, type=PartitionCheckpoint)
            )
        case "mark":
            stream = v1.read_mark(body) if is_v1 else decode(body, type=StreamCheckpoint)
            checkpoint.streams[id] = stream.after(checkpoint.streams.get(id))
        case "sketch":
            sketch = decode(body, type=SketchCheckpoint)
            checkpoint.sketches[id] = sketch.after(checkpoint.sketches.get(id))


def _key(*fields: object) -> bytes:
    return msgspec.json.encode(fields)
