"""Keeps asking Kafka which partitions there are and where they end, and never waits for it."""

import logging
from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

from consumer.config.specs import Config
from consumer.kafka.interface import NO_TOPIC_ID, Kafka, Topic, TopicListing
from consumer.runtime import SECOND, Clocks, PolledCall, Timer, UnavailableError
from consumer.state.checkpoint import Partition, partitions_of

log = logging.getLogger(__name__)

_PERIODS_BETWEEN_LISTINGS = 10  # a listing is heavy on a large cluster


@dataclass(frozen=True)
class ClusterMetadata:
    """This is what Kafka said, at one time, of the topics that the streams read."""

    time: int
    """This time was taken before asking, so a partition that is not here was made later."""
    cluster_id: str
    asked: Collection[str]
    """Only these topics were asked about. Others may exist, since all are listed less often."""
    topics: Mapping[str, Topic]
    streams: Mapping[str, dict[str, int]]
    """Each stream has its topics' partition counts here, with 0 for a topic that cannot be seen."""

    def partitions(self) -> tuple[Partition, ...]:
        return partitions_of({name: topic.partitions for name, topic in self.topics.items()})

    def by_leader(self, partitions: Iterable[Partition]) -> dict[int, list[Partition]]:
        """Returns the partitions by leader, so that a broker that is down holds up no other."""
        led: defaultdict[int, list[Partition]] = defaultdict(list)
        for partition in sorted(partitions):
            if (leader := self.topics[partition.topic].leaders[partition.number]) is not None:
                led[leader].append(partition)
        return led


class EndOffset(NamedTuple):
    offset: int
    time: int
    """This time was taken before asking, so every record written by then lies before the offset."""
    topic_id: str


class MetadataPoller:
    """The poller holds Kafka's latest answers, in `metadata` and `ends`."""

    def __init__(self, config: Config, kafka: Kafka, clocks: Clocks) -> None:
        self._config, self._kafka, self._clock = config, kafka, clocks.wall
        self._period = min(max(config.state.interval // 5, 100), 2 * SECOND)
        self._named = {topic for stream in config.streams for topic in stream.named_topics}
        self._listing = TopicListing("", frozenset())
        self._timer, self._listing_timer = Timer(0, clocks.steady), Timer(0, clocks.steady)
        self._describing = PolledCall[ClusterMetadata](kafka.in_background)
        self._asking_leaders: defaultdict[int, PolledCall[dict[Partition, EndOffset | None]]]
        self._asking_leaders = defaultdict(lambda: PolledCall(kafka.in_background))
        self._failures = 0
        self.metadata: ClusterMetadata | None = None
        """This is None until Kafka first answers."""
        self.ends: dict[Partition, EndOffset] = {}
        """This leaves out the partitions whose leader did not answer when it was last asked."""

    @property
    def is_failing(self) -> bool:
        return self._failures > 1

    def poll(self, partitions: Collection[Partition], topics: Collection[str]) -> None:
        """Takes in the topic metadata and end offsets that have come, and asks again if due.

        It asks for the ends of `partitions`, and for `topics` whether or not they were listed.
        """
        self._take_answers()
        if not self._timer.is_due:
            return
        self._timer.set(self._period)
        self._describing.start(partial(self.describe, topics))
        if self.metadata is not None:
            self._ask_for_ends(self.metadata, partitions)

    def _take_answers(self) -> None:
        """Updates `metadata` and `ends` from the background calls that have ended."""
        try:
            if metadata := self._describing.collect():
                self.metadata, self._failures = metadata, 0
        except UnavailableError as error:
            self._failures += 1
            self._listing_timer.set(0)
            log.warning("%s", error)
        for asking in self._asking_leaders.values():
            for partition, end in (asking.collect() or {}).items():
                if end is None:
                    self.ends.pop(partition, None)
                else:
                    self.ends[partition] = end

    def _ask_for_ends(self, metadata: ClusterMetadata, partitions: Collection[Partition]) -> None:
        """Asks each leader where its partitions end, and forgets the ends of all others."""
        by_leader = metadata.by_leader(set(partitions).intersection(metadata.partitions()))
        self.ends = {p: self.ends[p] for led in by_leader.values() for p in led if p in self.ends}
        for leader, led in by_leader.items():
            self._asking_leaders[leader].start(partial(self._ends, metadata, led))

    def _ends(
        self, metadata: ClusterMetadata, partitions: list[Partition]
    ) -> dict[Partition, EndOffset | None]:
        """Returns where one leader's partitions end, or None for those that it does not tell."""
        now = self._clock()
        offsets = self._kafka.admin.end_offsets(partitions)
        if silent := [partition for partition in partitions if partition not in offsets]:
            log.warning("The leader of %s does not answer. Windows wait for it.", silent[0])
        return {
            p: EndOffset(offsets[p], now, metadata.topics[p.topic].id) if p in offsets else None
            for p in partitions
        }

    def describe(self, expected: Collection[str]) -> ClusterMetadata:
        """Asks Kafka about the streams' topics, the `expected` ones too, and waits for it."""
        config, admin = self._config, self._kafka.admin
        if self._listing_timer.is_due:
            self._listing = admin.list_topics()
            self._listing_timer.set(_PERIODS_BETWEEN_LISTINGS * self._period)
        before = self.metadata.topics if self.metadata else {}
        known = {*self._listing.names, *expected, *before}
        names = {name for stream in config.streams for name in config.topics_of(stream, known)}
        now = self._clock()
        found, denied = admin.describe_topics(names)
        for name in sorted(denied):
            log.error("Not permitted to see topic %s. Grant Describe and Read on it.", name)
        for name in sorted((names & self._named) - found.keys() - denied):
            log.warning("Topic %s does not exist. It will be read when it does.", name)
        topics = {
            name: _with_known_partitions(topic, before.get(name)) for name, topic in found.items()
        }
        streams = {
            stream.name: {
                name: topics[name].partitions if name in topics else 0
                for name in config.topics_of(stream, topics)
            }
            for stream in config.streams
        }
        for name, matching in streams.items():
            if not matching:
                log.warning("No topic matches stream %s yet.", name)
        return ClusterMetadata(now, self._listing.cluster_id, names, topics, streams)


def _with_known_partitions(topic: Topic, before: Topic | None) -> Topic:
    """Adds partitions that were seen before, since a broker may not have heard of the newest."""
    if before is None or before.id != topic.id or topic.id == NO_TOPIC_ID:
        return topic
    return Topic(topic.id, topic.leaders + before.leaders[topic.partitions :])
