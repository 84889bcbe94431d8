"""Panes drop what their neighbours hold, in memory and in what is written. No answer changes."""

import itertools
from collections import Counter

import numpy as np
import pytest

from consumer.query import panes as thinning
from consumer.records import Rows
from consumer.windows.pane import load_pane
from consumer.windows.plan import SketchPlan
from tests.support.workbench import MINUTE, NOON, SECOND, Workbench, compacted

MEMBERSHIP = {"type": "membership", "capacity": 2000}
SPREAD = {"type": "spread", "of": "value.partner", "capacity": 200}
DUPLICATES = {"type": "duplicates", "capacity": 100}
NO_TRAIL = {"alerts": False}  # a trail is never thinned


@pytest.fixture(autouse=True)
def thin_small_rings_too(monkeypatch):
    monkeypatch.setattr(thinning, "LEAST_GROWTH_BYTES", 0)


def story(sketch, windows, step):
    """Traffic that swells, pauses and drifts, with stragglers, early stamps and restarts."""
    bench = Workbench(sketch | NO_TRAIL, windows=windows)
    chance, answers = np.random.default_rng(1), []
    for turn in range(90):
        count = chance.choice([0, 3, 40, 500], p=[0.3, 0.2, 0.3, 0.2])
        numbers = chance.zipf(1.2, count) % 600 + turn // 30 * 100
        partners = list(map(str, chance.integers(5, size=count)))
        lateness = chance.choice([0, 0, 0, -2, 3, 20]) * step
        bench.take(Rows(list(map(str, numbers)), partners=partners), bench.now - lateness)
        bench.checkpoint(later=step)
        if turn % 60 == 59:
            bench.log = compacted(bench.log)
            bench.restart()
        for view in (snapshot := bench.snapshot()).windows:
            asked = [view.query(str(key), {}) for key in chance.integers(1000, size=2)]
            answers.append((view.span, view.results(), view.results(50), asked))
    return answers, snapshot.memory["s", "x"]


@pytest.mark.parametrize(
    ("sketch", "windows", "step"),
    [
        (MEMBERSHIP | {"history": "5m"}, ["30s", "2m"], 5 * SECOND),
        (MEMBERSHIP | {"history": "1m"}, ["59s", "5m"], 3 * SECOND),
        (MEMBERSHIP | {"history": "1h"}, ["5m", "1h", "day"], MINUTE),
        (SPREAD, ["1m", "90s", "5m"], 3 * SECOND),
        (SPREAD, ["1h", "day"], 40 * SECOND),
        (DUPLICATES, ["1m", "5m"], 3 * SECOND),
    ],
    ids=str,
)
def test_every_answer_is_that_of_whole_panes(monkeypatch, sketch, windows, step):
    answers, memory = story(sketch, windows, step)
    monkeypatch.setattr(SketchPlan, "is_thinned", False)
    whole_answers, whole_memory = story(sketch, windows, step)
    assert answers == whole_answers
    assert memory < whole_memory


@pytest.mark.parametrize(
    ("sketch", "population", "most"),
    [(MEMBERSHIP | {"history": "2h"}, 600, 0.2), (SPREAD, 2**60, 0.33), (DUPLICATES, 2**60, 0.3)],
    ids=str,
)
def test_steady_traffic_takes_a_fraction_of_the_memory(monkeypatch, sketch, population, most):
    def memory():
        bench, chance = Workbench(sketch | NO_TRAIL, windows="1h"), np.random.default_rng(2)
        for _ in range(100):
            keys = list(map(str, chance.integers(population, size=1000)))
            bench.take(Rows(keys, partners=keys))
            bench.checkpoint(later=2 * MINUTE)
            bench.builder.thin()
        return bench.snapshot().memory["s", "x"]

    thinned = memory()
    monkeypatch.setattr(SketchPlan, "is_thinned", False)
    assert thinned < most * memory()


@pytest.mark.parametrize("sketch", [MEMBERSHIP | {"history": "1h"}, SPREAD], ids=str)
def test_what_a_pane_already_holds_is_not_written_again(sketch):
    bench, keys, sizes = Workbench(sketch, windows="1h"), list(map(str, range(190))), []
    for _ in range(3):
        bench.take(Rows(keys, partners=keys))
        (part,) = bench.checkpoint(later=SECOND).parts
        sizes.append(len(part.data))
    assert max(sizes[1:]) < sizes[0] / 10
    assert bench.reading().volume == 3 * 190


def test_a_group_keeps_its_keys_when_its_namesake_in_a_later_pane_is_folded():
    bench = Workbench(SPREAD | {"by": ["value.region"], "max_groups": 1}, windows="1h")
    for region, count, later in (("a", 9, 2 * MINUTE), ("a", 3, SECOND), ("b", 4, SECOND)):
        partners = list(map(str, range(count)))
        bench.take(Rows(["k"] * count, partners=partners, by=([region] * count,)))
        bench.checkpoint(later=later)
        groups = bench.groups()
    assert [item.estimate for item in groups["a"].result.top] == [9]


def test_windows_never_go_back_over_thinned_panes():
    bench, partners = Workbench(SPREAD, windows="5m"), list(map(str, range(150)))
    for _ in range(20):
        bench.take(Rows(["k"] * 150, partners=partners))
        bench.checkpoint(later=10 * SECOND)
        bench.reading()
    bench.checkpoint(later=-2 * MINUTE)
    assert bench.start_overs == 1
    assert [item.estimate for item in bench.reading().top] == [150]


@pytest.mark.parametrize("windows", ["1m", "1h"])
def test_a_writer_forgets_what_it_knew_of_a_pane_that_gains_nothing(windows):
    bench = Workbench(MEMBERSHIP | {"history": "1m"}, windows=windows, lateness="10m")
    sizes = []
    for keys in (range(190), range(190), (), range(190)):
        bench.take(Rows(list(map(str, keys))), NOON)
        sizes += [len(part.data) for part in bench.checkpoint(later=SECOND).parts[:1]]
    assert sizes[1] < sizes[0] == sizes[2]


def flood(sketch, monkeypatch, least_bytes, windows="2m"):
    """Yields a bench at each checkpoint of long keys that mostly come once, and all its records.

    Some keys come again much later, some come late, and in the end the traffic stops.
    """
    monkeypatch.setattr(thinning, "LEAST_NAME_BYTES", least_bytes)
    monkeypatch.setattr(thinning, "LONGEST_LIST", 20)
    bench = Workbench(sketch | {"by": ["value.g"], "max_groups": 2}, windows=windows)
    chance, records, numbers = np.random.default_rng(3), [], itertools.count()
    for turn in range(50):
        keys = [f"{next(numbers):0100}" for _ in range(150 if turn < 25 else 0)]
        keys += (
            [records[n][2] for n in chance.integers(len(records), size=6)] if 0 < turn < 25 else []
        )
        at = bench.now - int(chance.choice([0, 0, 0, 30])) * SECOND
        groups = chance.choice(["a", "b", "c"], len(keys), p=[0.45, 0.35, 0.2]).tolist()
        weights = (
            chance.integers(1, 9, len(keys)).tolist() if "weight" in sketch else [1] * len(keys)
        )
        partners = chance.integers(3, size=len(keys)).tolist()
        values = [
            {"g": g, "w": w, "partner": p}
            for g, w, p in zip(groups, weights, partners, strict=True)
        ]
        if keys:
            bench.read(keys, at, values=values)
        records += zip([at] * len(keys), groups, keys, weights, partners, strict=True)
        bench.checkpoint(later=4 * SECOND)
        if turn == 20:
            bench.restart()
        yield bench, records


@pytest.mark.parametrize("more", [{}, {"weight": "value.w"}, {"baseline": "30s"}], ids=str)
def test_frequency_bounds_hold_when_panes_drop_names(monkeypatch, more):
    sketch = {"type": "frequency", "epsilon": 0.05} | more
    for bench, records in flood(sketch, monkeypatch, least_bytes=0):
        view = bench.window()
        inside = [each for each in records if each[0] >= view.span.start]
        for group in view.results(20):
            if group.partial or group.labels["g"] == "__other__":
                continue
            truth = Counter()
            for _, name, key, weight, _ in inside:
                truth[key] += weight * (name == group.labels["g"])
            truth, listed = +truth, group.result.top
            assert len(listed) == min(20, len(truth))
            assert group.result.error <= 0.05
            least = 0.05 * truth.total()
            heavy = {key for key, weight in truth.items() if weight > least}
            assert heavy <= {item.key for item in listed}
            asked = [*list(truth)[::40], *(key for key, _ in truth.most_common(5))]
            for item in (*listed, *(view.query(key, group.labels) for key in asked)):
                assert item.lower_bound <= truth[item.key] <= item.estimate


def test_spread_stays_exact_when_panes_drop_names(monkeypatch):
    def answers(least_bytes):
        found = []
        for bench, records in flood(SPREAD | {"capacity": 10_000}, monkeypatch, least_bytes):
            view = bench.window()
            found += [
                view.results(),
                [[i.estimate for i in g.result.top] for g in view.results(20)],
            ]
            found += [view.query(key, {"g": group}) for _, group, key, *_ in records[::150]]
            found.append(view.query(records[0][2], {}))
        return found

    assert answers(0) == answers(2**40)


@pytest.mark.parametrize("sketch", [{"type": "frequency", "epsilon": 0.01}, SPREAD], ids=str)
def test_keys_that_come_once_take_a_fraction_of_the_memory(monkeypatch, sketch):
    def memory(least_bytes):
        bench, _ = next(itertools.islice(flood(sketch, monkeypatch, least_bytes), 24, None))
        return bench.snapshot().memory["s", "x"]

    assert memory(0) < 0.6 * memory(2**40)


@pytest.mark.parametrize("sketch", [{"type": "frequency"}, SPREAD | {"capacity": 4096}], ids=str)
def test_a_trail_stores_no_name_of_a_key_that_came_once(sketch):
    bench = Workbench(sketch, windows="5m")
    once = [f"once-{number}" for number in range(1000)]
    bench.take(Rows(once + ["often"] * 200, partners=list(map(str, range(1200)))))
    trail = bench.plan.trails[-1]
    [part] = [p for p in bench.checkpoint(later=MINUTE).parts if p.key.sketch == trail.id]
    stored = load_pane(trail, part.data)
    assert [(item.key, item.lower_bound) for item in stored.sketch.top()] == [("often", 200)]
    assert stored.volumes.tolist() == [1200]
