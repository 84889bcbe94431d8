"""Decides which values from records `check` and `explain` may print as examples."""

from collections import defaultdict
from collections.abc import Iterator, Sequence

from consumer.columns.column import Column
from consumer.columns.steps import wrappers
from consumer.config.specs import SketchSpec
from consumer.extract.extractor import Extractor
from consumer.fields import Field, FieldPath, paths_of
from consumer.settings.fields import overlap
from consumer.survey.profile import Profile, names_in
from consumer.survey.sample import Sample


def _stages_of(field: Field) -> list[Field]:
    """Returns a field in each form that it takes: before each of its transforms, and after all."""
    return [
        path.until(stop)
        for path in paths_of(field)
        for stop in (*(at for at, _ in path.calls if at >= wrappers(path)), len(path.steps))
    ]


def _redacted_in(sample: Sample) -> Iterator[tuple[Sample, Field]]:
    """Yields each field that any stream redacts in these records, and them as it decodes them."""
    topics = set(sample.batch.topics)
    for stream in sample.config.streams:
        keys = [sketch.selection.key for sketch in stream.sketches if sketch.selection.redact]
        if keys and any(map(stream.reads, topics)):
            as_read = Sample(Extractor(stream, sample.config), sample.batch)
            yield from ((as_read, key) for key in keys)


class ExamplePolicy:
    """This decides which values of some samples `check` and `explain` may print.

    A redacted value must not show through another field that overlaps it or holds a copy of it.
    """

    def __init__(self, samples: Sequence[Sample]) -> None:
        """Collects the samples' redacted fields and their clear values, to spot any copies."""
        self._redacted_fields: defaultdict[str, set[Field]] = defaultdict(set)
        """This has the fields that are redacted in each stream's records, by its name."""
        self._redacted_texts: set[bytes] = set()
        for sample in samples:
            for as_read, field in _redacted_in(sample):
                self._redacted_fields[sample.stream.name].add(field)
                for stage in _stages_of(field):
                    self._redacted_texts.update(t.lower() for t in as_read.counts(stage) if t)

    def hides_path(self, path: FieldPath) -> bool:
        """Tells whether a field's path must be hidden, as a map key in it is a redacted value."""
        return any(name.encode().lower() in self._redacted_texts for name in names_in(path))

    def hides_value(
        self, samples: Sequence[Sample], sketch: SketchSpec, field: Field, text: bytes
    ) -> bool:
        """Tells whether a sampled value must be printed as `(redacted)`, lest private data show."""

        def values_of(field: Field) -> list[bytes]:
            return [value for sample in samples for value in sample.counts(field)]

        stream = samples[0].stream
        if any(overlap(field, key) for key in self._redacted_fields[stream.name]):
            return True
        # Steps can turn a copy of a redacted value into text that no longer looks like it.
        before_steps = set(_stages_of(field)).difference(paths_of(field))
        texts = [text, *(each for stage in before_steps for each in values_of(stage))]
        together = b"\0".join(texts).lower()
        if any(clear in together for clear in self._redacted_texts):
            return True
        selection = sketch.selection
        if field == selection.key or field in dict(selection.by).values():
            return False  # the metrics show it too
        is_private = sketch.masks and Profile(field, Column.of(values_of(field))).is_private
        return bool(stream.redact) or is_private
