"""All of these look at one demo, in the windows that keep its first incidents for five minutes."""

import json
import re
from pathlib import Path

import pytest
from playwright.sync_api import expect

from consumer.cli.demo import FLOODER, SCANNER
from tests.support.browser import CLIPBOARD, PHONE, fits_its_width, look_up, run_copied
from tests.support.rig.prometheus import check_metrics
from tests.support.rig.service import Scrape
from tests.support.rig.waiting import wait_for

pytestmark = pytest.mark.server

API_PAGE = Path(__file__).parents[3] / "docs" / "api.md"


def test_each_type_finds_its_incident(demo):
    def all_found():
        [clients], [scanners], [devices], [repeats] = (
            demo.results(name, "5m") for name in ("clients", "scanners", "devices", "redeliveries")
        )
        assert [item["key"] for item in clients["top"][:1]] == [FLOODER]
        assert clients["top"][0]["lower_bound"] > 10 * clients["top"][0].get("baseline", 1e9)
        assert [item["key"] for item in scanners["top"][:1]] == [SCANNER]
        assert devices.get("new_keys", 0) > 70
        assert repeats["ratio"] > 0.005
        users = {each["labels"]["region"]: each["estimate"] for each in demo.results("users", "5m")}
        assert users["ap-south"] > users["eu-north"]
        return clients["complete"]

    wait_for(all_found, interval=0.5)
    scrape = demo.text("/metrics")
    # promtool wants the label `quantile` only on summaries, which may hold no negative number.
    check_metrics(re.sub(r"(?m)^sketchwatch_quantile\{.*\n", "", scrape))
    late = Scrape(scrape).series("sketchwatch_records_skipped_total", reason="late")
    assert {series.value for series in late} == {0}
    assert "WARN" not in demo.log


def test_the_flood_has_raised_its_alert(demo):
    def firing():
        alerts = demo.json("/api/v1/alerts")["alerts"]
        return [
            (a["name"], a.get("key"))
            for a in alerts
            if a["firing"] and a.get("sketch") == "clients"
        ]

    assert wait_for(firing, interval=0.5) == [("SketchwatchHotKey", FLOODER)]


def has_the_members_of(example, answer):
    if isinstance(example, dict):
        return all(n in answer and has_the_members_of(example[n], answer[n]) for n in example)
    if isinstance(example, list) and example:
        return bool(answer) and has_the_members_of(example[0], answer[0])
    return True


def test_the_examples_of_the_api_page_work(demo):
    text = API_PAGE.read_text(encoding="utf-8")
    examples = re.findall(r"\$ curl 'localhost:9797(.*?)'\n([^$`]*)", text)
    assert len(examples) == text.count("$ curl")

    def all_work():
        for target, shown in examples:
            answer = json.loads(demo.get(target).text)
            assert has_the_members_of(json.loads(shown), answer), (target, answer)
        return True

    wait_for(all_work, interval=0.5)


def test_a_visitor_finds_each_incident_on_the_page(demo, visit):
    page = visit(demo.url)
    page.locator("nav").get_by_role("link", name="clients").click()
    page.get_by_role("link", name="5m").click()
    expect(page.locator("tr.surge .key").first).to_have_text(FLOODER)
    expect(page.locator("#vitals")).to_contain_text("Live")
    expect(look_up(page, FLOODER)).to_contain_text("Unusual")
    expect(page.locator("#answer h3 a")).to_have_text(["clients", "bytes_by_network", "scanners"])

    page.locator("nav").get_by_role("link", name="scanners").click()
    expect(page.locator("tbody .key").first).to_have_text(SCANNER)

    page.locator("nav").get_by_role("link", name="users").click()
    expect(page.locator(".groups .line")).to_have_count(6)

    page.locator("nav").get_by_role("link", name="latency").click()
    expect(page.locator(".groups .key").first).to_have_text("/login")

    page.locator("nav").get_by_role("link", name="errors").click()
    expect(page.locator(".ranking .key").first).to_have_text("/login")

    page.locator("nav").get_by_role("link", name="redeliveries").click()
    expect(page.locator(".value").first).to_have_text(re.compile(r"[1-9].*%"))

    page.locator("nav").get_by_role("link", name="devices").click()
    expect(page.locator(".chart .line")).to_be_attached()
    expect(look_up(page, "device-0").locator("strong").first).to_have_text("Seen")
    expect(look_up(page, "device-of-nobody").locator("strong").last).to_have_text("Not seen")


def test_the_copied_commands_run_unchanged(demo, visit, tmp_path):
    page = visit(demo.url, **CLIPBOARD)
    alert = page.locator(".alert.bad", has_text=FLOODER)
    alert.get_by_role("link", name="Runbook").click()
    assert "100% /login" in run_copied(alert, tmp_path)
    alert.get_by_role("link", name=FLOODER).click()
    assert "100% /login" in run_copied(page.locator("#answer"), tmp_path)


def test_hostile_keys_are_looked_up_as_text_on_a_phone(demo, visit):
    page = visit(f"{demo.url}/#sketch=clients", **PHONE, color_scheme="dark")
    for key in ("<img src=x onerror=alert(1)>", "</script><script>alert(1)</script>", "a&b=#" * 40):
        expect(look_up(page, key).locator("h2")).to_have_text(key)
        assert fits_its_width(page)
    assert page.locator("main, aside").locator("img, script").count() == 0
