"""Reads records that name their schema in a Schema Registry.

A payload starts with byte 0 and a 4-byte id, or a header holds byte 1 and a 16-byte GUID.
`RegistryReader` sorts records by schema, `_SchemaCache` looks up new schemas in the background, and
`_RegistryClient` makes the requests.
"""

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

from consumer.columns.column import Mask, mask_of
from consumer.formats.decoder import SchemaDecoder, SchemaReader, read_mixed
from consumer.formats.framing import PREFIX_LENGTH, PREFIX_MAGIC, header_value, split_indexes
from consumer.records import Batch, Skip, SkipError
from consumer.runtime import BackgroundCall, UnavailableError, UsageError

TIMEOUT_SECONDS = 10
_NOT_FOUND = {40401, 40402, 40403}  # subject, version, schema
_REFUSED = {HTTPStatus.UNAUTHORIZED, HTTPStatus.FORBIDDEN}
_NOT_SUPPORTED = {400, 403, 404, 405, 422, 501}
_UNUSED_ID = 2**31 - 1
_CONTEXT = re.compile(r":\.[^:]*:")
_GUID_MAGIC, _GUID_LENGTH = b"\x01", 17
_WAIT_SECONDS = 0.25
UNKNOWN_FOR_SECONDS = 30
_CACHE_SIZE = 10_000
_GRACE_SECONDS = 2  # a request ends itself in time, unless a name is being resolved

_SchemaId = int | UUID
_SchemaKey = tuple[_SchemaId, str]
"""A key is an id and the subject that it was met under, which decides the id's context."""
_Properties = Mapping[str, str | int | float | bool]

_log = logging.getLogger(__name__)


class RegistryReader:
    """Reads each record with the schema that it names, by a reader that the decoder makes."""

    def __init__(self, decoder: SchemaDecoder) -> None:
        spec = decoder.spec
        if isinstance(spec.sibling, SchemaDecoder):
            self._schemas: _SchemaCache = spec.sibling.registry._schemas
        else:
            self._schemas = _SchemaCache(decoder, spec.registry or {})
        self._has_indexes = decoder.has_message_indexes
        self._side = spec.side
        self._header = f"__{spec.side}_schema_id"
        self._is_retry = False
        """This is true if the last call of `read` ended without its schemas."""
        self._missing: dict[_SchemaKey, None] = {}
        self._reader = lru_cache(maxsize=_CACHE_SIZE)(self._find_reader)
        self._reader_of = lru_cache(maxsize=1024)(decoder.registered_reader)

    def read(self, batch: Batch, payloads: Sequence[Any]) -> Iterator[Any]:
        """Returns an iterator that decodes each payload with the registry schema that it names.

        It raises UnavailableError until all are fetched. Only a batch's first try waits, briefly.
        """
        wait = 0 if self._is_retry else _WAIT_SECONDS
        if not self._is_retry:  # so that the retries of a slow batch always get further
            self._schemas.expire()
        self._is_retry = True
        while True:
            self._missing = {}
            documents = self._read(batch, payloads)
            if not self._missing:
                self._is_retry = False
                return documents
            self._schemas.look_up(self._missing, wait)

    def _read(self, batch: Batch, payloads: Sequence[Any]) -> Iterator[Any]:
        """Decodes payloads with the cached schemas, and notes those still to fetch in `_missing`.

        Records with the first one's prefix (schema id and any message indexes) take a C loop. The
        rest are sorted one by one.
        """
        data = payloads if all(payloads) else [payload or b"" for payload in payloads]
        prefix = self._prefix(next(filter(None, data), b""))
        usual = _starting_with(prefix, data)
        named: Sequence[bytes | None] = ()
        # No Protobuf message starts with byte 0, but an Avro one may: there the header decides.
        if not (self._has_indexes and usual.all()) and any(batch.headers):
            named = [
                None
                if self._has_indexes and payload[:1] == PREFIX_MAGIC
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
            if (payload := payloads[index]) is None:
                readers[index] = _MALFORMED
                continue
            frame = named[index] if named else None
            prefix = self._prefix(payload) if frame is None else b""
            readers[index] = self._reader_or_refusal(topics[index], frame or prefix)
            bodies[index] = payload[len(prefix) :]
        return read_mixed(readers, bodies)

    def _prefix(self, payload: bytes) -> bytes:
        """Returns a payload's magic byte, schema id and any message indexes, or else b""."""
        try:
            return payload[: self._parse(payload)[2]] if payload.startswith(PREFIX_MAGIC) else b""
        except ValueError:
            return b""

    def _parse(self, frame: bytes) -> tuple[_SchemaId, tuple[int, ...], int]:
        """Returns the id and the message indexes that start a payload or header, and their end."""
        schema_id: _SchemaId
        if frame.startswith(PREFIX_MAGIC) and len(frame) >= PREFIX_LENGTH:
            schema_id, end = int.from_bytes(frame[1:PREFIX_LENGTH], signed=True), PREFIX_LENGTH
        elif frame.startswith(_GUID_MAGIC):
            schema_id, end = UUID(bytes=frame[1:_GUID_LENGTH]), _GUID_LENGTH
        else:
            raise ValueError("no schema id")
        if self._has_indexes:
            return schema_id, *split_indexes(frame, end)
        return schema_id, (), end

    def _reader_or_refusal(self, topic: str, frame: bytes) -> SchemaReader:
        """Returns the reader for the schema that `frame` names, or one that skips every record."""
        try:
            return self._reader(topic, frame)
        except SkipError:
            return _UNKNOWN
        except (ValueError, LookupError):
            return _MALFORMED

    def _find_reader(self, topic: str, frame: bytes) -> SchemaReader:
        """Returns the reader for the schema id in `frame`, a payload's prefix or a header value.

        Without one it raises, so that the failure is not cached. An unfetched id joins `_missing`.
        """
        schema_id, indexes, end = self._parse(frame)
        if end != len(frame):
            raise ValueError("bytes after the schema id")
        # A GUID means the same in every context.
        key = schema_id, "" if isinstance(schema_id, UUID) else f"{topic}-{self._side}"
        schema = self._schemas.get(key)
        if schema is None:
            self._missing[key] = None
            raise SkipError(Skip.UNKNOWN_SCHEMA)
        return self._reader_of(schema, indexes)


def _distinct(topics: Sequence[str]) -> Collection[str]:
    """Returns each topic once. Most batches have one, and counting is quicker than hashing."""
    return topics[:1] if topics and topics.count(topics[0]) == len(topics) else set(topics)


def _starting_with(prefix: bytes, data: Sequence[bytes]) -> Mask:
    """Tells which payloads start with the prefix. An empty prefix matches no payload."""
    if not prefix:
        return np.zeros(len(data), np.bool_)
    if min(data).startswith(prefix) and max(data).startswith(prefix):  # so do all between
        return np.ones(len(data), np.bool_)
    return mask_of(map(bytes.startswith, data, repeat(prefix)))


def _refuse(reason: Skip, body: bytes) -> NoReturn:
    """Takes the place of a parser for records with no usable schema, so that each is skipped."""
    raise SkipError(reason)


_MALFORMED = SchemaReader(partial(_refuse, Skip.MALFORMED))
_UNKNOWN = SchemaReader(partial(_refuse, Skip.UNKNOWN_SCHEMA))


class _SchemaCache:
    """Holds the schemas that a registry has given, and looks up more in the background.

    It needs no lock: the look-up thread only adds entries, and the caller's only removes them.
    """

    def __init__(self, decoder: SchemaDecoder, properties: _Properties) -> None:
        self._decoder = decoder
        self._client = _RegistryClient(properties, lambda s: self._call.allow(s + _GRACE_SECONDS))
        self._call = BackgroundCall[None](
            "The Schema Registry", self._client.timeout + _GRACE_SECONDS
        )
        self._known: dict[_SchemaKey, Hashable] = {}
        self._unknown_until: dict[_SchemaKey, float] = {}
        # Topics that share a schema get the same object, and so are read together.
        self._load = lru_cache(maxsize=1024)(
            lambda found: decoder.load(found.text, dict(found.references))
        )

    def get(self, key: _SchemaKey) -> Hashable | None:
        """Returns a cached schema, or None before its fetch. Raises SkipError for an unknown id."""
        if key in self._unknown_until or (isinstance(key[0], int) and key[0] < 0):
            raise SkipError(Skip.UNKNOWN_SCHEMA)
        return self._known.get(key)

    def look_up(self, keys: Collection[_SchemaKey], wait: float) -> None:
        """Fetches schemas in the background, or raises UnavailableError if not done in `wait` s.

        If an earlier fetch is still under way, it only collects that one.
        """
        self._call.result(partial(self._fetch_all, list(keys)), wait)

    def expire(self) -> None:
        """Forgets the oldest schemas past the limit, and lets unknown ids be asked for again."""
        now = time.monotonic()
        for key, end in self._unknown_until.copy().items():
            if end <= now:
                del self._unknown_until[key]
        if len(self._known) > _CACHE_SIZE:
            for key in list(self._known)[:-_CACHE_SIZE]:
                del self._known[key]

    def _fetch_all(self, keys: list[_SchemaKey]) -> None:
        """Fetches these schemas, and remembers for a while which ones the registry lacks."""
        for key in keys:
            schema = self._fetch(key)
            if schema is None:
                self._unknown_until[key] = time.monotonic() + UNKNOWN_FOR_SECONDS
            else:
                self._known[key] = schema

    def _fetch(self, key: _SchemaKey) -> Hashable | None:
        """Fetches and loads a schema. Returns None if the registry has none that can be used."""
        faults = []
        for format in self._decoder.registry_formats:
            found = self._client.fetch(*key, format)
            if found is None or found.type != self._decoder.registry_type:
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


class _Registered(NamedTuple):
    """A schema as the registry gives it has the name and text of each one that it refers to."""

    type: str
    text: str
    references: tuple[tuple[str, str], ...]


class _Loop(asyncio.SelectorEventLoop):
    async def getaddrinfo(self, *arguments: Any, **options: Any) -> Any:
        # asyncio would use a thread that the process waits for when it exits.
        return socket.getaddrinfo(*arguments, **options)


class _RegistryClient:
    """Makes blocking requests through Confluent's client, for one thread at a time.

    `on_request` is told how many seconds each request may take.
    """

    def __init__(self, properties: _Properties, on_request: Callable[[float], None]) -> None:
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

    def fetch(self, schema_id: _SchemaId, subject: str, format: str | None) -> _Registered | None:
        """Returns a schema with its references, or None if the registry says that it has none.

        Any other failure raises UnavailableError.
        """
        query = {"format": format} if format else {}
        try:
            if isinstance(schema_id, UUID):
                schema = self._by_guid(schema_id, query)
            else:
                schema = self._by_id(schema_id, subject, query)
            references = tuple(self._references(schema, _context_of(schema), query, set()))
            return _Registered(schema.get("schemaType") or "AVRO", schema["schema"], references)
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
        """Fetches a schema by id. Ids repeat among registry contexts, and the subject picks one."""
        path = f"schemas/ids/{schema_id}"
        schema = self._get_if_supported(path, query | {"subject": subject})
        if schema is None:
            return self._get(path, query)
        if schema.get("references") and not schema.get("subject"):  # older servers leave it out
            versions = self._get_if_supported(f"{path}/versions", {"subject": subject})
            schema["subject"] = versions[0]["subject"] if versions else None
        return schema

    def _by_guid(self, guid: UUID, query: dict[str, str]) -> Any:
        """Returns the registry's answer for the schema with this GUID."""
        try:
            return self._get(f"schemas/guids/{guid}", query)
        except SchemaRegistryError as error:
            if error.http_status_code == HTTPStatus.NOT_FOUND:
                # A registry from before GUIDs answers like a wrong address. An id tells them apart.
                self._get(f"schemas/ids/{_UNUSED_ID}", {})
            raise

    def _references(
        self, schema: Any, context: str, query: dict[str, str], seen: set[str]
    ) -> Iterator[tuple[str, str]]:
        """Yields the name and text of all that a schema refers to, each after those it needs.

        A reference that names no context is in that of the schema which holds it.
        """
        for reference in schema.get("references") or ():
            name = reference["name"]
            if name not in seen:
                seen.add(name)
                own = _context_of(reference)
                subject = quote(("" if own else context) + reference["subject"], safe="")
                path = f"subjects/{subject}/versions/{reference['version']}"
                found = self._get(path, query | {"deleted": "true"})
                yield from self._references(found, own or context, query, seen)
                yield name, found["schema"]

    def _get_if_supported(self, path: str, query: dict[str, str]) -> Any:
        """Returns the registry's answer, or None if it does not know this kind of request."""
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
        """Adds a deadline to a request. The client's own timeout is only for each read."""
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
    """Returns the registry context, `:.name:`, that starts a subject, or "" for the default."""
    match = _CONTEXT.match(schema_or_reference.get("subject") or "")
    return match[0] if match else ""


def _explain(status: int) -> str:
    """Returns the message for an HTTP error of the registry, with its remedy."""
    if status in _REFUSED:
        return (
            f"The Schema Registry refuses the credentials (HTTP {status}). Check "
            "`basic.auth.user.info` or the bearer.auth settings, and the right to read schemas."
        )
    return f"The Schema Registry answers with HTTP {status}. Check `schema_registry.url`."
