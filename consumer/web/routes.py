"""Who may read keys and counts."""

import asyncio
import gzip
import hmac
import logging
import time
from collections.abc import Callable, Mapping
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from http import HTTPStatus
from importlib.resources import files
from ipaddress import ip_address
from pathlib import PurePath
from urllib.parse import urlsplit

from consumer.config.specs import HttpSpec
from consumer.query.snapshot import PublishedState
from consumer.runtime import Clock
from consumer.web import api
from consumer.web.api import Document, key, status
from consumer.web.messages import (
    GZIPPED,
    RefusalError,
    Request,
    Response,
    json_response,
    text_response,
)
from consumer.web.metrics import Scrapes

# No outsider can register these.
_LOCAL_NAMES = ("localhost", "host.docker.internal", "host.containers.internal")


class Access:
    def __init__(self, spec: HttpSpec, bound_address: str) -> None:
        self._token = spec.bearer_token
        self._own_name = spec.host.lower()
        # A web page can point its own name at 127.0.0.1 (DNS rebinding) and then read from there.
        # It has neither the token nor a name that the certificate is good for.
        unguarded = not (spec.bearer_token or spec.tls)
        self._checks_host = unguarded and ip_address(bound_address).is_loopback

    def check(self, request: Request) -> None:
        if self._token and not _bears(request, self._token):
            raise RefusalError(
                HTTPStatus.UNAUTHORIZED,
                "Send the token of http.bearer_token as the header 'Authorization: Bearer TOKEN'.",
                headers={"WWW-Authenticate": 'Bearer realm="sketchwatch"'},
            )
        if self._checks_host and not self._is_local(request.header("Host")):
            raise RefusalError(
                HTTPStatus.FORBIDDEN,
                "On loopback, sketchwatch answers only when addressed as localhost or by IP "
                "address. Behind a proxy, send 'Host: localhost' or set http.bearer_token.",
            )

    def _is_local(self, host: str) -> bool:
        try:
            name = urlsplit(f"//{host}").hostname or "localhost"
            if name not in (self._own_name, *_LOCAL_NAMES) and not name.endswith(".localhost"):
                ip_address(name)
        except ValueError:
            return False
        return True


def _bears(request: Request, token: str) -> bool:
    scheme, _, given = request.header("Authorization").partition(" ")
    matches = hmac.compare_digest(given.lstrip(" ").encode("latin-1"), token.strip().encode())
    return matches and scheme.lower() == "bearer"


# Which path gives what, to whom, and on which thread.
#
# Probes and the page's files are answered at once. Scrapes have one worker thread and the API has
# another, so neither can keep a probe waiting, or the other.

log = logging.getLogger(__name__)

Endpoint = Callable[[PublishedState, Mapping[str, str], int], Document]

API_PLACES = 8

_ENDPOINTS: dict[str, Endpoint] = {
    "/api/v1/results": api.results,
    "/api/v1/query": api.query,
    "/api/v1/key": key,
    "/api/v1/history": api.history,
    "/api/v1/status": status,
}
_WORTH_COMPRESSING = 2048
_ALWAYS = {
    "Cache-Control": "no-store",
    "Content-Security-Policy": (
        "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; "
        "connect-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'; "
        "require-trusted-types-for 'script'"
    ),
    "Cross-Origin-Resource-Policy": "same-origin",
    "Referrer-Policy": "no-referrer",
    "X-Content-Type-Options": "nosniff",
}
_TYPES = {
    ".css": "text/css",
    ".html": "text/html",
    ".js": "text/javascript",
    ".svg": "image/svg+xml",
}
_REST_PER_WORK = 2
_LONGEST_REST = 1.0


class Routes:
    def __init__(self, published: PublishedState, access: Access, clock: Clock) -> None:
        self._published = published
        self._access = access
        self._clock = clock
        self._page = _page_files()
        self._scrapes = Scrapes(published, clock)
        self._scrape_worker = ThreadPoolExecutor(1, "http-metrics")
        self._throttle = ApiThrottle()

    def close(self) -> None:
        self._scrape_worker.shutdown(wait=False, cancel_futures=True)
        self._throttle.close()

    async def answer(self, request: Request) -> Response:
        try:
            response = await self._route(request)
        except RefusalError as refusal:
            response = refusal.response
        except Exception:
            log.exception("Could not answer a request for %s", request.path)
            message = "The request failed. The service's log has the cause."
            response = json_response({"error": message}, HTTPStatus.INTERNAL_SERVER_ERROR)
        length = sum(map(len, response.body))
        return response.with_headers({"Content-Length": str(length), **_ALWAYS})

    async def _route(self, request: Request) -> Response:
        path = request.path
        if request.method not in ("GET", "HEAD"):
            allowed = {"Allow": "GET, HEAD"}
            raise RefusalError(HTTPStatus.METHOD_NOT_ALLOWED, "Use GET.", headers=allowed)
        if path in self._page:
            return self._page[path]
        if path == "/healthz":
            return _probe(not self._published.is_stalled, "alive", "stalled")
        if path == "/readyz":
            return _probe(self._published.ready, "ready", "not ready")
        if path != "/metrics" and path not in _ENDPOINTS:
            paths = ("/", "/healthz", "/readyz", "/metrics", *_ENDPOINTS)
            raise RefusalError(HTTPStatus.NOT_FOUND, "There is no such path.", paths)
        self._access.check(request)
        if path == "/metrics":
            return await asyncio.wrap_future(self._scrape_worker.submit(self._scrapes, request))
        if not self._published.ready:
            raise RefusalError(
                HTTPStatus.SERVICE_UNAVAILABLE,
                "Not ready: the state is being restored, or Kafka has not answered yet.",
                headers={"Retry-After": "1"},
            )
        return await self._throttle.run(partial(self._api, _ENDPOINTS[path], request))

    def _api(self, endpoint: Endpoint, request: Request) -> Response:
        response = json_response(endpoint(self._published, request.parameters(), self._clock()))
        (body,) = response.body
        if request.takes_gzip and len(body) >= _WORTH_COMPRESSING:
            return Response((gzip.compress(body, 1),), {**response.headers, **GZIPPED})
        return response


class ApiThrottle:
    """One request at a time, and a rest after each, so that they use about a third of a core.

    They share one interpreter with consuming.
    """

    def __init__(self) -> None:
        self._worker = ThreadPoolExecutor(1, "http-api")
        self._places = asyncio.Semaphore(API_PLACES)
        self._rested_at = 0.0

    def close(self) -> None:
        self._worker.shutdown(wait=False, cancel_futures=True)

    async def run(self, work: Callable[[], Response]) -> Response:
        """Waits for its turn, or refuses at once if all places in the line are taken."""
        if self._places.locked():
            raise RefusalError(
                HTTPStatus.TOO_MANY_REQUESTS,
                "Too many requests are waiting. Try again in a second.",
                headers={"Retry-After": "1"},
            )
        async with self._places:
            return await asyncio.wrap_future(self._worker.submit(self._after_rest, work))

    def _after_rest(self, work: Callable[[], Response]) -> Response:
        time.sleep(max(0, self._rested_at - time.monotonic()))
        started = time.thread_time()
        try:
            return work()
        finally:
            rest = _REST_PER_WORK * (time.thread_time() - started)
            self._rested_at = time.monotonic() + min(rest, _LONGEST_REST)


def _probe(passes: bool, good: str, bad: str) -> Response:
    return text_response(good) if passes else text_response(bad, HTTPStatus.SERVICE_UNAVAILABLE)


def _page_files() -> dict[str, Response]:
    """By path. They are read once, so no request ever names a file."""
    return {
        "/" if file.name == "index.html" else f"/page/{file.name}": Response(
            (file.read_bytes(),), {"Content-Type": f"{content_type}; charset=utf-8"}
        )
        for file in (files("consumer.web") / "static").iterdir()
        if (content_type := _TYPES.get(PurePath(file.name).suffix))
    }
