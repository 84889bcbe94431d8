"""CSV and logfmt give each record's own fields, whatever its neighbours hold."""

import csv
import io
import random

import pytest

from consumer.runtime import UsageError
from consumer.windows.plan import stream_digest
from tests.support.records import config_of, take

CSV = {"format": "csv", "columns": ["id", "user", "note"]}


@pytest.mark.parametrize(
    ("row", "result"),
    [
        (b"1,ann,ok", "ann"),
        (b"1,ann,ok\r\n", "ann"),
        (b"1, ann ,ok", "ann"),
        (b'1,"a, ""b""\nc",ok', r'a, "b"\x0ac'),
        (b'1,5" disk,ok', '5" disk'),
        (b' "1,", "a, ""b" ,ok', 'a, "b'),
        (b"1,NULL,", "NULL"),
        (b"\xef\xbb\xbf1,j\xf6rg,", r"j\xf6rg"),
        (b"1,,ok", {"missing": 1}),
        (b"1, ,ok", {"missing": 1}),
        (b'1,"",ok', {"missing": 1}),
        (b"id,user,note\n", {"missing": 1}),
        (b"1,ann", {"wrong_width": 1}),
        (b"1,ann,ok,", {"wrong_width": 1}),
        (b"", {"wrong_width": 1}),
        (b'1,"ann,ok', {"malformed": 1}),
        (b'1,"ann"s,ok', {"malformed": 1}),
        (b"1,ann,ok\n2,bo,ok", {"malformed": 1}),
        (None, {"tombstone": 1}),
    ],
)
def test_a_row_alone_and_between_others(row, result):
    keys, skips = ([result], {}) if isinstance(result, str) else ([], result)
    alone = take("value.user", [row], **CSV)
    assert (alone.keys, alone.skips) == (keys, skips)
    between = take("value.user", [b'0,"a",', row, b'2,"z",'], **CSV)
    assert (between.keys, between.skips) == (["a", *keys, "z"], skips)


@pytest.mark.parametrize("width", [1, 3])
def test_written_rows_are_read_back_among_random_bytes(width):
    rng = random.Random(width)
    columns, values, expected = [f"c{at}" for at in range(width)], [], {}
    for _ in range(5000):
        values.append(bytes(rng.choices(b'a,,"" \r\n\0\xff', k=rng.randrange(9))))
        cells = ["x" + "".join(rng.choices('a,";', k=rng.randrange(4))) for _ in columns]
        csv.writer(line := io.StringIO()).writerow(cells)
        expected[len(values)] = cells[-1]
        values.append(line.getvalue().encode())
    taken = take(f"value.{columns[-1]}", values, format="csv", columns=columns)
    assert expected.items() <= dict(zip(taken.origins, taken.keys, strict=True)).items()


def test_a_comma_is_the_decimal_mark_between_semicolons():
    rows = [b"1;a;1,5", b"2;b;1.234,5", b"3;c;2.5"]
    sketch = {"field": "value.user", "weight": "value.note"}
    assert take(sketch, rows, delimiter=";", **CSV).weights == [1.5, 1234.5, 2.5]
    assert take("value.note", [b"1;a;b,c"], delimiter=";", **CSV).keys == ["b,c"]
    assert take("value.note", [b"1\ta\t1,5"], delimiter=r"\t", **CSV).keys == ["1,5"]


@pytest.mark.parametrize("name", [".a", "a.b", "[0]", "0"])
def test_a_column_may_have_any_name(name):
    assert take(f'value["{name}"]', [b"x,y"], format="csv", columns=["a", name]).keys == ["y"]


def test_the_complete_value_is_an_object():
    assert take("value", [b"1,ann,"], **CSV).keys == ['{"id":"1","user":"ann"}']
    assert take("value", [b'b="x y" a=1 c='], format="logfmt").keys == ['{"a":"1","b":"x y"}']


@pytest.mark.parametrize(
    ("line", "result"),
    [
        (b"user=ann", "ann"),
        (b"12:00:01 app[web]:  at=info\tuser=ann debug\n", "ann"),
        (b'user="a \\"b\\" \\u00e9"', 'a "b" é'),
        (b'user="C:\\dir"', r"C:\dir"),
        (b'msg="for user=bo" user=ann note="user=cy"', "ann"),
        (b"user=bo user=ann superuser=cy", "ann"),
        (b"user=a=b?c=d", "a=b?c=d"),
        (b"user=j\xf6rg", r"j\xf6rg"),
        (b'msg="a user=bo"', {"missing": 1}),
        (b"user= a=1", {"missing": 1}),
        (b'user="" a=1', {"missing": 1}),
        (b'msg="cut user=ann', {"malformed": 1}),
        (b'msg="cut user="ann"', {"malformed": 1}),
        (b"user=ann\nuser=bo", {"malformed": 1}),
        (b"only words", {"malformed": 1}),
        (b'{"user": "a=b"}', {"malformed": 1}),
        (None, {"tombstone": 1}),
    ],
)
def test_a_line_of_logfmt_between_others(line, result):
    taken = take("value.user", [b'user="a"', line, b"user=z"], format="logfmt")
    keys, skips = ([result], {}) if isinstance(result, str) else ([], result)
    assert ([key.replace("\\\\", "\\") for key in taken.keys], taken.skips) == (
        ["a", *keys, "z"],
        skips,
    )


def test_several_records_in_a_value():
    assert take("value.user", [b"1,a,\n2,b,\n"], split="lines", **CSV).keys == ["a", "b"]
    assert take('value["a.é"]', ["a.é=1\naxé=2".encode()], split="lines", format="logfmt").keys == [
        "1"
    ]


@pytest.mark.parametrize(
    ("field", "stream", "words"),
    [
        ("value.usr", CSV, 'Did you mean "value.user"'),
        ("value.a.b", {"format": "logfmt"}, "does not nest"),
        ("value.a", {"columns": ["a"]}, "Add `format: csv`"),
        ("value.a", {"format": "csv", "columns": ["a", "a"]}, "each name once"),
        ("value.user", CSV | {"delimiter": "::"}, "one ASCII character"),
        ("value.a", {"format": "csv", "topics": "t"}, "needs `columns`"),
    ],
)
def test_mistakes_are_named(field, stream, words):
    with pytest.raises(UsageError, match=words):
        take(field, [b"1"], **stream)


def test_other_columns_or_another_delimiter_start_afresh():
    variants = [CSV, CSV | {"delimiter": ";"}, CSV | {"columns": ["user", "id", "note"]}]
    assert len({stream_digest(config_of({}, **each).streams[0]) for each in variants}) == 3
