"""What each type reports over many panes, against exact answers."""

import random
from collections import Counter

import numpy as np
import pytest

from consumer.records import Rows
from consumer.state.checkpoint import GapReason
from tests.support.workbench import HOUR, MINUTE, NOON, SECOND, Workbench, counts, sliced


def names(prefix, count, start=0):
    return [f"{prefix}-{number}" for number in range(start, start + count)]


def spread_over(bench, rows, length, pieces=30):
    """Takes the rows in over the coming stretch of time."""
    for piece in range(pieces):
        bench.take(sliced(rows, piece * len(rows) // pieces, (piece + 1) * len(rows) // pieces))
        bench.checkpoint(later=length // pieces)


def test_a_flat_field_exports_no_key_until_one_takes_over():
    bench = Workbench(windows="5m")
    spread_over(bench, Rows(names("flat", 200_000)), 2 * MINUTE)
    assert bench.reading().top == ()

    bench.take(Rows(["flood"] * 50_000))
    bench.checkpoint()
    (item,) = bench.reading().top
    assert item.lower_bound <= 50_000 <= item.estimate
    assert item.share_lower_bound == pytest.approx(0.2, abs=0.001)


def test_ties_for_the_last_place_always_fall_the_same_way():
    chosen = set()
    for seed in range(5):
        keys = names("tied", 20) * 3
        random.Random(seed).shuffle(keys)
        bench = Workbench({"type": "frequency", "top": 5})
        spread_over(bench, Rows(keys), MINUTE, pieces=6)
        chosen.add(tuple(counts(bench.reading())))
    assert len(chosen) == 1


def test_bounds_hold_for_every_key_of_a_skewed_stream():
    keys = [str(rank) for rank in np.random.default_rng(3).zipf(1.1, 200_000)]
    bench = Workbench(windows="5m")
    spread_over(bench, Rows(keys), 4 * MINUTE, pieces=60)
    truth, merged = Counter(keys), bench.window()
    assert list(counts(bench.reading())) == [key for key, _ in truth.most_common(10)]
    for key, count in [*truth.most_common(3000), ("absent", 0)]:
        answer = merged.query(key, {})
        assert answer.lower_bound <= count <= answer.estimate <= answer.lower_bound + 200


def test_weights_are_exact():
    bench = Workbench({"type": "frequency", "weight": "value.w", "min_share": 0, "min_count": 0})
    weights = {"big": [3e9, 3e9], "part": [0.25], "text": ["512"], "bad": [-1, "-", "NaN"]}
    for key, some in weights.items():
        bench.read([key] * len(some), values=[{"w": weight} for weight in some])
    bench.checkpoint()
    assert counts(bench.reading()) == {"big": 6e9, "text": 512, "part": 0.25}
    assert bench.skipped() == {"bad_weight": 3}


def test_a_jump_shows_against_the_baseline_and_a_steady_key_does_not():
    def traffic(minutes, grown):
        chance = random.Random(minutes)
        keys = [f"tail-{chance.randrange(50_000)}" for _ in range(2000)]
        leaders = names("leader", 8 if grown else 12) * 200
        return Rows(keys + leaders + ["steady"] * 150 + ["jumper"] * (200 if grown else 20))

    bench = Workbench({"type": "frequency", "baseline": "1h"}, windows="5m", now=NOON + SECOND)
    for minute in range(70):
        bench.take(traffic(minute, grown=False))
        bench.checkpoint(later=MINUTE)
        if minute % 10 == 0:
            assert not {"jumper", "steady"} & counts(bench.reading()).keys()
    for minute in range(5):
        bench.take(traffic(minute, grown=True))
        bench.checkpoint(later=MINUTE if minute < 4 else 50 * SECOND)

    growth = {item.key: item.lower_bound / item.baseline for item in bench.reading().top}
    assert growth["jumper"] == pytest.approx(10, rel=0.15)
    assert growth["steady"] == pytest.approx(1, rel=0.1)


@pytest.fixture(scope="module")
def with_history():
    bench = Workbench({"type": "membership", "history": "24h"}, windows="5m", now=NOON + 777)
    spread_over(bench, Rows(names("old", 1_000_000)), 20 * HOUR, pieces=40)
    return bench


@pytest.mark.parametrize(("new", "tolerance"), [(0, 0), (100, 0.1), (10_000, 0.02)])
def test_new_keys_on_a_million_of_history(with_history, new, tolerance):
    bench = with_history
    bench.checkpoint(later=7 * MINUTE)
    bench.take(Rows(names("old", 50_000, start=new) + names(f"new{new}", new)))
    bench.checkpoint(later=SECOND)
    assert bench.reading().new_keys == pytest.approx(new, rel=tolerance, abs=0)
    assert bench.window().query("old-999999", {}).seen


def test_history_ends_where_the_window_starts():
    bench = Workbench(
        {"type": "membership", "history": "24h"}, windows="1m", now=NOON + 17 * MINUTE
    )
    bench.read(["first"])
    bench.checkpoint(later=MINUTE)
    assert bench.reading().new_keys == 1
    bench.read(["first", "second"])
    bench.checkpoint(later=SECOND)
    assert (bench.reading().estimate, bench.reading().new_keys) == (2, 1)


def test_new_keys_wait_until_the_history_is_covered():
    bench = Workbench({"type": "membership", "history": "1h"}, windows="1m")
    bench.read(["a"], NOON - HOUR)
    bench.checkpoint(caught_up=())
    assert bench.reading().new_keys is None
    bench.checkpoint()
    assert bench.reading().new_keys == 0


def test_an_answer_says_when_the_history_is_not_covered():
    bench = Workbench({"type": "membership", "history": "1h"}, windows="1m")
    bench.task.note_loss(bench.partitions[0], GapReason.RETENTION, range(1), NOON, NOON)
    for later, covered in (5 * MINUTE, False), (HOUR, True):
        bench.checkpoint(later=later)
        window = bench.window()
        assert window.span.complete
        assert window.query("k", {}).history_complete == covered


def test_an_overfull_filter_says_so():
    bench = Workbench({"type": "membership", "history": "1h", "capacity": 20_000})
    spread_over(bench, Rows(names("seen", 40_000)), 30 * MINUTE)
    merged = bench.window()
    measured = np.mean([merged.query(key, {}).seen for key in names("unseen", 1500)])
    assert bench.reading().false_positive_rate == pytest.approx(measured, rel=0.2)
    assert measured > 0.1


def test_scanners_among_many_ordinary_clients():
    clients = names("client", 125_000)
    pairs = [(client, f"/page/{n % 500}") for n, client in enumerate(clients)]
    pairs += [(client, "/") for client in clients[::2]]
    pairs += [(scanner, path) for scanner in names("scanner", 5) for path in names("/probe", 1000)]
    random.Random(4).shuffle(pairs)
    keys, partners = zip(*pairs, strict=True)
    bench = Workbench({"type": "spread", "of": "value.path", "capacity": 16_384}, windows="5m")
    spread_over(bench, Rows(keys, partners=partners), 4 * MINUTE, pieces=12)

    top = bench.reading().top
    assert sorted(item.key for item in top) == names("scanner", 5)
    assert all(item.lower_bound <= 1000 for item in top)
    assert [item.estimate for item in top] == pytest.approx([1000] * 5, rel=0.35)


@pytest.mark.parametrize("repeats", [0, 5000])
def test_duplicates_across_panes(repeats):
    ids = names("id", 500_000 - repeats) + names("id", repeats)
    bench = Workbench({"type": "duplicates"}, windows="5m")
    spread_over(bench, Rows(ids), 4 * MINUTE)
    assert bench.reading().ratio == pytest.approx(repeats / 500_000, rel=0.2, abs=0)


@pytest.mark.parametrize("odd", ["x" * 100, "x" * 300, "nul\0", "é" * 20])
def test_a_key_is_one_key_whatever_others_share_its_batch(odd):
    sketches = {"x": {"type": "frequency", "min_share": 0}, "y": {"type": "cardinality"}}
    bench = Workbench(sketches=sketches)
    for keys in (["a", "b"] * 3000, ["a", odd, "a longer key than b"], ["a", "c"] * 3000):
        bench.read(keys)
    bench.checkpoint()
    top, distinct = (window.results()[0].result for window in bench.snapshot().windows)
    assert [item.estimate for item in top.top] == [6001, 3000, 3000, 1, 1]
    assert distinct.estimate == 5
