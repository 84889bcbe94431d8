"""Reads one entry of a stream's `sketches`, and checks the rules that span several settings."""

import ipaddress
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import takewhile
from typing import Any

from consumer.columns.patterns import enclosing_groups
from consumer.columns.steps import wrappers
from consumer.config.alerts import ALERTS, SPIKE_BASELINE, with_alerts
from consumer.config.specs import Selection, SketchSpec, StreamSpec
from consumer.config.values import in_timezone
from consumer.fields import Call, Field, FieldPath, encloses, paths_of, scope_of
from consumer.formats.catalog import FORMATS
from consumer.settings.fields import SINGLE_FIELD, field_text, is_composite, is_metadata, overlap
from consumer.settings.nodes import Node, did_you_mean, listed, quoted
from consumer.settings.parsers import (
    Parser,
    Schema,
    Section,
    Values,
    build,
    choice,
    declared_settings,
)
from consumer.types import SKETCH_TYPES
from consumer.types.base import Aggregator

_KINDS = {kind.type: kind for kind in SKETCH_TYPES}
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
_STREAM_SETTINGS = (
    *("topics", "format", "key_format", "framing", "split", "pattern", "columns", "delimiter"),
    *("time", "lateness", "timezone"),
)
_NEEDED = {"field": "value.millis", "of": "value.path", "when": "{value.status: {gte: 500}}"}
"""A type that has one of these among its own settings requires it. The values are examples."""
REFUSED = "?"
"""This stands in for a format or pattern that was reported, so that no field is held against it."""
_STRUCTURED = [
    name for name, format in FORMATS.items() if format.has_parts and "key" in format.sides
]


@dataclass(frozen=True)
class FileContext:
    """The context holds what the rest of the file offers a stream, and what the command asks."""

    has_secret: bool
    has_registry: bool
    needs_topics: bool
    forces_redact: bool
    """Whether --redact is given, which makes each `redact` of the file count for nothing."""


def check_field(node: Node, field: Field, stream: StreamSpec) -> None:
    """Reports each path of a field that leads into a part that the stream's records cannot have."""
    for path in paths_of(field):
        if (part := _decoded_part(path)).steps and (fault := _part_fault(part, stream)):
            node.report(*fault, found=quoted(field_text(path)))
        if path.root == "delay" and isinstance(stream.time, str):
            remedy = "Say when the event happened, as in `time: value.ts` on the stream."
            node.report("a time field to measure it from", remedy, found="delay")


def _part_fault(path: FieldPath, stream: StreamSpec) -> tuple[str, str] | None:
    """Returns what was expected of a path that cannot exist, and the remedy; or else None."""
    if path.root == "key" and stream.key_format not in (REFUSED, *_STRUCTURED):
        return (
            f"key alone, as a key in the format {stream.key_format} has no parts",
            f"Set the stream's key_format to {listed(_STRUCTURED)}.",
        )
    if path.root != "value" or stream.format not in ("text", "csv", "logfmt"):
        return None
    if stream.format == "text":
        names = tuple(enclosing_groups(stream.pattern or ""))
        expected, remedy = "a group of the stream's pattern", "Add the group."
        if not names and stream.pattern != REFUSED:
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
    """Returns the part of a path that the stream's format resolves: up to the first call."""
    parts = takewhile(lambda step: not isinstance(step, Call), path.steps[wrappers(path) :])
    return FieldPath(path.root, tuple(parts))


def read_sketch(
    name: str, node: Node, stream: StreamSpec, inherited: Values, file: FileContext
) -> SketchSpec | None:
    """Returns the sketch's spec and reports its mistakes. Returns None if it has no valid type.

    `inherited` has the stream's settings as they were read.
    """
    kind = _KINDS.get(_TYPE.read(node.at("type")) or "") if node.has("type") else None
    values = _section(kind).parser.read(node)
    if values is None:
        return None
    if file.forces_redact:
        values.pop("redact", None)
    is_numeric = kind is not None and kind.inputs.numbers
    redact = _redaction(values, is_numeric, inherited.get("redact"))
    selection = build(Selection, values, numeric=is_numeric, redact=bool(redact))
    _check_fields(node, values, stream)
    check_secret(node, values, file.has_secret)
    if selection.redact and ("field" in values or not node.has("field")):
        _check_nothing_shows_key(node, values, stream, selection)
    if selection.prefix is not None or selection.prefix6 is not None:
        _check_networks(node, values, selection)
    if kind is None:
        return None
    _check_labels(values, kind)
    if (alerts := values.get("alerts", {})) and alerts.get("spike"):
        values.setdefault("baseline", SPIKE_BASELINE)
    windows = (inherited | values).get("windows", SketchSpec.windows)
    sketch = build(
        SketchSpec,
        values,
        name=name,
        aggregator=kind.from_values(values),
        selection=selection,
        windows=in_timezone(windows, inherited.get("timezone", "UTC")),
        masks=redact is not False,
    )
    for conflict in sketch.aggregator.conflicts():
        if conflict.setting in values:
            node.at(conflict.setting).report(conflict.expected, conflict.remedy)
    return with_alerts(sketch, node.at("alerts"), alerts, stream.topics)


def settings_of(kind: type[Aggregator[Any]]) -> dict[str, Parser[Any]]:
    """Returns the settings that a sketch type takes besides, or in place of, the common ones."""
    takes = {"weight": kind.inputs.weight, "of": kind.inputs.partner, "when": kind.inputs.when}
    inputs = {name: _SELECTION[name] for name in _OF_SOME_TYPES if takes[name]}
    if kind.inputs.numbers:
        inputs = {"field": SINGLE_FIELD.doc("The number that is measured.")} | inputs
    return inputs | declared_settings(kind)


def _section(kind: type[Aggregator[Any]] | None) -> Section:
    """Returns all the settings of a sketch of this type.

    Without a valid type every type's settings pass, so that one mistake gets one message.
    """
    elsewhere = dict.fromkeys(_STREAM_SETTINGS, "Move it up to the stream.")
    elsewhere |= dict.fromkeys(_KEY_SETTINGS, "Only a sketch of keys takes it.")
    elsewhere["group_by"] = 'Did you mean "by"?'
    by_type = {each.type: settings_of(each) for each in SKETCH_TYPES}
    of_any_type = {name: parser for own in by_type.values() for name, parser in own.items()}
    for name in of_any_type:
        takers = (each for each, own in by_type.items() if name in own)
        elsewhere[name] = f"Only a {listed(takers)} sketch takes it."
    required = {"type": "frequency"}
    if kind is None:
        return Section(_COMMON | of_any_type | _COMMON, required, elsewhere)
    settings = _COMMON | by_type[kind.type]
    required |= {name: example for name, example in _NEEDED.items() if name in by_type[kind.type]}
    if kind.inputs.numbers:
        settings = {name: parser for name, parser in settings.items() if name not in _KEY_SETTINGS}
    return Section(settings, required, elsewhere)


def _redaction(values: Values, is_numeric: bool, of_stream: bool | None) -> bool | None:
    """Returns the sketch's `redact`, or else the stream's, or None if neither applies."""
    if "redact" in values:
        return bool(values["redact"])
    # Numbers, and what Kafka says about a record, are nobody's secret.
    is_public = is_numeric or is_metadata(values.get("field", Selection.key))
    return None if is_public and of_stream else of_stream


def _check_fields(node: Node, values: Values, stream: StreamSpec) -> None:
    """Reports fields that the stream's records cannot have, or that walk different lists."""
    counted = [(node.at(n), values[n]) for n in ("field", "weight", "of") if n in values]
    counted += [(entry, field) for entry, _, field in values.get("by", ())]
    tests = (*values.get("where", ()), *values.get("when", ()))
    tested = [(entry, condition.field) for entry, condition in tests]
    if node.has("when") and node.at("when").content == {}:
        node.at("when").report("a field and its test", "Write `when: {value.status: {gte: 500}}`.")
    for entry, field in counted + tested:
        check_field(entry, field, stream)
    _check_one_list(counted)


def _check_one_list(fields: Sequence[tuple[Node, Field]]) -> None:
    """Reports each [*] that walks neither the innermost list nor a list that encloses it."""
    innermost = scope_of(field for _, field in fields)
    walks = [(node, scope_of([path])) for node, field in fields for path in paths_of(field)]
    for node, walked in walks:
        if innermost and walked and not encloses(walked, innermost):
            node.report(
                f"every [*] of a sketch to walk one list, here {field_text(innermost)}",
                "Pick one element of the other list, as in attributes[key=service.name].value, "
                "or give it a sketch of its own.",
                found=quoted(field_text(walked)),
            )


def _check_labels(values: Values, kind: type[Aggregator[Any]]) -> None:
    """Reports a `by` label that has the name of a label of the type's own gauges."""
    taken = {output.label for output in kind.outputs + kind.key_outputs}
    for entry, name, _ in values.get("by", ()):
        if name in taken:
            expected = f"one that a {kind.type} sketch does not use itself"
            entry.report(expected, "Rename it.", found=f"the label name {quoted(name)}")


def _check_nothing_shows_key(
    node: Node, values: Values, stream: StreamSpec, selection: Selection
) -> None:
    """Reports a label or a weight that could show the text of the sketch's redacted key."""
    # A group of the pattern shows the text of the groups that lie in it.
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


def check_secret(node: Node, values: Values, has_secret: bool) -> None:
    """Reports `redact` or `keyed` in a file that has no `secret`."""
    for name in ("redact", "keyed"):
        if values.get(name) and not has_secret:
            remedy = "Add `secret: ${SKETCHWATCH_SECRET}` at the top of the file."
            node.at(name).report(f"one, as {name} hashes with it", remedy, found="no secret")


def _check_networks(node: Node, values: Values, selection: Selection) -> None:
    """Reports a field or a watched key that does not suit a sketch with `prefix` or `prefix6`."""
    if is_composite(selection.key):
        node.at("field").report("one field that holds an address", "Use `by` for the others.")
    for item, text in values.get("watch", ()):
        if not is_counted_network(text, selection):
            item.report(
                "an address, or a network of the sketch's prefix length",
                "Write it as it is exported, such as 198.51.100.0/24 for `prefix: 24`.",
            )


def is_counted_network(text: str, selection: Selection) -> bool:
    """Returns whether the text is an address, or a network of the length that the sketch counts."""
    try:
        network = ipaddress.ip_network(text)
    except ValueError:
        return selection.count_missing and text == "__none__"
    length = selection.prefix if network.version == 4 else selection.prefix6
    return "/" not in text or text == f"{network.network_address}/{length}"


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
