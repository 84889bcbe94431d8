"""The HTTP server: Tornado on a thread of its own, and the limits on its connections.

A connection carries one request. It costs no thread, however slow its client is.
"""

import asyncio
import logging
import socket
import ssl
import threading
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import Self, cast

from tornado.http1connection import HTTP1Connection
from tornado.httpserver import HTTPServer
from tornado.httputil import HTTPHeaders, HTTPServerRequest, ResponseStartLine
from tornado.iostream import IOStream, SSLIOStream, StreamClosedError

from consumer.config.specs import HttpSpec, TlsSpec
from consumer.query.snapshot import PublishedState
from consumer.runtime import Clock, SketchwatchError, UsageError, wall_clock
from consumer.web.messages import Request
from consumer.web.routes import Access, Routes

log = logging.getLogger(__name__)
# Its lines are about single clients, which could flood the log, and may quote their requests.
logging.getLogger("tornado.general").disabled = True

MAX_CONNECTIONS = 256
"""That many may wait for their request to come, and as many again for their answer to leave."""
CONNECTIONS_A_SECOND = 200
"""Requests share the interpreter with consuming, so a flood of them waits in the kernel."""
BURST = 64
MAX_HEAD_BYTES = 32 * 1024
MAX_BODY_BYTES = 1024
MAX_UNSENT_BYTES = 64 * 2**20
REQUEST_SECONDS = 10
ANSWER_SECONDS = 30

_KERNEL_BUFFER_BYTES = 256 * 1024
"""Left alone, Linux would hold megabytes for each client that does not read."""
_REACHED_AT = {"0.0.0.0": "127.0.0.1", "::": "::1"}


class HttpServer:
    """Binds on entry, and serves the published state in the background until exit."""

    url: str
    """Where this machine reaches it, with no slash at the end. Set on entry."""

    def __init__(
        self, published: PublishedState, spec: HttpSpec, clock: Clock = wall_clock
    ) -> None:
        self._published = published
        self._spec = spec
        self._clock = clock
        self._asking = _Connections()
        self._answering = _Connections()
        self._answers: set[asyncio.Task[None]] = set()

    def __enter__(self) -> Self:
        spec = self._spec
        self._tls = _tls_context(spec.tls) if spec.tls else None
        self._listener = _listen(spec.host, spec.port)
        address, port = self._listener.getsockname()[:2]
        host = _REACHED_AT.get(address, spec.host)
        self.url = f"{'https' if spec.tls else 'http'}://{_address(host, port)}"
        self._routes = Routes(self._published, Access(spec, address), self._clock)
        self._loop = asyncio.new_event_loop()
        self._accepting = self._loop.create_task(self._accept())
        self._thread = threading.Thread(target=self._run, name="http", daemon=True)
        self._thread.start()
        return self

    def __exit__(self, *_: object) -> None:
        self._loop.call_soon_threadsafe(self._accepting.cancel)
        self._thread.join()
        self._listener.close()
        self._routes.close()

    def _run(self) -> None:
        with asyncio.Runner(loop_factory=lambda: self._loop):
            with suppress(asyncio.CancelledError):
                self._loop.run_until_complete(self._accepting)
            self._asking.close()
            self._answering.close()

    async def _accept(self) -> None:
        """Tornado could accept by itself, but at any rate and without a limit."""
        server = HTTPServer(
            self._on_request,
            no_keep_alive=True,
            max_header_size=MAX_HEAD_BYTES,
            max_body_size=MAX_BODY_BYTES,
            idle_connection_timeout=REQUEST_SECONDS,
            body_timeout=REQUEST_SECONDS,
        )
        next_at = 0.0
        while True:
            now = time.monotonic()
            next_at = max(next_at, now - BURST / CONNECTIONS_A_SECOND) + 1 / CONNECTIONS_A_SECOND
            if next_at > now:
                await asyncio.sleep(next_at - now)
            try:
                client, address = await self._loop.sock_accept(self._listener)
                stream = self._stream(client)
            except OSError as error:
                if not isinstance(error, ConnectionError | ssl.SSLError):
                    log.warning("Cannot accept an HTTP connection: %s", error.strerror)
                continue
            self._asking.add(stream)
            server.handle_stream(stream, address)

    def _stream(self, client: socket.socket) -> IOStream:
        if self._tls is None:
            return IOStream(client, max_buffer_size=4 * MAX_HEAD_BYTES)
        client = self._tls.wrap_socket(client, server_side=True, do_handshake_on_connect=False)
        return SSLIOStream(client, max_buffer_size=4 * MAX_HEAD_BYTES)

    def _on_request(self, received: HTTPServerRequest) -> None:
        connection = cast(HTTP1Connection, received.connection)
        self._asking.remove(connection.stream)
        self._answering.add(connection.stream)
        request = Request(received.method or "", received.path, received.query, received.headers)
        task = asyncio.create_task(self._answer(request, connection))
        self._answers.add(task)  # asyncio holds tasks only weakly
        task.add_done_callback(self._answers.remove)
        connection.set_close_callback(cast(Callable[[], None], task.cancel))

    async def _answer(self, request: Request, connection: HTTP1Connection) -> None:
        stream = connection.stream
        try:
            async with asyncio.timeout(ANSWER_SECONDS):
                response = await self._routes.answer(request)
                body = () if request.method == "HEAD" else response.body
                self._answering.add(stream, body)
                stream.set_nodelay(True)
                start = ResponseStartLine("HTTP/1.1", response.status, response.status.phrase)
                await connection.write_headers(start, HTTPHeaders(response.headers))
                for part in body:
                    await connection.write(part)
                connection.finish()
        except (TimeoutError, StreamClosedError):
            pass
        finally:
            self._answering.remove(stream)
            stream.close()


class _Connections:
    """Open connections, each with the answer that it holds. Past a limit, the oldest is closed."""

    def __init__(self) -> None:
        self._bodies: dict[IOStream, Sequence[bytes]] = {}

    def add(self, stream: IOStream, body: Sequence[bytes] = ()) -> None:
        self._bodies = {each: held for each, held in self._bodies.items() if not each.closed()}
        self._bodies[stream] = body
        for oldest in [each for each in self._bodies if each is not stream]:
            if len(self._bodies) <= MAX_CONNECTIONS and self._held_bytes() <= MAX_UNSENT_BYTES:
                break
            self.remove(oldest)
            oldest.close()

    def remove(self, stream: IOStream) -> None:
        self._bodies.pop(stream, None)

    def close(self) -> None:
        for stream in list(self._bodies):
            stream.close()

    def _held_bytes(self) -> int:
        """Scrapes of one snapshot share its text, which therefore counts once."""
        sizes = {id(part): len(part) for body in self._bodies.values() for part in body}
        return sum(sizes.values())


def _listen(host: str, port: int) -> socket.socket:
    try:
        family, *_, address = socket.getaddrinfo(host, port, type=socket.SOCK_STREAM)[0]
        listener = socket.create_server(
            address, family=family, backlog=MAX_CONNECTIONS, dualstack_ipv6=host == "::"
        )
    except (OSError, ValueError) as error:
        cause = str(error).rpartition("] ")[2].partition(" (while")[0]
        raise SketchwatchError(
            f"Cannot listen on {_address(host, port)}: {cause}. "
            "Choose another address with --listen HOST:PORT or http.listen."
        ) from None
    listener.setsockopt(socket.SOL_SOCKET, socket.SO_SNDBUF, _KERNEL_BUFFER_BYTES)
    listener.setblocking(False)
    return listener


def _address(host: str, port: int) -> str:
    return f"[{host}]:{port}" if ":" in host else f"{host}:{port}"


def _tls_context(tls: TlsSpec) -> ssl.SSLContext:
    context = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    try:
        # With no password at all, OpenSSL would ask for one on the terminal.
        context.load_cert_chain(tls.certificate, tls.key, password="")
    except OSError as error:
        raise UsageError(
            f"Cannot use the certificate {tls.certificate} with the key {tls.key}: "
            f"{error.strerror}. http.tls needs two readable PEM files that belong together, "
            "the key without a password."
        ) from None
    return context
