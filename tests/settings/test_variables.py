import pytest

from consumer.config.load import Connection, from_flags, load_text
from tests.support.config import STREAMS, refusal, sketch_of, with_kafka

SECRET = "hunter2"


@pytest.mark.parametrize(
    ("written", "value"),
    [
        ("a-${SET}-${SET}", "a-b-b"),
        ("${UNSET:-x:1}", "x:1"),
        ("${EMPTY:-x}", "x"),
        ("${SET:-x}", "b"),
        ("$${SET} $SET pa$$word", "${SET} $SET pa$$word"),
        ("${ODD}", "${SET}: [#"),
        ("${file:saved.txt}", "from a file"),
    ],
)
def test_expansion(written, value, monkeypatch, tmp_path):
    for name, text in {"SET": "b", "EMPTY": "", "ODD": "${SET}: [#"}.items():
        monkeypatch.setenv(name, text)
    monkeypatch.chdir(tmp_path)
    (tmp_path / "saved.txt").write_bytes(b"\xef\xbb\xbffrom a file\r\n")
    assert with_kafka(f"sasl.password: {written}").kafka["sasl.password"] == value


def test_a_variable_can_hold_a_number(monkeypatch):
    monkeypatch.setenv("TOP", "25")
    assert sketch_of("top: '${TOP}'").aggregator.top == 25


@pytest.mark.parametrize(
    "text",
    [
        "kafka: {sasl.pasword: hunter2}",
        "kafka: {sasl.password:hunter2}",
        "kafka: {sasl.password: a,hunter2}",
        "kafka:\n  sasl.password=hunter2",
        "kafka:\n  - sasl.password: hunter2",
        "kafka:\n  sasl.password: *hunter2",
        "kafka:\n  sasl.password: !hunter2",
        "kafka:\n  sasl.password: !hunter2!x y",
        "kafka:\n  sasl.password: hunter2: x",
        "kafka:\n  sasl.password: 'hunter2",
        "kafka:\n  sasl.password: ${hunter2",
        "kafka:\n  sasl.password: {hunter2}",
        "kafka:\n  sasl.password: hunter2\n  sasl.password: hunter2",
        "kafka:\n  sasl.jaas.config: x password=hunter2",
        "kafka:\n  bootstrap.servers: user:hunter2@localhost",
        "kafka:\n  security.protocol: SASL_SSL\n    sasl.password=hunter2",
        "kafka:\n  ssl.ca.location: ca.pem\n    ssl.key.password = hunter2",
        "kafka:\n  bootstrap.servers: a:1\n    sasl.jaas.config=x password=hunter2",
        "schema_registry:\n  timeout: 5\n    basic.auth.user.info=user:hunter2",
        "kafka:\n  security.protocol: SASL_SSL\n    KAFKA_SASL_PASSWORD=hunter2",
        "kafka:\n  security.protocol: SASL_SSL\n    password hunter2",
        "kafka:\n  security.protocol: SSL\n    ssl.keystore.key=hunter2",
        "kafka:\n  debug: ${HELD}",
        "kafka:\n  sasl.mechanism: ${HELD}",
        "kafka:\n  sasl.oauthbearer.method: ${HELD}",
        "schema_registry: {url: 'user:hunter2@localhost'}",
        "schema_registry: {url: 'http://localhost', basic.auth.user.info: hunter2}",
        "http: {bearer_token: Bearer hunter2}",
        "secrett: hunter2",
        "kafka:\n  ssl.key.location: -----BEGIN PRIVATE KEY----- ${HELD}",
        "streams: {s: {sketches: {k: {type: frequency, prefix: 8, watch: hunter2}}}}",
        "streams: {s: {sketches: {k: {type: frequency, watch: a, hunter2}}}}",
        "streams: {s: {sketches: {k: {type: cardinality, watch: hunter2}}}}",
    ],
)
def test_no_message_shows_a_credential_or_a_watched_key(text, monkeypatch):
    monkeypatch.setenv("HELD", SECRET)
    assert SECRET not in refusal(load_text, text).lower()


def test_no_message_shows_a_credential_from_a_flag():
    assert SECRET not in refusal(
        from_flags, Connection("a:1", [SECRET, f"sasl.pasword={SECRET}"]), ["t"]
    )


def test_a_printed_configuration_shows_no_credential():
    text = f"""
    kafka: {{bootstrap.servers: a, sasl.password: {SECRET}}}
    schema_registry: {{url: 'http://a', basic.auth.user.info: 'u:{SECRET}'}}
    http: {{bearer_token: {SECRET}}}
    {STREAMS}"""
    assert SECRET not in repr(load_text(text))
