"""What the manual shows of formats, fields and scans is what happens."""

import re
import subprocess
import sys
from pathlib import Path

import pytest

from consumer.columns.steps import STEPS
from consumer.config.load import load_text
from consumer.extract.extractor import Extractor
from consumer.settings.fields import parse_path
from tests.support.records import Taken, batch_of, extractor_of, take

DOCS = Path(__file__).parents[2] / "docs"
FORMATS, FIELDS, SKIPS, SCAN = (
    (DOCS / f"{name}.md").read_text(encoding="utf-8")
    for name in ("formats", "fields", "skips", "scan")
)
RECORDS = FORMATS + FIELDS + SKIPS


def table(heading):
    """The quoted texts in each cell of the table with this first line."""
    lines = RECORDS.split(heading + "\n")[1].split("\n\n")[0].splitlines()[1:]
    assert lines
    return [[re.findall("`(.*?)`", cell) for cell in line.split("|")[1:-1]] for line in lines]


def examples(page, language):
    return re.findall(f"```{language}\n(.*?)```", page, re.DOTALL)


def resource(service, level):
    names = {"service.name": service, "peer": "pay"}
    attributes = [{"key": key, "value": {"stringValue": text}} for key, text in names.items()]
    scopes = [{"logRecords": [{"severityText": level}]}]
    return {"resource": {"attributes": attributes}, "scopeLogs": scopes}


@pytest.mark.parametrize(
    ("number", "value", "keys"),
    [
        (0, b"sshd: Failed password for ann from 192.0.2.1 port 22", ["192.0.2.1"]),
        (0, b"Failed none for invalid user  a b from 192.0.2.1 port 22", ["192.0.2.1"]),
        (0, b"Failed password for a from 10.0.0.1 port 1 from 192.0.2.1 port 22", ["192.0.2.1"]),
        (1, b"1;north;2,5", ["north"]),
        (2, b'at=info path="/users/81" http.status=200', ["/users/{id}"]),
        (8, b"{", ["__none__"]),
        (4, {"ip": "192.0.2.1", "method": "GET", "status": 200, "path": "/api/a"}, ["192.0.2.1"]),
        (5, {"resourceLogs": [resource("cart", "INFO"), resource("pay", "WARN")]}, ["WARN"]),
        (6, {"path": "/users/81/orders?x=1"}, ["/users/{id}/orders"]),
        (
            3,
            {"items": [{"sku": "a", "quantity": 2}, {"sku": "b", "quantity": 1, "gift": True}]},
            ["a"],
        ),
    ],
)
def test_the_example_files(number, value, keys):
    config = load_text(examples(RECORDS, "yaml")[number], needs_kafka=False)
    [stream] = config.streams
    extracted = Extractor(stream, config).extract(batch_of([value]))
    assert Taken(extracted, stream.sketches[0].name).keys == keys


def test_the_keys():
    for written, key in table("| JSON | key |"):
        assert take("value", [each.encode() for each in written]).keys == key * len(written)


def test_the_times():
    batch = batch_of([written[0] for written, _ in table("| written | as |")])
    times = extractor_of({"it": {}}, time="value").extract(batch).times
    assert set(times.tolist()) == {1_467_000_000_000}


def test_the_times_that_need_a_step():
    for [written], [step] in table("| written | step |"):
        extractor = extractor_of({"it": {}}, time=f"value | {step}")
        assert extractor.extract(batch_of([written])).times.tolist() == [1_467_000_000_000]


def test_every_step_is_explained():
    examples = [example for written, _ in table("| step | gives |") for example in written]
    assert {parse_path(f"value | {each}").steps[0].name for each in examples} == set(STEPS)


def test_the_scan(tmp_path):
    (tmp_path / "clicks.yaml").write_text(examples(SCAN, "yaml")[0])
    command, *shown = examples(SCAN, "console")[0].removeprefix("$ ").splitlines()
    command = command.replace("sketchwatch", f"'{sys.executable}' -m consumer")
    printed = subprocess.check_output(command, shell=True, cwd=tmp_path, encoding="utf-8")
    assert [line.rstrip() for line in printed.splitlines()] == shown
