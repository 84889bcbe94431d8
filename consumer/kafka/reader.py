"""Reads ranges of offsets once, with a consumer of its own."""

import time
from collections import Counter
from collections.abc import Callable, Collection, Iterator, Mapping
from contextlib import closing
from itertools import compress
from typing import TypeVar

from confluent_kafka import Message

from consumer.config.specs import Config, StreamSpec
from consumer.kafka.confluent import ConfluentKafka
from consumer.kafka.interface import Kafka, MessageBatch
from consumer.records import within
from consumer.runtime import (
    MINUTE,
    NEVER,
    SECOND,
    Clock,
    SketchwatchError,
    Timer,
    UnavailableError,
    UsageError,
    steady_clock,
)
from consumer.state.checkpoint import Partition, Position, partitions_of

_POLL_SECONDS = 0.05
_RANGE_PATIENCE = 15 * SECOND


class OffsetRanges:
    """Each range ends early at a transaction that is still open."""

    def __init__(self, kafka: Kafka, ranges: Mapping[Partition, range], clock: Clock) -> None:
        self._kafka = kafka
        self._clock = clock
        self._unread = {partition: offsets for partition, offsets in ranges.items() if offsets}

    @property
    def remaining(self) -> int:
        return sum(map(len, self._unread.values()))

    def give_up(self, partition: Partition) -> None:
        """At most one more record of it comes."""
        if partition in self._unread:
            self._unread[partition] = self._unread[partition][:1]

    def __iter__(self) -> Iterator[MessageBatch]:
        """Raises UnavailableError if records stop coming or are gone."""
        if not self._unread:
            return
        with closing(self._kafka.consumer()) as consumer:
            consumer.seek({p: Position("", "", r.start) for p, r in self._unread.items()})
            patience = Timer(_RANGE_PATIENCE, self._clock)
            while before := set(self._unread):
                fetched = consumer.poll(_POLL_SECONDS)
                for topic in fetched.denied:
                    raise SketchwatchError(f"Not permitted to read {topic}. Grant Read on it.")
                for partition in fetched.out_of_range:
                    raise UnavailableError(
                        f"Records of {partition} were deleted before they were read."
                    )
                batch = self._within_ranges(fetched.records)
                for partition in fetched.ends:
                    self._unread.pop(partition, None)
                if finished := before.difference(self._unread):
                    consumer.unassign(finished)
                if len(batch):
                    yield batch
                if len(batch) or finished:
                    patience.set(_RANGE_PATIENCE)
                elif patience.is_due:
                    raise UnavailableError(f"Kafka sends no more records of {min(self._unread)}.")

    def _within_ranges(self, batch: MessageBatch) -> MessageBatch:
        """Also shortens the ranges by what was read."""
        kept: list[Message] = []
        for partition, start, stop in batch.runs:
            if offsets := self._unread.pop(partition, None):
                if rest := range(batch.offset(stop - 1) + 1, offsets.stop):
                    self._unread[partition] = rest
                kept += batch.messages[start : batch.index_of(offsets.stop, start, stop)]
        return batch if len(kept) == len(batch) else MessageBatch(kept)


# A recent stretch of a stream's topics, read once. It joins no group and commits nothing.

T = TypeVar("T")

_PATIENCE = 8 * SECOND
_RETRY_SECONDS = 0.3
_LEAST_PER_PARTITION = 10  # the last few offsets may all be transaction markers
_DISORDER, _DISORDER_RECORDS = 5 * MINUTE, 1000


class RecentRecords:
    """Ends where the topics ended when it was made, or at a transaction that is still open.

    Raises SketchwatchError when Kafka does not answer, or refuses the login or the reading.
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
        self._ends = self._of_all(admin.end_offsets)
        self.size = 0
        """Offsets to read, known once reading has begun."""
        self.position = 0

    def require_topics(self) -> None:
        """Raises if a named topic cannot be seen, or if there is none at all."""
        if self._denied:
            names = ", ".join(self._denied)
            raise SketchwatchError(f"Not permitted to see {names}. Grant Describe and Read on it.")
        if self._missing or not self.topics:
            names = ", ".join(self._missing or self._stream.topics)
            raise UsageError(f"Kafka has no topic {names}. Check the name and the brokers.")

    def since(self, start: int, stop: int | None = None) -> Iterator[MessageBatch]:
        """The records whose Kafka timestamp is `start` or later, and before `stop`.

        Timestamps are in no order, so a partition is read until many in a row are well past that.
        """
        starts, past = self._offsets_at(start), NEVER if stop is None else stop + _DISORDER
        ranges = self._ranges(starts)
        if stop is not None:
            self.size -= sum(self._ends[p] - at for p, at in self._offsets_at(past).items())
        in_a_row: Counter[Partition] = Counter()
        for batch in self._read(ranges):
            times = batch.timestamps
            for partition, first, last in batch.runs:
                is_past = times[first:last].min() >= past
                in_a_row[partition] = in_a_row[partition] + last - first if is_past else 0
                if in_a_row[partition] >= _DISORDER_RECORDS:
                    ranges.give_up(partition)
            inside = within(times, start, stop)
            yield batch if inside.all() else MessageBatch(list(compress(batch.messages, inside)))

    def last(self, count: int) -> MessageBatch:
        """About this many records from near the ends, and a few of every topic that has any."""
        starts = self._tails(self._of_all(self._admin.start_offsets), count)
        messages = [m for batch in self._read(self._ranges(starts)) for m in batch.messages]
        topics = {partition.topic for partition, at in starts.items() if at < self._ends[partition]}
        return MessageBatch(messages if len(topics) > 1 else messages[-count:])

    def last_of_each(self, count: int, most_bytes: int) -> dict[str, MessageBatch]:
        """About this many records of each topic, or fewer if they are large."""
        firsts = self._of_all(self._admin.start_offsets)
        starts: dict[Partition, int] = {}
        for topic in self.topics:
            starts |= self._tails({p: at for p, at in firsts.items() if p.topic == topic}, count)
        partitions = Counter(p.topic for p, at in starts.items() if at < self._ends[p])
        room = {p: most_bytes // max(partitions[p.topic], 1) + 1 for p in starts}
        kept: dict[str, list[Message]] = {topic: [] for topic in self.topics}
        ranges = self._ranges(starts)
        for batch in self._read(ranges):
            for partition, first, last in batch.runs:
                for message in batch.messages[first:last]:
                    if room[partition] <= 0:
                        ranges.give_up(partition)
                        break
                    room[partition] -= len(message) + len(message.key() or b"")
                    kept[partition.topic].append(message)
        return {topic: MessageBatch(messages, topic) for topic, messages in kept.items()}

    def _tails(self, firsts: Mapping[Partition, int], count: int) -> dict[Partition, int]:
        """Where to start, so that these partitions give this many records together."""
        lengths = {partition: self._ends[partition] - first for partition, first in firsts.items()}
        left, sampled, starts = count, set(), {}
        for rank, partition in enumerate(sorted(lengths, key=lengths.__getitem__)):
            share = max(-(-left // (len(lengths) - rank)), _LEAST_PER_PARTITION)
            taken = (
                min(share, lengths[partition]) if left > 0 or partition.topic not in sampled else 0
            )
            starts[partition] = self._ends[partition] - taken
            left -= taken
            sampled.update([partition.topic] * bool(taken))
        return starts

    def _offsets_at(self, moment: int) -> dict[Partition, int]:
        firsts = self._of_all(lambda some: self._admin.offsets_at(dict.fromkeys(some, moment)))
        return {p: min(first.offset, self._ends[p]) for p, first in firsts.items() if first}

    def _ranges(self, starts: Mapping[Partition, int]) -> OffsetRanges:
        offsets = {p: range(start, self._ends[p]) for p, start in starts.items()}
        ranges = OffsetRanges(self._kafka, offsets, steady_clock)
        self.size = ranges.remaining
        return ranges

    def _read(self, ranges: OffsetRanges) -> Iterator[MessageBatch]:
        self.position = 0
        try:
            for batch in ranges:
                self.position = min(self.position + len(batch), self.size)
                yield batch
        except UnavailableError:
            self._kafka.check_login()
            raise

    def _of_all(
        self, look_up: Callable[[Collection[Partition]], Mapping[Partition, T]]
    ) -> dict[Partition, T]:
        answers: dict[Partition, T] = {}

        def ask_the_rest() -> None:
            answers.update(look_up([p for p in self._partitions if p not in answers]))
            for partition in (p for p in self._partitions if p not in answers):
                raise UnavailableError(f"The leader of {partition} does not answer.")

        patiently(self._kafka, ask_the_rest)
        return answers


def patiently(kafka: Kafka, request: Callable[[], T]) -> T:
    """Tries for some seconds, since a broker may be slow or an election under way."""
    patience = Timer(_PATIENCE)
    while True:
        try:
            return request()
        except UnavailableError:
            kafka.check_login()
            if patience.is_due:
                raise
            time.sleep(_RETRY_SECONDS)
