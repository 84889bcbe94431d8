"""The commands `sketchwatch init` and `sketchwatch explain`."""

import json
import re
from collections.abc import Sequence
from pathlib import Path

import click

from consumer.cli.files import STANDARD_INPUT, InputFile
from consumer.cli.logs import printable, start_logging
from consumer.cli.options import (
    Source,
    is_typed,
    parse_time_range,
    source_options,
    time_range_options,
    with_progress,
)
from consumer.cli.scan import chosen_streams
from consumer.config.load import Connection, from_flags
from consumer.config.specs import Config, SketchSpec, StreamSpec
from consumer.kafka.reader import RecentRecords
from consumer.masking import CLEAR, Masker
from consumer.records import Batch, PickedBatch
from consumer.runtime import UsageError
from consumer.settings.nodes import did_you_mean, listed
from consumer.survey.explain import Activity, contrast
from consumer.survey.explain_report import document, lines
from consumer.survey.init import draft
from consumer.survey.profile import SAMPLE_BYTES, SAMPLE_RECORDS


@click.command()
@source_options(without=("config", "redact"))
@click.argument("paths", nargs=-1, metavar="[PATH]...")
def init(source: Source, paths: tuple[str, ...]) -> None:
    """Sample topics, and print a configuration that is worth running on them.

    In place of topics it can sample files that have one record value a line.
    """
    start_logging(level="warning")
    batches: dict[str, Batch]
    if paths:
        if is_typed("topic"):
            raise UsageError(f"{paths[0]} would be read as a file. Put -t before each topic.")
        config, batches = from_flags(Connection(), [], settings={}), _first_lines(paths)
    elif source.topics and source.connection != Connection():
        config = source.load({})
        records = RecentRecords(config.streams[0], config)
        records.require_topics()
        batches = {**records.last_of_each(SAMPLE_RECORDS, SAMPLE_BYTES)}
    else:
        raise UsageError("Give -b BROKERS and -t TOPIC, or files to sample.")
    drafted = draft(batches, config)
    click.echo("\n".join(drafted.lines))
    for note in drafted.notes:
        click.echo(printable(note), err=True)


def _first_lines(paths: Sequence[str]) -> dict[str, Batch]:
    """Returns the first lines of each file, as a sample of the topic of the file's name."""
    batches: dict[str, Batch] = {}
    for path in paths:
        stem = "input" if path == STANDARD_INPUT else Path(path).name.partition(".")[0]
        topic = re.sub(r"[^a-zA-Z0-9_-]", "_", stem) or "input"
        batch = next(InputFile(path).values(topic), None)
        if batch is None:
            raise UsageError(f"{path}: the file has no records.")
        batches[topic] = PickedBatch(batch, range(min(len(batch), SAMPLE_RECORDS)))
    return batches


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
@click.option("--key", required=True, help="In clear text, or as its label shows it.")
@time_range_options
@click.option("--json", "as_json", is_flag=True, help="Print a JSON document.")
def explain(
    source: Source,
    stream_name: str | None,
    sketch_name: str,
    key: str,
    since: str | None,
    until: str | None,
    as_json: bool,
) -> None:
    """Read a time range of the topics once, and tell what one key was doing."""
    start_logging(level="warning")
    period = parse_time_range(since, until)
    config = source.load()
    stream, sketch = _chosen_sketch(config, stream_name, sketch_name)
    records = RecentRecords(stream, config)
    records.require_topics()
    masker = Masker.of(config.secret, records.cluster_id) if sketch.masks else CLEAR
    activity = Activity(stream, sketch, config, key, masker, period.span)
    for batch in with_progress(records.since(period.start, period.stop), records, stream.name):
        activity.add(batch)
    report = document(activity, contrast(activity, config))
    if as_json:
        click.echo(json.dumps(report, indent=2))
    else:
        click.echo("\n".join(map(printable, lines(report, config.kafka["bootstrap.servers"]))))


def _chosen_sketch(
    config: Config, stream_name: str | None, name: str
) -> tuple[StreamSpec, SketchSpec]:
    """Returns the one sketch that the flags name, with its stream."""
    pairs = [(s, sketch) for s in chosen_streams(config, stream_name) for sketch in s.sketches]
    named = [(stream, sketch) for stream, sketch in pairs if sketch.name == name]
    if not named:
        names = list(dict.fromkeys(sketch.name for _, sketch in pairs))
        remedy = did_you_mean(name, names, likeness=0.8) or f"Choose {listed(names)}."
        raise UsageError(f"--sketch: there is no sketch {name!r}. {remedy}")
    if len(named) > 1:
        streams = listed(stream.name for stream, _ in named)
        raise UsageError(f"Several streams have the sketch {name}. Add --stream {streams}.")
    if named[0][1].selection.numeric:
        raise UsageError(f"--sketch: {name} measures numbers, and has no keys to explain.")
    return named[0]
