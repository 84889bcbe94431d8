"""The named groups of an RE2 pattern, and how they nest, which RE2 does not tell."""

import re

_TOKEN = re.compile(
    r"\\Q.*?(?:\\E|$)|\\."  # escapes and classes, in which a bracket is plain text
    r"|\[\^?\]?(?:\[:\^?\w+:\]|\\.|[^\]])*\]"
    r"|(?P<opens>\((?:\?P?<(?P<name>[^>]+)>)?)|(?P<closes>\))",
    re.DOTALL,
)


def enclosing_groups(pattern: str) -> dict[str, set[str]]:
    """For each named group of a valid pattern, the named groups that it lies in."""
    groups: dict[str, set[str]] = {}
    open_groups: list[str | None] = []
    for token in _TOKEN.finditer(pattern):
        if token["opens"]:
            if name := token["name"]:
                groups.setdefault(name, set()).update(filter(None, open_groups))
            open_groups.append(name)
        elif token["closes"]:
            del open_groups[-1:]
    return groups
