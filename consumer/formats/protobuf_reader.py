"""A group of Protobuf records is parsed as one message, which has them in a repeated field.

They then share one arena. The length before each keeps the parser to that record's own bytes.
"""

import secrets
from typing import Any

from google.protobuf.descriptor_pb2 import FieldDescriptorProto, FileDescriptorProto
from google.protobuf.message_factory import GetMessageClass

from consumer.formats.reader import Bodies, SchemaReader

_GROUP_SIZE = 64
_PACKAGE = f"group_{secrets.token_hex(8)}"  # no schema has this name
_HEADS = [bytes([0x0A, length & 0x7F | 0x80, length >> 7]) for length in range(2**14)]
"""The tag of field 1 and a length of two bytes. A group with a longer body is read one by one."""


def reader_of(descriptor: Any) -> SchemaReader:
    alone = GetMessageClass(descriptor).FromString
    if descriptor.GetOptions().map_entry:  # a repeated field of these would be a map
        return SchemaReader(alone)
    parse: Any = GetMessageClass(_group_of(descriptor)).FromString

    def together(bodies: Bodies) -> Any:
        parts = [b""] * (2 * len(bodies))
        parts[::2] = [_HEADS[len(body)] for body in bodies]
        parts[1::2] = bodies
        return parse(b"".join(parts)).records[:]

    return SchemaReader(alone, together, _GROUP_SIZE)


def _group_of(descriptor: Any) -> Any:
    package = f"{_PACKAGE}.{descriptor.full_name}"
    file = FileDescriptorProto(name=package, package=package, dependency=[descriptor.file.name])
    file.message_type.add(name="Group").field.add(
        name="records",
        number=1,
        label=FieldDescriptorProto.LABEL_REPEATED,
        type=FieldDescriptorProto.TYPE_MESSAGE,
        type_name=f".{descriptor.full_name}",
    )
    pool = descriptor.file.pool
    pool.Add(file)
    return pool.FindMessageTypeByName(f"{package}.Group")
