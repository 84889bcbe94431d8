"""Edits, reloads, and the state folder."""

import os
import signal
import subprocess
import sys

import pytest

from tests.support.rig.waiting import free_port, wait_for
from tests.support.service import (
    config_for,
    gauge,
    in_this_process,
    now,
    records,
    settle,
    wait_for_gauge,
)

SKETCHES = {"keys": {"type": "frequency"}, "all": {"type": "cardinality"}}


def started(kafka, service):
    topic = kafka.create_topic()
    kafka.produce(topic, records(10, timestamp=now()))
    running = service(config_for(kafka, topic, sketches=SKETCHES))
    settle(running)
    return topic, running


def test_a_removed_sketch_goes_and_the_others_stay_whole(kafka, service):
    topic, running = started(kafka, service)
    running.stop()
    running.configure(config_for(kafka, topic, sketches={"keys": {"type": "frequency", "top": 3}}))
    scrape = settle(running.start())
    assert 'sketch="all"' not in scrape.text
    assert scrape.value("sketchwatch_volume") == 10
    assert scrape.value("sketchwatch_window_complete") == 1
    assert scrape.value("sketchwatch_records_total") == 0


def test_sighup_backfills_only_the_edited_sketch(kafka, service):
    topic, running = started(kafka, service)
    edited = SKETCHES | {"all": {"type": "cardinality", "error": 0.05}}
    running.configure(config_for(kafka, topic, sketches=edited))
    running.signal(signal.SIGHUP)
    wait_for(lambda: running.log.count("s/all: backfills up to 10 records") == 2)
    assert "s/keys: kept." in running.log
    kafka.produce(topic, records(5))
    scrape = settle(running)
    assert [volume.value for volume in scrape.series("sketchwatch_volume")] == [15, 15]
    assert [whole.value for whole in scrape.series("sketchwatch_window_complete")] == [1, 1]
    assert scrape.value("sketchwatch_records_total") == 15


def test_a_topic_whose_sketches_all_changed_is_backfilled(kafka, service):
    topic, running = started(kafka, service)
    running.configure(config_for(kafka, topic, windows=["2h"]))
    running.signal(signal.SIGHUP)
    wait_for_gauge(running, "volume", 10, window="2h")
    wait_for_gauge(running, "window_complete", 1)


def test_sighup_with_a_bad_file_keeps_the_old_one(kafka, service):
    topic, running = started(kafka, service)
    running.configure(config_for(kafka, topic, sketches={"keys": {"type": "frequncy"}}))
    running.signal(signal.SIGHUP)
    wait_for(lambda: "frequncy" in running.log)
    kafka.produce(topic, records(5))
    wait_for_gauge(running, "volume", 15, sketch="all")


def test_sighup_during_the_start_is_a_reload_too(kafka, service):
    topic = kafka.create_topic()
    starting = service(config_for(kafka, topic), start=False)
    path = starting.config_path
    first_text = path.read_text()
    # A pipe in place of the file holds the service at the point where it reads it.
    path.unlink()
    os.mkfifo(path)
    starting.start(wait=False)
    with path.open("w") as pipe:
        path.unlink()
        starting.configure(config_for(kafka, topic, windows=["2h"]))
        starting.signal(signal.SIGHUP)
        pipe.write(first_text)
    starting.wait_until_ready()
    wait_for_gauge(starting, "volume", 0, window="2h")


def test_counters_are_shown_no_later_than_the_windows(kafka, service, tmp_path):
    topic, shown = kafka.create_topic(), []
    config = config_for(kafka, topic, state={"path": str(tmp_path)})
    with in_this_process(service(config, start=False)) as published:
        publish = published.publish

        def note(snapshot):
            for window in snapshot.windows:
                for result in window.results():
                    shown.append((result.result.volume, published.metrics.records.get("s", 0)))
            publish(snapshot)

        published.publish = note
        kafka.produce(topic, records(10))
        wait_for(lambda: (10, 10) in shown)
    assert all(volume == counted for volume, counted in shown)


@pytest.mark.parametrize("fault", ["certificate", "brokers", "schema"])
def test_a_reload_that_cannot_start_loses_no_sketch(kafka, service, fault):
    topic, running = started(kafka, service)
    junk = running.folder / "junk.avsc"
    junk.write_text("{")
    settings = {
        "certificate": {"client": {"security.protocol": "SSL", "ssl.ca.location": str(junk)}},
        "brokers": {"client": {"bootstrap.servers": f"127.0.0.1:{free_port()}"}},
        "schema": {
            "format": "avro",
            "schema": str(junk),
            "sketches": {"ids": {"type": "cardinality", "field": "value.id"}},
        },
    }
    running.configure(config_for(kafka, topic, windows=["2h"], **settings[fault]))
    running.signal(signal.SIGHUP)
    wait_for(lambda: "stays" in running.log)
    kafka.produce(topic, records(5))
    wait_for_gauge(running, "volume", 15, sketch="all")
    assert gauge(running, "records_total") == 15


def test_a_gauge_tells_of_a_refused_reload_until_one_succeeds(kafka, service):
    topic, running = started(kafka, service)
    assert gauge(running, "config_last_reload_successful") == 1
    for windows, expected in (["soon"], 0), (["2h"], 1):
        running.configure(config_for(kafka, topic, windows=windows))
        running.signal(signal.SIGHUP)
        wait_for_gauge(running, "config_last_reload_successful", expected)


def test_a_second_instance_is_refused_the_folder(kafka, service):
    topic, running = started(kafka, service)
    second = service(config_for(kafka, topic), folder=running.folder, wait=False)
    assert second.wait() == 1
    assert "Another sketchwatch is using the state folder" in second.log
    assert "Traceback" not in second.log


def test_state_describes_the_checkpoint_of_a_running_service(kafka, service):
    topic, running = started(kafka, service)
    command = [sys.executable, "-m", "consumer", "state", "-c", running.config_path]
    text = subprocess.check_output(command, cwd=running.folder, text=True)
    rows = [line.split() for line in text.splitlines()]
    assert "format version 2" in text
    assert [topic, "0", "10"] in [row[:3] for row in rows]
    (keys,) = (row for row in rows if row[:3] == ["s", "keys", "frequency"])
    assert keys[-2] == "1"


@pytest.mark.parametrize("other", ["topic", "flags"])
def test_a_brief_run_of_something_else_wipes_no_state(kafka, service, other):
    topic, running = started(kafka, service)
    running.stop()
    if other == "topic":
        trial = service(config_for(kafka, kafka.create_topic()), folder=running.folder)
    else:
        trial = service(None, "-b", kafka.bootstrap, "-t", topic, folder=running.folder)
    settle(trial)
    trial.stop()
    scrape = settle(running.start())
    assert scrape.value("sketchwatch_volume", sketch="keys") == 10
    assert scrape.value("sketchwatch_window_complete", sketch="keys") == 1
    assert scrape.value("sketchwatch_records_total") == 0
