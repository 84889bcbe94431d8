"""`sketchwatch scan` without a file, the times that it takes, and the variables for flags."""

import json
import time
from datetime import datetime
from pathlib import Path

import pytest

from consumer.cli.main import commands
from consumer.cli.options import parse_time_range
from consumer.runtime import MINUTE, UsageError
from tests.support.service import record

VALUES = [
    {"tenant": "a", "path": "/users/1", "ms": 10, "tags": [{"key": "x", "value": "1=1"}]},
    {"tenant": "a", "path": "/users/2", "ms": 20},
    {"tenant": "a", "path": "/", "ms": 50},
    {"tenant": "b", "path": "/", "ms": 1},
]
LINES = "\n".join(map(json.dumps, VALUES))
KAFKA = ("-b", "memory:9092", "-t", "api")


def tops(document):
    return [
        (*each["labels"].values(), item["key"], item["estimate"])
        for each in document["results"]
        for item in each.get("top") or ()
    ]


def test_a_question_about_a_stretch_of_a_topic(sketchwatch, memory):
    memory.create_topic(2, name="api")
    for age in (30, 15, 5):
        stamp = memory.clock.now - age * MINUTE
        memory.produce("api", [record(None, value, timestamp=stamp) for value in VALUES])
    question = ("--where", "value.tenant=a", "--field", "value.path | route", "--json")
    found = sketchwatch("scan", *KAFKA, "--since", "11:40Z", "--until", "11:50Z", *question)
    assert tops(found) == [("/users/{id}", 2), ("/", 1)]
    assert found["results"][1]["estimate"] == 2
    sketchwatch("scan", *KAFKA)
    assert "have no key" in sketchwatch.stderr


def test_a_stretch_long_ago_is_read_without_all_that_follows(sketchwatch, memory, monkeypatch):
    memory.create_topic(name="api")
    memory.produce("api", [record(timestamp=memory.clock.now - 30 * MINUTE)] + [record()] * 9000)
    seen, between = [], (log := memory.topics["api"].logs[0]).between
    monkeypatch.setattr(
        log, "between", lambda start, stop: seen.append(start) or between(start, stop)
    )
    assert sketchwatch("scan", *KAFKA, "--since=1h", "--until=20m", "--json")["records"] == 1
    assert 0 < max(seen) < 5000


@pytest.mark.parametrize(
    ("flags", "expected"),
    [
        (["--by=value.tenant", "--where=value.path=/"], [("a", "/", 1), ("b", "/", 1)]),
        (["--weight=value.ms", "--top=1"], [("/", 51)]),
        (["--where=value.ms>=20", "--where=value.ms<50"], [("/users/2", 1)]),
        (["--where=value.ms=1.0", "--where=value.ms=50"], [("/", 2)]),
        (["--where=value.tenant!=a"], [("/", 1)]),
        (["--where=value.path~2$"], [("/users/2", 1)]),
        (["--where=value.tags[key=x].value=1=1"], [("/users/1", 1)]),
        (["--field=value.tenant", "--where=value.ms=1"], [('["/","b"]', 1)]),
    ],
)
def test_questions_about_a_file(sketchwatch, flags, expected):
    found = sketchwatch("scan", "--json", "--field=value.path", *flags, "-", stdin=LINES)
    assert sorted(tops(found)) == expected


def test_text_and_dumps(sketchwatch, memory):
    flags = ("--pattern", r"from (?P<ip>\S+)", "--field", "value.ip", "--json", "-")
    assert tops(sketchwatch("scan", *flags, stdin="from a\n")) == [("a", 1)]
    dump = "\n".join(
        json.dumps({"topic": "t", "partition": 0, "key": key, "payload": "", "ts": stamp})
        for key, stamp in (("old", 5), ("new", memory.clock.now))
    )
    found = sketchwatch("scan", "--kcat", "--since=1h", "--json", "-", stdin=dump)
    assert tops(found) == [("t", "new", 1)]
    with pytest.raises(UsageError, match="input:1: expected a line of `kcat -J`"):
        sketchwatch("scan", "--kcat", "-", stdin=dump.replace('"ts": 5', '"ts": [5, 6]'))


@pytest.mark.parametrize(
    ("flags", "says"),
    [
        (["--field=path"], '--field: found "path".*Did you mean "value.path"'),
        (["--field=value", "--where=tenant=a"], '--where: .*Did you mean "value.tenant"'),
        (["--field=value", "--where=value.a"], "needs a test"),
        (["--field=value", "--by=value.a[", "--format=jsno"], "(?s)--format: .*--by: "),
        (["--field=value", "-c", "c.yaml"], "the file says what to count"),
        (["--field=value", "--since=1h"], "no timestamps"),
        (["--by=value.a"], "--field"),
    ],
)
def test_a_wrong_question_is_explained(sketchwatch, flags, says):
    with pytest.raises(UsageError, match=says):
        sketchwatch("scan", *flags, "-")


@pytest.fixture
def berlin():
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("TZ", "Europe/Berlin")
        time.tzset()
        yield
    time.tzset()


def local(text):
    return text and round(datetime.fromisoformat(f"2026-03-{text}").timestamp() * 1000)


@pytest.mark.parametrize(
    ("since", "until", "start", "stop"),
    [
        (None, None, "29 14:45", None),
        ("14:00", "14:10", "29 14:00", "29 14:10"),
        ("9:05:30", None, "29 09:05:30", None),
        ("16:00", None, "28 16:00", None),  # the clocks have changed since
        ("23:50", "00:10", "28 23:50", "29 00:10"),
        ("14:50", "15:10", "29 14:50", "29 15:10"),
        ("2h", "1h", "29 13:00", "29 14:00"),
        ("1h", "14:00", "29 13:00", "29 14:00"),
        (None, "1h", "29 13:45", "29 14:00"),
        ("12:00Z", None, "29 14:00", None),
        ("2026-03-02T10:00", "10:30", "02 10:00", "02 10:30"),
        ("2026-03-02", "2026-03-03T00:00Z", "02 00:00", "03 01:00"),
    ],
)
def test_times(berlin, since, until, start, stop):
    assert parse_time_range(since, until, local("29 15:00"))[:2] == (local(start), local(stop))


@pytest.mark.parametrize(
    ("since", "until"),
    [
        *(("14:10", "14:00"), ("1h", "2h"), ("25:00", None), ("2999-01-01", None)),
        *(("9999-12-31T22:00", "10:00"), (None, "1970-01-01T00:00Z")),
    ],
)
def test_wrong_times(berlin, since, until):
    with pytest.raises(UsageError, match="--since"):
        parse_time_range(since, until, local("29 15:00"))


def test_variables_stand_for_flags(sketchwatch, memory):
    for topic in "abc":
        memory.produce(memory.create_topic(name=topic), [record(topic)])
    Path("c.yaml").write_text("streams: {s: {topics: [c]}}")

    def scanned(*flags, **variables):
        env = {f"SKETCHWATCH_{name}": value for name, value in variables.items()}
        env |= {"SKETCHWATCH_BOOTSTRAP_SERVER": "memory:9092", "SKETCHWATCH_SINCE": "1h"}
        return [topic for topic, *_ in tops(sketchwatch("scan", "--json", *flags, env=env))]

    assert scanned(TOPIC="a,b") == ["a", "b"]
    assert scanned("-t", "b", TOPIC="a", CONFIG="c.yaml") == ["b"]
    assert scanned(TOPIC="a", CONFIG="c.yaml") == ["c"]
    assert scanned(TOPIC="a", CONFIG="not-mounted.yaml") == ["a"]
    with pytest.raises(UsageError, match=r"-X: kafka\.acks"):
        scanned(TOPIC="a", PROPERTY="client.id=two words\nacks=0")


def test_no_variable_deletes_state():
    variables = {option.name: option.envvar for option in commands().commands["state"].params}
    assert (variables["to_delete"], variables["config"]) == (None, ["SKETCHWATCH_CONFIG"])
