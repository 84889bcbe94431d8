"""Specs joined with the seed and the stored state: all that is needed to keep and read a sketch."""

import sys
from collections.abc import Collection, Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple

from consumer.aggregators.base import Aggregator, Setup
from consumer.config.specs import Config, SketchSpec, StreamSpec
from consumer.extract.stored import stored_key
from consumer.model.checkpoint import Rings, StreamCheckpoint
from consumer.model.clock import DAY, MINUTE
from consumer.windows.fingerprint import sketch_fingerprint, stream_fingerprint
from consumer.windows.layout import Layout

SET_ASIDE_FOR = 7 * DAY
_FIELD_TIME_MARGIN = 5 * MINUTE
_BLOCK_PANES = 5


class RingId(NamedTuple):
    sketch: str
    ring: str


@dataclass(frozen=True)
class SketchPlan:
    spec: SketchSpec
    aggregator: Aggregator[Any]
    layout: Layout
    fingerprint: str
    """The id of its state: the fingerprint of the settings with which that was begun."""
    definition: str = ""
    first_rings: tuple[str, ...] = ()
    needed_keeps: tuple[tuple[str, int], ...] = ()
    """By pane name: what its windows need. `identity.py` sets these three."""

    def with_rings(self, rings: Collection[RingId]) -> "SketchPlan":
        own = [ring for ring in self.layout.rings if (self.fingerprint, ring.name) in rings]
        return replace(self, layout=self.layout.with_rings(own))

    def with_every_group(self) -> "SketchPlan":
        return replace(self, spec=replace(self.spec, max_groups=sys.maxsize))

    @property
    def merges_in_any_order(self) -> bool:
        """Which groups are folded away depends on the order."""
        return self.aggregator.merges_in_any_order and not self.spec.labels

    @property
    def is_thinned(self) -> bool:
        """Not with groups: one may be folded away, and then could not stand in for another."""
        return self.aggregator.thinned is not None and not self.spec.labels

    def block_length(self, ring: str) -> int:
        """The time of the neighbouring panes whose merge a reader may keep, or 0 for none.

        The merge of some samples is mostly as large as all of them, and so would save nothing.
        """
        if not self.spec.labels or self.aggregator.thinned is not None:
            return 0
        return _BLOCK_PANES * next(each.length for each in self.layout.rings if each.name == ring)


@dataclass(frozen=True)
class StreamPlan:
    spec: StreamSpec
    sketches: tuple[SketchPlan, ...]
    fingerprint: str
    definition: str = ""

    @cached_property
    def rings(self) -> frozenset[RingId]:
        return frozenset(
            RingId(sketch.fingerprint, ring.name)
            for sketch in self.sketches
            for ring in sketch.layout.rings
        )

    def as_subscribed(self, stored: StreamCheckpoint) -> StreamSpec:
        """The spec, with the topics that its last writer had."""
        if not stored.definition:  # in format 1, other topics made it another stream
            return self.spec
        return replace(self.spec, topics=stored.subscription, exclude_topics=stored.exclusions)

    def rings_of(self, stored: Rings) -> frozenset[RingId]:
        """A feed of format 1 names only its sketches."""
        first = {sketch.fingerprint: sketch.first_rings for sketch in self.sketches}
        return frozenset(
            RingId(sketch, ring)
            for sketch, rings in stored
            for ring in rings or first.get(sketch) or ("",)
        )

    @property
    def by_arrival(self) -> bool:
        return self.spec.time == "arrival"

    @property
    def margin(self) -> int:
        """Kafka seeks by its own timestamps, and a time field may run ahead of them."""
        return 0 if isinstance(self.spec.time, str) else _FIELD_TIME_MARGIN

    def horizon(self, watermark: int, rings: Collection[RingId] | None = None) -> int:
        """Older records are of no use to these rings, or to any."""
        return min(
            ring.horizon(watermark)
            for sketch in self.sketches
            for ring in sketch.layout.rings
            if rings is None or (sketch.fingerprint, ring.name) in rings
        )


def as_stored(rings: Collection[RingId]) -> Rings:
    def names(sketch: str) -> Iterator[str]:
        return (ring.ring for ring in sorted(rings) if ring.sketch == sketch and ring.ring)

    return tuple((sketch, tuple(names(sketch))) for sketch in sorted({r.sketch for r in rings}))


def plan_streams(config: Config, seed: int) -> tuple[StreamPlan, ...]:
    return tuple(plan_stream(stream, seed, config.secret) for stream in config.streams)


def plan_stream(stream: StreamSpec, seed: int, secret: bytes | None) -> StreamPlan:
    sketches = tuple(_plan_sketch(stream, sketch, seed, secret) for sketch in stream.sketches)
    return StreamPlan(stream, sketches, stream_fingerprint(stream))


def _plan_sketch(
    stream: StreamSpec, sketch: SketchSpec, seed: int, secret: bytes | None
) -> SketchPlan:
    spec = sketch.aggregator
    watched = tuple(stored_key(text, sketch.selection, secret) for text in spec.watched)
    aggregator = spec.build(Setup(seed, secret if sketch.keyed else None, watched))
    layout = Layout(sketch.windows, aggregator.lookback)
    fingerprint = sketch_fingerprint(stream, sketch, aggregator.shape, layout.rings, seed, secret)
    return SketchPlan(sketch, aggregator, layout, fingerprint)


def reach(config: Config) -> int:
    """The longest that any pane is needed after it starts."""
    return max(
        stream.spec.lateness + ring.keep
        for stream in plan_streams(config, seed=0)
        for sketch in stream.sketches
        for ring in sketch.layout.rings
    )
