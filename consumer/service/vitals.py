"""The figures of an ingesting process, which outlast a reload."""

from collections.abc import Mapping, Sequence

from consumer.config.specs import Config
from consumer.model.checkpoint import Checkpoint, Partition
from consumer.model.skips import Skip
from consumer.service.tally import Tally
from consumer.sources.survey import Survey
from consumer.view.health import Health


class Vitals:
    def __init__(self, now: int) -> None:
        self._tally = Tally()
        self._offsets: dict[Partition, int] = {}
        self._checkpoints = self._failures = self._written = self._duration = 0
        self._checkpoint_time = now

    def stored(self, checkpoint: Checkpoint, tally: Tally, began: int, now: int) -> None:
        self._tally.add(tally)
        self._offsets = {cursor.partition: cursor.position.offset for cursor in checkpoint.cursors}
        self._checkpoints += 1
        self._written += sum(len(part.data) for part in checkpoint.parts)
        self._checkpoint_time, self._duration = now, now - began

    def idle(self, now: int) -> None:
        """A replica without partitions has nothing to store, and so is not behind."""
        self._offsets, self._checkpoint_time = {}, now

    def failed(self) -> None:
        self._failures += 1

    def health(self, config: Config, survey: Survey | None, stored_bytes: int) -> Health:
        tally = self._tally
        streams = [stream.name for stream in config.streams]
        ends: Mapping[Partition, int] = survey.ends if survey else {}
        # Zeros too, since `rate` cannot see the step from no series to the first value.
        skipped = {
            (stream.name, sketch.name, reason.value): tally.skipped[
                stream.name, sketch.name, reason
            ]
            for stream in config.streams
            for sketch in stream.sketches
            for reason in Skip
        }
        return Health(
            records={name: tally.records[name] for name in streams},
            skipped=skipped,
            timestamps_replaced={name: tally.timestamps_replaced[name] for name in streams},
            lag={p: max(ends[p] - offset, 0) for p, offset in self._offsets.items() if p in ends},
            offsets_lost={p: tally.offsets_lost[p] for p in self._offsets},
            offsets_outdated={p: count for p, count in tally.offsets_outdated.items() if count},
            missing_topics=tuple(_missing_topics(config, survey)),
            checkpoints=self._checkpoints,
            checkpoint_failures=self._failures,
            written_bytes=self._written,
            stored_bytes=stored_bytes,
            checkpoint_time=self._checkpoint_time,
            checkpoint_duration=self._duration,
        )


def _missing_topics(config: Config, survey: Survey | None) -> Sequence[tuple[str, str]]:
    return [
        (stream.name, topic)
        for stream in config.streams
        for topic, partitions in (survey.topics_of(stream) if survey else {}).items()
        if not partitions
    ]
