"""Guesses how keys or values were written, and says which settings would read them.

A guess is only ever offered to the user, in a hint or in a drafted file. The service never uses it.
"""

import json
import re
from collections import Counter
from contextlib import suppress
from itertools import islice
from typing import NamedTuple

from consumer.columns.steps import decode_base64, inflate, wrappers
from consumer.config.specs import Config, StreamSpec
from consumer.fields import Call, FieldPath
from consumer.formats import framing as envelopes
from consumer.formats.catalog import FORMATS
from consumer.formats.decoder import Side
from consumer.formats.framing import PREFIX_LENGTH, PREFIX_MAGIC, header_value, split_varint
from consumer.formats.plain import read_msgpack
from consumer.records import Batch, SkipError
from consumer.settings.fields import field_text

_SAMPLE = 100
_SNIFFED_BYTES = 1024
_GUID_FRAME_LENGTH = 17
_BINARY_KEYS = {4: "int32", 8: "int64", 16: "uuid"}
_GZIP_OR_ZLIB = (b"\x1f\x8b", b"\x78\x01", b"\x78\x5e", b"\x78\x9c", b"\x78\xda")
_BASE64 = re.compile(rb"[\w+/-]{8,}={0,2}\s*")
_JSON_START = re.compile(rb'(\xef\xbb\xbf)?\s*(\{\s*["}]|\[\s*["{\[\]])')
_WINDOW_STARTS = range(10**12, 4 * 10**12)  # milliseconds, from 2001 to 2096
_MAX_PREFIX = 32
_VARINT, _WITH_LENGTH, _FIXED_WIDTHS = 0, 2, {1: 8, 5: 4}  # Protobuf's wire types
_FIELDS_SNIFFED = 1000
_WORDS = {
    "json": "JSON",
    "text": "plain text",
    "csv": "CSV",
    "logfmt": "logfmt",
    "avro": "Avro",
    "protobuf": "Protobuf",
    "msgpack": "MessagePack",
    "int32": "4-byte numbers",
    "int64": "8-byte numbers",
    "uuid": "UUIDs of 16 bytes",
    "glue": "in AWS Glue's frame",
    "apicurio": "in Apicurio's frame",
    "single-object": "in the single-object frame",
    "delimited": "with a length before each message",
    "container": "in container files",
    "lines": "with a record on each line",
    "gzip": "compressed",
    "base64": "in base64",
    "bytes": "with other bytes attached",
}


class Encoding(NamedTuple):
    """An encoding is the settings with which a stream would read some keys or values."""

    format: str | None
    """This is None for binary data of an unknown kind, such as Avro with no frame."""
    framing: str | None = None
    split: str | None = None
    steps: tuple[Call, ...] = ()
    """These have to follow `key` or `value`. A key's frame is taken off by such a step."""
    registry: bool = False
    """This is true if the records name their schema in a Schema Registry."""

    def description(self) -> str:
        """Returns words such as "JSON, compressed". The format has to be known."""
        assert self.format is not None
        words = [_WORDS[name] for name in (self.format, self.framing or self.split) if name]
        if self.registry:
            words.append("with a Schema Registry id")
        elif FORMATS[self.format].needs_schema and not self.framing:
            words.append("with no Schema Registry id")
        for step in reversed(self.steps):
            is_window = step.name == "bytes" and len(step.arguments) == 2
            words.append("followed by a window's time" if is_window else _WORDS[step.name])
        return ", ".join(words)


def side_settings(side: str, stream: StreamSpec) -> tuple[str, str, bool]:
    """Returns the prefix of a side's settings, its format, and whether it has a schema file."""
    if side == "key":
        return "key_", stream.key_format, stream.key_schema is not None
    return "", stream.format, stream.schema is not None


def encoding_advice(
    path: FieldPath, found: Encoding, stream: StreamSpec, config: Config
) -> str | None:
    """Returns what to change so that a path can be read, or None if the stream is set up for it.

    The words follow "they", as in "look like Avro, with a Schema Registry id; set `format: avro`".
    """
    prefix, format, has_file = side_settings(path.root, stream)
    if has_file and (found.format is None or found == Encoding("protobuf")):
        return None  # Avro with no frame can look like anything
    if found.format is None:
        return (
            f"are binary and carry no Schema Registry id; set `{prefix}format` to avro or "
            f"protobuf, with the file that wrote them as `{prefix}schema`"
        )
    changes = []
    if found.format != format:
        changes.append(f"set `{prefix}format: {found.format}`")
    for setting in ("framing", "split") if path.root == "value" else ():
        if (needed := getattr(found, setting)) != getattr(stream, setting):
            changes.append(f"set `{setting}: {needed}`" if needed else f"remove `{setting}`")
    if FORMATS[found.format].needs_schema:
        # Apicurio can answer as a Schema Registry.
        is_apicurio = (found.format, found.framing) == ("avro", "apicurio")
        if found.registry and has_file:
            changes.append(f"remove `{prefix}schema`")
        if found.registry and not config.schema_registry:
            changes.append("add a `schema_registry` section")
        if not (found.registry or has_file or (is_apicurio and config.schema_registry)):
            changes.append(f"name the file that wrote them as `{prefix}schema`")
    if found.steps != path.steps[: wrappers(path)]:
        better = FieldPath(path.root, (*found.steps, *path.steps[wrappers(path) :]))
        changes.append(f"write `{field_text(better)}`")
    return f"look like {found.description()}; {', and '.join(changes)}" if changes else None


def detect(side: Side, batch: Batch) -> Encoding | None:
    """Returns the encoding of most of the first keys or values, or None if they are all empty."""
    pairs = zip(batch.keys if side == "key" else batch.values, batch.headers, strict=True)
    votes = Counter(
        _encoding(payload, side, header_value(headers, f"__{side}_schema_id"))
        for payload, headers in islice((pair for pair in pairs if pair[0]), _SAMPLE)
        if payload
    )
    return max(votes, key=votes.__getitem__, default=None)


def is_text(payload: bytes) -> bool:
    """Tells whether the start of some bytes is printable UTF-8."""
    text = payload[: 4 * _SNIFFED_BYTES].decode(errors="surrogateescape")
    return re.sub("[\t\n\r\x1b\xa0]", "", text[:_SNIFFED_BYTES]).isprintable()


def _encoding(payload: bytes, side: Side, schema_header: bytes | None) -> Encoding:
    """Returns the encoding of one key or value, after taking off base64, gzip and a window."""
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
    found = _key_encoding(payload) if side == "key" else _value_encoding(payload)
    return found._replace(steps=(*steps, *found.steps))


def _key_encoding(payload: bytes) -> Encoding:
    """Returns a key's encoding. A stream has no `framing` for keys, so a step cuts a frame off."""
    body = payload[PREFIX_LENGTH:]
    is_avro_string = body[:1] == bytes([2 * (len(body) - 1) & 0xFF]) and is_text(body[1:])
    framed = payload.startswith(PREFIX_MAGIC) and is_avro_string and len(body) > 1
    if len(payload) in _BINARY_KEYS and not is_text(payload) and not framed:
        return Encoding(_BINARY_KEYS[len(payload)])
    found = _value_encoding(payload)
    if found.framing == "single-object":
        return Encoding("avro", steps=(Call("bytes", (envelopes.SINGLE_OBJECT_LENGTH,)),))
    if found.framing in ("glue", "apicurio") and not payload.startswith(envelopes.GLUE_ZLIB):
        _, message = _within(found.framing, payload)
        return Encoding(found.format, steps=(Call("bytes", (len(payload) - len(message),)),))
    return Encoding(None) if found.framing or found.split else found


def _value_encoding(payload: bytes) -> Encoding:
    """Returns a value's encoding, as far as its first bytes tell it."""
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
        format, _ = _within("apicurio", payload)
        has_long_id = payload.startswith(envelopes.APICURIO_LONG_ID)
        if format == "protobuf" or (has_long_id and len(payload) > envelopes.APICURIO_LENGTH):
            return Encoding(format, "apicurio")
    with suppress(ValueError, SkipError):
        return Encoding(_within("glue", payload)[0], "glue")
    has_prefix = payload.startswith(PREFIX_MAGIC) and len(payload) > PREFIX_LENGTH
    if has_prefix and not _is_json(payload[1:]):
        return Encoding(_registered_format(payload), registry=True)
    return _unframed_encoding(payload)


def _unframed_encoding(payload: bytes) -> Encoding:
    """Returns the encoding of binary data that starts with no known frame."""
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


def _within(framing: str, payload: bytes) -> tuple[str, bytes]:
    """Returns the format and the message within a frame. Avro is what fits nothing else."""
    opener = envelopes.FRAMINGS[framing].opener
    [body] = opener("json", None)(payload)
    if _is_json(body):
        return "json", body
    with suppress(ValueError):
        if _is_protobuf(message := opener("protobuf", None)(payload)[0]):
            return "protobuf", message
    return "avro", body


def _registered_format(payload: bytes) -> str:
    """Returns the format of the message that follows a Schema Registry id."""
    if _JSON_START.match(payload, PREFIX_LENGTH):
        return "json"
    with suppress(ValueError):
        if _is_protobuf(payload[envelopes.split_indexes(payload, PREFIX_LENGTH)[1] :]):
            return "protobuf"
    return "avro"


def _is_json(payload: bytes) -> bool:
    """Tells whether this is a JSON object or list. Almost any short text is some other JSON."""
    try:
        return isinstance(json.loads(payload.decode("utf-8-sig")), dict | list)
    except (ValueError, RecursionError):
        return False


def _is_protobuf(payload: bytes) -> bool:
    """Tells whether this is a series of one or more well-formed Protobuf fields."""
    at = 0
    with suppress(ValueError, KeyError):
        for _ in range(_FIELDS_SNIFFED):
            tag, at = split_varint(payload, at)
            number, kind = divmod(tag, 8)
            if kind in (_VARINT, _WITH_LENGTH):
                length, at = split_varint(payload, at, most_bytes=10)
                at += length if kind == _WITH_LENGTH else 0
            else:
                at += _FIXED_WIDTHS[kind]
            if not number or at >= len(payload):
                return number > 0 and at == len(payload)
        return True
    return False
