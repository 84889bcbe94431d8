"""Following a key on the page, over real sketches."""

import shlex

import pytest
from playwright.sync_api import expect

from tests.support.browser import CLIPBOARD, PHONE, fits_its_width, look_up
from tests.support.counted import ANN, LONG, Counted

pytestmark = pytest.mark.server

FREQUENCY = {"type": "frequency"}
LAPTOP = {"viewport": {"width": 1280, "height": 800}}


@pytest.fixture
def show(serve, visit):
    return lambda counted, fragment="stream=s", **options: visit(
        f"{serve(counted.published, counted.clock).url}/#{fragment}", **options
    )


def test_no_spelling_of_a_key_gives_a_false_zero(show):
    keys = ["a"] * 2 + ["tab\t"] * 3 + [LONG] * 4 + [ANN] * 5 + ["spaced "] * 6
    page = show(Counted({"x": FREQUENCY, "hidden": FREQUENCY | {"redact": True}}, keys))
    expect(look_up(page, "a ").locator("strong")).to_have_text(["2"] * 4)
    expect(look_up(page, "spaced ").locator("h2 mark")).to_be_visible()
    for name in ("x", "hidden"):
        page.locator("nav a", has_text=name).first.click()
        expect(page.locator("h1")).to_have_text(name)
        for label, count in zip(
            page.locator("tbody .key").all_text_contents(), "65432", strict=True
        ):
            expect(look_up(page, label).locator("strong").first).to_have_text(count)
    expect(page.locator("#answer section").first).to_contain_text("Cannot tell from this label")
    look_up(page, "漢" * 5000)
    expect(page.get_by_role("alert")).to_contain_text("too long")


def test_a_key_is_found_in_another_group_and_the_group_stays_put(show):
    regions = [{"region": "eu"}] * 5 + [{"region": "us"}] * 3
    counted = Counted({"x": FREQUENCY | {"by": "value.region"}}, ["a"] * 5 + ["b"] * 3, regions)
    page = show(counted)
    answer = look_up(page, "b")
    expect(answer.locator("strong")).to_have_text(["3", "3"])
    counted.add(["b"] * 9, [{"region": "us"}] * 9)
    expect(answer.locator(".chips a")).to_have_text(["us12"])
    expect(page.locator("tbody .key")).to_have_text(["a"])
    answer.locator(".chips a").click()
    expect(page.locator("tbody .key")).to_have_text(["b"])


def test_a_key_below_the_floor_has_fewer_partners_and_not_none(show):
    sketch = {"type": "spread", "of": "value.to", "capacity": 16}
    page = show(Counted({"x": sketch}, ["wide"] * 900 + ["a"], [{"to": n} for n in range(901)]))
    expect(page.locator("#heading")).to_contain_text("Distinct value.to for each key")
    expect(look_up(page, "a").locator("strong").first).to_contain_text("Fewer than")


def test_an_address_outlives_a_reload_and_each_sketch_says_why_it_cannot_tell(show):
    sketches = {
        "nets": FREQUENCY | {"prefix": 24},
        "x": FREQUENCY,
        "other": FREQUENCY | {"field": "partition"},
    }
    page = show(Counted(sketches, ["192.0.2.1"] * 3 + ["192.0.2.2"]))
    answer = look_up(page, "192.0.2.1")
    expect(answer.locator("h2")).to_have_text("192.0.2.1")
    page.reload()
    expect(answer.locator("strong")).to_have_text(["4", "4", "3", "3"])
    expect(answer.get_by_text("Counted as")).to_have_text("Counted as 192.0.2.0/24")
    page.locator("tbody .key").click()
    expect(answer).to_contain_text("Cannot tell from a network")
    page.locator("nav").get_by_role("link", name="x frequency").click()
    expect(page.locator("h1")).to_have_text("x")
    expect(look_up(page, "banana")).to_contain_text("This is no IP address")
    page.locator("nav").get_by_role("link", name="other").click()
    expect(page.locator("#notices")).to_contain_text("other cannot tell about banana")


def test_an_overfull_filter_cannot_tell(show):
    sketch = {"type": "membership", "capacity": 10}
    answer = look_up(show(Counted({"x": sketch}, [f"k{n}" for n in range(3000)])), "stranger")
    expect(answer.locator("strong")).to_have_text(["Cannot tell"] * 2)
    expect(answer).to_contain_text("raise capacity")


def test_rows_keep_their_places_under_the_pointer(show):
    counted = Counted({"x": FREQUENCY | {"top": 2}}, ["a"] * 3 + ["b"] * 2)
    page = show(counted)
    keys = page.locator("tbody .key")
    keys.first.hover()
    counted.add(["b"] * 7 + ["c"] * 5)
    expect(page.locator("tbody tr").nth(1).locator(".number").first).to_have_text("9")
    assert keys.all_text_contents() == ["a", "b", "c"]
    expect(page.locator(".gone .key")).to_have_text("a")
    page.locator("h1").hover()
    expect(keys).to_have_text(["b", "c"])


def test_a_link_to_what_is_not_there_says_so(show):
    page = show(Counted({"x": FREQUENCY | {"by": "value.region"}}, ["a"], [{"region": "eu"}]))
    for fragment, says in {
        "stream=gone": "There is no stream “gone”",
        "sketch=gone": "There is no sketch “gone”",
        "window=2h": "There is no window “2h”",
        "key=a&key_sketch=gone": "sketch, gone, is not there",
        'group=["us"]': "This group is not in this window",
    }.items():
        page.evaluate("fragment => location.hash = fragment", fragment)
        expect(page.locator("body")).to_contain_text(says)
    expect(page.locator("tbody .key")).to_have_count(0)


def test_the_address_holds_the_key_but_never_its_hidden_text(show):
    sketches = {"x": FREQUENCY, "other": {"type": "cardinality", "field": "partition"}}
    page = show(Counted(sketches, ["a"] * 2 + [ANN] * 3))
    count = page.locator("#answer strong").first
    page.get_by_role("link", name="a", exact=True).click()
    expect(count).to_have_text("2")
    look_up(page, ANN)
    expect(page.locator("#spoken")).to_contain_text("x, 1m: 3.")
    assert "key=__email_" in page.url
    assert "example" not in page.url + page.title()
    page.go_back()
    expect(count).to_have_text("2")
    page.go_forward()
    page.get_by_role("link", name="other").click()
    page.reload()
    expect(page.locator("h1")).to_have_text("other")
    expect(count).to_have_text("3")
    page.get_by_label("Stop following").click()
    expect(page.locator("#answer")).to_be_hidden()


@pytest.mark.parametrize("screen", [PHONE, LAPTOP])
def test_a_click_shows_the_answer_with_its_alert_and_a_safe_command(show, screen):
    key = "it's $(x) `y` " + "z" * 120
    keys = [f"busy-{n}" for n in range(30)] * 5 + [key] * 4
    sketch = FREQUENCY | {"top": 40, "baseline": "5m", "alerts": {"limit": 3}}
    page = show(Counted({"x": sketch}, keys), **CLIPBOARD, **screen)
    row = page.locator("tbody tr").last
    expect(row).to_contain_text("Over limit, pending")
    for _ in range(2):
        row.locator(".key").click()
        expect(page.locator("#answer strong").first).to_be_in_viewport()
    expect(page.locator(".verdict")).to_have_text("Unusual: it was absent in the 5 min before.")
    expect(page.locator("#answer .badge")).to_have_text("Over limit, pending")
    assert fits_its_width(page)
    page.get_by_role("button", name="Copy").click()
    expect(page.get_by_role("button", name="Copied")).to_be_visible()
    command = page.evaluate("navigator.clipboard.readText()")
    assert shlex.split(command)[2:8] == ["--stream", "s", "--sketch", "x", "--key", key]


def test_the_box_is_near_and_the_focus_stays_with_its_key(show):
    counted = Counted({"x": FREQUENCY}, ["a", "a", "b"])
    page = show(counted)
    keys = page.locator("tbody .key")
    expect(keys).to_have_text(["a", "b"])
    for _ in range(2):
        page.keyboard.press("Tab")
    expect(page.get_by_label("Look up any key")).to_be_focused()
    keys.first.focus()
    counted.add(["b"] * 5)
    expect(keys).to_have_text(["b", "a"])
    expect(keys.last).to_be_focused()


def test_ratios_are_shown_as_percentages_with_their_counts(show):
    sketch = {"type": "ratio", "when": {"value.status": {"gte": 500}}}
    values = [{"status": 500 if n < 73 or n > 197 else 200} for n in range(200)]
    page = show(Counted({"x": sketch}, ["worst"] * 100 + ["fine"] * 98 + ["new"] * 2, values))
    expect(page.locator("#heading")).to_contain_text("for each key, matching on value.status")
    numbers = ["73%≥ 52%", "73of 100", "100%≥ 1%", "2of 2"]
    expect(page.locator("tbody .number")).to_have_text(numbers)
    expect(look_up(page, "fine").locator("dd").first).to_contain_text("0% 0 of 98")
