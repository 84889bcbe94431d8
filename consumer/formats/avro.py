"""Avro, read by fastavro with the schema that wrote the record."""

import json
import re
from collections.abc import Collection, Mapping, Sequence
from io import BytesIO
from typing import Any

from fastavro import _read_py, parse_schema, schemaless_reader

from consumer.config.specs import LocalSchema
from consumer.formats.avro_schema import SchemaGraph
from consumer.formats.decoder import Steps
from consumer.formats.schemas import Read, Readers, SchemaFormat

# Each level of nesting takes a byte, so a payload this short cannot exhaust the C stack.
_SHALLOW_BYTES = 500
_BYTES = re.compile(r'\s*(\{\s*"type"\s*:\s*)?"bytes"\s*\}?\s*')


class AvroFormat(SchemaFormat):
    registry_type = "AVRO"

    def __init__(self, paths: Collection[Steps]) -> None:
        self._paths = paths

    def local(self, schema: LocalSchema) -> Read:
        return self._reader([schema.path.read_bytes()])

    def registered(self, text: str, references: Mapping[str, str]) -> Readers:
        # Confluent's serializers write plain bytes with no length in front.
        read = bytes if _BYTES.fullmatch(text) else self._reader([*references.values(), text])
        return lambda _: read

    def _reader(self, texts: Sequence[str | bytes]) -> Read:
        """The last text is the schema, and the others define names that it uses."""
        named: dict[str, Any] = {}
        try:
            *references, written = map(json.loads, texts)
            for reference in references:
                _parse(reference, named)
            # Only a record carries its named types along, and a record of one field adds no bytes.
            field = {"name": "it", "type": written}
            schema = _parse(
                {"type": "record", "name": "sketchwatch.Root", "fields": [field]}, named
            )
            graph = SchemaGraph(schema, named)
            graph.prepare([("it", *path) for path in self._paths])
            is_recursive = graph.is_recursive()
        except Exception as error:  # fastavro has no common class for what is wrong with a schema
            raise ValueError(f"not valid Avro ({type(error).__name__}: {error}).") from None

        def read(body: bytes) -> Any:
            length = len(body)
            source = BytesIO(body)
            if is_recursive and length > _SHALLOW_BYTES:
                # The compiled reader never checks its depth, and would crash the process.
                document: Any = _read_py.schemaless_reader(source, schema)
            else:
                document = schemaless_reader(source, schema)
            if source.tell() != length:
                raise ValueError("bytes after the record")
            return document["it"]

        return read


def _parse(schema: Any, named: dict[str, Any]) -> Any:
    # Defaults play no part in reading, and Java accepts some that fastavro does not.
    return parse_schema(schema, named, _ignore_default_error=True)
