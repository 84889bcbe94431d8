from collections import Counter

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from sketches import CountMinSketch, FrequencySketch, HeavyHitters, Item
from sketches.dictionary import CodedKeys
from sketches.grouped import MergeInput, NewRows
from sketches.inputs import key_column
from tests.sketches.kinds import filled, keys, through_panes, zipf

both = pytest.mark.parametrize(
    "empty",
    [lambda: HeavyHitters(20), lambda: FrequencySketch(0.05, 0.9)],
    ids=["heavy-hitters", "frequency"],
)


def assert_bounds_hold(sketch, truth):
    assert sketch.total == sum(truth.values())
    assert sketch.error <= sketch.total / (sketch.capacity + 1)
    for item in *sketch.top(sketch.capacity), *map(sketch.bounds, [*truth, "absent"]):
        assert item.lower_bound <= truth[item.key] <= item.estimate
        assert item.estimate - item.lower_bound <= sketch.error


@both
@settings(max_examples=40)
@given(
    st.lists(st.lists(st.tuples(st.integers(0, 60), st.integers(0, 4000)), max_size=60), max_size=5)
)
def test_bounds_survive_any_chain_of_merges(empty, parts):
    sketch, truth = empty(), Counter()
    for part in parts:
        other = empty()
        for number, quarters in part:
            other.add(f"key-{number}", quarters / 4)
            truth[f"key-{number}"] += quarters / 4
        other.merge(sketch)
        sketch = type(other).from_bytes(other.to_bytes())
    assert_bounds_hold(sketch, truth)


@both
@pytest.mark.parametrize("panes", [1, 7])
@pytest.mark.parametrize("order", [list, sorted], ids=["shuffled", "sorted"])
def test_bounds_survive_many_cuts_of_the_buffer(empty, panes, order):
    stream = order(zipf(30_000, 5000, 0.9))
    assert_bounds_hold(through_panes(empty, panes, stream), Counter(stream))


@both
def test_an_overflowed_summary_keeps_its_total_and_error(empty):
    sketch = filled(empty(), keys(5000))
    merged = empty()
    merged.merge(type(sketch).from_bytes(sketch.to_bytes()))
    assert merged.error == sketch.error > 0
    assert len(merged.top(10)) == 10
    assert_bounds_hold(merged, Counter(keys(5000)))


@both
def test_small_summaries_merge_exactly(empty):
    stream = zipf(5000, 20, 1)
    merged = through_panes(empty, 10, stream)
    assert merged.error == 0
    assert set(merged.top(99)) == {Item(key, n, n) for key, n in Counter(stream).items()}
    assert merged.bounds("absent") == Item("absent", 0, 0)


@both
def test_ties_go_by_key_whatever_the_order_of_arrival(empty):
    forwards, backwards = filled(empty(), keys(50)), filled(empty(), keys(50)[::-1])
    assert forwards == backwards
    assert [item.key for item in forwards.top(3)] == ["key-0", "key-1", "key-10"]


@both
@pytest.mark.parametrize("extra", [[], ["\0", "a\0b"]])
def test_keys_come_back_as_text_only_if_they_are_utf8(empty, extra):
    odd = [b"\xff", b"\xfe", r"\xff", "", "é", b"\xc3", b"\xa9", b"\xed\xb2\xa0", "😀", *extra]
    sketch = through_panes(empty, 2, [*odd, "é".encode()])
    assert {item.key: item.estimate for item in sketch.top(20)} == Counter([*odd, "é"])
    assert all(sketch.bounds(key).lower_bound for key in odd)


@both
def test_a_key_of_no_weight_is_not_named(empty):
    assert filled(empty(), ["a", "b"], [0, 2]).top(5) == [Item("b", 2, 2)]


@pytest.mark.parametrize("empty", [lambda: CountMinSketch(99, 3), HeavyHitters, FrequencySketch])
@pytest.mark.parametrize(
    ("weights", "total"),
    [([3e9, 3e9], 6e9), ([0.25], 0.25), (["512"], 512), ([2**53 - 2, 1], 2**53 - 1)],
)
def test_weights(empty, weights, total):
    sketch = through_panes(empty, 2, ["a"] * len(weights), weights)
    estimate = sketch.estimate("a") if isinstance(sketch, CountMinSketch) else sketch.top()[0][1]
    assert estimate == sketch.total == total


@both
def test_huge_weights_never_add_up_to_infinity(empty):
    sketch = through_panes(empty, 3, keys(30) * 3, [1.7e308] * 90)
    assert sketch.total == 90 * 2.0**960
    assert sketch.top(1)[0].estimate <= sketch.total


def test_a_flat_stream_in_sixty_panes_yields_its_top_hundred_exactly():
    stream = zipf(600_000, 200_000, 0.8)
    top = through_panes(lambda: HeavyHitters(768), 60, stream).top(100)
    truth = Counter(stream)
    assert len({item.key for item in top} & {key for key, _ in truth.most_common(100)}) >= 98
    assert all(item.lower_bound == truth[item.key] == item.estimate for item in top[:30])


def test_the_count_min_appears_only_when_needed_and_tightens_the_bounds():
    assert filled(FrequencySketch(), keys(1000)).copy().nbytes < 27_000
    stream = [key for pane in range(20) for key in keys(1001, f"pane-{pane}") * 3]
    alone = through_panes(HeavyHitters, 20, stream)
    backed = through_panes(FrequencySketch, 20, stream)
    assert backed.bounds("absent").estimate < alone.bounds("absent").estimate / 2
    assert backed.top(1)[0].estimate < alone.top(1)[0].estimate


def test_capacity_is_at_least_one_over_epsilon():
    sizes = [FrequencySketch(0.01, capacity=asked).capacity for asked in (None, 10, 500)]
    assert sizes == [100, 100, 500]


@both
def test_memory_does_not_grow_with_the_stream(empty):
    sketch = empty()
    sizes = [filled(sketch, keys(1000, batch)).nbytes for batch in range(50)]
    assert max(sizes) < 350_000
    assert sketch.copy().nbytes < 1000


@pytest.mark.parametrize("exponent", [0.5, 1.1])
def test_light_keys_that_skip_the_tally_change_no_count(exponent):
    stream = zipf(40_000, 5000, exponent)

    def counted_as_in_a_pane(blank):
        array = blank.as_array()
        for start in range(0, len(stream), 4000):
            column = CodedKeys.of(key_column(stream[start : start + 4000]))
            array = array.merge([MergeInput(array)], 1, NewRows(column, np.zeros(4000, np.uint8)))
        return blank.with_array(array)

    alone, backed = map(counted_as_in_a_pane, [HeavyHitters(20), FrequencySketch(0.05)])
    assert {key: least for key, _, least in backed.top(20)} == {
        key: least for key, _, least in alone.top(20)
    }
    assert_bounds_hold(backed, Counter(stream))
