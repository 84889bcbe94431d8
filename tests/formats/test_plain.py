"""The formats that need no schema."""

import struct
from uuid import UUID

import pytest

from consumer.keys import label_of
from consumer.records import MAX_RECORD_BYTES
from tests.support.records import Taken, batch_of, extractor_of, take

GOOD = b'{"a": "good"}'
ID = UUID("00112233-4455-6677-8899-aabbccddeeff")


@pytest.mark.parametrize(
    ("value", "reason"),
    [
        *((bad, "malformed") for bad in (b"{bad", b"", b" ", b'{"a": "\xff"}', b"\0\0")),
        (b'{"a": 1}\n{"a": 2}', "malformed"),
        (b'{"a": 1}, {"a": 2}', "malformed"),
        (b'{"b": ' + b"[" * 10**6 + b"]" * 10**6 + b"}", "too_large"),
        (b'{"a": "x"}' + b" " * MAX_RECORD_BYTES, "too_large"),
        (None, "tombstone"),
        *((other, "missing") for other in (b"null", b"7", b"[1]", b'"a"')),
    ],
    ids=lambda each: repr(each)[:20],
)
def test_a_bad_record_between_two_good_ones(value, reason):
    taken = take("value.a", [GOOD, value, GOOD])
    assert (taken.keys, taken.origins, taken.skips) == (["good"] * 2, [0, 2], {reason: 1})


@pytest.mark.parametrize(
    ("field", "stream"),
    [
        ("value | trim", {"format": "text"}),
        ("value.a", {"format": "text", "pattern": "^(?P<a>a)"}),
        ("value.a", {"format": "csv", "columns": ["a"]}),
        ("value.a", {"format": "logfmt"}),
    ],
)
def test_every_text_format_has_the_size_limit(field, stream):
    taken = take(field, [b"a=1", b"a=1" + b" " * MAX_RECORD_BYTES, None], **stream)
    assert (taken.origins, taken.skips) == ([0], {"too_large": 1, "tombstone": 1})


@pytest.mark.parametrize(
    "value",
    [
        b'\xef\xbb\xbf{"l": [{"a": 1}]}',
        b'{"l": [{"a": 0, "a": 1}]}\r\n',
        b'{"l": 5, "l": [{"\\u0061": 1}]}',
        b'{"x": NaN, "y": "\\ud83d", "z": 1e999, "l": [{"a": 1}]}',
        b'{"x": "\xe9", "l": [{"a": 1}]}',
        b'\0\0\0\0\x09{"l": [{"a": 1}]}',
    ],
)
def test_json_as_producers_write_it(value):
    plain = b'{"l": [{"a": 1}]}'
    assert take("value.l[*].a", [value, plain]).keys == ["1", "1"]
    assert take("value.l[*].a", [plain, value]).keys == ["1", "1"]


def test_named_groups_are_the_fields_of_text():
    sketch = {"field": "value.name", "weight": "value.size", "by": ["value.flag"]}
    lines = [b"> caf\xc3\xa9 12!", b"nothing", b"b -", None, b"c 3"]
    pattern = r"(?P<name>\S+) (?P<size>[\d-]+)(?P<flag>!)?"
    taken = take(sketch, lines, format="text", pattern=pattern)
    assert (taken.keys, taken.weights, taken.by) == (["café", "c"], [12, 3], [["!", "__none__"]])
    assert taken.skips == {"no_match": 1, "bad_weight": 1, "tombstone": 1}


def test_the_whole_text_needs_no_match():
    assert take("value", [b"\xff", b""], format="text", pattern="(?P<a>a)").keys == [
        r"\xff",
        "__empty__",
    ]


@pytest.mark.parametrize(
    ("format", "key", "text"),
    [
        ("int32", struct.pack(">i", -7), "-7"),
        ("int64", struct.pack(">q", 2**62 + 1), str(2**62 + 1)),
        ("uuid", ID.bytes, str(ID)),
        ("uuid", str(ID).upper().encode(), str(ID)),
        ("json", b'{"id": 7.0}', '{"id":7}'),
    ],
)
def test_key_formats(format, key, text):
    taken = take("key", [{}] * 3, [b"bad", key, None], key_format=format)
    assert (taken.keys, taken.skips) == ([text], {"malformed": 1, "missing": 1})


def test_hex_keys():
    assert take("key", [{}], [b"\0\xff"], key_format="hex").keys == ["00ff"]


@pytest.mark.parametrize("prefix", [b"", b"\0\0\0\0\x09", b"\xef\xbb\xbf"])
def test_text_that_is_not_utf8_spoils_a_record_only_for_the_sketches_that_use_it(prefix):
    sketches = {
        "ip": {"field": "value.ip"},
        "city": {"field": "value.city"},
        "tags": {"field": "value.tags[*]"},
        "whole": {"field": "value"},
    }
    values = [
        prefix + b'{"ip": "1", "city": "K\xf6ln", "tags": ["a"]}',
        b'{"ip": "2", "city": "\\udcf6", "tags": ["b", "c"]}',
        prefix + b'{"ip": "3", "city": "Bonn", "tags": ["d", "\xf6"], "x": NaN}',
    ]
    extracted = extractor_of(sketches).extract(batch_of(values))
    taken = {name: Taken(extracted, name) for name in sketches}
    assert {name: (each.origins, each.skips) for name, each in taken.items()} == {
        "ip": ([0, 1, 2], {}),
        "city": ([1, 2], {"malformed": 1}),
        "tags": ([0, 1, 1], {"malformed": 1}),
        "whole": ([1], {"malformed": 2}),
    }


def test_an_endless_integer_is_a_key():
    assert take("value.a", [b'{"a": 7' + b"0" * 5000 + b"}"]).keys == ["7e+5000"]


def test_a_pattern_takes_a_byte_that_is_not_utf8_as_a_character():
    names = [b"j\xf6rg", b"j\xfcrg", "jörg".encode(), b"j\xed\xb3\xb6", "j\ud7b6".encode()]
    lines = [b'u=%s "caf\xe9" x' % name for name in names]
    sketch = {"field": "value.name", "where": {"value": {"matches": 'caf." x$'}}}
    taken = take(sketch, lines, format="text", pattern=r'u=(?P<name>\S+) "[^"]*"')
    assert taken.keys == [label_of(name) for name in names]


def test_the_line_break_at_the_end_is_no_part_of_text():
    lines = [b"u=ann", b"u=ann\n", b"u=ann\r\n"]
    assert take("value", lines, format="text").keys == ["u=ann"] * 3
    assert take("value.u", lines, format="text", pattern=r"=(?P<u>\w+)$").keys == ["ann"] * 3
    assert take("key", [{}], [b"\0\n"]).keys == [r"\x00\x0a"]


@pytest.mark.parametrize(
    ("pattern", "keys"),
    [
        (r"u=(?P<u>\w)", ["a", "a"]),
        (r"u=(?P<u>\w)\s?", ["a", "a"]),
        (r"(?m)^u=(?P<u>\w)", ["a", "a"]),
        (r"^u=(?P<u>\w)", ["a"] * 3),
        (r"\A(?s:.*?)u=(?P<u>\w)", ["a"] * 3),
    ],
)
def test_a_match_on_a_later_line_is_not_dropped_in_silence(pattern, keys):
    taken = take("value.u", [b"u=a u=b", b"u=a\nu=b", b"u=a\nmore"], format="text", pattern=pattern)
    assert (taken.keys, taken.skips) == (keys, {} if len(keys) == 3 else {"several_lines": 1})


@pytest.mark.parametrize("neighbours", [[], [b"xy"]])
def test_an_empty_group_is_not_an_absent_one(neighbours):
    sketch = {"field": "value.a", "by": ["value.b"]}
    taken = take(sketch, [b"", *neighbours], format="text", pattern="(x)?(?P<a>y*)(?P<b>z)?")
    assert (taken.keys[0], taken.by[0][0]) == ("__empty__", "__none__")
