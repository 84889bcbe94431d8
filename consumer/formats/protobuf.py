"""Reads Protobuf records, with message classes that are made from descriptors at run time.

This file has the decoder, then the reading of a message's fields, and then the loading of schemas.
A schema that cannot be used raises ValueError, and trouble with the machine raises OSError.
"""

import base64
import binascii
import errno
import importlib.util
import re
import secrets
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from datetime import datetime, timedelta
from decimal import Decimal
from functools import lru_cache
from itertools import repeat
from operator import attrgetter, methodcaller
from pathlib import Path
from typing import Any

from google.protobuf.descriptor_pb2 import FileDescriptorProto, FileDescriptorSet
from google.protobuf.descriptor_pool import DescriptorPool
from google.protobuf.message import DecodeError, Message
from google.protobuf.message_factory import GetMessageClass
from google.protobuf.wrappers_pb2 import BytesValue

from consumer.columns.column import CODES, Column, Values
from consumer.columns.times import EPOCH
from consumer.formats.decoder import LocalSchema, Payloads, SchemaDecoder, SchemaReader, as_written
from consumer.formats.framing import header_value
from consumer.records import MAX_DECIMAL_BYTES, Batch, Skip

_ROOT = "sketchwatch-root.proto"
_BUILT_IN = re.compile(r"(google/protobuf|google/type|confluent|confluent/type)/\w+\.proto")
_IMPORT = re.compile(r"""import\s+(?:public\s+)?["']([^"']+)["']""")
_COMPILE_SECONDS = 20
_BAD_NAME = {errno.EEXIST, errno.EISDIR, errno.ENOTDIR, errno.ENAMETOOLONG}
_GROUP_SIZE = 64
_PACKAGE = f"group_{secrets.token_hex(8)}"  # no schema has this name
_HEADS = [bytes([0x0A, length & 0x7F | 0x80, length >> 7]) for length in range(2**14)]
"""Each is field 1's tag and a length of two bytes. Longer bodies are read one by one."""
_APICURIO_HEADERS = {"value": "apicurio.protobuf.type", "key": "apicurio.protobuf.type.key"}
_SCALARS = {str, bytes, int, float, bool, type(None)}

_Convert = Callable[[Any], Any]


class ProtobufDecoder(SchemaDecoder):
    """Decodes Protobuf to messages, whose fields become Python objects only when asked for."""

    registry_type = "PROTOBUF"
    # Karapace's descriptors can be wrong. Confluent's text can hold what protoc refuses.
    registry_formats = (None, "serialized")
    has_message_indexes = True

    def local_reader(self, schema: LocalSchema) -> SchemaReader:
        message = local_message(schema)
        self._name: bytes = message.name.encode()
        return reader_of(message)

    def decode(self, payloads: Payloads, batch: Batch) -> Column:
        """Decodes payloads, skipping any whose Apicurio header names an unexpected message."""
        if self.spec.schema is None or not any(batch.headers):
            return super().decode(payloads, batch)
        header = _APICURIO_HEADERS[self.spec.side]
        # Apicurio 3 also starts the payload with the name, as a delimited message of one string.
        field = BytesValue(value=self._name).SerializeToString()
        ref = BytesValue(value=field).SerializeToString()[1:]  # its length, without a tag
        bodies, others = list(payloads), []
        for index, name in enumerate(map(header_value, batch.headers, repeat(header))):
            if name is None or (body := bodies[index]) is None:
                continue
            if name == self._name:
                bodies[index] = body.removeprefix(ref)
            else:
                bodies[index] = None
                others.append(index)
        documents = super().decode(bodies, batch)
        documents.faults[others] = CODES[Skip.UNKNOWN_SCHEMA]
        return documents

    def load(self, text: str, references: Mapping[str, str]) -> Any:
        """Compiles a registry's schema, given as .proto text or Base64, to a file descriptor."""
        texts = {**references, _ROOT: text}
        try:
            serialized = [base64.b64decode(each, validate=True) for each in texts.values()]
        except binascii.Error:  # .proto text
            return _link({file.name: file for file in _compile_texts(texts)}, _ROOT)
        files = [_parsed(FileDescriptorProto, data) for data in serialized]
        return _link(dict(zip(texts, files, strict=True)), _ROOT)

    def registered_reader(self, loaded: Any, indexes: tuple[int, ...]) -> SchemaReader:
        """Returns a reader of the message at these indexes, which each record's prefix gives."""
        message = list(loaded.message_types_by_name.values())[indexes[0]]
        for index in indexes[1:]:
            message = message.nested_types[index]
        return reader_of(message)

    def members(self, parents: Column, name: str) -> Values:
        objects = parents.objects
        getters = {kind: _getter(kind, name) for kind in set(map(type, objects))}
        if len(getters) == 1:
            return list(map(getters[type(objects[0])], objects))
        return [getters[type(parent)](parent) for parent in objects]

    def plain(self, values: Values) -> Values:
        return values if set(map(type, values)) <= _SCALARS else list(map(_plain, values))


def reader_of(descriptor: Any) -> SchemaReader:
    """Returns a reader that decodes payloads of one Protobuf message type.

    Several records are parsed as one message that has them in a repeated field, so that they share
    one arena. The length before each keeps the parser to that record's own bytes.
    """
    alone = GetMessageClass(descriptor).FromString
    if descriptor.GetOptions().map_entry:  # a repeated field of these would be a map
        return SchemaReader(alone)
    parse: Any = GetMessageClass(_group_of(descriptor)).FromString

    def together(bodies: Sequence[bytes]) -> Any:
        parts = [b""] * (2 * len(bodies))
        parts[::2] = [_HEADS[len(body)] for body in bodies]
        parts[1::2] = bodies
        return parse(b"".join(parts)).records[:]

    return SchemaReader(alone, together, _GROUP_SIZE)


def _group_of(descriptor: Any) -> Any:
    """Defines a message that repeats the given one, so that many records parse in one call."""
    package = f"{_PACKAGE}.{descriptor.full_name}"
    file = FileDescriptorProto(name=package, package=package, dependency=[descriptor.file.name])
    file.message_type.add(name="Group").field.add(
        name="records",
        number=1,
        label="LABEL_REPEATED",
        type="TYPE_MESSAGE",
        type_name=f".{descriptor.full_name}",
    )
    pool = descriptor.file.pool
    pool.Add(file)
    return pool.FindMessageTypeByName(f"{package}.Group")


@lru_cache(maxsize=4096)
def _getter(kind: Any, name: str) -> _Convert:
    """Returns a function that reads the named field from a message or dict, or None if unset."""
    if kind is dict:
        return methodcaller("get", name)
    descriptor: Any = kind.DESCRIPTOR if issubclass(kind, Message) else None
    fields = descriptor.fields if descriptor else ()
    field = next((each for each in fields if each.name == name), None)
    field = field or next((each for each in fields if each.json_name == name), None)
    if field is None:
        return lambda _: None
    raw = attrgetter(field.name)
    if field.message_type and field.message_type.GetOptions().map_entry:
        value = _converter(field.message_type.fields_by_name["value"]) or (lambda each: each)
        return lambda message: {_map_key(k): value(v) for k, v in raw(message).items()}
    convert = _converter(field)
    if field.is_repeated:
        return lambda message: list(map(convert, raw(message)) if convert else raw(message))
    read: _Convert = raw if convert is None else lambda message: convert(raw(message))
    if not field.has_presence:
        return read
    field_name = field.name
    return lambda message: read(message) if message.HasField(field_name) else None


def _plain(value: Any) -> Any:
    """Returns a value with each message in it as a dict of the fields that are present."""
    if isinstance(value, Message):
        if known := _known_type(value.DESCRIPTOR):
            return known(value)
        names = (field.name for field in value.DESCRIPTOR.fields)
        members = ((name, _member(value, name)) for name in names)
        return {name: _plain(member) for name, member in members if member is not None}
    if isinstance(value, dict):
        return {name: _plain(member) for name, member in value.items()}
    return list(map(_plain, value)) if isinstance(value, list) else value


def _member(message: Any, name: str) -> Any:
    return _getter(message.__class__, name)(message)


def _converter(field: Any) -> _Convert | None:
    """Returns what converts a field's raw values, such as enum numbers to names, or None."""
    if field.enum_type:
        names = {each.number: each.name for each in reversed(field.enum_type.values)}
        return lambda number: names.get(number, number)
    if field.message_type:
        return _known_type(field.message_type)
    return as_written if field.type == field.TYPE_FLOAT else None


def _known_type(descriptor: Any) -> _Convert | None:
    """Returns the function that reads a well-known message, such as Timestamp, as one value."""
    if descriptor.file.name == "google/protobuf/wrappers.proto":
        return lambda message: _member(message, "value")
    return _KNOWN_TYPES.get(descriptor.full_name)


def _map_key(key: str | int | bool) -> str:
    """Spells a Protobuf map's key as text, as JSON does, so that a field's path can name it."""
    return str(key).lower() if isinstance(key, bool) else str(key)


def _timestamp(message: Any) -> datetime | None:
    try:
        return EPOCH + timedelta(seconds=message.seconds, microseconds=message.nanos // 1000)
    except OverflowError:
        return None


def _decimal(message: Any) -> Decimal | bytes:
    """Reads a `confluent.type.Decimal`. One too long to convert quickly stays bytes."""
    data: bytes = message.value
    if len(data) > MAX_DECIMAL_BYTES:
        return data
    return Decimal(f"{int.from_bytes(data, signed=True)}e{-message.scale}")


def _json_value(message: Any) -> Any:
    kind = message.WhichOneof("kind")
    return None if kind in (None, "null_value") else _member(message, kind)


_KNOWN_TYPES: dict[str, _Convert] = {
    "google.protobuf.Timestamp": _timestamp,
    "google.protobuf.Duration": lambda message: message.seconds + message.nanos / 1e9,
    "google.protobuf.Struct": lambda message: _member(message, "fields"),
    "google.protobuf.ListValue": lambda message: _member(message, "values"),
    "google.protobuf.Value": _json_value,
    "confluent.type.Decimal": _decimal,
}


def local_message(schema: LocalSchema) -> Any:
    """Returns the descriptor of the message that a stream's `schema` setting names."""
    file = load_local(schema.path)
    messages = list(file.message_types_by_name.values())
    known = ", ".join(message.full_name for message in messages) or "none"
    if schema.message is None and len(messages) == 1:
        return messages[0]
    if schema.message is None and messages:  # almost any bytes decode as any message
        raise ValueError(
            f"it has several messages: {known}. Name the one that the records hold, "
            f"as in `{{path: {schema.path.name}, message: {messages[-1].full_name}}}`."
        )
    for name in (schema.message, f"{file.package}.{schema.message}"):
        with suppress(KeyError):
            return file.pool.FindMessageTypeByName(name or "")
    raise ValueError(f"it has no message {schema.message or 'at all'}. It has: {known}.")


def glue_index(message: Any) -> int:
    """Returns Glue's number for a message: its place among all in its file, sorted by full name."""
    messages = list(message.file.message_types_by_name.values())
    for each in messages:  # the list grows as it is walked
        messages += each.nested_types
    return sorted(each.full_name for each in messages).index(message.full_name)


def load_local(path: Path) -> Any:
    """Loads a descriptor set, or a .proto file whose imports may start at any folder above it."""
    data = path.read_bytes()
    if path.suffix == ".proto":
        path = path.absolute()
        files = _compile(path, path.parents, [data.decode(errors="replace")])
    else:
        files = _parsed(FileDescriptorSet, data).file
    if not files:
        raise ValueError("it describes no file.")
    return _link({file.name: file for file in files}, files[-1].name)


def _parsed(kind: Any, data: bytes) -> Any:
    try:
        return kind.FromString(data)
    except DecodeError:
        raise ValueError("expected a .proto file or a descriptor set.") from None


def _link(files: Mapping[str, Any], root: str) -> Any:
    """Adds a file and all that it imports to a new pool, and returns that file's descriptor."""
    pool: Any = DescriptorPool()
    try:
        for file in _in_order(files, [root], set()):
            pool.Add(file)
        return pool.FindFileByName(root)
    except (TypeError, KeyError) as error:
        raise ValueError(str(error)) from None


def _in_order(files: Mapping[str, Any], names: Iterable[str], seen: set[str]) -> list[Any]:
    """Returns the named files and their imports, each after those that it imports."""
    ordered = []
    for name in names:
        if name not in seen:
            seen.add(name)
            file = files[name] if name in files else _built_in(name)
            file.name = name
            ordered += [*_in_order(files, file.dependency, seen), file]
    return ordered


def _built_in(name: str) -> Any:
    """Returns one of Google's or Confluent's files, which registries do not list as references."""
    package = "confluent_kafka.schema_registry." if name.startswith("confluent/") else ""
    module = package + name.removesuffix(".proto").replace("/", ".") + "_pb2"
    if not _BUILT_IN.fullmatch(name) or importlib.util.find_spec(module) is None:
        raise ValueError(f"it imports {name}, which is not there.")
    return FileDescriptorProto.FromString(importlib.import_module(module).DESCRIPTOR.serialized_pb)


def _compile_texts(texts: Mapping[str, str]) -> Any:
    """Writes .proto texts to a temporary folder under their names, and compiles them."""
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name).resolve()
        for file, text in texts.items():
            path = (folder / file).resolve()
            if folder not in path.parents:
                raise ValueError(f"the reference {file} is not a relative path.")
            try:
                path.parent.mkdir(parents=True, exist_ok=True)
                path.write_text(text, encoding="utf-8")
            except OSError as error:
                if error.errno not in _BAD_NAME:
                    raise
                raise ValueError(f"the reference {file}: {error.strerror}.") from None
        return _compile(folder / _ROOT, [folder], texts.values())


def _compile(path: Path, folders: Sequence[Path], texts: Iterable[str]) -> Any:
    """Runs protoc on a file, and returns the descriptors of it and of its imports."""
    importlib.import_module("grpc_tools")  # a missing extra is named as such
    imports = {name for text in texts for name in _IMPORT.findall(text)}
    built_in = _in_order({}, sorted(filter(_BUILT_IN.fullmatch, imports)), set())
    with tempfile.TemporaryDirectory() as scratch:
        known, output = Path(scratch, "known"), Path(scratch, "output")
        known.write_bytes(FileDescriptorSet(file=built_in).SerializeToString())
        command = [sys.executable, "-P", "-m", "grpc_tools.protoc", "--include_imports"]
        command += [f"--descriptor_set_in={known}", f"--descriptor_set_out={output}"]
        command += [*(f"-I{folder}" for folder in folders), str(path)]
        try:
            done = subprocess.run(command, capture_output=True, timeout=_COMPILE_SECONDS)
        except subprocess.TimeoutExpired:
            raise OSError(errno.ETIMEDOUT, f"protoc took over {_COMPILE_SECONDS} s") from None
        if done.returncode < 0:
            raise OSError(errno.EINTR, f"protoc was ended by signal {-done.returncode}")
        if done.returncode:
            raise ValueError(done.stderr.decode(errors="replace").strip())
        return _parsed(FileDescriptorSet, output.read_bytes()).file
