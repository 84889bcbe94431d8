"""The recipes' files and queries give the outputs on their page, with real Kafka and Prometheus."""

import json
import time
from datetime import UTC, datetime, timedelta

import pytest
import yaml

from consumer.config.load import load_text
from consumer.runtime import DAY, MINUTE, SECOND, wall_clock
from tests.support.manual import ROOT, blocks, page
from tests.support.rig.prometheus import Prometheus, promtool
from tests.support.rig.waiting import wait_until_equal

RECIPES = page("recipes")


def as_json(moment, count, **fields):
    """Returns records with these fields, in which {n} stands for the record's number."""
    value = json.dumps(fields)
    return [{"value": value.replace("{n}", str(n)), "timestamp": moment} for n in range(count)]


def topics():
    """Returns the made-up records of each topic, oldest first."""
    today = datetime.now(UTC).replace(hour=0, minute=0, second=0, microsecond=0)
    last_month = (today.replace(day=1) - timedelta(days=1)).replace(day=15)
    yesterday, last_month = (
        int(day.timestamp()) * SECOND for day in (today - timedelta(hours=12), last_month)
    )
    now = wall_clock()
    return {
        "orders": [{"key": f"customer-{1000 + n}", "partition": n % 4} for n in range(400)]
        + [{"key": "customer-42", "partition": 2}] * 600,
        "auth.logins": as_json(now, 300, ip="198.51.100.23", account="a{n}", outcome="failure")
        + as_json(now, 500, ip="192.0.2.7", account="ann", outcome="failure")
        + as_json(now, 4, ip="192.0.2.80", account="b{n}", outcome="failure")
        + as_json(now, 200, ip="192.0.2.80", account="b{n}", outcome="success"),
        "app.events": as_json(last_month, 1500, user_id="u-{n}") * 2
        + as_json(yesterday, 400, user_id="u-{n}") * 3,
        "api.requests": [
            record
            for tenant, failed, total in (("initech", 73, 100), ("acme", 90, 3000), ("hooli", 2, 2))
            for status, count in ((503, failed), (200, total - failed))
            for record in as_json(now, count, tenant=tenant, status=status)
        ],
        "app.logs": [f"path=/users/{n} status=200 took={n / 20}ms" for n in range(1, 1001)]
        + [f"path=/checkout status=200 took={n / 500}s" for n in range(1, 1001)],
        "shared.events": [
            {"value": "x" * size, "headers": headers, "timestamp": last_month}
            for headers, size, count in (
                ({"team": "payments"}, 600, 100),
                ({"team": "search"}, 100, 300),
                ({}, 100, 100),
            )
            for _ in range(count)
        ],
    }


def printed(rows):
    """Returns the lines that the page shows for a query's result, in any order."""
    lines = []
    for labels, value in rows:
        names = ", ".join(f'{name}="{text}"' for name, text in sorted(labels.items()))
        lines.append(f"{{{names}}} {float(f'{value:.3g}'):g}")
    return sorted(lines)


def test_each_file_loads_by_itself(monkeypatch):
    monkeypatch.setenv("SKETCHWATCH_SECRET", "a secret of some length")
    files = [load_text(text, needs_kafka=False) for text in blocks(RECIPES, "yaml")]
    assert [topic for file in files for topic in file.streams[0].topics] == list(topics())


def test_each_query_gives_its_output(kafka, service, supervise, tmp_path):
    if (until_midnight := -wall_clock() % DAY) < 2 * MINUTE:  # yesterday must stay yesterday
        time.sleep(until_midnight / SECOND + 1)
    # One process runs all the files, which is six times quicker.
    together, records = {"streams": {}}, topics()
    for file in map(yaml.safe_load, blocks(RECIPES, "yaml")):
        together |= file | {"streams": together["streams"] | file["streams"]}
    for stream in together["streams"].values():
        [name] = stream["topics"]
        stream["topics"] = [topic := kafka.create_topic(4)]
        kafka.produce(topic, records[name])
    env = {"SKETCHWATCH_SECRET": "a secret of some length"}
    running = service(together, "-b", kafka.bootstrap, env=env, wait=False)
    prometheus = supervise(Prometheus(tmp_path, [running.address])).start()

    for query, output in zip(blocks(RECIPES, "promql"), blocks(RECIPES, "text"), strict=True):
        expected = sorted(output.splitlines())
        wait_until_equal(lambda query=query: printed(prometheus.query(query)), expected)


@pytest.mark.server
def test_the_scrape_job_is_valid_and_the_collector_has_the_same(tmp_path):
    text, collector, _ = blocks(page("scraping"), "yaml")
    (tmp_path / "deploy").symlink_to(ROOT / "deploy")
    (tmp_path / "prometheus.yml").write_text(text)
    assert "2 rule files found" in promtool("check", "config", tmp_path / "prometheus.yml")
    receiver = yaml.safe_load(collector)["receivers"]["prometheus"]["config"]
    assert receiver["scrape_configs"] == yaml.safe_load(text)["scrape_configs"]
