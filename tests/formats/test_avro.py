import json
from datetime import UTC, date, datetime, time
from decimal import Decimal
from uuid import UUID

import pytest

from consumer.runtime import UsageError
from tests.support.records import batch_of, extractor_of, take
from tests.support.schema_registry import prefix_of
from tests.support.writers import avro_bytes, avro_record

MOMENT = datetime(2016, 6, 27, 4, 0, 0, 123000, UTC)
MILLIS = {"type": "long", "logicalType": "timestamp-millis"}
DECIMAL = {"type": "bytes", "logicalType": "decimal", "precision": 9, "scale": 2}


@pytest.fixture
def local(tmp_path):
    def settings(schema):
        path = tmp_path / "event.avsc"
        path.write_text(json.dumps(schema), encoding="utf-8-sig")
        return {"format": "avro", "schema": str(path)}

    return settings


@pytest.mark.parametrize(
    ("kind", "datum", "key"),
    [
        (["null", "long", "string"], 42, "42"),
        (["null", avro_record("Inner", b="int", a="float")], {"b": 1, "a": 0.1}, '{"a":0.1,"b":1}'),
        ({"type": "enum", "name": "State", "symbols": ["NEW", "PAID"]}, "PAID", "PAID"),
        ({"type": "map", "values": "boolean"}, {"x": True}, '{"x":true}'),
        ("bytes", b"a\xff", r"a\xff"),
        (DECIMAL, Decimal("12.50"), "12.5"),
        (MILLIS, MOMENT, "2016-06-27T04:00:00.123000Z"),
        (MILLIS, 2**63 - 1, str(2**63 - 1)),
        ({"type": "int", "logicalType": "date"}, date(2016, 6, 27), "2016-06-27"),
        ({"type": "int", "logicalType": "time-millis"}, time(4, 30), "04:30:00"),
        ({"type": "string", "logicalType": "uuid"}, UUID(int=1), str(UUID(int=1))),
        ({"type": "long", "logicalType": "unheard-of"}, 5, "5"),
    ],
)
def test_types_as_keys(local, kind, datum, key):
    schema = avro_record(it=kind)
    assert take("value.it", [avro_bytes(schema, {"it": datum})], **local(schema)).keys == [key]


def test_logical_types_as_weight_and_time_through_a_named_type(local):
    schema = avro_record(before=["null", avro_record("Row", at=MILLIS, sum=DECIMAL)], after="Row")
    payload = avro_bytes(schema, {"after": {"at": MOMENT, "sum": Decimal("0.25")}})
    sketch = {"field": "topic", "weight": "value.after.sum"}
    extractor = extractor_of({"it": sketch}, time="value.after.at", **local(schema))
    extracted = extractor.extract(batch_of([payload]))
    assert extracted.rows["it"].weights.tolist() == [0.25]
    assert extracted.times.tolist() == [1_467_000_000_123]


def test_too_few_or_too_many_bytes_are_malformed(local):
    taken = take("value", [b"\x04a", b"\x04ab", b"\x04abc", b"", None], **local("string"))
    assert (taken.keys, taken.skips) == (["ab"], {"malformed": 3, "tombstone": 1})


def test_endless_nesting_is_skipped(local):
    schema = avro_record("Link", next=["null", "Link"])
    chains = [b"\2" * depth + b"\0" for depth in (3, 60, 1_000_000)]
    taken = take(
        {"field": "topic", "where": {"value.next.next": {"exists": True}}}, chains, **local(schema)
    )
    assert (taken.origins, taken.skips) == ([0, 1], {"too_large": 1})


@pytest.mark.parametrize("items", ["null", avro_record("Empty")])
def test_endless_elements_that_take_no_bytes_are_skipped(local, items):
    endless = avro_bytes("long", 2**60) + b"\0"
    taken = take("value", [endless, b"\0"], **local({"type": "array", "items": items}))
    assert (taken.keys, taken.skips) == (["[]"], {"malformed": 1})


def test_a_huge_decimal_stays_bytes(local):
    payload = avro_bytes("bytes", b"\x7f" * 1_000_000)
    assert take({"field": "topic", "weight": "value"}, [payload], **local(DECIMAL)).skips == {
        "bad_weight": 1
    }


def test_each_record_is_read_with_its_own_version(registry):
    old, new = avro_record(name="string"), avro_record(age="int", user="string")
    values = [
        prefix_of(registry.add("events", json.dumps(schema))) + avro_bytes(schema, datum)
        for schema, datum in [(old, {"name": "a"}), (new, {"age": 1, "user": "b"})] * 2
    ]
    sketch = {"field": {"first": ["value.user", "value.name"]}, "by": ["value.age"]}
    taken = take(sketch, values, format="avro", registry={"url": registry.url})
    assert (taken.keys, taken.by) == (["a", "b"] * 2, [["__none__", "1"] * 2])


def test_a_union_of_references(registry):
    registry.add("id", json.dumps({"type": "fixed", "name": "shop.Id", "size": 2}))
    id_reference = {"name": "shop.Id", "subject": "id", "version": 1}
    registry.add("login", json.dumps(avro_record("shop.Login", id="Id")), references=[id_reference])
    references = [{"name": "shop.Login", "subject": "login", "version": 1}, id_reference]
    entry = registry.add("events", '["string", "shop.Login"]', references=references)
    taken = take(
        "value.id", [prefix_of(entry) + b"\2ab"], format="avro", registry={"url": registry.url}
    )
    assert taken.keys == ["ab"]


def test_a_bad_schema_file_is_named(local):
    with pytest.raises(
        UsageError, match=r"event\.avsc: cannot use the schema: not valid Avro.*Nope"
    ):
        take("value", [], **local(avro_record(a="Nope")))
