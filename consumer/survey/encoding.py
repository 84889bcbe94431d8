"""A guess at how keys or values were written. It is only ever offered to the user, never used."""

import json
import re
from collections import Counter
from contextlib import suppress
from itertools import islice
from operator import length_hint
from typing import NamedTuple

from consumer.columns.steps import decode_base64, inflate
from consumer.fields import Call
from consumer.formats import framing as envelopes
from consumer.formats.catalog import Side
from consumer.formats.framing import PREFIX_LENGTH, PREFIX_MAGIC, header_value, split_indexes
from consumer.formats.plain import read_msgpack
from consumer.records import Batch, SkipError

_SAMPLE = 100
_SNIFFED_BYTES = 1024
_GUID_FRAME_LENGTH = 17
_BINARY_KEYS = {4: "int32", 8: "int64", 16: "uuid"}
_GZIP_OR_ZLIB = (b"\x1f\x8b", b"\x78\x01", b"\x78\x5e", b"\x78\x9c", b"\x78\xda")
_BASE64 = re.compile(rb"[\w+/-]{8,}={0,2}\s*")
_JSON_START = re.compile(rb'(\xef\xbb\xbf)?\s*(\{\s*["}]|\[\s*["{\[\]])')
_WINDOW_STARTS = range(10**12, 4 * 10**12)  # milliseconds, from 2001 to 2096
_MAX_PREFIX = 32
_FIXED_WIDTHS = {1: 8, 5: 4}  # by Protobuf's wire type
_FIELDS_SNIFFED = 1000


class Encoding(NamedTuple):
    """The settings with which a stream would read them."""

    format: str | None
    """None for binary data of an unknown kind, such as Avro with no frame."""
    framing: str | None = None
    split: str | None = None
    steps: tuple[Call, ...] = ()
    """They have to follow `key` or `value`. A key's frame is taken off by one."""
    registry: bool = False
    """Whether they name their schema in a Schema Registry. If not, they may need a schema file."""


def detect(side: Side, batch: Batch) -> Encoding | None:
    """That of most of the first records. None if they all lack this side."""
    pairs = zip(batch.keys if side == "key" else batch.values, batch.headers, strict=True)
    votes = Counter(
        _encoding(payload, side, header_value(headers, f"__{side}_schema_id"))
        for payload, headers in islice((pair for pair in pairs if pair[0]), _SAMPLE)
        if payload
    )
    return max(votes, key=votes.__getitem__, default=None)


def is_text(payload: bytes) -> bool:
    text = payload[: 4 * _SNIFFED_BYTES].decode(errors="surrogateescape")
    return re.sub("[\t\n\r\x1b\xa0]", "", text[:_SNIFFED_BYTES]).isprintable()


def _encoding(payload: bytes, side: Side, schema_header: bytes | None) -> Encoding:
    if schema_header is not None and not _JSON_START.match(payload):
        has_indexes = len(schema_header) > _GUID_FRAME_LENGTH
        return Encoding("protobuf" if has_indexes else "avro", registry=True)
    steps: list[Call] = []
    with suppress(ValueError):
        if _BASE64.fullmatch(payload):
            inner = decode_base64(payload.rstrip())
            if _is_json(inner) or inner.startswith(_GZIP_OR_ZLIB[0]):
                payload, steps = inner, [Call("base64")]
    with suppress(ValueError, SkipError):
        if payload.startswith(_GZIP_OR_ZLIB):
            payload, steps = inflate(payload), [*steps, Call("gzip")]
    if side == "key" and len(payload) > 8 and int.from_bytes(payload[-8:]) in _WINDOW_STARTS:
        session = len(payload) > 16 and int.from_bytes(payload[-16:-8]) in _WINDOW_STARTS
        stop = -16 if session else -8
        payload, steps = payload[:stop], [*steps, Call("bytes", (0, stop))]
    found = _key(payload) if side == "key" else _value(payload)
    return found._replace(steps=(*steps, *found.steps))


def _key(payload: bytes) -> Encoding:
    body = payload[PREFIX_LENGTH:]
    is_avro_string = body[:1] == bytes([2 * (len(body) - 1) & 0xFF]) and is_text(body[1:])
    framed = payload.startswith(PREFIX_MAGIC) and is_avro_string and len(body) > 1
    if len(payload) in _BINARY_KEYS and not is_text(payload) and not framed:
        return Encoding(_BINARY_KEYS[len(payload)])
    found = _value(payload)
    if found[:2] == ("protobuf", "apicurio"):  # the frame ends in the message's name
        [body] = envelopes.FRAMINGS["apicurio"].opener("protobuf", None)(payload)
        return Encoding("protobuf", steps=(Call("bytes", (len(payload) - len(body),)),))
    if length := _FRAME_LENGTHS.get(found.framing or ""):
        return Encoding(found.format, steps=(Call("bytes", (length,)),))
    return Encoding(None) if found.framing or found.split else found


_FRAME_LENGTHS = {
    "glue": envelopes.GLUE_LENGTH,
    "apicurio": envelopes.APICURIO_LENGTH,
    "single-object": envelopes.SINGLE_OBJECT_LENGTH,
}


def _value(payload: bytes) -> Encoding:
    if _JSON_START.match(payload):
        first, _, others = payload.strip().partition(b"\n")
        return Encoding("json", split="lines" if others and _is_json(first) else None)
    if payload.startswith(envelopes.CONTAINER_MAGIC):
        return Encoding("avro", "container")
    if is_text(payload):
        return Encoding("text")
    if payload.startswith(envelopes.SINGLE_OBJECT_MAGIC):
        return Encoding("avro", "single-object")
    with suppress(ValueError):
        # With an id of 4 bytes, only Protobuf differs from what Confluent's serializers write.
        format = _format_within("apicurio", payload)
        has_long_id = payload.startswith(envelopes.APICURIO_LONG_ID)
        if format == "protobuf" or (has_long_id and len(payload) > envelopes.APICURIO_LENGTH):
            return Encoding(format, "apicurio")
    if payload.startswith((envelopes.GLUE_PLAIN, envelopes.GLUE_ZLIB)):
        with suppress(ValueError, SkipError):
            return Encoding(_format_within("glue", payload), "glue")
    if (
        payload.startswith(PREFIX_MAGIC)
        and len(payload) > PREFIX_LENGTH
        and not _is_json(payload[1:])
    ):
        return Encoding(_registered_format(payload), registry=True)
    return _unframed(payload)


def _unframed(payload: bytes) -> Encoding:
    with suppress(ValueError, TypeError, RecursionError):
        if isinstance(read_msgpack(payload), dict):
            return Encoding("msgpack")
    with suppress(ValueError, SkipError):
        if all(map(_is_protobuf, envelopes.delimited(payload))):
            return Encoding("protobuf", "delimited")
    if _is_protobuf(payload):
        return Encoding("protobuf")
    if (start := payload.find(b'{"', 0, _MAX_PREFIX)) > 0 and _is_json(payload[start:]):
        return Encoding("json", steps=(Call("bytes", (start,)),))
    return Encoding(None)


def _format_within(framing: str, payload: bytes) -> str:
    opener = envelopes.FRAMINGS[framing].opener
    if _is_json(opener("json", None)(payload)[0]):
        return "json"
    with suppress(ValueError):
        if _is_protobuf(opener("protobuf", None)(payload)[0]):
            return "protobuf"
    return "avro"


def _registered_format(payload: bytes) -> str:
    if _JSON_START.match(payload, PREFIX_LENGTH):
        return "json"
    with suppress(ValueError):
        if _is_protobuf(payload[split_indexes(payload, PREFIX_LENGTH)[1] :]):
            return "protobuf"
    return "avro"


def _is_json(payload: bytes) -> bool:
    """An object or a list, as almost any short text is some JSON."""
    try:
        return isinstance(json.loads(payload.decode("utf-8-sig")), dict | list)
    except (ValueError, RecursionError):
        return False


def _is_protobuf(payload: bytes) -> bool:
    """Whether it is a series of well-formed fields, and not empty."""
    rest = iter(payload)

    def varint() -> int:
        number = 0
        for shift, byte in zip(range(0, 70, 7), rest, strict=False):
            number |= (byte & 0x7F) << shift
            if byte < 0x80:
                return number
        raise ValueError("cut short")

    with suppress(ValueError, KeyError):
        for _ in range(_FIELDS_SNIFFED):
            number, kind = divmod(varint(), 8)
            if kind == 0:
                varint()
            width = varint() if kind == 2 else kind and _FIXED_WIDTHS[kind]
            if not number or width > length_hint(rest):
                return False
            next(islice(rest, width, width), None)
            if not length_hint(rest):
                break
        return True
    return False
