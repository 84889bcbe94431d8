"""Matches RE2 expressions on columns. RE2 takes linear time, so no record can stall it.

RE2 matches no byte that is not UTF-8, so a surrogate stands in for each of those while it works.
"""

import re
from collections.abc import Callable, Collection
from functools import lru_cache
from itertools import count

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from consumer.columns.column import Column, Mask, mask_of

_TOKEN = re.compile(
    r"\\Q.*?(?:\\E|(?P<unended>\Z))|\\."  # escapes and classes, in which a bracket is plain text
    r"|\[\^?\]?(?:\[:\^?\w+:\]|\\.|[^\]])*\]"
    r"|(?P<opens>\((?:\?P?<(?P<name>[^>]+)>|(?P<flags>\?))?)|(?P<closes>\))",
    re.DOTALL,
)
_STAND_IN = re.compile(rb"\xed[\xb2\xb3][\x80-\xbf]")
_HALF_OF_A_PAIR = re.compile(rb"(\xed[\xa0-\xb1\xb4-\xbf][\x80-\xbf])")
_LINE_FEED = ord("\n")

_Places = NDArray[np.int32]


def check_pattern(pattern: str) -> None:
    """Raises ValueError, with RE2's reason, if the pattern is not valid."""
    try:
        pc.match_substring_regex(pa.array([""], pa.string()), pattern)
    except pa.ArrowInvalid as error:
        cause = str(error).removeprefix("Invalid regular expression: ").partition(":")[0]
        raise ValueError(
            f"RE2 says: {cause}. It has no look-around and no back-references"
        ) from None


def holds(texts: pa.Array, pattern: str) -> Mask:
    """Returns which texts contain a match of a regex. In a binary array a byte is a character."""
    return mask_of(pc.match_substring_regex(texts, pattern))


def group_names(pattern: str) -> list[str | None]:
    """Returns the name, or None, of each capture group of a regex, starting with group 1."""
    return [token["name"] for token in _TOKEN.finditer(pattern) if _captures(token)]


def enclosing_groups(pattern: str) -> dict[str, set[str]]:
    """Returns, for each named group of a valid regex, the named groups that it is nested in."""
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


class Utf8Column:
    """Holds a column's keys as the valid text that Arrow's string functions need."""

    def __init__(self, column: Column) -> None:
        self._has_stand_ins = False
        try:
            self.texts: pa.StringArray = column.keys.cast(pa.string())
        except pa.ArrowInvalid:
            self._has_stand_ins = True
            self.texts = _map_non_ascii(_with_stand_ins, column.keys).view(pa.string())

    def keys(self, texts: pa.Array) -> pa.BinaryArray:
        """Turns a string function's result back into bytes, restoring any that were not UTF-8."""
        keys = texts.view(pa.binary())
        return _map_non_ascii(_without_stand_ins, keys) if self._has_stand_ins else keys

    def search(self, pattern: str, groups: Collection[int]) -> tuple[Mask, list[pa.BinaryArray]]:
        """Returns which texts match a regex, and these capture groups of their first match.

        The groups come in order of number, and 0 is the whole match. One that took no part is null.
        """
        spans = pc.extract_regex_span(self.texts, _capturing(pattern, frozenset(groups)))
        found = [self.keys(self._slices(*self._places(span))) for span in spans.flatten()]
        return mask_of(spans.is_valid()), found

    def match_in_several_lines(self, pattern: str) -> Mask:
        """Tells which texts match again on a line after their first match."""
        if not (np.frombuffer(self.texts.buffers()[2], np.uint8) == _LINE_FEED).any():
            return np.zeros(len(self.texts), np.bool_)
        spans = pc.extract_regex_span(self.texts, _capturing(pattern, frozenset([0])))
        found, starts, stops = self._places(spans.flatten()[0])
        # The match may end in the line feed before the next one.
        rest = self._slices(found, np.maximum(starts, stops - 1), self._offsets()[1:])
        later = rf"\n(?s:.*?)(?:{_capturing(pattern, frozenset())})"
        return holds(rest.view(pa.string()), later)

    def _offsets(self) -> _Places:
        """Returns where each text starts in Arrow's data buffer, and where the last one ends."""
        offsets = np.frombuffer(self.texts.buffers()[1], np.int32)
        return offsets[self.texts.offset :][: len(self.texts) + 1]

    def _places(self, span: pa.FixedSizeListArray) -> tuple[Mask, _Places, _Places]:
        """Returns in which texts a capture group matched, and its byte ranges in the buffer."""
        found = mask_of(span.is_valid())
        places = np.zeros((len(span), 2), np.int32)
        places[found] = span.flatten().to_numpy().reshape(-1, 2)
        starts = self._offsets()[:-1] + places[:, 0]
        return found, starts, starts + places[:, 1]

    def _slices(self, found: Mask, starts: _Places, stops: _Places) -> pa.BinaryArray:
        """Returns the bytes from each start to its stop, or null where nothing was found."""
        # The buffer is cut at each start and stop, and every second piece is kept.
        cuts = np.append(np.column_stack([starts, stops]), self._offsets()[-1:])
        buffers = [None, pa.py_buffer(cuts), self.texts.buffers()[2]]
        pieces = pa.Array.from_buffers(pa.binary(), len(cuts) - 1, buffers)
        return pieces.take(pa.array(np.arange(0, len(pieces), 2), mask=~found))


@lru_cache(maxsize=1024)
def _capturing(pattern: str, groups: frozenset[int]) -> str:
    """Rewrites a regex to capture only the groups with these numbers, named as Arrow requires."""
    numbers = count(1)

    def rewritten(token: re.Match[str]) -> str:
        if _captures(token):
            return f"(?P<g{number}>" if (number := next(numbers)) in groups else "(?:"
        return token[0] if token["unended"] is None else token[0] + r"\E"

    inner = _TOKEN.sub(rewritten, pattern)
    return f"(?P<g0>{inner})" if 0 in groups else inner


def _captures(token: re.Match[str]) -> bool:
    """Tells whether a token of a regex is the bracket that opens a capture group."""
    return bool(token["opens"]) and not token["flags"]


def _map_non_ascii(function: Callable[[bytes], bytes], keys: pa.BinaryArray) -> pa.BinaryArray:
    changed = [key if key is None or key.isascii() else function(key) for key in keys.tolist()]
    return pa.array(changed, pa.binary())


def _with_stand_ins(key: bytes) -> bytes:
    """Returns the key with a stand-in character for each byte that is not UTF-8.

    Arrow's regular expressions can then search it. The stand-ins are surrogates, as in Python's
    `surrogateescape`, and those that JSON text had already stay as they are.
    """
    parts = _HALF_OF_A_PAIR.split(key)
    parts[::2] = [
        part.decode(errors="surrogateescape").encode(errors="surrogatepass") for part in parts[::2]
    ]
    return b"".join(parts)


def _without_stand_ins(key: bytes) -> bytes:
    """Restores the bytes that are not UTF-8, which were replaced so that RE2 could search."""
    return _STAND_IN.sub(
        lambda found: found[0].decode(errors="surrogatepass").encode(errors="surrogateescape"), key
    )
