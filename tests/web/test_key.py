"""From what a person types to the key that they mean, and its answers."""

import json

import pytest

from consumer.metric import ALERTS
from consumer.records import Skip
from consumer.state.checkpoint import GapReason
from consumer.web import api
from consumer.web.api import ApiError, key
from tests.support.counted import ANN, LONG, Counted

FREQUENCY = {"type": "frequency"}
LIKE_A_DIGEST = "507f1f77bcf86cd799439011"
AWKWARD = ["plain", "plain ", "", "tab\t", "tab\\x09", LONG, "\0" * 150, ANN, LIKE_A_DIGEST]


def ask(counted, sketch="x", **parameters):
    return key(counted.published, {"sketch": sketch, **parameters}, counted.clock())


def firsts(found, member="estimate"):
    """By sketch, the answer of its first window. None where the sketch cannot be asked."""
    return {s["sketch"]: s.get("windows", [{}])[0].get(member) for s in found["sketches"]}


@pytest.mark.parametrize("settings", [{}, {"redact": True}, {"redact": False}])
def test_a_key_is_found_as_it_is_shown_and_as_records_have_it(settings):
    keys = [each for count, each in enumerate(AWKWARD, 1) for _ in range(count)]
    counted = Counted({"x": FREQUENCY | settings}, keys)
    top = next(api.results(counted.published, {"top": "99"}, counted.clock())["results"])["top"]
    assert len(top) == len(AWKWARD)
    for item in top:
        label, count = item["key"], item["estimate"]
        questions = [{"label": label}, {"text": label}]
        if (text := AWKWARD[count - 1]) != "tab\\x09":  # which is also the label of another key
            questions.append({"text": text})
        if label.strip() != "plain":
            questions.append({"text": f" {label} "})
        for question in questions:
            found = ask(counted, **question)
            assert (found["key"], firsts(found)) == (label, {"x": count}), question


def test_a_key_that_is_not_there_is_given_trimmed_and_safe():
    counted = Counted({"x": FREQUENCY, "hidden": FREQUENCY | {"redact": True}}, ["a"])
    assert ask(counted, text=" b ")["key"] == "b"
    assert ask(counted, text=ANN)["key"].startswith("__email_")
    assert ask(counted, "hidden", text=LIKE_A_DIGEST)["key"] != LIKE_A_DIGEST


def test_a_label_gives_no_answer_where_it_does_not_tell_the_key():
    sketches = {
        "x": FREQUENCY,
        "nets": FREQUENCY | {"prefix": 24},
        "hidden": FREQUENCY | {"redact": True},
        "elsewhere": FREQUENCY | {"field": "partition"},
    }
    counted = Counted(sketches, ["192.0.2.1"] * 3 + ["192.0.2.2"])
    everywhere = {"x": 3, "nets": 4, "hidden": 3}
    assert firsts(ask(counted, label="192.0.2.1")) == everywhere
    for name in everywhere:
        assert firsts(ask(counted, name, text="192.0.2.1 ")) == everywhere
    assert ask(counted, "nets", text="192.0.2.1")["key"] == "192.0.2.1"
    assert firsts(ask(counted, "nets", label="192.0.2.0/24")) == {
        "x": None,
        "nets": 4,
        "hidden": None,
    }
    digest = ask(counted, "hidden", text="192.0.2.1")["key"]
    assert firsts(ask(counted, "hidden", label=digest)) == {"x": None, "nets": None, "hidden": 3}
    assert firsts(ask(counted, text="banana")) == {"x": 0, "nets": None, "hidden": 0}
    with pytest.raises(ApiError, match="counts networks"):
        ask(counted, "nets", text="banana")


def test_an_overfull_filter_does_not_decide_whether_spaces_belong_to_a_key():
    sketches = {"x": FREQUENCY, "seen": {"type": "membership", "capacity": 10}}
    counted = Counted(sketches, [f"k{n}" for n in range(3000)])
    assert ask(counted, text=" stranger ")["key"] == "stranger"


def test_a_mask_is_followed_into_other_sketches_and_never_given_away():
    sketches = {
        "x": FREQUENCY,
        "clear": FREQUENCY | {"redact": False, "alerts": {"limit": 1}},
        "seen": {"type": "membership"},
    }
    counted = Counted(sketches, [ANN] * 2)
    found = ask(counted, label=ask(counted, text=ANN)["key"])
    assert (firsts(found)["clear"], firsts(found, "seen")["seen"]) == (2, True)
    assert "@" not in json.dumps(found)
    assert [breach["key"] for breach in found["sketches"][1]["breaches"]] == [found["key"]]
    stranger = ask(counted, label=ask(counted, text="bo@example.org")["key"])
    assert [s["sketch"] for s in stranger["sketches"] if "windows" in s] == ["x"]


def test_the_bound_of_a_key_below_a_spread_floor_holds():
    partners = {f"k{n}": n for n in range(1, 120)}
    pairs = [(name, {"to": to}) for name, count in partners.items() for to in range(count)]
    sketch = {"type": "spread", "of": "value.to", "capacity": 512, "windows": ["1m"]}
    counted = Counted({"x": sketch}, *map(list, zip(*pairs, strict=True)))
    answers = {name: ask(counted, label=name)["sketches"][0]["windows"][0] for name in partners}
    assert all("fewer_than" in each for each in answers.values() if each["estimate"] == 0)
    holds = [partners[name] < a["fewer_than"] for name, a in answers.items() if "fewer_than" in a]
    assert len(holds) > 80
    assert sum(holds) >= 0.99 * len(holds)


def test_breaches_are_given_with_any_window_of_their_sketch():
    counted = Counted({"x": FREQUENCY | {"alerts": {"limit": 2}}}, ["a"] * 3 + ["b"])
    [breach] = api.results(counted.published, {"window": "5m"}, counted.clock())["breaches"]
    expected = {"key": "a", "alert": "over_limit", "window": "1m", "value": 3, "threshold": 2}
    assert expected.items() <= breach.items()
    assert [ask(counted, text=k)["sketches"][0]["breaches"] for k in "ab"] == [[breach], []]


def test_a_group_is_found_by_a_label_whose_mask_was_cut_off():
    counted = Counted({"x": FREQUENCY | {"by": "value.to"}}, ["a"], [{"to": "\0" * 90 + ANN}])
    [group] = ask(counted, text="a")["sketches"][0]["groups"]
    assert group["estimate"] == 1


def test_the_page_has_words_for_every_reason(serve):
    words = serve().get("/page/words.js").body.decode()
    names = {*GapReason, *Skip, *(alert.id for alert in ALERTS[:5])}
    assert [name for name in names if f"\n  {name}: " not in words] == []
