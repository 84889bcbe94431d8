"""Gives each field of a batch as a column.

Nothing is decoded, walked or converted twice, however many sketches use it. A *place* is a path at
which bytes are decoded: `key`, `value`, `value | gzip`, or one that ends in the step `json`.
"""

from collections import defaultdict
from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from functools import lru_cache, wraps
from itertools import chain, compress
from operator import getitem
from typing import Any, TypeVar, TypeVarTuple

import msgspec
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from consumer.columns.column import CODES, Column, Mask, Values, faults_at, first_faults, mask_of
from consumer.columns.steps import STEPS, apply, wrappers
from consumer.columns.times import times_of
from consumer.config.specs import Config, StreamSpec
from consumer.extract.stored import KeyTransform, composites_of, stored_column
from consumer.fields import (
    Call,
    Composite,
    Each,
    Field,
    FieldPath,
    First,
    Lookup,
    Scope,
    outer_scope,
    paths_of,
    scope_of,
)
from consumer.formats.catalog import FORMATS
from consumer.formats.decoder import Decoder, DecoderSpec, Payloads, Steps
from consumer.formats.framing import VALUE, Opened, header_value
from consumer.formats.plain import TextDecoder
from consumer.records import (
    MAX_ELEMENTS,
    MAX_LIST_LENGTH,
    MAX_REPEATED_BYTES,
    Batch,
    Indexes,
    Skip,
    Times,
)
from consumer.runtime import NO_TIME

Decoders = Mapping[FieldPath, Decoder]
"""There is one decoder for each path at which bytes are decoded, such as `value | gzip`."""


def decoders_for(
    paths: Sequence[FieldPath], stream: StreamSpec, config: Config, siblings: Decoders | None = None
) -> Decoders:
    """Builds a decoder for each key, value or embedded JSON text that these fields read from.

    Each keeps only what the fields need. `siblings` are earlier decoders, whose schemas are reused.
    """
    wanted: dict[tuple[FieldPath, str | None], list[Steps]] = defaultdict(list)
    for path in paths:
        for start, format in _decoded_places(path):
            wanted[path.until(start), format] += _paths_within(path.steps[start:])
    if any(path.root == "decode_error" for path in paths):  # the value as other fields unwrap it
        wanted.setdefault((next((at for at, _ in wanted if _is_value(at)), VALUE), None), [])
    decoders = {}
    for (place, format), within in wanted.items():
        is_key = place.root == "key"
        spec = DecoderSpec(
            side="key" if is_key else "value",
            paths=within,
            pattern=stream.pattern,
            schema=stream.key_schema if is_key else stream.schema,
            registry=config.schema_registry,
            sibling=siblings.get(place) if siblings else None,
            columns=stream.columns,
            delimiter=stream.delimiter,
        )
        name = format or (stream.key_format if is_key else stream.format)
        decoders[place] = FORMATS[name].decoder(spec)
    return decoders


def _is_value(place: FieldPath) -> bool:
    """Tells whether a path is the whole Kafka value, bare or unwrapped as by `value | gzip`."""
    return place.root == "value" and wrappers(place) == len(place.steps)


def _decoded_places(path: FieldPath) -> Iterator[tuple[int, str | None]]:
    """Yields each point along a field's path at which bytes have to be decoded.

    A point is the number of steps before it, and the format, which is None for the stream's own.
    """
    if path.root in ("key", "value"):
        yield wrappers(path), None
    for at, call in path.calls:
        if format := STEPS[call.name].format:
            yield at + 1, format


def _paths_within(steps: Steps) -> Iterator[Steps]:
    """Yields the parts of a decoded document that a decoder must keep for one field's path."""
    for at, step in enumerate(steps):
        if isinstance(step, Lookup):
            yield (*steps[:at], Each.ELEMENT, step.member)
        elif isinstance(step, Call):
            yield steps[:at]
            return
    yield steps


_Arguments = TypeVarTuple("_Arguments")
_Result = TypeVar("_Result")

_NO_ELEMENTS = (None,)
_PLAIN = Decoder()
_DECODE_ERRORS = pa.array(
    [None, *(None if reason is Skip.TOMBSTONE else reason.value for reason in CODES)], pa.binary()
)
"""For each skip code, `decode_error` holds the reason's name, or null for a tombstone."""


def _once(
    method: Callable[["Table", *_Arguments], _Result],
) -> Callable[["Table", *_Arguments], _Result]:
    """Makes a method of a table remember its results for as long as the table lives."""

    @wraps(method)
    def cached(table: "Table", /, *arguments: *_Arguments) -> _Result:
        result: _Result | None = table._computed.get((method, arguments))
        if result is None:
            result = table._computed[method, arguments] = method(table, *arguments)
        return result

    return cached


class Table:
    """A table is one batch, whose fields are decoded into columns when they are first asked for.

    A column has an *entry* for each record, or for each element of the list that is its *scope*. A
    list that is absent or empty gives one absent element, so every record has an entry.
    """

    def __init__(
        self, batch: Batch, decoders: Decoders, time: str | Field, opened: Opened | None = None
    ) -> None:
        """Wraps a batch. `time` is the stream's setting, and `opened` any unframed values."""
        self.batch = batch
        self._computed: dict[Hashable, Any] = {}
        self._decoders = decoders
        self._time = time
        self._from_envelope = {VALUE: opened.values, opened.field: opened.values} if opened else {}
        self._garbled: dict[FieldPath, Indexes] = {}
        """These records have text that is not UTF-8. The key is the path that was decoded."""

    def __del__(self) -> None:
        """Frees the columns before the documents, so that objects go in the order that they came.

        Freeing them column by column shuffles Python's free lists. The objects of later batches
        then lie scattered, and each one misses the CPU cache.
        """
        while self._computed:
            self._computed.popitem()

    @_once
    def column(self, field: Field) -> Column:
        """Returns a field's value for each record, or for each element of the list it walks."""
        if isinstance(field, Composite):
            return composites_of([self._repeated(part, scope_of([field])) for part in field.parts])
        if isinstance(field, First):
            return self._first(field)
        column = self._documents(field)
        place = _last_place(field)
        if (plain := self._decoders.get(place, _PLAIN).plain(column.values)) is not column.values:
            column = column.derive(plain)
        if place in self._garbled:
            # Such a record is malformed only for the sketches that would use that text.
            suspects = np.flatnonzero(np.isin(column.records, self._garbled[place]))
            spoilt = [at for at in suspects.tolist() if not _is_utf8(column.objects[at])]
            column = column.refuse_records(column.records[spoilt], Skip.MALFORMED)
        return column

    @_once
    def stored(self, field: Field, transform: KeyTransform) -> Column:
        """Returns a field's values as the keys that sketches store, such as redacted ones."""
        return stored_column(self.column(field), transform)

    @_once
    def rows(
        self, field: Field, transform: KeyTransform, scope: Scope, kept: bytes | None
    ) -> pa.BinaryArray:
        """Returns a field's stored keys for the records or list elements that a sketch counts.

        `scope` is the list, if any, and `kept` has a flag for each one, or is None to keep all.
        Sketches that keep the same ones get the same array, so that it is hashed once.
        """
        keys = self.stored(field, transform).keys
        owners = None if scope is None else self.owners(scope, scope_of([field]))
        if kept is not None:
            mask = np.frombuffer(kept, np.bool_)
            owners = np.flatnonzero(mask) if owners is None else owners[mask]
        return keys if owners is None else keys.take(owners)

    @_once
    def times(self) -> Times:
        """Returns each record's time. One that cannot be decoded keeps Kafka's timestamp."""
        if self._time == "record":
            return self.batch.timestamps
        if isinstance(self._time, str):
            return np.full(len(self.batch), NO_TIME, np.int64)
        column = self.column(self._time)
        readable = (column.faults == 0) | (column.faults == CODES[Skip.BAD_STEP])
        if readable.all():
            return times_of(column.objects)
        times = self.batch.timestamps.copy()
        times[readable] = times_of(list(compress(column.objects, readable.tobytes())))
        return times

    def owners(self, inner: Scope, outer: Scope = None) -> Indexes | None:
        """Returns for each element of the list `inner` the index of the record that holds it.

        If `outer` names a list around that one, the indexes are those of its elements. It returns
        None if `inner` is None or is `outer`, since each index would then map to itself.
        """
        owners = None
        while inner is not None and inner != outer:
            _, parents = self._elements(inner)
            owners = parents if owners is None else parents[owners]
            inner = outer_scope(inner)
        return owners

    def spread(self, values: NDArray[Any], outer: Scope, inner: Scope) -> NDArray[Any]:
        """Repeats each record's value once for each of its elements in the list `inner`.

        If `outer` names a list around `inner`, the values belong to its elements, not to records.
        """
        owners = self.owners(inner, outer)
        return values if owners is None else values[owners]

    def taken_by(self, path: FieldPath) -> Column:
        """Returns the input of a field's last step, such as `value.a` for `value.a | lower`."""
        before, call = path.until(-1), path.steps[-1]
        assert isinstance(call, Call)
        if before.root in ("key", "value") and wrappers(before) == len(before.steps):
            # These steps take the payload's own bytes: `value | gzip`, `value | int` where the
            # text format would trim them, and `value | gzip | json` in place of the format.
            step, is_text = STEPS[call.name], isinstance(self._decoders.get(before), TextDecoder)
            if step.unwraps or (step.binary and is_text) or (step.format and before.steps):
                return self._undecoded(before)
        return self.column(before)

    @_once
    def _documents(self, path: FieldPath) -> Column:
        """Returns each record's value at a path, decoded if it is JSON, Avro or the like."""
        source = self._undecoded(path)
        decoder = self._decoders.get(path)
        if decoder is None:
            return source
        decoded = decoder.decode(source.objects, self.batch)
        if decoder.garbled:
            self._garbled[path] = source.records[list(decoder.garbled)]
        faults = decoded.faults
        if wrappers(path) < len(path.steps):  # the record is sound, and the step has failed
            faults = np.where(faults == CODES[Skip.MALFORMED], CODES[Skip.BAD_STEP], faults)
        return source.derive(decoded.values, faults, is_text=decoded.is_text)

    @_once
    def _undecoded(self, path: FieldPath) -> Column:
        """Returns the values at a field's path, before any decoder at that path parses them."""
        if path in self._from_envelope:
            return self._from_envelope[path]
        if not path.steps or (path.root == "header" and len(path.steps) == 1):
            return self._root(path)
        before, step = path.until(-1), path.steps[-1]
        if isinstance(step, Call):
            return apply(step, self.taken_by(path))
        if isinstance(step, Each):
            return self._elements(path)[0]
        if isinstance(step, Lookup):
            return self._looked_up(before, step)
        if isinstance(step, int):
            lists = self._documents(before)
            return lists.derive(_elements_at(lists.values, step), is_text=lists.is_text)
        parents = self._opened(before)
        members = self._decoders.get(_last_place(path), _PLAIN).members(parents, step)
        return parents.derive(members, is_text=parents.is_text)

    @_once
    def _opened(self, path: FieldPath) -> Column:
        """Returns the documents at a path in the form in which their members can be read."""
        return self._decoders.get(path, _PLAIN).opened(self._documents(path))

    def _root(self, path: FieldPath) -> Column:
        """Returns a part of the Kafka records themselves, such as their values or a header."""
        batch = self.batch
        match path.root:
            case "value":
                values = Column.of(batch.values)
                if all(batch.values):
                    return values
                return values.derive(batch.values, faults_at(values.absent, Skip.TOMBSTONE))
            case "key":
                return Column.of(batch.keys)
            case "header":
                name = str(path.steps[0])
                return Column.of([header_value(headers, name) for headers in batch.headers])
            case "size":
                return Column.of((lengths_of(batch.keys) + lengths_of(batch.values)).tolist())
            case "delay":
                assert not isinstance(self._time, str)
                written, times = self.column(self._time), self.times()
                unknown = (times == NO_TIME) | (batch.timestamps == NO_TIME) | (written.faults != 0)
                return written.derive(pa.array((batch.timestamps - times) / 1000, mask=unknown))
            case "decode_error":
                places = filter(_is_value, self._decoders)
                faults = first_faults(*(self._opened(place).faults for place in places))
                return Column.of(_DECODE_ERRORS.take(faults))
        return Column.of(batch.topics if path.root == "topic" else batch.partitions)

    @_once
    def _elements(self, scope: FieldPath) -> tuple[Column, Indexes]:
        """Returns the elements of all the lists at a path, and the index of each one's list."""
        outer = self._documents(scope.until(-1))
        lists = [each if type(each) is list and each else _NO_ELEMENTS for each in outer.objects]
        lengths = np.fromiter(map(len, lists), np.intp, len(lists))
        too_long = lengths > MAX_LIST_LENGTH
        too_long |= np.bincount(outer.records, lengths)[outer.records] > MAX_ELEMENTS
        if too_long.any():
            outer = outer.refuse_records(outer.records[too_long], Skip.TOO_LARGE)
            for index in np.flatnonzero(too_long).tolist():
                lists[index], lengths[index] = _NO_ELEMENTS, 1
        parents = np.repeat(np.arange(len(lists)), lengths)
        values = list(chain.from_iterable(lists))
        return Column(values, outer.faults[parents], outer.records[parents], outer.is_text), parents

    def _looked_up(self, lists: FieldPath, lookup: Lookup) -> Column:
        """Resolves a look-up like `[key=host]`: each list's first element whose `key` is `host`."""
        elements, parents = self._elements(lists.then(Each.ELEMENT))
        names = self.column(lists.then(Each.ELEMENT, lookup.member))
        hits = np.flatnonzero(mask_of(pc.equal(names.keys, pa.scalar(lookup.text, pa.binary()))))
        outer = self._documents(lists)
        found: list[Any] = [None] * len(outer)
        for parent, hit in zip(parents[hits[::-1]].tolist(), hits[::-1].tolist(), strict=True):
            found[parent] = elements.objects[hit]
        faults = np.zeros(len(outer), np.uint8)
        faults[parents] = elements.faults  # a list's elements share theirs
        return outer.derive(found, faults)

    def _repeated(self, field: Field, scope: Scope) -> Column:
        """Returns a field from outside the list `scope`, repeated for each element of that list."""
        column, owners = self.column(field), self.owners(scope, scope_of([field]))
        if owners is None:
            return column
        lengths = np.nan_to_num(np.asarray(pc.binary_length(column.keys), np.float64))
        totals = np.bincount(column.records[owners], lengths[owners])
        if (too_large := totals[column.records] > MAX_REPEATED_BYTES).any():
            kept = [None if big else v for v, big in zip(column.objects, too_large, strict=True)]
            column = column.derive(kept, faults_at(too_large, Skip.TOO_LARGE))
        return column.take(owners)

    def _first(self, field: First) -> Column:
        """Returns the values of `{first: [A, B]}`: for each record, the first field that it has.

        A tombstone or a failed step like `| int` moves on to the next field. A bad record does not.
        """
        columns = [self._repeated(choice, scope_of([field])) for choice in field.choices]
        settles = list(map(_settles, field.choices, columns))
        faults = [column.faults for column in columns]
        candidates = zip(*(column.objects for column in columns), strict=True)
        values = list(map(getitem, candidates, np.argmax(settles, axis=0).tolist()))
        # Where no choice settles an entry, it has the first of their reasons.
        return Column(values, np.select(settles, faults, first_faults(*faults)), columns[0].records)


def lengths_of(payloads: Payloads) -> Indexes:
    """Returns the number of bytes in each payload, which is 0 for a null one."""
    present: Sequence[Any] = payloads if all(payloads) else [each or b"" for each in payloads]
    return np.fromiter(map(len, present), np.intp, len(payloads))


@lru_cache(1024)
def _last_place(path: FieldPath) -> FieldPath:
    """Returns a path up to its last `|` step, or else its root: where a decoder may apply."""
    return path.until(path.calls[-1][0] + 1 if path.calls else 0)


def _settles(choice: Field, column: Column) -> Mask:
    """Returns where one field of `{first: [A, B]}` is final, so that no later one is tried.

    That is where it has a value, or where the record is bad and has to be skipped.
    """
    excused = np.isin(column.faults, [CODES[Skip.TOMBSTONE], *step_faults(choice)])
    is_bad: Mask = (column.faults != 0) & ~excused
    return ~column.absent | is_bad


def step_faults(field: Field) -> list[np.uint8]:
    """Returns the skip codes which mean that a field's step, like `| match`, rejected a value."""
    has_calls = any(path.calls for path in paths_of(field))
    return [CODES[Skip.BAD_STEP], CODES[Skip.NO_MATCH]] if has_calls else []


def _elements_at(lists: Values | pa.Array, index: int) -> Values | pa.Array:
    """Returns each list's element at an index, or None where there is none."""
    if isinstance(lists, pa.ListArray):
        offsets = lists.offsets.to_numpy().astype(np.intp)
        starts, stops = offsets[:-1], offsets[1:]
        places = (stops if index < 0 else starts) + index
        return lists.values.take(pa.array(places, mask=(places < starts) | (places >= stops)))
    return [
        each[index] if type(each) is list and -len(each) <= index < len(each) else None
        for each in lists
    ]


def _is_utf8(value: Any) -> bool:
    """Returns whether all the text within a decoded value is valid UTF-8."""
    try:
        msgspec.json.encode(value)
    except (UnicodeEncodeError, RecursionError):
        return False
    return True
