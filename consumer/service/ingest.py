"""Reads records and checkpoints them.

A checkpoint has these steps, in this order:

1. Make sure that no topic was replaced while it was being read.
2. Gather the panes' changes, the offsets and the progress, as of the same batch.
3. Store them in one atomic step.
4. Count them as done.

If step 1 cannot be answered, it waits for the next turn. If anything else fails, all that is
not stored is discarded, and reading goes on from what the store says.
"""

import logging
from collections.abc import Collection, Sequence
from dataclasses import dataclass

from consumer.config.specs import Config
from consumer.kafka.cluster import Cluster
from consumer.model.checkpoint import Checkpoint, Partition
from consumer.model.clock import SECOND, Clock
from consumer.model.errors import UnavailableError
from consumer.service.counting import StreamCounter
from consumer.service.holdings import Holdings
from consumer.service.tally import Tally
from consumer.service.vitals import Vitals
from consumer.sources.fetcher import Fetcher
from consumer.sources.ownership import Ownership
from consumer.sources.survey import Survey, Surveyor
from consumer.stores.base import Store
from consumer.view.health import Health
from consumer.windows.ledger import Ledger
from consumer.windows.plan import StreamPlan

log = logging.getLogger(__name__)

_POLL_SECONDS = 0.05
_TICK = 200
_RETRY = SECOND
_SURVEY_STALE = 30 * SECOND


@dataclass(frozen=True)
class Source:
    cluster: Cluster
    surveyor: Surveyor
    ownership: Ownership
    fetcher: Fetcher


class Ingest:
    def __init__(
        self,
        config: Config,
        plans: Sequence[StreamPlan],
        source: Source,
        store: Store,
        ledger: Ledger,
        vitals: Vitals,
        clock: Clock,
    ) -> None:
        self._config, self._source, self._store, self._ledger = config, source, store, ledger
        self._vitals, self._clock = vitals, clock
        self._fetcher = source.fetcher
        self._streams = [StreamCounter(plan, config, ledger) for plan in plans]
        self._holdings = Holdings(self._streams, source.fetcher, source.cluster, ledger)
        self._tally = Tally()
        self._owned: frozenset[Partition] | None = None
        self._awaiting: frozenset[Partition] = frozenset()
        """Owned and not yet held, as of the store's last `catch_up`."""
        self._waiting_streams: dict[StreamCounter, int] = {}
        self._topics: tuple[object, dict[StreamCounter, dict[str, int]]] = (None, {})
        self._next_tick = self._next_checkpoint = self._next_take_up = 0
        self._pause = _TICK
        self.is_ready = False
        self.health: Health = vitals.health(config, None, 0)

    def step(self) -> None:
        """One batch, and whatever is due. The ledger must have all the store's changes so far."""
        now = self._clock()
        if now >= self._next_tick or now >= self._next_checkpoint:
            self._next_tick = now + _TICK
            self._tick(now)
        self._take_batch()

    def finish(self) -> bool:
        """The last checkpoint. Whether nothing that was read is left unstored."""
        return self._checkpoint(seal=True)

    def hand_over(self, partitions: Collection[Partition]) -> None:
        if any(partition in self._fetcher.positions for partition in partitions):
            if not self._checkpoint(seal=True):
                self.discard()
            self._holdings.release(partitions)
        self._awaiting = self._awaiting.difference(partitions)

    def discard(self) -> None:
        self._holdings.release(list(self._fetcher.positions))
        for stream in self._streams:
            stream.discard()
        self._tally, self._awaiting = Tally(), frozenset()

    def _tick(self, now: int) -> None:
        survey = self._source.surveyor.latest
        if survey is None:
            return
        self._holdings.note_founders(survey)
        topics = {name: topic.partitions for name, topic in survey.topics.items()}
        self._owned = self._source.ownership.update(topics, self)
        owned = frozenset(p for p in self._owned or () if p.number < topics.get(p.topic, 0))
        self._source.surveyor.wanted = owned
        held = self._fetcher.positions.keys()
        self.hand_over((held - owned) | (held & self._fetcher.astray.keys()))
        self._take_up(owned, survey, now)
        self._advance(survey, now)
        if now >= self._next_checkpoint:
            stored = self._checkpoint(seal=False)
            has_started = self._owned is not None and (bool(held) or not owned)
            self.is_ready = self.is_ready or (stored and has_started)
            # Sooner at first, so that a short backfill shows at once.
            self._pause = (
                min(2 * self._pause, self._config.state.interval) if self.is_ready else _TICK
            )
            self._next_checkpoint = now + self._pause
            self.health = self._vitals.health(
                self._config, survey, sum(self._ledger.sizes.values())
            )

    def _take_up(self, owned: frozenset[Partition], survey: Survey, now: int) -> None:
        wanted = owned - self._fetcher.positions.keys()
        if not wanted <= self._awaiting:
            self._store.catch_up()  # their last owner's last checkpoint must be known
        self._awaiting = wanted
        if wanted and self._store.is_current and now >= self._next_take_up:
            try:
                self._holdings.take_up(wanted, survey, now, self._tally)
            except UnavailableError as error:
                log.warning("%s", error)
            self._awaiting = wanted - self._fetcher.positions.keys()
            if self._awaiting:
                # Asking a leader that is down blocks, so leave time for the other partitions.
                self._next_take_up = self._clock() + max(_TICK, 5 * (self._clock() - now))

    def _advance(self, survey: Survey, now: int) -> None:
        if self._topics[0] != survey.topics:
            self._topics = survey.topics, {s: survey.topics_of(s.plan.spec) for s in self._streams}
        caught_up = self._fetcher.caught_up(survey)
        wanted: set[Partition] = set()
        blocked: set[Partition] = set()
        for stream, topics in self._topics[1].items():
            progress, stuck_before = stream.progress, stream.progress.stuck
            waiting = stream in self._waiting_streams
            reachable = now - survey.time < _SURVEY_STALE and not waiting
            progress.advance(topics, caught_up, now, reachable)
            for partition in sorted(set(progress.stuck).difference(stuck_before)):
                log.warning("%s is stuck. Windows move on without it, as incomplete.", partition)
            wanted.update(p for p, track in progress.tracks.items() if not track.paused)
            if now < self._waiting_streams.get(stream, 0):
                blocked.update(progress.tracks)
        self._fetcher.fetch_only(wanted - blocked)

    def _take_batch(self) -> None:
        batch = self._fetcher.poll(_POLL_SECONDS)
        now = self._clock()
        # Every stream decodes before any counts, so that a batch is taken by all or by none.
        decoded = []
        for stream in self._streams if len(batch) else ():
            if not len(records := stream.select(batch)):
                continue
            try:
                decoded.append((stream, records, stream.extractor.extract(records)))
            except UnavailableError as error:
                log.warning("Stream %s waits, and skips nothing: %s", stream.plan.spec.name, error)
                self._waiting_streams[stream] = self._clock() + max(
                    _RETRY, 5 * (self._clock() - now)
                )
                self._fetcher.fetch_only(())
                return
            self._waiting_streams.pop(stream, None)
        for stream, records, extracted in decoded:
            stream.count(records, extracted, now, self._tally)
        self._fetcher.accept(batch)

    def _checkpoint(self, *, seal: bool) -> bool:
        began = self._clock()
        if not self._fetcher.positions and (self._awaiting or self._store.needs_offsets):
            if not self._awaiting:
                self._vitals.idle(began)
            return True
        try:
            replaced = self._holdings.replaced_topics()
        except UnavailableError as error:
            log.warning("The checkpoint has to wait. %s", error)
            return False
        if replaced:
            self.discard()
            return False
        checkpoint = Checkpoint(cursors=self._holdings.cursors())
        for stream in self._streams:
            stream.fill(checkpoint, seal=seal)
            stream.adviser.review()
        try:
            self._store.commit(checkpoint)
        except UnavailableError as error:
            log.error("A checkpoint failed, so its records will be read again. %s", error)
            self._vitals.failed()
            self.discard()
            return False
        self._vitals.stored(checkpoint, self._tally, began, self._clock())
        self._tally = Tally()
        self._source.ownership.stored(checkpoint.cursors)
        return True
