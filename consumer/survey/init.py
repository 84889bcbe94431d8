"""Writes the file. It quotes no value from a record, and no credential."""

import os
import re
import secrets
import sys
import textwrap
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import chain
from typing import Any

import numpy as np
import yaml

from consumer.config.kafka import MSK_PROPERTIES
from consumer.config.specs import Config, Selection, SketchSpec, StreamSpec
from consumer.fields import Composite, Field, FieldPath, First
from consumer.formats.catalog import FORMATS
from consumer.records import Batch, ColumnBatch, PickedBatch
from consumer.settings.fields import field_text, paths_of
from consumer.settings.nodes import is_private
from consumer.survey.encoding import Encoding, detect
from consumer.survey.init_picks import Pick, choose, unused
from consumer.survey.profile import SAMPLE_RECORDS, Kind, Profile, Sample
from consumer.types.cardinality import Cardinality

# How a topic's records are written, as the settings of a stream that can read them.

# The common and combined formats. Scanners send requests with neither a method nor a path.
# No sketch needs the agent, but it is the first thing to ask `explain` about a crawler.
_ACCESS_LOG = (
    r'^(?P<ip>\S+) \S+ .*?\[[^\]]+\] "(?:(?P<method>[A-Z]+) (?P<path>(?:[^\s"\\]|\\.)+))?'
    r'(?:[^"\\]|\\.)*" (?P<status>\d{3}) (?P<bytes>\d+|-)(?: "[^"]*" "(?P<agent>[^"]*))?'
)
_TRIED = 100
_TRIED_BYTES = 4096


@dataclass(frozen=True)
class Layout:
    settings: tuple[tuple[str, str], ...]
    """Those that are not at their default."""
    key: FieldPath
    value: FieldPath
    """With the steps that unwrap them."""
    notes: tuple[str, ...]
    """What could not be read, and what it would take."""

    def stream(self) -> StreamSpec:
        """One that reads the keys and the values whole."""
        sketches = tuple(
            SketchSpec(path.root, Cardinality.from_values({}), Selection(path))
            for path in (self.key, self.value)
        )
        return StreamSpec("sample", sketches, **dict(self.settings))  # type: ignore[arg-type]


def layout_of(batch: Batch, *, has_registry: bool) -> Layout:
    key, value = detect("key", batch), detect("value", batch)
    notes = ["The records have no keys."] if len(batch) and key is None else []
    if key and (lack := _lack(key, has_registry, "key_")):
        notes.append(f"The keys are counted as hex digits. {lack}")
        key = Encoding("hex")
    if value and (lack := _lack(value, has_registry, "")):
        notes.append(f"The values were not read. {lack}")
        value = None
    key, value = key or Encoding(StreamSpec.key_format), value or Encoding(StreamSpec.format)
    settings = {
        "format": value.format,
        "framing": value.framing,
        "split": value.split,
        "key_format": key.format,
    }
    if value.format == "text" and (lines := _access_log_lines(batch)):
        settings |= {"pattern": _ACCESS_LOG, "split": "lines" if lines > 1 else None}
    return Layout(
        tuple((n, text) for n, text in settings.items() if text and text != getattr(StreamSpec, n)),
        FieldPath("key", key.steps),
        FieldPath("value", value.steps),
        tuple(notes),
    )


def _lack(found: Encoding, has_registry: bool, prefix: str) -> str | None:
    if found.format is None:
        return f"They are binary; for Avro or Protobuf, set `{prefix}format` and `{prefix}schema`."
    if not FORMATS[found.format].needs_schema or (found.registry and has_registry):
        return None
    if found.registry:
        return f"They look like {found.format}; run init again with --schema-registry URL."
    framing = f", `framing: {found.framing}`" if found.framing else ""
    return (
        f"They look like {found.format}; set `{prefix}format: {found.format}`{framing} "
        f"and `{prefix}schema: FILE`."
    )


def _access_log_lines(batch: Batch) -> int:
    """The most lines in a value, if nearly all values are access logs. Otherwise 0."""
    values = [value[:_TRIED_BYTES] for value in batch.values[:_TRIED] if value]
    matches = [len(re.findall(_ACCESS_LOG.encode(), value, re.MULTILINE)) for value in values]
    return max(matches, default=0) if sum(map(bool, matches)) >= 0.8 * len(matches) else 0


# Puts topics of one shape together, and describes their fields.

_ALIKE = 0.8
_OF_A_CHANGE = ("before", "after")


@dataclass
class Shape:
    layout: Layout
    fields: list[FieldPath]
    batches: dict[str, Batch] = field(default_factory=dict)
    """By topic."""

    @property
    def name(self) -> str:
        """What the topics' names start with, if that is a whole word."""
        first, *others = self.batches
        starts = (first[: end.start()] for end in re.finditer(r"(?<=.)[._-]", first))
        shared = [start for start in starts if all(each.startswith(start) for each in others)]
        return shared[-1] if others and shared else first

    def takes(self, layout: Layout, fields: Sequence[FieldPath]) -> bool:
        shared, either = set(fields) & set(self.fields), {*fields, *self.fields}
        return layout == self.layout and len(shared) >= _ALIKE * len(either)

    def profiles(self, config: Config) -> list[Profile]:
        sample = Sample(self.layout.stream(), config, _mixed(list(self.batches.values())))
        table = sample.table(sample.fields)
        profiles = (Profile(field, table.column(field)) for field in _with_rows(sample.fields))
        return [profile for profile in profiles if profile.distinct]


def shapes_of(batches: Mapping[str, Batch], config: Config) -> list[Shape]:
    shapes: list[Shape] = []
    for topic, batch in batches.items():
        layout = layout_of(batch, has_registry=config.schema_registry is not None)
        fields = Sample(layout.stream(), config, batch).fields
        shape = next((each for each in shapes if each.takes(layout, fields)), None)
        if shape is None:
            shapes.append(shape := Shape(layout, fields))
        shape.batches[topic] = batch
    return shapes


def _mixed(batches: Sequence[Batch]) -> Batch:
    """An even part of each, so that together they are one sample's worth."""
    step = min(len(batches), sum(map(len, batches)) // (SAMPLE_RECORDS // 4) + 1)
    parts = [PickedBatch(batch, range(0, len(batch), step)) for batch in batches]
    keys, values, headers, topics, partitions = (
        list(chain.from_iterable(getattr(part, name) for part in parts))
        for name in ("keys", "values", "headers", "topics", "partitions")
    )
    times = np.concatenate([part.timestamps for part in parts])
    return ColumnBatch(keys, values, headers, topics, partitions, times)


def _with_rows(paths: Sequence[FieldPath]) -> list[Field]:
    """In Debezium's envelope a column is `after` the change, or for a delete `before` it."""
    starts = [path.until(-1) for path in paths if path.steps[-1:] == ("op",)]
    return list(dict.fromkeys(_of_changes(paths, starts[0]))) if starts else list(paths)


def _of_changes(paths: Sequence[FieldPath], start: FieldPath) -> Iterator[Field]:
    at = len(start.steps)
    rests = [path.steps[at:] if path.until(at) == start else () for path in paths]
    is_envelope = any(rest[:1] and rest[0] in _OF_A_CHANGE for rest in rests)
    for path, rest in zip(paths, rests, strict=True):
        if rest[1:] and rest[0] in _OF_A_CHANGE and all(type(step) is str for step in rest):
            yield First((start.then("after", *rest[1:]), start.then("before", *rest[1:])))
        elif not (is_envelope and rest[:1] in (("source",), ("transaction",))):
            yield path


_WIDTH = 100
_LISTED = 25
_SECRET = "SKETCHWATCH_SECRET"
_HEAD = """\
# Drafted by `sketchwatch init` from a sample of recent records. Edit it freely.
# `sketchwatch check -c FILE` tells what each sketch guarantees and costs."""
_WITHOUT_FIELDS = (
    Pick("partitions", "Is the load even?", {"type": "frequency", "field": "partition"}),
    Pick("sizes", "How large are the records?", {"type": "quantile", "field": "size"}),
)


@dataclass
class Draft:
    lines: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    """What the user should know before running it."""


def draft(batches: Mapping[str, Batch], config: Config) -> Draft:
    """`batches` has a sample of each topic, and `config` the connection that they came through."""
    notes: list[str] = []
    streams: list[str] = []
    names: set[str] = set()
    redacts = False
    for shape in shapes_of(batches, config):
        names.add(name := unused(shape.name, names))
        profiles = shape.profiles(config)
        picks = choose(profiles, by_topic=len(shape.batches) > 1)
        redacts |= any("redact" in pick.settings for pick in picks.sketches)
        others = [each for each in profiles if each.field not in picks.used]
        notes += (f"{name}: {note}" for note in _notes(shape))
        streams += ["", f"  {_yaml(name)}:", *_indented(4, _stream(shape, picks.sketches, others))]
    variables: list[str] = []
    lines = [_HEAD, *_connection(config, variables), *(_secret() if redacts else ())]
    if variables:
        notes.append(f"The file has no credentials. Before you run it, set {', '.join(variables)}.")
    return Draft([*lines, "streams:", *streams[1:]], notes)


def _connection(config: Config, variables: list[str]) -> Iterator[str]:
    kafka: dict[str, Any] = dict(config.kafka)
    for member, name in MSK_PROPERTIES.items():
        if setting := getattr(config.msk, member, None):
            kafka[name] = setting
    for section, properties in (("kafka", kafka), ("schema_registry", config.schema_registry)):
        if section == "kafka" and not properties:  # the sample came from files
            yield "kafka:\n  bootstrap.servers: ${KAFKA_BOOTSTRAP:-localhost:9092}"
        elif properties:
            yield f"{section}:"
        for name, value in (properties or {}).items():
            is_plain_url = name == "url" and "@" not in str(value)
            if is_private(f"{section}.{name}") and not is_plain_url:
                variables.append(re.sub(r"\W", "_", f"{section}.{name}").upper())
                yield f"  {name}: ${{{variables[-1]}}}"
            else:
                yield f"  {name}: {_yaml(value)}"


def _secret() -> Iterator[str]:
    if os.environ.get(_SECRET):
        yield f"secret: ${{{_SECRET}}}  # for `redact`"
    else:
        yield "# For `redact`. Move this random text into the variable before you share the file."
        yield f"secret: ${{{_SECRET}:-{secrets.token_hex(16)}}}"


def _notes(shape: Shape) -> tuple[str, ...]:
    if not any(map(len, shape.batches.values())):
        return ("There are no records yet, so this counts the record keys.",)
    return shape.layout.notes


def _stream(shape: Shape, picks: list[Pick], others: list[Profile]) -> Iterator[str]:
    for note in _notes(shape):
        yield from _comment(note)
    topics = _yaml(list(shape.batches))
    yield from textwrap.wrap(
        f"topics: {topics}",
        _WIDTH - 4,
        subsequent_indent="  ",
        break_on_hyphens=False,
        break_long_words=False,
    )
    yield from (f"{name}: {_yaml(text)}" for name, text in shape.layout.settings)
    yield "windows: [1m, 5m, 1h]"
    if any(map(len, shape.batches.values())):
        yield "sketches:"
        by = {"by": "topic"} if len(shape.batches) > 1 else {}
        for pick in picks or _WITHOUT_FIELDS:
            yield from _indented(2, _sketch(pick, pick.settings if picks else pick.settings | by))
    if others:
        yield "# Other fields:"
        yield from (f"#   {_described(each)}" for each in others[:_LISTED])
    if others[_LISTED:]:
        yield f"#   and {len(others) - _LISTED} more"


def _sketch(pick: Pick, settings: Mapping[str, Any]) -> Iterator[str]:
    yield from _comment(pick.reason)
    line = f"{_yaml(pick.name)}: {_yaml(settings)}"
    if len(line) <= _WIDTH - 6:
        yield line
    else:
        yield f"{_yaml(pick.name)}:"
        yield from (f"  {name}: {_yaml(value)}" for name, value in settings.items())


def _described(profile: Profile) -> str:
    facts = f"{profile.distinct} values" if profile.kind is Kind.CATEGORY else profile.kind.value
    if profile.present < 0.99:
        facts += f", present in {profile.present:.0%}"
    return f"{field_text(next(paths_of(profile.field)))}: {facts}"


def _comment(text: str) -> list[str]:
    return textwrap.wrap(text, _WIDTH - 6, initial_indent="# ", subsequent_indent="# ")


def _indented(width: int, lines: Iterator[str]) -> Iterator[str]:
    return (" " * width + line for line in lines)


def _yaml(value: Any) -> str:
    """On one line, and safe within brackets."""
    dumped = yaml.safe_dump(
        [_plain(value)], default_flow_style=True, width=sys.maxsize, sort_keys=False
    )
    return dumped.strip()[1:-1].replace("${", "$${")


def _plain(value: Any) -> Any:
    match value:
        case FieldPath():
            return field_text(value)
        case Composite(parts):
            return list(map(_plain, parts))
        case First(choices):
            return {"first": list(map(_plain, choices))}
        case dict():
            return {name: _plain(each) for name, each in value.items()}
    return value
