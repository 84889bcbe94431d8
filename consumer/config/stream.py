"""One entry of `streams`."""

import re
from dataclasses import dataclass, replace
from typing import Any

from consumer.columns.patterns import enclosing_groups
from consumer.config.alerts import with_alerts
from consumer.config.reach import RecordShape, lists_walked
from consumer.config.sketch import (
    REDACT,
    TIMEZONE,
    WINDOWS,
    Surroundings,
    check_secret,
    in_timezone,
    read_sketch,
)
from consumer.config.specs import (
    Selection,
    SketchSpec,
    StreamSpec,
)
from consumer.fields import Field, FieldPath
from consumer.formats.catalog import FORMATS, Side
from consumer.formats.decoder import LocalSchema
from consumer.formats.framing import FRAMINGS, SPLITS
from consumer.settings.fields import SINGLE_FIELD
from consumer.settings.nodes import Node, Refusal, did_you_mean, listed
from consumer.settings.shapes import (
    ANY_SCALAR,
    FILE,
    PATTERN,
    TEXT,
    Section,
    Shape,
    Values,
    choice,
    distinct_texts,
    duration,
    many,
    named,
    pick,
)
from consumer.types.cardinality import Cardinality
from consumer.types.frequency import Frequency

# Topic names and patterns.

_NAME = re.compile(r"(?!\.\.?$)[a-zA-Z0-9._-]{1,249}")
_EXPECTED = "a topic name (letters, digits, dots, _ and -)"


def _name(node: Node) -> str:
    if not _NAME.fullmatch(text := node.text().strip()):
        raise Refusal(_EXPECTED)
    return text


def _name_or_pattern(node: Node) -> str:
    text = node.text().strip()
    if text.startswith("^"):
        try:
            re.compile(text)
        except (re.error, OverflowError, RecursionError) as error:
            raise Refusal("a regular expression", f"Mend this: {error}.") from None
    elif not _NAME.fullmatch(text):
        remedy = 'Did you mean "^{}"?'.format(re.sub(r"\.?\*", ".*", text)) if "*" in text else ""
        raise Refusal(f"{_EXPECTED} or a pattern that starts with ^", remedy)
    return text


def split_topics(text: str) -> list[str]:
    """No name has a comma, so one variable or flag can hold several. A pattern runs to the end."""
    return [part.strip() for part in re.findall(r"\s*\^.*|[^,]+", text)] or [text]


def _each_apart(node: Node) -> Node:
    items = []
    for item in node.items():
        try:
            parts = split_topics(item.text())
        except Refusal:  # reported when the item is read
            parts = []
        several = [replace(item, content=part, expands=False) for part in parts]
        items += several if len(parts) > 1 else [item]
    return node if len(items) == len(node.items()) else replace(node, content=items)


def topic_list(*, may_be_empty: bool = False) -> Shape[Any]:
    listed = many(Shape(_name_or_pattern, ANY_SCALAR), may_be_empty=may_be_empty)
    return Shape(lambda node: listed.convert(_each_apart(node)), listed.schema)


TOPIC_NAME = Shape(_name, ANY_SCALAR)


_CLOCKS = ("record", "arrival")
_SCHEMA_FORMATS = [name for name, format in FORMATS.items() if format.needs_schema]
_SCHEMA_FILE = Section(
    {"path": FILE, "message": TEXT.doc("Protobuf: the full name. Needed if the file has several.")},
    required={"path": "order.avsc"},
)


@dataclass(frozen=True)
class Provisions:
    """What the rest of the file offers a stream, and what the command asks of it."""

    has_secret: bool
    has_registry: bool
    needs_topics: bool


def _local_schema(node: Node) -> LocalSchema | None:
    if not isinstance(node.content, dict):
        return LocalSchema(FILE.convert(node))
    values = _SCHEMA_FILE.read(node)
    return LocalSchema(**values) if "path" in values else None


def _time(node: Node) -> str | Field:
    text = node.text().strip() if isinstance(node.content, str) else ""
    if text in _CLOCKS:
        return text
    try:
        field = SINGLE_FIELD.convert(node)
    except Refusal as refusal:
        remedy = did_you_mean(text, _CLOCKS) or refusal.remedy
        raise Refusal("record, arrival or one field, such as value.ts", remedy) from None
    if lists_walked(field):
        raise Refusal("one time for each record", "Write [0] in place of [*].")
    return field


def _formats(side: Side, default: str) -> Shape[str]:
    names = [name for name, format in FORMATS.items() if side in format.sides]
    return choice(sorted(names, key=lambda name: name != default))


_LOCAL_SCHEMA = Shape(_local_schema, {"anyOf": [FILE.schema, _SCHEMA_FILE.schema]})
_TIME = Shape(_time, {"anyOf": [{"enum": list(_CLOCKS)}, SINGLE_FIELD.schema]})
STREAM = Section(
    {
        "topics": topic_list().doc("Names, or patterns that start with ^."),
        "exclude_topics": topic_list(may_be_empty=True).doc("Names or patterns to leave out."),
        "format": _formats("value", StreamSpec.format).doc(
            "How values are encoded. Default: json."
        ),
        "key_format": _formats("key", StreamSpec.key_format).doc(
            "How keys are encoded. Default: text."
        ),
        "schema": _LOCAL_SCHEMA.doc("A schema file, for values without a registry id."),
        "key_schema": _LOCAL_SCHEMA.doc("A schema file, for keys without a registry id."),
        "framing": choice(list(FRAMINGS)).doc("What the serializer put around each value."),
        "split": choice(list(SPLITS)).doc("With lines, each line of a value is a record."),
        "pattern": PATTERN.doc("For text: an RE2 expression whose named groups are the fields."),
        "time": _TIME.doc("Which time places a record in a window. Default: record."),
        "lateness": duration("0s", "30d").doc("Holds the windows back for late producers."),
        "windows": WINDOWS.doc("Durations, or day, week and month. Default: 5m."),
        "timezone": TIMEZONE.doc("Where day, week and month begin. Default: UTC."),
        "redact": REDACT,
        "sketches": named({"$ref": "#/$defs/sketch"}).doc("Default: hot and distinct record keys."),
    },
    elsewhere=dict.fromkeys(
        ("type", "field", "by", "where", "weight", "top", "alerts"),
        "Move it into an entry of `sketches`.",
    ),
)


def read_stream(name: str, node: Node, provisions: Provisions) -> StreamSpec | None:
    values = STREAM.shape.read(node)
    if values is None:
        return None
    if provisions.needs_topics and not node.has("topics"):
        node.at("topics").report("the topics to read", f"Add them, as in `topics: [{name}]`.")
    layout = _layout(node, values)
    _check_schema(node, values, "format", layout.format, provisions.has_registry)
    _check_schema(node, values, "key_format", layout.key_format, provisions.has_registry)
    if node.has("pattern") and layout.format not in (None, "text"):
        found = f"a pattern on the format {layout.format}"
        remedy = (
            "Add `format: text`. For text inside a field, write a step in its place, as in "
            '`field: value.message | match("from (\\S+)")`.'
        )
        node.at("pattern").report("it only on text", remedy, found=found)
    _check_envelope(node, values, layout.format)
    if not isinstance(time := values.get("time", "record"), str):
        layout.check(node.at("time"), time)
    windows = values.get("windows", SketchSpec.windows)
    check_secret(node, values, provisions.has_secret)
    timezone = values.get("timezone", "UTC")
    topics, redact = distinct_texts(values.get("topics", ())), values.get("redact")
    around = Surroundings(layout, windows, timezone, provisions.has_secret, redact, topics)
    entries = values.get("sketches", {})
    sketches = (read_sketch(title, entry, around) for title, entry in entries.items())
    stream = StreamSpec(
        name,
        tuple(filter(None, sketches)) or _default_sketches(node, around),
        topics,
        distinct_texts(values.get("exclude_topics", ())),
        **pick(values, ("format", "key_format", "schema", "key_schema", "framing", "split")),
        **pick(values, ("pattern", "time", "lateness", "redact")),
    )
    for item, topic in values.get("topics", ()):
        if topic in stream.named_topics and not stream.reads(topic):
            item.report("a topic that exclude_topics lets through", "Remove it from one list.")
    return stream


def _layout(node: Node, values: Values) -> RecordShape:
    groups: dict[str, set[str]] | None = None if node.has("pattern") else {}
    return RecordShape(
        values.get("format", None if node.has("format") else StreamSpec.format),
        values.get("key_format", None if node.has("key_format") else StreamSpec.key_format),
        enclosing_groups(values["pattern"]) if "pattern" in values else groups,
    )


def _check_schema(
    node: Node, values: Values, setting: str, encoding: str | None, has_registry: bool
) -> None:
    name = setting.replace("format", "schema")
    if encoding in _SCHEMA_FORMATS and not (node.has(name) or has_registry):
        remedy = f"Add a `schema_registry` section with its url, or `{name}: FILE` to the stream."
        node.at(setting).report("a schema for it", remedy, found=f"{encoding} alone")
    elif node.has(name) and encoding not in (None, *_SCHEMA_FORMATS):
        found = f"a schema for the format {encoding}"
        node.at(name).report(
            f"it only for {listed(_SCHEMA_FORMATS)}", f"Set `{setting}`.", found=found
        )
    elif encoding == "avro" and name in values and values[name].message:
        node.at(name).at("message").report("no message, as only protobuf has them", "Remove it.")


def _check_envelope(node: Node, values: Values, format: str | None) -> None:
    if "framing" in values and "split" in values:
        node.at("split").report("only one of them", "Remove one.", found="both framing and split")
    for setting, envelopes in (("framing", FRAMINGS), ("split", SPLITS)):
        if format is None or not (envelope := envelopes.get(values.get(setting, ""))):
            continue
        found = f"{values[setting]} on the format {format}"
        if format not in envelope.formats:
            expected = f"it only for {listed(envelope.formats)}"
            node.at(setting).report(expected, "Set `format`.", found=found)
        elif format in envelope.needs_schema_file and not node.has("schema"):
            remedy = "Add `schema: FILE`, with the schema that wrote the records."
            node.at(setting).report("a schema file for it", remedy, found=found)


def _default_sketches(node: Node, around: Surroundings) -> tuple[SketchSpec, ...]:
    selection = Selection(by=(("topic", FieldPath("topic")),), redact=bool(around.redact))
    windows = in_timezone(around.windows, around.timezone)
    masks = around.redact is not False
    sketches = (
        SketchSpec(name, kind.from_values({"by": selection.by}), selection, windows, masks=masks)
        for name, kind in (("keys", Frequency), ("distinct_keys", Cardinality))
    )
    return tuple(with_alerts(sketch, node, {}, around.topics) for sketch in sketches)
