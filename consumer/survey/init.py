"""Drafts a configuration file from a sample of each topic.

Topics whose records are alike become one stream. The file quotes no value from a record, and no
credential. `init_picks` chooses the sketches.
"""

import os
import re
import secrets
import sys
import textwrap
from bisect import bisect_left
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import accumulate
from typing import Any

import yaml

from consumer.config.kafka import MSK_PROPERTIES
from consumer.config.specs import Config, Selection, SketchSpec, StreamSpec
from consumer.extract.extractor import Extractor
from consumer.fields import Call, Each, Field, FieldPath, First, Step, paths_of, with_steps
from consumer.formats.catalog import FORMATS
from consumer.masking import words_of
from consumer.records import Batch, ColumnBatch, PickedBatch
from consumer.settings.fields import field_text
from consumer.settings.nodes import is_private
from consumer.survey.encoding import UNNAMED, Encoding, detect, encoding_advice, layout_of
from consumer.survey.hints import KCAT_ADVICE, is_kcat_dump
from consumer.survey.init_picks import Chooser, unused
from consumer.survey.profile import SIZE, Kind, Profile
from consumer.survey.sample import SAMPLE_BYTES, SAMPLE_RECORDS, Sample, head_of
from consumer.types.cardinality import Cardinality


@dataclass(frozen=True)
class _Decoding:
    """A decoding is how a stream has to be set up to read a topic's records."""

    settings: dict[str, Any]
    """These are the stream's settings that are not at their default."""
    key: FieldPath
    value: FieldPath
    """Both paths have the steps that unwrap them."""
    notes: tuple[str, ...]
    """These say what could not be read, and what it would take."""
    header_lines: int = field(compare=False)

    def sample(self, batch: Batch, config: Config) -> Sample:
        """Returns a batch's first records, set up so that any field of key or value can be read."""
        sketches = tuple(
            SketchSpec(path.root, Cardinality.from_values({}), Selection(path))
            for path in (self.key, self.value)
        )
        extractor = Extractor(StreamSpec("sample", sketches, **self.settings), config)
        return Sample(extractor, head_of(batch, extractor))


def _decoding_of(batch: Batch, config: Config) -> _Decoding:
    """Guesses the stream settings that decode a topic's records, and notes what they can't read."""
    key, value = detect("key", batch), detect("value", batch)
    notes = ["The records have no keys."] if len(batch) and key is None else []
    if key and (advice := _schema_advice(FieldPath("key"), key, config)):
        notes.append(f"The keys are counted as hex digits. {advice}")
        key = Encoding("hex")
    if value and (advice := _schema_advice(FieldPath("value"), value, config)):
        notes.append(f"The values were not read. {advice}")
        value = None
    key, value = key or Encoding(StreamSpec.key_format), value or Encoding(StreamSpec.format)
    layout = layout_of(batch.values if value.format == "text" else ())
    settings = {"format": value.format, "framing": value.framing, "split": value.split}
    settings |= {"key_format": key.format, **layout.settings}
    if f"{UNNAMED}2" in layout.settings.get("columns", ()):
        notes.append("Name the `columns`, and add sketches of those that are no secret.")
    return _Decoding(
        {name: to for name, to in settings.items() if to and to != getattr(StreamSpec, name)},
        FieldPath("key", key.steps),
        FieldPath("value", value.steps),
        tuple(notes),
        layout.header_lines,
    )


def _schema_advice(path: FieldPath, found: Encoding, config: Config) -> str | None:
    """Returns what to do if the keys or values need a schema that `init` does not have."""
    needs_schema = found.format is None or FORMATS[found.format].needs_schema
    if not needs_schema or (found.registry and config.schema_registry):
        return None
    advice = f"They {encoding_advice(path, found, StreamSpec('sample', ()), config)}."
    return f"{advice} Or run init again with --schema-registry URL." if found.registry else advice


_SHARED_FIELDS = 0.8
_ROW_IMAGES = ("before", "after")


@dataclass
class _TopicGroup:
    """These are topics with the same encoding and similar fields, to be drafted as one stream."""

    decoding: _Decoding
    fields: list[FieldPath]
    batches: dict[str, Batch] = field(default_factory=dict)
    """This has the sample of each topic."""
    patterns: list[str] = field(default_factory=list)
    """The stream reads the topics that match these, now and later, apart from `excluded`."""
    excluded: list[str] = field(default_factory=list)

    @property
    def has_records(self) -> bool:
        return any(map(len, self.batches.values()))

    @property
    def topics(self) -> list[str]:
        """Returns the drafted `topics` setting: the regexes, and the topics that none matches."""
        matching = StreamSpec("", (), tuple(self.patterns))
        return [*self.patterns, *(name for name in self.batches if not matching.reads(name))]

    @property
    def name(self) -> str:
        """Returns a name for the stream: the words that start all its topics, or else the first."""
        first, *others = self.batches
        starts = (first[: end.start()] for end in re.finditer(r"(?<=.)[._-]", first))
        shared = [start for start in starts if all(each.startswith(start) for each in others)]
        return shared[-1] if others and shared else first

    def is_like(self, decoding: _Decoding, fields: Sequence[FieldPath]) -> bool:
        """Tells whether a topic with this decoding and these fields belongs in the same stream."""
        shared, either = set(fields) & set(self.fields), {*fields, *self.fields}
        return decoding == self.decoding and len(shared) >= _SHARED_FIELDS * len(either)

    def profiles(self, config: Config) -> list[Profile]:
        """Describes what each field of these topics holds, so that sketches can be chosen."""
        batches = self.batches.values()  # every nth record of each makes one sample
        step = min(len(batches), sum(map(len, batches)) // (SAMPLE_RECORDS // 4) + 1)
        parts = (PickedBatch(batch, range(0, len(batch), step)) for batch in batches)
        sample = self.decoding.sample(ColumnBatch.joining(*parts), config)
        table = sample.decoded(sample.fields)
        first = next(filter(None, table.column(sample.value).objects), None)
        scales = dict(_decimal_scales([first]))
        profiles = []
        for path in dict.fromkeys(_merging_changes(sample.fields)):
            profile = Profile(path, table.column(path))
            if steps := _reading_steps(profile, scales.get(profile.name)):
                readable = with_steps(path, *steps)
                profile = Profile(readable, table.column(readable))
            profiles.append(profile)
        return [profile for profile in profiles if profile.distinct]


def _reading_steps(profile: Profile, scale: int | None) -> tuple[Step, ...]:
    """Returns the transforms that a drafted field needs to turn its values into IPs or numbers."""
    if profile.addresses:
        return profile.addresses.steps
    if scale is not None and profile.kind is not Kind.NUMBER:
        return Call("base64"), Call("decimal", (scale,))
    # A field that only ever says 30s or 60s is a setting.
    number = profile.conversion("number") if profile.distinct > 3 else None
    if number and number.steps == (Call("duration"),):
        return number.steps
    if profile.is_named(SIZE) and profile.counts[b"-"]:  # an access log's zero
        return (Call("replace", ("^-$", "0")),)
    return ()


def _decimal_scales(documents: Sequence[Any]) -> Iterator[tuple[str, int]]:
    """Yields the name and scale of each decimal in the schemas that Kafka Connect embeds."""
    for document in documents:
        match document:
            case {"field": str(name), "parameters": {"scale": str(scale)}} if scale.isdecimal():
                yield words_of(name), int(scale)
            case {"schema": schema}:
                yield from _decimal_scales([schema])
            case {"fields": list(fields)}:
                yield from _decimal_scales(fields)


def _grouped(batches: Mapping[str, Batch], config: Config) -> list[_TopicGroup]:
    """Sorts sampled topics into sets whose records are alike, each to be drafted as one stream."""
    groups: list[_TopicGroup] = []
    for topic, sampled in batches.items():
        decoding = _decoding_of(sampled, config)
        batch = PickedBatch(sampled, range(decoding.header_lines, len(sampled)))
        fields = decoding.sample(batch, config).fields
        group = next((each for each in groups if each.is_like(decoding, fields)), None)
        if group is None:
            groups.append(group := _TopicGroup(decoding, fields))
        group.batches[topic] = batch
    for pattern in (each for stream in config.streams for each in stream.topics if each[0] == "^"):
        _keep_pattern(pattern, groups)
    return [group for group in groups if group.batches]


def _keep_pattern(pattern: str, groups: Sequence[_TopicGroup]) -> None:
    """Keeps a topic regex of `init -t` in the draft, so that topics made later are read too.

    The regex goes to the stream that has the most matching topics with records. Matching topics of
    other streams join that stream if they are all empty, and are otherwise excluded from it.
    """
    reads = StreamSpec("", (), (pattern,)).reads

    def topics_with_records(group: _TopicGroup) -> int:
        return sum(reads(topic) for topic, batch in group.batches.items() if len(batch))

    owner = max(groups, key=topics_with_records)
    others = [(g, topic) for g in groups if g is not owner for topic in g.batches if reads(topic)]
    owner.patterns.append(pattern)
    if any(len(group.batches[topic]) for group, topic in others):
        owner.excluded += (topic for _, topic in others)
    else:
        owner.batches |= {topic: group.batches.pop(topic) for group, topic in others}


def first_records(batches: Iterable[Batch], shares: int = 1) -> Batch:
    """Returns the first records that fit in a sample, or in one of `shares` equal parts of one."""
    parts: list[Batch] = []
    records, room = max(SAMPLE_RECORDS // shares, 1), SAMPLE_BYTES // shares
    for batch in batches:
        ends = list(accumulate(len(value or b"") for value in batch.values[:records]))
        parts.append(PickedBatch(batch, range(min(bisect_left(ends, room) + 1, len(ends)))))
        records, room = records - len(ends), room - max(ends, default=0)
        if min(records, room) <= 0:
            break
    return ColumnBatch.joining(*parts)


def _merging_changes(paths: Sequence[FieldPath]) -> Iterator[Field]:
    """Yields the fields to draft from, making one of a Debezium column's `before` and `after`.

    Each column is taken `after` the change or else `before` it, and the source is left out.
    """
    start = next((path.until(-1) for path in paths if path.steps[-1:] == ("op",)), None)
    if start is None:
        yield from paths
        return
    at = len(start.steps)
    rests = [path.steps[at:] if path.until(at) == start else () for path in paths]
    is_envelope = any(rest[:1] and rest[0] in _ROW_IMAGES for rest in rests)
    for path, rest in zip(paths, rests, strict=True):
        if rest[1:] and rest[0] in _ROW_IMAGES and Each.ELEMENT not in rest:
            yield First((start.then("after", *rest[1:]), start.then("before", *rest[1:])))
        elif not (is_envelope and rest[:1] in (("source",), ("transaction",))):
            yield path


_WIDTH = 100
_LISTED = 25
_SECRET = "SKETCHWATCH_SECRET"
_HEAD = """\
# Drafted by `sketchwatch init` from a sample of recent records. Edit it freely.
# `sketchwatch check -c FILE` tells what each sketch guarantees and costs."""


def draft(batches: Mapping[str, Batch], config: Config) -> tuple[str, list[str]]:
    """Drafts a configuration file for sampled topics and `config`'s connection, with user notes."""
    notes: list[str] = []
    streams: list[str] = []
    names: set[str] = set()
    redacts = False
    for group in _grouped(batches, config):
        names.add(name := unused(group.name, names))
        by_topic = len(group.batches) > 1 or bool(group.patterns)
        chooser = Chooser(group.profiles(config), by_topic=by_topic)
        chooser.choose(has_records=group.has_records)
        redacts |= any("redact" in pick.settings for pick in chooser.picks.values())
        notes += (f"{name}: {note}" for note in _notes(group))
        streams += ["", f"  {_yaml(name)}:", *(f"    {line}" for line in _stream(group, chooser))]
    variables: list[str] = []
    lines = [_HEAD, *_connection(config, variables)]
    if redacts:
        lines += _secret()
    if variables:
        notes.append(f"The file has no credentials. Before you run it, set {', '.join(variables)}.")
    return "\n".join([*lines, "streams:", *streams[1:]]), notes


def _connection(config: Config, variables: list[str]) -> Iterator[str]:
    """Yields the draft's `kafka` and `schema_registry` YAML, with variables for the credentials.

    The name of each such environment variable is added to `variables`.
    """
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
    """Yields the `secret` setting, with a new secret unless the environment has one."""
    if os.environ.get(_SECRET):
        yield f"secret: ${{{_SECRET}}}  # for `redact`"
    else:
        yield "# For `redact`. Move this random text into the variable before you share the file."
        yield f"secret: ${{{_SECRET}:-{secrets.token_hex(16)}}}"


def _notes(group: _TopicGroup) -> tuple[str, ...]:
    """Returns what the user should know about a stream, such as what could not be read."""
    if not group.has_records:
        return ("There are no records yet, so this counts the record keys.",)
    if is_kcat_dump(path.steps[0] for path in group.fields if path.steps):
        return (*group.decoding.notes, f"The records {KCAT_ADVICE}.")
    return group.decoding.notes


def _stream(group: _TopicGroup, chooser: Chooser) -> Iterator[str]:
    """Yields the YAML lines of a drafted stream, with a comment that lists its unused fields."""
    for note in _notes(group):
        yield from _comment(note)
    yield from _list("topics", group.topics)
    yield from _list("exclude_topics", group.excluded)
    yield from (f"{name}: {_yaml(text)}" for name, text in group.decoding.settings.items())
    yield "windows: [1m, 5m, 1h]"
    yield "sketches:"
    for name, (reason, settings) in chooser.picks.items():
        yield from (f"  {line}" for line in (*_comment(reason), *_sketch(name, settings)))
    if others := chooser.others:
        yield "# Other fields:"
        yield from (f"#   {_described(each)}" for each in others[:_LISTED])
    if others[_LISTED:]:
        yield f"#   and {len(others) - _LISTED} more"


def _list(setting: str, items: Sequence[str]) -> list[str]:
    """Returns the wrapped YAML lines of a setting that lists names, or none for an empty list."""
    text = f"{setting}: {_yaml(items)}" if items else ""
    return textwrap.wrap(
        text, _WIDTH - 4, subsequent_indent="  ", break_on_hyphens=False, break_long_words=False
    )


def _sketch(name: str, settings: dict[str, Any]) -> list[str]:
    """Returns the YAML lines of a drafted sketch, which are one line if its settings fit."""
    if len(line := f"{_yaml(name)}: {_yaml(settings)}") <= _WIDTH - 6:
        return [line]
    return [f"{_yaml(name)}:", *(f"  {each}: {_yaml(value)}" for each, value in settings.items())]


def _described(profile: Profile) -> str:
    """Returns a line on what a field holds, for the draft's comment that lists unused fields."""
    facts = f"{profile.distinct} values" if profile.kind is Kind.CATEGORY else profile.kind.value
    if profile.present < 0.99:
        facts += f", present in {profile.present:.0%}"
    return f"{field_text(next(paths_of(profile.field)))}: {facts}"


def _comment(text: str) -> list[str]:
    return textwrap.wrap(text, _WIDTH - 6, initial_indent="# ", subsequent_indent="# ")


def _yaml(value: Any) -> str:
    """Returns a value as YAML on one line, safe within brackets and from variable expansion."""
    dumped = yaml.safe_dump(
        [_plain(value)], default_flow_style=True, width=sys.maxsize, sort_keys=False
    )
    return dumped.strip()[1:-1].replace("${", "$${")


def _plain(value: Any) -> Any:
    """Converts a setting to plain values that YAML can dump, with field paths as their text."""
    match value:
        case FieldPath():
            return field_text(value)
        case First(choices):
            return {"first": _plain(choices)}
        case tuple():
            return list(map(_plain, value))
        case dict():
            return {_plain(name): _plain(each) for name, each in value.items()}
    return value
