import pytest

from consumer.keys import key_of, label_of, shorten
from consumer.records import MAX_DEPTH, MAX_KEY_BYTES
from tests.support.records import take


@pytest.mark.parametrize(
    ("written", "key"),
    [
        ("42", "42"),
        ("42.0", "42"),
        ("4.2e1", "42"),
        ('"42"', "42"),
        ('"42.0"', "42.0"),
        ("-0.0", "0"),
        ("1.10", "1.1"),
        ("1e-7", "0.0000001"),
        ("1e23", "1" + "0" * 23),
        ("123456789012345678901234567890", "123456789012345678901234567890"),
        ("1e400", "1e+400"),
        ("10.0e399", "1e+400"),
        ("NaN", "NaN"),
        ("true", "true"),
        ('" Ab "', " Ab "),
        ('""', "__empty__"),
        ('{"b": 1.0, "a": [true, null, "é"]}', '{"a":[true,null,"é"],"b":1}'),
        (r'"\udca0"', r"\xed\xb2\xa0"),
    ],
)
@pytest.mark.parametrize("neighbour", [None, "text", 7, 0.5, True, {"a": 1}])
def test_a_value_is_the_same_key_beside_any_neighbour(written, key, neighbour):
    assert take("value.k", [f'{{"k": {written}}}'.encode(), {"k": neighbour}]).keys[0] == key


def test_composite_keys_are_lists_of_texts():
    values = [{"a": 42, "b": "x"}, {"a": "42", "b": "x"}, {"a": 'x","', "b": ""}, {"a": 1}]
    taken = take(["value.a", "value.b"], values)
    assert taken.keys == ['["42","x"]', '["42","x"]', r'["x\",\"",""]']
    assert taken.skips == {"missing": 1}


def test_composite_keys_keep_binary_parts_apart_and_neighbours_unchanged():
    taken = take(["key", "topic"], [{}] * 3, keys=[b"\xff", b"\xfe", "é".encode()])
    assert len(set(taken.keys)) == 3
    assert taken.keys[2] == '["é","orders"]'


@pytest.mark.parametrize("text", ["a" * 201, "漢" * 67, "a" * 10_000])
def test_long_keys_are_shortened_once(text):
    taken = take("value.k", [{"k": text}, {"k": text + "b"}, {"k": "short"}])
    assert taken.keys == [label_of(shorten(text)), label_of(shorten(text + "b")), "short"]


def test_a_key_past_the_length_limit_is_skipped():
    taken = take("key", [{}] * 2, keys=[b"k" * (MAX_KEY_BYTES + 1), b"k" * MAX_KEY_BYTES])
    assert (taken.origins, taken.skips) == ([1], {"too_large": 1})


@pytest.mark.parametrize("field", ["value", ["value", "topic"]])
def test_a_key_past_the_nesting_limit_is_skipped(field):
    taken = take(field, [b"[" * depth + b"]" * depth for depth in (MAX_DEPTH + 1, MAX_DEPTH)])
    assert (taken.origins, taken.skips) == ([1], {"too_large": 1})


def test_a_null_key_is_not_an_empty_key():
    taken = take("key", [{}] * 2, keys=[None, b""])
    assert (taken.keys, taken.skips) == (["__empty__"], {"missing": 1})


def test_the_text_none_is_not_an_absent_field():
    sketch = {"field": "value.a", "missing": "count", "by": ["value.a"]}
    taken = take(sketch, [{}, {"a": "__none__"}, {"a": r"\x5f_none__"}])
    assert taken.keys == taken.by[0] == ["__none__", r"\x5f_none__", r"\x5cx5f_none__"]
    assert [label_of(key_of(label)) for label in taken.keys] == taken.keys


def test_a_stray_byte_and_half_a_pair_keep_their_forms_in_a_composite():
    taken = take(["key", "value.a"], [b'{"a": "\\ud83d"}'], [b"\xff"])
    assert taken.keys == [r'["\udcff","\ud83d"]']
