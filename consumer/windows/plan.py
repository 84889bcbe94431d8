"""Plans, which are all that is needed to keep and read a configuration's sketches.

A plan joins a spec with the seed, a layout, and the digests that identify its stored state. A
change to what is digested here makes every deployment start afresh, so a new setting may join a
digest only when it is not at its default.
"""

import dataclasses
import hashlib
import json
import re
from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache
from typing import Any, NamedTuple

from consumer.config.specs import (
    Condition,
    Config,
    Selection,
    SketchSpec,
    SlidingWindow,
    StreamSpec,
)
from consumer.extract.stored import stored_key
from consumer.fields import Call, Composite, Each, Field, FieldPath, Lookup, Step
from consumer.runtime import DAY, MINUTE, StartOverError
from consumer.state.checkpoint import CheckpointIndex, Rings, StreamCheckpoint
from consumer.types.base import Aggregator, Setup
from consumer.types.frequency import Frequency
from consumer.windows.layout import Layout, WindowPanes

SET_ASIDE_FOR = 7 * DAY
_FIELD_TIME_MARGIN = 5 * MINUTE
_BLOCK_PANES = 5
_MOST_GROUPS = 100_000  # the highest `max_groups` that release 0.3 allowed

TALLY = ""
"""This is the name of the trail that counts a stream's records by topic."""
TRAIL_STRIDE = 7 * MINUTE
"""Past its first hour a trail keeps one minute in seven, as no job is in step with that."""
_TRAIL_WINDOW = SlidingWindow("trail", 59 * MINUTE)  # the longest with panes of a minute


def outlives_floor(start: int, floor: int) -> bool:
    """Returns whether a minute that expired at `floor` is still kept, for alerts to compare to."""
    return start % TRAIL_STRIDE == 0 and start >= floor - DAY


class RingId(NamedTuple):
    """This identifies a ring (a sketch's panes of one length) by sketch id and stored name."""

    sketch: str
    ring: str

    @classmethod
    def all_of(cls, stored: Rings) -> frozenset["RingId"]:
        """Returns an id for each ring of panes that a checkpoint lists. `as_stored` undoes it."""
        return frozenset(cls(sketch, ring) for sketch, rings in stored for ring in rings)


def as_stored(rings: Collection[RingId]) -> Rings:
    """Returns ids of rings of panes in the form that checkpoints store: names listed by sketch."""
    names = defaultdict(list)
    for sketch, ring in sorted(rings):
        names[sketch].append(ring)
    return tuple((sketch, tuple(own)) for sketch, own in names.items())


@dataclass(frozen=True)
class SketchPlan:
    """A sketch plan says how one sketch, or one trail, is counted and stored."""

    spec: SketchSpec
    aggregator: Aggregator[Any]
    layout: Layout
    id: str
    """The id of its state, which is a digest of the settings that the state was begun with."""
    definition: dict[str, object] = dataclasses.field(compare=False)
    """The settings that say what it counts, without names, topics or windows."""
    is_trail: bool = False

    def trail(self) -> "SketchPlan":
        """Returns the plan of a trail: a small copy of each of the sketch's minutes, for alerts.

        It is filled, backfilled and stored like a sketch, and its id follows that of its sketch.
        """
        small = self.aggregator.for_trail(self.spec.alerts.by_minute)
        spec = replace(self.spec, aggregator=small, windows=(_TRAIL_WINDOW,))
        setup = replace(self.aggregator.setup, watched=())
        return _plan_trail(spec, setup, trail=self.id, shape=small.merge_settings)

    def with_rings(self, rings: Collection[RingId]) -> "SketchPlan":
        """Returns the plan cut down to these rings of panes, so that records go only into them."""
        own = [ring for ring in self.layout.rings if (self.id, ring.name) in rings]
        return replace(self, layout=self.layout.with_rings(own))

    def stand_ins(
        self, window: WindowPanes, watermark: int, index: CheckpointIndex
    ) -> list[WindowPanes]:
        """Returns the ways to show a window from longer panes while its own lack records."""
        rings = index.sketches[self.id].rings if self.id in index.sketches else {}
        widened_at = {name: ring.first_widened_at for name, ring in rings.items()}
        return list(self.layout.stand_ins(window, watermark, widened_at))

    def check_panes(self, index: CheckpointIndex) -> None:
        """Raises StartOverError if another replica has made the sketch's stored panes longer."""
        for ring in self.layout.rings:
            stored = index.ring(self.id, ring.name)
            if stored and (stored.panes.length, stored.panes.name) > (ring.length, ring.pane_name):
                raise StartOverError("Another configuration has changed the stored state")

    @property
    def merges_in_any_order(self) -> bool:
        """Returns whether merging the sketch's panes gives the same result in any order.

        With `by` labels it does not, since the order decides which overflow `max_groups`.
        """
        return self.aggregator.merges_in_any_order and not self.spec.labels

    @property
    def is_thinned(self) -> bool:
        """Returns whether keys that neighbouring panes repeat are dropped, to save space.

        They are not with `by` labels, since the labels that kept a key may overflow `max_groups`.
        """
        return self.aggregator.thinned is not None and not self.spec.labels and not self.is_trail

    def block_length(self, ring: str) -> int:
        """Returns the time span of the blocks of panes whose merges are cached, or 0 for none.

        Sketches without `by` get none. Nor do types that have `thinned`, as a merge of their panes
        is mostly as large as all of them.
        """
        if not self.spec.labels or self.aggregator.thinned is not None:
            return 0
        return _BLOCK_PANES * next(each.length for each in self.layout.rings if each.name == ring)


@dataclass(frozen=True)
class StreamPlan:
    """A stream plan holds the plans of a stream's sketches and trails."""

    spec: StreamSpec
    sketches: tuple[SketchPlan, ...]
    id: str
    """The id under which its watermark and its feeds are stored."""
    definition: str
    """A digest of how it decodes records and finds their time."""
    trails: tuple[SketchPlan, ...] = ()

    def with_trails(self) -> "StreamPlan":
        """Returns the plan with the small per-minute sketches (trails) that its alerts need."""
        trails = [sketch.trail() for sketch in self.sketches if sketch.spec.alerts.by_minute]
        counter = Frequency(epsilon=0.0001)  # exact for up to 10,000 topics
        selection = Selection(FieldPath("topic"))
        spec = SketchSpec(TALLY, counter, selection, (_TRAIL_WINDOW,), alerts=self.spec.alerts)
        tally = _plan_trail(spec, Setup(), tally=self.id)
        needs_tally = trails or any(alert.is_set for alert in self.spec.alerts.by_minute)
        return replace(self, trails=(tally, *trails) if needs_tally else ())

    @property
    def stored(self) -> tuple[SketchPlan, ...]:
        """Returns every sketch that stores panes, with the per-minute ones for alerts last."""
        return self.sketches + self.trails

    @cached_property
    def rings(self) -> frozenset[RingId]:
        """Returns the id of every ring (a sketch's panes of one length) that the stream fills."""
        return frozenset(
            RingId(sketch.id, ring.name) for sketch in self.stored for ring in sketch.layout.rings
        )

    def as_subscribed(self, stored: StreamCheckpoint) -> StreamSpec:
        """Returns the stream's settings with the topics that it had at its last checkpoint."""
        return replace(self.spec, topics=stored.subscription, exclude_topics=stored.exclusions)

    @property
    def by_arrival(self) -> bool:
        """Returns whether records are timed by when they are read, and not by a timestamp."""
        return self.spec.time == "arrival"

    @property
    def margin(self) -> int:
        """Returns how far a record's time field may run ahead of Kafka's timestamp for it."""
        return 0 if isinstance(self.spec.time, str) else _FIELD_TIME_MARGIN

    def horizon(self, watermark: int, rings: Collection[RingId] | None = None) -> int:
        """Returns the time before which records are too old for any pane, or any in `rings`."""
        return min(
            ring.horizon(watermark)
            for sketch in self.stored
            for ring in sketch.layout.rings
            if rings is None or (sketch.id, ring.name) in rings
        )


def plan_streams(config: Config, seed: int) -> tuple[StreamPlan, ...]:
    """Returns how each configured stream is to be counted and stored, if no state exists yet."""
    return tuple(plan_stream(stream, seed, config.secret) for stream in config.streams)


def plan_stream(stream: StreamSpec, seed: int, secret: bytes | None) -> StreamPlan:
    """Returns how one stream is to be counted and stored, if it has no stored state yet."""
    id = stream_digest(stream)
    definition = stream_digest(replace(stream, name="", topics=(), exclude_topics=()))
    sketches = tuple(_plan_sketch(each, id, definition, seed, secret) for each in stream.sketches)
    return StreamPlan(stream, sketches, id, definition)


def _plan_sketch(
    sketch: SketchSpec, stream_id: str, stream_definition: str, seed: int, secret: bytes | None
) -> SketchPlan:
    """Returns the plan of a sketch that has no stored state, with its new id."""
    spec = sketch.aggregator
    watched = tuple(stored_key(text, sketch.selection, secret) for text in spec.watched)
    aggregator = spec.build(Setup(seed, secret if sketch.keyed else None, watched))
    layout = Layout(sketch.windows, aggregator.lookback)
    settings = _sketch_settings(sketch, aggregator.merge_settings, seed, secret)
    by = [_plain(field) for field in sorted(dict(sketch.selection.by).values(), key=_field_digest)]
    definition = settings | {"stream": stream_definition, "name": "", "rings": [], "by": by}
    plan = SketchPlan(sketch, aggregator, layout, "", definition)
    return replace(plan, id=digest(first_settings(plan, stream_id)))


def _plan_trail(spec: SketchSpec, setup: Setup, **definition: object) -> SketchPlan:
    """Returns the plan of a small per-minute sketch from which alerts learn what is usual."""
    aggregator, layout = spec.aggregator.build(setup), Layout(spec.windows, None)
    return SketchPlan(spec, aggregator, layout, digest(definition), definition, is_trail=True)


def longest_keep(config: Config) -> int:
    """Returns the longest time for which any pane is needed after it starts."""
    return max(
        stream.spec.lateness + ring.keep
        for stream in plan_streams(config, seed=0)
        for sketch in stream.sketches
        for ring in sketch.layout.rings
    )


def digest(settings: Mapping[str, object]) -> str:
    """Returns 16 hex digits that identify the settings. Those that are None do not count."""
    return _hash(_as_json(settings))


def stream_digest(stream: StreamSpec) -> str:
    """Returns a digest of a stream's name, its topics, and how it decodes records."""
    return digest(
        {
            "name": stream.name,
            "topics": sorted(stream.topics),
            "exclude_topics": sorted(stream.exclude_topics),
            "format": stream.format,
            "key_format": stream.key_format,
            "message": stream.schema and stream.schema.message,
            "key_message": stream.key_schema and stream.key_schema.message,
            "framing": stream.framing,
            "split": stream.split,
            "pattern": stream.pattern,
            "columns": stream.columns or None,
            "delimiter": stream.delimiter,
            "time": stream.time if isinstance(stream.time, str) else _plain(stream.time),
        }
    )


def first_settings(sketch: SketchPlan, stream_id: str) -> dict[str, object]:
    """Returns the settings that are digested into a sketch's id when it is first stored.

    Beside the `definition`, they have its names and pane lengths, so that sketches which count the
    same thing get different ids. The id stays when those are edited later.
    """
    return sketch.definition | {
        "stream": stream_id,
        "name": sketch.spec.name,
        "rings": sorted([ring.name, ring.keep] for ring in sketch.layout.rings),
        "by": [_plain(field) for _, field in sketch.spec.selection.by],
    }


def find_max_groups(settings: Mapping[str, object], digests: Collection[str]) -> dict[str, int]:
    """Recovers the `max_groups` that went into each stored digest whose other settings match."""
    if not digests:
        return {}
    return _try_every_max_groups(_as_json({**settings, "max_groups": -1}), frozenset(digests))


@lru_cache(maxsize=256)  # a search takes a tenth of a second, and plans are made again and again
def _try_every_max_groups(text: str, digests: frozenset[str]) -> dict[str, int]:
    """Returns the `max_groups`, if any, with which the JSON settings hash to each digest."""
    before, _, after = text.partition('"max_groups": -1')
    tried = ((_hash(f'{before}"max_groups": {n}{after}'), n) for n in range(1, _MOST_GROUPS + 1))
    return {found: value for found, value in tried if found in digests}


def by_digests(sketch: SketchSpec) -> tuple[str, ...]:
    """Returns a digest of each `by` field, to record the order in which panes store the labels."""
    return tuple(_field_digest(field) for _, field in sketch.selection.by)


def with_by_order(sketch: SketchSpec, order: Sequence[str]) -> SketchSpec:
    """Returns the sketch with its `by` labels in the stored `order`, a list of field digests."""
    unplaced = list(sketch.selection.by)
    by = []
    for wanted in order:
        by.append(next(label for label in unplaced if _field_digest(label[1]) == wanted))
        unplaced.remove(by[-1])
    return replace(sketch, selection=replace(sketch.selection, by=tuple(by)))


def _sketch_settings(
    sketch: SketchSpec, merge_settings: Sequence[float], seed: int, secret: bytes | None
) -> dict[str, object]:
    """Returns the settings that decide what a sketch's stored state holds."""
    selection = sketch.selection
    uses_secret = sketch.keyed or selection.redact
    return {
        "type": sketch.aggregator.type,
        "shape": [float(number) for number in merge_settings],
        "seed": seed,
        "secret": hashlib.sha256(secret).hexdigest() if secret and uses_secret else None,
        "keyed": sketch.keyed or None,
        "redact": selection.redact or None,
        "key": _plain(selection.key),
        "weight": selection.weight and _plain(selection.weight),
        "partner": selection.partner and _plain(selection.partner),
        "max_groups": sketch.max_groups if selection.by else None,
        "where": sorted(map(_condition, selection.where)),
        "when": sorted(map(_condition, selection.when)) or None,
        "count_missing": selection.count_missing or None,
        "prefix": selection.prefix,
        "prefix6": selection.prefix6,
    }


def _field_digest(field: Field) -> str:
    return digest({"field": _plain(field)})


def _condition(condition: Condition) -> str:
    """Returns a `where` test as stable text, for the digest that identifies stored state."""
    # Bounds are written as floats, and only plain decimals are taken as numbers.
    operand = float(condition.operand) if type(condition.operand) is int else condition.operand
    decimals = (text for text in condition.numbers if re.fullmatch(r"[-.0-9]+", text))
    return json.dumps([_plain(condition.field), condition.operator, operand, *decimals])


def _plain(field: Field) -> object:
    """Returns a field as lists and dictionaries, so that it can be digested as JSON."""
    if isinstance(field, FieldPath):
        return [field.root, *map(_plain_step, field.steps)]
    if isinstance(field, Composite):
        return {"all": [_plain(part) for part in field.parts]}
    return {"first": [_plain(choice) for choice in field.choices]}


def _plain_step(step: Step) -> object:
    """Returns one step of a field in a form that JSON can hold."""
    if isinstance(step, Call):
        return {"call": [step.name, *step.arguments]}
    if isinstance(step, Lookup):
        return {"lookup": [step.member, step.text]}
    return None if isinstance(step, Each) else step


def _as_json(settings: Mapping[str, object]) -> str:
    given = {name: value for name, value in settings.items() if value is not None}
    return json.dumps(given, sort_keys=True)


def _hash(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()[:16]
