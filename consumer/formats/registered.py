"""Records that name their schema in a Schema Registry. Each is read with the schema it names."""

import logging
import time
from collections.abc import Callable, Iterator, Sequence
from functools import lru_cache, partial
from itertools import repeat
from operator import itemgetter
from typing import Any, NoReturn

import numpy as np

from consumer.formats.decoder import Decoded, Mask, Payloads, SkipError, decode_each, mask_of
from consumer.formats.framing import PREFIX_MAGIC, SchemaId, header_value, split_id, split_indexes
from consumer.formats.reader import SchemaReader, read_mixed
from consumer.formats.registry import Properties, Registry
from consumer.formats.schemas import Readers, SchemaDecoder, SchemaFormat
from consumer.model.batch import Batch
from consumer.model.errors import UnavailableError
from consumer.model.skips import Skip

_log = logging.getLogger(__name__)

UNKNOWN_FOR_SECONDS = 30
LOOKUP_SECONDS_PER_BATCH = 2


class RegistryDecoder(SchemaDecoder):
    def __init__(
        self,
        format: SchemaFormat,
        properties: Properties,
        header: str,
        clock: Callable[[], float] = time.monotonic,
    ) -> None:
        super().__init__(format)
        self._registry = Registry(properties)
        self._header = header
        self._clock = clock
        self._deadline = 0.0
        self._interrupted = False
        self._unknown_until: dict[SchemaId, float] = {}
        self._readers = lru_cache(maxsize=1024)(self._load)
        self._reader = lru_cache(maxsize=1024)(self._find_reader)

    def decode(self, payloads: Payloads, batch: Batch) -> Decoded:
        now = self._clock()
        self._deadline = now + LOOKUP_SECONDS_PER_BATCH
        if not self._interrupted:  # so that the retries of a slow batch always get further
            self._unknown_until = {id: end for id, end in self._unknown_until.items() if end > now}
        self._interrupted = True
        decoded = decode_each(payloads, partial(self._attempt, batch))
        self._interrupted = False
        return decoded

    def _attempt(self, batch: Batch, payloads: Sequence[Any]) -> Iterator[Any]:
        """Records with the first one's prefix take a C loop; the others are sorted one by one."""
        data = payloads if all(payloads) else [payload or b"" for payload in payloads]
        prefix = self._prefix(next(filter(None, data), b""))
        usual = _starting_with(prefix, data)
        named: Sequence[bytes | None] = ()
        # No Protobuf message starts with byte 0, but an Avro one may: there the header decides.
        unambiguous = self._format.has_message_indexes
        if not (unambiguous and usual.all()) and any(batch.headers):
            named = [
                None
                if unambiguous and payload[:1] == PREFIX_MAGIC
                else header_value(headers, self._header)
                for payload, headers in zip(data, batch.headers, strict=True)
            ]
            usual &= mask_of(frame is None for frame in named)
        bodies = list(map(itemgetter(slice(len(prefix), None)), data))
        reader = self._reader_or_refusal(prefix) if usual.any() else _MALFORMED
        if usual.all():
            return reader.read(bodies)
        readers = [reader] * len(data)
        for index in np.flatnonzero(~usual).tolist():
            frame = named[index] if named else None
            readers[index], bodies[index] = self._split(payloads[index], frame)
        return read_mixed(readers, bodies)

    def _split(self, payload: bytes | None, frame: bytes | None) -> tuple[SchemaReader, bytes]:
        if payload is None:
            return _MALFORMED, b""
        if frame is not None:
            return self._reader_or_refusal(frame), payload
        prefix = self._prefix(payload)
        return self._reader_or_refusal(prefix), payload[len(prefix) :]

    def _prefix(self, payload: bytes) -> bytes:
        """Empty if the payload has none."""
        try:
            return payload[: self._parse(payload)[2]] if payload.startswith(PREFIX_MAGIC) else b""
        except ValueError:
            return b""

    def _parse(self, frame: bytes) -> tuple[SchemaId, tuple[int, ...], int]:
        schema_id, end = split_id(frame)
        if self._format.has_message_indexes:
            return schema_id, *split_indexes(frame, end)
        return schema_id, (), end

    def _reader_or_refusal(self, frame: bytes) -> SchemaReader:
        try:
            return self._reader(frame)
        except SkipError:
            return _UNKNOWN
        except (ValueError, LookupError):
            return _MALFORMED

    def _find_reader(self, frame: bytes) -> SchemaReader:
        schema_id, indexes, end = self._parse(frame)
        if end != len(frame):
            raise ValueError("bytes after the schema id")
        return self._readers(schema_id)(indexes)

    def _load(self, schema_id: SchemaId) -> Readers:
        impossible = isinstance(schema_id, int) and schema_id < 0
        if impossible or schema_id in self._unknown_until:
            raise SkipError(Skip.UNKNOWN_SCHEMA)
        if self._clock() > self._deadline:
            raise UnavailableError(
                "The Schema Registry has not yet answered for all the schema ids of one batch."
            )
        found = self._registry.fetch(schema_id, self._format.registry_spelling)
        if found is not None and found.type == self._format.registry_type:
            try:
                return self._format.registered(found.text, found.references)
            except ValueError as error:
                _log.warning("Schema %s of the registry cannot be used: %r", schema_id, str(error))
        self._unknown_until[schema_id] = self._clock() + UNKNOWN_FOR_SECONDS
        raise SkipError(Skip.UNKNOWN_SCHEMA)


def _starting_with(prefix: bytes, data: Sequence[bytes]) -> Mask:
    """All false if there is no prefix."""
    if not prefix:
        return np.zeros(len(data), np.bool_)
    if min(data).startswith(prefix) and max(data).startswith(prefix):  # so do all between
        return np.ones(len(data), np.bool_)
    return mask_of(map(bytes.startswith, data, repeat(prefix)))


def _refuse(reason: Skip, body: bytes) -> NoReturn:
    raise SkipError(reason)


_MALFORMED = SchemaReader(partial(_refuse, Skip.MALFORMED))
_UNKNOWN = SchemaReader(partial(_refuse, Skip.UNKNOWN_SCHEMA))
