"""One seeded run: traffic, faults, and the checks on the way and at the end."""

import json
import logging
import random
import sqlite3
import tempfile
from contextlib import ExitStack, contextmanager
from unittest import mock

from consumer.query.snapshot import SnapshotBuilder
from consumer.runtime import MINUTE, PRESENT, SECOND, UnavailableError
from consumer.state.checkpoint import GapReason, Partition
from consumer.state.sqlite import Database
from tests.integration.simulation import edits, faults
from tests.integration.simulation.model import PASSING, Model, Produced, promise
from tests.support.memory_kafka import MemoryCluster
from tests.support.memory_kafka.service import Deployment

FAULTS_A_RUN = 20
RECOVERY = 30 * SECOND
STORED_PARTS = 3000


class World:
    def __init__(self, seed, folder):
        self.chance = random.Random(seed)
        self.cluster = MemoryCluster(has_topic_ids=seed % 5 != 4)
        self.clock = self.cluster.clock
        self.is_shared = seed % 2 == 1
        self.deployment = Deployment(self.cluster, None if self.is_shared else folder, "2s")
        self.nodes = self.deployment.nodes
        self.model = Model()
        self.streams = edits.FIRST_FILE
        self.files = [edits.FIRST_FILE]
        self.excuses = set()
        """The lasting gaps that the faults so far can explain."""
        self.traps = []
        """(node, calls, action): the action is taken at the node's next call of those."""
        self.flaky_until = 0
        self.undoing = []
        """(time, action)"""
        self.frozen = set()
        self.producing = True
        self.story = []
        self._stepping = []

    def run(self, count=FAULTS_A_RUN, only=None):
        """Draws `count` faults, from `only` if that is given."""
        choices = only or (faults.REPLICAS if self.is_shared else faults.SINGLE)
        self.cluster.create_topic(3, name="orders")
        self.cluster.create_topic(1, name="logs.0")
        self.cluster.create_topic(2, {"cleanup.policy": "compact"}, name="users")
        self.pass_time(self.chance.choice([0, 5, 40]) * SECOND)
        for node in self.nodes:
            node.config = self.deployment.config(self.streams)
            node.on_connect = lambda kafka, node=node: self._wire(node, kafka)
            node.start()
        for number in range(count):
            fault = self.chance.choice(choices)
            self.story.append(f"{self.clock.elapsed / 1000:.1f} s: {fault.__name__}")
            fault(self)
            self.pass_time(self.chance.choice([0, 1, 2, 4, 8]) * SECOND)
            if number == count // 2:
                self.recover()
        self.recover()
        if only is None:
            self._edit_with_nothing_left_in_kafka()
        self._check_agreement()

    def later(self, seconds, action):
        self.undoing.append((self.clock.elapsed + seconds * SECOND, action))

    def pass_time(self, duration):
        end = self.clock.elapsed + duration
        while self.clock.elapsed < end:
            for entry in [entry for entry in self.undoing if entry[0] <= self.clock.elapsed]:
                self.undoing.remove(entry)
                entry[1]()
            if self.producing:
                self.produce(self.chance.randrange(4))
            for node in self.nodes:
                if node.runner and node not in self._stepping and node not in self.frozen:
                    self.as_process(node, node.runner.step)
            self.clock.sleep(self.chance.choice([0.05, 0.2, 0.5]))

    def as_process(self, node, work):
        self._stepping.append(node)
        try:
            work()
        except faults.Crash:
            self.kill(node)
        finally:
            self._stepping.remove(node)

    def kill(self, node):
        node.kill()
        self.restart_later(node)

    def restart_later(self, node):
        self.later(self.chance.choice([0, 1, 5, 15]), lambda: node.runner or node.start())

    def produce(self, count, transaction=None):
        chance, topics = self.chance, [t for t in self.cluster.topics if t != "state"]
        for _ in range(count if topics else 0):
            topic = chance.choice(topics)
            partition = Partition(topic, chance.randrange(len(self.cluster.topics[topic].logs)))
            fields = {"key": f"key-{chance.randrange(5)}", "user": f"user-{chance.randrange(7)}"}
            record = {
                "key": fields["key"],
                "value": json.dumps({"user": fields["user"], "zone": chance.choice("ab")}),
                "partition": partition.number,
                "timestamp": self.clock.now - chance.choice([0, 0, 0, 3 * SECOND]),
            }
            [stored] = self.cluster.produce(topic, [record], transaction)
            self.model.records.append(Produced(partition, stored, self.clock.now, fields))

    def delete_topic(self, topic):
        self.cluster.delete_topic(topic)
        for record in self.model.records:
            if record.partition.topic == topic and record.at > self.clock.now - 2 * PRESENT:
                record.is_owed = False

    def recover(self):
        """Once faults end, every window soon follows the present, and only excused gaps stay."""
        while self.undoing:
            self.pass_time(SECOND)
        self.traps, self.flaky_until = [], 0
        self.pass_time(SECOND)
        for node in (node for node in self.nodes if not node.has_reloaded):
            node.reload(node.config)  # Kafka did not answer the first time
        for patience in (RECOVERY, 2 * MINUTE):
            deadline = self.clock.elapsed + patience
            while (trouble := self._trouble(patience > RECOVERY)) and self.clock.elapsed < deadline:
                self.pass_time(2 * SECOND)
            promise(not trouble, f"{trouble}, {patience // SECOND} s after the last fault")

    def _trouble(self, looks_at_gaps):
        for node in (node for node in self.nodes if node.role != "ingest"):
            if not node.published.snapshot.windows:
                return "nothing is shown"
            for view in node.published.snapshot.windows:
                where, gaps = f"{view.sketch.name} over {view.name}", set(view.span.gaps)
                # After an edit, a replica may take a minute to feed a ring that another has begun.
                may_lag = GapReason.NOT_READ in gaps and not looks_at_gaps
                if self.clock.now - view.span.whole_until > PRESENT and not may_lag:
                    return f"{where} lags"
                if looks_at_gaps and (gaps & PASSING or gaps - self.excuses):
                    return f"{where} has the gaps {sorted(map(str, gaps))}"
        return None

    def _edit_with_nothing_left_in_kafka(self):
        """What a complete window showed before an edit can now survive only in the state."""
        self.producing = False
        self.pass_time(8 * SECOND)
        reader = self.nodes[0]
        counted = self.model.counted(reader.published.snapshot, reader.published.config)
        for name, topic in self.cluster.topics.items():
            for number, log in enumerate(topic.logs if name != "state" else ()):
                self.cluster.delete_records(name, log.end, number)
        self.excuses.add(GapReason.RETENTION)
        self.producing = True
        self.story.append(f"{self.clock.elapsed / 1000:.1f} s: edit after retention")
        faults.edit(self, edits.KEEPING)
        self.recover()
        self.pass_time(4 * SECOND)
        self.model.check_survival(counted, reader.published.snapshot)

    def _check_agreement(self):
        """Any serving replica has the whole answer, and the stored state has not piled up."""
        self.producing = False
        self.pass_time(PRESENT)
        shown = {}
        for node in (node for node in self.nodes if node.role != "ingest"):
            for view in node.published.snapshot.windows:
                figures = [(dict(group.labels), group.result) for group in view.results(100)]
                moment = view.stream, view.sketch.name, view.name, view.span
                promise(
                    shown.setdefault(moment, figures) == figures, f"replicas differ on {moment}"
                )

    def _wire(self, node, kafka):
        kafka.on_call = lambda name: self._on_call(node, name)
        kafka.batch_limit = lambda _: self.chance.choice([1, 3, 20, 2000, 2000, 2000])
        kafka.answer_delay = lambda: self.chance.choice([0, 500, 5000]) if self._is_flaky else 0

    @property
    def _is_flaky(self):
        return self.clock.elapsed < self.flaky_until

    def _on_call(self, node, name):
        for trap in self.traps:
            if trap[0] is node and name in trap[1] and self._stepping[-1:] == [node]:
                self.traps.remove(trap)
                trap[2]()
                return
        if self._is_flaky and name != "send" and self.chance.random() < 0.2:
            raise UnavailableError(f"No answer to {name}")

    def on_write(self, write, database, entries):
        """The folder's store is reached through the same traps as the topic's."""
        node = self._stepping[-1]
        try:
            self._on_call(node, "commit")
            write(database, entries)
            self._on_call(node, "committed")
        except UnavailableError as error:
            raise sqlite3.OperationalError("disk I/O error") from error

    def on_build(self, builder, snapshot):
        plans, index = builder._streams, builder._index
        self.model.check(snapshot, plans, index)
        self.model.check_against_offsets(
            snapshot, plans, index, {p.topic for p in index.partitions}
        )
        promise(len(index.sizes) <= STORED_PARTS, f"{len(index.sizes)} parts are stored")
        # A stream that was never stored has no watermark yet, by which its panes could expire.
        started = [plan for plan in plans if plan.id in index.streams]
        for sketch in (sketch for plan in started for sketch in plan.sketches):
            panes = sum(map(len, builder._stores[sketch.id]._rings.values()))
            most = sum(
                ring.pane_count + max(8, 16 * SECOND // ring.length) for ring in sketch.layout.rings
            )
            most += 60 * sum(bool(ring.widened_at) for ring in sketch.layout.rings)  # the old ones
            lagging = any(self.clock.now - v.span.whole_until > PRESENT for v in snapshot.windows)
            promise(lagging or panes <= most, f"{sketch.spec.name} holds {panes} panes")
        return snapshot


@contextmanager
def world_of(seed):
    """With nothing left to chance but the seed."""
    write, build, ids = Database.write, SnapshotBuilder.build, random.Random(seed)
    with ExitStack() as stack:
        world = World(seed, stack.enter_context(tempfile.TemporaryDirectory()))
        for target, name, stand_in in [
            (Database, "write", lambda *call: world.on_write(write, *call)),
            (SnapshotBuilder, "build", lambda own, now: world.on_build(own, build(own, now))),
        ]:
            stack.enter_context(mock.patch.object(target, name, stand_in))
        stack.enter_context(mock.patch("secrets.token_hex", lambda size: ids.randbytes(size).hex()))
        stack.enter_context(mock.patch("secrets.randbits", ids.getrandbits))
        stack.enter_context(mock.patch("consumer.service.runner.release_free_memory", lambda: None))
        stack.callback(lambda: [node.kill() for node in world.nodes])
        yield world


def simulate(seed, count=FAULTS_A_RUN, only=None, log=False):
    """Returns how often a complete window was checked against records that it owed."""
    with world_of(seed) as world:
        logging.disable(logging.NOTSET if log else logging.CRITICAL)
        try:
            world.run(count, only)
        except Exception as error:
            error.add_note("\n".join([*world.story, f"{world.clock.elapsed / 1000:.1f} s: failed"]))
            error.add_note(f"To replay it: python -m tests.integration.simulation --seed {seed}")
            raise
        finally:
            logging.disable(logging.NOTSET)
        return world.model.complete_windows
