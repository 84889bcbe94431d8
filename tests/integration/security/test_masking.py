"""Credentials and personal data in keys never leave the service, unless the file asks for them."""

import html
import json
import re
from urllib.parse import quote

import pytest
from click.testing import CliRunner
from hypothesis import given
from hypothesis import strategies as st

from consumer.cli.check import check
from consumer.cli.inspect import explain
from consumer.cli.scan import scan
from consumer.config.load import Connection, from_flags, load_file, load_text
from consumer.keys import MAX_STORED_BYTES, as_bytes, label_of, shorten
from consumer.masking import Masker, is_masked
from consumer.runtime import UsageError
from tests.support.rig.waiting import wait_for

MASKER = Masker.of(None, "a cluster")
ANN = "ann.lee+shop@example.org"
JWT = "eyJhbGciOiJIUzI1NiJ9.eyJzdWIiOiJhbm4ifQ.c2lnbmF0dXJl"
MADE_UP = "Ab1" * 12


def shown(key, masker=MASKER):
    return label_of(masker(shorten(key)))


@pytest.mark.parametrize(
    ("key", "expected"),
    [
        (ANN, "EMAIL"),
        ("zoë@bücher.example", "EMAIL"),
        (f"Ann <{ANN}>", "Ann <EMAIL>"),
        (f'["3","{ANN}"]', '["3","EMAIL"]'),
        ("/find?q=ann%40example.org&page=2", "/find?q=EMAIL&page=2"),
        (f"{ANN},bo@example.com", "EMAIL,EMAIL"),
        ("ann%40example.org%2Cbo%40example.com", "EMAIL%2CEMAIL"),
        (JWT, "CREDENTIAL"),
        (JWT + "x" * 500, "CREDENTIAL"),
        ("eyJhbGciOiJSUzI1NiIs" + "x" * 500 + ".a.b", "CREDENTIAL"),
        (f"/reset/{JWT}/done", "/reset/CREDENTIAL/done"),
        (f"Bearer {MADE_UP}", "Bearer CREDENTIAL"),
        (f"authorization: bearer {JWT}", "authorization: bearer CREDENTIAL"),
        ("Basic YW5uOmh1bnRlcjI=", "Basic CREDENTIAL"),
        *(
            (prefix + MADE_UP, "CREDENTIAL")
            for prefix in ("ghp_", "glpat-", "xoxb-", "sk_live_", "sk-proj-", "AIza", "hvs.")
        ),
        ("id=AKIA" + "EXAMPLE1" * 2, "id=CREDENTIAL"),
        ("postgres://ann:hunter2@db.example.org/shop", "postgres://CREDENTIAL@db.example.org/shop"),
        ("redis://:p@ss/word@cache:6379", "redis://CREDENTIAL@cache:6379"),
        ("redis://ann:12%23a%20b@cache", "redis://CREDENTIAL@cache"),
        ("amqp://ann:" + "p" * 300 + "@host", "amqp://CREDENTIAL"),
        ("/reset?token=0f9e8d7c6b5a&lang=de", "/reset?token=CREDENTIAL&lang=de"),
        ('{"password":"hunter2","user":7}', '{"password":"CREDENTIAL","user":7}'),
        ("-----BEGIN EC PRIVATE KEY-----\nabc", "CREDENTIAL"),
        ("/" * 160 + "ann.lee@example.org" + "/" * 50, "/" * 160 + "EMAIL"),
        ("/" * 165 + "ann.lee.smith@example.org" + "/" * 50, "/" * 160 + "…KEY"),
        ("a" * 120 + " " + "ann.lee" * 8 + "@example.org" + "/" * 50, "a" * 120 + " …KEY"),
        ("ann%2540example.org", "EMAIL"),
        (r"'ann\u0040example.org'", "'EMAIL'"),
        ('{"pin": 1234, "password": 7}', '{"pin": CREDENTIAL, "password": CREDENTIAL}'),
        ("password=correct horse user=ann", "password=CREDENTIAL user=ann"),
        ("GET /?password=a%20b%26c=d HTTP/1.1", "GET /?password=CREDENTIAL HTTP/1.1"),
        ("to=%2F%3Ftoken%3D0f9e8d7c%26a%3Db", "to=%2F%3Ftoken%3DCREDENTIAL%26a%3Db"),
        (r'"{\"password\": \"x\", \"a\": 1}"', r'"{\"password\": \"CREDENTIAL\", \"a\": 1}"'),
        ("<a><password>x</password><b>1</b></a>", "<a><password>CREDENTIAL</password><b>1</b></a>"),
        ('{"password": "!#€"}', '{"password": "CREDENTIAL"}'),
        ("token: abcdefghijkl", "token: CREDENTIAL"),
        ("Cookie: id=7", "Cookie: CREDENTIAL"),
        ("X-Api-Key: x", "X-Api-Key: CREDENTIAL"),
        ("4111111111111111", "CARD"),
        ("6205500000000000004", "CARD"),
        ("paid by 5555-5555-5555-4444, 3782 822463 10005", "paid by CARD, CARD"),
        ("4000 4111 1111 1111 1111", "4000 CARD"),
        ("card=3782+822463+10005", "card=CARD"),
        ("user:+14155552671:1717243200", "user:PHONE:1717243200"),
        ("+49 151 12345678: delivered", "PHONE: delivered"),
        ("ann.git@example.org", "EMAIL"),
        ("".join(f"&#{ord(character)};" for character in ANN), "EMAIL"),
        ("ann&#x0040;example.org or bo&#0064;example.org", "EMAIL or EMAIL"),
        (f"Bearer  {MADE_UP}", "Bearer  CREDENTIAL"),
        ("+4915112345678 200", "PHONE 200"),
        ("call +1 (415) 555-2671 or tel:%2B442079460958", "call PHONE or tel:PHONE"),
        (ANN + "/" * 300, "EMAIL" + "/" * 134 + "…KEY"),
    ],
)
def test_what_is_recognised_is_hidden_and_the_rest_stays(key, expected):
    assert re.sub("__([a-z]+)_[0-9a-f]{16}__", lambda mask: mask[1].upper(), shown(key)) == expected


@pytest.mark.parametrize(
    "key",
    [
        *("user-81", "203.0.113.7", "2001:db8::1", "__none__", "", "/" * 300, b"\xff\x00@"),
        *("3f2b8c1e-77aa-4b1e-9c55-0a1b2c3d4e5f", "react@18.2.0", "/img/logo@2x.png", "@ann"),
        *("https://example.org:8443/a", "http://[::1]:80/@me", "nginx@sha256:9f86d081"),
        *("Basic subscription", "task-0123456789abcdef0123", "sk-learn-tutorials-for-all"),
        *("getty@tty1.service", "logo@1.5x.png", "git@example.org:shop.git", "vue@3.4.0-rc.one"),
        *("Bearer authentication failed", 'Bearer error="invalid_token"', "Basic authentication"),
        *("Failed password for root", "invalid token: expired", "password: must not be empty"),
        *('{"password": null, "token": ""}', "password=***", "password= user=ann", "PWD=/home/ann"),
        *("max_tokens=40960000", "token_type=refresh_token", "bypass=everything", "pass=2"),
        *("/etc/passwd: read twice", "http://secret:8200/v1", '["password","email"]', "Token::new"),
        *(
            'secret "db-1" not found',
            "auth=success",
            "auth:login:20260504",
            "authorization: denied",
        ),
        *("4111111111111112", "1777888800000004", "20260504100003", "0.4111111111111111"),
        *(
            "1.2.3+20260504100000",
            "10:00:00 +1000 200 1234",
            "+48.85661234",
            "2026-05-04T10:00+10:00",
        ),
        *(
            "sk-learn-tutorials-2026-edition",
            "trace_id=4bf92f3577b34da6a3ce929d0e0e4736",
            "x" * 300,
        ),
        *("token=USDC", "/oauth/token", "password_reset", "npm_package_version_number"),
    ],
)
def test_an_ordinary_key_is_left_alone(key):
    stored = shorten(key)
    assert MASKER(stored) is stored


SPELLINGS = r"""
{"password": "@@", "user": "ann"}
{'password': '@@'}
{"password" : "two @@ words"}
{"password": "a\\"b @@"}
{"dbPassword":"@@"}
{"secret": {"value": "@@"}}
{"name": "DB_PASSWORD", "value": "@@"}
{"X-Api-Key": ["@@"]}
{:password => "@@"}
{b'token': b'@@'}
[password] => @@
('password', '@@')
s:8:"password";s:9:"@@";
password="@@" user=ann
password='it''s @@'
password = @@
password := "@@"
password: two @@ words
password: |\n  @@
password=a&@@&user=ann
user[password]=@@
user[password_confirmation]=@@
PGPASSWORD=@@ psql
spring.datasource.password=@@
secret_key=@@
SECRET_KEY_BASE=@@
aws_secret_access_key = @@
clientSecret: @@
APIKey=@@
X-Api-Key: @@
X-Auth-Token: Bearer @@
Ocp-Apim-Subscription-Key: @@
Authorization: Token @@
Authorization: @@
Authorization: Digest username="ann", response="@@"
map[Authorization:[Bearer @@]]
Cookie: theme=dark; id=@@
Cookie: a="b"; id=@@
Set-Cookie: id=@@; Path=/
theme=dark; JSESSIONID=@@
/cart;jsessionid=@@
Server=db;User Id=ann;Password=two @@;Encrypt=true
Driver={SQL};Pwd={a;b=@@};
AccountName=shop;AccountKey=@@==;
Login(user=ann, password=@@)
Login { password: Some("@@") }
setPassword("@@")
<password>@@</password>
<wsse:Password Type="text">two @@</wsse:Password>
<token><![CDATA[@@]]></token>
<add key="ApiKey" value="@@"/>
<property name="password">@@</property>
name="password"\r\n\r\n@@
app --password @@ --verbose
app --api-key=@@
["app", "--token", "@@"]
mysql -u ann -p@@ shop
curl -u ann:@@ localhost
sshpass -p @@ ssh host
CREATE USER ann IDENTIFIED BY '@@'
ALTER ROLE ann PASSWORD 'two @@'
the password is @@
ann:@@@tcp(db:3306)/shop
jdbc:oracle:thin:ann/@@@db:1521
/bot123456789:AA@@@@@@/getMe
gldt-@@@@
glagent-@@@@"""
ENCODINGS = [
    str,
    json.dumps,
    lambda text: json.dumps({"body": json.dumps({"text": text})}),
    lambda text: "/next?to=" + quote(text, safe=""),
    lambda text: quote(quote(text)),
    html.escape,
]


@pytest.mark.parametrize("spelling", SPELLINGS.strip().splitlines())
def test_a_secret_is_hidden_however_it_is_spelled_and_encoded(spelling):
    text = spelling.replace(r"\n", "\n").replace(r"\r", "\r")
    for encode in ENCODINGS:
        one, other = (
            shown(encode(text.replace("@@", each))) for each in ("Zq7wZq7wZq", "Zq8wZq8wZq")
        )
        assert "Zq" not in one
        assert one != other


PIECES = [ANN, "a@b.cd", JWT, "://a:b", "@", "/" * 90, "…", " ", "é", shown(ANN), "token="]


@given(st.lists(st.lists(st.sampled_from(PIECES), max_size=8).map("".join), unique=True))
def test_different_keys_stay_different_and_a_mask_can_be_given_back(keys):
    assert len(set(map(shown, keys))) == len(keys)
    for stored in map(shorten, keys):
        masked = MASKER(stored)
        assert masked is stored or (is_masked(masked) and len(masked) <= MAX_STORED_BYTES)
        assert MASKER.given(masked) is masked
        assert b"ann.lee+shop@example" not in as_bytes(masked)


def test_a_mask_depends_on_the_secret_or_else_on_the_cluster():
    assert shown(ANN) == "__email_077e027927d78b3f__"
    assert shown(ANN, Masker.of(None, "another cluster")) != shown(ANN)
    with_secret = {shown(ANN, Masker.of(b"s" * 32, cluster)) for cluster in ("a cluster", None)}
    assert len(with_secret) == 1
    assert shown(ANN) not in with_secret


FILE = """
streams:
  s:
    topics: t
    sketches:
      users: {type: frequency, field: value.user}
      open: {type: frequency, field: value.user, redact: false}
      partitions: {type: frequency, field: partition}
"""


def redacted(config):
    return [sketch.name for sketch in config.streams[0].sketches if sketch.selection.redact]


def test_a_stream_s_redact_is_the_default_of_its_sketches():
    text = FILE + "    redact: true\n"
    assert redacted(load_text(f"secret: x\n{text}", needs_kafka=False)) == ["users"]
    with pytest.raises(UsageError, match=r"streams\.s\.redact: found no secret"):
        load_text(text, needs_kafka=False)
    shows = load_text("streams: {s: {topics: t, redact: false}}", needs_kafka=False)
    assert [sketch.masks for sketch in shows.streams[0].sketches] == [False, False]


def test_the_flag_overrides_the_file_and_finds_a_secret(tmp_path, monkeypatch):
    path = tmp_path / "file.yaml"
    path.write_text(FILE)
    monkeypatch.delenv("SKETCHWATCH_SECRET", raising=False)
    with pytest.raises(UsageError, match=r"--redact.*no secret"):
        load_file(path, needs_kafka=False, redact=True)
    one, other = (from_flags(Connection("localhost:9092"), ["t"], redact=True) for _ in range(2))
    assert redacted(one) == ["keys", "distinct_keys"]
    assert one.secret != other.secret
    monkeypatch.setenv("SKETCHWATCH_SECRET", "x")
    config = load_file(path, needs_kafka=False, redact=True)
    assert redacted(config) == ["users", "open"]
    assert config.secret == load_text(f"secret: x\n{FILE}", needs_kafka=False).secret


def test_a_scan_masks_and_lists_a_key_seen_once(tmp_path):
    (path := tmp_path / "file.yaml").write_text(FILE)
    done = CliRunner().invoke(scan, ["-c", path, "--json", "-"], json.dumps({"user": ANN}))
    keys = {each["sketch"]: each["top"][0]["key"] for each in json.loads(done.stdout)["results"]}
    assert keys["users"].startswith("__email_")
    assert keys["open"] == ANN


def test_every_copy_and_command_shows_the_same_mask_without_a_secret(kafka, service):
    topic = kafka.create_topic()
    kafka.produce(topic, [{"key": ANN}] * 2 + [{"key": "seen-once"}])
    flags = ["-b", kafka.bootstrap, "-t", topic]
    pair = [service(None, *flags) for _ in range(2)]

    def shown_by(copy):
        [series] = wait_for(lambda: copy.scrape().series("sketchwatch_frequency"))
        return series.labels["key"]

    [mask] = set(map(shown_by, pair))
    assert is_masked(mask)
    pair[0].stop()
    assert shown_by(pair[0].start()) == mask
    for command, more in ((scan, ["--since", "1h"]), (check, ["--connect"])):
        output = CliRunner().invoke(command, [*flags, *more]).output
        assert mask in output
        assert ANN not in output
    told = CliRunner().invoke(explain, [*flags, "--sketch", "keys", "--key", mask, "--json"]).stdout
    assert json.loads(told)["count"] == 2
    assert ANN not in told
