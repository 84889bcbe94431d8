"""Reads records from files: one value a line, CSV, a JSON document, or the output of `kcat -J`."""

import codecs
import errno
import gzip
import json
import re
import sys
import zlib
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from functools import cached_property
from io import BufferedReader
from itertools import chain, compress, islice
from pathlib import Path
from typing import Annotated, Any, cast

import msgspec
import numpy as np

from consumer.formats.flat import DELIMITERS, CsvHeader, find_header, row_pattern
from consumer.records import MAX_RECORD_BYTES, ColumnBatch, Headers
from consumer.runtime import NO_TIME, UsageError

STANDARD_INPUT = "-"
_CHUNK_BYTES = 2**18
_HEADER_LINES = 100
_MAX_ROW_BYTES = 2**21  # of a CSV row that has line breaks in its cells
_Numbered = tuple[Sequence[int], list[bytes]]
"""These are the line numbers on which some records start, and the records."""
_NOT_LINES = {
    (codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE): "the file is UTF-16. Save it as UTF-8",
    (b"\x1f\x8b",): "this is gzip data. Name the file .gz, or pipe it through zcat",
    (b"\xfd7zXZ\0",): "this is xz data. Pipe it through xzcat",
    (b"\x28\xb5\x2f\xfd",): "this is Zstandard data. Pipe it through zstdcat",
    (b"\x04\x22\x4d\x18",): "this is LZ4 data. Pipe it through lz4cat",
    tuple(b"BZh%d1AY&SY" % n for n in range(1, 10)): "this is bzip2 data. Pipe it through bzcat",
    (b"PK\x03\x04",): "this is a zip archive. Unpack it, or pipe it through `unzip -p`",
    (b"PAR1\x15",): "this is a Parquet file. Export it as JSON lines",
    (b"Obj\x01",): "this is an Avro container file. Pipe it through `fastavro` for JSON lines",
}


class _KcatRecord(msgspec.Struct, gc=False):
    """This is one line of `kcat -J`. Once it is read, its key and payload are bytes."""

    topic: str
    partition: Annotated[int, msgspec.Meta(ge=-1, lt=2**31)]
    payload: Any
    key: Any = None
    headers: Any = None
    ts: Annotated[int, msgspec.Meta(gt=-(2**62), lt=2**62)] = NO_TIME

    def __post_init__(self) -> None:
        self.key, self.payload = _bytes(self.key), _bytes(self.payload)
        self.headers = _headers(self.headers) if self.headers else None


_decode_kcat_record = msgspec.json.Decoder(_KcatRecord).decode


class InputFile:
    """An input file gives batches of records, and raises UsageError if it cannot be read."""

    def __init__(self, path: str) -> None:
        self.name = "standard input" if path == STANDARD_INPUT else path
        self.position = 0
        """This many bytes of the file have been read, counted before any unpacking."""
        self._path = None if path == STANDARD_INPUT else Path(path)
        self._unread = self._chunks()
        self._latest: _Numbered = ((), [])
        with self._usage_errors():
            self.size = (self._path.stat().st_size or None) if self._path else None

    def csv_header(
        self, delimiter: str | None = None, wanted: Collection[str] = ()
    ) -> CsvHeader | None:
        """Returns the header that the file has if it is CSV. Call it before `values`."""
        if not self._head.strip():
            return CsvHeader(",", tuple(wanted), 0)
        return find_header(self._head.splitlines()[:_HEADER_LINES], delimiter or DELIMITERS, wanted)

    def doubtful_number(self) -> str | None:
        """Returns a cell like 15.000 if a semicolon CSV leaves open whether it is 15 or 15000."""
        cells = {cell.strip(b'" ') for cell in re.split(rb"[;\r\n]", self._head)}
        for mark in (rb"\.", b","):
            numbers = sorted(filter(re.compile(rb"-?\d+%b\d+" % mark).fullmatch, cells))
            if numbers and all(re.fullmatch(rb"-?[1-9]\d{0,2}.\d{3}", each) for each in numbers):
                return numbers[0].decode()
        return None

    def values(
        self, topic: str, header: CsvHeader | None = None, *, may_be_json: bool = True
    ) -> Iterator[ColumnBatch]:
        """Yields the file's records, which have no keys, headers or timestamps.

        They are the rows of CSV if a header is given, the elements or objects of a JSON document,
        or else the lines that are not blank.
        """
        numbered = self._lines()
        if header:
            numbered = _csv_rows(numbered, header)
        elif may_be_json and _is_json_document(self._head.decode("latin-1")):
            numbered = self._json_values()
        for numbers, records in numbered:
            self._latest = numbers, records
            if values := list(filter(bytes.strip, records)):
                count = len(values)
                nothing = [None] * count
                times = np.full(count, NO_TIME, np.int64)
                yield ColumnBatch(nothing, values, nothing, [topic] * count, [0] * count, times)

    def kcat_records(self) -> Iterator[ColumnBatch]:
        """Yields the records of a `kcat -J` dump, with their keys, headers and timestamps."""
        for numbers, lines in self._lines():
            numbered = zip(numbers, lines, strict=True)
            if records := [self._kcat_record(line, at) for at, line in numbered if line.strip()]:
                yield ColumnBatch(
                    [record.key for record in records],
                    [record.payload for record in records],
                    [record.headers for record in records],
                    [record.topic for record in records],
                    [record.partition for record in records],
                    np.array([record.ts for record in records], np.int64),
                )

    def place(self, record: int) -> str:
        """Returns FILE:LINE for the record that has this index in the latest batch of `values`."""
        numbers, records = self._latest
        return f"{self.name}:{list(compress(numbers, map(bytes.strip, records)))[record]}"

    @cached_property
    def _head(self) -> bytes:
        """Returns the first chunk, by which the kind of file is judged."""
        return next(self._unread, b"")

    def _kcat_record(self, line: bytes, number: int) -> _KcatRecord:
        """Returns the record in a line of a dump."""
        try:
            try:
                return _decode_kcat_record(line)
            except (ValueError, msgspec.DecodeError):
                # kcat copies bytes that are not UTF-8 into its JSON strings as they are.
                members = json.loads(line.decode(errors="surrogateescape"))
                return msgspec.convert(members, _KcatRecord, strict=False)
        except (ValueError, msgspec.DecodeError, RecursionError):
            raise UsageError(
                f"{self.name}:{number}: expected a line of `kcat -J`, a JSON object with topic, "
                f"partition and payload, of at most {MAX_RECORD_BYTES >> 20} MiB. "
                "For a file of bare values leave out --kcat."
            ) from None

    def _lines(self) -> Iterator[_Numbered]:
        """Yields the file's lines in numbered lists. A huge one is cut, but stays too large."""
        unfinished = bytearray()
        ended_with_return, first = False, 1
        for chunk in filter(None, chain([self._head], self._unread)):
            lines = chunk.removeprefix(b"\n" if ended_with_return else b"").splitlines()
            ended_with_return = chunk.endswith(b"\r")
            tail = b"" if chunk.endswith((b"\n", b"\r")) else lines.pop()
            if lines:
                lines[0] = bytes(unfinished) + lines[0]
                unfinished.clear()
                yield range(first, first + len(lines)), lines
                first += len(lines)
            unfinished += tail[: MAX_RECORD_BYTES + 1 - len(unfinished)]
        if unfinished:
            yield [first], [bytes(unfinished)]

    def _json_values(self) -> Iterator[_Numbered]:
        """Yields the records of a JSON file, an array or a series of objects, with line numbers."""
        text, line = self._head.decode("latin-1"), 1  # one character for each byte
        # After a damaged record, the next is the first that is indented as the file's first was.
        indent = found[1] if (found := re.search(r"\{(\s*)", text)) else ""
        next_record = re.compile(rf"[,}}\n]\s*(?=\{{{indent}\S)")
        while text:
            more = b"".join(islice(self._unread, 1 + len(text) // (2 * _CHUNK_BYTES)))
            numbers, values, start, stop = [], [], 0, 0
            for begin, stop in _json_spans(text, next_record, is_last=not more):
                line += text.count("\n", start, begin)
                start = begin
                numbers.append(line)
                values.append(text[start:stop].replace("\n", " ").encode("latin-1"))
            yield numbers, values
            line += text.count("\n", start, stop)
            if len(text) - stop > MAX_RECORD_BYTES:
                raise UsageError(
                    f"{self.name}:{line}: a JSON value is over {MAX_RECORD_BYTES >> 20} MiB. "
                    "If it holds a list of records, pipe the file through `jq -c '.NAME[]'`."
                )
            text = text[stop:] + more.decode("latin-1") if more else ""

    def _chunks(self) -> Iterator[bytes]:
        """Yields the file's bytes, unpacked if it is named .gz. Refuses zip, Parquet and so on."""
        with self._usage_errors(), ExitStack() as opened:
            if not self._path and sys.stdin is None:
                raise OSError(errno.EBADF, "it is closed")
            stored = opened.enter_context(self._path.open("rb")) if self._path else sys.stdin.buffer
            file = cast(BufferedReader | gzip.GzipFile, stored)
            if self._path and self._path.suffix.lower() == ".gz":
                file = opened.enter_context(gzip.GzipFile(fileobj=stored))
            chunk = file.read(_CHUNK_BYTES).removeprefix(codecs.BOM_UTF8)
            for starts, problem in _NOT_LINES.items():
                if chunk.startswith(starts):
                    raise UsageError(f"{self.name}: {problem}.")
            while chunk:
                self.position = stored.tell() if self.size else 0
                yield chunk
                chunk = file.read(_CHUNK_BYTES)

    @contextmanager
    def _usage_errors(self) -> Iterator[None]:
        """Turns an error in reading or unpacking into a UsageError that names the file."""
        try:
            yield
        except (gzip.BadGzipFile, EOFError, zlib.error) as error:
            cause = "cut short" if isinstance(error, EOFError) else "damaged, or not gzip"
            raise UsageError(f"{self.name}: the file is {cause}.") from None
        except OSError as error:
            raise UsageError(f"{self.name}: cannot read the file: {error.strerror}.") from None


def _csv_rows(numbered: Iterable[_Numbered], header: CsvHeader) -> Iterator[_Numbered]:
    """Yields a CSV file's rows with line numbers. Headers and rows of empty cells become blank."""
    is_row = re.compile(row_pattern(header.delimiter, len(header.columns)).encode()).match
    filler = f'{header.delimiter}" \t'.encode()
    first, rows, header_line = 1, [], None
    for numbers, lines in numbered:
        if header.lines in numbers:
            header_line = lines[header.lines - numbers[0]]
        rows += [
            line if at > header.lines and line != header_line else b""
            for at, line in zip(numbers, lines, strict=True)
        ]
        done = _join_quoted_lines(rows, is_row)
        yield range(first, first + done), [row.strip(filler) and row for row in rows[:done]]
        first, rows = first + done, rows[done:]
    yield range(first, first + len(rows)), [row.strip(filler) and row for row in rows]


def _join_quoted_lines(lines: list[bytes], is_row: Callable[[bytes], object]) -> int:
    """Rejoins CSV rows that have line breaks in quotes, and returns how many lines are final.

    A row goes into its first line, and its others become blank. Lines are joined only if they make
    a sound row together, so an unclosed quote costs one line.
    """
    opened = None
    for at in [at for at, line in enumerate(lines) if line.count(b'"') % 2]:
        if opened is not None and is_row(joined := b"\n".join(lines[opened : at + 1])):
            lines[opened : at + 1] = [joined] + [b""] * (at - opened)
            opened = None
        else:
            opened = at
    if opened is None or sum(map(len, lines[opened:]), len(lines)) >= _MAX_ROW_BYTES:
        return len(lines)
    return opened


_read_json = json.JSONDecoder(parse_int=len, parse_float=len).raw_decode  # only the end matters
# A comma, or the end of an array and the start of the next. A bracket after a comma is a record's.
_BETWEEN_VALUES = re.compile(r"\s*(?:,(?!\s*\])|,?\s*\]?(?:\s*\[\s*\])*\s*\[?)\s*", re.ASCII)


def _is_json_document(head: str) -> bool:
    """Tells from a file's start whether it is JSON that cannot be read as one record to a line."""
    head = head.strip()
    try:
        first, stop = _read_json(head)
    except (ValueError, RecursionError):
        return bool(re.match(r"[\[{][ \t]*[\r\n]\s*[{\"]|\[\s*\{\s*\"", head))
    if stop == len(head) and type(first) is list:
        return True
    return type(first) in (dict, list) and ("\n" in head[:stop] or head[stop : stop + 1] == "{")


def _json_spans(
    text: str, next_record: re.Pattern[str], is_last: bool
) -> Iterator[tuple[int, int]]:
    """Yields where each whole JSON record in text starts and stops. A bad one runs to the next."""
    stop = 0
    while (gap := _BETWEEN_VALUES.match(text, stop)) and (start := gap.end()) < len(text):
        try:
            stop = _read_json(text, start)[1]
        except (ValueError, RecursionError) as error:
            is_cut = getattr(error, "pos", 0) > len(text) - 10 or "Unterminated" in str(error)
            found = None if is_cut and not is_last else next_record.search(text, start)
            stop = found.end() if found else len(text)
        if stop == len(text) and not is_last:
            return
        yield start, stop


def _bytes(value: Any) -> bytes | None:
    """Returns a dump's key or value as bytes. What kcat decoded itself, with -s, stays JSON."""
    if value is None:
        return None
    return (value if type(value) is str else json.dumps(value)).encode("utf-8", "surrogateescape")


def _headers(written: Any) -> Headers:
    """Returns a dump's headers, which are an object, or names and values by turns in a list."""
    if isinstance(written, dict):
        return [(name, _bytes(value)) for name, value in written.items()]
    pairs = zip(written[::2], written[1::2], strict=True)
    return [(str(name), _bytes(value)) for name, value in pairs]
