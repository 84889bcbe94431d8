"""Parsers for the values of settings, and `setting`, which declares one.

A parser also holds the JSON Schema of its value, so one declaration both reads the file and
describes it to editors.
"""

import math
import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import Field, dataclass, field, fields
from decimal import Decimal
from pathlib import Path
from typing import Any, Generic, TypeVar

from consumer.columns.patterns import check_pattern
from consumer.runtime import DAY, HOUR, MINUTE, SECOND
from consumer.settings.nodes import AbsentError, Node, SettingError, did_you_mean, listed, reading

T = TypeVar("T")
U = TypeVar("U")
Schema = dict[str, Any]
Values = dict[str, Any]

_SHORT_LIST = 10


@dataclass
class Parser(Generic[T]):
    """A parser turns a setting's node into its value, and has that value's JSON Schema."""

    convert: Callable[[Node], T]
    """Returns the node's value, or raises SettingError."""
    schema: Schema

    def read(self, node: Node) -> T | None:
        """Returns a setting's parsed value, or notes the mistake for the user and returns None."""
        try:
            return self.convert(node)
        except SettingError as error:
            if node.in_use or not isinstance(error, AbsentError):
                node.report(error.expected, error.remedy, found=error.found)
            return None

    def doc(self, description: str) -> "Parser[T]":
        """Returns this parser with the description that editors show for the setting."""
        return Parser(self.convert, {"description": description, **self.schema})

    def then(self, step: Callable[[T], U]) -> "Parser[U]":
        """Returns a parser that passes this one's value through a function."""
        return Parser(lambda node: step(self.convert(node)), self.schema)


def either(short: Parser[T], pairs: Parser[U]) -> Parser[T | U]:
    """Returns a parser of a setting that has a short form, and one of `name: value` pairs."""

    def convert(node: Node) -> T | U:
        has_pairs = isinstance(node.content, dict) and node.content
        return pairs.convert(node) if has_pairs else short.convert(node)

    return Parser(convert, {"anyOf": [short.schema, pairs.schema]})


def many(item: Parser[T], *, may_be_empty: bool = False) -> Parser[list[tuple[Node, T]]]:
    """Returns a parser of one value or a list of them.

    It gives each valid element with its node, so that a later check can report the right line.
    """

    def convert(node: Node) -> list[tuple[Node, T]]:
        if not node.content and not isinstance(node.content, str):
            if may_be_empty:
                return []
            raise SettingError("at least one value", "Add one, or remove the setting.")
        values = ((element, item.read(element)) for element in node.items())
        return [(element, value) for element, value in values if value is not None]

    array = {"type": "array", "items": item.schema, "minItems": 0 if may_be_empty else 1}
    return Parser(convert, {"anyOf": [item.schema, array]})


def named(entry: Schema) -> Parser[dict[str, Node]]:
    """Returns a parser of pairs that the user names, as in `streams`. The caller parses each."""

    def convert(node: Node) -> dict[str, Node]:
        for name in node.entries():
            if not (name.strip() and name.isprintable() and len(name) <= 250):
                node.report_name(name, "a name of 1 to 250 printable characters", "Rename it.")
        return node.entries()

    return Parser(convert, {"type": "object", "additionalProperties": entry})


class Section(Parser[Values]):
    """A section is a parser of settings with fixed names, such as `state` or one stream.

    `required` has the settings that must be given, each with an example value for the message.
    `elsewhere` has the remedy for names that people write here by mistake.
    """

    def __init__(
        self,
        settings: Mapping[str, Parser[Any]],
        required: Mapping[str, str] | None = None,
        elsewhere: Mapping[str, str] | None = None,
    ) -> None:
        self.settings, self._required, self._elsewhere = settings, required or {}, elsewhere or {}
        properties = {name: parser.schema for name, parser in settings.items()}
        schema = {"type": "object", "properties": properties, "additionalProperties": False}
        super().__init__(self._values, schema | ({"required": list(required)} if required else {}))

    def into(self, spec: Callable[..., T]) -> Parser[T | None]:
        """Returns a parser that builds `spec` of the settings, or None without a required one."""
        needed = self._required.keys()
        return self.then(lambda values: spec(**values) if needed <= values.keys() else None)

    def _values(self, node: Node) -> Values:
        """Parses a section into its valid settings by name, and reports wrong or missing ones."""
        values = {}
        for name, entry in node.entries().items():
            if name not in self.settings:
                remedy = self._elsewhere.get(name) or did_you_mean(name, self.settings)
                brief = remedy and len(self.settings) > _SHORT_LIST
                expected = "a setting of this section" if brief else listed(self.settings)
                node.report_name(name, expected, remedy or "Remove or move it.")
            elif (value := self.settings[name].read(entry)) is not None:
                values[name] = value
        for name, example in self._required.items():
            if not node.has(name):
                node.at(name).report("this setting", f"Add it, as in `{name}: {example}`.")
        return values


# A setting is declared once, as a field of the dataclass that holds its value.


def setting(
    default: T,
    parser: Parser[Any],
    *,
    name: str | None = None,
    convert: Callable[[Any], T] = lambda value: value,
    with_groups: T | None = None,
    secret: bool = False,
) -> T:
    """Declares a field of a dataclass that the YAML file sets.

    `name` is its name in the file, if that is not the field's. `convert` turns what was parsed into
    the field's value. `with_groups` is the default in a sketch that has `by`. A `secret` is left
    out of the dataclass's repr.
    """
    metadata = {"parser": parser, "name": name, "convert": convert, "with_groups": with_groups}
    return field(default=default, repr=not secret, metadata=metadata)


def declared_settings(spec: type) -> dict[str, Parser[Any]]:
    """Returns the settings that a dataclass declares, by their names in the file."""
    return {name: member.metadata["parser"] for name, member in _declared_fields(spec).items()}


def build(spec: type[T], values: Values, **members: Any) -> T:
    """Makes a dataclass from a section's parsed settings. `members` add to or replace them."""
    given = {}
    for name, member in _declared_fields(spec).items():
        if name in values:
            given[member.name] = member.metadata["convert"](values[name])
        elif values.get("by") and member.metadata["with_groups"] is not None:
            given[member.name] = member.metadata["with_groups"]
    return spec(**(given | members))


def _declared_fields(spec: type) -> dict[str, Field[Any]]:
    """Returns the dataclass fields that `setting` declared, by their names in the YAML file."""
    return {each.metadata["name"] or each.name: each for each in fields(spec) if each.metadata}


def distinct_texts(elements: Iterable[tuple[Node, str]]) -> tuple[str, ...]:
    """Returns the texts of a parsed list setting without their nodes, sorted and each once."""
    return tuple(sorted({text for _, text in elements}))


# Single values: text, numbers, durations, paths and patterns.

ANY_SCALAR: Schema = {"type": ["string", "number", "boolean"]}

_NUMBER = re.compile(r"[-+]?(\d+(_\d+)*(\.\d*)?|\.\d+)([eE][-+]?\d{1,3})?", re.ASCII)
_UNITS = {"ms": 1, "s": SECOND, "m": MINUTE, "h": HOUR, "d": DAY, "w": 7 * DAY}
_SPAN = r"([0-9]{1,12}(?:\.[0-9]{1,9})?)(ms|[smhdw])"
_SPELLED = re.compile(r"([0-9]{1,12}) *(?:(s)ec|(m)in|(h)(?:ou)?r|(d)ay|(w)eek|([smhdw])$)\w*")
_BOOLEANS = {"true": True, "yes": True, "on": True, "false": False, "no": False, "off": False}


def _or_variable(schema: Schema) -> Schema:
    """Returns a schema that also allows text with a ${...} in it."""
    return {"anyOf": [schema, {"type": "string", "pattern": r"\$\{"}]}


def _filled(node: Node) -> str:
    """Returns a setting's text, and raises SettingError if it is blank."""
    if not (text := node.text()).strip():
        raise SettingError(
            "some text", "Fill it in, or remove the setting.", found="an empty value"
        )
    return text


def parse_boolean(node: Node) -> bool | None:
    """Returns the truth value that a node spells, or None if it holds anything else."""
    return _BOOLEANS.get(node.text().strip().lower()) if isinstance(node.content, str) else None


def _boolean(node: Node) -> bool:
    if (value := parse_boolean(node)) is None:
        raise SettingError("true or false", did_you_mean(node.text(), ("true", "false")))
    return value


def choice(options: Sequence[str]) -> Parser[str]:
    """Returns a parser of one of these lower-case words, in any case."""

    def convert(node: Node) -> str:
        if (text := node.text().strip()).lower() not in options:
            raise SettingError(listed(options), did_you_mean(text, options))
        return text.lower()

    return Parser(convert, _or_variable({"enum": list(options)}))


def matching(pattern: str, expected: str, remedy: str = "") -> Parser[str]:
    """Returns a parser of text that matches a regular expression, once it is trimmed."""

    def convert(node: Node) -> str:
        if not re.fullmatch(pattern, text := _filled(node).strip()):
            raise SettingError(expected, remedy)
        return text

    return Parser(convert, ANY_SCALAR)


def parse_number(text: str) -> float | None:
    """Returns the finite number that the text spells, such as 1_000 or 1e6, or else None."""
    value = float(text) if _NUMBER.fullmatch(text.strip()) else math.inf
    return value if math.isfinite(value) else None


def _number_schema(kind: str, least: float | None, most: float | None = None) -> Schema:
    """Returns the schema of a number in a range. Some YAML readers take 1e-3 for text."""
    bounds = {"minimum": least, "maximum": most}
    plain = {"type": kind} | {name: bound for name, bound in bounds.items() if bound is not None}
    return {"anyOf": [plain, {"type": "string", "pattern": r"^[-+]?[0-9.][0-9._eE+-]* ?%?$|\$\{"}]}


def integer(least: int, most: int) -> Parser[int]:
    """Returns a parser of an integer in this range, ends included."""

    def convert(node: Node) -> int:
        value = parse_number(node.text())
        if value is None or not value.is_integer() or not least <= value <= most:
            remedy = "Write digits only, with no commas or units." if value is None else ""
            raise SettingError(f"a whole number from {least} to {most}", remedy)
        return int(value)

    return Parser(convert, _number_schema("integer", least, most))


def number(least: float | None = None) -> Parser[float]:
    """Returns a parser of a finite number, which must be `least` or more if that is given."""

    def convert(node: Node) -> float:
        value = parse_number(node.text())
        if value is None or (least is not None and value < least):
            expected = "a number" if least is None else f"a number from {least:g} up"
            raise SettingError(expected, "Write it as in 400, 2.5 or 1e6.")
        return value

    return Parser(convert, _number_schema("number", least))


def share(least: float, most: float) -> Parser[float]:
    """Returns a parser of a fraction in this range, written as 0.01 or as 1%."""

    def convert(node: Node) -> float:
        text = node.text().strip()
        value = parse_number(text.removesuffix("%"))
        if value is not None and text.endswith("%"):
            value = float(Decimal(str(value)) / 100)  # exactly the float that 0.007 is for 0.7%
        if value is None or not least <= value <= most:
            raise SettingError(
                f"a share from {least:g} to {most:g}", "Write one percent as 0.01 or 1%."
            )
        return value

    return Parser(convert, _number_schema("number", least, most))


def parse_duration(text: str) -> int | None:
    """Returns the milliseconds of text such as 90s or 1h30m, or None if it is no duration."""
    if text == "0":
        return 0
    if not re.fullmatch(f"(?:{_SPAN})+", text):
        return None
    return round(sum(float(amount) * _UNITS[unit] for amount, unit in re.findall(_SPAN, text)))


def duration_remedy(text: str) -> str:
    """Returns advice on text that is no duration, such as "5m" for "5 minutes"."""
    if spelled := _SPELLED.fullmatch(text):
        suggestion = "".join(filter(None, spelled.groups()))
        if suggestion != text:
            return f'Did you mean "{suggestion}"?'
    return "Write a number and a unit (ms, s, m, h, d or w), as in 90s or 1h30m."


def duration(least: str, most: str) -> Parser[int]:
    """Returns a parser of a duration in this range, which gives milliseconds."""
    shortest, longest = parse_duration(least) or 0, parse_duration(most) or 0

    def convert(node: Node) -> int:
        text = node.text().strip()
        value = parse_duration(text)
        if value is None or not shortest <= value <= longest:
            remedy = duration_remedy(text) if value is None else ""
            raise SettingError(f"a duration from {least} to {most}", remedy)
        return value

    return Parser(convert, {"anyOf": [DURATION_SCHEMA, {"const": 0}]})


def _path(node: Node) -> Path:
    """Returns a path. A relative one starts at the configuration file's folder."""
    if "-----BEGIN" in node.text():
        raise SettingError("a path", "Save the text in a file, and name that.", found="PEM text")
    try:
        path = node.folder / Path(_filled(node)).expanduser()
    except RuntimeError:
        raise SettingError("a path", "No home folder is known for its ~.") from None
    if "\0" in str(path):
        raise SettingError("a path", "Remove the NUL character.")
    return path


def _file(node: Node) -> Path:
    """Returns the path of a file that can be opened."""
    with reading(path := _path(node)), path.open("rb"):
        return path


def _pattern(node: Node) -> str:
    """Returns the text of a valid RE2 expression."""
    text = node.text()
    if isinstance(node.content, str) and node.content.endswith("\n"):
        text = text.rstrip("\n")  # a block written with | or > ends in a line break
    try:
        check_pattern(text)
    except ValueError as error:
        raise SettingError("a regular expression", f"{error}.") from None
    return text


DURATION_SCHEMA: Schema = {"type": "string", "pattern": rf"^({_SPAN})+$|\$\{{"}
ANY_TEXT = Parser(Node.text, ANY_SCALAR)
TEXT = Parser(_filled, ANY_SCALAR)
BOOLEAN = Parser(_boolean, _or_variable({"type": "boolean"}))
PATH = Parser(_path, {"type": "string"})
FILE = Parser(_file, {"type": "string"})
PATTERN = Parser(_pattern, {"type": "string"})
