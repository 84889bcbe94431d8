"""Finds out what one key or partition was doing in a time range.

`Activity` counts the key exactly, and samples its records and the others. `contrast` then finds
the fields whose values set the key's records apart.
"""

import heapq
import math
import re
from bisect import bisect_right
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import accumulate, islice
from operator import itemgetter
from typing import Literal, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from confluent_kafka import Message

from consumer.columns.column import Column, Mask, mask_of
from consumer.config.specs import Config, SketchSpec, StreamSpec
from consumer.extract.extractor import Extractor
from consumer.fields import Call, FieldPath, encloses, outer_scope, paths_of, scope_of
from consumer.kafka.interface import MessageBatch, key_and_header_bytes
from consumer.keys import CUT, NONE, key_of, label_of, shorten
from consumer.masking import Masker
from consumer.query.lookup import meanings
from consumer.records import Indexes, KeyColumn, PickedBatch, Rows
from consumer.runtime import DAY, HOUR, MINUTE, SECOND
from consumer.survey.examples import ExamplePolicy
from consumer.survey.profile import Kind, Profile
from consumer.survey.sample import SAMPLE_BYTES, SAMPLE_RECORDS, Sample, head_of
from consumer.survey.skip_log import Tally

_MOST_STEPS = 60
_ROUND_STEPS = (
    *(n * unit for unit in (SECOND, MINUTE) for n in (1, 2, 5, 10, 15, 30)),
    *(n * HOUR for n in (1, 2, 3, 6, 12)),
)
_MOST_GROUPS = 1000
_SIDE_BYTES = SAMPLE_BYTES // 2

GroupFilter = dict[str, list[str]]
"""A filter has the values that some `by` labels must have, as the metrics show them."""


class RecordPlace(NamedTuple):
    """This is the time of a record, and where it is in Kafka."""

    time: int
    topic: str
    partition: int
    offset: int


class Reservoir:
    """A reservoir is a uniform sample: each record draws a lot, and the lowest lots stay."""

    def __init__(self) -> None:
        self._random = np.random.default_rng(0)  # the same time range gets the same answer
        self._kept: list[tuple[float, int, Message]] = []
        """This has the lot, the size and the record, with the lowest lot first."""
        self._highest_lot = 1.0
        self.is_complete = True
        """This says whether the sample holds every record that was offered."""

    def offer(self, batch: MessageBatch, indexes: Indexes) -> None:
        """Lets these records of a batch compete for a place in the size-limited random sample."""
        lots = self._random.random(len(indexes))
        drawn = lots < self._highest_lot
        for lot, index in zip(lots[drawn].tolist(), indexes[drawn].tolist(), strict=True):
            message = batch.messages[index]
            self._kept.append((lot, len(message) + key_and_header_bytes(message), message))
        self._kept.sort(key=itemgetter(0))
        ends = list(accumulate(size for _, size, _ in self._kept[:SAMPLE_RECORDS]))
        if (count := max(bisect_right(ends, _SIDE_BYTES), 1)) < len(self._kept):
            self._highest_lot, self.is_complete = self._kept[count][0], False
            del self._kept[count:]

    def batch(self) -> MessageBatch:
        """Returns the sampled records in random order, so the first few are a fair sample too."""
        return MessageBatch([message for *_, message in self._kept])

    def as_sample(self, extractor: Extractor) -> Sample:
        """Returns the kept records for a look at their fields, fewer if they unpack too large."""
        sample = Sample(extractor, head_of(self.batch(), extractor, _SIDE_BYTES))
        self.is_complete &= len(sample.batch) == len(self._kept)
        return sample


class _Side:
    """This is the key's share of the traffic, or all the rest, counted as the sketch counts."""

    def __init__(self, steps: int) -> None:
        self.course = np.zeros(steps, np.int64)
        """This has the count in each step of the time range."""
        self.weight = 0.0
        self.matching = 0.0
        """This is the count or weight that matches the `when` of a ratio sketch."""
        self.sample = Reservoir()

    @property
    def count(self) -> int:
        return int(self.course.sum())

    @property
    def ratio(self) -> float:
        """Returns the share of this traffic, by weight if any, that matches the sketch's `when`."""
        return self.matching / (self.weight or self.count or 1)


class Activity:
    """An activity is what the records of a time range say about one key of a sketch."""

    def __init__(
        self,
        stream: StreamSpec,
        sketch: SketchSpec,
        config: Config,
        key: str,
        group: GroupFilter,
        masker: Masker,
        period: range,
    ) -> None:
        """Prepares to follow a key, given in clear text or as metrics show it, over `period`."""
        self.stream, self.sketch, self.group = stream, sketch, group
        self.masker, self.period = masker, period
        self.is_partition = sketch.selection.key == FieldPath("partition")
        self._meanings = partial(meanings, key, "either", sketch, config.secret, masker)
        self._stored: bytes | None = None
        """This is the key as the sketch stores it, once a record has had it."""
        self.label = self._meanings(lambda _: None)[0].label
        """This is the key as it may be shown."""
        least = math.ceil(len(period) / _MOST_STEPS)
        self.step = next((s for s in _ROUND_STEPS if s >= least), math.ceil(least / DAY) * DAY)
        steps = math.ceil(len(period) / self.step)
        self.own, self.others = _Side(steps), _Side(steps)
        self.partitions: Counter[tuple[str, int]] = Counter()
        self.groups: Counter[tuple[bytes, ...] | None] = Counter()
        """This has the key's count by `by` values. None stands for the groups past the limit."""
        self.ends: list[RecordPlace] = []
        """These are the key's first and last record."""
        # The other sketches are not counted, but their fields say how the records are unwrapped.
        self.extractor = Extractor(replace(stream, sketches=(*stream.sketches, sketch)), config)
        self.extractor.selectors = {sketch.name: self.extractor.selectors[sketch.name]}
        self.tally = Tally(self.extractor)

    def add(self, batch: MessageBatch) -> None:
        """Counts and samples a batch, keeping the explained key's traffic apart from the rest."""
        name = self.sketch.name
        for piece, extracted in self.tally.extract(batch):
            rows, origins = extracted.rows[name], extracted.origins[name]
            records = piece.start + (np.arange(len(rows)) if origins is None else origins)
            is_own, is_other = self.sides(rows)
            self._count(self.own, batch, records, rows, is_own)
            self._count(self.others, batch, records, rows, is_other)
            if is_own.any():
                self._note_places(batch, records[is_own])
                self._count_groups([column.filter(is_own).tolist() for column in rows.by])

    def sides(self, rows: Rows) -> tuple[Mask, Mask]:
        """Returns a mask of the sketch's inputs that have the explained key, and one of the rest.

        Inputs whose `by` labels the user did not ask for are in neither.
        """
        is_wanted = np.ones(len(rows), np.bool_)
        for name, column in zip(self.sketch.labels, rows.by, strict=True):
            if labels := self.group.get(name):
                values = [v for v in column.unique().tolist() if label_of(self.masker(v)) in labels]
                is_wanted &= mask_of(pc.is_in(column, pa.array(values, pa.binary())))
        is_own = self._is_own(rows.keys)
        return is_wanted & is_own, is_wanted & ~is_own

    def _is_own(self, keys: KeyColumn) -> Mask:
        """Returns which of these keys are the one that the user asked about.

        The typed text may stand for several stored keys, as it may be masked or escaped. The first
        of them to turn up in a record is remembered as the one that was meant.
        """
        if self._stored is None:
            for meaning in self._meanings(partial(self._trace, keys)):
                if pc.index(keys, pa.scalar(meaning.stored, pa.binary())).as_py() >= 0:
                    self._stored, self.label = meaning.stored, label_of(self.masker(meaning.stored))
                    break
        return mask_of(pc.equal(keys, pa.scalar(self._stored, pa.binary())))

    def _trace(self, keys: KeyColumn, label: str) -> bytes | None:
        """Finds the real key among `keys` that the metrics show as this masked or cut label."""
        clear_start = key_of(re.split(f"__|{CUT}", label)[0])
        alike: list[bytes] = keys.filter(pc.starts_with(keys, clear_start)).unique().tolist()
        return next((key for key in alike if label_of(self.masker(key)) == label), None)

    def _count(
        self, side: _Side, batch: MessageBatch, records: Indexes, rows: Rows, chosen: Mask
    ) -> None:
        """Adds the `chosen` inputs to the totals and sample of the explained key or of the rest."""
        records = records[chosen]
        steps = (batch.timestamps[records] - self.period.start) // self.step
        side.course += np.bincount(steps.clip(0, len(side.course) - 1), minlength=len(side.course))
        if rows.weights is not None:
            side.weight += float(rows.weights[chosen].sum())
        if self.sketch.selection.when:
            matches = chosen & rows.partners
            weights = matches if rows.weights is None else rows.weights[matches]
            side.matching += float(weights.sum())
        side.sample.offer(batch, records[np.diff(records, prepend=-1) > 0])

    def _note_places(self, batch: MessageBatch, records: Indexes) -> None:
        """Notes the explained key's count in each partition, and its first and last record."""
        own = PickedBatch(batch, records)
        self.partitions.update(zip(own.topics, own.partitions, strict=True))
        times = own.timestamps
        first, last = records[times.argmin()], records[::-1][times[::-1].argmax()]
        places = [*self.ends, place_of(batch, first), place_of(batch, last)]
        self.ends = [min(places), max(places)]

    def _count_groups(self, columns: Sequence[list[bytes]]) -> None:
        """Counts how often the explained key comes with each combination of `by` labels."""
        for group, count in Counter(zip(*columns, strict=True)).items():
            has_room = group in self.groups or len(self.groups) < _MOST_GROUPS
            self.groups[group if has_room else None] += count


def place_of(batch: MessageBatch, index: int) -> RecordPlace:
    """Returns the timestamp, topic, partition and offset of one record of a batch."""
    time = int(batch.timestamps[index])
    return RecordPlace(time, batch.topics[index], batch.partitions[index], batch.offset(index))


_SHOWN = 8
_HEAVIEST_KEYS = 5
_LEAST_DIFFERENCE = 0.2
_LEAST_RECORDS = 3
_LEAST_SIGMAS = 4
_MEDIAN_FACTOR, _VARIETY_FACTOR = 2, 3
_LEAST_VARIETY = 10
_ROUTE = Call("route")

_Values = Sequence[set[bytes]]
"""This has the set of a field's values beside each key that the sketch counts in a sample."""


@dataclass(frozen=True)
class Finding:
    """A finding is one way in which a field differs between the key's records and the others."""

    field: FieldPath
    measure: Literal["share", "absent", "distinct", "median", "heaviest"]
    own: float
    others: float | None
    """This is None if there is no other traffic."""
    score: float
    value: bytes | str | None = None
    """This is the value whose share differs. `contrast` makes it a label, or None to hide it."""
    among: int | None = None
    """This is how many records of each side were compared for distinct values."""


class _SampledSide:
    """This samples the explained key's records, or the rest, weighted as the sketch counts them."""

    def __init__(
        self, sample: Sample, paths: Sequence[FieldPath], activity: Activity, is_own: bool
    ) -> None:
        """Decodes a sample, keeping the explained key's occurrences if `is_own`, else the rest."""
        self.table = sample.decoded([sample.key, sample.value, *paths])
        selector = activity.extractor.selectors[activity.sketch.name]
        self._scope = selector.scope
        faults = selector.faults(self.table)
        rows, _ = selector.rows(self.table, faults)
        own, others = activity.sides(rows)
        self._entries = np.flatnonzero(faults == 0)[own if is_own else others]

    def values(self, field: FieldPath) -> list[set[bytes]]:
        """Returns the set of values that a field has beside each key that the sketch counts.

        A set can have several only if the field is in a list that the key is not in.
        """
        own = shared = scope_of([field])
        while shared is not None and not encloses(shared, self._scope):
            shared = outer_scope(shared)
        texts, owners = self.table.column(field).keyed.objects, self.table.owners(own, shared)
        by_owner: dict[int, set[bytes]] = defaultdict(set)
        places = range(len(texts)) if owners is None else owners.tolist()
        for owner, text in zip(places, texts, strict=True):
            if text is not None:
                by_owner[owner].add(text)
        owners = self.table.owners(self._scope, shared)
        entries = self._entries if owners is None else owners[self._entries]
        return [by_owner[entry] for entry in entries.tolist()]


def contrast(activity: Activity) -> list[Finding]:
    """Finds the fields in which the explained key's records differ from the rest, the best first.

    Each field gives one finding at most. For a partition, its heaviest record keys come first.
    """
    if not activity.own.count:
        return []
    samples = [
        side.sample.as_sample(activity.extractor) for side in (activity.own, activity.others)
    ]
    fields = list(dict.fromkeys(field for sample in samples for field in sample.fields))
    own = _SampledSide(samples[0], fields, activity, is_own=True)
    others = _SampledSide(samples[1], fields, activity, is_own=False)
    selection, policy = activity.sketch.selection, ExamplePolicy(samples)
    counts_networks = selection.prefix is not None or selection.prefix6 is not None
    counted = () if counts_networks else tuple(paths_of(selection.key))
    found: list[Finding] = []
    for field in fields:
        if field not in counted and not policy.hides_path(field):
            found += heapq.nlargest(1, _candidates(field, own, others), lambda each: each.score)
    found.sort(key=lambda each: -each.score)

    def as_shown(finding: Finding) -> Finding | None:
        """Makes a finding safe to print by masking or hiding its value, or None to leave it out."""
        value = finding.value if isinstance(finding.value, bytes) else b""
        is_hidden = policy.hides_value(samples, activity.sketch, finding.field, value)
        if finding.value is None:
            return None if is_hidden and finding.measure == "median" else finding
        label = label_of(activity.masker(shorten(value)))
        if label == activity.label and not activity.is_partition:  # the field is a copy of the key
            return None
        return replace(finding, value=None if is_hidden else label)

    heaviest = list(_heaviest(samples[0].key, own)) if activity.is_partition else []
    return list(islice(filter(None, map(as_shown, heaviest + found)), len(heaviest) + _SHOWN))


def _heaviest(field: FieldPath, side: _SampledSide) -> Iterator[Finding]:
    """Yields a field's commonest values (NONE if absent), to show a partition's hot record keys."""
    values = side.values(field)
    counts = Counter(value for some in values for value in some or [NONE.encode()])
    for value, count in counts.most_common(_HEAVIEST_KEYS):
        yield Finding(field, "heaviest", count / len(values), None, 0, value)


def _candidates(field: FieldPath, own: _SampledSide, others: _SampledSide) -> Iterator[Finding]:
    """Yields each way a field differs between the key's records and the rest, scored to rank it."""
    profiles = [Profile(field, side.table.column(field)) for side in (others, own)]
    kinds = {each.kind for each in profiles}
    if Kind.TIME in kinds:
        return
    ours, theirs = own.values(field), others.values(field)
    findings = [*_shares(field, ours, theirs), *_variety(field, ours, theirs)]
    if Kind.NUMBER in kinds:
        findings += _medians(field, ours, theirs)
    if Kind.PATH in kinds:
        route = field.then(_ROUTE)
        routes = _shares(route, own.values(route), others.values(route))
        findings += (replace(each, score=each.score - 0.1) for each in routes)
    # URL paths rank higher, as they say what the key asks for. A mere alias of the key ranks lower.
    may_be_alias = profiles[0].kind in (Kind.ID, Kind.UNIQUE, Kind.ADDRESS)
    for finding in findings:
        is_alias = may_be_alias and finding.value and finding.own > 0.99
        factor = 0.5 if is_alias else 1
        if Kind.PATH in kinds:
            factor = 1.5
        yield replace(finding, score=finding.score * factor)


def _shares(field: FieldPath, ours: _Values, theirs: _Values) -> Iterator[Finding]:
    """Yields a field's values, or its absence, if far commoner in the key's records than others."""
    own, others = (Counter(v for some in side for v in some or [None]) for side in (ours, theirs))
    for value, count in own.items():
        share, usual = count / len(ours), others[value] / max(len(theirs), 1)
        if count < _LEAST_RECORDS or share - usual < _LEAST_DIFFERENCE:
            continue
        pooled = (count + others[value]) / (len(ours) + len(theirs))
        chance = math.sqrt(pooled * (1 - pooled) * (1 / len(ours) + 1 / max(len(theirs), 1)))
        if not theirs or share - usual > _LEAST_SIGMAS * chance:
            measure: Literal["share", "absent"] = "absent" if value is None else "share"
            score = (share - usual) * (0.8 if value is None else 1)
            yield Finding(field, measure, share, usual if theirs else None, score, value)


def _variety(field: FieldPath, ours: _Values, theirs: _Values) -> Iterator[Finding]:
    """Yields a finding if a field varies far more in the key's records, as a scanner's paths do."""
    among = min(len(ours), len(theirs))
    own, others = (len(set().union(*side[:among])) for side in (ours, theirs))
    if own >= _LEAST_VARIETY and own >= _VARIETY_FACTOR * others > 0:
        yield Finding(field, "distinct", own, others, 1 - others / own, among=among)


def _medians(field: FieldPath, ours: _Values, theirs: _Values) -> Iterator[Finding]:
    """Yields a finding if a field's median in the key's records is far from that in the rest."""
    columns = [Column.of([value for some in side for value in some]) for side in (ours, theirs)]
    own, others = (each.numbers[np.isfinite(each.numbers)] for each in columns)
    if min(len(own), len(others)) < _LEAST_VARIETY:
        return
    median, usual = float(np.median(own)), float(np.median(others))
    # This is 0 if the key's median lies amid the others' values, and 1 if it lies beyond them all.
    lead = abs(2 * float(np.mean((others < median) + (others == median) / 2)) - 1)
    low, high = sorted((abs(median), abs(usual)))
    if high >= _MEDIAN_FACTOR * low and lead > max(0.5, _LEAST_SIGMAS / math.sqrt(len(own))):
        yield Finding(field, "median", median, usual, 0.8 * lead)
