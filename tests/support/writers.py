"""Schemas and payloads for the tests of Avro and Protobuf."""

import io
from pathlib import Path

import fastavro
from google.protobuf.message_factory import GetMessageClass

from consumer.formats.protobuf import load_local

ORDER_PROTO = Path(__file__).parents[1] / "formats" / "schemas" / "shop" / "order.proto"


def avro_record(name="Event", /, **types):
    fields = [{"name": field, "type": kind} for field, kind in types.items()]
    return {"type": "record", "name": name, "fields": fields}


def avro_bytes(schema, datum):
    output = io.BytesIO()
    fastavro.schemaless_writer(output, schema, datum)
    return output.getvalue()


_ORDER_FILE = load_local(ORDER_PROTO)
Ping, Order = map(GetMessageClass, _ORDER_FILE.message_types_by_name.values())
Item = GetMessageClass(Order.DESCRIPTOR.nested_types_by_name["Item"])
