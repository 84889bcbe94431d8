"""Parses the settings that have a syntax of their own: topics, windows, `where` and `by`."""

import re
import zoneinfo
from dataclasses import dataclass, replace
from decimal import Decimal
from typing import Any, Literal, cast, get_args

from consumer.fields import Composite, Field, paths_of
from consumer.runtime import DAY, SECOND
from consumer.settings.fields import FIELD, field_text, parse_path
from consumer.settings.nodes import Node, SettingError, did_you_mean, quoted
from consumer.settings.parsers import (
    ANY_SCALAR,
    BOOLEAN,
    DURATION_SCHEMA,
    PATTERN,
    Parser,
    Section,
    Values,
    duration_remedy,
    many,
    matching,
    number,
    parse_duration,
)

# Topic names and patterns.

_TOPIC_NAME = re.compile(r"(?!\.\.?$)[a-zA-Z0-9._-]{1,249}")
_A_TOPIC_NAME = "a topic name (letters, digits, dots, _ and -)"


def _topic_name_or_pattern(node: Node) -> str:
    text = node.text().strip()
    if text.startswith("^"):
        try:
            re.compile(text)
        except (re.error, OverflowError, RecursionError) as error:
            raise SettingError("a regular expression", f"Mend this: {error}.") from None
    elif not _TOPIC_NAME.fullmatch(text):
        remedy = 'Did you mean "^{}"?'.format(re.sub(r"\.?\*", ".*", text)) if "*" in text else ""
        raise SettingError(f"{_A_TOPIC_NAME} or a pattern that starts with ^", remedy)
    return text


def split_topics(text: str) -> list[str]:
    """Splits the topics of one flag or variable at commas. A pattern runs to the end."""
    return [part.strip() for part in re.findall(r"\s*\^.*|[^,]+", text)] or [text]


def _split_at_commas(node: Node) -> Node:
    """Returns the list of topics with each element that names several split up."""
    items = []
    for item in node.items():
        try:
            parts = split_topics(item.text())
        except SettingError:  # reported when the item is read
            parts = []
        several = [replace(item, content=part, expands=False) for part in parts]
        items += several if len(parts) > 1 else [item]
    return node if len(items) == len(node.items()) else replace(node, content=items)


def topic_list(*, may_be_empty: bool = False) -> Parser[Any]:
    """Returns a parser of topic names and of patterns that start with ^."""
    elements = many(Parser(_topic_name_or_pattern, ANY_SCALAR), may_be_empty=may_be_empty)
    return Parser(lambda node: elements.convert(_split_at_commas(node)), elements.schema)


TOPIC_NAME = matching(_TOPIC_NAME.pattern, _A_TOPIC_NAME)


# A stream's or a sketch's `windows`, and the `timezone` of calendar windows.

Period = Literal["day", "week", "month"]


@dataclass(frozen=True)
class SlidingWindow:
    """A sliding window covers the last `length` milliseconds. Its name is as written, as in 5m."""

    name: str
    length: int


@dataclass(frozen=True)
class CalendarWindow:
    """A calendar window covers the present day, week or month in a time zone."""

    name: Period
    timezone: str


WindowSpec = SlidingWindow | CalendarWindow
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
    raise SettingError(f"a duration from 1s to {_LONGEST_DAYS}d, day, week or month", remedy)


_WINDOW_LIST = many(Parser(_window, {"anyOf": [{"enum": list(_PERIODS)}, DURATION_SCHEMA]}))


def _windows(node: Node) -> tuple[WindowSpec, ...]:
    """Returns the windows in the order of the file, and reports two of the same length."""
    windows: dict[int | str, WindowSpec] = {}
    for item, window in _WINDOW_LIST.convert(node):
        extent = window.length if isinstance(window, SlidingWindow) else window.name
        first = windows.setdefault(extent, window)
        if first is not window:
            item.report("each window once", f"It is the same as {first.name}; remove one.")
    return tuple(windows.values())


def in_timezone(windows: tuple[WindowSpec, ...], timezone: str) -> tuple[WindowSpec, ...]:
    """Returns the windows with the calendar ones moved to this time zone."""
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
        raise SettingError("an IANA time zone, such as Europe/Berlin or UTC", remedy) from None


WINDOWS = Parser(_windows, _WINDOW_LIST.schema)
TIMEZONE = Parser(_timezone, {"type": "string"})


# A sketch's `where`.

Operator = Literal["in", "not_in", "gt", "gte", "lt", "lte", "matches", "exists"]


@dataclass(frozen=True)
class Condition:
    """A condition is one test of `where`. A record must pass them all."""

    field: Field
    operator: Operator
    operand: tuple[str, ...] | float | str | bool
    """It is texts for `in` and `not_in`, an RE2 pattern for `matches`, a boolean for `exists`."""
    numbers: tuple[str, ...] = ()
    """These texts were written as numbers, and so also match other spellings of them."""


# 007, +4930123, 2024_01 and 1234e567 are more likely names than numbers.
_PLAIN_NUMBER = re.compile(
    r"-?(0|[1-9][0-9]*)(\.[0-9]+)?"
    r"|-?[1-9][0-9]{0,2}((_[0-9]{3})+|(\.[0-9]+)?[eE][-+]?[0-9]{1,2})"
)


def _spellings(node: Node) -> set[str]:
    """Returns the texts that a value of `where` matches. Without quotes, True also matches true."""
    text = node.text()
    if not node.bare:
        return {text}
    if text in ("null", "Null", "NULL", "~"):
        raise SettingError(
            "a value", 'Write {exists: false} for an absent field, or "null" for text.'
        )
    if text.lower() in ("true", "false"):
        return {text, text.lower()}
    return {text}


def _operands(node: Node) -> tuple[tuple[str, ...], tuple[str, ...]]:
    """Returns the `operand` and the `numbers` of a condition that is `in` or `not_in`."""
    elements = _ELEMENTS.convert(node)
    texts = {text for _, spellings in elements for text in spellings}
    bare = {str(element.content) for element, _ in elements if element.bare}
    return tuple(sorted(texts)), tuple(sorted(filter(_PLAIN_NUMBER.fullmatch, bare)))


def _bound(node: Node) -> float:
    """Returns the operand of gt and the like. An integer too long for a float stays an int."""
    rounded, exact = number().convert(node), Decimal(node.text())
    return int(exact) if exact == int(exact) != Decimal(str(rounded)) else rounded


_ELEMENTS = many(Parser(_spellings, ANY_SCALAR))
_TEXTS = Parser(_operands, _ELEMENTS.schema)
_SAME_AS = {"eq": "in", "ne": "not_in"}
_SYNONYMS = {
    "gt": [">"],
    "gte": [">=", "ge", "min"],
    "lt": ["<"],
    "lte": ["<=", "le", "max"],
    "ne": ["not", "neq"],
    "eq": ["equals", "is"],
    "matches": ["regex", "contains", "like"],
}
_TESTS = Section(
    {
        **dict.fromkeys(("eq", "ne", "in", "not_in"), _TEXTS),
        **dict.fromkeys(("gt", "gte", "lt", "lte"), Parser(_bound, number().schema)),
        "matches": PATTERN,
        "exists": BOOLEAN,
    },
    elsewhere={word: f'Did you mean "{test}"?' for test in _SYNONYMS for word in _SYNONYMS[test]},
)


def _tests(node: Node) -> Values:
    """Returns one field's operands by the name of their test. A bare value or list means `in`."""
    if not isinstance(node.content, dict) or not node.content:
        return {"in": _TEXTS.convert(node)}
    return _TESTS.read(node)


_FIELD_TESTS = Parser(_tests, {"anyOf": [_TEXTS.schema, _TESTS.schema]})


def _where(node: Node) -> list[tuple[Node, Condition]]:
    """Returns the conditions with their nodes, in an order that does not depend on the file."""
    conditions = []
    for name, entry in node.entries().items():
        tests = _FIELD_TESTS.read(entry) or {}
        try:
            field = parse_path(name)
        except SettingError as error:
            node.report_name(name, error.expected, error.remedy)
            continue
        for test, given in tests.items():
            operator = cast(Operator, _SAME_AS.get(test, test))
            operand, numbers = given if isinstance(given, tuple) else (given, ())
            conditions.append((entry, Condition(field, operator, operand, numbers)))
    return sorted(conditions, key=lambda pair: _order(pair[1]))


def _order(condition: Condition) -> tuple[str, str, str]:
    return field_text(condition.field), condition.operator, repr(condition.operand)


WHERE = Parser(_where, {"type": "object", "additionalProperties": _FIELD_TESTS.schema})


# A sketch's `by`: label names and their fields.

_LABEL_NAME = "[a-zA-Z_][a-zA-Z0-9_]*"
_RESERVED_LABELS = {
    **dict.fromkeys(("stream", "sketch", "window", "key"), "sketchwatch"),
    **dict.fromkeys(("job", "instance", "pod", "le", "quantile"), "Prometheus"),
}
_FIELDS = many(FIELD, may_be_empty=True)

Label = tuple[Node, str, Field]


def label_name(name: str) -> str:
    """Returns the name itself if a label may have it, or else a valid one that is like it."""
    return _valid_label_name(name) if _label_fault(name, taken=False) else name


def _by(node: Node) -> list[Label]:
    """Returns the labels of `by`, sorted by name, and reports those with an invalid name."""
    labels: dict[str, Label] = {}
    for entry, name, field in _labels_as_written(node):
        if expected := _label_fault(name, taken=name in labels):
            example = f"by: {{{_valid_label_name(name)}: {field_text(field)}}}"
            remedy = f"Give the label another name, as in `{example}`."
            entry.report(expected, remedy, found=f"the label name {quoted(name)}")
        else:
            labels[name] = (entry, name, field)
    return [labels[name] for name in sorted(labels)]


def _labels_as_written(node: Node) -> list[Label]:
    """Returns the labels of a mapping from names to fields, or of a list of bare fields."""
    if isinstance(node.content, dict):
        fields = ((entry, name, FIELD.read(entry)) for name, entry in node.content.items())
        return [(entry, name, field) for entry, name, field in fields if field]
    return [(item, _last_name(field), field) for item, field in _FIELDS.convert(node)]


def _last_name(field: Field) -> str:
    """Returns the label name that a bare field gets, such as "id" for value.user.id."""
    if isinstance(field, Composite):
        return field_text(field)  # no valid name, so the user is asked for one
    path = next(paths_of(field))
    return [path.root, *(step for step in path.steps if isinstance(step, str))][-1]


def _label_fault(name: str, *, taken: bool) -> str | None:
    """Returns what was expected of an invalid label name, or None if the name is valid."""
    if name in _RESERVED_LABELS:
        return f"one that {_RESERVED_LABELS[name]} does not use itself"
    if not re.fullmatch(_LABEL_NAME, name) or name.startswith("__"):
        return "letters, digits and _, with no digit or __ at the start"
    return "each label name once" if taken else None


def _valid_label_name(name: str) -> str:
    """Returns a name that a label may have, made from one that it may not."""
    plain = re.sub("[^a-zA-Z0-9]+", "_", name).strip("_")
    if name == "pod":  # the rules and dashboards tell the service's instances apart by it
        return "pod_name"
    return f"by_{plain}" if plain == name or _label_fault(plain, taken=False) else plain


_NAMED = {
    "type": "object",
    "propertyNames": {"pattern": f"^{_LABEL_NAME}$", "not": {"enum": list(_RESERVED_LABELS)}},
    "additionalProperties": FIELD.schema,
}
BY = Parser(_by, {"anyOf": [_NAMED, FIELD.schema]})
