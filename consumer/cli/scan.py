"""Implements `sketchwatch scan`, which sketches files or a time range of topics once."""

import gc
import json
from bisect import bisect_left
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any

import click
from rich import box
from rich.table import Table
from rich.text import Text

from consumer.cli.files import InputFile
from consumer.cli.options import (
    LINES,
    Source,
    TimeRange,
    is_typed,
    parse_time_range,
    plain_console,
    say,
    source_options,
    time_range_options,
    where_option,
    where_setting,
    with_progress,
)
from consumer.config.load import Connection, from_flags, load_file
from consumer.config.specs import Config, StreamSpec
from consumer.config.stream import sample_refusal
from consumer.extract.extractor import Extractor, extract_in_pieces, stream_paths
from consumer.formats.catalog import FORMATS
from consumer.formats.flat import CsvHeader
from consumer.kafka.interface import MessageBatch, Visit
from consumer.kafka.reader import RecentRecords
from consumer.kafka.sampler import Weights, plan_visits
from consumer.keys import label_of, printable
from consumer.masking import Masker
from consumer.query.window import GroupResult, WindowResult
from consumer.records import Batch, ColumnCache, PickedBatch, Skip, within
from consumer.runtime import UsageError
from consumer.settings.fields import field_text, label_name, parse_path
from consumer.settings.nodes import SettingError, did_you_mean, listed
from consumer.state.checkpoint import Partition
from consumer.survey.profile import name_of
from consumer.survey.skip_log import Tally, skips_text
from consumer.types.base import Aggregator, Output, SketchResult
from consumer.web.documents import results_document
from consumer.windows.plan import plan_stream
from consumer.windows.writer import PaneBuffer, in_counting_order

# The seed is fixed, so that the same input gives the same answer. `keyed` is for crafted input.
_SEED = 1
_PROBLEMS = {
    "json": "is not one whole JSON value in UTF-8",
    "csv": "has an unclosed quote, or not one cell for each column",
    "logfmt": "has an unclosed quote, or no name=value",
}


class StreamScan:
    """This counts the records of one stream into one pane for each sketch, whatever their time."""

    def __init__(self, stream: StreamSpec, config: Config) -> None:
        self.stream = stream
        self.tally = Tally(Extractor(stream, config))
        self.cluster_id: str | None = None
        """With the id of the records' cluster, keys are masked as the service masks them."""
        self._secret = config.secret
        plan = plan_stream(stream, _SEED, config.secret)
        self._buffers = {sketch.spec.name: PaneBuffer(sketch) for sketch in plan.sketches}
        self._counted = [sketch.spec for sketch in in_counting_order(plan.sketches)]

    def use_header(self, header: CsvHeader) -> None:
        """Reads the next records by this CSV header's columns, as each file may have its own."""
        stream = replace(self.stream, columns=header.columns, delimiter=header.delimiter)
        if stream != self.tally.extractor.stream:
            self.tally.extractor = Extractor(stream, self.tally.extractor.config)
            self.tally.judge()

    def add(self, batch: Batch, visits: Mapping[Partition, Visit] | None = None) -> set[Skip]:
        """Adds a batch to the sketches, and returns the reasons for which any records were skipped.

        If the batch is a sample, `visits` has the offsets that were read and those they stand for.
        """
        reasons: set[Skip] = set()
        for piece, extracted in self.tally.extract(batch):
            cache: ColumnCache = {}
            weights = None
            if visits is not None and isinstance(batch, MessageBatch):
                weights = Weights(batch.between(piece.start, piece.stop), visits)
            for sketch in self._counted:
                rows, origins = extracted.rows[sketch.name], extracted.origins[sketch.name]
                rows = weights.applied(rows, origins, sketch.selection) if weights else rows
                self._buffers[sketch.name].add(rows, None, 0, cache)
            reasons.update(reason for _, reason in extracted.skips)
        return reasons

    def first_skipped(self, batch: Batch, reasons: set[Skip]) -> int:
        """Returns the index of the batch's first record that is skipped for one of the reasons."""

        def has_one(last: int) -> bool:
            """Tells whether any record up to the index `last` is skipped for one of the reasons."""
            pieces = extract_in_pieces(self.tally.extractor, PickedBatch(batch, range(last + 1)))
            return any(reason in reasons for _, some in pieces for _, reason in some.skips)

        return bisect_left(range(len(batch)), True, key=has_one)

    def windows(self) -> tuple[WindowResult, ...]:
        """Returns each sketch's result for all that was added."""
        masker = Masker.of(self._secret, self.cluster_id)
        return tuple(
            WindowResult(self.stream.name, "all", None, buffer.total(), masker)
            for buffer in self._buffers.values()
        )


def _scan_lines(scans: Sequence[StreamScan], files: Sequence[InputFile]) -> None:
    """Sketches files that hold record values, and reports the first unreadable line of each."""
    if len(scans) > 1:
        names = listed([scanned.stream.name for scanned in scans])
        raise UsageError(f"Say which stream these files are for: --stream {names}.")
    stream = scans[0].stream
    if FORMATS[stream.format].is_binary:
        raise UsageError(
            f"Stream {stream.name} is {stream.format}, and binary records cannot be read from "
            "lines. Use --since, or --kcat with a dump."
        )
    topic = next(iter(stream.named_topics), stream.name)
    unreadable = {Skip.MALFORMED, Skip.WRONG_WIDTH}
    problem = _PROBLEMS.get(stream.format, "cannot be decoded")
    if stream.pattern:
        unreadable, problem = {Skip.MALFORMED, Skip.NO_MATCH}, "does not match the pattern"
    for file in files:
        place = header = None
        if stream.format == "csv":
            scans[0].use_header(header := _csv_header(file, stream))
            if header.delimiter == ";" and (number := file.doubtful_number()):
                remedy = "If the mark separates thousands, save the file without such marks."
                doubt = f"{number} is read as a number with three decimals"
                say(f"{file.name}: {doubt}. {remedy}", err=True)
        batches = file.values(topic, header, may_be_json=stream.format == "json")
        for batch in with_progress(batches, file, file.name):
            reasons = scans[0].add(batch) & unreadable
            if reasons and place is None:
                place = file.place(scans[0].first_skipped(batch, reasons))
        if place:
            say(f"{place}: the line {problem}. All such lines were skipped.", err=True)


def _csv_header(file: InputFile, stream: StreamSpec) -> CsvHeader:
    """Finds the CSV file's header with the columns that sketches read, or else uses `columns`."""
    paths = [path for path in stream_paths(stream) if path.root == "value" and path.steps]
    wanted = {path.steps[0] for path in paths if isinstance(path.steps[0], str)}
    if header := file.csv_header(stream.delimiter, wanted or stream.columns):
        if repeated := [name for name in wanted if header.columns.count(name) > 1]:
            raise UsageError(f"{file.name}: the header has {repeated[0]!r} twice. Rename one.")
        return header
    if stream.columns:
        return CsvHeader(stream.delimiter or ",", stream.columns, 0)
    found = file.csv_header(stream.delimiter)
    names = found.columns if found else ()
    lacking = min(wanted.difference(names), default="")
    what = f"no header with a column {lacking!r}" if lacking else "no header"
    remedy = did_you_mean(lacking, names) or "If it has no header at all, give --columns."
    raise UsageError(printable(f"{file.name}: found {what}. {remedy}"))


def _scan_dumps(
    scans: Sequence[StreamScan], files: Sequence[InputFile], time_range: TimeRange | None
) -> None:
    """Sketches `kcat -J` dumps. A stream takes the records of its topics, or all if it has none."""
    unread: set[str] = set()
    for file in files:
        for dumped in with_progress(file.kcat_records(), file, file.name):
            batch: Batch = dumped
            if time_range is not None:
                inside = within(dumped.timestamps, time_range.start, time_range.stop)
                batch = PickedBatch(dumped, inside.nonzero()[0])
            topics = set(batch.topics)
            taken: set[str] = set()
            for scanned in scans:
                own = set(filter(scanned.stream.reads, topics)) if scanned.stream.topics else topics
                if own:
                    scanned.add(batch if own == topics else of_topics(batch, own))
                taken |= own
            unread |= topics - taken
    if names := ", ".join(sorted(unread)):
        say(f"Left out the records of topics that no chosen stream reads: {names}.", err=True)


def of_topics(batch: Batch, topics: Collection[str]) -> Batch:
    """Returns the batch's records of these topics."""
    return PickedBatch(batch, [at for at, topic in enumerate(batch.topics) if topic in topics])


def _scan_topics(scans: Sequence[StreamScan], config: Config, time_range: TimeRange) -> None:
    """Reads a time range of each stream's topics from Kafka, or a sample, into its sketches."""
    readers = [RecentRecords(scanned.stream, config) for scanned in scans]
    for reader in readers:
        reader.require_topics()
    for scanned, reader in zip(scans, readers, strict=True):
        scanned.cluster_id = reader.cluster_id
        if rate := scanned.stream.sample:
            ranges = reader.offsets_between(time_range.start, time_range.stop)
            visits = reader.visit(list(plan_visits(ranges, rate)), rate)
            for fetched in with_progress(visits, reader, scanned.stream.name):
                scanned.add(fetched.records, fetched.visits)
        else:
            batches = reader.since(time_range.start, time_range.stop)
            for batch in with_progress(batches, reader, scanned.stream.name):
                scanned.add(batch)


# Without -c, flags such as --field and --where become the settings of one stream.

_ENCODING_FLAGS = ("format", "key_format", "pattern", "delimiter")
_FIELDS: dict[str, Any] = {"multiple": True, "type": LINES, "metavar": "FIELD"}


def _stream_settings(flags: dict[str, Any], top: int | None) -> dict[str, Any] | None:
    """Returns the settings of the stream that the flags describe, or None if none is given."""
    if not any(flags.values()):
        return None
    shared = {
        "field": list(flags["field"]) or "key",
        "where": where_setting(flags["where"]),
        "by": _labels(flags["by"]),
    }
    shared = {name: setting for name, setting in shared.items() if setting}
    frequency = {"type": "frequency", **shared}
    if flags["weight"]:
        frequency["weight"] = flags["weight"]
    if top and top > 1000:  # a sketch holds 1 / epsilon keys by name, which is 1,000 by default
        frequency["epsilon"] = str(max(1 / top, 1e-6))
    settings = {name: flags[name] for name in _ENCODING_FLAGS if flags[name]}
    if flags["pattern"]:
        settings.setdefault("format", "text")
    if flags["columns"]:
        settings["columns"] = flags["columns"].replace(", ", ",").split(",")
    settings["sketches"] = {"top": frequency, "distinct": {"type": "cardinality", **shared}}
    return settings


def _labels(fields: Sequence[str]) -> dict[str, str]:
    """Converts the --by flags to a sketch's `by` setting, with a label name made up for each."""
    labels: dict[str, str] = {}
    for text in fields:
        name = "by"
        with suppress(SettingError):  # an invalid field is reported when `by` is validated
            name = label_name(name_of(parse_path(text)))
        labels[f"{name}_{len(labels) + 1}" if name in labels else name] = text
    return labels


# The results are printed as tables. Keys go through `label_of`, and nothing is read as markup.


def _print_results(scans: Sequence[StreamScan], top: int | None) -> None:
    """Prints a table for each sketch, with its caveats and skips under it."""
    console = plain_console()
    for scanned in scans:
        console.print(Text(f"{scanned.stream.name}: {scanned.tally.records:,} records", "bold"))
        for window in scanned.windows():
            console.print(Text(f"\n{window.sketch.name}", "bold"), f"({_subject(window)})")
            groups = window.results(top)
            if groups:
                console.print(_table(window, groups))
            for caveat in _caveats(window, groups, top):
                console.print(caveat)
            if skips := scanned.tally.skips_of(window.sketch.name):
                console.print("Skipped:", skips_text(skips))
        if scanned is not scans[-1]:
            console.print()


def _caveats(window: WindowResult, groups: Sequence[GroupResult], top: int | None) -> Iterator[str]:
    """Yields the notes that go under a sketch's table."""
    results = [group.result for group in groups]
    if (least := min((g.sampled_ratio or 1 for g in groups), default=1)) < 1:
        share = f"{'as little as ' if len(groups) > 1 else ''}{least * 100:.2g}%"
        yield f"Scaled from a sample of {share}. The bounds hold 99 times in 100."
    if any(group.partial for group in groups):
        yield "* may have lost records to __other__; raise max_groups"
    if own := list(window.sketch.aggregator.caveats(results)):
        yield from own
    elif {result.top for result in results if result.volume} == {()} and not top:
        yield "No key is heavy enough to show. --top 10 shows the heaviest anyway."


def _subject(window: WindowResult) -> str:
    """Returns what a sketch measures, as in "frequency of value.ip"."""
    selection = window.sketch.selection
    words = f"{window.sketch.aggregator.type} of {field_text(selection.key)}"
    if selection.partner is not None:
        words += f" over {field_text(selection.partner)}"
    if selection.weight is not None:
        words += f", weighted by {field_text(selection.weight)}"
    return words


def _table(window: WindowResult, groups: Sequence[GroupResult]) -> Table:
    """Returns a sketch's results, with a column for each `by` label and for each value."""
    rows = [_rows(window.sketch.aggregator, group.result) for group in groups]
    headings = list(dict.fromkeys(heading for some in rows for heading in some[0]))
    table = Table(box=box.SIMPLE_HEAD, show_edge=False)
    for label in window.sketch.labels:
        table.add_column(label, overflow="fold")
    for heading in headings:
        table.add_column(heading, justify="left" if heading == "key" else "right", overflow="fold")
    for group, some in zip(groups, rows, strict=True):
        labels = [f"{value}*" if group.partial else value for value in group.labels.values()]
        for row in some:
            table.add_row(*map(Text, labels + [row.get(heading, "") for heading in headings]))
    return table


def _rows(spec: Aggregator[Any], result: SketchResult) -> list[dict[str, str]]:
    """Returns the table rows of one sketch result: one per top key, with totals in the first."""
    totals = _cells(spec.outputs, result)
    rows = [
        dict.fromkeys(totals, "") | {"key": label_of(item.key)} | _cells(spec.key_outputs, item)
        for item in result.top or ()
    ]
    return [rows[0] | totals, *rows[1:]] if rows else [totals]


def _cells(outputs: Sequence[Output], result: object) -> dict[str, str]:
    """Returns the texts of a result's values, by the headings of their columns."""
    return {
        " ".join([output.column.heading, *own.values()]): output.column.text(value)
        for output in outputs
        if output.column
        for own, value in output.samples(result)
    }


@click.command()
@source_options()
@click.option("--stream", "stream_name", metavar="NAME", help="Only this stream of the file.")
@time_range_options
@click.option("--field", **_FIELDS, help="What to count. Several make one key.")
@where_option
@click.option("--by", **_FIELDS, help="Answer for each value of this field. May repeat.")
@click.option("--weight", metavar="FIELD", help="Add this up, in place of counting.")
@click.option("--format", metavar="NAME", help="Of the values.  [default: json]")
@click.option("--key-format", metavar="NAME", help="Of the keys.  [default: text]")
@click.option("--pattern", metavar="REGEX", help="For text: its named groups are fields.")
@click.option("--columns", metavar="A,B", help="For csv that has no header.")
@click.option("--delimiter", metavar="CHAR", help="For csv. A file's header shows it.")
@click.option(
    "--sample", type=click.IntRange(1), metavar="N", help="Read at most N records a second."
)
@click.option("--kcat", is_flag=True, help="The files hold the output of `kcat -J`.")
@click.option("--top", type=click.IntRange(1, 10**9), help="Show this many keys, however light.")
@click.option("--json", "as_json", is_flag=True, help="Print the document of /api/v1/results.")
@click.argument("paths", nargs=-1, metavar="[PATH]...")
def scan(
    source: Source,
    stream_name: str | None,
    since: str | None,
    until: str | None,
    sample: int | None,
    kcat: bool,
    top: int | None,
    as_json: bool,
    paths: tuple[str, ...],
    **question: Any,
) -> None:
    """Print the sketches of files, or of a time range of topics.

    A file holds lines, CSV or JSON. - is standard input, and .gz is read as it is.
    Either -c FILE or --field says what to count.
    """
    settings = _stream_settings(question, top)
    if settings is not None:
        if is_typed("config"):
            raise UsageError("With -c, the file says what to count. Leave out -c, or --field etc.")
        source = replace(source, path=None)
    is_timed = is_typed("since") or is_typed("until")
    if not paths and (kcat or not (since or until or source.topics)):
        raise UsageError("Give files to read (- is standard input), or --since 1h to read topics.")
    if paths and is_timed and not kcat:
        raise UsageError("Lines have no timestamps, so --since and --until need Kafka or --kcat.")
    if paths and sample:
        raise UsageError("--sample is for reading Kafka. Files are always read completely.")
    time_range = parse_time_range(since, until)
    config = _for_files(source, settings, kcat) if paths else source.load(settings)
    streams = chosen_streams(config, stream_name)
    if sample:
        streams = [_sampled(stream, sample) for stream in streams]
    scans = [StreamScan(stream, config) for stream in streams]
    files = list(map(InputFile, paths))
    gc.freeze()  # a batch is thousands of short-lived objects, none in a cycle
    gc.set_threshold(50_000)
    if not paths:
        _scan_topics(scans, config, time_range)
    elif kcat:
        _scan_dumps(scans, files, time_range if is_timed else None)
    else:
        _scan_lines(scans, files)
    _report(scans, top, as_json)


def _sampled(stream: StreamSpec, rate: int) -> StreamSpec:
    """Limits a stream to `rate` records a second, and drops the sketches that need every record."""
    for sketch in stream.sketches:
        if not sketch.aggregator.takes_sample:
            say(f"Left out {sketch.name}. {sample_refusal(sketch)}", err=True)
    if not (sketches := tuple(each for each in stream.sketches if each.aggregator.takes_sample)):
        raise UsageError(f"--sample leaves stream {stream.name} with no sketch.")
    return replace(stream, sample=rate, sketches=sketches)


def _for_files(source: Source, settings: dict[str, Any] | None, kcat: bool) -> Config:
    """Returns the configuration for a scan of files, which needs no brokers."""
    if any(map(is_typed, ("brokers", "topic", "properties", "client_file"))):
        raise UsageError("-b, -t, -X and -F are for reading Kafka. Leave them out to read files.")
    registry = Connection(registry=source.connection.registry)
    if source.path is not None:
        return load_file(source.path, registry, needs_kafka=False, redact=source.redact)
    if not kcat and (settings is None or settings["sketches"]["top"]["field"] == "key"):
        raise UsageError("Say what to count, with -c FILE or with --field value.NAME.")
    return from_flags(registry, [], source.redact, settings or {})


def chosen_streams(config: Config, name: str | None) -> list[StreamSpec]:
    """Returns the stream that --stream names, or all streams if it is not given."""
    streams = [stream for stream in config.streams if name in (None, stream.name)]
    if not streams:
        names = [stream.name for stream in config.streams]
        remedy = did_you_mean(name or "", names) or f"Choose {listed(names)}."
        raise UsageError(f"--stream: there is no stream {name!r}. {remedy}")
    return streams


def _report(scans: Sequence[StreamScan], top: int | None, as_json: bool) -> None:
    """Prints the results, and then the hints on standard error."""
    if as_json:
        windows = [window for scanned in scans for window in scanned.windows()]
        document = results_document(windows, sum(scanned.tally.records for scanned in scans), top)
        document["skipped"] = [
            {"stream": scanned.stream.name, "sketch": sketch, "reason": reason, "count": count}
            for scanned in scans
            for (sketch, reason), count in sorted(scanned.tally.skips.items())
        ]
        click.echo(json.dumps(document, indent=2))
    else:
        _print_results(scans, top)
    for scanned in scans:
        say(*scanned.tally.hints(), err=True)
