"""Panes drop what their neighbours hold, in memory and in what is written. No answer changes."""

import numpy as np
import pytest

from consumer.records import Rows
from consumer.windows import cost as thinning
from consumer.windows.plan import SketchPlan
from tests.support.workbench import MINUTE, NOON, SECOND, Workbench
from tests.windows.test_parts import compacted

MEMBERSHIP = {"type": "membership", "capacity": 2000}
SPREAD = {"type": "spread", "of": "value.partner", "capacity": 200}
DUPLICATES = {"type": "duplicates", "capacity": 100}


@pytest.fixture(autouse=True)
def thin_small_rings_too(monkeypatch):
    monkeypatch.setattr(thinning, "LEAST_GROWTH_BYTES", 0)


def story(sketch, windows, step):
    """Traffic that swells, pauses and drifts, with stragglers, early stamps and restarts."""
    bench, chance, answers = Workbench(sketch, windows=windows), np.random.default_rng(1), []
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
        bench, chance = Workbench(sketch, windows="1h"), np.random.default_rng(2)
        for _ in range(100):
            keys = list(map(str, chance.integers(population, size=1000)))
            bench.take(Rows(keys, partners=keys))
            bench.checkpoint(later=2 * MINUTE)
            snapshot = bench.snapshot()
        return snapshot.memory["s", "x"]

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
