"""A type and a format that are only declared and listed work everywhere."""

import json
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

import pytest
from jsonschema import Draft202012Validator
from playwright.sync_api import expect

from consumer.types.cardinality import Cardinality, CardinalityResult
from consumer.types.duplicates import DuplicatesResult
from tests.support.browser import chromium, visit  # noqa: F401
from tests.support.http_client import Client
from tests.support.workbench import Workbench

PROGRAM = [sys.executable, "-m", "tests.types.throwaway"]
PROJECT = Path(__file__).parents[2]
LINES = "".join(f"route=/a millis={n}\n" for n in range(-10, 91)) + "route=/a millis=slow\n"
SKETCH = {"type": "ranks", "field": "value.millis", "by": "value.route", "high": 0.9}


def document(**changes):
    stream = {"topics": "t", "format": "pairs", "sketches": {"latency": SKETCH | changes}}
    return {"kafka": {"bootstrap.servers": "localhost:9092"}, "streams": {"s": stream}}


def config(folder, **changes):
    (folder / "config.yaml").write_text(json.dumps(document(**changes)))
    return str(folder / "config.yaml")


@pytest.fixture(scope="module")
def outcomes(tmp_path_factory):
    """The commands share one process, since starting it takes longer than all of them."""
    good = config(tmp_path_factory.mktemp("good"))
    bad = config(tmp_path_factory.mktemp("bad"), high=7, top=3, prefix=8, by={"rank": "topic"})
    commands = {
        "check": ["check", "-c", good],
        "refusal": ["check", "-c", bad],
        "scan": ["scan", "-c", good, "-"],
    }
    command = [*PROGRAM, "try", json.dumps(commands)]
    return json.loads(subprocess.check_output(command, input=LINES, text=True, cwd=PROJECT))


@pytest.fixture(scope="module")
def url(tmp_path_factory):
    command = [*PROGRAM, "serve", config(tmp_path_factory.mktemp("throwaway"))]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen(command, text=True, cwd=PROJECT, **pipes) as process:
        try:
            process.stdin.write(LINES)
            process.stdin.close()
            yield process.stdout.readline().strip()
        finally:
            process.kill()


def test_check_describes_it(outcomes):
    out = outcomes["check"]["out"]
    assert "s/latency: ranks of value.millis" in out
    assert "guarantee: every rank is close" in out


def test_check_refuses_what_it_does_not_take(outcomes):
    result = outcomes["refusal"]
    assert result["status"] == 2
    for words in (
        ".high",
        "Only a frequency, spread or ratio",
        "Only a sketch of keys",
        "not use itself",
    ):
        assert words in result["err"]


def test_the_schema_has_it(outcomes):
    text = outcomes["schema"]
    validator = Draft202012Validator(json.loads(text))
    validator.validate(document())
    assert not any(validator.is_valid(document(**bad)) for bad in ({"high": 7}, {"redact": True}))
    assert "The rank to give beside the median." in text


def test_scan_shows_it(outcomes):
    lines = [" ".join(x.split()) for x in outcomes["scan"]["out"].split("\n")]
    assert {"route volume at 0.5 at 0.9", "/a 101 40 80", "Skipped: 1 bad_number"} <= set(lines)


def test_metrics_have_it(url):
    scrape = Client(url).scrape()
    assert scrape.value("sketchwatch_rank_value", route="/a", rank="0.9") == 80
    assert "# HELP sketchwatch_rank_value The number at a rank." in scrape.text


def test_the_api_has_it(url):
    [result] = Client(url).get("/api/v1/results").json["results"]
    assert (result["volume"], result["ranks"]) == (101, {"0.5": 40, "0.9": 80})
    trails = Client(url).get("/api/v1/history").json["history"]
    assert {each["labels"]["rank"]: each["points"][0][1] for each in trails} == result["ranks"]


@pytest.mark.server
def test_the_page_shows_it(url, visit):  # noqa: F811
    page = visit(f"{url}/#window=1m")
    expect(page.locator("#heading")).to_contain_text("How large are the numbers?")
    expect(page.locator(".groups bdi")).to_have_text(["/a"])
    expect(page.locator(".groups th.number")).to_have_text(["rank 0.5", "rank 0.9", "Records"])
    expect(page.locator(".groups td.number:not(.quiet)")).to_have_text(["40", "80"])


def test_a_figure_that_is_no_output_stops_the_types_definition():
    @dataclass(frozen=True)
    class Careless(CardinalityResult):
        extra: float = 0

    with pytest.raises(TypeError, match="must declare extra"):

        class CarelessSpec(Cardinality):
            result = Careless


def test_a_result_of_an_undeclared_class_is_an_error(monkeypatch):
    monkeypatch.setattr(Cardinality, "report", lambda *_: DuplicatesResult(1, ratio=0.5))
    bench = Workbench({"type": "cardinality"})
    bench.checkpoint()
    with pytest.raises(TypeError, match="does not declare"):
        bench.reading()
