"""Reads headers without being brought down by a name that is not UTF-8."""

from collections.abc import Sequence
from typing import Any

from confluent_kafka import Message

from consumer.model.batch import Headers


def headers_of(messages: Sequence[Message]) -> list[Headers | None]:
    """A record with such a name reads as having no headers."""
    headers: list[Any] = []
    # Through `map`, since a direct call can return a half-built list in place of raising.
    pending = map(Message.headers, messages)
    while len(headers) < len(messages):
        try:
            headers.extend(pending)
        except (SystemError, UnicodeDecodeError):
            # The message keeps that list, and looking into it crashes the interpreter.
            messages[len(headers)].set_headers([])
            headers.append(None)
    return headers
