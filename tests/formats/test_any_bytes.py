"""No record can stop a stream, go uncounted, or change how its neighbours are read."""

import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.support.records import Taken, answered, batch_of, extractor_of, hints
from tests.support.schema_registry import RegistryServer, prefix_of
from tests.support.writers import ORDER_PROTO, Order, avro_bytes, avro_record

SKETCHES = {
    "whole": {"field": "value"},
    "user": {"field": "value.user", "weight": "value.price", "by": ["value.at"]},
    "pair": {"field": ["value.user", "key"], "missing": "count", "redact": True},
    "network": {"field": {"first": ["value.user", "key"]}, "prefix": 24},
    "some": {"where": {"value.user": {"matches": "a"}, "value.price": {"not_in": [1]}}},
    "steps": {"field": 'value.user | trim | lower | route | split("/") | [*] | match(".+")'},
    "inner": {"field": "value.user | json | .user", "by": {"a": "key | address"}},
    "packed": {"field": {"first": ["value | base64 | gzip", "key | bytes(1) | int"]}},
}
NESTED = {
    "items": {"field": "value.items[*].user", "weight": "value.items[*].quantity"},
    "one": {"field": "value.items[0]", "where": {"value.items[*].quantity": {"gt": 0}}},
    "found": {"field": 'value.items[user=bo].quantity | time("days")'},
}
DATUM = {"user": "ann", "price": 2, "at": 5, "items": [{"user": "bo", "quantity": 3}]}
AVRO = avro_record(
    user=["null", "string"],
    price="float",
    at={"type": "long", "logicalType": "timestamp-micros"},
    items={"type": "array", "items": avro_record("Item", user="string", quantity="int")},
)
ORDER = Order(user="ann", items=DATUM["items"], at={"seconds": 5}, price={"value": b"\2"})

_NAMES = st.sampled_from(["user", "price", "at", "items", "quantity"])
_TEXT = st.text(st.characters(exclude_categories=()), max_size=8)
JSON = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | _TEXT,
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(_NAMES, inner),
    max_leaves=8,
).map(lambda value: json.dumps(value).encode())


@pytest.fixture(
    scope="module", params=["json", "text", "avro", "avro file", "protobuf", "protobuf file"]
)
def stream(request, tmp_path_factory):
    """An extractor and one good value for it."""
    (avsc := tmp_path_factory.mktemp("schema") / "event.avsc").write_text(json.dumps(AVRO))
    avro, protobuf = avro_bytes(AVRO, DATUM), ORDER.SerializeToString()
    with RegistryServer() as registry:
        registry.add("customer", ORDER_PROTO.with_name("customer.proto").read_text(), "PROTOBUF")
        references = [{"name": "shop/customer.proto", "subject": "customer", "version": 1}]
        order = registry.add("order", ORDER_PROTO.read_text(), "PROTOBUF", references)
        good, more = {
            "json": (json.dumps(DATUM).encode(), {"key_format": "json"}),
            "text": (b"ann 2 5", {"pattern": r"(?P<user>\S+) (?P<price>\S+)(?P<at> .*)?"}),
            "avro": (prefix_of(registry.add("event", json.dumps(AVRO))) + avro, {}),
            "avro file": (avro, {"schema": str(avsc), "key_format": "uuid"}),
            "protobuf": (prefix_of(order) + b"\2\2" + protobuf, {"key_format": "int32"}),
            "protobuf file": (protobuf, {"schema": {"path": str(ORDER_PROTO), "message": "Order"}}),
        }[request.param]
        format = request.param.split()[0]
        sketches = SKETCHES if format == "text" else SKETCHES | NESTED
        more |= {"format": format, "time": "value.at", "registry": {"url": registry.url}}
        yield extractor_of(sketches, **more), good


def damaged(good):
    places = st.integers(0, len(good))
    return st.builds(
        lambda at, junk, cut: good[:at] + junk + good[at + cut :],
        places,
        st.binary(max_size=4),
        st.integers(0, 4) | places,
    )


def rows(taken, record):
    columns = [taken.keys, taken.weights or taken.keys, *taken.by]
    return [row for *row, origin in zip(*columns, taken.origins, strict=True) if origin == record]


@settings(max_examples=10)
@given(data=st.data())
def test_a_batch_reads_like_its_records_one_by_one(stream, data):
    extractor, good = stream
    payloads = st.none() | st.binary(max_size=20) | JSON | damaged(good)
    records = data.draw(st.lists(st.tuples(payloads | st.just(good), payloads), max_size=5))
    records.insert(data.draw(st.integers(0, len(records))), (good, None))
    values, keys = map(list, zip(*records, strict=True))
    together = answered(extractor.extract, batch_of(values, keys))
    alone = [answered(extractor.extract, batch_of([value], [key])) for value, key in records]
    assert together.times.tolist() == [each.times[0] for each in alone]
    assert together.skips == sum((each.skips for each in alone), type(together.skips)())
    for name in together.rows:
        taken = Taken(together, name)
        for number, each in enumerate(alone):
            assert rows(taken, number) == rows(Taken(each, name), 0)
        taken.skips.pop("bad_element", None)
        assert len(set(taken.origins)) + sum(taken.skips.values()) == len(records)
    assert all(hint.endswith((".", "?")) for hint in hints(extractor, batch_of(values, keys), 9))
    assert rows(Taken(together, "user"), values.index(good))[0][:2] == ["ann", 2]
