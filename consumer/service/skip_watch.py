"""Says why, when nearly all of a sketch's records are skipped."""

import logging
from collections import Counter

from consumer.columns.extractor import Extractor
from consumer.model.batch import Batch
from consumer.model.skips import Skip

log = logging.getLogger(__name__)

_ENOUGH_RECORDS = 3
_NEARLY_ALL = 0.9
_NO_SURPRISE = (Skip.FILTERED, Skip.BAD_ELEMENT, Skip.BACKFILL)


class SkipWatch:
    """Speaks once for each sketch and reason."""

    def __init__(self, stream: str, extractor: Extractor) -> None:
        self._stream = stream
        self._extractor = extractor
        self._records = 0
        self._skips: Counter[tuple[str, Skip]] = Counter()
        self._examples: dict[tuple[str, Skip], Batch] = {}
        self._said: set[tuple[str, Skip]] = set()

    def note(self, batch: Batch, skips: Counter[tuple[str, Skip]]) -> None:
        self._records += len(batch)
        for case, count in skips.items():
            if case[1] not in _NO_SURPRISE and case not in self._said:
                self._skips[case] += count
                self._examples[case] = batch

    def review(self) -> None:
        if self._records < _ENOUGH_RECORDS:
            return
        for case, count in self._skips.items():
            if count >= _NEARLY_ALL * self._records:
                self._said.add(case)
                advice = self._extractor.advice(*case, self._examples[case])
                log.warning(
                    "Sketch %s of stream %s skipped %d of %d records as %s. %s",
                    *(case[0], self._stream, count, self._records, case[1], advice),
                )
        self._records, self._skips, self._examples = 0, Counter(), {}
