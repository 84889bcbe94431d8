"""New keys are right within their stated error, or absent with a reason."""

import numpy as np
import pytest

from consumer.records import Rows
from sketches import BloomFilter
from tests.support.workbench import MINUTE, SECOND, Workbench


def names(prefix, count):
    return [f"{prefix}-{n}" for n in range(count)]


def after(history, window, **settings):
    """Each of the two is a list of keys, or such lists by tenant."""
    bench = Workbench({"type": "membership", "history": "1h", **settings}, windows="1m")
    for keys, later in (history, 5 * MINUTE), (window, SECOND):
        if isinstance(keys, dict):
            tenants = [tenant for tenant, some in keys.items() for _ in some]
            bench.take(Rows([key for some in keys.values() for key in some], by=(tenants,)))
        else:
            bench.take(Rows(keys))
        bench.checkpoint(later=later)
    return bench


def by_tenant(history, window):
    return after(history, window, by={"tenant": "value.t"}, max_groups=2)


HEAVY = {"a": names("a", 2000), "b": names("b", 2000)}


@pytest.mark.parametrize("new", [50, 2000])
@pytest.mark.parametrize("old", [100_000, 200_000])
def test_a_full_history_gives_no_count(old, new):
    result = after(names("old", old), names("new", new), capacity=5000).reading()
    assert result.new_keys is None
    assert result.saturated
    assert result.estimate == pytest.approx(new, rel=0.05)


@pytest.mark.parametrize(
    ("old", "new"),
    [(0, 0), (100, 7), (4000, 0), (4000, 7), (4000, 900), (10_000, 0), (25_000, 3000)],
)
def test_a_history_that_can_tell_keeps_its_count(old, new):
    window = names("old", old // 2) + names("new", new)
    result = after(names("old", old), window, capacity=5000).reading()
    assert abs(result.new_keys - new) <= 3 * result.new_keys_error
    assert result.new_keys_error <= max(1, new**0.5, new / 10)
    assert not result.saturated


def test_a_full_window_gives_no_distinct_count():
    result = after([], names("new", 50_000), capacity=1000).reading()
    assert (result.estimate, result.new_keys) == (None, None)
    assert result.saturated


def test_a_group_whose_keys_were_in_the_historys_other():
    bench = by_tenant(HEAVY | {"c": names("k", 1000)}, {"a": ["a-1", "x"], "d": names("k", 1000)})
    a, d = bench.groups()["a"], bench.groups()["d"]
    assert (d.result.new_keys, d.partial) == (None, True)
    assert (a.result.new_keys, a.partial) == (1, False)
    assert (d.result.estimate, d.result.saturated) == (1000, False)


def test_a_group_with_keys_that_nobody_had_keeps_its_count():
    d = by_tenant(HEAVY | {"c": names("k", 1000)}, {"d": names("d", 1000)}).groups()["d"]
    assert (d.result.new_keys, d.result.new_keys_error) == (1000, 0)


def test_a_group_whose_new_keys_went_to_the_windows_other():
    bench = by_tenant({"c": ["old"]}, HEAVY | {"c": names("new", 500)})
    bench.checkpoint(later=10 * SECOND)
    bench.take(Rows(["old"] * 5000, by=(["c"] * 5000,)))
    bench.checkpoint(later=SECOND)
    c = bench.groups()["c"]
    assert (c.result.new_keys, c.partial) == (None, True)


def test_other_does_not_inherit_the_history_of_a_group_that_left_it():
    window = {"a": HEAVY["a"], "c": names("c", 2000), "d": names("k", 1000)}
    other = by_tenant(HEAVY | {"c": names("k", 1000)}, window).groups()["__other__"]
    assert (other.result.new_keys, other.partial) == (None, True)


def test_other_keeps_its_count_while_the_same_groups_are_named():
    bench = by_tenant(HEAVY | {"c": names("k", 1000)}, HEAVY | {"c": names("k", 1010)})
    other = bench.groups()["__other__"]
    assert (other.result.new_keys, other.partial) == (10, False)


def test_a_key_found_only_in_other_may_be_another_groups():
    merged = by_tenant(HEAVY | {"c": ["k"]}, {"d": ["own"]}).window()
    asked = [("k", {"tenant": "d"}), ("own", {"tenant": "d"}), ("k", {"tenant": "a"}), ("k", {})]
    answers = [merged.query(*question) for question in asked]
    assert [answer.seen for answer in answers] == [True, True, False, True]
    assert [answer.partial for answer in answers] == [True, False, False, False]


@pytest.mark.parametrize(("old", "new"), [(0, 8000), (2000, 200), (2000, 2000), (10_000, 2000)])
def test_the_stated_error_is_the_measured_one(old, new):
    misses = []
    for seed in range(60):
        history, window = BloomFilter(2000, 0.01, seed=seed), BloomFilter(2000, 0.01, seed=seed)
        history.add_many(names("old", old))
        window.add_many(names("new", new))
        estimate, error = history.estimate_new_with_error(window)
        misses.append((estimate - new) / error)
    assert 0.6 < np.sqrt(np.mean(np.square(misses))) < 1.3
