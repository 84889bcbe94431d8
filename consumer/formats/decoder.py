"""What every format offers: payloads in, documents out, and a way into the documents."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Hashable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import chain, repeat
from pathlib import Path
from typing import Any, ClassVar

import numpy as np

from consumer.columns.column import CODES, Column, Values
from consumer.fields import Step
from consumer.records import MAX_RECORD_BYTES, Batch, Skip, SkipError
from consumer.runtime import UsageError

Steps = tuple[Step, ...]
Payloads = Sequence[bytes | None]
Retry = Callable[[bytes, Exception], Any]


class Navigator:
    """The way into documents. As it stands, for those made of dicts."""

    def members(self, parents: Values, steps: Steps) -> Values:
        """The member named by the last step, of values reached by the others. None if absent."""
        try:
            return list(map(dict.get, parents, repeat(steps[-1])))
        except TypeError:
            name = steps[-1]
            return [parent.get(name) if type(parent) is dict else None for parent in parents]

    def plain(self, values: Values) -> Values:
        """These documents or members as Python's own scalars, lists and dicts."""
        return values


class Decoder(Navigator, ABC):
    """Reads the keys or the values of one stream."""

    garbled: Collection[int] = ()
    """The documents last decoded in which some text holds bytes that are not UTF-8."""

    @abstractmethod
    def decode(self, payloads: Payloads, batch: Batch) -> Column:
        """A document for each payload, or None where the payload is None or has a fault.

        Never raises for a bad payload; UnavailableError if a schema cannot be had now.
        """

    def opened(self, documents: Column) -> Column:
        """The documents as `members` takes them."""
        return documents


def decode_each(
    payloads: Payloads,
    attempt: Callable[[Sequence[Any]], Iterator[Any]],
    retry: Retry | None = None,
) -> Column:
    """Gather the documents in one C loop, which goes on from the next payload after a failure.

    `attempt` returns a `map` (a generator would end at the first failure) that raises for None.
    `retry` may still read a payload that failed, or raise ValueError.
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


def _second_try(payload: bytes | None, error: Exception, retry: Retry | None) -> Any:
    if payload is None:
        return None
    if _oversize(payload) or isinstance(error, RecursionError):
        return Skip.TOO_LARGE
    if retry is None:
        return error.reason if isinstance(error, SkipError) else Skip.MALFORMED
    try:
        return retry(payload, error)
    except RecursionError:
        return Skip.TOO_LARGE
    except ValueError:
        return Skip.MALFORMED


# Reads the records of one schema in groups, since each call of a parser has a high fixed cost.

Bodies = Sequence[Any]
"""Payloads without their prefix, or None."""


@dataclass(frozen=True, eq=False)
class SchemaReader:
    alone: Callable[[bytes], Any]
    """Decides what a body is. Raises for bad bytes and for None."""
    together: Callable[[Bodies], Iterable[Any]] | None = None
    """Agrees with `alone` on each body and path in use, or raises, as it may for good ones too."""
    group_size: int = 1
    """One bad body costs its group a second reading."""

    def read(self, bodies: Bodies) -> Iterator[Any]:
        """Like `map(alone, bodies)`: it raises for a bad body, and goes on from the next."""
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
    """Each body by the reader at its index."""
    shares: dict[SchemaReader, list[Any]] = {reader: [] for reader in set(readers)}
    for reader, body in zip(readers, bodies, strict=True):
        shares[reader].append(body)
    pending = {reader: reader.read(share) for reader, share in shares.items()}
    return map(next, map(pending.__getitem__, readers))


# A schema that the configuration names and a format reads.


@dataclass(frozen=True)
class LocalSchema:
    """A schema file for records that carry no registry id."""

    path: Path
    message: str | None = None
    """Protobuf only: the full name of the message. Needed if the file has several."""


# What the formats that need a schema have in common.


class SchemaFormat(Navigator, ABC):
    """A schema that cannot be used raises ValueError."""

    registry_type: ClassVar[str]
    registry_spellings: ClassVar[tuple[str | None, ...]] = (None,)
    """The values of `format` to ask for, until one can be used. None gives text."""
    has_message_indexes: ClassVar[bool] = False

    @abstractmethod
    def local(self, schema: LocalSchema) -> SchemaReader: ...

    @abstractmethod
    def load(self, text: str, references: Mapping[str, str]) -> Hashable:
        """The slow part, on another thread. Each reference comes after those that it needs."""

    @abstractmethod
    def reader(self, loaded: Any, indexes: tuple[int, ...]) -> SchemaReader:
        """Raises LookupError if there is no message at these indexes."""


class SchemaDecoder(Decoder):
    def __init__(self, format: SchemaFormat) -> None:
        self._format = format

    def members(self, parents: Values, steps: Steps) -> Values:
        return self._format.members(parents, steps)

    def plain(self, values: Values) -> Values:
        return self._format.plain(values)


class LocalDecoder(SchemaDecoder):
    """Records that carry no schema id, all written with one schema."""

    def __init__(self, format: SchemaFormat, schema: LocalSchema) -> None:
        super().__init__(format)
        try:
            self._reader = format.local(schema)
        except OSError as error:
            raise UsageError(f"{schema.path}: cannot read the schema: {error.strerror}.") from None
        except ValueError as error:
            raise UsageError(f"{schema.path}: cannot use the schema: {error}") from None

    def decode(self, payloads: Payloads, batch: Batch) -> Column:
        return decode_each(payloads, self._reader.read)


# Single-precision numbers.


def as_written(single: float) -> float:
    """0.1, where widening the 32 bits would give 0.10000000149011612."""
    return float(str(np.float32(single)))
