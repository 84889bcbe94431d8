"""The overview, over real sketches. tests/integration/alerts holds it against Prometheus."""

from dataclasses import replace

import pytest
from playwright.sync_api import expect

from consumer.fields import FieldPath
from consumer.metric import ALERTS
from consumer.types.frequency import Frequency, FrequencyKeyResult, FrequencyResult
from tests.support.browser import PHONE, fits_its_width
from tests.support.counted import Counted
from tests.support.published import FixedWindow, published_of, view

pytestmark = pytest.mark.server


def test_with_no_alert_it_says_so_and_what_is_still_learning(serve, visit):
    counted = Counted({"x": {"type": "frequency"}}, ["a"])
    page = visit(serve(counted.published, counted.clock).url)
    expect(page.locator(".empty h2")).to_have_text("No alert so far")
    expect(page.locator(".learning")).to_contain_text("20 more minutes of records for volume, x")


def test_it_does_not_call_all_well_while_a_topic_is_missing(serve, visit):
    page = visit(serve().url)
    expect(page.locator("#notices")).to_contain_text("The topic absent is absent")
    expect(page.locator(".empty h2")).to_have_text("No alert so far")


def test_alerts_of_every_sketch_are_listed_as_text_and_marked(serve, visit):
    sketches = {
        "calm": {"type": "cardinality"},
        "limited": {"type": "frequency", "alerts": {"limit": 2}},
        "small": {"type": "membership", "capacity": 10, "windows": ["1m"]},
    }
    key = "<img src=x>" * 12
    counted = Counted(sketches, [key] * 3 + [f"k{n}" for n in range(3000)])
    page = visit(serve(counted.published, counted.clock).url, **PHONE)
    expect(page.locator("h1")).to_have_text("2 alerts are pending")
    expect(page.locator("nav section a:has(.badge) .title")).to_have_text(["limited", "small"])
    limit, capacity = (page.locator(".alert", has_text=t) for t in ("Over limit", "Over capacity"))
    expect(limit.locator("dt")).to_have_text(["In 1m", "Limit", "Since"])
    expect(capacity.locator("strong").first).to_have_text("capacity")
    capacity.get_by_role("link", name="Runbook").click()
    expect(capacity.locator(".advice td").first).to_be_visible()
    assert fits_its_width(page)
    limit.get_by_role("link", name=key).click()
    expect(page.locator("#answer strong").first).to_have_text("3")
    assert page.locator("main img, aside img").count() == 0


def test_topics_are_ranked_and_a_sample_never_passes_for_exact(serve, visit):
    def result(share):
        item = FrequencyKeyResult("k", 9000 * share, 6000 * share, share * 0.6, None, 12000 * share)
        return FrequencyResult(9000, 0.0, top=(item,))

    keys = view("keys", Frequency(), {"calm": result(0.1), "hot": result(0.5)}, by="topic")
    selection = replace(keys.sketch.selection, by=(("topic", FieldPath("topic")),))
    groups = tuple(replace(group, sampled_ratio=0.02) for group in keys.groups)
    sampled = FixedWindow(replace(keys.sketch, selection=selection), "5m", keys.span, groups)
    page = visit(serve(published_of(sampled)).url)
    expect(page.locator("tbody .name a")).to_have_text(["hot", "calm"])
    expect(page.locator("tbody tr").first.locator(".number")).to_have_text(["≈30", "≥30%"])
    page.get_by_role("link", name="hot").click()
    expect(page.locator(".tile .value")).to_have_text(["≈9,000", "≥30%", "Sampled"])
    expect(page.locator("tbody .number").first).to_have_text("≈4,5003,000 to 6,000")


def test_the_runbook_has_an_entry_for_every_alert(serve, visit):
    page = visit(serve().url)
    entry = """async (anchor) => {
        const { runbookEntry } = await import("./page/runbook.js");
        return (await runbookEntry(anchor)).flat().map((block) => block.textContent).join(" ");
    }"""
    for alert in ALERTS:
        text = page.evaluate(entry, f"sketchwatch{alert.name.lower()}")
        assert len(text) > 50, alert.name
        assert not any(markup in text for markup in ("`", "](", "|--")), text
