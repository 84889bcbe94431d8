"""What to tell a user about records that a sketch skips or may misread. No value is quoted."""

import re
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from datetime import UTC, datetime
from functools import lru_cache
from itertools import islice
from typing import Any, Literal, cast

import numpy as np

from consumer.columns.column import CODES, Column, mask_of
from consumer.columns.steps import apply, networks_of, wrappers
from consumer.columns.times import times_of, written_time
from consumer.config.specs import Condition, Config, Selection, StreamSpec
from consumer.extract.extractor import Extractor
from consumer.extract.paths import selection_paths, stream_paths
from consumer.extract.table import Decoders, Table, decoders_for
from consumer.fields import Call, Each, Field, FieldPath, Step
from consumer.formats.catalog import FORMATS, Side
from consumer.formats.decoder import Steps
from consumer.records import (
    MAX_DEPTH,
    MAX_KEY_BYTES,
    MAX_LIST_LENGTH,
    MAX_RECORD_BYTES,
    Batch,
    Skip,
    Times,
)
from consumer.runtime import HOUR, MINUTE, NO_TIME
from consumer.settings.fields import field_text, paths_of, step_text
from consumer.survey.encoding import Encoding, detect, is_text

# Sentences that name what values look like, and the setting or step that reads them.
#
# They never quote a value.

Wanted = Literal["key", "number", "address"]

_SAMPLE = 200
_FORMAT_NAMES = {
    "json": "JSON",
    "text": "plain text",
    "avro": "Avro",
    "protobuf": "Protobuf",
    "msgpack": "MessagePack",
    "int32": "4-byte numbers",
    "int64": "8-byte numbers",
    "uuid": "UUIDs of 16 bytes",
}
_ENVELOPE_NAMES = {
    "glue": "in AWS Glue's frame",
    "apicurio": "in Apicurio's frame",
    "single-object": "in the single-object frame",
    "delimited": "with a length before each message",
    "container": "in container files",
    "lines": "with a record on each line",
}
_STEP_NAMES = {"gzip": "compressed", "base64": "in base64", "bytes": "with other bytes attached"}
# The branches of a union in Avro's JSON, OpenTelemetry's AnyValue, and MongoDB's extended JSON.
_WRAPPER = re.compile(r"(string|int|long|float|double|boolean|bool|bytes)(Value)?|\$\w+")
_ADDRESS_NAME = re.compile(r"addr|(?<![a-z])ip|Ip|IP")
_BASE64 = re.compile(rb"(?=.*[A-Z=])(?:[\w+/]{4})*(?:[\w+/]{4}|[\w+/]{3}=|[\w+/]{2}==)")
_TIME_LAYOUTS = ("%Y%m%d", "%Y%m%d%H", "%Y%m%d%H%M", "%Y%m%d%H%M%S", "%b %d %H:%M:%S", "days")
_LIKELY_YEARS = [datetime(year, 1, 1, tzinfo=UTC).timestamp() * 1000 for year in (2001, 2100)]


def encoding_hint(
    path: FieldPath, found: Encoding, stream: StreamSpec, config: Config
) -> str | None:
    """As "look like Avro …; set `format: avro`". None if the stream is set up for them."""
    is_key = path.root == "key"
    prefix = "key_" * is_key
    format = stream.key_format if is_key else stream.format
    has_file = (stream.key_schema if is_key else stream.schema) is not None
    if found.format is None or (has_file and found == Encoding("protobuf")):
        return None  # Avro with no frame can look like anything
    needs_schema = FORMATS[found.format].needs_schema
    # Apicurio can answer as a Schema Registry.
    registry = found.registry or (found[:2] == ("avro", "apicurio") and config.schema_registry)
    changes = [f"set `{prefix}format: {found.format}`"] * (found.format != format)
    for setting in () if is_key else ("framing", "split"):
        if (needed := getattr(found, setting)) != getattr(stream, setting):
            changes.append(f"set `{setting}: {needed}`" if needed else f"remove `{setting}`")
    if needs_schema and found.registry and has_file:
        changes.append(f"remove `{prefix}schema`")
    if needs_schema and registry and not config.schema_registry:
        changes.append("add a `schema_registry` section")
    if needs_schema and not registry and not has_file:
        changes.append(f"name the file that wrote them as `{prefix}schema`")
    if found.steps != path.steps[: wrappers(path)]:
        better = FieldPath(path.root, (*found.steps, *path.steps[wrappers(path) :]))
        changes.append(f"write `{field_text(better)}`")
    looks = [
        _FORMAT_NAMES[found.format],
        _ENVELOPE_NAMES.get(found.framing or found.split or ""),
        "with a Schema Registry id" * found.registry,
        "with no Schema Registry id" * (needs_schema and not found.registry and not found.framing),
        *(_step_name(step) for step in reversed(found.steps)),
    ]
    if not changes:
        return None
    return f"look like {', '.join(filter(None, looks))}; {', and '.join(changes)}"


def _step_name(step: Call) -> str:
    is_window = step.name == "bytes" and len(step.arguments) == 2
    return "followed by a window's time" if is_window else _STEP_NAMES[step.name]


def value_hint(path: FieldPath, column: Column, wanted: Wanted) -> str | None:
    """For a field whose values hold what is wanted, but need a step or two more."""
    values = _present(column)
    if wanted != "number" and _ADDRESS_NAME.search(str(path.steps[-1:])):
        wanted = "address" if any(_is_packed(value, column) for value in values) else wanted
    addresses = (~networks_of(Column.of(values), None, None).absent).tolist()
    readings = (
        _ADDRESS if is_address and wanted != "number" else _reading(value, column, wanted)
        for value, is_address in zip(values, addresses, strict=True)
    )
    votes = Counter(filter(None, readings))
    if 2 * votes.total() <= len(values):
        return None
    # Some lists among plain addresses are reason enough.
    looks, steps = max(votes, key=lambda reading: (len(reading[1]), votes[reading]))
    if not steps:
        return None
    return f"{field_text(path)} holds {looks}; write `{field_text(path.then(*steps))}`."


_Reading = tuple[str, tuple[Step, ...]]
_ADDRESS: _Reading = ("addresses", ())
_NUMBER_TEXTS: list[tuple[re.Pattern[bytes], _Reading]] = [
    (
        re.compile(rb"-?[\d.]+(?:, [-\d.]+)+"),
        ("lists of numbers", (Call("split", (",",)), Each.ELEMENT)),
    ),
    (
        re.compile(rb"-?\d{1,3}(?:,\d{3})+(?:\.\d+)?"),
        ("numbers with commas, perhaps between thousands", (Call("replace", (",", "")),)),
    ),
    (re.compile(rb"-?\d+,\d+"), ("numbers with a decimal comma", (Call("replace", (",", ".")),))),
    (
        re.compile(rb"[^\w.]{0,3}\d[\d.]* ?[^\d\s=]{0,5}"),
        (
            "numbers with a unit or other text (make sure that it is always the same unit)",
            (Call("match", ("-?[0-9.]+",)),),
        ),
    ),
    (
        _BASE64,
        (
            "base64, as Debezium writes decimals (put their scale for the 2)",
            (Call("base64"), Call("decimal", (2,))),
        ),
    ),
]


def _reading(value: Any, column: Column, wanted: Wanted) -> _Reading | None:
    if type(value) is dict:
        if value.keys() == {"scale", "value"}:
            return "decimals with a scale of their own", (Call("decimal"),)
        if len(value) == 1 and _WRAPPER.fullmatch(name := str(next(iter(value)))):
            return "objects around the value", (name,)
    if type(value) is list and wanted == "number":
        return "lists", (Each.ELEMENT,)
    if _is_packed(value, column):
        if wanted == "address" and len(value) in (4, 16):
            return "addresses as raw bytes", (Call("address"),)
        return ("binary numbers", (Call("int"),)) if len(value) in (1, 2, 4, 8) else None
    if not isinstance(value, str | bytes):
        return None
    text = value if isinstance(value, bytes) else value.encode(errors="replace")
    if len(text) > 1 and text[:1] == text[-1:] == b'"':
        return "JSON strings, quotes and all", (Call("json"),)
    if wanted == "number":
        return next((reading for form, reading in _NUMBER_TEXTS if form.fullmatch(text)), None)
    first, comma, _ = text.partition(b",")
    if not re.match(rb"\s*[\w\[/]*[.:]", first):
        return None
    if apply(Call("address"), Column.of([first.decode(errors="replace")])).absent[0]:
        return None
    if comma:
        return "lists of addresses", (Call("split", (",",)), 0, Call("address"))
    return ("addresses with ports", (Call("address"),)) if wanted == "address" else None


def _is_packed(value: Any, column: Column) -> bool:
    return type(value) is bytes and not column.is_text and not is_text(value)


def layout_hint(path: FieldPath, column: Column) -> str | None:
    """For times that are read wrongly or not at all without a `time` step."""
    values = Column.of(_present(column))
    for layout in _TIME_LAYOUTS if len(values) else ():
        step = Call("time", (layout,))
        times = times_of(apply(step, values).objects)
        widths = {len(each or b"") for each in values.keyed.objects}
        fits_width = not layout.startswith("%Y") or widths == {len(layout) + 2}  # %Y has 4 digits
        if fits_width and ((_LIKELY_YEARS[0] < times) & (times < _LIKELY_YEARS[1])).all():
            return (
                f"If {field_text(path)} is written as {layout}, set "
                f"`time: {field_text(path.then(step))}`, with the zone after it unless that is UTC."
            )
    return None


def zone_hint(path: FieldPath, column: Column, kafka_times: Times) -> str | None:
    """For local times with no offset, which a zone's distance from Kafka's timestamps betrays."""
    values = column.objects[:_SAMPLE]
    comparable = mask_of(map(_is_local, values)) & (kafka_times[:_SAMPLE] != NO_TIME)
    if not comparable.any():
        return None
    distance = float(np.median((times_of(values) - kafka_times[:_SAMPLE])[comparable]))
    offset = round(distance / (15 * MINUTE)) * 15 * MINUTE
    if not HOUR <= abs(offset) <= 14 * HOUR or abs(distance - offset) > 2 * MINUTE:
        return None
    return (
        f"{field_text(path)} has no offset and is read as UTC, but lies {offset / HOUR:+g} h from "
        f"Kafka's timestamps. {_name_the_zone(path)}"
    )


def offset_hint(path: FieldPath, column: Column) -> str | None:
    """For times that are known to be off, with nothing to compare them to."""
    if not any(map(_is_local, _present(column))):
        return None
    return f"{field_text(path)} has no offset and is read as UTC. {_name_the_zone(path)}"


def _is_local(value: Any) -> bool:
    return isinstance(time := written_time(value), datetime) and not time.tzinfo


def _name_the_zone(path: FieldPath) -> str:
    better = path.then(Call("time", ("auto", "Region/City")))
    return f"If it is local time, name its zone: `time: {field_text(better)}`."


def _present(column: Column) -> Sequence[Any]:
    return [column.objects[at] for at in np.flatnonzero(~column.absent)[:_SAMPLE].tolist()]


# The field names that records do have, for a path that none has.

_NAME_SAMPLE = 100
_SHOWN = 20
_SEARCH_DEPTH = 4
_NAME = re.compile(r"[A-Za-z_$@][\w-]{0,39}(\.[a-z_]{1,20}){0,3}", re.ASCII)
_JSON_STARTS = ("{", "[", b"{", b"[")

_Present = Callable[[int], list[Any]]
"""Some of the values after this many steps of a path."""


def describe_absence(path: FieldPath, table: Table, subject: str) -> str | None:
    """None if some record has the field. The table has to keep all that lies on the way to it."""

    def present(depth: int) -> list[Any]:
        values = table.column(path.until(depth)).objects
        return list(islice((each for each in values if each is not None), _NAME_SAMPLE))

    missing = f"{subject} has {field_text(path)}"
    start = 1 if path.root == "header" else wrappers(path)
    if not present(start):
        if path.root == "header":
            headers = [dict(each or ()) for each in table.batch.headers[:_NAME_SAMPLE]]
            return f"{missing}; their headers are: {_listed(headers)}."
        if path.root == "key" and all(key is None for key in table.batch.keys):
            return (
                "The records have no key; name a `field` of the value, as in `field: value.user`."
            )
        return None
    depth = next((n for n in range(start, len(path.steps)) if not present(n + 1)), None)
    if depth is None or isinstance(path.steps[depth], Call):
        return None
    parents, parent, rest = present(depth), field_text(path.until(depth)), path.steps[depth:]
    if any(isinstance(each, str | bytes) and each[:1] in _JSON_STARTS for each in parents):
        better = path.until(depth).then(Call("json"), *rest)
        return f"{missing}; {parent} is text that holds JSON, so write `{field_text(better)}`."
    if elsewhere := _dotted(path, depth, present) or _moved(path, depth, start, present):
        return f"{missing}; did you mean {field_text(elsewhere)}?"
    if any(isinstance(each, dict) for each in parents):
        return f"{missing}; the fields of {parent} are: {_listed(parents)}."
    if any(isinstance(each, list) for each in parents):
        return f"{missing}; {parent} is a list, whose elements are {parent}[*]."
    return f"{missing}; {parent} is a single value with no parts."


def _dotted(path: FieldPath, depth: int, present: _Present) -> FieldPath | None:
    """The path with some of its names as one, such as value["log.level"]."""
    for stop in range(depth + 2, len(path.steps) + 1):
        name = ".".join(map(str, path.steps[depth:stop]))
        if _step(present(depth), name):
            return path.until(depth).then(name, *path.steps[stop:])
    return None


def _moved(path: FieldPath, depth: int, start: int, present: _Present) -> FieldPath | None:
    """The path with its last name in another place of the same document."""
    start = max([start, *(at + 1 for at, _ in path.calls if at < depth)])
    stop = min([len(path.steps), *(at for at, _ in path.calls if at > depth)])
    steps = _search(present(start), path.steps[stop - 1])
    return path.until(start).then(*steps, *path.steps[stop:]) if steps else None


def _step(parents: Iterable[Any], step: Step) -> list[Any]:
    if isinstance(step, str):
        found = [parent.get(step) for parent in parents if isinstance(parent, dict)]
    else:
        found = [each for some in parents if isinstance(some, list) for each in some[:_NAME_SAMPLE]]
    return [each for each in found if each is not None]


def _names(parents: list[Any]) -> list[str]:
    """Names that most records share and that read as names: those of a map may be data."""
    objects = [parent for parent in parents if isinstance(parent, dict)]
    counts = Counter(name for each in objects for name in each if isinstance(name, str))
    common = (name for name, count in counts.items() if 2 * count > len(objects))
    return list(islice(filter(_NAME.fullmatch, common), _SHOWN))


def _steps_from(parents: list[Any]) -> list[Step]:
    return [*_names(parents), Each.ELEMENT]


def _listed(parents: list[Any]) -> str:
    return ", ".join(_names(parents)) or "none in common"


def _search(roots: list[Any], name: Step) -> Steps | None:
    """The shortest path to a field of this name, as inside an envelope."""
    level: dict[Steps, list[Any]] = {(): roots}
    for _ in range(_SEARCH_DEPTH if isinstance(name, str) else 0):
        level = {
            (*at, step): children
            for at, parents in level.items()
            for step in _steps_from(parents)
            if (*at, step) != ("schema",) and (children := _step(parents, step)[:_NAME_SAMPLE])
        }
        for steps in level:
            if str(steps[-1]).lower() == str(name).lower():
                return steps
    return None


_OTHER_COMPRESSION = (b"\x28\xb5\x2f\xfd", b"\x04\x22\x4d\x18", b"\x82SNAPPY")
_FIXED = {
    Skip.TOMBSTONE: "The records have no value (they are tombstones), so only `key`, `topic`, "
    "`partition`, `size` and headers can be counted.",
    Skip.NO_MATCH: "The stream's `pattern` is not found in any value so far; try it on one of "
    "them, and write it in single quotes so that YAML keeps its backslashes.",
    Skip.SEVERAL_LINES: "The `pattern` is found in several lines of one value. To count each line, "
    r"set `split: lines`; to take only the first match, start the pattern with `\A(?s:.*?)`.",
    Skip.TOO_LARGE: f"The records are past a limit ({MAX_RECORD_BYTES >> 20} MiB to decode, "
    f"{MAX_KEY_BYTES >> 20} MiB a key, {MAX_LIST_LENGTH:,} elements, {MAX_DEPTH} levels); count a "
    "smaller field, or `key` and `size`.",
    Skip.WRONG_SHAPE: "A field under `ne` or `not_in` holds objects, lists or binary data; test a "
    "part of it, or its elements with [*].",
}


class Advisor:
    """Its methods read the records again, so they may raise what `extract` raises."""

    def __init__(self, extractor: Extractor) -> None:
        self._extractor = extractor
        self._stream = extractor.stream
        self._decoders_to = lru_cache(maxsize=32)(self._whole_decoders)

    def cause(self, selection: Selection, reason: Skip, subject: str, batch: Batch) -> str | None:
        """What these skipped records show to be wrong, if they show anything."""
        table, _ = self._extractor.tabulate(batch)
        paths = selection_paths(selection)
        faulty = (path for path in paths if CODES[reason] in table.column(path).faults)
        culprit = next(faulty, None)
        match reason:
            case Skip.MALFORMED | Skip.UNKNOWN_SCHEMA if culprit:
                return self._undecodable(culprit, reason, batch)
            case Skip.BAD_STEP | Skip.NO_MATCH if culprit:
                return self._failed_step(culprit, reason, table, batch)
            case Skip.FILTERED | Skip.WRONG_SHAPE:
                tests = [test for test in selection.where if test.operand is not False]
                absent = self.absence([test.field for test in tests], batch, subject)
                hints = (_hint([test.field], table, _wanted_by(test)) for test in tests)
                return next(filter(None, hints), absent if reason is Skip.FILTERED else None)
            case Skip.BAD_ADDRESS:
                return _hint([selection.key], table, "address")
            case Skip.BAD_WEIGHT if selection.weight:
                weight = [selection.weight]
                return self.absence(weight, batch, subject) or _hint(weight, table, "number")
            case Skip.MISSING:
                fields = [selection.key, *filter(None, [selection.partner])]
                return self.absence(fields, batch, subject)
            case Skip.BAD_NUMBER:
                return _hint([selection.key], table, "number")
            case Skip.LATE:
                return self.times(batch)
        return None

    def absence(
        self, fields: Iterable[Field], batch: Batch, subject: str = "No record"
    ) -> str | None:
        """A sentence on the first of these fields that no record has, if there is one."""
        sentences = (
            describe_absence(
                path, self._extractor.tabulate(batch, self._decoders_to(path))[0], subject
            )
            for field in fields
            for path in paths_of(field)
            if not (path.root == "value" and self._stream.pattern)
        )
        return next(filter(None, sentences), None)

    def times(self, batch: Batch) -> str | None:
        """Why the time field gives no time, or an unlikely one."""
        time = self._stream.time
        if not isinstance(time, FieldPath):
            return None if isinstance(time, str) else self.absence([time], batch)
        table, _ = self._extractor.tabulate(batch)
        column = table.column(time)
        if CODES[Skip.BAD_STEP] in column.faults:
            return self._failed_step(time, Skip.BAD_STEP, table, batch)
        return (
            self.absence([time], batch)
            or layout_hint(time, column)
            or zone_hint(time, column, table.batch.timestamps)
            or offset_hint(time, column)
        )

    def misreadings(self, batch: Batch) -> Iterator[str]:
        """What is counted, but most likely not as it was meant."""
        stream, (table, _) = self._stream, self._extractor.tabulate(batch)
        counts_keys = FieldPath("key") in stream_paths(stream) and stream.key_format == "text"
        found = detect("key", batch) if counts_keys else None
        if found and (found.steps or found.registry or found.format not in ("text", "json")):
            hint = encoding_hint(FieldPath("key"), found, stream, self._extractor.config)
            yield f"The keys are not text: they {hint or 'are binary; set `key_format: hex`'}."
        for sketch in stream.sketches:
            chosen = sketch.selection
            counted = [chosen.key, chosen.partner, *(field for _, field in chosen.by)]
            for field in counted[chosen.numeric :]:
                plain = isinstance(field, FieldPath) and field.steps and not field.calls
                if field and plain and (hint := _hint([field], table, "key")):
                    yield hint
        time = stream.time
        if isinstance(time, FieldPath) and (
            hint := zone_hint(time, table.column(time), table.batch.timestamps)
        ):
            yield hint

    def _undecodable(self, path: FieldPath, reason: Skip, batch: Batch) -> str:
        stream, side = self._stream, cast(Side, path.root)
        prefix = "key_" * (side == "key")
        format = stream.key_format if side == "key" else stream.format
        has_file = (stream.key_schema if side == "key" else stream.schema) is not None
        found = detect(side, batch) or Encoding(format)
        hint = encoding_hint(path, found, stream, self._extractor.config)
        if not (hint or has_file) and reason is Skip.UNKNOWN_SCHEMA:
            return (
                f"The Schema Registry has no {format} schema under the {side}s' ids; check that "
                "`schema_registry.url` is the producers' registry, and whether the format is "
                "avro, protobuf or json."
            )
        first = next(filter(None, batch.keys if side == "key" else batch.values), b"")
        if first.startswith(_OTHER_COMPRESSION):
            otherwise = (
                "were compressed by the application, and not with gzip; let Kafka compress "
                "instead (`compression.type`), or count only what lies outside them"
            )
        elif has_file:
            otherwise = f"do not fit `{prefix}schema`; use the very schema that wrote them"
        elif found.format is None:
            otherwise = (
                f"are binary and carry no Schema Registry id; set `{prefix}format` to avro or "
                f"protobuf, with the file that wrote them as `{prefix}schema`"
            )
        else:
            otherwise = "are damaged, cut short or not UTF-8"
        return f"The {side}s are not valid {format}: they {hint or otherwise}."

    def _failed_step(self, path: FieldPath, reason: Skip, table: Table, batch: Batch) -> str | None:
        if reason is Skip.NO_MATCH and self._stream.pattern:
            return None
        for at, call in path.calls:
            if CODES[reason] not in table.column(path.until(at + 1)).faults:
                continue
            before = path.until(at)
            failure = f"The step `{step_text(call)}` cannot take the values of {field_text(before)}"
            if at < wrappers(path) and (found := detect(cast(Side, path.root), batch)):
                hint = encoding_hint(path, found, self._stream, self._extractor.config)
                return f"{failure}: they {hint}." if hint else f"{failure}."
            column = table.taken_by(path.until(at + 1))
            return f"{failure}. {value_hint(before, column, _wanted_by(call)) or ''}".rstrip()
        return None

    def _whole_decoders(self, path: FieldPath) -> Decoders:
        """They keep every field, where the stream's own keep only a few."""
        extractor = self._extractor
        paths = map(path.until, range(wrappers(path), len(path.steps) + 1))
        return decoders_for(paths, self._stream, extractor.config, extractor.decoders)


def general_advice(selection: Selection, reason: Skip) -> str:
    """For when the records show no cause."""
    match reason:
        case Skip.FILTERED:
            names = ", ".join(dict.fromkeys(field_text(test.field) for test in selection.where))
            return f"The records do not pass `where` on {names}; mind case and spaces."
        case Skip.BAD_ADDRESS:
            return (
                f"{field_text(selection.key)} is not an IP address; choose another field, or "
                "remove `prefix` and `prefix6`."
            )
        case Skip.BAD_WEIGHT if selection.weight:
            return (
                f"The weight {field_text(selection.weight)} is not a number from 0 to 2^53; "
                "choose another field, or remove `weight`."
            )
        case Skip.BAD_NUMBER:
            return (
                f"{field_text(selection.key)} is no finite number in these, so the quantiles leave "
                "them out; add a step that reads it, or exclude them with `where`."
            )
        case Skip.MISSING if selection.numeric:
            return f"{field_text(selection.key)} is absent or null in these."
        case Skip.MISSING:
            fields = map(field_text, filter(None, [selection.key, selection.partner]))
            return (
                f"{' or '.join(fields)} is absent or null in these; `missing: count` counts them."
            )
        case Skip.LATE:
            return (
                "The records are stamped earlier than every window; check the stream's `time`, "
                "set `time: arrival`, or for slow producers set `lateness`."
            )
    return _FIXED.get(reason, "`sketchwatch check --connect` shows what each field holds.")


def _hint(fields: Iterable[Field], table: Table, wanted: Wanted) -> str | None:
    paths = (path for field in fields for path in paths_of(field))
    return next(filter(None, (value_hint(p, table.column(p), wanted) for p in paths)), None)


def _wanted_by(user: Condition | Call) -> Wanted:
    if isinstance(user, Call):
        return "address" if user.name == "address" else "number"
    if user.numbers or user.operator in ("gt", "gte", "lt", "lte"):
        return "number"
    texts = user.operand if isinstance(user.operand, tuple) else ()
    return "key" if networks_of(Column.of(texts), None, None).absent.all() else "address"
