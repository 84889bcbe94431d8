"""Requests and responses, as the handlers see them."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, replace
from http import HTTPStatus
from urllib.parse import parse_qsl

import msgspec
from prometheus_client.exposition import gzip_accepted

GZIPPED = {"Content-Encoding": "gzip"}


@dataclass(frozen=True)
class Response:
    body: tuple[bytes, ...]
    """In parts, so that answers can share a large one without a copy."""
    headers: Mapping[str, str]
    status: HTTPStatus = HTTPStatus.OK

    def with_headers(self, headers: Mapping[str, str]) -> "Response":
        return replace(self, headers={**self.headers, **headers})


def text_response(text: str, status: HTTPStatus = HTTPStatus.OK) -> Response:
    return Response((f"{text}\n".encode(),), {"Content-Type": "text/plain; charset=utf-8"}, status)


def json_response(document: object, status: HTTPStatus = HTTPStatus.OK) -> Response:
    body = msgspec.json.encode(document) + b"\n"
    return Response((body,), {"Content-Type": "application/json"}, status)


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
        response = json_response({"error": message, **offered}, status)
        self.response = response.with_headers(headers or {})


def bad_request(message: str, choices: Collection[str] | None = None) -> RefusalError:
    return RefusalError(HTTPStatus.BAD_REQUEST, message, choices)


@dataclass(frozen=True)
class Request:
    method: str
    path: str
    query: str
    """As it was sent, one character for each byte."""
    headers: Mapping[str, str]

    @property
    def takes_gzip(self) -> bool:
        return gzip_accepted(self.header("Accept-Encoding"))

    def header(self, name: str) -> str:
        return self.headers.get(name, "")

    def parameters(self) -> dict[str, str]:
        try:
            query = self.query.encode("latin-1").decode()
            pairs = parse_qsl(query, keep_blank_values=True, errors="strict")
        except UnicodeError:
            raise bad_request(
                r"The parameters are not UTF-8. Give a key of other bytes as label=\xff."
            ) from None
        parameters = dict(pairs)
        if len(parameters) < len(pairs):
            raise bad_request("A parameter is given twice. Give each one once.")
        return parameters
