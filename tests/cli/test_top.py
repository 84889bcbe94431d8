"""`top` and `scan --sample`, on real Kafka."""

import json
import random
import shlex
import uuid

import pytest
from click.testing import CliRunner
from confluent_kafka import Producer

from consumer.cli.main import commands
from consumer.runtime import MINUTE, wall_clock

RECORDS = 60_000


def run(*arguments):
    result = CliRunner().invoke(commands(), arguments, catch_exceptions=False)
    assert result.exit_code == 0, result.output
    return result


@pytest.fixture(scope="module")
def topics(kafka):
    """Returns the flags for topics whose names end in what is wrong with them."""
    prefix, draw = uuid.uuid4().hex, random.Random(1)
    producer = Producer({"bootstrap.servers": kafka.bootstrap, "batch.size": 4096})
    for name, count in {
        "even": RECORDS,
        "hot": RECORDS,
        "skewed": RECORDS,
        "tiny": 9,
        "idle": 0,
    }.items():
        topic = kafka.create_topic(3, name=f"{prefix}-{name}")
        for n in range(count):
            is_hot = name == "tiny" or (name == "hot" and draw.random() < 0.6)
            key = "ann@example.org" if is_hot else f"k{n}"
            value = f'{{"user": "{"bob" if name == "even" else n}"}}'
            partition = 1 if name == "skewed" and n % 3 else n // 3 % 3
            producer.produce(topic, value, key, partition)
        producer.flush()
    return "-b", kafka.bootstrap, "-t", f"^{prefix}"


def test_the_worst_topics_come_first(topics):
    document = json.loads(run("top", *topics, "--json").stdout)
    rows = {row["topic"].partition("-")[2]: row for row in document["topics"]}
    assert set(list(rows)[:2]) == {"skewed", "hot"}
    assert list(rows)[2:] == ["even", "tiny", "idle"]
    assert [rows[name]["records"] for name in ("hot", "tiny", "idle")] == [RECORDS, 9, 0]
    assert rows["skewed"]["skew"] == pytest.approx(7 / 3, rel=0.001)
    assert 0.2 < rows["hot"]["share_lower_bound"] < 0.6 < rows["hot"]["share_upper_bound"]
    assert (rows["tiny"]["share_lower_bound"], rows["tiny"]["visits"]) == (1, 0)
    assert document["records_read"] < document["offsets"] / 2


def test_keys_are_masked_and_the_last_line_runs_as_printed(topics):
    *flags, pattern = topics
    output = run("top", *flags, f"{pattern}-(hot|even)").stdout
    assert "ann@" not in output
    command = shlex.split(output.splitlines()[-1].removeprefix("Next: sketchwatch "))
    assert "of 60,000 (60%)" in run(*command).stdout


def test_the_last_line_keeps_a_time_range_that_only_until_gave(kafka):
    topic = kafka.create_topic(1)
    producer = Producer({"bootstrap.servers": kafka.bootstrap})
    producer.produce(topic, "{}", "old", timestamp=wall_clock() - 65 * MINUTE)
    producer.flush()
    output = run("top", "-b", kafka.bootstrap, "-t", topic, "--until", "1h", "--json").stdout
    assert "1 of 1" in run(*shlex.split(json.loads(output)["command"])[1:]).stdout


def test_a_field_stands_in_for_the_key(topics):
    document = json.loads(run("top", *topics, "--field", "value.user", "--json").stdout)
    assert document["topics"][0]["key"] == "bob"
    assert "60,000 of 60,000" in run(*shlex.split(document["command"])[1:]).stdout


def test_a_sampled_scan_is_scaled_and_says_so(topics):
    *flags, pattern = topics
    result = run("scan", *flags, f"{pattern}-hot", "--field", "key", "--sample", "100", "--json")
    assert "Left out distinct" in result.stderr
    [found] = json.loads(result.stdout)["results"]
    assert found["volume"] == RECORDS
    assert found["sampled_ratio"] <= 0.05
    assert found["top"][0]["lower_bound"] < 0.6 * RECORDS < found["top"][0]["upper_bound"]
