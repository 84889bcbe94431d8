import re
from dataclasses import replace

import pytest
from playwright.sync_api import expect

from consumer.config.specs import HttpSpec
from consumer.keys import label_of
from consumer.query.snapshot import IngestMetrics, Snapshot
from consumer.state.checkpoint import GapReason
from consumer.types.cardinality import Cardinality, CardinalityResult
from consumer.types.frequency import Frequency, FrequencyResult
from consumer.types.membership import Membership, MembershipResult
from consumer.types.quantile import Quantile, QuantileResult
from consumer.web.server import HttpServer
from tests.support.browser import PHONE, fits_its_width, look_up
from tests.support.published import (
    FILLING,
    HOSTILE_KEYS,
    NOW,
    SPAN,
    FixedWindow,
    counted,
    fully_published,
    published_of,
    view,
)
from tests.support.rig.waiting import wait_for

pytestmark = pytest.mark.server


@pytest.fixture
def visit_sketch(visit):
    """Opens the first sketch, and not the overview."""
    return lambda url, **options: visit(f"{url}/#stream=web", **options)


def test_bars_show_both_bounds_the_share_and_the_usual_level(serve, visit_sketch):
    row = visit_sketch(serve().url).locator("tbody tr").first
    expect(row.locator("td")).to_have_text(["192.0.2.147\u00d7 usual", "", "600≥ 590", "59%"])
    widths = row.locator(".track i").evaluate_all("bars => bars.map(bar => bar.style.width)")
    assert widths == ["100%", "98.33%", "2.08%"]


def test_the_choice_of_sketch_and_group_survives_a_reload(serve, visit_sketch):
    page = visit_sketch(serve().url)
    page.get_by_role("link", name="paths").click()
    expect(page.locator("tbody .key")).to_have_text(["/a", "/b"])
    page.get_by_role("link", name="partial").click()
    page.reload()
    expect(page.locator("tbody .key")).to_have_text(["/a"])


def test_hostile_keys_and_groups_stay_text_on_a_phone(serve, visit_sketch):
    labels = [label_of(key) for key in HOSTILE_KEYS]
    groups = dict.fromkeys(labels, CardinalityResult(1, 1, error=0.0))
    published = published_of(
        view("keys", Frequency(), dict.fromkeys(labels, counted(HOSTILE_KEYS)), by="app"),
        view("users", Cardinality(), groups, by="app"),
    )
    page = visit_sketch(serve(published).url, **PHONE)
    keys = page.locator("tbody .key")
    expect(keys).to_have_count(len(labels))
    assert keys.all_text_contents() == labels
    for index, label in enumerate(labels):
        keys.nth(index).click()
        expect(page.locator("#answer h2")).to_have_text(label)
        expect(page.locator("#answer .chips small").first).to_have_text(str(len(labels) - index))
    assert fits_its_width(page)
    assert page.locator("main, aside").locator("script, img").count() == 0
    page.get_by_role("link", name="users").click()
    expect(page.locator(".groups bdi")).to_have_text(labels)
    expect(page.locator("#figures")).to_contain_text("Only the 12 groups with the most records")
    assert fits_its_width(page)


@pytest.mark.parametrize(
    ("gaps", "says"), [((), "Not seen"), ((GapReason.START,), "Not seen so far")]
)
def test_not_seen_is_certain_only_without_a_gap(serve, visit_sketch, gaps, says):
    reading = MembershipResult(5, estimate=4.0, false_positive_rate=0.001)
    devices = view("devices", Membership(), reading, span=replace(SPAN, gaps=gaps))
    page = visit_sketch(serve(published_of(devices)).url)
    expect(look_up(page, "stranger").locator("strong")).to_have_text(says)


def test_gaps_are_told_in_words_and_an_unread_window_has_no_figure(serve, visit_sketch):
    unread = replace(SPAN, start=SPAN.end, gaps=(GapReason.START,), known=False)
    published = published_of(
        view("keys", Frequency(baseline=300_000), counted(["a"]), span=FILLING, window="day"),
        view("keys", Frequency(baseline=300_000), counted([]), span=unread, window="previous_day"),
    )
    page = visit_sketch(serve(published).url)
    expect(page.locator(".notice").last).to_have_text("Backfill: 25% read, about 9.0 s left")
    expect(page.locator("#notices")).to_contain_text("Kafka deleted records before they were read")
    expect(look_up(page, "b").locator("strong")).to_have_text(["None so far", "Unknown"])
    expect(look_up(page, "a").locator(".verdict")).to_contain_text("baseline is still filling")
    page.get_by_role("link", name="previous day").click()
    expect(page.locator("#figures")).to_contain_text("Nothing is known of this window")
    assert not re.search(r"\d", "".join(page.locator("#heading, #figures").all_text_contents()))


def test_quantiles_are_charted_on_one_axis_also_below_zero(serve, visit_sketch):
    def at(second, quantiles):
        reading, span = QuantileResult(1, quantiles, 0.01), replace(SPAN, end=NOW + 1000 * second)
        return view("drift", Quantile(), reading, span=span)

    published = published_of(at(0, {"0.5": -3.5}))
    for second in (5, 10):
        published.publish(Snapshot((at(second, {"0.5": -0.25, "1": 70}),)))
    page = visit_sketch(serve(published).url)
    expect(page.locator(".tile dt")).to_have_text(["median", "max", "Records"])
    expect(page.locator(".tile .value")).to_have_text(["-0.25", "70", "1"])
    expect(page.locator(".values span")).to_have_text(["0", "-2", "-4", "80", "40", "0"])
    assert page.locator(".line").last.get_attribute("d") == "M50.00,12.50L100.00,12.50"


def test_groups_of_quantiles_are_one_table_with_the_slowest_first(serve, visit_sketch):
    groups = {
        f"/route-{n}": QuantileResult(900 - n, {"0.5": 300 - n, "0.9": 400, "0.99": 500 + n}, 0.01)
        for n in range(201)
    }
    page = visit_sketch(
        serve(published_of(view("latency", Quantile(), groups, by="route"))).url, **PHONE
    )
    expect(page.locator("th:visible")).to_have_text(["route", "median", "p90", "p99", "Records"])
    rows = page.locator("tbody tr")
    expect(rows).to_have_count(201)
    expect(rows.first.locator(".key, .number")).to_have_text(
        ["/route-200", "100", "400", "700", "700"]
    )
    assert fits_its_width(page)
    rows.last.get_by_role("link").click()
    expect(page.locator(".tile .value")).to_have_text(["300", "400", "500", "900"])
    expect(page.locator(".tile").first).to_be_in_viewport()


def test_a_long_total_keeps_to_one_line_of_its_tile(serve, visit_sketch):
    heavy = replace(counted(["a"]), volume=938_542_566)
    page = visit_sketch(serve(published_of(view("keys", Frequency(), heavy))).url)
    expect(look_up(page, "a").locator("h2")).to_have_text("a")
    for width in (320, 900, 1000, 1100, 1366):
        page.set_viewport_size({"width": width, "height": 800})
        total = page.locator(".value", has_text="938,542,566")
        assert total.evaluate("e => e.scrollWidth <= e.clientWidth && e.clientHeight < 45"), width


def test_a_phone_hints_at_more_sketches_and_has_links_for_a_thumb(serve, visit_sketch):
    views = [view(f"sketch_{n}", Frequency(), counted(["a"])) for n in range(9)]
    page = visit_sketch(serve(published_of(*views)).url, **PHONE)
    assert page.locator("tbody .key").bounding_box()["height"] >= 44
    arrow = "getComputedStyle(document.querySelector('nav'), '::after').opacity"
    assert page.evaluate(arrow) == "1"
    page.locator("nav").evaluate("nav => nav.scrollTo(nav.scrollWidth, 0)")
    wait_for(lambda: float(page.evaluate(arrow)) < 0.1)


def test_the_error_of_a_lookup_goes_with_the_outage(serve, visit_sketch):
    page = visit_sketch(serve().url)
    expect(page.locator("#vitals")).to_contain_text("Live")
    page.context.set_offline(True)
    look_up(page, "a")
    expect(page.get_by_role("alert")).to_have_text("The service does not answer.")
    page.context.set_offline(False)
    expect(page.locator("#lookup-error")).to_be_empty()


def test_it_asks_for_the_token(serve, visit_sketch):
    page = visit_sketch(serve(bearer_token="sésame").url)
    for token, shows in (("wrong", "not accepted"), ("sésame", "192.0.2.1")):
        page.get_by_label("asks for a token").fill(token)
        page.get_by_role("button", name="Unlock").click()
        expect(page.locator("main")).to_contain_text(shows)
    expect(page.locator("#login")).to_be_hidden()
    for link, shows in (("JSON", '"results"'), ("Metrics", "# HELP")):
        page.get_by_role("link", name=link).click()
        expect(page.locator("pre")).to_contain_text(shows)
        page.go_back()


@pytest.mark.parametrize(
    ("measure", "reading", "metrics", "says"),
    [
        (Frequency(), counted([]), IngestMetrics(), "No record has come from requests"),
        (
            Frequency(),
            counted([]),
            IngestMetrics({"web": 1200}, {("web", "keys", "missing"): 1200}),
            "Skipped: 1,200 without the field",
        ),
        (Frequency(), FrequencyResult(9000, 0.0, top=()), None, "No key stands out"),
        (
            Membership(),
            MembershipResult(5, estimate=5, false_positive_rate=0.0),
            None,
            "waiting for 60 min of history",
        ),
        (
            Membership(),
            MembershipResult(5, saturated=True, false_positive_rate=1.0),
            None,
            "raise capacity",
        ),
    ],
)
def test_empty_states_say_why(serve, visit_sketch, measure, reading, metrics, says):
    page = visit_sketch(serve(published_of(view("keys", measure, reading), metrics=metrics)).url)
    expect(page.locator("#figures")).to_contain_text(says)


def test_it_follows_the_service_from_start_to_outage(visit_sketch):
    published = fully_published()
    published.ready = False
    with HttpServer(published, HttpSpec(port=0), lambda: NOW) as server:
        page = visit_sketch(server.url, viewport={"width": 360, "height": 300})
        pills = page.locator(".pill")
        expect(pills).to_have_text(["Starting"])
        published.ready = True
        expect(pills).to_have_text(["Live · 3.5 s", "Complete", "17 unread"])
        expect(page.locator("#notices")).to_contain_text("The topic absent is absent")
        frozen = replace(SPAN, whole_until=NOW - 600_000, gaps=(GapReason.BEHIND,))
        first = published.snapshot.windows[0]
        published.publish(Snapshot((FixedWindow(first.sketch, first.name, frozen, first.groups),)))
        expect(pills).to_have_text(["10 min behind", "Incomplete", "17 unread"])
        page.locator("footer").scroll_into_view_if_needed()
    expect(pills).to_have_text(["Not updating"])
    expect(page.get_by_text("The service does not answer")).to_be_in_viewport()


def test_it_follows_the_colour_scheme(serve, visit_sketch):
    url, red = serve().url, "+getComputedStyle(document.body).backgroundColor.match(/\\d+/)"
    light, dark = (visit_sketch(url, color_scheme=each).evaluate(red) for each in ("light", "dark"))
    assert dark < 50 < 200 < light
