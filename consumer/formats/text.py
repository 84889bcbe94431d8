"""Text: the bytes as they are, or the named groups of a pattern."""

from functools import partial

import re2

from consumer.formats.decoder import Decoded, Decoder, Payloads, Steps, Values, decode_each
from consumer.model.batch import Batch
from consumer.model.skips import Skip


class RawDecoder(Decoder):
    def decode(self, payloads: Payloads, batch: Batch) -> Decoded:
        if all(payloads):
            return Decoded(payloads, {})
        nulls = (index for index, payload in enumerate(payloads) if payload is None)
        return Decoded(payloads, dict.fromkeys(nulls, Skip.TOMBSTONE))


class PatternDecoder(Decoder):
    """RE2 takes time in proportion to the text, so no record can stall the stream."""

    def __init__(self, pattern: str) -> None:
        self._pattern = re2.compile(pattern.encode())
        self._groups = {name.decode(): number for name, number in self._pattern.groupindex.items()}

    def decode(self, payloads: Payloads, batch: Batch) -> Decoded:
        matches, faults = decode_each(payloads, partial(map, self._pattern.search))
        if not all(matches):
            unmatched = (index for index, match in enumerate(matches) if match is None)
            faults = dict.fromkeys(unmatched, Skip.NO_MATCH) | faults
        return Decoded(matches, faults)

    def members(self, parents: Values, steps: Steps) -> Values:
        number = self._groups.get(steps[0]) if len(steps) == 1 else None
        if number is None:
            return [None] * len(parents)
        return [match and match[number] for match in parents]
