"""Decodes a few records of a stream, and finds the fields that they have.

Hints, `init`, `check` and `explain` all look at records through this module.
"""

import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from functools import cached_property, partial
from itertools import chain, islice
from typing import Any

import msgspec

from consumer.columns.patterns import group_names
from consumer.columns.steps import wrappers
from consumer.extract.extractor import Extractor, patiently, stream_paths
from consumer.extract.table import Table, decoders_for
from consumer.fields import Call, Each, Field, FieldPath, Lookup, paths_of
from consumer.masking import private_kinds
from consumer.records import Batch, PickedBatch

SAMPLE_RECORDS = 2000
SAMPLE_BYTES = 4 * 2**20
"""A sample is kept this small because decoded records take many times their size."""
VALUES_COUNTED = 200_000
"""Counting a field's values stops at about this many distinct ones, since lists may be long."""

_MAX_FIELDS = 300
_MAX_DEPTH = 16
_MAX_ELEMENTS = 10_000
_MEMBER_NAME = re.compile(r"(?!.*\d{4})(?!\d)[\w$@#][\w .:/-]{0,59}")


class Sample:
    """A sample is a few records of a stream, in which any field can be looked at.

    `fields`, `decoded` and `counts` wait for the Schema Registry, and raise UnavailableError if it
    does not answer. `table` never waits, so the running service can use it for hints.
    """

    def __init__(self, extractor: Extractor, batch: Batch) -> None:
        self.extractor, self.batch = extractor, batch
        self.stream, self.config = extractor.stream, extractor.config
        paths = reversed(stream_paths(self.stream))
        unwrapped = {path.root: path.until(wrappers(path)) for path in paths}
        self.key = unwrapped.get("key", FieldPath("key"))
        self.value = unwrapped.get("value", FieldPath("value"))
        """This and `key` have the steps, such as `gzip`, with which the sketches unwrap them."""
        self._counts: dict[Field, Counter[bytes]] = {}

    def table(self, paths: Sequence[FieldPath] = ()) -> Table:
        """Returns the records as columns, for the fields that the sketches read and for `paths`."""
        decoders, own = self.extractor.decoders, stream_paths(self.stream)
        if not set(paths).issubset(own):  # the stream's decoders keep only what its sketches read
            decoders = decoders_for([*own, *paths], self.stream, self.config, decoders)
        table, _ = self.extractor.tabulate(self.batch, decoders)
        return table

    def decoded(self, paths: Sequence[FieldPath]) -> Table:
        """Returns the records as columns with `paths` decoded, waiting for any schemas needed."""
        table = self.table(paths)
        for path in paths:
            patiently(partial(table.column, path))
        return table

    @cached_property
    def fields(self) -> list[FieldPath]:
        """Returns the fields of the value, the key and the headers that hold single values."""
        table = self.decoded([self.key, self.value])

        def leaves(root: FieldPath) -> Iterator[FieldPath]:
            """Yields the fields within the key or the value that are neither objects nor lists."""
            found = walk(root, table.column(root).objects)
            return islice((path for path, is_leaf in found if is_leaf), _MAX_FIELDS)

        pattern = self.stream.pattern
        declared = filter(None, group_names(pattern) if pattern else self.stream.columns)
        values = list(map(self.value.then, islice(declared, _MAX_FIELDS))) or leaves(self.value)
        names = member_names([dict(each or ()) for each in self.batch.headers])
        headers = (FieldPath("header", (name,)) for name in names if not name.startswith("__"))
        return [*values, *leaves(self.key), *headers]

    def counts(self, field: Field) -> Counter[bytes]:
        """Returns how often a field has each value, in clear text and before any `where`."""
        if field not in self._counts:
            counts: Counter[bytes] = Counter()
            for start, stop in self.extractor.pieces(self.batch):
                if len(counts) < VALUES_COUNTED:
                    piece = Sample(self.extractor, PickedBatch(self.batch, range(start, stop)))
                    column = piece.decoded(list(paths_of(field))).column(field)
                    counts.update(column.keys.drop_null().tolist())
            self._counts[field] = counts
        return self._counts[field]


def head_of(batch: Batch, extractor: Extractor, most_bytes: int = SAMPLE_BYTES) -> Batch:
    """Returns the first records, as many as unpack to this size, but at least one."""
    _, stop = next(extractor.pieces(batch, most_bytes))
    return PickedBatch(batch, range(stop))


def walk(
    path: FieldPath, values: Sequence[Any], least_share: float = 0.01
) -> Iterator[tuple[FieldPath, bool]]:
    """Discovers the fields in decoded values: yields `path` and all below it, and which are leaves.

    It follows what most of the values are: objects, lists, or text that holds JSON. It enters the
    members that over `least_share` of the objects have.
    """
    values = [value for value in values if value is not None]
    if not values or len(path.steps) > _MAX_DEPTH:
        return

    def if_most(found: list[Any]) -> list[Any]:
        return found if 2 * len(found) > len(values) else []

    children: Iterable[tuple[FieldPath, list[Any]]]
    if objects := if_most([value for value in values if type(value) is dict]):
        names = member_names(objects, least_share)
        if "schema" in names and "payload" in names:  # Kafka Connect's envelope
            names.remove("schema")
        children = ((path.then(name), [each.get(name) for each in objects]) for name in names)
    elif lists := if_most([value for value in values if type(value) is list]):
        children = _within_lists(path, lists, least_share)
    elif documents := if_most(list(filter(None, map(_parsed_json, values)))):
        children = [(path.then(Call("json")), documents)]
    else:
        yield path, True
        return
    yield path, False
    for child, child_values in children:
        yield from walk(child, child_values, least_share)


def _within_lists(
    path: FieldPath, lists: list[list[Any]], least_share: float
) -> Iterator[tuple[FieldPath, list[Any]]]:
    """Yields the fields in lists: the elements, or each key/value attribute as in OpenTelemetry."""

    def is_attribute(element: Any, member: str) -> bool:
        return type(element) is dict and type(element.get(member)) is str and "value" in element

    elements = list(islice(chain.from_iterable(lists), _MAX_ELEMENTS))
    for member in ("key", "name"):
        if elements and all(is_attribute(each, member) for each in elements):
            maps = [
                {e[member]: e["value"] for e in some if is_attribute(e, member)} for some in lists
            ]
            for name in member_names(maps, least_share):
                yield path.then(Lookup(member, name), "value"), [each.get(name) for each in maps]
            return
    yield path.then(Each.ELEMENT), elements


def _parsed_json(value: Any) -> Any:
    """Returns the object that a text spells in JSON, or None if it spells none."""
    with suppress(ValueError, RecursionError):
        if isinstance(value, str | bytes) and value[:1] in ("{", b"{"):
            return msgspec.json.decode(value)
    return None


def member_names(objects: Sequence[dict[Any, Any]], least_share: float = 0.01) -> list[str]:
    """Returns the objects' keys that look like field names, and not like a map's private data."""
    counts = Counter(chain.from_iterable(objects))
    is_map = len(counts) > 10 + 3 * max(map(len, objects), default=0)
    least = len(objects) * (0.5 if is_map else least_share)
    common = (name for name, count in counts.items() if count > least and type(name) is str)
    return [name for name in common if _MEMBER_NAME.fullmatch(name) and not private_kinds(name)]
