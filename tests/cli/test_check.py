import re
import secrets
import select
import socket
from pathlib import Path

import pytest

from tests.support.checking import check
from tests.support.rig.waiting import free_port
from tests.support.service import HOUR, config_for, now, record, records

EXAMPLES = sorted((Path(__file__).parents[2] / "config").glob("*.yaml"))
KAFKA = "kafka: {bootstrap.servers: localhost}\n"


@pytest.fixture
def costs(sketchwatch):
    """Gives what `check` prints for a valid file. It needs no process of its own."""

    def run(text, *flags):
        Path("c.yaml").write_text(text)
        return sketchwatch("check", "-c", "c.yaml", *flags, env={"SKETCHWATCH_SECRET": "example"})

    return run


@pytest.mark.parametrize("path", EXAMPLES, ids=lambda path: path.stem)
def test_every_example_is_valid_and_has_costs(path, costs):
    output = costs(path.read_text())
    *series, total = re.findall(r"of memory, .* written a day, ([\d,]+) series", output)
    assert len(series) == output.count("guarantee:") > 0
    assert sum(int(n.replace(",", "")) for n in series) == int(total.replace(",", ""))


def test_without_connect_nothing_is_contacted_or_written(tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as server:
        address = f"127.0.0.1:{server.getsockname()[1]}"
        text = f"schema_registry: {{url: 'http://{address}'}}\nstreams:\n"
        text += "  s: {topics: t, key_format: avro}"
        assert check(text, tmp_path, "-b", address).returncode == 0
        assert select.select([server], [], [], 0)[0] == []
    assert [path.name for path in tmp_path.iterdir()] == ["checked.yaml"]


def test_named_topics_bound_the_groups_of_the_default_sketches(costs):
    def distinct_series(topics):
        output = costs(f"{KAFKA}streams: {{s: {{topics: {topics}}}}}")
        return int(re.findall(r"([\d,]+) series", output)[1].replace(",", ""))

    one, two, any_number = map(distinct_series, ("a", "[a, b]", "^a"))
    assert any_number - one == 200 * (two - one) > 0


def test_groups_are_those_given_up_to_the_limit(costs):
    def series(*options):
        sketches = "{all: {type: cardinality}, some: {type: cardinality, by: value.a}}"
        text = f"{KAFKA}streams: {{s: {{topics: t, sketches: {sketches}}}}}"
        return re.findall(r"([\d,]+) series", costs(text, *options))[:2]

    assert series("--groups", "20") == ["12", "89"]
    assert series("--groups", "5000") == series() == ["12", "813"]


def test_mistakes_end_with_status_2(tmp_path):
    result = check(f"{KAFKA}streams:\n  s:\n    topics: t\n    formt: json\n    time: 5", tmp_path)
    assert result.returncode == 2
    assert [line[:15] for line in result.stdout.splitlines()] == [
        "checked.yaml:5:",
        "checked.yaml:6:",
    ]


def test_a_broken_schema_file_is_found(tmp_path):
    (tmp_path / "order.avsc").write_text("{")
    sketches = "sketches: {k: {type: frequency, field: value.id}}"
    text = f"{KAFKA}streams: {{s: {{topics: t, format: avro, schema: order.avsc, {sketches}}}}}"
    result = check(text, tmp_path)
    assert result.returncode == 2
    assert "order.avsc" in result.stdout


def test_connect_shows_what_fields_resolve_to(kafka, tmp_path):
    topic = kafka.create_topic(2)
    value = {"ip": "192.0.2.7", "tags": ["a", "\x1b[2J"], "status": 200, "ts": 1_000_000_000}
    kafka.produce(topic, [*records(9, value=value), {"value": "{bad"}])
    sketches = {
        "networks": {"type": "frequency", "field": "value.ip", "prefix": 24, "by": "value.status"},
        "tags": {"type": "cardinality", "field": "value.tags[*]"},
        "typo": {"type": "frequency", "field": "value.ipp"},
    }
    config = config_for(kafka, [topic], sketches=sketches, time="value.ts")
    result = check(config, tmp_path, "--connect")
    assert result.returncode == 0, result.stdout
    for line in (
        f"Stream s: 10 recent records of {topic}",
        "time value.ts: 2001-09-09 01:46:40 to",
        "networks: skips 1 malformed",
        'field value.ip: 9 values, 1 distinct, such as "192.0.2.0/24"',
        'by status = value.status: 9 values, 1 distinct, such as "200"',
        'field value.tags[*]: 18 values, 2 distinct, such as "a", "\\x1b[2J"',
        "field value.ipp: never present",
        "Warning: s/typo skipped 9 of 10 records as missing.",
    ):
        assert line in result.stdout


def test_connect_judges_each_topic_by_itself(kafka, tmp_path):
    good, lines = kafka.create_topic(), kafka.create_topic()
    kafka.produce(good, records(100, value={"ip": "a"}))
    kafka.produce(lines, [{"value": '{"ip": "a"}\n{"ip": "b"}'}])
    sketches = {"ips": {"type": "frequency", "field": "value.ip"}}
    result = check(config_for(kafka, [good, lines], sketches=sketches), tmp_path, "--connect")
    [warning] = re.findall("Warning: .*", result.stdout)
    assert f"1 of 1 records as malformed, such as those of topic {lines}." in warning
    assert "set `split: lines`" in warning


def test_connect_shows_no_redacted_text_through_steps(kafka, tmp_path):
    topic = kafka.create_topic()
    kafka.produce(topic, records(3, value={"email": " Ann@Example.org", "to": "ann@example.org"}))
    sketches = {
        "users": {"type": "frequency", "field": "value.email | trim", "redact": True},
        "names": {"type": "frequency", "field": 'value.to | split("@") | [0]'},
    }
    config = config_for(kafka, [topic], sketches=sketches) | {"secret": "x" * 32}
    result = check(config, tmp_path, "--connect")
    assert "| [0]: 3 values, 1 distinct, such as (redacted)" in result.stdout


def test_connect_tells_of_old_records_and_empty_topics(kafka, tmp_path):
    old, empty = kafka.create_topic(), kafka.create_topic()
    kafka.produce(old, [record(timestamp=now() - 5 * HOUR)])
    config = config_for(kafka, [old])
    config["streams"]["quiet"] = {"topics": [empty]}
    result = check(config, tmp_path, "--connect")
    assert result.returncode == 0
    assert f"All records of topic {old} are older than every window" in result.stdout
    assert f"Stream quiet: no records to sample in {empty}" in result.stdout


def test_connect_names_missing_topics_and_creates_none(kafka, tmp_path):
    topic = kafka.create_topic()
    config = config_for(kafka, [f"{topic}s"], state={"topic": f"{topic}-state"})
    config["streams"]["wide"] = {"topics": ["^nothing-here"]}
    result = check(config, tmp_path, "--connect")
    assert result.returncode == 1
    assert result.stdout.splitlines()[-2:] == [
        f'Topic {topic}s does not exist. Did you mean "{topic}"?',
        "No topic matches ^nothing-here of stream wide. "
        "A pattern finds only topics that may be described.",
    ]
    assert [name for name in kafka.topics() if name.startswith(topic)] == [topic]


@pytest.mark.server
def test_connect_names_a_broker_that_does_not_answer(tmp_path):
    address = f"127.0.0.1:{free_port()}"
    result = check("streams: {s: {topics: t}}", tmp_path, "--connect", "-b", address)
    assert result.returncode == 1
    assert f"Check bootstrap.servers ({address})" in result.stdout


def test_connect_hides_a_private_field_that_the_metrics_do_not_show(kafka, tmp_path):
    topic = kafka.create_topic()
    kafka.produce(topic, records(3, value={"user": "ann", "surname": "Lovelace"}))
    sketch = {"type": "frequency", "field": "value.user", "where": {"value.surname": {"ne": "x"}}}
    result = check(config_for(kafka, [topic], sketches={"users": sketch}), tmp_path, "--connect")
    assert 'value.user: 3 values, 1 distinct, such as "ann"' in result.stdout
    assert "value.surname: 3 values, 1 distinct, such as (redacted)" in result.stdout


def test_connect_leads_with_costs_that_follow_the_traffic(kafka, tmp_path):
    def estimate(keys, *flags):
        topic, began = kafka.create_topic(), now() - 100_000
        sent = [{"key": key, "timestamp": began + 100 * n} for n, key in enumerate(keys)]
        kafka.produce(topic, sent)
        config = config_for(kafka, [topic], sketches={"keys": {"type": "frequency"}})
        output = check(config, tmp_path, "--connect", *flags).stdout
        assert output.index("the process takes about") < output.index("guarantee:")
        size, unit = re.search(r"([\d.]+) ([kMG])B written a day", output).groups()
        rate = re.search(r"s: ([\d.]+) records a second, like its recent ones", output)[1]
        return float(rate), float(size) * 1000 ** "kMG".index(unit)

    rate, of_long_keys = estimate([secrets.token_hex(50) for _ in range(1000)])
    assert 6 < rate <= 10
    rate, of_one_key = estimate(["same"] * 1000, "--rate", "100")
    assert rate == 100
    assert of_long_keys > 10 * of_one_key


def test_connect_assumes_the_given_rate_for_an_empty_topic(kafka, tmp_path):
    config = config_for(kafka, [kafka.create_topic()])
    costs = [
        re.search("All sketches: .*\n.*", check(config, tmp_path, "--rate=5000", *flags).stdout)[0]
        for flags in ([], ["--connect"])
    ]
    assert costs[0] == costs[1]
