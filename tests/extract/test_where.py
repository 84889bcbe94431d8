import pytest

from consumer.config.load import load_text
from consumer.extract.extractor import Extractor
from tests.support.records import Taken, batch_of, take

STATUSES = [{"s": 200}, {"s": "200"}, {"s": 200.0}, {"s": 404}, {"s": "ok"}, {"s": True}, {}]


@pytest.mark.parametrize(
    ("test", "passing"),
    [
        (200, [0, 1, 2]),
        (["ok", 404], [3, 4]),
        (True, [5]),
        ("__none__", []),
        ({"not_in": [200]}, [3, 4, 5, 6]),
        ({"gte": 200, "lt": 400}, [0, 1, 2]),
        ({"gt": 200}, [3]),
        ({"lte": 1}, []),
        ({"matches": "^[24]0|none"}, [0, 1, 2, 3]),
        ({"exists": True}, [0, 1, 2, 3, 4, 5]),
        ({"exists": False}, [6]),
    ],
)
def test_conditions(test, passing):
    taken = take({"field": "topic", "where": {"value.s": test}}, STATUSES)
    assert (taken.origins, taken.skips) == (passing, {"filtered": len(STATUSES) - len(passing)})


def test_conditions_on_bytes():
    where = {"key": ["é", "b"], "header.n": {"gt": 1}}
    headers = [[("n", b"2")], [("n", b"1")], [("n", b"2")]]
    keys = ["é".encode(), b"b", b"\xff"]
    assert take({"where": where}, [None] * 3, keys, headers).origins == [0]


def test_a_record_that_is_not_wanted_is_not_called_malformed():
    sketch = {"field": "key", "where": {"value.s": 1, "key": "a"}}
    assert take(sketch, [b"{", b"{"], [b"a", b"b"]).skips == {"filtered": 1, "malformed": 1}


def test_tombstones_can_be_counted_alone():
    taken = take({"where": {"value": {"exists": False}}}, [None, {}], [b"a", b"b"])
    assert (taken.keys, taken.skips) == (["a"], {"filtered": 1})


CARTS = [{"l": [{"k": "a", "n": 1}, {"k": "b", "n": 5}]}, {"l": [{"k": "c", "n": 1}]}, {}]


def test_a_condition_on_the_walked_list_picks_elements():
    taken = take({"field": "value.l[*].k", "where": {"value.l[*].n": {"gt": 1}}}, CARTS)
    assert (taken.keys, taken.skips) == (["b"], {"filtered": 2})


@pytest.mark.parametrize(("test", "passing"), [(5, [0]), ({"not_in": [5]}, [1, 2])])
def test_a_condition_on_another_list_asks_whether_any_element_passes(test, passing):
    assert take({"field": "topic", "where": {"value.l[*].n": test}}, CARTS).origins == passing


def test_a_number_matches_any_spelling_of_it_and_text_only_itself():
    spellings = [512, "512", "512.0", " 5.12e2", 513, "x", 2**53, 2**53 + 1]
    values = [{"w": spelling} for spelling in spellings]
    for wanted, origins in ((512, [0, 1, 2, 3]), ("512", [0, 1]), (2**53 + 1, [7])):
        assert take({"field": "topic", "where": {"value.w": wanted}}, values).origins == origins


def kept_by(test, values):
    """`test` is YAML, in which a number can be written in ways that JSON lacks."""
    text = f"""
    streams:
      s:
        sketches:
          it:
            type: frequency
            field: topic
            where:
              value.n: {test}
    """
    config = load_text(text, needs_kafka=False)
    batch = batch_of([{"n": value} for value in values])
    return Taken(Extractor(config.streams[0], config).extract(batch)).origins


@pytest.mark.parametrize("written", ["1000000", "1e6", "1_000_000", "1000000.0", "10.0E+5"])
def test_a_number_can_be_written_in_any_way(written):
    assert kept_by(written, [10**6, "1000000.00", 1]) == [0, 1]
    assert kept_by(f"{{ne: {written}}}", [10**6, 1]) == [1]


@pytest.mark.parametrize(
    ("name", "number"), [("007", 7), ("2024_01", 202401), ("0e123", 0), ("${VERSION}", 1.1)]
)
def test_a_name_that_looks_like_a_number_is_text(monkeypatch, name, number):
    monkeypatch.setenv("VERSION", "1.10")
    assert kept_by(name, [name.replace("${VERSION}", "1.10"), number]) == [0]


@pytest.mark.parametrize("spell", [int, str, lambda number: {"$numberLong": str(number)}])
@pytest.mark.parametrize("bound", [7, 2**53, 2**60, 1234567890123456789, -(2**63), 10**23])
def test_long_ids_compare_exactly(bound, spell):
    ids = list(map(spell, [bound - 1, bound, bound + 1]))
    passing = {"gt": [2], "gte": [1, 2], "lt": [0], "lte": [0, 1], "eq": [1], "ne": [0, 2]}
    for name, origins in passing.items():
        assert kept_by(f"{{{name}: {bound}}}", ids) == origins


def test_nginx_upstream_times_are_tested_as_their_sum():
    times = ["0.100, 0.200", f"{2**53}.000, 0.000"]
    assert kept_by("0.3", times) == kept_by("{lte: 0.3}", times) == [0]
    assert kept_by(f"{{gte: {2**53}}}", times) == [1]


def test_one_element_must_lie_in_the_whole_range():
    sketch = {"field": "topic", "where": {"value.l[*]": {"gt": 1, "lt": 5}}}
    assert take(sketch, [{"l": [0, 9]}, {"l": [0, 3, 9]}]).origins == [1]


def test_half_an_emoji_is_one_character():
    assert kept_by("{matches: ^a.$}", ["a\ud83d", "abc"]) == [0]


def shop(tags, *skus):
    return {"tags": [{"k": k, "v": v} for k, v in tags.items()], "items": list(skus)}


SHOPS = {
    "shops": [
        shop({"city": "Bonn", "boss": "Ulm"}, "a", "b"),
        shop({"city": "Ulm"}, "c"),
        shop({}, "d"),
    ]
}


@pytest.mark.parametrize(
    ("tests", "keys"),
    [
        ({"v": "Bonn"}, ["a", "b"]),
        ({"k": "city", "v": "Ulm"}, ["c"]),
        ({"k": "city", "v": {"ne": "Ulm"}}, ["a", "b"]),
        ({"v": {"ne": "Bonn"}}, ["c", "d"]),
        ({"k": {"exists": False}}, ["d"]),
    ],
)
def test_one_element_of_another_list_is_looked_for_within_the_enclosing_element(tests, keys):
    where = {f"value.shops[*].tags[*].{name}": test for name, test in tests.items()}
    assert take({"field": "value.shops[*].items[*]", "where": where}, [SHOPS]).keys == keys


@pytest.mark.parametrize(("item", "passing"), [("c", []), ("a", [0])])
def test_two_inner_lists_are_met_within_one_outer_element(item, passing):
    where = {"value.shops[*].tags[*].v": "Bonn", "value.shops[*].items[*]": item}
    assert take({"field": "topic", "where": where}, [SHOPS]).origins == passing


def test_a_negative_test_says_nothing_of_another_shape():
    values = [{"s": each} for each in ({"int": 200}, [200], '"200"', 404, "\1", None, 200)]
    taken = take({"field": "topic", "where": {"value.s": {"ne": 200}}}, values)
    assert (taken.origins, taken.skips) == ([3, 4, 5], {"wrong_shape": 3, "filtered": 1})
    taken = take({"field": "topic", "where": {"value.s": {"ne": "[]"}}}, [{"s": []}, {"s": [1]}])
    assert taken.origins == [1]


@pytest.mark.parametrize(
    ("listed", "binary"), [(1, b"\0\0\0\1"), ("198.51.100.77", bytes([198, 51, 100, 77]))]
)
def test_nor_of_binary_data(listed, binary):
    taken = take({"where": {"key": {"not_in": [listed]}}}, [{}] * 2, [binary, b"2"])
    assert (taken.keys, taken.skips) == (["2"], {"wrong_shape": 1})


def test_text_that_is_not_ascii_is_no_other_shape():
    assert take({"where": {"key": {"ne": "Bonn"}}}, [{}], [b"K\xf6ln"]).origins == [0]
    assert take({"where": {"key": {"ne": 1}}}, [{}], ["Köln".encode()]).origins == [0]
