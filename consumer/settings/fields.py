"""Parses fields such as value.items[*].sku, and `where` and `by`, which are made of fields.

It also writes fields as text, and compares where they point.
"""

import inspect
import json
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from decimal import Decimal
from typing import Literal, cast, get_args

from consumer.columns.column import Column
from consumer.columns.steps import STEPS, apply
from consumer.fields import (
    Call,
    Composite,
    Each,
    Field,
    FieldPath,
    First,
    Lookup,
    Root,
    Step,
    paths_of,
)
from consumer.settings.nodes import Node, SettingError, did_you_mean, listed, quoted
from consumer.settings.parsers import (
    ANY_SCALAR,
    BOOLEAN,
    PATTERN,
    Parser,
    Schema,
    Section,
    either,
    many,
    number,
)

_METADATA = ("topic", "partition", "size", "delay", "decode_error")
_EXPECTED_ROOTS = f"key, value, {', '.join(_METADATA)}, header.NAME or a path such as value.user.id"
_NAME = r"""[^\s.,\[\]"'*|]+"""
_JSON = r'"(?:[^"\\]|\\.)*"'
_BARE = r"""[^\s\[\]"'=]+"""
_ARGUMENT = rf"{_JSON}|'[^']*'|-?[0-9]{{1,9}}"
_PIPE = r"\s*\|\s*"
_STEP = re.compile(
    rf"{_PIPE}(?P<call>\w+)"
    rf"(?:\s*\(\s*(?P<arguments>(?:{_ARGUMENT})(?:\s*,\s*(?:{_ARGUMENT}))*)?\s*\))?"
    rf"|(?:{_PIPE})?(?:\.(?P<name>{_NAME})"
    rf"|\[(?:(?P<index>-?[0-9]{{1,9}})|\*|(?P<quoted>{_JSON}|'[^']*')"
    rf"|(?P<member>{_NAME}?)\s*==?\s*(?P<text>{_JSON}|'[^']*'|{_BARE}))\])"
)
_STEPS_REMEDY = (
    'Steps read .name, [0], [*], ["any name"], [name=text] or `| lower`. '
    "For several fields, write a list: [key, topic]."
)


def parse_path(text: str) -> FieldPath:
    """Returns the path that text such as `value.user.id | lower` spells, or raises SettingError."""
    root = re.split(r"[.\[]|\s*\|", text)[0]
    rest = text[len(root) :]
    if root not in get_args(Root):
        raise SettingError(_EXPECTED_ROOTS, _root_remedy(root, rest))
    if root == "header" and (name := re.match(r"\.([^\s\[\]|]+)", rest)):  # dots belong to it
        path = FieldPath("header", (name[1], *_steps(rest[name.end() :])))
    else:
        path = FieldPath(cast(Root, root), tuple(_steps(rest)))
    parts = path.steps[: path.calls[0][0]] if path.calls else path.steps
    if root == "header" and [type(step) for step in parts] != [str]:
        raise SettingError("one header's name", 'Write header.NAME or header["any name"].')
    if parts and root in _METADATA:
        raise SettingError(f"{root} alone, as it has no parts", f'Did you mean "value.{text}"?')
    if [call.name for _, call in path.calls].count("gzip") > 1:
        raise SettingError("one gzip step at most", "Have the producer compress only once.")
    return path


def _root_remedy(root: str, rest: str) -> str:
    """Returns advice on a path that starts with something other than key, value and so on."""
    if root == "$":
        return f'Did you mean "value{rest}"?'
    if not re.fullmatch(_NAME, root):
        return _STEPS_REMEDY
    guess = did_you_mean(root, get_args(Root), likeness=0.75)
    return guess.replace('"?', f'{rest}"?') or f'Did you mean "value.{root}{rest}"?'


def _steps(text: str) -> Iterator[Step]:
    """Parses what follows a field path's root, such as `.items[0] | lower`, piece by piece."""
    position = 0
    while position < len(text):
        if not (match := _STEP.match(text, position)):
            raise SettingError("a path such as value.items[0].sku", _STEPS_REMEDY)
        position = match.end()
        if match["call"]:
            yield _call(match["call"], match["arguments"] or "", text[position:])
        elif match["member"]:
            yield Lookup(match["member"], _unquoted(match["text"]))
        elif match["quoted"]:
            yield _unquoted(match["quoted"])
        elif match["index"]:
            yield int(match["index"])
        else:
            yield match["name"] or Each.ELEMENT


def _call(name: str, written: str, rest: str) -> Call:
    """Parses a transformation in a field path, such as `split(",")`, and checks it by a trial run.

    `written` is the text of its arguments, and `rest` is the text that follows it in the path.
    """
    if name not in STEPS:
        remedy = did_you_mean(name, STEPS, likeness=0.7) or (
            f'For a member, write `| .{name}`, and for a name with | in it, ["a|{name}"].'
        )
        raise SettingError(
            f"one of the steps {listed(sorted(STEPS))}", remedy, found=f"the step {name}"
        )
    call = Call(name, tuple(map(_argument, re.findall(_ARGUMENT, written))))
    expected = f"a step such as `{STEPS[name].example}`"
    if rest.lstrip().startswith("(") or not _takes_arguments(call):
        remedy = (
            "Text goes in quotes, and numbers do not. Within YAML's { } or [ ], "
            "put the whole field in single quotes."
        )
        raise SettingError(expected, remedy)
    try:
        apply(call, Column.of([b"text"]))
    except ValueError as error:
        raise SettingError(expected, f"It cannot be used: {str(error).rstrip('.')}.") from None
    return call


def _takes_arguments(call: Call) -> bool:
    """Returns whether a call such as `split(",")` has the right number and types of arguments."""
    signature = inspect.signature(STEPS[call.name].function)
    try:
        given = signature.bind(Column.of([]), *call.arguments).arguments
    except TypeError:
        return False
    return all(isinstance(given[name], signature.parameters[name].annotation) for name in given)


def _argument(text: str) -> str | int:
    """Parses one argument of a call such as `split(",")` in a field path.

    A backslash escapes only a quote, so that regular expressions can be written as they are.
    """
    if text.startswith('"'):
        return re.sub(r'\\(")|(\\.)', r"\1\2", text[1:-1])
    return text[1:-1] if text.startswith("'") else int(text)


def _unquoted(text: str) -> str:
    """Returns a name from within brackets, where it may be bare or in either kind of quotes."""
    if not text.startswith('"'):
        return text.strip("'")
    try:
        return str(json.loads(text).encode().decode())
    except ValueError:
        raise SettingError("a name quoted as in JSON", "Double each backslash.") from None


def field_text(field: Field) -> str:
    """Returns the field as a user would write it."""
    if isinstance(field, Composite):
        return f"[{', '.join(map(field_text, field.parts))}]"
    if isinstance(field, First):
        return f"{{first: [{', '.join(map(field_text, field.choices))}]}}"
    text: str = field.root
    follows_call = False
    for step in field.steps:
        is_call = isinstance(step, Call)
        text += f" | {step_text(step)}" if is_call or follows_call else step_text(step)
        follows_call = is_call
    return text


def step_text(step: Step) -> str:
    """Returns one piece of a field path, such as `.id` or `lower`, as text without a leading |."""
    match step:
        case Each():
            return "[*]"
        case Call(name, arguments):
            return f"{name}({', '.join(map(_argument_text, arguments))})" if arguments else name
        case Lookup(member, text):
            bare = re.fullmatch(_BARE, text)
            return f"[{member}={text if bare else json.dumps(text, ensure_ascii=False)}]"
        case str() if re.fullmatch(_NAME, step):
            return f".{step}"
    return f"[{json.dumps(step, ensure_ascii=False)}]"


def _argument_text(argument: str | int) -> str:
    """Returns an argument of a call such as `split(",")` as a user would write it in a field."""
    if isinstance(argument, int):
        return str(argument)
    if '"' in argument and "'" not in argument:
        return f"'{argument}'"
    return '"' + argument.replace('"', r"\"") + '"'


def _field(node: Node) -> Field:
    """Returns the field that a path, a list of fields or {first: [...]} stands for."""
    if isinstance(node.content, list):
        parts = _fields_of_list(node)
        return parts[0] if len(parts) == 1 else Composite(parts)
    if isinstance(node.content, dict):
        if list(node.content) != ["first"]:
            guess = did_you_mean(next(iter(node.content), ""), ["first"])
            raise SettingError("a field, a list of fields or {first: [FIELD, FIELD]}", guess)
        choices = _fields_of_list(node.at("first"))
        return choices[0] if len(choices) == 1 else First(choices)
    return parse_path(node.text().strip())


def _fields_of_list(node: Node) -> tuple[Field, ...]:
    """Returns the parts of a composite field, or the choices of `first`."""
    if not node.content:
        raise SettingError("at least one field", "Add one, such as value.id.", found="none")
    # An invalid part is reported and replaced by `size`, so that the others are still checked.
    return tuple(FIELD.read(item) or FieldPath("size") for item in node.items())


def _single(node: Node) -> Field:
    """Parses a setting that takes one field, such as `weight`, and refuses a list of several."""
    field = _field(node)
    if is_composite(field):
        raise SettingError("one field", "To take the first that is present, write {first: [A, B]}.")
    return field


def is_metadata(field: Field) -> bool:
    """Returns whether a field reads only facts such as topic or size, and no producer's text."""
    return all(path.root in _METADATA for path in paths_of(field))


def is_composite(field: Field) -> bool:
    """Returns whether a field can give a key that is made of several values."""
    if isinstance(field, First):
        return any(map(is_composite, field.choices))
    return isinstance(field, Composite)


def overlap(one: Field, other: Field) -> bool:
    """Returns whether two fields may read the same text, so that showing one reveals the other."""
    return any(
        a.root == b.root and not _diverge(a.steps, b.steps)
        for a in paths_of(one)
        for b in paths_of(other)
    )


def _diverge(one: Iterable[Step], other: Iterable[Step]) -> bool:
    """Returns whether two paths surely lead to different members or elements of one thing."""
    for a, b in zip(one, other, strict=False):
        match a, b:
            case _ if a == b:
                continue
            case (Call(), _) | (_, Call()):  # what follows is no longer comparable
                return False
            case (str(), _) | (_, str()) if Each.ELEMENT not in (a, b):
                return True
            case (int(), int()) if (a < 0) == (b < 0):
                return True
            case (Lookup(), Lookup()) if a.member == b.member:
                return True
    return False


_START = rf"^(key|value|header)[.\[]|^(key|value|{'|'.join(_METADATA)})\s*($|\|)|\$\{{"
_REFERENCE: Schema = {"$ref": "#/$defs/field"}
_LIST: Schema = {"type": "array", "items": _REFERENCE, "minItems": 1}
FIELD_SCHEMA: Schema = {
    "anyOf": [
        {"type": "string", "pattern": _START},
        _LIST,
        {
            "type": "object",
            "properties": {"first": _REFERENCE},
            "required": ["first"],
            "additionalProperties": False,
        },
    ]
}
FIELD: Parser[Field] = Parser(_field, _REFERENCE)
SINGLE_FIELD: Parser[Field] = Parser(_single, _REFERENCE)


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


def _operands(elements: list[tuple[Node, set[str]]]) -> tuple[tuple[str, ...], tuple[str, ...]]:
    """Returns the texts that an `in` or `not_in` filter lists, and those written as numbers."""
    texts = {text for _, spellings in elements for text in spellings}
    bare = {str(element.content) for element, _ in elements if element.bare}
    return tuple(sorted(texts)), tuple(sorted(filter(_PLAIN_NUMBER.fullmatch, bare)))


def _bound(node: Node) -> float:
    """Parses the 500 in a filter such as `{gt: 500}`. An integer too long for a float is exact."""
    rounded, exact = number().convert(node), Decimal(node.text())
    return int(exact) if exact == int(exact) != Decimal(str(rounded)) else rounded


_ELEMENTS = many(Parser(_spellings, ANY_SCALAR))
_TEXTS = _ELEMENTS.then(_operands)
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
_FIELD_TESTS = either(_TEXTS.then(lambda operands: {"in": operands}), _TESTS)
"""This gives one field's operands by the name of their test. A bare value or list means `in`."""


def _where(node: Node) -> list[tuple[Node, Condition]]:
    """Parses a `where` filter into conditions with their nodes, sorted to ignore file order."""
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
    """Returns a filter condition's sort key, which gives conditions one order however written."""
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


def _valid_labels(written: list[Label]) -> list[Label]:
    """Returns the labels of `by`, sorted by name, and reports those with an invalid name."""
    labels: dict[str, Label] = {}
    for entry, name, field in written:
        if expected := _label_fault(name, taken=name in labels):
            example = f"by: {{{_valid_label_name(name)}: {field_text(field)}}}"
            remedy = f"Give the label another name, as in `{example}`."
            entry.report(expected, remedy, found=f"the label name {quoted(name)}")
        else:
            labels[name] = (entry, name, field)
    return [labels[name] for name in sorted(labels)]


def _labels_as_written(node: Node) -> list[Label]:
    """Parses `by`, which has named or bare fields, into labels whose names are not yet checked."""
    if isinstance(node.content, dict):
        fields = ((entry, name, FIELD.read(entry)) for name, entry in node.content.items())
        return [(entry, name, field) for entry, name, field in fields if field]
    return [(item, _last_name(field), field) for item, field in _FIELDS.convert(node)]


def _last_name(field: Field) -> str:
    """Returns the label name for an unnamed field of `by`, such as "id" for value.user.id."""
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
    """Returns a valid Prometheus label name to suggest in place of an invalid or reserved one."""
    plain = re.sub("[^a-zA-Z0-9]+", "_", name).strip("_")
    if name == "pod":  # the rules and dashboards tell the service's instances apart by it
        return "pod_name"
    return f"by_{plain}" if plain == name or _label_fault(plain, taken=False) else plain


_NAMED = {
    "type": "object",
    "propertyNames": {"pattern": f"^{_LABEL_NAME}$", "not": {"enum": list(_RESERVED_LABELS)}},
    "additionalProperties": FIELD.schema,
}
BY = Parser(_labels_as_written, {"anyOf": [_NAMED, FIELD.schema]}).then(_valid_labels)
