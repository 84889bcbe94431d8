"""Holds what several commands share: options, the variables that stand for them, and output."""

import re
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from datetime import datetime, time, timedelta
from functools import wraps
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

import click
from click.core import ParameterSource
from rich.console import Console
from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn, TimeRemainingColumn

from consumer.cli.files import InputFile
from consumer.config.load import Connection, from_flags, load_file
from consumer.config.specs import Config
from consumer.kafka.interface import Fetched
from consumer.kafka.reader import RecentRecords
from consumer.keys import printable
from consumer.records import Batch
from consumer.runtime import HOUR, SECOND, UsageError, wall_clock
from consumer.settings.fields import parse_path
from consumer.settings.nodes import SettingError, is_private
from consumer.settings.parsers import duration_remedy, parse_duration

_Command = Callable[..., None]
_FILE = click.Path(path_type=Path)


class _Lines(click.types.StringParamType):
    """This option type takes one value from each line of a variable, as values may hold spaces."""

    def split_envvar_value(self, rv: str) -> list[str]:
        return [line.strip() for line in rv.splitlines() if line.strip()]


LINES = _Lines()

_OPTIONS = {
    "config": click.option("-c", "--config", type=_FILE, metavar="FILE", help="The YAML file."),
    "brokers": click.option(
        "-b", "--brokers", "--bootstrap-server", metavar="HOST:PORT,...", help="The Kafka brokers."
    ),
    "topic": click.option(
        "-t", "--topic", multiple=True, help="A topic, without a file. May repeat."
    ),
    "properties": click.option(
        "-X",
        "--property",
        "properties",
        type=LINES,
        multiple=True,
        metavar="NAME=VALUE",
        help="A librdkafka property. May repeat.",
    ),
    "client_file": click.option(
        "-F",
        "--command-config",
        "client_file",
        type=_FILE,
        metavar="FILE",
        help="The properties of kcat or of a Java client.",
    ),
    "schema_registry": click.option(
        "--schema-registry", metavar="URL", help="For Avro and Protobuf."
    ),
    "redact": click.option(
        "--redact", is_flag=True, help="Store and show only a keyed digest of each key."
    ),
}


@dataclass(frozen=True)
class Source:
    """A source says where the configuration comes from: a file, flags, or both."""

    path: Path | None
    connection: Connection
    topics: tuple[str, ...]
    redact: bool

    @property
    def flags(self) -> list[str]:
        """Returns flags, less credentials, that give a command this configuration in any folder."""
        connection = self.connection
        has_login = "@" in (connection.registry or "")
        pairs = [
            ("-c", self.path and self.path.absolute()),
            ("-b", connection.brokers),
            *(("-t", topic) for topic in self.topics),
            ("-F", connection.client_file and connection.client_file.absolute()),
            *(
                ("-X", pair)
                for pair in connection.properties
                if not is_private(f"kafka.{pair.partition('=')[0]}")
            ),
            ("--schema-registry", None if has_login else connection.registry),
        ]
        flags = [text for flag, value in pairs if value for text in (flag, str(value))]
        return [*flags, "--redact"] if self.redact else flags

    def load(self, settings: Mapping[str, Any] | None = None) -> Config:
        """Returns the configuration. `settings` are those of the stream that reads `topics`."""
        if self.path is None:
            if not self.topics or self.connection == Connection():
                raise UsageError("Give a file with -c FILE, or both -b BROKERS and -t TOPIC.")
            config = from_flags(self.connection, self.topics, self.redact, settings)
            # A quick look must not replace the state of a file's sketches.
            return replace(config, state=replace(config.state, path=config.state.path / "adhoc"))
        if self.topics:
            raise UsageError("-t cannot be used with -c. Name the topics in the file.")
        return load_file(self.path, self.connection, redact=self.redact)


def source_options(*, without: Collection[str] = ()) -> Callable[[_Command], _Command]:
    """Returns a decorator that gives a command -c, -b, -t and so on, as one `Source` argument."""

    def decorate(command: _Command) -> _Command:
        @wraps(command)
        def with_source(**values: Any) -> None:
            command(_source({name: values.pop(name, None) for name in _OPTIONS}), **values)

        decorated: _Command = with_source
        for name, option in reversed(_OPTIONS.items()):
            decorated = decorated if name in without else option(decorated)
        return decorated

    return decorate


def _source(values: Mapping[str, Any]) -> Source:
    """Builds a `Source` from the options. A typed -c or -t overrules a variable for the other."""
    path, topics = values["config"], values["topic"] or ()
    if path and topics:
        # A container image names a file that may not be mounted. A file may use SKETCHWATCH_TOPIC.
        if not is_typed("config") and (is_typed("topic") or not path.exists()):
            path = None
        elif not is_typed("topic"):
            topics = ()
    connection = Connection(
        values["brokers"], values["properties"], values["client_file"], values["schema_registry"]
    )
    return Source(path, connection, topics, bool(values["redact"]))


def is_typed(name: str) -> bool:
    """Returns whether an option is on the command line, and not from a variable or a default."""
    return click.get_current_context().get_parameter_source(name) is ParameterSource.COMMANDLINE


def with_variables(command: click.Command) -> click.Command:
    """Lets SKETCHWATCH_LOG_LEVEL stand for --log-level, and so on, in every command alike."""
    for option in command.params:
        # A variable that was left set must never delete anything, or make a count an estimate.
        if isinstance(option, click.Option) and option.name not in ("to_delete", "sample"):
            names = (flag[2:].upper().replace("-", "_") for flag in option.opts if flag[1] == "-")
            option.envvar = [f"SKETCHWATCH_{name}" for name in names]
    return command


# --where: tests such as value.status>=500.

_TESTS = {"!=": "ne", ">=": "gte", "<=": "lte", "==": "eq", "=": "eq", ">": "gt", "<": "lt"}
_TESTS |= {"~": "matches"}
_OPERATOR = re.compile("|".join(_TESTS))

where_option = click.option(
    "--where",
    multiple=True,
    type=LINES,
    metavar="FIELD=VALUE",
    help="Only such records; also != > >= < <= and ~ for a pattern. May repeat.",
)


def where_setting(texts: Sequence[str]) -> dict[str, dict[str, Any]]:
    """Converts the --where flags to the `where` setting as a configuration file would have it."""
    where: dict[str, dict[str, Any]] = {}
    for field, test, value in map(_condition, texts):
        tests = where.setdefault(field, {})
        if test in ("eq", "ne"):
            tests.setdefault(test, []).append(value)
        elif tests.setdefault(test, value) != value:
            raise UsageError(f"--where: {field} has the same test twice. Leave one out.")
    return where


def _condition(text: str) -> tuple[str, str, str]:
    """Splits a --where into field, test and value, at the first operator after a valid field."""
    splits = [
        (text[: match.start()].strip(), _TESTS[match[0]], text[match.end() :].strip())
        for match in _OPERATOR.finditer(text)
    ]
    for split in splits:
        with suppress(SettingError):
            parse_path(split[0])
            return split
    if not splits:
        raise UsageError("--where needs a test, as in value.tenant=acme or 'value.status>=500'.")
    return splits[-1]  # its invalid field is reported when the setting is validated


# --since and --until: durations, clock times and ISO 8601.

_DEFAULT_SINCE = "15m"
_CLOCK = re.compile(r"(\d\d?):(\d\d.*)")
_OVERNIGHT = 12 * HOUR
"""An --until clock time before --since means the next day, if the range is then at most this."""


class TimeRange(NamedTuple):
    """A time range is what --since and --until ask for, in milliseconds since 1970."""

    start: int
    stop: int | None
    """With None, reading goes on to the end, whatever the records' timestamps say."""
    now: int

    @property
    def span(self) -> range:
        """Returns the milliseconds of the range that are not in the future."""
        return range(self.start, self.now if self.stop is None else min(self.stop, self.now))


def time_range_options(command: _Command) -> _Command:
    """Adds --since and --until to a command."""
    since = f"How long ago, a clock time or ISO 8601.  [default: {_DEFAULT_SINCE}]"
    command = click.option("--until", metavar="TIME", help="Likewise.  [default: now]")(command)
    return click.option("--since", metavar="TIME", help=since)(command)


def parse_time_range(since: str | None, until: str | None, now: int | None = None) -> TimeRange:
    """Returns the time range of --since and --until, or raises UsageError."""
    now = wall_clock() if now is None else now
    start, stop = _moment("--since", since or _DEFAULT_SINCE, now), None
    if until is not None and start <= now:
        stop = _moment("--until", until, now)
        length = parse_duration(since or _DEFAULT_SINCE)
        is_ago = since is not None and parse_duration(until) is not None  # --since 2h --until 1h
        if length is not None and not is_ago:
            start = stop - length
        elif length is None and (clock := _clock(until)):
            stop = _on_day_of(start, clock)
            if stop <= start and _on_day_of(start, clock, 1) - start <= _OVERNIGHT:
                stop = _on_day_of(start, clock, 1)
        if stop <= max(start, 0):
            raise UsageError("--until must come after --since.")
    if start >= now:
        raise UsageError("--since must lie in the past.")
    return TimeRange(max(start, 0), stop, now)


def _moment(flag: str, text: str, now: int) -> int:
    """Parses --since or --until to epoch ms. 14:00 is the latest such time, local by default."""
    if (length := parse_duration(text)) is not None:
        return now - length
    if clock := _clock(text):
        today = _on_day_of(now, clock)
        return today if today <= now else _on_day_of(now, clock, -1)
    with suppress(ValueError, OverflowError):
        return max(round(datetime.fromisoformat(text).timestamp() * SECOND), 0)
    raise UsageError(
        f"{flag}: {text!r} is no duration, clock time (14:00) or ISO 8601 time "
        f"(2026-06-01T14:00Z). {duration_remedy(text)}"
    )


def _clock(text: str) -> time | None:
    """Returns the time of day in text such as 9:30 or 14:00Z, or None for any other text."""
    with suppress(ValueError):
        if match := _CLOCK.fullmatch(text):
            return time.fromisoformat(f"{match[1]:0>2}:{match[2]}")
    return None


def _on_day_of(moment: int, clock: time, days_later: int = 0) -> int:
    """Returns the time at which the clock reads `clock` on the day of `moment`, or days later."""
    day = datetime.fromtimestamp(moment / SECOND, clock.tzinfo).date() + timedelta(days_later)
    return round(datetime.combine(day, clock).timestamp() * SECOND)


# Output. Nothing in a line is read as markup, or can steer the terminal.

_WIDTH_OF_A_PIPE = 10_000  # one line for each row of a table, so that grep finds it
_Batch = TypeVar("_Batch", bound=Batch | Fetched)


def say(*lines: str, err: bool = False) -> None:
    """Prints lines on standard output, or with `err` on standard error."""
    for line in lines:
        click.echo(printable(line), err=err)


def plain_console() -> Console:
    """Returns a console that prints text as it is."""
    console = Console(markup=False, emoji=False, highlight=False)
    if not console.is_terminal:
        console.width = _WIDTH_OF_A_PIPE
    return console


def with_progress(
    batches: Iterable[_Batch], source: InputFile | RecentRecords, name: str
) -> Iterator[_Batch]:
    """Yields the batches, and shows a progress bar if standard error is a terminal."""
    console = Console(stderr=True)
    text = TextColumn("{task.description}: {task.fields[records]:,} records", markup=False)
    columns = (text, BarColumn(), TaskProgressColumn(), TimeRemainingColumn())
    quiet = not console.file.isatty()
    with Progress(*columns, console=console, transient=True, disable=quiet) as progress:
        task = progress.add_task(printable(name), total=None, records=0)
        records = 0
        for batch in batches:
            records += len(batch.records if isinstance(batch, Fetched) else batch)
            progress.update(task, completed=source.position, total=source.size, records=records)
            yield batch
