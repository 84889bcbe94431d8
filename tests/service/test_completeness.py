"""Records are counted, or the window says why they may be missing."""

import re
from collections import Counter
from datetime import UTC, datetime

import pytest

from consumer.runtime import DAY, HOUR, MINUTE, NO_TIME, SECOND, UnavailableError
from consumer.state.sqlite import FolderStore
from tests.support.memory_kafka.clients import MemoryAdmin
from tests.support.memory_kafka.service import Deployment
from tests.support.service import record, records


def file(*windows, **stream):
    sketches = {"keys": {"type": "frequency"}}
    return {"s": {"topics": ["t"], "windows": list(windows), "sketches": sketches, **stream}}


@pytest.fixture
def topic(memory):
    return memory.create_topic(2, name="t")


def test_a_first_start_on_a_compacted_topic(memory, deployment):
    memory.create_topic(1, {"cleanup.policy": "compact"}, "t")
    memory.produce("t", [record(f"key-{n % 10}") for n in range(2004)])
    memory.clean("t")
    assert deployment.skip(5).start(file("5m")).shows() == (11, "compaction")


def test_compaction_of_what_was_too_old_anyway_is_no_gap(memory, deployment):
    memory.create_topic(1, {"cleanup.policy": "compact"}, "t")
    memory.produce(
        "t", [record(f"key-{n % 10}", timestamp=memory.clock.now - HOUR) for n in range(99)]
    )
    memory.produce("t", [record(f"new-{n}") for n in range(5)])
    memory.clean("t")
    assert deployment.start(file("5m")).shows() == (5,)


@pytest.mark.parametrize("stamp_age", [DAY, None], ids=["day-old", "none"])
def test_a_current_time_field_is_found_whatever_kafkas_timestamps(
    memory, deployment, topic, stamp_age
):
    def produce(count, age):
        time = memory.clock.now - age
        stamp = NO_TIME if stamp_age is None else time - stamp_age
        memory.produce(topic, records(count, value={"at": time}, timestamp=stamp))

    produce(300, 3 * HOUR)
    produce(500, 3 * MINUTE)
    produce(500, 0)
    assert deployment.start(file("5m", time="value.at", format="json")).volume() == 1000
    assert deployment.shows() == (1000,)


def test_records_without_any_time_from_before_the_start_are_a_gap(memory, deployment, topic):
    memory.produce(topic, records(1000, timestamp=NO_TIME))
    assert deployment.start(file("1m")).shows() == (0, "timestamps")
    memory.produce(topic, records(3, timestamp=NO_TIME))
    assert deployment.run(3).shows() == (3, "timestamps")
    assert deployment.run(60).shows() == (0,)


def test_a_broker_that_cannot_seek_by_time_is_read_from_the_start(
    memory, deployment, topic, monkeypatch
):
    monkeypatch.setattr(MemoryAdmin, "offsets_at", lambda _, times: dict.fromkeys(times))
    memory.produce(topic, records(100))
    assert deployment.start(file("1m")).shows() == (100,)


@pytest.mark.parametrize(
    ("behind", "lateness", "gaps"), [(90, "0s", ("late",)), (90, "2m", ()), (4, "0s", ())]
)
def test_producers_that_are_behind(memory, deployment, topic, caplog, behind, lateness, gaps):
    caplog.set_level("INFO")
    deployment.start(file("1m", lateness=lateness))
    for _ in range(50):
        memory.produce(topic, records(20, timestamp=memory.clock.now - behind * SECOND))
        deployment.run(2)
    volume, *shown = deployment.shows()
    assert (bool(volume), tuple(shown)) == (not gaps, gaps)
    assert ("with reason late" in caplog.text) == bool(gaps)


@pytest.mark.parametrize(("replays", "gaps"), [(1, ()), (2, ("late",))])
def test_a_replay_is_one_burst_however_long_it_lasts(memory, deployment, topic, replays, gaps):
    deployment.start(file("1m"))
    for _ in range(replays):
        for _ in range(3):
            memory.produce(topic, records(100, timestamp=memory.clock.now - HOUR))
            deployment.run(1)
        memory.produce(topic, records(20))
        deployment.run(2)
    assert deployment.view().span.gaps == gaps


def test_a_few_late_records_among_timely_ones_are_no_gap(memory, deployment, topic):
    deployment.start(file("1m"))
    for _ in range(10):
        memory.produce(topic, records(20) + records(2, timestamp=memory.clock.now - HOUR))
        assert deployment.run(2).view().span.complete


@pytest.mark.parametrize("before_the_start", [True, False])
def test_a_local_time_without_its_offset(memory, deployment, topic, before_the_start):
    memory.clock.started -= 9 * HOUR  # 03:00, so that five hours earlier is yesterday
    streams = file("5m", "day", time="value.at", format="json")
    if not before_the_start:
        deployment.start(streams)
    local = datetime.fromtimestamp((memory.clock.now - 5 * HOUR) / 1000, UTC).replace(tzinfo=None)
    memory.produce(topic, records(200, value={"at": local.isoformat()}))
    deployment.start(streams) if before_the_start else deployment.run(4)
    assert [deployment.shows(window) for window in ("5m", "day")] == [(0, "late")] * 2


def test_a_silent_leader_holds_the_window_and_gives_no_lag(memory, deployment, topic):
    memory.produce(topic, records(1000))
    deployment.start(file("1h"))
    memory.topics[topic].logs[0].leader = 9
    memory.silent_brokers = {9}
    cut_at = memory.clock.now
    memory.produce(topic, records(1000))
    assert deployment.run(20).view().span.whole_until <= cut_at
    lags = {
        p for node in deployment.nodes if node.published.metrics for p in node.published.metrics.lag
    }
    assert lags == {(topic, 1)}

    deployment.stop()
    assert deployment.start().view().span.whole_until <= cut_at
    memory.silent_brokers = set()
    assert deployment.run(5).shows() == (2000,)


def test_an_old_open_transaction_keeps_no_other_partition_from_starting(memory, deployment, topic):
    for log in memory.topics[topic].logs:
        log.leader = 0
    hanging = records(50, partition=0, timestamp=memory.clock.now - HOUR)
    memory.produce(topic, hanging, memory.begin(timeout=DAY))
    memory.produce(topic, records(7, partition=1))
    assert deployment.start(file("5m")).counted("records") == 7


def test_a_leader_that_stays_silent_is_asked_less_often(memory, deployment, topic, caplog):
    memory.topics[topic].logs[0].leader = 9
    memory.silent_brokers = {9}
    deployment.start(file("1h"), seconds=10)
    caplog.clear()
    deployment.run(12)
    assert 1 <= caplog.text.count("does not say where its log starts") <= 3


def test_an_upgrade_that_gives_topics_their_ids_counts_nothing_twice(memory, deployment, topic):
    memory.has_topic_ids = False
    memory.produce(topic, records(1000))
    deployment.start(file("1h"))
    memory.has_topic_ids = True
    assert deployment.run(10).shows() == (1000,)
    deployment.stop()
    assert deployment.start().shows() == (1000,)

    memory.delete_topic(topic)
    memory.produce(memory.create_topic(2, name=topic), records(1200))
    assert deployment.run(10).shows() == (2200, "topic_recreated")


@pytest.mark.parametrize("regrown", [10, 100])
def test_a_log_that_was_cut_back_is_read_from_the_cut(memory, deployment, regrown):
    memory.create_topic(name="t")
    deployment.start(file("1h"))
    memory.produce("t", records(50))
    deployment.run(3).stop()
    memory.truncate("t", 30)
    memory.produce("t", records(regrown))
    assert deployment.start().shows() == (50 + regrown, "truncated")


def test_on_a_mirror_reading_goes_on_by_timestamp(memory, deployment):
    memory.create_topic(name="t")
    deployment.start(file("1h"))
    copied = records(50, timestamp=memory.clock.now)
    memory.produce("t", copied)
    deployment.run(3).stop()
    memory.id = "mirror"
    memory.delete_topic("t")
    memory.produce(memory.create_topic(name="t"), copied[20:] + records(7))
    assert deployment.start().shows() == (57, "other_cluster")


def test_retention_during_a_backfill_is_a_gap(memory, deployment):
    memory.create_topic(name="t")
    memory.produce("t", records(3000, timestamp=memory.clock.now - MINUTE))
    for node in deployment.nodes:
        node.on_connect = lambda kafka: setattr(
            kafka, "batch_limit", lambda t: 10 if t == "t" else 2000
        )
    deployment.start(file("1h"))
    memory.delete_records("t", 2900)
    volume, *gaps = deployment.run(10).shows()
    assert (volume + deployment.counted("offsets_lost"), gaps) == (3000, ["retention"])


@pytest.mark.parametrize("trouble", ["no answer", "no DescribeConfigs"])
def test_holes_are_not_blamed_on_compaction_that_nobody_confirms(memory, tmp_path, trouble):
    def refuse(name):
        if name == "topic_settings" and trouble == "no answer":
            raise UnavailableError("timed out")

    memory.create_topic(name="t")
    memory.tells_settings = False
    aborted = memory.begin()
    memory.produce("t", records(5), aborted)
    aborted.end("aborted")
    memory.produce("t", records(5))
    single = Deployment(memory, tmp_path)
    single.nodes[0].on_connect = lambda kafka: setattr(kafka, "on_call", refuse)
    assert single.start(file("1h")).shows() == (5,)
    single.stop()


def test_replicas_work_where_topic_settings_are_forbidden_or_hidden(memory, topic):
    memory.forbidden_settings = {"segment.ms", "unclean.leader.election.enable"}
    memory.tells_settings = False
    memory.produce(topic, records(10))
    assert Deployment(memory).start(file("1h")).shows() == (10,)
    assert memory.topics["state"].settings["cleanup.policy"] == "compact,delete"


def test_arrival_time_starts_at_the_end(memory, deployment, topic):
    memory.produce(topic, records(100))
    deployment.start(file("1m", time="arrival"))
    memory.produce(topic, records(3))
    assert deployment.run(3).shows() == (3, "start")


def test_records_read_for_a_longer_window_are_not_late(memory, deployment, topic):
    memory.produce(topic, records(6, timestamp=memory.clock.now - 30 * MINUTE) + records(1))
    streams = file("1h")
    streams["s"]["sketches"]["short"] = {"type": "frequency", "windows": ["1m"]}
    deployment.start(streams)
    skipped = [
        node.published.metrics.skipped for node in deployment.nodes if node.published.metrics
    ]
    assert {case for each in skipped for case in each} == {("s", "short", "backfill")}


def test_a_few_very_old_records_on_a_quiet_partition_are_soon_forgotten(memory, deployment, topic):
    deployment.start(file("5m"))
    memory.produce(topic, records(3, timestamp=memory.clock.now - 30 * DAY, partition=1))
    deployment.run(3).stop()
    assert deployment.skip(6 * 60).start().shows() == (0,)


def test_one_old_timestamp_hides_no_loss_to_retention(memory, deployment):
    memory.create_topic(name="t")
    for count, age in ((1000, 5 * HOUR), (1, 3 * DAY), (10, HOUR)):
        memory.produce("t", records(count, timestamp=memory.clock.now - age))
    memory.delete_records("t", 1000)
    assert deployment.start(file("day")).shows("day") == (10, "retention")


def test_a_deleted_record_may_be_stamped_later_than_the_first_that_is_left(memory, deployment):
    memory.create_topic(name="t")
    for age in 47, 55:
        memory.produce("t", records(1, timestamp=memory.clock.now - age * SECOND))
    memory.delete_records("t", 1)
    assert deployment.start(file("1m")).run(6).shows("1m") == (0, "retention")
    assert deployment.run(15).shows("1m") == (0,)


def test_a_stream_shows_when_it_has_caught_up_and_not_an_interval_later(memory, tmp_path):
    for name, count in ("t", 500), ("long", 100_000):
        memory.create_topic(name=name)
        memory.produce(name, records(count, timestamp=memory.clock.now - MINUTE))
    deployment = Deployment(memory, tmp_path, interval="1m")
    deployment.nodes[0].on_connect = lambda kafka: setattr(kafka, "batch_limit", lambda _: 20)
    deployment.start(file("1h") | {"other": file("1h")["s"] | {"topics": ["long"]}}).run(2)
    spans = {view.stream: view.span for view in deployment.nodes[0].published.snapshot.windows}
    assert (spans["s"].gaps, spans["other"].gaps) == ((), ("backfill",))


def test_a_store_that_fails_is_tried_once_an_interval(memory, tmp_path, topic, monkeypatch):
    def refuse(store, checkpoint):
        attempts.append(checkpoint)
        raise UnavailableError("The disk is full.")

    attempts, deployment = [], Deployment(memory, tmp_path, interval="5s").start(file("1h"))
    monkeypatch.setattr(FolderStore, "commit", refuse)
    memory.produce(topic, records(10))
    deployment.run(30)
    assert 5 <= len(attempts) <= 6


def test_a_topic_that_comes_into_sight_with_all_that_is_needed_has_no_gap(memory, deployment):
    deployment.start(file("day"))
    memory.create_topic(name="t")
    memory.produce("t", records(110, timestamp=memory.clock.now - 5 * DAY) + records(5))
    memory.delete_records("t", 10)
    assert deployment.run(8).shows("day") == (5,)


def test_a_sketch_does_not_look_into_records_that_are_read_for_another(
    memory, deployment, topic, caplog
):
    old = records(600, timestamp=memory.clock.now - 30 * MINUTE)
    memory.produce(topic, old + records(5))
    streams = file("1h")
    short = {"type": "frequency", "windows": ["1m"], "prefix": 24}
    streams["s"]["sketches"]["short"] = short | {"alerts": False}  # a trail would want the hour
    deployment.start(streams).run(3)
    skipped = Counter()
    for node in deployment.nodes:
        skipped.update(node.published.metrics.skipped if node.published.metrics else {})
    assert +skipped == {("s", "short", "backfill"): 600, ("s", "short", "bad_address"): 5}
    assert re.search(r"s/short skipped (\d) of \1 records as bad_address", caplog.text)


def produce_hour(memory, ahead, others, in_field_only=False):
    """Each second of the last hour has timely records, and some stamped 50 minutes ahead."""
    written = []
    for at in range(memory.clock.now - HOUR + SECOND, memory.clock.now + 1, SECOND):
        stamps = [("timely", at)] * others + [("ahead", at + 50 * MINUTE)] * ahead
        for key, stamp in stamps:
            written.append(record(key, {"at": stamp}, timestamp=at if in_field_only else stamp))
    memory.produce("t", written)


def counts_by_key(view):
    return {item.key: item.estimate for item in view.results()[0].result.top}


@pytest.mark.parametrize(
    ("ahead", "others", "time", "in_field_only"),
    [(1, 4, "record", 0), (2, 1, "record", 0), (1, 2, "value.at", 0), (1, 2, "value.at", 1)],
)
def test_a_backfill_dates_records_from_the_future_by_their_neighbours(
    memory, tmp_path, ahead, others, time, in_field_only
):
    memory.create_topic(name="t")
    produce_hour(memory, ahead, others, in_field_only)
    single = Deployment(memory, tmp_path).start(file("5m", "1h", time=time), seconds=3)
    for window in "5m", "1h":
        view = single.view(window)
        timely, early = (counts_by_key(view)[key] for key in ("timely", "ahead"))
        assert view.span.complete
        assert early / ahead == pytest.approx(timely / others, rel=0.03)
    single.stop()


def test_a_restart_dates_records_from_the_future_by_their_neighbours(memory, deployment):
    memory.create_topic(name="t")
    deployment.start(file("5m", "2h")).stop()
    deployment.skip(3600)
    produce_hour(memory, 1, 2)
    counts = counts_by_key(deployment.start().view("5m"))
    assert counts["ahead"] == pytest.approx(counts["timely"] / 2, rel=0.03)


def test_records_from_the_future_without_neighbours_are_a_gap(memory, deployment):
    memory.create_topic(name="t")
    produce_hour(memory, 1, others=0)
    volume, *gaps = deployment.start(file("5m")).shows()
    assert gaps == ["timestamps"]
    assert volume < 800  # 300 arrived in the window, and 3,000 are stamped after it


def test_timely_records_among_replayed_ones_keep_their_time(memory, deployment):
    memory.create_topic(name="t")
    replayed = records(20, timestamp=memory.clock.now - 30 * MINUTE)
    memory.produce("t", (records(1) + replayed) * 50 + records(1, timestamp=memory.clock.now + DAY))
    assert deployment.start(file("5m", "1h")).shows("5m") == (50,)


@pytest.mark.parametrize(
    ("timely", "partition", "lateness", "gaps"),
    [(3, 0, "0s", ("late",)), (3, 1, "0s", ("late",)), (3, 1, "45s", ()), (30, 1, "0s", ())],
)
def test_one_producer_that_is_behind_is_judged_by_its_share(
    memory, deployment, topic, timely, partition, lateness, gaps
):
    deployment.start(file("1m", "1h", lateness=lateness))
    for _ in range(10):
        behind = records(5, timestamp=memory.clock.now - 45 * SECOND, partition=partition)
        memory.produce(topic, behind + records(5 * timely, partition=0))
        deployment.run(2)
    assert deployment.shows("1m")[1:] == gaps
    assert deployment.view("1h").span.complete
    span = deployment.view("1m").span
    if gaps:
        assert span.late_share == pytest.approx(0.19, abs=0.02)
    assert span.delay == pytest.approx(45 * SECOND if timely == 3 else 0, abs=SECOND)

    for _ in range(15):
        memory.produce(topic, records(20))
        deployment.run(2)
    assert deployment.view("1m").span.complete


@pytest.mark.parametrize(("time", "restart"), [("record", 0), ("record", 1), ("arrival", 0)])
def test_a_slow_clock_that_is_corrected_leaves_a_gap(memory, deployment, topic, time, restart):
    deployment.start(file("5m", time=time))
    memory.produce(topic, records(500, timestamp=memory.clock.now + 10 * MINUTE))
    deployment.run(3)
    if restart:
        deployment.stop()
    memory.clock.started += 10 * MINUTE
    memory.produce(topic, records(1000))
    deployment.start() if restart else deployment.run(8)
    assert "clock" in deployment.shows()
    deployment.stop()
    assert deployment.skip(6 * 60).start().shows() == (0,)


def test_a_leap_of_the_clock_that_misplaced_no_record_is_no_gap(memory, deployment, topic):
    deployment.start(file("1h"))
    memory.produce(topic, records(100) + records(4, timestamp=memory.clock.now + 10 * MINUTE))
    deployment.run(3)
    memory.clock.started += 10 * MINUTE
    assert deployment.run(5).shows() == (104,)
