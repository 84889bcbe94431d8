"""Requests and responses, as the handlers see them."""

from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass, field
from http import HTTPStatus
from typing import Any
from urllib.parse import parse_qsl

import msgspec
from prometheus_client.exposition import gzip_accepted


@dataclass(frozen=True)
class Response:
    body: bytes
    content_type: str
    status: HTTPStatus = HTTPStatus.OK
    headers: Mapping[str, str] = field(default_factory=dict)
    gzipped: bool = False


def json_response(
    document: object, status: HTTPStatus = HTTPStatus.OK, headers: Mapping[str, str] | None = None
) -> Response:
    return Response(
        msgspec.json.encode(document) + b"\n", "application/json", status, headers or {}
    )


class RefusalError(Exception):
    """Ends a request with a JSON body. It never repeats what was sent, which may be private."""

    def __init__(
        self,
        status: HTTPStatus,
        message: str,
        choices: Collection[str] | None = None,
        headers: Mapping[str, str] | None = None,
    ) -> None:
        super().__init__(message)
        offered = {} if choices is None else {"choices": list(choices)}
        self.response = json_response({"error": message, **offered}, status, headers)


def bad_request(message: str, choices: Collection[str] | None = None) -> RefusalError:
    return RefusalError(HTTPStatus.BAD_REQUEST, message, choices)


@dataclass(frozen=True)
class Request:
    environ: Mapping[str, Any]

    @property
    def method(self) -> str:
        return str(self.environ["REQUEST_METHOD"])

    @property
    def path(self) -> str:
        return str(self.environ["PATH_INFO"])

    @property
    def takes_gzip(self) -> bool:
        return gzip_accepted(self.header("Accept-Encoding"))

    def header(self, name: str) -> str:
        return str(self.environ.get("HTTP_" + name.upper().replace("-", "_"), ""))

    def parameters(self) -> dict[str, str]:
        try:
            query = self.environ["QUERY_STRING"].encode("latin-1").decode()
            pairs = parse_qsl(query, keep_blank_values=True, errors="strict")
        except UnicodeError:
            raise bad_request(
                r"The parameters are not UTF-8. Give a key of other bytes as label=\xff."
            ) from None
        parameters = dict(pairs)
        if len(parameters) < len(pairs):
            raise bad_request("A parameter is given twice. Give each one once.")
        return parameters


Handler = Callable[[Request], Response]
