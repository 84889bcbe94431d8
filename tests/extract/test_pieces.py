import base64
import gzip
import zlib

import pytest

from consumer.records import MAX_REPEATED_BYTES
from tests.support.records import batch_of, extractor_of, take

TEXT = b'"' + b"a" * 1_500_000 + b'"'
MEMBERS = gzip.compress(TEXT, 1) + gzip.compress(b"")


def pieces(field, values, **stream):
    return list(extractor_of({"it": {"field": field}}, **stream).pieces(batch_of(values)))


def test_ordinary_records_stay_together():
    assert pieces("value.a", [TEXT] * 3) == [(0, 3)]
    assert pieces("value[*]", [[1, 2]] * 1000) == [(0, 1000)]
    assert pieces("value | gzip", [gzip.compress(b"1"), None, b"junk"] * 100) == [(0, 300)]
    assert pieces("value | gzip", [b"", b"\x1f\x8b\x08", None]) == [(0, 3)]


def test_long_lists_and_many_lines_are_taken_a_few_at_a_time():
    expected = [(0, 2), (2, 4), (4, 5)]
    assert pieces("value[*]", [b"[" + b"1," * 99_999 + b"1]"] * 5) == expected
    assert pieces("value", [b"1\n" * 200_000] * 5, split="lines") == expected
    assert pieces("value[*]", [b"1\n" * 100_000] * 5, split="lines") == expected


@pytest.mark.parametrize(
    ("field", "value"),
    [
        ("value | gzip", gzip.compress(TEXT, 1)),
        ("value | gzip", zlib.compress(TEXT, 1)),
        ("value | gzip", MEMBERS),
        ("value.a | base64 | gzip", {"a": base64.b64encode(MEMBERS).decode()}),
    ],
    ids=["gzip", "zlib", "members", "field"],
)
def test_compressed_records_count_as_what_they_unpack_to(field, value):
    assert pieces(field, [value] * 5) == [(0, 2), (2, 4), (4, 5)]


def test_so_do_compressed_envelopes():
    glue = b"\3\5" + bytes(16) + zlib.compress(TEXT, 1)
    assert pieces("value", [glue] * 2, framing="glue") == [(0, 1), (1, 2)]
    assert pieces("value | gzip", [MEMBERS] * 2, split="lines") == [(0, 1), (1, 2)]


def test_a_gzip_trailer_that_understates_its_size_is_not_believed():
    lying = gzip.compress(TEXT, 1)[:-4] + (1).to_bytes(4, "little")
    assert take("value | gzip", [lying]).skips == {"bad_step": 1}


def test_a_long_field_is_not_copied_for_each_element():
    long = "x" * (MAX_REPEATED_BYTES // 100 + 1)
    values = [{"a": long, "l": [1] * 100}, {"a": "y", "l": [1]}]
    taken = take(["value.a", "value.l[*]"], values)
    assert (taken.keys, taken.skips) == (['["y","1"]'], {"too_large": 1})
    assert len(take({"field": "value.l[*]", "by": ["value.a"]}, values).keys) == 101
