"""Credentials and e-mail addresses never leave the service, unless the file asks for them."""

import json
import re

import pytest
from click.testing import CliRunner
from hypothesis import given
from hypothesis import strategies as st

from consumer.cli.check import check
from consumer.cli.inspect import explain
from consumer.cli.scan import scan
from consumer.config.load import Connection, from_flags, load_file, load_text
from consumer.keys import MAX_STORED_BYTES, Masker, as_bytes, is_masked, label_of, shorten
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
        ("ann%40example.org%2Cbo%40example.com", "EMAIL"),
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
        ("amqp://ann:" + "p" * 300 + "@host", "amqp://CREDENTIAL"),
        ("/reset?token=0f9e8d7c6b5a&lang=de", "/reset?token=CREDENTIAL&lang=de"),
        ('{"password":"hunter2","user":7}', '{"password":"CREDENTIAL","user":7}'),
        ("-----BEGIN EC PRIVATE KEY-----\nabc", "CREDENTIAL"),
        ("/" * 160 + "ann.lee@example.org" + "/" * 50, "/" * 160 + "EMAIL"),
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
        *("token=USDC", "/oauth/token", "password_reset", "npm_package_version_number"),
    ],
)
def test_an_ordinary_key_is_left_alone(key):
    stored = shorten(key)
    assert MASKER(stored) is stored


PIECES = [ANN, "a@b.cd", JWT, "://a:b", "@", "/" * 90, "…", " ", "é", shown(ANN), "token="]


@given(st.lists(st.lists(st.sampled_from(PIECES), max_size=8).map("".join), unique=True))
def test_different_keys_stay_different_and_a_mask_can_be_given_back(keys):
    assert len(set(map(shown, keys))) == len(keys)
    for stored in map(shorten, keys):
        masked = MASKER(stored)
        assert masked is stored or (is_masked(masked) and len(masked) <= MAX_STORED_BYTES)
        assert MASKER.matches(masked, stored)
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
