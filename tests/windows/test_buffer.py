"""Where batches end changes nothing that is stored."""

import numpy as np
import pyarrow as pa
import pytest

from consumer.records import Rows
from consumer.windows import writer
from consumer.windows.pane import dump_pane
from consumer.windows.plan import plan_streams
from consumer.windows.writer import PaneBuffer
from tests.support.records import config_of
from tests.windows.pane_cases import CASES

NOON, COUNT = 1_780_315_200_000, 4000
_random = np.random.default_rng(0)
KEYS, PARTNERS, FIRST, SECOND = (
    pa.array(map(str, _random.zipf(1.2, COUNT) % most), pa.binary()) for most in (900, 50, 4, 3)
)
WEIGHTS, TIMES = _random.random(COUNT), NOON + _random.integers(5000, size=COUNT)


@pytest.fixture(autouse=True)
def small_chunks(monkeypatch):
    monkeypatch.setattr(writer, "CHUNK_ROWS", 1000)


def drained(sketches, batch, windows=("1m", "5m"), times=TIMES):
    """For each sketch, its panes by ring and start."""
    config = config_of(sketches, windows=windows)
    buffers = list(map(PaneBuffer, plan_streams(config, 7)[0].sketches))
    for start in range(0, COUNT, batch):
        indexes, cache = np.arange(start, min(start + batch, COUNT)), {}
        for buffer, sketch in zip(buffers, sketches.values(), strict=True):
            weights, by = WEIGHTS if "weight" in sketch else None, (FIRST, SECOND)
            rows = Rows(KEYS, weights, PARTNERS, by if "by" in sketch else ())
            buffer.add(rows.take(indexes), times[indexes], NOON, cache)
    return [buffer.drain(NOON) for buffer in buffers]


def test_batching_changes_no_byte():
    first, *others = (
        [{at: dump_pane(pane) for at, pane in panes.items()} for panes in drained(CASES, batch)]
        for batch in (COUNT, 1000, 333, 71)
    )
    assert min(map(len, first)) >= 4
    assert others == [first] * 3


@pytest.mark.parametrize("order", [1, -1])
def test_sketches_that_share_a_field_store_what_each_would_alone(order):
    cases = CASES | {"keyed": CASES["cardinality"] | {"keyed": True}}
    names = ("cardinality", "keyed", "duplicates", "membership-by", "spread")
    sketches = {name: cases[name] for name in names[::order]}
    for (name, sketch), together in zip(sketches.items(), drained(sketches, 500), strict=True):
        (alone,) = drained({name: sketch}, 500)
        assert list(map(dump_pane, together.values())) == list(map(dump_pane, alone.values()))


def test_every_ring_gains_just_the_records_of_each_pane():
    times = (
        NOON - (np.random.default_rng(1).random(COUNT) ** 6 * 86_400_000).astype(int) // 9000 * 9000
    )
    sketch = CASES["cardinality"] | {"windows": ["1m", "1h", "24h", "day"]}
    (panes,) = drained({"it": sketch}, COUNT, times=times)
    for ring in {ring for ring, _ in panes}:
        starts, counts = np.unique([ring.start_of(t) for t in times.tolist()], return_counts=True)
        truth = {s: n for s, n in zip(starts, counts, strict=True) if s >= ring.horizon(NOON)}
        assert {s: pane.volumes.sum() for (r, s), pane in panes.items() if r == ring} == truth


@pytest.mark.parametrize("repeats", [1, 3], ids=["few", "many"])
def test_records_from_a_given_time_stay_behind_until_it_has_passed(monkeypatch, repeats):
    monkeypatch.setattr(writer, "CHUNK_ROWS", 10 * COUNT)
    (plan,) = plan_streams(config_of({"it": CASES["cardinality"]}, windows=["1h"]), 7)[0].sketches
    buffer = PaneBuffer(plan)
    for _ in range(2):
        for _ in range(repeats):
            buffer.add(Rows(KEYS[:1500]), TIMES[:1500], NOON, {})
        assert buffer.drain(NOON, until=NOON) == {}
    (pane,) = buffer.drain(NOON + 120_000, until=NOON + 120_000).values()
    assert pane.volumes.tolist() == [3000 * repeats]
