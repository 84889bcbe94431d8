"""Who may read keys and counts."""

import hmac
from http import HTTPStatus
from ipaddress import ip_address
from urllib.parse import urlsplit

from consumer.config.specs import HttpSpec
from consumer.export.messages import RefusalError, Request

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
