"""From records to the metrics and the API: which keys are shown, and how."""

import json

import pytest

from consumer.query.snapshot import PublishedState
from consumer.web import api
from consumer.web.api import ApiError
from consumer.web.metrics import snapshot_samples
from tests.support.counted import Counted
from tests.support.workbench import SECOND, Workbench

ANN, BO = "ann@example.org", "bo@example.org"
CROWD = [f"user-{number}" for number in range(3000)]


class Shown:
    def __init__(self, keys, values=None, **sketches):
        self.bench = bench = Workbench(sketches=sketches)
        bench.read(keys, values=values)
        bench.checkpoint(SECOND)
        self.published = PublishedState(bench.config)
        self.published.publish(bench.snapshot())

    def series(self, name="frequency"):
        samples = snapshot_samples(self.published.snapshot)
        return {key: n for each, _, values in samples if each == name for key, n in values.items()}

    def results(self, **parameters):
        return list(api.results(self.published, parameters, self.bench.now)["results"])

    def query(self, **parameters):
        return api.query(self.published, parameters, self.bench.now)


def frequency(**settings):
    return {"type": "frequency", **settings}


def label(key):
    (only,) = Shown([key, key], x=frequency()).series()
    return only


def test_a_key_seen_once_has_no_series_but_is_listed():
    keys = ["once", "twice", "twice", "watched"]
    shown = Shown(keys, x=frequency(watch="watched"))
    assert shown.series() == {"twice": 2, "watched": 1}
    for parameters in ({}, {"top": "5"}):
        assert {item["key"] for item in shown.results(**parameters)[0]["top"]} == set(keys)
    assert Shown(keys, x=frequency(min_count=1)).series().keys() == set(keys)


def test_nor_has_a_heavy_key_seen_once():
    keys, values = ["token", "steady", "steady"], [{"size": 500}, {"size": 300}, {"size": 300}]
    assert Shown(keys, values, x=frequency(weight="value.size")).series() == {"steady": 600}


def test_no_answer_holds_an_address():
    shown = Shown(
        [ANN] * 3 + [BO] * 2,
        [{"to": BO}] * 5,
        x=frequency(field=["partition", "key"], by="value.to"),
        distinct={"type": "cardinality", "by": "value.to"},
        wide={"type": "spread", "of": "value.to", "min_count": 1},
    )
    assert shown.series() == {f'["0","{label(ANN)}"]': 3, f'["0","{label(BO)}"]': 2}
    answers = [
        list(snapshot_samples(shown.published.snapshot)),
        shown.results(top="9"),
        shown.query(sketch="wide", key=ANN),
        api.history(shown.published, {}, shown.bench.now),
    ]
    assert all("__email_" in json.dumps(each) and "@" not in json.dumps(each) for each in answers)


def test_a_window_is_masked_as_soon_as_it_is_built():
    window = Shown([ANN] * 3, [{"to": BO}] * 3, x=frequency(by="value.to")).bench.window()
    answer = window.query(label(ANN), {"to": label(BO)})
    assert answer.estimate == 3
    assert "@" not in repr([answer, window.results(), window.results(5)])


def test_redact_false_shows_them_from_the_same_stored_sketch():
    masked, clear = (Shown([ANN, ANN], x=frequency(**more)) for more in ({}, {"redact": False}))
    assert clear.series() == {ANN: 2}
    assert clear.bench.plan.sketches[0].id == masked.bench.plan.sketches[0].id


@pytest.mark.parametrize("form", [str, label])
def test_look_ups_and_watch_take_clear_text_or_the_label(form):
    shown = Shown(
        [ANN] * 3 + ["heavy"] * 9,
        [{"to": BO}] * 2 + [{"to": "x"}] * 10,
        x=frequency(by="value.to"),
        watching=frequency(top=1, watch=[form(ANN), form(BO)]),
        seen={"type": "membership"},
    )
    assert shown.query(sketch="x", key=form(ANN))["estimate"] == 3
    assert shown.query(sketch="x", label=form(ANN), **{"by.to": form(BO)})["estimate"] == 2
    assert shown.query(sketch="seen", key=form(ANN))["seen"]
    top = shown.results(sketch="watching")[0]["top"]
    assert {k["key"]: k["estimate"] for k in top} == {"heavy": 9, label(ANN): 3, label(BO): 0}


def test_the_bounds_hold_for_the_label_of_a_key_that_the_sketch_no_longer_names():
    shown = Shown([ANN] * 5 + CROWD[:40] * 30, x=frequency(epsilon=0.1), y={"type": "membership"})
    answer = shown.query(sketch="x", label=label(ANN))
    assert answer["lower_bound"] == 0
    assert answer["estimate"] >= 5
    with pytest.raises(ApiError):
        shown.query(sketch="y", label=label(ANN))


def test_a_watched_key_that_never_came_is_not_a_topic_s_hottest():
    shown = Shown(CROWD, x=frequency(watch="absent"))
    [row] = api.topics(shown.published, {}, shown.bench.now)["topics"]
    assert "key" not in row


def test_ignored_keys_do_not_crowd_out_a_scanner():
    keys, values = ["crawler"] * 9 + ["scanner"] * 5, [{"to": number} for number in range(14)]
    alerts = {"spread": 5, "ignore": "crawler"}
    shown = Shown(keys, values, x={"type": "spread", "of": "value.to", "top": 1, "alerts": alerts})
    assert [breach.key for breach in shown.published.snapshot.breaches()] == [b"scanner"]


def test_an_alert_keeps_a_group_s_label_that_is_named_like_one_of_its_own():
    sketch = {"type": "cardinality", "by": "value.topic", "alerts": {"limit": 0}}
    samples = snapshot_samples(
        Counted({"x": sketch}, ["a"], [{"topic": "news"}]).published.snapshot
    )
    [labels] = [labels for name, labels, _ in samples if name == "alert_over_limit"]
    assert (labels["topic"], labels["exported_topic"]) == ("t", "news")
