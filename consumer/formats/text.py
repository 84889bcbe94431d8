"""Text: the bytes as they are, or the named groups of a pattern."""

import re
from functools import partial
from typing import Any

import re2

from consumer.formats.decoder import Decoded, Decoder, Payloads, Steps, Values, decode_each
from consumer.model.batch import Batch
from consumer.model.skips import Skip

_STAND_IN = re.compile(rb"\xed[\xb2\xb3][\x80-\xbf]")


class Pattern:
    """RE2 takes time in proportion to the text, so no record can stall the stream.

    It matches no byte that is not UTF-8, so a surrogate stands in for each of those.
    """

    def __init__(self, pattern: str) -> None:
        self._compiled = compiled = re2.compile(pattern.encode())
        self.groups = {name.decode(): number for name, number in compiled.groupindex.items()}

    def search(self, data: str | bytes) -> Any:
        text = data if isinstance(data, str) else data.decode(errors="surrogateescape")
        return self._compiled.search(text.encode(errors="surrogatepass"))


class RawDecoder(Decoder):
    def decode(self, payloads: Payloads, batch: Batch) -> Decoded:
        if all(payloads):
            return Decoded(payloads, {})
        nulls = (index for index, payload in enumerate(payloads) if payload is None)
        return Decoded(payloads, dict.fromkeys(nulls, Skip.TOMBSTONE))


class PatternDecoder(Decoder):
    def __init__(self, pattern: str) -> None:
        self._pattern = Pattern(pattern)

    def decode(self, payloads: Payloads, batch: Batch) -> Decoded:
        matches, faults = decode_each(payloads, partial(map, self._pattern.search))
        if not all(matches):
            unmatched = (index for index, match in enumerate(matches) if match is None)
            faults = dict.fromkeys(unmatched, Skip.NO_MATCH) | faults
        return Decoded(matches, faults)

    def members(self, parents: Values, steps: Steps) -> Values:
        number = self._pattern.groups.get(steps[0]) if len(steps) == 1 else None
        if number is None:
            return [None] * len(parents)
        groups = [match and match[number] for match in parents]
        if b"".join(filter(None, groups)).isascii():
            return groups
        return [group and _STAND_IN.sub(_byte_behind, group) for group in groups]


def _byte_behind(stand_in: re.Match[bytes]) -> bytes:
    return stand_in[0].decode(errors="surrogatepass").encode(errors="surrogateescape")
