"""Knows the layouts of common access logs, and finds the one that some lines are written in."""

import re
from collections.abc import Iterator, Sequence

from consumer.columns.column import Column
from consumer.columns.patterns import Utf8Column, group_names
from consumer.columns.steps import apply
from consumer.fields import Call
from consumer.masking import words_of

_MOST = 0.8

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


def access_log_pattern(lines: Sequence[bytes]) -> str | None:
    """Returns the first pattern that fits most lines, with groups that hold what they are named."""
    records = Utf8Column(Column.of([line for line in lines if not line.startswith(b"#")]))
    candidates = (*_declared(lines), *_PATTERNS) if len(records.texts) else ()
    return next((pattern for pattern in candidates if _fits(pattern, records)), None)


def _declared(lines: Sequence[bytes]) -> Iterator[str]:
    """Yields the patterns for the columns that a W3C or Zeek file lists in its header."""
    for line in lines:
        if header := re.match(r"#fields:?\s(.+)", line.decode(errors="replace"), re.IGNORECASE):
            # The first column is a time. It is skipped, so that it can rule out a comment's #.
            names = dict.fromkeys(words_of(name) for name in header[1].split()[1:])
            for separator in (r"\t", " "):
                yield "^[^#]" + _columns(" ".join(["-", *names]), separator).removeprefix("^")


def _fits(pattern: str, lines: Utf8Column) -> bool:
    names = group_names(pattern)
    matched, groups = lines.search(pattern, range(1, len(names) + 1))
    for name, group in zip(names, groups, strict=True):
        values = [value for value in group.tolist() if value not in (None, b"-")]
        if values and name in _HOLDS:
            matches = ~apply(_HOLDS[name], Column.of(values)).absent
            if matches.mean() < _MOST:
                return False
    return bool(matched.mean() >= _MOST)
