"""The page of a replica that only serves."""

from playwright.sync_api import expect

from tests.support.browser import chromium, look_up, visit  # noqa: F401
from tests.support.replicas import replica_config
from tests.support.service import record

SKETCHES = {
    "clients": {"type": "frequency", "by": "value.region"},
    "scanners": {"type": "spread", "of": "value.path"},
    "known": {"type": "membership", "capacity": 1000},
}


def test_a_key_is_followed_on_a_serving_replica(kafka, service, visit):  # noqa: F811
    def requests(count, key, region):
        return [
            record(key, {"region": region, "path": f"/{n % 7}"}, partition=n % 2)
            for n in range(count)
        ]

    topic = kafka.create_topic(2)
    kafka.produce(topic, requests(90, "busy", "eu") + requests(40, "ann@example.org", "us"))
    config = replica_config(kafka, topic, sketches=SKETCHES)
    service(config, "--role", "ingest", wait=False)
    page = visit(service(config, "--role", "serve").url + "/#sketch=clients")
    expect(page.locator("tbody .key")).to_have_text(["busy"])

    answer = look_up(page, "ann@example.org ")
    expect(answer.locator("strong")).to_have_text(["40", "7", "Seen"])
    expect(answer.locator(".chips a")).to_have_text(["us40"])
    assert "example" not in page.url

    colleague = visit(page.url)
    kafka.produce(topic, requests(60, "ann@example.org", "us"))
    expect(colleague.locator("#answer strong")).to_have_text(["100", "7", "Seen"])
    expect(colleague.locator("tbody .key")).to_have_text(["busy"])
