"""What the file says under `alerts`, from real records to the alert."""

import shlex

import pytest

from tests.integration.alerts.replay import LEARNT, replay, stream
from tests.integration.alerts.traffic import (
    FLOOD,
    Record,
    as_json,
    between,
    both,
    crowd,
    each,
    keyed_by,
    one_key,
    user,
)

pytestmark = pytest.mark.server  # promtool

TENANTS = keyed_by({"acme": 60, "globex": 30, "initech": 10})


def sketch(settings, windows="1m, 5m"):
    return stream(f"x: {{{settings}}}", windows)


@pytest.mark.parametrize(
    ("alerts", "traffic", "hot"),
    [
        ("false", FLOOD, None),
        ("{share: 50%, spike: false}", FLOOD, None),
        ("{ignore: flooder}", FLOOD, None),
        ("{share: 50%}", TENANTS, "acme"),
        ("{share: 50%, window: 5m}", TENANTS, "acme"),
        ("{share: 50%, floor: 2000}", TENANTS, None),
    ],
)
def test_share(alerts, traffic, hot, tmp_path):
    text, earlier = sketch(f"type: frequency, alerts: {alerts}"), LEARNT * (traffic is FLOOD)
    played = replay(tmp_path, text, traffic, minutes=8, earlier=earlier)
    played.expect(*[("HotKey", {"key": hot})] * bool(hot))


def test_a_key_over_its_limit_fires_although_it_is_not_in_the_top(tmp_path):
    limit = "{default: 500, keys: {acme: 50000, ann@example.org: 100, quiet: 100}}"
    rates = {"acme": 30, "globex": 10, "initech": 5, "ann@example.org": 2, "quiet": 1}
    traffic = both(crowd(60), *(one_key(key, rate) for key, rate in rates.items()))
    settings = f"type: frequency, top: 1, redact: false, alerts: {{window: 60s, limit: {limit}}}"
    replay(tmp_path, sketch(settings), traffic, minutes=3).expect(
        ("OverLimit", {"key": "globex", "limit": "500", "window": "1m"}),
        ("OverLimit", {"key": "ann@example.org", "limit": "100", "window": "1m"}),
    )


def test_a_limit_finds_its_key_under_a_mask_and_past_many_heavier_ones(tmp_path):
    heavier = (one_key(f"heavy-{number}", 2) for number in range(20))
    settings = "type: frequency, alerts: {limit: {keys: {ann@example.org: 50}}}"
    traffic = both(*heavier, one_key("ann@example.org", 1))
    played = replay(tmp_path, sketch(settings), traffic, minutes=3, is_pair=True)
    played.expect(("OverLimit", {"limit": "50"}))
    told = played.last_alerts("OverLimit")
    assert " in 1m, over its limit of 50, since 2026-06-01T12:0" in told
    assert "@" not in told


def test_a_limit_on_a_ratio_holds_for_each_key_and_past_the_top(tmp_path):
    def failing(key, share):
        return each(lambda chance: Record(key, as_json(failed=chance.random() < share)), 2)

    broken = [f"broken-{number}" for number in range(20)]
    shares = dict.fromkeys(broken, 0.9) | {"lenient": 0.9, "strict": 0.3, "fine": 0.3}
    limit = "{default: 40%, keys: {lenient: 95%, strict: 5%}}"
    settings = f"type: ratio, when: {{value.failed: true}}, alerts: {{limit: {limit}}}"
    traffic = both(*(failing(key, share) for key, share in shares.items()))
    played = replay(tmp_path, sketch(settings), traffic, minutes=3, earlier=60)
    played.expect(*(("OverLimit", {"key": key}) for key in [*broken, "strict"]))


@pytest.mark.parametrize(("alerts", "fires"), [("{spike: 3}", True), ("true", False)])
def test_spike(alerts, fires, tmp_path):
    traffic = both(crowd(), one_key("acme", 1), between(180, 999, one_key("acme", 7)))
    settings = f"type: frequency, baseline: 1h, alerts: {alerts}"
    # The topic was empty before, so the baseline is low, and what is usual is not known yet.
    replay(tmp_path, sketch(settings), traffic).expect(*[("KeySpike", {"key": "acme"})] * fires)


def test_a_spike_fires_for_a_key_that_is_not_in_the_top(tmp_path):
    traffic = both(one_key("steady", 20), between(0, 999, one_key("acme", 3)))
    settings = "type: frequency, top: 1, baseline: 10m, alerts: {spike: 3}"
    played = replay(tmp_path, sketch(settings), traffic, minutes=5, earlier=720)
    played.expect(("KeySpike", {"key": "acme"}))


@pytest.mark.parametrize(("alerts", "fires"), [("{spread: 50}", True), ("true", False)])
def test_spread(alerts, fires, tmp_path):
    traffic = each(lambda chance: Record("scanner", as_json(account=user(chance))), 2)
    played = replay(tmp_path, sketch(f"type: spread, of: value.account, alerts: {alerts}"), traffic)
    played.expect(*[("Scanner", {"key": "scanner"})] * fires)


def test_skew(tmp_path):
    traffic = both(crowd(), crowd(partition=1))
    settings = "type: frequency, field: partition, alerts: {skew: 1.5}"
    played = replay(tmp_path, sketch(settings), traffic)
    played.expect(("PartitionSkew", {"topic": "t", "partition": "1"}))


def test_surge_and_collapse_with_a_label_named_namespace(tmp_path):
    def of(namespace, rate):
        return crowd(rate, value=as_json(namespace=namespace))

    before = between(-9999, 60, both(of("grows", 1), of("ends", 1)))
    traffic = both(of("steady", 1), before, between(60, 9999, of("grows", 3)))
    settings = (
        "type: cardinality, by: value.namespace, alerts: {surge: 2, collapse: 50%, floor: 40}"
    )
    replay(tmp_path, sketch(settings, "1m"), traffic, minutes=8, earlier=LEARNT).expect(
        ("DistinctSurge", {"exported_namespace": "grows"}),
        ("DistinctCollapse", {"exported_namespace": "ends"}),
    )


def test_groups_stay_apart_whatever_their_labels_are_called_and_the_summary_names_them(tmp_path):
    key = 'it\'s $(x) "y"'
    values = [as_json(severity=severity, service="pay") for severity in ("info", "error")]
    traffic = both(
        *(both(crowd(5, value=v), between(0, 999, one_key(key, 5, value=v))) for v in values)
    )
    played = replay(
        tmp_path,
        sketch("type: frequency, by: [value.severity, value.service]"),
        traffic,
        earlier=LEARNT,
        is_pair=True,
    )
    labels = {"severity": "critical", "service": "pay"}
    played.expect(*(("HotKey", {"exported_severity": s, **labels}) for s in ("info", "error")))
    told = played.last_alerts("HotKey")
    assert (
        f'Key "{key}" of s/x (service=pay, severity=error) holds at least 50%, against a usual '
    ) in told
    assert " or less, since 2026-06-01T12:00Z." in told
    command = told.partition('explain="')[2].partition('", runbook_url')[0]
    expected = "--stream s --sketch x --key KEY --where service=pay --where severity=error"
    times = ["--since", "2026-06-01T12:00Z", "--until", "2026-06-01T12:06Z"]
    assert shlex.split(command)[2:] == [key if w == "KEY" else w for w in expected.split()] + times


@pytest.mark.parametrize(
    ("settings", "low", "high"),
    [
        ("type: quantile, field: value.ms", 500, 2000),
        ("type: ratio, field: partition, when: {value.ms: {gte: 500}}", "20%", "70%"),
        ("type: cardinality", 200, 2000),
        ("type: membership, history: 1m", 100, 2000),
        ("type: duplicates, field: value.ms", "5%", "99%"),
        ("type: spread, field: partition, of: key", 50, 2000),
    ],
)
def test_a_limit_holds_on_every_type(settings, low, high, tmp_path):
    traffic = each(lambda chance: Record(user(chance), as_json(ms=chance.randrange(1000))), 5)
    sketches = ", ".join(
        f"{name}: {{{settings}, alerts: {{limit: {limit}}}}}"
        for name, limit in {"low": low, "high": high}.items()
    )
    played = replay(tmp_path, stream(sketches), traffic, partitions=1, minutes=3, earlier=180)
    played.expect(("OverLimit", {"sketch": "low"}))


@pytest.mark.parametrize(
    ("alerts", "fires"),
    [("true", True), ("false", False), ("{drop: 10%}", False), ("{ignore: t}", False)],
)
def test_a_stream_s_own_alerts(alerts, fires, tmp_path):
    text = sketch("type: frequency", "1m").replace("topics: t", f"topics: t, alerts: {alerts}")
    traffic = both(crowd(1), between(-9999, 0, crowd(4)))
    played = replay(tmp_path, text, traffic, minutes=6, earlier=LEARNT)
    played.expect(*[("VolumeDrop", {"topic": "t"})] * fires)


@pytest.mark.parametrize(("alerts", "fires"), [("true", False), ("{drop: 2}", True)])
def test_a_drop_that_is_set_needs_no_sketch_with_alerts(alerts, fires, tmp_path):
    text = sketch("type: frequency, alerts: false", "1m")
    text = text.replace("topics: t", f"topics: t, alerts: {alerts}")
    traffic = both(crowd(1), between(-9999, 0, crowd(4)))
    played = replay(tmp_path, text, traffic, minutes=6, earlier=LEARNT)
    played.expect(*[("VolumeDrop", {"topic": "t"})] * fires)
