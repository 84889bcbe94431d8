"""Reads a sample of partitions within a budget of records a second.

The unread offsets of a partition are cut into strata. Of each stratum one short run is read, at a
random place, and stands for all of it. That is a visit. Every offset of a stratum is as likely to
be read as any other, so weighted counts are unbiased whatever the order of the records.
"""

import math
import random
from collections import Counter, defaultdict, deque
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from functools import partial
from itertools import pairwise
from typing import NamedTuple

import numpy as np
from confluent_kafka import Message
from numpy.typing import NDArray

from consumer.config.specs import Selection
from consumer.kafka.interface import Admin, Consumer, Fetched, Kafka, MessageBatch, Timeline, Visit
from consumer.records import DOUBT, Indexes, Rows, Times
from consumer.runtime import DAY, HOUR, MINUTE, SECOND, Clocks, PolledCall, Timer
from consumer.state.checkpoint import Partition, Position

_RUN = 100
"""A visit reads this many offsets at most. Fewer would save little, as Kafka sends a batch."""
_BACKLOG_SECONDS = 30
"""A backlog gets the budget of this long at most, so that the windows do not wait for it."""

_ROUND_SECONDS = 5
_LEAST_VISITS_A_SECOND = 5
_VISITS_AT_ONCE = 24
_USUAL_SURPLUS = 150
_SURPLUS_KEPT, _HOLES_FADE = 0.98, 0.01  # with each visit
_VISIT_BYTES = 2**19
_BATCH_RECORDS, _BATCH_BYTES = 2000, 4 * 2**20
_POLL_SECONDS = 0.02
_PACING_SLACK = SECOND // 2
_STALLED_AFTER = SECOND
_RECENT, _OLDEST = 15 * SECOND, 400 * DAY


class Unread(NamedTuple):
    """A partition's offsets from `start` up to `stop` have yet to be read."""

    start: Position
    stop: int

    @property
    def offsets(self) -> range:
        return range(self.start.offset, self.stop)


def visit_at(partition: Partition, stratum: range, index: int, run: int) -> Visit:
    """Plans one sample of the range `stratum`: its block of `run` offsets that holds `index`."""
    first = index - index % run
    return Visit(partition, stratum[first : first + run], stratum, random.random())


def plan_visits(
    unread: Mapping[Partition, range], rate: float, seconds: float = _BACKLOG_SECONDS
) -> Iterator[Visit]:
    """Plans which offsets to read as a sample of `unread`, in about `seconds` at `rate` a second.

    Each visit is one short read that stands for a range of offsets. Quiet topics are read
    completely, and the others share the rest of the budget equally. Within a topic, each
    partition gets visits by its size, and at least one.
    """
    unread = {partition: offsets for partition, offsets in unread.items() if offsets}
    # Runs are shorter if the budget would allow few visits, or not one to each partition.
    most = min(rate / _LEAST_VISITS_A_SECOND, rate * _BACKLOG_SECONDS / max(len(unread), 1))
    run, budget = min(math.ceil(most), _RUN), rate * seconds
    topics: Counter[str] = Counter()
    for partition, offsets in unread.items():
        topics[partition.topic] += len(offsets)
    ratios = {}
    for rank, topic in enumerate(sorted(topics, key=topics.__getitem__)):
        taken = min(topics[topic], budget / (len(topics) - rank))
        ratios[topic], budget = taken / topics[topic], budget - taken
    for partition, offsets in unread.items():
        if (ratio := ratios[partition.topic]) == 1 or len(offsets) <= run:
            step = math.ceil(rate)  # in parts of a second, to keep the pace
            parts = (offsets[start : start + step] for start in range(0, len(offsets), step))
            yield from (Visit(partition, part, part) for part in parts)
            continue
        count = max(int(len(offsets) * ratio / run), 1)
        for start, stop in pairwise(len(offsets) * n // count for n in range(count + 1)):
            yield visit_at(partition, offsets[start:stop], random.randrange(stop - start), run)


@dataclass
class _UnderWay:
    """This gathers the records of one visit (a sample read) until all of them have come."""

    consumer: Consumer
    stall_timer: Timer
    """This is due if records are slow to come, as behind a lost leader or open transaction."""
    messages: list[Message] = field(default_factory=list)
    size: int = 0


class Visitor:
    """The visitor makes planned visits (sample reads): in order by partition, several at once."""

    def __init__(self, kafka: Kafka, clocks: Clocks) -> None:
        self._clock = clocks.steady
        self._for_runs = kafka.consumer(for_visits=True)
        self._for_ranges = kafka.consumer()
        """This consumer makes the visits that read all of their stratum."""
        self.planned: dict[Partition, deque[Visit]] = {}
        self._under_way: dict[Partition, _UnderWay] = {}
        self._waiting: dict[Partition, None] = {}
        """These partitions have planned visits and none under way. The first is next."""
        self.fetched_records = 0
        """This includes the records that came after a run, in the same producer batch."""
        self._surplus: defaultdict[str, float] = defaultdict(float)
        """About the most records that have lately come after a run, for each topic."""
        self._holes: defaultdict[str, float] = defaultdict(float)
        """About the largest share of offsets that recent visits found empty, for each topic."""
        self.rate = math.inf
        self.paid_until = 0.0
        """The records returned so far use up the budget of `rate` a second until this time."""

    @property
    def seconds_to_wait(self) -> float:
        """Returns how long the caller must wait before it polls again, to keep to the rate."""
        return max(self.paid_until - self._clock(), 0) / SECOND

    @property
    def is_busy(self) -> bool:
        """Returns whether any visit (a sample read) is waiting, or is running and not stalled."""
        return bool(self._waiting or self._moving())

    def plan(self, visits: Iterable[Visit]) -> None:
        """Queues visits, which are reads that each sample an offset range, for `poll` to make."""
        for visit in visits:
            self.planned.setdefault(visit.partition, deque()).append(visit)
            self._waiting[visit.partition] = None

    def cancel(self, partitions: Iterable[Partition]) -> None:
        """Drops these partitions' visits (sample reads), whether planned or under way."""
        for partition in partitions:
            self.planned.pop(partition, None)
            self._waiting.pop(partition, None)
            if under_way := self._under_way.pop(partition, None):
                under_way.consumer.unassign([partition])

    def close(self) -> None:
        self.cancel(list(self.planned))
        self._for_ranges.close()
        self._for_runs.close()

    def poll(self, timeout: float) -> Fetched:
        """Returns the records of the visits (sample reads) that end within `timeout` seconds.

        Each partition gives one at most. A sample is given only when all of it has come, so that no
        checkpoint falls within the range of offsets that it stands for.
        """
        deadline = Timer(round(timeout * SECOND), self._clock)
        done: dict[Partition, Visit] = {}
        messages: list[Message] = []
        size, polled = 0, Fetched(MessageBatch([]))
        self._begin(done)
        while self._under_way:
            for consumer in filter(lambda c: c.positions, (self._for_ranges, self._for_runs)):
                polled = consumer.poll(0 if deadline.is_due else _POLL_SECONDS)
                for visit, gathered in self._take(consumer, polled):
                    if before := done.get(visit.partition):  # a range comes in several parts
                        offsets = range(before.stratum.start, visit.stratum.stop)
                        visit = Visit(visit.partition, offsets, offsets)
                    done[visit.partition] = visit
                    messages += gathered.messages
                    size += gathered.size
                if polled.out_of_range or polled.denied:
                    break
            is_full = len(messages) >= _BATCH_RECORDS or size >= _BATCH_BYTES
            if is_full or deadline.is_due or polled.out_of_range or polled.denied:
                break
            self._begin(done)
        self.paid_until = max(self.paid_until, self._clock() - _PACING_SLACK)
        self.paid_until += len(messages) * SECOND / self.rate
        return polled._replace(
            records=MessageBatch(messages).by_partition(),
            starts={p: Position.at(visit.stratum.start) for p, visit in done.items()},
            ends={p: visit.stratum.stop for p, visit in done.items()},
            visits={p: visit for p, visit in done.items() if visit.is_sample},
        )

    def _moving(self) -> list[Visit]:
        """Returns the visits (sample reads) that are under way and have not stalled."""
        under_way = self._under_way.items()
        return [self.planned[p][0] for p, each in under_way if not each.stall_timer.is_due]

    def _begin(self, ended: Mapping[Partition, Visit]) -> None:
        """Starts the waiting visits (sample reads) that fit, but none in partitions in `ended`."""
        moving = self._moving()
        room = _VISITS_AT_ONCE - sum(visit.is_sample for visit in moving)
        # Each change of a consumer's partitions has a fixed cost, so several begin together.
        if room < _VISITS_AT_ONCE // 2:
            return
        records_left = self.rate - sum(len(visit.run) for visit in (*moving, *ended.values()))
        begun: dict[Consumer, dict[Partition, Position]] = {}
        for partition in self._waiting:
            if not room or records_left <= 0 or partition in ended:
                break
            visit, consumer = self._next_visit(partition), self._for_ranges
            records_left -= len(visit.run)
            if visit.is_sample:
                consumer = self._for_runs
                room -= 1
            begun.setdefault(consumer, {})[partition] = Position.at(visit.run.start)
            self._under_way[partition] = _UnderWay(consumer, Timer(_STALLED_AFTER, self._clock))
        for consumer, positions in begun.items():
            consumer.seek(consumer.positions | positions)
            for partition in positions:
                del self._waiting[partition]

    def _next_visit(self, partition: Partition) -> Visit:
        """Returns a partition's next visit (sample read), joining several if batches are large.

        Otherwise each short read would fetch a large producer batch, in all more than the log has.
        """
        planned = self.planned[partition]
        count = self._surplus[partition.topic] / _USUAL_SURPLUS
        count = min(count, self.rate / _RUN / _LEAST_VISITS_A_SECOND, len(planned))
        if count >= 2 and planned[0].is_sample and planned[0].stratum != planned[1].stratum:
            joined = [planned.popleft() for _ in range(int(count))]
            stratum = range(joined[0].stratum.start, joined[-1].stratum.stop)
            run = sum(len(visit.run) for visit in joined)
            visit = visit_at(partition, stratum, random.randrange(len(stratum)), run)
            planned.appendleft(visit._replace(timeline=joined[0].timeline))
        return planned[0]

    def _take(self, consumer: Consumer, polled: Fetched) -> Iterator[tuple[Visit, _UnderWay]]:
        """Gathers a poll's records for their visits (sample reads), and yields those that end."""
        batch, ended = polled.records, []
        self.fetched_records += len(batch)
        for partition, start, stop in batch.slices:
            wanted = self.planned[partition][0].run
            kept = batch.messages[start : batch.index_of(wanted.stop, start, stop)]
            if consumer is self._for_runs:
                earlier = _SURPLUS_KEPT * self._surplus[partition.topic]
                self._surplus[partition.topic] = max(stop - start - len(kept), earlier)
            self._under_way[partition].messages += kept
            self._under_way[partition].size += sum(map(len, kept))
        for partition in polled.starts:
            planned, under_way = self.planned[partition], self._under_way[partition]
            visit, reached = planned[0], consumer.positions[partition].offset
            read, rest = range(visit.run.start, reached), range(reached, visit.run.stop)
            if rest and not visit.is_sample:  # it may be long, so it is given as it comes
                planned[0] = Visit(partition, rest, rest)
                self._under_way[partition] = _UnderWay(consumer, Timer(_STALLED_AFTER, self._clock))
                yield Visit(partition, read, read), under_way
            elif not rest or under_way.size > _VISIT_BYTES:
                ended.append(partition)
                run, topic = read if rest else visit.run, partition.topic
                holes = 1 - len(under_way.messages) / len(run)
                self._holes[topic] = holes = max(holes, self._holes[topic] - _HOLES_FADE)
                yield visit._replace(run=run, holes=holes), under_way
        consumer.unassign(ended)
        for partition in ended:
            del self._under_way[partition]
            self.planned[partition].popleft()
            if self.planned[partition]:
                self._waiting[partition] = None
            else:
                del self.planned[partition]


class Sampler:
    """The sampler reads a sample of the unread offsets every few seconds, at `visitor.rate`."""

    def __init__(self, kafka: Kafka, clocks: Clocks) -> None:
        self._admin, self._clocks = kafka.admin, clocks
        self.visitor = Visitor(kafka, clocks)
        self._saved_seconds: float = _BACKLOG_SECONDS - _ROUND_SECONDS
        """Budget that earlier rounds did not use is saved, so that a burst can still be exact."""
        self._round_timer = Timer(0, clocks.steady)
        self._dating = PolledCall[dict[Partition, Timeline]](kafka.in_background)
        self._next_round: list[Visit] = []
        self._round_began = clocks.steady()

    @property
    def is_due(self) -> bool:
        """Returns whether there are samples to read, and the rate limit allows that now."""
        return bool(self.visitor.planned) and not self.visitor.seconds_to_wait

    def seek(self, unread: Mapping[Partition, Unread]) -> None:
        """Samples only the `unread` offsets from now on, and plans the next reads when due."""
        if (timelines := self._dating.collect()) is not None:
            self.visitor.plan(
                v._replace(timeline=timelines.get(v.partition)) for v in self._next_round
            )
        planned = self.visitor.planned
        self.visitor.cancel(
            [
                partition
                for partition, visits in planned.items()
                if partition not in unread
                or unread[partition].start.offset != visits[0].stratum.start
                or unread[partition].stop < visits[-1].stratum.stop
            ]
        )
        if self._round_timer.is_due and not (self.visitor.is_busy or self._dating.is_pending):
            self._begin_round({p: own for p, own in unread.items() if p not in planned})

    def _begin_round(self, unread: Mapping[Partition, Unread]) -> None:
        """Plans the next samples of `unread`. They wait for Kafka to tell any backlog's times."""
        if not (ranges := {p: own.offsets for p, own in unread.items() if own.offsets}):
            return
        now, rate = self._clocks.wall(), self.visitor.rate
        idle = (self._clocks.steady() - max(self.visitor.paid_until, self._round_began)) / SECOND
        seconds = min(self._saved_seconds + max(idle, _ROUND_SECONDS), _BACKLOG_SECONDS)
        self._next_round = visits = list(plan_visits(ranges, rate, seconds))
        self._saved_seconds = max(seconds - sum(len(visit.run) for visit in visits) / rate, 0)
        self._round_began = self._clocks.steady()
        self._round_timer.set(_ROUND_SECONDS * SECOND)
        sampled = {visit.partition for visit in visits if visit.is_sample}
        old = {p: ranges[p] for p in sampled if unread[p].start.stamp < now - _RECENT}
        self._dating.start(partial(_timelines, self._admin, old, now))


def _timelines(
    admin: Admin, unread: Mapping[Partition, range], now: int
) -> dict[Partition, Timeline]:
    """Asks Kafka which offsets each partition had at earlier times, to date a sampled backlog.

    The times are each minute of the last hour, which alerts judge, and then ever longer steps.
    """
    points = {partition: [(offsets.stop, now)] for partition, offsets in unread.items()}
    age, asked = _RECENT, list(unread)
    while asked and age < _OLDEST:
        found = admin.offsets_at(dict.fromkeys(asked, now - age))
        for partition, first in found.items():
            stop = unread[partition].stop
            if first is None or first.offset >= stop:
                points[partition].append((stop, now - age))
            else:
                points[partition] += [
                    (first.offset, min(first.timestamp, now)),
                    (first.offset, now - age),
                ]
        asked = [p for p in found if points[p][-1][0] > unread[p].start]
        if age < HOUR:
            age += (now - age - 1) % MINUTE + 1  # back to the start of a minute
        else:
            age += age // 2
    return {
        partition: Timeline(*np.array(sorted(own)).T)
        for partition, own in points.items()
        if own[-1][0] <= unread[partition].start
    }


class Weights:
    """Weights say how many records each one of a sampled batch stands for, and from which time."""

    def __init__(self, batch: MessageBatch, visits: Mapping[Partition, Visit]) -> None:
        self.scales = np.ones(len(batch))
        """Each is a whole number, and those of a run without holes add up to its stratum."""
        self.shifts: Times = np.zeros(len(batch), np.int64)
        """These spread the times of a run over those of its stratum."""
        self._slices = np.repeat(np.arange(len(batch.slices)), [b - a for _, a, b in batch.slices])
        self._strata, self._holes = np.zeros((2, len(batch.slices)))
        for number, (partition, start, stop) in enumerate(batch.slices):
            if visit := visits.get(partition):
                offsets = np.array([*map(batch.offset, range(start, stop))]) - visit.run.start
                scale = len(visit.stratum) / len(visit.run)
                edges = offsets * scale + visit.phase
                self.scales[start:stop] = np.floor(edges + scale) - np.floor(edges)
                self._strata[number], self._holes[number] = len(visit.stratum), visit.holes
                if visit.timeline:
                    places = visit.stratum.start + edges
                    self.shifts[start:stop] = _shifts(visit, places, batch.timestamps[start:stop])

    def applied(self, rows: Rows, origins: Indexes | None, selection: Selection) -> Rows:
        """Returns a sketch's input scaled up from the sample, with what its error bounds need."""
        of_rows = slice(None) if origins is None else origins
        slices, count = self._slices[of_rows], len(self._strata)
        read = np.ones(len(rows)) if rows.weights is None else rows.weights
        weights = read * self.scales[of_rows]
        # Offsets tell a partition's records exactly, but for those that hold no record.
        is_of_offsets = selection.counts_offsets and len(rows) <= len(self.scales)
        doubted = self._holes if is_of_offsets else self._strata > 0
        seen = np.bincount(slices, weights, count)
        mean = np.bincount(slices, read, count) / np.bincount(slices, None, count).clip(1)
        doubts = np.zeros(len(rows), DOUBT)
        doubts["unread"] = weights - read
        doubts["doubted"] = weights * (doubted > 0)[slices]
        doubts["heaviest"] = (seen * doubted)[slices]
        doubts["possible"] = (np.maximum(seen, mean * self._strata) * doubted)[slices]
        times = None if rows.times is None else rows.times + self.shifts[of_rows]
        return Rows(rows.keys, weights, rows.partners, rows.by, times, doubts)


def _shifts(visit: Visit, places: NDArray[np.float64], stamps: Times) -> Times | int:
    """Returns the shifts that spread a sample's timestamps over the time that it stands for."""
    assert visit.timeline is not None
    offsets, times = visit.timeline
    before = times[offsets.searchsorted(visit.run.start, "right") - 1]
    after = times[offsets.searchsorted(visit.run.stop)]
    stamp = int(stamps[len(stamps) // 2])
    if not before - MINUTE <= stamp <= after + MINUTE:  # the log is not in the order of time
        return 0
    # A record that is late among its neighbours stays so.
    typical = np.where(np.abs(stamps - stamp) > MINUTE, stamp, stamps)
    shifts: Times = np.interp(places, offsets, times).astype(np.int64) - typical
    return shifts
