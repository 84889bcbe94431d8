"""The page beside Prometheus, over back-dated records in real Kafka."""

import re
from pathlib import Path

from playwright.sync_api import expect

from tests.support.browser import CLIPBOARD, chromium, look_up, run_copied, visit  # noqa: F401
from tests.support.rig.prometheus import Prometheus
from tests.support.rig.waiting import wait_for
from tests.support.service import MINUTE, config_for, now, record

RULES = Path(__file__).parents[3] / "deploy" / "prometheus" / "traffic.rules.yml"
FLOODER = "<b>it's $(x)</b> 👩\u200d💻"
SKETCHES = {
    "clients": {"type": "frequency"},
    "latency": {"type": "quantile", "field": "value.millis", "by": "value.route"},
    "repeats": {"type": "duplicates", "field": "value.id"},
    "routes": {"type": "frequency", "field": "value.route"},
}


def traffic(end):
    """Forty minutes, in the last ten of which a client floods, /pay is slow and records repeat."""
    for minute in range(-40, 0):
        is_bad = minute >= -10
        for n in range(300):
            route = "/pay" if n % 3 == 0 else "/home"
            value = {
                "id": f"{minute} {n // 2 if is_bad else n}",
                "route": route,
                "millis": 900 if is_bad and route == "/pay" else 50,
            }
            key = FLOODER if is_bad and n % 5 < 3 else f"client-{n}"
            yield record(key, value, timestamp=end + minute * MINUTE + n * 200)


def test_the_overview_lists_what_fires_and_its_commands_run(
    kafka,
    service,
    supervise,
    tmp_path,
    visit,  # noqa: F811
):
    topic = kafka.create_topic(1)
    kafka.produce(topic, traffic(now()))
    running = service(config_for(kafka, topic, sketches=SKETCHES, windows=["5m", "1h"]))
    prometheus = supervise(Prometheus(tmp_path, [running.address], rules=[RULES])).start()

    def firing():
        alerts = prometheus.json("/api/v1/alerts")["data"]["alerts"]
        found = {a["labels"]["alertname"]: a["labels"] for a in alerts if a["state"] == "firing"}
        return found if len(found) >= 3 else None

    fired = wait_for(firing)
    page = visit(running.url, **CLIPBOARD)
    expect(page.locator("h1")).to_have_text("3 alerts are firing")
    cards = page.locator(".alert")
    titles = [f"Sketchwatch{text.title()}" for text in cards.locator(".title").all_inner_texts()]
    assert {title.replace(" ", "") for title in titles} == fired.keys()
    for title, card in zip(titles, cards.all(), strict=True):
        labels = fired[title.replace(" ", "")]
        for name in ("severity", "sketch", "key", "route"):
            expect(card).to_contain_text(labels.get(name, ""))
    marked = page.locator("nav section a:has(.badge) .title")
    expect(marked).to_have_text(["clients", "latency", "repeats"])

    hot = cards.first
    expect(hot.locator("strong").first).to_have_text(re.compile(r"^(59\.\d|60)%$"))  # a lower bound
    expect(cards.filter(has_text="/pay").locator("dt")).to_have_text(
        ["Last minute", "Usual", "Since"]
    )
    hot.get_by_role("link", name="Runbook").click()
    expect(hot.locator(".advice li").first).to_contain_text("explain")
    assert re.search(r"Count: .* \((5\d|60)%\)", run_copied(hot, tmp_path))

    hot.get_by_role("link", name=FLOODER).click()
    page.get_by_role("link", name="1h").click()
    expect(page.locator("#answer h2")).to_have_text(FLOODER)
    expect(page.locator("tbody .number").first).to_have_text("1,800")
    expect(page.locator("tbody .badge")).to_have_text("Hot key")
    assert "Count: 1,800 of 12,000" in run_copied(page.locator("#answer"), tmp_path)
    expect(look_up(page, "client-4").locator("h2")).to_have_text("client-4")
    assert "Count: 40 of 12,000" in run_copied(page.locator("#answer"), tmp_path)
