import sys

import pytest
from google.protobuf.descriptor_pb2 import FileDescriptorSet

from consumer.runtime import UsageError
from tests.support.records import Taken, batch_of, extractor_of, take
from tests.support.schema_registry import prefix_of
from tests.support.writers import ORDER_PROTO, Item, Order, Ping

LOCAL = {"format": "protobuf", "schema": {"path": str(ORDER_PROTO), "message": "shop.Order"}}
FULL = Order(
    notes={7: "fragile"},
    customer={"user": "ann"},
    items=[{"quantity": 2}, {"quantity": 3}],
    state="PAID",
    total_cents=2**62 + 1,
    discount=0,
    ratio=0.1,
    token=b"\xff",
    at={"seconds": 1_467_000_000, "nanos": 123_000_000},
    took={"seconds": 1, "nanos": 500_000_000},
    coupon={"value": "SPRING"},
    extra={"tags": ["a", 1]},
    price={"value": (1250).to_bytes(2), "scale": 2},
    invoice="",
)
KEYS = {
    'value.notes["7"]': (["fragile"], []),
    "value.user": (["__empty__"], ["__empty__"]),
    "value.customer": (['{"user":"ann"}'], []),
    "value.customer.user": (["ann"], []),
    "value.items[*].quantity": (["2", "3"], []),
    "value.items[1]": (['{"quantity":3,"user":""}'], []),
    "value.state": (["PAID"], ["NEW"]),
    "value.total_cents": ([str(2**62 + 1)], ["0"]),
    "value.totalCents": ([str(2**62 + 1)], ["0"]),
    "value.discount": (["0"], []),
    "value.ratio": (["0.1"], ["0"]),
    "value.token": ([r"\xff"], ["__empty__"]),
    "value.at": (["2016-06-27T04:00:00.123000Z"], []),
    "value.took": (["1.5"], []),
    "value.coupon": (["SPRING"], []),
    "value.extra.tags[*]": (["a", "1"], []),
    "value.price": (["12.5"], []),
    "value.invoice": (["__empty__"], []),
    "value.card": ([], []),
    "value.ByteSize": ([], []),
}


def test_types_as_keys_when_set_and_when_unset():
    sketches = {f"s{number}": {"field": field} for number, field in enumerate(KEYS)}
    extractor = extractor_of(sketches, **LOCAL)
    full, empty = (extractor.extract(batch_of([each])) for each in (FULL.SerializeToString(), b""))
    found = [(Taken(full, name).keys, Taken(empty, name).keys) for name in sketches]
    assert dict(zip(KEYS, found, strict=True)) == KEYS


def test_message_indexes_and_a_registry_that_answers_with_source_text(registry):
    registry.add("customer", ORDER_PROTO.with_name("customer.proto").read_text(), "PROTOBUF")
    references = [{"name": "shop/customer.proto", "subject": "customer", "version": 1}]
    prefix = prefix_of(registry.add("orders", ORDER_PROTO.read_text(), "PROTOBUF", references))
    values = [
        prefix + b"\x00" + Ping(user="first").SerializeToString(),
        prefix + b"\x02\x02" + Order(user="second").SerializeToString(),
        prefix + b"\x04\x02\x02" + Item(user="nested").SerializeToString(),
        prefix + b"\x02\x08",
        prefix + b"\x02\x01",
        prefix,
    ]
    taken = take("value.user", values, format="protobuf", registry={"url": registry.url})
    assert (taken.keys, taken.skips) == (["first", "second", "nested"], {"malformed": 3})


def test_a_reference_cannot_name_a_file_elsewhere(registry, tmp_path):
    target = tmp_path / "written.proto"
    registry.add("other", 'syntax = "proto3";', "PROTOBUF")
    references = [{"name": str(target), "subject": "other", "version": 1}]
    entry = registry.add("orders", 'syntax = "proto3"; message A {}', "PROTOBUF", references)
    taken = take(
        "value", [prefix_of(entry) + b"\0"], format="protobuf", registry={"url": registry.url}
    )
    assert (taken.skips, target.exists()) == ({}, False)  # read by its descriptor instead


def test_a_descriptor_set_and_its_first_message(tmp_path):
    descriptors = FileDescriptorSet()
    Order.DESCRIPTOR.fields_by_name["customer"].message_type.file.CopyToProto(
        descriptors.file.add()
    )
    (path := tmp_path / "customer.binpb").write_bytes(descriptors.SerializeToString())
    assert take("value.user", [b"\n\3ann"], format="protobuf", schema=str(path)).keys == ["ann"]


def test_mistakes_in_a_schema_file_are_named(tmp_path):
    (path := tmp_path / "bad.proto").write_text('syntax = "proto3";\nmessage A { Nope a = 1; }')
    with pytest.raises(UsageError, match=r'bad\.proto:2:\d+: "Nope" is not defined'):
        take("value", [], format="protobuf", schema=str(path))
    with pytest.raises(UsageError, match=r"no message Ordr\. It has: shop\.Ping, shop\.Order"):
        take("value", [], format="protobuf", schema={"path": str(ORDER_PROTO), "message": "Ordr"})


def test_a_missing_extra_is_named(monkeypatch):
    monkeypatch.delitem(sys.modules, "consumer.formats.protobuf", raising=False)
    monkeypatch.setitem(sys.modules, "google.protobuf.message_factory", None)
    with pytest.raises(UsageError, match=r"pip install 'sketchwatch\[protobuf\]'"):
        take("value", [], **LOCAL)


def test_a_file_of_several_messages_needs_the_name_of_one():
    with pytest.raises(UsageError, match=r"several messages: shop\.Ping, shop\.Order\. Name"):
        take("value.user", [b""], format="protobuf", schema=str(ORDER_PROTO))
