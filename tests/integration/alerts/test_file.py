"""Reading `alerts`, and what `check` says of it."""

import pytest

from consumer.cli.check import alert_lines
from consumer.config.load import load_text
from consumer.runtime import HOUR, UsageError
from tests.integration.alerts.replay import stream


def read(settings):
    text = stream(f"x: {{{settings}}}", "5m, 1m, day")
    return load_text(text, needs_kafka=False).streams[0].sketches[0]


@pytest.mark.parametrize(
    ("settings", "names"),
    [
        ("type: frequency", "HotKey KeySpike FieldMissing OverCapacity"),
        ("type: frequency, where: {value.a: 1}", "HotKey KeySpike OverCapacity"),
        ("type: frequency, field: partition", "PartitionSkew OverCapacity"),
        (
            "type: frequency, alerts: {share: false, spike: false, missing: false, limit: 5}",
            "OverLimit OverCapacity",
        ),
        ("type: frequency, windows: day", "OverCapacity"),
        (
            "type: frequency, alerts: {window: day, limit: 5}",
            "HotKey KeySpike FieldMissing OverLimit OverCapacity",
        ),
        ("type: frequency, alerts: false", "none"),
        ("type: spread, of: value", "Scanner FieldMissing OverCapacity"),
        ("type: cardinality", "DistinctSurge DistinctCollapse FieldMissing"),
        ("type: duplicates, alerts: {limit: 5%}", "DuplicateRise FieldMissing OverLimit"),
        ("type: quantile, field: size", "QuantileRise"),
    ],
)
def test_check_lists_what_a_sketch_can_raise(settings, names):
    lines = alert_lines(read(settings))
    assert [line[13:].split(",")[0] for line in lines] == names.split()


def test_the_shortest_window_is_judged_and_a_spike_brings_its_baseline():
    sketch = read("type: frequency, alerts: {spike: 10}")
    assert (sketch.alerts.window, sketch.aggregator.baseline) == ("1m", HOUR)


@pytest.mark.parametrize("text", ["4", "25%", "0.25"])
def test_a_collapse_is_a_factor_or_what_is_left(text):
    lines = alert_lines(read(f"type: cardinality, alerts: {{collapse: {text}}}"))
    assert "DistinctCollapse, at 1/4 times the usual" in lines[1]


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ("type: frequency, alerts: {window: 2m}", "one of the sketch's windows"),
        ("type: frequency, alerts: {share: 50}", "a share from"),
        ("type: frequency, alerts: {spike: 1}", "a factor above 1"),
        ("type: frequency, alerts: {shar: 5%}", 'Did you mean "share"'),
        ("type: frequency, alerts: {surge: 2}", "missing or limit for a frequency"),
        ("type: frequency, alerts: {skew: 2}", "`field: partition` and `by: topic`"),
        ("type: frequency, alerts: {limit: {acme: 5}}", "a default, or some keys"),
        ("type: frequency, alerts: {limit: {keys: {ann@example.org: x}}}", "limit.keys: found"),
        ("type: frequency, alerts: {limit: {keys: {a@b.org: 1, a@b.org: 2}}}", "a repeated name"),
        ("type: frequency, alerts: {limit: 5%}", 'found "5%", expected a count'),
        ("type: spread, of: topic, alerts: {limit: {keys: {a@b.org: 5%}}}", "expected a count"),
        ("type: cardinality, alerts: {limit: {keys: {a@b.org: 5}}}", "a sketch that names keys"),
        ("type: quantile, field: size, alerts: {ignore: a@b.org}", "a sketch that names keys"),
        (
            "type: frequency, prefix: 24, alerts: {ignore: 10.1.0.0/16}",
            "the sketch's prefix length",
        ),
        ("type: frequency, prefix: 8, alerts: {limit: {keys: {a@b.org: 5}}}", "prefix length"),
        ("type: frequency, alerts: 50%", "false, or thresholds"),
        ("type: frequency, by: value.pod", "by: {pod_name: value.pod}"),
    ],
)
def test_a_mistake_is_named(settings, message):
    with pytest.raises(UsageError) as caught:
        read(settings)
    assert message in str(caught.value)
    assert "@" not in str(caught.value)
