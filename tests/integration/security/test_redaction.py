"""With `redact`, the clear text is nowhere: not in an answer, a log, a check or the state."""

import json
import signal
import sqlite3
import subprocess
import sys
from contextlib import closing, suppress
from urllib.parse import quote

import pytest
import zstandard
from confluent_kafka import Consumer, TopicPartition

from consumer.state.sqlite import FILE_NAME
from tests.support.checking import check
from tests.support.rig.waiting import wait_for
from tests.support.service import config_for, record, records, wait_for_gauge

SENT, WATCHED, SECRET = "mallory@example.com", "quentin@example.com", "the-secret-text"
CONTROL = "a-key-left-in-clear"
"""Found wherever keys are, which shows that the search can find one."""
HIDDEN = {"field": "value.email", "redact": True}
SKETCHES = {
    "accounts": {"type": "frequency", "watch": [SENT, WATCHED], "baseline": "1h", **HIDDEN},
    "pairs": {"type": "frequency", **HIDDEN, "field": ["value.email", "value.note"]},
    "paths": {"type": "spread", "of": "value.path", "min_count": 1, "keyed": True, **HIDDEN},
    "seen": {"type": "membership", "capacity": 1000, **HIDDEN},
    "repeats": {"type": "duplicates", **HIDDEN},
    "failing": {"type": "frequency", "prefix": 24, "weight": "value.email", **HIDDEN},
    # The address is also the record's key, and inside a text. Neither is ever exported.
    "people": {"type": "cardinality", "where": {"value.text": {"exists": True}}},
    "control": {"type": "frequency", "field": "value.path"},
}


@pytest.fixture
def config(kafka):
    topic = kafka.create_topic()
    value = {"email": SENT, "path": CONTROL, "note": "n/a", "text": f"sent by {SENT}"}
    kafka.produce(topic, [*records(20, SENT, value=value), record(SENT) | {"value": "{" + SENT}])
    return config_for(kafka, [topic], sketches=SKETCHES) | {"secret": SECRET}


def assert_hidden(text, *, has_keys=True):
    __tracebackhide__ = True
    assert [word for word in ("mallory", "quentin", SECRET) if word in text] == []
    assert CONTROL in text or not has_keys


def unpacked(blobs):
    """The bytes as they are, and every Zstandard frame within them."""
    pieces = list(blobs)
    for blob in blobs:
        for rest in blob.split(zstandard.FRAME_HEADER)[1:]:
            with suppress(zstandard.ZstdError):
                frame = zstandard.FRAME_HEADER + rest
                pieces.append(zstandard.ZstdDecompressor().decompressobj().decompress(frame))
    return b"".join(pieces).decode("latin-1")


def test_the_service_shows_and_stores_no_clear_text(config, service):
    running = service(config, "--log-level", "debug")
    wait_for_gauge(running, "volume", 20, sketch="accounts")
    for path in ("/metrics", "/api/v1/results?top=100"):
        assert_hidden(running.text(path))
    for path in ("/", "/api/v1/status", "/api/v1/history?sketch=accounts"):
        assert_hidden(running.text(path), has_keys=False)
    answers = [
        running.text(f"/api/v1/query?sketch=accounts&key={quote(k)}") for k in (SENT, WATCHED)
    ]
    assert [json.loads(answer)["estimate"] for answer in answers] == [20, 0]
    assert_hidden("".join(answers), has_keys=False)

    running.configure(running.config_path.read_text().replace("watch:", "wach:"))
    running.signal(signal.SIGHUP)
    wait_for(lambda: 'Did you mean "watch"' in running.log, what="the refusal of the file")
    assert running.stop() == 0
    assert_hidden(running.log, has_keys=False)

    state = running.folder / "state"
    files = [path.read_bytes() for path in state.iterdir()]
    with closing(sqlite3.connect(state / FILE_NAME)) as database:
        entries = [value for (value,) in database.execute("SELECT value FROM entries")]
    assert_hidden(unpacked(files + entries))


def test_the_state_topic_holds_no_clear_text(config, kafka, service):
    name = config["state"]["topic"] = f"{config['kafka']['group.id']}-state"
    running = service(config)
    wait_for_gauge(running, "volume", 20, sketch="accounts")
    kafka.created_topics.add(name)
    assert running.stop() == 0
    settings = kafka.client_settings() | {"group.id": name, "enable.partition.eof": True}
    blobs = []
    with closing(Consumer(settings)) as consumer:
        consumer.assign([TopicPartition(name, 0, 0)])
        while not (message := consumer.poll(30)).error():
            blobs += [message.key() or b"", message.value() or b""]
    assert_hidden(unpacked(blobs))


def test_check_and_scan_show_the_digest_only(config, tmp_path):
    checked = check(config, tmp_path, "--connect").stdout
    command = [sys.executable, "-m", "consumer", "scan", "-c", "checked.yaml", "--since", "1h"]
    scanned = subprocess.run([*command, "--json"], cwd=tmp_path, capture_output=True, text=True)
    assert_hidden(checked)
    assert_hidden(scanned.stdout + scanned.stderr)
    [accounts] = [r for r in json.loads(scanned.stdout)["results"] if r["sketch"] == "accounts"]
    assert f'such as "{accounts["top"][0]["key"]}"' in checked
