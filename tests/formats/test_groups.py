"""Records that are read in groups get the mask and values that they get one by one."""

import json
import random
from dataclasses import replace
from functools import partial

import pytest

from consumer.columns.column import CODES
from consumer.formats import avro
from consumer.formats.decoder import LocalSchema, decode_each, read_mixed
from consumer.formats.protobuf import local_message, reader_of
from tests.support.records import take
from tests.support.schema_registry import prefix_of
from tests.support.writers import Order, Ping, avro_bytes, avro_record

EVENT = avro_record(
    user="string",
    note="string",
    state={"type": "enum", "name": "State", "symbols": ["NEW", "PAID"]},
    tags={"type": "map", "values": {"type": "array", "items": "float"}},
    next=["null", "Event"],
    token="bytes",
)
NOBODY = {"user": "", "note": "", "state": "NEW", "tags": {}, "token": b""}
ANN = NOBODY | {"user": "ann", "note": "née", "tags": {"a": [0.1]}, "next": NOBODY, "token": b"xy"}
ORDERS = [
    Order(),
    Order(user="née", items=[{"quantity": -1}, {"user": "bo"}], notes={7: "x"}, card="1"),
    Order(previous={"customer": {"user": "ann"}}, ratio=0.1, at={"seconds": 5}, token=b"x" * 200),
]


def avro_case(schema, data, path=()):
    reader = avro.reader_of([json.dumps(schema)], [path])
    view = (lambda document: repr(document[path[0]])) if path else repr
    return reader, [avro_bytes(schema, datum) for datum in data], view


def protobuf_case(kind, messages):
    bodies = [message.SerializeToString() for message in messages]
    return reader_of(kind.DESCRIPTOR), bodies, partial(kind.SerializeToString, deterministic=True)


CASES = {
    "avro record": avro_case(EVENT, [ANN, NOBODY]),
    "avro field": avro_case(EVENT, [ANN, NOBODY], ("next",)),
    "avro union": avro_case(["null", "string", EVENT], [None, "ann", ANN]),
    "avro long": avro_case("long", [0, -1, 2**62]),
    "avro nothing": avro_case(avro_record(), [{}]),
    "protobuf order": protobuf_case(Order, ORDERS),
    "protobuf ping": protobuf_case(Ping, [Ping(user="ann"), Ping()]),
}
each_case = pytest.mark.parametrize(("reader", "good", "view"), CASES.values(), ids=CASES)


def outcome(bodies, attempt, view):
    decoded = decode_each(bodies, attempt)
    reasons = [None, *CODES]
    return [
        "tombstone" if body is None else reasons[fault] or view(document)
        for body, document, fault in zip(bodies, decoded.values, decoded.faults, strict=True)
    ]


def agreed(reader, bodies, view):
    grouped = outcome(bodies, reader.read, view)
    assert grouped == outcome(bodies, partial(map, reader.alone), view)
    return grouped


def damaged(body, chance):
    at, junk = chance.randint(0, len(body)), chance.randbytes(chance.randint(1, 3))
    changed = body[:at] + junk + body[at + len(junk) :]
    return chance.choice([None, b"", body[:at], body[at:], body + junk, body * 2, changed, changed])


@each_case
def test_good_records_are_not_read_one_by_one(reader, good, view):
    bodies = good * (reader.group_size + 1)
    grouped = outcome(bodies, replace(reader, alone=None).read, view)
    assert grouped == [view(reader.alone(body)) for body in bodies]


@each_case
def test_damaged_records(reader, good, view):
    chance = random.Random(1)
    for count in [3] * 1000 + [300] * 5:
        bodies = chance.choices(good, k=count)
        for index in chance.sample(range(count), chance.randint(1, 3)):
            bodies[index] = damaged(bodies[index], chance)
        agreed(reader, bodies, view)


@each_case
def test_neighbours_do_not_complete_each_other(reader, good, view):
    for body in good:
        for cut in range(len(body) + 1):
            start, end = body[:cut], body[cut:]
            for bodies in ([start, end], [start, end + body], [body + start, end]):
                agreed(reader, [*bodies, body], view)


def test_a_length_that_reaches_the_end_of_a_later_record():
    reader, _, view = avro_case(["bytes"], [])
    for claimed in range(1, 64):
        bodies = [b"\0" + avro_bytes("long", claimed), b"\0\2a", b"\0\2b\0\2c"]
        assert agreed(reader, bodies, view) == ["malformed", "b'a'", "malformed"]


def test_protobuf_is_refused_at_the_same_depth():
    reader, _, view = CASES["protobuf order"]
    inner = order = Order()
    mask = []
    for _ in range(105):
        inner = inner.previous
        inner.SetInParent()
        mask += agreed(reader, [order.SerializeToString()], view)
    assert mask.count("malformed") == 5


def test_avro_is_refused_at_the_same_depth():
    reader, _, _ = avro_case(avro_record("Link", next=["null", "Link"]), [])
    mask = {agreed(reader, [b"\2" * depth + b"\0"], type)[0] for depth in range(400)}
    assert mask == {dict, "too_large"}


@pytest.mark.parametrize("length", [127, 128, 2**14 - 1, 2**14, 2**20 + 1])
def test_long_records(length):
    ping = Ping(user="a" * (length - (2 if length < 130 else 3)))
    for reader, bodies, view in (protobuf_case(Ping, [ping]), avro_case("string", [ping.user])):
        assert agreed(reader, bodies * 2, view) == [view(reader.alone(bodies[0]))] * 2


def test_mixed_readers_keep_the_order():
    chance = random.Random(2)
    cases = chance.choices([CASES["avro record"], CASES["avro long"]], k=500)
    readers = [reader for reader, _, _ in cases]
    bodies = [chance.choice(good) for _, good, _ in cases]
    bodies[::50] = [damaged(body, chance) for body in bodies[::50]]
    alone = partial(map, lambda reader, body: reader.alone(body), readers)
    assert outcome(bodies, partial(read_mixed, readers), repr) == outcome(bodies, alone, repr)


def test_one_other_id_among_many(registry):
    prefixes = [prefix_of(registry.add(kind, f'"{kind}"')) for kind in ("long", "string", "int")]
    for other in (prefixes[0], prefixes[2]):
        values = [prefixes[1] + b"\0", other + b"\0", prefixes[1] + b"\2a"]
        taken = take("value", values, format="avro", registry={"url": registry.url})
        assert taken.keys == ["__empty__", "0", "a"]


@pytest.mark.parametrize(
    ("head", "field"),
    [
        ('syntax = "proto2";', "required string key = 1; required int32 unset = 2;"),
        ('edition = "2023"; option features.message_encoding = DELIMITED;', "string key = 1;"),
    ],
)
def test_other_syntaxes_of_protobuf(tmp_path, head, field):
    (path := tmp_path / "a.proto").write_text(f"{head} message A {{ {field} }}")
    reader = reader_of(local_message(LocalSchema(path)))
    assert [each.key for each in reader.together([b"\n\1a", b""])] == ["a", ""]
    assert reader.alone(b"\n\1a").key == "a"


def test_the_entry_of_a_map_as_a_record():
    entry = Order.DESCRIPTOR.nested_types_by_name["NotesEntry"]
    assert [each.key for each in reader_of(entry).read([b"\x08\7"] * 2)] == [7, 7]
