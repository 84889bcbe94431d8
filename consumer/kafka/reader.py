"""Reads given ranges of offsets, or the recent records of a stream's topics, once.

Nothing here joins a group or commits an offset.
"""

import math
import time
from collections import Counter
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from contextlib import closing
from functools import cached_property, partial
from itertools import compress
from typing import TypeVar

from confluent_kafka import Message

from consumer.config.specs import Config, StreamSpec
from consumer.kafka.confluent import ConfluentKafka
from consumer.kafka.interface import (
    Fetched,
    Kafka,
    MessageBatch,
    StampedOffset,
    Visit,
    key_and_header_bytes,
)
from consumer.kafka.sampler import Visitor
from consumer.records import within
from consumer.runtime import (
    HOUR,
    MINUTE,
    NEVER,
    NO_TIME,
    SECOND,
    Clock,
    Clocks,
    SketchwatchError,
    Timer,
    UnavailableError,
    UsageError,
    steady_clock,
)
from consumer.state.checkpoint import Partition, Position, partitions_of

_Result = TypeVar("_Result")

PROBE = 8
"""A seek by time is checked on this many of the offsets that it passed over last."""

_POLL_SECONDS = 0.05
_LONGEST_SILENCE = 15 * SECOND


class ForbiddenTopicError(SketchwatchError):
    """Kafka lets this client see a topic, but not read it."""

    def __init__(self, topic: str) -> None:
        super().__init__(f"Not permitted to read {topic}. Grant Read on it.")
        self.topic = topic


class OffsetRanges:
    """This reads a range of offsets in each partition. One ends early at an open transaction.

    None may start past such a transaction, since Kafka then sends nothing, not even the end.
    """

    def __init__(self, kafka: Kafka, ranges: Mapping[Partition, range], clock: Clock) -> None:
        self._kafka = kafka
        self._clock = clock
        self._unread = {partition: offsets for partition, offsets in ranges.items() if offsets}

    def give_up(self, partition: Partition) -> None:
        """Stops reading the partition, after one more record at most."""
        if partition in self._unread:
            self._unread[partition] = self._unread[partition][:1]

    def __iter__(self) -> Iterator[MessageBatch]:
        """Yields batches. Raises UnavailableError if records stop coming or are gone."""
        if not self._unread:
            return
        with closing(self._kafka.consumer()) as consumer:
            consumer.seek({p: Position.at(r.start) for p, r in self._unread.items()})
            deadline = Timer(_LONGEST_SILENCE, self._clock)
            while before := set(self._unread):
                fetched = _checked(consumer.poll(_POLL_SECONDS))
                batch = self._within_ranges(fetched.records)
                for partition in fetched.ends:
                    self._unread.pop(partition, None)
                finished = before.difference(self._unread)
                consumer.unassign(finished)
                if len(batch):
                    yield batch
                if len(batch) or finished:
                    deadline.set(_LONGEST_SILENCE)
                elif deadline.is_due:
                    raise UnavailableError(f"Kafka sends no more records of {min(self._unread)}.")

    def _within_ranges(self, batch: MessageBatch) -> MessageBatch:
        """Returns the records that lie in the ranges, and shortens those by what was read."""
        kept: list[Message] = []
        for partition, start, stop in batch.slices:
            if offsets := self._unread.pop(partition, None):
                if rest := range(batch.offset(stop - 1) + 1, offsets.stop):
                    self._unread[partition] = rest
                kept += batch.messages[start : batch.index_of(offsets.stop, start, stop)]
        return batch if len(kept) == len(batch) else MessageBatch(kept)


def _checked(fetched: Fetched) -> Fetched:
    """Returns a poll's result, or raises if some of the records cannot be had."""
    if fetched.denied:
        raise ForbiddenTopicError(min(fetched.denied))
    if partition := min(fetched.out_of_range, default=None):
        raise UnavailableError(f"Records of {partition} were deleted before they were read.")
    return fetched


def read_ranges(
    kafka: Kafka, ranges: Mapping[Partition, range], clock: Clock
) -> dict[Partition, MessageBatch]:
    """Returns the records in each of these ranges, which must be short enough to hold."""
    messages: dict[Partition, list[Message]] = {partition: [] for partition in ranges}
    for batch in OffsetRanges(kafka, ranges, clock):
        for partition, start, stop in batch.slices:
            messages[partition] += batch.messages[start:stop]
    return {partition: MessageBatch(own) for partition, own in messages.items()}


_RETRY_FOR = 8 * SECOND
_RETRY_SECONDS = 0.3
_LEAST_PER_PARTITION = 10  # the last few offsets may all be transaction markers
# A partition is past a time once this many records in a row are stamped this much later.
_DISORDER_RECORDS, _DISORDER = 1000, 5 * MINUTE


class RecentRecords:
    """This reads a stream's topics up to where they end now, or up to an open transaction.

    It raises SketchwatchError when Kafka does not answer, or refuses the login or the reading.
    """

    def __init__(self, stream: StreamSpec, config: Config) -> None:
        self._stream = stream
        self._kafka = ConfluentKafka(config)
        self._admin = admin = self._kafka.admin
        try:
            self.cluster_id, present = patiently(self._kafka, admin.list_topics)
            names = set(config.topics_of(stream, present))
            topics = patiently(self._kafka, lambda: admin.describe_topics(names))
        except UnavailableError as error:
            raise UnavailableError(
                f"{error}. Check bootstrap.servers, and the security settings."
            ) from error
        self.topics = sorted(topics.found)
        self._denied = sorted(topics.denied)
        self._missing = sorted(names.difference(topics.found, topics.denied))
        self._partitions = partitions_of({n: t.partitions for n, t in topics.found.items()})
        self._ends = self._of_all(partial(admin.end_offsets, committed=True))
        self.size = self.position = 0
        """Once reading has begun, `position` of `size` offsets have been read."""

    def require_topics(self) -> None:
        """Raises if a named topic cannot be seen, or if there is none at all."""
        if self._denied:
            names = ", ".join(self._denied)
            raise SketchwatchError(f"Not permitted to see {names}. Grant Describe and Read on it.")
        if self._missing or not self.topics:
            names = ", ".join(self._missing or self._stream.topics)
            raise UsageError(f"Kafka has no topic {names}. Check the name and the brokers.")

    def since(self, start: int, stop: int | None = None) -> Iterator[MessageBatch]:
        """Yields the records whose Kafka timestamp is `start` or later, and before `stop`.

        Timestamps are in no order, so a partition is read until many in a row are well past that.
        """
        ranges = self._ranges(self._seek(start))
        past = NEVER if stop is None else stop + _DISORDER
        if stop is not None:
            unwanted = sum(self._ends[p] - at for p, at in self._offsets_at(past).items())
            self.size = max(self.size - unwanted, 0)
        in_a_row: Counter[Partition] = Counter()
        for batch in self._read(ranges):
            times = batch.timestamps
            for partition, first, last in batch.slices:
                is_past = times[first:last].min() >= past
                in_a_row[partition] = (in_a_row[partition] + last - first) if is_past else 0
                if in_a_row[partition] >= _DISORDER_RECORDS:
                    ranges.give_up(partition)
            inside = within(times, start, stop)
            yield batch if inside.all() else MessageBatch(list(compress(batch.messages, inside)))

    def offsets_between(self, start: int, stop: int | None) -> dict[Partition, range]:
        """Returns the offsets of a time range, going by Kafka's index of timestamps alone."""
        firsts, lasts = self._offsets_at(start), self._offsets_at(stop) if stop else self._ends
        return {p: range(first, lasts[p]) for p, first in firsts.items()}

    @cached_property
    def visitor(self) -> Visitor:
        return Visitor(self._kafka, Clocks())

    def visit(self, visits: Sequence[Visit], rate: float = math.inf) -> Iterator[Fetched]:
        """Yields the records of the planned samples, `visits`, at up to `rate` records a second."""
        self.size, self.position = sum(len(visit.stratum) for visit in visits), 0
        self.visitor.plan(visits)
        self.visitor.rate, deadline = rate, Timer(_LONGEST_SILENCE)
        while self.visitor.planned:
            time.sleep(self.visitor.seconds_to_wait)
            fetched = _checked(self.visitor.poll(_POLL_SECONDS))
            self.position += sum(end - fetched.starts[p].offset for p, end in fetched.ends.items())
            if fetched.starts:
                yield fetched
                deadline.set(_LONGEST_SILENCE + round(self.visitor.seconds_to_wait * SECOND))
            elif deadline.is_due:
                self._kafka.check_login()
                raise UnavailableError(f"Kafka sends no records of {min(self.visitor.planned)}.")

    def last_of_each(self, count: int, most_bytes: int) -> dict[str, MessageBatch]:
        """Returns about the last `count` records of each topic, or fewer if they are large.

        A topic's records exceed `most_bytes` by one record at most. Its partitions share them.
        """
        firsts = self._of_all(self._admin.start_offsets)
        starts: dict[Partition, int] = {}
        for topic in self.topics:
            starts |= self._tails({p: at for p, at in firsts.items() if p.topic == topic}, count)
        partitions = Counter(partition.topic for partition in starts)
        of_partition: Counter[Partition] = Counter()
        of_topic: Counter[str] = Counter()
        kept: dict[str, list[Message]] = {topic: [] for topic in self.topics}
        ranges = self._ranges(starts)
        for batch in self._read(ranges):
            for partition, first, last in batch.slices:
                topic = partition.topic
                for message in batch.messages[first:last]:
                    has_its_share = of_partition[partition] > most_bytes / partitions[topic]
                    if has_its_share or of_topic[topic] > most_bytes:
                        ranges.give_up(partition)
                        break
                    size = len(message) + key_and_header_bytes(message)
                    of_partition[partition] += size
                    of_topic[topic] += size
                    kept[topic].append(message)
        return {topic: MessageBatch(messages, topic) for topic, messages in kept.items()}

    def rates(self, now: int) -> dict[str, float]:
        """Returns each topic's offsets a second in the last hour, or since it began if later."""
        rates = dict.fromkeys(self.topics, 0.0)
        for partition, first in self._firsts_since(now - HOUR).items():
            seconds = max(now - first.timestamp, MINUTE) / SECOND
            rates[partition.topic] += max(self._ends[partition] - first.offset, 0) / seconds
        return rates

    def _tails(self, firsts: Mapping[Partition, int], count: int) -> dict[Partition, int]:
        """Returns where to start in logs that begin at `firsts`, to get about `count` records.

        It leaves out the partitions that are empty, or are not needed.
        """
        lengths = {partition: self._ends[partition] - first for partition, first in firsts.items()}
        starts = {}
        # Short partitions come first, so that longer ones make up for what those lack.
        for rank, partition in enumerate(sorted(lengths, key=lengths.__getitem__)):
            share = max(math.ceil(count / (len(lengths) - rank)), _LEAST_PER_PARTITION)
            if count > 0 and (taken := min(share, lengths[partition])) > 0:
                starts[partition] = self._ends[partition] - taken
                count -= taken
        return starts

    def _seek(self, moment: int) -> dict[Partition, int]:
        """Returns where to start each partition, to miss no record stamped `moment` or later.

        Some brokers cannot seek by time, and do not say so. If the records just before the broker's
        answer prove it wrong, all partitions are read from their start.
        """
        offsets, firsts = self._offsets_at(moment), self._of_all(self._admin.start_offsets)
        ranges = {p: range(max(firsts[p], at - PROBE), at) for p, at in offsets.items()}
        probes = read_ranges(self._kafka, ranges, steady_clock)
        stamps = [stamp for probe in probes.values() for stamp in probe.timestamps.tolist()]
        if set(stamps) == {NO_TIME} and offsets == self._ends:
            names = ", ".join(self.topics)
            raise SketchwatchError(f"The records of {names} have no timestamps to select them by.")
        return firsts if any(stamp >= moment for stamp in stamps) else offsets

    def _offsets_at(self, moment: int) -> dict[Partition, int]:
        """Returns each partition's first offset stamped `moment` or later, or else its end."""
        firsts = self._firsts_since(moment).items()
        return self._ends | {p: min(first.offset, self._ends[p]) for p, first in firsts}

    def _firsts_since(self, moment: int) -> dict[Partition, StampedOffset]:
        """Asks Kafka for the first record stamped `moment` or later, in the logs that have one."""
        firsts = self._of_all(lambda some: self._admin.offsets_at(dict.fromkeys(some, moment)))
        return {partition: first for partition, first in firsts.items() if first}

    def _ranges(self, starts: Mapping[Partition, int]) -> OffsetRanges:
        """Returns a reader from these offsets to the ends, and notes its size."""
        offsets = {p: range(start, self._ends[p]) for p, start in starts.items()}
        self.size = sum(map(len, offsets.values()))
        return OffsetRanges(self._kafka, offsets, steady_clock)

    def _read(self, ranges: OffsetRanges) -> Iterator[MessageBatch]:
        """Yields the batches of the ranges, and keeps `position` up to date."""
        self.position = 0
        try:
            for batch in ranges:
                self.position = min(self.position + len(batch), self.size)
                yield batch
        except UnavailableError:
            self._kafka.check_login()
            raise

    def _of_all(
        self, look_up: Callable[[Collection[Partition]], Mapping[Partition, _Result]]
    ) -> dict[Partition, _Result]:
        """Runs an offset look-up for every partition, and retries those whose leader is silent."""
        answers: dict[Partition, _Result] = {}

        def ask_the_rest() -> None:
            answers.update(look_up([p for p in self._partitions if p not in answers]))
            if silent := [p for p in self._partitions if p not in answers]:
                raise UnavailableError(f"The leader of {silent[0]} does not answer.")

        patiently(self._kafka, ask_the_rest)
        return answers


def patiently(kafka: Kafka, request: Callable[[], _Result]) -> _Result:
    """Returns the request's result. It retries for some seconds while Kafka is unavailable."""
    deadline = Timer(_RETRY_FOR)
    while True:
        try:
            return request()
        except UnavailableError:
            kafka.check_login()
            if deadline.is_due:
                raise
            time.sleep(_RETRY_SECONDS)
