"""The HTTP side of the service."""

import ssl
import threading
from typing import Self

from consumer.config.specs import HttpSpec, TlsSpec
from consumer.export.access import Access
from consumer.export.listener import Listener
from consumer.export.routes import Routes
from consumer.model.clock import Clock, wall_clock
from consumer.model.errors import SketchwatchError, UsageError
from consumer.view.board import Board

_REACHED_AT = {"0.0.0.0": "127.0.0.1", "::": "::1"}


class HttpServer:
    """Binds on entry, and serves the board from background threads until exit."""

    url: str
    """Where this machine reaches it, with no slash at the end. Set on entry."""

    def __init__(self, board: Board, spec: HttpSpec, clock: Clock = wall_clock) -> None:
        self._board = board
        self._spec = spec
        self._clock = clock

    def __enter__(self) -> Self:
        spec = self._spec
        tls = _tls_context(spec.tls) if spec.tls else None
        self._listener = Listener(spec.host, spec.port, tls)
        try:
            self._listener.prepare()
        except (OSError, UnicodeError) as error:
            cause = str(error).rpartition("] ")[2].rstrip(")")
            raise SketchwatchError(
                f"Cannot listen on {_address(spec.host, spec.port)}: {cause}. "
                "Choose another address with --listen HOST:PORT or http.listen."
            ) from None
        address, port = self._listener.bind_addr
        self._listener.wsgi_app = Routes(self._board, Access(spec, address), self._clock)
        host = _REACHED_AT.get(address, spec.host)
        self.url = f"{'https' if spec.tls else 'http'}://{_address(host, port)}"
        self._thread = threading.Thread(target=self._listener.serve, name="http", daemon=True)
        self._thread.start()
        return self

    def __exit__(self, *_: object) -> None:
        self._listener.stop()
        self._thread.join()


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
