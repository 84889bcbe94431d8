"""cheroot, changed so that a slow client cannot hold a thread.

Left alone, it shakes hands for TLS in the one thread that accepts, and gives each connection a
worker before its request has come. Here a connection waits in the selector, costing no thread,
until its request's head is whole. Each carries one request, and no body is read.
"""

import io
import logging
import socket
import ssl
import sys
import time
from contextlib import suppress
from typing import Any

from cheroot import wsgi
from cheroot.server import HTTPConnection

log = logging.getLogger(__name__)

THREADS = 16
MAX_WAITING = 256
"""Connections whose request has not come yet, and as many again that wait for a thread."""
REQUESTS_A_SECOND = 200
"""Requests share the interpreter with consuming, so a flood of them waits in the kernel."""
MAX_HEAD_BYTES = 32 * 1024
HEAD_SECONDS = 10
SEND_SECONDS = 30
CONTENDED_SEND_SECONDS = 0.25


class _Sender:
    """Gives a client time to read, but little while other requests wait for the thread."""

    def __init__(self, connection: "_Connection") -> None:
        self._connection = connection

    def write(self, data: bytes) -> None:
        server, client = self._connection.server, self._connection.socket
        client.settimeout(CONTENDED_SEND_SECONDS / 2)
        started, rest = time.monotonic(), memoryview(data)
        while rest:
            contended = server.requests.qsize or not server.ready
            if time.monotonic() - started > (CONTENDED_SEND_SECONDS if contended else SEND_SECONDS):
                raise TimeoutError("timed out")  # the text by which cheroot knows a timeout
            with suppress(TimeoutError):
                rest = rest[client.send(rest) :]


class _Connection(HTTPConnection):
    def __init__(self, server: "Listener", client: socket.socket, makefile: Any) -> None:
        client.setblocking(False)
        if server.tls:
            client = server.tls.wrap_socket(client, server_side=True, do_handshake_on_connect=False)
        super().__init__(server, client, makefile)
        self.wfile = _Sender(self)
        self.deadline = time.monotonic() + HEAD_SECONDS
        self._head = bytearray()

    def gather(self) -> bool:
        """Takes what has come, without waiting. True when there is enough to answer."""
        if time.monotonic() > self.deadline:
            raise TimeoutError
        while len(self._head) <= MAX_HEAD_BYTES and not _has_blank_line(self._head):
            try:
                received = self.socket.recv(4 * MAX_HEAD_BYTES)
            except (BlockingIOError, ssl.SSLWantReadError, ssl.SSLWantWriteError):
                return False
            if not received:
                raise ConnectionAbortedError
            self._head += received
        self.rfile = io.BytesIO(self._head)
        return True

    def evict(self) -> None:
        """Wakes the selector, which then closes the connection."""
        self.deadline = 0
        with suppress(OSError):
            self.socket.shutdown(socket.SHUT_RDWR)

    def close(self) -> None:
        self.server.waiting.pop(self, None)
        self.socket.close()


def _has_blank_line(head: bytearray) -> bool:
    return b"\n\r\n" in head or b"\n\n" in head


class Listener(wsgi.Server):
    ConnectionClass = _Connection
    keep_alive_conn_limit = 0
    max_request_header_size = MAX_HEAD_BYTES
    max_request_body_size = 1024
    expiration_interval = 0.1

    def __init__(self, host: str, port: int, tls: ssl.SSLContext | None) -> None:
        super().__init__(
            (host, port),
            wsgi_app=None,
            numthreads=THREADS,
            max=THREADS,
            server_name="sketchwatch",
            request_queue_size=MAX_WAITING,
            timeout=HEAD_SECONDS,
            shutdown_timeout=1,
            accepted_queue_size=MAX_WAITING,
            accepted_queue_timeout=0,
        )
        self.tls = tls
        self.waiting: dict[_Connection, None] = {}
        """Oldest first."""
        self._next_request_at = 0.0

    def process_conn(self, conn: _Connection) -> None:
        try:
            whole = conn.gather()
        except OSError:
            conn.close()
            return
        if whole:
            self.waiting.pop(conn, None)
            self._pace()
            super().process_conn(conn)
            return
        self.waiting[conn] = None
        self.put_conn(conn)
        if len(self.waiting) > MAX_WAITING:
            oldest = next(iter(self.waiting))
            del self.waiting[oldest]
            oldest.evict()

    def _pace(self) -> None:
        time.sleep(max(0, self._next_request_at - time.monotonic()))
        self._next_request_at = time.monotonic() + 1 / REQUESTS_A_SECOND

    def error_log(self, msg: str = "", level: int = logging.INFO, traceback: bool = False) -> None:
        """The message may quote a request, so only the kind of failure is logged."""
        level = level if level >= logging.ERROR else logging.DEBUG
        log.log(level, "An HTTP connection failed with %s", type(sys.exception()).__name__)
