"""Tells, for `check --connect`, what each field of a sketch holds in recent records."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from consumer.config.specs import Config, Selection, SketchSpec, StreamSpec
from consumer.extract.extractor import Extractor, extract_in_pieces
from consumer.extract.table import decoders_for, stored_key
from consumer.fields import Field, paths_of
from consumer.kafka.reader import RecentRecords
from consumer.keys import label_of
from consumer.masking import CLEAR, Masker
from consumer.records import Batch, PickedBatch, Rows
from consumer.runtime import NO_TIME, wall_clock
from consumer.settings.fields import field_text
from consumer.survey.explain_report import abridged, first_few, iso_time
from consumer.survey.profile import SAMPLE_BYTES, ExamplePolicy, head_of, stages_of
from consumer.survey.skip_log import Tally
from consumer.windows.cost import SketchTraffic
from consumer.windows.plan import plan_stream

_EXAMPLES = 3
_USUAL_RECORD_BYTES = 1024
_VALUES_COUNTED = 200_000
_SIZING_RECORDS, _SIZING_BYTES = 20_000, 2**25

Measured = tuple[float, dict[str, SketchTraffic]]
"""These are a stream's records a second, and the traffic of each of its sketches."""


class RecordSample:
    """This reads the last records of a stream's topics, or raises SketchwatchError."""

    def __init__(
        self, stream: StreamSpec, topics: tuple[str, ...], config: Config, size: int
    ) -> None:
        self.stream, self.topics, self.secret = stream, topics, config.secret
        records = RecentRecords(replace(stream, topics=topics), config)
        count = max(size // len(topics), 1)
        most_bytes = max(SAMPLE_BYTES, size * _USUAL_RECORD_BYTES) // len(topics)
        batches = records.last_of_each(count, most_bytes)
        self.findings: list[str] = []
        self.times = np.zeros(0, np.int64)
        self.redacted = [s.selection.key for s in stream.sketches if s.selection.redact]
        masks = any(sketch.masks for sketch in stream.sketches)
        self.masker = Masker.of(config.secret, records.cluster_id) if masks else CLEAR
        fields = [field for sketch in stream.sketches for _, field in _roles(sketch)]
        self.texts: dict[Field, Counter[bytes]] = {
            each: Counter() for field in fields for each in (field, *stages_of(field))
        }
        """This has the values of each field in clear text, before `where`."""
        self.extractor = Extractor(stream, config)
        self.tally = Tally(self.extractor, judges_times=stream.time != "arrival")
        paths = [path for field in self.texts for path in paths_of(field)]
        self._decoders = decoders_for(paths, stream, config, self.extractor.decoders)
        plan = plan_stream(stream, 0, config.secret)
        self._needs_from = plan.horizon(wall_clock() - stream.lateness) - plan.margin
        self.unsampled = [topic for topic in topics if not batches.get(topic)]
        for batch in filter(len, batches.values()):
            # Every partition gives a few records, which may be more than were asked for.
            latest = PickedBatch(batch, range(len(batch))[-max(count, min(size, 10)) :])
            self._read(head_of(latest, self.extractor, most_bytes))

    def _read(self, batch: Batch) -> None:
        """Counts one topic's records, and judges them apart from the other topics."""
        for piece, extracted in self.tally.extract(batch):
            self.times = np.append(self.times, extracted.times)
            table, _ = self.extractor.tabulate(piece, self._decoders)
            for field, texts in self.texts.items():
                if len(texts) < _VALUES_COUNTED:
                    texts.update(table.column(field).keys.drop_null().tolist())
        watch = self.tally.watch
        self.findings += self.tally.hints()
        if NO_TIME < self.times[-len(batch) :].max() < self._needs_from:
            self.findings.append(watch.too_old(piece))


def measure_traffic(sample: RecordSample, config: Config, rate: int | None) -> Measured:
    """Measures a stream by its last hour's offsets and its recent records, scaled to any `rate`."""
    stream, topics, extractor = sample.stream, sample.topics, sample.extractor
    records = RecentRecords(replace(stream, topics=topics), config)
    most_bytes = _SIZING_BYTES // len(topics)
    most_rows = _VALUES_COUNTED * len(stream.sketches) / len(topics)
    batches = records.last_of_each(_SIZING_RECORDS // len(topics) + 1, most_bytes)
    rates = records.rates(wall_clock())
    if rate and not any(rates.values()):
        rates = {topic: len(batch) for topic, batch in batches.items()}
    total = rate or sum(rates.values())
    read = min(total, stream.sample or total)
    samples = defaultdict(list)
    for topic in (topic for topic, batch in batches.items() if rates[topic] and len(batch)):
        taken: list[tuple[str, Rows]] = []
        count = 0
        head = head_of(batches[topic], extractor, most_bytes)
        for piece, extracted in extract_in_pieces(extractor, head):
            taken += extracted.rows.items()
            count += len(piece)
            if sum(len(rows) for _, rows in taken) > most_rows:
                break
        for name, rows in taken:
            samples[name].append((rows, read * rates[topic] / sum(rates.values()) / count))
    return total, {
        s.name: SketchTraffic.like(samples[s.name], s.max_groups) for s in stream.sketches
    }


def describe_samples(samples: Sequence[RecordSample], config: Config) -> Iterator[str]:
    """Yields, for each stream, its times, each sketch's skips and fields, and any hints."""
    policy = ExamplePolicy(config)
    for sample in samples:
        policy.note_redacted(sample.redacted, sample.texts.__getitem__)
    for sample in samples:
        topics = first_few(sample.topics)
        yield ""
        if not len(sample.times):
            yield f"Stream {sample.stream.name}: no records to sample in {topics}"
            continue
        yield f"Stream {sample.stream.name}: {len(sample.times):,} recent records of {topics}"
        if sample.unsampled:
            yield f"  no records to sample in {first_few(sample.unsampled)}"
        yield from _times(sample)
        for sketch in sample.stream.sketches:
            skips = sample.tally.skips_of(sketch.name)
            skipped = ", ".join(f"{count:,} {reason}" for reason, count in skips.items())
            yield f"  {sketch.name}: skips {skipped or 'none'}"
            for role, field in _roles(sketch):
                summary = _field_summary(sample, sketch, role, field, policy)
                yield f"    {role} {field_text(field)}: {summary}"
        yield from (f"  Warning: {finding}" for finding in dict.fromkeys(sample.findings))


def _field_summary(
    sample: RecordSample, sketch: SketchSpec, role: str, field: Field, policy: ExamplePolicy
) -> str:
    """Returns how many values a field has in the sample, and its commonest ones."""
    texts = sample.texts[field]
    if not texts:
        return "never present"
    form = sketch.selection if role == "field" else Selection()

    def shown(text: bytes) -> str:
        texts_of = sample.texts.__getitem__
        if not form.redact and policy.hides_value(sample.stream, sketch, field, text, texts_of):
            return "(redacted)"
        return f'"{abridged(label_of(sample.masker(stored_key(text, form, sample.secret))))}"'

    examples = ", ".join(dict.fromkeys(shown(text) for text, _ in texts.most_common(_EXAMPLES)))
    counts = f"{texts.total():,} values, {len(texts):,} distinct, such as {examples}"
    return f"at least {counts}" if len(texts) >= _VALUES_COUNTED else counts


def _roles(sketch: SketchSpec) -> list[tuple[str, Field]]:
    """Returns each field that a sketch reads, with the setting that names it."""
    selection = sketch.selection
    roles = [
        *(("field", selection.key), ("weight", selection.weight), ("of", selection.partner)),
        *((f"by {label} =", field) for label, field in selection.by),
        *(("where", condition.field) for condition in selection.where),
        *(("when", condition.field) for condition in selection.when),
    ]
    return [(role, field) for role, field in dict.fromkeys(roles) if field is not None]


def _times(sample: RecordSample) -> Iterator[str]:
    """Yields the range of the sample's times, and how many records have none."""
    source = sample.stream.time
    if source == "arrival":
        return
    name = source if isinstance(source, str) else field_text(source)
    times = sample.times[sample.times != NO_TIME]
    if len(times):
        yield f"  time {name}: {_moment(times.min())} to {_moment(times.max())} UTC"
    if lacking := len(sample.times) - len(times):
        yield f"  time {name}: none in {lacking:,} records, which count at arrival time"


def _moment(time: int) -> str:
    return iso_time(int(time))[:19].replace("T", " ")
