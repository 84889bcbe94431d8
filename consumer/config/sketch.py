"""Reads one entry of a stream's `sketches`, and checks the rules that span several settings."""

import ipaddress
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from itertools import takewhile
from typing import Any

from consumer.columns.steps import wrappers
from consumer.config.alerts import ALERTS, SPIKE_BASELINE, with_alerts
from consumer.config.specs import Selection, SketchSpec
from consumer.config.values import WindowSpec, in_timezone
from consumer.fields import Call, Each, Field, FieldPath, paths_of
from consumer.formats.catalog import FORMATS
from consumer.settings.fields import (
    SINGLE_FIELD,
    field_text,
    is_composite,
    is_metadata,
    lists_walked,
    overlap,
)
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
_STRUCTURED = [
    name for name, format in FORMATS.items() if format.has_parts and "key" in format.sides
]


@dataclass(frozen=True)
class RecordStructure:
    """The structure says which parts a stream's records have.

    A member is None if its setting was refused, and then nothing is checked against it.
    """

    format: str | None
    key_format: str | None
    groups: Mapping[str, set[str]] | None
    """The named groups of `pattern`, each with those that it lies in."""
    columns: tuple[str, ...]
    has_time_field: bool

    def check(self, node: Node, field: Field) -> None:
        """Reports each path of the field that leads into a part that the records cannot have."""
        for path in paths_of(field):
            if (part := _decoded_part(path)).steps and (fault := self._fault(part)):
                node.report(*fault, found=quoted(field_text(path)))
            if path.root == "delay" and not self.has_time_field:
                remedy = "Say when the event happened, as in `time: value.ts` on the stream."
                node.report("a time field to measure it from", remedy, found="delay")

    def groups_around(self, field: Field) -> list[FieldPath]:
        """Returns the fields of the pattern's groups that enclose this field's group."""
        return [
            path.until(wrappers(path)).then(outer)
            for path in paths_of(field)
            for group, outers in (self.groups or {}).items()
            if _decoded_part(path) == FieldPath("value", (group,))
            for outer in outers
        ]

    def _fault(self, path: FieldPath) -> tuple[str, str] | None:
        """Returns what was expected of a path that cannot exist, and the remedy; or else None."""
        if path.root == "key" and self.key_format not in (None, *_STRUCTURED):
            return (
                f"key alone, as a key in the format {self.key_format} has no parts",
                f"Set the stream's key_format to {listed(_STRUCTURED)}.",
            )
        if path.root == "value" and self.format in ("csv", "logfmt"):
            if len(path.steps) > 1 or not isinstance(path.steps[0], str):
                remedy = 'Write value["a.b"] for a name with a dot, or add a step such as `| json`.'
                return f"one name, as the format {self.format} does not nest", remedy
            if self.columns and path.steps[0] not in self.columns:
                known = [field_text(FieldPath("value", (name,))) for name in self.columns]
                remedy = did_you_mean(field_text(path), known, likeness=0.8) or "Add the column."
                return f"one of the stream's columns: {listed(known)}", remedy
        elif path.root == "value" and self.format not in (None, "text", *_STRUCTURED):
            return (
                f"value alone, as a value in the format {self.format} has no parts",
                f"Set the stream's format to {listed(_STRUCTURED)}.",
            )
        if path.root != "value" or self.format != "text" or self.groups is None:
            return None
        if not self.groups:
            return (
                "value alone, as text has no parts",
                "Give the stream a `pattern` with named groups, such as (?P<ip>\\S+).",
            )
        if len(path.steps) == 1 and path.steps[0] in self.groups:
            return None
        known = [f"value.{group}" for group in self.groups]
        remedy = did_you_mean(field_text(path), known, likeness=0.8) or "Add the group."
        return f"a group of the stream's pattern: {listed(known)}", remedy


def _decoded_part(path: FieldPath) -> FieldPath:
    """Returns the part of a path that the stream's format resolves: up to the first call."""
    parts = takewhile(lambda step: not isinstance(step, Call), path.steps[wrappers(path) :])
    return FieldPath(path.root, tuple(parts))


@dataclass(frozen=True)
class StreamContext:
    """The context holds what a sketch takes from its stream, its file and the command line."""

    structure: RecordStructure
    topics: tuple[str, ...]
    windows: tuple[WindowSpec, ...]
    timezone: str
    has_secret: bool
    redact: bool | None
    """The stream's setting, or None if it has none."""
    forces_redact: bool
    """Whether --redact is given, which makes the sketch's own `redact` count for nothing."""


def read_sketch(name: str, node: Node, stream: StreamContext) -> SketchSpec | None:
    """Returns the sketch's spec and reports its mistakes. Returns None if it has no valid type."""
    kind = _KINDS.get(_TYPE.read(node.at("type")) or "") if node.has("type") else None
    values = _section(kind).parser.read(node)
    if values is None:
        return None
    if stream.forces_redact:
        values.pop("redact", None)
    is_numeric = kind is not None and kind.inputs.numbers
    redact = _redaction(values, is_numeric, stream)
    selection = build(Selection, values, numeric=is_numeric, redact=bool(redact))
    _check_fields(node, values, stream.structure)
    check_secret(node, values, stream.has_secret)
    if selection.redact and ("field" in values or not node.has("field")):
        _check_nothing_shows_key(node, values, stream.structure, selection)
    if selection.prefix is not None or selection.prefix6 is not None:
        _check_networks(node, values, selection)
    if kind is None:
        return None
    _check_labels(values, kind)
    if (alerts := values.get("alerts", {})) and alerts.get("spike"):
        values.setdefault("baseline", SPIKE_BASELINE)
    sketch = build(
        SketchSpec,
        values,
        name=name,
        aggregator=kind.from_values(values),
        selection=selection,
        windows=in_timezone(values.get("windows", stream.windows), stream.timezone),
        masks=redact is not False,
    )
    for conflict in sketch.aggregator.conflicts():
        if conflict.setting in values:
            node.at(conflict.setting).report(conflict.expected, conflict.remedy)
    return with_alerts(sketch, node.at("alerts"), alerts, stream.topics)


def settings_of(kind: type[Aggregator[Any]]) -> dict[str, Parser[Any]]:
    """Returns the settings that a sketch type takes besides, or in place of, the common ones."""
    settings: dict[str, Parser[Any]] = {}
    if kind.inputs.numbers:
        settings["field"] = SINGLE_FIELD.doc("The number that is measured.")
    if kind.inputs.weight:
        settings["weight"] = _SELECTION["weight"]
    if kind.inputs.partner:
        settings["of"] = _SELECTION["of"]
    if kind.inputs.when:
        settings["when"] = _SELECTION["when"]
    return settings | declared_settings(kind)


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
    if kind.inputs.numbers:
        required["field"] = "value.millis"
        settings = {name: parser for name, parser in settings.items() if name not in _KEY_SETTINGS}
    if kind.inputs.partner:
        required["of"] = "value.path"
    if kind.inputs.when:
        required["when"] = "{value.status: {gte: 500}}"
    return Section(settings, required, elsewhere)


def _redaction(values: Values, is_numeric: bool, stream: StreamContext) -> bool | None:
    """Returns the sketch's `redact`, or else the stream's, or None if neither applies."""
    if "redact" in values:
        return bool(values["redact"])
    # Numbers, and what Kafka says about a record, are nobody's secret.
    is_public = is_numeric or is_metadata(values.get("field", Selection.key))
    return None if is_public and stream.redact else stream.redact


def _check_fields(node: Node, values: Values, structure: RecordStructure) -> None:
    """Reports fields that the stream's records cannot have, or that walk different lists."""
    counted = [(node.at(n), values[n]) for n in ("field", "weight", "of") if n in values]
    counted += [(entry, field) for entry, _, field in values.get("by", ())]
    tests = (*values.get("where", ()), *values.get("when", ()))
    tested = [(entry, condition.field) for entry, condition in tests]
    if node.has("when") and node.at("when").content == {}:
        node.at("when").report("a field and its test", "Write `when: {value.status: {gte: 500}}`.")
    _check_one_list(counted)
    for entry, field in counted + tested:
        structure.check(entry, field)


def _check_one_list(fields: Iterable[tuple[Node, Field]]) -> None:
    """Reports each [*] that walks neither the innermost list nor a list that encloses it."""
    walks = [(node, walked) for node, field in fields for walked in lists_walked(field)]
    lists = (walked for _, walked in walks)
    innermost = max(lists, key=lambda path: path.steps.count(Each.ELEMENT), default=None)
    for node, walked in walks:
        if innermost and walked != FieldPath(innermost.root, innermost.steps[: len(walked.steps)]):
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
    node: Node, values: Values, structure: RecordStructure, selection: Selection
) -> None:
    """Reports a label or a weight that could show the text of the sketch's redacted key."""
    hidden_fields = (selection.key, *structure.groups_around(selection.key))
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
