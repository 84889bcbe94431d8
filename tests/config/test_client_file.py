"""-F: the properties of kcat and of Java clients."""

import pytest

from consumer.config.client_file import read_client_file
from consumer.config.load import Connection, from_flags
from consumer.runtime import UsageError
from consumer.settings.nodes import Problems

BROKERS = {"bootstrap.servers": "a:1"}


@pytest.fixture
def load(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def run(text, brokers=None, properties=()):
        (path := tmp_path / "client.properties").write_bytes(text.encode())
        return from_flags(Connection(brokers, properties, path), ["t"])

    return run


def test_a_java_consumer_gives_its_connection_and_not_its_group(load):
    config = load(
        "\ufeff# Required\r\nbootstrap.servers = a:1\r\nsecurity.protocol: SASL_SSL\r\n"
        "sasl.mechanism=PLAIN\r\n"
        "sasl.jaas.config=org.apache.kafka.common.security.plain.PlainLoginModule required \\\r\n"
        r"""    username='ann' password="a b;=\\"${c}";"""
        "\r\nauto.include.jmx.reporter=false\r\ngroup.id=billing\r\nauto.offset.reset=earliest\r\n"
        "key.deserializer=StringDeserializer\r\nssl.endpoint.identification.algorithm=\r\n"
        "schema.registry.url=https://registry.example.com\r\n"
        "basic.auth.credentials.source=USER_INFO\r\nbasic.auth.user.info=key:secret\r\n"
    )
    assert config.kafka == BROKERS | {
        "security.protocol": "SASL_SSL",
        "sasl.mechanism": "PLAIN",
        "sasl.username": "ann",
        "sasl.password": 'a b;="${c}',
        "ssl.endpoint.identification.algorithm": "none",
    }
    assert config.schema_registry == {
        "url": "https://registry.example.com",
        "basic.auth.user.info": "key:secret",
    }


def test_kcat_keeps_backslashes_and_flags_win(load):
    text = "metadata.broker.list=b:2\nsasl.password=a\\nb\nclient.id=file\nkcat.other=1"
    expected = BROKERS | {"sasl.password": "a\\nb", "client.id": "flag"}
    assert load(text, "a:1", ["client.id=flag"]).kafka == expected


def test_pem_files_and_text(tmp_path):
    text = "ssl.keystore.type=PEM\nssl.keystore.location=both.pem\nssl.truststore.type=PEM\n"
    text += "ssl.truststore.certificates=-----BEGIN CERTIFICATE----- \\\n QUJD \\\n"
    text += " -----END CERTIFICATE-----"
    pem = "-----BEGIN CERTIFICATE-----\nQUJD\n-----END CERTIFICATE-----"
    (path := tmp_path / "pem.properties").write_text(text)
    kafka = read_client_file(path, Problems(), None)["kafka"]
    assert {name: node.content for name, node in kafka.items()} == {
        "ssl.certificate.location": "both.pem",
        "ssl.key.location": "both.pem",
        "ssl.ca.pem": pem,
    }


def test_msk_and_oidc(load):
    msk = "security.protocol=SASL_SSL\nsasl.mechanism=AWS_MSK_IAM\n"
    msk += "sasl.jaas.config=IAMLoginModule required;\nsasl.client.callback.handler.class=Handler"
    assert load(msk, "b-1.x.c2.kafka.eu-west-1.amazonaws.com:9098").msk_iam_region == "eu-west-1"
    oidc = "sasl.oauthbearer.token.endpoint.url=https://login.example.com\n"
    oidc += "sasl.jaas.config=Module required clientId='i' clientSecret='s' extension_pool='p';"
    found = {name.rpartition(".")[2]: value for name, value in load(oidc, "a:1").kafka.items()}
    assert (
        found.items()
        >= {"method": "oidc", "id": "i", "secret": "s", "extensions": "pool=p"}.items()
    )


def test_what_cannot_be_translated_is_refused_with_its_line_and_no_credential(load):
    with pytest.raises(UsageError) as refusal:
        load("ssl.truststore.location=ca.jks\nssl.truststore.password=hunter2\nhunter2", "a:1")
    first, second = str(refusal.value).splitlines()
    assert "client.properties:1" in first
    assert "PEM" in first
    assert "client.properties:3" in second
    assert "hunter2" not in first + second
