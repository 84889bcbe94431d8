"""Reads Avro records with fastavro, each with the schema that wrote it.

`AvroDecoder` gets that schema from a file, or from the Schema Registry by the id in the record.
`reader_of` parses it, tunes it for the fields in use, and reads many records at once. Avro's
envelopes, single objects and container files, are opened at the end of this file.
"""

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
from consumer.formats.decoder import LocalSchema, SchemaDecoder, SchemaReader, Steps, as_written
from consumer.formats.framing import SINGLE_OBJECT_LENGTH, SINGLE_OBJECT_MAGIC, Opener, split_varint
from consumer.records import MAX_DECIMAL_BYTES, MAX_LIST_LENGTH, MAX_RECORD_BYTES, Skip, SkipError

_Node = dict[str, Any]
"""A node is one type in a schema that fastavro has parsed."""

_BYTES = re.compile(r'\s*(\{\s*"type"\s*:\s*)?"bytes"\s*\}?\s*')
_RECORDS = ("record", "error")
_NOTHING_FITS = {"type": "enum", "name": "sketchwatch.NothingFits", "symbols": []}
_GROUP_SIZE = 32  # under 64, so that an array's count is one byte
_MAX_GROUP_BYTES = 2**20
_MARK = secrets.token_bytes(16)
_MARK_NAME = _MARK.hex()
_MARK_FIELD = {"name": _MARK_NAME, "type": {"type": "fixed", "size": len(_MARK)}}


class AvroDecoder(SchemaDecoder):
    """Decodes Avro to dicts, lists and scalars."""

    registry_type = "AVRO"

    def local_reader(self, schema: LocalSchema) -> SchemaReader:
        return reader_of([schema.path.read_bytes()], self.spec.paths)

    def load(self, text: str, references: Mapping[str, str]) -> tuple[str, ...]:
        # The texts are kept, because each decoder tunes a schema for its own paths.
        texts = (*references.values(), text)
        _parse_root(texts, self.spec.paths)
        return texts

    def registered_reader(self, loaded: tuple[str, ...], indexes: tuple[int, ...]) -> SchemaReader:
        if _BYTES.fullmatch(loaded[-1]):  # Confluent's serializers write no length before these
            return SchemaReader(bytes)
        return reader_of(loaded, self.spec.paths)


def reader_of(texts: Sequence[str | bytes], paths: Collection[Steps]) -> SchemaReader:
    """Returns a reader of records in the last Avro schema. The others define names it uses."""
    root = _parse_root(texts, paths)

    def read_alone(body: bytes) -> Any:
        length = len(body)
        source = BytesIO(body)
        document: Any = schemaless_reader(source, root)
        if source.tell() != length:
            raise ValueError("bytes after the record")
        return document["it"]

    return SchemaReader(read_alone, _group_reader(root, paths), _GROUP_SIZE)


def _parse_root(texts: Sequence[str | bytes], paths: Collection[Steps]) -> Any:
    """Parses the last Avro schema, wrapped in a record as its field `it`. Others define names."""
    named: dict[str, Any] = {}
    try:
        *references, written = map(_without_defaults, texts)
        for reference in references:
            parse_schema(reference, named)
        # Only a record carries its named types along, and a record of one field adds no bytes.
        fields = [{"name": "it", "type": written}]
        root = parse_schema({"type": "record", "name": "sketchwatch.Root", "fields": fields}, named)
        _SchemaTuner(named).tune(root, [("it", *path) for path in paths])
    except Exception as error:  # fastavro has no common class for what is wrong with a schema
        raise ValueError(f"not valid Avro ({type(error).__name__}: {error}).") from None
    return root


def _without_defaults(text: str | bytes) -> Any:
    """Reads a schema's JSON. Defaults play no part, and fastavro refuses some that Java takes."""
    return json.loads(text, object_hook=lambda it: {k: it[k] for k in it if k != "default"})


def _group_reader(root: _Node, paths: Collection[Steps]) -> Callable[[Any], Iterable[Any]]:
    """Returns a function that decodes several records in one call of fastavro, for speed.

    They are joined to one Avro array, each followed by a random mark that no producer knows. All
    marks are found in their places only if every record took exactly its own bytes.
    """
    written = root["fields"][0]["type"]
    is_record = isinstance(written, dict) and written["type"] == "record"
    fields = written["fields"] if is_record else root["fields"]
    if is_record and all(paths):
        # A field that is not in use is still read and checked, but the mark overwrites it.
        used = {path[0] for path in paths}
        fields = [each if each["name"] in used else each | {"name": _MARK_NAME} for each in fields]
    items = {"type": "record", "fields": [*fields, _MARK_FIELD]}
    schema = root | {"fields": [{"name": "it", "type": {"type": "array", "items": items}}]}

    def read_group(bodies: Sequence[bytes]) -> Iterable[Any]:
        if sum(map(len, bodies)) > _MAX_GROUP_BYTES:
            raise ValueError("too large to gain from a copy")
        array = bytes([2 * len(bodies)]) + _MARK.join([*bodies, b"\0"])
        document: Any = schemaless_reader(BytesIO(array), schema)
        records: list[Any] = document["it"]
        if list(map(dict.pop, records, repeat(_MARK_NAME))) != [_MARK] * len(bodies):
            raise ValueError("a record is shorter or longer than its body")
        return records if is_record else map(itemgetter("it"), records)

    return read_group


class _SchemaTuner:
    """Changes a parsed schema in place, so that reading is quick, and safe with any bytes."""

    def __init__(self, named: dict[str, Any]) -> None:
        self._named = named

    def tune(self, root: Any, paths: Collection[Steps]) -> None:
        """Drops logical types from unused fields, and refuses arrays that could be endless."""
        for node in self._reachable([root]):
            for parent, slot in _slots(node):
                parent[slot] = _spelled_out(parent[slot])
        ends = [node for path in paths for node in self._at(root, path)]
        used = set(map(id, self._reachable(ends)))
        for node in self._reachable([root]):
            logical = node.pop("logicalType", "written" if node["type"] == "float" else None)
            if logical and id(node) in used:
                node["logicalType"] = f"{logical}-lenient"
            # A few bytes could claim 2^60 elements that take no room, and be read for ever.
            if node["type"] == "array" and self._takes_no_bytes(node["items"], set()):
                node["items"] = _NOTHING_FITS

    def _branches(self, schema: Any) -> list[_Node]:
        """Resolves an Avro type to definitions: a union's branches, or what a name refers to."""
        if isinstance(schema, list):
            return [node for branch in schema for node in self._branches(branch)]
        if isinstance(schema, str):
            return [self._named[schema]] if schema in self._named else []
        return [schema]

    def _reachable(self, starts: list[_Node]) -> list[_Node]:
        """Returns these Avro types and all types nested in them, each once. It empties `starts`."""
        found: dict[int, _Node] = {}
        while starts:
            node = starts.pop()
            if id(node) not in found:
                found[id(node)] = node
                starts += self._branches([parent[slot] for parent, slot in _slots(node)])
        return list(found.values())

    def _at(self, schema: Any, path: Steps) -> Iterator[_Node]:
        """Yields the Avro types that the field at this path can have in the schema."""
        for node in self._branches(schema):
            if not path:
                yield node
                continue
            for parent, slot in _slots(node):
                if slot != "type" or parent["name"] == path[0]:
                    yield from self._at(parent[slot], path[1:])

    def _takes_no_bytes(self, schema: Any, seen: set[int]) -> bool:
        """Tells whether a value of this type is written as nothing, like a null."""
        if isinstance(schema, list):
            return False
        if (node := next(iter(self._branches(schema)), None)) is None:
            return bool(schema == "null")
        if node["type"] in _RECORDS and id(node) not in seen:
            inside = seen | {id(node)}
            return all(self._takes_no_bytes(each["type"], inside) for each in node["fields"])
        return node["type"] == "null" or node.get("size") == 0


def _slots(node: _Node) -> list[tuple[_Node, str]]:
    """Returns where an Avro type holds its child types, as (dict, key), so they can be swapped."""
    if node["type"] in _RECORDS:
        return [(field, "type") for field in node["fields"]]
    return [(node, slot) for slot in ("items", "values") if slot in node]


def _spelled_out(schema: Any) -> Any:
    """Rewrites the Avro type "float" as `{"type": "float"}`, so it can take a logical type."""
    if isinstance(schema, list):
        return list(map(_spelled_out, schema))
    return {"type": "float"} if schema == "float" else schema


def _leniently(read: Callable[..., Any], data: Any, *schemas: Any) -> Any:
    """Converts a value of an Avro logical type, but leaves an invalid one as a number or bytes."""
    if isinstance(data, bytes) and len(data) > MAX_DECIMAL_BYTES:
        return data
    try:
        return read(data, *schemas)
    except (ValueError, ArithmeticError):
        return data


# fastavro's table of logical types is global, so ours get names of their own.
_READERS: dict[str, Callable[..., Any]] = LOGICAL_READERS
_READERS.update({f"{name}-lenient": partial(_leniently, read) for name, read in _READERS.items()})
_READERS["float-written-lenient"] = lambda data, *_: as_written(data)


def single_object_opener(text: bytes) -> Opener:
    """Returns a function that strips Avro's single-object header, and refuses other schemas."""
    prefix = SINGLE_OBJECT_MAGIC + _fingerprint(text)

    def opener(value: bytes) -> list[bytes]:
        if value.startswith(prefix):
            return [value[SINGLE_OBJECT_LENGTH:]]
        framed = value.startswith(SINGLE_OBJECT_MAGIC) and len(value) >= SINGLE_OBJECT_LENGTH
        raise SkipError(Skip.UNKNOWN_SCHEMA if framed else Skip.MALFORMED)

    return opener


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
def _fingerprint(text: bytes) -> bytes:
    """Returns the CRC-64 of a schema's canonical form, which leaves out docs and defaults."""
    schema = parse_schema(_without_defaults(text))
    return bytes.fromhex(fingerprint(to_parsing_canonical_form(schema), "CRC-64-AVRO"))


def container_opener(text: bytes) -> Opener:
    """Returns a function that splits an Avro container file into records of the given schema.

    A file's own schema is only compared, because one from a record could make reading endless.
    """
    expected, schema = _fingerprint(text), _parse_root([text], ())

    def opener(value: bytes) -> list[bytes]:
        """Returns the bytes of each record in the file, block by block and within the limits."""
        source = BytesIO(value)
        header: Any = schemaless_reader(source, _HEADER)
        if _fingerprint(header["meta"]["avro.schema"]) != expected:
            raise SkipError(Skip.UNKNOWN_SCHEMA)
        unpack = _CODECS[header["meta"].get("avro.codec", b"null")]
        records: list[bytes] = []
        left = MAX_RECORD_BYTES
        while source.tell() < len(value):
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

    return opener


def _snappy(data: bytes, limit: int) -> bytes:
    """Unpacks a Snappy block of an Avro container. Raises SkipError past the limit."""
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
