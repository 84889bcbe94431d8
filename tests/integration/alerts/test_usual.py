"""With no setting, what is unusual raises an alert, and what is steady or scheduled does not."""

import math
import random

import pytest

from consumer.runtime import MINUTE
from consumer.web import api
from consumer.windows.plan import TRAIL_STRIDE
from tests.integration.alerts.replay import Play, stream
from tests.integration.alerts.stories import Story
from tests.support.memory_kafka.cluster import NOON

pytestmark = pytest.mark.server  # promtool

FILE = """
streams:
  s:
    topics: ["^.*"]
    windows: [1m]
    sketches:
      keys: {type: frequency, by: topic}
      networks: {type: frequency, field: value.ip, prefix: 24, by: topic}
      users: {type: cardinality, field: value.user, by: topic}
      ids: {type: duplicates, field: value.id, by: topic}
      scanners: {type: spread, field: value.ip, of: value.path, by: topic}
      ms: {type: quantile, field: value.ms, by: [topic, value.route]}
      errors: {type: ratio, field: value.route, when: {value.status: {gte: 500}}, by: topic}
      partitions: {type: frequency, field: partition, by: topic}
"""
NOON_MINUTE = NOON // 60_000
chance = random.Random(1)
pick = chance.randrange


def request(**changes):
    """A record of one of thousands of users, with these members changed."""
    value = {
        "key": f"key-{pick(5000)}",
        "partition": None,
        "user": pick(5000),
        "ip": f"10.{pick(250)}.{pick(250)}.1",
        "id": chance.getrandbits(50),
        "path": pick(20),
        "status": 200 if pick(100) else 500,
        "route": chance.choice("ab"),
        "ms": 40 * chance.lognormvariate(0, 0.5),
    } | changes
    return value.pop("key"), value, value.pop("partition")


def story(topic, share=0.0, then=None, make=request, other=request, rate=4, partitions=1):
    """This share of the records comes from `make`. With `then`, the incident changes the share."""

    def record(t, since):
        is_made = chance.random() < (share if since is None or then is None else then)
        return make() if is_made else other()

    return Story(topic, partitions, "", then is not None, _at(rate), record)


def _at(rate):
    return rate if callable(rate) else lambda t, since: rate


def changing(before, after):
    return lambda t, since: before if since is None else after


def leader():
    return request(key="leader")


def tenant():
    return request(key=f"tenant-{pick(39)}")


def wide(ip):
    return request(ip=ip, path=pick(10**6))


def slow_route():
    return request(route="b", ms=400 * chance.lognormvariate(0, 0.5))


def on_partitions(topic, count, share, *busy):
    return story(
        topic,
        share,
        None,
        lambda: request(partition=chance.choice(busy)),
        rate=10,
        partitions=count,
    )


def users(count):
    return lambda: request(user=pick(count))


HOT = ("HotKey", "keys", "leader")
ROWS = [
    (story("little-to-35", 0.001, 0.35, leader, rate=8), [HOT]),
    (story("3-to-80-among-40", 0.03, 0.8, leader, tenant), [HOT]),
    (story("30-to-88", 0.3, 0.88, leader), [HOT]),
    (story("to-100", 0.5, 1, leader), [HOT]),
    (story("spike", 0.001, 0.15, leader, rate=10), [("KeySpike", "keys", "leader")]),
    (
        story("network", 0, 0.5, lambda: request(ip=f"203.0.113.{pick(250)}")),
        [("HotKey", "networks", "203.0.113.0/24")],
    ),
    (story("null-keys", 0, 0.7, lambda: request(key=None)), [("FieldMissing", "keys", None)]),
    (
        story("renamed", 0, 1, lambda: request(user=None, userId=1)),
        [("FieldMissing", "users", None), ("DistinctCollapse", "users", None)],
    ),
    (
        story("most-stops", make=users(50), share=1, rate=changing(5, 1)),
        [("VolumeDrop", None, None)],
    ),
    (
        story("all-stops", make=users(50), share=1, rate=changing(4, 0)),
        [("VolumeDrop", None, None)],
    ),
    (story("slow-route", 0, 0.3, slow_route), [("QuantileRise", "ms", None)]),
    (
        story("errors", 0, 0.25, lambda: request(route="b", status=503)),
        [("RatioRise", "errors", "b"), ("RatioRise", "errors", None)],
    ),
    (story("steady-errors", 0.25, None, lambda: request(route="b", status=503)), []),
    (story("resent", 0, 0.3, lambda: request(id=pick(5))), [("DuplicateRise", "ids", None)]),
    (
        story(
            "scanner",
            0,
            0.09,
            lambda: wide("192.0.2.9"),
            lambda: wide(f"10.0.{n}.1") if (n := pick(7)) < 2 else request(),
            rate=25,
        ),
        [("Scanner", "scanners", "192.0.2.9")],
    ),
    (story("triple", 0, 1, users(300), users(100), rate=15), [("DistinctSurge", "users", None)]),
    (story("collapse", 0, 1, users(20)), [("DistinctCollapse", "users", None)]),
    (on_partitions("1-of-6", 6, 1, 4), [("PartitionSkew", "partitions", "4")]),
    (on_partitions("2-of-12", 12, 1, 0, 9), [("PartitionSkew", "partitions", n) for n in "09"]),
    (on_partitions("85-on-1-of-3", 3, 0.775, 1), [("PartitionSkew", "partitions", "1")]),
    (story("steady-leader", 0.45, None, leader, partitions=3), []),
    (story("steady-nulls", 0.4, None, lambda: request(key=None, user=None)), []),
    (story("steady-resends", 0.2, None, lambda: request(id=pick(5))), []),
    (story("steady-slow-route", 0.3, None, slow_route), []),
    (story("batches", 0.9, None, leader, rate=lambda t, since: 15 * (t % 240 < 40)), []),
    (story("ramp", rate=lambda t, since: 2 + (since or 0) / 60), []),
    (story("new-topic", 0.6, None, leader, rate=changing(0, 4)), []),
    (
        Story(
            "sessions",
            1,
            "",
            False,
            _at(4),
            lambda t, since: request(key=str(t // 420)) if pick(2) else request(),
        ),
        [],
    ),
]


def named(alerts, topic):
    return sorted(
        (
            (
                a["alertname"].removeprefix("Sketchwatch"),
                a.get("sketch"),
                a.get("key", a.get("partition")),
            )
            for a in alerts
            if a.get("topic") == topic
        ),
        key=str,
    )


@pytest.fixture(scope="module")
def fired(tmp_path_factory):
    play = Play(tmp_path_factory.mktemp("usual"), [story for story, _ in ROWS], since=-22)
    alerts = play.produce(0).start(FILE).run(8).fired()
    play.copy.node.kill()
    assert all("topic" in alert for alert in alerts)
    return alerts


@pytest.mark.parametrize(("told", "expected"), ROWS, ids=[story.topic for story, _ in ROWS])
def test_a_story_raises_its_alerts_and_no_others(told, expected, fired):
    assert named(fired, told.topic) == sorted(expected, key=str)
    own = [alert for alert in fired if alert["topic"] == told.topic]
    assert len({alert["incident"] for alert in own}) <= 1
    for alert in own:
        assert (alert["severity"] == "critical") == (alert["alertname"] == "SketchwatchHotKey")


KEYS = "streams: {s: {topics: t, windows: [1m], sketches: {keys: {type: frequency}}}}"


def flooded(is_on, rate=2):
    """A topic of which `leader` takes 80% while `is_on(minute)`."""

    def minute(t):
        return t / 60 - NOON_MINUTE

    def record(t, since):
        return "leader" if is_on(minute(t)) and pick(5) else f"key-{pick(5000)}", None, None

    return [Story("t", 1, "", True, _at(rate), record)]


def test_a_nightly_job_is_usual_from_its_second_night_but_not_at_another_hour(tmp_path):
    def wave(t, since):
        if 20 < t / 60 - NOON_MINUTE < 1440 - 70 and t * 1000 % TRAIL_STRIDE >= MINUTE:
            return 0  # to save time, as these minutes are forgotten by the second night
        return 1.2 - 0.7 * math.cos(t / 86400 * math.tau) if abs(t / 60 % 1440 - 760) > 70 else 2.5

    stories = flooded(lambda m: 0 <= m % 1440 < 15 or m >= 1440 + 60, wave)
    play = Play(tmp_path, stories, since=-30).produce(0).start(KEYS)
    assert named(play.run(8).fired(), "t") == [HOT]
    play.run(1440 - 5, every=55).copy.restart()
    play.copy.scrapes.clear()
    assert play.run(1440 + 25).fired() == []
    assert named(play.run(1440 + 60, every=35).run(1440 + 67).fired(), "t") == [HOT]


def test_a_job_that_came_twice_on_its_schedule_is_usual(tmp_path):
    play = Play(tmp_path, flooded(lambda m: m % 20 < 7), since=-55).produce(0).start(KEYS)
    assert play.run(8).fired() == []


def test_an_incident_does_not_become_usual_nor_does_one_before_it(tmp_path):
    play = Play(tmp_path, flooded(lambda m: -25 <= m < -10 or m >= 0), since=-59)
    play.produce(0).start(KEYS).run(20, every=5)
    [alert] = play.copy.alerts()["alerts"]
    assert (alert["name"], alert["firing"]) == ("SketchwatchHotKey", True)
    assert alert["usual"] < 0.05 < 0.7 < alert["value"]
    assert alert["since"] == NOON_MINUTE * 60


def test_a_key_s_usual_share_leaves_out_its_flood(tmp_path):
    play = Play(tmp_path, flooded(lambda m: -8 <= m < -1), since=-25).produce(0).start(KEYS)
    [sketch] = api.key(play.copy.node.published, {"text": "leader"}, NOON)["sketches"]
    assert 0 < sketch["windows"][0]["usual_share"] < 0.05


def test_a_restart_does_not_begin_the_five_minutes_again(tmp_path):
    play = Play(tmp_path, flooded(lambda m: m >= 0, 4), since=-25).produce(0).start(KEYS).run(3.5)
    hot = [each for each in play.copy.alerts()["alerts"] if each["alert"] == "hot_key"]
    assert [each["firing"] for each in hot] == [False]
    play.copy.restart()
    assert HOT in named(play.run(5.5).fired(), "t")


def firing(play):
    """What Prometheus tells the firing alerts apart by."""
    alerts = play.copy.alerts()["alerts"]
    return [(each["alert"], each.get("key"), each["incident"]) for each in alerts if each["firing"]]


def test_an_incident_of_over_an_hour_stays_the_same_one_also_after_a_restart(tmp_path):
    play = Play(tmp_path, flooded(lambda m: m >= 0), since=-100).produce(-45).start(KEYS)
    [alert] = firing(play.run(0, every=45).run(6, every=6))
    assert firing(play.run(72, every=22)) == [alert]
    play.copy.restart()
    assert firing(play.run(73)) == [alert]


def test_a_restart_does_not_end_an_incident_that_comes_and_goes(tmp_path):
    stories = flooded(lambda m: 0 <= m < 6 or (m >= 6 and m % 2 >= 1), rate=4)
    play = Play(tmp_path, stories, since=-22).produce(6).start(KEYS)
    [alert] = firing(play)
    assert firing(play.run(11)) == [alert]
    play.copy.restart()
    assert firing(play.run(12)) == [alert]


def test_a_threshold_that_was_always_passed_stays_the_same_incident_after_a_restart(tmp_path):
    text = stream("keys: {type: frequency, alerts: {share: 30%}}")
    play = Play(tmp_path, flooded(lambda m: True, 3), since=-10).produce(0).start(text)
    [alert] = firing(play)
    play.run(65, every=33).copy.restart()
    assert firing(play.run(66)) == [alert]


@pytest.mark.parametrize("minutes", [90, 3 * 1440])
def test_a_flood_fires_soon_after_a_long_outage_and_nothing_else_does(minutes, tmp_path):
    def rate(t, since):
        return 0 if 0 < t / 60 - NOON_MINUTE < minutes - 80 else 2.5

    play = Play(tmp_path, flooded(lambda m: m >= minutes, rate), since=-22).produce(0).start(KEYS)
    play.copy.node.kill()
    play.produce(minutes).copy.restart()
    assert firing(play.run(minutes + 1)) == []
    assert [alert[:2] for alert in firing(play.run(minutes + 6, every=5))] == [
        ("hot_key", "leader")
    ]


def test_a_later_flood_is_another_incident(tmp_path):
    def record(t, since):
        floods = ["first"] * (since is not None) + ["second"] * ((since or 0) >= 180)
        return floods[n] if (n := pick(5) // 2) < len(floods) else f"key-{pick(5000)}", None, None

    play = Play(tmp_path, [Story("t", 1, "", True, _at(6), record)], since=-22)
    first, second = firing(play.produce(9).start(KEYS))
    assert first[2] != second[2]


def judged(folder, sketch, make, rate):
    """The alerts that fire after six minutes of an incident. `make` is told whether it is on."""
    told = Story("t", 1, "", True, _at(rate), lambda t, since: make(since is not None))
    play = Play(folder, [told], since=-22).produce(6).start(stream(f"x: {{{sketch}}}"))
    return [(alert, key) for alert, key, _ in firing(play)]


def test_a_small_share_that_the_file_sets_holds(tmp_path):
    def make(is_on):
        return request() if pick(100) >= 7 else leader()

    sketch = "type: frequency, alerts: {share: 3%}"
    assert judged(tmp_path, sketch, make, 10) == [("hot_key", "leader")]


@pytest.mark.parametrize(("alerts", "fires"), [("{surge: 2}", True), ("true", False)])
def test_a_surge_that_the_file_sets_needs_no_step(alerts, fires, tmp_path):
    ramp = story("t", rate=lambda t, since: 2 + (since or 0) / 180)
    text = stream(f"x: {{type: cardinality, alerts: {alerts}}}")
    play = Play(tmp_path, [ramp], since=-30).produce(16).start(text)
    assert [alert for alert, _, _ in firing(play)] == ["distinct_surge"] * fires


ERRORS = "type: ratio, when: {value.status: 500}"


def test_small_keys_that_always_fail_do_not_hide_a_large_one_that_begins_to(tmp_path):
    def make(is_on):
        if pick(10) == 0:
            return request(key="shop", status=500 if is_on and pick(2) else 200)
        if pick(40) == 0:
            return request(key=f"small-{pick(40)}", status=500)
        return request(status=200)

    assert ("ratio_rise", "shop") in judged(tmp_path, ERRORS, make, 12)


def test_a_key_of_light_records_is_judged_beside_heavy_ones(tmp_path):
    def make(is_on):
        if pick(4) == 0:
            return request(key="shop", size=10, status=500 if is_on and pick(2) else 200)
        return request(size=10_000, status=200)

    assert judged(tmp_path, f"{ERRORS}, weight: value.size", make, 5) == [("ratio_rise", "shop")]


def test_a_field_that_one_small_topic_loses_shows_in_groups_of_topic_and_route(tmp_path):
    stories = [story("large", rate=25), story("small", 0, 1, lambda: request(ms=None), rate=2.5)]
    sketch = "x: {type: quantile, field: value.ms, by: [topic, value.route]}"
    text = stream(sketch).replace("topics: t", "topics: [large, small]")
    [alert] = Play(tmp_path, stories, since=-22).produce(6).start(text).copy.alerts()["alerts"]
    assert (alert["alert"], alert["topic"], alert["firing"]) == ("field_missing", "small", True)


def test_a_new_topic_is_learning_for_twenty_minutes(tmp_path):
    play = Play(tmp_path, flooded(lambda m: False), since=-12).produce(0).start(KEYS)
    learning = {"stream": "s", "sketch": "keys", "groups": 1, "minutes_left": 8}
    assert learning in play.copy.alerts()["learning"]
    assert play.run(9, every=9).copy.alerts() == {"alerts": [], "learning": []}


def test_a_restart_before_any_record_is_learning_too(tmp_path):
    play = Play(tmp_path, flooded(lambda m: False, rate=0), since=0).produce(0).start(KEYS)
    play.copy.restart()
    assert len(play.run(1).copy.alerts()["learning"]) == 2
