"""The service's loop, from start to stop and through reloads.

`Runner.step` is one turn of it, and shows the whole path of a record: it is fetched, counted and
stored, and on a later turn read back from the store and published.
"""

import logging
from collections import defaultdict
from collections.abc import Callable, Collection, Sequence
from contextlib import ExitStack, closing
from dataclasses import dataclass, replace
from functools import partial
from typing import Literal

from consumer.config.specs import Config
from consumer.extract.extractor import Extractor
from consumer.kafka.confluent import ConfluentKafka
from consumer.kafka.interface import Kafka
from consumer.query.snapshot import IngestMetrics, PublishedState, SnapshotBuilder
from consumer.runtime import (
    MINUTE,
    SECOND,
    Clocks,
    SketchwatchError,
    StartOverError,
    Timer,
    UnavailableError,
)
from consumer.service.allocator import GrowthWatch, release_free_memory
from consumer.service.inspection import change_lines
from consumer.service.processor import Assignor, GroupAssignor, StandaloneAssignor, StreamProcessor
from consumer.state import v1
from consumer.state.checkpoint import CheckpointIndex, PartKey
from consumer.state.identity import plan_on_state
from consumer.state.sqlite import FolderStore
from consumer.state.store import Store
from consumer.state.topic import TopicStore
from consumer.state.topic_settings import prepare
from consumer.windows.plan import RingId, StreamPlan, longest_keep

log = logging.getLogger(__name__)

Role = Literal["all", "ingest", "serve"]

_IDLE_SECONDS = 0.05
_RETRY_SECONDS = 0.3
_REPLAN_EVERY = 5 * SECOND
_REAL_TIME = Clocks()


@dataclass
class Requests:
    """Signal handlers only set these, since an exception inside a poll would lose its batch."""

    stop: bool = False
    reload: bool = False


class Runner:
    """The runner drives one instance: it ingests records, serves the stored state, or does both."""

    def __init__(
        self,
        published: PublishedState,
        role: Role,
        requests: Requests,
        reload: Callable[[], Config] | None,
        on_ready: Callable[[], None],
        clocks: Clocks = _REAL_TIME,
        connect: Callable[[Config], Kafka] = ConfluentKafka,
    ) -> None:
        self._published, self._role, self._requests = published, role, requests
        self._reload, self._on_ready = reload, on_ready
        self._clocks, self._connect = clocks, connect
        self._config = published.config
        self._kafka = connect(self._config)
        self._metrics = IngestMetrics(checkpoint_time=clocks.wall())
        self._growth_watch = GrowthWatch(clocks.steady)
        # `restore` fills these in, and `close` clears them again.
        self._opened = ExitStack()
        self._store: Store | None = None
        self._assignor: Assignor | None = None
        self._index = CheckpointIndex()
        self._plan_watch: _PlanWatch | None = None
        self._builder: SnapshotBuilder | None = None
        self._processor: StreamProcessor | None = None
        self._refresh_timer = Timer(0, clocks.steady)
        self._has_changes = self._is_ready = False

    def run(self) -> None:
        """Turns the loop until a stop is requested, and then takes a last checkpoint."""
        try:
            while not self._requests.stop:
                self.step()
            self.finish()
        finally:
            self.close()

    def step(self) -> None:
        """Does one turn of the loop. It blocks briefly when there is nothing to do."""
        self._published.beat()
        if self._requests.reload:
            self._requests.reload = False
            self._try_reload()
        try:
            if self._plan_watch is not None or self.restore():
                self._read_back()
                self._publish_if_due()
            if processor := self._processor:
                processor.tick_and_commit_if_due()
                for fetched in processor.fetcher.poll():
                    processor.count(fetched)
                self._growth_watch.release_if_grown()
            self._kafka.check_connections()
        except StartOverError as error:
            log.warning("%s. Starting again from the stored state.", error)
            self.close()
            self._kafka = self._connect(self._config)
        except UnavailableError as error:
            log.warning("%s", error)
            self.close()
            self._clocks.sleep(_RETRY_SECONDS)
        if not self._published.ready:  # later on, a refusal may well pass, and is only logged
            self._kafka.check_login()
            if self._is_ready:
                self._published.ready = True
                self._on_ready()

    def restore(self) -> bool:
        """Loads the stored state, and sets up ingesting and serving to go on from it.

        Returns False while the store is still being read, or if a stop is requested meanwhile.
        Raises UnavailableError while the state topic cannot be had.
        """
        config, clocks = self._config, self._clocks
        store = self._store = self._store or self._open_store()
        if (state := store.restore(_IDLE_SECONDS)) is None:
            return False
        index = self._index = state.index
        v1.upgrade(index, config, state.seed, clocks.wall())
        plans = plan_on_state(config, state.seed, index, clocks.wall())
        if index.partitions:
            log.info("\n".join(["Compared with the stored state:", *change_lines(plans, index)]))
        if self._role != "ingest":
            self._builder = SnapshotBuilder(plans, index, state.intact_since, config)
            for keys in _parts_by_ring(index, self._builder.rings):
                self._builder.add(state.parts(keys))
                self._builder.thin()
                release_free_memory()
                self._published.beat()
                if self._requests.stop:
                    return False
        log.info("Restored %d stored parts of panes.", len(index.sizes))
        self._published.config = config
        if self._assignor is not None:
            self._processor = StreamProcessor(
                config, plans, self._kafka, self._assignor, store, index, self._metrics, clocks
            )
            self._opened.callback(self._processor.fetcher.close)
        self._plan_watch = _PlanWatch(config, state.seed, plans, index, clocks)
        self._has_changes = True
        self._refresh_timer.set(0)
        return True

    def finish(self) -> None:
        """Takes a last checkpoint."""
        try:
            is_stored = self._processor is None or self._processor.finish()
        except StartOverError:
            is_stored = False
        if not is_stored:
            log.warning("The last records are not in a checkpoint. They will be read again.")

    def close(self) -> None:
        """Lets go of the store and the partitions. The next step restores the state anew."""
        if self._processor is not None:
            self._metrics = self._processor.metrics
        self._store = self._assignor = self._plan_watch = self._builder = self._processor = None
        self._index, self._is_ready = CheckpointIndex(), False
        self._opened.close()

    def _open_store(self) -> Store:
        """Opens the folder or the state topic, and an assignor if this instance ingests."""
        config, kafka, close_later = self._config, self._kafka, self._opened.enter_context
        if config.state.topic is None:
            folder = close_later(closing(FolderStore(config.state.path)))
            self._assignor = close_later(closing(StandaloneAssignor(kafka)))
            return folder
        ingests, serves = self._role != "serve", self._role != "ingest"
        topic = prepare(kafka.admin, config.state.topic, longest_keep(config), create=ingests)
        fence = None
        if ingests:
            member = kafka.group_member()
            self._assignor = close_later(closing(GroupAssignor(member)))
            fence = member.group_metadata
        store = TopicStore(kafka, topic, config, self._clocks, fence, keeps_parts=serves)
        return close_later(closing(store))

    def _read_back(self) -> None:
        """Takes in the checkpoints that this instance or another has stored since the last turn."""
        assert self._store is not None
        for checkpoint in self._store.changes(0 if self._processor else _IDLE_SECONDS):
            self._index.apply(checkpoint)
            if self._builder is not None:
                self._builder.add(checkpoint.parts)
            self._has_changes = True

    def _publish_if_due(self) -> None:
        """Gives the HTTP threads the counters, and a new snapshot if the stored state changed."""
        assert self._plan_watch is not None
        processor = self._processor
        if processor is not None:  # first, so that no scrape has windows ahead of its counters
            self._published.metrics = processor.metrics
        is_ready = processor is None or processor.is_ready
        has_become_ready = is_ready and not self._is_ready
        if self._has_changes and (has_become_ready or self._refresh_timer.is_due):
            self._has_changes = False
            if self._config.state.topic is not None:
                self._plan_watch.check()
            # Many replicas commit at different moments, and one refresh can serve several.
            period = min(self._config.state.interval // 4, SECOND)
            with self._refresh_timer.turn(period, rest=3 if processor else 0):
                if self._builder is not None:
                    self._published.publish(self._builder.build(self._clocks.wall()))
            release_free_memory()
        self._is_ready = is_ready

    def _try_reload(self) -> None:
        """Reloads the configuration file, or logs why it cannot and keeps the old configuration."""
        if self._reload is None:
            log.warning("There is no file to reload.")
            return
        old = self._config
        try:
            read = self._reload()
            new = replace(
                read, http=old.http, state=replace(old.state, interval=read.state.interval)
            )
            kafka = self._try_out(new)
        except SketchwatchError as error:
            log.error("The old configuration stays.\n%s", error, extra={"always": True})
            self._published.last_reload_successful = False
            return
        self._published.last_reload_successful = True
        if new != read:
            log.warning("Changes to http, and to where state is kept, take a restart.")
        log.info("Reloading the configuration.")
        self.finish()
        self.close()
        self._config, self._kafka = new, kafka

    def _try_out(self, config: Config) -> Kafka:
        """Connects with a configuration, or raises what would keep it from starting."""
        for stream in config.streams:
            Extractor(stream, config)
        kafka = self._connect(config)
        try:
            kafka.admin.list_topics()
        finally:
            kafka.check_login()
        if config.state.topic is not None:
            prepare(kafka.admin, config.state.topic, longest_keep(config), create=False)
        return kafka


def _parts_by_ring(index: CheckpointIndex, wanted: Collection[RingId]) -> list[list[PartKey]]:
    """Returns the keys of stored pane data to load, in one list for each sketch and pane length.

    The largest comes first, so that it can be shrunk in memory before the others are loaded.
    """
    rings: defaultdict[RingId, list[PartKey]] = defaultdict(list)
    for key in index.sizes:
        if (ring := RingId(key.sketch, key.ring)) in wanted:
            rings[ring].append(key)
    return sorted(rings.values(), key=lambda keys: -sum(index.sizes[key] for key in keys))


class _PlanWatch:
    """This notices when another replica's configuration changes which stored state to use."""

    def __init__(
        self,
        config: Config,
        seed: int,
        plans: Sequence[StreamPlan],
        index: CheckpointIndex,
        clocks: Clocks,
    ) -> None:
        self._replan, self._now = partial(plan_on_state, config, seed, index), clocks.wall
        self._rings = _rings_of(plans)
        self._sketches = {(stream, ring.sketch) for stream, ring in self._rings}
        self._timer = Timer(_REPLAN_EVERY, clocks.steady)
        # A replica with shorter windows raises floors for as long as it runs. Each time that
        # calls for a new ring, so those alone start this one over only once a minute.
        self._new_rings_timer = Timer(MINUTE, clocks.steady)

    def check(self) -> None:
        """Raises StartOverError if another replica has changed which stored panes to use."""
        if not self._timer.is_due:
            return
        self._timer.set(_REPLAN_EVERY)
        new = _rings_of(self._replan(self._now())) - self._rings
        has_new_sketch = any((stream, ring.sketch) not in self._sketches for stream, ring in new)
        if has_new_sketch or (new and self._new_rings_timer.is_due):
            raise StartOverError("Another configuration has changed the stored state")


def _rings_of(plans: Sequence[StreamPlan]) -> set[tuple[str, RingId]]:
    """Returns every ring (a sketch's panes of one length) in use, each with its stream's id."""
    return {(plan.id, ring) for plan in plans for ring in plan.rings}
