import hashlib

import numpy as np
import pytest

from consumer.records import Rows
from consumer.survey.cost import SketchTraffic, sketch_cost
from tests.support.workbench import DAY, MINUTE, NOON, SECOND, Workbench, sliced

RATE, INTERVAL = 300, 5 * SECOND
QUIET = {"alerts": False}  # the gauge of memory leaves out what alerts keep


@pytest.mark.parametrize(
    "sketch",
    [
        {"type": "frequency"},
        {"type": "cardinality"},
        {"type": "membership", "history": "1m", "capacity": 100_000},
        {"type": "spread", "of": "value.partner", "capacity": 4096},
        {"type": "duplicates", "capacity": 4096},
    ],
    ids=lambda sketch: sketch["type"],
)
def test_predicted_bytes_are_near_those_of_all_distinct_keys(sketch):
    bench, written = Workbench(sketch | QUIET, windows="1m", now=NOON + 300), []
    for second in range(180):
        keys = [f"{(second * RATE + n) * 2_654_435_761 % 2**32:x}" for n in range(RATE)]
        bench.take(Rows(keys, partners=keys))
        bench.now += SECOND
        if second % 5 == 4:
            written.append(sum(len(part.data) for part in bench.checkpoint().parts))

    cost = sketch_cost(bench.plan.sketches[0], INTERVAL, 0, SketchTraffic.of_new_keys(RATE, 1))
    written_a_day = sum(written) / len(written) * DAY / INTERVAL
    assert 0.5 < cost.written_bytes_a_day / written_a_day < 2
    assert 0.5 < cost.memory_bytes / bench.snapshot().memory["s", "x"] < 2


@pytest.mark.parametrize(
    ("sketch", "population"),
    [
        ({"type": "membership", "history": "2h", "capacity": 10_000}, 10_000),
        ({"type": "spread", "of": "value.partner", "capacity": 1024}, 2**60),
        ({"type": "duplicates", "capacity": 1024}, 2**60),
    ],
    ids=str,
)
def test_predicted_memory_is_near_that_of_thinned_panes(monkeypatch, sketch, population):
    monkeypatch.setattr("consumer.query.panes.LEAST_GROWTH_BYTES", 0)
    bench, chance = Workbench(sketch | QUIET, windows="1h"), np.random.default_rng(1)
    sizes = []
    for _ in range(120):
        keys = [f"{number % 2**32:x}" for number in chance.integers(population, size=1200)]
        bench.take(Rows(keys, partners=keys))
        bench.checkpoint(later=2 * MINUTE)
        sizes.append(bench.snapshot().memory["s", "x"])
    plan, memory = bench.plan.sketches[0], np.mean(sizes[-20:])  # it falls at each thinning
    cost = sketch_cost(plan, 2 * MINUTE, 0, SketchTraffic.of_new_keys(10, 1))
    assert 0.5 < cost.memory_bytes / memory < 2


def test_panes_that_are_longer_than_the_history_are_predicted_whole():
    [plan] = Workbench({"type": "membership", "history": "1h"}, windows="7d").plan.sketches
    panes = plan.layout.rings[0].pane_count * plan.aggregator.cost().memory.full
    assert sketch_cost(plan, INTERVAL, 0, SketchTraffic.of_new_keys(1000, 1)).memory_bytes >= panes


@pytest.mark.parametrize(
    "sketch", [{"type": "frequency"}, {"type": "spread", "of": "value.p"}], ids=str
)
@pytest.mark.parametrize("skew", [1.01, 1.5])
def test_a_sample_predicts_grouped_long_keys_within_a_factor_of_two(sketch, skew):
    bench = Workbench(sketch | QUIET | {"by": "value.g"}, windows="1m", now=NOON + 300)
    chance, written = np.random.default_rng(1), []

    def rows(count):
        keys = [hashlib.sha512(b"%d" % n).hexdigest() for n in chance.zipf(skew, count)]
        return Rows(keys, partners=keys, by=(list(map(str, chance.integers(10, size=count))),))

    for second in range(90):
        bench.take(rows(RATE))
        bench.now += SECOND
        if second % 5 == 4:
            written.append(sum(len(part.data) for part in bench.checkpoint().parts))

    traffic = SketchTraffic.like(
        [(sliced(rows(3000), 0, 3000), RATE / 3000)], bench.plan.sketches[0]
    )
    cost = sketch_cost(bench.plan.sketches[0], INTERVAL, 0, traffic)
    assert 0.8 < cost.memory_bytes / bench.snapshot().memory["s", "x"] < 2
    assert 0.8 < cost.written_bytes_a_day / (np.mean(written) * DAY / INTERVAL) < 2


KEYS = {
    "drawn evenly": lambda chance, count: chance.integers(50_000, size=count),
    "a long tail": lambda chance, count: chance.zipf(1.3, count),
    "sessions": lambda chance, count: np.arange(count) // 20 + chance.integers(100, size=count),
    "hot and new": lambda chance, count: np.arange(count) * (chance.random(count) < 0.1),
}


@pytest.mark.parametrize("draw", KEYS.values(), ids=KEYS)
def test_a_sample_predicts_the_distinct_keys_of_shorter_and_longer_times(draw):
    keys, [plan] = draw(np.random.default_rng(1), 100 * 7200), Workbench().plan.sketches
    sample = sliced(Rows(list(map(str, keys[:20_000]))), 0, 20_000)
    traffic = SketchTraffic.like([(sample, 100 / 20_000)], plan)
    for seconds in (5, 120, 7200):
        [predicted] = traffic.keys_in(seconds * SECOND)
        assert 0.8 < predicted / len(np.unique(keys[: 100 * seconds])) < 2


@pytest.mark.parametrize(
    "sketch",
    [{"type": "frequency"}, {"type": "spread", "of": "value.p"}, {"type": "cardinality"}],
    ids=lambda sketch: sketch["type"],
)
def test_a_sample_of_short_keys_predicts_a_little_more_than_is_written(sketch):
    bench, written = Workbench(sketch | QUIET, windows="5m", now=NOON + 300), 0
    chance = np.random.default_rng(1)

    def rows(count):
        keys, partners = (list(map(str, chance.zipf(1.2, count) % 10**5)) for _ in range(2))
        return Rows(keys, partners=partners if "of" in sketch else None)

    for second in range(60):
        bench.take(rows(100))
        bench.now += SECOND
        if second % 5 == 4:
            written += sum(len(part.data) for part in bench.checkpoint().parts)

    [plan] = bench.plan.sketches
    traffic = SketchTraffic.like([(sliced(rows(5000), 0, 5000), 100 / 5000)], plan)
    cost = sketch_cost(plan, INTERVAL, 0, traffic)
    assert 1 <= cost.written_bytes_a_day / (written * DAY / MINUTE) < 1.5


def test_a_history_is_predicted_by_the_keys_that_come_and_not_by_its_capacity():
    keys = list(map(str, np.random.default_rng(1).integers(20_000, size=20_000)))

    def memory(capacity):
        sketch = {"type": "membership", "history": "7d", "capacity": capacity}
        [plan] = Workbench(sketch, windows="1h").plan.sketches
        traffic = SketchTraffic.like([(sliced(Rows(keys), 0, len(keys)), 100 / len(keys))], plan)
        return sketch_cost(plan, INTERVAL, 0, traffic).memory_bytes

    assert memory(10**6) == memory(10**7) < 10**7
