"""`sketchwatch scan`."""

import gc
import json
import re
from bisect import bisect_left
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any

import click
from rich import box
from rich.console import Console
from rich.table import Table
from rich.text import Text

from consumer.cli.files import InputFile
from consumer.cli.logs import printable, start_logging
from consumer.cli.options import (
    LINES,
    Period,
    Source,
    is_typed,
    parse_period,
    period_options,
    source_options,
    with_progress,
)
from consumer.config.load import Connection, from_flags, load_file
from consumer.config.specs import Config, StreamSpec
from consumer.config.values import label_name
from consumer.extract.extractor import Extractor, extract_in_pieces
from consumer.formats.catalog import FORMATS
from consumer.kafka.reader import RecentRecords
from consumer.keys import Masker, label_of
from consumer.query.window import GroupResult, WindowResult
from consumer.records import Batch, ColumnCache, PickedBatch, Rows, Skip, within
from consumer.runtime import UsageError
from consumer.settings.fields import field_text, parse_path
from consumer.settings.nodes import Refusal, did_you_mean, listed
from consumer.survey.profile import name_of
from consumer.survey.skip_log import SkipWatch
from consumer.types.base import Aggregator, Output, SketchResult
from consumer.web.api import results_document
from consumer.windows.pane import Pane
from consumer.windows.plan import plan_stream
from consumer.windows.runs import CodedRows, RunBuilder

# A whole input as one window, for a scan.

# Fixed, so that a scan of the same input gives the same answer. `keyed` is for crafted input.
_SEED = 1


class WholeInput:
    def __init__(self, stream: StreamSpec, secret: bytes | None) -> None:
        self._name = stream.name
        self._secret = secret
        plan = plan_stream(stream, _SEED, secret)
        self._panes = {sketch.spec.name: Pane.merged(sketch, []) for sketch in plan.sketches}
        self._runs = {s.spec.name: RunBuilder(s.aggregator.hasher) for s in plan.sketches}

    def add(self, rows: Mapping[str, Rows]) -> None:
        cache: ColumnCache = {}
        for name, some in rows.items():
            self._count(name, self._runs[name].add(some, None, cache))

    def windows(self, cluster_id: str | None = None) -> tuple[WindowResult, ...]:
        for name, runs in self._runs.items():
            self._count(name, runs.drain())
        masker = Masker.of(self._secret, cluster_id)
        return tuple(
            WindowResult(self._name, "all", None, pane, masker) for pane in self._panes.values()
        )

    def _count(self, name: str, runs: Iterable[CodedRows]) -> None:
        for run in runs:
            pane = self._panes[name]
            pane = self._panes[name] = Pane.merged(pane.plan, [pane], run)
            self._runs[name].fit(pane.nbytes)


# What one stream's sketches have made of a scan so far.

_UNREADABLE = {Skip.MALFORMED, Skip.NO_MATCH}


class ScanTally:
    def __init__(self, stream: StreamSpec, config: Config) -> None:
        self.stream = stream
        self.records = 0
        self.skips: Counter[tuple[str, Skip]] = Counter()
        self.extractor = Extractor(stream, config)
        self.cluster_id: str | None = None
        """Of the records, so that keys are masked as the service masks them."""
        self._whole = WholeInput(stream, config.secret)
        self._watch = SkipWatch(self.extractor)
        self._latest: set[Skip] = set()

    def add(self, batch: Batch) -> None:
        self._latest = set()
        for piece, extracted in extract_in_pieces(self.extractor, batch):
            self._whole.add(extracted.rows)
            self.records += extracted.records
            self.skips += extracted.skips
            self._latest.update(reason for _, reason in extracted.skips)
            self._watch.note(piece, extracted)

    def first_unreadable(self, batch: Batch) -> int | None:
        """The first record of the latest batch that is malformed, or that the pattern misses."""
        wanted = self._latest & (_UNREADABLE if self.stream.pattern else {Skip.MALFORMED})

        def has_one(last: int) -> bool:
            pieces = extract_in_pieces(self.extractor, PickedBatch(batch, range(last + 1)))
            return any(reason in wanted for _, some in pieces for _, reason in some.skips)

        return bisect_left(range(len(batch)), True, key=has_one) if wanted else None

    def windows(self) -> tuple[WindowResult, ...]:
        return self._whole.windows(self.cluster_id)

    def skips_of(self, sketch: str) -> Counter[Skip]:
        return Counter({why: count for (name, why), count in self.skips.items() if name == sketch})

    def advice(self) -> Iterator[str]:
        """To be asked once, after the last batch."""
        return self._watch.findings(final=True)


# Feeds a scan from files or topics, with progress on a terminal.


def scan_lines(tallies: Sequence[ScanTally], files: Sequence[InputFile]) -> None:
    if len(tallies) > 1:
        names = listed([tally.stream.name for tally in tallies])
        raise UsageError(f"Say which stream these files are for: --stream {names}.")
    stream = tallies[0].stream
    if FORMATS[stream.format].is_binary:
        raise UsageError(
            f"Stream {stream.name} is {stream.format}, and binary records cannot be read from "
            "lines. Use --since, or --kcat with a dump."
        )
    topic = next(iter(stream.named_topics), stream.name)
    problem = (
        "does not match the pattern" if stream.pattern else "is not one whole JSON value in UTF-8"
    )
    for file in files:
        place = None
        for batch in with_progress(file.values(topic), file, file.name):
            tallies[0].add(batch)
            if place is None and (record := tallies[0].first_unreadable(batch)) is not None:
                place = printable(file.place(record))
        if place:
            click.echo(f"{place}: the line {problem}. All such lines were skipped.", err=True)


def scan_dumps(
    tallies: Sequence[ScanTally], files: Sequence[InputFile], period: Period | None
) -> None:
    """Each stream takes the records of its topics, or all of them if it names none."""
    unread: set[str] = set()
    for file in files:
        for dumped in with_progress(file.kcat_records(), file, file.name):
            batch = dumped if period is None else _during(dumped, period)
            topics = set(batch.topics)
            taken: set[str] = set()
            for tally in tallies:
                own = set(filter(tally.stream.reads, topics)) if tally.stream.topics else topics
                if own:
                    tally.add(batch if own == topics else _of_topics(batch, own))
                taken |= own
            unread |= topics - taken
    if unread:
        names = printable(", ".join(sorted(unread)))
        click.echo(
            f"Left out the records of topics that no chosen stream reads: {names}.", err=True
        )


def scan_topics(tallies: Sequence[ScanTally], config: Config, period: Period) -> None:
    stretches = [RecentRecords(tally.stream, config) for tally in tallies]
    for stretch in stretches:
        stretch.require_topics()
    for tally, stretch in zip(tallies, stretches, strict=True):
        tally.cluster_id = stretch.cluster_id
        batches = stretch.since(period.start, period.stop)
        for batch in with_progress(batches, stretch, tally.stream.name):
            tally.add(batch)


def _during(batch: Batch, period: Period) -> Batch:
    inside = within(batch.timestamps, period.start, period.stop)
    return PickedBatch(batch, inside.nonzero()[0].tolist())


def _of_topics(batch: Batch, topics: set[str]) -> Batch:
    return PickedBatch(
        batch, [index for index, topic in enumerate(batch.topics) if topic in topics]
    )


# A scan without a file: flags as the settings of one stream.

_TESTS = {"!=": "ne", ">=": "gte", "<=": "lte", "==": "eq", "=": "eq", ">": "gt", "<": "lt"}
_TESTS |= {"~": "matches"}
_OPERATOR = re.compile("|".join(_TESTS))
_LAYOUT = ("format", "key_format", "pattern")


def question_options(command: Callable[..., None]) -> Callable[..., None]:
    several: dict[str, Any] = {"multiple": True, "type": LINES, "metavar": "FIELD"}
    options = (
        click.option("--field", **several, help="What to count. Several make one key."),
        click.option(
            "--where",
            multiple=True,
            type=LINES,
            metavar="FIELD=VALUE",
            help="Only such records; also != > >= < <= and ~ for a pattern. May repeat.",
        ),
        click.option("--by", **several, help="Answer for each value of this field. May repeat."),
        click.option("--weight", metavar="FIELD", help="Add this up, in place of counting."),
        click.option("--format", metavar="NAME", help="Of the values.  [default: json]"),
        click.option("--key-format", metavar="NAME", help="Of the keys.  [default: text]"),
        click.option("--pattern", metavar="REGEX", help="For text: its named groups are fields."),
    )
    for option in reversed(options):
        command = option(command)
    return command


def stream_settings(flags: dict[str, Any]) -> dict[str, Any] | None:
    """None if no flag is given."""
    if not any(flags.values()):
        return None
    shared = {
        "field": list(flags["field"]) or "key",
        "where": _conditions(flags["where"]),
        "by": _labels(flags["by"]),
    }
    shared = {name: setting for name, setting in shared.items() if setting}
    weight = {"weight": flags["weight"]} if flags["weight"] else {}
    layout = {name: flags[name] for name in _LAYOUT if flags[name]}
    return {
        **({"format": "text"} if flags["pattern"] else {}),
        **layout,
        "sketches": {
            "top": {"type": "frequency", **shared, **weight},
            "distinct": {"type": "cardinality", **shared},
        },
    }


def _conditions(texts: Sequence[str]) -> dict[str, dict[str, Any]]:
    where: dict[str, dict[str, Any]] = {}
    for field, test, value in map(_condition, texts):
        tests = where.setdefault(field, {})
        if test in ("eq", "ne"):
            tests.setdefault(test, []).append(value)
        elif tests.setdefault(test, value) != value:
            raise UsageError(f"--where: {field} has the same test twice. Leave one out.")
    return where


def _condition(text: str) -> tuple[str, str, str]:
    """The operator is the first that a whole field comes before, as a field may hold one too."""
    splits = [
        (text[: match.start()].strip(), _TESTS[match[0]], text[match.end() :].strip())
        for match in _OPERATOR.finditer(text)
    ]
    for split in splits:
        with suppress(Refusal):
            parse_path(split[0])
            return split
    if not splits:
        raise UsageError("--where needs a test, as in value.tenant=acme or 'value.status>=500'.")
    return splits[-1]  # refused with the other mistakes


def _labels(fields: Sequence[str]) -> dict[str, str]:
    labels: dict[str, str] = {}
    for text in fields:
        name = "by"
        with suppress(Refusal):  # refused with the other mistakes
            name = label_name(name_of(parse_path(text)))
        labels[f"{name}_{len(labels) + 1}" if name in labels else name] = text
    return labels


# A scan's results for people. Keys go through `label_of`, and nothing is read as markup.

_WIDTH_OF_A_PIPE = 10_000  # one line for each key, so that grep finds it


def print_results(tallies: Sequence[ScanTally], top: int | None) -> None:
    console = Console(markup=False, emoji=False, highlight=False)
    if not console.is_terminal:
        console.width = _WIDTH_OF_A_PIPE
    for tally in tallies:
        console.print(Text(f"{tally.stream.name}: {tally.records:,} records", "bold"))
        for view in tally.windows():
            console.print(Text(f"\n{view.sketch.name}", "bold"), f"({_subject(view)})")
            groups = view.results(top)
            if groups:
                console.print(_table(view, groups))
            for caveat in _caveats(view, groups, top):
                console.print(caveat)
            if skips := tally.skips_of(view.sketch.name).most_common():
                console.print("Skipped:", ", ".join(f"{n:,} {reason}" for reason, n in skips))
        if tally is not tallies[-1]:
            console.print()


def _caveats(view: WindowResult, groups: Sequence[GroupResult], top: int | None) -> Iterator[str]:
    results = [group.result for group in groups]
    if any(group.partial for group in groups):
        yield "* may have lost records to __other__; raise max_groups"
    if own := list(view.sketch.aggregator.caveats(results)):
        yield from own
    elif {result.top for result in results if result.volume} == {()} and not top:
        yield "No key is heavy enough to show. --top 10 shows the heaviest anyway."


def _subject(view: WindowResult) -> str:
    selection = view.sketch.selection
    words = f"{view.sketch.aggregator.type} of {field_text(selection.key)}"
    if selection.partner is not None:
        words += f" over {field_text(selection.partner)}"
    return words + (f", weighted by {field_text(selection.weight)}" if selection.weight else "")


def _table(view: WindowResult, groups: Sequence[GroupResult]) -> Table:
    rows = [_rows(view.sketch.aggregator, group.result) for group in groups]
    headings = list(dict.fromkeys(heading for some in rows for heading in some[0]))
    table = Table(box=box.SIMPLE_HEAD, show_edge=False)
    for label in view.sketch.labels:
        table.add_column(label, overflow="fold")
    for heading in headings:
        table.add_column(heading, justify="left" if heading == "key" else "right", overflow="fold")
    for group, some in zip(groups, rows, strict=True):
        labels = [value + "*" * group.partial for value in group.labels.values()]
        for row in some:
            table.add_row(*map(Text, labels + [row.get(heading, "") for heading in headings]))
    return table


def _rows(spec: Aggregator[Any], result: SketchResult) -> list[dict[str, str]]:
    totals = _cells(spec.outputs, result)
    rows = [
        dict.fromkeys(totals, "") | {"key": label_of(item.key)} | _cells(spec.key_outputs, item)
        for item in result.top or ()
    ]
    return [rows[0] | totals, *rows[1:]] if rows else [totals]


def _cells(outputs: Sequence[Output], result: object) -> dict[str, str]:
    return {
        " ".join([output.column.heading, *own.values()]): output.column.text(value)
        for output in outputs
        if output.column
        for own, value in output.samples(result)
    }


@click.command()
@source_options()
@click.option("--stream", "stream_name", metavar="NAME", help="Only this stream of the file.")
@period_options
@question_options
@click.option("--kcat", is_flag=True, help="The files hold the output of `kcat -J`.")
@click.option("--top", type=click.IntRange(1, 10**9), help="Show this many keys, however light.")
@click.option("--json", "as_json", is_flag=True, help="Print the document of /api/v1/results.")
@click.argument("paths", nargs=-1, metavar="[PATH]...")
def scan(
    source: Source,
    stream_name: str | None,
    since: str | None,
    until: str | None,
    kcat: bool,
    top: int | None,
    as_json: bool,
    paths: tuple[str, ...],
    **question: Any,
) -> None:
    """Sketch files or a stretch of topics once, and print the results.

    A file has one record value a line. - is standard input, and .gz is read as it is.
    Either -c FILE or --field says what to count.
    """
    start_logging(level="warning")
    settings = stream_settings(question)
    if settings is not None:
        if is_typed("config"):
            raise UsageError("With -c, the file says what to count. Leave out -c, or --field etc.")
        source = replace(source, path=None)
    is_timed = is_typed("since") or is_typed("until")
    if not paths and (kcat or not (since or until or source.topics)):
        raise UsageError("Give files to read (- is standard input), or --since 1h to read topics.")
    if paths and is_timed and not kcat:
        raise UsageError("Lines have no timestamps, so --since and --until need Kafka or --kcat.")
    period = parse_period(since, until)
    config = _for_files(source, settings, kcat) if paths else source.load(settings)
    tallies = [ScanTally(stream, config) for stream in chosen_streams(config, stream_name)]
    files = list(map(InputFile, paths))
    gc.freeze()  # a batch is thousands of short-lived objects, none in a cycle
    gc.set_threshold(50_000)
    if not paths:
        scan_topics(tallies, config, period)
    elif kcat:
        scan_dumps(tallies, files, period if is_timed else None)
    else:
        scan_lines(tallies, files)
    _report(tallies, top, as_json)


def _for_files(source: Source, settings: dict[str, Any] | None, kcat: bool) -> Config:
    if any(map(is_typed, ("brokers", "topic", "properties", "client_file"))):
        raise UsageError("-b, -t, -X and -F are for reading Kafka. Leave them out to read files.")
    registry = Connection(registry=source.connection.registry)
    if source.path is not None:
        return load_file(source.path, registry, needs_kafka=False, redact=source.redact)
    if not kcat and (settings is None or settings["sketches"]["top"]["field"] == "key"):
        raise UsageError("Say what to count, with -c FILE or with --field value.NAME.")
    return from_flags(registry, [], source.redact, settings or {})


def chosen_streams(config: Config, name: str | None) -> list[StreamSpec]:
    streams = [stream for stream in config.streams if name in (None, stream.name)]
    if not streams:
        names = [stream.name for stream in config.streams]
        remedy = did_you_mean(name or "", names) or f"Choose {listed(names)}."
        raise UsageError(f"--stream: there is no stream {name!r}. {remedy}")
    return streams


def _report(tallies: Sequence[ScanTally], top: int | None, as_json: bool) -> None:
    if as_json:
        windows = [window for tally in tallies for window in tally.windows()]
        document = results_document(windows, sum(tally.records for tally in tallies), top)
        document["skipped"] = [
            {"stream": tally.stream.name, "sketch": sketch, "reason": reason, "count": count}
            for tally in tallies
            for (sketch, reason), count in sorted(tally.skips.items())
        ]
        click.echo(json.dumps(document, indent=2))
    else:
        print_results(tallies, top)
    for tally in tallies:
        for line in tally.advice():
            click.echo(printable(line), err=True)
