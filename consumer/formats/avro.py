"""Avro, read by fastavro with the schema that wrote the record."""

import json
import re
import secrets
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from functools import lru_cache, partial
from io import BytesIO
from itertools import repeat
from operator import itemgetter
from typing import Any

import pyarrow as pa
from fastavro import parse_schema, schemaless_reader
from fastavro.read import LOGICAL_READERS
from fastavro.schema import fingerprint, to_parsing_canonical_form

from consumer.columns.steps import DEFLATE, inflate
from consumer.formats.decoder import (
    Bodies,
    LocalSchema,
    SchemaFormat,
    SchemaReader,
    Steps,
    as_written,
)
from consumer.formats.framing import split_varint
from consumer.records import MAX_DECIMAL_BYTES, MAX_LIST_LENGTH, MAX_RECORD_BYTES, Skip, SkipError

# Changes to a parsed Avro schema that make reading quick, and safe with any bytes.

_NOTHING_FITS = {"type": "enum", "name": "sketchwatch.NothingFits", "symbols": []}
_RECORDS = ("record", "error")

Node = dict[str, Any]


def _leniently(read: Callable[..., Any], data: Any, *schemas: Any) -> Any:
    """What has no such reading, like the year 292 million, stays the number or bytes it is."""
    if isinstance(data, bytes) and len(data) > MAX_DECIMAL_BYTES:
        return data
    try:
        return read(data, *schemas)
    except (ValueError, ArithmeticError):
        return data


_READERS: dict[str, Callable[..., Any]] = LOGICAL_READERS
_READERS.update({f"{name}-lenient": partial(_leniently, read) for name, read in _READERS.items()})
_READERS["float-written-lenient"] = lambda data, *_: as_written(data)


class SchemaGraph:
    def __init__(self, root: Node, named: dict[str, Any]) -> None:
        self._root = root
        self._named = named

    def prepare(self, paths: Collection[Steps]) -> None:
        """Only fields in use pay for their logical types."""
        for node in self._reachable([self._root]):
            for parent, slot in _slots(node):
                parent[slot] = _spelled_out(parent[slot])
        ends = [node for path in paths for node in self._at(self._root, path)]
        used = set(map(id, self._reachable(ends)))
        for node in self._reachable([self._root]):
            logical = node.pop("logicalType", "written" if node["type"] == "float" else None)
            if logical and id(node) in used:
                node["logicalType"] = f"{logical}-lenient"
            # A few bytes could claim 2^60 elements that take no room, and be read for ever.
            if node["type"] == "array" and self._takes_no_bytes(node["items"], set()):
                node["items"] = _NOTHING_FITS

    def _branches(self, schema: Any) -> list[Node]:
        if isinstance(schema, list):
            return [node for branch in schema for node in self._branches(branch)]
        if isinstance(schema, str):
            return [self._named[schema]] if schema in self._named else []
        return [schema]

    def _children(self, node: Node) -> list[Node]:
        return [child for parent, slot in _slots(node) for child in self._branches(parent[slot])]

    def _reachable(self, starts: list[Node]) -> list[Node]:
        found: dict[int, Node] = {}
        while starts:
            node = starts.pop()
            if id(node) not in found:
                found[id(node)] = node
                starts += self._children(node)
        return list(found.values())

    def _at(self, schema: Any, path: Steps) -> Iterator[Node]:
        for node in self._branches(schema):
            if not path:
                yield node
                continue
            for parent, slot in _slots(node):
                if slot != "type" or parent["name"] == path[0]:
                    yield from self._at(parent[slot], path[1:])

    def _takes_no_bytes(self, schema: Any, seen: set[int]) -> bool:
        if isinstance(schema, list):
            return False
        for node in self._branches(schema):
            if node["type"] in _RECORDS and id(node) not in seen:
                inside = seen | {id(node)}
                return all(self._takes_no_bytes(each["type"], inside) for each in node["fields"])
            return node["type"] == "null" or node.get("size") == 0
        return bool(schema == "null")


def _slots(node: Node) -> list[tuple[Node, str]]:
    """Where a node keeps the types of its parts."""
    if node["type"] in _RECORDS:
        return [(field, "type") for field in node["fields"]]
    return [(node, slot) for slot in ("items", "values") if slot in node]


def _spelled_out(schema: Any) -> Any:
    if isinstance(schema, list):
        return list(map(_spelled_out, schema))
    return {"type": "float"} if schema == "float" else schema


# A group of Avro records is read as one array, each followed by a mark that no producer knows.
#
# Every mark is found in its place only if every record took just its own bytes.

GROUP_SIZE = 32  # under 64, so that the array's count is one byte
_MAX_GROUP_BYTES = 2**20
_MARK = secrets.token_bytes(16)
_MARK_NAME = _MARK.hex()
_MARK_FIELD = {"name": _MARK_NAME, "type": {"type": "fixed", "size": len(_MARK)}}


def group_reader(root: Node, paths: Collection[Steps]) -> Callable[[Bodies], Iterable[Any]]:
    """`root` is a parsed record, whose one field `it` has the written type."""
    written = root["fields"][0]["type"]
    if not isinstance(written, dict) or written["type"] != "record":
        schema = _marked_array(root, root["fields"])
        return lambda bodies: map(itemgetter("it"), _read_marked(schema, bodies))
    # A field that is not in use is still read and checked, but what follows overwrites it.
    fields = [
        field if _in_use(field["name"], paths) else field | {"name": _MARK_NAME}
        for field in written["fields"]
    ]
    return partial(_read_marked, _marked_array(root, fields))


def _in_use(name: str, paths: Collection[Steps]) -> bool:
    return any(not path or path[0] == name for path in paths)


def _marked_array(root: Node, fields: list[Node]) -> Node:
    items = {"type": "record", "fields": [*fields, _MARK_FIELD]}
    return root | {"fields": [{"name": "it", "type": {"type": "array", "items": items}}]}


def _read_marked(schema: Node, bodies: Bodies) -> list[Any]:
    if sum(map(len, bodies)) > _MAX_GROUP_BYTES:
        raise ValueError("too large to gain from a copy")
    count = len(bodies)
    array = bytes([2 * count]) + _MARK.join([*bodies, b"\0"])
    document: Any = schemaless_reader(BytesIO(array), schema)
    records: list[Any] = document["it"]
    if list(map(dict.pop, records, repeat(_MARK_NAME))) != [_MARK] * count:
        raise ValueError("a record is shorter or longer than its body")
    return records


_BYTES = re.compile(r'\s*(\{\s*"type"\s*:\s*)?"bytes"\s*\}?\s*')


class AvroFormat(SchemaFormat):
    registry_type = "AVRO"

    def __init__(self, paths: Collection[Steps]) -> None:
        self._paths = paths

    def local(self, schema: LocalSchema) -> SchemaReader:
        return self._reader([schema.path.read_bytes()])

    def load(self, text: str, references: Mapping[str, str]) -> tuple[str, ...]:
        texts = (*references.values(), text)
        self._reader(texts)
        return texts

    def reader(self, loaded: tuple[str, ...], indexes: tuple[int, ...]) -> SchemaReader:
        if _BYTES.fullmatch(loaded[-1]):  # Confluent's serializers write no length before these
            return SchemaReader(bytes)
        return self._reader(loaded)

    def _reader(self, texts: Sequence[str | bytes]) -> SchemaReader:
        schema = parse_root(texts, self._paths)

        def read(body: bytes) -> Any:
            length = len(body)
            source = BytesIO(body)
            document: Any = schemaless_reader(source, schema)
            if source.tell() != length:
                raise ValueError("bytes after the record")
            return document["it"]

        return SchemaReader(read, group_reader(schema, self._paths), GROUP_SIZE)


def parse_root(texts: Sequence[str | bytes], paths: Collection[Steps]) -> Any:
    """A record whose one field `it` has the last text's type. The others define names for it."""
    named: dict[str, Any] = {}
    try:
        *references, written = map(json.loads, texts)
        for reference in references:
            _parse(reference, named)
        # Only a record carries its named types along, and a record of one field adds no bytes.
        field = {"name": "it", "type": written}
        schema = _parse({"type": "record", "name": "sketchwatch.Root", "fields": [field]}, named)
        SchemaGraph(schema, named).prepare([("it", *path) for path in paths])
    except Exception as error:  # fastavro has no common class for what is wrong with a schema
        raise ValueError(f"not valid Avro ({type(error).__name__}: {error}).") from None
    return schema


def _parse(schema: Any, named: dict[str, Any]) -> Any:
    # Defaults play no part in reading, and Java accepts some that fastavro does not.
    return parse_schema(schema, named, _ignore_default_error=True)


# Avro's own envelopes, which say what schema wrote them: single objects and container files.


def _record(name: str, **types: Any) -> Any:
    fields = [{"name": field, "type": kind} for field, kind in types.items()]
    return parse_schema({"type": "record", "name": name, "fields": fields})


_SYNC = {"type": "fixed", "name": "Sync", "size": 16}
_HEADER = _record(
    "Header",
    magic={"type": "fixed", "name": "Magic", "size": 4},
    meta={"type": "map", "values": "bytes"},
    sync=_SYNC,
)
_BLOCK = _record("Block", count="long", data="bytes", sync=_SYNC)


@lru_cache(maxsize=4)
def fingerprint_of(text: bytes) -> bytes:
    """The specification's CRC-64 of the canonical form, which leaves out docs and defaults."""
    schema = parse_schema(json.loads(text), _ignore_default_error=True)
    return bytes.fromhex(fingerprint(to_parsing_canonical_form(schema), "CRC-64-AVRO"))


def container_opener(text: bytes) -> Callable[[bytes], list[bytes]]:
    """The file's own schema is only compared: one from a record could make reading endless."""
    expected, schema = fingerprint_of(text), parse_root([text], ())

    def records_in(source: BytesIO, length: int) -> list[bytes]:
        header: Any = schemaless_reader(source, _HEADER)
        if fingerprint_of(header["meta"]["avro.schema"]) != expected:
            raise SkipError(Skip.UNKNOWN_SCHEMA)
        unpack = _CODECS[header["meta"].get("avro.codec", b"null")]
        records: list[bytes] = []
        left = MAX_RECORD_BYTES
        while source.tell() < length:
            block: Any = schemaless_reader(source, _BLOCK)
            if len(records) + block["count"] > MAX_LIST_LENGTH:
                raise SkipError(Skip.TOO_LARGE)
            data = unpack(block["data"], left)
            left -= len(data)
            body = BytesIO(data)
            for _ in range(block["count"]):  # only reading a record tells where it ends
                start = body.tell()
                schemaless_reader(body, schema)
                records.append(data[start : body.tell()])
            if block["sync"] != header["sync"] or body.tell() != len(data):
                raise ValueError("damaged block")
        return records

    def opener(value: bytes) -> list[bytes]:
        try:
            return records_in(BytesIO(value), len(value))
        except SkipError:
            raise
        except Exception as error:  # parsers of foreign bytes raise all kinds
            raise ValueError(error) from None

    return opener


def _snappy(data: bytes, limit: int) -> bytes:
    size, _ = split_varint(data, 0)
    if size > limit:
        raise SkipError(Skip.TOO_LARGE)
    unpacked: bytes = pa.decompress(data[:-4], size, "snappy", asbytes=True)  # less a checksum
    return unpacked


_CODECS: dict[bytes, Callable[[bytes, int], bytes]] = {
    b"null": lambda data, limit: data,
    b"deflate": lambda data, limit: inflate(data, limit, DEFLATE),
    b"snappy": _snappy,
}
