"""Reads `alerts`, and decides which alerts a sketch has and what each is judged on."""

from dataclasses import replace
from typing import Any, TypeVar

from consumer.config.specs import AlertSpec, Limits, SketchSpec, SlidingWindow, WindowSpec
from consumer.fields import FieldPath
from consumer.metric import (
    FIELD_MISSING,
    KEY_SPIKE,
    OVER_LIMIT,
    SCANNER,
    VOLUME_DROP,
    Alert,
    Measure,
)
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

T = TypeVar("T")

SPIKE_BASELINE = HOUR
"""A sketch that sets `spike` and no `baseline` gets this one."""

_LONGEST_BY_DEFAULT = HOUR
"""A sketch that has only longer windows is for reports, and gets no alert by default."""
_PERIODS = {"day": DAY, "week": 7 * DAY, "month": 31 * DAY}
_IN_A_WINDOW = {
    KEY_SPIKE: replace(
        KEY_SPIKE, measure=Measure.GROWTH, unit="number", wording="is at {}", minutes=2
    ),
    SCANNER: replace(SCANNER, minutes=2),
    OVER_LIMIT: OVER_LIMIT,
}
"""If the file sets one of these alerts, it takes this form, and judges a window, not a minute."""


def _or_false(parser: Parser[T]) -> Parser[T | bool]:
    """Returns the parser of an alert's setting, for which `false` may stand to turn it off."""

    def convert(node: Node) -> T | bool:
        return False if parse_boolean(node) is False else parser.convert(node)

    return Parser(convert, {"anyOf": [{"const": False}, parser.schema]})


def _factor(node: Node) -> float:
    """Parses an alert's factor, which says how many times the usual a value must be."""
    value = parse_number(node.text())
    if value is None or value <= 1:
        raise SettingError("a factor above 1, or false", "Write ten times as 10.")
    return value


def _fall(node: Node) -> float:
    """Parses by what factor a value must fall to alert. Both 4 and 25% mean a quarter is left."""
    is_share = node.text().strip().endswith("%") or (parse_number(node.text()) or 1) < 1
    return 1 / share(0.0001, 0.99).convert(node) if is_share else _factor(node)


def _limit(node: Node) -> float:
    """Parses one number of `alerts.limit`, which is a count or else a percentage."""
    return (share(0, 1) if node.text().strip().endswith("%") else _COUNT).convert(node)


def _key_limits(node: Node) -> tuple[tuple[str, float], ...]:
    """Parses `alerts.limit.keys` into sorted pairs of a key and the most that it may reach."""
    limits = ((key, _LIMIT.read(entry)) for key, entry in node.entries().items())
    return tuple(sorted((key, limit) for key, limit in limits if limit is not None))


def _limits(node: Node) -> Limits:
    """Reads `limit`, which is one number, or a default and the limits of some keys."""
    if not isinstance(node.content, dict):
        return Limits(_LIMIT.convert(node))
    if not (node.has("default") or node.at("keys").content):
        raise SettingError(
            "a default, or some keys", "Write it as {default: 1000, keys: {acme: 5000}}."
        )
    return Limits(**_LIMITS.convert(node))


_COUNT = number(0)
_LIMIT = Parser(_limit, _COUNT.schema)
_FALL = _or_false(Parser(_fall, _COUNT.schema))
_FACTOR = Parser(_factor, number(1).schema)
_LIMITS = Section(
    {
        "default": _LIMIT.doc("For every key that has none of its own."),
        "keys": Parser(_key_limits, {"type": "object", "additionalProperties": _COUNT.schema}),
    }
)
_THRESHOLDS: dict[str, Parser[Any]] = {
    "share": _or_false(share(0.001, 0.999)).doc("HotKey: the most that one key may hold."),
    "skew": _or_false(_FACTOR).doc("PartitionSkew: times a partition's fair share."),
    "spike": _or_false(_FACTOR).doc("KeySpike: times a key's baseline."),
    "limit": _or_false(Parser(_limits, {"anyOf": [_COUNT.schema, _LIMITS.schema]})).doc(
        "OverLimit: the most that a key or the sketch may show in the window."
    ),
    "spread": _or_false(number(2)).doc("Scanner: a key's distinct partners."),
    "surge": _or_false(_FACTOR).doc("DistinctSurge: times the usual distinct keys."),
    "collapse": _FALL.doc(
        "DistinctCollapse: the factor by which distinct keys fall, or the share that is left."
    ),
    "rise": _or_false(_FACTOR).doc("QuantileRise, DuplicateRise, RatioRise: times the usual."),
    "missing": _or_false(_FACTOR).doc("FieldMissing: times the usual odds that the field lacks."),
}
_FLOOR = _COUNT.doc("Less traffic than this is not judged.")
_IGNORE = many(ANY_TEXT, may_be_empty=True)


def _section_or_false(section: Section, example: str) -> Parser[Values | bool]:
    """Returns the parser of an `alerts` section, for which `true` and `false` may stand."""

    def convert(node: Node) -> Values | bool:
        if not isinstance(node.content, str):
            return section.convert(node)
        if (is_on := parse_boolean(node)) is None:
            raise SettingError("false, or thresholds", f"Write them as in `alerts: {example}`.")
        return {} if is_on else False

    return Parser(convert, {"anyOf": [BOOLEAN.schema, section.schema]})


_OF_SKETCH = Section(
    {
        "window": TEXT.doc("The window that thresholds hold in. The sketch's shortest by default."),
        **_THRESHOLDS,
        "floor": _FLOOR,
        "ignore": _IGNORE.doc("Keys that raise no alert."),
    }
)
_OF_STREAM = Section(
    {
        "drop": _FALL.doc("VolumeDrop: the factor by which records fall, or the share left."),
        "floor": _FLOOR,
        "ignore": _IGNORE.doc("Topics that raise no VolumeDrop."),
    },
    elsewhere=dict.fromkeys(_THRESHOLDS, "Move it into the `alerts` of an entry of `sketches`."),
)
ALERTS = _section_or_false(_OF_SKETCH, "{share: 50%}")
STREAM_ALERTS = _section_or_false(_OF_STREAM, "{drop: 10%}")


def stream_alerts(values: Values | bool) -> AlertSpec:
    """Returns a stream's alert on a drop in its topics' traffic, as its `alerts` setting has it."""
    if not isinstance(values, dict) or values.get("drop") is False:
        return AlertSpec()
    ignore = distinct_texts(values.get("ignore", ()))
    return AlertSpec(by_minute=(_as_set(VOLUME_DROP, values),), ignore=ignore)


def with_alerts(
    sketch: SketchSpec, node: Node, values: Values | bool, topics: tuple[str, ...]
) -> SketchSpec:
    """Returns the sketch with the alerts that it can raise: the defaults, as `alerts` alters them.

    `values` is that setting, parsed from `node`. Mistakes are reported. `topics` are the stream's.
    """
    if not isinstance(values, dict) or not sketch.windows:
        return sketch
    window = _window(sketch, node, values)
    possible = {a.setting: a for a in (*sketch.aggregator.alerts, FIELD_MISSING, OVER_LIMIT)}
    for name in filter(_THRESHOLDS.__contains__, values):
        if name not in possible:
            expected = f"{listed(list(possible))} for a {sketch.aggregator.type} sketch"
            node.at(name).report(expected, "Remove it, or move it to another sketch.", found=name)
        elif possible[name].measure == Measure.SKEW and not _counts_partitions(sketch, topics):
            remedy = "Give the sketch `field: partition` and `by: topic`."
            node.at(name).report("it only on a sketch of a topic's partitions", remedy, found=name)
    has_shares = any(a.unit == "share" and a.measure == Measure.LEVEL for a in possible.values())
    if not (has_shares or sketch.selection.numeric):
        _refuse_percentages(node.at("limit"))
    if not sketch.aggregator.key_result:
        for entry, _ in named_keys(node, values):
            remedy = "Remove it. To treat some records or groups apart, use `where`."
            entry.report("it only on a sketch that names keys", remedy, found="a key")
    has_defaults = min(map(_length, sketch.windows)) <= _LONGEST_BY_DEFAULT
    alerts = [
        _as_set(alert, values)
        for name, alert in possible.items()
        if values.get(name, has_defaults and _is_default(alert, sketch, topics)) is not False
    ]
    in_window = {alert.setting for alert in _IN_A_WINDOW}
    if "window" in values:  # then every threshold that the file sets holds in that window
        in_window |= {alert.setting for alert in alerts if alert.threshold}
    by_window = tuple(alert for alert in alerts if alert.is_set and alert.setting in in_window)
    spec = AlertSpec(
        window.name,
        by_minute=tuple(alert for alert in alerts if alert not in by_window),
        by_window=by_window,
        limit=values.get("limit") or None,
        floor=values.get("floor"),
        ignore=distinct_texts(values.get("ignore", ())),
    )
    return replace(sketch, alerts=spec)


def named_keys(node: Node, values: Values | bool) -> list[tuple[Node, str]]:
    """Returns each key that a sketch's `alerts` ignores or gives a limit, with its node."""
    if not isinstance(values, dict):
        return []
    limits = values.get("limit") or Limits()
    limited = ((node.at("limit").at("keys").at(key), key) for key, _ in limits.keys)
    return [*values.get("ignore", ()), *limited]


def _refuse_percentages(limit: Node) -> None:
    """Reports each percentage in an `alerts.limit` on a count, since every key would be over it."""
    if isinstance(limit.content, dict):
        for entry in limit.content.values():
            _refuse_percentages(entry)
    elif isinstance(limit.content, str) and limit.content.strip().endswith("%"):
        limit.report("a count", "For a key's share of a frequency sketch, set `share`.")


def _as_set(alert: Alert, values: Values) -> Alert:
    """Returns a default alert adjusted by the `alerts` settings that the user wrote.

    The alert's own setting replaces its threshold, which then holds alone, or else its factor.
    `floor` sets the least traffic that is judged.
    """
    if (value := values.get(alert.setting)) is None:
        return replace(alert, floor=values.get("floor", alert.floor))
    floor = values.get("floor", min(alert.floor, 100))
    alert = replace(_IN_A_WINDOW.get(alert, alert), floor=floor, is_set=True)
    if alert.threshold:
        return replace(alert, threshold=value, factor=None, gain=0)
    return replace(alert, factor=value) if alert.factor else alert


def _is_default(alert: Alert, sketch: SketchSpec, topics: tuple[str, ...]) -> bool:
    """Returns whether an alert makes sense for a sketch whose `alerts` does not mention it."""
    selection = sketch.selection
    match alert.measure:
        case Measure.SKEW:  # one tenant's records may well be in one partition
            by_topic_only = all(field == FieldPath("topic") for _, field in selection.by)
            return by_topic_only and _counts_partitions(sketch, topics)
        case Measure.SHARE:
            return not is_metadata(selection.key)
        case Measure.MISSING:  # what `where` leaves out is not missing
            return not is_metadata(selection.key) and not selection.where
    return alert.measure != Measure.LIMIT


def _counts_partitions(sketch: SketchSpec, topics: tuple[str, ...]) -> bool:
    """Returns whether a sketch counts by partition, topic by topic, as the skew alert needs."""
    selection = sketch.selection
    by_topic = any(field == FieldPath("topic") for _, field in selection.by)
    of_one_topic = by_topic or (len(topics) == 1 and not topics[0].startswith("^"))
    return selection.key == FieldPath("partition") and of_one_topic and not selection.redact


def _window(sketch: SketchSpec, node: Node, values: Values) -> WindowSpec:
    """Returns the window that alert thresholds apply to: `alerts.window`, or else the shortest."""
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
