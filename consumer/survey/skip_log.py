"""When a stream's records deserve a hint. `run`, `scan` and `check --connect` share the rules."""

import logging
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from functools import partial
from itertools import islice
from typing import NamedTuple

import numpy as np

from consumer.columns.column import CODES
from consumer.config.specs import SketchSpec, StreamSpec
from consumer.extract.extractor import Extractor
from consumer.records import Batch, ColumnBatch, PickedBatch, Skip
from consumer.runtime import SketchwatchError
from consumer.settings.fields import field_text
from consumer.survey.hints import Advisor, general_advice

log = logging.getLogger(__name__)

# The share of a sketch's records at which a reason gets a hint. Healthy topics have optional
# fields and tombstones, but few records that cannot be read.
_SHARES = {Skip.MISSING: 0.5, Skip.LATE: 0.5, Skip.TOMBSTONE: 0.9}
_SHARE_OF_FAULTS = 0.1
_SHARE_UNTIMED = 0.5
_CHOICES = (Skip.FILTERED, Skip.NO_MATCH)
"""A `where` or a pattern may well be strict: these get a hint only if nothing has ever passed."""
_UNTESTED = (Skip.TOMBSTONE, Skip.MALFORMED, Skip.UNKNOWN_SCHEMA, Skip.TOO_LARGE, Skip.WRONG_SHAPE)
"""`where` can say nothing of these, so their share is of all records, not of those that pass."""
_NO_SURPRISE = (Skip.BAD_ELEMENT, Skip.BACKFILL)

_ENOUGH_RECORDS = 3
_ENOUGH_TO_SAY_NEVER = 100
_SAMPLE_RECORDS = 200
_SAMPLE_BYTES = 2**18
_SAMPLES_HELD = 20

_Case = tuple[str, Skip] | None
"""A sketch and why it skipped records, or None for records counted at their arrival."""


class _Example(NamedTuple):
    cases: int
    batch: Batch


class SkipWatch:
    """Speaks once for each case."""

    def __init__(self, stream: StreamSpec, extractor: Extractor) -> None:
        self._stream = stream
        self._extractor = extractor
        self._advisor = Advisor(extractor)
        self._records = self._records_ever = 0
        self._counts: Counter[_Case] = Counter()
        self._counts_ever: Counter[_Case] = Counter()
        self._examples: dict[_Case, _Example] = {}
        self._topics: set[str] = set()
        self._samples: list[Batch] = []
        """The first records of each topic, until they have been looked at."""
        self._latest: Batch | None = None
        self._said: set[object] = set()

    def note(
        self, batch: Batch, skips: Counter[tuple[str, Skip]], untimed: int, records: int = 0
    ) -> None:
        """`records` is that of `Extracted`, where values hold several."""
        self._records += records or len(batch)
        # Only if needed: a batch is freed much sooner while it is still in the processor's cache.
        if len(batch) and self._extractor.never_present:
            self._latest = batch
        for case, count in (*skips.items(), (None, untimed)):
            self._counts[case] += count
            if case not in self._said and count > self._examples.get(case, (0,))[0]:
                self._examples[case] = _Example(count, batch)
        if not self._topics or self._reads_several_topics:
            room = _SAMPLES_HELD - len(self._samples)
            for topic in sorted(set(batch.topics) - self._topics)[:room]:
                self._topics.add(topic)
                self._samples.append(_sample(batch, range(len(batch)), topic))

    def review(self) -> None:
        """Logs what the records since the last review show."""
        if self._records >= _ENOUGH_RECORDS:
            for finding in self.findings(final=False):
                log.warning("%s", finding)

    def findings(self, *, final: bool) -> Iterator[str]:
        """`final` says that no more records will come, so that what has not happened never will."""
        self._records_ever += self._records
        self._counts_ever += self._counts
        found: list[str] = []
        for sketch in self._stream.sketches:
            found += self._skips_of(sketch, final=final)
        if None in self._examples and self._counts[None] >= _SHARE_UNTIMED * self._records:
            found.append(self._untimed(self._examples[None].batch))
        for sample in self._samples:
            found += self._doubts(sample, found)
        if self._latest is not None and (final or self._records_ever >= _ENOUGH_TO_SAY_NEVER):
            found += self._empty_labels(self._latest)
        self._records, self._counts, self._examples = 0, Counter(), {}
        self._samples, self._latest = [], None
        return iter(found)

    def too_old(self, batch: Batch) -> str:
        sample = _sample(batch, range(len(batch)))
        advice = _safely(self._advisor.times, sample) or "If they are new, check `time`."
        return f"All records{self._place(sample)} are older than every window. {advice}"

    @property
    def _reads_several_topics(self) -> bool:
        return len(self._stream.topics) != 1 or not self._stream.named_topics

    def _place(self, sample: Batch) -> str:
        several = self._reads_several_topics and (self._stream.topics or len(self._topics) > 1)
        return f" of topic {sample.topics[0]}" if several and len(sample) else ""

    def _skips_of(self, sketch: SketchSpec, *, final: bool) -> Iterator[str]:
        name = sketch.name
        examined_ever = self._records_ever - self._counts_ever[name, Skip.BACKFILL]
        examined = self._records - self._counts[name, Skip.BACKFILL]
        wanted = examined - sum(self._counts[name, reason] for reason in _CHOICES)
        if examined < _ENOUGH_RECORDS and not final:
            return
        for reason in Skip:
            case, count = (name, reason), self._counts[name, reason]
            if case not in self._examples or reason in _NO_SURPRISE:
                continue
            if reason in _CHOICES:
                # Records that the pattern misses never reach `where`, and the other way round.
                passed = examined_ever - sum(
                    self._counts_ever[name, each] for each in (*_CHOICES, Skip.TOMBSTONE)
                )
                if passed > 0 or (reason is Skip.NO_MATCH and self._counts_ever[name, _CHOICES[0]]):
                    self._said.add(case)
                    continue
            elif count < _SHARES.get(reason, _SHARE_OF_FAULTS) * (
                examined if reason in _UNTESTED else wanted
            ):
                continue
            if reason is Skip.NO_MATCH and not final and examined_ever < _ENOUGH_TO_SAY_NEVER:
                continue
            sample = self._skipped(name, reason, self._examples[case].batch)
            advice = _safely(partial(self._advisor.cause, sketch.selection, reason), sample)
            self._said.add(case)
            if advice or final or reason is not Skip.FILTERED:
                advice = advice or general_advice(sketch.selection, reason)
                if count < examined:
                    advice = advice.replace("No record has", "None of those has")
                place = self._place(sample)
                yield (
                    f"{self._stream.name}/{name} skipped {count:,} of {examined:,} records "
                    f"as {reason}{place and ', such as those' + place}. {advice}"
                )

    def _skipped(self, sketch: str, reason: Skip, batch: Batch) -> Batch:
        """Some of the records that were skipped for this reason, if extracting can tell which."""
        indexes = np.arange(len(batch))
        with suppress(SketchwatchError):
            table, sources = self._extractor.tabulate(batch)
            selector = self._extractor.selectors[sketch]
            skipped = selector.record_faults(table, selector.faults(table)) == CODES[reason]
            if skipped.any():
                indexes = (
                    np.flatnonzero(skipped) if sources is None else np.unique(sources[skipped])
                )
        return _sample(batch, indexes.tolist())

    def _untimed(self, batch: Batch) -> str:
        self._said.add(None)
        sample = _sample(batch, range(len(batch)))
        advice = _safely(self._advisor.times, sample) or (
            "Check the clocks here and at the producers, and the stream's `time`. For a layout "
            'of its own, add a step such as `| time("%d.%m.%Y %H:%M", "Europe/Berlin")`.'
        )
        place = self._place(sample)
        return (
            f"{self._stream.name} counted {self._counts[None]:,} of {self._records:,} records at "
            f"their arrival{place and ', such as those' + place}, their time being unreadable or "
            f"ahead. {advice}"
        )

    def _doubts(self, sample: Batch, earlier: list[str]) -> list[str]:
        doubts = []
        with suppress(SketchwatchError):
            for doubt in self._advisor.doubts(sample):
                if doubt not in self._said and not any(doubt in each for each in earlier):
                    self._said.add(doubt)
                    place = self._place(sample)
                    doubts.append(f"{self._stream.name}{place and ', records' + place}: {doubt}")
        return doubts

    def _empty_labels(self, batch: Batch) -> Iterator[str]:
        for sketch in self._stream.sketches:
            skipped = sum(
                n for case, n in self._counts_ever.items() if case and case[0] == sketch.name
            )
            for label, field in sketch.selection.by if skipped < self._records_ever else ():
                if (
                    field in self._extractor.never_present
                    and (sketch.name, label) not in self._said
                ):
                    self._said.add((sketch.name, label))
                    sample = _sample(batch, range(len(batch)))
                    advice = _safely(partial(self._advisor.absent, [field]), sample)
                    yield (
                        f"{self._stream.name}/{sketch.name} has only the group __none__ for the "
                        f"label {label}. {advice or f'No record has {field_text(field)}.'}"
                    )


def _sample(batch: Batch, indexes: Sequence[int], topic: str | None = None) -> Batch:
    """A few of these records, all of one topic (the commonest by default), apart from the batch."""
    topics = batch.topics
    topic = topic or max(counts := Counter(topics[at] for at in indexes), key=counts.__getitem__)
    chosen, room = [], _SAMPLE_BYTES
    for index in islice((at for at in indexes if topics[at] == topic), _SAMPLE_RECORDS):
        chosen.append(index)
        if (room := room - len(batch.values[index] or b"")) < 0:
            break
    some = PickedBatch(batch, chosen)
    return ColumnBatch(
        some.keys, some.values, some.headers, some.topics, some.partitions, some.timestamps
    )


def _safely(advise: Callable[[Batch], str | None], sample: Batch) -> str | None:
    """A hint is not worth waiting for the Schema Registry."""
    try:
        return advise(sample)
    except SketchwatchError:
        return None
