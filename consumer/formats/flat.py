"""Decodes CSV and logfmt, whose records are flat rows of named texts, and finds a file's header.

RE2 checks each record by itself before any field is read, so a bad one cannot affect the next.
An empty cell or value is absent.
"""

import csv
import json
import re
from collections import Counter
from collections.abc import Collection, Sequence
from contextlib import suppress
from itertools import compress
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from consumer.columns.column import Column, Values, faults_at, first_faults, mask_of
from consumer.columns.patterns import holds
from consumer.formats.decoder import Decoder, DecoderSpec, Payloads, as_texts
from consumer.records import Batch, Skip
from consumer.runtime import UsageError

DELIMITERS = ",;\t|"
_QUOTED = '"[^"]*(?:""[^"]*)*"'
_DECIMAL_COMMA = r"^[-+]?(?:\d+|\d{1,3}(?:\.\d{3})+),\d+(?:[eE][-+]?\d+)?$"
_NO_NAME = re.compile(r"[-+]?\d[\d.,:/ TZ+-]*")  # a number, a date or an address
_NULL, _EMPTY = pa.scalar(None, pa.binary()), pa.scalar(b"", pa.binary())


class _FlatDecoder(Decoder):
    """Decodes to a struct array. A complete document is a dict only where a field asks for it."""

    def plain(self, values: Values) -> Values:
        if not isinstance(values, pa.StructArray):
            return values
        return [row and self._document(row) for row in values.tolist()]

    def _document(self, row: dict[str, bytes]) -> dict[str, str]:
        return {name: _text(cell) for name, cell in row.items() if cell}


def _text(data: bytes) -> str:
    return data.decode(errors="surrogateescape")


def row_pattern(delimiter: str, width: int | None = None) -> str:
    """Returns a regex for a CSV row of `width` cells, or of any number if that is None."""
    mark = rf"\x{ord(delimiter):02x}"
    space = "" if delimiter == " " else " *"
    cell = rf'(?:{_QUOTED}{space}|{space}(?:[^ "{mark}\r\n][^{mark}\r\n]*)?)'
    others = f"(?:{mark}{cell})*" if width is None else (mark + cell) * (width - 1)
    return rf"^{cell}{others}\r?\n?$"


class CsvDecoder(_FlatDecoder):
    """Decodes one row of CSV from each payload. Its members are the stream's `columns`."""

    def __init__(self, spec: DecoderSpec) -> None:
        self._columns, self._delimiter = spec.columns, spec.delimiter or ","
        self._row = row_pattern(self._delimiter, len(spec.columns))
        self._no_records = pa.array([None, "", self._delimiter.join(spec.columns)], pa.binary())
        used = {path[0] for path in spec.paths if path}
        # A file's header may repeat a name. Arrow needs one column even if no field uses any.
        names = [name for name in spec.columns if name in used or () in spec.paths]
        self._wanted = {str(spec.columns.index(name)): name for name in names or spec.columns[:1]}

    def decode(self, payloads: Payloads, batch: Batch) -> Column:
        """Parses each payload as a CSV row, and marks it to skip if malformed or of wrong width."""
        if not self._columns:
            raise UsageError("Only a file has a header, so the format csv needs `columns` here.")
        column = as_texts(payloads)
        texts, faults = column.keys, column.faults
        is_bad = ~holds(texts, self._row) & ~column.absent & (faults == 0)
        if is_bad.any():  # perhaps only for a space before a quote, as in a, "b"
            padded = rf"(^|\x{ord(self._delimiter):02x}) *({_QUOTED})"
            mended = pc.replace_substring_regex(texts.filter(is_bad), padded, r"\1\2")
            faults[is_bad] = first_faults(
                faults_at(~holds(mended, row_pattern(self._delimiter)), Skip.MALFORMED),
                faults_at(~holds(mended, self._row), Skip.WRONG_WIDTH),
            )
            texts = pc.replace_with_mask(texts, is_bad, mended)
            payloads = texts.tolist()
        rows = pc.ascii_rtrim(texts.view(pa.string()), "\r\n").view(pa.binary())
        sound = (faults == 0) & ~mask_of(pc.is_in(rows, self._no_records))
        cells = self._cells(list(compress(payloads, sound.tobytes())))
        places = pa.array(np.cumsum(sound) - 1, mask=~sound)
        return column.derive(cells if sound.all() else cells.take(places), faults, is_text=True)

    def _cells(self, rows: list[Any]) -> pa.StructArray:
        """Parses valid CSV rows into the columns in use, all in one call of Arrow's file reader."""
        header = self._delimiter.join(map(str, range(len(self._columns)))).encode()
        text = b"\n".join([header, *rows, b""])
        table = pyarrow.csv.read_csv(
            pa.py_buffer(text),
            pyarrow.csv.ReadOptions(use_threads=False, block_size=len(text) + 1),
            pyarrow.csv.ParseOptions(delimiter=self._delimiter, newlines_in_values=True),
            pyarrow.csv.ConvertOptions(
                include_columns=list(self._wanted),
                column_types=dict.fromkeys(self._wanted, pa.binary()),
            ),
        )
        columns = [self._tidy(column.combine_chunks()) for column in table.columns]
        return pa.StructArray.from_arrays(columns, list(self._wanted.values()))

    def _tidy(self, cells: pa.BinaryArray) -> pa.BinaryArray:
        """Trims cells, and reads 1,5 as 1.5 if `;` is the delimiter, as spreadsheets mean it."""
        cells = pc.ascii_trim_whitespace(cells.view(pa.string())).view(pa.binary())
        if self._delimiter == ";" and (is_number := holds(cells, _DECIMAL_COMMA)).any():
            with_point = pc.replace_substring(pc.replace_substring(cells, ".", ""), ",", ".")
            cells = pc.if_else(is_number, with_point, cells)
        return pc.if_else(pc.equal(cells, _EMPTY), _NULL, cells)

    def members(self, parents: Column, name: str) -> Values:
        cells: Values = pc.struct_field(parents.values, pc.field(name))
        return cells


class CsvHeader(NamedTuple):
    """A header tells how the rows of a CSV file are read."""

    delimiter: str
    columns: tuple[str, ...]
    lines: int
    """This many lines come before the first record. It is 0 if the file names no columns."""


def find_header(
    lines: Sequence[bytes], delimiters: str = DELIMITERS, wanted: Collection[str] = ()
) -> CsvHeader | None:
    """Returns the header among a file's first lines, which may follow a title or Excel's `sep=`.

    It has the wanted names, or else no numbers. Of such rows it is the first that is as wide as
    most rows are, and has the most cells filled.
    """
    texts = [line.decode(errors="replace") + "\n" for line in lines]
    if stated := re.fullmatch(r'"?sep=(.)"?\n', "".join(texts[:1])):
        delimiters, texts[0] = stated[1], "\n"
    headers = []
    for delimiter in delimiters:
        reader, rows = csv.reader(texts, delimiter=delimiter, skipinitialspace=True), []
        with suppress(csv.Error):  # a cell is too long, and the rows before it must do
            for cells in reader:
                names = tuple(" ".join(name.split()) for name in cells)
                if any(names):
                    rows.append(CsvHeader(delimiter, names, reader.line_num))
        widths = Counter(len(row.columns) for row in rows)
        for row in rows:
            names = row.columns
            if set(wanted) <= set(names) if wanted else not any(map(_NO_NAME.fullmatch, names)):
                filled = sum(map(bool, names[1:]))  # pandas leaves its index without a name
                headers.append(((filled > 0, widths[len(names)], filled), row))
    return max(headers, key=lambda scored: scored[0])[1] if headers else None


_NAME = r'[^\s="]+'
_VALUE = r'(?:"(?:[^"\\]|\\[\s\S])*"|[^\s"]\S*)?'
_WORDS = rf"^[ \t]*(?:{_NAME}(?:={_VALUE})?[ \t]+)*"
_PAIR = re.compile(f"({_NAME})(?:=({_VALUE}))?".encode())
LOGFMT = rf"{_WORDS}{_NAME}={_VALUE}(?:[ \t]+{_NAME})*\s*$"
"""A line of logfmt has at least one pair. Words without a value may stand among the pairs."""


class LogfmtDecoder(_FlatDecoder):
    """Decodes a line such as `level=info msg="logged in"`. Of a repeated name the last counts."""

    def decode(self, payloads: Payloads, batch: Batch) -> Column:
        lines = as_texts(payloads)
        unusable = ~holds(lines.keys, LOGFMT) | (lines.faults != 0)
        documents = pa.StructArray.from_arrays([lines.keys], ["line"], mask=pa.array(unusable))
        malformed = faults_at(unusable & ~lines.absent, Skip.MALFORMED)
        return lines.derive(documents, malformed, is_text=True)

    def members(self, parents: Column, name: str) -> Values:
        """Returns the value of this name in each line, without quotes. An empty one is absent."""
        escaped = "".join(rf"\x{byte:02x}" for byte in name.encode())
        lines = pc.struct_field(parents.values, "line")
        # Cutting off what comes before the value is much faster than to capture the value there.
        rest = pc.replace_substring_regex(lines, f"{_WORDS}{escaped}=", "")
        has_name = pc.less(pc.binary_length(rest), pc.binary_length(lines))
        [values] = pc.extract_regex(
            pc.if_else(has_name, rest, _NULL), f"^(?P<v>{_VALUE})"
        ).flatten()
        # Most values have no escapes, and only lose their quotes.
        has_escapes = holds(values, r'^"[^\\]*\\')
        unescaped = pa.array(map(_unquoted, values.filter(has_escapes).tolist()), pa.binary())
        values = pc.if_else(pc.starts_with(values, '"'), pc.binary_slice(values, 1, -1), values)
        values = pc.replace_with_mask(values, has_escapes, unescaped)
        found: Values = pc.if_else(pc.equal(values, _EMPTY), _NULL, values)
        return found

    def _document(self, row: dict[str, bytes]) -> dict[str, str]:
        pairs = _PAIR.findall(row["line"])
        return super()._document({_text(name): _unquoted(value) for name, value in pairs})


def _unquoted(value: bytes) -> bytes:
    """Returns a logfmt value without its quotes, and with JSON's escapes read if it has those."""
    if not value.startswith(b'"'):
        return value
    if b"\\" in value:
        with suppress(ValueError):
            return str(json.loads(_text(value), strict=False)).encode(errors="surrogateescape")
    return value[1:-1]
