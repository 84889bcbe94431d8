"""Reads one entry of `streams`, and checks the rules that span several settings."""

from dataclasses import dataclass

from consumer.columns.patterns import enclosing_groups
from consumer.config.alerts import STREAM_ALERTS, stream_alerts, with_alerts
from consumer.config.sketch import RecordStructure, StreamContext, check_secret, read_sketch
from consumer.config.specs import Selection, SketchSpec, StreamSpec
from consumer.config.values import TIMEZONE, WHERE, WINDOWS, Condition, in_timezone
from consumer.fields import FieldPath
from consumer.formats.catalog import FORMATS
from consumer.formats.framing import FRAMINGS, SPLITS
from consumer.settings.nodes import Node, listed
from consumer.settings.parsers import (
    Section,
    Values,
    build,
    declared_settings,
    distinct_texts,
    named,
)
from consumer.types.cardinality import Cardinality
from consumer.types.frequency import Frequency

_SCHEMA_FORMATS = [name for name, format in FORMATS.items() if format.needs_schema]
STREAM = Section(
    {
        **declared_settings(StreamSpec),
        "windows": WINDOWS.doc("Durations, or day, week and month. Default: 5m."),
        "timezone": TIMEZONE.doc("Where day, week and month begin. Default: UTC."),
        "alerts": STREAM_ALERTS.doc("VolumeDrop, which is about the topics and not a sketch."),
        "sketches": named({"$ref": "#/$defs/sketch"}).doc("Default: hot and distinct record keys."),
    },
    elsewhere=dict.fromkeys(
        ("type", "field", "by", "where", "weight", "top"),
        "Move it into an entry of `sketches`.",
    ),
)


@dataclass(frozen=True)
class FileContext:
    """The context holds what the rest of the file offers a stream, and what the command asks."""

    has_secret: bool
    has_registry: bool
    needs_topics: bool
    forces_redact: bool


def read_stream(name: str, node: Node, file: FileContext) -> StreamSpec | None:
    """Returns the stream's spec and reports its mistakes. Returns None if it holds no settings."""
    values = STREAM.parser.read(node)
    if values is None:
        return None
    if file.needs_topics and not node.has("topics"):
        node.at("topics").report("the topics to read", f"Add them, as in `topics: [{name}]`.")
    structure = _structure(node, values)
    _check_schema(node, values, "format", structure.format, file.has_registry)
    _check_schema(node, values, "key_format", structure.key_format, file.has_registry)
    _check_pattern(node, structure.format)
    _check_columns(node, structure, file.needs_topics)
    _check_envelope(node, values, structure.format)
    if not isinstance(time := values.get("time", StreamSpec.time), str):
        structure.check(node.at("time"), time)
    if file.forces_redact:
        values["redact"] = True
    else:
        check_secret(node, values, file.has_secret)
    context = StreamContext(
        structure,
        distinct_texts(values.get("topics", ())),
        values.get("windows", SketchSpec.windows),
        values.get("timezone", "UTC"),
        file.has_secret,
        values.get("redact"),
        file.forces_redact,
    )
    read = (
        read_sketch(title, entry, context) for title, entry in values.get("sketches", {}).items()
    )
    sketches = tuple(filter(None, read)) or _default_sketches(node, context)
    if "sample" in values:
        sketches = _sampled(node, sketches)
    alerts = stream_alerts(values.get("alerts", {}))
    stream = build(StreamSpec, values, name=name, sketches=sketches, alerts=alerts)
    for item, topic in values.get("topics", ()):
        if topic in stream.named_topics and not stream.reads(topic):
            item.report("a topic that exclude_topics lets through", "Remove it from one list.")
    return stream


def _sampled(node: Node, sketches: tuple[SketchSpec, ...]) -> tuple[SketchSpec, ...]:
    """Returns the sketches that a sample can answer, and reports others that the file names."""
    for sketch in sketches if node.has("sketches") else ():
        if not (kind := sketch.aggregator).takes_sample:
            remedy = f"{sample_refusal(sketch)} Move the sketch to a stream without `sample`."
            place = node.at("sketches").at(sketch.name).at("type")
            place.report("a type that a sample can answer", remedy, found=kind.type)
    return tuple(sketch for sketch in sketches if sketch.aggregator.takes_sample)


def sample_refusal(sketch: SketchSpec) -> str:
    """Returns why a sketch cannot be answered from a sample."""
    return (
        f"A sample misses most rare keys and repeats, so {sketch.aggregator.type} would be wrong."
    )


def _structure(node: Node, values: Values) -> RecordStructure:
    """Returns which parts the stream's records have, going by its formats and its pattern."""
    groups: dict[str, set[str]] | None = None if node.has("pattern") else {}
    return RecordStructure(
        values.get("format", None if node.has("format") else StreamSpec.format),
        values.get("key_format", None if node.has("key_format") else StreamSpec.key_format),
        enclosing_groups(values["pattern"]) if "pattern" in values else groups,
        tuple(name for _, name in values.get("columns", ())),
        node.has("time") and values.get("time") not in ("record", "arrival"),
    )


def read_conditions(node: Node, stream: StreamSpec) -> tuple[Condition, ...]:
    """Returns the conditions of a `where` for a stream's records, and reports its mistakes."""
    groups = enclosing_groups(stream.pattern) if stream.pattern else {}
    has_time = not isinstance(stream.time, str)
    structure = RecordStructure(stream.format, stream.key_format, groups, stream.columns, has_time)
    tests = WHERE.read(node) or []
    for entry, condition in tests:
        structure.check(entry, condition.field)
    return tuple(condition for _, condition in tests)


def _check_pattern(node: Node, format: str | None) -> None:
    """Reports a `pattern` on a stream whose format is not text."""
    if node.has("pattern") and format not in (None, "text"):
        remedy = (
            "Add `format: text`. For text inside a field, write a step in its place, as in "
            '`field: value.message | match("from (\\S+)")`.'
        )
        found = f"a pattern on the format {format}"
        node.at("pattern").report("it only on text", remedy, found=found)


def _check_columns(node: Node, structure: RecordStructure, reads_topics: bool) -> None:
    """Reports CSV's settings on another format, and columns that are lacking or repeated."""
    for setting in filter(node.has, ("columns", "delimiter")):
        if structure.format not in (None, "csv"):
            node.at(setting).report("it only on csv", "Add `format: csv`.", found=setting)
    if structure.format == "csv" and reads_topics and not node.has("columns"):
        remedy = "A topic has no header, so add them, as in `columns: [time, user]`."
        node.at("format").report("the names of the cells", remedy, found="csv alone")
    if len(set(structure.columns)) < len(structure.columns):
        node.at("columns").report("each name once", "Rename one.", found="a name twice")


def _check_schema(
    node: Node, values: Values, setting: str, encoding: str | None, has_registry: bool
) -> None:
    """Reports a missing or a needless schema for `setting`, which is format or key_format."""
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
    """Reports a `framing` or `split` that does not go with the format, or with the other."""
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


def _default_sketches(node: Node, stream: StreamContext) -> tuple[SketchSpec, ...]:
    """Returns the sketches of a stream that names none: hot and distinct record keys by topic."""
    selection = Selection(by=(("topic", FieldPath("topic")),), redact=bool(stream.redact))
    windows = in_timezone(stream.windows, stream.timezone)
    masks = stream.redact is not False
    sketches = (
        SketchSpec(name, kind.from_values({"by": selection.by}), selection, windows, masks=masks)
        for name, kind in (("keys", Frequency), ("distinct_keys", Cardinality))
    )
    return tuple(with_alerts(sketch, node, {}, stream.topics) for sketch in sketches)
