"""The service from start to stop, through reloads."""

import ctypes
import logging
import mmap
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, closing
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Literal

import pyarrow as pa

from consumer.config.specs import Config
from consumer.extract.extractor import Extractor
from consumer.kafka.confluent import ConfluentKafka
from consumer.kafka.interface import Kafka
from consumer.query.snapshot import PublishedState, SnapshotBuilder
from consumer.runtime import (
    MINUTE,
    SECOND,
    Clock,
    Clocks,
    SketchwatchError,
    StartOverError,
    Timer,
    UnavailableError,
)
from consumer.service.inspection import change_lines
from consumer.service.metrics import MetricsRecorder
from consumer.service.processor import Assignor, GroupAssignor, StandaloneAssignor, StreamProcessor
from consumer.state.checkpoint import CheckpointIndex, PartKey
from consumer.state.identity import plan_on_state
from consumer.state.sqlite import FolderStore
from consumer.state.store import Store, StoredState
from consumer.state.topic import TopicStore
from consumer.state.topic_settings import prepare
from consumer.windows.plan import RingId, StreamPlan, reach

# Gives freed memory back to the system.

# Arrow's own allocator keeps tens of megabytes that `malloc_trim` cannot see.
pa.set_memory_pool(pa.system_memory_pool())
_trim = getattr(ctypes.CDLL(None), "malloc_trim", None)

_LOOK_EVERY = 200
_TOLERATED_GROWTH = 64 * 2**20


def release_free_memory() -> None:
    """glibc keeps the holes between live panes, and all that a backlog once took."""
    if _trim is not None:
        _trim(0)


class GrowthWatch:
    """Large records leave holes so fast that releasing them at each refresh is not enough."""

    def __init__(self, clock: Clock) -> None:
        self._timer = Timer(0, clock)
        self._least = 0

    def release_if_grown(self) -> None:
        if _trim is None or not self._timer.is_due:
            return
        self._timer.set(_LOOK_EVERY)
        self._least = min(self._least, resident := _resident_bytes())
        if resident > self._least + _TOLERATED_GROWTH:
            release_free_memory()
            self._least = _resident_bytes()


def _resident_bytes() -> int:
    return int(Path("/proc/self/statm").read_bytes().split()[1]) * mmap.PAGESIZE


# One configuration at work: records go to the store, and what is stored is published.

log = logging.getLogger(__name__)

Role = Literal["all", "ingest", "serve"]

_IDLE_SECONDS = 0.05
_REPLAN_EVERY = 5 * SECOND


class Pipeline:
    def __init__(
        self,
        config: Config,
        role: Role,
        kafka: Kafka,
        published: PublishedState,
        recorder: MetricsRecorder,
        clocks: Clocks,
    ) -> None:
        """Raises UnavailableError while the state topic cannot be had."""
        self._config, self._role, self._kafka = config, role, kafka
        self._published, self._recorder, self._clocks = published, recorder, clocks
        with ExitStack() as opened:
            self._store, self._assignor = _open(config, role, kafka, clocks, opened)
            self._opened = opened.pop_all()
        self._processor: StreamProcessor | None = None
        self._steps = self._run()
        self.is_ready = False

    def step(self) -> None:
        """Blocks briefly when there is nothing to do."""
        next(self._steps)

    def finish(self) -> bool:
        """Whether all that was read is stored."""
        return self._processor is None or self._processor.finish()

    def close(self) -> None:
        self._opened.close()

    def _run(self) -> Iterator[None]:
        """The pipeline's life from top to bottom. It yields between steps."""
        config, store, clocks = self._config, self._store, self._clocks
        while (state := store.restore(_IDLE_SECONDS)) is None:
            yield
        index, seed = state.index, state.seed
        plans = plan_on_state(config, seed, index, clocks.wall())
        if index.partitions:
            log.info("\n".join(["Compared with the stored state:", *change_lines(plans, index)]))
        builder = None
        if self._role != "ingest":
            builder = SnapshotBuilder(plans, index, state.intact_since, config.secret)
            yield from _load(state, builder)
        del state
        log.info("Restored %d stored parts of panes.", len(index.sizes))
        self._published.config = config
        if self._assignor is not None:
            self._processor = StreamProcessor(
                config, plans, self._kafka, self._assignor, store, index, self._recorder, clocks
            )
            self._opened.callback(self._processor.close)
        yield from self._follow(_PlanWatch(config, seed, plans, index, clocks), index, builder)

    def _follow(
        self, plans: "_PlanWatch", index: CheckpointIndex, builder: SnapshotBuilder | None
    ) -> Iterator[None]:
        processor, has_news = self._processor, True
        refresh_timer, growth = Timer(0, self._clocks.steady), GrowthWatch(self._clocks.steady)
        # Many writers commit at different moments, and one refresh can serve several.
        period = min(self._config.state.interval // 4, SECOND)
        while True:
            for checkpoint in self._store.changes(0 if processor else _IDLE_SECONDS):
                index.apply(checkpoint)
                if builder is not None:
                    builder.add(checkpoint.parts)
                has_news = True
            if processor is not None:
                # First, so that no scrape has windows that are ahead of its counters.
                self._published.health = processor.metrics
            is_ready = processor is None or processor.is_ready
            if has_news and (is_ready > self.is_ready or refresh_timer.is_due):
                has_news = False
                plans.check()
                with refresh_timer.turn(period, rest=3 if processor else 0):
                    if builder is not None:
                        self._published.publish(builder.build(self._clocks.wall()))
                release_free_memory()
            self.is_ready = is_ready
            if processor is not None:
                processor.step()
                growth.release_if_grown()
            yield


class _PlanWatch:
    """Notices when another replica's file has changed which state this one should use."""

    def __init__(
        self,
        config: Config,
        seed: int,
        plans: Sequence[StreamPlan],
        index: CheckpointIndex,
        clocks: Clocks,
    ) -> None:
        self._replan, self._now = partial(plan_on_state, config, seed, index), clocks.wall
        self._rings = _rings(plans)
        self._timer = Timer(_REPLAN_EVERY, clocks.steady)
        # A replica with shorter windows raises floors for as long as it runs.
        self._patience = Timer(MINUTE, clocks.steady)

    def check(self) -> None:
        if not self._timer.is_due:
            return
        self._timer.set(_REPLAN_EVERY)
        new = _rings(self._replan(self._now())) - self._rings
        has_moved = not {(s, r.sketch) for s, r in new} <= {(s, r.sketch) for s, r in self._rings}
        if has_moved or (new and self._patience.is_due):
            raise StartOverError("Another configuration has changed the stored state")


def _rings(plans: Sequence[StreamPlan]) -> set[tuple[str, RingId]]:
    return {(plan.fingerprint, ring) for plan in plans for ring in plan.rings}


def _open(
    config: Config, role: Role, kafka: Kafka, clocks: Clocks, opened: ExitStack
) -> tuple[Store, Assignor | None]:
    if config.state.topic is None:
        folder = opened.enter_context(closing(FolderStore(config.state.path, clocks.wall)))
        return folder, opened.enter_context(closing(StandaloneAssignor(kafka)))
    topic = prepare(kafka.admin, config.state.topic, reach(config), create=role != "serve")
    assignor = fence = None
    if role != "serve":
        member = kafka.group_member()
        assignor, fence = (
            opened.enter_context(closing(GroupAssignor(member))),
            member.group_metadata,
        )
    store = TopicStore(kafka, topic, config, clocks, fence, keeps_parts=role != "ingest")
    return opened.enter_context(closing(store)), assignor


def _load(state: StoredState, builder: SnapshotBuilder) -> Iterator[None]:
    """A ring at a time and the largest first, since each can shrink before the next is read."""
    rings: defaultdict[tuple[str, str], list[PartKey]] = defaultdict(list)
    for key in state.index.sizes:
        if key[:2] in builder.rings:
            rings[key.sketch, key.ring].append(key)
    for keys in sorted(
        rings.values(), key=lambda keys: -sum(map(state.index.sizes.__getitem__, keys))
    ):
        builder.add(state.parts(keys))
        builder.thin()
        release_free_memory()
        yield


_RETRY_SECONDS = 0.3
_REAL_TIME = Clocks()


@dataclass
class Requests:
    """Signal handlers only set these, since an exception inside a poll would lose its batch."""

    stop: bool = False
    reload: bool = False


class Runner:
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
        self._recorder = MetricsRecorder(clocks.wall())
        self._config = published.config
        self._kafka = connect(self._config)
        self._pipeline: Pipeline | None = None

    def run(self) -> None:
        try:
            while not self._requests.stop:
                self.step()
            self.finish()
        finally:
            self.close()

    def step(self) -> None:
        published = self._published
        published.beat()
        if self._requests.reload:
            self._requests.reload = False
            self._try_reload()
        try:
            self._pipeline = self._pipeline or Pipeline(
                self._config, self._role, self._kafka, published, self._recorder, self._clocks
            )
            self._pipeline.step()
            self._kafka.check_connections()
        except StartOverError as error:
            log.warning("%s. Starting again from the stored state.", error)
            self.close()
            self._kafka = self._connect(self._config)
        except UnavailableError as error:
            log.warning("%s", error)
            self.close()
            self._clocks.sleep(_RETRY_SECONDS)
        if not published.ready:  # later on, a refusal may well pass, and is only logged
            self._kafka.check_login()
            if self._pipeline is not None and self._pipeline.is_ready:
                published.ready = True
                self._on_ready()

    def finish(self) -> None:
        """Takes a last checkpoint."""
        try:
            is_stored = self._pipeline is None or self._pipeline.finish()
        except StartOverError:
            is_stored = False
        if not is_stored:
            log.warning("The last records are not in a checkpoint. They will be read again.")

    def close(self) -> None:
        pipeline, self._pipeline = self._pipeline, None
        if pipeline is not None:
            pipeline.close()

    def _try_reload(self) -> None:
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
        """Raises what would keep this configuration from starting, and changes nothing."""
        for stream in config.streams:
            Extractor(stream, config)
        kafka = self._connect(config)
        try:
            kafka.admin.list_topics()
        finally:
            kafka.check_login()
        if config.state.topic is not None:
            prepare(kafka.admin, config.state.topic, reach(config), create=False)
        return kafka
