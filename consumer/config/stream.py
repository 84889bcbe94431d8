"""Reads one entry of `streams`, and checks the rules that span several settings."""

from dataclasses import replace

from consumer.config.alerts import STREAM_ALERTS, stream_alerts
from consumer.config.sketch import REFUSED, FileContext, check_field, check_secret, read_sketch
from consumer.config.specs import Selection, SketchSpec, StreamSpec
from consumer.config.values import TIMEZONE, WINDOWS
from consumer.formats.catalog import FORMATS
from consumer.formats.framing import FRAMINGS, SPLITS
from consumer.settings.nodes import Node, listed, parse_yaml
from consumer.settings.parsers import Section, Values, build, declared_settings, named

_SCHEMA_FORMATS = [name for name, format in FORMATS.items() if format.needs_schema]
_DEFAULT_SKETCHES = """
keys: {type: frequency, by: topic}
distinct_keys: {type: cardinality, by: topic}
"""
_STAND_INS = {"format": REFUSED, "key_format": REFUSED, "pattern": REFUSED, "time": Selection.key}
"""These replace a setting that was reported, so that one mistake gets one message."""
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


def read_stream(name: str, node: Node, file: FileContext) -> StreamSpec | None:
    """Returns the stream's spec and reports its mistakes. Returns None if it holds no settings."""
    values = STREAM.parser.read(node)
    if values is None:
        return None
    if file.needs_topics and not node.has("topics"):
        node.at("topics").report("the topics to read", f"Add them, as in `topics: [{name}]`.")
    values = {each: _STAND_INS[each] for each in filter(node.has, _STAND_INS)} | values
    if file.forces_redact:
        values["redact"] = True
    else:
        check_secret(node, values, file.has_secret)
    alerts = stream_alerts(values.get("alerts", {}))
    stream = build(StreamSpec, values, name=name, sketches=(), alerts=alerts)
    for item, topic in values.get("topics", ()):
        if topic in stream.named_topics and not stream.reads(topic):
            item.report("a topic that exclude_topics lets through", "Remove it from one list.")
    _check_schema(node, values, "format", stream.format, file.has_registry)
    _check_schema(node, values, "key_format", stream.key_format, file.has_registry)
    _check_text_formats(node, stream, file.needs_topics)
    _check_envelope(node, values, stream.format)
    if not isinstance(stream.time, str):
        check_field(node.at("time"), stream.time, stream)

    # What is reported of a default sketch stays with the tree that it is parsed into, unread.
    entries = values.get("sketches") or parse_yaml(_DEFAULT_SKETCHES, "", node.folder).entries()
    sketches = []
    for title, entry in entries.items():
        sketch = read_sketch(title, entry, stream, values, file)
        if sketch and stream.sample and not sketch.aggregator.takes_sample:
            remedy = f"{sample_refusal(sketch)} Move the sketch to a stream without `sample`."
            found = sketch.aggregator.type
            entry.at("type").report("a type that a sample can answer", remedy, found=found)
        elif sketch:
            sketches.append(sketch)
    return replace(stream, sketches=tuple(sketches))


def sample_refusal(sketch: SketchSpec) -> str:
    """Returns why a sketch cannot be answered from a sample."""
    return (
        f"A sample misses most rare keys and repeats, so {sketch.aggregator.type} would be wrong."
    )


def _check_text_formats(node: Node, stream: StreamSpec, reads_topics: bool) -> None:
    """Reports the settings of text or CSV on another format, and lacking or repeated columns."""
    if node.has("pattern") and stream.format not in (REFUSED, "text"):
        remedy = (
            "Add `format: text`. For text inside a field, write a step in its place, as in "
            '`field: value.message | match("from (\\S+)")`.'
        )
        found = f"a pattern on the format {stream.format}"
        node.at("pattern").report("it only on text", remedy, found=found)
    for setting in filter(node.has, ("columns", "delimiter")):
        if stream.format not in (REFUSED, "csv"):
            node.at(setting).report("it only on csv", "Add `format: csv`.", found=setting)
    if stream.format == "csv" and reads_topics and not node.has("columns"):
        remedy = "A topic has no header, so add them, as in `columns: [time, user]`."
        node.at("format").report("the names of the cells", remedy, found="csv alone")
    if len(set(stream.columns)) < len(stream.columns):
        node.at("columns").report("each name once", "Rename one.", found="a name twice")


def _check_schema(
    node: Node, values: Values, setting: str, encoding: str, has_registry: bool
) -> None:
    """Reports a missing or a needless schema for `setting`, which is format or key_format."""
    name = setting.replace("format", "schema")
    if encoding in _SCHEMA_FORMATS and not (node.has(name) or has_registry):
        remedy = f"Add a `schema_registry` section with its url, or `{name}: FILE` to the stream."
        node.at(setting).report("a schema for it", remedy, found=f"{encoding} alone")
    elif node.has(name) and encoding not in (REFUSED, *_SCHEMA_FORMATS):
        found = f"a schema for the format {encoding}"
        node.at(name).report(
            f"it only for {listed(_SCHEMA_FORMATS)}", f"Set `{setting}`.", found=found
        )
    elif encoding == "avro" and name in values and values[name].message:
        node.at(name).at("message").report("no message, as only protobuf has them", "Remove it.")


def _check_envelope(node: Node, values: Values, format: str) -> None:
    """Reports a `framing` or `split` that does not go with the format, or with the other."""
    if "framing" in values and "split" in values:
        node.at("split").report("only one of them", "Remove one.", found="both framing and split")
    for setting, envelopes in (("framing", FRAMINGS), ("split", SPLITS)):
        if format == REFUSED or not (envelope := envelopes.get(values.get(setting, ""))):
            continue
        found = f"{values[setting]} on the format {format}"
        if format not in envelope.formats:
            expected = f"it only for {listed(envelope.formats)}"
            node.at(setting).report(expected, "Set `format`.", found=found)
        elif format in envelope.needs_schema_file and not node.has("schema"):
            remedy = "Add `schema: FILE`, with the schema that wrote the records."
            node.at(setting).report("a schema file for it", remedy, found=found)
