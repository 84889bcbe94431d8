"""Which keys a frequency sketch shows."""

import pytest

from consumer.config.load import load_text
from consumer.web.documents import results_document
from tests.support.config import refusal, sketch_of
from tests.support.workbench import Workbench, counts


def reading_of(keys, weights=None, **settings):
    bench = Workbench({"type": "frequency", **settings})
    bench.read(keys, values=weights and [{"cost": weight} for weight in weights])
    bench.checkpoint(later=1000)
    return bench.config.streams[0].sketches[0].aggregator, bench.reading()


@pytest.mark.parametrize("unit", [2**-30, 2**-4, 1, 2**20])
def test_the_unit_of_the_weights_does_not_change_which_keys_are_shown(unit):
    weights = [2 * unit, 2 * unit, unit, 0]
    frequency, result = reading_of(["a", "a", "b", "free"], weights, weight="value.cost")
    assert counts(result) == {"a": 4 * unit, "b": unit}
    assert [item.key for item in result.top if frequency.has_series(result, item)] == ["a"]


def test_a_top_above_1000_gives_that_many_keys():
    _, result = reading_of([f"key-{n}" for n in range(2500)], top=2000, epsilon=0.0005)
    assert len(result.top) == 2000


def test_a_min_share_that_is_set_holds_under_any_top():
    keys = ["heavy"] * 500 + [f"key-{n}" for n in range(1500)]
    _, result = reading_of(keys, top=2000, epsilon=0.0005, min_share=0.001)
    assert counts(result) == {"heavy": 500}


@pytest.mark.parametrize(
    ("settings", "words"),
    [
        ("type: frequency, top: 2000", ["at most 1,000", "epsilon: 0.0005"]),
        ("type: frequency, top: 300, epsilon: 0.01", ["at most 100", "epsilon: 0.0033"]),
        ("type: spread, of: value.path, top: 17, capacity: 16", ["at most 16", "capacity"]),
    ],
)
def test_a_top_that_the_sketch_cannot_fill_is_refused(settings, words):
    text = f"streams: {{s: {{topics: t, sketches: {{x: {{{settings}}}}}}}}}"
    message = refusal(load_text, text, needs_kafka=False)
    assert all(each in message for each in [".top", *words])


@pytest.mark.parametrize("settings", ["top: 1000", "top: 300, epsilon: 0.0033", "epsilon: 0.5"])
def test_a_top_that_fits_or_is_the_default_is_accepted(settings):
    assert sketch_of(settings).aggregator.top in (10, 300, 1000)


@pytest.mark.parametrize(("top", "is_cut"), [(10, False), (100, True)])
def test_the_api_says_when_top_asks_for_more_keys_than_are_held(top, is_cut):
    bench = Workbench({"type": "frequency", "epsilon": 0.05})
    bench.read([f"key-{n}" for n in range(200)])
    bench.checkpoint()
    [result] = results_document([bench.window()], None, top)["results"]
    note = "Only 20 keys are held by name. Lower epsilon to see more."
    assert (len(result["top"]), result.get("notes")) == ((20, [note]) if is_cut else (10, None))
