"""What each HTTP path answers, to whom, and on which thread.

Probes and the page's files are answered at once. Scrapes have one worker thread and the API has
another, so neither can keep a probe waiting, or the other.
"""

import asyncio
import hmac
import logging
import re
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import partial
from http import HTTPStatus
from importlib.resources import files
from ipaddress import ip_address
from pathlib import PurePath
from types import TracebackType
from typing import Any, TypeVar, cast
from urllib.parse import urlsplit

from prometheus_client.exposition import gzip_accepted
from tornado import web
from tornado.http1connection import HTTP1Connection
from tornado.iostream import IOStream, StreamClosedError
from tornado.routing import URLSpec

from consumer.config.specs import HttpSpec
from consumer.query.snapshot import PublishedState
from consumer.runtime import Clock
from consumer.web.api import ENDPOINTS, ApiError, bad_request
from consumer.web.documents import CHUNK_BYTES, json_chunks
from consumer.web.metrics import ScrapeRenderer

log = logging.getLogger(__name__)

T = TypeVar("T")

MAX_API_REQUESTS = 8
"""The API works on this many requests, one at a time, and refuses any more."""

# The API shares the interpreter with consuming, so it rests for twice as long as it has worked.
_REST_PER_WORK = 2
_LONGEST_REST_SECONDS = 1.0

# No outsider can register these.
_LOCAL_NAMES = ("localhost", "host.docker.internal", "host.containers.internal")
_HEADERS = {
    "Cache-Control": "no-store",
    "Content-Security-Policy": (
        "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; "
        "connect-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'; "
        "require-trusted-types-for 'script'"
    ),
    "Content-Type": "application/json",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Referrer-Policy": "no-referrer",
    "X-Content-Type-Options": "nosniff",
}
_HEADERS_OF_ERRORS: dict[int, tuple[str, str]] = {
    HTTPStatus.UNAUTHORIZED: ("WWW-Authenticate", 'Bearer realm="sketchwatch"'),
    HTTPStatus.METHOD_NOT_ALLOWED: ("Allow", "GET, HEAD"),
    HTTPStatus.TOO_MANY_REQUESTS: ("Retry-After", "1"),
    HTTPStatus.SERVICE_UNAVAILABLE: ("Retry-After", "1"),
}
_MESSAGES_OF_ERRORS: dict[int, str] = {
    HTTPStatus.BAD_REQUEST: "The request's body is malformed. No path needs one.",
    HTTPStatus.METHOD_NOT_ALLOWED: "Use GET.",
    HTTPStatus.INTERNAL_SERVER_ERROR: "The request failed. The service's log has the cause.",
}
_FILE_TYPES = {
    ".css": "text/css",
    ".html": "text/html",
    ".js": "text/javascript",
    ".svg": "image/svg+xml",
    ".txt": "text/plain",
}


class Routes(web.Application):
    """The routes map each path to its handler, and hold what the handlers share.

    The server keeps its limits through `on_answering`, which `_Handler.will_send` calls.
    """

    def __init__(
        self,
        published: PublishedState,
        spec: HttpSpec,
        bound_address: str,
        clock: Clock,
        on_answering: Callable[[IOStream, Sequence[bytes], float], None],
    ) -> None:
        self.published, self.spec, self.clock = published, spec, clock
        self.on_answering = on_answering
        # A web page can point its own name at 127.0.0.1 (DNS rebinding) and then read from there.
        # It has neither the token nor a name that the certificate is good for.
        is_guarded = spec.bearer_token or spec.tls
        self.checks_host = not is_guarded and ip_address(bound_address).is_loopback
        self.scrapes = ScrapeRenderer(published, clock)
        self.scrape_worker = ThreadPoolExecutor(1, "http-metrics")
        self.api_worker = ThreadPoolExecutor(1, "http-api")
        self.api_places = asyncio.Semaphore(MAX_API_REQUESTS)
        self._api_rests_until = 0.0
        super().__init__(
            [
                ("/healthz", _Probe),
                ("/readyz", _Probe),
                ("/metrics", _Metrics),
                *((path, _Api) for path in ENDPOINTS),
                *_page_routes(),
            ],
            default_handler_class=_Handler,
            transforms=[_FastGzip],
            log_function=lambda handler: None,  # a request's address may hold a key
        )

    def next_api_chunk(self, chunks: Iterator[bytes]) -> bytes:
        """Renders an API answer's next chunk, after a pause that leaves CPU time for consuming."""
        time.sleep(max(0, self._api_rests_until - time.monotonic()))
        started = time.thread_time()
        try:
            return next(chunks, b"")
        finally:
            rest = _REST_PER_WORK * (time.thread_time() - started)
            self._api_rests_until = time.monotonic() + min(rest, _LONGEST_REST_SECONDS)

    def close(self) -> None:
        self.scrape_worker.shutdown(wait=False, cancel_futures=True)
        self.api_worker.shutdown(wait=False, cancel_futures=True)


class _FastGzip(web.GZipContentEncoding):
    GZIP_LEVEL = 1


class _Handler(web.RequestHandler):
    """This handler answers unknown paths, and gives the others their headers and error format."""

    SUPPORTED_METHODS = ("GET", "HEAD")
    application: Routes

    async def answer(self) -> None:
        """Answers 404 with the list of paths. Each path's own handler overrides this."""
        paths = ("/", "/healthz", "/readyz", "/metrics", *ENDPOINTS)
        raise ApiError(HTTPStatus.NOT_FOUND, "There is no such path.", paths)

    async def get(self) -> None:
        self.will_send()
        with suppress(StreamClosedError, asyncio.CancelledError):  # the client or the server left
            await self.answer()

    head = get

    @property
    def stream(self) -> IOStream:
        return cast(HTTP1Connection, self.request.connection).stream

    def will_send(self, *parts: bytes, extra_seconds: float = 0) -> None:
        """Charges a response's bytes to the server's connection limits, and may extend its time."""
        self.application.on_answering(self.stream, parts, extra_seconds)

    async def run_on(self, worker: ThreadPoolExecutor, work: Callable[[], T]) -> T:
        """Runs `work` on the worker's thread, unless the client has left when its turn comes."""

        def work_if_wanted() -> T:
            if self.stream.closed():
                raise StreamClosedError
            return work()

        return await asyncio.wrap_future(worker.submit(work_if_wanted))

    def check_access(self) -> None:
        """Raises ApiError unless the client may read keys and counts."""
        spec, headers = self.application.spec, self.request.headers
        if spec.bearer_token and not _has_token(headers, spec.bearer_token):
            raise ApiError(
                HTTPStatus.UNAUTHORIZED,
                "Send the token of http.bearer_token as the header 'Authorization: Bearer TOKEN'.",
            )
        if self.application.checks_host and not _is_local(headers.get("Host", ""), spec.host):
            raise ApiError(
                HTTPStatus.FORBIDDEN,
                "On loopback, sketchwatch answers only when addressed as localhost or by IP "
                "address. Behind a proxy, send 'Host: localhost' or set http.bearer_token.",
            )

    def set_default_headers(self) -> None:
        self.clear_header("Server")
        for name, value in _HEADERS.items():
            self.set_header(name, value)

    def compute_etag(self) -> None:
        """Gives no ETag, because no answer may be cached."""

    def write_error(self, status_code: int, **kwargs: Any) -> None:
        """Answers with an error as JSON, in place of Tornado's page."""
        _, error, _ = kwargs.get("exc_info", (None, None, None))
        if not isinstance(error, ApiError):
            error = ApiError(status_code, _MESSAGES_OF_ERRORS[status_code])
        if status_code in _HEADERS_OF_ERRORS:
            self.set_header(*_HEADERS_OF_ERRORS[status_code])
        self.finish(b"".join(json_chunks(error.document)))

    def log_exception(
        self, typ: type[BaseException] | None, value: BaseException | None, tb: TracebackType | None
    ) -> None:
        """Logs an unexpected error without the parameters and headers that Tornado would add."""
        if not isinstance(value, web.HTTPError):
            log.error("Could not answer a request for %s", self.request.path, exc_info=value)


def _has_token(headers: Mapping[str, str], token: str) -> bool:
    scheme, _, given = headers.get("Authorization", "").partition(" ")
    matches = hmac.compare_digest(given.lstrip(" ").encode("latin-1"), token.strip().encode())
    return matches and scheme.lower() == "bearer"


def _is_local(host_header: str, own_name: str) -> bool:
    """Returns whether a Host header holds an IP address, or a name that means this machine."""
    try:
        name = urlsplit(f"//{host_header}").hostname or "localhost"
        if name not in (own_name.lower(), *_LOCAL_NAMES) and not name.endswith(".localhost"):
            ip_address(name)
    except ValueError:
        return False
    return True


class _PageFile(_Handler):
    def initialize(self, content: bytes, content_type: str) -> None:
        self._content = content
        self.set_header("Content-Type", f"{content_type}; charset=utf-8")

    async def answer(self) -> None:
        self.write(self._content)


def _page_routes() -> Iterator[URLSpec]:
    """Yields a route for each file of the page. They are read now, so no request names a file."""
    for file in (files("consumer.web") / "static").iterdir():
        if content_type := _FILE_TYPES.get(PurePath(file.name).suffix):
            path = "/" if file.name == "index.html" else f"/page/{file.name}"
            arguments = {"content": file.read_bytes(), "content_type": content_type}
            yield URLSpec(re.escape(path), _PageFile, arguments)


class _Probe(_Handler):
    async def answer(self) -> None:
        """Answers the liveness probe /healthz or the readiness probe /readyz with 200 or 503."""
        published = self.application.published
        if self.request.path == "/healthz":
            passes, good, bad = not published.is_stalled, "alive", "stalled"
        else:
            passes, good, bad = published.ready, "ready", "not ready"
        self.set_status(HTTPStatus.OK if passes else HTTPStatus.SERVICE_UNAVAILABLE)
        self.set_header("Content-Type", "text/plain; charset=utf-8")
        self.write(f"{good if passes else bad}\n")


class _Metrics(_Handler):
    async def answer(self) -> None:
        """Answers a Prometheus scrape, which is rendered on a worker thread."""
        self.check_access()
        routes, headers = self.application, self.request.headers
        gzipped = gzip_accepted(headers.get("Accept-Encoding", ""))
        content_type, parts = await self.run_on(
            routes.scrape_worker, lambda: routes.scrapes.render(headers.get("Accept", ""), gzipped)
        )
        self.set_header("Content-Type", content_type)
        self.set_header("Content-Length", sum(map(len, parts)))
        if gzipped:
            self.set_header("Content-Encoding", "gzip")
        self.will_send(*parts)
        # Each part is flushed alone, or Tornado would copy the text that scrapes share.
        await self.flush()
        for part in parts:
            self.write(part)
            await self.flush()


class _Api(_Handler):
    """This handler renders an answer a chunk at a time, and only as fast as the client reads."""

    async def answer(self) -> None:
        """Streams the JSON answer to an API request, or refuses if not ready or too busy."""
        self.check_access()
        routes = self.application
        if not routes.published.ready:
            message = "Not ready: the state is being restored, or Kafka has not answered yet."
            raise ApiError(HTTPStatus.SERVICE_UNAVAILABLE, message)
        if routes.api_places.locked():
            message = "Too many requests are waiting. Try again in a second."
            raise ApiError(HTTPStatus.TOO_MANY_REQUESTS, message)
        async with routes.api_places:
            render = partial(routes.next_api_chunk, self._chunks())
            chunk = await self.run_on(routes.api_worker, render)
            self.will_send(chunk)
            try:
                while len(chunk) >= CHUNK_BYTES:
                    self.write(chunk)
                    await self.flush()
                    # The client is not to blame for the time that further chunks take to render.
                    started = time.monotonic()
                    chunk = await self.run_on(routes.api_worker, render)
                    self.will_send(chunk, extra_seconds=time.monotonic() - started)
            except Exception:
                self.stream.close()  # Tornado would end the answer as if it were complete
                raise
            self.write(chunk)

    def _chunks(self) -> Iterator[bytes]:
        """Yields the answer. As a generator, it does all its work on the thread that reads it."""
        routes, endpoint = self.application, ENDPOINTS[self.request.path]
        yield from json_chunks(endpoint(routes.published, self._parameters(), routes.clock()))

    def _parameters(self) -> dict[str, str]:
        """Returns the query's parameters as they were sent. Tornado's getters would trim a key."""
        arguments = self.request.query_arguments
        if any(len(values) > 1 for values in arguments.values()):
            raise bad_request("A parameter is given twice. Give each one once.")
        try:
            return {
                name.encode("latin-1").decode(): value.decode()
                for name, (value,) in arguments.items()
            }
        except UnicodeError:
            message = r"The parameters are not UTF-8. Give a key of other bytes as label=\xff."
            raise bad_request(message) from None
