"""Reads records from files: one value a line, or the lines that `kcat -J` writes."""

import codecs
import errno
import gzip
import json
import sys
import zlib
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from io import BufferedReader
from pathlib import Path
from typing import Any, cast

import numpy as np

from consumer.records import MAX_RECORD_BYTES, ColumnBatch, Headers
from consumer.runtime import NO_TIME, UsageError

STANDARD_INPUT = "-"
_CHUNK_BYTES = 2**18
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


class InputFile:
    """An input file gives batches of records, and raises UsageError if it cannot be read."""

    def __init__(self, path: str) -> None:
        self.name = "standard input" if path == STANDARD_INPUT else path
        self.position = 0
        """This many bytes of the file have been read, counted before any unpacking."""
        self._path = None if path == STANDARD_INPUT else Path(path)
        self._first_line = 1
        self._latest_lines: list[bytes] = []
        with self._usage_errors():
            self.size = (self._path.stat().st_size or None) if self._path else None

    def values(self, topic: str) -> Iterator[ColumnBatch]:
        """Yields each line that is not blank as a record with no key, headers or timestamp."""
        for lines in self._tracked_lines():
            if values := list(filter(bytes.strip, lines)):
                count = len(values)
                nothing = [None] * count
                times = np.full(count, NO_TIME, np.int64)
                yield ColumnBatch(nothing, values, nothing, [topic] * count, [0] * count, times)

    def kcat_records(self) -> Iterator[ColumnBatch]:
        """Yields the records of a `kcat -J` dump, with their keys, headers and timestamps."""
        for lines in self._tracked_lines():
            numbered = enumerate(lines, self._first_line)
            if records := [
                self._kcat_record(line, number) for number, line in numbered if line.strip()
            ]:
                keys, values, headers, topics, partitions, times = zip(*records, strict=True)
                yield ColumnBatch(keys, values, headers, topics, partitions, np.array(times))

    def place(self, record: int) -> str:
        """Returns FILE:LINE for the record that has this index in the latest batch."""
        numbered = enumerate(self._latest_lines, self._first_line)
        return f"{self.name}:{[number for number, line in numbered if line.strip()][record]}"

    def _tracked_lines(self) -> Iterator[list[bytes]]:
        """Yields lists of lines, and keeps the latest with its first line number for `place`."""
        for lines in self._lines():
            self._first_line += len(self._latest_lines)
            self._latest_lines = lines
            yield lines

    def _kcat_record(self, line: bytes, number: int) -> tuple[Any, ...]:
        """Returns the key, value, headers, topic, partition and timestamp in a line of a dump."""
        try:
            # kcat copies bytes that are not UTF-8 into its JSON strings as they are.
            record = json.loads(line.decode(errors="surrogateescape"))
            return (
                _bytes(record.get("key")),
                _bytes(record["payload"]),
                _headers(record.get("headers")),
                str(record["topic"]),
                int(record["partition"]),
                np.int64(record.get("ts", NO_TIME)),
            )
        except (ValueError, KeyError, TypeError, AttributeError, OverflowError, RecursionError):
            raise UsageError(
                f"{self.name}:{number}: expected a line of `kcat -J`, a JSON object with topic, "
                f"partition and payload, of at most {MAX_RECORD_BYTES >> 20} MiB. "
                "For a file of bare values leave out --kcat."
            ) from None

    def _lines(self) -> Iterator[list[bytes]]:
        """Yields lists of lines. A line past the size limit is cut, but stays too large."""
        unfinished = bytearray()
        ended_with_return = False
        for chunk in self._chunks():
            lines = chunk.removeprefix(b"\n" if ended_with_return else b"").splitlines()
            ended_with_return = chunk.endswith(b"\r")
            tail = b"" if chunk.endswith((b"\n", b"\r")) else lines.pop()
            if lines:
                lines[0] = bytes(unfinished) + lines[0]
                unfinished.clear()
                yield lines
            unfinished += tail[: MAX_RECORD_BYTES + 1 - len(unfinished)]
        if unfinished:
            yield [bytes(unfinished)]

    def _chunks(self) -> Iterator[bytes]:
        """Yields the file's bytes, unpacked if it is named .gz. Refuses what has no lines."""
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


def _bytes(value: Any) -> bytes | None:
    """Returns a dump's key or value as bytes. What kcat decoded itself, with -s, stays JSON."""
    if value is None:
        return None
    return (value if isinstance(value, str) else json.dumps(value)).encode(errors="surrogateescape")


def _headers(written: Any) -> Headers | None:
    """Returns a dump's headers, which are an object, or names and values by turns in a list."""
    if not written:
        return None
    if isinstance(written, dict):
        return [(name, _bytes(value)) for name, value in written.items()]
    pairs = zip(written[::2], written[1::2], strict=True)
    return [(str(name), _bytes(value)) for name, value in pairs]
