"""Digests of the settings that give stored state its meaning.

A change to what is hashed here makes every deployment start afresh. A new setting must
therefore join only when it is not at its default.
"""

import hashlib
import json
import re
import sys
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple

from consumer.config.specs import Condition, Config, SketchSpec, StreamSpec
from consumer.extract.table import stored_key
from consumer.fields import Call, Composite, Each, Field, FieldPath, Lookup, Step
from consumer.runtime import DAY, MINUTE
from consumer.state.checkpoint import Rings, StreamCheckpoint
from consumer.types.base import Aggregator, Setup
from consumer.windows.layout import Layout, Ring


def stream_fingerprint(stream: StreamSpec) -> str:
    return _digest(
        name=stream.name,
        topics=sorted(stream.topics),
        exclude_topics=sorted(stream.exclude_topics),
        format=stream.format,
        key_format=stream.key_format,
        message=stream.schema and stream.schema.message,
        key_message=stream.key_schema and stream.key_schema.message,
        framing=stream.framing,
        split=stream.split,
        pattern=stream.pattern,
        time=stream.time if isinstance(stream.time, str) else _plain(stream.time),
    )


def sketch_fingerprint(
    stream: StreamSpec,
    sketch: SketchSpec,
    shape: Sequence[float],
    rings: Sequence[Ring],
    seed: int,
    secret: bytes | None,
) -> str:
    selection = sketch.selection
    uses_secret = sketch.keyed or selection.redact
    return _digest(
        stream=stream_fingerprint(stream),
        name=sketch.name,
        type=sketch.aggregator.type,
        shape=[float(number) for number in shape],
        rings=sorted([ring.name, ring.keep] for ring in rings),
        seed=seed,
        secret=hashlib.sha256(secret).hexdigest() if secret and uses_secret else None,
        keyed=sketch.keyed or None,
        redact=selection.redact or None,
        key=_plain(selection.key),
        weight=selection.weight and _plain(selection.weight),
        partner=selection.partner and _plain(selection.partner),
        by=[_plain(field) for _, field in selection.by],
        max_groups=sketch.max_groups if selection.by else None,
        where=sorted(map(_condition, selection.where)),
        count_missing=selection.count_missing or None,
        prefix=selection.prefix,
        prefix6=selection.prefix6,
    )


def field_digest(field: Field) -> str:
    return _digest(field=_plain(field))


def _condition(condition: Condition) -> str:
    """Bounds count as floats, and only plain decimals as numbers, as in all stored state."""
    operand = float(condition.operand) if type(condition.operand) is int else condition.operand
    decimals = (text for text in condition.numbers if re.fullmatch(r"[-.0-9]+", text))
    return json.dumps([_plain(condition.field), condition.operator, operand, *decimals])


def _plain(field: Field) -> object:
    if isinstance(field, FieldPath):
        return [field.root, *map(_plain_step, field.steps)]
    if isinstance(field, Composite):
        return {"all": [_plain(part) for part in field.parts]}
    return {"first": [_plain(choice) for choice in field.choices]}


def _plain_step(step: Step) -> object:
    if isinstance(step, Call):
        return {"call": [step.name, *step.arguments]}
    if isinstance(step, Lookup):
        return {"lookup": [step.member, step.text]}
    return None if isinstance(step, Each) else step


def _digest(**settings: object) -> str:
    given = {name: value for name, value in settings.items() if value is not None}
    return hashlib.sha256(json.dumps(given, sort_keys=True).encode()).hexdigest()[:16]


# Specs joined with the seed and the stored state: all that is needed to keep and read a sketch.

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
    fingerprint = sketch_fingerprint(
        stream, sketch, aggregator.merge_settings, layout.rings, seed, secret
    )
    return SketchPlan(sketch, aggregator, layout, fingerprint)


def reach(config: Config) -> int:
    """The longest that any pane is needed after it starts."""
    return max(
        stream.spec.lateness + ring.keep
        for stream in plan_streams(config, seed=0)
        for sketch in stream.sketches
        for ring in sketch.layout.rings
    )
