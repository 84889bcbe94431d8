"""Advises a user on records that a sketch skips or may misread. No hint quotes a value.

Each function reads a sample of the records again, and may raise whatever `Extractor.extract` does.
"""

from collections.abc import Callable, Iterable, Iterator
from datetime import UTC, datetime
from itertools import islice
from typing import Any, cast

import numpy as np

from consumer.columns.column import CODES, Column, mask_of
from consumer.columns.steps import apply, networks_of, wrappers
from consumer.columns.times import times_of, written_time
from consumer.config.specs import Condition, Selection
from consumer.extract.extractor import selection_paths, stream_paths
from consumer.extract.table import Table
from consumer.fields import Call, Field, FieldPath, paths_of
from consumer.formats.decoder import Side
from consumer.records import MAX_DEPTH, MAX_KEY_BYTES, MAX_LIST_LENGTH, MAX_RECORD_BYTES, Skip
from consumer.runtime import HOUR, MINUTE, NO_TIME
from consumer.settings.fields import field_text, step_text
from consumer.survey.encoding import Encoding, detect, encoding_advice, layout_of, side_settings
from consumer.survey.profile import Profile, Wanted
from consumer.survey.sample import Sample, member_names, walk

KCAT_ADVICE = "look like the output of `kcat -J`; add --kcat"

_VALUES_LOOKED_AT = 200
_NAMES_SHOWN = 20
_PATHS_SEARCHED = 1000
_COMMON = 0.5
"""Hints go to logs, so they name only the members that over this share of the records have."""
_TIME_LAYOUTS = ("%Y%m%d%H", "%b %d %H:%M:%S", "days")
_LIKELY_YEARS = [datetime(year, 1, 1, tzinfo=UTC).timestamp() * 1000 for year in (2001, 2100)]
_JSON_STARTS = ("{", "[", b"{", b"[")
_OTHER_COMPRESSION = (b"\x28\xb5\x2f\xfd", b"\x04\x22\x4d\x18", b"\x82SNAPPY")


def skip_hint(sample: Sample, selection: Selection, reason: Skip, subject: str) -> str | None:
    """Returns a hint on why a sketch skipped the sampled records, or None if they show no cause.

    `subject` starts any sentence about an absent field, as in "No record has value.ip".
    """
    table = sample.table()
    # `delay` has no bytes of its own, so it fails only where the stream's time field does.
    paths = [path for path in selection_paths(selection) if path.root != "delay"]
    if not isinstance(sample.stream.time, str):
        paths += paths_of(sample.stream.time)
    culprit = next((path for path in paths if CODES[reason] in table.column(path).faults), None)
    match reason:
        case Skip.MALFORMED | Skip.UNKNOWN_SCHEMA if culprit:
            return _decoding_hint(sample, culprit, reason)
        case Skip.BAD_STEP | Skip.NO_MATCH if culprit:
            return _failed_step_hint(sample, table, culprit, reason)
        case Skip.BAD_NUMBER | Skip.WRONG_SHAPE if selection.when:
            return _step_hint(table, *map(_use_of, (*selection.when, *selection.where)))
        case Skip.FILTERED | Skip.WRONG_SHAPE:
            tests = [test for test in selection.where if test.operand is not False]
            absent = absence_hint(sample, [test.field for test in tests], subject)
            hint = _step_hint(table, *map(_use_of, tests))
            return hint or (absent if reason is Skip.FILTERED else None)
        case Skip.BAD_ADDRESS:
            return _step_hint(table, (selection.key, "address"))
        case Skip.BAD_NUMBER:
            return _step_hint(table, (selection.key, "number"))
        case Skip.BAD_WEIGHT if selection.weight:
            absent = absence_hint(sample, [selection.weight], subject)
            return absent or _step_hint(table, (selection.weight, "number"))
        case Skip.MISSING:
            tested = (test.field for test in selection.when if test.operator != "exists")
            fields = filter(None, [selection.key, selection.partner, *tested])
            return absence_hint(sample, fields, subject)
        case Skip.LATE:
            return time_hint(sample)
    return None


def absence_hint(sample: Sample, fields: Iterable[Field], subject: str = "No record") -> str | None:
    """Returns a hint on the first field that the sampled records all lack, or None.

    The hint starts with `subject`, as in "No record has value.ip; did you mean value.client.ip?".
    """
    paths = (path for field in fields for path in paths_of(field))
    named = (path for path in paths if not (path.root == "value" and sample.stream.pattern))
    return next(filter(None, (_in_place_of(sample, path, subject) for path in named)), None)


def time_hint(sample: Sample) -> str | None:
    """Returns why the stream's time field gives no time, or an unlikely one."""
    time = sample.stream.time
    if not isinstance(time, FieldPath):
        return None if isinstance(time, str) else absence_hint(sample, [time])
    table = sample.table()
    column = table.column(time)
    if CODES[Skip.BAD_STEP] in column.faults:
        return _failed_step_hint(sample, table, time, Skip.BAD_STEP)
    values = Profile(time, column).values
    return (
        absence_hint(sample, [time])
        or _time_layout_hint(time, Column.of(values))
        or _time_zone_hint(time, table)
        or (_no_offset_hint(time) if any(map(_is_local_time, values)) else None)
    )


def misreading_hints(sample: Sample) -> Iterator[str]:
    """Yields hints on data that is counted but likely misread, such as binary keys read as text."""
    stream, table, key = sample.stream, sample.table(), FieldPath("key")
    counts_keys = key in stream_paths(stream) and stream.key_format == "text"
    found = detect("key", sample.batch) if counts_keys else None
    if found and (found.steps or found.registry or found.format not in ("text", "json")):
        advice = found.format and encoding_advice(key, found, stream, sample.config)
        yield f"The keys are not text: they {advice or 'are binary; set `key_format: hex`'}."
    for selection in (sketch.selection for sketch in stream.sketches):
        counted_key = None if selection.numeric else selection.key
        for field in (counted_key, selection.partner, *dict(selection.by).values()):
            is_plain = isinstance(field, FieldPath) and field.steps and not field.calls
            if field and is_plain and (hint := _step_hint(table, (field, "key"))):
                yield hint
    splits = [FieldPath("value", (Call("split", (mark,)),)) for mark in ",;"]
    is_split = any(path.until(1) in splits for path in stream_paths(stream))
    if is_split and any(b'"' in value for value in filter(None, sample.batch.values)):
        yield "`split` knows nothing of the quotes in these values; for CSV set `format: csv`."
    if isinstance(stream.time, FieldPath) and (hint := _time_zone_hint(stream.time, table)):
        yield hint


def _decoding_hint(sample: Sample, path: FieldPath, reason: Skip) -> str:
    """Returns the hint for keys or values that are not in the stream's format."""
    side, batch = cast(Side, path.root), sample.batch
    prefix, format, has_file = side_settings(side, sample.stream)
    found = detect(side, batch) or Encoding(format)
    if side == "value" and found.format == "text":
        flat = format if format in ("csv", "logfmt") else "text"
        found = found._replace(format=layout_of(batch.values).settings.get("format", flat))
    advice = encoding_advice(path, found, sample.stream, sample.config)
    first = next(filter(None, batch.keys if side == "key" else batch.values), b"")
    if first.startswith(_OTHER_COMPRESSION):
        advice = (
            "were compressed by the application, and not with gzip; let Kafka compress "
            "instead (`compression.type`), or count only what lies outside them"
        )
    elif has_file and reason is Skip.UNKNOWN_SCHEMA and format == "protobuf":
        return (
            "They hold other messages than the one that `schema` names; give each its own "
            "stream. With Glue, the file must have the same messages as the producer's."
        )
    elif has_file:
        advice = advice or f"do not fit `{prefix}schema`; use the very schema that wrote them"
    elif reason is Skip.UNKNOWN_SCHEMA and not (advice and found.format):
        return (
            f"The Schema Registry has no {format} schema under the {side}s' ids; check that "
            "`schema_registry.url` is the producers' registry, and whether the format is "
            "avro, protobuf or json."
        )
    advice = advice or "are damaged, cut short or not UTF-8"
    return f"The {side}s are not valid {format}: they {advice}."


def _failed_step_hint(sample: Sample, table: Table, path: FieldPath, reason: Skip) -> str | None:
    """Returns a hint that names the first transform of a field, such as `gzip`, that fails."""
    if reason is Skip.NO_MATCH and sample.stream.pattern:
        return None
    for at, call in path.calls:
        before, after = path.until(at), path.until(at + 1)
        if CODES[reason] not in table.column(after).faults:
            continue
        failure = f"The step `{step_text(call)}` cannot take the values of {field_text(before)}"
        if at < wrappers(path) and (found := detect(cast(Side, path.root), sample.batch)):
            advice = encoding_advice(path, found, sample.stream, sample.config)
            return f"{failure}: they {advice}." if advice else f"{failure}."
        wanted: Wanted = "address" if call.name == "address" else "number"
        hint = _conversion_hint(before, table.taken_by(after), wanted)
        is_new = hint and f"`{field_text(after)}`" not in hint
        return f"{failure}. {hint}" if is_new else f"{failure}."
    return None


def general_advice(selection: Selection, reason: Skip) -> str:
    """Returns what to say about a skip reason when the records show no particular cause."""
    key = field_text(selection.key)
    tests = selection.where if reason is Skip.FILTERED else selection.when
    names = ", ".join(dict.fromkeys(field_text(test.field) for test in tests))
    match reason:
        case Skip.FILTERED:
            return f"The records do not pass `where` on {names}; mind case and spaces."
        case Skip.BAD_ADDRESS:
            return f"{key} is no IP address; name another field, or remove `prefix` and `prefix6`."
        case Skip.BAD_WEIGHT if selection.weight:
            return (
                f"The weight {field_text(selection.weight)} is not a number from 0 to 2^53; "
                "choose another field, or remove `weight`."
            )
        case Skip.MISSING | Skip.BAD_NUMBER | Skip.WRONG_SHAPE if selection.when:
            return (
                f"These lack {key}, or `when` cannot judge their {names}, so the ratio leaves them "
                "out. With `exists: true` in `when`, an absent field counts as not matching."
            )
        case Skip.BAD_NUMBER:
            return (
                f"{key} is no finite number in these, so the quantiles leave them out; add a step "
                "that reads it, or exclude them with `where`."
            )
        case Skip.MISSING if selection.numeric:
            return f"{key} is absent or null in these."
        case Skip.MISSING:
            fields = f"{key} or {field_text(selection.partner)}" if selection.partner else key
            return f"{fields} is absent or null in these; `missing: count` counts them."
    return _FIXED_ADVICE.get(reason, "`sketchwatch check --connect` shows what each field holds.")


_FIXED_ADVICE = {
    Skip.LATE: "The records are stamped earlier than every window; check the stream's `time`, "
    "set `time: arrival`, or for slow producers set `lateness`.",
    Skip.TOMBSTONE: "The records have no value (they are tombstones), so only `key`, `topic`, "
    "`partition`, `size` and headers can be counted.",
    Skip.NO_MATCH: "The stream's `pattern` is not found in any value so far; try it on one of "
    "them, and write it in single quotes so that YAML keeps its backslashes.",
    Skip.SEVERAL_LINES: "The `pattern` is found in several lines of one value. To count each line, "
    r"set `split: lines`; to take only the first match, start the pattern with `\A(?s:.*?)`.",
    Skip.WRONG_WIDTH: "The rows have more or fewer cells than there are columns; check `columns` "
    "and `delimiter`, and that a cell which holds the delimiter is in quotes.",
    Skip.TOO_LARGE: f"The records are past a limit ({MAX_RECORD_BYTES >> 20} MiB to decode, "
    f"{MAX_KEY_BYTES >> 20} MiB a key, {MAX_LIST_LENGTH:,} elements, {MAX_DEPTH} levels); count a "
    "smaller field, or `key` and `size`.",
    Skip.WRONG_SHAPE: "A field under `ne` or `not_in` holds objects, lists or binary data; test a "
    "part of it, or its elements with [*].",
}


def _step_hint(table: Table, *uses: tuple[Field, Wanted]) -> str | None:
    """Suggests a transform for the first field that needs one to be a key, number or address."""
    for field, wanted in uses:
        for path in paths_of(field):
            if hint := _conversion_hint(path, table.column(path), wanted):
                return hint
    return None


def _conversion_hint(path: FieldPath, column: Column, wanted: Wanted) -> str | None:
    """Suggests how to rewrite a field so that it gives the wanted key, number or address."""
    if (conversion := Profile(path, column).conversion(wanted)) is None:
        return None
    better = field_text(path.then(*conversion.steps))
    return f"{field_text(path)} holds {conversion.description}; write `{better}`."


def _use_of(test: Condition) -> tuple[Field, Wanted]:
    """Returns the field of a condition, and the kind of value that it is compared with."""
    if test.numbers or test.operator in ("gt", "gte", "lt", "lte"):
        return test.field, "number"
    texts = test.operand if isinstance(test.operand, tuple) else ()
    has_addresses = not networks_of(Column.of(texts), None, None).absent.all()
    return test.field, "address" if has_addresses else "key"


def _time_layout_hint(path: FieldPath, values: Column) -> str | None:
    """Suggests a `time` setting whose date format reads all the values as plausible times."""
    if not len(values):
        return None
    widths = {len(each or b"") for each in values.keyed.objects}
    for layout in _TIME_LAYOUTS:
        step = Call("time", (layout,))
        times = times_of(apply(step, values).objects)
        fits_width = not layout.startswith("%Y") or widths == {len(layout) + 2}  # %Y has 4 digits
        if fits_width and ((_LIKELY_YEARS[0] < times) & (times < _LIKELY_YEARS[1])).all():
            return (
                f"If {field_text(path)} is written as {layout}, set "
                f"`time: {field_text(path.then(step))}`, with the zone after it unless that is UTC."
            )
    return None


def _time_zone_hint(path: FieldPath, table: Table) -> str | None:
    """Returns a hint if times without an offset lie a time zone away from Kafka's timestamps."""
    values = table.column(path).objects[:_VALUES_LOOKED_AT]
    kafka_times = table.batch.timestamps[:_VALUES_LOOKED_AT]
    comparable = mask_of(map(_is_local_time, values)) & (kafka_times != NO_TIME)
    if not comparable.any():
        return None
    distance = float(np.median((times_of(values) - kafka_times)[comparable]))
    offset = round(distance / (15 * MINUTE)) * 15 * MINUTE
    if not HOUR <= abs(offset) <= 14 * HOUR or abs(distance - offset) > 2 * MINUTE:
        return None
    return _no_offset_hint(path, f", but lies {offset / HOUR:+g} h from Kafka's timestamps")


def _no_offset_hint(path: FieldPath, evidence: str = "") -> str:
    """Returns the hint for a time field that may be in local time."""
    better = path.then(Call("time", ("auto", "Region/City")))
    return (
        f"{field_text(path)} has no offset and is read as UTC{evidence}. "
        f"If it is local time, name its zone: `time: {field_text(better)}`."
    )


def _is_local_time(value: Any) -> bool:
    return isinstance(time := written_time(value), datetime) and not time.tzinfo


def _in_place_of(sample: Sample, path: FieldPath, subject: str) -> str | None:
    """Returns a hint on what the records hold in place of a field that none of them has, if any."""
    table = sample.table([path.until(n) for n in range(wrappers(path), len(path.steps) + 1)])

    def values_at(depth: int) -> list[Any]:
        values = table.column(path.until(depth)).objects
        return list(islice((each for each in values if each is not None), _VALUES_LOOKED_AT))

    missing = f"{subject} has {field_text(path)}"
    start = 1 if path.root == "header" else wrappers(path)
    if not values_at(start):
        if path.root == "header":
            headers = [dict(each or ()) for each in table.batch.headers]
            return f"{missing}; their headers are: {_listed_members(headers)}."
        if path.root == "key" and all(key is None for key in table.batch.keys):
            return "The records have no key; name a field of the value, as in `field: value.user`."
        return None
    depth = next((n for n in range(start, len(path.steps)) if not values_at(n + 1)), None)
    if depth is None or isinstance(path.steps[depth], Call):
        return None
    parents, parent, rest = values_at(depth), field_text(path.until(depth)), path.steps[depth:]
    if any(isinstance(each, str | bytes) and each[:1] in _JSON_STARTS for each in parents):
        better = path.until(depth).then(Call("json"), *rest)
        return f"{missing}; {parent} is text that holds JSON, so write `{field_text(better)}`."
    objects = [each for each in parents if isinstance(each, dict)]
    if objects and is_kcat_dump(objects[0]):
        return f"{missing}; the records {KCAT_ADVICE}."
    if meant := _elsewhere(path, depth, values_at):
        return f"{missing}; did you mean {field_text(meant)}?"
    if objects:
        return f"{missing}; the fields of {parent} are: {_listed_members(objects)}."
    if any(isinstance(each, list) for each in parents):
        return f"{missing}; {parent} is a list, whose elements are {parent}[*]."
    return f"{missing}; {parent} is a single value with no parts."


def is_kcat_dump(names: Iterable[object]) -> bool:
    """Tells whether the members of an object are those that `kcat -J` writes for a record."""
    return {"topic", "partition", "offset", "ts", "payload"}.issubset(names)


def _elsewhere(
    path: FieldPath, depth: int, values_at: Callable[[int], list[Any]]
) -> FieldPath | None:
    """Finds the field that the user probably meant by an absent one: the nearest of that name.

    Case is ignored, and a dot within a name counts like one between names, so value["log.level"]
    is found for value.log.level. `depth` is the index of the first step that no record has.
    """

    def names(each: FieldPath) -> list[str]:
        return ".".join(map(str, each.steps)).lower().split(".")

    start = max([0, *(at + 1 for at, _ in path.calls if at < depth)])
    stop = min([len(path.steps), *(at for at, _ in path.calls if at > depth)])
    if not isinstance(path.steps[stop - 1], str):
        return None
    wanted = names(path.until(stop))
    paths = islice(walk(path.until(start), values_at(start), _COMMON), 1, _PATHS_SEARCHED)
    alike = (each for each, _ in paths if names(each)[-1] == wanted[-1])
    nearest = min(alike, key=lambda each: (names(each) != wanted, len(each.steps)), default=None)
    return nearest.then(*path.steps[stop:]) if nearest else None


def _listed_members(objects: list[dict[Any, Any]]) -> str:
    """Lists the field names that most of these objects have, for a hint to show."""
    return ", ".join(member_names(objects, _COMMON)[:_NAMES_SHOWN]) or "none in common"
