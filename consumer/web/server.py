"""The HTTP server: Tornado on a thread of its own, and the limits on its connections.

A connection carries one request. It costs no thread, however slow its client is.
"""

import asyncio
import logging
import socket
import ssl
import threading
import time
from collections.abc import Sequence
from contextlib import suppress
from typing import Self, cast

from tornado.http1connection import HTTP1ServerConnection
from tornado.httpserver import HTTPServer
from tornado.iostream import IOStream, SSLIOStream

from consumer.config.specs import HttpSpec, TlsSpec
from consumer.query.snapshot import PublishedState
from consumer.runtime import Clock, SketchwatchError, UsageError, wall_clock
from consumer.web.routes import Routes

log = logging.getLogger(__name__)
# Its lines are about single clients, which could flood the log, and may quote their requests.
logging.getLogger("tornado.general").disabled = True

MAX_CONNECTIONS = 256
"""This many may wait for their request to come, and as many again for their answer to leave."""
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
    """As a context manager, the server binds its port and serves in the background."""

    url: str
    """The address at which this machine reaches the server, with no slash at the end."""

    def __init__(
        self, published: PublishedState, spec: HttpSpec, clock: Clock = wall_clock
    ) -> None:
        self._published = published
        self._spec = spec
        self._clock = clock
        self._connections = _Connections()

    def __enter__(self) -> Self:
        """Binds the port, and starts the thread that serves it."""
        spec = self._spec
        self._tls = _tls_context(spec.tls) if spec.tls else None
        self._listener = _listen(spec.host, spec.port)
        address, port = self._listener.getsockname()[:2]
        host = _REACHED_AT.get(address, spec.host)
        self.url = f"{'https' if spec.tls else 'http'}://{_address(host, port)}"
        self._routes = Routes(self._published, spec, address, self._clock, self._connections.answer)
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
        """Runs the HTTP thread's event loop until the server stops, then closes all connections."""
        with asyncio.Runner(loop_factory=lambda: self._loop):
            with suppress(asyncio.CancelledError):
                self._loop.run_until_complete(self._accepting)
            self._connections.close_all()

    async def _accept(self) -> None:
        """Accepts connections at a limited rate, which Tornado cannot do by itself."""
        server = _TornadoServer(
            self._routes,
            no_keep_alive=True,
            max_header_size=MAX_HEAD_BYTES,
            max_body_size=MAX_BODY_BYTES,
            idle_connection_timeout=REQUEST_SECONDS,
            body_timeout=REQUEST_SECONDS,
        )
        server.connections = self._connections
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
            self._connections.add(stream)
            server.handle_stream(stream, address)

    def _stream(self, client: socket.socket) -> IOStream:
        """Wraps an accepted socket for Tornado, with TLS if that is configured."""
        if self._tls is None:
            return IOStream(client, max_buffer_size=4 * MAX_HEAD_BYTES)
        client = self._tls.wrap_socket(client, server_side=True, do_handshake_on_connect=False)
        return SSLIOStream(client, max_buffer_size=4 * MAX_HEAD_BYTES)


class _Connections:
    """This class keeps the limits on open connections. Past a limit, the oldest one is closed."""

    def __init__(self) -> None:
        self._asking: list[IOStream] = []
        self._answering: dict[IOStream, Sequence[bytes]] = {}
        self._deadlines: dict[IOStream, asyncio.TimerHandle] = {}

    def add(self, stream: IOStream) -> None:
        """Tracks a new connection until its request comes, closing the oldest if too many wait."""
        self._asking.append(stream)
        if len(self._asking) > MAX_CONNECTIONS:
            self.close(self._asking[0])

    def answer(self, stream: IOStream, unsent: Sequence[bytes], extra_seconds: float) -> None:
        """Tracks a response's deadline and unsent bytes, closing older ones if over the limits."""
        if stream.closed():
            return
        loop = asyncio.get_running_loop()
        if stream in self._asking:
            self._asking.remove(stream)
            stream.set_nodelay(True)
            deadline = loop.time() + ANSWER_SECONDS
        else:
            self._deadlines[stream].cancel()
            deadline = self._deadlines[stream].when()
        self._deadlines[stream] = loop.call_at(deadline + extra_seconds, self.close, stream)
        self._answering[stream] = unsent
        for oldest in [each for each in self._answering if each is not stream]:
            if len(self._answering) <= MAX_CONNECTIONS and self._unsent_bytes() <= MAX_UNSENT_BYTES:
                break
            self.close(oldest)

    def close(self, stream: IOStream) -> None:
        """Closes a connection, and frees its place for another."""
        if stream in self._asking:
            self._asking.remove(stream)
        if stream in self._answering:
            del self._answering[stream]
            self._deadlines.pop(stream).cancel()
        stream.close()

    def close_all(self) -> None:
        for stream in [*self._asking, *self._answering]:
            self.close(stream)

    def _unsent_bytes(self) -> int:
        """Returns the size of all unsent answers. The text that scrapes share counts once."""
        sizes = {id(part): len(part) for parts in self._answering.values() for part in parts}
        return sum(sizes.values())


class _TornadoServer(HTTPServer):
    """This server tells `connections` when it is done with one."""

    connections: _Connections

    def on_close(self, server_conn: object) -> None:
        super().on_close(server_conn)
        self.connections.close(cast(HTTP1ServerConnection, server_conn).stream)


def _listen(host: str, port: int) -> socket.socket:
    """Returns a listening socket, or raises an error that names the cause."""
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
    """Returns the server's TLS settings, or raises if its files cannot be used."""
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
