"""Visits cover what they should, and bounds that count them hold for any order of the keys."""

import random

import numpy as np
import pytest

from consumer.kafka.sampler import Visitor, plan_visits
from consumer.state.checkpoint import Partition
from consumer.types.base import Sampling
from tests.support.memory_kafka.clients import MemoryKafka

SIZE = 400_000
ONE = Partition("t", 0)


def test_quiet_topics_are_read_completely_and_busy_ones_share_the_rest():
    sizes = {"quiet": 2000, "busy": 500_000, "busier": 5_000_000}
    unread = {Partition(t, n): range(7, 7 + size) for t, size in sizes.items() for n in range(2)}
    visits = list(plan_visits(unread, rate=1000, seconds=24))

    read = {t: sum(len(v.run) for v in visits if v.partition.topic == t) for t in sizes}
    assert read["quiet"] == 4000
    assert 9000 < read["busy"] <= 10_000
    assert 9000 < read["busier"] <= 10_000
    for partition, offsets in unread.items():
        strata = [visit.stratum for visit in visits if visit.partition == partition]
        assert [each.start for each in strata] == [7, *(each.stop for each in strata[:-1])]
        assert strata[-1].stop == offsets.stop


@pytest.mark.parametrize(("batch", "most_visits"), [(100, 200), (2000, 25)])
def test_visits_to_large_batches_are_fewer_and_longer(memory, batch, most_visits):
    memory.create_topic(1, name="t")
    memory.produce("t", ["{}"] * 60_000)
    kafka = MemoryKafka(memory, "group")
    kafka.batch_limit = lambda topic: batch
    visitor = Visitor(kafka, memory.clock.clocks)
    visitor.plan(plan_visits({ONE: range(60_000)}, rate=20_000, seconds=1))
    visits = []
    while visitor.planned:
        visits += visitor.poll(0.05).visits.values()
    assert most_visits / 2 < len(visits) <= most_visits
    assert sum(len(visit.stratum) for visit in visits) == 60_000
    assert sum(len(visit.run) for visit in visits) == pytest.approx(20_000, rel=0.1)


def hits(pattern, share, draw):
    """Returns which records have the key."""
    places = np.arange(SIZE)
    if pattern == "mixed":
        return draw.random(SIZE) < share
    if pattern == "bursty":
        return (draw.random(SIZE) < share)[places // 700]
    period = {"periodic": SIZE // 40, "alternating": 100}[pattern]  # in step with strata, or runs
    return places % period < share * period


@pytest.mark.parametrize("pattern", ["mixed", "bursty", "periodic", "alternating"])
@pytest.mark.parametrize(("share", "visits"), [(0.3, 8), (0.3, 40), (0.02, 40), (0.95, 40)])
def test_bounds_hold_99_times_in_100(pattern, share, visits):
    random.seed(1)
    before = [0, *np.cumsum(hits(pattern, share, np.random.default_rng(1))).tolist()]
    truth, misses = before[-1], 0
    for _ in range(500):
        planned = list(plan_visits({ONE: range(SIZE)}, rate=1000, seconds=visits / 10))
        count = sum(
            (before[v.run.stop] - before[v.run.start]) * len(v.stratum) / len(v.run)
            for v in planned
        )
        stratum = max(len(visit.stratum) for visit in planned)
        sampling = Sampling(SIZE - 100 * visits, SIZE, stratum, stratum)
        holds = sampling.least(count) <= truth <= sampling.most(count)
        misses += not holds or sampling.least_share(count / SIZE, SIZE) > truth / SIZE
    assert len(planned) == visits
    assert misses <= 5
