"""Decides when a stream's skipped or misread records deserve a hint.

`run`, `scan` and `check --connect` share these rules. What a hint says is decided in `hints`.
"""

import logging
from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from itertools import islice

import numpy as np
import pyarrow.compute as pc

from consumer.columns.column import CODES
from consumer.config.specs import SketchSpec
from consumer.extract.extractor import Extracted, Extractor, extract_in_pieces, selection_paths
from consumer.fields import FieldPath
from consumer.keys import NONE
from consumer.records import Batch, ColumnBatch, PickedBatch, Skip
from consumer.runtime import NO_TIME, SketchwatchError
from consumer.settings.fields import field_text
from consumer.survey.hints import (
    absence_hint,
    general_advice,
    misreading_hints,
    skip_hint,
    time_hint,
)
from consumer.survey.sample import Sample, head_of

log = logging.getLogger(__name__)

# The share of a sketch's records at which a reason gets a hint. Healthy topics have optional
# fields and tombstones, but few records that cannot be read. A few lost numbers can skew a p99.
_HINT_SHARES = {Skip.MISSING: 0.5, Skip.LATE: 0.5, Skip.TOMBSTONE: 0.9, Skip.BAD_NUMBER: 0}
_DEFAULT_HINT_SHARE = 0.1
_UNTIMED_HINT_SHARE = 0.5
_FILTERS = (Skip.FILTERED, Skip.NO_MATCH)
"""A `where` or a pattern may well be strict, so these get a hint only if no record ever passed."""
_BEFORE_FILTERS = (
    Skip.TOMBSTONE,
    Skip.MALFORMED,
    Skip.UNKNOWN_SCHEMA,
    Skip.TOO_LARGE,
    Skip.WRONG_SHAPE,
)
"""`where` cannot judge such records, so their share is of all records, not of those that pass."""
_NEVER_HINTED = (Skip.BAD_ELEMENT, Skip.BACKFILL)

_ENOUGH_RECORDS = 3
_ENOUGH_TO_SAY_NEVER = 100
_SAMPLE_RECORDS = 200
_SAMPLE_BYTES = 2**18
_MAX_TOPIC_SAMPLES = 20

_Case = tuple[str, Skip] | None
"""A case is a sketch and why it skipped records, or None for records counted at their arrival."""


class SkipWatch:
    """A watch counts what the sketches of a stream skip, and gives each hint once."""

    def __init__(self, extractor: Extractor) -> None:
        self._stream = extractor.stream
        self._extractor = extractor
        self._settled: set[object] = set()
        """These cases, labels and hints have been reported, or are known to need no report."""
        self._topics: set[str] = set()
        """The first records of these topics have been looked at."""
        self._examined_ever: Counter[str] = Counter()
        self._start_review_period()

    def _start_review_period(self) -> None:
        """Resets skip counts and examples, so that each round of hints judges only new records."""
        self._records = 0
        self._examined: Counter[str] = Counter()
        self._counts: Counter[_Case] = Counter()
        self._examples: dict[_Case, tuple[int, Batch]] = {}
        """For each case, this has its highest count in one batch, and that batch."""
        self._topic_samples: list[Sample] = []
        self._unlabelled: dict[tuple[str, int], Batch] = {}
        """These batches wholly lacked a `by` field. The key is the sketch and the field's index."""

    def note(self, batch: Batch, extracted: Extracted, untimed: int = 0) -> None:
        """Tallies what each sketch took and skipped of a batch, and keeps examples for later hints.

        Only sketches with an entry in `extracted.rows` are taken to have seen the batch. A batch
        without skips counts too: shares are of all records, and one that passes clears a filter of
        suspicion. `untimed` is the number of records whose time was replaced by their arrival time.
        """
        self._records += extracted.records
        for name, rows in extracted.rows.items():
            self._examined[name] += extracted.records - extracted.skips[name, Skip.BACKFILL]
            for at, labels in enumerate(rows.by if rows else ()):
                if (name, at) in self._settled:
                    continue
                if pc.all(pc.equal(labels, NONE.encode())).as_py():
                    self._unlabelled[name, at] = batch
                else:
                    self._settled.add((name, at))
        for case, count in (*extracted.skips.items(), (None, untimed)):
            self._counts[case] += count
            if case not in self._settled and count > self._examples.get(case, (0,))[0]:
                self._examples[case] = count, batch
        if not self._topics or self._reads_several_topics:
            room = _MAX_TOPIC_SAMPLES - len(self._topic_samples)
            for topic in sorted(set(batch.topics) - self._topics)[:room]:
                self._topics.add(topic)
                self._topic_samples.append(self._sample(batch, topic=topic))

    def review(self) -> None:
        """Logs a warning for each new problem, such as many skips, in the latest records."""
        if self._records >= _ENOUGH_RECORDS:
            for finding in self.findings(final=False):
                log.warning("%s", finding)

    def findings(self, *, final: bool) -> list[str]:
        """Returns hints not given before on skipped or misread records, and resets the counts.

        `final` says that no more records will come, so that even a few are judged.
        """
        self._examined_ever += self._examined
        found: list[str] = []
        for sketch in self._stream.sketches:
            found += self._skip_hints(sketch, final=final)
        if None in self._examples and self._counts[None] >= _UNTIMED_HINT_SHARE * self._records:
            found.append(self._untimed_hint(self._examples[None][1]))
        for sample in self._topic_samples:
            found += self._misreading_hints(sample, found)
        for sketch in self._stream.sketches:
            if final or self._examined_ever[sketch.name] >= _ENOUGH_TO_SAY_NEVER:
                found += self._empty_label_hints(sketch)
        self._start_review_period()
        return found

    def _sample(self, batch: Batch, indexes: Sequence[int] = (), topic: str = "") -> Sample:
        """Copies a few records of one topic (by default the commonest) to work out a hint from."""
        topics, indexes = batch.topics, indexes or range(len(batch))
        topic = topic or Counter(topics[at] for at in indexes).most_common(1)[0][0]
        chosen = list(islice((at for at in indexes if topics[at] == topic), _SAMPLE_RECORDS))
        head = head_of(PickedBatch(batch, chosen), self._extractor, _SAMPLE_BYTES)
        return Sample(self._extractor, ColumnBatch.joining(head))

    @property
    def _reads_several_topics(self) -> bool:
        return len(self._stream.topics) != 1 or not self._stream.named_topics

    def _of_topic(self, sample: Sample, lead: str) -> str:
        """Returns the words that name a sample's topic, or none if the stream has only one."""
        several = self._reads_several_topics and (self._stream.topics or len(self._topics) > 1)
        return f"{lead} of topic {sample.batch.topics[0]}" if several else ""

    def _skip_hints(self, sketch: SketchSpec, *, final: bool) -> Iterator[str]:
        """Yields a hint for each reason for which the sketch skips too many records."""
        name, examined = sketch.name, self._examined[sketch.name]
        if examined > sum(self._counts[name, each] for each in (*_FILTERS, Skip.TOMBSTONE)):
            self._settled.update((name, each) for each in _FILTERS)
        elif self._counts[name, Skip.FILTERED]:  # a record that `where` refused matched the pattern
            self._settled.add((name, Skip.NO_MATCH))
        if examined < _ENOUGH_RECORDS and not final:
            return
        # A sketch that counts undecodable records rightly skips all healthy ones.
        is_idle = FieldPath("decode_error") in selection_paths(sketch.selection)
        for reason in Skip:
            if is_idle and reason in (Skip.FILTERED, Skip.MISSING):
                continue
            case, count = (name, reason), self._counts[name, reason]
            if case not in self._examples or not self._is_suspicious(name, reason, final=final):
                continue
            self._settled.add(case)
            _, batch = self._examples[case]
            skipped = self._skipped_records(name, reason, batch)
            sample = self._sample(batch, skipped)
            subject = "No record" if count >= examined else "None of those"
            advice = _safely(skip_hint, sample, sketch.selection, reason, subject)
            if advice or final or reason is not Skip.FILTERED:
                yield (
                    f"{self._stream.name}/{name} skipped {count:,} of {examined:,} records "
                    f"as {reason}{self._of_topic(sample, ', such as those')}. "
                    f"{advice or general_advice(sketch.selection, reason)}"
                    f"{_place_of(batch, skipped, sample.batch.topics[0])}"
                )

    def _is_suspicious(self, sketch: str, reason: Skip, *, final: bool) -> bool:
        """Tells whether a sketch skips more records for this reason than healthy traffic would."""
        if reason in _NEVER_HINTED or (sketch, reason) in self._settled:
            return False
        if reason in _FILTERS:  # no record has ever passed, or the case would be settled
            has_enough = self._examined_ever[sketch] >= _ENOUGH_TO_SAY_NEVER
            return final or has_enough or reason is Skip.FILTERED
        records = self._examined[sketch]
        if reason not in _BEFORE_FILTERS:
            records -= sum(self._counts[sketch, each] for each in _FILTERS)
        share = _HINT_SHARES.get(reason, _DEFAULT_HINT_SHARE)
        return self._counts[sketch, reason] >= share * records

    def _skipped_records(self, sketch: str, reason: Skip, batch: Batch) -> list[int]:
        """Returns the indexes of the records that were skipped for this reason, if known."""
        with suppress(SketchwatchError):
            table, sources = self._extractor.tabulate(batch)
            selector = self._extractor.selectors[sketch]
            skipped = selector.record_faults(table, selector.faults(table)) == CODES[reason]
            indexes = np.flatnonzero(skipped) if sources is None else np.unique(sources[skipped])
            return list(map(int, indexes))
        return []

    def _untimed_hint(self, batch: Batch) -> str:
        """Returns the hint for records whose time was unreadable or ahead. `batch` has examples."""
        self._settled.add(None)
        sample = self._sample(batch)
        advice = _safely(time_hint, sample) or (
            "Check the clocks here and at the producers, and the stream's `time`. For a layout "
            'of its own, add a step such as `| time("%d.%m.%Y %H:%M", "Europe/Berlin")`.'
        )
        return (
            f"{self._stream.name} counted {self._counts[None]:,} of {self._records:,} records at "
            f"their arrival{self._of_topic(sample, ', such as those')}, their time being "
            f"unreadable or ahead. {advice}"
        )

    def _misreading_hints(self, sample: Sample, earlier: list[str]) -> list[str]:
        """Returns warnings on values that are counted but look misread, unless already given."""
        hints = []
        with suppress(SketchwatchError):
            for hint in misreading_hints(sample):
                if hint not in self._settled and not any(hint in each for each in earlier):
                    self._settled.add(hint)
                    hints.append(
                        f"{self._stream.name}{self._of_topic(sample, ', records')}: {hint}"
                    )
        return hints

    def _empty_label_hints(self, sketch: SketchSpec) -> Iterator[str]:
        """Yields a hint for each `by` label whose field no counted record has had."""
        for at, (label, field) in enumerate(sketch.selection.by):
            if (case := (sketch.name, at)) in self._unlabelled and case not in self._settled:
                self._settled.add(case)
                advice = _safely(absence_hint, self._sample(self._unlabelled[case]), [field])
                yield (
                    f"{self._stream.name}/{sketch.name} has only the group {NONE} for the label "
                    f"{label}. {advice or f'No counted record has {field_text(field)}.'}"
                )


class Tally:
    """A tally extracts the records that `scan`, `check` or `explain` reads, and counts the skips.

    With `judges_times`, it also gives a hint if many records have no time that can be read.
    """

    def __init__(self, extractor: Extractor, *, judges_times: bool = False) -> None:
        self.extractor = extractor
        self.records = 0
        self.skips: Counter[tuple[str, Skip]] = Counter()
        self._watch = SkipWatch(extractor)
        self._hints: list[str] = []
        self._judges_times = judges_times

    def extract(self, batch: Batch) -> Iterator[tuple[range, Extracted]]:
        """Yields the indexes of each slice of a batch, and what the sketches take of it."""
        start = 0
        for piece, extracted in extract_in_pieces(self.extractor, batch):
            self.records += extracted.records
            self.skips += extracted.skips
            untimed = np.count_nonzero(extracted.times == NO_TIME) if self._judges_times else 0
            self._watch.note(piece, extracted, int(untimed))
            yield range(start, start + len(piece)), extracted
            start += len(piece)

    def skips_of(self, sketch: str) -> dict[Skip, int]:
        """Returns how many records a sketch skipped for each reason, the commonest first."""
        return {why: count for (name, why), count in self.skips.most_common() if name == sketch}

    def judge(self) -> None:
        """Ends one topic or file: saves the advice on why its records were skipped, and resets."""
        self._hints += self._watch.findings(final=True)
        self._watch = SkipWatch(self.extractor)

    def hints(self) -> list[str]:
        """Returns the hints on skipped or misread records for all that was read, each once."""
        self.judge()
        return list(dict.fromkeys(self._hints))


def skips_text(skips: Mapping[Skip, int]) -> str:
    """Returns a sketch's skips in words, such as "40 missing, 2 malformed"."""
    return ", ".join(f"{count:,} {reason}" for reason, count in skips.items())


def _place_of(batch: Batch, indexes: Sequence[int], topic: str) -> str:
    """Returns a sentence that says where in Kafka the first of these records of a topic is."""
    index = next((at for at in indexes if batch.topics[at] == topic), None)
    if index is None or (offset := batch.offset(index)) is None:
        return ""
    return f" One is in partition {batch.partitions[index]} of {topic}, at offset {offset}."


def _safely(advise: Callable[..., str | None], *arguments: object) -> str | None:
    """Returns the hint that `advise` makes, or None if it fails, as while a schema is awaited."""
    try:
        return advise(*arguments)
    except SketchwatchError:
        return None
