"""The real commands beside a registry that is slow, or that sends a byte a second."""

import json
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.support.checking import check
from tests.support.rig.waiting import TIMEOUT, wait_for
from tests.support.schema_registry import prefix_of
from tests.support.service import config_for, gauge, records, settle, wait_for_gauge
from tests.support.writers import avro_record

USERS = {"users": {"type": "frequency", "field": "value.user"}}


@pytest.fixture
def config(kafka, registry):
    """Stream `s`, whose topic holds 30 Avro records."""
    topic = kafka.create_topic(2)
    entry = registry.add(f"{topic}-value", json.dumps(avro_record(user="string")))
    kafka.produce(topic, [{"value": prefix_of(entry) + b"\6ann"}] * 30)
    config = config_for(kafka, [topic], format="avro", sketches=USERS)
    return config | {"schema_registry": {"url": registry.url}}


def check_and_scan(config, folder):
    """Runs the two side by side, since both mostly wait."""
    (folder / "scanned.yaml").write_text(json.dumps(config))
    command = [sys.executable, "-m", "consumer", "scan", "-c", "scanned.yaml", "--since", "1h"]
    output = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True}
    with ThreadPoolExecutor() as pool:
        scanned = pool.submit(subprocess.run, command, cwd=folder, timeout=TIMEOUT, **output)
        return check(config, folder, "--connect"), scanned.result()


def test_a_registry_that_drips_stops_only_its_own_stream(kafka, registry, config, service):
    other = kafka.create_topic(2)
    config["streams"]["other"] = config_for(kafka, [other])["streams"]["s"]
    config["schema_registry"]["timeout"] = 3600  # so SIGTERM comes in the middle of an answer
    registry.drip = "body"
    running = service(config, wait=False)
    wait_for(lambda: registry.dripping)
    for volume in (25, 50):
        kafka.produce(other, records(25))
        wait_for_gauge(running, "volume", volume, stream="other")
    wait_for(lambda: "The Schema Registry has not answered yet" in running.log)
    assert running.stop(timeout=30) == 0

    config["schema_registry"]["timeout"] = 2
    running.configure(config)
    running.start(wait=False)
    wait_for(lambda: "The Schema Registry gave no full answer" in running.log)
    kafka.produce(other, records(25))
    wait_for_gauge(running, "volume", 75, stream="other")
    assert not gauge(running, "volume", stream="s")
    registry.drip = None
    wait_for_gauge(running, "volume", 30, stream="s")
    assert gauge(running, "volume", stream="other") == 75
    assert running.stop() == 0


@pytest.mark.parametrize("at_a_start", [True, False], ids=["backfill", "live"])
def test_it_stops_no_other_stream_of_the_same_topic(kafka, registry, config, service, at_a_start):
    [topic] = config["streams"]["s"]["topics"]
    config["streams"]["other"] = config_for(kafka, [topic])["streams"]["s"]
    config["schema_registry"]["timeout"] = 2
    newer = registry.add(f"{topic}-value", json.dumps(avro_record(user="string", age="int")))
    registry.drip = "body" if at_a_start else None
    running = service(config, wait=False)
    if not at_a_start:
        wait_for_gauge(running, "volume", 30, stream="s")
        registry.drip = "body"

    def send():
        kafka.produce(topic, [{"key": "k", "value": prefix_of(newer) + b"\6bob\2"}] * 25)

    for volume in (25, 50):
        send()
        wait_for_gauge(running, "volume", volume, stream="other")
    wait_for(lambda: "Stream s waits, and skips nothing" in running.log)
    assert (gauge(running, "volume", stream="s") or 0) == (0 if at_a_start else 30)

    registry.drip = None
    send()
    wait_for_gauge(running, "window_complete", 1, stream="s")
    scrape = settle(running)
    assert scrape.value("sketchwatch_volume", stream="other") == 75
    counts = scrape.series("sketchwatch_frequency", stream="s")
    assert {count.labels["key"]: count.value for count in counts} == {"ann": 30, "bob": 75}


def test_check_and_scan_wait_for_a_slow_registry(registry, config, tmp_path):
    registry.delay = 5.5  # longer than they put up with failures
    for result in check_and_scan(config, tmp_path):
        assert result.returncode == 0, result.stdout
        assert "ann" in result.stdout
    assert len(registry.requests) == 2


def test_check_and_scan_give_up_on_a_registry_that_drips(registry, config, tmp_path):
    config["schema_registry"]["timeout"] = 1.5
    registry.drip = "head"
    for result in check_and_scan(config, tmp_path):
        assert result.returncode == 1, result.stdout
        assert "Schema Registry gave no full answer" in result.stdout.splitlines()[-1]
