"""Asks Kafka where a partition's log starts and ends, and where the wanted records begin."""

import logging
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cache
from statistics import median_low

import numpy as np

from consumer.config.specs import Config
from consumer.extract.extractor import Extractor
from consumer.kafka.interface import Kafka, MessageBatch, StampedOffset
from consumer.kafka.metadata import ClusterMetadata
from consumer.kafka.reader import PROBE, ForbiddenTopicError, read_ranges
from consumer.records import Times
from consumer.runtime import CLOCK_SLACK, MINUTE, NO_TIME, SECOND, Clocks, Timer, UnavailableError
from consumer.state.checkpoint import Partition
from consumer.windows.plan import StreamPlan

log = logging.getLogger(__name__)

# A stamp that is further past the present is a stray one, not part of a steady series.
_FAST_CLOCK_PAUSE = 5 * MINUTE
# Lost records are dated by this many that follow them, since a few may be stamped late.
_AFTER_LOSS = 64
_REGISTRY_DEADLINE = 10 * SECOND

Horizons = tuple[tuple[StreamPlan, int], ...]


@dataclass(frozen=True)
class SeekRequest:
    """This says which records of a partition the streams want, and where reading stopped."""

    time: int | None = None
    """Records are wanted from this Kafka timestamp on. With None, none are passed over."""
    horizons: Horizons = ()
    """These streams want old records. Each comes with the oldest event time that it can use."""
    first_unread: int | None = None


@dataclass(frozen=True)
class LogBounds:
    """This says where a partition's log starts and ends, and where the wanted records begin."""

    cluster_id: str
    topic_id: str
    time: int
    """This time was taken before asking, so every record written by then lies before `end`."""
    start: int
    end: int
    first_wanted: StampedOffset | None = None
    """This is None if no record is stamped at or after the time sought."""
    unwanted_until: int = 0
    """The records before this offset are too old. Compaction may have taken what came next."""
    skew: int = 0
    """A time field was seen to run this far ahead of Kafka's timestamps."""
    untimed: frozenset[str] = frozenset()
    """These streams cannot tell whether the records before `unwanted_until` are too old."""
    has_fast_clock: bool = False
    """This tells whether some producer's stamps run through the present and on into the future."""
    lost_until: int | None = None
    """The unread records that Kafka deleted are older than this time, if that can be told."""


class LogLocator:
    """The locator finds the `LogBounds` of partitions. It blocks, so it runs in the background."""

    def __init__(self, config: Config, kafka: Kafka, clocks: Clocks) -> None:
        self._kafka, self._clocks = kafka, clocks
        self._extractor = cache(lambda spec: Extractor(spec, config))

    def locate(
        self, metadata: ClusterMetadata, requests: Mapping[Partition, SeekRequest]
    ) -> dict[Partition, LogBounds]:
        """Returns where each partition's log starts and ends, and where the wanted records begin.

        It leaves out a partition whose leader does not answer, or whose topic may not be read.
        """
        admin, now = self._kafka.admin, self._clocks.wall()
        starts = admin.start_offsets(requests)
        # The ends are asked for first. If the seek then finds no record, none lies before the end.
        logs = {
            p: LogBounds(metadata.cluster_id, metadata.topics[p.topic].id, now, starts[p], end)
            for p, end in admin.end_offsets(starts).items()
        }
        try:
            self._seek(logs, requests)
            self._date_losses(logs, requests)
        except ForbiddenTopicError as error:
            log.error("%s", error)
            others = {p: request for p, request in requests.items() if p.topic != error.topic}
            return self.locate(metadata, others)
        self._find_fast_clocks(logs, now)
        if silent := min(requests.keys() - logs.keys(), default=None):
            log.warning("The leader of %s does not say where its log starts and ends.", silent)
        return logs

    def _seek(
        self, logs: dict[Partition, LogBounds], requests: Mapping[Partition, SeekRequest]
    ) -> None:
        """Notes in `logs` where the wanted records begin, and removes those that get no answer.

        Kafka seeks by its own timestamps, while a stream may take its time from a field. So the
        last records that a seek passes over are read, and if they are wanted it is repeated.
        """
        sought = {p: time for p in logs if (time := requests[p].time) is not None}
        deadline = Timer(_REGISTRY_DEADLINE, self._clocks.steady)
        stable_ends = self._kafka.admin.end_offsets(sought, committed=True)
        while sought:
            found = self._kafka.admin.offsets_at(sought)
            for partition in sought.keys() - found:
                del logs[partition]
            ranges = {
                p: _probe_range(first, logs[p].start, stable_ends.get(p, logs[p].end))
                for p, first in found.items()
            }
            probes = read_ranges(self._kafka, ranges, self._clocks.steady)
            asked, sought = sought, {}
            for partition, first in found.items():
                probe = probes[partition]
                until = probe.offset(-1) + 1 if len(probe) else ranges[partition].start
                bounds = replace(logs[partition], first_wanted=first, unwanted_until=until)
                if len(probe):
                    horizons, time = requests[partition].horizons, asked[partition]
                    bounds, earlier = self._check_probe(bounds, probe, horizons, time, deadline)
                    if earlier is not None:
                        sought[partition] = earlier
                logs[partition] = bounds

    def _check_probe(
        self,
        bounds: LogBounds,
        probe: MessageBatch,
        horizons: Horizons,
        asked: int,
        deadline: Timer,
    ) -> tuple[LogBounds, int | None]:
        """Checks that no stream wants `probe`, the last records that a seek to `asked` passed over.

        Returns the corrected bounds, and an earlier time to seek if one does want them.
        """
        stamps, untimed = probe.timestamps, set()
        for stream, horizon in horizons:
            times = self._times(stream, probe, deadline)
            if times is not None:
                times = np.where((times < 0) | (times > bounds.time + CLOCK_SLACK), stamps, times)
            typical = NO_TIME if times is None else median_low(times.tolist())
            if typical == NO_TIME:
                untimed.add(stream.id)
            elif typical >= horizon:
                # Seeking again is no use with no timestamps, or if the broker disregards them.
                if stamps.min() == NO_TIME or stamps.min() >= asked:
                    first = StampedOffset(bounds.start, bounds.time)
                    return replace(bounds, first_wanted=first, unwanted_until=bounds.start), None
                skew = max(bounds.skew, typical - median_low(stamps.tolist()))
                earlier = min(int(stamps.min()), horizon - skew) - stream.margin
                return replace(bounds, skew=skew), earlier
        return replace(bounds, untimed=frozenset(untimed)), None

    def _times(self, stream: StreamPlan, records: MessageBatch, deadline: Timer) -> Times | None:
        """Returns the records' event times, or None if the Schema Registry is not in time."""
        if isinstance(stream.spec.time, str):
            return records.timestamps
        while True:
            with suppress(UnavailableError):
                return self._extractor(stream.spec).extract(records).times
            if deadline.is_due:
                return None
            self._clocks.sleep(0.05)

    def _find_fast_clocks(self, logs: dict[Partition, LogBounds], now: int) -> None:
        """Marks the logs in which a producer whose clock is far ahead has been at work.

        Its older timestamps look like the recent past, so only those in the future give it away.
        """
        future = now + CLOCK_SLACK
        filled = {p: future for p, bounds in logs.items() if bounds.start < bounds.end}
        found = self._kafka.admin.offsets_at(filled) if filled else {}
        for partition, first in found.items():
            if first and future <= first.timestamp < future + _FAST_CLOCK_PAUSE:
                logs[partition] = replace(logs[partition], has_fast_clock=True)

    def _date_losses(
        self, logs: dict[Partition, LogBounds], requests: Mapping[Partition, SeekRequest]
    ) -> None:
        """Dates the unread records that Kafka has deleted, by the timestamps of the next ones."""
        ranges = {
            p: range(bounds.start, min(bounds.start + 2 * _AFTER_LOSS, bounds.end))
            for p, bounds in logs.items()
            if (unread := requests[p].first_unread) is not None and unread < bounds.start
        }
        for partition, records in read_ranges(self._kafka, ranges, self._clocks.steady).items():
            stamps = [stamp for stamp in records.timestamps.tolist() if stamp > 0]
            if len(stamps) >= _AFTER_LOSS:
                logs[partition] = replace(logs[partition], lost_until=max(stamps[:_AFTER_LOSS]) + 1)


def _probe_range(first: StampedOffset | None, start: int, stable_end: int) -> range:
    """Returns the last few offsets that a seek by time skipped, to check that none is wanted."""
    stop = min(first.offset, stable_end) if first else stable_end
    return range(max(start, stop - PROBE), stop)
