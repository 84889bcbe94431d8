"""The promises hold through seeded faults, and the simulation notices when a rule is broken."""

import itertools
import random
from types import SimpleNamespace

import pytest
from msgspec.structs import replace

from consumer.query.panes import PaneStore
from consumer.service import partitions, task
from consumer.state import topic
from consumer.windows import writer
from tests.integration.simulation import faults
from tests.integration.simulation.edits import FIRST_FILE
from tests.integration.simulation.model import BrokenPromiseError
from tests.integration.simulation.world import simulate
from tests.support.memory_kafka.clients import MemoryAdmin, MemoryProducer


@pytest.mark.parametrize("seed", [*range(7), 13, 17])
def test_the_promises_hold(seed):
    assert simulate(seed) > 0


def silent_leader_gives_minus_1001(patch):
    def end_offsets(admin, asked, committed=False):
        return dict.fromkeys(asked, -1001) | admin.offsets(
            "end_offsets", asked, lambda _, log: log.end
        )

    patch.setattr(MemoryAdmin, "end_offsets", end_offsets)


def writers_outlive_a_failed_commit(patch):
    abort = task.StreamTask.abort

    def keep_writers(self):
        writers = self._writers
        abort(self)
        self._writers = writers

    patch.setattr(task.StreamTask, "abort", keep_writers)


def commits_carry_no_offsets(patch):
    send = MemoryProducer.send_offsets
    patch.setattr(MemoryProducer, "send_offsets", lambda self, _, member: send(self, {}, member))


def offsets_are_sent_before_the_records(patch):
    send, commit = MemoryProducer.send, MemoryProducer.commit
    patch.setattr(MemoryProducer, "send", lambda self, held: setattr(self, "held", list(held)))
    patch.setattr(MemoryProducer, "commit", lambda self: (send(self, self.held), commit(self)))


def a_new_owner_does_not_catch_up(patch):
    patch.setattr(topic.TopicStore, "catch_up", lambda self: None)


def part_keys_are_used_again(patch):
    patch.setattr(writer, "itertools", SimpleNamespace(count=lambda: itertools.repeat(0)))


def group_offsets_are_believed(patch):
    start = partitions.PartitionManager._start

    def from_the_group(self, partition, checkpoint, end):
        offset = self._kafka.cluster.groups["sketchwatch"].offsets.get(partition)
        if offset is not None and offset < checkpoint.committed_offset:
            streams = {
                id: replace(each, feeds=tuple(replace(feed, offset=offset) for feed in each.feeds))
                for id, each in checkpoint.streams.items()
            }
            position = replace(checkpoint.position, offset=offset)
            checkpoint = replace(checkpoint, position=position, streams=streams)
        start(self, partition, checkpoint, end)

    patch.setattr(partitions.PartitionManager, "_start", from_the_group)


def half_read_transactions_are_shown(patch):
    patch.setattr(topic.RecordCodec, "between_transactions", True)


def transactions_time_out_after_a_minute(patch):
    patch.setattr(topic, "TRANSACTION_TIMEOUT", 60_000)


def readers_keep_old_panes(patch):
    patch.setattr(PaneStore, "expire", lambda self, watermark: None)


def each_replica_picks_a_seed(patch):
    seeds = random.Random(0)
    patch.setattr(topic, "_seed", lambda _: seeds.getrandbits(56))


def each_replica_keeps_its_seed(patch):
    each_replica_picks_a_seed(patch)
    patch.setattr(topic.TopicStore, "_check_seed", lambda _: None)


def nothing_happens(world):
    pass


def test_replicas_that_begin_with_different_seeds_come_to_agree(monkeypatch):
    each_replica_picks_a_seed(monkeypatch)
    assert simulate(1, count=2, only=[nothing_happens]) > 0


def a_commit_fails(world):
    """Panes of `5m` outlast several checkpoints, so that a writer remembers their parts."""
    if world.streams is FIRST_FILE:
        faults.roll_out(world, {"main": FIRST_FILE["main"] | {"windows": ["5m"]}})
        world.pass_time(12_000)
    faults.commit_gets_no_answer(world, ["commit"])


def the_reader_restarts(world):
    world.pass_time(6000)
    if world.nodes[0].runner:
        world.kill(world.nodes[0])


def evicted_before_sending(world):
    """The pause outlasts the group's session, but not the transaction."""
    world.pass_time(4000)
    faults.freeze_within_a_commit(world, ["send"], pauses=[8])


def evicted_before_committing(world):
    world.pass_time(4000)
    faults.freeze_within_a_commit(world, ["commit"], pauses=[8])


def killed_before_committing(world):
    world.traps.append((world.nodes[-1], ["commit"], faults.crash))


def offsets_are_reset_at_a_restart(world):
    world.pass_time(4000)
    world.as_process(world.nodes[-1], world.nodes[-1].stop)
    faults.reset_group_offsets(world)
    world.restart_later(world.nodes[-1])


def a_minute_passes(world):
    world.pass_time(60_000)


# Each flaw meets only the fault that its rule guards against, so nearly any seed exposes it.
EXPOSED_BY = {
    silent_leader_gives_minus_1001: faults.silent_broker,
    writers_outlive_a_failed_commit: a_commit_fails,
    commits_carry_no_offsets: evicted_before_sending,
    offsets_are_sent_before_the_records: evicted_before_sending,
    a_new_owner_does_not_catch_up: evicted_before_committing,
    part_keys_are_used_again: the_reader_restarts,
    group_offsets_are_believed: offsets_are_reset_at_a_restart,
    half_read_transactions_are_shown: nothing_happens,
    transactions_time_out_after_a_minute: killed_before_committing,
    readers_keep_old_panes: a_minute_passes,
    each_replica_keeps_its_seed: nothing_happens,
}


@pytest.mark.parametrize("flaw", EXPOSED_BY, ids=lambda flaw: flaw.__name__)
def test_a_broken_rule_breaks_a_promise(monkeypatch, flaw):
    flaw(monkeypatch)
    with pytest.raises(BrokenPromiseError):
        for seed in range(1, 21, 2):  # odd seeds run replicas
            simulate(seed, count=6, only=[EXPOSED_BY[flaw]])
