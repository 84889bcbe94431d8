"""Guesses how keys or values were written, and says which settings would read them.

A guess is only ever offered to the user, in a hint or in a drafted file. The service never uses it.
"""

import csv
import json
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import suppress
from itertools import islice
from typing import Any, NamedTuple

from consumer.columns.column import Column
from consumer.columns.patterns import Utf8Column, group_names
from consumer.columns.steps import apply, decode_base64, inflate, wrappers
from consumer.config.specs import Config, StreamSpec
from consumer.fields import Call, FieldPath
from consumer.formats import framing as envelopes
from consumer.formats.catalog import FORMATS
from consumer.formats.decoder import Side
from consumer.formats.flat import DELIMITERS, LOGFMT, find_header
from consumer.formats.framing import PREFIX_LENGTH, PREFIX_MAGIC, header_value, split_varint
from consumer.formats.plain import read_msgpack
from consumer.masking import private_kinds, words_of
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
    """These transforms, such as `gzip`, must follow `key` or `value`. One may cut a key's frame."""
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
    """Returns (setting prefix, format, has a schema file) for a stream's keys or for its values."""
    if side == "key":
        return "key_", stream.key_format, stream.key_schema is not None
    return "", stream.format, stream.schema is not None


def encoding_advice(
    path: FieldPath, found: Encoding, stream: StreamSpec, config: Config
) -> str | None:
    """Advises which settings would read keys or values encoded as `found`, or None if they are set.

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
    for setting in ("framing", "split"):
        needed = getattr(found, setting)
        if path.root == "value" and needed != getattr(stream, setting):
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
    """Guesses how a batch's keys or values are encoded, from the first few. None if all empty."""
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
    """Guesses how one key or value is encoded, under any base64, gzip or windowed-key suffix."""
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
    """Guesses a record key's encoding. Keys have no `framing`, so a transform cuts a frame off."""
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
    """Unwraps a Glue or Apicurio payload, and returns its likely format (or else Avro) and body."""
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
    """Tells whether a payload is a JSON object or list. Other JSON could be any short text."""
    try:
        return isinstance(json.loads(payload.decode("utf-8-sig")), dict | list)
    except (ValueError, RecursionError):
        return False


def _is_protobuf(payload: bytes) -> bool:
    """Tells whether a payload is a series of one or more well-formed Protobuf fields."""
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


# Text has a layout too: that of one of the common access logs, logfmt or CSV.

UNNAMED = "column_"
"""A column of CSV that has no name of its own gets this one, with its number."""

_MOST = 0.8
_TRIED_LINES, _TRIED_BYTES = 1000, 4096
_PAIRS = r"^\s*[\w.@-]+=.*\s[\w.@-]+=|(?:\s[\w.@-]+=.*){3}"

# Scanners send requests with neither a method nor a path.
_REQUEST = r'"(?:(?P<method>[A-Z]+) (?P<path>(?:[^\s"\\]|\\.)+))?(?:[^"\\]|\\.)*"'
_COMMON = rf"\[[^\]]+\] {_REQUEST} (?P<status>\d{{3}}) (?P<bytes>\d+|-)"
# No sketch needs the agent, but it is the first thing to ask `explain` about a crawler.
_AGENT = r' "[^"]*" "(?P<agent>[^"]*)"'
_NGINX_TIME = r'.*?[ ="](?P<request_time>\d{1,4}\.\d{3})(?:[\s"]|$)'
_CLIENT = r"(?P<ip>[^\s,-]+)(?:, ?[^\s,]+)*"  # proxies may follow
_STARTS = (
    rf"^{_CLIENT} - [^\[]*",
    rf"^(?P<vhost>\S+) {_CLIENT} - [^\[]*",
    rf"(?:^|\s){_CLIENT} \S+ \S+ ",  # after any prefix, such as a container's name
    r"(?:^|\s)(?P<client>\S+) \S+ \S+ ",  # by its host name
)


def _columns(names: str, separator: str) -> str:
    """Returns a regex that captures a log line's first columns under `names`. A dash skips one."""
    cell = r"[^\t]*" if separator == r"\t" else r"\S+"
    cells = (cell if name == "-" else f"(?P<{name}>{cell})" for name in names.split())
    return "^" + separator.join(cells)


_PATTERNS = (
    # Apache and nginx
    *(
        start + _COMMON + end
        for start in _STARTS
        for end in (_AGENT + _NGINX_TIME, f"(?:{_AGENT})?")
    ),
    # Envoy and Istio
    rf"\[[^\]]+\] {_REQUEST} (?P<status>\d+) (?P<flags>\S+) .*?\d+ (?P<bytes>\d+) "
    r'(?P<duration_ms>\d+) \S+ "(?:-|(?P<ip>[^\s",]+))[^"]*" "(?P<agent>[^"]*)"',
    # AWS's application and classic load balancers
    r"\dZ \S+ (?P<ip>\S+):\d+ \S+ \S+ (?P<target_processing_time>\S+) \S+ (?P<status>\S+) \S+ "
    rf'\d+ (?P<bytes>\d+) {_REQUEST} "(?P<agent>[^"]*)"',
    # HAProxy
    r"(?P<ip>\S+):\d+ \[[^\]]+\] \S+ (?P<backend>[^\s/]+)/\S+ (?:-?\d+/){4}\+?(?P<duration_ms>\d+) "
    rf"(?P<status>-?\d+) \+?(?P<bytes>\d+) .*?{_REQUEST}",
    # W3C, as IIS and CloudFront write it by default
    _columns("- - - method path - - - ip agent - status - - duration_ms", " "),
    _columns("- - - bytes ip method - path status - agent - - - - - - - duration_seconds", r"\t"),
    # Zeek's http.log and conn.log
    _columns("- - ip - dst_ip - - method host path - - agent - - bytes status", r"\t"),
    _columns("- - ip - dst_ip dst_port protocol - duration_seconds bytes", r"\t"),
)
_HOLDS = {
    "ip": Call("address"),
    "dst_ip": Call("address"),
    "path": Call("match", (r"^(?:/|https?://)",)),
    "status": Call("match", (r"^\d{1,3}$",)),
    "protocol": Call("match", (r"^(?:tcp|udp|icmp)$",)),
}
"""A regex capture with one of these names is plausible if the step accepts most of its values."""


class TextLayout(NamedTuple):
    """A layout has the settings with which a stream reads the fields in some text values."""

    settings: dict[str, Any]
    header_lines: int = 0
    """This many values come before the first record, as the title and header of CSV do."""


def layout_of(values: Sequence[bytes | None]) -> TextLayout:
    """Guesses the settings, if any, that split text values into fields: a regex, logfmt or CSV."""
    texts = [value[:_TRIED_BYTES].splitlines() for value in values[:_SAMPLE] if value]
    lines = [line for text in texts for line in text][:_TRIED_LINES]
    layout = _line_layout(lines)
    if layout.settings.get("format") == "csv":  # line breaks within cells make no further rows
        has_several = len(_rows(lines, layout.settings["delimiter"])) > 1.1 * len(texts)
    else:
        has_several = sum(len(text) > 1 for text in texts) > 0.1 * len(texts)
    if layout.settings and has_several:
        layout.settings["split"] = "lines"
    return layout


def _line_layout(lines: Sequence[bytes]) -> TextLayout:
    """Guesses the settings that parse most lines: an access log, else logfmt or the widest CSV."""
    records = [line for line in lines if line and not line.startswith(b"#")]
    if not records:
        return TextLayout({})
    column = Utf8Column(Column.of(records))
    for pattern in (*_declared(lines), *_PATTERNS):
        if _fits(pattern, column):
            return TextLayout({"pattern": pattern})
    if _fits(_PAIRS, column) and _fits(LOGFMT, column):
        return TextLayout({"format": "logfmt"})
    tables = filter(None, (_csv_layout(lines, delimiter) for delimiter in DELIMITERS))
    return max(tables, key=lambda each: len(each.settings["columns"]), default=TextLayout({}))


def _csv_layout(lines: Sequence[bytes], delimiter: str) -> TextLayout | None:
    """Returns the settings that read the lines as CSV, or None if they do not look like a table."""
    header = find_header(lines, delimiter)
    names, skipped = (header.columns, header.lines) if header else ((), 0)
    rows = _rows(lines[skipped:], delimiter)
    # A title above a header fills fewer cells than that does. Otherwise the header is a record.
    above = _rows(lines[:skipped], delimiter)[:-1]
    follows_records = any(sum(map(bool, row)) >= sum(map(bool, names)) for row in above)
    if follows_records or not _is_header(names, rows):
        names, skipped, rows = (), 0, _rows(lines, delimiter)
    width, count = next(iter(Counter(map(len, rows)).most_common()), (0, 0))
    is_prose = sum(cell.count(" ") for row in rows for cell in row) > 1.5 * width * len(rows)
    if width < 2 or count < max(_MOST * len(rows), 2) or (len(names) != width and is_prose):
        return None
    names = names if len(names) == width else ("",) * width
    columns = tuple(
        name if name and names.count(name) == 1 else f"{UNNAMED}{number}"
        for number, name in enumerate(names, 1)
    )
    return TextLayout({"format": "csv", "columns": columns, "delimiter": delimiter}, skipped)


def _is_header(names: Sequence[str], rows: Sequence[Sequence[str]]) -> bool:
    """Tells whether `names` is a CSV header, and not data that a drafted file must never quote."""
    differs = False
    for at, name in enumerate(names):
        cells = [row[at] for row in rows if row[at:] and row[at]]
        if name in cells or private_kinds(name):
            return False
        with_digits = sum(bool(re.search(r"\d", cell)) for cell in cells)
        has_numbers = with_digits > _MOST * len(cells) and not re.search(r"\d", name)
        differs |= has_numbers or 10 * len(set(cells)) < len(cells)
    return differs


def _rows(lines: Sequence[bytes], delimiter: str) -> list[list[str]]:
    """Parses lines as CSV, and returns the cells of each row that is not empty."""
    with suppress(csv.Error):  # a quote is never closed
        texts = (line.decode(errors="replace") + "\n" for line in lines)
        return list(filter(any, csv.reader(texts, delimiter=delimiter, skipinitialspace=True)))
    return []


def _declared(lines: Sequence[bytes]) -> Iterator[str]:
    """Yields regexes that parse a W3C or Zeek log by the columns that its `#fields` line lists."""
    for line in lines:
        if header := re.match(r"#fields:?\s(.+)", line.decode(errors="replace"), re.IGNORECASE):
            # The first column is a time. It is skipped, so that it can rule out a comment's #.
            names = [words_of(name) for name in header[1].split()[1:]]
            usable = " ".join(name if name and names.count(name) == 1 else "-" for name in names)
            if not usable.strip("- "):
                continue
            for separator in (r"\t", " "):
                yield "^[^#]" + _columns(f"- {usable}", separator).removeprefix("^")


def _fits(pattern: str, lines: Utf8Column) -> bool:
    """Tells whether a regex parses most lines, with plausible values in captures such as `ip`."""
    names = group_names(pattern)
    matched, [_, *groups] = lines.search(pattern, range(len(names) + 1))
    for name, group in zip(names, groups, strict=True):
        values = [value for value in group.tolist() if value not in (None, b"-")]
        if values and name in _HOLDS:
            matches = ~apply(_HOLDS[name], Column.of(values)).absent
            if matches.mean() < _MOST:
                return False
    return bool(matched.mean() >= _MOST)
