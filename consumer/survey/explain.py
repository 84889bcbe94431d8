"""One pass over a stretch: exact counts of a key, and samples of its records and of the others."""

import heapq
import math
import os
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Literal, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from confluent_kafka import Message

from consumer.columns.column import Column, Mask, mask_of
from consumer.config.specs import Config, SketchSpec, StreamSpec
from consumer.extract.extractor import Extractor
from consumer.extract.paths import encloses, outer_scope, scope_of
from consumer.extract.table import stored_key
from consumer.fields import Call, Field, FieldPath
from consumer.kafka.interface import MessageBatch, headers_of
from consumer.keys import CUT, Masker, as_bytes, is_masked, key_of, label_of, shorten
from consumer.records import Indexes, KeyColumn, Rows
from consumer.runtime import DAY, HOUR, MINUTE, SECOND
from consumer.settings.fields import overlap, paths_of
from consumer.state.checkpoint import Partition
from consumer.survey.profile import SAMPLE_BYTES, SAMPLE_RECORDS, Kind, Profile, Sample, Secrets
from consumer.survey.skip_log import Tally

# The key that was asked about, among the stored keys of a sketch.

_DIGEST = re.compile("[0-9a-f]{24}")
_STRAY_BYTE = re.compile("[\udc80-\udcff]")  # how Python reads one from the command line


class Target:
    """It may be given in clear text, or as a label shows it: escaped, masked, cut or redacted."""

    def __init__(self, text: str, sketch: SketchSpec, secret: bytes | None, masker: Masker) -> None:
        text = _STRAY_BYTE.sub(lambda byte: label_of(os.fsencode(byte[0])), text)
        self._text, self._masker = text, masker
        labelled = key_of(text)
        stored = as_bytes(stored_key(labelled, sketch.selection, secret))
        self._candidates = pa.array([labelled, stored], pa.binary())
        self._must_search = is_masked(text) or CUT in text
        is_label = self._must_search or (sketch.selection.redact and _DIGEST.fullmatch(text))
        self.label = label_of(labelled if is_label else masker(stored))
        """As it may be shown."""
        self._is_found = False

    def among(self, keys: KeyColumn) -> Mask:
        if not self._is_found and (found := self._find(keys)) is not None:
            self._candidates, self._is_found = pa.array([found], pa.binary()), True
            self.label = self._label_of(found)
        return mask_of(pc.is_in(keys, self._candidates))

    def _find(self, keys: KeyColumn) -> bytes | None:
        found: list[bytes] = keys.filter(pc.is_in(keys, self._candidates))[:1].tolist()
        if not found and self._must_search:
            clear_start = key_of(re.split(f"__|{CUT}", self._text)[0])
            alike = keys.filter(pc.starts_with(keys, clear_start)).unique().tolist()
            found = [key for key in alike if self._label_of(key) == self._text]
        return next(iter(found), None)

    def _label_of(self, key: bytes) -> str:
        return label_of(self._masker(key))


_MOST_STEPS = 60
_ROUND_STEPS = (
    *(n * unit for unit in (SECOND, MINUTE) for n in (1, 2, 5, 10, 15, 30)),
    *(n * HOUR for n in (1, 2, 3, 6, 12)),
)
_MOST_GROUPS = 1000


class Place(NamedTuple):
    time: int
    partition: Partition
    offset: int


class Reservoir:
    """A uniform sample: the records that drew the lowest lots, as many as fit."""

    def __init__(self) -> None:
        self._random = np.random.default_rng(0)  # the same stretch gets the same answer
        self._heap: list[tuple[float, int, Message]] = []
        self._bytes = 0
        self._bar = 1.0

    @property
    def is_complete(self) -> bool:
        return self._bar == 1

    def offer(self, batch: MessageBatch, indexes: Indexes) -> None:
        lots = self._random.random(len(indexes))
        drawn = lots < self._bar
        for lot, index in zip(lots[drawn].tolist(), indexes[drawn].tolist(), strict=True):
            if lot < self._bar:
                self._keep(lot, batch.messages[index])

    def batch(self) -> MessageBatch:
        """In the order of their lots, so that any first part is a uniform sample too."""
        return MessageBatch([message for *_, message in sorted(self._heap, reverse=True)])

    def _keep(self, lot: float, message: Message) -> None:
        headers = sum(len(n) + len(value or b"") for n, value in headers_of([message])[0] or ())
        size = len(message) + len(message.key() or b"") + headers
        heapq.heappush(self._heap, (-lot, size, message))
        self._bytes += size
        while len(self._heap) > (SAMPLE_RECORDS if self._bytes <= SAMPLE_BYTES else 1):
            negative_lot, size, _ = heapq.heappop(self._heap)
            self._bar, self._bytes = -negative_lot, self._bytes - size


class Side:
    """The key's share of the traffic, or all the rest. It counts as the sketch does."""

    def __init__(self, steps: int) -> None:
        self.course = np.zeros(steps, np.int64)
        self.weight = 0.0
        self.sample = Reservoir()

    @property
    def count(self) -> int:
        return int(self.course.sum())


class Activity:
    def __init__(
        self, stream: StreamSpec, sketch: SketchSpec, config: Config, target: Target, period: range
    ) -> None:
        self.stream, self.sketch, self.target, self.period = stream, sketch, target, period
        least = -(-len(period) // _MOST_STEPS)
        self.step = next((s for s in _ROUND_STEPS if s >= least), -(-least // DAY) * DAY)
        steps = -(-len(period) // self.step)
        self.own, self.others = Side(steps), Side(steps)
        self.partitions: Counter[Partition] = Counter()
        self.groups: Counter[tuple[bytes, ...] | None] = Counter()
        """By the sketch's `by` values. None stands for those past the limit."""
        self.ends: list[Place] = []
        """The key's first and last record."""
        self.extractor = Extractor(replace(stream, sketches=(sketch,), time="arrival"), config)
        self.tally = Tally(self.extractor)

    def add(self, batch: MessageBatch) -> None:
        start, name = 0, self.sketch.name
        for piece, extracted in self.tally.extract(batch):
            rows, origins = extracted.rows[name], extracted.origins[name]
            records = start + (np.arange(len(rows)) if origins is None else origins)
            is_own = self.target.among(rows.keys)
            self._count(self.own, batch, records, rows, is_own)
            self._count(self.others, batch, records, rows, ~is_own)
            if is_own.any():
                self._locate(batch, records[is_own])
                self._group([column.filter(is_own).tolist() for column in rows.by])
            start += len(piece)

    def _count(
        self, side: Side, batch: MessageBatch, records: Indexes, rows: Rows, chosen: Mask
    ) -> None:
        records = records[chosen]
        steps = (batch.timestamps[records] - self.period.start) // self.step
        side.course += np.bincount(steps.clip(0, len(side.course) - 1), minlength=len(side.course))
        if rows.weights is not None:
            side.weight += float(rows.weights[chosen].sum())
        side.sample.offer(batch, records[np.diff(records, prepend=-1) > 0])

    def _locate(self, batch: MessageBatch, records: Indexes) -> None:
        counts = np.diff(np.searchsorted(records, [0, *(run.stop for run in batch.runs)]))
        for run, count in zip(batch.runs, counts.tolist(), strict=True):
            if count:
                self.partitions[run.partition] += count
        times = batch.timestamps[records]
        first, last = records[times.argmin()], records[::-1][times[::-1].argmax()]
        places = [*self.ends, place_of(batch, first), place_of(batch, last)]
        self.ends = [min(places), max(places)]

    def _group(self, columns: Sequence[list[bytes]]) -> None:
        for group, count in Counter(zip(*columns, strict=True)).items():
            has_room = group in self.groups or len(self.groups) < _MOST_GROUPS
            self.groups[group if has_room else None] += count


def place_of(batch: MessageBatch, index: int) -> Place:
    partition = Partition(batch.topics[index], batch.partitions[index])
    return Place(int(batch.timestamps[index]), partition, batch.offset(index))


# The values of other fields that set a key's records apart from the rest of the traffic.

_SHOWN = 8
_LEAST_DIFFERENCE = 0.2
_LEAST_RECORDS = 3
_LEAST_SIGMAS = 4
_MEDIAN_FACTOR, _VARIETY_FACTOR = 2, 3
_LEAST_VARIETY = 10
_ROUTE = Call("route")


@dataclass(frozen=True)
class Finding:
    field: FieldPath
    measure: Literal["share", "absent", "distinct", "median"]
    own: float
    others: float | None
    """None if there is no other traffic."""
    score: float
    value: bytes | str | None = None
    """Of a share: as in the records at first, then as it is shown. None if it may not be."""
    among: int | None = None
    """Of distinct values: how many records of each side were compared."""


class _Records:
    """One side's sample, in which each record weighs as often as the sketch counts it."""

    def __init__(
        self, sample: Sample, paths: Sequence[FieldPath], activity: Activity, is_own: bool
    ) -> None:
        self.table = sample.table(paths)
        selector = activity.extractor.selectors[activity.sketch.name]
        self._scope = selector.scope
        faults = selector.faults(self.table)
        rows, _ = selector.rows(self.table, faults)
        self._entries = np.flatnonzero(faults == 0)[activity.target.among(rows.keys) == is_own]
        self.size = len(self._entries)

    def texts(self, field: Field) -> list[bytes]:
        texts: list[bytes] = self.table.column(field).keys.drop_null().unique().tolist()
        return texts

    def values(self, field: FieldPath) -> list[set[bytes]]:
        """For each entry of the sketch. A field in a list of its own may have several."""
        own = shared = scope_of([field])
        while shared is not None and not encloses(shared, self._scope):
            shared = outer_scope(shared)
        texts, owners = self.table.column(field).keyed.objects, self.table.owners(own, shared)
        by_owner: dict[int, set[bytes]] = {}
        for owner, text in (
            enumerate(texts) if owners is None else zip(owners.tolist(), texts, strict=True)
        ):
            if text is not None:
                by_owner.setdefault(owner, set()).add(text)
        owners = self.table.owners(self._scope, shared)
        entries = self._entries if owners is None else owners[self._entries]
        nothing: set[bytes] = set()
        return [by_owner.get(entry, nothing) for entry in entries.tolist()]


def contrast(activity: Activity, config: Config, masker: Masker) -> list[Finding]:
    """The most telling first, and at most one for each field."""
    if not activity.own.count:
        return []
    stream, selection = activity.stream, activity.sketch.selection
    samples = [Sample(stream, config, s.sample.batch()) for s in (activity.own, activity.others)]
    found = list(dict.fromkeys(field for sample in samples for field in sample.fields))
    redacted, readable = _redacted(stream, config)
    paths = [*found, *(path for field in readable for path in paths_of(field))]
    own, others = (_Records(s, paths, activity, s is samples[0]) for s in samples)
    secrets = Secrets()
    for side in (own, others):
        secrets.add(readable, side.texts)
    is_whole = selection.prefix is None and selection.prefix6 is None
    findings = []
    for field in found:
        if (is_whole and field in paths_of(selection.key)) or secrets.named_in(field):
            continue
        profiles = [Profile(field, side.table.column(field)) for side in (others, own)]
        best = max(_candidates(field, profiles, own, others), key=lambda f: f.score, default=None)
        if best is None:
            continue
        value = best.value if isinstance(best.value, bytes) else b""
        label = label_of(masker(shorten(value)))
        if best.measure == "share" and label == activity.target.label:
            continue  # a copy of the key
        is_hidden = (
            (stream.redact and field not in dict(selection.by).values())
            or any(overlap(field, key) for key in redacted)
            or (activity.sketch.masks and any(each.is_private for each in profiles))
            or secrets.told_by(best.field, value, own.texts)
        )
        if best.measure == "share":
            findings.append(replace(best, value=None if is_hidden else label))
        elif best.measure != "median" or not is_hidden:
            findings.append(best)
    return sorted(findings, key=lambda each: -each.score)[:_SHOWN]


def _redacted(stream: StreamSpec, config: Config) -> tuple[list[Field], list[Field]]:
    """The redacted fields of streams that may read the same records, and those readable here."""

    def keys(streams: Iterator[StreamSpec]) -> list[Field]:
        return [s.selection.key for each in streams for s in each.sketches if s.selection.redact]

    def may_share(other: StreamSpec) -> bool:
        by_pattern = stream.topics != stream.named_topics and other.topics != other.named_topics
        named = (*stream.named_topics, *other.named_topics)
        return by_pattern or any(stream.reads(name) and other.reads(name) for name in named)

    def layout(each: StreamSpec) -> tuple[str | None, ...]:
        return each.format, each.key_format, each.pattern

    alike = list(filter(may_share, config.streams))
    return keys(iter(alike)), keys(each for each in alike if layout(each) == layout(stream))


def _candidates(
    field: FieldPath, profiles: Sequence[Profile], own: _Records, others: _Records
) -> Iterator[Finding]:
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
    for finding in findings:
        # What a key asks for says more than how it is answered, and another name for it says least.
        is_alias = finding.own > 0.99 and profiles[0].kind in (Kind.ID, Kind.UNIQUE, Kind.ADDRESS)
        factor = 1.5 if Kind.PATH in kinds else 0.5 if is_alias and finding.value else 1
        yield replace(finding, score=finding.score * factor)


def _shares(
    field: FieldPath, ours: Sequence[set[bytes]], theirs: Sequence[set[bytes]]
) -> Iterator[Finding]:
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


def _variety(
    field: FieldPath, ours: Sequence[set[bytes]], theirs: Sequence[set[bytes]]
) -> Iterator[Finding]:
    """A scanner has no favourite value. Samples of one size are compared."""
    among = min(len(ours), len(theirs))
    own, others = (len(set().union(*side[:among])) for side in (ours, theirs))
    if own >= _LEAST_VARIETY and own >= _VARIETY_FACTOR * others > 0:
        yield Finding(field, "distinct", own, others, 1 - others / own, among=among)


def _medians(
    field: FieldPath, ours: Sequence[set[bytes]], theirs: Sequence[set[bytes]]
) -> Iterator[Finding]:
    columns = [Column.of([value for some in side for value in some]) for side in (ours, theirs)]
    own, others = (each.numbers[np.isfinite(each.numbers)] for each in columns)
    if min(len(own), len(others)) < _LEAST_VARIETY:
        return
    median, usual = float(np.median(own)), float(np.median(others))
    lead = abs(2 * float(np.mean((others < median) + (others == median) / 2)) - 1)
    low, high = sorted((abs(median), abs(usual)))
    if high >= _MEDIAN_FACTOR * low and lead > max(0.5, _LEAST_SIGMAS / math.sqrt(len(own))):
        yield Finding(field, "median", median, usual, 0.8 * lead)
