"""Asks Kafka where a partition's log starts and ends, and where the wanted records begin."""

import logging
from collections import defaultdict
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cache
from statistics import median_low

import numpy as np

from consumer.config.specs import Config
from consumer.extract.extractor import Extractor
from consumer.kafka.interface import Kafka, MessageBatch, StampedOffset
from consumer.kafka.metadata import ClusterMetadata
from consumer.kafka.reader import OffsetRanges
from consumer.records import Times
from consumer.runtime import CLOCK_SLACK, MINUTE, NO_TIME, SECOND, Clocks, Timer, UnavailableError
from consumer.state.checkpoint import Partition
from consumer.windows.plan import StreamPlan

log = logging.getLogger(__name__)

PROBE = 8
# A stamp that is further past the present is a stray one, not part of a steady series.
_FAST_CLOCK_PAUSE = 5 * MINUTE
# Lost records are dated by so many that follow them, since a few may be stamped late.
_AFTER_LOSS = 64
_REGISTRY_PATIENCE = 10 * SECOND

Horizons = tuple[tuple[StreamPlan, int], ...]


@dataclass(frozen=True)
class SeekRequest:
    time: int | None = None
    """The Kafka timestamp from which records are wanted. None if no reader passes any over."""
    horizons: Horizons = ()
    """The streams that want them, each with the oldest time that it can use."""
    first_unread: int | None = None


@dataclass(frozen=True)
class LogBounds:
    cluster_id: str
    topic_id: str
    time: int
    """Taken before asking, so every record written by then lies before `end`."""
    start: int
    end: int
    first_wanted: StampedOffset | None = None
    """None if no record is stamped at or after the time sought."""
    unwanted_until: int = 0
    """Just past the last record that was too old. Compaction may have taken what came next."""
    skew: int = 0
    """How far a time field was seen to run ahead of Kafka's timestamps."""
    untimed: frozenset[str] = field(default_factory=frozenset)
    """The streams that cannot tell whether the records before `unwanted_until` are too old."""
    has_fast_clock: bool = False
    """Whether some producer's stamps run through the present and on into the future."""
    lost_until: int | None = None
    """A timestamp that records deleted before `start` are older than, if that can be told."""


class LogLocator:
    """Blocks, so it runs in the background. It leaves out partitions whose leader is silent."""

    def __init__(self, config: Config, kafka: Kafka, clocks: Clocks) -> None:
        self._kafka, self._clocks = kafka, clocks
        self._extractor = cache(lambda spec: Extractor(spec, config))

    def locate(
        self, metadata: ClusterMetadata, requests: Mapping[Partition, SeekRequest]
    ) -> dict[Partition, LogBounds]:
        admin, now = self._kafka.admin, self._clocks.wall()
        starts = admin.start_offsets(requests)
        # Ends before times: when no record is late enough, the end must not have moved past one.
        logs = {
            p: LogBounds(metadata.cluster_id, metadata.topics[p.topic].id, now, starts[p], end)
            for p, end in admin.end_offsets(starts).items()
        }
        self._seek(logs, requests)
        self._date_losses(logs, requests)
        self._find_fast_clocks(logs, now)
        for partition in sorted(requests.keys() - logs.keys())[:1]:
            log.warning("The leader of %s does not say where its log starts and ends.", partition)
        return logs

    def _seek(
        self, logs: dict[Partition, LogBounds], requests: Mapping[Partition, SeekRequest]
    ) -> None:
        """Kafka seeks by its own timestamps, so the records that it passes over are looked at."""
        sought = {p: time for p in logs if (time := requests[p].time) is not None}
        patience = Timer(_REGISTRY_PATIENCE, self._clocks.steady)
        while sought:
            found = self._kafka.admin.offsets_at(sought)
            for partition in sought.keys() - found:
                del logs[partition]
            ranges = {p: _before(first, logs[p]) for p, first in found.items()}
            probes, asked, sought = self._read(ranges), sought, {}
            for partition, first in found.items():
                probe = probes[partition]
                until = probe.offset(-1) + 1 if len(probe) else ranges[partition].start
                bounds = replace(logs[partition], first_wanted=first, unwanted_until=until)
                if len(probe):
                    horizons, time = requests[partition].horizons, asked[partition]
                    bounds, earlier = self._judge(bounds, probe, horizons, time, patience)
                    if earlier is not None:
                        sought[partition] = earlier
                logs[partition] = bounds

    def _judge(
        self,
        bounds: LogBounds,
        probe: MessageBatch,
        horizons: Horizons,
        asked: int,
        patience: Timer,
    ) -> tuple[LogBounds, int | None]:
        """Also gives an earlier time to seek, if the records that were passed over are wanted."""
        stamps, untimed = probe.timestamps, set()
        for stream, horizon in horizons:
            times = self._times(stream, probe, patience)
            if times is not None:
                times = np.where((times < 0) | (times > bounds.time + CLOCK_SLACK), stamps, times)
            typical = NO_TIME if times is None else median_low(times.tolist())
            if typical == NO_TIME:
                untimed.add(stream.fingerprint)
            elif typical >= horizon:
                # Seeking again is no use with no timestamps, or if the broker disregards them.
                if stamps.min() == NO_TIME or stamps.min() >= asked:
                    first = StampedOffset(bounds.start, bounds.time)
                    return replace(bounds, first_wanted=first, unwanted_until=bounds.start), None
                skew = max(bounds.skew, typical - median_low(stamps.tolist()))
                earlier = min(int(stamps.min()), horizon - skew) - stream.margin
                return replace(bounds, skew=skew), earlier
        return replace(bounds, untimed=frozenset(untimed)), None

    def _times(self, stream: StreamPlan, records: MessageBatch, patience: Timer) -> Times | None:
        """None if the Schema Registry does not answer, for which other streams must not wait."""
        if isinstance(stream.spec.time, str):
            return records.timestamps
        while True:
            with suppress(UnavailableError):
                return self._extractor(stream.spec).extract(records).times
            if patience.is_due:
                return None
            self._clocks.sleep(0.05)

    def _find_fast_clocks(self, logs: dict[Partition, LogBounds], now: int) -> None:
        """Marks the logs in which a producer whose clock is far ahead has been at work.

        Its older stamps look like the recent past, so only its newer ones give it away.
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
        ranges = {
            p: range(bounds.start, min(bounds.start + 2 * _AFTER_LOSS, bounds.end))
            for p, bounds in logs.items()
            if (unread := requests[p].first_unread) is not None and unread < bounds.start
        }
        stamps: defaultdict[Partition, list[int]] = defaultdict(list)
        for partition, records in self._runs(ranges):
            stamps[partition] += [stamp for stamp in records.timestamps.tolist() if stamp > 0]
        for partition, known in stamps.items():
            if len(known) >= _AFTER_LOSS:
                logs[partition] = replace(logs[partition], lost_until=max(known[:_AFTER_LOSS]) + 1)

    def _read(self, ranges: Mapping[Partition, range]) -> dict[Partition, MessageBatch]:
        batches = dict.fromkeys(ranges, MessageBatch([]))
        for partition, records in self._runs(ranges):
            batches[partition] = MessageBatch([*batches[partition].messages, *records.messages])
        return batches

    def _runs(self, ranges: Mapping[Partition, range]) -> Iterator[tuple[Partition, MessageBatch]]:
        for batch in OffsetRanges(self._kafka, ranges, self._clocks.steady):
            for partition, start, stop in batch.runs:
                yield partition, batch.part(start, stop)


def _before(first: StampedOffset | None, bounds: LogBounds) -> range:
    stop = min(first.offset, bounds.end) if first else bounds.end
    return range(max(bounds.start, stop - PROBE), stop)
