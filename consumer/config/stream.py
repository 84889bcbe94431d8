"""Reads one entry of `streams` with its sketches, and checks the rules that span settings."""

import ipaddress
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import takewhile
from typing import Any

from consumer.columns.patterns import enclosing_groups
from consumer.columns.steps import wrappers
from consumer.config.alerts import (
    ALERTS,
    SPIKE_BASELINE,
    STREAM_ALERTS,
    named_keys,
    stream_alerts,
    with_alerts,
)
from consumer.config.specs import (
    TIMEZONE,
    WINDOWS,
    CalendarWindow,
    Selection,
    SketchSpec,
    StreamSpec,
)
from consumer.fields import Call, Field, FieldPath, encloses, paths_of, scope_of
from consumer.formats.catalog import FORMATS
from consumer.formats.framing import FRAMINGS, SPLITS
from consumer.settings.fields import SINGLE_FIELD, field_text, is_composite, is_metadata, overlap
from consumer.settings.nodes import Node, did_you_mean, listed, parse_yaml, quoted
from consumer.settings.parsers import (
    Parser,
    Schema,
    Section,
    Values,
    build,
    choice,
    declared_settings,
    named,
)
from consumer.types import SKETCH_TYPES
from consumer.types.base import Aggregator

_KINDS = {kind.type: kind for kind in SKETCH_TYPES}
_SCHEMA_FORMATS = [name for name, format in FORMATS.items() if format.needs_schema]
_STRUCTURED = [
    name for name, format in FORMATS.items() if format.has_parts and "key" in format.sides
]
_DEFAULT_SKETCHES = """
keys: {type: frequency, by: topic}
distinct_keys: {type: cardinality, by: topic}
"""
_BAD = "?"
_STAND_INS = {"format": _BAD, "key_format": _BAD, "pattern": _BAD, "time": Selection.key}
"""These values replace an invalid setting, so that one mistake gets one message."""

STREAM = Section(
    {
        **declared_settings(StreamSpec),
        "windows": WINDOWS.doc("Durations, or day, week and month. Default: 5m."),
        "timezone": TIMEZONE.doc("Where day, week and month begin. Default: UTC."),
        "alerts": STREAM_ALERTS.doc("VolumeDrop, which is about the topics and not a sketch."),
        "sketches": named({"$ref": "#/$defs/sketch"}).doc("Default: hot and distinct record keys."),
    },
    elsewhere=dict.fromkeys(
        ("type", "field", "by", "where", "weight", "top"), "Move it into an entry of `sketches`."
    ),
)


@dataclass(frozen=True)
class FileContext:
    """The context holds what the rest of the file offers a stream, and what the command asks."""

    has_secret: bool
    has_registry: bool
    needs_topics: bool
    forces_redact: bool
    """Whether --redact is given, which makes each `redact` of the file count for nothing."""


def read_stream(name: str, node: Node, file: FileContext) -> StreamSpec | None:
    """Returns the stream's spec and reports its mistakes. Returns None if it holds no settings."""
    if (values := STREAM.read(node)) is None:
        return None
    values = {each: _STAND_INS[each] for each in filter(node.has, _STAND_INS)} | values
    if file.forces_redact:
        values["redact"] = True
    else:
        _check_secret(node, values, file)
    alerts = stream_alerts(values.get("alerts", {}))
    stream = build(StreamSpec, values, name=name, sketches=(), alerts=alerts)
    if file.needs_topics and not node.has("topics"):
        node.at("topics").report("the topics to read", f"Add them, as in `topics: [{name}]`.")
    for item, topics in values.get("topics", ()):
        if any(topic in stream.named_topics and not stream.reads(topic) for topic in topics):
            item.report("a topic that exclude_topics lets through", "Remove it from one list.")
    _check_settings_suit_format(node, stream)
    _check_format_has_settings(node, stream, file)
    if not isinstance(stream.time, str):
        check_field(node.at("time"), stream.time, stream)
    # The default sketches are parsed apart from the file, so no message is about them.
    entries = values.get("sketches") or parse_yaml(_DEFAULT_SKETCHES, "", node.folder).entries()
    sketches = (_read_sketch(title, each, stream, values, file) for title, each in entries.items())
    return replace(stream, sketches=tuple(filter(None, sketches)))


def _check_settings_suit_format(node: Node, stream: StreamSpec) -> None:
    """Reports each setting that only another format takes, or that another setting rules out."""
    takers: dict[str, Sequence[str]] = {
        "pattern": ("text",),
        **dict.fromkeys(("columns", "delimiter"), ("csv",)),
        **dict.fromkeys(("schema", "key_schema"), _SCHEMA_FORMATS),
        "framing": FRAMINGS[stream.framing].formats if stream.framing else list(FORMATS),
        "split": SPLITS[stream.split].formats if stream.split else list(FORMATS),
    }
    for name in filter(node.has, takers):
        setting = "key_format" if name == "key_schema" else "format"
        if (format := getattr(stream, setting)) not in (_BAD, *takers[name]):
            remedy = f"Add `{setting}: {takers[name][0]}`, or remove this."
            if name == "pattern":
                example = 'field: value.message | match("from (\\S+)")'
                remedy += f" For text inside a field, write a step in its place, as in `{example}`."
            expected = f"it only for {listed(takers[name])}"
            node.at(name).report(expected, remedy, found=f"{name} on the format {format}")
        elif format == "avro" and node.at(name).has("message"):
            message = node.at(name).at("message")
            message.report("no message, as only protobuf has them", "Remove it.")
    if stream.framing and stream.split:
        node.at("split").report("only one of them", "Remove one.", found="both framing and split")


def _check_format_has_settings(node: Node, stream: StreamSpec, file: FileContext) -> None:
    """Reports a format that lacks its schema, or distinct names for its columns."""
    for setting, name in (("format", "schema"), ("key_format", "key_schema")):
        format = getattr(stream, setting)
        if format in _SCHEMA_FORMATS and not (node.has(name) or file.has_registry):
            remedy = (
                f"Add a `schema_registry` section with its url, or `{name}: FILE` to the stream."
            )
            node.at(setting).report("a schema for it", remedy, found=f"{format} alone")
    envelope = FRAMINGS.get(stream.framing or "")
    if envelope and stream.format in envelope.needs_schema_file and not node.has("schema"):
        remedy = "Add `schema: FILE`, with the schema that wrote the records."
        found = f"{stream.framing} on the format {stream.format}"
        node.at("framing").report("a schema file for it", remedy, found=found)
    if stream.format == "csv" and file.needs_topics and not node.has("columns"):
        remedy = "A topic has no header, so add them, as in `columns: [time, user]`."
        node.at("format").report("the names of the cells", remedy, found="csv alone")
    if len(set(stream.columns)) < len(stream.columns):
        node.at("columns").report("each name once", "Rename one.", found="a name twice")


def _check_secret(node: Node, values: Values, file: FileContext) -> None:
    """Reports `redact` or `keyed` in a file that has no `secret`, since both hash with it."""
    for name in ("redact", "keyed"):
        if values.get(name) and not file.has_secret:
            remedy = "Add `secret: ${SKETCHWATCH_SECRET}` at the top of the file."
            node.at(name).report(f"one, as {name} hashes with it", remedy, found="no secret")


# The settings that a sketch takes, which depend on its type.

_TYPE = choice(list(_KINDS)).doc("What the sketch measures.")
_SELECTION = declared_settings(Selection)
_OF_SOME_TYPES = ("weight", "of", "when")
_COMMON: dict[str, Parser[Any]] = {
    "type": _TYPE,
    **{name: parser for name, parser in _SELECTION.items() if name not in _OF_SOME_TYPES},
    **declared_settings(SketchSpec),
    "alerts": ALERTS.doc("The sketch's alert thresholds, or false for no alerts."),
}
_KEY_SETTINGS = ("missing", "prefix", "prefix6", "redact", "keyed")
_NEEDED = {"field": "value.millis", "of": "value.path", "when": "{value.status: {gte: 500}}"}
"""A type that has one of these among its own settings requires it. The values are examples."""


def settings_of(kind: type[Aggregator[Any]]) -> dict[str, Parser[Any]]:
    """Returns the settings that a sketch type takes besides, or in place of, the common ones."""
    takes = {"weight": kind.inputs.weight, "of": kind.inputs.partner, "when": kind.inputs.when}
    inputs = {name: _SELECTION[name] for name in _OF_SOME_TYPES if takes[name]}
    if kind.inputs.numbers:
        inputs = {"field": SINGLE_FIELD.doc("The number that is measured.")} | inputs
    return inputs | declared_settings(kind)


def _section(kind: type[Aggregator[Any]] | None) -> Section:
    """Returns the parser of a sketch's settings, for the sketch type `kind`.

    Without a valid type every type's settings pass, so that one mistake gets one message.
    """
    elsewhere = dict.fromkeys(STREAM.settings, "Move it up to the stream.")
    elsewhere |= dict.fromkeys(_KEY_SETTINGS, "Only a sketch of keys takes it.")
    elsewhere["group_by"] = 'Did you mean "by"?'
    by_type = {each.type: settings_of(each) for each in SKETCH_TYPES}
    of_any_type = {name: parser for own in by_type.values() for name, parser in own.items()}
    for name in of_any_type:
        takers = (each for each, own in by_type.items() if name in own)
        elsewhere[name] = f"Only a {listed(takers)} sketch takes it."
    required = {"type": "frequency"}
    if kind is None:
        # The common settings are listed first, and `field` keeps its common parser.
        return Section(_COMMON | of_any_type | _COMMON, required, elsewhere)
    settings = _COMMON | by_type[kind.type]
    required |= {name: example for name, example in _NEEDED.items() if name in by_type[kind.type]}
    if kind.inputs.numbers:
        settings = {name: parser for name, parser in settings.items() if name not in _KEY_SETTINGS}
    return Section(settings, required, elsewhere)


def sketch_definitions() -> Schema:
    """Returns the JSON Schema's $defs for a sketch and for the settings that all types share."""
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


def _read_sketch(
    name: str, node: Node, stream: StreamSpec, inherited: Values, file: FileContext
) -> SketchSpec | None:
    """Returns the sketch's spec and reports its mistakes. Returns None if it has no usable type.

    `inherited` has the stream's settings as they were read.
    """
    kind = _KINDS.get(_TYPE.read(node.at("type")) or "") if node.has("type") else None
    if (values := _section(kind).read(node)) is None:
        return None
    if file.forces_redact:
        values.pop("redact", None)
    is_numeric = kind is not None and kind.inputs.numbers
    redact = _redaction(values, is_numeric, inherited.get("redact"))
    selection = build(Selection, values, numeric=is_numeric, redact=bool(redact))
    _check_fields(node, values, stream)
    _check_secret(node, values, file)
    if selection.redact and ("field" in values or not node.has("field")):
        _check_nothing_shows_key(node, values, stream, selection)
    if selection.prefix is not None or selection.prefix6 is not None:
        _check_networks(node, values, selection)
    if kind is None:
        return None
    if (alerts := values.get("alerts", {})) and alerts.get("spike"):
        values.setdefault("baseline", SPIKE_BASELINE)
    timezone = inherited.get("timezone", "UTC")
    windows = tuple(
        replace(window, timezone=timezone) if isinstance(window, CalendarWindow) else window
        for window in (inherited | values).get("windows", SketchSpec.windows)
    )
    sketch = build(
        SketchSpec,
        values,
        name=name,
        aggregator=kind.from_values(values),
        selection=selection,
        windows=windows,
        masks=redact is not False,
    )
    _check_suits_type(node, values, sketch.aggregator)
    sketch = with_alerts(sketch, node.at("alerts"), alerts, stream.topics)
    if stream.sample and not sketch.aggregator.takes_sample:
        remedy = f"{sample_refusal(sketch)} Move the sketch to a stream without `sample`."
        node.at("type").report("a type that a sample can answer", remedy, found=kind.type)
        return None
    return sketch


def sample_refusal(sketch: SketchSpec) -> str:
    """Returns why a sketch cannot be answered from a sample."""
    return (
        f"A sample misses most rare keys and repeats, so {sketch.aggregator.type} would be wrong."
    )


def _redaction(values: Values, is_numeric: bool, of_stream: bool | None) -> bool | None:
    """Returns the `redact` setting that applies to a sketch: its own, its stream's, or None."""
    if "redact" in values:
        return bool(values["redact"])
    # Numbers, and what Kafka says about a record, are nobody's secret.
    is_public = is_numeric or is_metadata(values.get("field", Selection.key))
    return None if is_public and of_stream else of_stream


def _check_suits_type(node: Node, values: Values, aggregator: Aggregator[Any]) -> None:
    """Reports a sketch's conflicting settings, and `by` labels that its own gauges already use."""
    for conflict in aggregator.conflicts():
        if conflict.setting in values:
            node.at(conflict.setting).report(conflict.expected, conflict.remedy)
    taken = {output.label for output in aggregator.outputs + aggregator.key_outputs}
    for entry, name, _ in values.get("by", ()):
        if name in taken:
            expected = f"one that a {aggregator.type} sketch does not use itself"
            entry.report(expected, "Rename it.", found=f"the label name {quoted(name)}")


def _check_fields(node: Node, values: Values, stream: StreamSpec) -> None:
    """Reports a sketch's fields that records cannot have, or whose `[*]` expand unrelated lists."""
    counted = [(node.at(n), values[n]) for n in ("field", "weight", "of") if n in values]
    counted += [(entry, field) for entry, _, field in values.get("by", ())]
    tests = (*values.get("where", ()), *values.get("when", ()))
    if "when" in values and not node.at("when").content:
        node.at("when").report("a field and its test", "Write `when: {value.status: {gte: 500}}`.")
    for entry, field in counted + [(entry, condition.field) for entry, condition in tests]:
        check_field(entry, field, stream)
    innermost = scope_of(field for _, field in counted)
    walks = [(entry, scope_of([path])) for entry, field in counted for path in paths_of(field)]
    for entry, walked in walks:
        if innermost and walked and not encloses(walked, innermost):
            entry.report(
                f"every [*] of a sketch to walk one list, here {field_text(innermost)}",
                "Pick one element of the other list, as in attributes[key=service.name].value, "
                "or give it a sketch of its own.",
                found=quoted(field_text(walked)),
            )


def check_field(node: Node, field: Field, stream: StreamSpec) -> None:
    """Reports a field that the stream's records cannot have, given its formats and its `time`."""
    for path in paths_of(field):
        if (part := _decoded_part(path)).steps and (fault := _part_fault(part, stream)):
            node.report(*fault, found=quoted(field_text(path)))
        if path.root == "delay" and isinstance(stream.time, str):
            remedy = "Say when the event happened, as in `time: value.ts` on the stream."
            node.report("a time field to measure it from", remedy, found="delay")


def _part_fault(path: FieldPath, stream: StreamSpec) -> tuple[str, str] | None:
    """Returns an error's (expected, remedy) if the stream's format rules a path out, else None."""
    if path.root == "key" and stream.key_format not in (_BAD, *_STRUCTURED):
        return (
            f"key alone, as a key in the format {stream.key_format} has no parts",
            f"Set the stream's key_format to {listed(_STRUCTURED)}.",
        )
    if path.root != "value" or stream.format not in ("text", "csv", "logfmt"):
        return None
    if stream.format == "text":
        names = tuple(enclosing_groups(stream.pattern or ""))
        expected, remedy = "a group of the stream's pattern", "Add the group."
        if not names and stream.pattern != _BAD:
            remedy = "Give the stream a `pattern` with named groups, such as (?P<ip>\\S+)."
            return "value alone, as text has no parts", remedy
    else:
        names, expected, remedy = stream.columns, "one of the stream's columns", "Add the column."
        if len(path.steps) > 1 or not isinstance(path.steps[0], str):
            remedy = 'Write value["a.b"] for a name with a dot, or add a step such as `| json`.'
            return f"one name, as the format {stream.format} does not nest", remedy
    known = [field_text(FieldPath("value", (name,))) for name in names]
    if not known or field_text(path) in known:
        return None
    guess = did_you_mean(field_text(path), known, likeness=0.8)
    return f"{expected}: {listed(known)}", guess or remedy


def _decoded_part(path: FieldPath) -> FieldPath:
    """Returns the part of a path that the decoder looks up: `value.id` for `value.id | lower`."""
    parts = takewhile(lambda step: not isinstance(step, Call), path.steps[wrappers(path) :])
    return FieldPath(path.root, tuple(parts))


def _check_nothing_shows_key(
    node: Node, values: Values, stream: StreamSpec, selection: Selection
) -> None:
    """Reports a label or a weight that could show the text of the sketch's redacted key."""
    # A capture group of the stream's pattern shows the text of the groups that lie in it.
    hidden_fields = [selection.key] + [
        path.until(wrappers(path)).then(outer)
        for path in paths_of(selection.key)
        for group, outers in enclosing_groups(stream.pattern or "").items()
        if _decoded_part(path) == FieldPath("value", (group,))
        for outer in outers
    ]
    shown = [(entry, field, "Labels are clear text") for entry, _, field in values.get("by", ())]
    if selection.weight and any(path.calls for path in paths_of(selection.weight)):
        shown.append((node.at("weight"), selection.weight, "Weights are shown in sums"))
    for entry, field, why in shown:
        if any(overlap(field, hidden) for hidden in hidden_fields):
            entry.report(
                "a field apart from the redacted one",
                f"{why}, so this one would show what redact hides. Remove it.",
                found=quoted(field_text(field)),
            )


def _check_networks(node: Node, values: Values, selection: Selection) -> None:
    """Reports a field or a named key that does not suit a sketch with `prefix` or `prefix6`."""
    if is_composite(selection.key):
        node.at("field").report("one field that holds an address", "Use `by` for the others.")
    of_alerts = named_keys(node.at("alerts"), values.get("alerts", False))
    for item, text in (*values.get("watch", ()), *of_alerts):
        if not is_counted_network(text, selection):
            item.report(
                "an address, or a network of the sketch's prefix length",
                "Write it as it is exported, such as 198.51.100.0/24 for `prefix: 24`.",
                found="a key that the sketch never counts",
            )


def is_counted_network(text: str, selection: Selection) -> bool:
    """Returns whether a sketch that counts IP addresses by network can have this text as a key.

    That is so for an address, a network of the sketch's prefix length, or a counted `__none__`.
    """
    try:
        network = ipaddress.ip_network(text)
    except ValueError:
        return selection.count_missing and text == "__none__"
    length = selection.prefix if network.version == 4 else selection.prefix6
    return "/" not in text or text == f"{network.network_address}/{length}"
