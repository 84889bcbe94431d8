"""Decides what is deleted from the stored state, and when.

A ring is a sketch's panes of one length, and its *floor* is the time before which they may be gone.
Deleting a ring only raises its floor. The stored parts below it are then retired like any that have
expired, and a ring that comes back finds the floor and is backfilled up to it.
"""

import logging
from collections.abc import Collection, Iterator, Sequence

from msgspec.structs import replace

from consumer.config.specs import Config
from consumer.runtime import CLOCK_SLACK, HOUR, NEVER, Clocks, Timer
from consumer.state.checkpoint import (
    Checkpoint,
    CheckpointIndex,
    Partition,
    PlainPath,
    RingCheckpoint,
)
from consumer.state.identity import plain_paths, shares_topics
from consumer.windows.plan import SET_ASIDE_FOR, RingId, StreamPlan, outlives_floor

log = logging.getLogger(__name__)

_DOUBT_CLOCK_FOR = HOUR


def stored_rings(index: CheckpointIndex) -> set[RingId]:
    """Returns every ring (a sketch's panes of one length) that has data in the store."""
    return {RingId(*pair) for pair in {key[:2] for key in index.sizes}}


def unused_rings(index: CheckpointIndex, plans: Sequence[StreamPlan]) -> set[RingId]:
    """Returns the rings of panes that the store holds and describes, but no sketch now uses."""
    unused = stored_rings(index).difference(*(plan.rings for plan in plans))
    return {ring for ring in unused if index.ring(*ring)}


def delete(checkpoint: Checkpoint, index: CheckpointIndex, rings: Collection[RingId]) -> None:
    """Marks all the panes of these rings as expired, so that `retire_expired` deletes them."""
    for ring in rings:
        stored = index.sketches[ring.sketch].rings[ring.ring]
        _change(checkpoint, index, ring, replace(stored, floor=stored.used_at + 2 * CLOCK_SLACK))


def retire_expired(
    checkpoint: Checkpoint,
    index: CheckpointIndex,
    rings: Collection[RingId],
    trails: Collection[str] = (),
) -> None:
    """Has the checkpoint delete the stored data of the expired panes in these rings of panes.

    `trails` are the ids of the small sketches from which alerts learn what is usual. Some of their
    minutes stay for a day longer.
    """
    known = index.sketches | checkpoint.sketches
    floors = {tuple(ring): known[ring.sketch].rings[ring.ring].floor for ring in rings}
    checkpoint.retired += [
        key
        for key in index.sizes
        if key.start < (floor := floors.get(key[:2], 0))
        and not (key.sketch in trails and outlives_floor(key.start, floor))
    ]


class Cleaner:
    """This adds to each checkpoint the deletions that have become due."""

    def __init__(
        self,
        config: Config,
        plans: Sequence[StreamPlan],
        index: CheckpointIndex,
        clocks: Clocks,
        is_shared: bool,
    ) -> None:
        self._plans, self._index, self._clocks = plans, index, clocks
        # A ring that was used more recently may still be another replica's.
        self._grace = 3 * config.state.interval if is_shared else 0
        self._doubt = Timer(0, clocks.steady)
        stored = ((index.streams.get(plan.id), plan.spec.lateness) for plan in plans)
        reached = (stream.watermark + lateness for stream, lateness in stored if stream)
        self._clock_offset = max(reached, default=clocks.wall()) - clocks.steady()

    def fill(self, checkpoint: Checkpoint, streams: Sequence[StreamPlan], now: int) -> bool:
        """Adds to the checkpoint the deletion of these streams' expired panes.

        The process that does so for the first configured stream also marks and deletes unused
        state. Returns whether it deleted clear text that is now redacted.
        """
        trusts_clock, has_purged = self._trusts_clock(now), False
        started = [plan for plan in streams if plan.id in checkpoint.streams]
        rings = {ring for plan in started for ring in plan.rings} if trusts_clock else set()
        if streams and streams[0] is self._plans[0]:
            unused = sorted(unused_rings(self._index, self._plans))
            leaks = [ring for ring in unused if self._is_leak(ring, now)]
            self._delete(checkpoint, leaks, "its field is now redacted")
            rings.update(unused if trusts_clock else leaks)
            has_purged = bool(leaks)
            self._set_aside(checkpoint, unused, now, trusts_clock)
            if trusts_clock:
                checkpoint.partitions |= dict.fromkeys(self._forgettable(checkpoint, now))
        trails = {trail.id for plan in self._plans for trail in plan.trails}
        retire_expired(checkpoint, self._index, rings, trails)
        return has_purged

    def _trusts_clock(self, now: int) -> bool:
        """Returns false for an hour after the clock has leapt ahead, since it may come back."""
        offset = now - self._clocks.steady()
        if offset - self._clock_offset > _DOUBT_CLOCK_FOR:
            self._doubt.set(_DOUBT_CLOCK_FOR)
        self._clock_offset = offset
        return self._doubt.is_due

    def _set_aside(
        self, checkpoint: Checkpoint, rings: Sequence[RingId], now: int, may_delete: bool
    ) -> None:
        """Marks panes that no sketch uses as set aside, and deletes those marked a week ago."""
        for ring in rings:
            stored = self._index.sketches[ring.sketch].rings[ring.ring]
            if not stored.is_set_aside:
                _change(checkpoint, self._index, ring, replace(stored, set_aside_at=now))
            elif may_delete and now - stored.set_aside_at >= SET_ASIDE_FOR:
                self._delete(checkpoint, [ring], "it was set aside a week ago")

    def _delete(self, checkpoint: Checkpoint, rings: Sequence[RingId], why: str) -> None:
        """Marks all the panes of these rings for deletion, and logs why."""
        for ring in rings:
            name = self._index.sketches[ring.sketch].name or ring.sketch
            log.info("Deleting the panes %s of sketch %s, since %s.", ring.ring, name, why)
        delete(checkpoint, self._index, rings)

    def _is_leak(self, ring: RingId, now: int) -> bool:
        """Returns whether unused panes hold the clear text of a field that is now redacted."""
        sketch = self._index.sketches[ring.sketch]
        if now - sketch.rings[ring.ring].used_at < self._grace:
            return False
        if (stream := self._index.streams.get(sketch.stream)) is None:
            return False
        return any(
            _overlap(path, clear)
            for plan in self._plans
            for spec in plan.spec.sketches
            if spec.selection.redact and shares_topics(plan.spec, stream)
            for path in plain_paths(spec.selection.key)
            for clear in sketch.clear_paths
        )

    def _forgettable(self, checkpoint: Checkpoint, now: int) -> Iterator[Partition]:
        """Yields the partitions that were last read so long ago that no pane has their records."""
        index = self._index
        wanted = {t for each in checkpoint.streams.values() for t in (*each.topics, *each.departed)}
        oldest: int | None = None
        for partition, stored in index.partitions.items():
            if partition.topic not in wanted and partition not in checkpoint.partitions:
                last = max((progress.watermark for progress in stored.streams.values()), default=0)
                oldest = oldest or min((key.start for key in index.sizes), default=NEVER)
                if last + SET_ASIDE_FOR < min(now, oldest):
                    yield partition


def _change(
    checkpoint: Checkpoint, index: CheckpointIndex, ring: RingId, changed: RingCheckpoint
) -> None:
    """Has the checkpoint store `changed` as the description of a sketch's panes of one length."""
    sketch = checkpoint.sketches.get(ring.sketch) or index.sketches[ring.sketch]
    checkpoint.sketches[ring.sketch] = replace(sketch, rings={ring.ring: changed}).after(sketch)


def _overlap(one: PlainPath, other: PlainPath) -> bool:
    """Returns whether two field paths in a record are the same, or one lies within the other."""
    return all(a == b or None in (a, b) for a, b in zip(one, other, strict=False))
