"""Requests to a Schema Registry, through Confluent's client. They block, each up to a deadline."""

import asyncio
import logging
import math
import re
import socket
import time
import weakref
from collections.abc import Awaitable, Callable, Collection, Hashable, Iterator, Mapping, Sequence
from functools import lru_cache, partial
from http import HTTPStatus
from itertools import compress, repeat
from operator import itemgetter
from typing import Any, NamedTuple, NoReturn
from urllib.parse import quote
from uuid import UUID

import numpy as np
from confluent_kafka.schema_registry import AsyncSchemaRegistryClient
from confluent_kafka.schema_registry.error import OAuthTokenError, SchemaRegistryError

from consumer.columns.column import Column, Mask, mask_of
from consumer.formats.decoder import (
    Payloads,
    SchemaDecoder,
    SchemaFormat,
    SchemaReader,
    decode_each,
    read_mixed,
)
from consumer.formats.framing import PREFIX_MAGIC, SchemaId, header_value, split_id, split_indexes
from consumer.records import Batch, Skip, SkipError
from consumer.runtime import BackgroundCall, UnavailableError, UsageError

TIMEOUT_SECONDS = 10
_NOT_FOUND = {40401, 40402, 40403}  # subject, version, schema
_REFUSED = {HTTPStatus.UNAUTHORIZED, HTTPStatus.FORBIDDEN}
_NOT_SUPPORTED = {400, 403, 404, 405, 422, 501}
_UNUSED_ID = 2**31 - 1
_CONTEXT = re.compile(r":\.[^:]*:")

Properties = Mapping[str, str | int | float | bool]


class Registered(NamedTuple):
    type: str
    text: str
    references: tuple[tuple[str, str], ...]
    """Names and texts, each after those that it needs."""


class _Loop(asyncio.SelectorEventLoop):
    async def getaddrinfo(self, *arguments: Any, **options: Any) -> Any:
        # asyncio would use a thread that the process waits for when it exits.
        return socket.getaddrinfo(*arguments, **options)


class Registry:
    """For one thread at a time. `on_request` is told how long each request may take."""

    def __init__(self, properties: Properties, on_request: Callable[[float], None]) -> None:
        for name in ("httpx", "httpx2"):  # they log each address, with any password in it
            logging.getLogger(name).setLevel(logging.WARNING)
        settings = {"max.retries": 0, **properties}  # the caller retries
        self.timeout = float(settings.pop("timeout", TIMEOUT_SECONDS))
        self._on_request = on_request
        try:
            # Only the asynchronous client can be stopped in the middle of an answer. Its upper
            # layer drops an answer's subject, and caches a schema whatever format was asked for.
            client: Any = AsyncSchemaRegistryClient(settings)
        except (ValueError, TypeError, OSError) as error:
            raise UsageError(f"schema_registry: the settings cannot be used: {error}") from None
        self._http = client._rest_client
        # Limited here, a request that runs out of time goes on to the next of several addresses.
        self._http.session.request = self._limited(self._http.session.request, "Schema Registry")
        self._http.handle_bearer_auth = self._limited(
            self._http.handle_bearer_auth, "Schema Registry's token endpoint"
        )
        self._loop = _Loop()
        weakref.finalize(self, self._loop.close).atexit = False

    def fetch(self, schema_id: SchemaId, subject: str, spelling: str | None) -> Registered | None:
        """None if the registry says that it has no such schema; UnavailableError if in doubt."""
        query = {"format": spelling} if spelling else {}
        try:
            if isinstance(schema_id, UUID):
                schema = self._by_guid(schema_id, query)
            else:
                schema = self._by_id(schema_id, subject, query)
            texts: dict[str, str] = {}
            self._gather(schema, _context_of(schema), query, texts, set())
            kind = schema.get("schemaType") or "AVRO"
            return Registered(kind, schema["schema"], tuple(texts.items()))
        except SchemaRegistryError as error:
            if error.error_code in _NOT_FOUND:
                return None
            raise UnavailableError(_explain(error.http_status_code)) from None
        except OAuthTokenError:
            raise UnavailableError(
                "No token for the Schema Registry could be had. "
                "Check the bearer.auth settings of `schema_registry`."
            ) from None
        except UnavailableError:
            raise
        except Exception as error:  # the client passes on whatever its HTTP library raises
            raise UnavailableError(
                f"The Schema Registry does not answer ({type(error).__name__}: {error}). "
                "Check `schema_registry.url`, and `ssl.ca.location` for a private CA."
            ) from None

    def _by_id(self, schema_id: int, subject: str, query: dict[str, str]) -> Any:
        """Ids repeat among contexts, and the subject tells the registry which one is meant."""
        path = f"schemas/ids/{schema_id}"
        schema = self._get_if_supported(path, query | {"subject": subject})
        if schema is None:
            return self._get(path, query)
        if schema.get("references") and not schema.get("subject"):  # older servers leave it out
            versions = self._get_if_supported(f"{path}/versions", {"subject": subject})
            schema["subject"] = versions[0]["subject"] if versions else None
        return schema

    def _by_guid(self, guid: UUID, query: dict[str, str]) -> Any:
        try:
            return self._get(f"schemas/guids/{guid}", query)
        except SchemaRegistryError as error:
            if error.http_status_code == HTTPStatus.NOT_FOUND:
                # A registry from before GUIDs answers like a wrong address. An id tells them apart.
                self._get(f"schemas/ids/{_UNUSED_ID}", {})
            raise

    def _gather(
        self,
        schema: Any,
        context: str,
        query: dict[str, str],
        texts: dict[str, str],
        seen: set[str],
    ) -> None:
        """A reference that names no context is in that of the schema which holds it."""
        for reference in schema.get("references") or ():
            name = reference["name"]
            if name not in seen:
                seen.add(name)
                own = _context_of(reference)
                subject = quote(("" if own else context) + reference["subject"], safe="")
                path = f"subjects/{subject}/versions/{reference['version']}"
                found = self._get(path, query | {"deleted": "true"})
                self._gather(found, own or context, query, texts, seen)
                texts[name] = found["schema"]

    def _get_if_supported(self, path: str, query: dict[str, str]) -> Any:
        try:
            return self._get(path, query)
        except SchemaRegistryError as error:
            if error.http_status_code in _NOT_SUPPORTED:
                return None
            raise

    def _get(self, path: str, query: dict[str, str]) -> Any:
        return self._loop.run_until_complete(self._http.get(path, query))

    def _limited(
        self, request: Callable[..., Awaitable[Any]], server: str
    ) -> Callable[..., Awaitable[Any]]:
        """The client's own timeout is for each read, so a trickle of bytes would never meet it."""
        seconds, on_request = self.timeout, self._on_request

        async def limited(*arguments: Any, **options: Any) -> Any:
            on_request(seconds)
            try:
                return await asyncio.wait_for(request(*arguments, **options), seconds)
            except TimeoutError:
                raise UnavailableError(
                    f"The {server} gave no full answer within {seconds:g} s. "
                    "If it is only slow, raise `schema_registry.timeout`."
                ) from None

        return limited


def _context_of(schema_or_reference: Any) -> str:
    """The `:.name:` in front of its subject, if any."""
    match = _CONTEXT.match(schema_or_reference.get("subject") or "")
    return match[0] if match else ""


def _explain(status: int) -> str:
    if status in _REFUSED:
        return (
            f"The Schema Registry refuses the credentials (HTTP {status}). Check "
            "`basic.auth.user.info` or the bearer.auth settings, and the right to read schemas."
        )
    return f"The Schema Registry answers with HTTP {status}. Check `schema_registry.url`."


# The schemas that a registry has given, and the look-ups that bring more in the background.

_log = logging.getLogger(__name__)

UNKNOWN_FOR_SECONDS = 30
CACHE_SIZE = 10_000
_GRACE_SECONDS = 2  # a request ends itself in time, unless a name is being resolved

SchemaKey = tuple[SchemaId, str]
"""An id and the subject that it was met under. The subject decides the id's context."""


class SchemaCache:
    """The look-up thread only adds entries, and the caller's only removes them."""

    def __init__(
        self,
        format: SchemaFormat,
        properties: Properties,
        clock: Callable[[], float] = time.monotonic,
    ) -> None:
        self._format, self._clock = format, clock
        self._registry = Registry(properties, lambda s: self._call.allow(s + _GRACE_SECONDS))
        self._call = BackgroundCall[None](
            "The Schema Registry", self._registry.timeout + _GRACE_SECONDS
        )
        self._known: dict[SchemaKey, Hashable] = {}
        self._unknown_until: dict[SchemaKey, float] = {}
        # Topics that share a schema get the same object, and so are read together.
        self._load = lru_cache(maxsize=1024)(self._load_anew)

    def get(self, key: SchemaKey) -> Hashable | None:
        """None if it has to be looked up. Raises SkipError if the registry has none of use."""
        if key in self._unknown_until or (isinstance(key[0], int) and key[0] < 0):
            raise SkipError(Skip.UNKNOWN_SCHEMA)
        return self._known.get(key)

    def look_up(self, keys: Collection[SchemaKey], wait: float) -> None:
        """Returns when a look-up has ended, perhaps an earlier one; else UnavailableError."""
        self._call.result(partial(self._fetch_all, list(keys)), wait)

    def expire(self) -> None:
        now = self._clock()
        for key, end in self._unknown_until.copy().items():
            if end <= now:
                del self._unknown_until[key]
        if len(self._known) > CACHE_SIZE:
            for key in list(self._known)[:-CACHE_SIZE]:
                del self._known[key]

    def _fetch_all(self, keys: list[SchemaKey]) -> None:
        for key in keys:
            schema = self._fetch(key)
            if schema is None:
                self._unknown_until[key] = self._clock() + UNKNOWN_FOR_SECONDS
            else:
                self._known[key] = schema

    def _fetch(self, key: SchemaKey) -> Hashable | None:
        faults = []
        for spelling in self._format.registry_spellings:
            found = self._registry.fetch(*key, spelling)
            if found is None or found.type != self._format.registry_type:
                return None
            self._call.allow(math.inf)  # a compiler has a limit of its own
            try:
                return self._load(found)
            except ValueError as error:
                faults.append(str(error))
            except OSError as error:  # the machine's fault, for which no record is skipped
                raise UnavailableError(
                    f"A schema from the Schema Registry could not be compiled: {error.strerror}."
                ) from None
        _log.warning("Schema %s of the registry cannot be used: %r", key[0], faults[0])
        return None

    def _load_anew(self, found: Registered) -> Hashable:
        return self._format.load(found.text, dict(found.references))


# Records that name their schema in a Schema Registry. Each is read with the schema it names.

_WAIT_SECONDS = 0.25


class _NotCachedError(Exception):
    pass


class RegistryDecoder(SchemaDecoder):
    def __init__(self, format: SchemaFormat, schemas: SchemaCache, side: str) -> None:
        super().__init__(format)
        self.schemas = schemas
        self._side = side
        self._header = f"__{side}_schema_id"
        self._interrupted = False
        self._missing: dict[SchemaKey, None] = {}
        self._reader = lru_cache(maxsize=CACHE_SIZE)(self._find_reader)
        self._reader_of = lru_cache(maxsize=1024)(format.reader)

    def decode(self, payloads: Payloads, batch: Batch) -> Column:
        return decode_each(payloads, partial(self._attempt, batch))

    def _attempt(self, batch: Batch, payloads: Sequence[Any]) -> Iterator[Any]:
        """Only the first try at a batch waits for the registry, and for all its schemas at once."""
        wait = 0 if self._interrupted else _WAIT_SECONDS
        if not self._interrupted:  # so that the retries of a slow batch always get further
            self.schemas.expire()
        self._interrupted = True
        while True:
            self._missing = {}
            documents = self._read(batch, payloads)
            if not self._missing:
                self._interrupted = False
                return documents
            self.schemas.look_up(self._missing, wait)

    def _read(self, batch: Batch, payloads: Sequence[Any]) -> Iterator[Any]:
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
        topics = batch.topics
        usual_topics = _distinct(topics if usual.all() else list(compress(topics, usual.tobytes())))
        by_topic = {topic: self._reader_or_refusal(topic, prefix) for topic in usual_topics}
        if usual.all() and len(set(by_topic.values())) == 1:
            return by_topic[topics[0]].read(bodies)
        readers = list(map(by_topic.get, topics, repeat(_MALFORMED)))
        for index in np.flatnonzero(~usual).tolist():
            frame = named[index] if named else None
            readers[index], bodies[index] = self._split(topics[index], payloads[index], frame)
        return read_mixed(readers, bodies)

    def _split(
        self, topic: str, payload: bytes | None, frame: bytes | None
    ) -> tuple[SchemaReader, bytes]:
        if payload is None:
            return _MALFORMED, b""
        if frame is not None:
            return self._reader_or_refusal(topic, frame), payload
        prefix = self._prefix(payload)
        return self._reader_or_refusal(topic, prefix), payload[len(prefix) :]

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

    def _reader_or_refusal(self, topic: str, frame: bytes) -> SchemaReader:
        try:
            return self._reader(topic, frame)
        except (SkipError, _NotCachedError):
            return _UNKNOWN
        except (ValueError, LookupError):
            return _MALFORMED

    def _find_reader(self, topic: str, frame: bytes) -> SchemaReader:
        schema_id, indexes, end = self._parse(frame)
        if end != len(frame):
            raise ValueError("bytes after the schema id")
        # A GUID means the same in every context.
        key = schema_id, "" if isinstance(schema_id, UUID) else f"{topic}-{self._side}"
        schema = self.schemas.get(key)
        if schema is None:
            self._missing[key] = None
            raise _NotCachedError
        return self._reader_of(schema, indexes)


def _distinct(topics: Sequence[str]) -> Collection[str]:
    """Counting is quicker than hashing, and most batches have one topic."""
    return topics[:1] if topics and topics.count(topics[0]) == len(topics) else set(topics)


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
