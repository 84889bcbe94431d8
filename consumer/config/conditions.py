"""A sketch's `where`."""

import re
from typing import cast

from consumer.config.fields import field_text, parse_path
from consumer.config.nodes import Node
from consumer.config.problems import Refusal
from consumer.config.scalars import ANY_SCALAR, BOOLEAN, PATTERN, number
from consumer.config.shapes import Section, Shape, many
from consumer.config.specs import Condition, Operator

_NUMBER = r"-?(0|[1-9][0-9]*)(\.[0-9]+)?"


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


_ELEMENTS = many(Shape(_spellings, ANY_SCALAR))
_TEXTS = Shape(
    lambda node: tuple(sorted({text for _, texts in _ELEMENTS.convert(node) for text in texts})),
    _ELEMENTS.schema,
)
_SAME_AS = {"eq": "in", "ne": "not_in"}
_TESTS = Section(
    {
        **dict.fromkeys(("eq", "ne", "in", "not_in"), _TEXTS),
        **dict.fromkeys(("gt", "gte", "lt", "lte"), number()),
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
        for test, operand in tests.items():
            operator = cast(Operator, _SAME_AS.get(test, test))
            numbers = _numbers(entry, test) if operator in ("in", "not_in") else ()
            conditions.append((entry, Condition(field, operator, cast(str, operand), numbers)))
    return sorted(conditions, key=lambda pair: _order(pair[1]))


def _numbers(entry: Node, test: str) -> tuple[str, ...]:
    values = (entry.at(test) if isinstance(entry.content, dict) else entry).items()
    texts = {node.content for node in values if node.bare and isinstance(node.content, str)}
    return tuple(sorted(text for text in texts if re.fullmatch(_NUMBER, text)))


def _order(condition: Condition) -> tuple[str, str, str]:
    return field_text(condition.field), condition.operator, repr(condition.operand)


WHERE = Shape(_where, {"type": "object", "additionalProperties": _FIELD_TESTS.schema})
