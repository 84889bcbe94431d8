"""Stored panes are a contract. Release 0.2.0 wrote golden/1; never rewrite a golden file."""

import json
from pathlib import Path

import pytest
import zstandard

from consumer.masking import CLEAR
from consumer.query.window import WindowResult
from consumer.runtime import SketchwatchError
from consumer.windows.pane import Pane, dump_pane, load_pane
from tests.support.workbench import Workbench
from tests.windows.pane_cases import CASES, answers, checkpoint_of

GOLDEN = Path(__file__).parent / "golden"
ANSWERS = json.loads((GOLDEN / "1" / "answers.json").read_text())


def parts(name, *starts):
    benches = [Workbench(CASES[name], windows="1h") for _ in starts]
    return benches[0].plan.sketches[0], *map(checkpoint_of, benches, starts)


def includes(found, expected):
    """Results may gain figures."""
    if isinstance(expected, dict):
        return all(includes(found[name], value) for name, value in expected.items())
    if isinstance(expected, list):
        return len(found) == len(expected) and all(map(includes, found, expected))
    return found == pytest.approx(expected)


@pytest.mark.parametrize("name", ANSWERS)
@pytest.mark.parametrize("layout", "12")
def test_a_golden_pane_reads_as_it_did_and_merges_with_new_ones(layout, name):
    plan, same, later = parts(name, 0, 40)
    old = load_pane(plan, (GOLDEN / layout / f"{name}.bin").read_bytes())
    for pane in old, load_pane(plan, dump_pane(old)):
        window = WindowResult("s", "all", None, pane, CLEAR, past_scale=1)
        assert includes(answers(window.results(3)), ANSWERS[name])

    mixed, new = (
        Pane.merged(plan, [first, load_pane(plan, later)]) for first in (old, load_pane(plan, same))
    )
    assert {n: (g.sketch, g.volume, g.missed) for n, g in mixed.groups.items()} == {
        n: (g.sketch, g.volume, g.missed) for n, g in new.groups.items()
    }


@pytest.mark.parametrize("name", CASES)
def test_layout_2_is_what_we_write(name):
    _, data = parts(name, 0)
    golden = (GOLDEN / "2" / f"{name}.bin").read_bytes()
    assert zstandard.decompress(data) == zstandard.decompress(golden)


@pytest.mark.parametrize("keep", [0, 1, 20, -1])
def test_a_damaged_pane_is_named(keep):
    plan, data = parts("spread-by", 0)
    with pytest.raises(SketchwatchError, match="pane of sketch x cannot be read"):
        load_pane(plan, zstandard.compress(zstandard.decompress(data)[:keep]))
