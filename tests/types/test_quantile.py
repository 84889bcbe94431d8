"""Quantiles from records, through stored parts, several writers and a restart."""

import json

import numpy as np
import pytest
from click.testing import CliRunner

from consumer.cli.scan import scan
from consumer.masking import CLEAR
from consumer.query.panes import PaneStore
from consumer.query.window import WindowResult
from consumer.state.checkpoint import Checkpoint
from consumer.windows.plan import plan_streams
from consumer.windows.writer import PartWriter
from tests.support.records import batch_of, config_of, extractor_of

NOON = 1_780_315_200_000
QUANTILES = [0, 0.5, 0.9, 0.99, 0.999, 1]
SKETCH = {"type": "quantile", "field": "value.millis", "quantiles": QUANTILES}


def plan_of(sketch):
    return plan_streams(config_of({"it": sketch}, windows="1h"), 7)[0].sketches[0]


def results(plan, parts, now):
    """What a reader that has just started makes of the parts."""
    store = PaneStore(plan)
    for part in parts:
        store.put(part)
    (stretch,) = plan.layout.windows_at(now)
    return WindowResult("s", "1h", None, store.window(stretch.panes), CLEAR).results()


def test_heavy_tails_are_within_the_error_across_writers_and_restarts():
    sketch = SKETCH | {"by": "value.route", "max_groups": 2}
    plan, extractor = plan_of(sketch), extractor_of({"it": sketch})
    random = np.random.default_rng(0)
    shapes = {
        "/a": lambda: random.pareto(0.8, 300),
        "/b": lambda: random.standard_cauchy(200),
        "/c": lambda: random.lognormal(5, 3, 50),
    }
    writers, parts = [PartWriter(plan, 5000) for _ in range(3)], {}
    truth = {route: [] for route in shapes}
    for turn in range(60):
        now, writer = NOON + turn * 5000, writers[turn % 3]
        values = [{"route": r, "millis": n} for r, draw in shapes.items() for n in draw().tolist()]
        for value in values:
            truth[value["route"]].append(value["millis"])
        rows = extractor.extract(batch_of(values)).rows["it"]
        writer.buffer.add(rows, np.full(len(rows), now), now, {})
        writer.fill(checkpoint := Checkpoint(), now, seal=False)
        parts |= {part.key: part for part in checkpoint.parts}
        for key in checkpoint.retired:
            del parts[key]
        if turn == 31:
            writers[0] = PartWriter(plan, 5000)

    groups = results(plan, parts.values(), now)
    assert [group.labels["route"] for group in groups] == ["/a", "/b", "__other__"]
    for group, numbers in zip(groups, truth.values(), strict=True):
        exact = np.quantile(numbers, QUANTILES, method="inverted_cdf")
        assert (group.result.volume, group.result.error) == (len(numbers), 0.01)
        assert list(group.result.quantiles) == ["0", "0.5", "0.9", "0.99", "0.999", "1"]
        assert list(group.result.quantiles.values()) == pytest.approx(exact, rel=0.01)


def test_an_empty_window_has_no_quantiles():
    (group,) = results(plan_of(SKETCH), [], NOON)
    assert (group.result.volume, group.result.quantiles) == (0, None)


def test_other_quantiles_keep_the_stored_state_and_another_error_does_not():
    changes = {}, {"quantiles": 0.75}, {"error": 0.02}
    first, second, third = (plan_of(SKETCH | change).id for change in changes)
    assert first == second != third


def test_scan_shows_them(tmp_path):
    sketches = {"latency": {"type": "quantile", "field": "value.millis"}}
    (path := tmp_path / "it.yaml").write_text(
        json.dumps({"streams": {"s": {"sketches": sketches}}})
    )
    lines = [json.dumps({"millis": n}) for n in (*range(1, 101), "slow")]
    out = CliRunner().invoke(scan, ["-c", path, "-"], "\n".join(lines)).stdout
    assert "100 49.9 89.13 98.5 ±1%" in " ".join(out.split())
    assert "1 bad_number" in out
