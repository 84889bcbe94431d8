"""A group of Avro records is read as one array, each followed by a mark that no producer knows.

Every mark is found in its place only if every record took just its own bytes.
"""

import secrets
from collections.abc import Callable, Collection, Iterable
from functools import partial
from io import BytesIO
from itertools import repeat
from operator import itemgetter
from typing import Any

from fastavro import schemaless_reader

from consumer.formats.avro_schema import Node
from consumer.formats.decoder import Steps
from consumer.formats.reader import Bodies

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
