"""Kafka's messages as a batch."""

from bisect import bisect_left
from collections.abc import Sequence
from functools import cached_property
from itertools import accumulate, groupby, pairwise
from operator import itemgetter
from typing import Any, NamedTuple

import numpy as np
from confluent_kafka import Message

from consumer.model.batch import Headers, Times
from consumer.model.checkpoint import Partition
from sketches.arrays import run_starts

# Typed for error events too, which a batch never holds.
_Record: Any = Message


class Run(NamedTuple):
    """Neighbours in a batch that come from one partition."""

    partition: Partition
    start: int
    stop: int


class MessageBatch:
    def __init__(self, messages: Sequence[Message], sole_topic: str | None = None) -> None:
        self.messages = messages
        self._sole_topic = sole_topic

    def __len__(self) -> int:
        return len(self.messages)

    @cached_property
    def keys(self) -> list[bytes | None]:
        return list(map(_Record.key, self.messages))

    @cached_property
    def values(self) -> list[bytes | None]:
        return list(map(_Record.value, self.messages))

    @cached_property
    def headers(self) -> list[Headers | None]:
        return headers_of(self.messages)

    @cached_property
    def topics(self) -> list[str]:
        if self._sole_topic is not None:
            return [self._sole_topic] * len(self)
        return list(map(_Record.topic, self.messages))

    @cached_property
    def partitions(self) -> list[int]:
        return list(map(_Record.partition, self.messages))

    @cached_property
    def timestamps(self) -> Times:
        stamps = map(itemgetter(1), map(_Record.timestamp, self.messages))
        return np.fromiter(stamps, np.int64, len(self))

    @cached_property
    def runs(self) -> list[Run]:
        if not self.messages:
            return []
        numbers = np.fromiter(map(_Record.partition, self.messages), np.int32, len(self))
        edges = {*np.flatnonzero(run_starts(numbers)).tolist(), len(self)}
        if self._sole_topic is None:
            edges.update(accumulate(len(list(equal)) for _, equal in groupby(self.topics)))
        return [
            Run(Partition(_Record.topic(self.messages[start]), numbers.item(start)), start, stop)
            for start, stop in pairwise(sorted(edges))
        ]

    def offset(self, index: int) -> int:
        offset: int = _Record.offset(self.messages[index])
        return offset

    def index_of(self, offset: int, start: int, stop: int) -> int:
        """Where the records at or past an offset begin, within one run."""
        return bisect_left(self.messages, offset, start, stop, key=_Record.offset)

    def last_of_each(self) -> dict[Partition, Message]:
        return {run.partition: self.messages[run.stop - 1] for run in self.runs}

    def next_offsets(self) -> dict[Partition, int]:
        return {run.partition: self.offset(run.stop - 1) + 1 for run in self.runs}

    def by_partition(self) -> "MessageBatch":
        """With one run for each partition, since every run has a fixed cost."""
        messages: list[Message] = []
        runs = []
        for partition, own in groupby(sorted(self.runs), itemgetter(0)):
            first = len(messages)
            for _, start, stop in own:
                messages += self.messages[start:stop]
            runs.append(Run(partition, first, len(messages)))
        batch = MessageBatch(messages, self._sole_topic)
        batch.runs = runs
        return batch

    def select(self, runs: Sequence[Run]) -> "MessageBatch":
        """The runs are in order, and do not overlap."""
        if sum(run.stop - run.start for run in runs) == len(self):
            return self
        messages = [message for _, start, stop in runs for message in self.messages[start:stop]]
        return MessageBatch(messages, self._sole_topic)

    def part(self, start: int, stop: int) -> "MessageBatch":
        if stop - start == len(self):
            return self
        return MessageBatch(self.messages[start:stop], self._sole_topic)


def headers_of(messages: Sequence[Message]) -> list[Headers | None]:
    """A record with a header whose name is not UTF-8 reads as having no headers."""
    headers: list[Any] = []
    # Through `map`, since a direct call can return a half-built list in place of raising.
    pending = map(Message.headers, messages)
    while len(headers) < len(messages):
        try:
            headers.extend(pending)
        except (SystemError, UnicodeDecodeError):
            # The message keeps that list, and looking into it crashes the interpreter.
            messages[len(headers)].set_headers([])
            headers.append(None)
    return headers
