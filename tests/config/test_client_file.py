"""-F: the properties of kcat and of Java clients."""

import pytest

from consumer.config.client_file import read_client_file
from consumer.config.load import Connection, from_flags
from consumer.config.specs import MskSpec
from consumer.runtime import UsageError
from consumer.settings.nodes import parse_yaml
from tests.support.config import refusal

BROKERS = {"bootstrap.servers": "a:1"}
MSK_BROKER = "b-1.x.c2.kafka.eu-west-1.amazonaws.com:9098"
OAUTH = "security.protocol=SASL_SSL\nsasl.mechanism=OAUTHBEARER\n"
PLAIN = "security.protocol=SASL_SSL\nsasl.mechanism=PLAIN\n"
JAAS = "sasl.jaas.config=x.PlainLoginModule required username=ann "
REGISTRY = "schema.registry.url=https://registry.example.com\n"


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
    kafka = read_client_file(path, parse_yaml("", "f", tmp_path), None)["kafka"]
    assert {name: node.content for name, node in kafka.items()} == {
        "ssl.certificate.location": "both.pem",
        "ssl.key.location": "both.pem",
        "ssl.ca.pem": pem,
    }


def test_what_cannot_be_translated_is_refused_with_its_line_and_no_credential(load):
    with pytest.raises(UsageError) as caught:
        load("ssl.truststore.location=ca.jks\nssl.truststore.password=hunter2\nhunter2", "a:1")
    first, second = str(caught.value).splitlines()
    assert "client.properties:1" in first
    assert "PEM" in first
    assert "client.properties:3" in second
    assert "hunter2" not in first + second


@pytest.mark.parametrize(
    "login",
    [
        "sasl.mechanism=AWS_MSK_IAM\nsasl.client.callback.handler.class=x.IAMClientCallbackHandler\n"
        "sasl.jaas.config=x.IAMLoginModule",
        "sasl.mechanism=OAUTHBEARER\n"
        "sasl.login.callback.handler.class=x.IAMOAuthBearerLoginCallbackHandler\n"
        "sasl.jaas.config=x.OAuthBearerLoginModule",
    ],
)
@pytest.mark.parametrize(
    ("options", "identity"),
    [
        ("awsDebugCreds=true", {}),
        ('awsProfileName="ops"', {"profile": "ops"}),
        (
            'awsRoleArn="arn:aws:iam::1:role/r" awsRoleSessionName=s awsStsRegion="eu-west-1"',
            {"role_arn": "arn:aws:iam::1:role/r", "role_session_name": "s"},
        ),
    ],
)
def test_both_of_msks_logins_keep_their_aws_identity(load, login, options, identity):
    config = load(f"security.protocol=SASL_SSL\n{login} required {options};", MSK_BROKER)
    assert config.msk == MskSpec("eu-west-1", **identity)
    assert config.kafka["sasl.mechanism"] == "OAUTHBEARER"


def test_msk_behind_another_name_needs_its_region(load, monkeypatch):
    monkeypatch.delenv("AWS_REGION", raising=False)
    monkeypatch.delenv("AWS_DEFAULT_REGION", raising=False)
    assert "AWS_REGION" in refusal(load, "sasl.mechanism=AWS_MSK_IAM", "a:1")
    config = load("sasl.mechanism=AWS_MSK_IAM", "a:1", ["aws.msk.iam.region=us-east-2"])
    assert config.msk == MskSpec("us-east-2")


@pytest.mark.parametrize(
    "text",
    [
        "sasl.oauthbearer.token.endpoint.url=https\\://login.example.com\n"
        "sasl.jaas.config=OAuthBearerLoginModule required clientId='i' clientSecret='s' "
        "scope=all extension_pool='p';",
        "sasl.oauthbearer.token.endpoint.url=https://login.example.com\n"
        "sasl.oauthbearer.client.credentials.client.id=i\nsasl.oauthbearer.scope=all\n"
        "sasl.oauthbearer.client.credentials.client.secret=s\n"
        "sasl.jaas.config=OAuthBearerLoginModule required clientId=old extension_pool=p;",
        "sasl.login.callback.handler.class=io.strimzi.JaasClientOauthLoginCallbackHandler\n"
        'sasl.jaas.config=OAuthBearerLoginModule required oauth.client.id="i" oauth.scope="all" '
        'oauth.client.secret="s" oauth.token.endpoint.uri="https://login.example.com" '
        'oauth.sasl.extension.pool="p" oauth.read.timeout.seconds="10" ;',
    ],
)
def test_apaches_and_strimzis_oidc(load, text):
    kafka = load(OAUTH + text, "a:1").kafka
    assert {name[17:]: kafka[name] for name in kafka if name.startswith("sasl.oauthbearer.")} == {
        "method": "oidc",
        "token.endpoint.url": "https://login.example.com",
        "client.id": "i",
        "client.secret": "s",
        "scope": "all",
        "extensions": "pool=p",
    }


def test_a_trust_store_among_the_jaas_options_is_for_the_token_endpoint(load, tmp_path):
    (tmp_path / "ca.pem").touch()
    text = "sasl.jaas.config=OAuthBearerLoginModule required oauth.ssl.truststore.type=PEM "
    kafka = load(text + 'oauth.ssl.truststore.location="ca.pem";', "a:1").kafka
    assert kafka == BROKERS | {"https.ca.location": str(tmp_path / "ca.pem")}


def test_tuning_is_left_out(load):
    tuning = (
        "delivery.timeout.ms=120000\nretries=0\nsession.timeout.ms=45000\nlinger.ms=5\n"
        "fetch.max.bytes=52428800\nmax.partition.fetch.bytes=9\nqueued.min.messages=9\n"
        "fetch.max.wait.ms=500\nreceive.message.max.bytes=1000\ncompression.type=lz4"
    )
    assert load(tuning, "a:1", ["fetch.min.bytes=2"]).kafka == BROKERS | {"fetch.min.bytes": "2"}


@pytest.mark.parametrize(
    ("line", "name", "value"),
    [
        ("client.id=host\\:9092", "client.id", "host:9092"),
        ("client.id  caf\\u00e9 \\ud83d\\ude00", "client.id", "café 😀"),
        ("ssl.key.password=a\\\\b\\#\nssl.keystore.type=PKCS12", "ssl.key.password", "a\\b#"),
        ("sasl.password=ends\\\nclient.id=next", "sasl.password", "ends\\"),
        ("ssl.key.password=a\\b\\=\\\nsasl.username=ann", "ssl.key.password", "a\\b=\\"),
        (JAAS + r'password="a\\\\b\\101//;" /* why */;', "sasl.password", "a\\bA//;"),
    ],
)
def test_a_backslash_means_what_it_does_to_the_files_own_program(load, line, name, value):
    assert load(line, "a:1").kafka[name] == value


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (JAAS + 'password="a"hunter2";', "stray quote"),
        (JAAS + "password=a=sb://b;c=hunter2;", "quotes around each value"),
        (JAAS + "password=a;hunter2;", "quotes around each value"),
        (JAAS + "password=a hunter2=b;", "an unknown option"),
        (JAAS + 'password="hunter2"\n' + PLAIN, "no semicolon"),
        (JAAS + 'password="hunter2" tokenauth="true";', "tokenauth"),
        (JAAS + 'password="${env:hunter2}";\nconfig.providers=env', "config provider"),
        (JAAS + 'password="hunter2\\u12";', "escape"),
        ('sasl.jaas.config=password="hunter2";', "no login module"),
        ("sasl.jaas.config=com.example.VaultLoginModule required;", "VaultLoginModule"),
        ("sasl.login.callback.handler.class=com.example.Handler", "com.example.Handler"),
        ('sasl.jaas.config=IAMLoginModule required awsRoleExternalId="hunter2";', "ExternalId"),
        ('sasl.jaas.config=OAuthBearerLoginModule required oauth.audience="hunter2";', "audience"),
        ("sasl.oauthbearer.token.endpoint.url=file:///token", "from a file"),
        ("sasl.mechanism=OAUTHBEARER\nsecurity.protocol=SASL_SSL", "a source of tokens"),
        ("consumer.sasl.jaas.config=hunter2", "prefix"),
        ("ssl.key.password=hunter2\\b", "backslash"),
        ("ssl.keystore.location=client.jks", "keytool -importkeystore"),
        ("schema.registry.ssl.truststore.location=ca.jks\n" + REGISTRY, "keytool -list"),
        ("schema.registry.ssl.keystore.key=hunter2\n" + REGISTRY, "PEM"),
        ("basic.auth.credentials.source=SASL_INHERIT\n" + REGISTRY, "SASL user"),
    ],
)
def test_a_login_that_cannot_be_made_is_refused_with_its_cause(load, tmp_path, text, cause):
    (tmp_path / "client.jks").write_bytes(b"\xfe\xed\xfe\xed\0\0\0\2")
    message = refusal(load, text, "a:1")
    assert message.startswith(f"{tmp_path}/client.properties:1: ")
    assert cause in message
    assert "hunter2" not in message
    assert "\n" not in message


def test_a_flag_can_stand_in_for_a_java_trust_store(load):
    kafka = load("ssl.truststore.location=ca.jks", "a:1", ["ssl.ca.location=probe"]).kafka
    assert kafka == BROKERS | {"ssl.ca.location": "probe"}


def test_the_registry_inherits_the_login_also_when_a_flag_names_it(tmp_path):
    (ca := tmp_path / "ca.pem").touch()
    (path := tmp_path / "client.properties").write_text(
        f"{PLAIN}{JAAS}password=p;\nbasic.auth.credentials.source=SASL_INHERIT\n"
        "schema.registry.proxy.host=proxy\nschema.registry.proxy.port=3128\n"
        f"schema.registry.ssl.truststore.type=PEM\nschema.registry.ssl.truststore.location={ca}"
    )
    assert from_flags(Connection("a:1", (), path, "https://r"), ["t"]).schema_registry == {
        "url": "https://r",
        "proxy": "http://proxy:3128",
        "basic.auth.user.info": "ann:p",
        "ssl.ca.location": str(ca),
    }


def test_the_registry_inherits_oidc(load):
    config = load(
        f"{REGISTRY}bearer.auth.credentials.source=SASL_OAUTHBEARER_INHERIT\nbearer.auth.scope=own\n"
        "sasl.oauthbearer.token.endpoint.url=https://login.example.com\n"
        "sasl.jaas.config=OAuthBearerLoginModule required clientId=i clientSecret=s scope=all;",
        "a:1",
    )
    assert config.schema_registry == {
        "url": "https://registry.example.com",
        "bearer.auth.credentials.source": "OAUTHBEARER",
        "bearer.auth.issuer.endpoint.url": "https://login.example.com",
        "bearer.auth.client.id": "i",
        "bearer.auth.client.secret": "s",
        "bearer.auth.scope": "own",
    }
