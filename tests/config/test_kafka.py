import select
import socket

import pytest

from consumer.config.kafka import ALIASES, COMMON, MSK_REGION, OWNED, librdkafka_objection
from consumer.config.load import Connection, from_flags, load_file, load_text
from tests.support.config import STREAMS, refusal, stream_of, with_kafka

BROKERS = {"bootstrap.servers": "localhost:9092"}


def test_properties_stay_text():
    config = with_kafka(
        "client.id: 010", "check.crcs: true", "debug: [broker, topic]", "client.rack: ''"
    )
    assert config.kafka == BROKERS | {
        "client.id": "010",
        "check.crcs": "true",
        "debug": "broker,topic",
    }


@pytest.mark.parametrize(
    "line",
    [
        "enable.auto.commit: False",
        "topic.auto.offset.reset: error",
        "isolation.level: read_committed",
        "request.required.acks: -1",
    ],
)
def test_a_value_that_the_service_sets_anyway_passes(line):
    assert with_kafka(line).kafka == BROKERS


def test_every_suggested_name_exists():
    for name in {*COMMON, *OWNED, *ALIASES} - {MSK_REGION}:
        assert "No such" not in (librdkafka_objection(name, "") or ""), name


def test_checking_connects_nowhere():
    with socket.create_server(("127.0.0.1", 0)) as server:
        from_flags(Connection(f"127.0.0.1:{server.getsockname()[1]}", ["group.id=g"]), ["t"])
        assert select.select([server], [], [], 0.3)[0] == []


def test_the_msk_region_implies_its_login():
    config = with_kafka("aws.msk.iam.region: eu-west-1")
    assert config.msk.region == "eu-west-1"
    assert config.kafka == BROKERS | {
        "security.protocol": "SASL_SSL",
        "sasl.mechanism": "OAUTHBEARER",
    }


def test_flags_make_one_default_stream_for_each_topic():
    config = from_flags(Connection("a:1,b:2", ["client.id=a=${b}"]), ["orders,^web", "orders"])
    assert config.kafka == {"bootstrap.servers": "a:1,b:2", "client.id": "a=${b}"}
    assert [(s.name, s.topics) for s in config.streams] == [
        ("orders", ("orders",)),
        ("^web", ("^web",)),
    ]
    assert config.streams[0].sketches == stream_of("").sketches


def test_bad_flags_are_all_named():
    lines = refusal(
        from_flags, Connection("a:b", ["acks=0", "oops", "grop.id=g"]), ["x y"]
    ).splitlines()
    assert sorted(line.split(": found")[0] for line in lines) == [
        "-X",
        "-X",
        "-X: kafka.acks",
        "-b: kafka.bootstrap.servers",
        "-t",
    ]


def test_flags_override_a_file_and_supply_what_it_lacks(tmp_path):
    path = tmp_path / "c.yaml"
    path.write_text(f"kafka:\n  metadata.broker.list: ${{UNSET}}\n  client.id: file\n{STREAMS}")
    config = load_file(path, Connection("a:1", ["client.id=flag"]))
    assert config.kafka == {"bootstrap.servers": "a:1", "client.id": "flag"}
    insecure = ["security.protocol=SASL_SSL"]
    assert "sasl.mechanism" in refusal(lambda: load_file(path, Connection("a:1", insecure)))


def test_a_scan_of_files_needs_no_brokers_topics_or_credentials():
    text = """
    kafka: {sasl.password: '${UNSET}', ssl.ca.location: /no/such/file}
    http: {bearer_token: '${UNSET}'}
    streams: {s: {}}
    """
    assert load_text(text, needs_kafka=False).streams[0].topics == ()
    assert len(refusal(load_text, text).splitlines()) == 5


def test_registry_properties_get_the_types_that_its_client_wants():
    text = "schema_registry: {url: 'http://localhost:1', timeout: 2.5, max.retries: 3}\n" + STREAMS
    registry = load_text(text, needs_kafka=False).schema_registry
    assert registry == {"url": "http://localhost:1", "timeout": 2.5, "max.retries": 3}
    assert type(registry["max.retries"]) is int
