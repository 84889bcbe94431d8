"""A sketch's `alerts`: its thresholds, and which of them hold by default."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any, TypeVar

from consumer.config.specs import AlertSpec, Limits, SketchSpec, SlidingWindow, WindowSpec
from consumer.fields import FieldPath
from consumer.runtime import DAY, HOUR
from consumer.settings.fields import is_metadata
from consumer.settings.nodes import Node, SettingError, listed
from consumer.settings.parsers import (
    ANY_TEXT,
    BOOLEAN,
    TEXT,
    Parser,
    Section,
    Values,
    distinct_texts,
    many,
    number,
    parse_boolean,
    parse_duration,
    parse_number,
    share,
)
from consumer.types.base import Aggregator

T = TypeVar("T")

DEFAULTS = {"share": 0.3, "skew": 4, "spike": 10, "spread": 500, "surge": 3, "collapse": 3}
SPIKE_BASELINE = HOUR
"""For a sketch that sets `spike` and no `baseline`."""

_LONGEST_BY_DEFAULT = HOUR
"""What is usual in a longer window depends too much on the traffic."""
_PERIODS = {"day": DAY, "week": 7 * DAY, "month": 31 * DAY}
_GAUGES = {
    **dict.fromkeys(("share", "skew", "limit"), "share_lower_bound"),
    "spike": "frequency_baseline",
    "spread": "spread_lower_bound",
    **dict.fromkeys(("surge", "collapse"), "cardinality"),
}
"""A type takes a threshold if it has the gauge that the threshold is about."""


def _or_false(parser: Parser[T]) -> Parser[T | bool]:
    def convert(node: Node) -> T | bool:
        return False if parse_boolean(node) is False else parser.convert(node)

    return Parser(convert, {"anyOf": [{"const": False}, parser.schema]})


def _factor(node: Node) -> float:
    value = parse_number(node.text())
    if value is None or value <= 1:
        raise SettingError("a factor above 1, or false", "Write ten times as 10.")
    return value


def _fall(node: Node) -> float:
    """Both 4 and 25% say that a quarter is left."""
    is_share = node.text().strip().endswith("%") or (parse_number(node.text()) or 1) < 1
    return 1 / share(0.0001, 0.99).convert(node) if is_share else _factor(node)


def _key_limits(node: Node) -> tuple[tuple[str, float], ...]:
    # A key may be personal, so a mistake is reported under the section's name and not its own.
    entries = ((key, replace(entry, setting=node.setting)) for key, entry in node.entries().items())
    limits = ((key, _COUNT.read(entry)) for key, entry in entries)
    return tuple(sorted((key, limit) for key, limit in limits if limit is not None))


def _limits(node: Node) -> Limits:
    if not isinstance(node.content, dict):
        return Limits(_COUNT.convert(node))
    if not (node.has("default") or node.at("keys").content):
        raise SettingError(
            "a default, or some keys", "Write it as {default: 1000, keys: {acme: 5000}}."
        )
    return Limits(**_LIMITS.read(node))


_COUNT = number(0)
_FACTOR = Parser(_factor, number(1).schema)
_LIMITS = Section(
    {
        "default": _COUNT.doc("For every key that has none of its own."),
        "keys": Parser(_key_limits, {"type": "object", "additionalProperties": _COUNT.schema}),
    }
)
_THRESHOLDS: dict[str, Parser[Any]] = {
    "share": _or_false(share(0.001, 0.999)).doc("HotKey: the most that one key may hold."),
    "skew": _or_false(_FACTOR).doc("PartitionSkew: times a partition's fair share."),
    "spike": _or_false(_FACTOR).doc("KeySpike: times a key's baseline."),
    "limit": _or_false(Parser(_limits, {"anyOf": [_COUNT.schema, _LIMITS.schema]})).doc(
        "OverLimit: a key's most count or weight in the window."
    ),
    "spread": _or_false(number(2)).doc("Scanner: a key's distinct partners."),
    "surge": _or_false(_FACTOR).doc("DistinctSurge: times the usual distinct keys."),
    "collapse": _or_false(Parser(_fall, _COUNT.schema)).doc(
        "DistinctCollapse: the factor by which distinct keys fall, or the share that is left."
    ),
}
_SECTION = Section(
    {
        "window": TEXT.doc("The window that is judged. The sketch's shortest by default."),
        **_THRESHOLDS,
        "floor": _COUNT.doc("Less traffic than this is not judged."),
        "ignore": many(ANY_TEXT, may_be_empty=True).doc("Keys that raise no alert."),
    }
)


def _alerts(node: Node) -> Values | bool:
    if not isinstance(node.content, str):
        return _SECTION.read(node)
    if (is_on := parse_boolean(node)) is None:
        raise SettingError("false, or thresholds", "Write them as in `alerts: {share: 50%}`.")
    return {} if is_on else False


ALERTS = Parser(_alerts, {"anyOf": [BOOLEAN.schema, _SECTION.schema]})


def with_alerts(
    sketch: SketchSpec, node: Node, values: Values | bool, topics: tuple[str, ...]
) -> SketchSpec:
    """`values` is what `ALERTS` read from `node`, and `topics` are the stream's."""
    if not isinstance(values, dict) or not sketch.windows:
        return sketch
    window = _window(sketch, node, values)
    possible = set(_thresholds_of(sketch.aggregator))
    if not _counts_partitions(sketch, topics):
        possible.discard("skew")
    given = {name: values[name] for name in _THRESHOLDS if name in values}
    for name in (name for name in given if name not in possible):
        _refuse(node.at(name), name, sketch.aggregator)
    thresholds: Values = {}
    if _length(window) <= _LONGEST_BY_DEFAULT:
        by_default = possible.difference(_only_if_set(sketch))
        thresholds = {name: value for name, value in DEFAULTS.items() if name in by_default}
    alerts = AlertSpec(
        window.name,
        chosen=frozenset(name for name in values if values[name] is not False),
        floor=values.get("floor"),
        ignore=distinct_texts(values.get("ignore", ())),
        **{name: value for name, value in (thresholds | given).items() if value is not False},
    )
    return replace(sketch, alerts=alerts)


def _thresholds_of(spec: Aggregator[Any]) -> Iterator[str]:
    gauges = {output.gauge.name for output in spec.outputs + spec.key_outputs}
    return (name for name, gauge in _GAUGES.items() if gauge in gauges)


def _only_if_set(sketch: SketchSpec) -> Iterator[str]:
    if is_metadata(sketch.selection.key):  # some topic, partition or size is bound to lead
        yield "share"
    if any(field != FieldPath("topic") for _, field in sketch.selection.by):
        yield "skew"
    if "baseline" not in sketch.aggregator.durations:
        yield "spike"


def _counts_partitions(sketch: SketchSpec, topics: tuple[str, ...]) -> bool:
    selection = sketch.selection
    by_topic = any(field == FieldPath("topic") for _, field in selection.by)
    of_one_topic = by_topic or (len(topics) == 1 and not topics[0].startswith("^"))
    return selection.key == FieldPath("partition") and of_one_topic and not selection.redact


def _refuse(node: Node, name: str, spec: Aggregator[Any]) -> None:
    own = list(_thresholds_of(spec))
    if name in own:
        remedy = "Give the sketch `field: partition` and `by: topic`."
        node.report("it only on a sketch of a topic's partitions", remedy, found=name)
    else:
        expected = f"{listed(own) if own else 'no threshold'} for a {spec.type} sketch"
        node.report(expected, "Remove it, or move it to another sketch.", found=name)


def _window(sketch: SketchSpec, node: Node, values: Values) -> WindowSpec:
    if "window" in values:
        text = values["window"].strip()
        for window in sketch.windows:
            if window.name == text or getattr(window, "length", -1) == parse_duration(text):
                return window
        names = listed([window.name for window in sketch.windows])
        node.at("window").report(f"one of the sketch's windows: {names}", "Add it to `windows`.")
    return min(sketch.windows, key=_length)


def _length(window: WindowSpec) -> int:
    return window.length if isinstance(window, SlidingWindow) else _PERIODS[window.name]
