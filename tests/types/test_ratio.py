"""A ratio sketch against exact counts."""

import json
from collections import Counter

import numpy as np
import pytest

from consumer.config.load import load_text
from consumer.records import Skip
from tests.support.config import refusal
from tests.support.workbench import Workbench

ERRORS = {"type": "ratio", "when": {"value.status": {"gte": 500}}}


def requests(key, failed, total, **fields):
    return [(key, {"status": 500 if n < failed else 200, **fields}) for n in range(total)]


def bench_of(records, pieces=1, **settings):
    bench = Workbench(ERRORS | settings)
    for piece in range(pieces):
        keys, values = zip(*records[piece::pieces], strict=True)
        bench.read(keys, values=values)
        bench.checkpoint(later=11_000)
    return bench


def fractions(result):
    return [(item.key, item.matching, item.total) for item in result.top]


def traffic(rng, keys, count, rate=0.02):
    """Returns Zipf-like requests, of which every key fails at the same rate."""
    odds = 1 / np.arange(1, keys + 1)
    names = rng.choice(keys, count, p=odds / odds.sum()).tolist()
    statuses = np.where(rng.random(count) < rate, 500, 200).tolist()
    sizes = rng.lognormal(5, 1.5, count).round().tolist()
    return [
        (f"t{name}", {"status": status, "bytes": size, "zone": name % 7})
        for name, status, size in zip(names, statuses, sizes, strict=True)
    ]


def test_keys_rank_by_their_lower_bound_and_survive_a_restart():
    records = requests("once", 1, 1) + requests("twice", 2, 2) + requests("fine", 0, 50)
    records += requests("worst", 73, 100) + requests("large", 70, 2000)
    bench = bench_of(records, pieces=3, watch=["fine", "absent"])
    bench.restart()
    result = bench.reading()
    assert fractions(result) == [
        *[("worst", 73, 100), ("large", 70, 2000), ("twice", 2, 2)],
        *[(b"absent", 0, 0), (b"fine", 0, 50)],
    ]
    assert (result.overall, result.error, result.top[0].estimate) == (146 / 2153, 0, 0.73)
    assert result.top[2].lower_bound == pytest.approx(0.01, rel=1e-3)  # 1% twice is 1 in 10,000
    once = bench.window().query("once", {})
    assert (once.estimate, once.lower_bound) == (1, pytest.approx(0.0001, rel=1e-2))


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("weighted", [False, True])
def test_the_worst_key_is_found_among_more_keys_than_are_held(seed, weighted):
    rng = np.random.default_rng(seed)
    records = traffic(rng, 20_000, 30_000, rate=0.05) + requests("worst", 22, 30, bytes=400)
    rng.shuffle(records)
    totals, failed = Counter(), Counter()
    for key, value in records:
        totals[key] += (weight := value["bytes"] if weighted else 1)
        failed[key] += weight * (value["status"] == 500)
    assert "worst" not in dict(totals.most_common(10)) | dict(failed.most_common(5))
    bench = bench_of(records, 5, epsilon=0.001, **({"weight": "value.bytes"} if weighted else {}))
    [group] = bench.window().results(1000)
    first, *rest = group.result.top
    assert first.key == "worst"
    assert group.result.error > 0
    assert sum(item.lower_bound > 0.05 for item in rest) <= 1
    for item in first, *rest:
        assert item.matching <= failed[item.key]
        assert item.lower_bound <= item.estimate <= failed[item.key] / totals[item.key]


def test_a_group_that_lost_records_to_other_never_reads_too_high():
    bench = Workbench(ERRORS | {"by": {"zone": "value.zone"}, "max_groups": 1})
    first = requests("a", 0, 40, zone="x") + requests("b", 0, 50, zone="y")
    for records in first, requests("a", 60, 60, zone="x"):
        bench.read([key for key, _ in records], values=[value for _, value in records])
        bench.checkpoint(later=11_000)
    group = bench.groups()["x"]
    assert group.partial
    assert fractions(group.result) == [("a", 60, 100)]


def test_groups_have_their_own_ratios_and_a_look_up_adds_them_up():
    records = requests("a", 9, 10, zone="x") + requests("a", 2, 30, zone="y")
    bench = bench_of(records, by={"zone": "value.zone"})
    shown = {zone: fractions(group.result) for zone, group in bench.groups().items()}
    assert shown == {"x": [("a", 9, 10)], "y": [("a", 2, 30)]}
    assert bench.window().query("a", {}).estimate == 11 / 40


@pytest.mark.parametrize("unit", [2**-20, 1, 2**30])
def test_a_heavy_record_counts_as_one_record_in_any_unit(unit):
    records = requests("heavy", 1, 1, bytes=10**6 * unit) + requests("heavy", 0, 99, bytes=unit)
    records += requests("steady", 20, 100, bytes=unit)
    [group] = bench_of(records, weight="value.bytes").window().results(10)
    steady, heavy = group.result.top
    assert (steady.key, steady.estimate) == ("steady", 0.2)
    assert heavy.estimate > 0.99 > 0.001 > heavy.lower_bound
    [unweighted] = bench_of(requests("steady", 20, 100)).reading().top
    assert steady.lower_bound == pytest.approx(unweighted.lower_bound)


@pytest.mark.parametrize(
    ("when", "matching", "total", "skipped"),
    [
        ({"gte": 500}, 3, 6, {Skip.MISSING: 2, Skip.BAD_NUMBER: 2}),
        ({"ne": 200}, 4, 7, {Skip.MISSING: 2, Skip.WRONG_SHAPE: 1}),
        ({"eq": 500}, 3, 7, {Skip.MISSING: 2, Skip.WRONG_SHAPE: 1}),
        ({"exists": True}, 8, 10, {}),
        ({"exists": True, "gte": 500}, 3, 8, {Skip.BAD_NUMBER: 2}),
    ],
)
def test_a_record_that_when_cannot_judge_is_skipped_under_a_reason(when, matching, total, skipped):
    statuses = [500, 500, "500", 200, 200, 200, None, "oops", {"code": 500}]
    values = [{"status": status} for status in statuses] + [{}, b"{broken"]
    bench = bench_of([("a", value) for value in values], when={"value.status": when})
    assert fractions(bench.reading()) == [("a", matching, total)]
    assert bench.skipped() == {Skip.MALFORMED: 1, **skipped}


def test_when_judges_each_element_of_a_list():
    calls = [{"to": "db", "ok": n > 2} for n in range(4)] + [{"to": "cache", "ok": True}]
    settings = {"field": "value.calls[*].to", "when": {"value.calls[*].ok": False}}
    assert fractions(bench_of([("a", {"calls": calls})], **settings).reading()) == [("db", 3, 4)]


def test_masked_keys_keep_their_rank_and_can_be_looked_up():
    window = bench_of(requests("ann@example.com", 50, 100) + requests("b", 2, 2)).window()
    first, second = window.results()[0].result.top
    assert b"ann@" not in first.key
    assert (first.estimate, second.estimate) == (0.5, 1)
    assert window.query(first.key, {}) == first


def test_another_when_is_another_state():
    def state_of(**settings):
        return Workbench(ERRORS | settings).plan.sketches[0].id

    assert state_of() == state_of(top=3) != state_of(when={"value.status": {"gte": 400}})


@pytest.mark.parametrize(
    ("sketch", "words"),
    [
        ({"type": "ratio"}, "when: {value.status: {gte: 500}}"),
        (ERRORS | {"when": {}}, "a field and its test"),
        (ERRORS | {"when": {"key.status": 500}}, "has no parts"),
        (ERRORS | {"type": "frequency"}, "Only a ratio sketch takes it."),
    ],
)
def test_a_wrong_when_is_refused(sketch, words):
    text = json.dumps({"streams": {"s": {"topics": "t", "sketches": {"x": sketch}}}})
    assert words in refusal(load_text, text, needs_kafka=False)
