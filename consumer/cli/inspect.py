"""The commands `sketchwatch init` and `sketchwatch explain`."""

import json
import re
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import click

from consumer.cli.files import STANDARD_INPUT, InputFile
from consumer.cli.options import (
    LINES,
    Source,
    is_typed,
    parse_time_range,
    say,
    source_options,
    time_range_options,
    where_option,
    where_setting,
    with_progress,
)
from consumer.cli.scan import chosen_streams, of_topics
from consumer.config.load import Connection, from_flags, parse_where
from consumer.config.specs import Selection, SketchSpec, StreamSpec
from consumer.fields import FieldPath
from consumer.kafka.reader import RecentRecords
from consumer.keys import OTHER
from consumer.masking import CLEAR, Masker
from consumer.records import Batch, ColumnBatch
from consumer.runtime import UsageError
from consumer.settings.nodes import did_you_mean, listed
from consumer.survey.explain import Activity, GroupFilter, contrast
from consumer.survey.explain_report import document, lines
from consumer.survey.init import draft, first_records
from consumer.survey.init_picks import unused
from consumer.survey.sample import SAMPLE_BYTES, SAMPLE_RECORDS
from consumer.types.frequency import Frequency

_BYTES_OF_ALL_TOPICS = 6 * SAMPLE_BYTES
_TOPIC = FieldPath("topic")
_PARTITIONS = SketchSpec(
    "partitions",
    Frequency.from_values({}),
    Selection(FieldPath("partition"), by=(("topic", _TOPIC),)),
)


@click.command()
@source_options(without=("config", "redact"))
@click.option("--kcat", is_flag=True, help="The files hold the output of `kcat -J`.")
@click.argument("paths", nargs=-1, metavar="[PATH]...")
def init(source: Source, kcat: bool, paths: tuple[str, ...]) -> None:
    """Sample topics, and draft a configuration for them.

    In place of topics it can sample files, as `scan` reads them.
    """
    batches: dict[str, Batch]
    if paths:
        if is_typed("topic"):
            raise UsageError(f"{paths[0]} would be read as a file. Put -t before each topic.")
        config = from_flags(Connection(registry=source.connection.registry), [], settings={})
        batches = _first_records(paths, kcat)
    elif source.topics and source.connection != Connection():
        config = source.load({})
        records = RecentRecords(config.streams[0], config)
        records.require_topics()
        most_bytes = min(SAMPLE_BYTES, _BYTES_OF_ALL_TOPICS // len(records.topics))
        batches = {**records.last_of_each(SAMPLE_RECORDS, most_bytes)}
    else:
        raise UsageError("Give -b BROKERS and -t TOPIC, or files to sample.")
    text, notes = draft(batches, config)
    click.echo(text)
    say(*notes, err=True)


def _first_records(paths: Sequence[str], kcat: bool) -> dict[str, Batch]:
    """Samples the start of each file, by topic. Without --kcat, the file's name is the topic."""
    parts: defaultdict[str, list[Batch]] = defaultdict(list)
    for path in paths:
        stem = "input" if path == STANDARD_INPUT else Path(path).name.partition(".")[0]
        name = unused(re.sub(r"[^a-zA-Z0-9_-]", "_", stem) or "input", parts)
        file = InputFile(path)
        sample = first_records(file.kcat_records() if kcat else file.values(name))
        if not len(sample):
            raise UsageError(f"{path}: the file has no records.")
        for topic in dict.fromkeys(sample.topics):
            parts[topic].append(of_topics(sample, {topic}))
    return {
        topic: ColumnBatch.joining(*(first_records([part], shares=len(own)) for part in own))
        for topic, own in parts.items()
    }


@click.command()
@source_options()
@click.option("--stream", "stream_name", metavar="NAME", help="Needed if several have the sketch.")
@click.option(
    "--sketch",
    "sketch_name",
    metavar="NAME",
    default="keys",
    help="The sketch that counts the key.",
)
@click.option("--key", help="In clear text, or as its label shows it.")
@click.option("--field", multiple=True, type=LINES, help="With -t: in place of the record key.")
@click.option("--partition", type=click.IntRange(0), help="In place of --sketch and --key.")
@where_option
@time_range_options
@click.option("--json", "as_json", is_flag=True, help="Print a JSON document.")
def explain(
    source: Source,
    stream_name: str | None,
    sketch_name: str,
    key: str | None,
    field: tuple[str, ...],
    partition: int | None,
    where: tuple[str, ...],
    since: str | None,
    until: str | None,
    as_json: bool,
) -> None:
    """Tell what one key or partition was doing in a time range.

    --where also takes a `by` label of the sketch, with its value as the metrics show it.
    """
    if (key is None) == (partition is None):
        raise UsageError("Give either --key or --partition.")
    period = parse_time_range(since, until)
    if source.path and is_typed("field"):
        raise UsageError("With -c, the file's sketches have the fields. Leave out -c, or --field.")
    asked = {"sketches": {sketch_name: {"type": "frequency", "field": list(field)}}}
    config = source.load(asked if field else None)
    streams = chosen_streams(config, stream_name)
    if key is None:
        pairs = [(stream, _PARTITIONS) for stream in streams]
        sketch_name, key = _PARTITIONS.name, str(partition)
    else:
        pairs = [(stream, sketch) for stream in streams for sketch in stream.sketches]
    stream, sketch = _chosen_sketch(pairs, sketch_name)
    sketch, group = _narrowed(sketch, stream, where)
    records = RecentRecords(_of_wanted_topics(stream, sketch, group), config)
    records.require_topics()
    masker = Masker.of(config.secret, records.cluster_id) if sketch.masks else CLEAR
    activity = Activity(stream, sketch, config, key, group, masker, period.span)
    for batch in with_progress(records.since(period.start, period.stop), records, stream.name):
        activity.add(batch)
    report = document(activity, contrast(activity))
    if as_json:
        click.echo(json.dumps(report, indent=2))
    else:
        say(*lines(report, config.kafka["bootstrap.servers"]))


def _chosen_sketch(
    pairs: Sequence[tuple[StreamSpec, SketchSpec]], name: str
) -> tuple[StreamSpec, SketchSpec]:
    """Returns the one sketch that has this name, with its stream."""
    named = [(stream, sketch) for stream, sketch in pairs if sketch.name == name]
    if not named:
        names = list(dict.fromkeys(sketch.name for _, sketch in pairs))
        remedy = did_you_mean(name, names, likeness=0.8) or f"Choose {listed(names)}."
        raise UsageError(f"--sketch: there is no sketch {name!r}. {remedy}")
    if len(named) > 1:
        choices = listed(stream.name for stream, _ in named)
        raise UsageError(f"Several streams have {name}. Add --stream {choices}.")
    if named[0][1].selection.numeric:
        raise UsageError(f"--sketch: {name} measures numbers, and has no keys to explain.")
    return named[0]


def _narrowed(
    sketch: SketchSpec, stream: StreamSpec, where: Sequence[str]
) -> tuple[SketchSpec, GroupFilter]:
    """Applies --where: returns the sketch with its tests added, and the `by` labels it asks for."""
    group: GroupFilter = {}
    tests = []
    for text in where:
        label, equals, value = text.partition("=")
        if not (equals and label in sketch.labels):
            tests.append(text)
        elif value != OTHER:  # the records do not tell which groups the service had no room for
            group.setdefault(label, []).append(value)
    conditions = (*sketch.selection.where, *parse_where(where_setting(tests), stream))
    return replace(sketch, selection=replace(sketch.selection, where=conditions)), group


def _of_wanted_topics(stream: StreamSpec, sketch: SketchSpec, group: GroupFilter) -> StreamSpec:
    """Narrows a stream to the topics that --where names by a `by` label, so no others are read."""
    for label, field in sketch.selection.by:
        if field == _TOPIC and (topics := tuple(filter(stream.reads, group.get(label, ())))):
            return replace(stream, topics=topics)
    return stream
