"""The time model, on a real broker."""

import json

from tests.support.rig.waiting import wait_for
from tests.support.service import (
    HOUR,
    MINUTE,
    SECOND,
    config_for,
    gauge,
    in_this_process,
    now,
    record,
    records,
    settle,
    wait_for_gauge,
)


def test_a_first_start_backfills_each_window(kafka, service):
    topic = kafka.create_topic(3)
    ages = {3 * HOUR: 1000, 40 * MINUTE: 100, 3 * MINUTE: 10, 0: 1}
    for age, count in ages.items():
        kafka.produce(topic, records(count, timestamp=now() - age))
    scrape = settle(service(config_for(kafka, topic, windows=["2m", "5m", "1h"])))
    for window, volume in {"2m": 1, "5m": 11, "1h": 111}.items():
        assert scrape.value("sketchwatch_volume", window=window) == volume
        assert scrape.value("sketchwatch_window_complete", window=window) == 1
    assert scrape.value("sketchwatch_records_total") == 111


def test_a_silent_partition_holds_nothing_back_and_silence_drains(kafka, service):
    topic = kafka.create_topic(3)
    sketches = {"keys": {"type": "frequency", "watch": ["vip"]}}
    running = service(config_for(kafka, topic, windows=["8s"], sketches=sketches))
    kafka.produce(topic, records(5, "hot", partition=0) + records(2, "vip", partition=1))
    wait_for_gauge(running, "frequency", 5, key="hot")

    wait_for_gauge(running, "volume", 0)
    frequencies = running.scrape().series("sketchwatch_frequency")
    assert [(s.labels["key"], s.value) for s in frequencies] == [("vip", 0)]

    kafka.produce(topic, records(3, partition=2))
    wait_for_gauge(running, "volume", 3)


def test_a_stamp_far_ahead_counts_at_arrival(kafka, service):
    topic = kafka.create_topic()
    running = service(config_for(kafka, topic, windows=["5m", "24h"]))
    kafka.produce(topic, [record(timestamp=now() + 24 * HOUR), *records(10)])
    wait_for_gauge(running, "volume", 11, window="5m")
    assert gauge(running, "timestamps_replaced_total") == 1
    running.kill()
    scrape = settle(running.start())
    assert [volume.value for volume in scrape.series("sketchwatch_volume")] == [11, 11]


def test_a_backfill_keeps_a_producer_that_is_ahead_out_of_the_present(kafka, service):
    topic, written = kafka.create_topic(), []
    for at in range(now() - HOUR, now(), SECOND):
        written += [
            *records(4, "timely", timestamp=at),
            record("ahead", timestamp=at + 50 * MINUTE),
        ]
    kafka.produce(topic, written)
    scrape = settle(service(config_for(kafka, topic, windows=["5m", "1h"])))
    timely, ahead = (
        scrape.value("sketchwatch_frequency", window="5m", key=key) for key in ("timely", "ahead")
    )
    assert abs(ahead - timely / 4) <= 5
    assert scrape.value("sketchwatch_window_complete", window="5m") == 1


def test_records_stamped_years_ago_are_late_and_the_log_says_what_to_do(kafka, service):
    topic = kafka.create_topic()
    running = service(config_for(kafka, topic, time="value.ts", format="json"))
    kafka.produce(topic, [record(value={"ts": "2016-06-27T00:00:00Z"})] * 20)
    wait_for_gauge(running, "records_skipped_total", 20, reason="late")
    assert gauge(running, "volume") == 0
    wait_for(lambda: "time: arrival" in running.log)


def test_lateness_holds_the_window_back(kafka, service):
    topic = kafka.create_topic()
    running = service(config_for(kafka, topic, windows=["1m"], lateness="10m"))
    kafka.produce(topic, records(4, timestamp=now() - 10 * MINUTE - SECOND) + records(50))
    wait_for_gauge(running, "records_total", 54)
    wait_for_gauge(running, "volume", 4)
    assert gauge(running, "window_lag_seconds") >= 600


def test_a_restart_passes_over_what_no_window_could_hold(kafka, service):
    topic = kafka.create_topic()
    sketches = {"keys": {"type": "frequency", "alerts": False}}  # alerts want the last hour
    running = service(config_for(kafka, topic, windows=["2s"], sketches=sketches))
    running.stop()
    kafka.produce(topic, records(40))
    produced = now()
    wait_for(lambda: now() > produced + 2 * SECOND)
    scrape = settle(running.start())
    assert scrape.value("sketchwatch_offsets_outdated_total") == 40
    assert scrape.value("sketchwatch_offsets_lost_total") == 0
    assert scrape.value("sketchwatch_records_total") == 0


def test_two_scrapes_without_traffic_agree(kafka, service):
    topic = kafka.create_topic()
    # Sealing a pane may move the bounds. A past one is sealed as soon as its records pause.
    past = now() - 5 * MINUTE
    keys = [f"key-{n % 3000}-{n % 7}" for n in range(30_000)]
    kafka.produce(topic, [record(key, timestamp=past) for key in keys])
    every_key = {"type": "frequency", "min_share": 0, "min_count": 0}
    sketches = {"keys": every_key, "all": {"type": "cardinality"}}
    running = service(config_for(kafka, topic, sketches=sketches))

    def figures():
        names = ("frequency", "frequency_lower_bound", "cardinality", "volume")
        scrape = settle(running)
        return [scrape.series(f"sketchwatch_{name}") for name in names]

    settle(running)
    first = figures()
    assert len(first[0]) == 10
    assert figures() == first


def test_json_logs_are_one_object_a_line_and_hold_no_password(kafka, service):
    client = {"sasl.password": "hunter2-hunter2"}
    running = service(
        config_for(kafka, kafka.create_topic(), client=client), "--log-format", "json"
    )
    assert running.stop() == 0
    messages = [json.loads(line)["message"] for line in running.log.splitlines()]
    assert {"Ready.", "Stopped."} <= set(messages)
    assert "hunter2" not in running.log


def test_the_log_names_a_mistyped_time_or_filter_field(kafka, service):
    topic = kafka.create_topic()
    kafka.produce(topic, [record(value={"ts": now(), "status": 200})] * 10)
    sketches = {
        "typo": {"type": "frequency", "where": {"value.stauts": 200}},
        "strict": {"type": "frequency", "where": {"value.status": 500}},
    }
    running = service(config_for(kafka, topic, time="value.timestamp", sketches=sketches))
    settle(running)
    assert "No record has value.timestamp" in running.log
    assert "No record has value.stauts" in running.log
    assert "strict skipped" not in running.log


def test_when_the_clock_is_set_back_thinned_panes_are_read_again_once(
    kafka, service, tmp_path, caplog
):
    topic, ahead = kafka.create_topic(), [10 * MINUTE]
    sketches = {"ids": {"type": "duplicates"}}
    config = config_for(kafka, topic, sketches=sketches, state={"path": str(tmp_path)})

    def volumes():
        windows = published.snapshot.windows
        return [group.result.volume for window in windows for group in window.results()]

    kafka.produce(topic, records(3))
    with in_this_process(service(config, start=False), clock=lambda: now() + ahead[0]) as published:
        wait_for(lambda: volumes() == [3])
        ahead[0] = 0
        wait_for(lambda: "gone back with the clock" in caplog.text)
        kafka.produce(topic, records(2))
        wait_for(lambda: volumes() == [5])
    assert caplog.text.count("gone back with the clock") == 1
