"""`windows` and `timezone`."""

import ipaddress
import re
import zoneinfo
from dataclasses import dataclass, replace
from decimal import Decimal
from typing import Any, NamedTuple, cast, get_args

from consumer.config.alerts import ALERTS, SPIKE_BASELINE, with_alerts
from consumer.config.reach import RecordShape, check_one_list, overlap
from consumer.config.specs import (
    CalendarWindow,
    Condition,
    Operator,
    Period,
    Selection,
    SketchSpec,
    SlidingWindow,
    WindowSpec,
)
from consumer.fields import Composite, Field, FieldPath
from consumer.runtime import DAY, SECOND
from consumer.settings.fields import (
    FIELD,
    SINGLE_FIELD,
    field_text,
    is_composite,
    is_metadata,
    parse_path,
    paths_of,
)
from consumer.settings.nodes import Node, Refusal, did_you_mean, listed, quoted
from consumer.settings.shapes import (
    ANY_SCALAR,
    BOOLEAN,
    DURATION_SCHEMA,
    PATTERN,
    Schema,
    Section,
    Shape,
    Values,
    choice,
    duration_remedy,
    many,
    number,
    parse_duration,
    pick,
    whole,
)
from consumer.types import SKETCH_TYPES
from consumer.types.base import Aggregator, Inputs

_PERIODS = get_args(Period)
_LONGEST_DAYS = 400


def _window(node: Node) -> WindowSpec:
    text = node.text().strip()
    if text in _PERIODS:
        return CalendarWindow(cast(Period, text), "UTC")
    length = parse_duration(text)
    if length is not None and SECOND <= length <= _LONGEST_DAYS * DAY:
        return SlidingWindow(text, length)
    if "," in text:
        remedy = "Write several as a list: [1m, 5m]."
    elif length is None:
        period = "" if text[:1].isdigit() else did_you_mean(text, _PERIODS, likeness=0.5)
        remedy = period or duration_remedy(text)
    else:
        remedy = ""
    raise Refusal(f"a duration from 1s to {_LONGEST_DAYS}d, day, week or month", remedy)


_EACH = many(Shape(_window, {"anyOf": [{"enum": list(_PERIODS)}, DURATION_SCHEMA]}))


def _windows(node: Node) -> tuple[WindowSpec, ...]:
    windows: dict[int | str, WindowSpec] = {}
    for item, window in _EACH.convert(node):
        extent = window.length if isinstance(window, SlidingWindow) else window.name
        first = windows.setdefault(extent, window)
        if first is not window:
            item.report("each window once", f"It is the same as {first.name}; remove one.")
    return tuple(windows.values())


def in_timezone(windows: tuple[WindowSpec, ...], timezone: str) -> tuple[WindowSpec, ...]:
    return tuple(
        replace(window, timezone=timezone) if isinstance(window, CalendarWindow) else window
        for window in windows
    )


def _timezone(node: Node) -> str:
    name = node.text().strip()
    try:
        return zoneinfo.ZoneInfo(name).key
    except (zoneinfo.ZoneInfoNotFoundError, ValueError, OSError):
        zones = sorted(zoneinfo.available_timezones())
        cities = [zone for zone in zones if zone.lower().endswith(f"/{name.lower()}")]
        remedy = did_you_mean(cities[0] if cities else name, zones, likeness=0.8)
        raise Refusal("an IANA time zone, such as Europe/Berlin or UTC", remedy) from None


WINDOWS = Shape(_windows, _EACH.schema)
TIMEZONE = Shape(_timezone, {"type": "string"})


# A sketch's `where`.

# 007, +4930123, 2024_01 and 1234e567 are more likely names than numbers.
_BOUND = re.compile(
    r"-?(0|[1-9][0-9]*)(\.[0-9]+)?"
    r"|-?[1-9][0-9]{0,2}((_[0-9]{3})+|(\.[0-9]+)?[eE][-+]?[0-9]{1,2})"
)


class _Values(NamedTuple):
    texts: tuple[str, ...]
    numbers: tuple[str, ...]


def _spellings(node: Node) -> set[str]:
    """The keys that a value matches. Without quotes, True also matches true."""
    text = node.text()
    if not node.bare:
        return {text}
    if text in ("null", "Null", "NULL", "~"):
        raise Refusal("a value", 'Write {exists: false} for an absent field, or "null" for text.')
    if text.lower() in ("true", "false"):
        return {text, text.lower()}
    return {text}


def _values(node: Node) -> _Values:
    elements = _ELEMENTS.convert(node)
    texts = {text for _, spellings in elements for text in spellings}
    bare = {str(element.content) for element, _ in elements if element.bare}
    return _Values(tuple(sorted(texts)), tuple(sorted(filter(_BOUND.fullmatch, bare))))


def _bound(node: Node) -> float:
    """A whole number that has too many digits for a float stays an int."""
    rounded, exact = number().convert(node), Decimal(node.text())
    return int(exact) if exact == int(exact) != Decimal(str(rounded)) else rounded


_ELEMENTS = many(Shape(_spellings, ANY_SCALAR))
_TEXTS = Shape(_values, _ELEMENTS.schema)
_SAME_AS = {"eq": "in", "ne": "not_in"}
_TESTS = Section(
    {
        **dict.fromkeys(("eq", "ne", "in", "not_in"), _TEXTS),
        **dict.fromkeys(("gt", "gte", "lt", "lte"), Shape(_bound, number().schema)),
        "matches": PATTERN,
        "exists": BOOLEAN,
    },
    elsewhere={
        written: f'Did you mean "{meant}"?'
        for meant, spellings in {
            "gt": [">"],
            "gte": [">=", "ge", "min"],
            "lt": ["<"],
            "lte": ["<=", "le", "max"],
            "ne": ["not", "neq"],
            "eq": ["equals", "is"],
            "matches": ["regex", "contains", "like"],
        }.items()
        for written in spellings
    },
)


def _tests(node: Node) -> dict[str, object]:
    if not isinstance(node.content, dict) or not node.content:
        return {"in": _TEXTS.convert(node)}
    return _TESTS.read(node)


_FIELD_TESTS = Shape(_tests, {"anyOf": [_TEXTS.schema, _TESTS.schema]})


def _where(node: Node) -> list[tuple[Node, Condition]]:
    conditions = []
    for name, entry in node.entries().items():
        tests = _FIELD_TESTS.read(entry) or {}
        try:
            field = parse_path(name)
        except Refusal as refusal:
            node.report_name(name, refusal.expected, refusal.remedy)
            continue
        for test, given in tests.items():
            operator = cast(Operator, _SAME_AS.get(test, test))
            operand, numbers = given if isinstance(given, _Values) else (given, ())
            conditions.append((entry, Condition(field, operator, cast(str, operand), numbers)))
    return sorted(conditions, key=lambda pair: _order(pair[1]))


def _order(condition: Condition) -> tuple[str, str, str]:
    return field_text(condition.field), condition.operator, repr(condition.operand)


WHERE = Shape(_where, {"type": "object", "additionalProperties": _FIELD_TESTS.schema})


# A sketch's `by`: label names and their fields.

_VALID = "[a-zA-Z_][a-zA-Z0-9_]*"
_TAKEN = {
    **dict.fromkeys(("stream", "sketch", "window", "key"), "sketchwatch"),
    **dict.fromkeys(("job", "instance", "pod", "le", "quantile"), "Prometheus"),
}
_FIELDS = many(FIELD, may_be_empty=True)

Label = tuple[Node, str, Field]


def label_name(name: str) -> str:
    """The name itself if a label may have it, or else one that is like it."""
    return _repaired(name) if _fault(name, taken=False) else name


def _by(node: Node) -> list[Label]:
    labels: dict[str, Label] = {}
    for entry, name, field in _candidates(node):
        if expected := _fault(name, taken=name in labels):
            example = f"by: {{{_repaired(name)}: {field_text(field)}}}"
            remedy = f"Give the label another name, as in `{example}`."
            entry.report(expected, remedy, found=f"the label name {quoted(name)}")
        else:
            labels[name] = (entry, name, field)
    return [labels[name] for name in sorted(labels)]


def _candidates(node: Node) -> list[Label]:
    if isinstance(node.content, dict):
        fields = ((entry, name, FIELD.read(entry)) for name, entry in node.content.items())
        return [(entry, name, field) for entry, name, field in fields if field]
    return [(item, _last_name(field), field) for item, field in _FIELDS.convert(node)]


def _last_name(field: Field) -> str:
    if isinstance(field, Composite):
        return field_text(field)  # no valid name, so the user is asked for one
    path = next(paths_of(field))
    return [path.root, *(step for step in path.steps if isinstance(step, str))][-1]


def _fault(name: str, *, taken: bool) -> str | None:
    if name in _TAKEN:
        return f"one that {_TAKEN[name]} does not use itself"
    if not re.fullmatch(_VALID, name) or name.startswith("__"):
        return "letters, digits and _, with no digit or __ at the start"
    return "each label name once" if taken else None


def _repaired(name: str) -> str:
    plain = re.sub("[^a-zA-Z0-9]+", "_", name).strip("_")
    if name == "pod":  # the rules and dashboards tell the service's copies apart by it
        return "pod_name"
    return f"by_{plain}" if plain == name or _fault(plain, taken=False) else plain


_NAMED = {
    "type": "object",
    "propertyNames": {"pattern": f"^{_VALID}$", "not": {"enum": list(_TAKEN)}},
    "additionalProperties": FIELD.schema,
}
BY = Shape(_by, {"anyOf": [_NAMED, FIELD.schema]})


# One entry of a stream's `sketches`.

_KINDS = {kind.type: kind for kind in SKETCH_TYPES}
_TYPE = choice(list(_KINDS)).doc("What the sketch measures.")
REDACT = BOOLEAN.doc(
    "True stores and shows only a keyed digest of each key, and needs secret. False shows even "
    "credentials and e-mail addresses, which are masked by default."
)
_COMMON: dict[str, Shape[Any]] = {
    "type": _TYPE,
    "field": FIELD.doc("What is counted. The record's key by default."),
    "by": BY.doc("Split into groups: label names and their fields."),
    "max_groups": whole(1, 100_000).doc("Further groups are folded into __other__."),
    "where": WHERE.doc("Fields and the tests that a record must pass."),
    "windows": WINDOWS.doc("In place of the stream's windows."),
    "missing": choice(("skip", "count")).doc("With count, an absent field is the key __none__."),
    "prefix": whole(0, 32).doc("Count IPv4 addresses by networks of this length."),
    "prefix6": whole(0, 128).doc("Count IPv6 addresses by networks of this length."),
    "redact": REDACT,
    "keyed": BOOLEAN.doc("Hash with the secret, for keys that an outsider chooses."),
    "alerts": ALERTS.doc("The sketch's alert thresholds, or false for no alerts."),
}
_KEY_SETTINGS = ("missing", "prefix", "prefix6", "redact", "keyed")
_WEIGHT = SINGLE_FIELD.doc("A number to add up, in place of 1 for each record.")
_OF = FIELD.doc("The partner, whose distinct values are counted for each key.")
_NUMBER = SINGLE_FIELD.doc("The number that is measured.")
_STREAM_SETTINGS = (
    *("topics", "format", "key_format", "framing", "split", "pattern"),
    *("time", "lateness", "timezone"),
)


@dataclass(frozen=True)
class Surroundings:
    """What a sketch takes from its stream and its file."""

    layout: RecordShape
    windows: tuple[WindowSpec, ...]
    timezone: str
    has_secret: bool
    redact: bool | None = None
    """The stream's setting."""
    topics: tuple[str, ...] = ()

    def redaction(self, values: Values, inputs: Inputs) -> bool | None:
        """A sketch's `redact`. Numbers, and what Kafka says about a record, are nobody's secret."""
        if "redact" in values:
            return bool(values["redact"])
        is_public = inputs.numbers or is_metadata(values.get("field", FieldPath("key")))
        return None if is_public and self.redact else self.redact


def settings_of(kind: type[Aggregator[Any]]) -> dict[str, Shape[Any]]:
    """Those of its inputs, and its own."""
    inputs = kind.inputs
    taken = [
        ("field", _NUMBER, inputs.numbers),
        ("weight", _WEIGHT, inputs.weight),
        ("of", _OF, inputs.partner),
    ]
    return {name: shape for name, shape, takes in taken if takes} | kind.settings()


def _section(kind: type[Aggregator[Any]] | None) -> Section:
    """Without a valid type every type's settings pass, so that one mistake gets one message."""
    elsewhere = dict.fromkeys(_STREAM_SETTINGS, "Move it up to the stream.")
    elsewhere |= dict.fromkeys(_KEY_SETTINGS, "Only a sketch of keys takes it.")
    inputs = kind.inputs if kind else Inputs()
    settings = {n: s for n, s in _COMMON.items() if not (inputs.numbers and n in _KEY_SETTINGS)}
    by_kind = {each: settings_of(each) for each in SKETCH_TYPES}
    for other, own in by_kind.items():
        if kind is other:
            settings |= own
        elif kind is None:
            settings |= own | _COMMON
        for name in own:
            takers = (each.type for each, names in by_kind.items() if name in names)
            elsewhere[name] = f"Only a {listed(takers)} sketch takes it."
    required = {"type": "frequency"}
    required |= {"field": "value.millis"} if inputs.numbers else {}
    required |= {"of": "value.path"} if inputs.partner else {}
    return Section(settings, required, elsewhere | {"group_by": 'Did you mean "by"?'})


def read_sketch(name: str, node: Node, around: Surroundings) -> SketchSpec | None:
    kind = _KINDS.get(_TYPE.read(node.at("type")) or "") if node.has("type") else None
    values = _section(kind).shape.read(node)
    if values is None:
        return None
    inputs = kind.inputs if kind else Inputs()
    redact = around.redaction(values, inputs)
    selection = _selection(values, inputs, bool(redact))
    _check_fields(node, values, around.layout)
    _check_secrecy(node, values, around, selection)
    if selection.prefix is not None or selection.prefix6 is not None:
        _check_networks(node, values, selection)
    if kind is None:
        return None
    _check_labels(values, kind)
    windows = in_timezone(values.get("windows", around.windows), around.timezone)
    if (alerts := values.get("alerts", {})) and alerts.get("spike"):
        values.setdefault("baseline", SPIKE_BASELINE)
    aggregator = kind.from_values(values)
    given = pick(values, ("max_groups", "keyed"))
    sketch = SketchSpec(name, aggregator, selection, windows, masks=redact is not False, **given)
    return with_alerts(sketch, node.at("alerts"), alerts, around.topics)


def _selection(values: Values, inputs: Inputs, redact: bool) -> Selection:
    return Selection(
        key=values.get("field", FieldPath("key")),
        partner=values.get("of"),
        by=tuple((name, field) for _, name, field in values.get("by", ())),
        where=tuple(dict.fromkeys(condition for _, condition in values.get("where", ()))),
        count_missing=values.get("missing") == "count",
        numeric=inputs.numbers,
        redact=redact,
        **pick(values, ("weight", "prefix", "prefix6")),
    )


def _check_fields(node: Node, values: Values, layout: RecordShape) -> None:
    counted = [(node.at(n), field) for n, field in pick(values, ("field", "weight", "of")).items()]
    counted += [(entry, field) for entry, _, field in values.get("by", ())]
    tested = [(entry, condition.field) for entry, condition in values.get("where", ())]
    check_one_list(counted)
    for entry, field in counted + tested:
        layout.check(entry, field)


def _check_labels(values: Values, kind: type[Aggregator[Any]]) -> None:
    taken = {output.label for output in kind.outputs + kind.key_outputs}
    for entry, name, _ in values.get("by", ()):
        if name in taken:
            expected = f"one that a {kind.type} sketch does not use itself"
            entry.report(expected, "Rename it.", found=f"the label name {quoted(name)}")


def _check_secrecy(node: Node, values: Values, around: Surroundings, selection: Selection) -> None:
    check_secret(node, values, around.has_secret)
    if not selection.redact or (node.has("field") and "field" not in values):
        return
    key = values.get("field", FieldPath("key"))
    shown = [(entry, field, "Labels are clear text") for entry, _, field in values.get("by", ())]
    if selection.weight and any(path.calls for path in paths_of(selection.weight)):
        shown.append((node.at("weight"), selection.weight, "Weights are shown in sums"))
    for entry, field, why in shown:
        if any(overlap(field, hidden) for hidden in (key, *around.layout.around(key))):
            entry.report(
                "a field apart from the redacted one",
                f"{why}, so this one would show what redact hides. Remove it.",
                found=quoted(field_text(field)),
            )


def check_secret(node: Node, values: Values, has_secret: bool) -> None:
    for name in ("redact", "keyed"):
        if values.get(name) and not has_secret:
            remedy = "Add `secret: ${SKETCHWATCH_SECRET}` at the top of the file."
            node.at(name).report(f"one, as {name} hashes with it", remedy, found="no secret")


def _check_networks(node: Node, values: Values, selection: Selection) -> None:
    if is_composite(selection.key):
        node.at("field").report("one field that holds an address", "Use `by` for the others.")
    for item, text in values.get("watch", ()):
        if not is_counted_network(text, selection):
            item.report(
                "an address, or a network of the sketch's prefix length",
                "Write it as it is exported, such as 198.51.100.0/24 for `prefix: 24`.",
            )


def is_counted_network(text: str, selection: Selection) -> bool:
    try:
        network = ipaddress.ip_network(text)
    except ValueError:
        return selection.count_missing and text == "__none__"
    length = selection.prefix if network.version == 4 else selection.prefix6
    return "/" not in text or text == f"{network.network_address}/{length}"


def sketch_definitions() -> Schema:
    """For the JSON Schema's $defs: a sketch, and the settings that all types share."""
    shared = {name: {"$ref": f"#/$defs/{name}_setting"} for name in _COMMON}
    cases = []
    for name, kind in _KINDS.items():
        section = _section(kind)
        schema, own = section.schema, section.settings
        schema["properties"] |= {n: ref for n, ref in shared.items() if own.get(n) is _COMMON[n]}
        is_kind = {"properties": {"type": {"const": name}}, "required": ["type"]}
        cases.append({"if": is_kind, "then": schema})
    sketch = {"type": "object", "properties": shared, "required": ["type"], "allOf": cases}
    return {"sketch": sketch} | {f"{name}_setting": s.schema for name, s in _COMMON.items()}
