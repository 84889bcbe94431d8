"""For `check --connect`: what each field resolves to in recent records."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from datetime import UTC, datetime

import numpy as np

from consumer.config.specs import Config, Selection, SketchSpec, StreamSpec
from consumer.extract.extractor import Extractor
from consumer.extract.table import decoders_for, stored_key
from consumer.fields import Field
from consumer.kafka.reader import RecentRecords
from consumer.keys import CLEAR, Masker, label_of
from consumer.records import Batch, PickedBatch
from consumer.runtime import NO_TIME, SECOND, wall_clock
from consumer.settings.fields import field_text, overlap, paths_of
from consumer.survey.profile import Secrets, sources
from consumer.survey.skip_log import Tally
from consumer.windows.plan import plan_stream

_EXAMPLES = 3
_EXAMPLE_LENGTH = 60
_TOPICS_NAMED = 8
_VALUES_COUNTED = 200_000


class RecordSample:
    """The last records of a stream's topics. Raises SketchwatchError if they cannot be read."""

    def __init__(
        self, stream: StreamSpec, topics: tuple[str, ...], config: Config, size: int
    ) -> None:
        self.stream = stream
        self.topics = topics
        records = RecentRecords(replace(stream, topics=topics), config)
        self.batch = records.last(size)
        self.findings: list[str] = []
        self.times = np.zeros(0, np.int64)
        self.redacted = [s.selection.key for s in stream.sketches if s.selection.redact]
        masks = any(sketch.masks for sketch in stream.sketches)
        self.masker = Masker.of(config.secret, records.cluster_id) if masks else CLEAR
        fields = [field for sketch in stream.sketches for _, field in _roles(sketch)]
        self.texts: dict[Field, Counter[bytes]] = {
            each: Counter() for field in fields for each in (field, *sources(field))
        }
        """The values of each field in clear text, before `where`."""
        self._extractor = Extractor(stream, config)
        self.tally = Tally(self._extractor, judges_times=stream.time != "arrival")
        paths = [path for field in self.texts for path in paths_of(field)]
        self._decoders = decoders_for(paths, stream, config, self._extractor.decoders)
        plan = plan_stream(stream, 0, config.secret)
        self._needs_from = plan.horizon(wall_clock() - stream.lateness) - plan.margin
        by_topic = defaultdict(list)
        for index, topic in enumerate(self.batch.topics):
            by_topic[topic].append(index)
        self.unsampled = [topic for topic in topics if topic not in by_topic]
        for topic in sorted(by_topic):
            self._read(PickedBatch(self.batch, by_topic[topic]))

    def _read(self, batch: Batch) -> None:
        """One topic's records, which are judged by themselves."""
        for piece, extracted in self.tally.extract(batch):
            self.times = np.append(self.times, extracted.times)
            table, _ = self._extractor.tabulate(piece, self._decoders)
            for field, texts in self.texts.items():
                if len(texts) < _VALUES_COUNTED:
                    texts.update(table.column(field).keys.drop_null().tolist())
        watch = self.tally.watch
        self.findings += self.tally.hints()
        if NO_TIME < self.times[-len(batch) :].max() < self._needs_from:
            self.findings.append(watch.too_old(piece))


class _Examples:
    """Shows values, but none that is redacted, by whichever sketch or field it is reached."""

    def __init__(self, samples: Sequence[RecordSample], secret: bytes | None) -> None:
        self._secret = secret
        self._samples = samples
        self._secrets = Secrets()
        for sample in samples:
            self._secrets.add(sample.redacted, sample.texts.__getitem__)

    def line(self, sample: RecordSample, role: str, field: Field, form: Selection) -> str:
        texts = sample.texts[field]
        start = f"    {role} {field_text(field)}: "
        if not texts:
            return start + "never present"
        shown = [self._shown(sample, field, text, form) for text, _ in texts.most_common(_EXAMPLES)]
        examples = ", ".join(dict.fromkeys(shown))
        start += "at least " * (len(texts) >= _VALUES_COUNTED)
        return f"{start}{texts.total():,} values, {len(texts):,} distinct, such as {examples}"

    def _shown(self, sample: RecordSample, field: Field, text: bytes, form: Selection) -> str:
        if not form.redact and (
            self._is_redacted(sample, field)
            or self._secrets.told_by(field, text, sample.texts.__getitem__)
        ):
            return "(redacted)"
        label = label_of(sample.masker(stored_key(text, form, self._secret)))
        return f'"{label[:_EXAMPLE_LENGTH]}{"…" * (len(label) > _EXAMPLE_LENGTH)}"'

    def _is_redacted(self, sample: RecordSample, field: Field) -> bool:
        alike = (other for other in self._samples if set(other.topics) & set(sample.topics))
        return any(overlap(field, key) for other in alike for key in other.redacted)


def describe_samples(samples: Sequence[RecordSample], config: Config) -> Iterator[str]:
    examples = _Examples(samples, config.secret)
    for sample in samples:
        topics = _named(sample.topics)
        yield ""
        if not len(sample.batch):
            yield f"Stream {sample.stream.name}: no records to sample in {topics}"
            continue
        yield f"Stream {sample.stream.name}: {len(sample.batch):,} recent records of {topics}"
        if sample.unsampled:
            yield f"  no records to sample in {_named(sample.unsampled)}"
        yield from _times(sample)
        for sketch in sample.stream.sketches:
            skips = sample.tally.skips_of(sketch.name)
            skipped = ", ".join(f"{count:,} {reason}" for reason, count in skips.items())
            yield f"  {sketch.name}: skips {skipped or 'none'}"
            for role, field in _roles(sketch):
                form = sketch.selection if role == "field" else Selection()
                yield examples.line(sample, role, field, form)
        yield from (f"  Warning: {finding}" for finding in dict.fromkeys(sample.findings))


def _named(topics: Sequence[str]) -> str:
    more = len(topics) - _TOPICS_NAMED
    return ", ".join(topics[:_TOPICS_NAMED]) + f" and {more:,} more" * (more > 0)


def _roles(sketch: SketchSpec) -> list[tuple[str, Field]]:
    selection = sketch.selection
    roles = [
        *(("field", selection.key), ("weight", selection.weight), ("of", selection.partner)),
        *((f"by {label} =", field) for label, field in selection.by),
        *(("where", condition.field) for condition in selection.where),
    ]
    return [(role, field) for role, field in dict.fromkeys(roles) if field is not None]


def _times(sample: RecordSample) -> Iterator[str]:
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
    latest = datetime.max.replace(tzinfo=UTC, microsecond=0).timestamp()
    seconds = min(max(int(time) // SECOND, 0), latest)
    return datetime.fromtimestamp(seconds, UTC).strftime("%Y-%m-%d %H:%M:%S")
