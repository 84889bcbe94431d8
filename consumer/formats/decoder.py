"""The base classes of every format's decoder.

A *payload* is the bytes of a key or value, and a *document* is what it decodes to.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Hashable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import chain, repeat
from pathlib import Path
from typing import Any, ClassVar, Literal

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from consumer.columns.column import CODES, Column, Values, faults_at
from consumer.fields import Step
from consumer.records import MAX_RECORD_BYTES, Batch, Skip, SkipError
from consumer.runtime import UsageError

Side = Literal["key", "value"]
Steps = tuple[Step, ...]
Payloads = Sequence[bytes | None]
Bodies = Sequence[Any]
"""A body is a payload without the prefix that names its schema. It is None for a null payload."""
_Retry = Callable[[bytes, Exception], Any]


@dataclass(frozen=True)
class LocalSchema:
    """A local schema is a file that describes records which carry no registry id."""

    path: Path
    message: str | None = None
    """The full name of the Protobuf message. It is needed if the file has several."""


@dataclass(frozen=True)
class DecoderSpec:
    """This is what a decoder is built from: the paths that sketches use, and the settings."""

    side: Side
    paths: Collection[Steps]
    pattern: str | None = None
    schema: LocalSchema | None = None
    registry: Mapping[str, str | int | float | bool] | None = None
    sibling: "Decoder | None" = None
    """A decoder of other paths in the same payloads, whose schemas need no second look-up."""
    columns: tuple[str, ...] = ()
    delimiter: str | None = None


class Decoder:
    """Decodes the keys or the values of one stream, and finds members in the documents.

    This base class leaves payloads as they are, and finds members in dicts.
    """

    garbled: Collection[int] = ()
    """In the last call of `decode`, the documents at these indexes had text that is not UTF-8."""

    def decode(self, payloads: Payloads, batch: Batch) -> Column:
        """Decodes each Kafka key or value, giving None for one that is null or bad.

        A bad payload never raises. UnavailableError is raised if a schema cannot be had now.
        """
        return Column.of(payloads)

    def opened(self, documents: Column) -> Column:
        """Readies decoded values for `members` to read fields from, and marks failures to skip."""
        return documents

    def members(self, parents: Column, name: str) -> Values:
        """Returns the field with this name from each decoded object, or None where it is absent."""
        objects = parents.objects
        try:
            return list(map(dict.get, objects, repeat(name)))
        except TypeError:
            return [parent.get(name) if type(parent) is dict else None for parent in objects]

    def plain(self, values: Values) -> Values:
        """Converts decoded values from a format's own types to Python scalars, lists and dicts."""
        return values


def as_texts(payloads: Payloads) -> Column:
    """Returns the payloads in an Arrow array, for the formats that are read as a column of text."""
    texts = pa.array(payloads, pa.binary())
    too_large = np.asarray(pc.binary_length(texts)) > MAX_RECORD_BYTES
    return Column(texts, faults_at(too_large, Skip.TOO_LARGE), np.arange(len(texts)))


def decode_each(
    payloads: Payloads,
    attempt: Callable[[Sequence[Any]], Iterator[Any]],
    retry: _Retry | None = None,
) -> Column:
    """Decodes all payloads in one C loop, which goes on from the next one after a failure.

    `attempt` returns a `map` that raises for None; a generator would end at the first failure.
    `retry` may still read a payload that failed, and raises if it cannot.
    """
    fitting = payloads
    if sum(map(len, filter(None, payloads))) > MAX_RECORD_BYTES:
        fitting = [None if _oversize(payload) else payload for payload in payloads]
    documents: list[Any] = []
    faults = np.zeros(len(payloads), np.uint8)
    pending = attempt(fitting)
    while len(documents) < len(payloads):
        try:
            documents.extend(pending)  # keeps what it had appended when the map raises
        except Exception as error:  # parsers of foreign bytes raise all kinds
            document = _second_try(payloads[len(documents)], error, retry)
            if type(document) is Skip:
                faults[len(documents)] = CODES[document]
                document = None
            documents.append(document)
    return Column(documents, faults, np.arange(len(payloads)))


def _oversize(payload: bytes | None) -> bool:
    return payload is not None and len(payload) > MAX_RECORD_BYTES


def _second_try(payload: bytes | None, error: Exception, retry: _Retry | None) -> Any:
    """Retries a payload that failed to decode, and returns its value or the reason to skip it."""
    if payload is None:
        return None
    if _oversize(payload):
        return Skip.TOO_LARGE
    if retry is None or isinstance(error, RecursionError):
        return reason_for(error)
    try:
        return retry(payload, error)
    except Exception as later_error:
        return reason_for(later_error)


def reason_for(error: Exception) -> Skip:
    """Returns the reason under which a record is skipped when its parser raises this error."""
    if isinstance(error, SkipError):
        return error.reason
    return Skip.TOO_LARGE if isinstance(error, RecursionError) else Skip.MALFORMED


@dataclass(frozen=True, eq=False)
class SchemaReader:
    """Decodes payloads of one schema several at a time, as each parser call has a fixed cost."""

    alone: Callable[[bytes], Any]
    """Reads one body. It raises for bad bytes and for None, and only then is a record skipped."""
    together: Callable[[Bodies], Iterable[Any]] | None = None
    """Reads several bodies as `alone` would, or raises, after which each is read alone."""
    group_size: int = 1

    def read(self, bodies: Bodies) -> Iterator[Any]:
        """Returns an iterator of decoded payloads, which raises for a bad one and then goes on."""
        if self.together is None:
            return map(self.alone, bodies)
        together, size = self.together, self.group_size

        def read_group(start: int) -> Iterable[Any]:
            group = bodies[start : start + size]
            try:
                return together(group)
            except Exception:  # parsers of foreign bytes raise all kinds
                return map(self.alone, group)

        return chain.from_iterable(map(read_group, range(0, len(bodies), size)))


def read_mixed(readers: Sequence[SchemaReader], bodies: Bodies) -> Iterator[Any]:
    """Decodes payloads of several schemas in their order, `bodies[i]` by `readers[i]`."""
    shares: dict[SchemaReader, list[Any]] = {reader: [] for reader in set(readers)}
    for reader, body in zip(readers, bodies, strict=True):
        shares[reader].append(body)
    pending = {reader: reader.read(share) for reader, share in shares.items()}
    return map(next, map(pending.__getitem__, readers))


class SchemaDecoder(Decoder, ABC):
    """Decodes a format that needs a schema, which comes from a file or from a Schema Registry.

    A subclass turns schemas into readers, and raises ValueError for one that cannot be used.
    """

    registry_type: ClassVar[str]
    """The `schemaType` under which a registry holds this format's schemas."""
    registry_formats: ClassVar[tuple[str | None, ...]] = (None,)
    """The values of `format` to ask a registry for, until one can be used. None gives text."""
    has_message_indexes: ClassVar[bool] = False
    """Whether a record says which of its schema's messages it holds."""

    def __init__(self, spec: DecoderSpec) -> None:
        self.spec = spec
        if spec.schema is None:
            from consumer.formats.registry import RegistryReader

            self.registry: RegistryReader = RegistryReader(self)
            return
        try:
            self._local = self.local_reader(spec.schema)
        except OSError as error:
            problem = f"cannot read the schema: {error.strerror}."
            raise UsageError(f"{spec.schema.path}: {problem}") from None
        except ValueError as error:
            raise UsageError(f"{spec.schema.path}: cannot use the schema: {error}") from None

    def decode(self, payloads: Payloads, batch: Batch) -> Column:
        read = self._local.read if self.spec.schema else partial(self.registry.read, batch)
        return decode_each(payloads, read)

    @abstractmethod
    def local_reader(self, schema: LocalSchema) -> SchemaReader:
        """Returns a reader of records that were written with the schema in a local file."""

    @abstractmethod
    def load(self, text: str, references: Mapping[str, str]) -> Hashable:
        """Compiles a schema from the Schema Registry, for `registered_reader`, on another thread.

        `references` has the schemas that it imports, by name, each after those that it needs.
        """

    @abstractmethod
    def registered_reader(self, loaded: Any, indexes: tuple[int, ...]) -> SchemaReader:
        """Returns a reader of records that were written with a schema that `load` has compiled.

        `indexes` pick a Protobuf message in the schema. Wrong ones raise LookupError.
        """


def as_written(single: float) -> float:
    """Returns a 32-bit float with its shortest digits: 0.1, and not 0.10000000149011612."""
    return float(str(np.float32(single)))
