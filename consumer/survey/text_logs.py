"""Finds how lines of text are laid out: as one of the common access logs, as logfmt or as CSV."""

import csv
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import Any, NamedTuple

from consumer.columns.column import Column
from consumer.columns.patterns import Utf8Column, group_names
from consumer.columns.steps import apply
from consumer.fields import Call
from consumer.formats.flat import DELIMITERS, LOGFMT, find_header
from consumer.masking import private_kinds, words_of

UNNAMED = "column_"
"""A column of CSV that has no name of its own gets this one, with its number."""

_MOST = 0.8
_TRIED_VALUES, _TRIED_BYTES = 100, 4096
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
    """Returns the pattern of a line that starts with these columns. A dash names one to skip."""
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
"""A group with one of these names has values that the step can take."""


class TextLayout(NamedTuple):
    """A layout has the settings with which a stream reads the fields in some text values."""

    settings: dict[str, Any]
    header_lines: int = 0
    """This many values come before the first record, as the title and header of CSV do."""


def layout_of(values: Sequence[bytes | None]) -> TextLayout:
    """Returns the layout of most of the first values. It has no settings if none fits."""
    texts = [value[:_TRIED_BYTES].splitlines() for value in values[:_TRIED_VALUES] if value]
    lines = [line for text in texts for line in text][: 10 * _TRIED_VALUES]
    split = {"split": "lines"} if 10 * sum(len(text) > 1 for text in texts) > len(texts) else {}
    records = Utf8Column(Column.of([line for line in lines if line[:1] not in (b"", b"#")]))
    if not len(records.texts):
        return TextLayout({})
    if pattern := next((p for p in (*_declared(lines), *_PATTERNS) if _fits(p, records)), None):
        return TextLayout({"pattern": pattern, **split})
    if _fits(_PAIRS, records) and _fits(LOGFMT, records):
        return TextLayout({"format": "logfmt", **split})
    tables = filter(None, (_csv_layout(lines, delimiter) for delimiter in DELIMITERS))
    table = max(tables, key=lambda each: len(each.settings["columns"]), default=TextLayout({}))
    # Line breaks within cells make no further rows.
    if table.settings and len(_rows(lines, table.settings["delimiter"])) > 1.1 * len(texts):
        table.settings.update(split)
    return table


def _csv_layout(lines: Sequence[bytes], delimiter: str) -> TextLayout | None:
    """Returns the layout of the lines as CSV, if most of them have the same number of cells."""
    header = find_header(lines, delimiter)
    names, skipped = (header.columns, header.lines) if header else ((), 0)
    rows = _rows(lines[skipped:], delimiter)
    earlier = (sum(map(bool, row)) for row in _rows(lines[:skipped], delimiter)[:-1])
    follows_records = any(filled >= sum(map(bool, names)) for filled in earlier)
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
    """Tells whether a row is unlike those after it. A draft may quote only a header."""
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
    """Returns the cells of each row that is not empty."""
    with suppress(csv.Error):  # a quote is never closed
        texts = (line.decode(errors="replace") + "\n" for line in lines)
        return list(filter(any, csv.reader(texts, delimiter=delimiter, skipinitialspace=True)))
    return []


def _declared(lines: Sequence[bytes]) -> Iterator[str]:
    """Yields the patterns for the columns that a W3C or Zeek file lists in its header."""
    for line in lines:
        if header := re.match(r"#fields:?\s(.+)", line.decode(errors="replace"), re.IGNORECASE):
            # The first column is a time. It is skipped, so that it can rule out a comment's #.
            names = [words_of(name) for name in header[1].split()[1:]]
            usable = " ".join(name if name and names.count(name) == 1 else "-" for name in names)
            for separator in (r"\t", " ") if usable.strip("- ") else ():
                yield "^[^#]" + _columns(f"- {usable}", separator).removeprefix("^")


def _fits(pattern: str, lines: Utf8Column) -> bool:
    """Tells whether most lines match a pattern, and its groups hold what they are named."""
    names = group_names(pattern)
    matched, [_, *groups] = lines.search(pattern, range(len(names) + 1))
    for name, group in zip(names, groups, strict=True):
        values = [value for value in group.tolist() if value not in (None, b"-")]
        if values and name in _HOLDS:
            matches = ~apply(_HOLDS[name], Column.of(values)).absent
            if matches.mean() < _MOST:
                return False
    return bool(matched.mean() >= _MOST)
