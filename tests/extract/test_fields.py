from collections import Counter

import pytest

from consumer.records import MAX_LIST_LENGTH
from consumer.runtime import NO_TIME, UsageError
from tests.support.records import Taken, batch_of, extractor_of, hints, take

ORDER = {
    "a": {"b": 1},
    "dotted.name": 2,
    'odd"name': {"c": 3},
    "items": [{"sku": "x", "qty": 2}, {"sku": "y", "qty": 5}],
    "shop": "north",
}


@pytest.mark.parametrize(
    ("field", "keys"),
    [
        ("key", ["k"]),
        ("topic", ["orders"]),
        ("partition", ["0"]),
        ("header.trace.id", ["last"]),
        ("header.empty", ["__empty__"]),
        ("header.null", []),
        ("value.a", ['{"b":1}']),
        ("value.a.b", ["1"]),
        ("value.a.b.c", []),
        ("value.a[0]", []),
        ('value["dotted.name"]', ["2"]),
        ('value["odd\\"name"].c', ["3"]),
        ("value.items[1].sku", ["y"]),
        ("value.items[2].sku", []),
        ("value.items[*].sku", ["x", "y"]),
        ("value.items.sku", []),
        ("value.shop[*]", []),
    ],
)
def test_fields(field, keys):
    headers = [[("trace.id", b"first"), ("empty", b""), ("null", None), ("trace.id", b"last")]]
    taken = take(field, [ORDER], keys=[b"k"], headers=headers)
    assert (taken.keys, taken.skips) == (keys, {} if keys else {"missing": 1})


def test_size_adds_key_and_value():
    assert take("size", [b"12345", None], keys=[b"abc", None]).keys == ["8", "0"]


def test_a_field_that_changes_type_costs_only_that_record():
    taken = take("value.a.b", [{"a": {"b": 42}}, {"a": [1]}, {"a": {"b": "42"}}])
    assert (taken.keys, taken.origins, taken.skips) == (["42", "42"], [0, 2], {"missing": 1})


def test_overlapping_paths_share_one_decoding():
    fields = {"whole": "value.a", "part": "value.a.b", "one": "value.l[0]", "all": "value.l[*].x"}
    extractor = extractor_of({name: {"field": field} for name, field in fields.items()})
    extracted = extractor.extract(batch_of([{"a": {"b": 1}, "l": [{"x": 2, "y": 3}]}]))
    keys = [Taken(extracted, name).keys for name in fields]
    assert keys == [['{"b":1}'], ["1"], ['{"x":2,"y":3}'], ["2"]]


def test_sketches_of_one_field_get_the_same_column():
    extractor = extractor_of({"one": {"field": "value.a"}, "two": {"field": "value.a"}})
    rows = extractor.extract(batch_of([{"a": 1}, b"{bad", {"a": 2}])).rows
    assert rows["one"].keys is rows["two"].keys


def test_key_sketches_count_tombstones_and_bad_values():
    extractor = extractor_of({"keys": {"field": "key"}, "users": {"field": "value.user"}})
    extracted = extractor.extract(batch_of([None, b"{bad", {"user": "u"}], [b"a", b"b", b"c"]))
    assert Taken(extracted, "keys").keys == ["a", "b", "c"]
    assert Taken(extracted, "users").skips == {"tombstone": 1, "malformed": 1}


def test_columns_that_no_sketch_needs_are_not_touched():
    class OnlyKeys:
        keys = (b"a",)

        def __len__(self):
            return 1

    extracted = extractor_of({"it": {"field": "key"}}, time="arrival").extract(OnlyKeys())
    assert Taken(extracted).keys == ["a"]


def test_missing_count_and_absent_labels_read_none():
    sketch = {"field": "value.a", "missing": "count", "by": {"b": "value.b"}}
    taken = take(sketch, [{"a": None, "b": 1}, {"a": 1}, None])
    assert (taken.keys, taken.by) == (["__none__", "1"], [["1", "__none__"]])
    assert taken.skips == {"tombstone": 1}


def test_a_spread_needs_its_partner():
    taken = take(
        {"type": "spread", "field": "value.a", "of": "value.b"}, [{"a": 1, "b": 2}, {"a": 1}]
    )
    assert (taken.keys, taken.partners, taken.skips) == (["1"], ["2"], {"missing": 1})


def test_first_stands_in_for_absence_and_tombstones_but_not_for_bad_records():
    sketch = {"field": {"first": ["value.after.id", "value.before.id", "key"]}}
    values = [{"after": {"id": 0}, "before": {"id": 9}}, {"before": {"id": 2}}, None, b"{", None]
    taken = take(sketch, values, keys=[b"k"] * 4 + [None])
    assert (taken.keys, taken.skips) == (["0", "2", "k"], {"malformed": 1, "tombstone": 1})


def test_elements_line_up_with_weights_and_labels():
    sketch = {"field": "value.items[*].sku", "weight": "value.items[*].qty", "by": ["value.shop"]}
    other = {"items": [{"sku": "z", "qty": -1}, {"qty": 1}, {"sku": "z", "qty": 1}], "shop": "s"}
    taken = take(sketch, [ORDER, {"items": []}, other, {"items": [{"sku": "z"}]}])
    assert (taken.keys, taken.weights) == (["x", "y", "z"], [2, 5, 1])
    assert (taken.by, taken.origins) == ([["north", "north", "s"]], [0, 0, 2])
    assert taken.skips == {"missing": 1, "bad_weight": 1, "bad_element": 2}


def test_a_key_outside_the_list_repeats_for_each_element():
    taken = take({"field": "value.shop", "weight": "value.items[*].qty"}, [ORDER])
    assert (taken.keys, taken.weights) == (["north", "north"], [2, 5])


def test_lists_within_lists():
    taken = take("value[*][*]", [[[1, 2], [3]], [], [[4]]])
    assert (taken.keys, taken.origins) == (["1", "2", "3", "4"], [0, 0, 0, 2])


def test_an_enclosing_list_lines_up_with_the_inner_one():
    sketch = {"field": "value[*].l[*]", "by": ["value[*].g"], "where": {"value[*].g": ["a", "c"]}}
    taken = take(sketch, [[{"g": "a", "l": [1, 2]}, {"g": "b", "l": [3]}], [{"g": "c", "l": [4]}]])
    assert (taken.keys, taken.by, taken.skips) == (["1", "2", "4"], [["a", "a", "c"]], {})


def test_a_list_past_the_limit_is_skipped_whole():
    taken = take("value[*][*]", [[[1], [2]], [[3], [0] * (MAX_LIST_LENGTH + 1)], [[4]]])
    assert (taken.keys, taken.skips) == (["1", "2", "4"], {"too_large": 1})


@pytest.mark.parametrize("neighbour", ["1", '"1"'])
@pytest.mark.parametrize(
    ("written", "weight"),
    [
        *[("3e9", 3e9), ("0.25", 0.25), ('"512"', 512), ("0", 0), (str(2**53), 2**53)],
        *((bad, None) for bad in ("-1", "NaN", "Infinity", "1e400", "1e300", "9" * 400)),
        *((bad, None) for bad in ('"-"', '"nan"', '"1_0"', '""', "true", "null", "[1]")),
    ],
)
def test_weights(written, weight, neighbour):
    values = [f'{{"w": {each}}}'.encode() for each in (written, neighbour)]
    taken = take({"field": "topic", "weight": "value.w"}, values)
    expected = ([1], {"bad_weight": 1}) if weight is None else ([weight, 1], {})
    assert (taken.weights, taken.skips) == expected


def test_outdated_records_are_skipped_alike_however_they_are_batched():
    values = [{"t": 10**9 + n, "l": ["a", "b"]} for n in range(4)] + [{"t": 10**9 + 1}]
    sketches = {"it": {"field": "value.l[*]"}, "long": {"field": "value.l[*]"}}
    extractor = extractor_of(sketches, time="value.t")
    outdated = {"it": range(10**12 + 1000, 10**12 + 3000), "long": range(0)}
    whole = extractor.extract(batch_of(values), outdated)
    assert whole.origins["it"].tolist() == [0, 0, 3, 3]
    assert whole.skips == {("it", "backfill"): 3, ("long", "missing"): 1}
    singly = [extractor.extract(batch_of([value]), outdated) for value in values]
    assert sum((each.skips for each in singly), Counter()) == whole.skips
    assert ["it" in each.rows for each in singly] == [True, False, False, True, False]


def test_delay_is_the_seconds_from_the_time_field_to_the_timestamp():
    now = 1_700_000_000_000
    values = [{"at": now - 2500}, {"at": now + 1000}, {}, {"at": "soon"}, b"{", {"at": now}]
    batch = batch_of(values, timestamps=[now] * 5 + [NO_TIME])
    extractor = extractor_of({"it": {"type": "quantile", "field": "delay"}}, time="value.at")
    extracted = extractor.extract(batch)
    assert extracted.rows["it"].keys.tolist() == [2.5, -1]
    assert extracted.skips == {("it", "missing"): 3, ("it", "malformed"): 1}


@pytest.mark.parametrize("stream", [{}, {"time": "arrival"}])
def test_delay_needs_a_time_field(stream):
    with pytest.raises(UsageError, match="a time field to measure it from"):
        take("delay", [{}], **stream)


@pytest.mark.parametrize(
    ("stream", "good", "bad", "reason"),
    [
        ({}, b"{}", b'{"a": [1,}', "malformed"),
        ({"format": "msgpack"}, b"\x80", b"\xc1", "malformed"),
        ({"format": "csv", "columns": ["a", "b"]}, b"1,2", b"1", "wrong_width"),
        ({"format": "logfmt"}, b"a=1", b'a="1', "malformed"),
        ({"format": "text", "pattern": "(?P<a>a)"}, b"a", b"b", "no_match"),
        ({"framing": "glue"}, b"\3" + bytes(17) + b"{}", b"{}", "malformed"),
    ],
)
def test_records_that_cannot_be_decoded_are_counted_by_their_key(stream, good, bad, reason):
    sketch = {"field": "key", "by": ["decode_error"], "where": {"decode_error": {"exists": True}}}
    taken = take(sketch, [good, bad, None], [b"good", b"bad", b"deleted"], **stream)
    assert (taken.keys, taken.by, taken.skips) == (["bad"], [[reason]], {"filtered": 2})


def test_decode_error_unwraps_the_value_as_the_other_fields_do():
    extractor = extractor_of(
        {"it": {"field": "decode_error"}, "a": {"field": "value | base64 | .a"}}
    )
    extracted = extractor.extract(batch_of([b"e30=", b"ew==", b"?"]))
    assert Taken(extracted).keys == ["malformed", "bad_step"]


def test_a_sketch_of_broken_records_gets_no_hint_on_healthy_traffic():
    sketch = {"field": "topic", "where": {"decode_error": {"exists": True}}}
    assert hints(extractor_of({"it": sketch}), batch_of([{}] * 200)) == []


def test_plain_text_has_no_decode_error():
    assert take("decode_error", [b"a", b"\xff"], format="text").skips == {"missing": 2}
