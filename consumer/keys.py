"""Says how keys are stored, and how they are written as labels.

A key is text or raw bytes. Text stands for its UTF-8, so "a" and b"a" are one key.
"""

import hashlib
import re
from collections.abc import Callable

Key = str | bytes

NONE = "__none__"
OTHER = "__other__"
EMPTY = "__empty__"
CUT = "…"
LITERAL_NONE = b"\xff__none__"
"""NONE stands for an absent key, so a key that really reads NONE is stored as these bytes."""

MAX_STORED_BYTES = 200
"""Longer keys are stored as their start and a digest, so that memory does not follow key length."""

_KEPT_BYTES = 176
_MAX_LABEL_LENGTH = 250
_DIGEST = re.compile(rb"(?<=%b)[0-9a-f]{26}\Z" % CUT.encode())
_ESCAPE = re.compile(rb"\\x([0-9a-f]{2})")
_BACKSLASH_THAT_READS_AS_ESCAPE = re.compile(r"\\(?=x[0-9a-f]{2})")
_JOINABLE = r"[^\x00-\xff\u2000-\u206f\ud800-\udfff]"
# Python calls these unprintable: the joiner within an emoji or a word of a script such as Persian,
# the flag of a region such as Scotland, and emoji that are newer than Python.
_VISIBLE_OR_ANY = re.compile(
    rf"((?<={_JOINABLE})[\u200c\u200d](?={_JOINABLE})"
    r"|\U0001f3f4[\U000e0061-\U000e007a]{5}\U000e007f|[\U0001fa70-\U0001faff])|[^ -~]"
)


def as_bytes(key: Key) -> bytes:
    return key.encode() if isinstance(key, str) else key


def shorten(key: Key) -> Key:
    """Returns a key as it is stored: a long one becomes its start and a digest, to bound memory.

    Apply it only once. A shortened key is longer than the limit, so it cannot equal a key that was
    kept whole.
    """
    data = as_bytes(key)
    if len(data) <= MAX_STORED_BYTES:
        return key
    return start_of(data, _KEPT_BYTES) + _digest(data).encode()


def start_of(data: bytes, most: int) -> bytes:
    """Returns the start of a long key: up to `most` bytes of whole characters, and an ellipsis."""
    cut = most
    while most - 3 < cut < len(data) and data[cut] & 0xC0 == 0x80:
        cut -= 1
    return data[:cut] + CUT.encode()


def split_shortened(data: bytes) -> tuple[bytes, bytes]:
    """Splits a shortened key into its start and its digest. Any other key has no digest."""
    match = _DIGEST.search(data)
    return (data[: match.start()], match[0]) if match else (data, b"")


def label_of(key: Key) -> str:
    r"""Returns a short label for a key that no other key has. Unprintable bytes read as \xNN."""
    data = as_bytes(key)
    text = data.decode(errors="surrogateescape")
    if not text:
        return EMPTY
    if text in (EMPTY, OTHER) or data == LITERAL_NONE:
        text = NONE if data == LITERAL_NONE else text
        return _escaped(text[0]) + text[1:]
    if "\\" in text:
        text = _BACKSLASH_THAT_READS_AS_ESCAPE.sub(r"\\x5c", text)
    text = printable(text, _escaped)
    if len(text) > _MAX_LABEL_LENGTH:
        suffix = CUT + _digest(data)
        return text[: _MAX_LABEL_LENGTH + 1 - len(suffix)] + suffix
    return text


def printable(text: str, escape: Callable[[str], str] = lambda c: ascii(c)[1:-1]) -> str:
    """Returns the text with each character escaped that is invisible or could steer a terminal."""
    if text.isprintable():
        return text
    return _VISIBLE_OR_ANY.sub(lambda m: m[0] if m[1] or m[0].isprintable() else escape(m[0]), text)


def key_of(label: str) -> bytes:
    """Returns the key that `label_of` wrote as this label. A label cut short cannot restore it."""
    if label == EMPTY:
        return b""
    if label == label_of(LITERAL_NONE):
        return LITERAL_NONE
    return _ESCAPE.sub(lambda match: bytes([int(match[1], 16)]), label.encode())


def _escaped(character: str) -> str:
    r"""Returns a character as a label shows it when escaped: \xNN for each of its bytes."""
    return "".join(f"\\x{byte:02x}" for byte in character.encode(errors="surrogateescape"))


def _digest(data: bytes) -> str:
    return hashlib.blake2b(data, digest_size=13).hexdigest()
